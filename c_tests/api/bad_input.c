/* Bad input gets a status, never a crash, and the file stays valid. The random sequences compare
 * many more bad starts, counts and strides with stock. */
#include "misuse.h"

static void bad_arguments(int ncid, int varid, float *record)
{
    const size_t *origin = SIZES(0, 0);
    const size_t *one = SIZES(1, 1);
    RETURNS(nc_put_vara_float(ncid + (9 << 16), varid, origin, one, record), NC_EBADID);
    RETURNS(nc_get_vara_float(-1, varid, origin, one, record), NC_EBADID);
    RETURNS(nc_put_vara_float(ncid, varid + 1, origin, one, record), NC_ENOTVAR);
    RETURNS(nc_get_vara_float(ncid, -7, origin, one, record), NC_ENOTVAR);
    RETURNS(nc_put_vara_float(ncid, varid, SIZES(0, WIDTH + 1), one, record), NC_EINVALCOORDS);
    int format;
    OK(nc_inq_format(ncid, &format));
    int past_the_records = format == NC_FORMAT_NETCDF4 ? NC_EINVALCOORDS : NC_EEDGE;
    RETURNS(nc_get_vara_float(ncid, varid, SIZES(2, 0), one, record), past_the_records);
    RETURNS(nc_put_vara_float(ncid, varid, NULL, one, record), NC_EINVALCOORDS);
    RETURNS(nc_put_vara_float(ncid, varid, SIZES(5, 1), SIZES(1, WIDTH), record), NC_EEDGE);
    RETURNS(nc_get_vara_float(ncid, varid, origin, SIZES(2, 1), record), NC_EEDGE);
    RETURNS(nc_put_vars_float(ncid, varid, origin, one, STRIDES(1, 0), record), NC_ESTRIDE);
    RETURNS(nc_get_vars_float(ncid, varid, origin, one, STRIDES(-1, 1), record), NC_ESTRIDE);
    RETURNS(nc_put_vara_text(ncid, varid, origin, one, (char *)record), NC_ECHAR);
    RETURNS(nc_get_vara_text(ncid, varid, origin, SIZES(0, 0), (char *)record), NC_ECHAR);
}

TEST(bad_ids_starts_counts_strides_and_types_get_stocks_status)
{
    on_every_route(bad_arguments);
}

TEST(a_null_buffer_is_invalid_unless_the_call_is_empty)
{
    struct series series = series_create("a.nc", GDS, (struct layout){WIDTH, .deflate = 1});
    OK(series_put(series, 0));
    int ncid = series.ncid;
    int varid = series.varid;
    RETURNS(nc_put_vara_float(ncid, varid, SIZES(4, 0), SIZES(1, WIDTH), NULL), NC_EINVAL);
    RETURNS(nc_get_vara_double(ncid, varid, SIZES(0, 0), SIZES(1, WIDTH), NULL), NC_EINVAL);
    RETURNS(nc_put_var1(ncid, varid, SIZES(0, 0), NULL), NC_EINVAL);
    RETURNS(nc_get_var(ncid, varid, NULL), NC_EINVAL);
    OK(nc_put_vara_float(ncid, varid, SIZES(0, 0), SIZES(0, WIDTH), NULL));
    OK(nc_get_vara_float(ncid, varid, SIZES(0, 0), SIZES(1, 0), NULL));
    OK(nc_close(series.ncid));
    CHECK(stock_reads_series("a.nc", 1));
}

/* Each of these wraps around to a small number in 64 bits. */
static void overflowing_arguments(int ncid, int varid, float *record)
{
    const size_t big = (size_t)1 << 62;
    const struct {
        size_t start[2], count[2];
        ptrdiff_t stride[2];
    } calls[] = {
        {{0, SIZE_MAX}, {1, 2}, {1, 1}},      {{0, 2}, {1, SIZE_MAX}, {1, 1}},
        {{0, 0}, {1, big + 1}, {1, 4}},       {{0, 0}, {1, 5}, {1, big}},
        {{0, 1}, {1, 3}, {1, PTRDIFF_MAX}},   {{SIZE_MAX, 0}, {2, 1}, {1, 1}},
        {{2, 0}, {SIZE_MAX, 1}, {1, 1}},      {{0, 0}, {big, 4}, {1, 1}},
        {{0, 0}, {big + 1, 1}, {4, 1}},       {{0, 0}, {5, 1}, {big, 1}},
    };
    for (size_t i = 0; i < LENGTH(calls); i++) {
        const size_t *start = calls[i].start;
        const size_t *count = calls[i].count;
        if (nc_get_vars_float(ncid, varid, start, count, calls[i].stride, record) == NC_NOERR)
            FAIL("get %zu succeeded", i);
        if (nc_put_vars_float(ncid, varid, start, count, calls[i].stride, record) == NC_NOERR)
            FAIL("put %zu succeeded", i);
    }
}

