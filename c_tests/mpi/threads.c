/* What threads may do beside shared files. The argument is a format whose files they write at once:
 * "netcdf4" or "pnetcdf". This program replaces a function of MPI's, to see two threads inside it. */
#include "bands.h"

#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

static const struct bands bands = {.levels = 1, .rows = 4, .columns = 50, .chunk_rows = 4};

static atomic_int inside, overlaps, writes;

int MPI_File_write_at(MPI_File file, MPI_Offset at, const void *bytes, int count, MPI_Datatype type,
                      MPI_Status *status)
{
    writes++;
    overlaps += inside++ > 0;
    usleep(200);
    int code = PMPI_File_write_at(file, at, bytes, count, type, status);
    inside--;
    return code;
}

enum { PUTS = 100, WIDTH = 1000 };

static void *put_records(void *ncid)
{
    static const float values[WIDTH];
    for (size_t record = 0; record < PUTS; record++) {
        OK(nc_put_vara_float(*(int *)ncid, 0, SIZES(record, 0), SIZES(1, WIDTH), values));
        OK(nc_sync(*(int *)ncid));
    }
    return NULL;
}

/* So MPI_THREAD_SERIALIZED is enough. */
static void calls_on_two_parallel_files_take_turns(int format)
{
    int ncids[2], dimids[2], varid;
    pthread_t threads[2];
    for (int i = 0; i < 2; i++) {
        OK(nc_create_par(text("own-%d-%d.nc", rank, i), format, MPI_COMM_SELF, MPI_INFO_NULL,
                         &ncids[i]));
        OK(nc_def_dim(ncids[i], "time", PUTS, &dimids[0]));
        OK(nc_def_dim(ncids[i], "x", WIDTH, &dimids[1]));
        OK(nc_def_var(ncids[i], "v", NC_FLOAT, 2, dimids, &varid));
        OK(nc_enddef(ncids[i]));
    }
    writes = 0;
    for (int i = 0; i < 2; i++)
        CHECK_EQ(pthread_create(&threads[i], NULL, put_records, &ncids[i]), 0);
    for (int i = 0; i < 2; i++)
        CHECK_EQ(pthread_join(threads[i], NULL), 0);
    CHECK(writes >= 2 * PUTS);
    CHECK_EQ(overlaps, 0);
    for (int i = 0; i < 2; i++)
        OK(nc_close(ncids[i]));
}

/* Rank 1 does not come to the collective put until this has been done. */
static void *read_forcing(void *ncid)
{
    float value;
    usleep(300000);
    OK(nc_inq_varid(*(int *)ncid, "f", &(int){0}));
    OK(nc_get_var_float(*(int *)ncid, 0, &value));
    CHECK(value == NC_FILL_FLOAT);
    write_file("forcing-is-read", "", 0);
    return NULL;
}

static void a_new_thread_reads_a_classic_file_during_a_collective_call(int format)
{
    int forcing, varid;
    pthread_t reader;
    OK(nc_create(text("forcing-%d.nc", rank), NC_CLOBBER, &forcing));
    OK(nc_def_var(forcing, "f", NC_FLOAT, 0, NULL, &varid));
    OK(nc_enddef(forcing));
    int shared = bands_create("shared.nc", format, bands);
    if (rank == 0)
        CHECK_EQ(pthread_create(&reader, NULL, read_forcing, &forcing), 0);
    while (rank != 0 && access("forcing-is-read", F_OK) != 0)
        usleep(1000);
    OK(band_put(shared, bands, 0, band_values(bands, rank, 0)));
    OK(nc_close(shared));
    if (rank == 0)
        CHECK_EQ(pthread_join(reader, NULL), 0);
    OK(nc_close(forcing));
    check_with_stock("shared.nc", bands, 1);
}

int main(int argc, char **argv)
{
    int level;
    serve_step(argc, argv);
    kill_if_hung();
    MPI_Init_thread(&argc, &argv, MPI_THREAD_SERIALIZED, &level);
    CHECK(level >= MPI_THREAD_SERIALIZED);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    setenv("NCGDS_VFD", "gds", 1);
    int format = strcmp(argv[1], "pnetcdf") == 0 ? NC_64BIT_DATA : NC_NETCDF4;
    calls_on_two_parallel_files_take_turns(format);
    a_new_thread_reads_a_classic_file_during_a_collective_call(format);
    return MPI_Finalize();
}
