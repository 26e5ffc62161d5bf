/* What a classic file costs in system calls and bytes: large puts write each byte once, and small
 * calls cost no more than under stock. */
#include "../cost/pattern.h"
#include "model.h"
#include "twins.h"

#include <sys/stat.h>

enum { FRAMES = 6 };

/* Fill */

static size_t block_bytes(void)
{
    struct stat folder;
    CHECK_EQ(stat(".", &folder), 0);
    return MAX(2 * (size_t)folder.st_blksize, 8 * KIB);
}

/* `arg` has the order of the puts, as digits that are variable ids. */
STEP(write_frames)
{
    int ncid = model_create(own_file(), NC_64BIT_OFFSET);
    OK(nc_sync(ncid));
    struct traffic start = traffic_so_far();
    for (size_t record = 0; record < FRAMES; record++) {
        for (const char *varid = arg; *varid; varid++)
            OK(model_put(ncid, *varid - '0', record));
        OK(nc_sync(ncid));
    }
    struct traffic traffic = traffic_since(start);
    OK(nc_close(ncid));
    if (!shim_is_loaded())
        return;
    /* libnetcdf's blocks for the time and for the count of records come on top. */
    size_t of_small_calls = FRAMES * 4 * block_bytes();
    printf("%s: wrote %zu bytes, read %zu\n", arg, traffic.bytes_written, traffic.bytes_read);
    CHECK(traffic.bytes_written <= FRAMES * 2 * FIELD_BYTES + of_small_calls);
    CHECK(traffic.bytes_read <= of_small_calls);
}

TEST(in_fill_mode_each_byte_of_a_record_is_written_once)
{
    /* Time comes first, last or never. The last two leave a field to the fill. */
    const char *orders[] = {"234", "432", "34", "23", "4"};
    for (size_t i = 0; i < LENGTH(orders); i++) {
        SAME_BYTES(write_frames, orders[i]);
        CHECK_EQ(report_bytes("ours.nc", "/ta", "written", "host"),
                 strchr(orders[i], '0' + TA) ? FRAMES * FIELD_BYTES : 0);
    }
}

STEP(find_the_fill)
{
    int ncid = model_open("a.nc", NC_NOWRITE);
    CHECK_EQ(model_records(ncid), 3);
    for (size_t record = 0; record < 3; record++)
        CHECK_FILL(ncid, HUS, record);
    CHECK_FILL(ncid, TA, 0);
    CHECK_FILL(ncid, TA, 1);
    CHECK_VALUES(ncid, TA, 2);
}

/* Each of these calls has libnetcdf write the count. */
TEST(what_no_put_covers_has_its_fill_once_the_record_is_counted)
{
    for (int way = 0; way < 4; way++) {
        int ncid = model_create("a.nc", NC_64BIT_DATA);
        OK(model_put(ncid, TA, 2));
        if (way == 0) {
            OK(nc_sync(ncid));
        } else if (way == 1) {
            OK(nc_redef(ncid));
            OK(nc_enddef(ncid));
        } else if (way == 2) {
            OK(nc_set_fill(ncid, NC_NOFILL, NULL));
            OK(nc_set_fill(ncid, NC_FILL, NULL));
            /* The count is then in a block that libnetcdf holds, until it needs another. */
            OK(nc_get_var1_float(ncid, LAND, SIZES(0), &(float){0}));
        } else {
            OK(nc_abort(ncid));
        }
        /* Starting a program would have the fill written, and a copy does not. */
        size_t size;
        char *bytes = read_file("a.nc", &size);
        if (way != 3)
            OK(nc_close(ncid));
        write_file("a.nc", bytes, size);
        free(bytes);
        WITHOUT_SHIM(find_the_fill, "");
    }
}

/* Small calls */

static const char *traffic_path(void)
{
    return text("%s.traffic", own_file());
}

/* Ends a step that has measured since `start`. Under the shim, it compares with stock's run,
 * to which it adds so many `spare_reads` of a block. */
static void cost_no_more_than_stock(const char *what, struct traffic start, size_t spare_reads)
{
    struct traffic ours = traffic_since(start);
    write_file(traffic_path(), &ours, sizeof ours);
    struct traffic *stock = (struct traffic *)read_file("stock.nc.traffic", NULL);
    if (ours.calls > stock->calls + spare_reads ||
        ours.bytes_read > stock->bytes_read + spare_reads * block_bytes() ||
        ours.bytes_written > stock->bytes_written)
        FAIL("%s: %zu calls read %zu bytes and wrote %zu; stock's %zu read %zu and wrote %zu", what,
             ours.calls, ours.bytes_read, ours.bytes_written, stock->calls, stock->bytes_read,
             stock->bytes_written);
    free(stock);
    CHECK_EQ(process_bytes("Threads") / KIB, 1);
}

enum { STEPS = 6000 };

/* The index of a walk's Nth value among the FRAMES records of ta. */
static size_t index_of(const char *walk, size_t n)
{
    size_t all = FRAMES * WIDTH, block = block_bytes() / sizeof(float);
    if (strstr(walk, "forwards"))
        return n * 37;
    if (strstr(walk, "backwards"))
        return all - 1 - n * 37;
    if (strstr(walk, "scattered"))
        return n * 2654435761u % all;
    if (strstr(walk, "neighbours"))
        return n % 2 * block + n / 8;
    return n % 2 * 5 * block + n / 8;
}

