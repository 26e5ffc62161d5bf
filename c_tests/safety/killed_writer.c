/* A writer that is killed, between calls or at any write, keeps what it had synced. Stock can lose
 * it to a kill inside a flush. c_tests/random/killed tries the same on random calls. */
#include "writer.h"

#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

struct tally {
    int kills[LAYOUTS], losses[LAYOUTS];
};

STEP(kill_at_every_write)
{
    CHECK(mkdir(arg, 0755) == 0 && chdir(arg) == 0);
    struct tally tally = {0};
    for (int layout = 0; layout < LAYOUTS; layout++) {
        struct run run;
        while ((run = run_writer(layout, KILL, tally.kills[layout] + 1)).exit_status != 0) {
            CHECK_EQ(run.exit_status, 128 + SIGKILL);
            tally.kills[layout]++;
        }
        CHECK_EQ(run.synced, RECORDS);
        CHECK(tally.kills[layout] >= 5);
        tally.losses[layout] = count_losses();
    }
    write_file("tally", &tally, sizeof tally);
}

TEST(a_kill_at_any_write_keeps_the_synced_records)
{
    WITHOUT_SHIM(kill_at_every_write, "stock");
    WITH_SHIM(kill_at_every_write, "ours");
    struct tally *stock = (struct tally *)read_file("stock/tally", NULL);
    struct tally *ours = (struct tally *)read_file("ours/tally", NULL);
    for (int i = 0; i < LAYOUTS; i++)
        printf("%s: ncgds lost records in %d of %d runs, stock in %d of %d\n", layout_names[i],
               ours->losses[i], ours->kills[i], stock->losses[i], stock->kills[i]);
    for (int i = 0; i < LAYOUTS; i++)
        CHECK_EQ(ours->losses[i], 0);
    free(stock);
    free(ours);
}

/* After a pause, in which the work in the background reaches the file. */
static void die(void)
{
    usleep(100000);
    raise(SIGKILL);
}

static void run_until_killed(const char *step, const char *arg)
{
    CHECK_EQ(run_step(SHIM, step, arg), 128 + SIGKILL);
}

enum { SYNCED_RECORDS = 3 };

/* Later records may or may not be there. */
STEP(read_synced_records)
{
    struct series series = series_open("a.nc", NC_NOWRITE);
    int variables;
    OK(nc_inq_nvars(series.ncid, &variables));
    for (series.varid = 0; series.varid < variables; series.varid++)
        for (int record = 0; record < SYNCED_RECORDS; record++)
            if (!series_has(series, record))
                FAIL("record %d of variable %d is lost", record, series.varid);
    OK(nc_close(series.ncid));
}

/* `arg` more records are put after the sync, which comes in the middle of a chunk of eight. */
STEP(die_after_a_sync)
{
    struct layout layout = {50000, .chunk_records = 8, .deflate = 1};
    struct series series = series_create("a.nc", GDS, layout);
    for (int record = 0; record < SYNCED_RECORDS + atoi(arg); record++) {
        OK(series_put(series, record));
        if (record == SYNCED_RECORDS - 1)
            OK(nc_sync(series.ncid));
    }
    die();
}

TEST(a_kill_after_a_sync_keeps_the_synced_records)
{
    run_until_killed("die_after_a_sync", "0");
    CHECK(stock_reads_series("a.nc", SYNCED_RECORDS));
}

TEST(records_added_to_a_synced_chunk_do_not_endanger_it)
{
    /* The chunk is left open, completed, and followed by another. */
    const char *more[] = {"4", "5", "13"};
    for (size_t i = 0; i < LENGTH(more); i++) {
        run_until_killed("die_after_a_sync", more[i]);
        WITHOUT_SHIM(read_synced_records, "");
    }
}

/* The open chunks take 2 MiB, so each put pushes a synced chunk out, larger than it was. */
STEP(die_after_evictions)
{
    struct layout layout = {4096, .chunk_records = 16, .chunk_width = 1024, .deflate = 1};
    struct series variables[8];
    int ncid;
    setenv("NCGDS_MEMORY", "1M", 1);
    OK(nc_create("a.nc", GDS, &ncid));
    for (size_t i = 0; i < LENGTH(variables); i++)
        variables[i] = series_define(ncid, i == 0 ? "ta" : text("v%zu", i), layout);
    for (int record = 0; record < SYNCED_RECORDS + atoi(arg); record++) {
        for (size_t i = 0; i < LENGTH(variables); i++)
            OK(series_put(variables[i], record));
        if (record == SYNCED_RECORDS - 1)
            OK(nc_sync(ncid));
    }
    die();
}

TEST(evicting_synced_chunks_does_not_endanger_them)
{
    for (int more = 1; more <= 3; more++) {
        run_until_killed("die_after_evictions", text("%d", more));
        WITHOUT_SHIM(read_synced_records, "");
    }
}

enum { STATE_SIZE = 1 << 14, STEPS = 7, LAST_SYNCED_STEP = 3 };

/* `length` values that depend on the step, and then zeros. */
static const float *state_at(int step, size_t length)
{
    static float values[STATE_SIZE];
    for (size_t x = 0; x < STATE_SIZE; x++)
        values[x] = x < length ? -series_value(step, x) : 0;
    return values;
}

