"""Hatchling's build hook: puts the library, the command and their notices into the wheel.

Cargo builds the two, unless NCGDS_BINARIES names a folder that holds libncgds.so and ncgds.
"""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

SOURCE = Path(__file__).resolve().parents[1]
USE_THE_WHEEL = "or install a wheel made by scripts/release, which needs no compiler"


def find_cargo() -> str:
    """Looks where cmake/Cargo.cmake does."""
    home = os.environ.get("CARGO_HOME") or os.path.expanduser("~/.cargo")
    cargo = shutil.which("cargo") or shutil.which("cargo", path=os.path.join(home, "bin"))
    if not cargo:
        sys.exit(f"ncgds: cargo is not in PATH; install Rust and a C compiler, {USE_THE_WHEEL}")
    return cargo


def build_binaries(cargo: str) -> Path:
    """Returns cargo's output folder, which depends on the user's settings."""
    done = subprocess.run(
        [cargo, "build", "--locked", "--release", "--message-format", "json-render-diagnostics"],
        cwd=SOURCE, stdout=subprocess.PIPE, check=False)
    if done.returncode != 0:
        sys.exit(f"ncgds: cargo failed; remove the cause that it gives above, {USE_THE_WHEEL}")
    messages = [json.loads(line) for line in done.stdout.splitlines() if line.startswith(b"{")]
    (command,) = [message["executable"] for message in messages if message.get("executable")]
    return Path(command).parent


class WheelHook(BuildHookInterface):  # type: ignore[type-arg]  # Its parameters vary by release.
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if not sys.platform.startswith("linux"):
            sys.exit("ncgds: it runs only on Linux")
        cargo = find_cargo()
        binaries = Path(os.environ.get("NCGDS_BINARIES") or build_binaries(cargo)).resolve()
        files = {
            binaries / "libncgds.so": "ncgds/lib/libncgds.so.0",
            binaries / "ncgds": "ncgds/bin/ncgds",
            SOURCE / "include/netcdf_gds.h": "ncgds/include/netcdf_gds.h",
        }
        for source, name in files.items():
            if version == "editable":
                # The package is then imported from the checkout, and looks for them there.
                subprocess.run(["install", "-D", source, SOURCE / "python" / name], check=True)
            else:
                build_data["force_include"][str(source)] = name

        self.notices = tempfile.TemporaryDirectory()
        subprocess.run([sys.executable, SOURCE / "packaging/notices.py", cargo, self.notices.name],
                       check=True)
        licences = f"ncgds-{self.metadata.version}.dist-info/licenses"
        build_data["force_include"][self.notices.name] = licences

        # Only scripts/release, which checks the symbols, may make this a manylinux tag.
        platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
        build_data.update(pure_python=False, tag=f"py3-none-{platform}")

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.notices.cleanup()
