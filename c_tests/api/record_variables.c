/* The main job: records on an unlimited dimension, from host or device memory. */
#include "support.h"

#include <sys/stat.h>
#include <unistd.h>

enum { WIDTH = 20000, RECORDS = 6, BYTES = RECORDS * WIDTH * sizeof(float) };

static const struct layout spanning = {WIDTH, .chunk_records = 4, .deflate = 1};

static struct series write_records(struct layout layout)
{
    struct series series = series_create("out.nc", GDS, layout);
    for (size_t record = 0; record < RECORDS; record++)
        OK(series_put(series, record));
    return series;
}

static void round_trip(struct layout layout)
{
    OK(nc_close(write_records(layout).ncid));
    CHECK(stock_reads_series("out.nc", RECORDS));

    struct series series = series_open("out.nc", NC_NOWRITE | NC_HDF5GDS);
    for (size_t record = 0; record < RECORDS; record++)
        CHECK(series_has(series, record));
    OK(nc_close(series.ncid));
    CHECK_EQ(report_pipeline("out.nc", "/ta", "written"), BYTES);
    CHECK_EQ(report_pipeline("out.nc", "/ta", "read"), BYTES);
}

TEST(uncompressed_records_make_the_round_trip)
{
    round_trip((struct layout){WIDTH, .chunk_width = 8192});
}

TEST(compressed_chunks_may_span_records)
{
    round_trip(spanning);
}

STEP(leave_the_file_open)
{
    write_records(spanning);
}

TEST(exit_without_close_keeps_everything)
{
    WITH_SHIM(leave_the_file_open, "");
    CHECK(stock_reads_series("out.nc", RECORDS));
}

static struct series late_series;

static void finish_the_file(void)
{
    OK(series_put(late_series, RECORDS));
    OK(nc_close(late_series.ncid));
}

STEP(close_in_an_exit_handler)
{
    late_series = write_records(spanning);
    atexit(finish_the_file);
}

TEST(an_exit_handler_may_write_and_close)
{
    WITH_SHIM(close_in_an_exit_handler, "");
    CHECK(stock_reads_series("out.nc", RECORDS + 1));
}

TEST(a_second_open_sees_unsynced_records)
{
    struct series writer = write_records(spanning);
    struct series reader = series_open("out.nc", NC_NOWRITE);
    CHECK(series_has(reader, RECORDS - 1));
    OK(series_put(writer, RECORDS));
    CHECK(series_has(reader, RECORDS));
    OK(nc_close(writer.ncid));
    CHECK(series_has(reader, RECORDS));
    OK(nc_close(reader.ncid));
    CHECK(stock_reads_series("out.nc", RECORDS + 1));
}

TEST(two_writable_opens_may_take_turns)
{
    struct series first = write_records(spanning);
    struct series second = series_open("out.nc", NC_WRITE | NC_HDF5GDS);
    for (size_t record = RECORDS; record < 2 * RECORDS; record++) {
        OK(series_put(record % 2 ? first : second, record));
        CHECK(series_has(record % 2 ? second : first, record));
    }
    OK(nc_close(first.ncid));
    OK(series_put(second, 2 * RECORDS));
    OK(nc_close(second.ncid));
    CHECK(stock_reads_series("out.nc", 2 * RECORDS + 1));
}

TEST(a_writer_may_reopen_while_a_reader_stays)
{
    struct series writer = write_records(spanning);
    struct series reader = series_open("out.nc", NC_NOWRITE);
    OK(nc_close(writer.ncid));
    CHECK(series_has(reader, RECORDS - 1));
    writer = series_open("out.nc", NC_WRITE);
    OK(series_put(writer, RECORDS));
    CHECK(series_has(reader, RECORDS));
    OK(nc_close(reader.ncid));
    OK(nc_close(writer.ncid));
    CHECK(stock_reads_series("out.nc", RECORDS + 1));
}

TEST(an_open_file_may_be_moved_and_the_folder_changed)
{
    struct series series = write_records(spanning);
    CHECK(mkdir("moved", 0755) == 0 && rename("out.nc", "moved/new.nc") == 0);
    CHECK_EQ(chdir("moved"), 0);
    OK(series_put(series, RECORDS));
    OK(nc_close(series.ncid));
    CHECK(stock_reads_series("new.nc", RECORDS + 1));
}

TEST(a_variable_may_be_renamed_between_records)
{
    int ncid;
    OK(nc_create("out.nc", GDS, &ncid));
    struct series series = series_define(ncid, "draft", spanning);
    OK(series_put(series, 0));
    OK(nc_rename_var(ncid, series.varid, "ta"));
    OK(series_put(series, 1));
    CHECK(series_has(series, 0));
    OK(nc_close(ncid));
    CHECK(stock_reads_series("out.nc", 2));
}

TEST(a_new_file_does_not_inherit_from_its_ncid)
{
    struct series first = write_records(spanning);
    OK(nc_close(first.ncid));
    struct series second = series_create("out.nc", GDS, (struct layout){.width = 7});
    CHECK_EQ(second.ncid, first.ncid);
    OK(series_put(second, 0));
    OK(nc_close(second.ncid));
    CHECK(stock_reads_series("out.nc", 1));
}

TEST(version_2_calls_take_the_same_path)
{
    struct series series = series_create("out.nc", GDS, (struct layout){4, .deflate = 1});
    int ncid = series.ncid;
    int varid = series.varid;
    float values[4];
    for (int x = 0; x < 4; x++)
        values[x] = series_value(0, x);
    float *buffer = buffer_from(values, sizeof values);
    const long origin[] = {0, 0};
    const long every_other[] = {1, 2};
    CHECK_EQ(ncvarput(ncid, varid, origin, (long[]){1, 1}, buffer), 0);
    CHECK_EQ(ncvarput1(ncid, varid, (long[]){0, 2}, buffer + 2), 0);
    /* In these calls a map is in bytes. */
    CHECK_EQ(ncvarputg(ncid, varid, (long[]){0, 1}, (long[]){1, 2}, every_other, (long[]){16, 8},
                       buffer + 1),
             0);

    CHECK_EQ(ncvargets(ncid, varid, (long[]){0, 1}, (long[]){1, 2}, every_other, buffer), 0);
    CHECK_EQ(ncvarget1(ncid, varid, origin, buffer + 2), 0);
    CHECK_EQ(ncvarget(ncid, varid, (long[]){0, 2}, (long[]){1, 1}, buffer + 3), 0);
    float got[4];
    buffer_read(got, buffer, sizeof got);
    CHECK_BYTES(got, ((float[]){values[1], values[3], values[0], values[2]}), sizeof got);

    ncopts = 0;
    CHECK_EQ(ncvarput1(ncid, varid, (long[]){0, 9}, buffer), -1);
    CHECK_EQ(ncerr, NC_EINVALCOORDS);
    CHECK(ncclose(ncid) >= 0);
    buffer_free(buffer);
    CHECK(stock_reads_series("out.nc", 1));
    CHECK_EQ(report_pipeline("out.nc", "/ta", "read"), sizeof got);
}

TEST(nc_copy_var_sees_records_that_are_still_in_flight)
{
    struct series source = write_records(spanning);
    int ncid, dimid;
    OK(nc_create("copy.nc", GDS, &ncid));
    OK(nc_def_dim(ncid, "time", NC_UNLIMITED, &dimid));
    OK(nc_def_dim(ncid, "x", WIDTH, &dimid));
    OK(nc_copy_var(source.ncid, source.varid, ncid));
    OK(nc_close(ncid));
    OK(nc_close(source.ncid));
    CHECK(stock_reads_series("copy.nc", RECORDS));
}