TEST(index_arithmetic_does_not_overflow)
{
    on_every_route(overflowing_arguments);
}

TEST(a_put_on_a_read_only_file_fails_as_in_stock)
{
    struct series series = series_create("a.nc", GDS, (struct layout){WIDTH, .deflate = 1});
    OK(series_put(series, 0));
    OK(nc_close(series.ncid));
    series = series_open("a.nc", NC_NOWRITE | NC_HDF5GDS);
    float *record = buffer_from((float[WIDTH]){0}, RECORD_BYTES);
    CHECK(series_has(series, 0));
    int ncid = series.ncid;
    int varid = series.varid;
    RETURNS(nc_put_vara_float(ncid, varid, SIZES(0, 0), SIZES(1, WIDTH), record), NC_EHDFERR);
    RETURNS(nc_put_var1_float(ncid, varid, SIZES(0, 0), record), NC_EHDFERR);
    CHECK(series_has(series, 0));
    OK(nc_close(series.ncid));
    RETURNS(nc_get_var1_float(series.ncid, series.varid, SIZES(0, 0), record), NC_EBADID);
    RETURNS(nc_sync(series.ncid), NC_EBADID);
    RETURNS(nc_close(series.ncid), NC_EBADID);
    buffer_free(record);
}

STEP(save_open_statuses)
{
    int flag = gds_flag();
    int ncid;
    write_file("text.nc", "This is not a netCDF file.", 26);
    write_file("stub.nc", "\211HDF\r\n\032\n and nothing more", 25);
    int statuses[] = {
        nc_open("missing.nc", flag, &ncid),
        nc_open("text.nc", flag, &ncid),
        nc_open("stub.nc", flag, &ncid),
        nc_open(".", flag, &ncid),
        nc_open(NULL, flag, &ncid),
        nc_create(NULL, NC_NETCDF4 | flag, &ncid),
        nc_create("missing/a.nc", NC_NETCDF4 | flag, &ncid),
        nc_create("text.nc", NC_NETCDF4 | NC_NOCLOBBER | flag, &ncid),
    };
    FILE *file = fopen(arg, "w");
    for (size_t i = 0; i < LENGTH(statuses); i++) {
        CHECK(statuses[i] != NC_NOERR);
        fprintf(file, "%d ", statuses[i]);
    }
    fclose(file);
}

TEST(bad_paths_get_stocks_status)
{
    WITHOUT_SHIM(save_open_statuses, "stock");
    WITH_SHIM(save_open_statuses, "ours");
    char *stock = read_file("stock", NULL);
    char *ours = read_file("ours", NULL);
    if (strcmp(stock, ours) != 0)
        FAIL("%s with stock, but %s", stock, ours);
    free(stock);
    free(ours);
}

TEST(a_bad_setting_fails_with_one_line_that_names_it)
{
    const char *settings[][2] = {
        {"NCGDS_THREADS", "many"}, {"NCGDS_THREADS", "0"},    {"NCGDS_MEMORY", "-1"},
        {"NCGDS_MEMORY", "12Q"},   {"NCGDS_CUFILE", "maybe"},
    };
    int ncid;
    OK(nc_close(series_create("a.nc", GDS, (struct layout){.width = 4}).ncid));
    for (size_t i = 0; i < 2 * LENGTH(settings); i++) {
        const char *name = settings[i / 2][0];
        const char *value = settings[i / 2][1];
        setenv(name, value, 1);
        capture_stderr();
        int status = i % 2 ? nc_open("a.nc", NC_HDF5GDS, &ncid) : nc_create("a.nc", GDS, &ncid);
        const char *message = captured_stderr();
        unsetenv(name);
        RETURNS(status, NC_EINVAL);
        if (!strstr(message, name) || !strstr(message, value) || strchr(message, '\n')[1])
            FAIL("for %s=%s the message is: %s", name, value, message);
    }
    CHECK(stock_reads_series("a.nc", 0));
}
