"""ncgds.put and ncgds.get on host memory. The arguments name classes."""

import array
import ctypes
import os
import sys
import unittest
from unittest import mock

import ncgds
import netCDF4
import numpy as np
import random_calls
from support import TestCase, reported, run

VALUES = np.arange(24, dtype="f4").reshape(4, 6)


class OnlyDlpack:
    """Hides an array's other protocols."""

    def __init__(self, inner):
        self.__dlpack__, self.__dlpack_device__ = inner.__dlpack__, inner.__dlpack_device__


class OnlyOldDlpack(OnlyDlpack):
    def __init__(self, inner):
        super().__init__(inner)
        self.__dlpack__ = lambda stream=None: inner.__dlpack__()


class WithFile(TestCase):
    def setUp(self):
        super().setUp()
        ncgds.enable()
        self.file = netCDF4.Dataset("out.nc", "w")
        self.addCleanup(lambda: self.file.isopen() and self.file.close())
        for name, length in (("time", None), ("y", 4), ("x", 6)):
            self.file.createDimension(name, length)
        self.v = self.file.createVariable("v", "f4", ("time", "y", "x"), zlib=True)
        self.v[0] = VALUES

    def assertStockReads(self, name, expected):
        self.file.close()
        script = ("import netCDF4; f = netCDF4.Dataset('out.nc'); f.set_auto_maskandscale(False);"
                  f"print(f[{name!r}][...].tolist())")
        self.assertEqual(run(sys.executable, "-c", script).stdout, f"{expected.tolist()}\n")


