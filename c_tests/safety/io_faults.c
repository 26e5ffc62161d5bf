/* Replaces libc's calls that write files, for every library in the process, so that one of them
 * can be made to fail. */
#include "writer.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

static enum fault armed;
static int nth;
static atomic_int operations;

void arm_fault(enum fault fault, int n)
{
    if (fault == SIZE_LIMIT) {
        signal(SIGXFSZ, SIG_IGN);
        CHECK_EQ(setrlimit(RLIMIT_FSIZE, &(struct rlimit){n * SIZE_STEP, n * SIZE_STEP}), 0);
    } else {
        armed = fault;
        nth = n;
    }
}

/* Whether an operation that reaches to `end` finds the disk full. */
static bool disk_is_full(int fd, off_t end, bool is_write)
{
    if (nth == 0 || (armed == KILL && !is_write))
        return false;
    int index = ++operations;
    if (armed == KILL && index >= nth)
        kill(getpid(), SIGKILL);
    bool full = index == nth;
    if (index > nth && armed == FULL_SINCE) {
        struct stat file;
        CHECK_EQ(fstat(fd, &file), 0);
        /* Space that was reserved past the end counts as the file's. */
        full = end > file.st_size && end > file.st_blocks * 512;
    }
    if (full)
        errno = ENOSPC;
    return full;
}

ssize_t pwrite64(int fd, const void *bytes, size_t size, off64_t at)
{
    return disk_is_full(fd, at + size, true) ? -1 : syscall(SYS_pwrite64, fd, bytes, size, at);
}

ssize_t pwritev64(int fd, const struct iovec *pieces, int count, off64_t at)
{
    off64_t end = at;
    for (int i = 0; i < count; i++)
        end += pieces[i].iov_len;
    return disk_is_full(fd, end, true) ? -1 : syscall(SYS_pwritev, fd, pieces, count, at, 0L);
}

int ftruncate64(int fd, off64_t size)
{
    return disk_is_full(fd, size, true) ? -1 : syscall(SYS_ftruncate, fd, size);
}

int fallocate64(int fd, int mode, off64_t at, off64_t size)
{
    return disk_is_full(fd, at + size, false) ? -1 : syscall(SYS_fallocate, fd, mode, at, size);
}

ssize_t pwrite(int, const void *, size_t, off_t) __attribute__((alias("pwrite64")));
ssize_t pwritev(int, const struct iovec *, int, off_t) __attribute__((alias("pwritev64")));
int ftruncate(int, off_t) __attribute__((alias("ftruncate64")));
int fallocate(int, int, off_t, off_t) __attribute__((alias("fallocate64")));
