"""The same calls give the same bytes, with 1, 2 and 8 workers, with delays, and in the background.

    repeat.py DELAYS sequences SEEDS CLOCK    the random sequences of c_tests/random
    repeat.py DELAYS jobs SEEDS               mixed_job.c
    repeat.py DELAYS shared SEEDS MPIEXEC     shared_job.c, on 2 or 3 ranks
    repeat.py DELAYS samples FOLDER           nccopy of each file

DELAYS and CLOCK are the libraries built from worker_delays.c and stopped_clock.c.
NCGDS_TEST_SEEDS=FIRST[-LAST] replaces SEEDS, a list of such ranges with commas.
A case that fails keeps its folder for each run.
"""

import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from support import LIBRARY, ON_DEVICE, SOURCE, reported, run

DELAY_LOG = "a-worker-slept"
SECONDS_UNTIL_HUNG = 300
MAX_FAILURES = 5


@dataclass(frozen=True)
class Timing:
    threads: int
    delayed: bool = False
    in_background: bool = False

    def __str__(self):
        return (f"threads-{self.threads}" + "-delayed" * self.delayed
                + "-background" * self.in_background)


TIMINGS = [Timing(1), Timing(2), Timing(8), Timing(2, delayed=True), Timing(8, delayed=True),
           Timing(2, delayed=True, in_background=True)]


@dataclass
class Case:
    """A command that writes the files *.nc and *.txt in the folder where it runs."""

    name: str
    command: list
    seed: int = 0
    launcher: tuple = ()

    def play(self, folder, command, **settings):
        folder.mkdir(parents=True, exist_ok=True)
        # After the launcher, which is not to get the preloaded libraries.
        env = ["env", *(f"{name}={value}" for name, value in settings.items())]
        return run("timeout", SECONDS_UNTIL_HUNG, *self.launcher, *env, *command, cwd=folder).stdout

    def play_stock(self, folder):
        self.play(folder, self.command, NCGDS_TEST_MEMORY="host")

    def play_ours(self, folder, settings):
        """Returns what the command printed, which is the settings that it chose itself."""
        return self.play(folder, self.command, NCGDS_VFD="gds", **settings)

    def outputs(self, folder):
        return sorted([*folder.glob("*.nc"), *folder.glob("*.txt")])

    def check_pipeline_ran(self, folder):
        written = reported("written", path=folder / "report.jsonl")
        ours = written["cufile"] + written["staged"] if ON_DEVICE else written["host"]
        assert ours > sum(written.values()) / 4, f"the pipeline wrote too little: {written}"

    def check_values(self, folder, stock):
        names = [path.name for path in self.outputs(stock)]
        assert names, "stock wrote no files"
        for name in names:
            if name.endswith(".nc"):
                run("same_files", stock / name, folder / name)
            else:
                assert (stock / name).read_text() == (folder / name).read_text(), \
                    f"our gets gave other values than stock's: {folder / name}"


class Sequence(Case):
    """Its program checks the values and the report by itself, against what stock recorded."""

    def play_stock(self, folder):
        self.play(folder, [*self.command, "--stock-step", "record", self.seed],
                  NCGDS_TEST_MEMORY="host")

    def play_ours(self, folder, settings):
        shutil.copytree(folder.parent / "stock", folder)
        self.play(folder, [*self.command, "--step", "replay", self.seed], **settings)
        calls = (folder / f"seed-{self.seed}" / "ours.calls").read_text().splitlines()
        return " ".join(line for line in calls
                        if line.startswith("NCGDS_") and "THREADS" not in line)

    def outputs(self, folder):
        return sorted(folder.glob("*/*.nc"))

    def check_pipeline_ran(self, folder):
        pass

    def check_values(self, folder, stock):
        pass


def preloading(*libraries):
    """A value for LD_PRELOAD with these before those that it has, such as the simulator's."""
    return ":".join([*map(str, libraries), os.environ.get("LD_PRELOAD", "")])


def seeds(quick):
    for span in os.environ.get("NCGDS_TEST_SEEDS", quick).split(","):
        first, _, last = span.partition("-")
        yield from range(int(first), int(last or first) + 1)