class OnHost(WithFile):
    def test_random_calls_match_netcdf4s_indexing(self):
        for seeds, wrap in (((1, 2, 3), np.asarray), ((4,), memoryview), ((5,), OnlyDlpack),
                            ((6,), OnlyOldDlpack)):
            random_calls.compare(
                self, seeds,
                lambda variable, _, view, index, wrap=wrap: ncgds.put(variable, wrap(view), index),
                lambda variable, _, view, index, wrap=wrap: ncgds.get(variable, index, wrap(view)))
        for direction in ("written", "read"):
            counts = reported(direction, "ours")
            self.assertEqual((counts["host"] > 0, counts["stock"]), (True, 0))

    def test_nothing_is_masked_or_scaled(self):
        packed = self.file.createVariable("packed", "i2", ("x",), fill_value=2)
        packed.scale_factor = 0.5
        ncgds.put(packed, np.ma.masked_equal(np.arange(6), 4))
        self.assertEqual(repr(ncgds.get(packed)), repr(np.arange(6, dtype="i2")))
        self.assertStockReads("packed", np.arange(6))

    def test_axes_of_length_one_may_be_there_or_not(self):
        ncgds.put(self.v, VALUES[None] + 1, 1)
        ncgds.put(self.v, VALUES + 2, slice(2, 3))
        ncgds.put(self.v, VALUES[None, None] + 3, np.int64(3))
        ncgds.put(self.v, VALUES[None, :, :1] + 4, (3, ..., 0))
        expected = np.stack([VALUES + record for record in range(4)])
        expected[3, :, 0] += 1
        self.assertStockReads("v", expected)

    def test_an_empty_selection_moves_and_grows_nothing(self):
        ncgds.put(self.v, np.empty((0, 4, 6)), slice(5, None))
        ncgds.put(self.v, OnlyDlpack(np.empty((0, 6))), (7, slice(2, 2)))
        self.assertEqual(ncgds.get(self.v, slice(3, 9)).shape, (0, 4, 6))
        self.assertStockReads("v", VALUES[None])

    def test_other_byte_orders_alignments_and_buffers(self):
        unaligned = np.zeros(97, "u1")[1:].view("f4").reshape(4, 6)
        unaligned[...] = VALUES
        ncgds.put(self.v, VALUES.astype(">f8"), 1)
        ncgds.put(self.v, unaligned, 2)
        ncgds.put(self.v, np.broadcast_to(VALUES, (2, 4, 6)), slice(3, None))
        ncgds.put(self.v, array.array("d", range(6)), (4, 0))
        swapped = np.zeros((4, 6), ">i4")
        self.assertIs(ncgds.get(self.v, 1, out=swapped), swapped)
        np.testing.assert_array_equal(swapped, VALUES)
        self.assertStockReads("v", np.stack([VALUES] * 5))

    def test_a_numpy_scalar_is_an_array_of_one_value(self):
        letter = self.file.createVariable("letter", "S1")
        ncgds.put(letter, np.bytes_(b"n"))
        self.assertEqual(ncgds.get(letter).tobytes(), b"n")
        for x, kind in enumerate((np.int8, np.uint16, np.int32, np.int64, np.float32, np.float64)):
            ncgds.put(self.v, kind(x + 100), (0, 0, x))
        self.assertStockReads("v", np.where(VALUES < 6, VALUES + 100, VALUES)[None])

    def test_characters_in_a_group(self):
        name = self.file.createVariable("group/name", "S1", ("x",))
        ncgds.put(name, np.frombuffer(b"ncgds!", "S1"))
        self.assertEqual(ncgds.get(name, slice(None, None, -1)).tobytes(), b"!sdgcn")

    def test_a_value_out_of_range_raises_after_the_rest_have_moved(self):
        short = self.file.createVariable("short", "i2", ("y",))
        with self.assertRaisesRegex(OverflowError, "int16 of 'short'"):
            ncgds.put(short, np.array([1, 40000, 300, 4]))
        out = np.zeros(8, "i1")
        with self.assertRaises(OverflowError):
            ncgds.get(short, out=out[::2])
        self.assertEqual(out[[0, 6]].tolist(), [1, 4])
        self.assertStockReads("short", np.array([1, -25536, 300, 4]))

    def test_just_the_values_that_fit_pass(self):
        for source, target, fitting, others in (
                ("f8", "f4", (np.inf, -np.inf, np.nan, 3e38), (4e38, -1e300)),
                ("f4", "f8", (np.inf, -np.inf), ()),
                ("f8", "i2", (32767.9, -32768.9), (32768, -32769, np.nan, np.inf)),
                ("i4", "i1", (127, -128), (128, -129))):
            for format_ in ("NETCDF4", "NETCDF3_CLASSIC"):
                with netCDF4.Dataset("types.nc", "w", format=format_) as file:
                    wide, narrow = map(file.createVariable, "ab", (source, target))
                    for value in fitting:
                        wide[...] = value = np.array(value, source)
                        ncgds.put(narrow, value)
                        np.testing.assert_equal(
                            [ncgds.get(narrow), ncgds.get(wide, out=np.zeros((), target))],
                            [value.astype(target)] * 2)
                    for value in others:
                        wide[...] = value = np.array(value, source)
                        self.assertRaises(OverflowError, ncgds.put, narrow, value)
                        self.assertRaises(OverflowError, ncgds.get, wide, out=np.zeros((), target))

    def test_dlpack_gives_the_array_back(self):
        values = VALUES.copy()
        before = sys.getrefcount(values)
        for wrap in (OnlyDlpack, OnlyOldDlpack):
            ncgds.put(self.v, wrap(values), 0)
            with self.assertRaises(ValueError):
                ncgds.put(self.v, wrap(values), (0, 0))
        self.assertEqual(sys.getrefcount(values), before)

    def test_a_quantized_variable_is_read_as_another_type_on_any_file(self):
        with netCDF4.Dataset("quantized.nc", "w") as file:
            file.createDimension("x", 5000)
            variable = file.createVariable("q", "f8", ("x",), significant_digits=3)
            variable[:] = np.linspace(1, 99, 5000)
            expected = variable[:].astype("i1")
        for driver in ("gds", "off"):
            with mock.patch.dict(os.environ, NCGDS_VFD=driver), \
                    netCDF4.Dataset("quantized.nc") as file:
                out = np.zeros(50000, "i1")
                ncgds.get(file["q"], out=out[:5000])
                np.testing.assert_array_equal(out, np.pad(expected, (0, 45000)))