/* `arg` names a walk, and has "put", "get" or both. With "new", the puts add the records. */
STEP(walk)
{
    static size_t indices[STEPS];
    for (size_t n = 0; n < STEPS; n++)
        indices[n] = index_of(arg, n);
    int ncid = model_create(own_file(), NC_CLOBBER);
    if (!strstr(arg, "new"))
        OK(model_put(ncid, TIME, FRAMES - 1));
    OK(nc_sync(ncid));
    bool puts = strstr(arg, "put"), gets = strstr(arg, "get");
    static float got[STEPS];
    struct traffic start = traffic_so_far();
    for (size_t n = 0; n < STEPS; n++) {
        size_t at[] = {indices[n] / WIDTH, indices[n] % WIDTH};
        if (puts)
            OK(nc_put_var1_float(ncid, TA, at, &(float){n}));
        at[1] /= puts ? 2 : 1;
        if (gets)
            OK(nc_get_vara_float(ncid, TA, at, SIZES(1, 1), &got[n]));
    }
    OK(nc_sync(ncid));
    cost_no_more_than_stock(arg, start, 0);
    observe("%llx", checksum(got, sizeof got));
    OK(nc_close(ncid));
}

TEST(single_values_cost_no_more_than_under_stock)
{
    const char *walks[] = {"forwards", "backwards", "scattered", "neighbours", "far apart"};
    const char *calls[] = {"put", "get", "put and get new"};
    for (size_t i = 0; i < LENGTH(walks) * LENGTH(calls); i++) {
        SAME_BYTES(walk, text("%s %s", calls[i % LENGTH(calls)], walks[i / LENGTH(calls)]));
        CHECK(strcmp(report_driver("ours.nc"), "gds") == 0);
    }
}

/* `arg` says what grows: the "header" or each "record". */
STEP(move_tiny_records)
{
    enum { TINY_RECORDS = 1000000 };
    int ncid, time, varid;
    OK(nc_create(own_file(), NC_CLOBBER, &ncid));
    OK(nc_def_dim(ncid, "time", NC_UNLIMITED, &time));
    OK(nc_def_var(ncid, "step", NC_INT, 1, &time, &varid));
    OK(nc_def_var(ncid, "flag", NC_SHORT, 1, &time, &varid));
    OK(nc_enddef(ncid));
    for (size_t record = 0; record < TINY_RECORDS; record += 3)
        OK(nc_put_var1_int(ncid, 0, &record, &(int){record}));
    OK(nc_sync(ncid));

    struct traffic start = traffic_so_far();
    OK(nc_redef(ncid));
    if (strcmp(arg, "header") == 0)
        OK(nc_put_att_text(ncid, NC_GLOBAL, "title", 12, "tiny records"));
    else
        OK(nc_def_var(ncid, "energy", NC_FLOAT, 1, &time, &varid));
    OK(nc_enddef(ncid));
    /* Among thousands of reads, we make one more than stock. */
    cost_no_more_than_stock(arg, start, 1);
    OK(nc_close(ncid));
}

TEST(moving_a_million_tiny_records_costs_no_more_than_under_stock)
{
    SAME_BYTES(move_tiny_records, "header");
    CHECK(strcmp(report_driver("ours.nc"), "gds") == 0);
}

TEST(nor_does_making_each_of_them_longer)
{
    SAME_BYTES(move_tiny_records, "record");
    CHECK(strcmp(report_driver("ours.nc"), "gds") == 0);
}

/* Which files are accelerated */

TEST(the_flag_on_an_open_is_enough)
{
    unsetenv("NCGDS_VFD");
    int ncid = model_create("a.nc", NC_CLOBBER);
    OK(model_put_record(ncid, 0));
    OK(nc_close(ncid));
    CHECK_EQ(report_bytes("a.nc", NULL, "written", "host"), 0);

    ncid = model_open("a.nc", NC_WRITE | NC_HDF5GDS);
    OK(model_put_record(ncid, 1));
    model_check_records(ncid, 2);
    OK(nc_close(ncid));
    CHECK_EQ(report_bytes("a.nc", NULL, "written", "host"), 2 * FIELD_BYTES);
    CHECK_EQ(report_bytes("a.nc", NULL, "read", "host"), 4 * FIELD_BYTES);
    CHECK(stock_reads_model("a.nc", 2));
}

/* Pieces */

/* The records of the field are half a value further apart than it is long. */
STEP(put_doubles_between_floats)
{
    enum { RECORDS = 5, WIDTH = 20000 };
    static double values[RECORDS * WIDTH];
    int ncid, dims[2], time, field;
    for (size_t i = 0; i < LENGTH(values); i++)
        values[i] = i;
    OK(nc_create(own_file(), NC_64BIT_OFFSET, &ncid));
    OK(nc_def_dim(ncid, "time", NC_UNLIMITED, &dims[0]));
    OK(nc_def_dim(ncid, "x", WIDTH, &dims[1]));
    OK(nc_def_var(ncid, "time", NC_FLOAT, 1, dims, &time));
    OK(nc_def_var(ncid, "field", NC_DOUBLE, 2, dims, &field));
    OK(nc_enddef(ncid));
    OK(nc_put_vara_double(ncid, time, SIZES(0), SIZES(RECORDS), values));
    OK(nc_put_vara_double(ncid, field, SIZES(0, 0), SIZES(RECORDS, WIDTH), values));
    OK(nc_close(ncid));
}

TEST(a_gap_that_is_shorter_than_a_value_parts_two_records)
{
    SAME_BYTES(put_doubles_between_floats, "");
    CHECK(report_bytes("ours.nc", "/field", "written", "host") > 0);
}
