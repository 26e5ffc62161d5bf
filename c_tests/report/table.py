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
        self.assertEqual(sample("report.md", "(driver").splitlines()[1].split(), heads)

    def test_a_note_is_given_once_and_then_by_number(self):
        text = chores("variables=3 close unflagged=1 close variables=3 close",
                      NCGDS_REPORT="stderr")
        self.assertEqual((text.count("NC_NETCDF4"), text.count("NC_HDF5GDS")), (1, 1))
        self.assertEqual((text.count("note 1\n"), text.count("note 2\n")), (6, 1))
        self.assertRegex(text, "note 1: .*NC_NETCDF4")

    def test_many_variables_are_summed_but_for_the_largest(self):
        rows = table("variables=100 close")[2:-1]
        self.assertEqual([row[0] for row in rows], [f"/v{n}" for n in range(100, 94, -1)] + ["94"])
        self.assertEqual(sum(int(row[-3]) for row in rows), 4 * 5050)
        chores("variables=100 close")
        self.assertEqual(len(report()[0]["variables"]), 100)

    def test_a_reader_gets_no_advice_on_creating(self):
        for kind, advice in (("classic", "create it"), ("compact", "make it chunked")):
            chores(f"{kind}=1 close open get-all close")
            (written,), (read,) = (line["variables"][0]["notes"][-1:] for line in report()[-2:])
            self.assertIn(advice, written)
            self.assertEqual(read, written.split("; ")[0])
            text = chores("open get-all close", NCGDS_REPORT="stderr")
            self.assertIn(f": {read}\n", text)


class OnDevice(TestCase):
    def test_it_has_the_gpu_columns_that_are_used(self):
        self.assertEqual(table("raw=1 close")[1][2:], ["cufile", "host", "stock"])
        self.assertEqual(table("unflagged=1 close")[1][2:], ["staged", "host", "stock"])


unittest.main(defaultTest="OnDevice" if ON_DEVICE else "OnHost")
