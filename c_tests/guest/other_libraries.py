"""Libraries that share a process with the shim: ones that have functions of its names, ones that are
unloaded, and ones whose tables it patches. Each program must print what it prints without the shim."""

import re
import shutil
import time
import unittest
from pathlib import Path

from support import LIBRARY, TestCase, report, run

STOCK = re.search(r"libnetcdf\S* => (\S+)", run("ldd", shutil.which("same_files")).stdout)[1]
HDF5 = re.search(r"libhdf5(?!\S*_hl)\S* => (\S+)", run("ldd", STOCK).stdout)[1]

# `host STEP...` has no netCDF of its own. A step is `+LIBRARY` to load one privately, `*LIBRARY` to
# load it for all, `-LIBRARY` to unload it, `~` to unload the latest at exit, or the name of a
# function to call in the latest.
HOST = r"""
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
static void *library;
static void unload(void) { dlclose(library); }
int main(int argc, char **argv)
{
    for (char **step = argv + 1; *step; step++) {
        const char *name = *step + 1;
        if (**step == '+' || **step == '*') {
            if (!(library = dlopen(name, RTLD_LAZY | (**step == '*' ? RTLD_GLOBAL : RTLD_LOCAL))))
                return puts(dlerror()), 1;
        } else if (**step == '~') {
            atexit(unload);
        } else if (**step == '-') {
            library = dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
            dlclose(library), dlclose(library);
            printf("%s %s\n", name, dlopen(name, RTLD_LAZY | RTLD_NOLOAD) ? "stays" : "is gone");
        } else {
            printf("%s gives %d\n", *step, ((int (*)(void))dlsym(library, *step))());
        }
    }
    return 0;
}
"""

MODEL = r"""
#include <netcdf.h>
static int runs;
int model(void)
{
    int ncid, varid;
    if (nc_create("model.nc", NC_NETCDF4, &ncid) || nc_def_var(ncid, "v", NC_INT, 0, 0, &varid))
        return -1;
    for (int step = 0; step < 1000; step++)
        nc_put_var_int(ncid, varid, &step);
    return nc_close(ncid) ? -1 : ++runs;
}
int model_in_version_2(void)
{
    return ncclose(nccreate("old.nc", NC_CLOBBER));
}
"""

# It leaves a file open, and a setting changed. Its destructor closes the file if CLOSES is defined.
UNTIDY_MODEL = r"""
#include <netcdf.h>
enum { VALUES = 1 << 18 };
static int ncid, varid, values[VALUES];
int model(void)
{
    int dimid, format;
    for (int i = 0; i < VALUES; i++)
        values[i] = i;
    nc_set_default_format(NC_FORMAT_NETCDF4, &format);
    if (nc_create("model.nc", NC_CLOBBER, &ncid) || nc_def_dim(ncid, "x", VALUES, &dimid) ||
        nc_def_var(ncid, "v", NC_INT, 1, &dimid, &varid) || nc_def_var_deflate(ncid, varid, 1, 1, 1))
        return -1;
#ifndef CLOSES
    nc_put_var_int(ncid, varid, values);
#endif
    return format;
}
#ifdef CLOSES
__attribute__((destructor)) static void end(void)
{
    nc_put_var_int(ncid, varid, values);
    nc_close(ncid);
}
#endif
"""

# The fork would flush the file, if the shim had not seen that the rename is only half done.
RENAMER = r"""
#include <netcdf.h>
#include <unistd.h>
int rename_and_end(void)
{
    int ncid, dimid, varid, values[4] = {0};
    if (nc_create("model.nc", NC_NETCDF4, &ncid) || nc_def_dim(ncid, "x", 4, &dimid) ||
        nc_def_var(ncid, "x", NC_INT, 1, &dimid, &varid) || nc_put_var_int(ncid, varid, values) ||
        nc_def_var(ncid, "v", NC_INT, 1, &dimid, &varid) || nc_put_var_int(ncid, varid, values) ||
        nc_sync(ncid) || system("cp model.nc synced.nc") || nc_rename_dim(ncid, dimid, "y"))
        return -1;
    fork();
    _exit(0);
}
"""

