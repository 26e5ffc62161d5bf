/* Under an MPI that we do not know, which mock_unknown_mpi.c presents, files for all ranks work, and
 * MPI_Finalize keeps a serial file that was never closed. The files are opted in by NCGDS_VFD. */
#include "support.h"

#include <dlfcn.h>
#include <mpi.h>
#include <netcdf_par.h>

enum { RECORDS = 5, WIDTH = 30000, BYTES = RECORDS * WIDTH * sizeof(float) };

static int rank, ranks;

static void write_a_record_each(const char *path, int ncid)
{
    struct layout layout = {.width = WIDTH, .chunk_records = 2, .deflate = 1};
    struct series series = series_define(ncid, "ta", layout);
    OK(nc_enddef(ncid));
    OK(nc_var_par_access(ncid, series.varid, NC_COLLECTIVE));
    OK(series_put(series, rank));
    OK(nc_close(ncid));
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK(strcmp(report_driver(path), "parallel") == 0);
    CHECK_EQ(report_pipeline(path, "/ta", "written"), ranks * WIDTH * sizeof(float));
}

/* The last chunk is only partly written, so the pipeline still has it in memory at the end. */
static int write_alone(const char *path, int mode)
{
    struct layout layout = {.width = WIDTH, .chunk_records = 2, .deflate = 1};
    struct series series = series_create(path, mode, layout);
    for (int record = 0; record < RECORDS; record++)
        OK(series_put(series, record));
    return series.ncid;
}

STEP(the_route_is_known_before_mpi_init)
{
    OK(nc_close(write_alone(arg, NC_NETCDF4)));
    CHECK_EQ(report_bytes(arg, "/ta", "written", "host"), BYTES);
}

int main(int argc, char **argv)
{
    serve_step(argc, argv);
    CHECK(dlsym(RTLD_DEFAULT, "mock_mpi_is_loaded"));
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);

    int ncid;
    OK(nc_create_par("c.nc", NC_NETCDF4, MPI_COMM_WORLD, MPI_INFO_NULL, &ncid));
    write_a_record_each("c.nc", ncid);
    OK(nc_create_par_fortran("fortran.nc", NC_NETCDF4, MPI_Comm_c2f(MPI_COMM_WORLD),
                             MPI_Info_c2f(MPI_INFO_NULL), &ncid));
    write_a_record_each("fortran.nc", ncid);

    const char *flagged = text("flagged%d.nc", rank), *unclosed = text("unclosed%d.nc", rank);
    OK(nc_close(write_alone(flagged, GDS)));
    write_alone(unclosed, NC_NETCDF4);
    MPI_Finalize();

    CHECK(stock_reads_series("c.nc", ranks) && stock_reads_series("fortran.nc", ranks));
    CHECK(stock_reads_series(flagged, RECORDS));
    CHECK_EQ(report_pipeline(flagged, "/ta", "written"), BYTES);
    CHECK(stock_reads_series(unclosed, RECORDS));
    CHECK_EQ(report_pipeline(unclosed, "/ta", "written"), BYTES);
    WITH_SHIM(the_route_is_known_before_mpi_init, text("early%d.nc", rank));
    return 0;
}
