#include "history.h"
#include "model.h"

#include <netcdf.h>
#include <string.h>

#define NC(call) check((call), #call)

static const size_t one_record[] = {1, LEVELS, ROWS, COLUMNS};

static void check(int status, const char *call)
{
    if (status != NC_NOERR)
        QUIT(1, "%s: %s", call, nc_strerror(status));
}

int history_create(const char *path, int flags)
{
    int ncid, dimensions[4];
    NC(nc_create(path, NC_NETCDF4 | NC_NOCLOBBER | flags, &ncid));
    NC(nc_def_dim(ncid, "time", NC_UNLIMITED, &dimensions[0]));
    NC(nc_def_dim(ncid, "level", LEVELS, &dimensions[1]));
    NC(nc_def_dim(ncid, "y", ROWS, &dimensions[2]));
    NC(nc_def_dim(ncid, "x", COLUMNS, &dimensions[3]));
    for (int variable = 0; variable < VARIABLES; variable++) {
        char name[16];
        int varid;
        snprintf(name, sizeof name, "v%d", variable);
        NC(nc_def_var(ncid, name, NC_FLOAT, 4, dimensions, &varid));
        NC(nc_def_var_chunking(ncid, varid, NC_CHUNKED, (size_t[]){1, 1, ROWS, COLUMNS}));
        NC(nc_def_var_deflate(ncid, varid, 1, 1, 1));
    }
    NC(nc_enddef(ncid));
    return ncid;
}

void history_put(int ncid, size_t record, const float *frame)
{
    const size_t start[] = {record, 0, 0, 0};
    for (int varid = 0; varid < VARIABLES; varid++)
        NC(nc_put_vara_float(ncid, varid, start, one_record, frame + varid * VARIABLE_VALUES));
}

void history_sync(int ncid)
{
    NC(nc_sync(ncid));
}

void history_close(int ncid)
{
    NC(nc_close(ncid));
}

bool history_holds(const char *path, const float *frames, size_t records)
{
    static float found[VARIABLE_VALUES];
    int ncid, time;
    size_t length;
    NC(nc_open(path, NC_NOWRITE, &ncid));
    NC(nc_inq_dimid(ncid, "time", &time));
    NC(nc_inq_dimlen(ncid, time, &length));
    bool holds = length == records;
    if (!holds)
        fprintf(stderr, "cuda_model: the file has %zu records, not %zu\n", length, records);
    for (size_t i = 0; holds && i < records * VARIABLES; i++) {
        const size_t start[] = {i / VARIABLES, 0, 0, 0};
        int varid = (int)(i % VARIABLES);
        NC(nc_get_vara_float(ncid, varid, start, one_record, found));
        holds = memcmp(found, frames + i * VARIABLE_VALUES, sizeof found) == 0;
        if (!holds)
            fprintf(stderr, "cuda_model: v%d is wrong in record %zu\n", varid, start[0]);
    }
    NC(nc_close(ncid));
    return holds;
}
