/* What writing from the GPU costs, in calls and memory, and when a put returns. */
#include "field.h"

#include <sched.h>

static void check_whole_pages(const char *path, struct field field)
{
    CHECK_ROUTE(path, field, "written", "cufile");
    CHECK(calls("cuFileWrite") > 0);
    CHECK_EQ(counted(SIMGPU_CUFILE_PARTIAL_WRITES), 0);
    CHECK_EQ(counted(SIMGPU_CUFILE_EXTENDING_WRITES), 0);
    CHECK_EQ(counted(SIMGPU_CUFILE_BYTES_UNREGISTERED), 0);
    CHECK_EQ(counted(SIMGPU_CUFILE_BYTES_ALIGNED), counted(SIMGPU_CUFILE_BYTES_WRITTEN));
    CHECK((size_t)counted(SIMGPU_BYTES_TO_HOST) < field_bytes(field) / 50);
    field_check_with_stock(path, field);
}

/* Three records of 10 MB. */
static const struct field large = {.records = 3, .rows = 1601, .columns = 1563};

/* The buffer is spoilt before any write may go on, so the puts must have copied it. */
static void returns_while_writes_are_held(struct field field)
{
    use_device(0);
    void *buffer = field_on_device(field);
    int ncid = field_create("a.nc", field);
    kill_if_hung();
    simgpu()->set("HOLD", "1");
    OK(field_put(ncid, field, buffer));
    field_erase(field, buffer);
    CHECK_EQ(counted(SIMGPU_CUFILE_BYTES_WRITTEN), 0);
    simgpu()->set("HOLD", NULL);
    OK(nc_close(ncid));
    CHECK(counted(SIMGPU_HIGH_PRIORITY_STREAMS_MADE) > 0);
    check_whole_pages("a.nc", field);
}

STEP(three_small_records_return)
{
    returns_while_writes_are_held((struct field){.records = 3, .rows = 600, .columns = 600});
}

TEST(puts_of_whole_chunks_do_not_wait_for_the_disk)
{
    struct field field = large;
    field.chunks[0] = 1, field.chunks[1] = field.rows, field.chunks[2] = field.columns;
    returns_while_writes_are_held(field);
}

TEST(puts_of_edge_chunks_do_not_wait_for_the_disk)
{
    struct field field = large;
    field.chunks[0] = 1, field.chunks[1] = 101, field.chunks[2] = 77;
    returns_while_writes_are_held(field);
}

TEST(contiguous_puts_do_not_wait_for_the_disk)
{
    struct field field = large;
    field.fixed = true;
    returns_while_writes_are_held(field);
}

static void bind_to_one_core(void)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    CHECK_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    unsetenv("NCGDS_THREADS");
}

TEST(a_rank_that_is_bound_to_one_core_does_not_wait_either)
{
    bind_to_one_core();
    WITH_SHIM(three_small_records_return, "");
}

TEST(converted_puts_do_not_wait_for_the_disk)
{
    struct field field = large;
    field.fixed = field.doubles = true;
    returns_while_writes_are_held(field);
}

TEST(puts_to_the_same_place_do_not_wait_and_the_last_one_wins)
{
    struct field field = large;
    field.records = 1, field.fixed = true;
    use_device(0);
    void *buffer = device_new(field_bytes(field));
    int ncid = field_create("a.nc", field);
    kill_if_hung();
    simgpu()->set("HOLD", "1");
    field_erase(field, buffer);
    for (int stale = 0; stale < 3; stale++)
        OK(field_put(ncid, field, buffer));
    OK(field_put(ncid, field, field_upload(field, buffer)));
    simgpu()->set("HOLD", NULL);
    OK(nc_close(ncid));
    field_check_with_stock("a.nc", field);
}

/* Each write waits for the one before it. */
STEP(rewrites_one_place)
{
    struct field field = {.records = 1, .rows = 64, .columns = 256, .fixed = true};
    use_device(0);
    void *buffer = field_on_device(field);
    int ncid = field_create("a.nc", field);
    for (int i = 0; i < 5000; i++)
        OK(field_put(ncid, field, buffer));
    OK(nc_close(ncid));
    field_check_with_stock("a.nc", field);
}

TEST(a_long_chain_of_writes_on_one_core)
{
    bind_to_one_core();
    WITH_SHIM(rewrites_one_place, "");
}

TEST(a_large_deflated_put_makes_few_calls)
{
    struct field field = {.records = 1, .rows = 8192, .columns = 4096, .chunks = {1, 512, 512},
                          .compressed = true};
    use_device(0);
    void *buffer = field_on_device(field);
    long long before = waits();
    field_write("a.nc", field, buffer);
    printf("%lld waits, %lld writes\n", waits() - before, calls("cuFileWrite"));
    CHECK(waits() - before <= 16);
    CHECK(calls("cuFileWrite") <= 16);
    check_whole_pages("a.nc", field);
}

