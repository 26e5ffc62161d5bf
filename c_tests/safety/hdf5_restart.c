/* H5close, which MPI_Finalize calls too, closes files behind libnetcdf's back, and HDF5 then hands
 * out the same ids again. Nothing of an abandoned file may reach a later one. */
#include "support.h"

#include <dlfcn.h>
#include <hdf5.h>

TEST(a_file_made_after_h5close_has_only_its_own_values)
{
    struct series abandoned = series_create("a.nc", GDS, (struct layout){1000, 4, .deflate = 1});
    OK(series_put(abandoned, 0));
    OK(nc_sync(abandoned.ncid));
    OK(series_put(abandoned, 1));
    CHECK(H5close() >= 0);

    struct series later = series_create("b.nc", GDS, (struct layout){700, 2, .deflate = 1});
    for (int record = 0; record < 3; record++)
        OK(series_put(later, record));
    OK(nc_close(later.ncid));

    CHECK_EQ(report_pipeline("b.nc", "/ta", "written"), 3 * 700 * sizeof(float));
    CHECK(stock_reads_series("b.nc", 3));
    CHECK(stock_reads_series("a.nc", 2));
}

STEP(find_the_attribute)
{
    OK(nc_inq_attid(series_open(arg, NC_NOWRITE).ncid, NC_GLOBAL, "late", &(int){0}));
}

/* Nothing has been synced, and the last record only lengthens a chunk that is in our cache. */
TEST(h5close_keeps_every_put_each_time)
{
    for (int round = 0; round < 3; round++) {
        const char *path = text("%d.nc", round);
        struct series series = series_create(path, GDS, (struct layout){1000, 4, .deflate = 1});
        for (int record = 0; record < 6; record++)
            OK(series_put(series, record));
        if (round == 2)
            OK(nc_put_att_text(series.ncid, NC_GLOBAL, "late", 1, "x"));
        /* As ctypes would call it. */
        herr_t (*h5close)(void) = (herr_t(*)(void))dlsym(RTLD_NEXT, "H5close");
        CHECK(h5close() >= 0);
        CHECK(stock_reads_series(path, 6));
        CHECK_EQ(report_pipeline(path, "/ta", "written"), 6 * 1000 * sizeof(float));
    }
    WITHOUT_SHIM(find_the_attribute, "2.nc");
}
