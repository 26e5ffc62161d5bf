/* Something fails on one rank: each call of one kind in turn, once or from then on. No rank hangs.
 * A rank that is told of no error has its values, and a failed write reaches every rank.
 *
 * This program stands in front of the calls to MPI-IO and to mmap. The simulator fails CUDA's. */
#include "bands.h"

#include <errno.h>
#include <simgpu.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { RECORDS = 2, ROWS = 32 };
enum fault { WRITE, SHORT_WRITE, READ, MAPPING, CUDA };

static struct {
    enum fault fault;
    int nth;
    bool lasts;
} planned;
static _Atomic int calls, injected;
/* HDF5 cannot survive the loss of its metadata, so only the reads of a get fail. */
static bool is_getting;

static bool fails(enum fault fault)
{
    if (planned.nth == 0 || planned.fault != fault)
        return false;
    int call = ++calls;
    bool now = call == planned.nth || (planned.lasts && call > planned.nth);
    injected += now;
    return now;
}

int MPI_File_write_at(MPI_File file, MPI_Offset at, const void *bytes, int count, MPI_Datatype type,
                      MPI_Status *status)
{
    if (fails(WRITE))
        return MPI_ERR_NO_SPACE;
    count -= count > 0 && fails(SHORT_WRITE);
    return PMPI_File_write_at(file, at, bytes, count, type, status);
}

int MPI_File_write_at_all(MPI_File file, MPI_Offset at, const void *bytes, int count,
                          MPI_Datatype type, MPI_Status *status)
{
    bool is_lost = fails(WRITE);
    int result = PMPI_File_write_at_all(file, at, bytes, is_lost ? 0 : count, type, status);
    return is_lost ? MPI_ERR_NO_SPACE : result;
}

int MPI_File_sync(MPI_File file)
{
    int result = PMPI_File_sync(file);
    return fails(WRITE) ? MPI_ERR_NO_SPACE : result;
}

int MPI_File_set_size(MPI_File file, MPI_Offset size)
{
    int result = PMPI_File_set_size(file, size);
    return fails(WRITE) ? MPI_ERR_NO_SPACE : result;
}

int MPI_File_read_at(MPI_File file, MPI_Offset at, void *bytes, int count, MPI_Datatype type,
                     MPI_Status *status)
{
    if (is_getting && fails(READ))
        return MPI_ERR_IO;
    return PMPI_File_read_at(file, at, bytes, count, type, status);
}

void *mmap(void *near, size_t size, int access, int flags, int fd, off_t at)
{
    if (planned.fault == MAPPING && planned.nth > 0 && CALLED_BY_SHIM() && fails(MAPPING)) {
        errno = ENOMEM;
        return MAP_FAILED;
    }
    return (void *)syscall(SYS_mmap, near, size, access, flags, fd, at);
}

