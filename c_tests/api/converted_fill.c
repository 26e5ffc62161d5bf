/* A get as another type, past a variable's own records. Stock 4.7.4 leaves the fill unconverted. */
#include "support.h"

TEST(the_values_and_the_fill_are_converted)
{
    int ncid, time, longer, shorter;
    const signed char bytes[] = {1, 2, 3};
    OK(nc_create("out.nc", GDS, &ncid));
    OK(nc_def_dim(ncid, "time", NC_UNLIMITED, &time));
    OK(nc_def_var(ncid, "longer", NC_BYTE, 1, &time, &longer));
    OK(nc_def_var(ncid, "shorter", NC_BYTE, 1, &time, &shorter));
    OK(nc_put_vara_schar(ncid, longer, SIZES(0), SIZES(3), bytes));
    OK(nc_put_vara_schar(ncid, shorter, SIZES(0), SIZES(1), bytes));

    int ints[3] = {0};
    OK(nc_get_vara_int(ncid, shorter, SIZES(0), SIZES(3), ints));
    CHECK_EQ(ints[0], 1);
    CHECK_EQ(ints[1], NC_FILL_BYTE);
    CHECK_EQ(ints[2], NC_FILL_BYTE);

    unsigned char too_narrow[3];
    CHECK_EQ(nc_get_vara_ubyte(ncid, shorter, SIZES(0), SIZES(3), too_narrow), NC_ERANGE);
    OK(nc_close(ncid));
}

TEST(the_fill_stays_within_a_buffer_of_a_narrower_type)
{
    int ncid, time, longer, shorter;
    OK(nc_create("out.nc", GDS, &ncid));
    OK(nc_def_dim(ncid, "time", NC_UNLIMITED, &time));
    OK(nc_def_var(ncid, "longer", NC_DOUBLE, 1, &time, &longer));
    OK(nc_def_var(ncid, "shorter", NC_DOUBLE, 1, &time, &shorter));
    OK(nc_def_var_fill(ncid, shorter, NC_FILL, &(double){7}));
    OK(nc_put_var1_double(ncid, longer, SIZES(2), &(double){1}));
    OK(nc_put_var1_double(ncid, shorter, SIZES(0), &(double){1}));

    short room[12] = {0};
    OK(nc_get_vara_short(ncid, shorter, SIZES(0), SIZES(3), room));
    CHECK(memcmp(room, (short[LENGTH(room)]){1, 7, 7}, sizeof room) == 0);
    OK(nc_close(ncid));
}
