"""The samples of the README run, and do what it says."""

import re
import sys
import unittest
from pathlib import Path

from support import SOURCE, TestCase, run, run_sample, sample


def build(source):
    """Compiles a C sample to ./records, with no shim linked in."""
    Path("records.c").write_text(source)
    run("cc", "-Wall", "-Wextra", "-Werror", "records.c", "-o", "records", f"-I{SOURCE}/include",
        f"-I{sys.argv[1]}/include", "-lnetcdf")


class Readme(TestCase):
    def test_ci_runs_the_two_commands_of_the_readme(self):
        commands = re.findall(r"(?m)^scripts/\w+", sample("../README.md", "scripts/demo"))
        self.assertEqual(commands, ["scripts/demo", "scripts/test"])
        for command in commands:
            self.assertRegex((SOURCE / ".ci/run").read_text(), rf"(?m)^{command}\b")

    def test_the_readme_program_runs_under_the_readme_commands(self):
        build(sample("../README.md", "int main"))
        done = run_sample("../README.md", "ncgds run")
        self.assertRegex(done.stderr, r"summary of records.*\n.*1 accelerated\n.*100(\.0)?% acc")
        self.assertIn("time = UNLIMITED ; // (2 currently)", run("ncdump", "-h", "copy.nc").stdout)

    def test_the_pip_command_is_the_one_that_is_run_with_a_release(self):
        self.assertEqual(sample("../README.md", "pip install").split("#")[0].split(),
                         sample("install.md", ".whl").split())


unittest.main(argv=sys.argv[:1])