static bool on_any_rank(bool mine)
{
    int any = mine;
    MPI_Allreduce(MPI_IN_PLACE, &any, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    return any;
}

static void set_fault(enum fault fault, int nth, bool lasts)
{
    calls = 0;
    planned.fault = fault;
    planned.lasts = lasts;
    planned.nth = nth;
    if (fault == CUDA)
        simgpu()->set("FAIL", nth ? text("cu*:%d%s", nth, lasts ? "+" : "") : NULL);
}

/* Reads in this process through libnetcdf alone, since a new one for each trial would be slow. */
static void check_file(struct bands bands, const bool *is_due)
{
    int ncid;
    float *found = malloc(band_bytes(bands));
    OK(nc_open("a.nc", NC_NOWRITE, &ncid));
    for (size_t record = 0; record < RECORDS; record++) {
        float *wanted = band_values(bands, rank, record);
        OK(band_get(ncid, bands, record, found));
        if (is_due[record])
            CHECK_BYTES(found, wanted, band_bytes(bands));
        free(wanted);
    }
    OK(nc_close(ncid));
    free(found);
}

/* False if the job has fewer than `nth` such calls. */
static bool trial(struct bands bands, int victim, enum fault fault, int nth, bool lasts)
{
    size_t size = band_bytes(bands);
    float *values[RECORDS], *buffers[RECORDS], *target = buffer_new(size), *got = malloc(size);
    for (size_t record = 0; record < RECORDS; record++)
        buffers[record] = buffer_from(values[record] = band_values(bands, rank, record), size);
    int ncid = bands_create("a.nc", GDS, bands);
    /* The first put then has to leave define mode. */
    OK(nc_redef(ncid));
    injected = fault == CUDA ? -simgpu()->count(SIMGPU_FAULTS_INJECTED) : 0;

    if (rank == victim)
        set_fault(fault, nth, lasts);
    bool is_put[RECORDS];
    is_put[0] = band_put(ncid, bands, 0, buffers[0]) == NC_NOERR;
    int synced = nc_sync(ncid), before_sync = injected;
    is_getting = true;
    bool is_got = band_get(ncid, bands, 0, target) == NC_NOERR;
    is_getting = false;
    is_put[1] = band_put(ncid, bands, 1, buffers[1]) == NC_NOERR;
    int closed = nc_close(ncid);
    set_fault(fault, 0, false);

    injected += fault == CUDA ? simgpu()->count(SIMGPU_FAULTS_INJECTED) : 0;
    bool was_injected = on_any_rank(injected > 0);
    CHECK_EQ(on_any_rank(synced), synced != NC_NOERR);
    CHECK_EQ(on_any_rank(closed), closed != NC_NOERR);
    if (fault == WRITE || fault == SHORT_WRITE) {
        CHECK_EQ(synced, on_any_rank(before_sync > 0) ? NC_EHDFERR : NC_NOERR);
        CHECK_EQ(closed, was_injected ? NC_EHDFERR : NC_NOERR);
    }
    if (!was_injected)
        CHECK(is_put[0] && is_got && is_put[1] && closed == NC_NOERR);
    if (is_put[0] && is_got && synced == NC_NOERR) {
        buffer_read(got, target, size);
        CHECK_BYTES(got, values[0], size);
    }
    if (closed == NC_NOERR)
        check_file(bands, is_put);
    MPI_Barrier(MPI_COMM_WORLD);

    for (size_t record = 0; record < RECORDS; record++) {
        buffer_free(buffers[record]);
        free(values[record]);
    }
    buffer_free(target);
    free(got);
    return was_injected;
}

/* CUDA's calls are many. The ranks take turns at them, and only every 11th starts a lasting fault. */
static void fail_each_call(struct bands bands, enum fault fault)
{
    int trials = 0;
    for (int lasts = 0; lasts < 2; lasts++) {
        int step = fault != CUDA ? 1 : lasts ? 11 * ranks : ranks;
        for (int victim = 0; victim < ranks; victim++) {
            int nth = 1 + victim * step / ranks;
            for (; trial(bands, victim, fault, nth, lasts); nth += step)
                trials++;
        }
    }
    if (rank == 0)
        printf("fault %d, chunks of %zu rows, deflate %d: %d trials\n", fault, bands.chunk_rows,
               bands.deflate, trials);
    CHECK(trials > 0);
}

/* So many attributes are read collectively, and so is the number of records. A get of the whole
 * variable asks for both, and a get of a band for neither. */
static void fail_the_first_lookup_in_a_forwarded_file(void)
{
    struct bands bands = {1, 4, 4, 4, false};
    size_t size = band_bytes(bands), all = size * ranks;
    float *values = band_values(bands, rank, 0), *target = buffer_new(all);
    char *got = malloc(all);
    int ncid = bands_create("attributes.nc", GDS, bands);
    OK(band_put(ncid, bands, 0, values));
    for (int i = 0; i < 300; i++)
        OK(nc_put_att_int(ncid, 0, text("attribute_%d", i), NC_INT, 1, &i));
    OK(nc_close(ncid));

    for (int whole = 0; whole < 2; whole++) {
        ncid = bands_open("attributes.nc", NC_NOWRITE);
        if (rank == 0)
            simgpu()->set("FAIL", "cuPointerGet*:1+");
        int status = whole ? nc_get_var_float(ncid, 0, target) : band_get(ncid, bands, 0, target);
        simgpu()->set("FAIL", NULL);
        OK(nc_close(ncid));
        CHECK_EQ(status != NC_NOERR, rank == 0);
        if (rank > 0) {
            buffer_read(got, target, all);
            CHECK_BYTES(got + (whole ? rank * size : 0), values, size);
        }
    }
    buffer_free(target);
    free(values);
    free(got);
}

int main(int argc, char **argv)
{
    start_ranks(argc, argv);
    unsetenv("NCGDS_REPORT");
    /* A call then takes several rounds. */
    setenv("NCGDS_MEMORY", "1M", 1);
    alarm(100);

    /* A rank's own chunks, then those and shared ones. */
    for (size_t chunk_rows = ROWS; chunk_rows >= ROWS - 8; chunk_rows -= 8) {
        struct bands bands = {2, ROWS, on_device() ? 160 : 2100, chunk_rows, true};
        if (on_device()) {
            /* This loads the kernels and cuFile. c_tests/faults fails those steps. */
            trial(bands, 0, CUDA, 0, false);
            fail_each_call(bands, CUDA);
        } else {
            for (enum fault fault = WRITE; fault <= MAPPING; fault++)
                fail_each_call(bands, fault);
        }
        bands.deflate = false;
        fail_each_call(bands, on_device() ? CUDA : WRITE);
    }
    if (on_device())
        fail_the_first_lookup_in_a_forwarded_file();
    MPI_Finalize();
    return 0;
}
