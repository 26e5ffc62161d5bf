"""The table of NCGDS_REPORT=stderr, and the notes that it shares with the JSON."""

import unittest

from chores import RECORD, chores
from support import ON_DEVICE, TestCase, report, sample


def table(words, **env):
    return [line.split() for line in chores(words, NCGDS_REPORT="stderr", **env).splitlines()]


class OnHost(TestCase):
    def test_it_has_no_gpu_columns(self):
        _, heads, row = table("deflated=2 close", NCGDS_THREADS=1)[:3]
        self.assertEqual(heads, ["variable", "bytes", "host", "stock"])
        self.assertEqual(row[:4], ["/ta", "written", str(2 * RECORD), "0"])

    def test_the_manual_shows_a_real_one(self):
        self.assertEqual(chores("unflagged=2 close", NCGDS_REPORT="stderr"),
                         sample("report.md", "(driver"))

    def test_a_note_is_given_once_and_then_by_number(self):
        text = chores("variables=3 close compact=1 close variables=3 close",
                      NCGDS_REPORT="stderr")
        self.assertEqual((text.count("NC_HDF5GDS"), text.count("make it chunked")), (1, 1))
        self.assertEqual((text.count("note 1\n"), text.count("note 2\n")), (6, 1))
        self.assertRegex(text, "note 1: .*NC_HDF5GDS")

    def test_many_variables_are_summed_but_for_the_largest(self):
        rows = table("variables=100 close")[2:-1]
        self.assertEqual([row[0] for row in rows], [f"/v{n}" for n in range(100, 94, -1)] + ["94"])
        self.assertEqual(sum(int(row[-3]) for row in rows), 4 * 5050)
        chores("variables=100 close")
        self.assertEqual(len(report()[0]["variables"]), 100)

    def test_a_reader_gets_no_advice_on_creating(self):
        chores("compact=1 close open get-all close")
        written, read = (line["variables"][0]["notes"] for line in report())
        (advice,) = (note for note in written if "make it chunked" in note)
        self.assertEqual(read, [advice.split("; ")[0]])
        self.assertIn(f": {read[0]}\n", chores("open get-all close", NCGDS_REPORT="stderr"))

    def test_uncompressed_values_on_the_fast_path_have_no_note(self):
        chores("classic=1 close open get-all close raw=1 close", NCGDS_VFD="gds")
        self.assertEqual([line["variables"][0]["notes"] for line in report()], [[], [], []])


class OnDevice(TestCase):
    def test_it_has_the_gpu_columns_that_are_used(self):
        self.assertEqual(table("raw=1 close")[1][2:], ["cufile", "host", "stock"])
        self.assertEqual(table("unflagged=1 close")[1][2:], ["staged", "host", "stock"])


unittest.main(defaultTest="OnDevice" if ON_DEVICE else "OnHost")
