/* A get that races with another thread's close gives the right values, or NC_EBADID. */
#include "crew.h"
#include "support.h"

#include <semaphore.h>
#include <stdatomic.h>

enum { ROUNDS = 25, RECORDS = 8, WIDTH = 30000 };

static struct series series;
static sem_t has_got;
static atomic_bool closed;

static void get_until_closed(size_t first_record)
{
    float *values = malloc(WIDTH * sizeof(float));
    float *buffer = buffer_new(WIDTH * sizeof(float));
    for (size_t gets = 0;; gets++) {
        size_t record = (first_record + gets) % RECORDS;
        bool was_closed = closed;
        int status =
            nc_get_vara_float(series.ncid, series.varid, SIZES(record, 0), SIZES(1, WIDTH), buffer);
        if (status == NC_EBADID && gets > 0)
            break;
        RETURNS(status, was_closed ? NC_EBADID : NC_NOERR);
        buffer_read(values, buffer, WIDTH * sizeof(float));
        for (size_t x = 0; x < WIDTH; x++)
            CHECK(values[x] == series_value(record, x));
        if (gets == 0)
            sem_post(&has_got);
    }
    buffer_free(buffer);
    free(values);
}

static void close_once_all_are_getting(void)
{
    for (int i = 1; i < THREADS; i++)
        CHECK_EQ(sem_wait(&has_got), 0);
    OK(nc_close(series.ncid));
    closed = true;
}

static void get_or_close(int thread)
{
    if (thread == 0)
        close_once_all_are_getting();
    else
        get_until_closed(2 * thread);
}

static void race(struct series open_series)
{
    series = open_series;
    closed = false;
    CHECK_EQ(sem_init(&has_got, 0, 0), 0);
    run_crew(get_or_close);
    sem_destroy(&has_got);
}

/* Closes a file that holds unsynced puts, and then the same file opened for reading. */
static void close_under_gets(int deflate)
{
    const struct layout layout = {WIDTH, .chunk_records = 3, .deflate = deflate};
    kill_if_hung();
    for (int round = 0; round < ROUNDS; round++) {
        struct series written = series_create("a.nc", GDS, layout);
        for (int record = 0; record < RECORDS; record++)
            OK(series_put(written, record));
        race(written);
        race(series_open("a.nc", NC_HDF5GDS));
    }
    CHECK(stock_reads_series("a.nc", RECORDS));
    CHECK(report_pipeline("a.nc", "/ta", "read") > 0);
}

TEST(a_close_while_others_get_unfiltered_chunks)
{
    close_under_gets(0);
}

TEST(a_close_while_others_get_deflated_chunks)
{
    close_under_gets(1);
}
