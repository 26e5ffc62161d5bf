"""ncgds bench, at its tiny size: everything runs and agrees. No time is judged."""

import json
import os
import shutil
import sys
import unittest
from pathlib import Path
from xml.etree import ElementTree

from support import ON_DEVICE, SOURCE, TestCase, run

SAMPLE = "netcdf sample { dimensions: x = 3; variables: float t(x); data: t = 1, 2, 3; }"
FIELDS = """netcdf fields {
dimensions: z = 2; y = 50; x = 100; time = unlimited;
variables: short packed(z, y, x); ubyte mask(y, x);
    char letters(x); float scalar; float empty(time, x);
data: packed = VALUES;
group: inner { variables: double t(y, x); data: t = NaN, 1, 2; }
}""".replace("VALUES", ", ".join(str(i // 7 % 300) for i in range(10000)))
FILTERS = {"zstd": ["write-zstd3"], "blosc": ["write-blosc-lz4", "write-blosc-zstd"],
           "bzip2": ["write-bzip2"]}


def bench(*words, status=0, **env):
    env |= {} if ON_DEVICE else {"CUDA_VISIBLE_DEVICES": ""}
    return run("ncgds", "bench", "--size", "tiny", "--repeats", 1, *words, status=status, **env)


def rows(output):
    return {row["name"]: row for row in json.loads(output)["workloads"]}


def make_fields():
    Path("fields.cdl").write_text(FIELDS)
    run("ncgen", "-4", "-o", "fields.nc", "fields.cdl")


def chart(output):
    """The rows of each table that bench_chart.py prints, and the words in its chart."""
    Path("results.json").write_text(output)
    pages = [Path(shutil.copy(SOURCE / "docs" / it, ".")) for it in ("performance.md", "dev/benchmarks.md")]
    text = run(sys.executable, SOURCE / "scripts/bench_chart.py", "results.json",
               "--svg", "chart.svg", "--page", pages[0], "--page", pages[1]).stdout
    assert all(any(line in page.read_text() for page in pages) for line in text.splitlines())
    sections = (section.strip().splitlines() for section in text.split("## ")[1:])
    return ({title: lines[3:] for title, *lines in sections},
            list(ElementTree.parse("chart.svg").getroot().itertext()))


class OnHost(TestCase):
    def measured(self, output):
        """The rows, which must all have been measured, but for those of a missing filter."""
        found, machine = rows(output), json.loads(output)["machine"]
        missing = [name for key, names in FILTERS.items() if not machine[key] for name in names]
        for name in list(found):
            if name.split("@")[0] in missing:
                self.assertEqual(found.pop(name)["status"], "skipped")
        for name, row in found.items():
            self.assertEqual(row["status"], "measured", row)
            if name.startswith(("write", "read", "wait", "model")):
                self.assertEqual(row["routes"]["host"], row["bytes"], row)
        return found

    def test_every_workload_agrees_with_stock_and_takes_its_path(self):
        Path("sample.cdl").write_text(SAMPLE)
        run("ncgen", "-o", "sample.nc", "sample.cdl")
        output = bench("--json", "--copy", "sample.nc").stdout
        listed = [line.split()[0] for line in bench("--list").stdout.splitlines()]
        self.assertEqual(list(rows(output)),
                         [name for name in listed if "device" not in name] + ["copy-sample.nc"])
        found = self.measured(output)
        self.assertEqual(found["wait-32k"]["bare_kind"], "memcpy")
        self.assertEqual(found["forward-puts"]["routes"]["host"], 0)
        deflated = found["write-deflate1"]
        self.assertLess(deflated["shim_file_bytes"], 1.05 * deflated["stock_file_bytes"])
        hard = found["write-hard"]
        self.assertLess(hard["stock_file_bytes"], hard["bytes"] / 4)
        self.assertLess(hard["shim_file_bytes"], hard["stock_file_bytes"])
        for name in ("write-classic", "write-classic-nofill", "model-classic-sync",
                     "forward-classic"):
            self.assertEqual(found[name]["shim_file_bytes"], found[name]["stock_file_bytes"])
        compressed = found["model-classic-compress"]
        self.assertLess(compressed["shim_file_bytes"], compressed["stock_file_bytes"])
        self.assertEqual(sorted(os.listdir()), ["sample.cdl", "sample.nc"])

        tables, words = chart(output)
        each_once = ("Whole tools", "A model's output", "Time inside puts", "Access patterns")
        self.assertEqual(sum(len(tables[title]) for title in each_once), len(found))
        self.assertIn(deflated["title"], words)

    def test_a_users_variable_takes_the_place_of_the_built_in_field(self):
        make_fields()
        output = bench("--json", "--field", "fields.nc", "packed", NCGDS_THREADS=2).stdout
        found = self.measured(output)
        self.assertEqual({row["field"] for row in found.values()}, {"packed"})
        written = found["write-deflate1@packed"]
        self.assertEqual(written["bytes"] % (10000 * 2), 0)
        self.assertLess(written["stock_file_bytes"], written["bytes"] / 3)
        self.assertLessEqual(written["caller_cpu"]["median"], written["all_cpu"]["median"] + 1e-3)
        tables, words = chart(output)
        self.assertEqual(list(tables), ["Real fields", "A model's output", "Time inside puts"])
        self.assertEqual(len(tables["A model's output"]), 6)
        self.assertEqual(len(tables["Real fields"]), len(found) - 7)
        self.assertIn(written["title"], words)
        joined = json.loads(output)
        joined["workloads"] += json.loads(bench("--json", "model-classic-sync").stdout)["workloads"]
        self.assertEqual(chart(json.dumps(joined))[0]["A model's output"], tables["A model's output"])

    def test_a_workloads_name_stands_for_it_on_every_field(self):
        make_fields()
        fields = [word for name in ("packed", "/inner/t", "packed")
                  for word in ("--field", "fields.nc", name)]
        found = self.measured(bench("read-deflate1", "write-raw@packed", "--json", *fields).stdout)
        self.assertEqual(list(found), ["read-deflate1@packed", "write-raw@packed",
                                       "read-deflate1@/inner/t", "read-deflate1@packed.3"])

    def test_classic_files_take_a_small_field_of_a_type_that_only_cdf5_has(self):
        make_fields()
        found = rows(bench("read-classic", "model-classic-*", "--json",
                           "--field", "fields.nc", "mask").stdout)
        self.assertEqual([row["status"] for row in found.values()], ["measured"] * 3)

    def test_the_users_own_patterns_change_no_workload(self):
        output = bench("write-raw", "write-classic", "--json", NCGDS_COMPRESS="*").stdout
        for row in self.measured(output).values():
            self.assertGreater(row["shim_file_bytes"], row["bytes"])

    def test_no_two_workloads_have_one_title(self):
        titles = [line.split(maxsplit=1)[1] for line in bench("--list").stdout.splitlines()]
        self.assertEqual(len(set(titles)), len(titles))

    def test_a_variable_that_is_no_field_gets_one_line(self):
        make_fields()
        for file, name, why in (("absent.nc", "t", "No such file"), ("fields.nc", "t", "not found"),
                                ("fields.nc", "letters", "numbers"),
                                ("fields.nc", "scalar", "scalar"),
                                ("fields.nc", "empty", "no values")):
            self.assertOneLine(bench("--field", file, name, status=1).stderr, file, name, why)
        self.assertEqual(sorted(os.listdir()), ["fields.cdl", "fields.nc"])

    def test_the_table_has_a_line_for_each_chosen_workload(self):
        lines = bench("read-raw", "write-deflate*").stdout.splitlines()
        self.assertEqual([line.split()[0] for line in lines[3:-2]],
                         ["write-deflate1", "write-deflate4", "read-raw"])

    def test_each_thread_count_is_timed_unless_it_has_too_few_cpus(self):
        words = ("write-deflate1", "read-raw", "--threads", "1,1024")
        for row in self.measured(bench(*words, "--json", "--repeats", 2).stdout).values():
            one, many = row["by_threads"]
            self.assertEqual((one["threads"], len(one["shim"]["runs"]), one["skipped"]),
                             (1, 2, None))
            self.assertEqual((many["threads"], many["shim"]), (1024, None))
            self.assertIn("needs 1024 CPUs", many["skipped"])
        self.assertRegex(bench(*words).stdout,
                         r"\nread-raw .*\n +1 thread +[\d.]+ +[\d.]+x\n1024 threads +skipped: ")
        self.assertEqual(os.listdir(), [])

    def test_a_workload_that_fails_says_why_and_fails_the_command(self):
        Path("junk.nc").write_text("not netCDF")
        row = rows(bench("copy-*", "--json", "--copy", "junk.nc", status=1).stdout)["copy-junk.nc"]
        self.assertEqual(row["status"], "failed")
        self.assertRegex(row["reason"], "^stock: .*Unknown file format")

    def test_a_workload_says_what_it_needs(self):
        for name, option in (("copy-*", "--copy"), ("copy-a.nc", "--copy"), ("wait", "--field"),
                             ("read-raw@t", "--field"), ("nonsense@t", "--list")):
            self.assertOneLine(bench(name, status=1).stderr, name, option)
        make_fields()
        done = bench("start", "--field", "fields.nc", "packed", status=1)
        self.assertOneLine(done.stderr, "start", "leave out --field")
        self.assertIn("needs a GPU", bench("device-read-raw").stdout)
        self.assertOneLine(bench("--kernels", status=1).stderr, "GPU")

    def test_bad_arguments_get_one_line(self):
        self.assertOneLine(bench("nonsense", status=1).stderr, "nonsense", "--list")
        self.assertOneLine(bench("--dir", "absent", status=1).stderr, "absent", "--dir")
        self.assertOneLine(bench("--copy", "absent.nc", status=1).stderr, "absent.nc")


class OnDevice(TestCase):
    def test_device_workloads_agree_with_stock_and_carry_device_memory(self):
        found = rows(bench("device-*", "--json").stdout)
        self.assertEqual(len(found), 6)
        for row in found.values():
            self.assertEqual(row["status"], "measured", row)
            self.assertEqual(row["routes"]["cufile"] + row["routes"]["staged"], row["bytes"])
        if found["device-write-raw"]["routes"]["cufile"]:
            self.assertEqual(found["device-write-raw"]["bare_kind"], "cufile")

    def test_each_kernel_is_timed_at_three_sizes(self):
        found = json.loads(bench("--kernels", "--json").stdout)["kernels"]
        self.assertEqual([row["bytes"] for row in found], [4 << 10, 64 << 10, 512 << 10] * 7)
        for row in found:
            self.assertEqual(row["status"], "measured", row)
            self.assertGreater(row["seconds"]["median"], 0)
        noise, smooth, masked = ([row["stored_bytes"] / row["bytes"] for row in found
                                  if row["name"] == f"deflate-{data}"][-1]
                                 for data in ("noise", "smooth", "masked"))
        self.assertTrue(noise > 1 > smooth > masked, (noise, smooth, masked))


if __name__ == "__main__":
    unittest.main(defaultTest="OnDevice" if ON_DEVICE else "OnHost")
