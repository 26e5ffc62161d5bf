/* Random calls leave a file unsaved at a fork. Then one of the two processes saves it, and the other
 * goes on writing. Stock libnetcdf must find every value after each of them.
 *
 * NCGDS_TEST_SEEDS=FIRST[-LAST] chooses the seeds. */
#include "../random/random.h"
#include "gate.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

enum { VARIABLES = 4, MOST_RECORDS = 1200, WIDTH = 32, PER_VERSION = 1000 };

/* Each put of a record has the next version. The fill value has version 0. */
static struct model {
    int latest[VARIABLES][MOST_RECORDS], saved[VARIABLES][MOST_RECORDS];
    size_t records[VARIABLES];
    int puts;
} *model;

static void map_model(void)
{
    int fd = open("model", O_RDWR | O_CREAT, 0644);
    CHECK_EQ(ftruncate(fd, sizeof *model), 0);
    model = mmap(NULL, sizeof *model, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    CHECK(model != MAP_FAILED);
    close(fd);
}

/* Some versions compress better than others. */
static int value(int version, size_t record, size_t x)
{
    unsigned noise = (record * WIDTH + x) * 2654435761u >> 8;
    return version ? version * PER_VERSION + noise % (1 + version * 337 % PER_VERSION) : 0;
}

static void check_variable(int ncid, int varid, const int *oldest)
{
    static int values[MOST_RECORDS][WIDTH];
    size_t records;
    OK(nc_inq_dimlen(ncid, 0, &records));
    memset(values, 0, sizeof values);
    OK(nc_get_vara_int(ncid, varid, SIZES(0, 0), SIZES(records, WIDTH), *values));
    for (size_t record = 0; record < MOST_RECORDS; record++) {
        for (size_t x = 0; x < WIDTH; x++) {
            int version = values[record][x] / PER_VERSION;
            CHECK(oldest[record] <= version && version <= model->latest[varid][record]);
            CHECK_EQ(values[record][x], value(version, record, x));
        }
    }
}

STEP(has_all_that_was_saved)
{
    int ncid;
    map_model();
    setenv("HDF5_USE_FILE_LOCKING", "FALSE", 1);
    OK(nc_open("a.nc", NC_NOWRITE, &ncid));
    for (int varid = 0; varid < VARIABLES; varid++)
        check_variable(ncid, varid, model->saved[varid]);
    OK(nc_close(ncid));
}

static void note_saved(void)
{
    memcpy(model->saved, model->latest, sizeof model->saved);
}

static void put(int ncid, int varid, size_t first, size_t count)
{
    static int values[MOST_RECORDS][WIDTH];
    int version = ++model->puts;
    for (size_t record = first; record < first + count; record++) {
        model->latest[varid][record] = version;
        for (size_t x = 0; x < WIDTH; x++)
            values[record][x] = value(version, record, x);
    }
    if (first + count > model->records[varid])
        model->records[varid] = first + count;
    OK(nc_put_vara_int(ncid, varid, SIZES(first, 0), SIZES(count, WIDTH), values[first]));
}

static void make_calls(int ncid)
{
    for (size_t calls = between(1, 10); calls > 0; calls--) {
        int varid = below(VARIABLES);
        size_t records = model->records[varid];
        if (percent(10))
            check_variable(ncid, varid, model->latest[varid]);
        else if (percent(10))
            OK(nc_put_att_int(ncid, varid, text("a%zu", below(12)), NC_INT, 1, &varid));
        else if (percent(50))
            put(ncid, varid, records, between(1, percent(25) ? 35 : 3));
        else
            put(ncid, varid, below(records + 30), between(1, 5));
    }
}

static void create(void)
{
    int ncid, dims[2], varid;
    OK(nc_create("a.nc", GDS, &ncid));
    OK(nc_def_dim(ncid, "time", NC_UNLIMITED, &dims[0]));
    OK(nc_def_dim(ncid, "x", WIDTH, &dims[1]));
    for (int i = 0; i < VARIABLES; i++) {
        OK(nc_def_var(ncid, text("v%d", i), NC_INT, 2, dims, &varid));
        size_t records = between(2, 4), width = percent(50) ? WIDTH : 8;
        OK(nc_def_var_chunking(ncid, varid, NC_CHUNKED, SIZES(records, width)));
        OK(nc_def_var_deflate(ncid, varid, 0, percent(70), 1));
        OK(nc_def_var_fill(ncid, varid, NC_FILL, &(int){0}));
    }
    for (varid = 0; varid < VARIABLES; varid++)
        put(ncid, varid, 0, between(1, 400));
    OK(nc_close(ncid));
    note_saved();
}

static _Noreturn void save_and_end(int ncid)
{
    if (percent(33))
        exit(0);
    OK(percent(50) ? nc_sync(ncid) : nc_close(ncid));
    _exit(0);
}

STEP(save_in_one_process_and_go_on_in_the_other)
{
    int ncid;
    seed_random(atoi(arg));
    unlink("model");
    map_model();
    create();
    OK(nc_open("a.nc", NC_WRITE | NC_HDF5GDS, &ncid));
    /* This fork flushes the file, and the next does not. */
    if (fork() == 0)
        _exit(0);
    wait(NULL);
    make_calls(ncid);

    bool child_goes_on = percent(50);
    struct gate gate = shut_gate();
    if ((fork() == 0) != child_goes_on)
        save_and_end(ncid);
    wait_at(gate);
    note_saved();
    WITHOUT_SHIM(has_all_that_was_saved, "");

    make_calls(ncid);
    if (percent(25))
        _exit(0);
    OK(nc_close(ncid));
    note_saved();
}

TEST(either_process_can_go_on_after_the_other_has_saved)
{
    CHECK_EQ(prctl(PR_SET_CHILD_SUBREAPER, 1), 0);
    struct seeds seeds = chosen_seeds("1-40");
    for (unsigned seed = seeds.first; seed <= seeds.last; seed++) {
        int failed = run_step(SHIM, "save_in_one_process_and_go_on_in_the_other", text("%u", seed));
        for (int status; wait(&status) > 0;)
            failed |= status;
        if (failed || run_step(STOCK, "has_all_that_was_saved", ""))
            FAIL("NCGDS_TEST_SEEDS=%u fails", seed);
    }
    CHECK(report_pipeline("a.nc", NULL, "written") > 0);
}
