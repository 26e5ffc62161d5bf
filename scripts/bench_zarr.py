#!/usr/bin/env python3
"""Sets ncgds beside zarr and hidefix on real fields, through Python, and prints Markdown tables.

It needs `pip install netCDF4 zarr zarrs hidefix`. Each record is the whole variable, and each plane
a chunk. Every run is a process of its own, and the libraries take turns. A run is timed from create
or open to close, and moves the whole array in one call, which suits zarr and hidefix best. What
each library wrote is read back and compared.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

# The packages are imported by name, so that checking this file's types does not need them.
Array = Any


@dataclass(frozen=True)
class Contender:
    title: str
    package: str
    # Whose file it reads, if it cannot write.
    reads: str | None = None


CONTENDERS = {
    "stock": Contender("netCDF4, deflate 1", "netCDF4"),
    "ncgds": Contender("netCDF4 with ncgds, deflate 1", "netCDF4"),
    "zarr": Contender("zarr, its default codec", "zarr"),
    "zarrs": Contender("zarr with zarrs, its default codec", "zarr"),
    "zarrs-blosc": Contender("zarr with zarrs, blosc-zstd 1", "zarr"),
    "hidefix": Contender("hidefix, deflate 1", "hidefix", reads="stock"),
    "ncgds-stock": Contender("netCDF4 with ncgds, on stock's file", "netCDF4", reads="stock"),
}


def load_field(path: str, name: str, megabytes: float) -> Array:
    numpy = import_module("numpy")
    with import_module("netCDF4").Dataset(path) as dataset:
        dataset.set_auto_maskandscale(False)
        values = numpy.atleast_2d(dataset[name][...])
    record = values.reshape(1, -1, *values.shape[-2:]).astype(values.dtype.newbyteorder("="))
    return record.repeat(max(1, round(megabytes * 2**20 / record.nbytes)), axis=0)


def write(who: str, package: Any, path: Path, values: Array) -> None:
    chunks = (1, 1, *values.shape[2:])
    if CONTENDERS[who].package == "zarr":
        codec = "auto"
        if who == "zarrs-blosc":
            codec = package.codecs.BloscCodec(cname="zstd", clevel=1, shuffle="shuffle")
        package.create_array(path, shape=values.shape, chunks=chunks, dtype=values.dtype,
                             compressors=codec)[...] = values
        return
    with package.Dataset(path, "w") as dataset:
        dimensions = ("time", "z", "y", "x")
        for name, length in zip(dimensions, (None, *values.shape[1:]), strict=True):
            dataset.createDimension(name, length)
        variable = dataset.createVariable("field", values.dtype, dimensions, chunksizes=chunks,
                                          compression="zlib", complevel=1, shuffle=True)
        variable.set_auto_maskandscale(False)
        variable[:len(values)] = values


def read(who: str, package: Any, path: Path, shape: tuple[int, ...]) -> Array:
    if CONTENDERS[who].package == "zarr":
        return package.open_array(path, mode="r")[...]
    if who == "hidefix":
        return package.Index(str(path)).dataset("field")[tuple(slice(0, n) for n in shape)]
    with package.Dataset(path) as dataset:
        dataset.set_auto_maskandscale(False)
        return dataset["field"][...]


def one_run(who: str, work: str, folder: Path) -> float:
    """In the child process. A first, tiny run takes the imports and thread pools off the clock."""
    package = import_module(CONTENDERS[who].package)
    if who.startswith("zarrs"):
        import_module("zarrs")
        package.config.set({"codec_pipeline.path": "zarrs.ZarrsCodecPipeline"})
    values = import_module("numpy").load(folder / "field.npy")
    owner = CONTENDERS[who].reads or who
    for path, part in (folder / f"{owner}.tiny", values[:1, :1, :8]), (folder / owner, values):
        if work == "write":
            remove(path)
            start = time.perf_counter()
            write(who, package, path, part)
            seconds = time.perf_counter() - start
        else:
            start = time.perf_counter()
            found = read(who, package, path, part.shape)
            seconds = time.perf_counter() - start
            if found.tobytes() != part.tobytes():
                sys.exit(f"{who} read other values than were written")
    return seconds


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)


def size(path: Path) -> int:
    return sum(each.stat().st_size for each in (path, *path.rglob("*")) if each.is_file())


def timed(ncgds: str, who: str, work: str, folder: Path) -> float:
    command = [sys.executable, __file__, "--child", who, work, str(folder)]
    report = folder / "report.jsonl"
    if who.startswith("ncgds"):
        remove(report)
        command = [ncgds, "run", "--report", str(report), *command]
    seconds = float(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    if who.startswith("ncgds"):
        [variable] = json.loads(report.read_text().splitlines()[-1])["variables"]
        routes = variable["written" if work == "write" else "read"]
        if routes["stock"] or not routes["host"]:
            sys.exit(f"ncgds left the {work} to libnetcdf")
    return seconds


def measure(ncgds: str, folder: Path, repeats: int) -> dict[tuple[str, str], float]:
    """Each contender's median seconds to write and to read, and the size of what it wrote."""
    runs: dict[tuple[str, str], list[float]] = {}
    writers = [who for who, contender in CONTENDERS.items() if not contender.reads]
    for _ in range(repeats):
        for work, contenders in ("write", writers), ("read", list(CONTENDERS)):
            for who in contenders:
                runs.setdefault((work, who), []).append(timed(ncgds, who, work, folder))
    return ({key: median(seconds) for key, seconds in runs.items()}
            | {("size", who): size(folder / who) for who in writers})


