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

static void *past_our_exports(const char *name)
{
    Dl_info library;
    CHECK(dladdr(dlsym(RTLD_DEFAULT, "nc_strerror"), &library));
    void *function = dlsym(dlopen(library.dli_fname, RTLD_NOW | RTLD_NOLOAD), name);
    CHECK(function && function != dlsym(RTLD_DEFAULT, name));
    return function;
}
#define UNSEEN(name) ((__typeof__(name) *)past_our_exports(#name))

static void put_and_meanwhile(void (*use_input)(int ncid))
{
    kill_if_hung();
    struct field input = {.records = 1, .rows = 2, .columns = 2, .mode = NC_NETCDF4};
    int other = field_create("input.nc", input);
    OK(field_put(other, input, field_values(input)));
    field_write("closed.nc", input, field_values(input));
    use_device(0);
    const float *values = field_on_device(field);
    int ncid = field_create("a.nc", field);
    for (size_t record = 0; record < field.records; record++) {
        OK(nc_put_vara_float(ncid, 0, SIZES(record, 0, 0), SIZES(1, field.rows, field.columns),
                             values + record * field.rows * field.columns));
        for (double end = now() + 0.03; now() < end;)
            use_input(other);
    }
    OK(nc_close(ncid));
    field_check_with_stock("a.nc", field);
    CHECK_ROUTE("a.nc", field, "written", "cufile");
}

static void ask_for_a_length(int ncid)
{
    static __typeof__(nc_inq_dimlen) *inquire;
    size_t length;
    inquire = inquire ? inquire : UNSEEN(nc_inq_dimlen);
    OK(inquire(ncid, 0, &length));
    CHECK_EQ(length, 1);
}

TEST(netcdf_may_be_asked_through_dlsym_between_puts)
{
    put_and_meanwhile(ask_for_a_length);
}

static void open_and_close(int ncid)
{
    OK(UNSEEN(nc_open)("closed.nc", NC_NOWRITE, &ncid));
    OK(UNSEEN(nc_close)(ncid));
}

TEST(files_may_be_opened_through_dlsym_between_puts)
{
    put_and_meanwhile(open_and_close);
}
