/* A program that can call HDF5 itself has its files closed in the call, and the report says so. */
#include "slow_disk.h"

#include <hdf5.h>

TEST(the_close_is_not_left_to_the_background)
{
    struct series series = put_frame("a.nc");
    release_writes();
    OK(nc_close(series.ncid));
    CHECK(report_has_note("a.nc", "/ta", "other code in the process calls HDF5"));
    CHECK(H5Fis_hdf5("a.nc") > 0);
    CHECK(stock_reads_series("a.nc", RECORDS));
}
