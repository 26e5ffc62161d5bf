/* What real programs do with their GPU: graph captures, contexts of their own, and shared memory. */
#include "field.h"

#include <unistd.h>

/* Large enough to be written by a worker. The chunks of the first stay incomplete until the close. */
static const struct field fields[] = {
    {.records = 2, .rows = 400, .columns = 300, .chunks = {3, 200, 200}, .compressed = true},
    {.records = 2, .rows = 400, .columns = 300, .compressed = true},
    {.records = 2, .rows = 400, .columns = 300, .doubles = true},
    {.records = 2, .rows = 400, .columns = 300, .mode = NC_64BIT_OFFSET},
};

static int files;

static const char *new_path(void)
{
    return text("%d.nc", files++);
}

/* Graph captures */

static void end_capture(CUstream stream)
{
    CUgraph graph;
    CU(cuStreamEndCapture(stream, &graph));
    CU(cuGraphDestroy(graph));
}

TEST(a_capture_that_follows_the_puts_survives_the_work_that_they_have_left)
{
    setenv("NCGDS_VFD", "gds", 1);
    setenv("NCGDS_BACKGROUND", "*", 1);
    use_device(0);
    CUstream stream = new_stream();
    for (size_t i = 0; i < LENGTH(fields); i++) {
        const char *path = new_path();
        void *buffer = field_on_device(fields[i]);
        int ncid = field_create(path, fields[i]);
        OK(field_put(ncid, fields[i], buffer));
        CU(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
        OK(nc_close(ncid));
        /* Leaves the work to ncgds's threads. */
        usleep(200000);
        OK(EXTENSION(ncgds_wait)());
        end_capture(stream);
        field_check_with_stock(path, fields[i]);
        CHECK_ROUTE(path, fields[i], "written", "cufile");
    }
}

TEST(the_capturing_thread_may_sync_and_close_and_keeps_its_mode)
{
    struct field field = fields[0];
    use_device(0);
    CUstream stream = new_stream();
    int ncid = field_create("a.nc", field), mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
    OK(field_put(ncid, field, field_on_device(field)));
    CU(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    OK(nc_sync(ncid));
    OK(nc_close(ncid));
    end_capture(stream);
    CU(cuThreadExchangeStreamCaptureMode(&mode));
    CHECK_EQ(mode, CU_STREAM_CAPTURE_MODE_GLOBAL);
    field_check_with_stock("a.nc", field);
    CHECK_ROUTE("a.nc", field, "written", "cufile");
}

/* NVIDIA's cuFile shares a long write among threads of its own. */
TEST(a_capture_survives_a_large_write)
{
    struct field field = {.records = 1, .rows = 2000, .columns = 2500, .chunks = {2, 2000, 2500}};
    use_device(0);
    CUstream stream = new_stream();
    int ncid = field_create("a.nc", field);
    OK(field_put(ncid, field, field_on_device(field)));
    CU(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    OK(nc_close(ncid));
    end_capture(stream);
    field_check_with_stock("a.nc", field);
    CHECK_ROUTE("a.nc", field, "written", "cufile");
}

/* A context of the program's own, as GCC's OpenACC and OpenMP make */

enum { LEVELS = 5, ROWS = 96, COLUMNS = 130, HALO = 2 };
typedef float with_halos[LEVELS][ROWS + 2 * HALO][COLUMNS + 2 * HALO];

static CUcontext own_context(void)
{
    CUcontext context;
    CU(cuInit(0));
    CU(cuCtxCreate(&context, 0, 0));
    return context;
}

/* Puts and gets the interior of an array. Gives the copies and waits of the get. */
static long long interior_round_trip(const char *path, struct field field)
{
    static with_halos expected, found;
    field.records = LEVELS, field.rows = ROWS, field.columns = COLUMNS;
    float *values = field_values(field);
    memset(expected, 0xff, sizeof expected);
    for (size_t row = 0; row < LEVELS * ROWS; row++)
        memcpy(&expected[row / ROWS][row % ROWS + HALO][HALO], values + row * COLUMNS,
               COLUMNS * sizeof *values);
    with_halos *array = device_new(sizeof *array);
    float *interior = &(*array)[0][HALO][HALO];
    const size_t *start = SIZES(0, 0, 0), *count = SIZES(LEVELS, ROWS, COLUMNS);
    const ptrdiff_t *map = STRIDES(sizeof **array / sizeof(float), COLUMNS + 2 * HALO, 1);

    CU(cuMemcpyHtoD((CUdeviceptr)array, expected, sizeof expected));
    int ncid = field_create(path, field);
    OK(nc_put_varm_float(ncid, 0, start, count, NULL, map, interior));
    OK(nc_close(ncid));
    field_check_with_stock(path, field);

    long long cost = 0;
    OK(nc_open(path, field.mode ? NC_NOWRITE : NC_HDF5GDS, &ncid));
    /* The first get also checks the kernels. */
    for (int pass = 0; pass < 2; pass++) {
        CU(cuMemsetD8((CUdeviceptr)array, 0xff, sizeof *array));
        long long before = calls("cuMemcpy*") + waits();
        OK(nc_get_varm_float(ncid, 0, start, count, NULL, map, interior));
        cost = calls("cuMemcpy*") + waits() - before;
        CU(cuMemcpyDtoH(found, (CUdeviceptr)array, sizeof found));
        CHECK_BYTES(found, expected, sizeof found);
    }
    OK(nc_close(ncid));
    return cost;
}

static const struct field layouts[] = {
    {.fixed = true},
    {.chunks = {1, 1, COLUMNS}},
    {.chunks = {1, 32, 65}, .compressed = true},
    {.mode = NC_NETCDF4},
    {.mode = NC_64BIT_OFFSET},
};

TEST(a_get_with_halos_takes_a_few_copies_and_waits)
{
    own_context();
    for (size_t i = 0; i < LENGTH(layouts); i++)
        CHECK(interior_round_trip(new_path(), layouts[i]) <= 24);
    CHECK_EQ(report_bytes("0.nc", "/ta", "read", "staged"), 0);
}

TEST(a_gpu_that_allows_only_the_programs_context_is_staged)
{
    need_the_simulator();
    simgpu()->set("EXCLUSIVE", "1");
    for (int round = 0; round < 2; round++) {
        CUcontext context = own_context();
        for (size_t i = 0; i < LENGTH(fields); i++) {
            const char *path = new_path();
            field_round_trip(path, fields[i], field_on_device(fields[i]));
            CHECK_ROUTE(path, fields[i], "written", "staged");
            CHECK(fields[i].mode || report_has_note(path, "/ta", "exclusive-process"));
        }
        setenv("NCGDS_VFD", "gds", 1);
        for (size_t i = 0; i < LENGTH(layouts); i++)
            CHECK(interior_round_trip(new_path(), layouts[i]) <= 24);
        CHECK_EQ(counted(SIMGPU_STREAMS) + counted(SIMGPU_EVENTS), 0);
        CU(cuCtxDestroy(context));
    }
}

TEST(the_only_context_may_hold_pool_memory_and_may_go_before_the_close)
{
    CUdeviceptr buffer;
    need_the_simulator();
    simgpu()->set("EXCLUSIVE", "1");
    CUcontext context = own_context();
    CU(cuMemAllocAsync(&buffer, field_bytes(fields[0]), NULL));
    int ncid = field_create("a.nc", fields[0]);
    OK(field_put(ncid, fields[0], field_upload(fields[0], (void *)buffer)));
    CU(cuCtxDestroy(context));
    OK(nc_close(ncid));
    field_check_with_stock("a.nc", fields[0]);
}

/* Plain host memory that kernels can reach. A host function stands for the kernel. */

static void write_values(void *buffer)
{
    void *values = field_values(fields[0]);
    memcpy(buffer, values, field_bytes(fields[0]));
    free(values);
}

static void erase_values(void *buffer)
{
    memset(buffer, 0, field_bytes(fields[0]));
}

static CUstream use_a_gpu_that_reaches_host_memory(void)
{
    int can = 0;
    if (simgpu_present())
        simgpu()->set("PAGEABLE", "1");
    use_device(0);
    CU(cuDeviceGetAttribute(&can, CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS, 0));
    if (!can)
        skip("this GPU cannot reach plain host memory");
    return new_stream();
}

TEST(a_file_with_the_flag_waits_for_kernels_that_use_host_memory)
{
    CUstream stream = use_a_gpu_that_reaches_host_memory();
    void *buffer = calloc(1, field_bytes(fields[0]));
    CU(cuLaunchHostFunc(stream, write_values, buffer));
    field_write("a.nc", fields[0], buffer);
    field_check_with_stock("a.nc", fields[0]);

    CU(cuLaunchHostFunc(stream, erase_values, buffer));
    field_read("a.nc", fields[0], buffer);
    CU(cuStreamSynchronize(stream));
    field_check_buffer(fields[0], buffer);
}

TEST(host_data_can_be_saved_after_a_kernel_has_crashed_but_not_after_any_failed_wait)
{
    need_the_simulator();
    use_a_gpu_that_reaches_host_memory();
    void *values = field_values(fields[0]);
    int ncid = field_create("a.nc", fields[0]);
    capture_stderr();
    simgpu()->set("FAIL", "cuCtxSynchronize:1+");
    RETURNS(field_put(ncid, fields[0], values), NC_EIO);
    simgpu()->set("FAIL", text("cuCtxSynchronize:1+=%d", CUDA_ERROR_ILLEGAL_ADDRESS));
    OK(field_put(ncid, fields[0], values));
    OK(nc_close(ncid));
    CHECK(strstr(captured_stderr(), "failed kernels"));
    field_check_with_stock("a.nc", fields[0]);
}

TEST(an_unchanged_program_waits_for_nothing)
{
    need_the_simulator();
    setenv("NCGDS_VFD", "gds", 1);
    use_a_gpu_that_reaches_host_memory();
    struct field field = fields[0];
    field.mode = NC_NETCDF4;
    void *values = field_values(field);
    field_write("a.nc", field, values);
    field_read("a.nc", field, values);
    CHECK_EQ(waits(), 0);
    CHECK_ROUTE("a.nc", field, "written", "host");
}

/* Managed memory */

static void *managed_values(struct field field)
{
    CUdeviceptr buffer;
    CU(cuMemAllocManaged(&buffer, field_bytes(field), CU_MEM_ATTACH_GLOBAL));
    return memcpy((void *)buffer, field_values(field), field_bytes(field));
}

TEST(managed_memory_that_only_the_host_has_touched_is_left_to_the_host)
{
    setenv("NCGDS_VFD", "gds", 1);
    use_device(0);
    for (size_t i = 0; i < LENGTH(fields); i++) {
        const char *path = new_path();
        void *buffer = managed_values(fields[i]);
        field_write(path, fields[i], buffer);
        field_check_with_stock(path, fields[i]);
        memset(buffer, 0, field_bytes(fields[i]));
        field_read(path, fields[i], buffer);
        CHECK_BYTES(buffer, field_values(fields[i]), field_bytes(fields[i]));
        CHECK_ROUTE(path, fields[i], "written", "host");
        CHECK_ROUTE(path, fields[i], "read", "host");
    }
    CHECK_EQ(counted(SIMGPU_LAUNCHES), 0);
}

TEST(managed_memory_on_the_host_goes_straight_to_libnetcdf_in_a_file_that_is_not_accelerated)
{
    struct field field = {.records = 1, .rows = 30, .columns = 20, .mode = NC_NETCDF4};
    use_device(0);
    int ncid = field_create("a.nc", field);
    OK(nc_put_varm_float(ncid, 0, SIZES(0, 0, 0), SIZES(1, 30, 20), NULL, STRIDES(600, 20, 1),
                         managed_values(field)));
    OK(nc_close(ncid));
    field_check_with_stock("a.nc", field);
    CHECK_ROUTE("a.nc", field, "written", "stock");
}

TEST(managed_memory_is_taken_from_where_the_queued_work_leaves_it)
{
    struct field field = fields[0];
    use_device(0);
    CUstream stream = new_stream();
    void *buffer = managed_values(field);
    CU(cuMemPrefetchAsync((CUdeviceptr)buffer, field_bytes(field), 0, stream));
    field_write("gpu.nc", field, buffer);
    CHECK_ROUTE("gpu.nc", field, "written", "cufile");

    field_erase(field, buffer);
    CU(cuLaunchHostFunc(stream, write_values, buffer));
    field_write("host.nc", field, buffer);
    field_check_with_stock("gpu.nc", field);
    field_check_with_stock("host.nc", field);
    CHECK_ROUTE("host.nc", field, "written", "host");
}
