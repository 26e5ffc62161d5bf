/* NCGDS_COMPRESS: the format that a file gets, and how its variables are stored. */
#include "model.h"

#include <netcdf_filter.h>
#include <unistd.h>

static int format_of(int ncid)
{
    int format;
    OK(nc_inq_format(ncid, &format));
    return format;
}

/* The level of deflate, or 0. */
static int level_of(int ncid, int varid)
{
    int shuffle, deflate, level;
    OK(nc_inq_var_deflate(ncid, varid, &shuffle, &deflate, &level));
    return deflate ? level : 0;
}

static void check_chunks(int ncid, int varid, const size_t *expected)
{
    int storage, rank;
    size_t chunks[4];
    OK(nc_inq_varndims(ncid, varid, &rank));
    OK(nc_inq_var_chunking(ncid, varid, &storage, chunks));
    CHECK_EQ(storage, NC_CHUNKED);
    for (int axis = 0; axis < rank; axis++)
        CHECK_EQ(chunks[axis], expected[axis]);
}

/* Formats */

/* `arg` is the format that "a.nc" must have, and the level of its numeric variables. */
STEP(find_format_and_level)
{
    int ncid = model_open("a.nc", NC_NOWRITE), format, level;
    CHECK_EQ(sscanf(arg, "%d %d", &format, &level), 2);
    CHECK_EQ(format_of(ncid), format);
    bool is_hdf5 = format == NC_FORMAT_NETCDF4 || format == NC_FORMAT_NETCDF4_CLASSIC;
    for (int varid = OROGRAPHY; varid <= HUS && is_hdf5; varid++)
        CHECK_EQ(level_of(ncid, varid), level);
    model_check_records(ncid, model_records(ncid));
    CHECK(model_records(ncid) > 0);
}

static void becomes(int mode, int format, int level)
{
    unlink("report.jsonl");
    int ncid = model_create("a.nc", mode);
    CHECK_EQ(format_of(ncid), format);
    OK(model_put_record(ncid, 0));
    OK(nc_close(ncid));
    CHECK_EQ(report_pipeline("a.nc", "/ta", "written"), mode & NC_SHARE ? 0 : FIELD_BYTES);
    WITHOUT_SHIM(find_format_and_level, text("%d %d", format, level));
}

TEST(each_format_becomes_its_netcdf4_counterpart)
{
    setenv("NCGDS_COMPRESS", "*", 1);
    becomes(NC_CLOBBER, NC_FORMAT_NETCDF4_CLASSIC, 1);
    becomes(NC_64BIT_OFFSET, NC_FORMAT_NETCDF4_CLASSIC, 1);
    becomes(NC_64BIT_DATA, NC_FORMAT_NETCDF4, 1);
    becomes(NC_NETCDF4, NC_FORMAT_NETCDF4, 1);
    becomes(NC_NETCDF4 | NC_CLASSIC_MODEL, NC_FORMAT_NETCDF4_CLASSIC, 1);
}

TEST(the_default_format_counts_as_asked_for)
{
    setenv("NCGDS_COMPRESS", "b.nc=deflate9,a.nc=deflate4,*", 1);
    const int formats[][2] = {{NC_FORMAT_64BIT_OFFSET, NC_FORMAT_NETCDF4_CLASSIC},
                              {NC_FORMAT_CDF5, NC_FORMAT_NETCDF4},
                              {NC_FORMAT_NETCDF4, NC_FORMAT_NETCDF4},
                              {NC_FORMAT_NETCDF4_CLASSIC, NC_FORMAT_NETCDF4_CLASSIC}};
    for (size_t i = 0, before = NC_FORMAT_CLASSIC; i < LENGTH(formats); before = formats[i++][0]) {
        int old;
        OK(nc_set_default_format(formats[i][0], &old));
        CHECK_EQ(old, before);
        becomes(NC_CLOBBER, formats[i][1], 4);
    }
}

TEST(a_file_that_no_pattern_names_stays_classic)
{
    setenv("NCGDS_COMPRESS", "history_*", 1);
    becomes(NC_64BIT_OFFSET, NC_FORMAT_64BIT_OFFSET, 0);
    CHECK(report_pipeline("a.nc", "/ta", "written") > 0);
}

TEST(a_file_with_nc_share_stays_classic)
{
    setenv("NCGDS_COMPRESS", "*", 1);
    becomes(NC_SHARE, NC_FORMAT_CLASSIC, 0);
    CHECK(report_has_note("a.nc", "/ta", "NC_SHARE"));
}

