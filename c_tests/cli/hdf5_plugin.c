/* A plain HDF5 program gets the driver from the plugin folder. */
#include "support.h"

#include <hdf5.h>
#include <link.h>

enum { COUNT = 1 << 18, BYTES = COUNT * sizeof(int) };
static int values[COUNT];
static int back[COUNT];

static bool uses_sec2(hid_t file)
{
    return H5Pget_driver(H5Fget_access_plist(file)) == H5FD_SEC2;
}

static void check_dataset(hid_t file, const char *name, void *buffer)
{
    hid_t dataset = H5Dopen2(file, name, H5P_DEFAULT);
    CHECK(H5Dread(dataset, H5T_NATIVE_INT, H5S_ALL, H5S_ALL, H5P_DEFAULT, buffer) >= 0);
    CHECK(H5Dclose(dataset) >= 0);
    buffer_read(back, buffer, BYTES);
    for (int i = 0; i < COUNT; i++)
        CHECK_EQ(back[i], 3 * i);
}

STEP(the_default_driver_reads_it)
{
    unsetenv("HDF5_DRIVER");
    hid_t file = H5Fopen("out.h5", H5F_ACC_RDONLY, H5P_DEFAULT);
    CHECK(file >= 0 && uses_sec2(file));
    check_dataset(file, "contiguous", buffer_new(BYTES));
    check_dataset(file, "chunked", buffer_new(BYTES));
}

static int count_shim(struct dl_phdr_info *object, size_t size, void *count)
{
    (void)size;
    *(int *)count += strstr(object->dlpi_name, "/libncgds.so") &&
                     !strstr(object->dlpi_name, "plugin/libncgds.so");
    return 0;
}

static int loaded_shims(void)
{
    int count = 0;
    dl_iterate_phdr(count_shim, &count);
    return count;
}

/* These are the calls in which HDF5 hands the caller's pointer to the driver untouched. */
static void round_trip(hid_t access)
{
    for (int i = 0; i < COUNT; i++)
        values[i] = 3 * i;
    void *buffer = buffer_from(values, BYTES);
    hid_t file = H5Fcreate("out.h5", H5F_ACC_TRUNC, H5P_DEFAULT, access);
    CHECK(file >= 0 && !uses_sec2(file));
    CHECK(H5FDis_driver_registered_by_name("gds") > 0);
    CHECK_EQ(loaded_shims(), 1);

    hid_t space = H5Screate_simple(1, (hsize_t[]){COUNT}, NULL);
    hid_t layout = H5Pcreate(H5P_DATASET_CREATE);
    hid_t set = H5Dcreate2(file, "contiguous", H5T_NATIVE_INT, space, 0, layout, 0);
    CHECK(H5Dwrite(set, H5T_NATIVE_INT, H5S_ALL, H5S_ALL, H5P_DEFAULT, buffer) >= 0);
    CHECK(H5Dclose(set) >= 0);
    CHECK(H5Pset_chunk(layout, 1, (hsize_t[]){COUNT}) >= 0);
    set = H5Dcreate2(file, "chunked", H5T_NATIVE_INT, space, 0, layout, 0);
    CHECK(H5Dwrite_chunk(set, H5P_DEFAULT, 0, (hsize_t[]){0}, BYTES, buffer) >= 0);
    CHECK(H5Dclose(set) >= 0);
    CHECK(H5Fclose(file) >= 0);

    file = H5Fopen("out.h5", H5F_ACC_RDONLY, access);
    check_dataset(file, "contiguous", buffer_new(BYTES));
    CHECK(H5Fclose(file) >= 0);
    WITHOUT_SHIM(the_default_driver_reads_it, "");
}

static hid_t access_by_name(void)
{
    hid_t access = H5Pcreate(H5P_FILE_ACCESS);
    CHECK(H5Pset_driver_by_name(access, "gds", NULL) >= 0);
    return access;
}

TEST(hdf5_driver_in_the_environment_selects_it)
{
    setenv("HDF5_DRIVER", "gds", 1);
    round_trip(H5P_DEFAULT);
}

TEST(a_program_selects_it_by_name)
{
    round_trip(access_by_name());
}

TEST(it_loads_again_after_hdf5_was_closed)
{
    round_trip(access_by_name());
    CHECK(H5close() >= 0);
    round_trip(access_by_name());
}

/* With the shim preloaded too, the plugin hands HDF5 the driver of that one. */
TEST(netcdf_works_on_top_of_it)
{
    setenv("HDF5_DRIVER", "gds", 1);
    int ncid;
    int dimid;
    int varid;
    OK(nc_create("out.nc", NC_NETCDF4, &ncid));
    hid_t file;
    CHECK_EQ(H5Fget_obj_ids(H5F_OBJ_ALL, H5F_OBJ_FILE, 1, &file), 1);
    CHECK(!uses_sec2(file));
    OK(nc_def_dim(ncid, "x", 3, &dimid));
    OK(nc_def_var(ncid, "v", NC_INT, 1, &dimid, &varid));
    OK(nc_put_var_int(ncid, varid, (int[]){4, 5, 6}));
    OK(nc_close(ncid));
    OK(nc_open("out.nc", NC_NOWRITE, &ncid));
    OK(nc_get_var_int(ncid, varid, back));
    CHECK_BYTES(back, ((int[]){4, 5, 6}), 3 * sizeof(int));
    OK(nc_close(ncid));
}
