"""netCDF4-python's own suite passes under `ncgds run` whatever it passes without it.

The arguments are the Python that has the wheel, and the suite's folder.
"""

import os
import shutil
import sys
import unittest
from xml.etree import ElementTree

from support import TestCase, report, reported, run

PYTHON, SUITE = sys.argv[1:]
# The first needs the network. The second measures the process's memory over 100,000 opens.
LEFT_OUT = ["--ignore=test_dap.py", "--ignore=test_multiple_open_close.py"]


def outcomes(*launcher, files=()):
    """Whether each test passed, by its module and class, and its name."""
    done = run(*launcher, PYTHON, "-m", "pytest", "-q", "--junitxml=../outcomes.xml", "--rootdir=.",
               *LEFT_OUT, *files, cwd="suite", status=None, TMPDIR=os.getcwd())
    print(done.stdout[-5000:], done.stderr[-5000:])
    assert done.returncode in (0, 1), f"pytest ended with status {done.returncode}"
    return {(case.get("classname") or case.get("name"), case.get("name")):
            not any(child.tag in ("failure", "error", "skipped") for child in case)
            for case in ElementTree.parse("outcomes.xml").iter("testcase")}


class Suite(TestCase):
    def test_it_passes_through_our_pipeline(self):
        shutil.copytree(SUITE, "suite")
        ours = outcomes("ncgds", "run", "--report", os.path.abspath("report.jsonl"))
        self.assertGreaterEqual(sum(ours.values()), 204)

        # Only what did not pass needs a second opinion from stock.
        doubts = {test for test, passed in ours.items() if not passed}
        if doubts:
            stock = outcomes(files=sorted({owner.split(".")[0] + ".py" for owner, _ in doubts}))
            self.assertEqual([test for test in doubts if stock[test]], [])

        variables = [entry for line in report() if line["driver"] == "gds"
                     for entry in line["variables"]]
        for direction in ("written", "read"):
            print(direction, reported(direction))
            carried = sum(entry[direction]["host"] for entry in variables)
            self.assertGreater(carried, sum(entry[direction]["stock"] for entry in variables))


unittest.main(argv=sys.argv[:1])
