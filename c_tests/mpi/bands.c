#include "bands.h"

#include <dlfcn.h>

int rank, ranks;

void start_ranks(int argc, char **argv)
{
    serve_step(argc, argv);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
}

size_t band_bytes(struct bands bands)
{
    return bands.levels * bands.rows * bands.columns * sizeof(float);
}

float *band_values(struct bands bands, int of_rank, size_t record)
{
    float *values = malloc(band_bytes(bands));
    CHECK(values);
    /* The last byte of each value is noise, so that a chunk fills several pages of the file. */
    uint32_t noise = 1 + of_rank + 1000 * record;
    for (size_t i = 0; i < band_bytes(bands) / sizeof(float); i++) {
        noise = noise * 1664525 + 1013904223;
        values[i] = (1 << 23) + 256 * (of_rank + 16 * record + i / 512 % 100) + (noise >> 24);
    }
    return values;
}

int bands_create(const char *path, int mode, struct bands bands)
{
    int ncid, dims[4], varid;
    OK(nc_create_par(path, mode, MPI_COMM_WORLD, MPI_INFO_NULL, &ncid));
    OK(nc_def_dim(ncid, "time", NC_UNLIMITED, &dims[0]));
    OK(nc_def_dim(ncid, "level", bands.levels, &dims[1]));
    OK(nc_def_dim(ncid, "row", bands.rows * ranks, &dims[2]));
    OK(nc_def_dim(ncid, "column", bands.columns, &dims[3]));
    OK(nc_def_var(ncid, "v", NC_FLOAT, 4, dims, &varid));
    if (mode & NC_NETCDF4)
        OK(nc_def_var_chunking(ncid, varid, NC_CHUNKED, SIZES(1, 1, bands.chunk_rows, bands.columns)));
    if (bands.deflate)
        OK(nc_def_var_deflate(ncid, varid, 1, 1, 1));
    OK(nc_enddef(ncid));
    OK(nc_var_par_access(ncid, varid, NC_COLLECTIVE));
    return ncid;
}

int bands_open(const char *path, int mode)
{
    int ncid;
    OK(nc_open_par(path, mode, MPI_COMM_WORLD, MPI_INFO_NULL, &ncid));
    OK(nc_var_par_access(ncid, 0, NC_COLLECTIVE));
    return ncid;
}

int band_put(int ncid, struct bands bands, size_t record, const float *buffer)
{
    return nc_put_vara_float(ncid, 0, SIZES(record, 0, rank * bands.rows, 0),
                             SIZES(1, bands.levels, bands.rows, bands.columns), buffer);
}

int band_get(int ncid, struct bands bands, size_t record, float *buffer)
{
    return nc_get_vara_float(ncid, 0, SIZES(record, 0, rank * bands.rows, 0),
                             SIZES(1, bands.levels, bands.rows, bands.columns), buffer);
}

STEP(stock_reads_every_band)
{
    char path[64];
    size_t records;
    struct bands bands = {0};
    CHECK_EQ(sscanf(arg, "%63s %zu %zu %zu %zu %d", path, &records, &bands.levels, &bands.rows,
                    &bands.columns, &ranks), 6);
    int ncid;
    float *found = malloc(band_bytes(bands));
    OK(nc_open(path, NC_NOWRITE, &ncid));
    for (size_t record = 0; record < records; record++)
        for (rank = 0; rank < ranks; rank++) {
            float *wanted = band_values(bands, rank, record);
            OK(band_get(ncid, bands, record, found));
            CHECK_BYTES(found, wanted, band_bytes(bands));
            free(wanted);
        }
    OK(nc_close(ncid));
    free(found);
}

void check_with_stock(const char *path, struct bands bands, size_t records)
{
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        WITHOUT_SHIM(stock_reads_every_band, text("%s %zu %zu %zu %zu %d", path, records,
                                                  bands.levels, bands.rows, bands.columns, ranks));
    MPI_Barrier(MPI_COMM_WORLD);
}

bool is_in_shim(const void *address)
{
    Dl_info object;
    return dladdr(address, &object) && strstr(object.dli_fname, "libncgds.so");
}
