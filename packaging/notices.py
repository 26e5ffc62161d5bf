"""notices.py CARGO FOLDER: writes there the licences of everything that is linked in statically.

The wheel, the archive and the .deb all get theirs from here.
"""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[1]
LICENCE_FILE = re.compile("LICEN[CS]E|COPY|NOTICE")


def output_of(*command: str) -> str:
    return subprocess.check_output(command, cwd=SOURCE).decode().strip()


def linked_crates(cargo: str, rustc: str) -> "dict[str, Path]":
    """The source folder of each crate, by its name and version."""
    tree = output_of(cargo, "tree", "--locked", "--package", "ncgds", "--prefix", "none",
                     "--edges", "normal,no-proc-macro")
    linked = set(re.findall(r"\n(\S+) v(\S+)", tree))
    metadata = output_of(cargo, "metadata", "--locked", "--format-version", "1",
                         "--filter-platform", output_of(rustc, "--print", "host-tuple"))
    folders = {(crate["name"], crate["version"]): Path(crate["manifest_path"]).parent
               for crate in json.loads(metadata)["packages"]}
    return {"-".join(crate): folders[crate] for crate in sorted(linked)}


def licences_of(crate: str, folder: Path) -> "dict[str, str]":
    files = [path for path in folder.rglob("*") if LICENCE_FILE.match(path.name) and path.is_file()]
    if not files:
        sys.exit(f"ncgds: {crate} ships no licence file")
    return {f"{crate}/{path.relative_to(folder)}": path.read_text("utf-8", "replace")
            for path in sorted(files)}


def standard_library_notice(rustc: str, folder: Path) -> str:
    """Also copies the full notices to `folder`, if this Rust has them."""
    notice = "MIT OR Apache-2.0; copyright The Rust Project Contributors."
    full = Path(output_of(rustc, "--print", "sysroot"), "share/doc/rust/COPYRIGHT-library.html")
    if not full.exists():
        return notice
    shutil.copyfile(full, folder / full.name)
    return f"{notice} Its full notices are in {full.name}."


def main(cargo: str, folder: Path) -> None:
    rustc = shutil.which(str(Path(cargo).with_name("rustc"))) or "rustc"
    folder.mkdir(parents=True, exist_ok=True)
    texts = {}
    for crate, source in linked_crates(cargo, rustc).items():
        texts.update(licences_of(crate, source))
    texts["The Rust standard library"] = standard_library_notice(rustc, folder)

    # Many crates ship the same text, which is given once.
    first_owners = {text: owner for owner, text in reversed(list(texts.items()))}
    with open(folder / "THIRD-PARTY-NOTICES", "w", encoding="utf-8") as notices:
        notices.write("libncgds.so and ncgds contain the following software.\n")
        for owner, text in texts.items():
            if first_owners[text] == owner:
                notices.write(f"\n==== {owner}\n\n{text}\n")
            else:
                notices.write(f"\n==== {owner}: the same as {first_owners[text]}\n")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
