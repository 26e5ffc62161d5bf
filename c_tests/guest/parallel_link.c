/* On a parallel file, device data for an external link goes to the file that the link names. */
#include "plain_hdf5.h"

#include <mpi.h>
#include <netcdf_par.h>

enum { RANKS = SIZE / CHUNK, OLD_LINKED = 100, NEW_LINKED = 1000, NEW_OWN = 2000 };

/* "own" is at the address in main.nc that "v" has in other.nc. Neither has a filter, so the GPU
 * could write both directly. */
static void make_files(const char *storage)
{
    hid_t file = create_file(text("other-%s.nc", storage));
    add_dataset(file, "v", storage, OLD_LINKED);
    H5_OK(H5Fclose(file));
    file = create_file(text("main-%s.nc", storage));
    add_dataset(file, "own", storage, 500);
    H5_OK(H5Lcreate_external(text("other-%s.nc", storage), "/v", file, "link", H5P_DEFAULT,
                             H5P_DEFAULT));
    H5_OK(H5Fclose(file));
}

static int collective_variable(int ncid, const char *name)
{
    int varid;
    OK(nc_inq_varid(ncid, name, &varid));
    OK(nc_var_par_access(ncid, varid, NC_COLLECTIVE));
    return varid;
}

static void put_chunk(int ncid, int varid, size_t chunk, float first)
{
    float values[CHUNK];
    for (size_t i = 0; i < CHUNK; i++)
        values[i] = first + chunk * CHUNK + i;
    float *buffer = buffer_from(values, sizeof values);
    OK(nc_put_vara_float(ncid, varid, SIZES(chunk * CHUNK), SIZES(CHUNK), buffer));
    buffer_free(buffer);
}

static void check_chunk(int ncid, int varid, size_t chunk, float first)
{
    float values[CHUNK];
    float *buffer = buffer_new(sizeof values);
    OK(nc_get_vara_float(ncid, varid, SIZES(chunk * CHUNK), SIZES(CHUNK), buffer));
    buffer_read(values, buffer, sizeof values);
    buffer_free(buffer);
    for (size_t i = 0; i < CHUNK; i++)
        CHECK_EQ(values[i], first + chunk * CHUNK + i);
}

static void check_first_variable(const char *path, float first)
{
    int ncid;
    OK(nc_open(path, NC_NOWRITE, &ncid));
    for (size_t chunk = 0; chunk < RANKS; chunk++)
        check_chunk(ncid, 0, chunk, first);
    OK(nc_close(ncid));
}

STEP(stock_reads_both_files)
{
    check_first_variable(text("main-%s.nc", arg), NEW_OWN);
    check_first_variable(text("other-%s.nc", arg), NEW_LINKED);
}

int main(int argc, char **argv)
{
    const char *storages[] = {"contiguous", "chunked"};
    int rank;
    serve_step(argc, argv);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (size_t i = 0; i < LENGTH(storages); i++) {
        if (rank == 0)
            make_files(storages[i]);
        MPI_Barrier(MPI_COMM_WORLD);
        int ncid;
        OK(nc_open_par(text("main-%s.nc", storages[i]), NC_WRITE | NC_HDF5GDS, MPI_COMM_WORLD,
                       MPI_INFO_NULL, &ncid));
        int own = collective_variable(ncid, "own");
        int link = collective_variable(ncid, "link");
        check_chunk(ncid, link, rank, OLD_LINKED);
        put_chunk(ncid, own, rank, NEW_OWN);
        put_chunk(ncid, link, rank, NEW_LINKED);
        check_chunk(ncid, link, rank, NEW_LINKED);
        OK(nc_close(ncid));
    }
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();

    for (size_t i = 0; rank == 0 && i < LENGTH(storages); i++) {
        const char *path = text("main-%s.nc", storages[i]);
        WITHOUT_SHIM(stock_reads_both_files, storages[i]);
        CHECK_EQ(report_bytes(path, "/own", "written", "cufile"), SIZE * sizeof(float));
        CHECK_EQ(report_bytes(path, "/link", "written", "staged"), SIZE * sizeof(float));
        CHECK_EQ(report_bytes(path, "/link", "read", "staged"), 2 * SIZE * sizeof(float));
        CHECK(report_has_note(path, "/link", ""));
    }
    return 0;
}