class Mistakes(WithFile):
    def assertRefused(self, kind, words, array, index=0, variable=None):
        """By put and by get alike, with no value moved."""
        variable = self.v if variable is None else variable
        before = repr(array)
        with self.assertRaisesRegex(kind, words):
            ncgds.put(variable, array, index)
        with self.assertRaisesRegex(kind, words):
            ncgds.get(variable, index, out=array)
        self.assertEqual(repr(array), before)
        self.assertEqual(self.v[:].tolist(), [VALUES.tolist()])

    def test_shapes(self):
        for shape in ((6, 4), (24,), (6,), (), (4, 5), (2, 4, 6), (4, 6, 1), (0, 6)):
            self.assertRefused(ValueError, r"has the shape .* selects \(4, 6\)", np.ones(shape))
        self.assertRefused(ValueError, "selects", np.ones((3, 4, 6)), slice(0, 2))
        self.assertRefused(ValueError, "selects", np.ones((3, 4, 7)), ...)

    def test_a_forgotten_index_overwrites_no_record(self):
        self.v[1] = VALUES
        for array_, index in ((VALUES + 1, ...), (np.array(1), (slice(None), 0, 0))):
            with self.assertRaisesRegex(ValueError, r"selects \(2,"):
                ncgds.put(self.v, array_, index)
        self.assertStockReads("v", np.stack([VALUES] * 2))

    def test_types(self):
        for dtype in ("f2", "c8", "?", "O", "U1", "S2", "M8[s]", "g", "f4,f4"):
            self.assertRefused(TypeError, "netCDF has no type", np.zeros((4, 6), dtype))
        self.assertRefused(TypeError, "characters and numbers", np.zeros((4, 6), "S1"))
        for thing in (VALUES.tolist(), 1.5, "text"):
            self.assertRefused(TypeError, "is not an array", thing)

    def test_scalars_whose_bytes_are_not_their_value(self):
        for scalar in (np.datetime64("2020-01-01"), np.datetime64("NaT"), np.timedelta64(3, "s"),
                       np.bytes_(b"8 bytes!"), np.str_("ab"), np.void(b"8 bytes!"), np.True_,
                       np.zeros((), "f4,f4")[()], ctypes.c_void_p(1), ctypes.c_wchar("a")):
            # One value, or as many as most of these have bytes.
            for index in ((0, 0, 0), (slice(0, 8), 0, 0)):
                self.assertRefused(TypeError, "netCDF has no type", scalar, index)
        self.assertRefused(TypeError, "characters and numbers", np.bytes_(b"a"), (0, 0, 0))

    def test_a_failure_that_the_library_does_not_put_in_words(self):
        """That is how it reports a panic, for one."""
        ncgds.get(self.v)
        for status in (-92, 28):
            silent = mock.Mock(**{"ncgds_python_transfer.return_value": status,
                                  "ncgds_python_enable.return_value": status})
            with mock.patch("ncgds._library._library", return_value=silent):
                self.assertRefused(ncgds.Error, f"status {status}", np.ones((4, 6)))
                with self.assertRaises(ncgds.Error) as caught:
                    ncgds.enable()
            self.assertEqual(caught.exception.code, status)

        # If this passed for "on the host", the host would touch a GPU's memory.
        on_gpu = mock.Mock(spec=[], __cuda_array_interface__=VALUES.__array_interface__)
        silent = mock.Mock(**{"ncgds_python_wait_if_on_host.return_value": -92})
        with mock.patch("ncgds._library._library", return_value=silent):
            self.assertRefused(ncgds.Error, "status -92", on_gpu)

    def test_a_tensor_that_is_negated_by_a_flag(self):
        tensor = OnlyDlpack(VALUES.copy())
        tensor.is_neg = lambda: True
        self.assertRefused(ValueError, "resolve_neg", tensor)

    def test_indices(self):
        for index in (1.0, "0", None, True, np.True_, [0], np.array([0]), (0, 0, 0, 0), (..., ...),
                      -2, (0, 4), (0, 0, -7), slice(0, 1, 0), slice(0.0, 1), 2**70,
                      np.timedelta64(0), np.datetime64(0, "s")):
            self.assertRefused(IndexError, "ind|slice", np.ones((4, 6)), index)
        with self.assertRaisesRegex(IndexError, "index 1 is outside dimension 'time'"):
            ncgds.get(self.v, 1)

    def test_variables(self):
        self.assertRefused(TypeError, "netCDF4.Variable", VALUES.copy(), variable=VALUES)
        kind = self.file.createEnumType("u1", "kind", {"land": 0})
        for name, datatype in (("text", str), ("enum", kind)):
            variable = self.file.createVariable(name, datatype, ("x",))
            self.assertRefused(TypeError, "own indexing", np.zeros(6, "u1"), ..., variable)

    def test_an_out_that_cannot_be_written(self):
        frozen = np.ones((4, 6), "f4")
        frozen.flags.writeable = False
        for out in (frozen, memoryview(frozen)):
            with self.assertRaisesRegex(ValueError, "read-only"):
                ncgds.get(self.v, 0, out)
        with self.assertRaisesRegex(ValueError, "read-only"):
            ncgds.get(self.v, (0, 0, 0), np.float32(1))
        row = np.ones(6, "f4")
        with self.assertRaisesRegex(ValueError, "broadcast"):
            ncgds.get(self.v, 0, np.lib.stride_tricks.as_strided(row, (4, 6), (0, 4)))
        self.assertTrue((frozen == 1).all() and (row == 1).all())

    def test_a_closed_file_whose_id_is_in_use_again(self):
        stale = self.v
        self.file.close()
        self.file = netCDF4.Dataset("out.nc", "a")
        self.v = self.file["v"]
        self.assertEqual(stale._grpid, self.v._grpid)
        self.assertRefused(ncgds.Error, "closed", np.ones((4, 6)), variable=stale)

    def test_a_file_that_is_open_for_reading(self):
        self.file.close()
        with netCDF4.Dataset("out.nc") as file, self.assertRaises(RuntimeError) as caught:
            ncgds.put(file["v"], VALUES, 0)
        self.assertRegex(str(caught.exception), "cannot put 'v': NetCDF: ")
        self.assertLess(caught.exception.code, 0)


