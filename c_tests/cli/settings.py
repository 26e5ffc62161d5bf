"""The settings, as a preloaded program meets them."""

import json
import os
import unittest
from pathlib import Path

from support import LIBRARY, TestCase, report, run, sample

NC_EINVAL = "-36\n"


def records(status=0, **env):
    Path("report.jsonl").unlink(missing_ok=True)
    return run("records", status=status, LD_PRELOAD=LIBRARY, **env)


def opted_in(**env):
    records(**env)
    return [line["driver"] for line in report()] == ["gds"]


class Settings(TestCase):
    def test_nothing_is_opted_in_by_default(self):
        self.assertFalse(opted_in())

    def test_ncrc_as_people_write_it(self):
        for text in (b"HDF5.VFD=gds\n", b"HDF5.VFD=gds", b"HTTP.VERBOSE=0\r\nHDF5.VFD=gds\r\n",
                     b"\xef\xbb\xbfHDF5.VFD=gds\n", b"  hdf5.vfd = GDS \n",
                     b"# fast\n\nHDF5.VFD=gds # yes\n#HDF5.VFD=off\n",
                     "HDF5.VFD=gds\r\n".encode("utf-16"),
                     sample("settings.md", "HDF5.VFD=gds").encode()):
            with self.subTest(text=text):
                Path(".ncrc").write_bytes(text)
                self.assertTrue(opted_in())
                self.assertCarried("written", 4 * 65536)

    def test_a_file_that_cannot_be_read_is_named_and_the_program_goes_on(self):
        path = os.path.abspath(".ncrc")
        Path(path).write_bytes("HDF5.VFD=gds\r\n".encode("utf-16-le"))
        self.assertOneLine(records().stderr, path, "UTF-16", "save it as UTF-8")
        Path(path).write_bytes(b"# caf\xe9\nHTTP.VERBOSE=0\n")
        self.assertEqual(records().stderr, "")
        if os.geteuid() != 0:
            Path(path).chmod(0)
            self.assertOneLine(records().stderr, path, "Permission denied", "make it readable")

    def test_each_place_overrides_those_before_it(self):
        os.mkdir("home")
        home = {"HOME": os.path.abspath("home"), "NCRCENV_HOME": None}
        places = [Path(d, n) for d in ("home", ".") for n in (".ncrc", ".daprc", ".dodsrc")]
        for place in places:
            place.write_text("HDF5.VFD=gds\n")
            self.assertTrue(opted_in(**home), place)
            place.write_text("HDF5.VFD=off\n")

    def test_netcdfs_own_variables_choose_the_files(self):
        os.mkdir("other")
        Path("other/.ncrc").write_text("HDF5.VFD=gds\n")
        self.assertTrue(opted_in(NCRCENV_HOME=os.path.abspath("other")))
        Path(".ncrc").write_text("HDF5.VFD=off\n")
        self.assertTrue(opted_in(NCRCENV_RC="other/.ncrc"))
        self.assertFalse(opted_in(NCRCENV_RC="other/.ncrc", NCRCENV_IGNORE=1))

    def test_a_bad_line_fails_the_create_and_is_named(self):
        Path(".ncrc").write_text("# mine\nHDF5.VFD: gds\n")
        done = records(status=1)
        self.assertEqual(done.stdout, NC_EINVAL)
        self.assertOneLine(done.stderr, os.path.abspath(".ncrc") + ":2", "KEY=VALUE")
        self.assertFalse(Path("out.nc").exists())

    def test_a_bad_variable_fails_the_create_and_is_named(self):
        for name in ("VFD", "THREADS", "CPUS", "MEMORY", "CUFILE", "REPORT", "PURGE_TYPES",
                     "TRUSTED_FILTERS", "BACKGROUND", "COMPRESS"):
            done = records(status=1, **{"NCGDS_VFD": "gds", "NCGDS_" + name: "a\nb/"})
            self.assertEqual(done.stdout, NC_EINVAL)
            self.assertOneLine(done.stderr, f"NCGDS_{name}=a\\nb/")

    def test_cpus_that_the_machine_lacks_are_refused(self):
        done = records(status=1, NCGDS_VFD="gds", NCGDS_CPUS="8190-8191")
        self.assertEqual(done.stdout, NC_EINVAL)
        self.assertOneLine(done.stderr, "NCGDS_CPUS=8190-8191", "online")

    def test_the_doctor_shows_a_summary_as_the_report_and_prints_none(self):
        done = run("ncgds", "doctor", "--json", status=None, NCGDS_REPORT="SUMMARY")
        self.assertIn({"name": "NCGDS_REPORT", "value": "summary", "source": "environment"},
                      json.loads(done.stdout)["settings"])
        self.assertEqual(done.stderr, "")

    def test_off_works_whatever_else_is_broken(self):
        Path(".ncrc").write_text("HDF5.VFD\n")
        self.assertEqual(records(NCGDS_VFD="off", NCGDS_THREADS=0, NCGDS_MEMORY="x").stderr, "")


unittest.main()