/* `arg` is the mode. */
STEP(write_one_record)
{
    int ncid = model_create("a.nc", atoi(arg));
    OK(model_put_record(ncid, 0));
    OK(nc_close(ncid));
}

static int define_another(int ncid)
{
    int varid;
    OK(nc_redef(ncid));
    OK(nc_def_var(ncid, "ua", NC_FLOAT, 2, (int[]){0, 1}, &varid));
    OK(nc_enddef(ncid));
    OK(model_put(ncid, varid, 0));
    return varid;
}

TEST(an_existing_file_keeps_its_format)
{
    setenv("NCGDS_COMPRESS", "*", 1);
    const int formats[][2] = {{NC_64BIT_OFFSET, NC_FORMAT_64BIT_OFFSET},
                              {NC_NETCDF4, NC_FORMAT_NETCDF4}};
    for (size_t i = 0; i < LENGTH(formats); i++) {
        int ncid;
        WITHOUT_SHIM(write_one_record, text("%d", formats[i][0]));
        RETURNS(nc_create("a.nc", NC_NOCLOBBER, &ncid), NC_EEXIST);
        ncid = model_open("a.nc", NC_WRITE);
        define_another(ncid);
        OK(model_put_record(ncid, 1));
        OK(nc_close(ncid));
        WITHOUT_SHIM(find_format_and_level, text("%d 0", formats[i][1]));
    }
}

TEST(a_new_variable_of_a_reopened_file_gets_the_codec)
{
    setenv("NCGDS_COMPRESS", "*=deflate2", 1);
    becomes(NC_CLOBBER, NC_FORMAT_NETCDF4_CLASSIC, 2);
    int ncid = model_open("a.nc", NC_WRITE), varid = define_another(ncid);
    OK(nc_close(ncid));
    ncid = model_open("a.nc", NC_NOWRITE);
    CHECK_EQ(level_of(ncid, varid), 2);
    check_chunks(ncid, varid, SIZES(1, WIDTH));
    CHECK_VALUES(ncid, varid, 0);
}

/* Variables */

static int define(int ncid, const char *name, nc_type type, int rank, const int *dims)
{
    int varid;
    OK(nc_def_var(ncid, name, type, rank, dims, &varid));
    return varid;
}

static int reopen(int ncid)
{
    OK(nc_close(ncid));
    return model_open("a.nc", NC_NOWRITE);
}

TEST(chunks_are_planes_of_one_record_or_many_tiny_records)
{
    setenv("NCGDS_COMPRESS", "*", 1);
    int ncid, dims[4];
    const size_t lengths[] = {NC_UNLIMITED, 60, 720, 1440};
    OK(nc_create("a.nc", NC_64BIT_OFFSET, &ncid));
    for (int i = 0; i < 4; i++)
        OK(nc_def_dim(ncid, text("d%d", i), lengths[i], &dims[i]));
    int volume = define(ncid, "volume", NC_FLOAT, 4, dims);
    int wide = define(ncid, "wide", NC_DOUBLE, 2, dims + 2);
    int time = define(ncid, "d0", NC_DOUBLE, 1, dims);
    int scalar = define(ncid, "scalar", NC_INT, 0, NULL);
    int words = define(ncid, "words", NC_CHAR, 2, dims);
    OK(nc_enddef(ncid));
    ncid = reopen(ncid);
    check_chunks(ncid, volume, SIZES(1, 1, 720, 1440));
    check_chunks(ncid, wide, SIZES(360, 1440));
    check_chunks(ncid, time, SIZES(1024));
    int shuffle;
    OK(nc_inq_var_deflate(ncid, volume, &shuffle, NULL, NULL));
    CHECK(shuffle && level_of(ncid, volume) == 1 && level_of(ncid, time) == 1);
    CHECK(level_of(ncid, scalar) == 0 && level_of(ncid, words) == 0);
}

TEST(what_the_program_chooses_wins)
{
    setenv("NCGDS_COMPRESS", "*", 1);
    int ncid = model_define("a.nc", NC_NETCDF4), storage;
    int strings = define(ncid, "names", NC_STRING, 1, (int[]){0});
    OK(nc_def_var_chunking(ncid, TA, NC_CHUNKED, SIZES(2, 777)));
    OK(nc_def_var_deflate(ncid, HUS, false, true, 7));
    OK(nc_def_var_chunking(ncid, LAND, NC_CONTIGUOUS, NULL));
    OK(nc_enddef(ncid));
    OK(model_put_record(ncid, 0));
    ncid = reopen(ncid);
    check_chunks(ncid, TA, SIZES(2, 777));
    CHECK_EQ(level_of(ncid, TA), 1);
    int shuffle;
    OK(nc_inq_var_deflate(ncid, HUS, &shuffle, NULL, NULL));
    CHECK(!shuffle && level_of(ncid, HUS) == 7);
    OK(nc_inq_var_chunking(ncid, LAND, &storage, NULL));
    CHECK(storage == NC_CONTIGUOUS && level_of(ncid, LAND) == 0);
    CHECK(level_of(ncid, OROGRAPHY) == 1 && level_of(ncid, strings) == 0);
    CHECK(stock_reads_model("a.nc", 1));
}

