"""The conda recipe and the Spack package agree with the project. Neither is built here."""

import json
import os
import re
import runpy
import sys
import unittest
from pathlib import Path
from unittest import mock

from python_checks import CACHE, VERSION
from support import SOURCE, TestCase, run, sample

RUST = re.search(r'rust-version = "(.*)"', (SOURCE / "Cargo.toml").read_text())[1]
CMAKE = re.search(r"required\(VERSION (.*)\)", (SOURCE / "CMakeLists.txt").read_text())[1]


class Conda(TestCase):
    def test_the_manuals_command_renders_the_recipe(self):
        os.symlink(SOURCE / "packaging", "packaging")
        done = run("bash", "-c", sample("dev/packaging.md", "rattler-build").strip() + " --render-only",
                   PATH=f"{CACHE}/rattler-build/bin:{os.environ['PATH']}")
        (recipe,) = [output["recipe"] for output in json.loads(done.stdout)]
        self.assertEqual(recipe["package"], {"name": "ncgds", "version": VERSION})
        for tool in (f"rust >={RUST}", f"cmake >={CMAKE}"):
            self.assertIn(tool, recipe["requirements"]["build"])


class CMakePackage:
    """Stands in for Spack's class, with every variant turned off."""

    def define(self, name, value):
        return f"-D{name}={'ON' if value else 'OFF'}"

    def define_from_variant(self, name, _):
        return self.define(name, False)


class Spack(TestCase):
    def setUp(self):
        super().setUp()
        self.directives = mock.Mock()
        modules = {"spack.package": self.directives,
                   "spack_repo.builtin.build_systems.cmake": mock.Mock(CMakePackage=CMakePackage)}
        (path,) = (SOURCE / "packaging/spack").rglob("package.py")
        with mock.patch.dict(sys.modules, modules):
            self.package = runpy.run_path(str(path))["Ncgds"]()

    def test_it_names_this_repository_and_the_tools_that_it_needs(self):
        self.assertEqual(self.package.git, SOURCE.as_uri())
        for tool in (f"rust@{RUST}:", f"cmake@{CMAKE}:"):
            self.directives.depends_on.assert_any_call(tool, type="build")

    def test_cmake_obeys_its_options(self):
        run("cmake", "-S", SOURCE, "-B", ".", *self.package.cmake_args())
        self.assertFalse(Path("c_tests").exists())
        self.assertEqual({path.name for path in Path("package").glob("*.pc")},
                         {"ncgds.pc", "ncgds-shim.pc"})


unittest.main()
