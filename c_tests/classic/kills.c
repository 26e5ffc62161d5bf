/* What a classic file has after its writer is killed. */
#include "../safety/writer.h"
#include "model.h"
#include "twins.h"

#include <glob.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

/* After a put, with no sync */

/* `arg` may have "nofill", "constant" for values that look like fill, and "rows" for small puts. */
STEP(put_and_die)
{
    static float values[WIDTH];
    for (size_t x = 0; x < WIDTH; x++)
        values[x] = strstr(arg, "constant") ? 7 : model_value(LAND, 0, x);
    int ncid = model_define(own_file(), NC_CLOBBER);
    OK(nc_set_fill(ncid, strstr(arg, "nofill") ? NC_NOFILL : NC_FILL, NULL));
    OK(nc_enddef(ncid));
    size_t row = strstr(arg, "rows") ? atoi(arg) : WIDTH;
    for (size_t x = 0; x + row <= WIDTH; x += row)
        OK(nc_put_vara_float(ncid, LAND, &x, &row, values + x));
    raise(SIGKILL);
}

/* Stock loses the blocks that it holds. Each byte that it has written, we must have written too. */
static void check_that_we_keep_what_stock_keeps(const char *put)
{
    size_t our_size, stock_size;
    char *ours = read_file("ours.nc", &our_size), *stock = read_file("stock.nc", &stock_size);
    const char fill[] = {0x7c, 0xf0, 0, 0}, hole[4] = {0};
    size_t kept = 0;
    for (size_t at = 0; at + 4 <= stock_size; at += 4) {
        bool is_fill = memcmp(stock + at, fill, 4) == 0;
        if (memcmp(stock + at, hole, 4) == 0)
            continue;
        kept += is_fill ? 0 : 4;
        const char *our_word = at + 4 <= our_size ? ours + at : hole;
        /* Where stock still has the fill, we may have the value already. */
        if (is_fill ? memcmp(our_word, hole, 4) == 0 : memcmp(our_word, stock + at, 4) != 0)
            FAIL("%s: we have lost what stock has at %zu", put, at);
    }
    CHECK(kept > FIELD_BYTES / 2);
    free(ours);
    free(stock);
}

TEST(a_put_of_a_fixed_variable_is_kept_as_under_stock)
{
    const char *sizes[] = {"whole", "100 rows", "2048 rows", "3000 rows"};
    const char *modes[] = {"fill", "nofill", "nofill constant"};
    (void)put_and_die;
    for (size_t i = 0; i < LENGTH(sizes) * LENGTH(modes); i++) {
        const char *put = text("%s %s", sizes[i / LENGTH(modes)], modes[i % LENGTH(modes)]);
        run_twins("put_and_die", put, 128 + SIGKILL);
        check_that_we_keep_what_stock_keeps(put);
    }
}

/* At each write of a loop of records and syncs */

enum { FRAMES = 3 };
#pragma weak ncgds_wait

/* The middle record of hus is left to the fill. */
static bool is_put(int varid, size_t record)
{
    return varid != HUS || record != 1;
}

/* `safe` is the number of records that the file must keep. */
static _Noreturn void write_until_killed(int nth_write, bool in_background, size_t *safe)
{
    int ncid = model_create("a.nc", NC_64BIT_OFFSET);
    OK(ncgds_wait());
    arm_fault(KILL, nth_write);
    for (size_t record = 0; record < FRAMES; record++) {
        for (int varid = TIME; varid <= HUS; varid++)
            if (is_put(varid, record))
                OK(model_put(ncid, varid, record));
        OK(nc_sync(ncid));
        if (in_background && record == 1)
            OK(ncgds_wait());
        if (!in_background || record == 1)
            *safe = record + 1;
    }
    OK(nc_close(ncid));
    exit(0);
}

/* A file's name starts with the number of records that it must have. */
STEP(judge_the_remains)
{
    glob_t files;
    CHECK_EQ(glob("*-killed-*.nc", 0, NULL, &files), 0);
    for (char **path = files.gl_pathv; *path; path++) {
        int ncid = model_open(*path, NC_NOWRITE);
        if (model_records(ncid) < (size_t)atoi(*path))
            FAIL("%s has only %zu records", *path, model_records(ncid));
        CHECK_FILL(ncid, LAND, 0);
        /* Only a sync counts a record, and all of its puts have come before that. */
        for (size_t record = 0; record < model_records(ncid); record++) {
            double time;
            OK(nc_get_var1_double(ncid, TIME, &record, &time));
            struct census hus = model_census(ncid, HUS, record);
            if (time != record + 0.5 || model_census(ncid, TA, record).values != WIDTH ||
                (is_put(HUS, record) ? hus.values : hus.fill) != WIDTH)
                FAIL("%s counts record %zu, which is not complete", *path, record);
        }
        OK(nc_close(ncid));
    }
}

static void kill_at_each_write(bool in_background)
{
    size_t *safe =
        mmap(NULL, sizeof *safe, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(safe != MAP_FAILED);
    if (in_background)
        setenv("NCGDS_BACKGROUND", "a.nc", 1);
    int nth_write = 0, status;
    do {
        *safe = 0;
        nth_write++;
        unlink("report.jsonl");
        pid_t pid = fork();
        if (pid == 0)
            write_until_killed(nth_write, in_background, safe);
        status = wait_for(pid);
        CHECK(status == 0 || status == 128 + SIGKILL);
        CHECK_EQ(rename("a.nc", text("%zu-killed-%d.nc", status ? *safe : FRAMES, nth_write)), 0);
    } while (status != 0);
    CHECK(nth_write > 3 * FRAMES);
    CHECK_EQ(report_bytes("a.nc", "/ta", "written", "host"), FRAMES * FIELD_BYTES);
    WITHOUT_SHIM(judge_the_remains, "");
}

TEST(counted_records_are_complete_after_a_kill_at_any_write)
{
    kill_at_each_write(false);
}

TEST(so_are_those_of_a_file_in_the_background)
{
    kill_at_each_write(true);
}
