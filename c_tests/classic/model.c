#include "model.h"

int model_define(const char *path, int mode)
{
    int ncid, dims[2], varid;
    OK(nc_create(path, mode, &ncid));
    OK(nc_def_dim(ncid, "time", NC_UNLIMITED, &dims[0]));
    OK(nc_def_dim(ncid, "x", WIDTH, &dims[1]));
    OK(nc_def_var(ncid, "orography", NC_FLOAT, 1, &dims[1], &varid));
    OK(nc_def_var(ncid, "land", NC_FLOAT, 1, &dims[1], &varid));
    OK(nc_def_var(ncid, "time", NC_DOUBLE, 1, dims, &varid));
    OK(nc_def_var(ncid, "ta", NC_FLOAT, 2, dims, &varid));
    OK(nc_def_var(ncid, "hus", NC_FLOAT, 2, dims, &varid));
    return ncid;
}

int model_create(const char *path, int mode)
{
    int ncid = model_define(path, mode);
    OK(nc_enddef(ncid));
    return ncid;
}

int model_open(const char *path, int mode)
{
    int ncid;
    OK(nc_open(path, mode, &ncid));
    return ncid;
}

size_t model_records(int ncid)
{
    size_t records;
    OK(nc_inq_dimlen(ncid, 0, &records));
    return records;
}

float model_value(int varid, size_t record, size_t x)
{
    return 1 + x + (record * 8 + varid) % 251 * 65536;
}

static int put_field(int ncid, int varid, size_t record)
{
    float *values = malloc(FIELD_BYTES);
    for (size_t x = 0; x < WIDTH; x++)
        values[x] = model_value(varid, record, x);
    float *buffer = buffer_from(values, FIELD_BYTES);
    int status = varid < TIME
                     ? nc_put_var_float(ncid, varid, buffer)
                     : nc_put_vara_float(ncid, varid, SIZES(record, 0), SIZES(1, WIDTH), buffer);
    buffer_free(buffer);
    free(values);
    return status;
}

int model_put(int ncid, int varid, size_t record)
{
    return varid == TIME ? nc_put_var1_double(ncid, TIME, &record, &(double){record + 0.5})
                         : put_field(ncid, varid, record);
}

int model_put_record(int ncid, size_t record)
{
    int status = NC_NOERR;
    for (int varid = TIME; varid <= HUS && status == NC_NOERR; varid++)
        status = model_put(ncid, varid, record);
    return status;
}

struct census model_census(int ncid, int varid, size_t record)
{
    float *values = malloc(FIELD_BYTES), *buffer = buffer_new(FIELD_BYTES);
    OK(varid < TIME ? nc_get_var_float(ncid, varid, buffer)
                    : nc_get_vara_float(ncid, varid, SIZES(record, 0), SIZES(1, WIDTH), buffer));
    buffer_read(values, buffer, FIELD_BYTES);
    struct census census = {0};
    for (size_t x = 0; x < WIDTH; x++) {
        census.values += values[x] == model_value(varid, record, x);
        census.fill += values[x] == NC_FILL_FLOAT;
    }
    buffer_free(buffer);
    free(values);
    return census;
}

void model_check_records(int ncid, size_t records)
{
    for (size_t record = 0; record < records; record++) {
        double time;
        OK(nc_get_var1_double(ncid, TIME, &record, &time));
        CHECK(time == record + 0.5);
        CHECK_VALUES(ncid, TA, record);
        CHECK_VALUES(ncid, HUS, record);
    }
}

STEP(read_model)
{
    char *path;
    size_t records = strtoul(arg, &path, 10);
    int ncid = model_open(path + 1, NC_NOWRITE);
    CHECK_EQ(model_records(ncid), records);
    model_check_records(ncid, records);
    OK(nc_close(ncid));
}

bool stock_reads_model(const char *path, size_t records)
{
    return run_step(STOCK, "read_model", text("%zu:%s", records, path)) == 0;
}
