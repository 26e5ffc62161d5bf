"""The samples of the README run, and do what it says."""

import re
import sys
import unittest
from pathlib import Path

from support import SOURCE, TestCase, run, run_sample, sample

README = "../README.md"


def build(source):
    """Compiles a C sample to ./records, with no shim linked in."""
    Path("records.c").write_text(source)
    run("cc", "-Wall", "-Wextra", "-Werror", "records.c", "-o", "records", f"-I{SOURCE}/include",
        f"-I{sys.argv[1]}/include", "-lnetcdf")


class Readme(TestCase):
    def test_ci_runs_the_two_commands_of_the_readme(self):
        commands = re.findall(r"(?m)^scripts/\w+", sample(README, "scripts/demo"))
        self.assertEqual(commands, ["scripts/demo", "scripts/test"])
        for command in commands:
            self.assertRegex((SOURCE / ".ci/run").read_text(), rf"(?m)^{command}\b")

    def test_the_readme_program_runs_under_the_readme_commands(self):
        build(sample(README, "int main"))
        done = run_sample(README, "ncgds run")
        self.assertRegex(done.stderr, r"summary of records.*\n.*1 accelerated\n.*100(\.0)?% acc")
        self.assertIn("time = UNLIMITED ; // (2 currently)", run("ncdump", "-h", "copy.nc").stdout)

    def test_the_other_samples_are_run_elsewhere(self):
        """install/release.py runs the pip command, and python/manual.py the Python."""
        self.assertEqual(sample(README, "pip install").split("#")[0].split(),
                         sample("install.md", ".whl").split())
        self.assertEqual(len(re.findall(r"(?m)^```\w", (SOURCE / "README.md").read_text())), 5,
                         "a new sample needs a test")


unittest.main(argv=sys.argv[:1])
