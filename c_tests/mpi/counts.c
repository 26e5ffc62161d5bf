/* Holds the formulas of docs/dev/mpi.md against what each rank does. This program stands in
 * front of the calls to MPI and HDF5, and counts those that come from the shim. */
#include "bands.h"

#include <dlfcn.h>
#include <hdf5.h>
#include <malloc.h>

enum { DIMENSIONS = 4, BUDGET = 8 << 20, ROOM = BUDGET / 8, OVERHEAD = 1024 };

static struct counts {
    long long reductions, gathers, gathered_bytes, size_gathers, size_bytes;
    long long sends, sent_bytes, receives, received_bytes;
    long long entries, lookups, reads, read_bytes, writes;
    /* By anybody */
    long long all_reads, copies_of_communicators;
    /* The heap is taken in the first round, before HDF5 has read any of its index. */
    long long first_heap, most_resident;
} seen;
static bool watches_memory;

static long long heap_bytes(void)
{
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

static void note_memory(void)
{
    if (!watches_memory)
        return;
    if (seen.first_heap == 0)
        seen.first_heap = heap_bytes();
    long long resident = process_bytes("RssAnon");
    seen.most_resident = resident > seen.most_resident ? resident : seen.most_resident;
}

int MPI_Allreduce(const void *mine, void *all, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm)
{
    seen.reductions += CALLED_BY_SHIM();
    return PMPI_Allreduce(mine, all, count, type, op, comm);
}

int MPI_Allgather(const void *mine, int count, MPI_Datatype type, void *all, int each,
                  MPI_Datatype all_type, MPI_Comm comm)
{
    if (CALLED_BY_SHIM())
        seen.gathers++, seen.gathered_bytes += each * ranks;
    return PMPI_Allgather(mine, count, type, all, each, all_type, comm);
}

int MPI_Allgatherv(const void *mine, int count, MPI_Datatype type, void *all, const int *counts,
                   const int *starts, MPI_Datatype all_type, MPI_Comm comm)
{
    if (CALLED_BY_SHIM()) {
        seen.size_gathers++, seen.size_bytes += starts[ranks - 1] + counts[ranks - 1];
        note_memory();
    }
    return PMPI_Allgatherv(mine, count, type, all, counts, starts, all_type, comm);
}

int MPI_Isend(const void *bytes, int count, MPI_Datatype type, int peer, int tag, MPI_Comm comm,
              MPI_Request *request)
{
    if (CALLED_BY_SHIM()) {
        seen.sends++, seen.sent_bytes += count;
        note_memory();
    }
    return PMPI_Isend(bytes, count, type, peer, tag, comm, request);
}

int MPI_Irecv(void *bytes, int count, MPI_Datatype type, int peer, int tag, MPI_Comm comm,
              MPI_Request *request)
{
    if (CALLED_BY_SHIM())
        seen.receives++, seen.received_bytes += count;
    return PMPI_Irecv(bytes, count, type, peer, tag, comm, request);
}

int MPI_File_read_at(MPI_File file, MPI_Offset at, void *bytes, int count, MPI_Datatype type,
                     MPI_Status *status)
{
    seen.all_reads++;
    if (CALLED_BY_SHIM())
        seen.reads++, seen.read_bytes += count;
    return PMPI_File_read_at(file, at, bytes, count, type, status);
}

int MPI_File_write_at(MPI_File file, MPI_Offset at, const void *bytes, int count, MPI_Datatype type,
                      MPI_Status *status)
{
    seen.writes += CALLED_BY_SHIM();
    return PMPI_File_write_at(file, at, bytes, count, type, status);
}

#define REAL(function) ((__typeof__(&function))dlsym(RTLD_NEXT, #function))

int PMPI_Comm_dup(MPI_Comm comm, MPI_Comm *copy)
{
    seen.copies_of_communicators++;
    return REAL(PMPI_Comm_dup)(comm, copy);
}

int MPI_Comm_dup(MPI_Comm comm, MPI_Comm *copy) __attribute__((alias("PMPI_Comm_dup")));

herr_t H5Dwrite_chunk(hid_t dataset, hid_t how, uint32_t mask, const hsize_t *at, size_t size,
                      const void *bytes)
{
    seen.entries++;
    return REAL(H5Dwrite_chunk)(dataset, how, mask, at, size, bytes);
}

/* HDF5 2 has renamed it, and its header maps the old name to the new. */
#if H5_VERS_MAJOR >= 2
herr_t H5Dread_chunk2(hid_t dataset, hid_t how, const hsize_t *at, uint32_t *mask, void *bytes,
                      size_t *room)
{
    seen.lookups++;
    return REAL(H5Dread_chunk2)(dataset, how, at, mask, bytes, room);
}
#else
herr_t H5Dread_chunk(hid_t dataset, hid_t how, const hsize_t *at, uint32_t *mask, void *bytes)
{
    seen.lookups++;
    return REAL(H5Dread_chunk)(dataset, how, at, mask, bytes);
}
#endif

/* The chunks are a rank's own, or else whole levels. */
static void check_messages(struct bands bands, bool put, struct counts counted)
{
    bool shared = bands.chunk_rows > bands.rows;
    long long chunks = shared ? bands.levels : bands.levels * ranks, owned = chunks / ranks;
    long long part = bands.rows * bands.columns * sizeof(float);
    long long chunk = bands.chunk_rows * bands.columns * sizeof(float);
    long long per_round = ROOM / (chunk + OVERHEAD), rounds = (owned + per_round - 1) / per_round;
    CHECK(rounds > 1);

    CHECK_EQ(counted.gathers, 1);
    CHECK_EQ(counted.gathered_bytes, 8 * (3 * DIMENSIONS + 1) * ranks);
    CHECK_EQ(counted.reductions, put + (shared ? rounds : 0));
    CHECK_EQ(counted.size_gathers, put ? rounds : 0);
    CHECK_EQ(counted.size_bytes, put ? 8 * chunks : 0);
    CHECK_EQ(counted.sends, shared ? rounds * (ranks - 1) : 0);
    CHECK_EQ(counted.sent_bytes, shared ? (chunks - owned) * (part + 1) : 0);
    CHECK_EQ(counted.receives, counted.sends);
    CHECK_EQ(counted.received_bytes, counted.sent_bytes);
    CHECK_EQ(counted.entries, put ? chunks : 0);
    CHECK_EQ(counted.lookups, owned);
    CHECK_EQ(counted.reads, put ? 0 : owned);
    CHECK_EQ(counted.writes, put ? owned : 0);
}

static void count_messages(struct bands bands)
{
    float *values = band_values(bands, rank, 0), *got = calloc(1, band_bytes(bands));
    int ncid = bands_create("a.nc", GDS, bands);
    seen = (struct counts){0};
    OK(band_put(ncid, bands, 0, values));
    check_messages(bands, true, seen);
    seen = (struct counts){0};
    OK(band_get(ncid, bands, 0, got));
    check_messages(bands, false, seen);
    CHECK_BYTES(got, values, band_bytes(bands));

    seen = (struct counts){0};
    OK(nc_sync(ncid));
    OK(nc_close(ncid));
    CHECK_EQ(seen.reductions, 2);
    free(values);
    free(got);
}

/* Gives the growth of the heap and of the process during a put and a get. */
static struct counts count_memory(struct bands bands)
{
    float *values = band_values(bands, rank, 0);
    int ncid = bands_create("a.nc", GDS, bands);
    /* What HDF5 and MPI take for themselves comes with the first call. */
    OK(band_put(ncid, bands, 0, values));
    OK(nc_close(ncid));
    ncid = bands_open("a.nc", NC_WRITE | NC_HDF5GDS);
    OK(band_get(ncid, bands, 0, values));
    OK(nc_close(bands_create("gives-back-idle-buffers.nc", GDS, bands)));

    seen = (struct counts){0};
    watches_memory = true;
    long long heap = heap_bytes(), resident = process_bytes("RssAnon");
    OK(band_put(ncid, bands, 0, values));
    OK(band_get(ncid, bands, 0, values));
    watches_memory = false;
    OK(nc_close(ncid));
    free(values);
    return (struct counts){.first_heap = seen.first_heap - heap,
                           .most_resident = seen.most_resident - resident};
}

static struct counts count_an_open(int mode)
{
    seen = (struct counts){0};
    int ncid = bands_open("a.nc", mode);
    OK(nc_inq_varnatts(ncid, 0, &(int){0}));
    struct counts counted = seen;
    OK(nc_close(ncid));
    return counted;
}

/* The last two leave out the start, which only a scalar may. */
enum get { SLAB, UNTYPED, UNTYPED_STRIDED, ONE, ONE_WITHOUT_INDEX, SLAB_WITHOUT_START, GETS };

static int get_one_value(enum get get, int ncid, int varid, float *value)
{
    const size_t *start = get < ONE_WITHOUT_INDEX ? SIZES(0, 0, 0, 0) : NULL;
    const size_t *count = SIZES(1, 1, 1, 1);
    if (get == UNTYPED)
        return nc_get_vara(ncid, varid, start, count, value);
    if (get == UNTYPED_STRIDED)
        return nc_get_vars(ncid, varid, start, count, (ptrdiff_t[]){1, 1, 1, 1}, value);
    if (get == ONE || get == ONE_WITHOUT_INDEX)
        return nc_get_var1_float(ncid, varid, start, value);
    return nc_get_vara_float(ncid, varid, start, count, value);
}

/* HDF5 keeps so many attributes outside the header, and reads them collectively when they are first
 * asked for. A get must ask just when stock's does, or ranks on different variables would hang. */
static void a_first_get_reads_what_stock_reads(void)
{
    struct bands bands = {1, 4, 4, 4, false};
    float *values = band_values(bands, rank, 0);
    int scalar, ncid = bands_create("attributes.nc", GDS, bands);
    OK(band_put(ncid, bands, 0, values));
    OK(nc_def_var(ncid, "scalar", NC_DOUBLE, 0, NULL, &scalar));
    for (int i = 0; i < 600; i++)
        OK(nc_put_att_int(ncid, i % 2, text("attribute_%d", i), NC_INT, 1, &i));
    OK(nc_close(ncid));
    unsetenv("NCGDS_REPORT");
    for (int varid = 0; varid <= scalar; varid++) {
        for (enum get get = 0; get < (varid == scalar ? GETS : ONE_WITHOUT_INDEX); get++) {
            long long reads[2];
            for (int ours = 0; ours < 2; ours++) {
                ncid = bands_open("attributes.nc", ours ? NC_HDF5GDS : NC_NOWRITE);
                seen = (struct counts){0};
                OK(get_one_value(get, ncid, varid, values));
                reads[ours] = seen.all_reads;
                OK(nc_close(ncid));
            }
            CHECK_EQ(reads[1], reads[0]);
        }
    }

    /* One rank's bad call leaves no other waiting. */
    ncid = bands_open("attributes.nc", NC_HDF5GDS);
    RETURNS(get_one_value(rank ? ONE : ONE_WITHOUT_INDEX, ncid, 0, values),
            rank ? NC_NOERR : NC_EINVALCOORDS);
    OK(nc_close(ncid));
    for (int ours = 0; ours < 2; ours++) {
        ncid = bands_open("attributes.nc", ours ? NC_HDF5GDS : NC_NOWRITE);
        RETURNS(nc_get_var_float(ncid, scalar, rank ? values : NULL), rank ? NC_NOERR : NC_EINVAL);
        OK(nc_close(ncid));

        ncid = bands_open("attributes.nc", ours ? NC_HDF5GDS : NC_NOWRITE);
        float *whole = malloc(ranks * band_bytes(bands));
        RETURNS(nc_get_var_float(ncid, 0, rank ? whole : NULL), rank ? NC_NOERR : NC_EINVAL);
        free(whole);
        OK(nc_close(ncid));

        /* Nor does a rank that wants nothing, and has no buffer. */
        ncid = bands_open("attributes.nc", ours ? NC_HDF5GDS : NC_NOWRITE);
        OK(nc_get_vars(ncid, 0, SIZES(0, 0, 0, 0), SIZES(rank > 0, 1, 1, 1),
                       (ptrdiff_t[]){1, 1, 1, 1}, rank ? values : NULL));
        OK(nc_close(ncid));
    }
    free(values);
}

/* Stock keeps no chunk for a collective get, so we must not keep one for every variable. */
static void chunks_that_are_read_in_part_stay_within_the_budget(void)
{
    enum { VARIABLES = 200, CHUNK = 250000, DEFAULT_BUDGET = 256 << 20 };
    int ncid, dimid, varid;
    float value = 1;
    unsetenv("NCGDS_MEMORY");
    OK(nc_create_par("many.nc", GDS, MPI_COMM_SELF, MPI_INFO_NULL, &ncid));
    OK(nc_def_dim(ncid, "x", CHUNK, &dimid));
    for (int i = 0; i < VARIABLES; i++) {
        OK(nc_def_var(ncid, text("v%d", i), NC_FLOAT, 1, &dimid, &varid));
        OK(nc_def_var_deflate(ncid, varid, 0, 1, 1));
        OK(nc_put_var1_float(ncid, varid, SIZES(0), &value));
    }
    long long before = process_bytes("RssAnon");
    for (varid = 0; varid < VARIABLES; varid++)
        OK(nc_get_var1_float(ncid, varid, SIZES(0), &value));
    CHECK((long long)process_bytes("RssAnon") - before <= DEFAULT_BUDGET / 3);
    OK(nc_close(ncid));
}

int main(int argc, char **argv)
{
    start_ranks(argc, argv);
    setenv("NCGDS_MEMORY", text("%d", BUDGET), 1);
    setenv("NCGDS_THREADS", "1", 1);

    count_messages((struct bands){12, 32, 1024, 32, true});
    count_messages((struct bands){6 * ranks, 64 / ranks, 1024, 64, true});

    struct counts stock = count_an_open(NC_NOWRITE), ours = count_an_open(NC_HDF5GDS);
    CHECK_EQ(ours.all_reads, stock.all_reads);
    CHECK_EQ(ours.copies_of_communicators, stock.copies_of_communicators);
    CHECK(stock.copies_of_communicators > 0 && (rank > 0 || stock.all_reads > 0));

    /* A rank's values are one and a half times the budget. */
    struct bands large = {24 * ranks, 128 / ranks, 1024, 128, true};
    CHECK(count_memory(large).most_resident <= BUDGET);
    struct bands tiny = {1, 4000, 2, 1, true};
    long long parts = tiny.rows * ranks;
    CHECK(count_memory(tiny).first_heap <= 128 * parts + ROOM);

    a_first_get_reads_what_stock_reads();
    if (rank == 0 && ranks == 2)
        chunks_that_are_read_in_part_stay_within_the_budget();
    MPI_Finalize();
    return 0;
}
