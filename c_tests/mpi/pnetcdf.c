/* A parallel file in a classic format is PnetCDF's. Device data is staged for it, the report says
 * so, and a rank whose GPU fails still takes part. */
#include "bands.h"

#include <simgpu.h>

static void a_failed_put_leaves_a_scalar_as_it_was(int access)
{
    int ncid, varid, found, *seven = buffer_from(&(int){7}, sizeof(int));
    OK(nc_create_par("scalar.nc", NC_64BIT_DATA, MPI_COMM_WORLD, MPI_INFO_NULL, &ncid));
    OK(nc_def_var(ncid, "v", NC_INT, 0, NULL, &varid));
    OK(nc_enddef(ncid));
    OK(nc_var_par_access(ncid, varid, access));
    OK(nc_put_var_int(ncid, varid, seven));
    RETURNS(nc_put_var_int(ncid, varid, rank == 1 ? NULL : seven), rank == 1 ? NC_EINVAL : NC_NOERR);
    RETURNS(nc_put_var_int(ncid, varid, NULL), NC_EINVAL);
    OK(nc_get_var_int(ncid, varid, &found));
    CHECK_EQ(found, 7);
    OK(nc_close(ncid));
}

int main(int argc, char **argv)
{
    start_ranks(argc, argv);
    setenv("NCGDS_VFD", "gds", 1);
    struct bands bands = {.levels = 2, .rows = 8, .columns = 100};
    size_t size = band_bytes(bands);
    float *values = band_values(bands, rank, 0), *buffer = buffer_from(values, size);
    float *target = buffer_new(size), *got = malloc(size);

    int ncid = bands_create("a.nc", NC_64BIT_DATA, bands);
    OK(band_put(ncid, bands, 0, buffer));
    OK(band_get(ncid, bands, 0, target));
    buffer_read(got, target, size);
    CHECK_BYTES(got, values, size);

    simgpu()->set("FAIL", rank == 1 ? "cuMemcpyDtoH*:1+" : NULL);
    CHECK_EQ(band_put(ncid, bands, 1, buffer) != NC_NOERR, rank == 1);
    simgpu()->set("FAIL", NULL);
    OK(nc_close(ncid));

    check_with_stock("a.nc", bands, 1);
    CHECK(strcmp(report_driver("a.nc"), "stock") == 0 && report_has_note("a.nc", "/v", "PnetCDF"));
    CHECK_EQ(report_bytes("a.nc", "/v", "read", "staged"), ranks * size);
    CHECK_EQ(report_bytes("a.nc", "/v", "written", "staged"), (2 * ranks - 1) * size);
    a_failed_put_leaves_a_scalar_as_it_was(NC_COLLECTIVE);
    a_failed_put_leaves_a_scalar_as_it_was(NC_INDEPENDENT);
    MPI_Finalize();
    return 0;
}
