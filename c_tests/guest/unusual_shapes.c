/* Variables whose shape follows rules that the pipeline does not know are left to libnetcdf. The
 * other variables of the file keep the pipeline. */
#include "plain_hdf5.h"
#include "transcript.h"

#include <dlfcn.h>

static void define(int group, const char *name, int rank, const int *dimids)
{
    int varid;
    OK(nc_def_var(group, name, NC_FLOAT, rank, dimids, &varid));
    OK(nc_def_var_chunking(group, varid, NC_CHUNKED, SIZES(4, 3)));
    OK(nc_def_var_deflate(group, varid, 1, 1, 1));
}

/* The unlimited dimension belongs to /a, like /a/own. `name` is /v or /b/v. libnetcdf takes the
 * dimension's length from the variables in and below /a alone. */
static int create_with_foreign_dimension(const char *name, int *time)
{
    int ncid, a, b, dimids[2];
    OK(nc_create("a.nc", NC_NETCDF4 | gds_flag(), &ncid));
    OK(nc_def_grp(ncid, "a", &a));
    OK(nc_def_grp(ncid, "b", &b));
    OK(nc_def_dim(a, "time", NC_UNLIMITED, &dimids[0]));
    OK(nc_def_dim(ncid, "x", 3, &dimids[1]));
    define(a, "own", 1, dimids);
    /* libnetcdf writes a parent group first, and needs the dimension to be in the file by then. */
    OK(nc_enddef(ncid));
    define(strcmp(name, "/v") == 0 ? ncid : b, "v", 2, dimids);
    *time = dimids[0];
    return ncid;
}

static void say_length(int ncid, int dimid)
{
    size_t length;
    OK(nc_inq_dimlen(ncid, dimid, &length));
    say("the dimension's length is %zu", length);
}

STEP(append_in_step)
{
    int time;
    int ncid = create_with_foreign_dimension(arg, &time);
    for (size_t record = 0; record < 6; record++) {
        OK(put(ncid, "/a/own", record, 1, record));
        OK(put(ncid, arg, record, 1, 100 * record));
        OK(get_all(ncid, arg));
    }
    OK(put_all(ncid, arg, 1000));
    OK(nc_close(ncid));

    ncid = open_file("a.nc", NC_WRITE);
    OK(put(ncid, "/a/own", 6, 5, 6));
    OK(put(ncid, arg, 5, 3, 2000));
    say_length(ncid, time);
    OK(get(ncid, arg, 0, 8));
    OK(nc_close(ncid));
}

STEP(run_ahead_of_the_dimension)
{
    int time;
    int ncid = create_with_foreign_dimension(arg, &time);
    OK(put(ncid, "/a/own", 0, 2, 0));
    OK(put(ncid, arg, 0, 9, 100));
    for (int reopened = 0; reopened < 2; reopened++) {
        say_length(ncid, time);
        SAY_STATUS(get_all(ncid, arg));
        SAY_STATUS(get(ncid, arg, 0, 9));
        SAY_STATUS(get(ncid, arg, 7, 1));
        SAY_STATUS(put(ncid, arg, 5, 1, 1000 + reopened));
        SAY_STATUS(put_all(ncid, arg, 2000 + reopened));
        OK(nc_close(ncid));
        ncid = open_file("a.nc", NC_WRITE);
    }
    OK(nc_close(ncid));
}

static void check_foreign_dimension(const char *name)
{
    SAME_AS_STOCK(append_in_step, name);
    check_left_to_libnetcdf("a.nc", name);
    check_in_pipeline("a.nc", "/a/own");
    SAME_AS_STOCK(run_ahead_of_the_dimension, name);
    check_left_to_libnetcdf("a.nc", name);
    check_in_pipeline("a.nc", "/a/own");
}

TEST(an_unlimited_dimension_may_come_from_a_sibling_group)
{
    check_foreign_dimension("/b/v");
}

TEST(an_unlimited_dimension_may_come_from_a_child_group)
{
    check_foreign_dimension("/v");
}

/* From HDF5's high-level library, which libnetcdf has loaded. */
static void attach_scale(hid_t dataset, hid_t scale)
{
    herr_t (*set)(hid_t, const char *) = dlsym(RTLD_DEFAULT, "H5DSset_scale");
    herr_t (*attach)(hid_t, hid_t, unsigned) = dlsym(RTLD_DEFAULT, "H5DSattach_scale");
    CHECK(set && attach);
    H5_OK(set(scale, "time"));
    H5_OK(attach(dataset, scale, 0));
}

/* The maximum is in the middle of a chunk, and the dimension is unlimited. */
STEP(grow_past_the_maximum)
{
    enum { MOST = CHUNK + 3 };
    hid_t file = create_file("a.nc");
    hid_t time = create_dataset(file, "time", create_space(2, H5S_UNLIMITED), stored_as(arg));
    hid_t bounded = create_dataset(file, "bounded", create_space(2, MOST), stored_as(arg));
    attach_scale(bounded, time);
    H5_OK(H5Dclose(bounded));
    H5_OK(H5Dclose(time));
    H5_OK(H5Fclose(file));

    int ncid = open_file("a.nc", NC_WRITE);
    OK(put(ncid, "/bounded", 0, MOST - 2, 100));
    SAY_STATUS(put(ncid, "/bounded", CHUNK, CHUNK, 200));
    for (size_t record = MOST - 2; record < MOST + 2; record++) {
        SAY_STATUS(put(ncid, "/bounded", record, 1, 300 + record));
        say_length(ncid, 0);
    }
    OK(put(ncid, "/time", 0, SIZE, 0));
    OK(get(ncid, "/bounded", 0, MOST));
    OK(get_all(ncid, "/time"));
    SAY_STATUS(nc_sync(ncid));
    SAY_STATUS(nc_close(ncid));
}

TEST(a_put_past_a_finite_maximum_fails_alone)
{
    const char *storages[] = {"chunked", "compressed"};
    for (size_t i = 0; i < LENGTH(storages); i++) {
        SAME_AS_STOCK(grow_past_the_maximum, storages[i]);
        check_left_to_libnetcdf("a.nc", "/bounded");
        check_in_pipeline("a.nc", "/time");
    }
}

/* It has no room for a value. libnetcdf takes it for a scalar, or from 4.10 on refuses the file. */
STEP(use_a_null_dataspace)
{
    hid_t file = create_file("a.nc");
    H5_OK(H5Dclose(create_dataset(file, "null", H5Screate(H5S_NULL), stored_as("contiguous"))));
    add_dataset(file, "own", "contiguous", 100);
    H5_OK(H5Fclose(file));

    int ncid;
    if (netcdf_version() >= 41000) {
        RETURNS(nc_open("a.nc", NC_WRITE | gds_flag(), &ncid), NC_EHDFERR);
        return;
    }
    ncid = open_file("a.nc", NC_WRITE);
    SAY_STATUS(get_all(ncid, "/null"));
    SAY_STATUS(put_all(ncid, "/null", 1));
    SAY_STATUS(get_all(ncid, "/null"));
    OK(put(ncid, "/own", 1, 2, 200));
    OK(get_all(ncid, "/own"));
    OK(nc_close(ncid));
}

TEST(a_null_dataspace_holds_no_value)
{
    SAME_AS_STOCK(use_a_null_dataspace, "");
    if (netcdf_version() >= 41000)
        return;
    CHECK_EQ(report_pipeline("a.nc", "/null", "written"), 0);
    check_in_pipeline("a.nc", "/own");
}
