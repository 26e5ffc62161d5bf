"""ncgds doctor and bench find the libnetcdf that Python loads.

The arguments are a virtual environment with the netCDF4 wheel, a conda environment with conda's
netcdf4, and the prefix of another netCDF that stands for a site's module.
"""

import json
import os
import sys
import unittest
from pathlib import Path

from support import TestCase, run

VENV, CONDA, MODULE = (Path(word).resolve() for word in sys.argv[1:])
PYTHON = VENV / "bin/python"
ACTIVATED = f"{VENV}/bin:{os.environ['PATH']}"


def doctor(*words, status=0, **env):
    done = run("ncgds", "doctor", "--json", *words, status=status, CUDA_VISIBLE_DEVICES="", **env)
    return json.loads(done.stdout)


def script(name, text):
    Path(name).write_text(f"#!/bin/sh\n{text}\n")
    Path(name).chmod(0o755)
    return os.path.abspath(name)


def compile_library(path, source, *flags):
    Path("library.c").write_text(source)
    run("cc", "-shared", "-fPIC", "library.c", "-o", path, f"-Wl,-soname,{Path(path).name}",
        "-Wl,--no-as-needed", *flags)


class Case(TestCase):
    def assertChecked(self, found, prefix, found_by):
        """`found` tells of the libraries under `prefix`, and our pipeline has run on them."""
        for name in ("netcdf_path", "hdf5_path"):
            self.assertTrue(Path(found["libraries"][name]).is_relative_to(prefix), found)
        self.assertIn(str(found_by), found["found_by"])
        self.assertEqual([v["written"]["host"] for v in found["round_trip"]["variables"]],
                         [2 << 20] * 2)


class Finding(Case):
    def test_an_activated_environment_comes_first_and_the_systems_is_checked_too(self):
        found = doctor(PATH=ACTIVATED)
        self.assertChecked(found, VENV, VENV / "bin")
        self.assertChecked(found["also_checked"], "/usr", "nc-config")
        self.assertEqual((found["problems"], found["warnings"], os.listdir()), ([], [], []))

    def test_the_text_tells_of_both_and_how_each_was_found(self):
        self.assertRegex(run("ncgds", "doctor", PATH=ACTIVATED).stdout,
                         rf"(?s)netCDF +\S+ +{VENV}/.*found by +importing netCDF4 in {VENV}/bin/"
                         r".*Also checked.*netCDF +\S+ +/usr/.*nc-config\n +round trip +verified")

    def test_a_library_that_python_and_c_share_is_checked_once(self):
        found = doctor(PATH=f"{CONDA}/bin:{os.environ['PATH']}")
        self.assertChecked(found, CONDA, CONDA / "bin/python")
        self.assertIsNone(found["also_checked"])

    def test_the_variable_is_ahead_of_the_path_and_a_module_is_checked_too(self):
        found = doctor(NCGDS_PYTHON=VENV, PATH=f"{CONDA}/bin:{os.environ['PATH']}")
        self.assertChecked(found, VENV, PYTHON)
        self.assertChecked(found["also_checked"], CONDA, "nc-config")

    def test_a_module_is_ahead_of_a_python_that_is_no_virtual_environment(self):
        os.symlink(MODULE / "bin/nc-config", "nc-config")
        found = doctor(PATH=f"{os.getcwd()}:{CONDA}/bin:{os.environ['PATH']}")
        self.assertChecked(found, MODULE, "nc-config")
        self.assertChecked(found["also_checked"], CONDA, CONDA / "bin/python")

    def test_a_broken_module_is_still_a_problem(self):
        Path("libnetcdf.so").write_text("not a library")
        found = doctor(status=1, PATH=ACTIVATED, LD_LIBRARY_PATH=os.getcwd())
        self.assertChecked(found, VENV, VENV / "bin")
        (problem,) = found["problems"]
        self.assertIn("LD_LIBRARY_PATH", problem)

    def test_the_flag_takes_an_environment_and_nothing_else_is_checked(self):
        found = doctor("--netcdf", VENV)
        self.assertChecked(found, VENV, VENV / "bin")
        self.assertIsNone(found["also_checked"])
        self.assertChecked(doctor("--netcdf", MODULE, PATH=ACTIVATED), MODULE, "--netcdf")

    def test_an_environment_works_on_a_system_without_libnetcdf(self):
        hidden = ["unshare", "-rm", "sh", "-c",
                  'mount --bind /dev/null /etc/ld.so.cache && PATH=$0 exec "$@"']
        if run(*hidden, "/bin", "true", status=None).returncode:
            self.skipTest("this system has no private mounts")
        ncgds = run("sh", "-c", "command -v ncgds").stdout.strip()
        command = ("--json", "--", ".")
        found = json.loads(run(*hidden, VENV / "bin", ncgds, "doctor", *command,
                               CUDA_VISIBLE_DEVICES="").stdout)
        self.assertChecked(found, VENV, VENV / "bin")
        self.assertIsNone(found["also_checked"])
        found = json.loads(run(*hidden, os.getcwd(), ncgds, "doctor", *command, status=1).stdout)
        self.assertIn("no libnetcdf found", found["problems"][0])

    def test_a_library_whose_neighbours_only_python_would_find(self):
        """As in netCDF4's wheels up to 1.7.2."""
        os.mkdir("libs")
        compile_library("libs/libinner-1.so", "int inner;", "-lnetcdf")
        compile_library("libs/libouter-1.so", "int outer;", "-Llibs", "-linner-1")
        compile_library("libs/libnetcdf-1.so", "int wheel;", "-Llibs", "-louter-1")
        found = doctor("--netcdf", "libs")
        self.assertEqual(found["libraries"]["netcdf_path"], os.path.abspath("libs/libnetcdf-1.so"))
        self.assertIsNotNone(found["round_trip"])

    def test_bench_measures_the_environments_library(self):
        found = json.loads(run("ncgds", "bench", "--size", "tiny", "--repeats", 1, "--json",
                               "write-zstd3", PATH=ACTIVATED).stdout)
        self.assertTrue(Path(found["machine"]["netcdf"]).is_relative_to(VENV), found)
        self.assertEqual([row["status"] for row in found["workloads"]], ["measured"])


