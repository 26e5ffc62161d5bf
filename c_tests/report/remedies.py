"""Each remedy is given to a job that needs it, and to no other."""

import re
import unittest

from chores import RECORD, chores, summary, totals
from support import TestCase

STORED_AGAIN = "stored again and again"
REOPENED = "opened again and again"


def remedy(about, words, **env):
    found = [it for it in totals(words, **env)["remedies"] if about in it["note"]]
    return found[0] if found else None


class Remedies(TestCase):
    def test_chunks_that_are_stored_again(self):
        for threads in (1, 2):
            found = remedy(STORED_AGAIN, "tall=16 close", NCGDS_THREADS=threads)
            self.assertEqual(found["bytes"], 15 * 16 * RECORD)
            self.assertGreater(found["seconds"], 0)
        self.assertRegex(summary("tall=16 close")["remedies"][0], f"^could save .* s: .*{STORED_AGAIN}")

    def test_uncompressed_output_does_not_hide_them(self):
        found = remedy(STORED_AGAIN, "tall=16 close classic=300 close raw=300 close", NCGDS_VFD="gds")
        self.assertEqual(found["bytes"], 15 * 16 * RECORD)

    def test_chunks_that_are_stored_once_for_each_time_that_they_are_filled(self):
        for words in ("flat=64 close", "deflated=1 rewrite=64 close", "tall=2 close",
                      "tall=6 close deflated=256 close", "raw=1 rewrite=64 close"):
            self.assertIsNone(remedy(STORED_AGAIN, words), words)

    def test_a_file_that_is_opened_again_and_again(self):
        chores("deflated=1 close")
        for env in ({}, {"NCGDS_VFD": "off"}):
            self.assertGreater(remedy(REOPENED, "reopen=30", **env)["seconds"], 0)
        self.assertIn(REOPENED, summary("fork=3 reopen=30 join")["remedies"][0])

    def test_files_that_are_opened_a_few_times_or_made_anew(self):
        for words in ("deflated=1 close reopen=5", "deflated=1 close open get=1 " + "get=1 " * 30,
                      "deflated=1 close reopen=2 " * 20):
            self.assertIsNone(remedy(REOPENED, words), words)

    def test_they_are_ranked_by_the_time_that_they_could_save(self):
        sums = totals("compact=10 close unflagged=2 close tall=16 close reopen=20", NCGDS_THREADS=1)
        seconds = [it["seconds"] for it in sums["remedies"]]
        self.assertEqual((len(seconds), seconds), (3, sorted(seconds, reverse=True)))
        self.assertTrue(0 < seconds[-1] and seconds[0] <= sums["netcdf_seconds"], sums)

    def test_a_note_has_the_bytes_of_all_its_variables(self):
        words = "compact=10 close classic=1 close unflagged=2 close"
        self.assertEqual(remedy("NC_HDF5GDS", words)["bytes"], 3 * RECORD)
        self.assertEqual(remedy("make it chunked", words)["bytes"], 40)

    def test_no_remedy_is_given_that_cannot_help(self):
        rows = summary("strings=9 close")
        self.assertEqual(rows["remedies"], [])
        self.assertRegex(rows["no remedy"], "^for 72 B: strings")
        self.assertNotIn("no remedy", summary("compact=10 close"))
        rows = summary("open get-all close")
        self.assertEqual((rows["remedies"], rows["no remedy"]),
                         ([], "for 40 B: compact, virtual or external storage"))

    def test_a_classic_file_is_accelerated_but_for_small_calls_and_some_modes(self):
        rows = summary("classic=4 close", NCGDS_VFD="gds")
        self.assertEqual((rows["files"], rows["remedies"]), ("1 opened, 1 accelerated", []))
        self.assertRegex(rows["bytes"], "^100% accelerated")
        self.assertRegex(summary("variables=3 close", NCGDS_VFD="gds")["no remedy"],
                         "^for 24 B: small calls")
        self.assertRegex(summary("diskless=1 close", NCGDS_VFD="gds")["no remedy"], "in memory")
        self.assertIn("NC_SHARE", summary("shared=1 close", NCGDS_VFD="gds")["remedies"][0])

    def test_the_remedy_for_uncompressed_output_cures_it(self):
        for words in ("classic=32 close", "raw=32 close", "raw=10 close classic=22 close"):
            with self.subTest(words):
                (remedy,) = summary(words, NCGDS_VFD="gds", NCGDS_THREADS=1)["remedies"]
                cure = re.fullmatch(r"for 2.0 MiB: .*NCGDS_COMPRESS='(.+)'.*", remedy)[1]
                sums = totals(words, NCGDS_VFD="gds", NCGDS_THREADS=1, NCGDS_COMPRESS=cure)
                self.assertEqual(sums["remedies"], [])
                self.assertGreaterEqual(sums["compressed"]["plain_bytes"], 32 * RECORD)

    def test_that_remedy_is_not_for_a_little_output_or_for_a_reader(self):
        for words in ("classic=4 close", "deflated=32 close raw=1 close"):
            self.assertEqual(summary(words, NCGDS_VFD="gds", NCGDS_THREADS=1)["remedies"], [])
        chores("raw=32 close")
        self.assertEqual(summary("open get=32 close", NCGDS_THREADS=1)["remedies"], [])

    def test_that_remedy_follows_those_that_save_time_and_displaces_none(self):
        words = "compact=10 close unflagged=1 close raw=64 close deflated=64 close open columns=4"
        remedies = totals(words, NCGDS_MEMORY="1M", NCGDS_THREADS=1)["remedies"]
        self.assertEqual([it.get("saves_space") for it in remedies], [None, None, None, True])
        self.assertIn("NCGDS_COMPRESS", remedies[3]["note"])
        self.assertEqual(remedies[3]["bytes"], 64 * RECORD)

    def test_that_remedy_adds_up_the_output_of_forked_children(self):
        (remedy,) = summary("fork=4 raw=8 close join", NCGDS_THREADS=1)["remedies"]
        self.assertRegex(remedy, "^for 2.0 MiB: .*NCGDS_COMPRESS")

    def test_it_says_so_if_the_patterns_to_compress_named_no_file(self):
        env = {"NCGDS_VFD": "gds", "NCGDS_THREADS": 1, "NCGDS_COMPRESS": "b.nc"}
        for words in ("classic=1 close", "classic=32 close"):
            (remedy,) = summary(words, **env)["remedies"]
            self.assertIn("NCGDS_COMPRESS names no", remedy)
        chores("raw=1 close")
        self.assertEqual(summary("open get=1 close", **env)["remedies"], [])

    def test_the_remedy_for_evictions_cures_them(self):
        chores("deflated=64 close")
        sums = totals("open columns=4 close", NCGDS_MEMORY="1M")
        self.assertGreater(sums["evictions"], 64)
        cure = re.search(r"NCGDS_MEMORY=(\w+)", sums["remedies"][0]["note"])[1]
        sums = totals("open columns=4 close", NCGDS_MEMORY=cure)
        self.assertEqual((sums["evictions"], sums["remedies"]), (0, []))


unittest.main()
