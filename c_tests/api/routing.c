/* Which files take the gds route. */
#include "support.h"

#include <netcdf_mem.h>
#include <unistd.h>

/* A smaller call on a classic file would be left to libnetcdf. */
static const struct layout small = {.width = 5000};

static void expect_route(const char *path, const char *driver, const char *direction)
{
    if (strcmp(report_driver(path), driver) != 0)
        FAIL("%s has the driver \"%s\", not \"%s\"", path, report_driver(path), driver);
    bool ours = strcmp(driver, "gds") == 0;
    CHECK_EQ(report_bytes(path, "/ta", direction, ours ? "host" : "stock"), 20000);
    CHECK_EQ(report_bytes(path, "/ta", direction, ours ? "stock" : "host"), 0);
}

static void expect_create(int mode, int expected_format, const char *driver)
{
    static int files;
    const char *path = text("%d.nc", files++);
    struct series series = series_create(path, mode, small);
    int format, model, reported_mode;
    OK(nc_inq_format(series.ncid, &format));
    OK(nc_inq_format_extended(series.ncid, &model, &reported_mode));
    CHECK_EQ(format, expected_format);
    CHECK_EQ(model, mode & GDS ? NC_FORMATX_NC_HDF5 : NC_FORMATX_NC3);
    CHECK_EQ(reported_mode & NC_HDF5GDS, 0);
    OK(series_put(series, 0));
    OK(nc_close(series.ncid));
    expect_route(path, driver, "written");
    CHECK(stock_reads_series(path, 1));
}

static void expect_open(const char *path, int mode, const char *driver)
{
    unlink("report.jsonl");
    struct series series = series_open(path, mode);
    CHECK(series_has(series, 0));
    OK(nc_close(series.ncid));
    expect_route(path, driver, "read");
}

TEST(the_flag_implies_netcdf4)
{
    expect_create(NC_HDF5GDS, NC_FORMAT_NETCDF4, "gds");
    expect_create(GDS, NC_FORMAT_NETCDF4, "gds");
    expect_create(NC_HDF5GDS | NC_CLASSIC_MODEL, NC_FORMAT_NETCDF4_CLASSIC, "gds");
    expect_open("0.nc", NC_HDF5GDS, "gds");
    expect_open("0.nc", NC_WRITE | GDS, "gds");
}

TEST(the_flag_excludes_the_classic_formats_on_create)
{
    int ncid;
    RETURNS(nc_create("a.nc", NC_HDF5GDS | NC_64BIT_OFFSET, &ncid), NC_EINVAL);
    RETURNS(nc_create("a.nc", NC_HDF5GDS | NC_64BIT_DATA, &ncid), NC_EINVAL);
    CHECK(access("a.nc", F_OK) != 0);
}

TEST(files_without_the_flag_are_left_to_stock)
{
    expect_create(NC_NETCDF4, NC_FORMAT_NETCDF4, "stock");
    expect_open("0.nc", NC_NOWRITE, "stock");
}

TEST(the_flag_on_an_open_takes_a_classic_file_but_no_writable_diskless_one)
{
    expect_create(NC_64BIT_OFFSET, NC_FORMAT_64BIT_OFFSET, "stock");
    expect_open("0.nc", NC_HDF5GDS, "gds");
    expect_create(GDS | NC_DISKLESS | NC_PERSIST, NC_FORMAT_NETCDF4, "stock");
    expect_open("1.nc", NC_HDF5GDS | NC_DISKLESS | NC_WRITE, "stock");
    expect_open("0.nc", NC_HDF5GDS | NC_DISKLESS, "stock");
}

TEST(ncgds_vfd_opts_in_every_file_on_disk)
{
    setenv("NCGDS_VFD", "gds", 1);
    expect_create(NC_NETCDF4, NC_FORMAT_NETCDF4, "gds");
    expect_create(NC_CLOBBER, NC_FORMAT_CLASSIC, "gds");
    expect_open("0.nc", NC_NOWRITE, "gds");
    expect_open("1.nc", NC_NOWRITE, "gds");

    size_t size;
    char *image = read_file("0.nc", &size);
    struct series series = {.width = small.width};
    OK(nc_open_mem("image", NC_NOWRITE, size, image, &series.ncid));
    CHECK(series_has(series, 0));
    OK(nc_close(series.ncid));
    free(image);
}

TEST(ncgds_vfd_off_overrides_the_flag)
{
    setenv("NCGDS_VFD", "off", 1);
    expect_create(NC_HDF5GDS, NC_FORMAT_NETCDF4, "stock");
    expect_open("0.nc", NC_HDF5GDS, "stock");
}

TEST(the_flag_overrides_another_drivers_name)
{
    setenv("NCGDS_VFD", "stdio", 1);
    expect_create(GDS, NC_FORMAT_NETCDF4, "gds");
}

TEST(the_rc_file_opts_in_unless_the_environment_says_off)
{
    write_file(".ncrc", "HDF5.VFD=gds\n", 13);
    expect_create(NC_NETCDF4, NC_FORMAT_NETCDF4, "gds");
    setenv("NCGDS_VFD", "off", 1);
    expect_open("0.nc", NC_NOWRITE, "stock");
}

static void open_twice(int first_flag, int second_flag, const char *driver)
{
    struct series writer = series_create("first.nc", NC_NETCDF4 | first_flag, small);
    OK(series_put(writer, 0));
    CHECK_EQ(link("first.nc", "same_inode.nc"), 0);
    expect_open("same_inode.nc", second_flag, driver);
    OK(nc_close(writer.ncid));
    /* Once closed, the file is free to take the other route. */
    expect_open("first.nc", second_flag, second_flag ? "gds" : "stock");
}

TEST(an_open_file_keeps_our_driver)
{
    open_twice(NC_HDF5GDS, 0, "gds");
}

TEST(an_open_file_keeps_the_stock_driver)
{
    open_twice(0, NC_HDF5GDS, "stock");
}

TEST(the_calls_with_size_hints_are_routed)
{
    size_t hint = NC_SIZEHINT_DEFAULT;
    int ncid;
    OK(nc__create("a.nc", GDS, 0, &hint, &ncid));
    struct series series = series_define(ncid, "ta", small);
    OK(series_put(series, 0));
    OK(nc_close(ncid));
    expect_route("a.nc", "gds", "written");

    OK(nc__open("a.nc", NC_HDF5GDS, &hint, &series.ncid));
    CHECK(series_has(series, 0));
    OK(nc_close(series.ncid));
    expect_route("a.nc", "gds", "read");
}

TEST(the_version_2_create_and_open_are_routed)
{
    struct series series = series_define(nccreate("a.nc", GDS), "ta", small);
    OK(series_put(series, 0));
    CHECK(ncclose(series.ncid) >= 0);
    expect_route("a.nc", "gds", "written");

    series.ncid = ncopen("a.nc", NC_HDF5GDS);
    CHECK(series_has(series, 0));
    CHECK(ncclose(series.ncid) >= 0);
    expect_route("a.nc", "gds", "read");
}

STEP(open_is_locked_out)
{
    int ncid;
    RETURNS(nc_open(arg, NC_NOWRITE | gds_flag(), &ncid), NC_EHDFERR);
}

TEST(a_file_being_written_is_locked_against_other_processes)
{
    struct series series = series_create("a.nc", GDS, small);
    OK(nc_sync(series.ncid));
    WITHOUT_SHIM(open_is_locked_out, "a.nc");
    WITH_SHIM(open_is_locked_out, "a.nc");
    OK(nc_close(series.ncid));
    CHECK(stock_reads_series("a.nc", 0));
}
