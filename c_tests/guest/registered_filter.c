/* A program may register its own code under the number of a well-known filter. HDF5 then runs that
 * code, though a plugin of the same number is loaded, and so must we. */
#include "support.h"
#include "test_plugin.h"

#include <hdf5.h>
#include <netcdf_filter.h>

enum { WIDTH = 5000, RECORDS = 3, BYTES = RECORDS * WIDTH * sizeof(float) };
enum { BZIP2 = 307, BLOSC = 32001, ZSTD = 32015 };

static size_t flip_a_bit(unsigned flags, size_t count, const unsigned parameters[], size_t bytes,
                         size_t *capacity, void **buffer)
{
    (void)flags, (void)count, (void)parameters, (void)capacity;
    for (size_t i = 0; i < bytes; i++)
        ((unsigned char *)*buffer)[i] ^= 1;
    return bytes;
}

static void register_own(int filter)
{
    H5Z_class2_t class = {H5Z_CLASS_T_VERS, filter, 1, 1, "flip", NULL, NULL, flip_a_bit};
    CHECK(H5Zregister(&class) >= 0);
}

static void write_records(const char *path, unsigned filter)
{
    const unsigned blosc[7] = {[4] = 5, 1, 1}, level = 1;
    int ncid;
    OK(nc_create(path, GDS, &ncid));
    struct series series = series_define(ncid, "ta", (struct layout){.width = WIDTH});
    OK(nc_def_var_filter(series.ncid, series.varid, filter, filter == BLOSC ? LENGTH(blosc) : 1,
                         filter == BLOSC ? blosc : &level));
    for (size_t record = 0; record < RECORDS; record++)
        OK(series_put(series, record));
    OK(nc_close(series.ncid));
}

STEP(read_with_own_filter)
{
    register_own(atoi(arg));
    struct series series = series_open("own.nc", gds_flag());
    for (size_t record = 0; record < RECORDS; record++)
        CHECK(series_has(series, record));
    OK(nc_close(series.ncid));
}

static void replace_the_plugin(unsigned filter)
{
    /* Where there is a plugin, it is loaded, and has been used by the pipeline. */
    if (H5Zfilter_avail(filter) > 0) {
        write_records("plugin.nc", filter);
        CHECK_EQ(report_pipeline("plugin.nc", "/ta", "written"), BYTES);
    } else {
        /* Only a stack that has no plugins at all may lack one. */
        CHECK(!getenv("HDF5_PLUGIN_PATH"));
    }
    register_own(filter);
    write_records("own.nc", filter);
    WITHOUT_SHIM(read_with_own_filter, text("%u", filter));
    WITH_SHIM(read_with_own_filter, text("%u", filter));
    CHECK_EQ(report_bytes("own.nc", "/ta", "written", "stock"), BYTES);
    CHECK(report_has_note("own.nc", "/ta", "plugin"));
}

TEST(in_place_of_zstd)
{
    replace_the_plugin(ZSTD);
}

TEST(in_place_of_bzip2)
{
    replace_the_plugin(BZIP2);
}

TEST(in_place_of_blosc)
{
    replace_the_plugin(BLOSC);
}

TEST(in_place_of_a_trusted_plugin)
{
    CHECK(H5PLprepend(getenv("TEST_PLUGIN_DIR")) >= 0);
    setenv("NCGDS_TRUSTED_FILTERS", text("%d", PLUGIN), 1);
    CHECK(H5Zfilter_avail(PLUGIN) > 0);
    replace_the_plugin(PLUGIN);
}
