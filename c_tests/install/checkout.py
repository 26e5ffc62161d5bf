"""A user's clone of the project, in the working folder, that cargo has already built."""

import os
import shutil
from pathlib import Path

from support import LIBRARY, SOURCE, run

TOP = Path.cwd()
URL = (TOP / "origin.git").as_uri()


def clone():
    """The working tree, committed or not, by way of a repository of its own."""
    git = ["git", "--git-dir", TOP / "origin.git", "--work-tree", SOURCE,
           "-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false"]
    run("git", "init", "--bare", "origin.git")
    Path("origin.git/info").mkdir(exist_ok=True)
    if LIBRARY.parents[1].is_relative_to(SOURCE):
        Path("origin.git/info/exclude").write_text(f"/{LIBRARY.parents[1].relative_to(SOURCE)}\n")
    run(*git, "add", "--all")
    run(*git, "commit", "--no-verify", "--message", "The working tree")
    run("git", "clone", URL, "checkout")


def spare_cargo_its_work(cargo_output):
    """With the same times on the sources and a copy of the outputs, nothing is compiled again."""
    os.environ.pop("CARGO_TARGET_DIR", None)
    for name in run("git", "ls-files", "-z", cwd="checkout").stdout.split("\0")[:-1]:
        shutil.copystat(SOURCE / name, Path("checkout", name), follow_symlinks=False)
    if cargo_output.exists():
        shutil.copytree(cargo_output, Path("checkout/target", cargo_output.name), symlinks=True,
                        ignore=shutil.ignore_patterns("incremental", "*.o"))


def remove():
    shutil.rmtree(TOP / "checkout")
    shutil.rmtree(TOP / "origin.git")
