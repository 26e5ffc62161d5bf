#!/usr/bin/env python3
"""Fails if the modules of a folder under src/ import each other in a cycle.

Usage: scripts/import_cycles.py [FOLDER...]

Each FOLDER is relative to src/, and is checked with all the folders inside it. `.` is all of src/.
A folder's modules are its files and its subfolders, and its own mod.rs. A name that mod.rs only
re-exports counts as an import of the module that defines it. Comments and tests do not count.

It reads paths, not types: it misses a call to a method that another file adds to a type.
"""

import re
import sys
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

SOURCE = Path(__file__).resolve().parent.parent / "src"
CHECKED_BY_DEFAULT = ["bin/ncgds", "codec", "gpu", "pipeline", "store/hdf5/commit", "store/hdf5/format"]
COMMAND_ROOT = ("bin", "ncgds")

# A module, or an item in one, as the names that lead to it from src/.
ModulePath = tuple[str, ...]

NOT_CODE = re.compile(
    r"""//[^\n]*|/\*.*?\*/|\b[bc]?r(\#*)".*?"\1|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])'""", re.DOTALL
)
TEST_MODULE = re.compile(r"#\[cfg\(test\)\]\s*mod \w+ \{.*?\n\}", re.DOTALL)
USE = re.compile(r"\buse\s+([^;]+);")
PATH = re.compile(r"(?<![\w:])\w+(?:::\w+)+")


def code_of(file: Path) -> str:
    code = TEST_MODULE.sub("", NOT_CODE.sub("", file.read_text(encoding="utf-8")))
    return re.sub(r"\bpub\([^)]*\)", "pub", code)


def module_of(file: Path) -> ModulePath:
    names = file.relative_to(SOURCE).with_suffix("").parts
    return names[:-1] if names[-1] in ("mod", "lib", "main") else names


def flatten(tree: str) -> Iterator[tuple[str, list[str]]]:
    """Each name that the tree of a `use` brings in, with its path."""

    def expand(group: re.Match[str]) -> str:
        return ",".join(group[1] + item.strip() for item in group[2].split(",") if item.strip())

    while "{" in tree:
        tree = re.sub(r"([\w:$]*)\{([^{}]*)\}", expand, tree)
    for item in filter(str.strip, tree.split(",")):
        path, _, alias = item.strip().partition(" as ")
        names = path.removeprefix("$").removesuffix("::self").split("::")
        yield alias or names[-1], names


class Modules:
    """The modules of src/, and what each one imports."""

    def __init__(self) -> None:
        files = [it for it in SOURCE.rglob("*.rs") if "tests" not in module_of(it)]
        self.code = {module_of(file): code_of(file) for file in files}
        self.used = {
            module: [pair for tree in USE.findall(code) for pair in flatten(tree)]
            for module, code in self.code.items()
        }

    def resolve(self, start: ModulePath, names: list[str]) -> ModulePath:
        """The module that defines what `names` stands for in `start`, or `start` if none does."""
        module = start
        for index, name in enumerate(names):
            if name == "crate":
                module = COMMAND_ROOT if start[:2] == COMMAND_ROOT else ()
            elif name == "super":
                module = module[:-1]
            elif (*module, name) in self.code:
                module = (*module, name)
            elif name != "self":
                # Only a folder's own file re-exports, and only from the modules below it.
                source = dict(self.used[module]).get(name)
                if source and (*module, source[0]) in self.code:
                    return self.resolve(module, source + names[index + 1 :])
                break
        return module

    def imports(self, module: ModulePath) -> set[ModulePath]:
        inline = [path.split("::") for path in PATH.findall(USE.sub("", self.code[module]))]
        paths = [names for _, names in self.used[module]] + inline
        return {self.resolve(module, names) for names in paths}


def cycle_in(folder: ModulePath, imports: dict[ModulePath, set[ModulePath]]) -> list[str]:
    """A cycle among the modules of `folder`, in which each imports the next. Empty if none."""

    def name_in_folder(module: ModulePath) -> str | None:
        return (*module, "mod.rs")[len(folder)] if module[: len(folder)] == folder else None

    graph: TopologicalSorter[str] = TopologicalSorter()
    for module, targets in sorted(imports.items()):
        if importer := name_in_folder(module):
            names = filter(None, map(name_in_folder, sorted(targets)))
            graph.add(importer, *(name for name in names if name != importer))
    try:
        graph.prepare()
    except CycleError as error:
        return list(reversed(error.args[1]))
    return []


def main() -> int:
    modules = Modules()
    imports = {module: modules.imports(module) for module in modules.code}
    folders = sorted({module[:-1] for module in imports if module})
    status = 0
    for chosen in map(Path, sys.argv[1:] or CHECKED_BY_DEFAULT):
        if chosen.parts not in folders:
            sys.exit(f"src/{chosen} is not a folder of Rust modules")
        for folder in folders:
            if folder[: len(chosen.parts)] == chosen.parts and (cycle := cycle_in(folder, imports)):
                print(f"import cycle in {Path('src', *folder)}: {' -> '.join(cycle)}")
                status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
