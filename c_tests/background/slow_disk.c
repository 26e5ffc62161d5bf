#include "slow_disk.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

const struct layout frame_layout = {.width = 30000, .chunk_records = 2, .deflate = 1};

static atomic_llong held_until;
static atomic_bool is_full;

static long long milliseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000LL + now.tv_nsec / 1000000;
}

void hold_writes(void)
{
    kill_if_hung();
    is_full = false;
    held_until = INT64_MAX;
}

void release_writes(void)
{
    held_until = milliseconds() + 50;
}

void fail_writes(void)
{
    is_full = true;
    release_writes();
}

static bool may_write(void)
{
    while (syscall(SYS_gettid) != getpid() && milliseconds() < held_until)
        usleep(1000);
    if (is_full)
        errno = ENOSPC;
    return !is_full;
}

ssize_t pwrite64(int fd, const void *bytes, size_t size, off64_t at)
{
    return may_write() ? syscall(SYS_pwrite64, fd, bytes, size, at) : -1;
}

ssize_t pwritev64(int fd, const struct iovec *pieces, int count, off64_t at)
{
    return may_write() ? syscall(SYS_pwritev, fd, pieces, count, at, 0L) : -1;
}

ssize_t pwrite(int, const void *, size_t, off_t) __attribute__((alias("pwrite64")));
ssize_t pwritev(int, const struct iovec *, int, off_t) __attribute__((alias("pwritev64")));

struct series put_frame(const char *path)
{
    setenv("NCGDS_BACKGROUND", "history_*, a.nc", 1);
    struct series series = series_create(path, GDS, frame_layout);
    hold_writes();
    for (int record = 0; record < RECORDS; record++)
        OK(series_put(series, record));
    return series;
}
