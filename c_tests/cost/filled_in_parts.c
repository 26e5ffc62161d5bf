/* filled_in_parts FILE RECORDS BANDS PARTS: the ranks write a shared file. A compressed chunk spans
 * RECORDS records and BANDS ranks' bands. A rank puts its band of a record in PARTS calls. */
#include "../mpi/bands.h"

enum { RECORDS = 16, VARIABLES = 2 };
static const struct bands bands = {.levels = 1, .rows = 96, .columns = 256};

static int create(const char *path, size_t chunk_records, size_t chunk_bands)
{
    int ncid, dimids[3];
    OK(nc_create_par(path, NC_NETCDF4 | gds_flag(), MPI_COMM_WORLD, MPI_INFO_NULL, &ncid));
    OK(nc_def_dim(ncid, "time", NC_UNLIMITED, &dimids[0]));
    OK(nc_def_dim(ncid, "row", bands.rows * ranks, &dimids[1]));
    OK(nc_def_dim(ncid, "column", bands.columns, &dimids[2]));
    for (int i = 0, varid; i < VARIABLES; i++) {
        OK(nc_def_var(ncid, text("v%d", i), NC_FLOAT, 3, dimids, &varid));
        OK(nc_def_var_chunking(ncid, varid, NC_CHUNKED,
                               SIZES(chunk_records, chunk_bands * bands.rows, bands.columns)));
        OK(nc_def_var_deflate(ncid, varid, 1, 1, 1));
    }
    OK(nc_enddef(ncid));
    for (int varid = 0; varid < VARIABLES; varid++)
        OK(nc_var_par_access(ncid, varid, NC_COLLECTIVE));
    return ncid;
}

int main(int argc, char **argv)
{
    start_ranks(argc, argv);
    CHECK_EQ(argc, 5);
    int ncid = create(argv[1], atoi(argv[2]), atoi(argv[3]));
    size_t rows = bands.rows / atoi(argv[4]);
    for (size_t record = 0; record < RECORDS; record++) {
        float *values = band_values(bands, rank, record);
        for (size_t row = 0; row < bands.rows; row += rows)
            for (int varid = 0; varid < VARIABLES; varid++)
                OK(nc_put_vara_float(ncid, varid, SIZES(record, rank * bands.rows + row, 0),
                                     SIZES(1, rows, bands.columns), values + row * bands.columns));
        free(values);
    }
    OK(nc_close(ncid));
    MPI_Finalize();
    return 0;
}
