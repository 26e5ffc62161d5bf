/* The program's queued work comes before ours, and a buffer is the program's again on return. */
#include "field.h"

static const struct field fields[] = {
    {.records = 1, .rows = 512, .columns = 512},
    {.records = 1, .rows = 512, .columns = 512, .fixed = true},
    {.records = 1, .rows = 99, .columns = 99, .chunks = {2, 50, 50}, .doubles = true},
    {.records = 1, .rows = 99, .columns = 99, .compressed = true},
    {.records = 1, .rows = 99, .columns = 99, .mode = NC_NETCDF4},
    {.records = 1, .rows = 99, .columns = 99, .mode = NC_64BIT_OFFSET},
};

/* The values are still on their way at the put, and so is an erasure at the get. */
static void round_trips_behind(CUstream stream, void *buffer)
{
    for (size_t i = 0; i < LENGTH(fields); i++) {
        struct field field = fields[i];
        CUdeviceptr values = (CUdeviceptr)field_on_device(field);
        CU(cuMemcpyDtoDAsync((CUdeviceptr)buffer, values, field_bytes(field), stream));
        field_write("a.nc", field, buffer);
        field_check_with_stock("a.nc", field);

        CU(cuMemsetD8Async((CUdeviceptr)buffer, 0, field_bytes(field), stream));
        field_read("a.nc", field, buffer);
        CU(cuStreamSynchronize(stream));
        field_check_buffer(field, buffer);
        field_erase(field, buffer);
    }
}

TEST(by_default_a_call_waits_for_every_stream)
{
    use_device(0);
    round_trips_behind(new_stream(), device_new(MIB));
}

TEST(managed_memory_is_waited_for_too)
{
    CUdeviceptr buffer;
    use_device(0);
    CU(cuMemAllocManaged(&buffer, MIB, CU_MEM_ATTACH_GLOBAL));
    round_trips_behind(new_stream(), (void *)buffer);
}

TEST(pool_memory_is_waited_for_in_the_context_that_uses_it)
{
    CUcontext context;
    CUdeviceptr buffer;
    CU(cuInit(0));
    CU(cuCtxCreate(&context, 0, 0));
    CUstream stream = new_stream();
    CU(cuMemAllocAsync(&buffer, MIB, stream));
    round_trips_behind(stream, (void *)buffer);
}

TEST(a_call_waits_for_the_stream_that_was_named)
{
    use_device(0);
    CUstream streams[] = {new_stream(), NULL, CU_STREAM_LEGACY, CU_STREAM_PER_THREAD};
    for (size_t i = 0; i < LENGTH(streams); i++) {
        OK(EXTENSION(ncgds_set_stream)(streams[i]));
        round_trips_behind(streams[i], device_new(MIB));
    }
}

/* A kernel may write any host memory on some systems. These stand for one. */
static struct field queued_field;

static void write_values(void *buffer)
{
    void *values = field_values(queued_field);
    memcpy(buffer, values, field_bytes(queued_field));
    free(values);
}

static void erase_values(void *buffer)
{
    memset(buffer, 0, field_bytes(queued_field));
}

static void host_round_trips_behind(CUstream stream, void *buffer)
{
    OK(EXTENSION(ncgds_set_stream)(stream));
    for (size_t i = 0; i < LENGTH(fields); i++) {
        struct field field = queued_field = fields[i];
        erase_values(buffer);
        CU(cuLaunchHostFunc(stream, write_values, buffer));
        field_write("a.nc", field, buffer);
        field_check_with_stock("a.nc", field);

        CU(cuLaunchHostFunc(stream, erase_values, buffer));
        field_read("a.nc", field, buffer);
        CU(cuStreamSynchronize(stream));
        field_check_buffer(field, buffer);
    }
}

TEST(pinned_memory_waits_for_the_stream_that_was_named)
{
    void *pinned;
    use_device(0);
    CU(cuMemAllocHost(&pinned, MIB));
    host_round_trips_behind(new_stream(), pinned);
}

