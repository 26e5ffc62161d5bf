/* Stock alone has each bug of old_stock.h on the versions named there, and on no other. */
#include "old_stock.h"

#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

TEST(fill_is_left_unconverted)
{
    int ncid, time, longer, shorter;
    const double fill = 7;
    OK(nc_create("a.nc", NC_NETCDF4, &ncid));
    OK(nc_def_dim(ncid, "time", NC_UNLIMITED, &time));
    OK(nc_def_var(ncid, "longer", NC_DOUBLE, 1, &time, &longer));
    OK(nc_def_var(ncid, "shorter", NC_DOUBLE, 1, &time, &shorter));
    OK(nc_def_var_fill(ncid, shorter, NC_FILL, &fill));
    OK(nc_put_var1_double(ncid, longer, SIZES(0), &(double){1}));

    short room[sizeof fill / sizeof(short)] = {0};
    OK(nc_get_var1_short(ncid, shorter, SIZES(0), room));
    if (stock_leaves_fill_unconverted())
        CHECK(memcmp(room, &fill, sizeof fill) == 0);
    else
        CHECK(memcmp(room, (short[LENGTH(room)]){7}, sizeof room) == 0);
    OK(nc_close(ncid));
}

TEST(a_lone_dimension_out_of_scope_is_lost)
{
    int ncid, group, dimid, varid, found;
    OK(nc_create("a.nc", NC_NETCDF4, &ncid));
    OK(nc_def_grp(ncid, "group", &group));
    OK(nc_def_dim(group, "x", 3, &dimid));
    OK(nc_enddef(ncid));
    OK(nc_def_var(ncid, "v", NC_INT, 1, &dimid, &varid));
    OK(nc_close(ncid));

    OK(nc_open("a.nc", NC_NOWRITE, &ncid));
    OK(nc_inq_vardimid(ncid, varid, &found));
    CHECK_EQ(found, stock_loses_a_lone_dimension_out_of_scope() ? -1 : dimid);
    OK(nc_close(ncid));
}

TEST(a_refused_fill_value_fails_the_close)
{
    int ncid, varid;
    const int value = 1;
    OK(nc_create("a.nc", NC_NETCDF4, &ncid));
    OK(nc_def_var(ncid, "v", NC_INT, 0, NULL, &varid));
    OK(nc_put_var_int(ncid, varid, &value));
    CHECK_EQ(nc_put_att_int(ncid, varid, "_FillValue", NC_INT, 1, &value), NC_ELATEFILL);
    OK(nc_put_att_int(ncid, varid, "note", NC_INT, 1, &value));
    CHECK_EQ(nc_close(ncid), stock_trips_over_a_refused_fill_value() ? NC_EATTMETA : NC_NOERR);
}

TEST(a_user_type_has_no_fill)
{
    pid_t pid = fork();
    if (pid == 0) {
        int ncid, time, type, longer, shorter, value = 1;
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        OK(nc_create("a.nc", NC_NETCDF4, &ncid));
        OK(nc_def_dim(ncid, "time", NC_UNLIMITED, &time));
        OK(nc_def_opaque(ncid, sizeof value, "blob", &type));
        OK(nc_def_var(ncid, "longer", NC_INT, 1, &time, &longer));
        OK(nc_def_var(ncid, "shorter", type, 1, &time, &shorter));
        OK(nc_put_var1_int(ncid, longer, SIZES(0), &value));
        OK(nc_get_var1(ncid, shorter, SIZES(0), &value));
        _exit(0);
    }
    CHECK_EQ(wait_for(pid), stock_has_no_fill_for_user_types() ? 128 + SIGSEGV : 0);
}
