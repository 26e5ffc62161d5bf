/* A sync that replaces filtered chunks is cut short: by a kill in the middle of a write, or by a
 * failed write and then a second fault while that is undone. Each record stays old or new.
 * So do strings, while their heap has room for both. */
#include "support.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { WIDTH = 5000, RECORDS = 3, PAGE = 4096, MAX_WRITES = 40, FAILED = 3 };

/* Writes count from 1. */
static struct faults {
    int tears, fails, fails_too;
} armed;
static atomic_int writes;

ssize_t pwrite64(int fd, const void *bytes, size_t size, off64_t at)
{
    int n = armed.tears || armed.fails ? ++writes : -1;
    if (n == armed.tears) {
        off64_t tear = (at / PAGE + 1) * PAGE;
        if (tear < at + (off64_t)size && memcmp(bytes, "TREE", 4) && memcmp(bytes, "GCOL", 4))
            syscall(SYS_pwrite64, fd, bytes, tear - at, at);
        kill(getpid(), SIGKILL);
    }
    if (n != armed.fails && n != armed.fails_too)
        return syscall(SYS_pwrite64, fd, bytes, size, at);
    errno = ENOSPC;
    return -1;
}
ssize_t pwrite(int, const void *, size_t, off_t) __attribute__((alias("pwrite64")));

/* The second version compresses less well, so that its chunks take their neighbours' places. */
static void make_record(int *values, int version, size_t record)
{
    srand(1 + version * RECORDS + record);
    for (size_t x = 0; x < WIDTH; x++)
        values[x] = rand() % (version ? 1 << 20 : 1 << 12);
}

static int put_records(int ncid, int version)
{
    int values[WIDTH], status = NC_NOERR;
    for (size_t record = 0; record < RECORDS && !status; record++) {
        make_record(values, version, record);
        status = nc_put_vara_int(ncid, 0, SIZES(record, 0), SIZES(1, WIDTH), values);
    }
    return status;
}

STEP(each_record_is_old_or_new)
{
    int ncid, seen[WIDTH], old[WIDTH], new[WIDTH];
    OK(nc_open("a.nc", 0, &ncid));
    for (size_t record = 0; record < RECORDS; record++) {
        OK(nc_get_vara_int(ncid, 0, SIZES(record, 0), SIZES(1, WIDTH), seen));
        make_record(old, 0, record);
        make_record(new, 1, record);
        CHECK(!memcmp(seen, new, sizeof new) || (*arg && !memcmp(seen, old, sizeof old)));
    }
    OK(nc_close(ncid));
}

static int rewrite(bool deflate, struct faults faults)
{
    int ncid, dims[2], varid;
    OK(nc_create("a.nc", GDS, &ncid));
    OK(nc_def_dim(ncid, "time", NC_UNLIMITED, &dims[0]));
    OK(nc_def_dim(ncid, "x", WIDTH, &dims[1]));
    OK(nc_def_var(ncid, "v", NC_INT, 2, dims, &varid));
    OK(nc_def_var_chunking(ncid, varid, NC_CHUNKED, SIZES(1, WIDTH)));
    OK(deflate ? nc_def_var_deflate(ncid, varid, 0, 1, 1) : nc_def_var_fletcher32(ncid, varid, 1));
    OK(put_records(ncid, 0));
    OK(nc_sync(ncid));
    armed = faults;
    int status = put_records(ncid, 1);
    status |= nc_close(ncid);
    armed = (struct faults){0};
    return status ? FAILED : 0;
}

/* Returns whether the faults cut the writer short. */
static bool is_cut_short(bool deflate, struct faults faults)
{
    unlink("report.jsonl");
    capture_stderr();
    pid_t pid = fork();
    if (pid == 0)
        exit(rewrite(deflate, faults));
    int status = wait_for(pid);
    captured_stderr();
    CHECK(status == 0 || status == (faults.tears ? 128 + SIGKILL : FAILED));
    if (run_step(STOCK, "each_record_is_old_or_new", status ? "or old" : "") != 0)
        FAIL("write %d torn, writes %d and %d failed", faults.tears, faults.fails,
             faults.fails_too);
    if (status == 0)
        CHECK_EQ(report_pipeline("a.nc", "/v", "written"), 2 * RECORDS * WIDTH * sizeof(int));
    return status != 0;
}

static void tear_each_write(bool deflate)
{
    int n = 1;
    while (is_cut_short(deflate, (struct faults){.tears = n}))
        CHECK(++n < MAX_WRITES);
    CHECK(n > 1);
}

TEST(a_torn_write_does_not_spoil_a_chunk_that_keeps_its_size)
{
    tear_each_write(false);
}

TEST(a_torn_write_does_not_spoil_a_chunk_that_moves)
{
    tear_each_write(true);
}

TEST(an_undo_that_fails_leaves_a_good_file)
{
    for (int n = 1; is_cut_short(true, (struct faults){.fails = n}); n++) {
        CHECK(n < MAX_WRITES);
        for (int later = 1; later <= 4; later++)
            CHECK(is_cut_short(true, (struct faults){.fails = n, .fails_too = n + later}));
    }
}

enum { STRINGS = 4 };
static const char *strings[2][STRINGS] = {{"a", "old b", "the old c", "d was here before"},
                                          {"new a", "b is longer now", "c", "new d"}};

static void put_strings(int ncid, int version)
{
    OK(nc_put_var_string(ncid, 0, strings[version]));
    OK(nc_put_att_string(ncid, 0, "history", 1, strings[version]));
    OK(nc_sync(ncid));
}

STEP(rewrite_strings)
{
    int ncid, dimid, varid;
    OK(nc_create("a.nc", GDS, &ncid));
    OK(nc_def_dim(ncid, "x", STRINGS, &dimid));
    OK(nc_def_var(ncid, "s", NC_STRING, 1, &dimid, &varid));
    put_strings(ncid, 0);
    armed.tears = atoi(arg);
    put_strings(ncid, 1);
    OK(nc_close(ncid));
}

STEP(each_string_is_old_or_new_and_can_be_replaced)
{
    int ncid;
    char *seen[STRINGS + 1];
    OK(nc_open("a.nc", NC_WRITE, &ncid));
    for (int oldest = 0; oldest < 2; oldest++) {
        OK(nc_get_var_string(ncid, 0, seen));
        OK(nc_get_att_string(ncid, 0, "history", &seen[STRINGS]));
        for (int i = 0; i <= STRINGS; i++)
            CHECK(seen[i] && (!strcmp(seen[i], strings[oldest][i % STRINGS]) ||
                              !strcmp(seen[i], strings[1][i % STRINGS])));
        OK(nc_free_string(STRINGS + 1, seen));
        put_strings(ncid, 1);
    }
    OK(nc_close(ncid));
}

TEST(a_kill_while_strings_are_overwritten_leaves_old_or_new_ones)
{
    (void)rewrite_strings;
    for (int n = 1, status = -1; status != 0; n++) {
        CHECK(n < MAX_WRITES);
        status = run_step(SHIM, "rewrite_strings", text("%d", n));
        CHECK(status == 128 + SIGKILL || (status == 0 && n > 1));
        WITHOUT_SHIM(each_string_is_old_or_new_and_can_be_replaced, "");
    }
    CHECK(strcmp(report_driver("a.nc"), "gds") == 0);
}
