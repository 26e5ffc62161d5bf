/* Filtered chunks that another writer left in a parallel file: one with a filter mask, one that is
 * damaged, and one that was never written. Also a rank that reads alone after a sync, when HDF5 has
 * forgotten what it read collectively, and variables that are left to HDF5. */
#include "plain_hdf5.h"

#include <mpi.h>
#include <netcdf_par.h>

enum { RANKS = 2, HALF = CHUNK / RANKS, NO_FILTERS = 3, OLD = 100, NEW = 1000 };
enum { MASKED = 0, DAMAGED = CHUNK, MISSING = 2 * CHUNK };

static int rank;

static void count_up(float *values, size_t count, float first)
{
    for (size_t i = 0; i < count; i++)
        values[i] = first + i;
}

STEP(make_file)
{
    float values[CHUNK];
    count_up(values, CHUNK, OLD);
    hid_t file = create_file("a.nc"), properties = stored_as("compressed");
    H5_OK(H5Pset_fill_time(properties, H5D_FILL_TIME_NEVER));
    hid_t dataset = create_dataset(file, "v", create_space(SIZE, SIZE), properties);
    H5_OK(H5Dwrite_chunk(dataset, H5P_DEFAULT, NO_FILTERS, &(hsize_t){MASKED}, sizeof values, values));
    H5_OK(H5Dwrite_chunk(dataset, H5P_DEFAULT, 0, &(hsize_t){DAMAGED}, sizeof values, values));
    H5_OK(H5Dclose(dataset));

    properties = stored_as("chunked");
    H5_OK(H5Pset_nbit(properties));
    dataset = create_dataset(file, "with_another_filter", create_space(SIZE, SIZE), properties);
    write_dataset(dataset, OLD);
    H5_OK(H5Dclose(dataset));
    H5_OK(H5Fclose(file));

    int ncid, dimid, varid;
    OK(nc_create("strings.nc", NC_NETCDF4, &ncid));
    OK(nc_def_dim(ncid, "rank", RANKS, &dimid));
    OK(nc_def_var(ncid, "name", NC_STRING, 1, &dimid, &varid));
    OK(nc_put_var_string(ncid, varid, (const char *[]){"first", "second"}));
    OK(nc_close(ncid));
}

static int put(int ncid, size_t start, size_t count)
{
    float values[SIZE];
    count_up(values, count, NEW + start);
    float *buffer = buffer_from(values, sizeof values);
    int status = nc_put_vara_float(ncid, 0, &start, &count, buffer);
    buffer_free(buffer);
    return status;
}

/* If the get succeeds, the values must count up from `first`. The buffer's own start from -1. */
static int get(int ncid, size_t start, size_t count, float first)
{
    float values[SIZE], wanted[SIZE];
    count_up(values, SIZE, -1);
    count_up(wanted, SIZE, first);
    float *buffer = buffer_from(values, sizeof values);
    int status = nc_get_vara_float(ncid, 0, &start, &count, buffer);
    buffer_read(values, buffer, sizeof values);
    buffer_free(buffer);
    if (status == NC_NOERR)
        CHECK_BYTES(values, wanted, count * sizeof(float));
    return status;
}

STEP(stock_reads_the_new_values)
{
    int ncid;
    OK(nc_open("a.nc", NC_NOWRITE, &ncid));
    OK(get(ncid, 0, SIZE, NEW));
    OK(nc_close(ncid));
}

static int open_file(int mode)
{
    int ncid;
    OK(nc_open_par("a.nc", mode | NC_HDF5GDS, MPI_COMM_WORLD, MPI_INFO_NULL, &ncid));
    OK(nc_inq_varnatts(ncid, 0, &(int){0}));
    return ncid;
}

static void read_and_rewrite_together(void)
{
    size_t half = rank * HALF;
    int ncid = open_file(NC_WRITE);
    OK(nc_var_par_access(ncid, 0, NC_COLLECTIVE));
    OK(get(ncid, MASKED + half, HALF, OLD + half));
    OK(get(ncid, MISSING + half, HALF, -1));
    RETURNS(get(ncid, DAMAGED + half, HALF, 0), NC_EHDFERR);
    RETURNS(get(ncid, rank ? DAMAGED : MASKED, CHUNK, OLD), rank ? NC_EHDFERR : NC_NOERR);

    RETURNS(put(ncid, DAMAGED + half, 1), NC_EHDFERR);
    OK(put(ncid, DAMAGED + half, HALF));
    OK(put(ncid, MISSING + half, HALF));
    OK(get(ncid, MASKED, 1, OLD));
    OK(put(ncid, MASKED, rank ? 0 : HALF));
    OK(get(ncid, MASKED + half, HALF, (rank ? OLD : NEW) + half));
    OK(put(ncid, MASKED + half, HALF));
    OK(get(ncid, 0, SIZE, NEW));
    OK(nc_close(ncid));
}

static void read_alone(void)
{
    int ncid = open_file(NC_WRITE);
    OK(nc_put_att_int(ncid, NC_GLOBAL, "changed", NC_INT, 1, &(int){1}));
    OK(nc_sync(ncid));
    for (size_t start = 0; rank == 1 && start < SIZE; start++)
        OK(get(ncid, start, 1, NEW + start));
    OK(nc_close(ncid));
}

static void read_what_is_left_to_hdf5(void)
{
    float values[HALF], *buffer = buffer_new(sizeof values);
    int ncid = open_file(NC_NOWRITE);
    OK(nc_var_par_access(ncid, 1, NC_COLLECTIVE));
    OK(nc_get_vara_float(ncid, 1, SIZES(rank * HALF), SIZES(HALF), buffer));
    buffer_read(values, buffer, sizeof values);
    for (int i = 0; i < HALF; i++)
        CHECK_EQ(values[i], OLD + rank * HALF + i);
    OK(nc_close(ncid));

    char *name = NULL;
    OK(nc_open_par("strings.nc", NC_HDF5GDS, MPI_COMM_WORLD, MPI_INFO_NULL, &ncid));
    OK(nc_var_par_access(ncid, 0, NC_COLLECTIVE));
    OK(nc_get_vara_string(ncid, 0, SIZES(rank), SIZES(rank), &name));
    CHECK(rank == 0 ? !name : strcmp(name, "second") == 0);
    OK(nc_close(ncid));
    free(name);
}

int main(int argc, char **argv)
{
    serve_step(argc, argv);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0)
        WITHOUT_SHIM(make_file, "");
    MPI_Barrier(MPI_COMM_WORLD);
    read_and_rewrite_together();
    read_alone();
    read_what_is_left_to_hdf5();
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    WITHOUT_SHIM(stock_reads_the_new_values, "");
    CHECK(report_pipeline("a.nc", "/v", "read") > 0 && report_pipeline("a.nc", "/v", "written") > 0);
    CHECK_EQ(report_bytes("a.nc", "/v", "read", "stock"), 0);
    CHECK(report_has_note("a.nc", "/with_another_filter", "filter"));
    return 0;
}
