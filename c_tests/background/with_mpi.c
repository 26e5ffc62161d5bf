/* MPI_Finalize finishes a rank's own file. One that ranks share is closed in the call. */
#include "slow_disk.h"

#include <mpi.h>
#include <netcdf_par.h>

int main(int argc, char **argv)
{
    int rank, ncid;
    serve_step(argc, argv);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);

    setenv("NCGDS_BACKGROUND", "*", 1);
    OK(nc_create_par("shared.nc", GDS, MPI_COMM_WORLD, MPI_INFO_NULL, &ncid));
    struct series shared = series_define(ncid, "ta", frame_layout);
    OK(nc_var_par_access(ncid, shared.varid, NC_COLLECTIVE));
    OK(series_put(shared, rank));
    OK(nc_close(ncid));
    CHECK(report_has_note("shared.nc", "/ta", "is not synced or closed in the background"));

    const char *path = text("history_%d", rank);
    OK(nc_close(put_frame(path).ncid));
    release_writes();
    MPI_Finalize();
    /* The report comes with the end of the close, and reading it starts no program. */
    CHECK(report_pipeline(path, "/ta", "written") > 0);
    CHECK(stock_reads_series(path, RECORDS));
    return 0;
}
