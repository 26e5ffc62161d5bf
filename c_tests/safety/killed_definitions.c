/* A file has so many links and attributes that their heaps and indexes have several levels. It is
 * killed at each write of a sync that changes them, and keeps its old definitions or its new ones. */
#include "support.h"

#include <signal.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { ATTRIBUTES = 300, DIMENSIONS = 40, ADDED = 20, MAX_WRITES = 200 };
enum change { ADD, DELETE, REPLACE, LATE_COORDINATE };

/* Writes count from 1. */
static int fatal_write;
static atomic_int writes;

ssize_t pwrite64(int fd, const void *bytes, size_t size, off64_t at)
{
    if (fatal_write && ++writes == fatal_write)
        kill(getpid(), SIGKILL);
    return syscall(SYS_pwrite64, fd, bytes, size, at);
}
ssize_t pwrite(int, const void *, size_t, off_t) __attribute__((alias("pwrite64")));

/* It has `length` copies of its own number. */
static void put_attribute(int ncid, int number, size_t length)
{
    int values[2000];
    for (size_t i = 0; i < length; i++)
        values[i] = number;
    OK(nc_put_att_int(ncid, NC_GLOBAL, text("a%d", number), NC_INT, length, values));
}

static void add_variable(int ncid, const char *name, int dimid)
{
    int varid;
    OK(nc_def_var(ncid, name, NC_INT, 1, &dimid, &varid));
    OK(nc_put_var_int(ncid, varid, &dimid));
}

STEP(change_until_killed)
{
    int change, fatal, ncid, dimid;
    CHECK_EQ(sscanf(arg, "%d %d", &change, &fatal), 2);
    OK(nc_create("a.nc", GDS, &ncid));
    for (int i = 0; i < ATTRIBUTES; i++)
        put_attribute(ncid, i, i % 50 ? 10 : 2000);
    for (int i = 0; i < DIMENSIONS; i++) {
        OK(nc_def_dim(ncid, text("d%d", i), 1, &dimid));
        add_variable(ncid, text("v%d", i), dimid);
    }
    OK(nc_sync(ncid));

    fatal_write = fatal;
    for (int i = 0; i < ADDED; i++) {
        if (change == ADD) {
            put_attribute(ncid, ATTRIBUTES + i, i ? 10 : 2000);
            OK(nc_def_var(ncid, text("new%d", i), NC_INT, 1, &dimid, &(int){0}));
        } else if (change == DELETE) {
            OK(nc_del_att(ncid, NC_GLOBAL, text("a%d", ATTRIBUTES - 1 - i)));
        } else if (change == REPLACE) {
            put_attribute(ncid, 7 * i, 12);
        }
    }
    if (change == LATE_COORDINATE)
        add_variable(ncid, "d3", 3);
    OK(nc_close(ncid));
}

static void check_definitions(int ncid)
{
    int count, varid, dimid, values[2000];
    OK(nc_inq_natts(ncid, &count));
    CHECK(count == ATTRIBUTES || abs(count - ATTRIBUTES) == ADDED);
    for (int i = 0; i < count; i++) {
        OK(nc_get_att_int(ncid, NC_GLOBAL, text("a%d", i), values));
        CHECK(values[0] == i && values[9] == i);
    }
    for (int i = 0; i < DIMENSIONS; i++) {
        OK(nc_inq_varid(ncid, text("v%d", i), &varid));
        OK(nc_inq_vardimid(ncid, varid, &dimid));
        OK(nc_get_var_int(ncid, varid, values));
        CHECK(dimid == i && values[0] == i);
    }
}

/* Renaming a dimension needs its references and those of its variables to agree. */
STEP(read_and_change_further)
{
    int ncid;
    OK(nc_open("a.nc", NC_WRITE, &ncid));
    check_definitions(ncid);
    for (int i = 0; i < 100; i += 3)
        put_attribute(ncid, i, 30);
    for (int dimid = 2; dimid <= 4; dimid++)
        OK(nc_rename_dim(ncid, dimid, text("renamed%d", dimid)));
    add_variable(ncid, "further", 0);
    OK(nc_close(ncid));
    OK(nc_open("a.nc", 0, &ncid));
    check_definitions(ncid);
    OK(nc_close(ncid));
}

static void kill_at_each_write(enum change change)
{
    (void)change_until_killed;
    for (int n = 1, status = -1; status != 0; n++) {
        CHECK(n < MAX_WRITES);
        status = run_step(SHIM, "change_until_killed", text("%d %d", change, n));
        CHECK(status == 128 + SIGKILL || (status == 0 && n > 1));
        WITHOUT_SHIM(read_and_change_further, "");
    }
    CHECK(report_pipeline("a.nc", "/v0", "written") > 0);
}

TEST(a_kill_while_heaps_grow_leaves_a_good_file)
{
    kill_at_each_write(ADD);
}

TEST(a_kill_while_a_heap_shrinks_leaves_a_good_file)
{
    kill_at_each_write(DELETE);
}

TEST(a_kill_while_attributes_are_replaced_leaves_a_good_file)
{
    kill_at_each_write(REPLACE);
}

TEST(a_kill_while_a_dimension_gets_its_coordinate_variable_leaves_a_good_file)
{
    kill_at_each_write(LATE_COORDINATE);
}
