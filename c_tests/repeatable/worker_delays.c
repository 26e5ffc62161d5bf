/* A library to preload. Every thread but the main one sleeps for a random time before some of its
 * calls to the functions below, so that work finishes in another order.
 *
 *   NCGDS_TEST_DELAY_SEED   seeds the times
 *   NCGDS_TEST_DELAY_LOG    a file that is made once a thread of ncgds's has slept */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#define NEXT(name) ((__typeof__(name) *)next_function(#name, &next))
#define WORKER_NAME "ncgds"
enum { SHORTEST_NANOSECONDS = 20000, DOUBLINGS = 8, SLEEPS_UNTIL_RARER = 4 };

/* glibc's second names for them. dlsym allocates, so it cannot find these. */
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);

static uint64_t seed;
static const char *log_path;
static unsigned threads_seen;

static _Thread_local __attribute__((tls_model("initial-exec"))) struct {
    bool is_known, is_main, is_logged;
    uint64_t random_state;
    unsigned sleeps;
} thread;

__attribute__((constructor)) static void read_settings(void)
{
    const char *digits = getenv("NCGDS_TEST_DELAY_SEED");
    seed = digits ? strtoull(digits, NULL, 10) : 0;
    log_path = getenv("NCGDS_TEST_DELAY_LOG");
}

static unsigned below(unsigned limit)
{
    thread.random_state = thread.random_state * 6364136223846793005u + 1442695040888963407u;
    return (thread.random_state >> 33) % limit;
}

/* MPI and the simulator have threads too, whose sleeps prove nothing. */
static void log_if_worker(void)
{
    char name[16] = "";
    prctl(PR_GET_NAME, name);
    thread.is_logged = strncmp(name, WORKER_NAME, strlen(WORKER_NAME)) == 0;
    if (thread.is_logged && log_path)
        close(open(log_path, O_WRONLY | O_CREAT | O_CLOEXEC, 0644));
}

/* Sleeps get rarer as a thread goes on, so their number grows as the root of its calls'. */
static void maybe_sleep(void)
{
    if (!thread.is_known) {
        thread.is_known = true;
        thread.is_main = gettid() == getpid();
        thread.random_state = seed << 32 | __atomic_fetch_add(&threads_seen, 1, __ATOMIC_RELAXED);
    }
    if (thread.is_main || below(2 + thread.sleeps / SLEEPS_UNTIL_RARER) != 0)
        return;
    int saved_errno = errno;
    thread.sleeps++;
    nanosleep(&(struct timespec){.tv_nsec = SHORTEST_NANOSECONDS << below(DOUBLINGS)}, NULL);
    if (!thread.is_logged)
        log_if_worker();
    errno = saved_errno;
}

static void *next_function(const char *name, void **cached)
{
    void *function = __atomic_load_n(cached, __ATOMIC_RELAXED);
    if (!function) {
        function = dlsym(RTLD_NEXT, name);
        __atomic_store_n(cached, function, __ATOMIC_RELAXED);
    }
    return function;
}

void *malloc(size_t size)
{
    maybe_sleep();
    return __libc_malloc(size);
}

void *calloc(size_t count, size_t size)
{
    maybe_sleep();
    return __libc_calloc(count, size);
}

void *memcpy(void *to, const void *from, size_t size)
{
    maybe_sleep();
    return memmove(to, from, size);
}

#define DELAYED_IO(name, Buffer, Count)                                                            \
    ssize_t name(int file, Buffer buffer, Count count, off_t offset)                               \
    {                                                                                              \
        static void *next;                                                                         \
        maybe_sleep();                                                                             \
        return NEXT(name)(file, buffer, count, offset);                                            \
    }

DELAYED_IO(pread, void *, size_t)
DELAYED_IO(pread64, void *, size_t)
DELAYED_IO(pwrite, const void *, size_t)
DELAYED_IO(pwrite64, const void *, size_t)
DELAYED_IO(pwritev, const struct iovec *, int)
DELAYED_IO(pwritev64, const struct iovec *, int)

/* Rust's locks wait and wake through it. */
long syscall(long number, ...)
{
    static void *next;
    long word[6];
    va_list args;
    va_start(args, number);
    for (int i = 0; i < 6; i++)
        word[i] = va_arg(args, long);
    va_end(args);
    maybe_sleep();
    return NEXT(syscall)(number, word[0], word[1], word[2], word[3], word[4], word[5]);
}
