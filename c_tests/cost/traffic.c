/* What this process has read and written, less the reads that measuring it takes. */
#include "pattern.h"

#include <fcntl.h>
#include <unistd.h>

static struct traffic of_measuring;

/* One system call, which the text of /proc/self/io does not yet count. */
static void read_proc(const char *path, char *contents, size_t size)
{
    int file = open(path, O_RDONLY);
    ssize_t length = read(file, contents, size - 1);
    if (length <= 0)
        FAIL("cannot read %s: %m", path);
    close(file);
    contents[length] = '\0';
    of_measuring.bytes_read += length;
    of_measuring.calls++;
}

static size_t field(const char *contents, const char *name)
{
    const char *line = strstr(contents, name);
    CHECK(line);
    return strtoull(line + strlen(name), NULL, 10);
}

struct traffic traffic_since(struct traffic start)
{
    char io[512];
    struct traffic excluded = of_measuring;
    read_proc("/proc/self/io", io, sizeof io);
    struct traffic traffic = {
        .calls = field(io, "syscr:") + field(io, "syscw:") - excluded.calls - start.calls,
        .reads = field(io, "syscr:") - excluded.calls - start.reads,
        .bytes_read = field(io, "rchar:") - excluded.bytes_read - start.bytes_read,
        .bytes_written = field(io, "wchar:") - start.bytes_written,
    };
    traffic.bytes = traffic.bytes_read + traffic.bytes_written;
    return traffic;
}

struct traffic traffic_so_far(void)
{
    return traffic_since((struct traffic){0});
}

size_t resident_bytes(void)
{
    char status[1 << 14];
    read_proc("/proc/self/status", status, sizeof status);
    return field(status, "VmRSS:") * KIB;
}
