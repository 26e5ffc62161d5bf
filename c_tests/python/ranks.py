"""ncgds.put and ncgds.get on a file that two MPI ranks share. It starts itself as those ranks."""

import ctypes
import sys
import unittest
from types import SimpleNamespace

import ncgds
import netCDF4
import numpy as np
from support import TestCase, report, run

FIELD = np.arange(64 * 50, dtype="f4").reshape(64, 50)


def transposed_on_gpu(values):
    """Through the bare driver, since this Python has no cuda-bindings."""
    cuda, base = ctypes.CDLL("libcuda.so.1"), values.T.copy()
    context, address, size = ctypes.c_void_p(), ctypes.c_uint64(), ctypes.c_size_t(base.nbytes)
    assert not (cuda.cuInit(0) or cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
                or cuda.cuCtxSetCurrent(context) or cuda.cuMemAlloc_v2(ctypes.byref(address), size)
                or cuda.cuMemcpyHtoD_v2(address, ctypes.c_void_p(base.ctypes.data), size))
    interface = {**base.T.__array_interface__, "data": (address.value, False)}
    return SimpleNamespace(__cuda_array_interface__=interface)


def be_a_rank():
    from mpi4py import MPI

    ncgds.enable()
    # The bands differ in size, so calls that went a row at a time would hang.
    band = slice(20, 64) if MPI.COMM_WORLD.rank else slice(0, 20)
    all_or_nothing = slice(0, 64 * MPI.COMM_WORLD.rank)
    with netCDF4.Dataset("out.nc", "w", parallel=True) as file:
        for name, length in (("time", None), ("y", 64), ("x", 50)):
            file.createDimension(name, length)
        variable = file.createVariable("v", "f4", ("time", "y", "x"), zlib=True)
        variable.set_collective(True)
        ncgds.put(variable, FIELD[all_or_nothing], (0, all_or_nothing))
        on_gpu = transposed_on_gpu(np.zeros_like(FIELD[band]))
        ncgds.get(variable, (0, band), on_gpu)
        ncgds.put(variable, on_gpu, (1, band))


class Ranks(TestCase):
    def test_unequal_and_empty_parts(self):
        for setting, driver in ((None, "parallel"), ("off", "stock")):
            with self.subTest(driver):
                self.setUp()
                run(f"{sys.prefix}/bin/mpiexec", "-n", 2, sys.executable, __file__, "rank",
                    NCGDS_VFD=setting, MPIEXEC_TIMEOUT=100)
                self.assertEqual([line["driver"] for line in report()], [driver] * 2)
                with netCDF4.Dataset("out.nc") as file:
                    np.testing.assert_array_equal(file["v"][:].data, [FIELD] * 2)


if sys.argv[1:] == ["rank"]:
    be_a_rank()
else:
    unittest.main()
