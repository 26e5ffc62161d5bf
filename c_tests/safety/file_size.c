/* A file is at most 5% larger than stock's, and the scratch space that syncs use past its end is
 * kept between them, but never shows. */
#include "support.h"

#include <stdatomic.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static atomic_int resizes;

int ftruncate64(int fd, off64_t size)
{
    resizes++;
    return syscall(SYS_ftruncate, fd, size);
}
int ftruncate(int, off_t) __attribute__((alias("ftruncate64")));

static const float zeros[1 << 14];

static long long size_of(const char *path)
{
    struct stat file;
    CHECK_EQ(stat(path, &file), 0);
    return file.st_size;
}

/* Each variable is defined and then put, as xarray does. */
STEP(define_and_put)
{
    int variables, length, chunked, ncid, dimid, varid;
    CHECK_EQ(sscanf(arg, "%d %d %d", &variables, &length, &chunked), 3);
    OK(nc_create(shim_is_loaded() ? "ours.nc" : "stock.nc", NC_NETCDF4 | gds_flag(), &ncid));
    OK(nc_def_dim(ncid, "x", length, &dimid));
    for (int i = 0; i < variables; i++) {
        OK(nc_def_var(ncid, text("v%d", i), NC_FLOAT, 1, &dimid, &varid));
        if (chunked)
            OK(nc_def_var_chunking(ncid, varid, NC_CHUNKED, SIZES(length)));
        OK(nc_put_att_text(ncid, varid, "units", 1, "K"));
        OK(nc_put_var_float(ncid, varid, zeros));
    }
    OK(nc_close(ncid));
}

static void compare(int variables, int length, bool chunked)
{
    const char *arg = text("%d %d %d", variables, length, chunked);
    WITHOUT_SHIM(define_and_put, arg);
    WITH_SHIM(define_and_put, arg);
    printf("%s: %lld bytes, and stock %lld\n", arg, size_of("ours.nc"), size_of("stock.nc"));
    CHECK(report_pipeline("ours.nc", "/v0", "written") > 0);
    CHECK(size_of("ours.nc") <= 1.05 * size_of("stock.nc"));
}

TEST(many_variables_that_are_put_as_they_are_defined_take_no_more_room_than_stocks)
{
    compare(500, 100, false);
}

TEST(small_files_take_no_more_room_than_stocks)
{
    for (int variables = 1; variables <= 9; variables += 2) {
        compare(variables, 1, variables % 3);
        compare(variables, 300, variables % 3 == 0);
    }
}

/* Its variable has 256 checksummed chunks of 64 KiB. */
static int create_with_chunks(void)
{
    int ncid, dimids[2], varid;
    OK(nc_create("a.nc", GDS, &ncid));
    OK(nc_def_dim(ncid, "y", 256, &dimids[0]));
    OK(nc_def_dim(ncid, "x", 1 << 14, &dimids[1]));
    OK(nc_def_var(ncid, "v", NC_FLOAT, 2, dimids, &varid));
    OK(nc_def_var_chunking(ncid, varid, NC_CHUNKED, SIZES(1, 1 << 14)));
    OK(nc_def_var_fletcher32(ncid, varid, 1));
    return ncid;
}

static void put_rows(int ncid, size_t rows, float value)
{
    static float values[1 << 14];
    for (size_t x = 0; x < 1 << 14; x++)
        values[x] = value;
    for (size_t row = 0; row < rows; row++)
        OK(nc_put_vara_float(ncid, 0, SIZES(row, 0), SIZES(1, 1 << 14), values));
    OK(nc_sync(ncid));
}

TEST(syncs_use_the_same_scratch_space_and_the_close_cuts_it_off)
{
    int ncid = create_with_chunks();
    put_rows(ncid, 256, 1);
    long long size = size_of("a.nc");
    resizes = 0;
    for (int round = 0; round < 20; round++)
        put_rows(ncid, 4, round);
    CHECK(resizes <= 2);
    put_rows(ncid, 256, 2);
    CHECK(size_of("a.nc") <= 1.05 * size);
    OK(nc_close(ncid));
    CHECK(size_of("a.nc") <= size + (1 << 17));
    CHECK(report_pipeline("a.nc", "/v", "written") > 0);
}