def table(work: str, fields: list[tuple[str, int, dict[tuple[str, str], float]]]) -> str:
    lines = [[f"{work.capitalize()}, MB/s", *(f"`{name}`" for name, _, _ in fields),
              "ncgds's speed over it", *(["ncgds's size over it"] if work == "write" else [])]]
    lines.append(["---"] + ["---:"] * (len(lines[0]) - 1))
    for who, contender in CONTENDERS.items():
        if (work, who) not in fields[0][2]:
            continue
        cells = [f"{count / found[work, who] / 1e6:,.0f}" for _, count, found in fields]
        speed = geometric_mean(found[work, who] / found[work, "ncgds"] for *_, found in fields)
        cells.append(f"{speed:.2f}")
        if work == "write":
            sizes = (found["size", "ncgds"] / found["size", who] for *_, found in fields)
            cells.append(f"{geometric_mean(sizes):.2f}")
        lines.append([contender.title, *cells])
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def main() -> None:
    if sys.argv[1:2] == ["--child"]:
        who, work, folder = sys.argv[2:]
        print(one_run(who, work, Path(folder)))
        return
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--field", nargs=2, metavar=("FILE", "VARIABLE"), action="append",
                        required=True, help="it can be given several times")
    parser.add_argument("--megabytes", type=float, default=64, help="of each field; default 64")
    parser.add_argument("--repeats", type=int, default=3, help="the median counts; default 3")
    parser.add_argument("--dir", default=".", help="where to put the files, which are removed")
    parser.add_argument("--ncgds", default="ncgds", help="the command; default: from PATH")
    arguments = parser.parse_args()
    if arguments.repeats < 1:
        parser.error("--repeats must be at least 1")
    if not shutil.which(arguments.ncgds):
        parser.error(f"there is no {arguments.ncgds}; give its path with --ncgds")
    try:
        versions = [f"{name} {version(name)}" for name in ("netCDF4", "zarr", "zarrs", "hidefix")]
    except ImportError:
        parser.error("a package is missing; pip install netCDF4 zarr zarrs hidefix")

    fields = []
    for path, name in arguments.field:
        with tempfile.TemporaryDirectory(prefix="ncgds-bench.", dir=arguments.dir) as folder:
            values = load_field(path, name, arguments.megabytes)
            import_module("numpy").save(Path(folder, "field.npy"), values)
            found = measure(arguments.ncgds, Path(folder), arguments.repeats)
            fields.append((name, values.nbytes, found))
    cores = len(os.sched_getaffinity(0))
    print(f"{', '.join(versions)}; {cores} cores; medians of {arguments.repeats}.\n")
    print(table("write", fields), table("read", fields), sep="\n", end="")


if __name__ == "__main__":
    main()
