#include "field.h"

/* Smooth, with noise in the low bits, and never the same in two nearby places. */
static float value_at(size_t index)
{
    return 200 + index % 100003 / 1024.0f + (uint32_t)(index * 2654435761u) % 13 / 32768.0f;
}

static size_t value_count(struct field field)
{
    return field.records * field.rows * field.columns;
}

size_t field_bytes(struct field field)
{
    return value_count(field) * (field.doubles ? sizeof(double) : sizeof(float));
}

void *field_values(struct field field)
{
    void *values = malloc(field_bytes(field));
    for (size_t i = 0; i < value_count(field); i++) {
        if (field.doubles)
            ((double *)values)[i] = value_at(i);
        else
            ((float *)values)[i] = value_at(i);
    }
    return values;
}

void *field_upload(struct field field, void *buffer)
{
    void *values = field_values(field);
    CU(cuMemcpy((CUdeviceptr)buffer, (CUdeviceptr)values, field_bytes(field)));
    CU(cuStreamSynchronize(CU_STREAM_LEGACY));
    free(values);
    return buffer;
}

void *field_on_device(struct field field)
{
    return field_upload(field, device_new(field_bytes(field)));
}

void field_erase(struct field field, void *buffer)
{
    CU(cuMemsetD8((CUdeviceptr)buffer, 0xff, field_bytes(field)));
    CU(cuStreamSynchronize(CU_STREAM_LEGACY));
}

static void check_values(struct field field, void *found)
{
    void *expected = field_values(field);
    CHECK_BYTES(found, expected, field_bytes(field));
    free(expected);
    free(found);
}

void field_check_buffer(struct field field, const void *buffer)
{
    void *found = malloc(field_bytes(field));
    CU(cuMemcpy((CUdeviceptr)found, (CUdeviceptr)buffer, field_bytes(field)));
    check_values(field, found);
}

int field_create(const char *path, struct field field)
{
    int ncid, dimids[3], varid;
    OK(nc_create(path, field.mode ? field.mode : NC_NETCDF4 | NC_HDF5GDS, &ncid));
    OK(nc_def_dim(ncid, "time", field.fixed ? field.records : NC_UNLIMITED, &dimids[0]));
    OK(nc_def_dim(ncid, "y", field.rows, &dimids[1]));
    OK(nc_def_dim(ncid, "x", field.columns, &dimids[2]));
    OK(nc_def_var(ncid, "ta", NC_FLOAT, 3, dimids, &varid));
    if (field.chunks[0])
        OK(nc_def_var_chunking(ncid, varid, NC_CHUNKED, field.chunks));
    if (field.no_fill)
        OK(nc_def_var_fill(ncid, varid, NC_NOFILL, NULL));
    if (field.compressed)
        OK(nc_def_var_deflate(ncid, varid, 1, 1, 1));
    OK(nc_enddef(ncid));
    return ncid;
}

int field_put(int ncid, struct field field, const void *buffer)
{
    int status = NC_NOERR;
    for (size_t record = 0; record < field.records && status == NC_NOERR; record++) {
        const void *at = (const char *)buffer + record * (field_bytes(field) / field.records);
        const size_t *start = SIZES(record, 0, 0), *count = SIZES(1, field.rows, field.columns);
        status = field.doubles ? nc_put_vara_double(ncid, 0, start, count, at)
                               : nc_put_vara_float(ncid, 0, start, count, at);
    }
    return status;
}

int field_get(int ncid, struct field field, void *buffer)
{
    int status = NC_NOERR;
    for (size_t record = 0; record < field.records && status == NC_NOERR; record++) {
        void *at = (char *)buffer + record * (field_bytes(field) / field.records);
        const size_t *start = SIZES(record, 0, 0), *count = SIZES(1, field.rows, field.columns);
        status = field.doubles ? nc_get_vara_double(ncid, 0, start, count, at)
                               : nc_get_vara_float(ncid, 0, start, count, at);
    }
    return status;
}

void field_write(const char *path, struct field field, const void *buffer)
{
    int ncid = field_create(path, field);
    OK(field_put(ncid, field, buffer));
    OK(nc_close(ncid));
}

void field_read(const char *path, struct field field, void *buffer)
{
    int ncid;
    OK(nc_open(path, field.mode ? NC_NOWRITE : NC_HDF5GDS, &ncid));
    OK(field_get(ncid, field, buffer));
    OK(nc_close(ncid));
}

void field_check_file(const char *path, struct field field)
{
    int ncid;
    size_t records;
    field.doubles = false;
    float *found = calloc(1, field_bytes(field));
    OK(nc_open(path, NC_NOWRITE, &ncid));
    OK(nc_inq_dimlen(ncid, 0, &records));
    CHECK_EQ(records, field.records);
    OK(nc_get_var_float(ncid, 0, found));
    OK(nc_close(ncid));
    check_values(field, found);
}

STEP(stock_finds_the_field)
{
    struct field field = {0};
    int path;
    CHECK_EQ(sscanf(arg, "%zu %zu %zu %n", &field.records, &field.rows, &field.columns, &path), 3);
    field_check_file(arg + path, field);
}

void field_check_with_stock(const char *path, struct field field)
{
    WITHOUT_SHIM(stock_finds_the_field,
                 text("%zu %zu %zu %s", field.records, field.rows, field.columns, path));
}

void field_round_trip(const char *path, struct field field, void *buffer)
{
    field_write(path, field, buffer);
    field_check_with_stock(path, field);
    field_erase(field, buffer);
    field_read(path, field, buffer);
    field_check_buffer(field, buffer);
}
