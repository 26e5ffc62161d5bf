/* Wherever the disk fills, the program hears of it by nc_close, is told why, and exits cleanly, and
 * stock libnetcdf still reads every record that was synced. */
#include "writer.h"

#include <errno.h>
#include <unistd.h>

enum { MAX_RUNS = 400 };

static void fail_at_every_point(enum fault fault, int cause)
{
    for (int layout = 0; layout < LAYOUTS; layout++) {
        int failures = 0;
        /* A few clean runs in a row mean that N is past the end. */
        for (int n = 1, clean = 0; clean < 4; n++) {
            CHECK(n < MAX_RUNS);
            struct run run = run_writer(layout, fault, n);
            char *log = read_file(text("%d-%d.log", layout, n), NULL);
            bool explained = !run.completed && strstr(log, strerror(cause));
            if (run.exit_status != 0 || (run.error && !explained))
                FAIL("%s, N = %d: exit status %d, first error %d, close %s, stderr: %s",
                     layout_names[layout], n, run.exit_status, run.error,
                     run.completed ? "succeeded" : "failed", log);
            free(log);
            failures += run.error != NC_NOERR;
            clean = run.error ? 0 : clean + 1;
        }
        printf("%s: %d runs failed\n", layout_names[layout], failures);
        CHECK(failures >= 5);
    }
    CHECK_EQ(count_losses(), 0);
}

TEST(one_failed_write_loses_no_synced_record)
{
    fail_at_every_point(FULL_ONCE, ENOSPC);
}

TEST(a_disk_that_stays_full_loses_no_synced_record)
{
    fail_at_every_point(FULL_SINCE, ENOSPC);
}

TEST(a_file_size_limit_loses_no_synced_record)
{
    fail_at_every_point(SIZE_LIMIT, EFBIG);
}

STEP(exit_on_a_full_disk)
{
    struct series series = series_create("a.nc", GDS, (struct layout){1000, 4, .deflate = 1});
    OK(series_put(series, 0));
    OK(nc_sync(series.ncid));
    arm_fault(FULL_SINCE, 1);
    series_put(series, 1);
}

TEST(a_full_disk_at_exit_is_reported_and_keeps_the_synced_records)
{
    capture_stderr();
    WITH_SHIM(exit_on_a_full_disk, "");
    CHECK(strstr(captured_stderr(), strerror(ENOSPC)));
    CHECK(stock_reads_series("a.nc", 1));
}

/* HDF5 hands a new variable the space that a synced chunk has just moved out of. */
TEST(a_variable_in_the_space_of_a_synced_chunk_is_undone)
{
    static const float zeros[1000];
    int dimid, varid;
    struct series series = series_create("a.nc", GDS, (struct layout){9000, 2, .deflate = 1});
    struct series after = series_define(series.ncid, "after", (struct layout){9000, .deflate = 1});
    OK(nc_def_dim(series.ncid, "n", LENGTH(zeros), &dimid));
    OK(nc_def_var(series.ncid, "flat", NC_FLOAT, 1, &dimid, &varid));
    OK(series_put(series, 0));
    OK(nc_sync(series.ncid));
    OK(series_put(after, 0));
    OK(nc_sync(series.ncid));

    OK(series_put(series, 1));
    /* This makes libnetcdf reopen the dataset, and so has the chunk rewritten without a sync. */
    OK(nc_set_var_chunk_cache(series.ncid, series.varid, 1 << 20, 101, 0.5f));
    OK(nc_put_var_float(series.ncid, varid, zeros));
    arm_fault(FULL_ONCE, 1);
    CHECK(nc_close(series.ncid) != NC_NOERR);
    CHECK(stock_reads_series("a.nc", 1));
}

/* Without fill, HDF5 leaves it to the first put to write a contiguous variable's space, and that
 * put may cover only a part. `arg` is the number of the write that fails. */
STEP(put_part_of_an_unfilled_variable)
{
    static const float zeros[500];
    int dimid, varid;
    struct series series = series_create("a.nc", GDS, (struct layout){9000, 2, .deflate = 1});
    struct series after = series_define(series.ncid, "after", (struct layout){9000, .deflate = 1});
    OK(nc_def_dim(series.ncid, "n", 2 * LENGTH(zeros), &dimid));
    OK(nc_def_var(series.ncid, "flat", NC_FLOAT, 1, &dimid, &varid));
    OK(nc_def_var_fill(series.ncid, varid, NC_NOFILL, NULL));
    OK(series_put(series, 0));
    OK(nc_sync(series.ncid));
    OK(series_put(after, 0));
    OK(nc_sync(series.ncid));

    arm_fault(FULL_ONCE, atoi(arg));
    series_put(series, 1);
    nc_set_var_chunk_cache(series.ncid, series.varid, 1 << 20, 101, 0.5f);
    nc_put_vara_float(series.ncid, varid, SIZES(100), SIZES(LENGTH(zeros)), zeros);
    nc_put_vara_float(series.ncid, varid, SIZES(700), SIZES(200), zeros);
    if (nc_close(series.ncid) == NC_NOERR)
        write_file("completed", "", 0);
}

TEST(a_partial_put_without_fill_in_the_space_of_a_synced_chunk_is_undone)
{
    int n = 0;
    while (access("completed", F_OK) != 0) {
        CHECK(++n < MAX_RUNS);
        unlink("report.jsonl");
        capture_stderr();
        WITH_SHIM(put_part_of_an_unfilled_variable, text("%d", n));
        captured_stderr();
        if (!stock_reads_first_records("a.nc", 1))
            FAIL("the synced record is lost when write %d fails", n);
    }
    CHECK(n > 1);
    CHECK(stock_reads_series("a.nc", 2));
    CHECK_EQ(report_pipeline("a.nc", "/flat", "written"), 700 * sizeof(float));
}