class Jax(WithFile):
    def setUp(self):
        super().setUp()
        os.environ["JAX_PLATFORMS"] = "cpu"
        import jax.numpy

        self.jnp = jax.numpy

    def test_its_arrays_are_written_as_they_are_and_by_dlpack_alone(self):
        ncgds.put(self.v, self.jnp.asarray(VALUES) + 1, 1)
        ncgds.put(self.v, OnlyDlpack(self.jnp.asarray(VALUES.T.copy(), "int32").T + 2), 2)
        self.assertStockReads("v", np.stack([VALUES + record for record in range(3)]))
        self.assertCarried("written", 3 * VALUES.nbytes)

    def test_what_it_cannot_do_is_refused(self):
        ones = self.jnp.ones((4, 6))
        with self.assertRaisesRegex(ValueError, "read-only"):
            ncgds.get(self.v, 0, ones)
        self.assertEqual(float(ones.sum()), 24)
        for array_ in (ones.astype("bfloat16"), OnlyDlpack(ones.astype("bfloat16"))):
            with self.assertRaisesRegex(TypeError, "bfloat16"):
                ncgds.put(self.v, array_, 0)

    def test_dlpacks_read_only_flag_counts(self):
        frozen = np.ones((4, 6), "f4")
        frozen.flags.writeable = False
        with self.assertRaisesRegex(ValueError, "read-only"):
            ncgds.get(self.v, 0, OnlyDlpack(frozen))


unittest.main()
