/* After a put from the GPU, a thread of ours compresses the values and would have HDF5 place them.
 * Meanwhile the program may be in that HDF5 by ways that pass none of our exports. */
#include "field.h"

#include <time.h>

static const struct field field = {.records = 40, .rows = 64, .columns = 64, .compressed = true};

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

TEST(netcdf_may_be_called_through_dlsym_between_puts)
{
    Dl_info library;
    CHECK(dladdr(dlsym(RTLD_DEFAULT, "nc_strerror"), &library));
    __typeof__(nc_inq_dimlen) *inquire =
        dlsym(dlopen(library.dli_fname, RTLD_NOW | RTLD_NOLOAD), "nc_inq_dimlen");
    CHECK(inquire && inquire != dlsym(RTLD_DEFAULT, "nc_inq_dimlen"));

    struct field input = {.records = 1, .rows = 2, .columns = 2, .mode = NC_NETCDF4};
    int other = field_create("input.nc", input);
    OK(field_put(other, input, field_values(input)));
    use_device(0);
    const float *values = field_on_device(field);
    int ncid = field_create("a.nc", field);
    for (size_t record = 0; record < field.records; record++) {
        OK(nc_put_vara_float(ncid, 0, SIZES(record, 0, 0), SIZES(1, field.rows, field.columns),
                             values + record * field.rows * field.columns));
        for (double end = now() + 0.03; now() < end;) {
            size_t length;
            OK(inquire(other, 0, &length));
            CHECK_EQ(length, 1);
        }
    }
    OK(nc_close(ncid));
    field_check_with_stock("a.nc", field);
    CHECK_ROUTE("a.nc", field, "written", "cufile");
}
