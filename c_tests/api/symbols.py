"""The library exports what it must and nothing else, and depends on no netCDF stack."""

import re
import shutil
import unittest

from support import LIBRARY, SOURCE, run

DATA_CALL = r"nc_(put|get)_(var[1asm]?(_[a-z]+)?|rec)|nc(var(put|get)[1sg]?|rec(put|get))"
FILE_CALL = r"nc_*(create|open|close|abort|sync).*"
OURS = {"ncgds_set_stream", "ncgds_clear_stream", "ncgds_version", "ncgds_hdf5_driver_class",
        "ncgds_python_enable", "ncgds_python_report", "ncgds_python_stack", "ncgds_python_transfer",
        "ncgds_python_wait_if_on_host", "ncgds_python_allow_deferring", "ncgds_wait",
        "ncgds_fortran_wait"}
PLUGIN = LIBRARY.parent / "ncgds/plugin/libncgds.so"


def exported(library):
    listing = run("nm", "-D", "--defined-only", library).stdout
    return {line.split()[-1].split("@")[0] for line in listing.splitlines()}


class Symbols(unittest.TestCase):
    def setUp(self):
        linked = run("ldd", shutil.which("same_files")).stdout
        self.stock = exported(re.search(r"libnetcdf\S* => (\S+)", linked)[1])
        self.ours = exported(LIBRARY)

    def test_every_data_and_file_call_of_libnetcdf_is_exported(self):
        needed = {name for name in self.stock if re.fullmatch(f"{DATA_CALL}|{FILE_CALL}", name)}
        self.assertGreater(len(needed), 150)
        self.assertEqual(needed - self.ours, set())

    def test_nothing_is_exported_by_accident(self):
        self.assertEqual(self.ours - self.stock, OURS)

    def test_the_plugin_exports_only_what_hdf5_asks_for(self):
        self.assertEqual(exported(PLUGIN), {"H5PLget_plugin_type", "H5PLget_plugin_info"})

    def test_the_manual_lists_the_exports(self):
        table = run("python3", SOURCE / "scripts/symbols.py", LIBRARY).stdout
        self.assertEqual(table, (SOURCE / "docs/dev/symbols.md").read_text(), "run scripts/generate")

    def test_only_the_c_runtime_is_needed(self):
        needed = re.findall(r"NEEDED.*\[(.*)\]", run("readelf", "-d", LIBRARY).stdout)
        self.assertIn("libc.so.6", needed)
        for name in needed:
            self.assertRegex(name, r"^(lib(c|m|dl|rt|pthread|gcc_s)\.so|ld-linux)")


unittest.main()