class OddPythons(Case):
    def test_having_no_netcdf4_is_no_fault(self):
        found = doctor(NCGDS_PYTHON=script("bare", f'exec {PYTHON} -S "$@"'))
        self.assertChecked(found, "/usr", "nc-config")
        self.assertEqual(found["warnings"], [])
        self.assertIn("has no netCDF4", found["python_note"])

    def test_a_broken_one_that_was_chosen_is_a_problem_with_the_cause(self):
        os.mkdir("packages")
        Path("packages/netCDF4.py").write_text("import missing_dependency")
        for python, cause in (
                (os.path.abspath("absent"), "No such file"),
                (script("crashing", "echo last words >&2; kill -SEGV $$"), "SIGSEGV.*last words"),
                (script("silent", "exit 0"), "status: 0"),
                (script("half", f'PYTHONPATH=packages exec {PYTHON} "$@"'), "missing_dependency")):
            with self.subTest(python=python):
                found = doctor(status=1, NCGDS_PYTHON=python)
                self.assertChecked(found, "/usr", "nc-config")
                (problem,) = found["problems"]
                self.assertRegex(problem, f"{python}.*{cause}.*NCGDS_PYTHON")

    def test_a_broken_one_in_the_path_is_a_problem_only_in_a_virtual_environment(self):
        os.mkdir("bin")
        script("bin/python3", "exit 3")
        path = f"{os.getcwd()}/bin:{os.environ['PATH']}"
        self.assertIn("status: 3", doctor(PATH=path)["warnings"][0])
        Path("pyvenv.cfg").touch()
        self.assertIn("status: 3", doctor(status=1, PATH=path)["problems"][0])

    def test_chatter_and_files_in_the_working_folder_do_not_mislead(self):
        for name in ("netCDF4.py", "ctypes.py"):
            Path(name).write_text("open('imported', 'w')")
        chatty = script("chatty", "head -c 1000000 /dev/urandom | tee /dev/stderr; "
                                  f'printf "no newline"; {PYTHON} "$@"; sleep 100')
        self.assertChecked(doctor(NCGDS_PYTHON=chatty, PYTHONPATH=":."), VENV, chatty)
        self.assertFalse(Path("imported").exists())


unittest.main(argv=sys.argv[:1])
