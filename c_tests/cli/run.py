"""ncgds run."""

import os
import shutil
import signal
import subprocess
import unittest
from pathlib import Path

from support import LIBRARY, TestCase, report, run, run_sample

SHIM = str(LIBRARY.resolve())
RECORDS = 4 * 65536


def seen(name, *options, **env):
    return run("ncgds", "run", *options, "printenv", name, status=None, **env).stdout.strip()


class Run(TestCase):
    def test_it_opts_a_program_in_and_says_nothing(self):
        done = run("ncgds", "run", "records")
        self.assertEqual(done.stdout + done.stderr, "")
        self.assertCarried("written", RECORDS)

    def test_it_keeps_what_was_preloaded(self):
        self.assertEqual(seen("LD_PRELOAD", LD_PRELOAD="libm.so.6"), "libm.so.6:" + SHIM)
        self.assertEqual(seen("LD_PRELOAD", "ncgds", "run"), SHIM)

    def test_the_exit_status_is_the_programs(self):
        run("ncgds", "run", "sh", "-c", "exit 42", status=42)
        run("ncgds", "run", "sh", "-c", "kill -KILL $$", status=-signal.SIGKILL)

    def test_a_signal_reaches_the_program(self):
        script = "trap 'exit 9' USR1; echo $$; while :; do sleep 0.05; done"
        with subprocess.Popen(["ncgds", "run", "sh", "-c", script], stdout=subprocess.PIPE) as job:
            self.assertEqual(int(job.stdout.readline()), job.pid)
            job.send_signal(signal.SIGUSR1)
            self.assertEqual(job.wait(), 9)

    def test_the_program_inherits_the_callers_view_of_signals(self):
        show = "grep -E '^Sig(Ign|Blk)' /proc/self/status"
        for setup in ("", "trap '' HUP;"):
            self.assertEqual(run("sh", "-c", f"{setup} ncgds run {show}").stdout,
                             run("sh", "-c", f"{setup} {show}").stdout)

    def test_arguments_after_the_program_are_its_own(self):
        words = ["--help", "--threads", "", "--", "a b"]
        done = run("ncgds", "run", "printf", "%s|", *words)
        self.assertEqual(done.stdout, "|".join(words) + "|")

    def test_options_override_the_environment(self):
        for option, value in (("vfd", "off"), ("threads", "3"), ("memory", "1G"),
                              ("cpus", "0-8191"),
                              ("cufile", "off"), ("report", "stderr"), ("report", "summary"),
                              ("purge-types", "off"), ("background", "out*"),
                              ("compress", "out*=zstd3, *.nc")):
            name = "NCGDS_" + option.upper().replace("-", "_")
            self.assertEqual(seen(name, "--" + option, value, **{name: "/ bad /"}), value)

    def test_a_chosen_driver_is_respected(self):
        self.assertEqual(seen("NCGDS_VFD", NCGDS_VFD="off"), "off")
        self.assertEqual(seen("NCGDS_VFD", "--no-opt-in"), "")
        Path(".ncrc").write_text("HDF5.VFD=stdio\n")
        self.assertEqual(seen("NCGDS_VFD"), "")

    def test_the_report_stays_put_when_the_job_changes_folder(self):
        run("ncgds", "run", "--report", "r.jsonl", "sh", "-c", "mkdir sub && cd sub && records")
        self.assertEqual([line["driver"] for line in report("r.jsonl")], ["gds"])

    def test_what_cannot_start_is_explained(self):
        Path("plain").touch()
        for words, status, named in (
                (["no-such-program"], 127, "no-such-program"), (["./plain"], 126, "./plain"),
                (["--memory", "lots", "true"], 125, "NCGDS_MEMORY=lots"),
                (["--compress", "zstd3", "true"], 125, "NCGDS_COMPRESS=zstd3"),
                (["--report", "missing/r.jsonl", "true"], 125, "missing/r.jsonl")):
            self.assertOneLine(run("ncgds", "run", *words, status=status).stderr, named)

    def test_static_linking_gets_a_warning(self):
        Path("p.c").write_text("int nc_open(void) { return 5; } int main() { return nc_open(); }")
        for flags in (["-static"], ["-static-pie"], []):
            run("cc", "p.c", "-o", "p", *flags)
            done = run("ncgds", "run", "./p", status=5)
            self.assertOneLine(done.stderr, "./p", "statically linked")

    def test_it_works_from_a_path_with_a_space(self):
        for folder, file in (("bin", shutil.which("ncgds")), ("lib", SHIM)):
            os.makedirs("my tools/" + folder)
            shutil.copy(file, "my tools/" + folder)
        self.assertEqual(run("my tools/bin/ncgds", "run", "records").stderr, "")
        self.assertCarried("written", RECORDS)
        shutil.rmtree("my tools/lib")
        self.assertOneLine(run("my tools/bin/ncgds", "run", "true", status=125).stderr, "libncgds")

    def test_the_manuals_sample(self):
        os.symlink(shutil.which("records"), "model")
        self.assertIn("/v", run_sample("command.md", "--report stderr").stderr)


unittest.main()
