/* A format registered with nc_def_user_format keeps working beside us. ParallelIO uses slot 0, and
 * from netCDF 4.10 on, slot 7 has the same mode bit as NC_HDF5GDS. */
#include "support.h"

#include <netcdf_dispatch.h>

/* The toy format has one variable of four ints, in memory. */
static int stored[4];
static int opened;

#pragma GCC diagnostic ignored "-Wunused-parameter"

static int toy_open(const char *path, int mode, int pe, size_t *hint, void *parameters,
                    const NC_Dispatch *table, int ncid)
{
    opened++;
    return NC_NOERR;
}

static int toy_create(const char *path, int mode, size_t size, int pe, size_t *hint,
                      void *parameters, const NC_Dispatch *table, int ncid)
{
    write_file(path, "TOY format", 10);
    return toy_open(path, mode, pe, hint, parameters, table, ncid);
}

static int toy_close(int ncid, void *parameters)
{
    return NC_NOERR;
}

#define GIVE(pointer, value) ((pointer) ? (void)(*(pointer) = (value)) : (void)0)

static int toy_format(int ncid, int *format)
{
    GIVE(format, NC_FORMAT_CLASSIC);
    return NC_NOERR;
}

static int toy_model(int ncid, int *model, int *mode)
{
    GIVE(model, NC_FORMATX_UDF0);
    GIVE(mode, 0);
    return NC_NOERR;
}

static int toy_dimension(int ncid, int dimid, char *name, size_t *length)
{
    GIVE(name, '\0');
    GIVE(length, LENGTH(stored));
    return NC_NOERR;
}

static int toy_variable(int ncid, int varid, char *name, nc_type *type, int *rank, int *dimids,
                        int *attributes, int *shuffle, int *deflate, int *level, int *checksum,
                        int *contiguous, size_t *chunks, int *no_fill, void *fill, int *endian,
                        unsigned *filter, size_t *parameter_count, unsigned *parameters)
{
    if (name)
        strcpy(name, "v");
    GIVE(type, NC_INT);
    GIVE(rank, 1);
    GIVE(dimids, 0);
    return NC_NOERR;
}

static int toy_unlimited(int ncid, int *count, int *dimids)
{
    GIVE(count, 0);
    return NC_NOERR;
}

static int toy_put(int ncid, int varid, const size_t *start, const size_t *count,
                   const void *values, nc_type type)
{
    memcpy(stored + *start, values, *count * sizeof(int));
    return NC_NOERR;
}

static int toy_get(int ncid, int varid, const size_t *start, const size_t *count, void *values,
                   nc_type type)
{
    memcpy(values, stored + *start, *count * sizeof(int));
    return NC_NOERR;
}

static int toy_put_strided(int ncid, int varid, const size_t *start, const size_t *count,
                           const ptrdiff_t *stride, const void *values, nc_type type)
{
    return *stride == 1 ? toy_put(ncid, varid, start, count, values, type) : NC_ESTRIDE;
}

static int toy_get_strided(int ncid, int varid, const size_t *start, const size_t *count,
                           const ptrdiff_t *stride, void *values, nc_type type)
{
    return *stride == 1 ? toy_get(ncid, varid, start, count, values, type) : NC_ESTRIDE;
}

static int toy_group_name(int ncid, size_t *length, char *name)
{
    return NC_ENOTNC4;
}

static int toy_parent(int ncid, int *parent)
{
    return NC_ENOGRP;
}

static NC_Dispatch toy = {
    .model = NC_FORMATX_UDF0,
    .dispatch_version = NC_DISPATCH_VERSION,
    .create = toy_create,
    .open = toy_open,
    .close = toy_close,
    .inq_format = toy_format,
    .inq_format_extended = toy_model,
    .inq_dim = toy_dimension,
    .inq_var_all = toy_variable,
    .inq_unlimdims = toy_unlimited,
    .inq_grpname_full = toy_group_name,
    .inq_grp_parent = toy_parent,
    .put_vara = toy_put,
    .get_vara = toy_get,
    .put_vars = toy_put_strided,
    .get_vars = toy_get_strided,
};

