#!/usr/bin/env python3
"""Prints, as Markdown, the CPU time of a mean over many files, under stock libnetcdf and ncgds.

It needs `pip install netCDF4 xarray dask`. Each file is a deflated copy of FILE, at another time.
The job is `xarray.open_mfdataset(paths).mean("time").compute()`, with every setting at its default.
Each run is a process of its own, and is timed after its imports. The two sides take turns, and must
get the same means.
"""

import argparse
import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from statistics import median
from typing import Any

# ncgds keeps only a file that has been unchanged for two seconds.
SETTLING_SECONDS = 2.1


def write_files(sample: Path, folder: Path, files: int, records: int, planes: bool) -> None:
    """Each variable that has a time repeats the sample's first record."""
    # The packages are imported by name, so that checking this file's types does not need them.
    xarray, netcdf = import_module("xarray"), import_module("netCDF4")
    with xarray.open_dataset(sample, decode_cf=False) as original:
        dataset = original.isel(time=[0] * records).drop_encoding().load()
    encoding = {}
    for name, variable in dataset.data_vars.items():
        chunk = (1,) * (variable.ndim - 2) + variable.shape[-2:] if planes else None
        encoding[name] = {"zlib": True, "complevel": 1, "shuffle": True, "chunksizes": chunk}
    dataset = dataset.assign_coords(time=range(records))
    dataset.to_netcdf(folder / "first", encoding=encoding, unlimited_dims=["time"])
    for number in range(files):
        path = shutil.copy(folder / "first", folder / f"{number:05}.nc")
        with netcdf.Dataset(path, "a") as copy:
            copy["time"][:] = list(range(number * records, (number + 1) * records))
    time.sleep(SETTLING_SECONDS)


def take_mean(folder: Path) -> None:
    """The process that is timed."""
    xarray = import_module("xarray")
    for package in "netCDF4", "dask.array":
        import_module(package)
    started = time.process_time()
    with xarray.open_mfdataset(sorted(folder.glob("*.nc"))) as dataset:
        means = dataset.mean("time").compute()
    seconds = time.process_time() - started
    values = b"".join(mean.values.tobytes() for mean in means.data_vars.values())
    print(json.dumps({"seconds": seconds, "digest": hashlib.sha256(values).hexdigest()}))


def run(launcher: list[str], folder: Path) -> Any:
    command = [*launcher, sys.executable, __file__, "--take-mean", str(folder)]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="a netCDF file that has a dimension named time")
    parser.add_argument("--ncgds", default="ncgds", help="the command (default: on the PATH)")
    parser.add_argument("--files", type=int, default=300)
    parser.add_argument("--records", type=int, default=1, help="in each file")
    parser.add_argument("--planes", action="store_true",
                        help="make each plane a chunk (default: libnetcdf's chunks)")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--take-mean", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.take_mean:
        return take_mean(options.file)

    launchers = {"stock": [], "ncgds": [options.ncgds, "run"]}
    results: dict[str, list[Any]] = {side: [] for side in launchers}
    with tempfile.TemporaryDirectory(prefix="xarray_mean.", dir=os.curdir) as name:
        folder = Path(name)
        write_files(options.file, folder, options.files, options.records, options.planes)
        megabytes = (folder / "first").stat().st_size / 1e6
        for repeat in range(options.repeats):
            for side in sorted(launchers, reverse=repeat % 2 == 0):
                results[side].append(run(launchers[side], folder))
    if len({result["digest"] for runs in results.values() for result in runs}) != 1:
        sys.exit("the means differ")

    stock, ours = (median(result["seconds"] for result in results[side]) for side in launchers)
    packages = ", ".join(f"{name} {version(name)}" for name in ("netCDF4", "xarray", "dask"))
    print(f"{packages}; copies of {options.file.name}; medians of {options.repeats}.\n")
    print("| Files | Each, MB | Stock, CPU s | ncgds, CPU s | Times stock's |")
    print("|--:|--:|--:|--:|--:|")
    print(f"| {options.files} | {megabytes:.1f} | {stock:.2f} | {ours:.2f} | {ours / stock:.2f} |")


if __name__ == "__main__":
    main()
