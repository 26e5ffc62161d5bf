#!/usr/bin/env python3
"""Turns the output of `ncgds bench --json` into a Markdown table and an SVG chart.

The table goes to stdout. With several files, one for each netCDF stack, each gets a column of
ratios and a bar; the other columns are those of the first.
"""

import argparse
import json
import math
from html import escape
from pathlib import Path
from typing import Any

Json = dict[str, Any]

COLOURS = ("#1f6fb2", "#e08a1e", "#3b9a57", "#8c5bb5")
TICKS = (1, 2, 5, 10, 20, 50, 100, 200, 500, 1000)
LEFT, PLOT, MARGIN, BAR, GAP = 350, 420, 50, 11, 9


def stack(run: Json) -> str:
    return f"netCDF {run['machine']['netcdf_version']}"


def measured(run: Json) -> dict[str, Json]:
    return {row["name"]: row for row in run["workloads"] if row["status"] == "measured"}


def rows(runs: list[Json]) -> list[list[Json | None]]:
    """For each workload that some run measured, its row in every run."""
    found = [measured(run) for run in runs]
    names = dict.fromkeys(row["name"] for run in runs for row in run["workloads"])
    return [[each.get(name) for each in found] for name in names
            if any(name in each for each in found)]


def first(row: list[Json | None]) -> Json:
    return next(entry for entry in row if entry)


def times(ratio: float) -> str:
    return f"{ratio:.{0 if ratio >= 20 else 1 if ratio >= 2 else 2}f}×"


def milliseconds(runs: Json) -> str:
    value = 1e3 * runs["median"]
    return f"{value:,.{0 if value >= 10 else 1}f}"


def goal(entry: Json) -> str:
    aim = entry["goal"] or {}
    if "added_seconds" in aim:
        return f"+{1e3 * aim['added_seconds']:g} ms"
    return f"{round(aim['ratio'], 2):g}×" if aim else ""


def share_of_bare(entry: Json, threads: int) -> str:
    """Our speed as a share of the codec's on all threads, or of one thread's raw I/O."""
    if not entry["bare"]:
        return ""
    kind = entry["bare_kind"]
    bare = entry["bare"]["median"] / (threads if kind == "codec" else 1)
    name = {"codec": "codec", "posix": "raw I/O", "cufile": "raw cuFile"}[kind]
    return f"{bare / entry['shim']['median']:.0%} of {name}"


def table(runs: list[Json]) -> str:
    heads = ["Workload", "Goal", *map(stack, runs), "Stock, ms", "ncgds, ms", "One thread",
             "Share of bare speed", "File size"]
    lines = [heads, ["---"] + ["---:"] * (len(heads) - 1)]
    for row in rows(runs):
        entry = first(row)
        alone, size = entry["one_thread"], entry["shim_file_bytes"]
        lines.append([
            entry["title"].replace("|", "\\|"),
            goal(entry),
            *(times(each["ratio"]) if each else "" for each in row),
            milliseconds(entry["baseline"]),
            milliseconds(entry["shim"]),
            times(entry["baseline"]["median"] / alone["median"]) if alone else "",
            share_of_bare(entry, runs[row.index(entry)]["machine"]["threads"]),
            f"{size / entry['stock_file_bytes'] - 1:+.1%}" if size else "",
        ])
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def text(x: float, y: float, words: str, anchor: str = "start", colour: str = "#222") -> str:
    return (f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" fill="{colour}">'
            f"{escape(words)}</text>")


def chart(runs: list[Json]) -> str:
    """Bars on a logarithmic axis, for the workloads whose aim is to beat stock."""
    def is_a_race(entry: Json) -> bool:
        return bool(entry["routes"]) and not entry["name"].startswith(("forward", "write-longer"))

    shown = [row for row in rows(runs) if is_a_race(first(row))]
    ratios = [1.0, 2.0] + [each["ratio"] for row in shown for each in row if each]
    low, high = math.log(min(ratios)), math.log(max(ratios))

    def x(ratio: float) -> float:
        return LEFT + PLOT * (math.log(ratio) - low) / (high - low)

    pitch = len(runs) * BAR + GAP
    bottom = MARGIN + len(shown) * pitch
    parts = [text(LEFT - 8, 18, "Times as fast as stock libnetcdf", "end")]
    for i, run in enumerate(runs):
        parts.append(text(LEFT + 120 * i, 18, "■ " + stack(run), colour=COLOURS[i % len(COLOURS)]))
    for tick in (tick for tick in TICKS if tick <= max(ratios)):
        parts.append(f'<path d="M{x(tick):.1f} {MARGIN - 6}V{bottom}" stroke="#ddd"/>')
        parts.append(text(x(tick), MARGIN - 12, f"{tick}×", "middle", "#666"))
    for n, row in enumerate(shown):
        top = MARGIN + n * pitch
        parts.append(text(LEFT - 8, top + len(runs) * BAR / 2 + 4, first(row)["title"], "end"))
        for i, each in enumerate(row):
            if each:
                start, end = sorted((x(1), x(each["ratio"])))
                parts.append(f'<rect x="{start:.1f}" y="{top + i * BAR}" width="{end - start:.1f}" '
                             f'height="{BAR - 1}" fill="{COLOURS[i % len(COLOURS)]}"/>')
                parts.append(text(end + 4, top + (i + 1) * BAR - 2, times(each["ratio"])))
    size = f'width="{LEFT + PLOT + MARGIN}" height="{bottom + GAP}"'
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="11">',
        f'<rect {size} fill="#fff"/>', *parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, nargs="+", help="output of ncgds bench --json")
    parser.add_argument("--svg", type=Path, help="where to write the chart")
    arguments = parser.parse_args()
    runs = [json.loads(path.read_text()) for path in arguments.results]
    print(table(runs), end="")
    if arguments.svg:
        arguments.svg.write_text(chart(runs))


if __name__ == "__main__":
    main()
