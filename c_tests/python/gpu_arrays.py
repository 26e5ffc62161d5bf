"""ncgds.put and ncgds.get on GPU memory."""

import ctypes
import os
import sys
import unittest
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import ncgds
import netCDF4
import numpy as np
import on_gpu
import random_calls
from on_gpu import Memory, WithBoth, WithDlpack, WithInterface, checked, cuda
from support import TestCase, reported, run

KINDS = (WithInterface, WithDlpack, WithBoth)
FIELD = np.sin(np.arange(200 * 300, dtype="f4") / 40).reshape(200, 300)
IS_SIMULATED = os.environ["NCGDS_TEST_MEMORY"] == "simulator"


def create(path="out.nc", **options):
    file = netCDF4.Dataset(path, "w", **options)
    for name, length in zip(("time", "y", "x"), (None, *FIELD.shape)):
        file.createDimension(name, length)
    file.createVariable("v", "f4", ("time", "y", "x"))
    return file


def read_by_stock(path="out.nc"):
    script = f"import netCDF4, numpy; numpy.save('v', netCDF4.Dataset({path!r})['v'][:].data)"
    run(sys.executable, "-c", script)
    return np.load("v.npy")


class Case(TestCase):
    def setUp(self):
        super().setUp()
        on_gpu.start()
        ncgds.enable()


class Values(Case):
    def play(self, seeds, kind, **options):
        def put(variable, base, view, index):
            ncgds.put(variable, kind(Memory(base).interface(view)), index)

        def get(variable, base, view, index):
            memory = Memory(base)
            ncgds.get(variable, index, kind(memory.interface(view)))
            memory.copy_back()

        random_calls.compare(self, seeds, put, get, **options)

    def test_random_calls_match_netcdf4s_indexing(self):
        self.play((1, 2), WithInterface)
        self.play((3,), WithDlpack)
        counts = reported("written")
        self.assertEqual(counts, {**dict.fromkeys(counts, 0), "cufile": counts["cufile"] or None})

    def test_the_same_on_a_file_that_is_left_to_libnetcdf(self):
        with mock.patch.dict(os.environ, NCGDS_VFD="off"):
            self.play((4,), WithInterface)
        self.assertGreater(reported("read")["staged"], 0)

    def test_packed_and_strided_arrays_go_through_cufile(self):
        for kind in KINDS:
            with self.subTest(kind.__name__):
                self.setUp()
                halo, out = np.pad(FIELD.T, 2).copy(), np.zeros((200, 600), "f8")
                with create() as file:
                    ncgds.put(file["v"], kind(Memory(FIELD).interface()), 0)
                    ncgds.put(file["v"], kind(Memory(halo).interface(halo[2:-2, 2:-2].T)), 1)
                with netCDF4.Dataset("out.nc") as file:
                    packed, strided = Memory(np.zeros_like(FIELD)), Memory(out)
                    ncgds.get(file["v"], 1, kind(packed.interface()))
                    ncgds.get(file["v"], 0, kind(strided.interface(out[:, ::2])))
                np.testing.assert_array_equal(read_by_stock(), [FIELD, FIELD])
                np.testing.assert_array_equal(packed.copy_back(), FIELD)
                np.testing.assert_array_equal(strided.copy_back()[:, ::2], FIELD)
                self.assertFalse(out[:, 1::2].any())
                self.assertEqual(reported("written")["cufile"], 2 * FIELD.nbytes)
                self.assertEqual(reported("read")["cufile"], 3 * FIELD.nbytes)

    def test_without_enable_they_are_staged(self):
        script = ("import gpu_arrays as it\n"
                  "for path, format in (('out.nc', 'NETCDF4'), ('old.nc', 'NETCDF3_64BIT')):\n"
                  "  with it.create(path, format=format) as file:\n"
                  "    memory = it.Memory(it.FIELD.T.copy())\n"
                  "    it.ncgds.put(file['v'], it.WithDlpack(memory.interface(memory.base.T)), 0)")
        run(sys.executable, "-c", script,
            PYTHONPATH=f"{os.path.dirname(__file__)}:{os.environ['PYTHONPATH']}")
        for path in ("out.nc", "old.nc"):
            np.testing.assert_array_equal(read_by_stock(path), [FIELD])

    def test_a_quantized_variable_is_read_as_another_type_on_any_file(self):
        with netCDF4.Dataset("quantized.nc", "w") as file:
            file.createDimension("x", 5000)
            variable = file.createVariable("q", "f8", ("x",), significant_digits=3)
            variable[:] = np.linspace(1, 99, 5000)
            expected = variable[:].astype("i1")
        for driver in ("gds", "off"):
            with mock.patch.dict(os.environ, NCGDS_VFD=driver), \
                    netCDF4.Dataset("quantized.nc") as file:
                out = Memory(np.zeros(5000, "i1"))
                ncgds.get(file["q"], out=WithInterface(out.interface()))
                np.testing.assert_array_equal(out.copy_back(), expected)


