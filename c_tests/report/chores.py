"""Runs the program `chores` with the shim, and reads what it prints."""

import os
import re
from pathlib import Path

from support import LIBRARY, report, run

RECORD = 65536


def chores(words, **env):
    preload = f"{LIBRARY} {os.environ.get('LD_PRELOAD', '')}"
    return run("chores", *words.split(), LD_PRELOAD=preload, **env).stderr


def summary(words, **env):
    (only,) = summaries(chores(words, NCGDS_REPORT="summary", **env))
    return only


def totals(words, **env):
    Path("report.jsonl").unlink(missing_ok=True)
    assert chores(words, **env) == ""
    return report()[-1]["process"]


def summaries(text):
    """Each summary in `text`, which has nothing else: its rows by label, and whose it is."""
    found = []
    for line in text.splitlines():
        if heading := re.fullmatch(r"ncgds: summary of (.*)", line):
            found.append({"of": heading[1], "remedies": []})
            continue
        label, value = re.fullmatch(r"  (\w+(?: \w+)?)  +(.+)", line).groups()
        if label == "remedy":
            found[-1]["remedies"].append(value)
        else:
            found[-1][label] = value
    return found