# Its second half is a plugin, whose constructor waits for a thread that puts.
PUTTER = r"""
#include <dlfcn.h>
#include <netcdf.h>
#include <pthread.h>
#ifndef PLUGIN
static int ncid, varid;
void *put_often(void *unused)
{
    for (int step = 0; step < 1000; step++)
        nc_put_var_int(ncid, varid, &step);
    return unused;
}
int model(void)
{
    if (nc_create("model.nc", NC_NETCDF4, &ncid) || nc_def_var(ncid, "v", NC_INT, 0, 0, &varid))
        return -1;
    nc_put_var_int(ncid, varid, &varid);
    return dlopen("./plugin.so", RTLD_NOW) ? nc_close(ncid) : -1;
}
#else
void *put_often(void *);
__attribute__((constructor)) static void start(void)
{
    pthread_t thread;
    pthread_create(&thread, 0, put_often, 0);
    pthread_join(thread, 0);
}
#endif
"""

READER = r"""
#include <netcdf.h>
int last_value(void)
{
    int ncid, value = -1;
    return nc_open("model.nc", NC_NOWRITE, &ncid) ||
           nc_get_var1_int(ncid, 0, (size_t[]){(1 << 18) - 1}, &value) || nc_close(ncid) ? -1 : value;
}
"""

HDF5_USER = r"""
#include <sys/stat.h>
long H5Fopen(const char *, unsigned, long), H5Fcreate(const char *, unsigned, long, long);
enum { WRITE = 1, TRUNCATE = 2 };
int holds(void) { return H5Fopen("model.nc", WRITE, 0) >= 0; }
int overwrites(void)
{
    struct stat file;
    H5Eset_auto2(0L, 0L, 0L);
    return H5Fcreate("model.nc", TRUNCATE, 0, 0) >= 0 || stat("model.nc", &file) || !file.st_size;
}
"""

# It calls its own functions through its PLT, the last by a tail call.
NAMESAKES = r"""
int ncopen(const char *path, int mode) { return path[0] + mode; }
int ncclose(int id) { return id + 1000; }
int nc_sync(int id) { return id + 2000; }
int opens(void) { return ncopen("a", 1) + 1; }
int syncs(void) { return nc_sync(3) + 1; }
int closes(void) { return ncclose(2); }
"""

HDF4_USER = r"""
int SDstart(), SDcreate(), SDwritedata(), SDendaccess(), SDend(), SDselect(), SDreaddata();
enum { READ = 1, CREATE = 4, INT32 = 24 };
int round_trip(void)
{
    int value = 42, found = 0, start = 0, count = 1;
    int file = SDstart("a.hdf", CREATE), set = SDcreate(file, "v", INT32, 1, &count);
    if (SDwritedata(set, &start, (int *)0, &count, &value) || SDendaccess(set) || SDend(file))
        return -1;
    file = SDstart("a.hdf", READ);
    return SDreaddata(SDselect(file, 0), &start, (int *)0, &count, &found) || SDend(file) ? -2 : found;
}
"""

# Its table is read-only, and the shim patches it in the first call. Each change of protection takes
# a while, so that two threads that did it at once would meet.
TWO_THREADS = r"""
#define _GNU_SOURCE
#include <netcdf.h>
#include <pthread.h>
void keep_imports(void)
{
    nc_inq_ndims(0, 0), nc_inq_nvars(0, 0), nc_inq_natts(0, 0), nc_inq_format(0, 0), nc_redef(0);
    nc_get_var_int(0, 0, 0), nc_put_var_int(0, 0, 0), nc_enddef(0), nc_abort(0), nc_close(0);
}
static pthread_barrier_t start;
static void *first_call(void *status)
{
    pthread_barrier_wait(&start);
    *(int *)status = nc_sync(0);
    return 0;
}
int race(void)
{
    pthread_t threads[4];
    int statuses[4];
    pthread_barrier_init(&start, 0, 4);
    for (int i = 0; i < 4; i++)
        pthread_create(threads + i, 0, first_call, statuses + i);
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], 0);
    return statuses[0] + statuses[1] + statuses[2] + statuses[3];
}
"""
SLOW_MPROTECT = r"""
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>
int mprotect(void *at, size_t size, int access)
{
    int status = syscall(SYS_mprotect, at, size, access);
    if (access & PROT_WRITE)
        usleep(500);
    return status;
}
"""


