"""The samples that run a model do what their pages say."""

import json
import os
import re
import shutil
import unittest
from pathlib import Path

from support import LIBRARY, TestCase, report, run, run_sample, sample

VALUES = 2 * 100 * 100
CDL = """netcdf in {
dimensions: time = unlimited; y = 100; x = 100;
variables: float ta(time, y, x);
data: ta = VALUES;
}""".replace("VALUES", ", ".join(str(250 + i % 97) for i in range(VALUES)))


def write_script(path, text):
    Path(path).write_text(text)
    Path(path).chmod(0o755)


def deflate_level(path):
    return re.findall(r"ta:_DeflateLevel = (\d)", run("ncdump", "-hs", path).stdout)


class WithModel(TestCase):
    """./model writes a classic history_1.nc. Each rank renames its own file to that."""

    def setUp(self):
        super().setUp()
        Path("in.cdl").write_text(CDL)
        run("ncgen", "-o", "mine.nc", "in.cdl")
        write_script("model", "#!/bin/sh\nnccopy mine.nc history_$$ && mv history_$$ history_1.nc\n")

    def assertModelWasAccelerated(self):
        self.assertCarried("written", 4 * VALUES, "history_")
        run("same_files", "--values", "mine.nc", "history_1.nc")


class Model(WithModel):
    def test_the_summary(self):
        said = run_sample("output.md", "--report summary").stderr
        self.assertRegex(said, r"\Ancgds: summary of .*\n.* 2 accelerated\n")

    def test_both_settings(self):
        run_sample("output.md", "--background")
        self.assertModelWasAccelerated()
        self.assertEqual((deflate_level("history_1.nc"), report()[-1]["process"]["remedies"]),
                         (["1"], []))

    def test_the_background(self):
        run_sample("background.md", "--background")
        self.assertModelWasAccelerated()
        self.assertNotIn("NCGDS_BACKGROUND", Path("report.jsonl").read_text())

    def test_compression(self):
        run_sample("compress.md", "--compress")
        self.assertModelWasAccelerated()
        self.assertEqual(deflate_level("history_1.nc"), ["4"])

    def test_other_cpus(self):
        cpus = sorted(os.sched_getaffinity(0))
        command = sample("settings.md", "NCGDS_CPUS=1")
        run("sh", "-c", command.replace("=1", f"={cpus[-1]}").replace("-c 0", f"-c {cpus[0]}"))
        self.assertModelWasAccelerated()
        self.assertEqual(report()[-1]["process"]["threads"], min(len(cpus), 2))

    def test_trusted_filters(self):
        run_sample("settings.md", "NCGDS_TRUSTED_FILTERS")
        self.assertModelWasAccelerated()


class Bench(WithModel):
    def test_on_a_little_data(self):
        smaller = 'ncgds() { command ncgds "$@" --size tiny --repeats 1; }\n'
        printed = run("bash", "-ec", smaller + sample("command.md", "ncgds bench")).stdout
        for row in ("write-deflate1@ta", "read-deflate1@ta", "copy-mine", "1 thread"):
            self.assertIn(row, printed)


class Ranks(WithModel):
    def test_one_summary_for_all(self):
        printed = run_sample("report.md", "ncgds report").stdout
        self.assertRegex(printed, r"\Ancgds: summary of job.jsonl\n +processes +2,")


class Site(WithModel):
    def setUp(self):
        """Installs ncgds and the two modulefiles, and a stand-in for srun that starts two tasks."""
        super().setUp()
        for folder in ("apps/ncgds/bin", "apps/ncgds/lib", "modules", "slurm", "scratch/reports"):
            os.makedirs(folder)
        shutil.copy(shutil.which("ncgds"), "apps/ncgds/bin")
        os.symlink(LIBRARY.resolve(), "apps/ncgds/lib/libncgds.so.0")
        Path("modules/ncgds").write_text(self.moved(sample("site.md", "set root")))
        Path("modules/ncgds-always").write_text(self.moved(sample("site.md", "LD_PRELOAD")))
        write_script("slurm/srun", '#!/bin/sh\nshift; "$@" & "$@" && wait $!\n')

    def moved(self, text):
        return re.sub("/(apps|scratch)/", lambda found: os.getcwd() + found[0], text)

    def job(self, script):
        """It finds no ncgds but the module's."""
        modules = 'module() { eval "$(modulecmd bash "$@")"; }\n'
        return run("bash", "-ec", modules + self.moved(script), SLURM_JOB_ID=4711,
                   MODULEPATH=os.path.abspath("modules"),
                   PATH=os.path.abspath("slurm") + ":/usr/bin:/bin").stdout

    def test_a_job(self):
        printed = self.job(sample("site.md", "#SBATCH"))
        self.assertRegex(printed, r"ncgds-4711.jsonl\n +processes +3,.*\n.* 6 opened, 6 accelerated")
        run("same_files", "--values", "mine.nc", "archive.nc")

    def test_on_for_every_job(self):
        self.job("module load ncgds-always\n./model")
        self.assertModelWasAccelerated()

    def test_off_for_one_job(self):
        self.job("module load ncgds-always\n" + sample("site.md", "NCGDS_VFD=off"))
        self.assertEqual([line["driver"] for line in report()], ["stock", "stock"])

    def test_collecting_reports(self):
        write_script("prolog", self.moved(sample("site.md", "SLURM_JOB_ID.$(hostname)")))
        self.job('unset NCGDS_REPORT; module load ncgds-always\neval "$(./prolog)"\n./model\n./model')
        printed = self.job("module load ncgds\n" + sample("site.md", "ncgds report --json"))
        summary, figures = printed.split("{", 1)
        self.assertIn("4 opened, 4 accelerated", summary)
        self.assertEqual(json.loads("{" + figures)["written_bytes"], 2 * 4 * VALUES)


unittest.main()
