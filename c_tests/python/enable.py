"""ncgds.enable(), with the netCDF4 of the Python that runs this. The arguments name classes."""

import _ctypes
import multiprocessing
import os
import shutil
import sys
import unittest
from pathlib import Path

import ncgds
from support import LIBRARY, SOURCE, TestCase, report, run

JOBS = Path(__file__).with_name("enable_jobs.py")
BYTES = 4 * 60 * 80 * 4
STOCK = Path("stock.nc").resolve()


def job(*arguments, launcher=(), **env):
    done = run(*launcher, sys.executable, JOBS, *arguments, **env)
    assert done.stderr == "", done.stderr
    return done.stdout


def setUpModule():
    job("write", STOCK)
    assert report() == []


class Case(TestCase):
    def assertAccelerated(self, path="out.nc"):
        run("same_files", STOCK, path)
        for direction in ("written", "read"):
            self.assertCarried(direction, BYTES, path)

    def assertCompressed(self, path, level):
        run("same_files", "--values", STOCK, path)
        header = run("ncdump", "-hs", path).stdout
        for line in ('_Format = "netCDF-4 classic model"', 'v:_Shuffle = "true"',
                     f"v:_DeflateLevel = {level} "):
            self.assertIn(line, header)
        self.assertCarried("written", BYTES, path)

    def assertNotAccelerated(self, path="out.nc"):
        run("same_files", STOCK, path)
        self.assertNotIn("gds", [line["driver"] for line in report() if line["path"] == path])


