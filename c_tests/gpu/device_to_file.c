/* Device data goes to the file and back through cuFile, but for partial pages and small pieces. */
#include "field.h"

#include <unistd.h>

/* The bytes that the library copied to the host in takes_the_gpu_path. */
static size_t to_host;

static void takes_the_gpu_path(struct field field)
{
    use_device(0);
    void *buffer = field_on_device(field);
    field_write("a.nc", field, buffer);
    field_erase(field, buffer);
    field_read("a.nc", field, buffer);

    CHECK_ROUTE("a.nc", field, "written", "cufile");
    CHECK_ROUTE("a.nc", field, "read", "cufile");
    if (simgpu_present() && !cufile_is_simulated())
        CHECK_EQ(simgpu()->calls("cuFile*"), 0);
    CHECK_EQ(counted(SIMGPU_CUFILE_PARTIAL_WRITES), 0);
    to_host = counted(SIMGPU_BYTES_TO_HOST);
    field_check_buffer(field, buffer);
    field_check_with_stock("a.nc", field);
    CHECK(access("cufile.log", F_OK) != 0);
}

static void stays_off_the_host(struct field field)
{
    size_t stored = field_bytes(field) >> field.doubles;
    takes_the_gpu_path(field);
    /* NVIDIA's cuFile, where it runs on the simulated driver, makes host copies of its own. */
    if (cufile_is_simulated()) {
        CHECK(to_host < stored / 50);
        CHECK((size_t)counted(SIMGPU_CUFILE_BYTES_WRITTEN) + to_host >= stored);
        CHECK((size_t)counted(SIMGPU_CUFILE_BYTES_READ) >= stored - stored / 50);
    }
}

TEST(eight_records_of_16_mib)
{
    stays_off_the_host((struct field){.records = 8, .rows = 2048, .columns = 2048});
    if (cufile_is_simulated())
        CHECK_EQ(counted(SIMGPU_CUFILE_BYTES_ALIGNED), 2 * 8 * 16 * MIB);
}

TEST(default_chunks_that_overhang_the_record)
{
    stays_off_the_host((struct field){.records = 2, .rows = 2051, .columns = 2063});
}

static const struct field edges = {.records = 5, .rows = 301, .columns = 203,
                                   .chunks = {2, 160, 128}};

TEST(edge_chunks_that_span_records)
{
    stays_off_the_host(edges);
}

TEST(edge_chunks_without_fill)
{
    struct field field = edges;
    field.no_fill = true;
    stays_off_the_host(field);
}

TEST(edge_chunks_on_a_fixed_dimension)
{
    struct field field = edges;
    field.fixed = true;
    stays_off_the_host(field);
}

TEST(edge_chunks_from_doubles)
{
    struct field field = edges;
    field.doubles = true;
    stays_off_the_host(field);
}

TEST(chunks_far_smaller_than_a_page)
{
    takes_the_gpu_path((struct field){.records = 9, .rows = 7, .columns = 11, .chunks = {1, 3, 5}});
    CHECK_EQ(counted(SIMGPU_CUFILE_BYTES_WRITTEN) + counted(SIMGPU_CUFILE_BYTES_READ), 0);
}

TEST(a_contiguous_variable)
{
    stays_off_the_host((struct field){.records = 3, .rows = 701, .columns = 503, .fixed = true});
}

TEST(a_contiguous_variable_without_fill)
{
    stays_off_the_host(
        (struct field){.records = 3, .rows = 701, .columns = 503, .fixed = true, .no_fill = true});
}

TEST(doubles_are_converted_and_compressed_on_the_gpu)
{
    struct field field = {.records = 4, .rows = 512, .columns = 512, .doubles = true,
                          .compressed = true};
    use_device(0);
    void *buffer = field_on_device(field);
    field_write("a.nc", field, buffer);

    CHECK_ROUTE("a.nc", field, "written", "cufile");
    if (cufile_is_simulated()) {
        CHECK((size_t)counted(SIMGPU_BYTES_TO_HOST) < field_bytes(field) / 50);
        CHECK((size_t)counted(SIMGPU_CUFILE_BYTES_WRITTEN) < field_bytes(field) / 4);
    }
    field_check_with_stock("a.nc", field);

    field_erase(field, buffer);
    field_read("a.nc", field, buffer);
    CHECK_ROUTE("a.nc", field, "read", "staged");
    field_check_buffer(field, buffer);
}

TEST(a_file_that_was_renamed_after_it_was_opened)
{
    use_device(0);
    void *buffer = field_on_device(edges);
    int ncid = field_create("a.nc", edges);
    CHECK_EQ(rename("a.nc", "b.nc"), 0);
    write_file("a.nc", "other", 5);
    OK(field_put(ncid, edges, buffer));
    OK(nc_close(ncid));

    CHECK_ROUTE("a.nc", edges, "written", "cufile");
    field_check_with_stock("b.nc", edges);
    size_t size;
    CHECK_BYTES(read_file("a.nc", &size), "other", 6);
}

static const struct field last = {.records = 3, .rows = 256, .columns = 256, .chunks = {2, 99, 99}};

STEP(exits_without_closing)
{
    use_device(0);
    OK(field_put(field_create("a.nc", last), last, field_on_device(last)));
    /* As the CUDA runtime does on its way out. */
    CU(cuDevicePrimaryCtxRelease(0));
}

TEST(chunks_still_on_the_gpu_are_written_at_exit)
{
    WITH_SHIM(exits_without_closing, "");
    field_check_with_stock("a.nc", last);
}
