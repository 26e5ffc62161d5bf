/* Kept files beside HDF5's own interface, forks, threads and shutdowns. */
#include "kept.h"

#include <pthread.h>
#include <unistd.h>

SCENARIO(hdf5_finds_no_object_of_a_closed_file)
{
    /* libnetcdf itself leaks the ids of some types. */
    unsigned kinds = H5F_OBJ_ALL & ~H5F_OBJ_DATATYPE;
    hid_t ids[16];
    get_kept("a.nc");
    say("HDF5 counts %zd", H5Fget_obj_count(H5F_OBJ_ALL, kinds));
    get_kept("a.nc");
    say("HDF5 lists %zd", H5Fget_obj_ids(H5F_OBJ_ALL, kinds, LENGTH(ids), ids));
    get_kept("a.nc");

    /* This is what h5py asks at each close. */
    hid_t file = H5Fopen("a.nc", H5F_ACC_RDONLY, H5P_DEFAULT);
    say("it lists %zd for its own open", H5Fget_obj_ids(file, H5F_OBJ_ALL, LENGTH(ids), ids));
    visit("a.nc", KEPT);
    H5_OK(H5Fclose(file));
}

SCENARIO(an_id_that_hdf5_has_listed_outlives_the_close)
{
    hid_t dataset;
    float values[SIZE];
    visit_plain("plain.nc", ANEW);
    int ncid = open_file("plain.nc", NC_NOWRITE);
    CHECK_EQ(H5Fget_obj_ids(H5F_OBJ_ALL, H5F_OBJ_DATASET, 1, &dataset), 1);
    H5_OK(H5Iinc_ref(dataset));
    /* Older versions refuse to close a file that has an open object. */
    if (netcdf_version() >= 40900)
        close_from(ncid, KEPT);
    H5_OK(H5Dread(dataset, H5T_NATIVE_FLOAT, H5S_ALL, H5S_ALL, H5P_DEFAULT, values));
    say_values("the id gives", values, SIZE);
    H5_OK(H5Dclose(dataset));
}

/* libnetcdf cannot use strings again after this. */
SCENARIO(hdf5_shuts_down)
{
    visit_plain("plain.nc", ANEW);
    visit_plain("plain.nc", KEPT);
    H5_OK(H5close());
    H5_OK(H5open());
    visit_plain("plain.nc", ANEW);
    visit_plain("plain.nc", KEPT);
}

SCENARIO(libnetcdf_shuts_down)
{
    get_kept("a.nc");
    SAY_STATUS(nc_finalize());
    get_kept("a.nc");
}

SCENARIO(both_sides_of_a_fork_have_the_kept_files)
{
    get_kept("a.nc");
    get_kept("b.nc");
    int ncid = open_file("b.nc", NC_NOWRITE);
    pid_t child = fork();
    if (child == 0) {
        visit("a.nc", KEPT);
        describe(ncid);
        close_from(ncid, ANEW);
        visit("b.nc", KEPT);
        exit(0);
    }
    CHECK_EQ(wait_for(child), 0);
    describe(ncid);
    close_from(ncid, KEPT);
    visit("a.nc", KEPT);
    visit("b.nc", KEPT);
}

static void visit_at_exit(void)
{
    visit_plain("plain.nc", EITHER);
}

SCENARIO(an_exit_handler_opens_a_kept_file)
{
    visit_plain("plain.nc", ANEW);
    atexit(visit_at_exit);
    visit_plain("plain.nc", KEPT);
}

enum { THREADS = 4, ROUNDS = 50 };

static void *keep_reopening(void *first)
{
    for (size_t round = (size_t)first; round < ROUNDS; round++) {
        int ncid, version = 1 + round % 2;
        float value;
        OK(nc_open(version == 1 ? "a.nc" : "b.nc", NC_NOWRITE, &ncid));
        OK(nc_get_var1_float(ncid, 0, SIZES(0, 0), &value));
        CHECK(value == 100 * version);
        OK(nc_close(ncid));
    }
    return NULL;
}

/* Stock would crash. */
SCENARIO(threads_open_the_same_files)
{
    pthread_t threads[THREADS];
    size_t count = shim_is_loaded() ? THREADS : 0;
    get_kept("a.nc");
    for (size_t i = 0; i < count; i++)
        CHECK_EQ(pthread_create(&threads[i], NULL, keep_reopening, (void *)i), 0);
    for (size_t i = 0; i < count; i++)
        CHECK_EQ(pthread_join(threads[i], NULL), 0);
    visit("a.nc", KEPT);
}
