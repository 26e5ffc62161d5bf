/* The record variable that most tests write. */
#include "support.h"

/* Partly predictable, so that compressed chunks are neither tiny nor all of one size. */
float series_value(size_t record, size_t x)
{
    return record * 100 + x % 50 + (uint32_t)((x + record * 7919) * 2654435761u) % 4093 / 4096.0f;
}

int gds_flag(void)
{
    return shim_is_loaded() ? NC_HDF5GDS : 0;
}

struct series series_define(int ncid, const char *name, struct layout layout)
{
    struct series series = {.ncid = ncid, .width = layout.width};
    int dimids[2];
    int format;
    if (nc_inq_dimid(ncid, "time", &dimids[0]) != NC_NOERR)
        OK(nc_def_dim(ncid, "time", NC_UNLIMITED, &dimids[0]));
    if (nc_inq_dimid(ncid, "x", &dimids[1]) != NC_NOERR)
        OK(nc_def_dim(ncid, "x", layout.width, &dimids[1]));
    OK(nc_def_var(ncid, name, NC_FLOAT, 2, dimids, &series.varid));
    OK(nc_inq_format(ncid, &format));
    if (format == NC_FORMAT_NETCDF4 || format == NC_FORMAT_NETCDF4_CLASSIC)
        OK(nc_def_var_chunking(ncid, series.varid, NC_CHUNKED,
                               SIZES(layout.chunk_records ? layout.chunk_records : 1,
                                     layout.chunk_width ? layout.chunk_width : layout.width)));
    if (layout.deflate)
        OK(nc_def_var_deflate(ncid, series.varid, 1, 1, layout.deflate));
    return series;
}

struct series series_create(const char *path, int mode, struct layout layout)
{
    int ncid;
    OK(nc_create(path, mode, &ncid));
    struct series series = series_define(ncid, "ta", layout);
    OK(nc_enddef(ncid));
    return series;
}

struct series series_open(const char *path, int mode)
{
    struct series series;
    int dimid;
    OK(nc_open(path, mode, &series.ncid));
    OK(nc_inq_varid(series.ncid, "ta", &series.varid));
    OK(nc_inq_dimid(series.ncid, "x", &dimid));
    OK(nc_inq_dimlen(series.ncid, dimid, &series.width));
    return series;
}

int series_put(struct series series, size_t record)
{
    size_t size = series.width * sizeof(float);
    float *values = malloc(size);
    for (size_t x = 0; x < series.width; x++)
        values[x] = series_value(record, x);
    float *buffer = buffer_from(values, size);
    int status = nc_put_vara_float(series.ncid, series.varid, SIZES(record, 0),
                                   SIZES(1, series.width), buffer);
    buffer_free(buffer);
    free(values);
    return status;
}

bool series_has(struct series series, size_t record)
{
    size_t size = series.width * sizeof(float);
    float *values = calloc(1, size);
    float *buffer = buffer_from(values, size);
    bool right = nc_get_vara_float(series.ncid, series.varid, SIZES(record, 0),
                                   SIZES(1, series.width), buffer) == NC_NOERR;
    buffer_read(values, buffer, size);
    for (size_t x = 0; x < series.width && right; x++)
        right = values[x] == series_value(record, x);
    buffer_free(buffer);
    free(values);
    return right;
}

STEP(read_series)
{
    char *path;
    size_t records = strtoul(arg, &path, 10);
    struct series series = series_open(path + 1, NC_NOWRITE);
    int dimid;
    size_t length;
    OK(nc_inq_dimid(series.ncid, "time", &dimid));
    OK(nc_inq_dimlen(series.ncid, dimid, &length));
    CHECK_EQ(length, records);
    for (size_t record = 0; record < records; record++)
        if (!series_has(series, record))
            FAIL("record %zu of %s is wrong", record, path + 1);
    OK(nc_close(series.ncid));
}

bool stock_reads_series(const char *path, size_t records)
{
    return run_step(STOCK, "read_series", text("%zu:%s", records, path)) == 0;
}

STEP(read_first_records)
{
    char *path;
    size_t records = strtoul(arg, &path, 10);
    struct series series = series_open(path + 1, NC_NOWRITE);
    for (size_t record = 0; record < records; record++)
        if (!series_has(series, record))
            FAIL("record %zu of %s is wrong", record, path + 1);
    OK(nc_close(series.ncid));
}

bool stock_reads_first_records(const char *path, size_t records)
{
    return run_step(STOCK, "read_first_records", text("%zu:%s", records, path)) == 0;
}