class Enable(Case):
    def test_the_import_alone_changes_nothing(self):
        job("import_alone")
        self.assertEqual(report(), [])

    def test_before_netcdf4_is_imported(self):
        job("before_the_import")
        self.assertAccelerated()

    def test_after_netcdf4_has_been_used_however_it_was_loaded(self):
        for name in ("after_use", "with_lazy_binding", "with_a_global_libnetcdf"):
            with self.subTest(name):
                self.setUp()
                job(name)
                self.assertAccelerated()
                self.assertNotAccelerated("before.nc")

    def test_a_file_in_memory_is_decoded(self):
        job("from_bytes", STOCK)
        self.assertCarried("read", BYTES, "image")

    def test_files_that_are_open_go_on_as_before(self):
        job("with_files_open")
        self.assertAccelerated()
        self.assertNotAccelerated("before.nc")
        run("same_files", "--values", STOCK, "classic.nc")

    def test_in_the_background_a_wait_raises_the_failure_of_a_close(self):
        done = run(sys.executable, JOBS, "in_the_background", "out*", "full.nc")
        self.assertAccelerated()
        self.assertIn("has failed in the background", done.stdout)
        self.assertOneLine(done.stderr, "full.nc", "ulimit -f")

    def test_compress_takes_a_pattern_a_list_or_a_mapping_and_lasts_until_it_is_changed(self):
        job("compressed")
        for path, level in (("text.nc", 1), ("list.nc", 2), ("mapping.nc", 3),
                            ("mapping_again.nc", 3)):
            self.assertCompressed(path, level)
        self.assertEqual(run("ncdump", "-k", "more.nc").stdout, "64-bit offset\n")

    def test_a_file_left_open_at_exit(self):
        job("never_closed")
        run("same_files", STOCK, "out.nc")
        self.assertCarried("written", BYTES)

    def test_under_another_copy_that_is_preloaded(self):
        shutil.copy(LIBRARY, "libncgds.so.0")
        job("before_the_import", LD_PRELOAD=Path("libncgds.so.0").resolve())
        self.assertAccelerated()

    def test_off_still_wins(self):
        job("before_the_import", NCGDS_VFD="off")
        Path(".ncrc").write_text("HDF5.VFD=off\n")
        job("before_the_import")
        self.assertNotAccelerated()

    def test_the_summary_says_so_if_no_file_came(self):
        script = "import ncgds, os; os.environ['NCGDS_REPORT'] = 'summary'; ncgds.enable()"
        self.assertOneLine(run(sys.executable, "-c", script, NCGDS_REPORT=None).stderr,
                           "no file went through")

    def test_no_report_lands_in_an_earlier_file_that_has_the_number_of_stderr(self):
        script = ("import netCDF4, os, sys\n"
                  "os.close(2)\n"
                  "file = netCDF4.Dataset('first.nc', sys.argv[1], format=sys.argv[2])\n"
                  "assert os.path.samestat(os.fstat(2), os.stat('first.nc'))\n"
                  "import ncgds; ncgds.enable()\n"
                  "netCDF4.Dataset('second.nc', 'w').close()\n"
                  "file.title = 'whole'; file.close()")
        for kind in ("summary", "stderr"):
            for file_format in ("NETCDF4", "NETCDF3_CLASSIC"):
                for mode in ("w", "a"):
                    run(sys.executable, "-c", script, mode, file_format, NCGDS_REPORT=kind)
                    self.assertNotIn(b"ncgds", Path("first.nc").read_bytes())
                    self.assertIn("whole", run("ncdump", "first.nc").stdout)

    def test_nor_in_a_text_file_of_a_script_that_never_had_a_stderr(self):
        script = ("import os; assert os.open('a.csv', os.O_WRONLY | os.O_CREAT) == 2\n"
                  "import ncgds; ncgds.enable()")
        run("sh", "-c", '"$@" 2>&-', "sh", sys.executable, "-c", script, NCGDS_REPORT="summary")
        self.assertEqual(Path("a.csv").read_text(), "")

    def test_the_summary_outlives_a_capture_of_stderr(self):
        script = ("import ncgds, netCDF4, os, tempfile\n"
                  "real, capture = os.dup(2), tempfile.TemporaryFile()\n"
                  "os.dup2(capture.fileno(), 2)\n"
                  "ncgds.enable(); netCDF4.Dataset('out.nc', 'w').close()\n"
                  "os.dup2(real, 2)")
        self.assertIn("1 opened", run(sys.executable, "-c", script, NCGDS_REPORT="summary").stderr)

    def test_under_a_preload_it_outlives_a_redirection_before_the_import(self):
        script = ("import os; os.dup2(os.open('log', os.O_WRONLY | os.O_CREAT), 2)\n"
                  "import netCDF4; netCDF4.Dataset('out.nc', 'w').close()")
        done = run(sys.executable, "-m", "ncgds", "run", "--report", "summary",
                   sys.executable, "-c", script)
        self.assertIn("1 opened", done.stderr)

    def test_a_bad_setting_is_named_and_netcdf4_goes_on(self):
        self.assertIn("NCGDS_THREADS=many", job("refused", NCGDS_THREADS="many"))
        self.assertNotAccelerated()

    def refusal_with_a_netcdf4_in(self, folder):
        return job("refused", PYTHONPATH=f"{folder}:{os.environ['PYTHONPATH']}")

    def test_it_says_so_if_netcdf4_cannot_be_imported(self):
        Path("netCDF4.py").write_text("raise ImportError('libhdf5.so is missing')")
        self.assertRegex(self.refusal_with_a_netcdf4_in("."), "netCDF4.*libhdf5.so is missing")

    def test_it_says_so_if_netcdf4_has_no_shared_libnetcdf(self):
        Path("netCDF4").mkdir()
        Path("netCDF4/_netCDF4.py").write_text(f"__file__ = {_ctypes.__file__!r}")
        Path("netCDF4/__init__.py").touch()
        self.assertIn("does not call a shared libnetcdf", self.refusal_with_a_netcdf4_in("."))

    def test_it_says_so_if_an_older_library_is_preloaded(self):
        run("cc", "-shared", "-Wl,-soname,libncgds.so.0", "-xc", "/dev/null", "-o", "old.so")
        self.assertIn("LD_PRELOAD", job("refused", LD_PRELOAD=Path("old.so").resolve()))