class Streams(Case):
    """On the simulator, queued work runs only when something waits for it."""

    def test_a_put_waits_for_the_arrays_stream_and_no_other(self):
        field = Memory(FIELD)
        with create() as file:
            for record, kind in enumerate(KINDS):
                own, other = on_gpu.new_stream(), on_gpu.new_stream()
                array, unrelated = Memory(np.zeros_like(FIELD)), Memory(np.zeros_like(FIELD))
                array.queue_copy_of(field, own)
                unrelated.queue_copy_of(field, other)
                ncgds.put(file["v"], kind(array.interface(), own), record)
                if IS_SIMULATED:
                    self.assertFalse(unrelated.copy_back().any(), kind)
        np.testing.assert_array_equal(read_by_stock(), [FIELD] * 3)

    def test_a_get_comes_after_the_work_on_out(self):
        ones = Memory(np.ones_like(FIELD))
        with create() as file:
            file["v"][0] = FIELD
            for kind in KINDS:
                stream, out = on_gpu.new_stream(), Memory(np.zeros_like(FIELD))
                out.queue_copy_of(ones, stream)
                ncgds.get(file["v"], 0, kind(out.interface(), stream))
                checked(cuda.cuCtxSynchronize())
                np.testing.assert_array_equal(out.copy_back(), FIELD)

    def test_an_array_that_names_no_stream_waits_for_all(self):
        field, array = Memory(FIELD), Memory(np.zeros_like(FIELD))
        # A stream that the thread has named for its C calls is not the array's.
        ctypes.CDLL(None).ncgds_set_stream(ctypes.c_void_p(int(on_gpu.new_stream())))
        self.addCleanup(ctypes.CDLL(None).ncgds_clear_stream)
        array.queue_copy_of(field, on_gpu.new_stream())
        with create() as file:
            ncgds.put(file["v"], WithInterface(array.interface()), 0)
        np.testing.assert_array_equal(read_by_stock(), [FIELD])

    def put_pinned(self, put, gpu=0):
        address = int(checked(cuda.cuMemHostAlloc(FIELD.nbytes, cuda.CU_MEMHOSTALLOC_PORTABLE)))
        pinned = {**FIELD.__array_interface__, "data": (address, False)}
        by_dlpack = WithDlpack(pinned)
        by_dlpack.__dlpack_device__ = lambda: (on_gpu.DLPACK_PINNED, 0)
        context = checked(cuda.cuDevicePrimaryCtxRetain(gpu))
        checked(cuda.cuCtxPushCurrent(context))
        field, own, default = Memory(FIELD), on_gpu.new_stream(), cuda.CUstream(1)
        checked(cuda.cuCtxPopCurrent())
        cases = ((WithInterface(pinned, own), own), (WithInterface(pinned), own), (by_dlpack, own),
                 (WithInterface(pinned, 1), default))
        with create() as file:
            for record, (array, stream) in enumerate(cases):
                ctypes.memset(address, 0, FIELD.nbytes)
                checked(cuda.cuCtxPushCurrent(context))
                checked(cuda.cuMemcpyDtoHAsync(address, field.address, FIELD.nbytes, stream))
                checked(cuda.cuCtxPopCurrent())
                put(file["v"], array, record)
        np.testing.assert_array_equal(read_by_stock(), [FIELD] * len(cases))

    def test_pinned_host_memory_is_waited_for(self):
        self.put_pinned(ncgds.put)

    @unittest.skipUnless(IS_SIMULATED, "only the simulator counts calls")
    def test_no_gpu_is_waited_for_twice_or_kept(self):
        names = ("cuCtxSynchronize", "cuDevicePrimaryCtxRetain", "cuDevicePrimaryCtxRelease")
        counted = []

        def put(*arguments):
            before = [on_gpu.calls_of(name) for name in names]
            ncgds.put(*arguments)
            waits, retains, releases = np.subtract([on_gpu.calls_of(it) for it in names], before)
            states = map(cuda.cuDevicePrimaryCtxGetState, range(checked(cuda.cuDeviceGetCount())))
            self.assertLessEqual(waits, sum(active for _, _, active in states))
            self.assertEqual(retains, releases)
            counted.append(waits > 0 and releases > 0)

        self.put_pinned(put)
        self.assertIn(True, counted)

    def test_pinned_memory_is_waited_for_on_a_thread_without_a_context(self):
        with ThreadPoolExecutor(1) as thread:
            self.put_pinned(lambda *arguments: thread.submit(ncgds.put, *arguments).result())

    def test_the_same_when_another_gpu_fills_it(self):
        if checked(cuda.cuDeviceGetCount()) < 2:
            self.skipTest("there is one GPU")
        self.put_pinned(ncgds.put, gpu=1)

    def test_the_default_stream_is_that_of_the_arrays_gpu(self):
        if checked(cuda.cuDeviceGetCount()) < 2:
            self.skipTest("there is one GPU")
        checked(cuda.cuCtxPushCurrent(checked(cuda.cuDevicePrimaryCtxRetain(1))))
        field, array = Memory(FIELD), Memory(np.zeros_like(FIELD))
        array.queue_copy_of(field, cuda.CUstream(1))
        checked(cuda.cuCtxPopCurrent())
        with create() as file:
            ncgds.put(file["v"], WithInterface(array.interface(), 1), 0)
        np.testing.assert_array_equal(read_by_stock(), [FIELD])


