"""Python programs whose threads use netCDF4 with no lock. wheel_threads.py runs them."""

import sys
from concurrent.futures import ThreadPoolExecutor

import netCDF4
import numpy as np

THREADS, ROUNDS = 4, 200
FIELD = np.sin(np.arange(2 * 20 * 30, dtype="f4") / 40).reshape(2, 20, 30)


def on_all_threads(work):
    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(work, range(THREADS)))


def write(file, serial):
    for name, length in (("time", None), ("y", 20), ("x", 30)):
        file.createDimension(name, length)
    variable = file.createVariable("v", "f4", ("time", "y", "x"), zlib=serial % 2 == 1)
    variable.serial = serial
    variable[:] = FIELD + serial


def check(file, serial):
    assert len(file.dimensions["time"]) == len(FIELD)
    assert file["v"].serial == serial
    assert np.array_equal(file["v"][:], FIELD + serial)


def own_files():
    def work(thread):
        for serial in range(thread * ROUNDS, (thread + 1) * ROUNDS):
            with netCDF4.Dataset(f"own{thread}.nc", "w") as file:
                write(file, serial)
                check(file, serial)

    on_all_threads(work)


def check_own_files():
    for thread in range(THREADS):
        with netCDF4.Dataset(f"own{thread}.nc") as file:
            check(file, (thread + 1) * ROUNDS - 1)


def write_shared_file():
    with netCDF4.Dataset("shared.nc", "w") as file:
        write(file, 1)


def read_shared_file():
    def work(_):
        for _ in range(ROUNDS):
            with netCDF4.Dataset("shared.nc") as file:
                check(file, 1)

    on_all_threads(work)


def write_months():
    """The input of the sample in docs/threads.md."""
    import xarray as xr

    encoding = {"ta": {"zlib": True, "chunksizes": (1, 20, 30)}}
    for month in range(12):
        ta = np.concatenate([FIELD + 10 * month + day for day in range(15)])
        data = xr.Dataset({"ta": (("time", "y", "x"), ta)}, {"time": np.r_[:30] + 30 * month})
        data.to_netcdf(f"ta_{month:02}.nc", encoding=encoding)


def check_mean():
    with netCDF4.Dataset("mean.nc") as file:
        assert np.allclose(file["ta"][:], FIELD.mean(axis=0) + 55 + 7)


def read_while_xarrays_lock_is_held():
    import xarray as xr
    from xarray.backends.netCDF4_ import NETCDF4_PYTHON_LOCK

    data = xr.open_mfdataset("ta_*.nc", engine="netcdf4", chunks={"time": 1}, lock=False)
    with data, NETCDF4_PYTHON_LOCK:
        data.ta[0].load(scheduler="synchronous")
        data.ta.mean().compute(scheduler="threads")


if __name__ == "__main__":
    globals()[sys.argv[1]]()
