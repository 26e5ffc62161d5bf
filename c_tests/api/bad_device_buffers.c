/* Device memory that cannot serve a call gets NC_EINVAL, and the file stays valid. */
#include "misuse.h"

static void short_buffers(int ncid, int varid, float *record)
{
    const size_t *whole = SIZES(1, WIDTH);
    RETURNS(nc_put_vara_float(ncid, varid, SIZES(3, 0), SIZES(200, WIDTH), record), NC_EINVAL);
    RETURNS(nc_put_vara_float(ncid, varid, SIZES(3, 0), whole, record + WIDTH / 2), NC_EINVAL);
    RETURNS(nc_get_vara_double(ncid, varid, SIZES(0, 0), whole, (double *)record), NC_EINVAL);
    RETURNS(nc_get_varm_float(ncid, varid, SIZES(0, 0), whole, NULL, STRIDES(1, 2), record),
            NC_EINVAL);
    RETURNS(nc_put_varm_float(ncid, varid, SIZES(0, 0), whole, NULL, STRIDES(1, -1), record),
            NC_EINVAL);
    RETURNS(nc_put_varm_float(ncid, varid, SIZES(0, 0), SIZES(1, 5), NULL,
                              STRIDES(1, (ptrdiff_t)1 << 60), record),
            NC_EINVAL);
}

TEST(a_device_buffer_that_is_too_small_is_invalid)
{
    on_every_route(short_buffers);
}

TEST(a_device_buffer_for_strings_or_vlens_is_invalid)
{
    for (int flagged = 0; flagged < 2; flagged++) {
        int ncid, dimid, strings, lists, holders;
        nc_type list, holder;
        OK(nc_create("a.nc", flagged ? GDS : NC_NETCDF4, &ncid));
        OK(nc_def_dim(ncid, "x", 2, &dimid));
        OK(nc_def_vlen(ncid, "list", NC_INT, &list));
        OK(nc_def_compound(ncid, sizeof(nc_vlen_t), "holder", &holder));
        OK(nc_insert_compound(ncid, holder, "inside", 0, list));
        OK(nc_def_var(ncid, "strings", NC_STRING, 1, &dimid, &strings));
        OK(nc_def_var(ncid, "lists", list, 1, &dimid, &lists));
        OK(nc_def_var(ncid, "holders", holder, 1, &dimid, &holders));
        void *buffer = buffer_new(2 * sizeof(nc_vlen_t));
        RETURNS(nc_put_var_string(ncid, strings, buffer), NC_EINVAL);
        RETURNS(nc_get_var_string(ncid, strings, buffer), NC_EINVAL);
        for (int varid = strings; varid <= holders; varid++) {
            RETURNS(nc_put_var(ncid, varid, buffer), NC_EINVAL);
            RETURNS(nc_get_var1(ncid, varid, SIZES(1), buffer), NC_EINVAL);
        }
        OK(nc_put_var_string(ncid, strings, (const char *[]){"host", "memory"}));
        OK(nc_close(ncid));
        buffer_free(buffer);
    }
}