class BesideH5py(Case):
    """For a Python whose netCDF4 and h5py use one HDF5, as conda's do."""

    def test_h5netcdf_cannot_overwrite_a_file_that_xarray_has_open(self):
        for locking in None, "FALSE":
            self.setUp()
            shutil.copy(STOCK, "in.nc")
            job("overwrite_an_open_dataset", HDF5_USE_FILE_LOCKING=locking)
            self.assertEqual(Path("in.nc").read_bytes(), STOCK.read_bytes())
            self.assertCarried("read", BYTES, "in.nc")


class Workers(Case):
    def test_they_close_in_the_call_and_wait_for_the_parents_closes(self):
        for method in multiprocessing.get_all_start_methods():
            with self.subTest(method):
                self.setUp()
                job("in_the_background_with_a_pool", method)
                self.assertAccelerated()

    def test_they_compress_what_the_parent_would(self):
        for method in multiprocessing.get_all_start_methods():
            with self.subTest(method):
                self.setUp()
                job("compressed_by_a_worker", method)
                self.assertCompressed("child.nc", 2)

    def test_multiprocessing_inherits_it(self):
        for method in ("fork", "spawn", "forkserver"):
            with self.subTest(method):
                self.setUp()
                job("workers", method)
                run("same_files", STOCK, "child.nc")
                run("same_files", STOCK, "grandchild.nc")
                self.assertCarried("written", 2 * BYTES, "child.nc")

    def test_an_idle_worker_and_other_programs_pay_nothing(self):
        said = run(sys.executable, JOBS, "idle_worker_and_other_program", NCGDS_REPORT="summary")
        self.assertOneLine(said.stderr, "no file went through")


class Libraries(Case):
    def test_dasks_workers_inherit_it(self):
        run(sys.executable, JOBS, "dask_workers")
        self.assertAccelerated("processes.nc")
        self.assertAccelerated("distributed.nc")

    def test_an_xarray_script_that_only_adds_enable(self):
        job("xarray_script", "no")
        os.rename("out.nc", "stock.nc")
        job("xarray_script", "yes")
        run("same_files", "stock.nc", "out.nc")
        self.assertCarried("read", BYTES, "in.nc")
        self.assertCarried("written", BYTES, "out.nc")

    def test_beside_h5py_and_the_systems_libnetcdf(self):
        module = Path("records.so").resolve()
        run("cc", "-shared", "-fPIC", "-O2", f"-I{SOURCE}/include",
            SOURCE / "c_tests/cli/records.c", "-o", module, "-lnetcdf")
        for when in ("before", "after"):
            with self.subTest(when):
                self.setUp()
                job("beside_h5py_and_another_libnetcdf", module, when)
                self.assertAccelerated()
                self.assertCarried("written", 4 * 65536, "other.nc")

    def test_a_library_that_was_loaded_before_can_be_unloaded(self):
        module = Path("records.so").resolve()
        run("cc", "-shared", "-fPIC", "-O2", f"-I{SOURCE}/include",
            SOURCE / "c_tests/cli/records.c", "-o", module, "-lnetcdf")
        job("unload_after_enable", module)
        self.assertAccelerated()

    def test_the_package_has_the_version_of_its_command(self):
        self.assertEqual(run(sys.executable, "-m", "ncgds", "--version").stdout.split(),
                         ["ncgds", ncgds.__version__])

    def test_the_command_leaves_no_trace_of_python_in_the_program(self):
        probe = ["run", "sh", "-c", "grep SigIgn /proc/$$/status; env | sort; exit 7"]
        bare = {"LANG": None, "LC_ALL": None, "LC_CTYPE": None, "status": 7}
        self.assertEqual(run(sys.executable, "-m", "ncgds", *probe, **bare).stdout,
                         run("ncgds", *probe, **bare).stdout)


unittest.main()
