"""The module netcdf_gds, from several threads. The argument is the Fortran compiler."""

import re
import sys
import unittest

from support import LIBRARY, SOURCE, TestCase, run

THREADS, ROUNDS, POINTS = 4, 200, 12 * 10


class Threads(TestCase):
    def test_openmp_threads_need_no_lock(self):
        run("openmp_threads", LD_PRELOAD=LIBRARY)
        for file in ("own", "shared.nc"):
            for direction in ("written", "read"):
                self.assertCarried(direction, THREADS * ROUNDS * POINTS * 4, file)
        data = run("ncdump", "shared.nc").stdout.split("data:")[1]
        self.assertEqual([int(number) for number in re.findall(r"-?\d+", data)], [
            1000 * (thread + 1) * ROUNDS + i
            for thread in range(1, THREADS + 1) for i in range(1, POINTS + 1)])

    def test_no_flags_give_the_module_static_storage(self):
        """Models compile the module themselves, with their own flags."""
        for flags in (["-O2"], ["-fcheck=recursion"], ["-fno-automatic"]):
            with self.subTest(flags=flags):
                run(sys.argv[1], *flags, "-c", SOURCE / "fortran/netcdf_gds.f90")
                writable = re.findall(r"(?m) [bBCdD] (.*)", run("nm", "netcdf_gds.o").stdout)
                # The compiler's description of a type is never written to.
                self.assertEqual([name for name in writable if "__vtab_" not in name], [])


unittest.main(argv=sys.argv[:1])
