/* What a frame of many variables costs the GPU, and when that work is done. */
#include "field.h"

#include <sys/stat.h>
#include <unistd.h>

enum { VARIABLES = 72, CUBES = 12, LEVELS = 3, ROWS = 96, COLUMNS = 128, PLANE = ROWS * COLUMNS };

/* Each variable has its own part of these values. */
static const struct field source = {.records = LEVELS + 1, .rows = ROWS, .columns = COLUMNS,
                                    .doubles = true};

static int create_history(const char *path)
{
    int ncid, dims[4], varid;
    const size_t lengths[] = {NC_UNLIMITED, LEVELS, ROWS, COLUMNS};
    OK(nc_create(path, GDS, &ncid));
    for (int d = 0; d < 4; d++)
        OK(nc_def_dim(ncid, text("d%d", d), lengths[d], &dims[d]));
    for (int v = 0; v < VARIABLES; v++) {
        const int *own = v < CUBES ? dims : (int[]){dims[0], dims[2], dims[3]};
        OK(nc_def_var(ncid, text("v%d", v), NC_FLOAT, v < CUBES ? 4 : 3, own, &varid));
        OK(nc_def_var_deflate(ncid, varid, 1, 1, 1));
    }
    OK(nc_enddef(ncid));
    return ncid;
}

static const size_t *count_of(int v)
{
    static const size_t cube[] = {1, LEVELS, ROWS, COLUMNS}, plane[] = {1, ROWS, COLUMNS};
    return v < CUBES ? cube : plane;
}

static void put_frame(int ncid, size_t record, const double *values)
{
    for (int v = 0; v < VARIABLES; v++)
        OK(nc_put_vara_double(ncid, v, SIZES(record, 0, 0, 0), count_of(v), values + 7 * v + record));
}

STEP(stock_finds_the_frames)
{
    int ncid;
    size_t records;
    static double found[LEVELS * PLANE];
    const double *values = field_values(source);
    OK(nc_open(arg, NC_NOWRITE, &ncid));
    OK(nc_inq_dimlen(ncid, 0, &records));
    CHECK(records > 0);
    for (size_t record = 0; record < records; record++) {
        for (int v = 0; v < VARIABLES; v++) {
            OK(nc_get_vara_double(ncid, v, SIZES(record, 0, 0, 0), count_of(v), found));
            CHECK_BYTES(found, values + 7 * v + record, (v < CUBES ? LEVELS : 1) * PLANE * sizeof *found);
        }
    }
}

static void close_and_check(int ncid, const char *path)
{
    OK(nc_close(ncid));
    WITHOUT_SHIM(stock_finds_the_frames, path);
    CHECK_EQ(report_bytes(path, NULL, "written", "staged"), 0);
    CHECK_EQ(counted(SIMGPU_SPINS_OF_OTHER_THREADS), 0);
}

TEST(two_frames_take_little_more_than_a_launch_and_a_wait_for_each_put)
{
    need_the_simulator();
    use_device(0);
    const double *values = field_on_device(source);
    int ncid = create_history("a.nc");
    for (size_t record = 0; record < 2; record++) {
        put_frame(ncid, record, values);
        OK(nc_sync(ncid));
    }
    close_and_check(ncid, "a.nc");
    long long stream_waits = calls("cuStreamSynchronize") + calls("cuEventSynchronize");
    long long copies = calls("cuMemcpy*") + calls("cuMemset*");
    printf("%lld launches, %lld waits, %lld copies, %lld writes\n", counted(SIMGPU_LAUNCHES),
           stream_waits, copies, calls("cuFileWrite"));
    CHECK(counted(SIMGPU_LAUNCHES) <= 200);
    CHECK(stream_waits <= 200);
    CHECK(copies <= 228);
    CHECK(calls("cuFileWrite") <= 12);
}

static size_t size_of_file(const char *path)
{
    struct stat about;
    CHECK_EQ(stat(path, &about), 0);
    return about.st_size;
}

/* Returns once the file has come to within its metadata of the size of `finished`. */
static void compute_until_written(const char *path, const char *finished)
{
    kill_if_hung();
    while (size_of_file(path) < size_of_file(finished) / 10 * 9)
        usleep(1000);
}

STEP(write_a_frame_at_once)
{
    use_device(0);
    int ncid = create_history(arg);
    put_frame(ncid, 0, field_on_device(source));
    close_and_check(ncid, arg);
}

TEST(a_pause_has_the_frame_written_on_half_the_gpu_with_the_same_bytes)
{
    int multiprocessors;
    WITH_SHIM(write_a_frame_at_once, "at_once.nc");
    use_device(0);
    CU(cuDeviceGetAttribute(&multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 0));
    int ncid = create_history("a.nc");
    put_frame(ncid, 0, field_on_device(source));
    compute_until_written("a.nc", "at_once.nc");
    if (simgpu_present())
        CHECK(simgpu()->launches("ncgds_deflate").most_blocks <= multiprocessors / 2);
    close_and_check(ncid, "a.nc");
    CHECK_EQ(run_command(STOCK, (const char *[]){"cmp", "a.nc", "at_once.nc", NULL}), 0);
}

TEST(without_a_thread_the_puts_only_copy_and_the_sync_compresses)
{
    need_the_simulator();
    setenv("NCGDS_THREADS", "1", 1);
    use_device(0);
    int ncid = create_history("a.nc");
    put_frame(ncid, 0, field_on_device(source));
    CHECK_EQ(simgpu()->launches("ncgds_deflate").count, 0);
    OK(nc_sync(ncid));
    /* The self-check, the cubes and the planes. */
    CHECK_EQ(simgpu()->launches("ncgds_deflate").count, 3);
    close_and_check(ncid, "a.nc");
}

TEST(a_record_that_is_put_again_before_it_is_written_has_the_later_values)
{
    use_device(0);
    const double *values = field_on_device(source);
    int ncid = create_history("a.nc");
    put_frame(ncid, 0, values + 1000);
    put_frame(ncid, 0, values + 2000);
    put_frame(ncid, 1, values);
    put_frame(ncid, 0, values);
    close_and_check(ncid, "a.nc");
}

static const struct field small_chunks[] = {
    {.records = 1, .rows = 512, .columns = 512, .chunks = {1, 32, 64}},
    {.records = 1, .rows = 512, .columns = 512, .chunks = {1, 4, 512}},
    {.records = 1, .rows = 512, .columns = 512, .chunks = {1, 32, 64}, .compressed = true},
    {.records = 1, .rows = 512, .columns = 512, .chunks = {1, 4, 512}, .compressed = true},
};

TEST(small_chunks_share_their_copies)
{
    use_device(0);
    for (size_t i = 0; i < LENGTH(small_chunks); i++) {
        struct field field = small_chunks[i];
        void *buffer = field_on_device(field);
        /* This has the kernels checked. */
        field_round_trip("a.nc", field, buffer);

        long long before = calls("cuMemcpy*");
        field_write("a.nc", field, buffer);
        CHECK(calls("cuMemcpy*") - before <= 12);
        field_erase(field, buffer);
        before = calls("cuMemcpy*");
        field_read("a.nc", field, buffer);
        CHECK(calls("cuMemcpy*") - before <= 4);
        field_check_buffer(field, buffer);
    }
    CHECK_EQ(counted(SIMGPU_SPINS_OF_OTHER_THREADS), 0);
}
