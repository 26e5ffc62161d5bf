"""F77 and F90 programs write what they write with stock libnetcdf, preloaded and relinked."""

import unittest
from pathlib import Path

from support import TestCase, run

RECORD = 20000 * 4


class UnchangedPrograms(TestCase):
    def ways(self, program):
        for way in (["ncgds", "run", program], ["env", "NCGDS_VFD=gds", program + "-linked"]):
            Path("report.jsonl").unlink(missing_ok=True)
            yield way

    def test_our_pipeline_carries_their_data(self):
        for program in ("classic_style", "modern_style"):
            run(program, "stock.nc")
            for way in self.ways(program):
                with self.subTest(way=way):
                    self.assertEqual(run(*way, "ours.nc").stderr, "")
                    run("same_files", "stock.nc", "ours.nc")
                    self.assertCarried("written", 6 * RECORD)
                    self.assertCarried("read", RECORD)

    def test_a_program_that_never_closes_keeps_its_data(self):
        run("modern_style", "stock.nc")
        for ending, status in (("end", 0), ("stop", 0), ("error_stop", 7)):
            for way in self.ways("modern_style"):
                with self.subTest(way=way, ending=ending):
                    run(*way, "ours.nc", ending, status=status)
                    run("same_files", "stock.nc", "ours.nc")
                    self.assertCarried("written", 6 * RECORD)

    def test_a_classic_file_is_compressed_and_keeps_its_values(self):
        run("classic_file", "stock.nc")
        self.assertEqual(run("ncdump", "-k", "stock.nc").stdout, "classic\n")
        done = run("ncgds", "run", "classic_file", "ours.nc", NCGDS_COMPRESS="*")
        self.assertEqual(done.stderr, "")
        run("same_files", "--values", "stock.nc", "ours.nc")
        header = run("ncdump", "-hs", "ours.nc").stdout
        for words in ("netCDF-4 classic model", "t:_DeflateLevel", "mask:_DeflateLevel"):
            self.assertIn(words, header)
        self.assertCarried("written", 3 * RECORD, variable="/t")


unittest.main()