TEST(a_file_that_grows_over_its_scratch_space_has_zeros_where_nothing_was_put)
{
    enum { LENGTH = 1 << 20 };
    int ncid = create_with_chunks(), dimid, varid;
    put_rows(ncid, 256, 1);
    put_rows(ncid, 4, 2);
    OK(nc_def_dim(ncid, "long", LENGTH, &dimid));
    OK(nc_def_var(ncid, "unfilled", NC_FLOAT, 1, &dimid, &varid));
    OK(nc_def_var_fill(ncid, varid, NC_NOFILL, NULL));
    OK(nc_put_var1_float(ncid, varid, SIZES(0), zeros));
    OK(nc_close(ncid));
    CHECK(report_pipeline("a.nc", "/unfilled", "written") > 0);

    float *values = calloc(LENGTH, sizeof *values);
    OK(nc_open("a.nc", 0, &ncid));
    OK(nc_get_var_float(ncid, varid, values));
    OK(nc_close(ncid));
    for (size_t i = 0; i < LENGTH; i++)
        CHECK(values[i] == 0);
    free(values);
}

enum { UNFILLED = 100000 };

static int define_unfilled(int ncid)
{
    int dimid, varid;
    OK(nc_def_dim(ncid, "many", UNFILLED, &dimid));
    OK(nc_def_var(ncid, "unfilled", NC_INT, 1, &dimid, &varid));
    OK(nc_def_var_fill(ncid, varid, NC_NOFILL, NULL));
    return varid;
}

STEP(find_one_value_and_zeros)
{
    static int values[UNFILLED], expected[UNFILLED] = {1};
    int ncid, varid;
    OK(nc_open(arg, NC_NOWRITE, &ncid));
    OK(nc_inq_varid(ncid, "unfilled", &varid));
    OK(nc_get_var_int(ncid, varid, values));
    CHECK_BYTES(values, expected, sizeof values);
}

static void put_one_value_and_check(const char *path, int ncid, int varid)
{
    OK(nc_put_var1_int(ncid, varid, SIZES(0), &(int){1}));
    OK(nc_close(ncid));
    CHECK(report_pipeline(path, "/unfilled", "written") > 0);
    WITHOUT_SHIM(find_one_value_and_zeros, path);
}

TEST(values_that_were_never_put_do_not_show_deleted_attributes)
{
    char words[3000];
    memset(words, 'A', sizeof words);
    int ncid, last;
    OK(nc_create("a.nc", GDS, &ncid));
    int varid = define_unfilled(ncid);
    OK(nc_sync(ncid));
    for (int i = 0; i < 300; i++)
        OK(nc_put_att_text(ncid, NC_GLOBAL, text("a%d", i), sizeof words, words));
    OK(nc_sync(ncid));
    /* These keep the hole from being the end of the file. */
    for (int i = 0; i < 6; i++)
        OK(nc_def_var(ncid, text("w%d", i), NC_INT, 0, NULL, &last));
    OK(nc_put_att_text(ncid, last, "z", sizeof words, words));
    OK(nc_put_var_int(ncid, last, &(int){1}));
    OK(nc_sync(ncid));
    for (int i = 0; i < 300; i++)
        OK(nc_del_att(ncid, NC_GLOBAL, text("a%d", i)));
    OK(nc_sync(ncid));
    put_one_value_and_check("a.nc", ncid, varid);
}

STEP(rewrite_and_never_close)
{
    struct series series = series_create(arg, GDS, (struct layout){4000, .deflate = 1});
    define_unfilled(series.ncid);
    for (int i = 0; i < 3; i++) {
        OK(series_put(series, 0));
        OK(nc_sync(series.ncid));
    }
    _Exit(0);
}

TEST(nor_the_scratch_space_of_a_writer_that_was_killed)
{
    WITH_SHIM(rewrite_and_never_close, "a.nc");
    int ncid, varid;
    OK(nc_open("a.nc", NC_WRITE | NC_HDF5GDS, &ncid));
    OK(nc_inq_varid(ncid, "unfilled", &varid));
    put_one_value_and_check("a.nc", ncid, varid);
}
