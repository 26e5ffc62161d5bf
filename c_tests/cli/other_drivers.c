/* HDF5.VFD and NCGDS_VFD can name any HDF5 driver, with HDF5 1.14 and later. */
#include "support.h"

#include <hdf5.h>

static void write_ncrc(const char *content)
{
    write_file(".ncrc", content, strlen(content));
}

static hid_t driver_of_the_open_file(void)
{
    hid_t file;
    CHECK_EQ(H5Fget_obj_ids(H5F_OBJ_ALL, H5F_OBJ_FILE, 1, &file), 1);
    return H5Pget_driver(H5Fget_access_plist(file));
}

TEST(an_unknown_name_is_refused_and_named)
{
    int ncid;
    write_ncrc("HDF5.VFD=Nonesuch\n");
    setenv("HDF5_PLUGIN_PATH", "my/plugins", 1);
    capture_stderr();
    int status = nc_create("out.nc", NC_NETCDF4, &ncid);
    const char *message = captured_stderr();
    CHECK(status != NC_NOERR);
    CHECK(strstr(message, "Nonesuch"));
    CHECK(strchr(message, '\n') == message + strlen(message) - 1);
    CHECK(strstr(message, H5_VERSION_GE(1, 14, 0) ? "my/plugins" : "1.14"));
}

TEST(classic_files_ignore_the_name)
{
    int ncid;
    setenv("NCGDS_VFD", "Nonesuch", 1);
    OK(nc_create("out.nc", NC_64BIT_OFFSET, &ncid));
    OK(nc_close(ncid));
    OK(nc_open("out.nc", NC_NOWRITE, &ncid));
    OK(nc_close(ncid));
}

TEST(the_flag_beats_the_name)
{
    int ncid;
    setenv("NCGDS_VFD", "stdio", 1);
    OK(nc_create("out.nc", NC_NETCDF4 | NC_HDF5GDS, &ncid));
    CHECK(driver_of_the_open_file() != H5FD_STDIO);
    OK(nc_close(ncid));
    CHECK(strcmp(report_driver("out.nc"), "gds") == 0);
}

#if H5_VERSION_GE(1, 14, 0)

STEP(read_it)
{
    int ncid;
    int values[3];
    OK(nc_open("out.nc", NC_NOWRITE, &ncid));
    CHECK_EQ(driver_of_the_open_file(), shim_is_loaded() ? H5FD_STDIO : H5FD_SEC2);
    OK(nc_get_var_int(ncid, 0, values));
    CHECK_BYTES(values, ((int[]){4, 5, 6}), sizeof values);
    OK(nc_close(ncid));
}

TEST(a_driver_of_hdf5s_own_carries_the_file)
{
    int ncid;
    int dimid;
    int varid;
    write_ncrc("hdf5.vfd = STDIO\r\n");
    OK(nc_create("out.nc", NC_NETCDF4, &ncid));
    CHECK_EQ(driver_of_the_open_file(), H5FD_STDIO);
    OK(nc_def_dim(ncid, "x", 3, &dimid));
    OK(nc_def_var(ncid, "v", NC_INT, 1, &dimid, &varid));
    OK(nc_put_var_int(ncid, varid, buffer_from((int[]){4, 5, 6}, 3 * sizeof(int))));
    OK(nc_close(ncid));
    WITH_SHIM(read_it, "");
    WITHOUT_SHIM(read_it, "");
}

static char configuration[64];

static H5FD_t *note_configuration(const char *name, unsigned flags, hid_t access, haddr_t limit)
{
    (void)name;
    (void)flags;
    (void)limit;
    H5Pget_driver_config_str(access, configuration, sizeof configuration);
    return NULL;
}

TEST(the_configuration_reaches_the_driver)
{
    /* HDF5 insists on these functions, but a driver that opens nothing never has them called. */
    void *never = (void *)abort;
    H5FD_class_t listener = {
        .version = H5FD_CLASS_VERSION, .value = 300, .name = "Listener", .maxaddr = 1 << 30,
        .open = note_configuration, .close = never, .get_eoa = never, .set_eoa = never,
        .get_eof = never, .read = never, .write = never};
    CHECK(H5FDregister(&listener) >= 0);
    write_ncrc("HDF5.VFD=Listener\nHDF5.VFD.CONFIG = Depth=4; Mode=#2 # a comment\n");
    int ncid;
    CHECK(nc_create("out.nc", NC_NETCDF4, &ncid) != NC_NOERR);
    CHECK(strcmp(configuration, "Depth=4; Mode=#2") == 0);
}

#endif
