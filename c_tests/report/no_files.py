"""The line that says that no file came. The argument is a Python that may have h5netcdf."""

import os
import sys
import unittest
from pathlib import Path

from chores import chores
from support import TestCase, run

PYTHON = sys.argv.pop()
NO_FILE = "no file went through ncgds"
# awk, unlike ls and grep, leaves stderr open for us at its end.
TOOLS = "ls | grep -c x; awk 'BEGIN {}'; sh -c :; bash -c :; (exit 0); "


def under_ncgds(*command):
    return run("ncgds", "run", "--report", "summary", *command).stderr


class NoFiles(TestCase):
    def test_a_preloaded_program_says_so(self):
        for kind in ("summary", "stderr"):
            self.assertOneLine(chores("", NCGDS_REPORT=kind), NO_FILE, "chores", "shared libnetcdf")

    def test_a_path_gets_nothing_and_neither_does_no_report(self):
        self.assertEqual(chores("") + chores("", NCGDS_REPORT=None), "")
        self.assertEqual(os.listdir(), [])

    def test_a_file_that_is_left_to_libnetcdf_has_come(self):
        self.assertNotIn(NO_FILE, chores("classic=0 close", NCGDS_REPORT="stderr"))

    def test_a_script_says_it_once(self):
        for shell in ("bash", "sh"):
            self.assertOneLine(under_ncgds(shell, "-c", TOOLS + "chores; true"), NO_FILE, shell)

    def test_forked_children_leave_it_to_their_parent(self):
        self.assertOneLine(chores("fork-exit=3 join", NCGDS_REPORT="summary"), NO_FILE)

    def test_it_is_not_said_of_a_script_whose_programs_had_files(self):
        for kind in ("summary", "stderr"):
            done = run("ncgds", "run", "--report", kind, "bash", "-c", "chores raw=1 close;" + TOOLS)
            self.assertNotIn(NO_FILE, done.stderr)

    def test_h5netcdf_is_named(self):
        if not any(Path(PYTHON).parents[1].glob("lib/*/site-packages/h5netcdf")):
            self.skipTest("there is no h5netcdf")
        script = "import h5netcdf; h5netcdf.File('a.nc', 'w').close()"
        self.assertOneLine(under_ncgds(PYTHON, "-c", script), NO_FILE, "h5netcdf", '"netcdf4"')
        script += "; import netCDF4; netCDF4.Dataset('a.nc').close()"
        self.assertRegex(under_ncgds(PYTHON, "-c", script), "not counted .*h5netcdf")


unittest.main(argv=sys.argv[:1])
