"""The check that guards scripts/release refuses each thing that an old system would lack."""

import sys
import tarfile
import unittest
import zipfile
from pathlib import Path

from support import SOURCE, TestCase, run

CHECK = sys.executable, SOURCE / "packaging/check_portable.py"
SHARED = "cc", "-shared", "-fPIC", "-nostdlib"


def pack(library="libc.so.6", version="GLIBC_2.28", flags=()):
    """Makes a.whl and a.tar.gz, with a file that needs that version of a mock of that library."""
    Path("mock.c").write_text("void f(void) {}")
    Path("mock.map").write_text(f"{version} {{ f; }};")
    Path("user.c").write_text("void f(void); static void g(void) { f(); } void *table[] = {g};")
    run(*SHARED, "mock.c", "-o", "mock.so", f"-Wl,-soname,{library},--version-script,mock.map")
    run(*SHARED, "user.c", "mock.so", "-o", "user", *flags)
    with zipfile.ZipFile("a.whl", "w") as wheel, tarfile.open("a.tar.gz", "w:gz") as archive:
        wheel.write("user")
        archive.add("user")


class Check(TestCase):
    def assertRefused(self, fault):
        said = run(*CHECK, "a.whl", "a.tar.gz", status=1).stderr
        for package in ("a.whl", "a.tar.gz"):
            self.assertIn(f"{package}: user {fault}", said)

    def test_old_versions_pass(self):
        for version in ("GLIBC_2.28", "GLIBC_2.3.4", "GCC_7.0.0"):
            pack(version=version)
            self.assertEqual(run(*CHECK, "a.whl", "a.tar.gz").stderr, "")

    def test_new_versions_are_refused(self):
        for version in ("GLIBC_2.29", "GLIBC_ABI_DT_RELR", "GLIBC_PRIVATE", "GCC_12.0.0"):
            pack(version=version)
            self.assertRefused(f"needs {version}")

    def test_another_library_is_refused(self):
        pack(library="libz.so.1")
        self.assertRefused("needs libz.so.1")

    def test_an_rpath_is_refused(self):
        pack(flags=["-Wl,-rpath,/opt/lib"])
        self.assertRefused("searches /opt/lib")

    def test_packed_relocations_are_refused(self):
        pack(flags=["-Wl,-z,pack-relative-relocs"])
        self.assertRefused("has packed relocations")

    def test_a_package_without_binaries_is_refused(self):
        with zipfile.ZipFile("a.whl", "w") as wheel:
            wheel.writestr("script.py", "")
        self.assertIn("holds no ELF file", run(*CHECK, "a.whl", status=1).stderr)


unittest.main()
