"""The source of the module netcdf_gds."""

import sys
import unittest
from pathlib import Path

from support import SOURCE, TestCase, run

FOLDER = SOURCE / "fortran"


class Source(TestCase):
    def test_it_is_fortran_2008(self):
        run("gfortran", "-std=f2008", "-pedantic", "-Wall", "-Wextra", "-Werror", "-c",
            FOLDER / "netcdf_gds.f90")
        self.assertTrue(Path("netcdf_gds.mod").exists())

    def test_the_include_files_are_what_the_generator_writes(self):
        run(sys.executable, FOLDER / "generate.py", ".")
        generated, kept = ({path.name: path.read_text() for path in folder.glob("*.inc")}
                           for folder in (Path.cwd(), FOLDER))
        self.assertTrue(generated and generated == kept, "run python3 fortran/generate.py")


unittest.main()
