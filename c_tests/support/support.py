"""What the tests that are Python scripts share. They need only the standard library."""

import json
import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
ON_DEVICE = os.environ["NCGDS_TEST_MEMORY"] != "host"
LIBRARY = Path(os.environ["NCGDS_TEST_LIBRARY"])
ROUTES = ("cufile", "staged", "host", "stock")


def run(*command, status=0, cwd=None, **env):
    """Runs a command with more environment (None unsets), and checks its status unless None."""
    env = {name: str(value) for name, value in {**os.environ, **env}.items() if value is not None}
    done = subprocess.run([str(word) for word in command], env=env, cwd=cwd, text=True, check=False,
                          errors="replace", capture_output=True, stdin=subprocess.DEVNULL)
    if status is not None and done.returncode != status:
        raise AssertionError(f"{command}: status {done.returncode}\n{done.stdout}{done.stderr}")
    return done


def samples(path):
    return re.findall(r"(?ms)^```\w*\n(.*?)^```", path.read_text())


def sample(page, words):
    """The one code block of a page under docs/ that contains `words`."""
    (block,) = [block for block in samples(SOURCE / "docs" / page) if words in block]
    return block


def run_sample(page, words, **options):
    return run("bash", "-ec", sample(page, words), **options)


def report(path="report.jsonl"):
    """The lines of the report: one for each file that was closed."""
    return [json.loads(line) for line in Path(path).read_text().splitlines()] \
        if Path(path).exists() else []


def reported(direction, file=None, variable=None, path="report.jsonl"):
    """The bytes "written" or "read" by each route, summed over the report."""
    counts = [entry[direction] for line in report(path) if file is None or file in line["path"]
              for entry in line["variables"] if variable in (None, entry["name"])]
    return {route: sum(count[route] for count in counts) for route in ROUTES}


class TestCase(unittest.TestCase):
    """Each test gets an empty folder, which is also its home."""

    def setUp(self):
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir(tempfile.mkdtemp(prefix=self._testMethodName + ".", dir=os.getcwd()))
        os.environ["NCRCENV_HOME"] = os.getcwd()

    def assertCarried(self, direction, size, file=None, variable=None, on_device=ON_DEVICE):
        """Our pipeline moved exactly `size` bytes of the test's kind of memory."""
        counts = reported(direction, file, variable)
        ours = counts["cufile"] + counts["staged"] if on_device else counts["host"]
        self.assertEqual((ours, counts["stock"]), (size, 0), counts)

    def assertCarriedTheBulk(self, direction, file=None):
        counts = reported(direction, file)
        self.assertGreater(counts["host"], 0.9 * sum(counts.values()), (direction, counts))

    def assertOneLine(self, text, *words):
        self.assertRegex(text, r"\Ancgds: [^\n]+\n\Z")
        for word in words:
            self.assertIn(str(word), text)
