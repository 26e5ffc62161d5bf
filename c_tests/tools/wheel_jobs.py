"""Python programs that know nothing of ncgds. wheel_programs.py runs each with and without it."""

import ctypes
import importlib
import multiprocessing
import sys

import numpy as np

FIELD = np.sin(np.arange(6 * 90 * 120, dtype="f4") / 40).reshape(6, 90, 120)


def create(path, records=6):
    import netCDF4

    file = netCDF4.Dataset(path, "w")
    for name, length in (("time", None), ("y", 90), ("x", 120)):
        file.createDimension(name, length)
    file.createVariable("v", "f4", ("time", "y", "x"), zlib=True, chunksizes=(2, 64, 64))
    for record in range(records):
        file["v"][record] = FIELD[record]
    return file


def read(path):
    import netCDF4

    with netCDF4.Dataset(path) as file:
        return file["v"][:]


def plain():
    create("out.nc").close()
    assert np.array_equal(read("out.nc"), FIELD)


def xarray_with_dask():
    import xarray as xr

    for part in range(2):
        data = xr.Dataset({"v": (("time", "y", "x"), FIELD + part)}, {"time": np.r_[:6] + 6 * part})
        data.to_netcdf(f"part{part}.nc", encoding={"v": {"zlib": True, "complevel": 1}})
    with xr.open_mfdataset("part*.nc", chunks={"time": 1, "y": 45}) as data:
        (data * 2).to_netcdf("out.nc", unlimited_dims=["time"], encoding={"v": {"zlib": True}})
    assert np.array_equal(read("out.nc"), 2 * np.concatenate([FIELD, FIELD + 1]))


def with_h5py(*order):
    modules = {name: importlib.import_module(name) for name in order}
    with modules["h5py"].File("own.h5", "w") as own, create("out.nc"):
        own.create_dataset("v", data=FIELD, compression="gzip")
        assert own.driver == "sec2"
    for path in ("own.h5", "out.nc"):
        with modules["h5py"].File(path) as file:
            assert np.array_equal(file["v"], FIELD)
    assert np.array_equal(read("out.nc"), FIELD)


def two_libraries(module, first):
    """Each library numbers its files from the same ncid."""
    if first == "wheel":
        importlib.import_module("netCDF4")
    other, ncid = ctypes.CDLL(module), ctypes.c_int()
    assert other.create_file(b"other.nc", ctypes.byref(ncid)) == 0
    with create("out.nc", records=0) as file:
        assert file._grpid == ncid.value
        for record in range(6):
            file["v"][record] = FIELD[record]
            assert record >= 4 or other.put_record(ncid, ctypes.c_size_t(record)) == 0
        assert other.check_and_close(ncid) == 0
    assert np.array_equal(read("out.nc"), FIELD)


def work(number):
    """A worker reads a file that its parent has open, and writes one of its own."""
    create(f"worker{number}.nc").close()
    return all(np.array_equal(read(path), FIELD) for path in ("in.nc", f"worker{number}.nc"))


def workers(method):
    import netCDF4

    create("in.nc").close()
    # The parent has started its threads, and holds a partly written chunk.
    with netCDF4.Dataset("in.nc") as source, create("out.nc", records=3) as file:
        assert np.array_equal(source["v"][0], FIELD[0])
        with multiprocessing.get_context(method).Pool(2) as pool:
            assert all(pool.map_async(work, range(4)).get(timeout=60))
        file["v"][3:6] = source["v"][3:]
    assert np.array_equal(read("out.nc"), FIELD)


def never_closed():
    global kept
    kept = create("out.nc", records=5)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
