/* A rank whose stream has failed still takes part in a collective call, so the other ends too. */
#include "cuda_support.h"

#include <mpi.h>
#include <netcdf_par.h>

STEP(stock_finds_the_first_ranks_value)
{
    int ncid, values[2];
    OK(nc_open("a.nc", NC_NOWRITE, &ncid));
    OK(nc_get_var_int(ncid, 0, values));
    CHECK(values[0] == 7 && values[1] == NC_FILL_INT);
    OK(nc_get_var_int(ncid, 1, values));
    CHECK_EQ(values[0], 7);
    OK(nc_close(ncid));
}

static void rank_1_fails(int rank, int mode)
{
    int ncid, dimid, varid, scalar, value = 7, found = 0;
    OK(nc_create_par("a.nc", mode, MPI_COMM_WORLD, MPI_INFO_NULL, &ncid));
    OK(nc_def_dim(ncid, "rank", 2, &dimid));
    OK(nc_def_var(ncid, "v", NC_INT, 1, &dimid, &varid));
    OK(nc_def_var(ncid, "scalar", NC_INT, 0, NULL, &scalar));
    OK(nc_enddef(ncid));
    OK(nc_var_par_access(ncid, scalar, NC_COLLECTIVE));
    OK(nc_var_par_access(ncid, varid, NC_COLLECTIVE));

    OK(EXTENSION(ncgds_set_stream)(NULL));
    if (rank == 1)
        simgpu()->set("FAIL", "cuStreamSynchronize:1+=700");
    RETURNS(nc_put_var1_int(ncid, varid, SIZES(rank), &value), rank == 1 ? NC_EIO : NC_NOERR);
    RETURNS(nc_get_var1_int(ncid, varid, SIZES(0), &found), rank == 1 ? NC_EIO : NC_NOERR);
    CHECK_EQ(found, rank == 1 ? 0 : value);
    RETURNS(nc_put_var_int(ncid, scalar, &value), rank == 1 ? NC_EIO : NC_NOERR);
    CHECK(nc_put_var_int(ncid, scalar, NULL) != NC_NOERR);
    OK(nc_close(ncid));
    simgpu()->set("FAIL", NULL);
    if (rank == 0)
        WITHOUT_SHIM(stock_finds_the_first_ranks_value, "");
    MPI_Barrier(MPI_COMM_WORLD);
}

int main(int argc, char **argv)
{
    int rank;
    serve_step(argc, argv);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    use_device(0);
    rank_1_fails(rank, GDS);
    /* Forwarded files, counted and not. */
    rank_1_fails(rank, NC_NETCDF4);
    unsetenv("NCGDS_REPORT");
    rank_1_fails(rank, NC_NETCDF4);
    MPI_Finalize();
    return 0;
}
