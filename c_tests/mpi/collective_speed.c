/* collective_speed REPEATS: times collective host writes through libnetcdf's own entry points and
 * through ours, alternating, and prints the medians. Run it with the shim preloaded. */
#include "support.h"

#include <dlfcn.h>
#include <mpi.h>
#include <netcdf_par.h>
#include <unistd.h>

enum { RECORDS = 8, LEVELS = 32, ROWS = 256, COLUMNS = 512, MOST_REPEATS = 99 };

struct entry_points {
    const char *path;
    int mode;
    __typeof__(nc_create_par) *create;
    __typeof__(nc_put_vara_float) *put;
    __typeof__(nc_close) *close;
};

static int rank, ranks;

static double seconds_to_write(const struct entry_points *nc, const float *values)
{
    int ncid, dims[4], varid;
    if (rank == 0)
        unlink(nc->path);
    MPI_Barrier(MPI_COMM_WORLD);
    double begin = MPI_Wtime();
    OK(nc->create(nc->path, nc->mode, MPI_COMM_WORLD, MPI_INFO_NULL, &ncid));
    OK(nc_def_dim(ncid, "time", NC_UNLIMITED, &dims[0]));
    OK(nc_def_dim(ncid, "level", LEVELS, &dims[1]));
    OK(nc_def_dim(ncid, "y", ROWS, &dims[2]));
    OK(nc_def_dim(ncid, "x", COLUMNS, &dims[3]));
    OK(nc_def_var(ncid, "ta", NC_FLOAT, 4, dims, &varid));
    OK(nc_def_var_chunking(ncid, varid, NC_CHUNKED, SIZES(1, 2, ROWS, COLUMNS)));
    OK(nc_var_par_access(ncid, varid, NC_COLLECTIVE));
    OK(nc_enddef(ncid));
    for (size_t record = 0, share = LEVELS / ranks; record < RECORDS; record++)
        OK(nc->put(ncid, varid, SIZES(record, rank * share, 0, 0), SIZES(1, share, ROWS, COLUMNS),
                   values));
    OK(nc->close(ncid));
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Wtime() - begin;
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int main(int argc, char **argv)
{
    serve_step(argc, argv);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    int repeats = argc == 2 ? atoi(argv[1]) : 0;
    CHECK(shim_is_loaded() && repeats >= 1 && repeats <= MOST_REPEATS);

    Dl_info object;
    CHECK(dladdr(nc_inq_libvers(), &object));
    void *netcdf = dlopen(object.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    const struct entry_points sides[] = {
        {"stock.nc", NC_NETCDF4, dlsym(netcdf, "nc_create_par"), dlsym(netcdf, "nc_put_vara_float"),
         dlsym(netcdf, "nc_close")},
        {"ours.nc", GDS, nc_create_par, nc_put_vara_float, nc_close},
    };
    CHECK(sides[0].put && sides[0].put != sides[1].put);

    static float values[LEVELS * ROWS * COLUMNS];
    for (size_t i = 0; i < LENGTH(values) / ranks; i++)
        values[i] = series_value(rank, i);
    double seconds[2][MOST_REPEATS];
    for (int i = 0; i < repeats; i++)
        for (int turn = 0, side = i % 2; turn < 2; turn++, side = !side)
            seconds[side][i] = seconds_to_write(&sides[side], values);
    MPI_Finalize();

    if (rank == 0) {
        CHECK(same_files("stock.nc", "ours.nc"));
        qsort(seconds[0], repeats, sizeof(double), ascending);
        qsort(seconds[1], repeats, sizeof(double), ascending);
        double stock = seconds[0][repeats / 2];
        double ours = seconds[1][repeats / 2];
        printf("%d ranks: stock %.3f s, ncgds %.3f s, %.2f times as fast\n", ranks, stock, ours,
               stock / ours);
    }
    return 0;
}
