/* A file for all ranks keeps floats that BitGroom is to leave 7 digits of, which stock ruins. */
#include "support.h"

#include <mpi.h>
#include <netcdf_par.h>

enum { RANKS = 2, WIDTH = 4 };
static const float values[RANKS][WIDTH] = {{1.2345678f, -22.345678f, 3e20f, 4e-20f},
                                           {5.6789012f, -66.789012f, 7e10f, 8e-10f}};

STEP(stock_reads_the_values)
{
    int ncid;
    float stored[RANKS][WIDTH];
    OK(nc_open("a.nc", NC_NOWRITE, &ncid));
    OK(nc_get_var(ncid, 0, stored));
    CHECK_BYTES(stored, values, sizeof values);
    OK(nc_close(ncid));
}

int main(int argc, char **argv)
{
    int rank, ncid, dimid, varid;
    serve_step(argc, argv);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    OK(nc_create_par("a.nc", GDS, MPI_COMM_WORLD, MPI_INFO_NULL, &ncid));
    OK(nc_def_dim(ncid, "x", RANKS * WIDTH, &dimid));
    OK(nc_def_var(ncid, "v", NC_FLOAT, 1, &dimid, &varid));
    /* From 4.10.1 on, libnetcdf refuses this precision. */
    int status = nc_def_var_quantize(ncid, varid, NC_QUANTIZE_BITGROOM, 7);
    RETURNS(status, netcdf_version() < 41001 ? NC_NOERR : NC_EINVAL);
    OK(nc_enddef(ncid));
    OK(nc_var_par_access(ncid, varid, NC_COLLECTIVE));
    float *buffer = buffer_from(values[rank], sizeof values[rank]);
    OK(nc_put_vara_float(ncid, varid, SIZES(rank * WIDTH), SIZES(WIDTH), buffer));
    OK(nc_close(ncid));
    MPI_Finalize();
    WITHOUT_SHIM(stock_reads_the_values, "");
    return 0;
}
