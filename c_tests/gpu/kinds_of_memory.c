/* Every way that a program can get memory from CUDA, and every context that it can be in. */
#include "field.h"

#include <pthread.h>

static const struct field plain = {.records = 3, .rows = 500, .columns = 500};
static const struct field packed = {.records = 3, .rows = 100, .columns = 90, .chunks = {2, 64, 64},
                                    .doubles = true, .compressed = true};

/* `buffer` has room for either field. A null route means through cuFile or staged. */
static void both_fields_are_written_by(const char *route, void *buffer)
{
    static int files;
    for (int i = 0; i < 2; i++) {
        struct field field = i ? packed : plain;
        const char *path = text("%d.nc", files++);
        CUcontext before, after;
        CU(cuCtxGetCurrent(&before));
        field_round_trip(path, field, field_upload(field, buffer));
        CU(cuCtxGetCurrent(&after));
        CHECK(after == before);
        if (route)
            CHECK_ROUTE(path, field, "written", route);
        else
            CHECK_EQ(report_pipeline(path, "/ta", "written"), field_bytes(field));
    }
}

TEST(managed_memory)
{
    CUdeviceptr buffer;
    use_device(0);
    CU(cuMemAllocManaged(&buffer, field_bytes(plain), CU_MEM_ATTACH_GLOBAL));
    both_fields_are_written_by("cufile", (void *)buffer);
}

TEST(pinned_memory_is_host_memory)
{
    void *pinned, *registered = aligned_alloc(4096, 4 * MIB);
    use_device(0);
    CU(cuMemAllocHost(&pinned, field_bytes(plain)));
    both_fields_are_written_by("host", pinned);
    CU(cuMemHostRegister(registered, 4 * MIB, 0));
    both_fields_are_written_by("host", registered);
}

TEST(pool_memory)
{
    CUdeviceptr buffer;
    use_device(0);
    CU(cuMemAllocAsync(&buffer, field_bytes(plain), NULL));
    both_fields_are_written_by("cufile", (void *)buffer);
}

TEST(a_buffer_inside_an_allocation)
{
    use_device(0);
    both_fields_are_written_by("cufile", (char *)device_new(field_bytes(plain) + 1000) + 1000);
}

