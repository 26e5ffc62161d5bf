/* A filter that fails may leave HDF5 with a null buffer to write, as blosc's does on noise. That
 * costs the chunk, as under stock, but neither the process nor the file's other variables. */
#include "support.h"

#include <hdf5.h>
#include <netcdf_filter.h>
#include <unistd.h>

enum { FILTER = 300, WIDTH = 5000, RECORDS = 4, REFUSED_RECORD = 2 };

/* Passes every chunk through unchanged, but for one. */
static size_t refuse_one(unsigned flags, size_t count, const unsigned parameters[], size_t bytes,
                         size_t *capacity, void **buffer)
{
    (void)count, (void)parameters, (void)capacity;
    if (flags & H5Z_FLAG_REVERSE || *(float *)*buffer != series_value(REFUSED_RECORD, 0))
        return bytes;
    H5free_memory(*buffer);
    *buffer = NULL;
    return 0;
}

/* `arg` names the call in which HDF5 runs the filter: "put", "sync" or "close". */
STEP(write_beside_a_failing_filter)
{
    const H5Z_class2_t filter = {H5Z_CLASS_T_VERS, FILTER, 1, 1, "refuse", NULL, NULL, refuse_one};
    CHECK(H5Zregister(&filter) >= 0);
    int ncid;
    OK(nc_create("a.nc", NC_NETCDF4 | gds_flag(), &ncid));
    struct series good = series_define(ncid, "ta", (struct layout){WIDTH, 3, .deflate = 1});
    struct series bad = series_define(ncid, "bad", (struct layout){.width = WIDTH});
    OK(nc_def_var_filter(ncid, bad.varid, FILTER, 0, NULL));
    if (strcmp(arg, "put") == 0)
        OK(nc_set_var_chunk_cache(ncid, bad.varid, 1024, 1, 0.5f));

    bool failed = false;
    for (int record = 0; record < RECORDS; record++) {
        OK(series_put(good, record));
        failed |= series_put(bad, record) != NC_NOERR;
    }
    if (strcmp(arg, "sync") == 0)
        failed |= nc_sync(ncid) != NC_NOERR;
    for (int record = 0; record < RECORDS; record++)
        CHECK(series_has(good, record));
    failed |= nc_close(ncid) != NC_NOERR;
    CHECK(failed);
}

static void fail_in(const char *call)
{
    WITHOUT_SHIM(write_beside_a_failing_filter, call);
    CHECK(stock_reads_series("a.nc", RECORDS));
    CHECK_EQ(unlink("a.nc"), 0);
    WITH_SHIM(write_beside_a_failing_filter, call);
    CHECK(stock_reads_series("a.nc", RECORDS));
    CHECK_EQ(report_pipeline("a.nc", "/ta", "written"), RECORDS * WIDTH * sizeof(float));
}

TEST(a_filter_that_fails_in_a_put_spares_the_other_variables)
{
    fail_in("put");
}

TEST(a_filter_that_fails_in_a_sync_spares_the_other_variables)
{
    fail_in("sync");
}

TEST(a_filter_that_fails_in_the_close_spares_the_other_variables)
{
    fail_in("close");
}
