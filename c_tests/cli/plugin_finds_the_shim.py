"""The HDF5 plugin finds one shim wherever it is put, and says so when there is none."""

import shutil
import unittest
from pathlib import Path

from support import LIBRARY, TestCase, run

PLUGIN = LIBRARY.parent / "ncgds/plugin/libncgds.so"


class Plugin(TestCase):
    def setUp(self):
        super().setUp()
        Path("plugin").mkdir()

    def round_trip(self, folder="plugin", status=0, **env):
        """The program also checks that the process holds one shim."""
        return run("hdf5_plugin", "a_program_selects_it_by_name", status=status,
                   HDF5_PLUGIN_PATH=Path(folder).resolve(), **env)

    def test_through_a_link_in_another_folder(self):
        Path("plugin/libncgds.so").symlink_to(PLUGIN)
        self.assertEqual(self.round_trip().stderr, "")

    def test_a_preloaded_shim_from_elsewhere_is_the_only_one(self):
        elsewhere = Path(shutil.copy(LIBRARY, "libncgds.so.0")).resolve()
        self.assertEqual(self.round_trip(PLUGIN.parent, LD_PRELOAD=elsewhere).stderr, "")

    def test_a_copy_uses_the_loaders_path(self):
        shutil.copy(PLUGIN, "plugin")
        self.assertEqual(self.round_trip(LD_LIBRARY_PATH=LIBRARY.parent).stderr, "")

    def test_a_shim_without_the_driver_gets_a_line(self):
        shutil.copy(PLUGIN, "plugin")
        run("cc", "-shared", "-x", "c", "/dev/null", "-o", "libncgds.so.0")
        done = self.round_trip(status=1, LD_LIBRARY_PATH=Path.cwd())
        self.assertRegex(done.stderr, r"(?m)^ncgds: .*libncgds\.so\.0.*HDF5_PLUGIN_PATH")


unittest.main()