/* Reserves 8 MiB, and maps the first `count` pieces of 2 MiB one by one. */
static char *mapped_pieces(int count)
{
    CUmemLocation device = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
    CUmemAllocationProp kind = {.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = device};
    CUmemAccessDesc access = {device, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUdeviceptr start;
    CU(cuMemAddressReserve(&start, 8 * MIB, 0, 0, 0));
    for (int i = 0; i < count; i++) {
        CUmemGenericAllocationHandle piece;
        CU(cuMemCreate(&piece, 2 * MIB, &kind, 0));
        CU(cuMemMap(start + i * 2 * MIB, 2 * MIB, 0, piece, 0));
        CU(cuMemRelease(piece));
    }
    CU(cuMemSetAccess(start, count * 2 * MIB, &access, 1));
    return (char *)start;
}

TEST(a_buffer_over_several_mappings)
{
    use_device(0);
    both_fields_are_written_by("cufile", mapped_pieces(3) + 2 * MIB - 4096);
}

static void is_too_small(void *buffer)
{
    size_t records;
    int ncid = field_create("a.nc", plain);
    capture_stderr();
    RETURNS(field_put(ncid, plain, buffer), NC_EINVAL);
    CHECK(strstr(captured_stderr(), "too small"));
    OK(nc_inq_dimlen(ncid, 0, &records));
    CHECK_EQ(records, 2);
    OK(nc_close(ncid));
}

TEST(a_buffer_that_ends_early_is_refused)
{
    CUdeviceptr pooled, managed;
    size_t short_by_one = field_bytes(plain) - 1;
    use_device(0);
    CU(cuMemAllocAsync(&pooled, short_by_one, NULL));
    CU(cuMemAllocManaged(&managed, short_by_one, CU_MEM_ATTACH_GLOBAL));
    is_too_small(device_new(short_by_one));
    is_too_small((void *)pooled);
    is_too_small((void *)managed);
    is_too_small(mapped_pieces(2) + 2 * MIB);
}

static void need_two_gpus(void)
{
    int count;
    CU(cuInit(0));
    CU(cuDeviceGetCount(&count));
    if (count < 2)
        skip("there is one GPU");
}

TEST(a_buffer_on_another_gpu_than_the_current_one)
{
    need_two_gpus();
    use_device(1);
    void *buffer = device_new(field_bytes(plain));
    use_device(0);
    both_fields_are_written_by("cufile", buffer);
}

TEST(two_gpus_and_the_host_take_turns_in_the_same_chunks)
{
    need_two_gpus();
    for (int compressed = 0; compressed < 2; compressed++) {
        struct field field = {.records = 7, .rows = 40, .columns = 50, .chunks = {4, 32, 32},
                              .compressed = compressed};
        size_t record = field.rows * field.columns;
        const size_t *count = SIZES(1, field.rows, field.columns);
        float *buffers[3] = {[2] = field_values(field)};
        for (int gpu = 0; gpu < 2; gpu++) {
            use_device(gpu);
            buffers[gpu] = field_on_device(field);
        }
        int ncid = field_create("a.nc", field);
        for (size_t t = 0; t < field.records; t++) {
            float *next = buffers[(t + 1) % 3] + t * record;
            OK(nc_put_vara_float(ncid, 0, SIZES(t, 0, 0), count, buffers[t % 3] + t * record));
            OK(nc_get_vara_float(ncid, 0, SIZES(t, 0, 0), count, next));
        }
        OK(nc_close(ncid));
        field_check_with_stock("a.nc", field);
        for (int i = 0; i < 3; i++)
            field_check_buffer(field, buffers[i]);
    }
}

static void *write_without_a_context(void *buffer)
{
    CUcontext context;
    field_write("a.nc", plain, buffer);
    CU(cuCtxGetCurrent(&context));
    return context;
}

TEST(a_thread_that_has_no_context)
{
    pthread_t thread;
    void *context_afterwards;
    use_device(0);
    CHECK_EQ(pthread_create(&thread, NULL, write_without_a_context, field_on_device(plain)), 0);
    CHECK_EQ(pthread_join(thread, &context_afterwards), 0);
    CHECK(!context_afterwards);
    CHECK_ROUTE("a.nc", plain, "written", "cufile");
    field_check_with_stock("a.nc", plain);
}

/* A file that stays open keeps our pools alive while their context goes. */
static int keep_a_file_open(void)
{
    return field_create("open.nc", plain);
}

TEST(contexts_that_are_destroyed_between_files)
{
    int ncid = keep_a_file_open();
    CU(cuInit(0));
    for (int i = 0; i < 3; i++) {
        CUcontext context;
        CU(cuCtxCreate(&context, 0, 0));
        both_fields_are_written_by("cufile", device_new(field_bytes(plain)));
        CU(cuCtxDestroy(context));
    }
    OK(nc_close(ncid));
}

/* The last chunks of these stay incomplete, and so in memory, until the close. */
static const struct field unfinished[] = {
    {.records = 3, .rows = 500, .columns = 500, .chunks = {2, 500, 500}},
    {.records = 3, .rows = 100, .columns = 90, .chunks = {2, 64, 64}, .compressed = true},
};

TEST(a_context_that_is_destroyed_before_the_close)
{
    CU(cuInit(0));
    for (size_t i = 0; i < LENGTH(unfinished); i++) {
        CUcontext context;
        const char *path = text("%zu.nc", i);
        CU(cuCtxCreate(&context, 0, 0));
        int ncid = field_create(path, unfinished[i]);
        OK(field_put(ncid, unfinished[i], field_on_device(unfinished[i])));
        CU(cuCtxDestroy(context));
        OK(nc_close(ncid));
        field_check_with_stock(path, unfinished[i]);
        CHECK_ROUTE(path, unfinished[i], "written", "cufile");
    }
}

static void *destroy(void *context)
{
    CU(cuCtxDestroy(context));
    return NULL;
}

TEST(a_thread_whose_context_was_destroyed_by_another)
{
    pthread_t thread;
    CUcontext context, after;
    use_device(0);
    void *buffer = field_on_device(packed);
    CU(cuCtxCreate(&context, 0, 0));
    CHECK_EQ(pthread_create(&thread, NULL, destroy, context), 0);
    CHECK_EQ(pthread_join(thread, NULL), 0);
    field_write("a.nc", packed, buffer);
    CU(cuCtxGetCurrent(&after));
    CHECK(after == context);
    field_check_with_stock("a.nc", packed);
}

TEST(a_map_with_gaps_that_runs_backwards_in_a_context_of_the_programs_own)
{
    enum { ROWS = 5, COLUMNS = 7, PITCH = 10 };
    struct field field = {.records = 1, .rows = ROWS, .columns = COLUMNS, .chunks = {1, 2, 3}};
    const size_t *start = SIZES(0, 0, 0), *count = SIZES(1, ROWS, COLUMNS);
    const ptrdiff_t *map = STRIDES(0, -PITCH, 1);
    float *values = field_values(field), laid_out[ROWS][PITCH] = {0}, found[ROWS][PITCH];
    for (size_t y = 0; y < ROWS; y++)
        memcpy(laid_out[ROWS - 1 - y], values + y * COLUMNS, COLUMNS * sizeof *values);
    CUcontext context;
    CU(cuInit(0));
    CU(cuCtxCreate(&context, 0, 0));
    float *buffer = device_new(sizeof found), *last_row = buffer + (ROWS - 1) * PITCH;
    CU(cuMemcpyHtoD((CUdeviceptr)buffer, laid_out, sizeof found));

    int ncid = field_create("a.nc", field);
    OK(nc_put_varm_float(ncid, 0, start, count, NULL, map, last_row));
    CU(cuMemsetD8((CUdeviceptr)buffer, 0, sizeof found));
    OK(nc_get_varm_float(ncid, 0, start, count, NULL, map, last_row));
    OK(nc_close(ncid));
    CU(cuMemcpyDtoH(found, (CUdeviceptr)buffer, sizeof found));
    CHECK_BYTES(found, laid_out, sizeof found);
    field_check_with_stock("a.nc", field);
    CHECK_ROUTE("a.nc", field, "written", "cufile");
    CHECK_ROUTE("a.nc", field, "read", "cufile");
}

TEST(a_reset_that_takes_unwritten_values_is_an_error)
{
    for (int restarted = 0; restarted < 2; restarted++) {
        use_device(0);
        int ncid = field_create("a.nc", unfinished[1]);
        OK(field_put(ncid, unfinished[1], field_on_device(unfinished[1])));
        CU(cuDevicePrimaryCtxReset(0));
        if (restarted)
            use_device(0);
        capture_stderr();
        CHECK(nc_close(ncid) != NC_NOERR);
        CHECK(strstr(captured_stderr(), "reset"));
    }
}

TEST(a_device_that_is_reset_between_files)
{
    int ncid = keep_a_file_open();
    for (int i = 0; i < 2; i++) {
        use_device(0);
        /* NVIDIA's cuFile loses buffers of its own in the reset, and then refuses transfers. */
        const char *route = i == 0 || cufile_is_simulated() ? "cufile" : NULL;
        both_fields_are_written_by(route, device_new(field_bytes(plain)));
        CHECK_EQ(counted(SIMGPU_CUFILE_BUFFERS), cufile_is_simulated());
        CU(cuDevicePrimaryCtxReset(0));
    }
    /* These may get the addresses that our scratch had, which we must not free. */
    void *buffers[8];
    use_device(0);
    for (size_t i = 0; i < LENGTH(buffers); i++)
        buffers[i] = field_on_device(packed);
    OK(nc_close(ncid));
    for (size_t i = 0; i < LENGTH(buffers); i++)
        field_check_buffer(packed, buffers[i]);
}
