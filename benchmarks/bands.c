/* One MPI rank of shared_file_speed. It writes, and then reads, its band of rows of a variable
 * (time, level, y, x), collectively and one record a call. */
#include "bands.h"
#include "field.h"
#include "support.h"

#include <math.h>
#include <mpi.h>
#include <netcdf_par.h>
#include <sys/stat.h>
#include <unistd.h>

static struct job job;
static size_t records = 6, levels = 32, rows = 256, columns = 512;
static size_t first_row, own_rows, record_values;
static int rank, ranks;

/* A smooth temperature in kelvin, with noise in the low mantissa bits, as in `ncgds bench`. */
static void make_level(size_t record, size_t level, float *values)
{
    float waves[columns];
    for (size_t x = 0; x < columns; x++)
        waves[x] = sinf(0.02f * x + 0.3f * record + 0.1f * level);
    for (size_t y = first_row; y < first_row + own_rows; y++) {
        float mean = 280 - 0.5f * level, swing = 20 * cosf(0.03f * y);
        for (size_t x = 0; x < columns; x++) {
            uint64_t bits = (((record * levels + level) * rows + y) * columns + x + 1) *
                            0x9e3779b97f4a7c15u;
            bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9u;
            bits = (bits ^ bits >> 27) * 0x94d049bb133111ebu;
            *values++ = mean + swing * waves[x] + 0.05f * (int)(bits >> 48) / 65536;
        }
    }
}

static void make_values(float *values)
{
    if (job.real)
        field_load();
    for (size_t i = 0; i < records * levels; i++, values += own_rows * columns) {
        if (job.real)
            memcpy(values, field_window(i) + first_row * columns,
                   own_rows * columns * sizeof(float));
        else
            make_level(i / levels, i % levels, values);
    }
}

static void write_band(const float *values)
{
    int ncid, dims[4], varid;
    OK(nc_create_par(job.to_write, NC_NETCDF4 | gds_flag(), MPI_COMM_WORLD, MPI_INFO_NULL, &ncid));
    OK(nc_def_dim(ncid, "time", NC_UNLIMITED, &dims[0]));
    OK(nc_def_dim(ncid, "level", levels, &dims[1]));
    OK(nc_def_dim(ncid, "y", rows, &dims[2]));
    OK(nc_def_dim(ncid, "x", columns, &dims[3]));
    OK(nc_def_var(ncid, "ta", NC_FLOAT, 4, dims, &varid));
    if (job.chunks == OWN)
        OK(nc_def_var_chunking(ncid, varid, NC_CHUNKED, SIZES(1, 4, rows / ranks, columns)));
    if (job.chunks == ACROSS)
        OK(nc_def_var_chunking(ncid, varid, NC_CHUNKED, SIZES(1, 1, rows, columns)));
    if (job.deflated)
        OK(nc_def_var_deflate(ncid, varid, 1, 1, 1));
    OK(nc_enddef(ncid));
    OK(nc_var_par_access(ncid, varid, NC_COLLECTIVE));
    for (size_t record = 0; record < records; record++)
        OK(nc_put_vara_float(ncid, varid, SIZES(record, 0, first_row, 0),
                             SIZES(1, levels, own_rows, columns), values + record * record_values));
    OK(nc_close(ncid));
}

static void read_band(float *values)
{
    int ncid, varid;
    OK(nc_open_par(job.to_read, gds_flag(), MPI_COMM_WORLD, MPI_INFO_NULL, &ncid));
    OK(nc_inq_varid(ncid, "ta", &varid));
    OK(nc_var_par_access(ncid, varid, NC_COLLECTIVE));
    for (size_t record = 0; record < records; record++)
        OK(nc_get_vara_float(ncid, varid, SIZES(record, 0, first_row, 0),
                             SIZES(1, levels, own_rows, columns), values + record * record_values));
    OK(nc_close(ncid));
}

static double when_all_arrive(void)
{
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Wtime();
}

static void take_band(void)
{
    if (job.tiny)
        records = 2, levels = 4, columns = 16;
    if ((size_t)ranks > rows)
        FAIL("there are %d ranks for %zu rows", ranks, rows);
    /* The last rank takes the rest, so that every band starts on a chunk. */
    first_row = rank * (rows / ranks);
    own_rows = rank == ranks - 1 ? rows - first_row : rows / ranks;
    record_values = levels * own_rows * columns;
}

STEP(bands)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    char *saved = read_file("job", NULL);
    memcpy(&job, saved, sizeof job);
    free(saved);
    take_band();
    size_t bytes = records * record_values * sizeof(float);
    float *values = malloc(bytes), *found = malloc(bytes);
    CHECK(values && found);
    make_values(values);
    memset(found, 0xff, bytes);

    struct result result = {.value_bytes = records * levels * rows * columns * sizeof(float),
                            .ranks = ranks};
    if (job.to_write[0]) {
        if (rank == 0)
            unlink(job.to_write);
        double started = when_all_arrive();
        write_band(values);
        result.write_seconds = when_all_arrive() - started;
        struct stat file;
        CHECK_EQ(stat(job.to_write, &file), 0);
        result.file_bytes = file.st_size;
    }
    double started = when_all_arrive();
    read_band(found);
    result.read_seconds = when_all_arrive() - started;
    CHECK_BYTES(found, values, bytes);
    if (rank == 0)
        write_file("result", &result, sizeof result);
    free(values);
    free(found);
    MPI_Finalize();
}
