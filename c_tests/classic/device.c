/* Large puts and gets between a GPU and a classic file go through cuFile, which is given only whole
 * pages. If the GPU or cuFile fails, the values still arrive. */
#include "../gpu/cuda_support.h"
#include "twins.h"

enum { FRAMES = 2, ROWS = 301, COLUMNS = 499, VALUES = FRAMES * ROWS * COLUMNS };

static const struct transfer {
    const char *name;
    nc_type type; /* in the file; in memory it is float */
    bool has_records;
    size_t start[3], count[3];
    ptrdiff_t stride[3];
} transfers[] = {
    {"fixed", NC_FLOAT, false, {0, 0, 0}, {FRAMES, ROWS, COLUMNS}, {1, 1, 1}},
    {"records", NC_FLOAT, true, {0, 0, 0}, {FRAMES, ROWS, COLUMNS}, {1, 1, 1}},
    {"to_short", NC_SHORT, true, {1, 0, 0}, {1, ROWS, COLUMNS}, {1, 1, 1}},
    {"to_double", NC_DOUBLE, false, {1, 7, 0}, {1, 150, COLUMNS}, {1, 1, 1}},
    {"odd_offset", NC_BYTE, false, {0, 1, 0}, {FRAMES, ROWS - 2, COLUMNS}, {1, 1, 1}},
    {"interior", NC_INT, true, {1, 3, 5}, {1, ROWS - 6, COLUMNS - 11}, {1, 1, 1}},
    {"strided", NC_FLOAT, true, {0, 1, 1}, {FRAMES, ROWS / 2, COLUMNS / 3}, {1, 2, 3}},
};

static int create(int format)
{
    int ncid, time, frame, row, column, varid;
    OK(nc_create(own_file(), format, &ncid));
    OK(nc_def_dim(ncid, "time", NC_UNLIMITED, &time));
    OK(nc_def_dim(ncid, "frame", FRAMES, &frame));
    OK(nc_def_dim(ncid, "row", ROWS, &row));
    OK(nc_def_dim(ncid, "column", COLUMNS, &column));
    for (const struct transfer *it = transfers; it < transfers + LENGTH(transfers); it++) {
        int dims[] = {it->has_records ? time : frame, row, column};
        OK(nc_def_var(ncid, it->name, it->type, 3, dims, &varid));
    }
    OK(nc_enddef(ncid));
    return ncid;
}

static size_t bytes_of(const struct transfer *it)
{
    return it->count[0] * it->count[1] * it->count[2] * sizeof(float);
}

/* Makes the first `count` transfers, each way. `failure` is a SIMGPU_FAIL that holds meanwhile. */
static void put_and_get(int format, size_t count, const char *failure)
{
    static float values[VALUES], found[VALUES];
    for (size_t i = 0; i < VALUES; i++)
        values[i] = i * 2654435761u % 251 - 125.0f;
    float *source = buffer_from(values, sizeof values), *target = buffer_new(sizeof values);
    int ncid = create(format);
    if (on_device() && failure)
        simgpu()->set("FAIL", failure);
    for (size_t varid = 0; varid < count; varid++) {
        const struct transfer *it = &transfers[varid];
        OK(nc_put_vars_float(ncid, varid, it->start, it->count, it->stride, source));
    }
    for (size_t varid = 0; varid < count; varid++) {
        const struct transfer *it = &transfers[varid];
        memset(found, 0, sizeof found);
        buffer_write(target, found, sizeof found);
        OK(nc_get_vars_float(ncid, varid, it->start, it->count, it->stride, target));
        buffer_read(found, target, sizeof found);
        CHECK_BYTES(found, values, bytes_of(it));
        observe("%s: %llx", it->name, checksum(found, sizeof found));
    }
    OK(nc_close(ncid));
}

/* `arg` is the format's flag. */
STEP(make_every_transfer)
{
    put_and_get(atoi(arg), LENGTH(transfers), NULL);
    if (!on_device() || !cufile_is_simulated())
        return;
    CHECK_EQ(counted(SIMGPU_CUFILE_PARTIAL_WRITES), 0);
    CHECK_EQ(counted(SIMGPU_CUFILE_EXTENDING_WRITES), 0);
    /* The report counts a call's partial pages too, so these show that cuFile had the bulk. */
    CHECK(counted(SIMGPU_CUFILE_BYTES_WRITTEN) > 3 * VALUES * (long long)sizeof(float));
    CHECK(counted(SIMGPU_CUFILE_BYTES_READ) > 3 * VALUES * (long long)sizeof(float));
}

static void check_that_cufile_takes_them(int format)
{
    SAME_BYTES(make_every_transfer, text("%d", format));
    for (const struct transfer *it = transfers; it < transfers + LENGTH(transfers); it++) {
        for (int is_get = 0; is_get < 2; is_get++) {
            const char *direction = is_get ? "read" : "written";
            long long bytes = report_bytes("ours.nc", text("/%s", it->name), direction, "cufile");
            if (bytes < 0.98 * bytes_of(it) || bytes > (long long)bytes_of(it))
                FAIL("%s: cuFile has %s %lld of %zu bytes", it->name, direction, bytes,
                     bytes_of(it));
        }
    }
}

TEST(cufile_takes_large_calls)
{
    check_that_cufile_takes_them(NC_CLOBBER);
}

TEST(cufile_takes_large_calls_in_the_background)
{
    setenv("NCGDS_BACKGROUND", "*", 1);
    check_that_cufile_takes_them(NC_64BIT_DATA);
}

/* Failures */

enum { WITH_FAILURES = 3 };

/* `arg` is a SIMGPU_FAIL, or empty. */
STEP(transfer_despite)
{
    put_and_get(NC_64BIT_OFFSET, WITH_FAILURES, *arg ? arg : NULL);
    if (on_device() && *arg)
        CHECK(counted(SIMGPU_FAULTS_INJECTED) > 0);
}

static void falls_back(const char *failure, const char *staged_direction)
{
    printf("%s\n", failure);
    SAME_BYTES(transfer_despite, failure);
    long long all = 0;
    for (size_t i = 0; i < WITH_FAILURES; i++)
        all += bytes_of(&transfers[i]);
    CHECK_EQ(report_pipeline("ours.nc", NULL, "written"), all);
    CHECK_EQ(report_pipeline("ours.nc", NULL, "read"), all);
    CHECK(report_bytes("ours.nc", NULL, staged_direction, "staged") > 0);
    CHECK(report_has_note("ours.nc", NULL, ""));
}

TEST(values_go_through_the_host_if_a_kernel_cannot_run)
{
    falls_back("cuModuleLoad*:1+", "written");
    falls_back("cuLaunchKernel:2", "written");
    falls_back("cuLaunchKernel:4+", "read");
}

TEST(values_go_through_the_host_if_the_gpu_is_full)
{
    falls_back("cuMemAlloc:1+=2", "written");
}

TEST(values_go_through_the_host_if_cufile_fails)
{
    falls_back("cuFileHandleRegister:1+=5027", "written");
    falls_back("cuFileWrite:2+", "written");
    falls_back("cuFileRead:2+", "read");
}

TEST(a_short_transfer_by_cufile_is_completed)
{
    const char *calls[] = {"cuFileWrite:1", "cuFileRead:1"};
    for (size_t i = 0; i < LENGTH(calls); i++) {
        setenv("SIMGPU_SHORT", calls[i], 1);
        SAME_BYTES(transfer_despite, "");
    }
}