def library(name, source, *linking):
    Path(f"{name}.c").write_text(source)
    run("cc", "-O2", "-w", "-shared", "-fPIC", f"{name}.c", "-o", f"{name}.so", *linking)
    return f"./{name}.so"


class Case(TestCase):
    def setUp(self):
        super().setUp()
        Path("host.c").write_text(HOST)
        run("cc", "host.c", "-o", "host", "-ldl")
        self.model = library("model", MODEL, STOCK)

    def same_as_stock(self, *steps, preload=""):
        """Gives the lines that the host prints."""
        stock = run("./host", *steps, LD_PRELOAD=preload).stdout
        for vfd in "off", "gds":
            ours = run("timeout", 60, "./host", *steps, LD_PRELOAD=f"{preload} {LIBRARY}", NCGDS_VFD=vfd)
            self.assertEqual((ours.stdout, ours.stderr), (stock, ""), vfd)
        return stock.splitlines()

    def assertModelWasAccelerated(self):
        self.assertEqual([line for line in report() if line["path"] == "model.nc"][-1]["driver"],
                         "gds")


class Namesakes(Case):
    def test_a_library_gets_its_own_functions(self):
        other = library("other", NAMESAKES)
        for scope in "+*":
            for first in "opens", "syncs", "closes":
                lines = self.same_as_stock(scope + other, first, "opens", "syncs", "closes")
                self.assertEqual(lines[1:],
                                 ["opens gives 99", "syncs gives 2004", "closes gives 1002"])

    def test_so_does_it_beside_libnetcdf(self):
        other = ["+" + library("other", NAMESAKES), "opens", "syncs", "closes"]
        model = ["+" + self.model, "model", "model_in_version_2"]
        self.same_as_stock(*other, *model, *other)
        self.same_as_stock(*model, *other, *model)
        self.assertModelWasAccelerated()

    def test_hdf4_works_alone_and_beside_libnetcdf(self):
        hdf4 = ["+" + library("hdf4", HDF4_USER, "-Wl,--no-as-needed", "-l:libmfhdf.so.0",
                              "-l:libdf.so.0"), "round_trip"]
        self.assertEqual(self.same_as_stock(*hdf4), ["round_trip gives 42"])
        self.same_as_stock("+" + self.model, "model", "model_in_version_2", *hdf4)
        self.assertModelWasAccelerated()


