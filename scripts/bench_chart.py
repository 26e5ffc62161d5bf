#!/usr/bin/env python3
"""Turns the output of `ncgds bench --json` into Markdown tables and an SVG chart.

The tables go to stdout. Several files are joined: a workload's figures are those of the first file
that measured it, and a column names its netCDF if the files have more than one.
"""

import argparse
import json
import math
import re
import sys
from collections.abc import Iterable
from html import escape
from pathlib import Path
from statistics import geometric_mean
from typing import Any

Json = dict[str, Any]
Table = list[list[str]]

TICKS = (1, 2, 5, 10, 20, 50, 100, 200, 500, 1000)
LEFT, PLOT, MARGIN, BAR, GAP = 350, 420, 50, 12, 6


def measured(runs: list[Json]) -> list[Json]:
    """Each workload's first measurement, with the machine that it came from."""
    rows: dict[str, Json] = {}
    for run in runs:
        for row in run["workloads"]:
            if row["status"] == "measured":
                rows.setdefault(row["name"], row | {"machine": run["machine"]})
    return list(rows.values())


def by_title(rows: Iterable[Json]) -> dict[str, list[Json]]:
    groups: dict[str, list[Json]] = {}
    for row in rows:
        groups.setdefault(row["title"], []).append(row)
    return groups


def is_wait(row: Json) -> bool:
    return bool(row["bare_kind"] == "memcpy")


def is_model(row: Json) -> bool:
    return bool(row["bare_kind"] == "conversion")


def whole_jobs(rows: list[Json]) -> list[Json]:
    """Without those of which only the time inside the calls counts."""
    return [row for row in rows if not (is_wait(row) or is_model(row))]


def on_fields(rows: list[Json]) -> list[Json]:
    return [row for row in whole_jobs(rows) if row.get("field")]


def models(rows: list[Json]) -> list[Json]:
    """Those on real fields, if there are any."""
    found = [row for row in rows if is_model(row)]
    return [row for row in found if row.get("field")] or found


def copies(rows: list[Json]) -> list[Json]:
    return [row for row in rows if row["name"].startswith("copy-")]


def built_in(rows: list[Json]) -> list[Json]:
    return [row for row in whole_jobs(rows) if not (row.get("field") or row in copies(rows))]


def median(row: Json, key: str) -> float:
    return float(row[key]["median"])


def times(ratio: float) -> str:
    return f"{ratio:.{0 if ratio >= 20 else 1 if ratio >= 2 else 2}f}×"


def milliseconds(row: Json, key: str) -> str:
    value = 1e3 * median(row, key)
    return f"{value:,.{0 if value >= 10 else 1}f}"


def netcdf(rows: list[Json]) -> str:
    return ", ".join(dict.fromkeys(row["machine"]["netcdf_version"] for row in rows))


def gain(rows: list[Json], key: str = "shim") -> str:
    """The geometric mean of stock's time over that in `key`."""
    if not all(row[key] for row in rows):
        return ""
    return times(geometric_mean(median(row, "baseline") / median(row, key) for row in rows))


def growth(rows: list[Json]) -> str:
    if not all(row["shim_file_bytes"] for row in rows):
        return ""
    ratios = (row["shim_file_bytes"] / row["stock_file_bytes"] for row in rows)
    return f"{geometric_mean(ratios) - 1:+.1%}"


def field_table(rows: list[Json]) -> Table:
    fields = list(dict.fromkeys(row["field"] for row in rows))
    table = [["Workload", "Mean", "Worst", *(f"`{name}`" for name in fields), "One thread", "File size",
              "netCDF"]]
    for title, group in by_title(rows).items():
        each = {row["field"]: gain([row]) for row in group}
        worst = min(group, key=lambda row: row["ratio"])
        table.append([title, f"**{gain(group)}**", gain([worst]),
                      *(each.get(name, "") for name in fields),
                      gain(group, "one_thread"), growth(group), netcdf(group)])
    return table


def plain_table(rows: list[Json]) -> Table:
    heads = ["Workload", "Times as fast", "Stock, ms", "ncgds, ms", "One thread", "File size", "netCDF"]
    return [heads] + [
        [row["title"], gain([row]), milliseconds(row, "baseline"), milliseconds(row, "shim"),
         gain([row], "one_thread"), growth([row]), netcdf([row])]
        for row in rows]


def wait_table(rows: list[Json]) -> Table:
    heads = ["Workload", "Stock, ms", "ncgds, ms", "`memcpy`, ms", "Times `memcpy`'s"]
    return [heads] + [
        [row["title"] + (f", `{row['field']}`" if row.get("field") else ""),
         *(milliseconds(row, key) for key in ("baseline", "shim", "bare")),
         f"{median(row, 'shim') / median(row, 'bare'):.1f}"]
        for row in rows]


