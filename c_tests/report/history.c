/* history FORMAT CHUNKS [GRID]: writes out.nc through ParallelIO, as CESM writes a history file.
 *
 * FORMAT is pnetcdf or netcdf4, which is deflated. CHUNKS is default, or levels for one on each level.
 * With GRID it first opens that file through libnetcdf. Each rank has a band of rows. */
#include "support.h"

#include <mpi.h>
#include <pio.h>

enum { LEVELS = 16, ROWS = 64, COLUMNS = 96, RECORDS = 2 };

static int define_temperature(int ncid, bool is_deflated, bool has_level_chunks)
{
    int dims[4], varid;
    OK(PIOc_def_dim(ncid, "time", PIO_UNLIMITED, &dims[0]));
    OK(PIOc_def_dim(ncid, "lev", LEVELS, &dims[1]));
    OK(PIOc_def_dim(ncid, "lat", ROWS, &dims[2]));
    OK(PIOc_def_dim(ncid, "lon", COLUMNS, &dims[3]));
    OK(PIOc_def_var(ncid, "ta", PIO_FLOAT, 4, dims, &varid));
    if (has_level_chunks)
        OK(PIOc_def_var_chunking(ncid, varid, NC_CHUNKED, (PIO_Offset[]){1, 1, ROWS, COLUMNS}));
    if (is_deflated)
        OK(PIOc_def_var_deflate(ncid, varid, 1, 1, 1));
    OK(PIOc_enddef(ncid));
    return varid;
}

int main(int argc, char **argv)
{
    int rank, ranks, system, decomposition, ncid;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    CHECK(argc >= 3);
    if (argc > 3) {
        OK(nc_open(argv[3], NC_NOWRITE, &ncid));
        OK(nc_close(ncid));
    }

    static PIO_Offset map[LEVELS * ROWS * COLUMNS];
    static float values[LEVELS * ROWS * COLUMNS];
    int band = ROWS / ranks * COLUMNS, mine = LEVELS * band;
    for (int i = 0; i < mine; i++)
        map[i] = i / band * ROWS * COLUMNS + rank * band + i % band + 1;
    OK(PIOc_Init_Intracomm(MPI_COMM_WORLD, ranks, 1, 0, PIO_REARR_SUBSET, &system));
    OK(PIOc_InitDecomp(system, PIO_FLOAT, 3, (int[]){LEVELS, ROWS, COLUMNS}, mine, map,
                       &decomposition, NULL, NULL, NULL));

    bool is_netcdf4 = strcmp(argv[1], "netcdf4") == 0;
    int iotype = is_netcdf4 ? PIO_IOTYPE_NETCDF4P : PIO_IOTYPE_PNETCDF;
    OK(PIOc_createfile(system, &ncid, &iotype, "out.nc", NC_CLOBBER));
    int varid = define_temperature(ncid, is_netcdf4, strcmp(argv[2], "levels") == 0);
    for (int record = 0; record < RECORDS; record++) {
        for (int i = 0; i < mine; i++)
            values[i] = series_value(record, map[i]);
        OK(PIOc_setframe(ncid, varid, record));
        OK(PIOc_write_darray(ncid, varid, decomposition, mine, values, NULL));
    }
    OK(PIOc_closefile(ncid));
    OK(PIOc_freedecomp(system, decomposition));
    OK(PIOc_free_iosystem(system));
    MPI_Finalize();
    return 0;
}