TEST(variables_in_groups_get_the_codec)
{
    setenv("NCGDS_COMPRESS", "*", 1);
    int ncid = model_define("a.nc", NC_NETCDF4), outer, inner;
    OK(nc_def_grp(ncid, "outer", &outer));
    define(outer, "early", NC_FLOAT, 1, (int[]){1});
    OK(model_put(outer, 0, 0));
    OK(nc_def_grp(outer, "inner", &inner));
    define(inner, "late", NC_FLOAT, 1, (int[]){1});
    OK(model_put(inner, 0, 0));
    ncid = reopen(ncid);
    OK(nc_inq_grp_full_ncid(ncid, "/outer", &outer));
    OK(nc_inq_grp_full_ncid(ncid, "/outer/inner", &inner));
    CHECK(level_of(ncid, TA) == 1 && level_of(outer, 0) == 1 && level_of(inner, 0) == 1);
    CHECK_VALUES(outer, 0, 0);
    CHECK_VALUES(inner, 0, 0);
}

/* Leaving define mode without nc_enddef */

/* `arg` is the mode, and the way out. */
STEP(leave_define_mode)
{
    int ncid = model_define("a.nc", atoi(arg));
    float value;
    if (strstr(arg, "put"))
        OK(model_put(ncid, LAND, 0));
    else if (strstr(arg, "get"))
        OK(nc_get_var1_float(ncid, LAND, SIZES(0), &value));
    else if (strstr(arg, "sync"))
        OK(nc_sync(ncid));
    else if (strstr(arg, "padding"))
        OK(nc__enddef(ncid, 1000, 4, 0, 4));
    if (!strstr(arg, "exit"))
        OK(nc_close(ncid));
}

TEST(every_way_out_of_define_mode_gives_the_codec)
{
    setenv("NCGDS_COMPRESS", "*", 1);
    const char *ways[] = {"close", "padding", "put", "get", "sync", "exit", "put and exit"};
    for (size_t i = 0; i < LENGTH(ways) + 2; i++) {
        /* A classic file has only the first two. */
        int mode = i < LENGTH(ways) ? NC_NETCDF4 : NC_CLOBBER;
        const char *way = text("%d %s", mode, ways[i % LENGTH(ways)]);
        printf("%s\n", way);
        WITH_SHIM(leave_define_mode, way);
        int ncid = model_open("a.nc", NC_NOWRITE);
        CHECK(level_of(ncid, LAND) == 1 && level_of(ncid, TA) == 1);
        OK(nc_close(ncid));
    }
}

/* zstd */

STEP(find_zstd)
{
    int ncid = model_open("a.nc", NC_NOWRITE);
    unsigned level;
    OK(nc_inq_var_filter_info(ncid, TA, H5Z_FILTER_ZSTD, &(size_t){1}, &level));
    CHECK(level == 5 && level_of(ncid, TA) == 0);
    model_check_records(ncid, 1);
}

/* It succeeds if this libnetcdf can write zstd. */
STEP(try_zstd)
{
    int ncid = model_define("trial.nc", NC_NETCDF4);
    exit(nc_inq_filter_avail(ncid, H5Z_FILTER_ZSTD) != NC_NOERR);
}

TEST(zstd_is_used_if_libnetcdf_has_it_and_else_the_create_fails)
{
    setenv("NCGDS_COMPRESS", "*=zstd5", 1);
    (void)try_zstd;
    if (run_step(STOCK, "try_zstd", "") == 0) {
        write_one_record("0");
        CHECK_EQ(report_pipeline("a.nc", "/ta", "written"), FIELD_BYTES);
        WITHOUT_SHIM(find_zstd, "");
        return;
    }
    int ncid;
    WITHOUT_SHIM(write_one_record, "0");
    capture_stderr();
    int status = nc_create("a.nc", NC_CLOBBER, &ncid);
    const char *said = captured_stderr();
    RETURNS(status, NC_ENOFILTER);
    CHECK(strstr(said, "zstd") && strstr(said, "NCGDS_COMPRESS") && strchr(said, '\n')[1] == '\0');
    CHECK(stock_reads_model("a.nc", 1));
}
