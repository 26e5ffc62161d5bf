"""ncgds.report(), and the report of a data loader."""

import json
import shutil
import sys
import unittest
from pathlib import Path

import netCDF4
from support import TestCase, run

LOADER = Path(__file__).with_name("loader.py")
RECORD = 64 * 64 * 4
READ_TWO = "import netCDF4; file = netCDF4.Dataset('in.nc'); file['ta'][:2]\n"


def python(script, **options):
    return run(sys.executable, "-c", "import json, ncgds\n" + script, **options)


class Reports(TestCase):
    def setUp(self):
        super().setUp()
        with netCDF4.Dataset("in.nc", "w") as file:
            for name, length in (("time", 8), ("y", 64), ("x", 64)):
                file.createDimension(name, length)
            file.createVariable("ta", "f4", ("time", "y", "x"), zlib=True)[:] = 1

    def test_it_has_open_files_and_needs_no_setting(self):
        done = python("ncgds.enable(); before = ncgds.report()\n" + READ_TWO +
                      "while_open = ncgds.report(); file['ta'][2]; file.close()\n"
                      "print(json.dumps([before, while_open, ncgds.report()]))", NCGDS_REPORT=None)
        self.assertEqual([(it["files"], it["accelerated_bytes"]) for it in json.loads(done.stdout)],
                         [(0, 0), (1, 2 * RECORD), (1, 3 * RECORD)])
        self.assertEqual((done.stderr, [it.name for it in Path().iterdir()]), ("", ["in.nc"]))

    def test_it_has_the_keys_of_the_json_and_prints_as_the_summary(self):
        done = python("ncgds.enable()\n" + READ_TWO + "print(json.dumps(ncgds.report()), ncgds.report(), "
                      "sep='\\n')")
        figures, heading, files, *_ = done.stdout.splitlines()
        self.assertEqual(list(json.loads(figures)),
                         list(json.loads(Path("report.jsonl").read_text())["process"]))
        self.assertRegex(heading + files, r"^ncgds: summary of python.* 1 opened, 1 accelerated$")
        self.assertCarried("read", 2 * RECORD)

    def test_asking_before_the_report_has_a_place_loses_nothing(self):
        said = python("import os; ncgds.enable(); os.environ['NCGDS_REPORT'] = 'summary'; ncgds.report()\n" +
                      READ_TWO, NCGDS_REPORT=None).stderr
        self.assertEqual((said.count("ncgds:"), said.count("32.0 KiB read")), (1, 1), said)

    def test_a_folder_that_is_made_after_asking_gets_the_report(self):
        ask = "ncgds.report(); os.mkdir('later')\n"
        in_child = ("import netCDF4; netCDF4.Dataset('in.nc').close()\n"
                    "if os.fork(): os._exit(os.wait()[1] != 0)\n")
        for name, before in (("parent", ""), ("forked child", in_child)):
            with self.subTest(name):
                python("import ctypes, os; ncgds.enable()\n" + before + ask + READ_TWO +
                       "file['ta'][2]; ctypes.CDLL(None).exit(0)", NCGDS_REPORT="later/report.jsonl")
                figures = json.loads(Path("later/report.jsonl").read_text())["process"]
                self.assertEqual(figures["read_bytes"], 3 * RECORD)
                shutil.rmtree("later")

    def test_a_report_keeps_its_place_if_the_setting_is_removed(self):
        said = python("import os; ncgds.enable(); ncgds.report(); del os.environ['NCGDS_REPORT']\n" +
                      READ_TWO, NCGDS_REPORT="summary").stderr
        self.assertEqual((said.count("ncgds:"), said.count("32.0 KiB read")), (1, 1), said)

    def test_with_nothing_counted_it_says_what_to_do(self):
        done = python(READ_TWO + "ncgds.report()", NCGDS_REPORT=None, status=1)
        self.assertRegex(done.stderr, r"Error: .*ncgds.enable\(\).*NCGDS_REPORT")

    def test_all_the_reads_of_a_loader_are_in_the_json(self):
        for words in (["fork", "closed"], ["spawn", "terminated"], ["forkserver", "closed"]):
            with self.subTest(words):
                Path("report.jsonl").unlink(missing_ok=True)
                run(sys.executable, LOADER, *words, "enable")
                self.assertCarried("read", 8 * RECORD, "in.nc", "/ta")

    def test_all_the_reads_of_a_loader_are_in_one_summary(self):
        for words in (["fork", "terminated"], ["spawn", "closed"], ["forkserver", "terminated"]):
            with self.subTest(words):
                said = run("ncgds", "run", "--report", "summary", sys.executable, LOADER, *words).stderr
                self.assertEqual(said.count("ncgds:"), 1, said)
                self.assertIn("100% accelerated, of 0 B written and 128.0 KiB read", said)


unittest.main()
