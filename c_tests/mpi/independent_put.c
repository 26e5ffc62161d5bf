/* An independent put to a compressed variable fails as under stock, and stderr says what to do. */
#include "bands.h"

/* A file that is opened has independent access until the program changes that. */
static int put_after_reopening(int flag, bool deflate, int access)
{
    struct bands bands = {.levels = 2, .rows = 8, .columns = 100, .chunk_rows = 8, .deflate = deflate};
    float *values = band_values(bands, rank, 0);
    int ncid = bands_create("a.nc", NC_NETCDF4 | flag, bands);
    OK(band_put(ncid, bands, 0, values));
    OK(nc_close(ncid));

    OK(nc_open_par("a.nc", NC_WRITE | flag, MPI_COMM_WORLD, MPI_INFO_NULL, &ncid));
    if (access == NC_COLLECTIVE)
        OK(nc_var_par_access(ncid, 0, access));
    capture_stderr();
    int status = band_put(ncid, bands, 0, values);
    const char *said = captured_stderr();
    CHECK_EQ(strstr(said, "must be collective") != NULL, flag && status != NC_NOERR);
    OK(nc_close(ncid));
    check_with_stock("a.nc", bands, 1);
    free(values);
    return status;
}

int main(int argc, char **argv)
{
    start_ranks(argc, argv);
    int of_libnetcdf = put_after_reopening(0, true, NC_INDEPENDENT);
    CHECK(of_libnetcdf != NC_NOERR);
    CHECK_EQ(put_after_reopening(NC_HDF5GDS, true, NC_INDEPENDENT), of_libnetcdf);
    OK(put_after_reopening(NC_HDF5GDS, true, NC_COLLECTIVE));
    OK(put_after_reopening(NC_HDF5GDS, false, NC_INDEPENDENT));
    MPI_Finalize();
    return 0;
}
