"""Programs that call ncgds.enable(), or do not. enable.py runs each in a process of its own."""

import _ctypes
import contextlib
import ctypes
import multiprocessing
import os
import pathlib
import subprocess
import sys

import ncgds

SHAPE = (4, 60, 80)


def field():
    import numpy as np

    return np.sin(np.arange(np.prod(SHAPE), dtype="f4") / 40).reshape(SHAPE)


def create(path, zlib=True, **options):
    import netCDF4

    file = netCDF4.Dataset(path, "w", **options)
    for name, length in zip(("time", "y", "x"), (None, *SHAPE[1:])):
        file.createDimension(name, length)
    file.createVariable("v", "f4", ("time", "y", "x"), zlib=zlib)
    return file


def write(path="out.nc"):
    import netCDF4

    with create(path) as file:
        for record, values in enumerate(field()):
            file["v"][record] = values
    with netCDF4.Dataset(path) as file:
        assert (file["v"][:] == field()).all()


def import_alone():
    assert not {"numpy", "netCDF4", "multiprocessing.popen_fork"} & set(sys.modules)
    with open("/proc/self/maps") as maps:
        assert "libncgds" not in maps.read()
    assert len(os.listdir("/proc/self/task")) == 1
    write()


def before_the_import():
    assert "netCDF4" not in sys.modules
    environment = dict(os.environ)
    ncgds.enable()
    # netCDF4 may set the path of its plugins.
    assert {**os.environ, "HDF5_PLUGIN_PATH": ""} == {**environment, "HDF5_PLUGIN_PATH": ""}
    write()


def from_bytes(path):
    import netCDF4

    ncgds.enable()
    with netCDF4.Dataset("image", memory=pathlib.Path(path).read_bytes()) as file:
        assert (file["v"][:] == field()).all()


def in_the_background(*patterns):
    import resource
    import signal

    for bad in (True, "out[.nc"):
        with contextlib.suppress(TypeError, ncgds.Error):
            ncgds.enable(background=bad)
            sys.exit(f"{bad} was accepted")
    assert "NCGDS_BACKGROUND" not in os.environ
    ncgds.enable(background=patterns)
    write()
    ncgds.wait()

    # A close that had not been left to the background would raise this error itself.
    file = create("full.nc")
    file["v"][0, 0] = 1
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (os.stat("full.nc").st_size,) * 2)
    file.close()
    try:
        ncgds.wait()
    except ncgds.Error as error:
        print(error)


def write_and_look(path):
    """Whether the report has the file as soon as it is closed, which takes no further call."""
    with create(path) as file:
        file["v"][:] = field().repeat(50, axis=0)
    with open(os.environ["NCGDS_REPORT"]) as report:
        return path in report.read()


def count_records(path):
    import netCDF4

    with netCDF4.Dataset(path) as file:
        return len(file["v"])


def in_the_background_with_a_pool(method):
    ncgds.enable(background="*")
    with multiprocessing.get_context(method).Pool(1) as pool:
        assert pool.apply(write_and_look, ["workers.nc"])
        with create("parents.nc") as file:
            file["v"][:] = field().repeat(50, axis=0)
        assert pool.apply(count_records, ["parents.nc"]) == 50 * SHAPE[0]
        pool.apply(write)


def write_classic(path):
    with create(path, zlib=False, format="NETCDF3_64BIT_OFFSET") as file:
        file["v"][:] = field()


def compressed():
    for bad in (True, "zstd3", "*=deflate0", {"*": "lzma"}):
        with contextlib.suppress(TypeError, ncgds.Error):
            ncgds.enable(background="*", compress=bad)
            sys.exit(f"{bad} was accepted")
    assert not {"NCGDS_BACKGROUND", "NCGDS_COMPRESS"} & set(os.environ)
    for name, patterns in (("text.nc", "t*"), ("list.nc", ["t*", "l*=deflate2"]),
                           ("mapping.nc", {pathlib.Path("m*").resolve(): "deflate3"}),
                           ("mapping_again.nc", None), ("more.nc", "")):
        ncgds.enable(compress=patterns)
        write_classic(name)


