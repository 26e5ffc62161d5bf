/* A get of compressed chunks keeps every thread busy, and reads as far ahead, into host and device
 * memory alike. A thread reads the chunk that it decodes, so this counts the reads. */
#include "support.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <unistd.h>

/* An eighth of the budget goes to one batch: a chunk for each thread. */
#define BUDGET "8M"
/* Too little for the GPU to unshuffle a whole batch at once. */
#define DEVICE_MEMORY "1536K"
enum { THREADS = 4, CHUNK = 64 << 10, CHUNKS_A_RECORD = THREADS + 1, RECORDS = 3 };
enum { WIDTH = CHUNKS_A_RECORD * CHUNK, RECORD_BYTES = WIDTH * sizeof(float) };

static atomic_bool counting;
static atomic_int chunks_read, first_reads_together;

/* The limit only turns a hang into a failure. */
static bool reads_reach(int count)
{
    for (int i = 0; i < 30000 && chunks_read < count; i++)
        usleep(1000);
    return chunks_read >= count;
}

/* The first read of a chunk goes on only when every thread has begun one, and so do the others. */
ssize_t pread64(int fd, void *buffer, size_t size, off_t offset)
{
    if (counting && size > CHUNK && ++chunks_read <= THREADS)
        first_reads_together += reads_reach(THREADS);
    return ((__typeof__(pread64) *)dlsym(RTLD_NEXT, "pread64"))(fd, buffer, size, offset);
}

/* Noise, so that a stored chunk is longer than any metadata. */
static float *record_values(size_t record)
{
    static float values[WIDTH];
    srandom(record + 1);
    for (size_t x = 0; x < WIDTH; x++)
        values[x] = (float)random();
    return values;
}

STEP(stock_writes_the_file)
{
    struct layout layout = {.width = WIDTH, .chunk_width = CHUNK, .deflate = 1};
    struct series series = series_create("a.nc", NC_NETCDF4, layout);
    for (size_t record = 0; record < RECORDS; record++) {
        OK(nc_put_vara_float(series.ncid, series.varid, SIZES(record, 0), SIZES(1, WIDTH),
                             record_values(record)));
    }
    OK(nc_close(series.ncid));
}

static void get_record(struct series series, size_t record)
{
    static float found[WIDTH];
    void *buffer = buffer_new(RECORD_BYTES);
    OK(nc_get_vara_float(series.ncid, series.varid, SIZES(record, 0), SIZES(1, WIDTH), buffer));
    buffer_read(found, buffer, RECORD_BYTES);
    CHECK_BYTES(found, record_values(record), RECORD_BYTES);
    buffer_free(buffer);
}

TEST(every_thread_has_a_chunk_to_decode)
{
    WITHOUT_SHIM(stock_writes_the_file, "");
    setenv("NCGDS_THREADS", text("%d", THREADS), 1);
    setenv("NCGDS_MEMORY", BUDGET, 1);
    setenv("NCGDS_DEVICE_MEMORY", DEVICE_MEMORY, 1);
    struct series series = series_open("a.nc", NC_HDF5GDS);
    counting = true;

    get_record(series, 0);
    CHECK_EQ(first_reads_together, THREADS);
    get_record(series, 1);
    CHECK(reads_reach(2 * CHUNKS_A_RECORD + THREADS));
    get_record(series, 2);
    OK(nc_close(series.ncid));
    CHECK_EQ(chunks_read, RECORDS * CHUNKS_A_RECORD);
    CHECK_EQ(report_pipeline("a.nc", "/ta", "read"), RECORDS * RECORD_BYTES);
    /* It has not come to the host's path by way of a failure. */
    CHECK(!report_has_note("a.nc", "/ta", "GPU"));
}
