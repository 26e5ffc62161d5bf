/* Variables that are created alike share one check of their storage. Each that differs in one way
 * from the variable before it must still be stored as stock stores it. */
#include "transcript.h"

enum difference { NONE, TYPE, ORDER, FILL, NO_FILL, CHUNKS, LENGTHS, LEVEL, SHUFFLE, CHECKSUM, ALL };

static void define(int ncid, int varid, enum difference difference, const int dimids[2])
{
    OK(nc_def_var(ncid, text("v%d", varid), difference == TYPE ? NC_DOUBLE : NC_FLOAT, 1,
                  &dimids[difference == LENGTHS], NULL));
    OK(nc_def_var_chunking(ncid, varid, NC_CHUNKED, SIZES(difference == CHUNKS ? 6 : 8)));
    OK(nc_def_var_deflate(ncid, varid, difference != SHUFFLE, 1, difference == LEVEL ? 2 : 1));
    if (difference == ORDER)
        OK(nc_def_var_endian(ncid, varid, NC_ENDIAN_BIG));
    if (difference == CHECKSUM)
        OK(nc_def_var_fletcher32(ncid, varid, NC_FLETCHER32));
    if (difference == FILL)
        OK(nc_def_var_fill(ncid, varid, NC_FILL, &(float){-1}));
    if (difference == NO_FILL)
        OK(nc_def_var_fill(ncid, varid, NC_NOFILL, NULL));
}

STEP(put_part_of_each)
{
    int ncid, dimids[2];
    OK(nc_create("a.nc", NC_NETCDF4 | gds_flag(), &ncid));
    OK(nc_def_dim(ncid, "x", 16, &dimids[0]));
    OK(nc_def_dim(ncid, "y", 20, &dimids[1]));
    for (int varid = 0; varid < 3 * ALL; varid++)
        define(ncid, varid, varid % 3 ? varid / 3 : NONE, dimids);
    for (int varid = 0; varid < 3 * ALL; varid++) {
        /* What is never put has no defined value without fill. */
        size_t count = varid / 3 == NO_FILL ? 16 : 11;
        OK(put(ncid, text("/v%d", varid), 0, count, 100 * varid));
        OK(get_all(ncid, text("/v%d", varid)));
    }
    OK(nc_close(ncid));
}

TEST(each_variable_is_stored_as_it_was_defined)
{
    SAME_AS_STOCK(put_part_of_each, "");
    for (int varid = 0; varid < 3 * ALL; varid++)
        check_in_pipeline("a.nc", text("/v%d", varid));
}
