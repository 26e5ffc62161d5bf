/* A program that knows nothing of ncgds: writes and reads 4 compressed records of 64 KiB. Built as
 * a module too, so that a process can hold it and its libnetcdf beside another. */
#include <netcdf.h>
#include <stdio.h>
#include <string.h>

enum { RECORDS = 4, LENGTH = 16384 };

#define TRY(call)                                                                                  \
    do {                                                                                           \
        int status = (call);                                                                       \
        if (status)                                                                                \
            return status;                                                                         \
    } while (0)

static void make_record(size_t record, float *values)
{
    for (int i = 0; i < LENGTH; i++)
        values[i] = record + i / 4.0f;
}

int create_file(const char *path, int *ncid)
{
    int dims[2];
    int varid;
    TRY(nc_create(path, NC_NETCDF4, ncid));
    TRY(nc_def_dim(*ncid, "time", NC_UNLIMITED, &dims[0]));
    TRY(nc_def_dim(*ncid, "x", LENGTH, &dims[1]));
    TRY(nc_def_var(*ncid, "v", NC_FLOAT, 2, dims, &varid));
    return nc_def_var_deflate(*ncid, varid, 1, 1, 1);
}

int put_record(int ncid, size_t record)
{
    float values[LENGTH];
    make_record(record, values);
    return nc_put_vara_float(ncid, 0, (size_t[]){record, 0}, (size_t[]){1, LENGTH}, values);
}

int check_and_close(int ncid)
{
    float values[LENGTH];
    float expected[LENGTH];
    for (size_t record = 0; record < RECORDS; record++) {
        TRY(nc_get_vara_float(ncid, 0, (size_t[]){record, 0}, (size_t[]){1, LENGTH}, values));
        make_record(record, expected);
        TRY(memcmp(values, expected, sizeof values) ? NC_ERANGE : NC_NOERR);
    }
    return nc_close(ncid);
}

static int write_file(const char *path)
{
    int ncid;
    TRY(create_file(path, &ncid));
    for (size_t record = 0; record < RECORDS; record++)
        TRY(put_record(ncid, record));
    return check_and_close(ncid);
}

int main(int argc, char **argv)
{
    int status = write_file(argc > 1 ? argv[1] : "out.nc");
    if (status)
        printf("%d\n", status);
    return status != NC_NOERR;
}
