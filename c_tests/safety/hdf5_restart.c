/* H5close, which MPI_Finalize calls too, closes files behind libnetcdf's back, and HDF5 then hands
 * out the same ids again. Nothing of an abandoned file may reach a later one. */
#include "support.h"

#include <hdf5.h>

STEP(read_the_synced_record)
{
    struct series series = series_open(arg, NC_NOWRITE);
    CHECK(series_has(series, 0));
    OK(nc_close(series.ncid));
}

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
    /* HDF5 1.10 gives us no chance to write the record that was not synced. */
    if (H5_VERSION_GE(1, 12, 1))
        CHECK(stock_reads_series("a.nc", 2));
    else
        CHECK_EQ(run_step(STOCK, "read_the_synced_record", "a.nc"), 0);
}
