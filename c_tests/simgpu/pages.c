/* Preloaded. Direct and buffered I/O on one page at the same time loses data on a real system, so
 * this watches the program's pread and pwrite while the simulated cuFile is at work. */
#include "services.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <unistd.h>

struct transfer {
    struct transfer *next;
    bool direct, writes;
    dev_t device;
    ino_t inode;
    off_t first_page, last_page;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct transfer *under_way;
static atomic_bool watching;
static _Thread_local bool in_direct_io;

static void stop_watching(void)
{
    watching = false;
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, stop_watching);
}

static bool collide(const struct transfer *a, const struct transfer *b)
{
    return (a->direct || b->direct) && (a->writes || b->writes) && a->device == b->device &&
           a->inode == b->inode && a->first_page <= b->last_page && b->first_page <= a->last_page;
}

static void end(struct transfer *transfer)
{
    if (!transfer->inode)
        return;
    pthread_mutex_lock(&lock);
    struct transfer **link = &under_way;
    while (*link != transfer)
        link = &(*link)->next;
    *link = transfer->next;
    pthread_mutex_unlock(&lock);
}

static void begin(struct transfer *transfer, bool writes, int fd, size_t size, off_t offset)
{
    struct stat about;
    if (!watching || !size || fstat(fd, &about) != 0 || !about.st_ino)
        return;
    off_t page = (off_t)simgpu_page_size();
    pthread_mutex_lock(&lock);
    *transfer = (struct transfer){under_way, in_direct_io, writes, about.st_dev, about.st_ino,
                                  offset / page, (offset + (off_t)size - 1) / page};
    for (const struct transfer *other = under_way; other; other = other->next) {
        if (collide(transfer, other))
            SIMGPU_FATAL("%zu bytes at %ld share a page with a transfer under way", size, offset);
    }
    under_way = transfer;
    pthread_mutex_unlock(&lock);
    /* Gives another thread the chance to collide. */
    if (in_direct_io)
        sched_yield();
}

#define WATCHED(name, buffer_type, writes)                                                         \
    __attribute__((visibility("default"))) ssize_t name(int fd, buffer_type buffer, size_t size,   \
                                                        off_t offset)                              \
    {                                                                                              \
        static __typeof__(name) *_Atomic next;                                                     \
        if (!next)                                                                                 \
            next = dlsym(RTLD_NEXT, #name);                                                        \
        __attribute__((cleanup(end))) struct transfer transfer = {0};                              \
        begin(&transfer, writes, fd, size, offset);                                                \
        return next(fd, buffer, size, offset);                                                     \
    }

WATCHED(pread, void *, false)
WATCHED(pread64, void *, false)
WATCHED(pwrite, const void *, true)
WATCHED(pwrite64, const void *, true)

/* It goes through the exported functions, so that a test's own wrappers see it too. */
ssize_t simgpu_direct_io(bool writes, int fd, void *buffer, size_t size, off_t offset)
{
    watching = in_direct_io = true;
    ssize_t moved = writes ? pwrite64(fd, buffer, size, offset) : pread64(fd, buffer, size, offset);
    in_direct_io = false;
    return moved;
}
