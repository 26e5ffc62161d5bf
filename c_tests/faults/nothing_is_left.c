/* What we hold on the GPU does not grow from file to file, and a forked child spares it. */
#include "leaks.h"

#include <unistd.h>

static const struct field fields[] = {
    {.records = 3, .rows = 600, .columns = 600, .chunks = {2, 512, 512}},
    {.records = 3, .rows = 60, .columns = 50, .doubles = true, .compressed = true},
    {.records = 3, .rows = 60, .columns = 50, .fixed = true},
    {.records = 3, .rows = 60, .columns = 50, .mode = NC_NETCDF4},
    {.records = 3, .rows = 60, .columns = 50, .mode = NC_64BIT_OFFSET},
};

/* The arena is so small that a buffer which was never given back would soon show as staging. */
static void every_close_leaves_nothing(void)
{
    setenv("NCGDS_DEVICE_MEMORY", "24M", 1);
    use_device(0);
    void *buffer = device_new(field_bytes(fields[0]));
    size_t descriptors = open_descriptors();
    for (size_t i = 0; i < 6 * LENGTH(fields); i++) {
        struct field field = fields[i % LENGTH(fields)];
        field_write("a.nc", field, field_upload(field, buffer));
        check_that_little_is_left(1);
        field_read("a.nc", field, buffer);
        check_that_little_is_left(1);

        int ncid = field_create("a.nc", field);
        OK(field_put(ncid, field, buffer));
        OK(nc_abort(ncid));
        check_that_little_is_left(1);
    }
    CHECK(!report_has_note("a.nc", "/ta", "out of memory"));
    CHECK_EQ(open_descriptors(), descriptors);
    CHECK_EQ(counted(SIMGPU_MODULES), 1);
}

TEST(with_cufile)
{
    every_close_leaves_nothing();
    CHECK(simgpu()->calls("cuFileBufRegister") > 0);
}

TEST(without_cufile)
{
    setenv("NCGDS_CUFILE", "off", 1);
    every_close_leaves_nothing();
}

TEST(a_forked_child_makes_no_cuda_call)
{
    struct field field = fields[0];
    setenv("NCGDS_DEVICE_MEMORY", "24M", 1);
    use_device(0);
    int ncid = field_create("a.nc", field);
    OK(field_put(ncid, field, field_on_device(field)));

    int child = fork();
    if (child == 0) {
        long long calls = simgpu()->calls("*");
        alarm(60);
        field_write("child.nc", fields[1], field_values(fields[1]));
        nc_close(ncid);
        CHECK_EQ(simgpu()->calls("*"), calls);
        exit(0);
    }
    CHECK_EQ(wait_for(child), 0);
    OK(nc_close(ncid));
    field_check_with_stock("a.nc", field);
    field_check_with_stock("child.nc", fields[1]);
    check_that_little_is_left(1);
}
