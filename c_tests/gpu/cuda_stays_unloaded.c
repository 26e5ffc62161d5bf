/* CUDA is the program's to load and to start. This program is not linked with it. */
#include "support.h"

#include <dlfcn.h>

static void write_a_record(const char *path, const float *values)
{
    struct layout layout = {.width = 999};
    struct series series = series_create(path, NC_NETCDF4 | NC_HDF5GDS, layout);
    OK(nc_put_vara_float(series.ncid, series.varid, SIZES(0, 0), SIZES(1, 999), values));
    OK(nc_close(series.ncid));
}

static const float on_host[999];

static bool is_loaded(const char *library)
{
    return dlopen(library, RTLD_LAZY | RTLD_NOLOAD) != NULL;
}

TEST(a_host_program_loads_nothing_of_cuda)
{
    write_a_record("a.nc", on_host);
    CHECK_EQ(report_bytes("a.nc", "/ta", "written", "host"), sizeof on_host);
    CHECK(!is_loaded("libcuda.so.1"));
    CHECK(!is_loaded("libcufile.so.0"));
}

TEST(a_driver_that_is_only_loaded_is_not_started)
{
    int (*count_devices)(int *) = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuDeviceGetCount");
    write_a_record("a.nc", on_host);
    CHECK_EQ(count_devices(&(int){0}), 3);
    CHECK(!is_loaded("libcufile.so.0"));
}

TEST(a_driver_that_is_loaded_late_is_noticed)
{
    write_a_record("a.nc", on_host);
    void *other = dlopen("libanl.so.1", RTLD_NOW);
    CHECK(other);
    write_a_record("a.nc", on_host);
    dlclose(other);
    write_a_record("b.nc", buffer_from(on_host, sizeof on_host));
    CHECK_EQ(report_pipeline("b.nc", "/ta", "written"), sizeof on_host);
}