def compressed_by_a_worker(method):
    # A fork server is running by the time of enable.
    in_a_process(method, os.getpid)
    ncgds.enable(compress="child.nc=deflate2")
    in_a_process(method, write_classic, "child.nc")


def after_use():
    write("before.nc")
    ncgds.enable()
    ncgds.enable()
    write()


def with_lazy_binding():
    sys.setdlopenflags(os.RTLD_LAZY)
    after_use()


def with_a_global_libnetcdf():
    sys.setdlopenflags(os.RTLD_NOW | os.RTLD_GLOBAL)
    after_use()


def with_files_open():
    import netCDF4

    with create("before.nc") as earlier, create("classic.nc", format="NETCDF3_CLASSIC") as classic:
        for file in (earlier, classic):
            file["v"][:2] = field()[:2]
        ncgds.enable()
        write()
        for file in (earlier, classic):
            file["v"][2] = field()[2]
            ncgds.put(file["v"], field()[3], 3)
        try:
            create("before.nc")
        except OSError:
            pass
        with netCDF4.Dataset("before.nc") as again:
            assert (again["v"][:] == field()).all()


def never_closed():
    global kept
    ncgds.enable()
    kept = create("out.nc")
    kept["v"][:] = field()


def refused():
    """Prints why, and goes on without ncgds."""
    try:
        ncgds.enable()
    except ncgds.Error as error:
        print(error)
    if "netCDF4" in sys.modules and hasattr(sys.modules["netCDF4"], "Dataset"):
        write()


def two_generations(method, name):
    write(f"{name}.nc")
    if name == "child":
        in_a_process(method, two_generations, method, "grandchild")


def in_a_process(method, target, *arguments):
    process = multiprocessing.get_context(method).Process(target=target, args=arguments)
    process.start()
    process.join()
    assert process.exitcode == 0


def workers(method):
    # A fork server is running by the time of enable.
    in_a_process(method, os.getpid)
    ncgds.enable()
    in_a_process(method, two_generations, method, "child")


def has_netcdf4():
    return "netCDF4" in sys.modules


def idle_worker_and_other_program():
    ncgds.enable()
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert not pool.apply(has_netcdf4)
    assert b"libncgds" not in subprocess.check_output(["cat", "/proc/self/maps"])


def dask_workers():
    import dask
    import distributed

    ncgds.enable()
    dask.delayed(write)("processes.nc").compute(scheduler="processes", num_workers=1)
    with distributed.Client(n_workers=1, host="127.0.0.1", dashboard_address=None) as client:
        client.submit(write, "distributed.nc").result()


def xarray_script(enabled):
    import xarray as xr

    if enabled == "yes":
        ncgds.enable()
    data = xr.Dataset({"v": (("time", "y", "x"), field())})
    data.to_netcdf("in.nc", encoding={"v": {"zlib": True, "chunksizes": (1, 60, 80)}})
    with xr.open_dataset("in.nc", chunks={"time": 1}) as data:
        (data * 2).to_netcdf("out.nc", unlimited_dims=["time"], encoding={"v": {"zlib": True}})


def beside_h5py_and_another_libnetcdf(module, when):
    import h5py

    other = ctypes.CDLL(module) if when == "before" else None
    ncgds.enable()
    other, ncid = other or ctypes.CDLL(module), ctypes.c_int()
    assert other.create_file(b"other.nc", ctypes.byref(ncid)) == 0
    with h5py.File("own.h5", "w") as own:
        write()
        assert own.driver == "sec2"
    for record in range(4):
        assert other.put_record(ncid, ctypes.c_size_t(record)) == 0
    assert other.check_and_close(ncid) == 0


def overwrite_an_open_dataset():
    import xarray as xr

    ncgds.enable()
    with xr.open_dataset("in.nc", engine="netcdf4") as data:
        try:
            xr.Dataset({"other": 1}).to_netcdf("in.nc", engine="h5netcdf")
        except OSError as error:
            assert "already open" in str(error), error
        else:
            raise AssertionError("the file was overwritten")
        assert (data.v.values == field()).all()


def unload_after_enable(module):
    loaded = ctypes.CDLL(module)
    ncgds.enable()
    write()
    _ctypes.dlclose(loaded._handle)
    with open("/proc/self/maps") as maps:
        assert module not in maps.read()


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