def sequences(quick, stopped_clock):
    os.environ["LD_PRELOAD"] = preloading(stopped_clock)
    return [Sequence(f"NCGDS_TEST_SEEDS={seed}", ["random_sequences"], seed)
            for seed in seeds(quick)]


def jobs(quick):
    return [Case(f"NCGDS_TEST_SEEDS={seed}", ["mixed_job", seed], seed) for seed in seeds(quick)]


def shared(quick, mpiexec):
    run_ranks = SOURCE / "c_tests/mpi/run-ranks"
    return [Case(f"NCGDS_TEST_SEEDS={seed}", ["shared_job", seed], seed,
                 launcher=(run_ranks, mpiexec, 2 + seed % 2)) for seed in seeds(quick)]


def samples(folder):
    return [Case(path.stem, ["nccopy", "-4", "-d1", "-s", path, "copy.nc"])
            for path in sorted(Path(folder).glob("*.nc"))]


def settings_for(timing, seed, folder, delays):
    return {"LD_PRELOAD": preloading(LIBRARY, delays) if timing.delayed else preloading(LIBRARY),
            "NCGDS_THREADS": timing.threads,
            "NCGDS_BACKGROUND": "*" if timing.in_background else "",
            "NCGDS_TEST_DELAY_SEED": 10 * seed + timing.threads,
            "NCGDS_TEST_DELAY_LOG": folder.resolve() / DELAY_LOG}


def first_difference(a, b):
    """The offset of the first byte that differs, or the shorter length."""
    low, high = 0, min(len(a), len(b))
    while low < high:
        middle = (low + high) // 2
        if a[low:middle + 1] == b[low:middle + 1]:
            low = middle + 1
        else:
            high = middle
    return low


def differences(case, first, second):
    for path in case.outputs(first):
        name = path.relative_to(first)
        a, b = path.read_bytes(), (second / name).read_bytes()
        if a != b:
            yield (f"{name}: {first.name} ({len(a)} bytes) and {second.name} ({len(b)} bytes) "
                   f"first differ at offset {first_difference(a, b)}")


def check(case, home, delays):
    stock = home / "stock"
    case.play_stock(stock)
    folders = [home / str(timing) for timing in TIMINGS]
    for timing, folder in zip(TIMINGS, folders, strict=True):
        chosen = case.play_ours(folder, settings_for(timing, case.seed, folder, delays))
        case.check_pipeline_ran(folder)
    case.check_values(folders[-1], stock)

    found = [line for folder in folders[1:] for line in differences(case, folders[0], folder)]
    if found:
        # If stock's own bytes vary, the cause may lie in HDF5 or in the test.
        case.play_stock(home / "stock-again")
        control = list(differences(case, stock, home / "stock-again"))
        lines = [f"settings: {chosen.strip() or 'the defaults'}", *found,
                 *(control or ["stock gives the same bytes twice"])]
        raise AssertionError("\n  ".join(lines))


def main(delays, kind, *args):
    if ON_DEVICE:
        os.environ["NCGDS_TEST_SMALL_RECORDS"] = "1"
    cases = {"sequences": sequences, "jobs": jobs, "shared": shared, "samples": samples}[kind]
    failures = []
    a_worker_slept = False
    for case in cases(*args):
        home = Path(f"seed-{case.seed}" if case.seed else case.name)
        try:
            check(case, home, delays)
        except AssertionError as error:
            print(f"{case.name} failed, in {home}:\n  {error}\n", flush=True)
            failures.append(case.name)
        a_worker_slept |= any(home.glob(f"*/{DELAY_LOG}"))
        if case.name not in failures:
            shutil.rmtree(home)
        if len(failures) == MAX_FAILURES:
            break
    # A sequence that is chosen by hand may be too small to start a worker.
    if not a_worker_slept and not (kind == "sequences" and "NCGDS_TEST_SEEDS" in os.environ):
        failures.append("no worker was ever delayed")
    if failures:
        sys.exit(f"FAILED: {', '.join(failures)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