class Unloading(Case):
    def restarts(self, scope, model, *before):
        once = [scope + model, "model", "model", "-" + model]
        self.assertEqual(self.same_as_stock(*before, *once, *once),
                         2 * ["model gives 1", "model gives 2", f"{model} is gone"])
        self.assertModelWasAccelerated()

    def test_a_model_starts_anew(self):
        for scope in "+*":
            self.restarts(scope, self.model)

    def test_whatever_its_name(self):
        self.restarts("+", library("libnetcdf_model", MODEL, STOCK))

    def test_if_it_is_the_last_library_to_be_loaded(self):
        for scope in "+*":
            self.restarts("+", self.model, scope + STOCK)

    def test_libnetcdf_goes_with_it_and_its_files_are_saved(self):
        reader = library("reader", READER, STOCK)
        for closes in [], ["-DCLOSES"]:
            model = library("untidy", UNTIDY_MODEL, STOCK, *closes)
            once = ["+" + model, "model", "-" + model, "+" + reader, "last_value", "-" + reader]
            # More often than there can be copies of libnetcdf at once.
            lines = self.same_as_stock(*(5 * once))
            self.assertEqual(lines[::2], 5 * ["model gives 1", "last_value gives 262143"])
            self.assertModelWasAccelerated()

    def test_the_files_that_were_kept_go_with_libnetcdf(self):
        reader = library("reader", READER, STOCK)
        model = library("untidy", UNTIDY_MODEL, STOCK, "-DCLOSES")
        run("./host", "+" + model, "model", "-" + model)
        # Only a file that is two seconds old is kept.
        time.sleep(2.05)
        once = ["+" + reader, "last_value", "last_value", "-" + reader]
        self.assertIn("last_value gives 262143", self.same_as_stock("+" + HDF5, *once, *once))
        self.assertEqual(report()[-1]["process"]["reused_opens"], 2)

    def test_its_first_call_may_be_in_its_destructor(self):
        model = library("late", MODEL + "__attribute__((destructor)) void end(void) { model(); }",
                        STOCK)
        for scope in "+*":
            self.same_as_stock(*(3 * [scope + model, "-" + model]))
            self.assertModelWasAccelerated()

    def test_a_global_libnetcdf_stays_for_a_module_that_is_not_linked_to_it(self):
        reader = library("reader", READER)
        self.same_as_stock("*" + self.model, "model", "+" + reader, "last_value", "-" + self.model,
                           "+" + reader, "last_value")
        self.assertModelWasAccelerated()

    def test_a_libnetcdf_that_the_shim_has_had_to_load_stays(self):
        model = library("relinked", MODEL, "-Wl,--as-needed", LIBRARY, STOCK)
        printed = run("./host", "+" + model, "model", NCGDS_VFD="gds", LD_PRELOAD="",
                      LD_LIBRARY_PATH=f"{LIBRARY.parent}:{Path(STOCK).parent}")
        self.assertEqual(printed.stdout, "model gives 1\n")
        self.assertModelWasAccelerated()

    def test_hdf5_may_stay_when_libnetcdf_goes(self):
        self.restarts("+", self.model, "+" + HDF5)

    def test_a_file_that_hdf5_still_holds_for_another_is_not_overwritten(self):
        model, user = library("untidy", UNTIDY_MODEL, STOCK), library("user", HDF5_USER, HDF5)
        lines = self.same_as_stock("+" + model, "model", "+" + user, "holds", "-" + model,
                                   "+" + user, "overwrites")
        self.assertEqual(lines[1::2], ["holds gives 1", "overwrites gives 0"])
        self.assertModelWasAccelerated()

    def test_an_exit_handler_may_unload_it(self):
        self.same_as_stock("+" + HDF5, "+" + library("untidy", UNTIDY_MODEL, STOCK), "~", "model")
        self.assertModelWasAccelerated()


class Patching(Case):
    def test_a_put_does_not_wait_for_another_threads_constructor(self):
        library("plugin", PUTTER, "-DPLUGIN", "-pthread")
        lines = self.same_as_stock("*" + library("putter", PUTTER, STOCK), "model")
        self.assertEqual(lines, ["model gives 0"])
        self.assertModelWasAccelerated()

    def test_a_rename_is_noticed_in_a_libnetcdf_that_is_loaded_privately(self):
        renamer = library("renamer", RENAMER, STOCK)
        printed = run("./host", "+" + renamer, "rename_and_end", LD_PRELOAD=LIBRARY, NCGDS_VFD="gds")
        self.assertEqual(printed.stdout, "")
        self.assertEqual(Path("model.nc").read_bytes(), Path("synced.nc").read_bytes())

    def test_threads_can_make_their_first_calls_at_once(self):
        module = library("module", TWO_THREADS, STOCK, "-Wl,-z,now,-z,relro", "-pthread")
        slow = library("slow", SLOW_MPROTECT)
        for _ in range(5):
            self.same_as_stock("+" + module, "race", preload=slow)


unittest.main()
