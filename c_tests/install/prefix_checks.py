"""What must hold for a prefix with bin/, lib/ and include/, however it was installed."""

import json
import re
import shlex
import shutil
import sys
from pathlib import Path

from support import LIBRARY, SOURCE, run, run_sample, sample

SIMULATOR = LIBRARY.parents[1] / "simgpu" / "run"
# Asks a plugin for its driver, as HDF5 does, and prints the shims that are then loaded.
ASK_THE_PLUGIN = """
import ctypes, sys
plugin = ctypes.CDLL(sys.argv[1])
plugin.H5PLget_plugin_info.restype = ctypes.c_void_p
assert plugin.H5PLget_plugin_type() == 2 and plugin.H5PLget_plugin_info()
maps = [line for line in open("/proc/self/maps") if "libncgds.so.0" in line]
print(*{line.split(None, 5)[5] for line in maps}, end="")
"""


class Installed:
    """For a TestCase that has a `prefix`."""

    def setUp(self):
        super().setUp()
        (self.libdir,) = [path.parent for path in self.prefix.rglob("libncgds.so.0")]
        for name in ("device_memory.f90", "halo.f90", "check.h"):
            shutil.copy(SOURCE / "examples" / name, name)
        shutil.copy(SOURCE / "examples" / "device_copy.c", "model.c")

    def run_the_main_job(self, folder):
        """Fortran writes from device memory, and C copies that file through device memory."""
        for program in ("model", "halo"):
            listed = run("ldd", folder / program).stdout
            loaded = re.findall(r"=> (\S*lib(?:ncgds|netcdf)\.so)", listed)
            self.assertEqual(Path(loaded[0]).resolve().parent, self.libdir)
            self.assertEqual(len(loaded), 2)
        run(SIMULATOR, folder / "halo")
        self.assertCarried("written", 3 * 128 * 96 * 8 * 4, "halo.nc", "/ta", on_device=True)
        run(SIMULATOR, folder / "model", "halo.nc", "copy.nc")
        self.assertCarried("written", 3 * 128 * 96 * 8 * 4, "copy.nc", "/ta", on_device=True)
        run("same_files", "--values", "halo.nc", "copy.nc")

    def test_pkg_config(self):
        run_sample("install.md", "pkg-config --cflags", PKG_CONFIG_PATH=self.libdir / "pkgconfig")
        self.run_the_main_job(Path.cwd())

    def test_pkg_config_escapes_a_space_in_the_folder(self):
        shutil.copytree(self.libdir / "pkgconfig", "a b/pkgconfig")
        for name in ("ncgds-shim", "ncgds", "ncgds-fortran"):
            flags = run("pkg-config", "--cflags", "--libs", name,
                        PKG_CONFIG_PATH=Path("a b/pkgconfig").resolve()).stdout
            self.assertIn("a\\ b", flags)
            self.assertEqual([it for it in shlex.split(flags) if not it.startswith("-")], [])

    def test_find_package(self):
        Path("CMakeLists.txt").write_text(sample("install.md", "find_package"))
        run("cmake", "-S", ".", "-B", "build", CMAKE_PREFIX_PATH=self.prefix,
            LDFLAGS="-Wl,--as-needed")
        run("cmake", "--build", "build")
        self.run_the_main_job(Path.cwd() / "build")

    def test_the_command_uses_its_own_library(self):
        found = json.loads(run(self.prefix / "bin/ncgds", "doctor", "--json").stdout)
        self.assertEqual(found["library"], str(self.libdir / "libncgds.so.0"))

    def test_the_plugin_folder_leads_to_the_library(self):
        folder = run("pkg-config", "--variable=plugindir", "ncgds",
                     PKG_CONFIG_PATH=self.libdir / "pkgconfig").stdout.strip()
        (plugin,) = Path(folder).iterdir()
        self.assertEqual(plugin.resolve(), self.libdir / "ncgds/plugin/libncgds.so")
        provider = run(sys.executable, "-c", ASK_THE_PLUGIN, plugin).stdout
        self.assertEqual(provider, f"{self.libdir / 'libncgds.so.0'}\n")


class Packaged(Installed):
    def test_it_has_the_notices_of_what_is_linked_in(self):
        notices = (self.prefix / "share/doc/ncgds/THIRD-PARTY-NOTICES").read_text()
        for owner in ("Eric Biggers", "Meta Platforms", "Rust standard"):
            self.assertTrue(owner in notices, owner)
