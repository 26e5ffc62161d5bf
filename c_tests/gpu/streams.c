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

static CUstream new_stream(void)
{
    CUstream stream;
    CU(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    return stream;
}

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

/* A preloaded program is not linked with the extensions. */
#define EXTENSION(name) ((__typeof__(name) *)dlsym(RTLD_DEFAULT, #name))

TEST(a_call_waits_for_the_stream_that_was_named)
{
    use_device(0);
    CUstream streams[] = {new_stream(), NULL, CU_STREAM_LEGACY, CU_STREAM_PER_THREAD};
    for (size_t i = 0; i < LENGTH(streams); i++) {
        OK(EXTENSION(ncgds_set_stream)(streams[i]));
        round_trips_behind(streams[i], device_new(MIB));
    }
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
