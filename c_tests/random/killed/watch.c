/* Replaces libc's calls that read and change files, for every library in the process, so that
 * those on one file can be watched. */
#include "killed.h"

#include <pthread.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

static const char *watched_path;
static void (*tell)(struct access access, const void *bytes);
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void watch_file(const char *path, void (*watcher)(struct access access, const void *bytes))
{
    watched_path = path;
    tell = watcher;
}

static bool is_watched(int fd)
{
    struct stat file, watched;
    return tell && fstat(fd, &file) == 0 && stat(watched_path, &watched) == 0 &&
           file.st_dev == watched.st_dev && file.st_ino == watched.st_ino;
}

ssize_t pread64(int fd, void *bytes, size_t size, off64_t at)
{
    if (is_watched(fd)) {
        pthread_mutex_lock(&lock);
        tell((struct access){READ, at, size}, NULL);
        pthread_mutex_unlock(&lock);
    }
    return syscall(SYS_pread64, fd, bytes, size, at);
}

ssize_t pwrite64(int fd, const void *bytes, size_t size, off64_t at)
{
    if (!is_watched(fd))
        return syscall(SYS_pwrite64, fd, bytes, size, at);
    pthread_mutex_lock(&lock);
    ssize_t written = syscall(SYS_pwrite64, fd, bytes, size, at);
    if (written > 0)
        tell((struct access){WRITE, at, written}, bytes);
    pthread_mutex_unlock(&lock);
    return written;
}

/* Each piece counts as a write, since a kill can cut the call short. */
ssize_t pwritev64(int fd, const struct iovec *pieces, int count, off64_t at)
{
    ssize_t total = 0;
    for (const struct iovec *piece = pieces; piece < pieces + count; piece++) {
        ssize_t written = pwrite64(fd, piece->iov_base, piece->iov_len, at + total);
        if (written < 0)
            return total ? total : -1;
        total += written;
        if ((size_t)written < piece->iov_len)
            break;
    }
    return total;
}

ssize_t write(int fd, const void *bytes, size_t size)
{
    if (!is_watched(fd))
        return syscall(SYS_write, fd, bytes, size);
    ssize_t written = pwrite64(fd, bytes, size, lseek(fd, 0, SEEK_CUR));
    if (written > 0)
        lseek(fd, written, SEEK_CUR);
    return written;
}

int ftruncate64(int fd, off64_t size)
{
    if (!is_watched(fd))
        return syscall(SYS_ftruncate, fd, size);
    pthread_mutex_lock(&lock);
    int result = syscall(SYS_ftruncate, fd, size);
    if (result == 0)
        tell((struct access){RESIZE, size, 0}, NULL);
    pthread_mutex_unlock(&lock);
    return result;
}

ssize_t pread(int, void *, size_t, off_t) __attribute__((alias("pread64")));
ssize_t pwrite(int, const void *, size_t, off_t) __attribute__((alias("pwrite64")));
ssize_t pwritev(int, const struct iovec *, int, off_t) __attribute__((alias("pwritev64")));
int ftruncate(int, off_t) __attribute__((alias("ftruncate64")));