#define REFUSED(call) RETURNS(call, NC_EHDFERR)

static void check_that_data_is_refused(struct series series, int strings)
{
    float values[2] = {0};
    char *string = "text";
    const int ncid = series.ncid, varid = series.varid;
    REFUSED(series_put(series, 0));
    REFUSED(nc_put_var1_float(ncid, varid, SIZES(0, 0), values));
    REFUSED(nc_put_vars_float(ncid, varid, SIZES(0, 0), SIZES(1, 2), STRIDES(1, 3), values));
    REFUSED(nc_put_var_string(ncid, strings, (const char **)&string));
    REFUSED(nc_get_var1_float(ncid, varid, SIZES(0, 0), values));
    REFUSED(nc_get_vara_float(ncid, varid, SIZES(0, 0), SIZES(1, 2), values));
    REFUSED(nc_get_var_string(ncid, strings, &string));
    REFUSED(nc_sync(ncid));
}

static void check_that_definitions_are_refused(int ncid, int varid)
{
    int id;
    REFUSED(nc_def_dim(ncid, "y", 3, &id));
    REFUSED(nc_def_var(ncid, "new", NC_INT, 0, NULL, &id));
    REFUSED(nc_def_grp(ncid, "group", &id));
    REFUSED(nc_put_att_text(ncid, varid, "units", 1, "K"));
    REFUSED(nc_put_att_int(ncid, NC_GLOBAL, "step", NC_INT, 1, &(int){1}));
    REFUSED(nc_del_att(ncid, NC_GLOBAL, "title"));
    REFUSED(nc_rename_var(ncid, varid, "renamed"));
    REFUSED(nc_def_vlen(ncid, "list", NC_INT, &id));
}

/* Gives the series of a file whose second sync has failed. */
static struct series fail_after_one_record(int *strings)
{
    struct series series = series_create("a.nc", GDS, (struct layout){1000, 4, .deflate = 1});
    OK(nc_def_var(series.ncid, "string", NC_STRING, 0, NULL, strings));
    OK(nc_put_att_text(series.ncid, NC_GLOBAL, "title", 1, "a"));
    OK(series_put(series, 0));
    OK(nc_sync(series.ncid));
    OK(series_put(series, 1));
    arm_fault(FULL_ONCE, 1);
    REFUSED(nc_sync(series.ncid));
    return series;
}

static void check_that_the_close_fails_but_closes(struct series series)
{
    REFUSED(nc_close(series.ncid));
    RETURNS(nc_inq_nvars(series.ncid, &(int){0}), NC_EBADID);
    CHECK(stock_reads_series("a.nc", 1));
    CHECK_EQ(report_pipeline("a.nc", "/ta", "written"), 2 * series.width * sizeof(float));
}

TEST(a_failed_file_refuses_every_put_get_and_sync)
{
    int strings;
    struct series series = fail_after_one_record(&strings);
    check_that_data_is_refused(series, strings);
    check_that_the_close_fails_but_closes(series);
}

TEST(a_failed_file_refuses_definitions)
{
    int strings;
    struct series series = fail_after_one_record(&strings);
    check_that_definitions_are_refused(series.ncid, series.varid);
    check_that_the_close_fails_but_closes(series);
}

STEP(create_on_a_full_disk)
{
    int ncid;
    arm_fault(FULL_SINCE, atoi(arg));
    CHECK(nc_create("a.nc", GDS, &ncid) != NC_NOERR || nc_close(ncid) != NC_NOERR);
}

TEST(a_create_on_a_full_disk_fails_cleanly)
{
    WITH_SHIM(create_on_a_full_disk, "1");
    WITH_SHIM(create_on_a_full_disk, "2");
}

/* libnetcdf keeps the id of a classic file that fails to close, but any inquiry on it crashes. */
TEST(a_forwarded_file_that_fails_to_close_returns_its_error)
{
    struct series series = series_create("a.nc", 0, (struct layout){.width = 100});
    OK(series_put(series, 0));
    arm_fault(SIZE_LIMIT, 0);
    RETURNS(nc_close(series.ncid), EFBIG);
}

TEST(a_failed_file_does_not_take_others_with_it)
{
    const struct layout layout = {1000, .deflate = 1};
    struct series failing = series_create("failing.nc", GDS, layout);
    struct series healthy = series_create("healthy.nc", GDS, layout);
    OK(series_put(failing, 0));
    OK(nc_sync(failing.ncid));
    OK(nc_sync(healthy.ncid));

    arm_fault(FULL_ONCE, 1);
    CHECK(series_put(failing, 1) || nc_sync(failing.ncid));
    OK(series_put(healthy, 0));
    CHECK(nc_close(failing.ncid) != NC_NOERR);
    OK(nc_close(healthy.ncid));
    CHECK(stock_reads_series("healthy.nc", 1));
    CHECK(stock_reads_series("failing.nc", 1));

    /* With space again, the same process can carry on from the last sync. */
    failing = series_open("failing.nc", NC_WRITE | NC_HDF5GDS);
    OK(series_put(failing, 1));
    OK(nc_close(failing.ncid));
    CHECK(stock_reads_series("failing.nc", 2));
}