/* It compresses to more at each step, so its chunk has to move. */
static const float *growing_state(int step)
{
    return state_at(step, STATE_SIZE / 2 + step * STATE_SIZE / 32);
}

/* A model overwrites its state and appends to its history. A record fits in the space that the
 * state has just left, and decodes to the same length, so a mix-up may give no error. */
STEP(die_after_overwrites)
{
    int ncid, dimid, state;
    OK(nc_create("a.nc", GDS, &ncid));
    struct series history = series_define(ncid, "ta", (struct layout){STATE_SIZE, .deflate = 1});
    OK(nc_inq_dimid(ncid, "x", &dimid));
    OK(nc_def_var(ncid, "state", NC_FLOAT, 1, &dimid, &state));
    OK(nc_def_var_deflate(ncid, state, 1, 1, 1));
    for (int step = 0; step < STEPS; step++) {
        OK(nc_put_var_float(ncid, state, growing_state(step)));
        OK(nc_put_vara_float(ncid, history.varid, SIZES(step, 0), SIZES(1, STATE_SIZE),
                             state_at(STEPS + step, STATE_SIZE / 2)));
        if (step <= LAST_SYNCED_STEP)
            OK(nc_sync(ncid));
        usleep(20000);
    }
    die();
}

STEP(read_state)
{
    static float values[STATE_SIZE];
    struct series history = series_open("a.nc", NC_NOWRITE);
    int state;
    OK(nc_inq_varid(history.ncid, "state", &state));
    OK(nc_get_var_float(history.ncid, state, values));
    bool is_synced_or_later = false;
    for (int step = LAST_SYNCED_STEP; step < STEPS; step++)
        is_synced_or_later |= memcmp(values, growing_state(step), sizeof values) == 0;
    CHECK(is_synced_or_later);
    for (int step = 0; step <= LAST_SYNCED_STEP; step++) {
        OK(nc_get_vara_float(history.ncid, history.varid, SIZES(step, 0), SIZES(1, STATE_SIZE),
                             values));
        CHECK_BYTES(values, state_at(STEPS + step, STATE_SIZE / 2), sizeof values);
    }
    OK(nc_close(history.ncid));
}

TEST(an_overwritten_variable_has_its_synced_values_or_later_ones)
{
    run_until_killed("die_after_overwrites", "");
    WITHOUT_SHIM(read_state, "");
}

enum { REWRITES = 20, REWRITTEN_VARIABLES = 3, REWRITTEN_RECORDS = 12 };

/* Random bits, which no encoder shrinks, in a part that changes in length. The rest is zeros. */
static const uint32_t *noisy_record(void)
{
    static uint32_t values[STATE_SIZE];
    size_t length = STATE_SIZE / 2 + lrand48() % (STATE_SIZE / 32);
    for (size_t x = 0; x < STATE_SIZE; x++)
        values[x] = x < length ? mrand48() : 0;
    return values;
}

/* Syncs after every `arg` rewrites of the whole file, or never if that is 0. */
STEP(rewrite_repeatedly)
{
    int sync_every = atoi(arg);
    int ncid;
    srand48(1);
    OK(nc_create(shim_is_loaded() ? "ours.nc" : "stock.nc", NC_NETCDF4 | gds_flag(), &ncid));
    for (int i = 0; i < REWRITTEN_VARIABLES; i++)
        series_define(ncid, text("v%d", i), (struct layout){STATE_SIZE, .deflate = 1});
    for (int rewrite = 1; rewrite <= REWRITES; rewrite++) {
        for (int varid = 0; varid < REWRITTEN_VARIABLES; varid++)
            for (size_t row = 0; row < REWRITTEN_RECORDS; row++)
                OK(nc_put_vara(ncid, varid, SIZES(row, 0), SIZES(1, STATE_SIZE), noisy_record()));
        if (sync_every && rewrite % sync_every == 0)
            OK(nc_sync(ncid));
    }
    OK(nc_close(ncid));
}

static long long size_of_file(const char *path)
{
    struct stat file;
    CHECK_EQ(stat(path, &file), 0);
    return file.st_size;
}

/* Keeping the synced copy of a chunk safe must not cost space for good. */
TEST(rewrites_leave_a_file_at_most_a_tenth_larger_than_stock_does)
{
    const char *sync_every[] = {"0", "1", "7"};
    for (size_t i = 0; i < LENGTH(sync_every); i++) {
        WITHOUT_SHIM(rewrite_repeatedly, sync_every[i]);
        WITH_SHIM(rewrite_repeatedly, sync_every[i]);
        long long ours = size_of_file("ours.nc"), stock = size_of_file("stock.nc");
        printf("sync every %s: %lld bytes, and %lld with stock\n", sync_every[i], ours, stock);
        CHECK(same_files("stock.nc", "ours.nc"));
        CHECK(ours <= stock + stock / 10);
    }
    long long rewritten = REWRITES * REWRITTEN_VARIABLES * REWRITTEN_RECORDS * STATE_SIZE;
    CHECK_EQ(report_pipeline("ours.nc", NULL, "written"),
             LENGTH(sync_every) * rewritten * sizeof(float));
}
