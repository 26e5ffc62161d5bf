/* Writes PREFIX-parallel.nc and PREFIX-serial.nc through ParallelIO. The last rank has no data. */
#include "support.h"

#include <mpi.h>
#include <pio.h>

enum { SHARE = 500, RECORDS = 3 };

static void write_records(int system, int decomposition, int iotype, const char *path, int length,
                          int first, int mine)
{
    int ncid, dims[2], varid;
    OK(PIOc_createfile(system, &ncid, &iotype, path, NC_CLOBBER));
    OK(PIOc_def_dim(ncid, "time", NC_UNLIMITED, &dims[0]));
    OK(PIOc_def_dim(ncid, "x", length, &dims[1]));
    OK(PIOc_def_var(ncid, "ta", NC_FLOAT, 2, dims, &varid));
    OK(PIOc_enddef(ncid));
    for (int record = 0; record < RECORDS; record++) {
        float values[SHARE];
        for (int i = 0; i < mine; i++)
            values[i] = series_value(record, first + i);
        OK(PIOc_setframe(ncid, varid, record));
        OK(PIOc_write_darray(ncid, varid, decomposition, mine, values, NULL));
    }
    OK(PIOc_closefile(ncid));
}

int main(int argc, char **argv)
{
    int rank, ranks, system, decomposition;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    CHECK(argc == 2);

    int length = SHARE * (ranks - 1);
    int mine = rank < ranks - 1 ? SHARE : 0;
    PIO_Offset map[SHARE];
    for (int i = 0; i < SHARE; i++)
        map[i] = rank * SHARE + i + 1;
    OK(PIOc_Init_Intracomm(MPI_COMM_WORLD, ranks, 1, 0, PIO_REARR_BOX, &system));
    OK(PIOc_InitDecomp(system, PIO_FLOAT, 1, &length, mine, map, &decomposition, NULL, NULL, NULL));

    write_records(system, decomposition, PIO_IOTYPE_NETCDF4P, text("%s-parallel.nc", argv[1]),
                  length, rank * SHARE, mine);
    write_records(system, decomposition, PIO_IOTYPE_NETCDF4C, text("%s-serial.nc", argv[1]),
                  length, rank * SHARE, mine);

    OK(PIOc_freedecomp(system, decomposition));
    OK(PIOc_free_iosystem(system));
    MPI_Finalize();
    return 0;
}
