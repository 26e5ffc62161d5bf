"""nccopy, ncdump, ncgen, NCO, CDO and R give the same results under `ncgds run` as without it.

The arguments are a folder of real files, which need not exist, and the classes to run.
"""

import math
import os
import sys
import unittest
from pathlib import Path

from support import TestCase, run, run_sample

REAL_FILES = sorted(Path(sys.argv.pop(1)).resolve().glob("*.nc"))
INPUT = os.path.abspath("in.nc")
CLASSIC = os.path.abspath("classic.nc")
CDL = os.path.abspath("in.cdl")
CDO = ("cdo", "-s", "--no_history")


def numbers(count, value):
    return ", ".join(str(value(i)) for i in range(count))


def setUpModule():
    """A small CF file, with chunks that overhang the grid and span records."""
    points = 5 * 4 * 45 * 72
    Path(CDL).write_text(f"""netcdf in {{
dimensions: time = UNLIMITED; lev = 4; lat = 45; lon = 72;
variables:
  double time(time); time:units = "days since 2000-01-01";
  double lev(lev); lev:units = "Pa";
  double lat(lat); lat:units = "degrees_north";
  double lon(lon); lon:units = "degrees_east";
  float ta(time, lev, lat, lon); ta:_FillValue = -999.f; ta:_ChunkSizes = 2, 1, 32, 32;
    ta:_DeflateLevel = 4; ta:_Shuffle = "true";
  short hur(time, lev, lat, lon); hur:scale_factor = 0.01f; hur:_Fletcher32 = "true";
  int land(lat, lon);
data:
  time = 0, 1, 2, 3, 4; lev = 85000, 70000, 50000, 20000;
  lat = {numbers(45, lambda j: 4 * j - 88)}; lon = {numbers(72, lambda i: 5 * i)};
  ta = {numbers(points, lambda i: round(270 + 30 * math.sin(i / 50), 3) if i % 97 else "_")};
  hur = {numbers(points, lambda i: i * 7 % 10000)};
  land = {numbers(45 * 72, lambda i: i % 3)};
}}""")
    run("ncgen", "-k", "nc4", "-o", INPUT, CDL)
    run("nccopy", "-k", "64-bit offset", INPUT, CLASSIC)


class Tool(TestCase):
    def same_result(self, *command, reads=True, writes=True):
        """Runs a command both ways. Its result is out.nc, or else what it prints."""
        with self.subTest(command=command):
            Path("report.jsonl").unlink(missing_ok=True)
            stock = run(*command)
            if Path("out.nc").exists():
                os.replace("out.nc", "stock.nc")
            ours = run("ncgds", "run", *command)
            self.assertTrue(ours.stdout == stock.stdout, "the printed results differ")
            self.assertEqual(ours.stderr, stock.stderr)
            if Path("out.nc").exists():
                os.replace("out.nc", "ours.nc")
                run("same_files", "stock.nc", "ours.nc")
            for direction in ["read"] * reads + ["written"] * writes:
                self.assertCarriedTheBulk(direction)

    def same_classic_file(self, *command, **expected):
        """As same_result, for a command that writes a classic file, which has stock's bytes."""
        self.same_result(*command, **expected)
        with self.subTest(command=command):
            run("cmp", "stock.nc", "ours.nc")

    def same_values_compressed(self, *command):
        """Under NCGDS_COMPRESS, a command that writes a classic out.nc gives it the same values."""
        with self.subTest(command=command):
            Path("report.jsonl").unlink(missing_ok=True)
            stock = run(*command)
            os.replace("out.nc", "stock.nc")
            ours = run("ncgds", "run", *command, NCGDS_COMPRESS="out.nc*")
            os.replace("out.nc", "ours.nc")
            self.assertEqual((ours.stdout, ours.stderr), (stock.stdout, stock.stderr))
            self.assertNotIn("netCDF-4", run("ncdump", "-k", "stock.nc").stdout)
            self.assertIn("ta:_DeflateLevel = 1", run("ncdump", "-hs", "ours.nc").stdout)
            run("same_files", "--values", "stock.nc", "ours.nc")
            self.assertCarriedTheBulk("written")


class Utilities(Tool):
    def test_ncgen(self):
        self.same_result("ncgen", "-k", "nc4", "-o", "out.nc", CDL, reads=False)

    def test_ncdump(self):
        self.same_result("ncdump", "-s", "-p", "9,17", INPUT, writes=False)

    def test_nccopy(self):
        self.same_result("nccopy", INPUT, "out.nc")
        self.same_result("nccopy", "-d1", "-s", INPUT, "out.nc")
        self.same_result("nccopy", "-d5", "-c", "time/5,lev/4,lat/9,lon/7", INPUT, "out.nc")
        self.same_result("nccopy", "-k", "cdf5", INPUT, "out.nc")

    def test_nccopy_on_classic_files(self):
        for kind in ("classic", "cdf5"):
            self.same_classic_file("nccopy", "-k", kind, CLASSIC, "out.nc")

    def test_nccopy_with_compression(self):
        self.same_values_compressed("nccopy", CLASSIC, "out.nc")

    def test_nccopy_on_real_files(self):
        for path in [INPUT, *REAL_FILES]:
            self.same_result("nccopy", "-4", "-d1", "-s", path, "out.nc", reads=False)