TEST(index_nodes_between_small_chunks_do_not_part_a_write)
{
    struct field field = {.records = 1, .rows = 1500, .columns = 1500, .chunks = {1, 50, 50},
                          .compressed = true};
    use_device(0);
    field_write("a.nc", field, field_on_device(field));
    CHECK_EQ(calls("cuFileWrite"), 1);
    check_whole_pages("a.nc", field);
}

TEST(the_arena_is_kept_from_file_to_file)
{
    const struct field fields[] = {
        {.records = 2, .rows = 300, .columns = 200},
        {.records = 2, .rows = 30, .columns = 20, .doubles = true, .compressed = true},
    };
    use_device(0);
    void *buffers[] = {field_on_device(fields[0]), field_on_device(fields[1])};
    long long before = calls("cuMemAlloc");
    for (int file = 0; file < 102; file++) {
        field_write(text("%d.nc", file % 2), fields[file % 2], buffers[file % 2]);
        CHECK_EQ(calls("cuMemAlloc") - before, 1);
    }
    CHECK_EQ(calls("cuMemFree"), 0);
    CHECK_EQ(calls("cuFileBufRegister"), 1);
    field_check_with_stock("0.nc", fields[0]);
    field_check_with_stock("1.nc", fields[1]);
}

static void stays_within(const char *variable, size_t limit, struct field field, const char *route)
{
    setenv(variable, text("%zu", limit), 1);
    use_device(0);
    void *buffer = field_on_device(field);
    long long own = counted(SIMGPU_DEVICE_BYTES);
    field_round_trip("a.nc", field, buffer);
    CHECK((size_t)(counted(SIMGPU_PEAK_DEVICE_BYTES) - own) <= limit);
    CHECK_ROUTE("a.nc", field, "written", route);
}

TEST(a_contiguous_put_larger_than_the_limit_waits_for_its_turn)
{
    struct field field = large;
    field.fixed = field.doubles = true;
    stays_within("NCGDS_DEVICE_MEMORY", 4 * MIB, field, "cufile");
}

TEST(a_compressed_put_larger_than_the_limit_waits_for_its_turn)
{
    struct field field = {.records = 2, .rows = 1200, .columns = 1000, .chunks = {1, 200, 200},
                          .compressed = true};
    stays_within("NCGDS_DEVICE_MEMORY", 4 * MIB, field, "cufile");
}

TEST(open_chunks_beyond_the_limit_are_evicted)
{
    struct field field = large;
    field.chunks[0] = 3, field.chunks[1] = field.chunks[2] = 200;
    stays_within("NCGDS_MEMORY", 8 * MIB, field, "cufile");
}

TEST(chunks_beyond_the_default_limit_reuse_their_memory_until_the_close)
{
    struct field field = {.records = 12, .rows = 600, .columns = 500, .chunks = {2, 600, 500}};
    setenv("NCGDS_MEMORY", "1M", 1);
    use_device(0);
    void *buffer = field_on_device(field);
    long long own = counted(SIMGPU_DEVICE_BYTES), before = calls("cuMemAlloc");
    field_write("a.nc", field, buffer);
    CHECK(calls("cuMemAlloc") - before <= 4);
    CHECK((size_t)(counted(SIMGPU_DEVICE_BYTES) - own) <= MIB);
    CHECK_ROUTE("a.nc", field, "written", "cufile");
    field_check_with_stock("a.nc", field);
}

TEST(a_chunk_that_does_not_fit_the_limit_is_staged)
{
    struct field field = {.records = 1, .rows = 800, .columns = 800, .chunks = {1, 800, 800},
                          .compressed = true};
    stays_within("NCGDS_DEVICE_MEMORY", 2 * MIB, field, "staged");
    CHECK(report_has_note("a.nc", "/ta", "NCGDS_DEVICE_MEMORY"));
}

TEST(values_that_need_no_kernel_go_straight_to_the_file_if_there_is_no_room)
{
    struct field field = large;
    field.fixed = true;
    stays_within("NCGDS_DEVICE_MEMORY", 4096, field, "cufile");
    CHECK_EQ(counted(SIMGPU_CUFILE_PARTIAL_WRITES), 0);
}

TEST(cufile_is_not_tried_again_on_a_file_where_it_has_failed)
{
    struct field field = {.records = 20, .rows = 100, .columns = 100};
    use_device(0);
    simgpu()->set("FAIL", "cuFileWrite:1+");
    field_write("a.nc", field, field_on_device(field));
    /* Both workers may have begun before either has failed. */
    CHECK(calls("cuFileWrite") <= 2);
    field_check_with_stock("a.nc", field);

    simgpu()->set("FAIL", "cuFileRead:1+");
    void *buffer = device_new(field_bytes(field));
    field_read("a.nc", field, buffer);
    CHECK(calls("cuFileRead") <= 2);
    CHECK_ROUTE("a.nc", field, "read", "staged");
    field_check_buffer(field, buffer);
}
