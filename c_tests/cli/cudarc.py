"""The command gets its device memory from cudarc, which panics where it finds no driver."""

import json
import shutil
import unittest
from pathlib import Path

from support import LIBRARY, TestCase, run


class Cudarc(TestCase):
    def test_it_is_in_the_command_and_not_in_the_library(self):
        self.assertTrue(b"cudarc" in Path(shutil.which("ncgds")).read_bytes())
        self.assertFalse(b"cudarc" in LIBRARY.read_bytes())

    def device_step(self, **env):
        netcdf = json.loads(run("ncgds", "doctor", "--json").stdout)["libraries"]["netcdf_path"]
        return run("ncgds", "doctor-step", "device", netcdf, "a.nc", status=1, **env).stderr

    def test_without_a_driver_or_a_gpu_there_is_one_clear_line(self):
        said = self.device_step(LD_LIBRARY_PATH=None, CUDA_VISIBLE_DEVICES="")
        self.assertOneLine(said)
        self.assertRegex(said, "no CUDA driver|cannot open the first GPU")
        self.assertOneLine(self.device_step(SIMGPU_DEVICES=0), "CUDA_VISIBLE_DEVICES")

    def test_the_toolkits_stub_is_named(self):
        self.assertOneLine(self.device_step(SIMGPU_FAIL="cuInit:1=34"), "stubs")

    def test_a_full_gpu_fails_the_workload_with_its_cause(self):
        done = run("ncgds", "bench", "--size", "tiny", "--repeats", 1, "device-write-raw",
                   status=1, SIMGPU_FAIL="cuMemAlloc:1+=2")
        self.assertIn("cannot allocate device memory: CUDA_ERROR_OUT_OF_MEMORY", done.stdout)


unittest.main()
