/* exit() without nc_close leaves the file that nc_close would have left, with all that the
 * program's own exit handlers add to it. */
#include "support.h"

#include <unistd.h>

static const struct layout layout = {30000, .chunk_records = 4, .deflate = 1};
static struct series series;

/* Definitions without a put after them */

static void write_then_define(const char *path, int model)
{
    series = series_create(path, NC_NETCDF4 | model | gds_flag(), layout);
    OK(nc_redef(series.ncid));
    OK(nc_put_att_text(series.ncid, NC_GLOBAL, "state", 7, "running"));
    OK(nc_put_att_text(series.ncid, NC_GLOBAL, "draft", 3, "yes"));
    OK(nc_enddef(series.ncid));
    OK(series_put(series, 0));

    if (model == NC_CLASSIC_MODEL) {
        OK(nc_redef(series.ncid));
    } else {
        int group;
        OK(nc_def_grp(series.ncid, "group", &group));
        OK(nc_put_att_string(group, NC_GLOBAL, "names", 2, (const char *[]){"north", "south"}));
    }
    OK(nc_put_att_text(series.ncid, NC_GLOBAL, "state", 4, "done"));
    OK(nc_del_att(series.ncid, NC_GLOBAL, "draft"));
    OK(nc_put_att_text(series.ncid, series.varid, "units", 1, "K"));
    OK(nc_def_dim(series.ncid, "unused", 3, &(int){0}));
    series_define(series.ncid, "later", layout);
}

STEP(define_and_close)
{
    write_then_define("stock.nc", atoi(arg));
    OK(nc_close(series.ncid));
}

STEP(define_and_exit)
{
    write_then_define("ours.nc", atoi(arg));
    exit(0);
}

static void exit_after_definitions(int model)
{
    WITHOUT_SHIM(define_and_close, text("%d", model));
    WITH_SHIM(define_and_exit, text("%d", model));
    CHECK(same_files("stock.nc", "ours.nc"));
    CHECK_EQ(report_pipeline("ours.nc", "/ta", "written"), layout.width * sizeof(float));
}

TEST(exit_keeps_attributes_and_definitions)
{
    exit_after_definitions(0);
}

TEST(exit_keeps_a_classic_model_file_that_is_in_define_mode)
{
    exit_after_definitions(NC_CLASSIC_MODEL);
}

/* Exit handlers. They run in the reverse order of their registration, among ours and HDF5's. */

enum moment { BEFORE_ANY_CALL, AFTER_A_CLASSIC_FILE, AFTER_THE_CREATE, AFTER_A_PUT, NEVER };

static void write_two_records(const char *path, enum moment moment, void (*handler)(void))
{
    if (moment == BEFORE_ANY_CALL)
        atexit(handler);
    OK(nc_close(series_create("classic.nc", 0, (struct layout){.width = 1}).ncid));
    if (moment == AFTER_A_CLASSIC_FILE)
        atexit(handler);
    series = series_create(path, NC_NETCDF4 | gds_flag(), layout);
    if (moment == AFTER_THE_CREATE)
        atexit(handler);
    OK(series_put(series, 0));
    if (moment == AFTER_A_PUT)
        atexit(handler);
    OK(series_put(series, 1));
}

/* It ends in the middle of a chunk, and with an attribute. */
static void finish(void)
{
    CHECK(series_has(series, 1));
    for (int record = 2; record < 5; record++)
        OK(series_put(series, record));
    OK(nc_put_att_text(series.ncid, NC_GLOBAL, "state", 4, "done"));
}

static void finish_and_close(void)
{
    finish();
    OK(nc_close(series.ncid));
}

STEP(finish_without_a_handler)
{
    write_two_records("stock.nc", NEVER, NULL);
    finish_and_close();
}

STEP(finish_in_a_handler)
{
    write_two_records("ours.nc", atoi(arg), finish);
}

STEP(close_in_a_handler)
{
    write_two_records("ours.nc", atoi(arg), finish_and_close);
}

static void at_each_moment(const char *step)
{
    WITHOUT_SHIM(finish_without_a_handler, "");
    for (enum moment moment = AFTER_A_CLASSIC_FILE; moment < NEVER; moment++) {
        unlink("report.jsonl");
        CHECK_EQ(run_step(SHIM, step, text("%d", moment)), 0);
        if (!same_files("stock.nc", "ours.nc"))
            FAIL("the handler that was registered at moment %d lost something", moment);
        CHECK_EQ(report_pipeline("ours.nc", "/ta", "written"), 5 * layout.width * sizeof(float));
    }
}

TEST(puts_and_attributes_from_an_exit_handler_are_kept)
{
    at_each_moment("finish_in_a_handler");
}

TEST(an_exit_handler_can_close_the_file)
{
    at_each_moment("close_in_a_handler");
}

static void try_to_put(void)
{
    if (series_put(series, 2) == NC_NOERR)
        write_file("accepted", "", 0);
}

STEP(put_after_hdf5_has_ended)
{
    write_two_records("ours.nc", BEFORE_ANY_CALL, try_to_put);
}

/* Such a handler runs after HDF5's, which has closed the file. */
TEST(a_put_from_the_earliest_handler_is_kept_or_refused)
{
    WITH_SHIM(put_after_hdf5_has_ended, "");
    size_t records = access("accepted", F_OK) == 0 ? 3 : 2;
    CHECK(stock_reads_series("ours.nc", records));
    CHECK_EQ(report_pipeline("ours.nc", "/ta", "written"), records * layout.width * sizeof(float));
}