class Nco(Tool):
    def test_ncks(self):
        self.same_result("ncks", "-h", "-4", "-L", "1", INPUT, "out.nc")
        self.same_result("ncks", "-h", "-d", "time,1,,2", "-d", "lon,300.,60.", INPUT, "out.nc")
        self.same_result("ncks", "-H", "-C", "-v", "ta", "-d", "lev,2", INPUT, writes=False)

    def test_ncrcat(self):
        self.same_result("ncrcat", "-h", INPUT, INPUT, "out.nc")

    def test_appending_to_a_file(self):
        # Whether ncrcat warns here depends on memory that it never sets, so we have malloc zero it.
        zeroed = "MALLOC_PERTURB_=255 GLIBC_TUNABLES=glibc.malloc.tcache_count=0"
        self.same_result("sh", "-c",
                         f"cp {INPUT} out.nc && {zeroed} ncrcat -h --rec_apn {INPUT} out.nc")

    def test_arithmetic(self):
        self.same_result("ncra", "-h", INPUT, "out.nc")
        self.same_result("ncpdq", "-h", "-a", "lon,lat", INPUT, "out.nc")

    def test_classic_files(self):
        self.same_classic_file("ncks", "-h", "-5", CLASSIC, "out.nc")
        self.same_classic_file("ncks", "-h", "-d", "time,1,,2", "-d", "lon,0,,2", CLASSIC, "out.nc")
        self.same_classic_file("ncrcat", "-h", CLASSIC, CLASSIC, "out.nc")
        self.same_classic_file("ncra", "-h", "-v", "ta,hur", CLASSIC, "out.nc")
        self.same_classic_file("ncpdq", "-h", "-a", "lon,lat", CLASSIC, "out.nc")

    def test_editing_a_classic_file_in_place(self):
        edit = "ncatted -h -a comment,ta,c,c,'A header that grows moves every value' out.nc"
        append = f"ncks -h -A -v ta {CLASSIC} out.nc"
        self.same_classic_file("sh", "-c", f"cp {CLASSIC} out.nc && {edit} && {append}")

    def test_compression(self):
        self.same_values_compressed("ncks", "-h", CLASSIC, "out.nc")
        self.same_values_compressed("ncrcat", "-h", CLASSIC, CLASSIC, "out.nc")
        self.same_values_compressed("ncra", "-h", CLASSIC, "out.nc")


class Cdo(Tool):
    def cdo(self, *words, **expected):
        self.same_result(*CDO, *words, **expected)

    def test_copy(self):
        self.cdo("-f", "nc4", "-z", "zip_1", "copy", INPUT, "out.nc")

    def test_a_chain_of_operators_on_their_own_threads(self):
        self.cdo("-L", "-z", "zip_2", "-timmean", "-mulc,2", "-selname,ta", INPUT, "out.nc")

    def test_statistics(self):
        self.cdo("infon", INPUT, writes=False)

    def test_classic_files(self):
        # CDO moves a level at a time, and the input's are so small that libnetcdf would keep them.
        run(*CDO, "remapnn,r200x100", CLASSIC, "fine.nc")
        for words in (["copy"], ["-f", "nc5", "-timmean", "-mulc,2"]):
            self.same_classic_file(*CDO, *words, "fine.nc", "out.nc")

    def test_compression(self):
        self.same_values_compressed(*CDO, "copy", CLASSIC, "out.nc")


class R(Tool):
    def test_ncdf4(self):
        self.same_result("Rscript", "-e", f"""library(ncdf4)
            from <- nc_open("{INPUT}"); values <- ncvar_get(from, "ta"); print(summary(c(values)))
            ta <- ncvar_def("ta", "K", from$var$ta$dim, -999, compression = 1)
            to <- nc_create("out.nc", ta); ncvar_put(to, ta, values); nc_close(to)""")


class Manual(TestCase):
    def test_the_samples(self):
        os.symlink(INPUT, "in.nc")
        self.assertRegex(run_sample("tools.md", "ncgds run nccopy").stdout, r"\[1\] 270\.")
        for name in ("copy.nc", "both.nc", "mean.nc"):
            self.assertCarriedTheBulk("written", name)


unittest.main()