static void use_both(int slot)
{
    OK(nc_def_user_format(slot, &toy, NULL));
    struct series series = series_create("ours.nc", GDS, (struct layout){100, .deflate = 1});
    OK(series_put(series, 0));

    int ncid;
    int values[] = {5, 6, 7, 8};
    int *buffer = buffer_from(values, sizeof values);
    OK(nc_create("toy.dat", slot, &ncid));
    OK(nc_put_vara_int(ncid, 0, SIZES(0), SIZES(4), buffer));
    OK(nc_close(ncid));
    CHECK_BYTES(stored, values, sizeof values);

    OK(nc_open("toy.dat", slot, &ncid));
    OK(nc_get_vara_int(ncid, 0, SIZES(2), SIZES(2), buffer));
    OK(nc_close(ncid));
    buffer_read(values, buffer, sizeof values);
    CHECK_BYTES(values, ((int[]){7, 8, 7, 8}), sizeof values);
    buffer_free(buffer);

    OK(nc_close(series.ncid));
    series = series_open("ours.nc", NC_HDF5GDS);
    CHECK(series_has(series, 0));
    OK(nc_close(series.ncid));
    CHECK_EQ(opened, 2);
    CHECK_EQ(report_pipeline("ours.nc", "/ta", "written"), 400);
    CHECK_EQ(report_pipeline("ours.nc", "/ta", "read"), 400);
    CHECK(stock_reads_series("ours.nc", 1));
}

TEST(slot_0_works_beside_us)
{
    use_both(NC_UDF0);
}

TEST(slot_0_is_not_opted_in)
{
    setenv("NCGDS_VFD", "gds", 1);
    use_both(NC_UDF0);
}

/* A format need only fill in what its users call, so we may call nothing else in its table. */

static int toy_sync(int ncid)
{
    return NC_NOERR;
}

static NC_Dispatch bare = {
    .model = NC_FORMATX_UDF0,
    .dispatch_version = NC_DISPATCH_VERSION,
    .open = toy_open,
    .close = toy_close,
};

/* Host memory only: a device buffer cannot be staged without the variable's rank. */
static void use_bare_format(int mode)
{
    int ncid;
    int values[] = {5, 6, 7, 8};
    OK(nc_open("toy.dat", mode, &ncid));
    OK(nc_close(ncid));

    bare.put_vara = toy_put;
    bare.get_vara = toy_get;
    bare.sync = toy_sync;
    OK(nc_open("toy.dat", mode | NC_WRITE, &ncid));
    OK(nc_put_vara_int(ncid, 0, SIZES(0), SIZES(4), values));
    OK(nc_put_var1_int(ncid, 0, SIZES(3), &(int){9}));
    OK(nc_sync(ncid));
    OK(nc_get_vara_int(ncid, 0, SIZES(2), SIZES(2), values));
    OK(nc_close(ncid));
    CHECK_BYTES(values, ((int[]){7, 9, 7, 8}), sizeof values);
    CHECK_EQ(opened, 2);
}

STEP(use_a_bare_format_by_mode)
{
    int ncid;
    OK(nc_create("toy.dat", NC_CLOBBER, &ncid));
    OK(nc_close(ncid));
    OK(nc_def_user_format(NC_UDF0, &bare, NULL));
    use_bare_format(NC_UDF0);

    bare.create = toy_create;
    OK(nc_create("new.dat", NC_UDF0, &ncid));
    OK(nc_put_vara_int(ncid, 0, SIZES(0), SIZES(1), &(int){1}));
    OK(nc_close(ncid));
    CHECK_EQ(stored[0], 1);
}

STEP(use_a_bare_format_by_magic_number)
{
    static const char header[64] = "TOY format";
    write_file("toy.dat", header, sizeof header);
    OK(nc_def_user_format(NC_UDF0, &bare, "TOY"));
    use_bare_format(NC_NOWRITE);
}

static void with_every_setting(const char *step)
{
    const char *report = text("%s", getenv("NCGDS_REPORT"));
    CHECK_EQ(run_step(STOCK, step, ""), 0);
    for (int opted_in = 0; opted_in < 2; opted_in++) {
        setenv("NCGDS_VFD", opted_in ? "gds" : "", 1);
        unsetenv("NCGDS_REPORT");
        CHECK_EQ(run_step(SHIM, step, ""), 0);
        setenv("NCGDS_REPORT", report, 1);
        CHECK_EQ(run_step(SHIM, step, ""), 0);
        CHECK(strcmp(report_driver("toy.dat"), "stock") == 0);
        CHECK_EQ(report_bytes("toy.dat", NULL, "written", "host"), 0);
    }
}

TEST(an_almost_empty_table_works_by_mode_bit)
{
    with_every_setting("use_a_bare_format_by_mode");
}

TEST(an_almost_empty_table_works_by_magic_number)
{
    with_every_setting("use_a_bare_format_by_magic_number");
}

#ifdef NC_UDF7
TEST(slot_7_shares_our_flag)
{
    CHECK_EQ(NC_UDF7, NC_HDF5GDS);
    use_both(NC_UDF7);
}
#endif
