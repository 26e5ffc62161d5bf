/* Checks, and small conveniences for files and text. */
#include "support.h"

#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <stdarg.h>
#include <time.h>
#include <unistd.h>

static int real_stderr = -1;

void fail_at(const char *file, int line, const char *format, ...)
{
    if (real_stderr >= 0)
        fputs(captured_stderr(), stderr);
    fflush(stdout);
    fprintf(stderr, "%s:%d: FAILED: ", file, line);
    va_list args;
    va_start(args, format);
    vfprintf(stderr, format, args);
    va_end(args);
    fputc('\n', stderr);
    /* Not exit(): what the libraries do about open files would only bury the message. */
    _exit(1);
}

void check_eq(const char *file, int line, const char *what, long long actual, long long expected)
{
    if (actual != expected)
        fail_at(file, line, "%s is %lld, not %lld", what, actual, expected);
}

void check_status(const char *file, int line, const char *call, int actual, int expected)
{
    if (actual != expected)
        fail_at(file, line, "%s returned %d (%s), not %d (%s)", call, actual, nc_strerror(actual),
                expected, nc_strerror(expected));
}

void check_bytes(const char *file, int line, const char *what, const void *actual,
                 const void *expected, size_t size)
{
    const unsigned char *a = actual;
    const unsigned char *b = expected;
    if (memcmp(a, b, size) == 0)
        return;
    size_t at = 0;
    while (a[at] == b[at])
        at++;
    fail_at(file, line, "byte %zu of %zu of %s is 0x%02x, not 0x%02x", at, size, what, a[at],
            b[at]);
}

void skip(const char *why)
{
    printf("skipped: %s\n", why);
    exit(SKIPPED);
}

const char *text(const char *format, ...)
{
    /* Chained, so that a leak checker sees the strings as reachable. */
    static struct kept {
        struct kept *next;
        char *string;
    } *all;
    struct kept *kept = malloc(sizeof *kept);
    va_list args;
    va_start(args, format);
    CHECK(kept && vasprintf(&kept->string, format, args) >= 0);
    va_end(args);
    kept->next = __atomic_exchange_n(&all, kept, __ATOMIC_RELAXED);
    return kept->string;
}

char *read_file(const char *path, size_t *size)
{
    FILE *file = fopen(path, "rb");
    if (!file)
        FAIL("cannot read %s: %m", path);
    char *bytes;
    size_t length;
    FILE *memory = open_memstream(&bytes, &length);
    char block[1 << 14];
    for (size_t n; (n = fread(block, 1, sizeof block, file)) > 0;)
        fwrite(block, 1, n, memory);
    fclose(memory);
    fclose(file);
    if (size)
        *size = length;
    return bytes;
}

void write_file(const char *path, const void *bytes, size_t size)
{
    FILE *file = fopen(path, "wb");
    if (!file || fwrite(bytes, 1, size, file) != size || fclose(file) != 0)
        FAIL("cannot write %s: %m", path);
}

/* Ranks share their folder. */
static const char *capture_path(void)
{
    return text("stderr-%d.txt", getpid());
}

void capture_stderr(void)
{
    int file = open(capture_path(), O_WRONLY | O_CREAT | O_TRUNC, 0644);
    CHECK(file >= 0);
    real_stderr = dup(STDERR_FILENO);
    dup2(file, STDERR_FILENO);
    close(file);
}

const char *captured_stderr(void)
{
    dup2(real_stderr, STDERR_FILENO);
    close(real_stderr);
    real_stderr = -1;
    char *bytes = read_file(capture_path(), NULL);
    const char *kept = text("%s", bytes);
    free(bytes);
    return kept;
}

void kill_if_hung(void)
{
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    CHECK_EQ(timer_create(CLOCK_MONOTONIC, &event, &timer), 0);
    CHECK_EQ(timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_sec = 60}, NULL), 0);
}

size_t open_descriptors(void)
{
    glob_t found;
    CHECK_EQ(glob("/proc/self/fd/*", 0, NULL, &found), 0);
    size_t count = found.gl_pathc;
    globfree(&found);
    return count;
}

size_t process_bytes(const char *field)
{
    char *status = read_file("/proc/self/status", NULL);
    const char *line = strstr(status, field);
    CHECK(line);
    size_t bytes = strtoull(strchr(line, ':') + 1, NULL, 10) << 10;
    free(status);
    return bytes;
}

int netcdf_version(void)
{
    int major, minor, patch;
    CHECK_EQ(sscanf(nc_inq_libvers(), "%d.%d.%d", &major, &minor, &patch), 3);
    return major * 10000 + minor * 100 + patch;
}