def model_table(rows: list[Json]) -> Table:
    heads = ["Workload", "Field", "Times as fast", "Stock, ms", "ncgds, ms", "Floors", "File size"]
    return [heads] + [
        [row["title"], f"`{row['field']}`" if row.get("field") else "", gain([row]),
         milliseconds(row, "baseline"), milliseconds(row, "shim"),
         f"{median(row, 'shim') / median(row, 'bare'):.1f}", growth([row])]
        for row in rows]


def markdown(table: Table, has_stacks: bool) -> str:
    """Without the columns that say nothing."""
    columns = [column for column in zip(*table, strict=True)
               if any(column[1:]) and (has_stacks or column[0] != "netCDF")]
    heads, *lines = ([cell.replace("|", "\\|") for cell in line]
                     for line in zip(*columns, strict=True))
    rule = ["---"] + ["---:"] * (len(heads) - 1)
    return "".join(f"| {' | '.join(cells)} |\n" for cells in (heads, rule, *lines))


def tables(rows: list[Json]) -> dict[str, str]:
    sections = {
        "Real fields": field_table(on_fields(rows)),
        "Whole tools": plain_table(copies(rows)),
        "A model's output": model_table(models(rows)),
        "Time inside puts": wait_table([row for row in rows if is_wait(row)]),
        "Access patterns": plain_table(built_in(rows)),
    }
    has_stacks = "," in netcdf(rows)
    return {title: markdown(table, has_stacks)
            for title, table in sections.items() if len(table) > 1}


def replace_table(path: Path, title: str, table: str) -> bool:
    """Puts `table` in place of the first one under the heading `title`. False if there is none."""
    page = path.read_text()
    found = re.search(rf"^## {title}\n(?:(?!## |\|).*\n)*((?:\|.*\n)+)", page, re.MULTILINE)
    if found:
        path.write_text(page[:found.start(1)] + table + page[found.end(1):])
    return bool(found)


def text(x: float, y: float, words: str, anchor: str = "start", colour: str = "#222") -> str:
    return (f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" fill="{colour}">'
            f"{escape(words)}</text>")


def chart(rows: list[Json]) -> str:
    """Bars on a logarithmic axis: for real data, or without any for the built-in field."""
    races = [row for row in built_in(rows)
             if row["routes"] and not row["name"].startswith(("forward", "write-longer"))]
    bars = {title: geometric_mean(row["ratio"] for row in group)
            for title, group in by_title((on_fields(rows) or races) + copies(rows)).items()}
    ratios = [1.0, 2.0, *bars.values()]
    low, high = math.log(min(ratios)), math.log(max(ratios))

    def x(ratio: float) -> float:
        return LEFT + PLOT * (math.log(ratio) - low) / (high - low)

    bottom = MARGIN + len(bars) * (BAR + GAP)
    parts = [text(LEFT, 18, "Times as fast as stock libnetcdf")]
    for tick in (tick for tick in TICKS if tick <= max(ratios)):
        parts.append(f'<path d="M{x(tick):.1f} {MARGIN - 6}V{bottom}" stroke="#ddd"/>')
        parts.append(text(x(tick), MARGIN - 12, f"{tick}×", "middle", "#666"))
    for n, (title, ratio) in enumerate(bars.items()):
        top = MARGIN + n * (BAR + GAP)
        start, end = sorted((x(1), x(ratio)))
        parts.append(text(LEFT - 8, top + BAR - 2, title, "end"))
        parts.append(f'<rect x="{start:.1f}" y="{top}" width="{end - start:.1f}" height="{BAR}" '
                     'fill="#1f6fb2"/>')
        parts.append(text(end + 4, top + BAR - 2, times(ratio)))
    size = f'width="{LEFT + PLOT + MARGIN}" height="{bottom + GAP}"'
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="11">',
        f'<rect {size} fill="#fff"/>', *parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, nargs="+", help="output of ncgds bench --json")
    parser.add_argument("--svg", type=Path, help="where to write the chart")
    parser.add_argument("--page", type=Path, action="append", default=[],
                        help="a Markdown file in which to replace the tables; may be repeated")
    arguments = parser.parse_args()
    rows = measured([json.loads(path.read_text()) for path in arguments.results])
    sections = tables(rows)
    print("\n".join(f"## {title}\n\n{table}" for title, table in sections.items()), end="")
    for title, table in sections.items():
        if arguments.page and not any(replace_table(it, title, table) for it in arguments.page):
            sys.exit(f'no page has a table under "## {title}"')
    if arguments.svg:
        arguments.svg.write_text(chart(rows))


if __name__ == "__main__":
    main()