class Mistakes(Case):
    def test_each_is_named_and_moves_nothing(self):
        memory, small = Memory(np.ones_like(FIELD)), Memory(np.ones(100, "f4"))
        good = memory.interface()
        mistakes = (
            (ValueError, "has the shape", memory.interface(memory.base.T)),
            (TypeError, "float16", {**good, "typestr": "<f2"}),
            (TypeError, "byte order", {**good, "typestr": ">f4"}),
            (TypeError, "mask", {**good, "mask": WithInterface(good)}),
            (TypeError, "no 'data'", {"shape": (200, 300), "typestr": "<f4"}),
            (ValueError, "aligned", {**good, "strides": (1000, 3)}),
            (ValueError, "strides", {**good, "strides": (4,)}),
            (ncgds.Error, "too small", {**good, "data": small.interface()["data"]}),
            (ncgds.Error, "neither CUDA nor the host", {**good, "data": (4096, False)}),
        )
        with create() as file:
            file["v"][0] = FIELD
            for kind, words, interface in mistakes:
                with self.assertRaisesRegex(kind, words):
                    ncgds.put(file["v"], WithInterface(interface), 1)
                with self.assertRaisesRegex(kind, words):
                    ncgds.get(file["v"], 0, WithInterface(interface))
            for kind in KINDS:
                with self.assertRaisesRegex(ValueError, "read-only"):
                    ncgds.get(file["v"], 0, kind(memory.interface(read_only=True)))
            elsewhere = WithDlpack(good)
            elsewhere.__dlpack_device__ = lambda: (10, 0)
            with self.assertRaisesRegex(TypeError, "only host and CUDA"):
                ncgds.put(file["v"], elsewhere, 1)
        np.testing.assert_array_equal(read_by_stock(), [FIELD])
        self.assertTrue((memory.copy_back() == 1).all())


if __name__ == "__main__":
    unittest.main()