/* Without a report, calls on forwarded files take their shortest way. */
TEST(plain_host_memory_waits_for_the_stream_that_was_named)
{
    unsetenv("NCGDS_REPORT");
    use_device(0);
    host_round_trips_behind(new_stream(), malloc(MIB));
    host_round_trips_behind(NULL, malloc(MIB));
}

TEST(a_default_stream_has_no_work_while_there_is_no_context)
{
    struct field field = fields[2];
    OK(EXTENSION(ncgds_set_stream)(NULL));
    field_write("a.nc", field, field_values(field));
    CU(cuInit(0));
    field_write("a.nc", field, field_values(field));
    field_check_with_stock("a.nc", field);
}

TEST(host_memory_waits_for_nothing_unless_a_stream_is_named)
{
    struct field field = fields[2];
    use_device(0);
    OK(EXTENSION(ncgds_set_stream)(new_stream()));
    OK(EXTENSION(ncgds_clear_stream)());
    field_write("a.nc", field, field_values(field));
    field_check_with_stock("a.nc", field);
    if (simgpu_present())
        CHECK_EQ(simgpu()->calls("cuStreamSynchronize") + simgpu()->calls("cuCtxSynchronize"), 0);
}

TEST(a_host_buffer_is_not_written_if_its_stream_fails)
{
    need_the_simulator();
    use_device(0);
    OK(EXTENSION(ncgds_set_stream)(new_stream()));
    simgpu()->set("FAIL", "cuStreamSynchronize:1+=700");
    for (size_t i = 0; i < LENGTH(fields); i++) {
        size_t records;
        int ncid = field_create("a.nc", fields[i]);
        capture_stderr();
        RETURNS(field_put(ncid, fields[i], field_values(fields[i])), NC_EIO);
        CHECK(strstr(captured_stderr(), "ncgds_clear_stream"));
        OK(nc_inq_dimlen(ncid, 0, &records));
        CHECK_EQ(records, fields[i].fixed);
        OK(nc_close(ncid));
    }
}

TEST(a_call_waits_for_the_context_that_holds_the_buffer)
{
    CUcontext context;
    CU(cuInit(0));
    CU(cuCtxCreate(&context, 0, 0));
    CUstream stream = new_stream();
    void *buffer = device_new(MIB);
    use_device(0);
    round_trips_behind(stream, buffer);
}

static void set_flag(void *flag)
{
    *(bool *)flag = true;
}

TEST(other_streams_are_left_running_until_the_name_is_withdrawn)
{
    struct field field = fields[2];
    bool finished = false;
    use_device(0);
    void *buffer = field_on_device(field);
    int ncid = field_create("a.nc", field);
    OK(field_put(ncid, field, buffer));

    OK(EXTENSION(ncgds_set_stream)(new_stream()));
    CU(cuLaunchHostFunc(new_stream(), set_flag, &finished));
    OK(field_put(ncid, field, buffer));
    OK(field_get(ncid, field, buffer));
    /* Only the simulator holds work back until it is waited for. */
    CHECK(!simgpu_present() || !finished);

    OK(EXTENSION(ncgds_clear_stream)());
    OK(field_put(ncid, field, buffer));
    CHECK(finished);
    OK(nc_close(ncid));
}

TEST(a_buffer_may_be_overwritten_and_freed_as_soon_as_the_put_returns)
{
    use_device(0);
    for (size_t i = 0; i < LENGTH(fields); i++) {
        void *buffer = field_on_device(fields[i]);
        int ncid = field_create("a.nc", fields[i]);
        OK(field_put(ncid, fields[i], buffer));
        field_erase(fields[i], buffer);
        CU(cuMemFree((CUdeviceptr)buffer));
        OK(nc_close(ncid));
        field_check_with_stock("a.nc", fields[i]);
    }
}
