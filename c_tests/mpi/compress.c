/* NCGDS_COMPRESS leaves a file that ranks share as it is, and the report says so. A rank's own
 * file is compressed. The argument is the shared file's kind: netcdf4 or pnetcdf. */
#include "bands.h"

static int level_of(int ncid)
{
    int deflate, level;
    OK(nc_inq_var_deflate(ncid, 0, NULL, &deflate, &level));
    return deflate ? level : 0;
}

int main(int argc, char **argv)
{
    start_ranks(argc, argv);
    kill_if_hung();
    setenv("NCGDS_VFD", "gds", 1);
    setenv("NCGDS_COMPRESS", "*", 1);
    bool is_classic = strcmp(argv[1], "pnetcdf") == 0;
    const struct bands bands = {.levels = 2, .rows = 8, .columns = 100, .chunk_rows = 8};
    int ncid = bands_create("a.nc", is_classic ? NC_64BIT_DATA : NC_NETCDF4, bands), format;
    OK(band_put(ncid, bands, 0, band_values(bands, rank, 0)));
    OK(nc_inq_format(ncid, &format));
    CHECK_EQ(format, is_classic ? NC_FORMAT_CDF5 : NC_FORMAT_NETCDF4);
    CHECK(is_classic || level_of(ncid) == 0);
    OK(nc_close(ncid));
    check_with_stock("a.nc", bands, 1);
    CHECK(report_has_note("a.nc", "/v", "NCGDS_COMPRESS leaves a file that ranks share"));

    const char *path = text("rank-%d.nc", rank);
    struct series own = series_create(path, NC_64BIT_OFFSET, (struct layout){.width = 1000});
    OK(series_put(own, 0));
    CHECK_EQ(level_of(own.ncid), 1);
    OK(nc_close(own.ncid));
    return MPI_Finalize();
}
