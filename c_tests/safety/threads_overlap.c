/* Calls on one variable overlap: while one thread's get is held inside its read of the file,
 * another thread's call returns. This program replaces libc's pread and preadv to hold it. */
#include "support.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

/* HDF5 reads its metadata in pieces smaller than LEAST_DATA_BYTES, and no record deflates to it. */
enum { RECORDS = 16, WIDTH = 65536, LEAST_DATA_BYTES = 32768, PATIENCE_SECONDS = 20 };
enum storage { CONTIGUOUS, UNFILTERED, DEFLATED };

static atomic_bool hold_next_read, held_get_returned;
static sem_t is_held, may_go_on;

static void wait_or_fail(sem_t *semaphore, const char *why)
{
    struct timespec deadline = {.tv_sec = time(NULL) + PATIENCE_SECONDS};
    if (sem_timedwait(semaphore, &deadline) != 0)
        FAIL("%s", why);
}

static void hold_if_asked(size_t size)
{
    if (size < LEAST_DATA_BYTES || !atomic_exchange(&hold_next_read, false))
        return;
    sem_post(&is_held);
    wait_or_fail(&may_go_on, "the second call waits for the get that is held");
}

ssize_t pread64(int fd, void *bytes, size_t size, off64_t at)
{
    hold_if_asked(size);
    return syscall(SYS_pread64, fd, bytes, size, at);
}

ssize_t preadv64(int fd, const struct iovec *pieces, int count, off64_t at)
{
    size_t size = 0;
    for (int i = 0; i < count; i++)
        size += pieces[i].iov_len;
    hold_if_asked(size);
    return syscall(SYS_preadv, fd, pieces, count, at, 0L);
}

ssize_t pread(int, void *, size_t, off_t) __attribute__((alias("pread64")));
ssize_t preadv(int, const struct iovec *, int, off_t) __attribute__((alias("preadv64")));

static void write_records(const char *path, enum storage storage)
{
    int ncid, dimid;
    OK(nc_create(path, GDS, &ncid));
    OK(nc_def_dim(ncid, "time", storage == CONTIGUOUS ? RECORDS : NC_UNLIMITED, &dimid));
    struct series series =
        series_define(ncid, "ta", (struct layout){WIDTH, .deflate = storage == DEFLATED});
    if (storage == CONTIGUOUS)
        OK(nc_def_var_chunking(ncid, series.varid, NC_CONTIGUOUS, NULL));
    for (int record = 0; record < RECORDS; record++)
        OK(series_put(series, record));
    OK(nc_close(ncid));
}

/* Nothing lies ahead of the last record, so the read that is held is not a read-ahead. */
static void *get_the_last_record(void *series)
{
    CHECK(series_has(*(struct series *)series, RECORDS - 1));
    held_get_returned = true;
    return NULL;
}

static void while_a_get_is_held(void (*call)(struct series), int mode)
{
    const char *paths[] = {"contiguous.nc", "unfiltered.nc", "deflated.nc"};
    CHECK_EQ(sem_init(&is_held, 0, 0), 0);
    CHECK_EQ(sem_init(&may_go_on, 0, 0), 0);
    for (enum storage storage = CONTIGUOUS; storage <= DEFLATED; storage++) {
        printf("  %s\n", paths[storage]);
        write_records(paths[storage], storage);
        struct series series = series_open(paths[storage], mode | NC_HDF5GDS);

        pthread_t getter;
        held_get_returned = false;
        hold_next_read = true;
        CHECK_EQ(pthread_create(&getter, NULL, get_the_last_record, &series), 0);
        wait_or_fail(&is_held, "the get made no read that could be held");
        call(series);
        CHECK(!held_get_returned);
        sem_post(&may_go_on);
        CHECK_EQ(pthread_join(getter, NULL), 0);

        OK(nc_close(series.ncid));
        CHECK(stock_reads_series(paths[storage], RECORDS));
        CHECK_EQ(report_bytes(paths[storage], "/ta", "read", "stock"), 0);
    }
}

static void get(struct series series)
{
    CHECK(series_has(series, 2));
}

static void put(struct series series)
{
    OK(series_put(series, 2));
}

static void inquire(struct series series)
{
    size_t records;
    OK(nc_inq_dimlen(series.ncid, 0, &records));
    CHECK_EQ(records, RECORDS);
}

TEST(a_get_overlaps_a_get)
{
    while_a_get_is_held(get, NC_NOWRITE);
}

TEST(a_put_overlaps_a_get)
{
    while_a_get_is_held(put, NC_WRITE);
}

TEST(an_inquiry_overlaps_a_get)
{
    while_a_get_is_held(inquire, NC_NOWRITE);
}
