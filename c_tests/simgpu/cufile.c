/* A stand-in for libcufile.so.0, with the real one's conventions and traps. Like the real one, it
 * is ordered with no stream.
 *
 * The setting CUFILE chooses what it reports, and what it does:
 *   dma            DMA through nvidia-fs
 *   p2pdma         DMA to NVMe drives, without nvidia-fs
 *   compatibility  no DMA
 *   forced         it reports nvidia-fs and force_compat_mode, and uses no DMA
 *   fallback       it reports nvidia-fs, and uses no DMA, as for a drive that it passes over
 *   broken         it does not start
 * These are in the environment only:
 *   SIMGPU_CUFILE_VERSION   its version (1140). Parameters come with 1140, and counters with 1150
 *   SIMGPU_CUFILE_COUNTERS  the word of its statistics where the GPUs start (the version's)
 *   SIMGPU_SHARE_PAGES      if set, transfers that share a page lose data, and do not abort
 */
#include "services.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    DRIVER_NOT_INITIALIZED = 5001,
    CUDA_DRIVER_ERROR = 5011,
    INVALID_MAPPING_RANGE = 5017,
    INVALID_FILE_TYPE = 5018,
    INVALID_FILE_OPEN_FLAG = 5019,
    INVALID_VALUE = 5022,
    MEMORY_ALREADY_REGISTERED = 5023,
    MEMORY_NOT_REGISTERED = 5024,
    HANDLE_NOT_REGISTERED = 5027,
    HANDLE_ALREADY_REGISTERED = 5028,
    INTERNAL_ERROR = 5030,
    GETNEWFD_FAILED = 5031,
};

typedef struct {
    int code, cuda;
} status;

struct description {
    int type;
    union {
        int fd;
        void *handle;
    };
    const void *operations;
};

struct properties {
    unsigned major, minor;
    size_t poll_threshold, most_direct_io;
    unsigned file_systems, controls, features, limits[5];
};

/* A registered file, whose key is the program's descriptor, or buffer, whose key is its address. */
struct entry {
    struct entry *next;
    uintptr_t key;
    size_t size;
    /* The file again, without O_DIRECT and so without its need for aligned host memory. */
    int buffered;
};

static struct entry *files, *buffers;
static bool opened;

static struct entry **link_to(struct entry **link, uintptr_t key)
{
    while (*link && (*link)->key != key)
        link = &(*link)->next;
    return link;
}

static void add(struct entry **list, struct entry entry)
{
    entry.next = *list;
    if (!(*list = malloc(sizeof entry)))
        SIMGPU_FATAL("out of host memory");
    **list = entry;
}

static void drop(struct entry **link)
{
    struct entry *entry = *link;
    *link = entry->next;
    free(entry);
}

static bool fails(const char *function, int *code)
{
    if (simgpu_in_forked_child())
        SIMGPU_FATAL("%s was called in a forked child", function);
    return simgpu_call_fails(function, code);
}

#define REQUIRE(condition, code)                                                                   \
    if (!(condition))                                                                              \
    return (status){code, 0}
#define API                                                                                        \
    SIMGPU_LOCKED;                                                                                 \
    int injected = INTERNAL_ERROR;                                                                 \
    REQUIRE(!fails(__func__, &injected), injected)
#define SUCCESS ((status){0, 0})

static bool mode_is(const char *mode)
{
    return strcmp(simgpu_setting("CUFILE", "dma"), mode) == 0;
}

static bool uses_dma(void)
{
    return mode_is("dma") || mode_is("p2pdma");
}

static int from_environment(const char *name, int otherwise)
{
    return getenv(name) ? atoi(getenv(name)) : otherwise;
}

static int own_version(void)
{
    return from_environment("SIMGPU_CUFILE_VERSION", 1140);
}

/* CUfilePerGpuStats_t. */
static struct {
    char uuid[16];
    uint64_t read_bytes, read_times[3];
    struct paths {
        uint64_t total, p2p, nvfs, posix;
    } reads;
    uint64_t other_reads[5], written_bytes, write_times[3];
    struct paths writes;
    uint64_t other_writes[3], registrations[5];
} statistics;
static int statistics_level;
static bool counting;

static void count_path(bool writes, size_t size)
{
    SIMGPU_LOCKED;
    if (!counting)
        return;
    struct paths *paths = writes ? &statistics.writes : &statistics.reads;
    *(writes ? &statistics.written_bytes : &statistics.read_bytes) += size;
    paths->total++;
    ++*(mode_is("dma") ? &paths->nvfs : mode_is("p2pdma") ? &paths->p2p : &paths->posix);
}

static bool open_driver(void)
{
    if (opened)
        return true;
    if (close(open("/proc/modules", O_RDONLY)) != 0)
        SIMGPU_FATAL("cuFileDriverOpen would spin for ever: there is no /proc/modules");
    if (!getenv("CUFILE_LOGFILE_PATH"))
        close(open("cufile.log", O_WRONLY | O_CREAT, 0644));
    return opened = !mode_is("broken");
}

#pragma GCC visibility push(default)

status cuFileDriverOpen(void)
{
    API;
    REQUIRE(open_driver(), DRIVER_NOT_INITIALIZED);
    return SUCCESS;
}

status cuFileDriverClose(void)
{
    API;
    opened = false;
    return SUCCESS;
}

status cuFileDriverClose_v2(void)
{
    return cuFileDriverClose();
}

status cuFileGetVersion(int *version)
{
    API;
    *version = own_version();
    return SUCCESS;
}

status cuFileDriverGetProperties(struct properties *properties)
{
    API;
    REQUIRE(open_driver(), DRIVER_NOT_INITIALIZED);
    *properties = (struct properties){.most_direct_io = 16384, .controls = 2};
    if (mode_is("p2pdma")) {
        bool has_feature_bit = own_version() >= 1160;
        properties->file_systems = has_feature_bit ? 1 << 4 : 1 << 11;
        properties->features = has_feature_bit ? 1 << 4 : 0;
    } else if (!mode_is("compatibility")) {
        properties->major = 2;
        properties->minor = 17;
        properties->file_systems = 0x3ff;
    }
    return SUCCESS;
}

status cuFileGetParameterBool(int parameter, bool *value)
{
    enum { FORCE_COMPAT_MODE = 2 };
    API;
    REQUIRE(own_version() >= 1140 && parameter == FORCE_COMPAT_MODE, INVALID_VALUE);
    *value = mode_is("forced");
    return SUCCESS;
}

status cuFileSetStatsLevel(int level)
{
    API;
    REQUIRE(own_version() >= 1150 && level >= 0 && level <= 3, INVALID_VALUE);
    statistics_level = level;
    return SUCCESS;
}

status cuFileStatsStart(void)
{
    API;
    REQUIRE(opened, DRIVER_NOT_INITIALIZED);
    counting = statistics_level == 3;
    return SUCCESS;
}

status cuFileStatsStop(void)
{
    API;
    counting = false;
    return SUCCESS;
}

/* It counts everything as the second GPU's, which a reader of the first alone would miss. */
status cuFileGetStatsL3(uint64_t *words)
{
    API;
    REQUIRE(words && statistics_level == 3, INVALID_VALUE);
    int first = from_environment("SIMGPU_CUFILE_COUNTERS", own_version() < 1190 ? 129 : 143);
    memset(words, 0, (size_t)first * sizeof *words + 16 * sizeof statistics);
    words[first - 1] = 2;
    memcpy((char *)&words[first] + sizeof statistics, &statistics, sizeof statistics);
    return SUCCESS;
}

status cuFileHandleRegister(uintptr_t *handle, const struct description *description)
{
    API;
    REQUIRE(open_driver(), DRIVER_NOT_INITIALIZED);
    REQUIRE(handle && description && description->type == 1, INVALID_VALUE);
    struct stat about;
    int fd = description->fd, flags = fcntl(fd, F_GETFL);
    REQUIRE(fstat(fd, &about) == 0 && S_ISREG(about.st_mode), INVALID_FILE_TYPE);
    REQUIRE(!(flags & O_APPEND), INVALID_FILE_OPEN_FLAG);
    REQUIRE(!*link_to(&files, (uintptr_t)fd + 1), HANDLE_ALREADY_REGISTERED);
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    int buffered = open(path, (flags & O_ACCMODE) | O_CLOEXEC);
    REQUIRE(buffered >= 0, GETNEWFD_FAILED);
    add(&files, (struct entry){.key = *handle = (uintptr_t)fd + 1, .buffered = buffered});
    simgpu_add(SIMGPU_CUFILE_HANDLES, 1);
    return SUCCESS;
}

/* It has no way to report a failure, so none is injected. */
void cuFileHandleDeregister(uintptr_t handle)
{
    SIMGPU_LOCKED;
    struct entry **link = link_to(&files, handle);
    if (simgpu_in_forked_child() || !*link || fcntl((int)handle - 1, F_GETFD) < 0)
        SIMGPU_FATAL("cuFileHandleDeregister of a handle that is inherited, unknown or closed");
    close((*link)->buffered);
    drop(link);
    simgpu_add(SIMGPU_CUFILE_HANDLES, -1);
}

status cuFileBufRegister(uintptr_t base, size_t size, int flags)
{
    API;
    REQUIRE(open_driver(), DRIVER_NOT_INITIALIZED);
    REQUIRE(base && size && flags == 0, INVALID_VALUE);
    REQUIRE(simgpu_has_context(), CUDA_DRIVER_ERROR);
    REQUIRE(!*link_to(&buffers, base), MEMORY_ALREADY_REGISTERED);
    simgpu_view(base, size);
    add(&buffers, (struct entry){.key = base, .size = size});
    simgpu_add(SIMGPU_CUFILE_BUFFERS, 1);
    return SUCCESS;
}

status cuFileBufDeregister(uintptr_t base)
{
    API;
    REQUIRE(*link_to(&buffers, base), MEMORY_NOT_REGISTERED);
    drop(link_to(&buffers, base));
    simgpu_add(SIMGPU_CUFILE_BUFFERS, -1);
    return SUCCESS;
}

struct transfer {
    bool writes;
    uintptr_t handle, base;
    size_t size;
    off_t offset, inside;
};

/* The descriptor to use, or a negated code. */
static int check_transfer(struct transfer t, bool *registered)
{
    SIMGPU_LOCKED;
    const struct entry *file = *link_to(&files, t.handle), *buffer = *link_to(&buffers, t.base);
    *registered = buffer != NULL;
    if (!file)
        return -HANDLE_NOT_REGISTERED;
    if (!t.base || t.offset < 0 || t.inside < 0 || (!buffer && t.inside != 0))
        return -INVALID_VALUE;
    if (buffer && (size_t)t.inside + t.size > buffer->size)
        return -INVALID_MAPPING_RANGE;
    return simgpu_has_context() ? file->buffered : -CUDA_DRIVER_ERROR;
}

static bool is_whole_pages(off_t offset, size_t size)
{
    return ((size_t)offset | size) % simgpu_page_size() == 0;
}

static void count_write(int fd, off_t offset, size_t size)
{
    struct stat about;
    bool extends = fstat(fd, &about) == 0 && about.st_size < offset + (off_t)size;
    simgpu_add(SIMGPU_CUFILE_EXTENDING_WRITES, extends);
    simgpu_add(SIMGPU_CUFILE_PARTIAL_WRITES, !is_whole_pages(offset, size));
}

static bool is_held(void)
{
    SIMGPU_LOCKED;
    return strcmp(simgpu_setting("HOLD", "0"), "0") != 0;
}

static void wait_while_held(void)
{
    if (!is_held())
        return;
    simgpu_add(SIMGPU_CUFILE_WRITES_HELD, 1);
    while (is_held())
        usleep(200);
    simgpu_add(SIMGPU_CUFILE_WRITES_HELD, -1);
}

/* A disk takes about this long, and other threads go on meanwhile. */
static void wait_for_the_disk(void)
{
    usleep(200);
}

static ssize_t direct_io(bool writes, int fd, void *bytes, size_t size, off_t offset)
{
    if (!getenv("SIMGPU_SHARE_PAGES"))
        return simgpu_direct_io(writes, fd, bytes, size, offset);
    return writes ? pwrite(fd, bytes, size, offset) : pread(fd, bytes, size, offset);
}

static bool read_page(int fd, char *page, off_t offset, bool *met_the_end)
{
    ssize_t got = direct_io(false, fd, page, simgpu_page_size(), offset);
    *met_the_end |= got < (ssize_t)simgpu_page_size();
    return got >= 0;
}

/* DMA moves whole pages, so a partial one is read, patched and written back, with no lock. If such
 * a read meets the end of the file, the file is then cut to the end of this write. */
static ssize_t rewrite_pages(int fd, const void *bytes, size_t size, off_t offset)
{
    size_t page = simgpu_page_size(), before = (size_t)offset % page;
    size_t whole = (before + size + page - 1) / page * page, last = whole - page;
    off_t start = offset - (off_t)before;
    char *pages = calloc(1, whole);
    if (!pages)
        SIMGPU_FATAL("out of host memory");
    bool met_the_end = false;
    bool has_head = before == 0 || read_page(fd, pages, start, &met_the_end);
    bool has_tail =
        before + size == whole || read_page(fd, pages + last, start + (off_t)last, &met_the_end);
    ssize_t written = -1;
    if (has_head && has_tail) {
        memcpy(pages + before, bytes, size);
        wait_for_the_disk();
        written = direct_io(true, fd, pages, whole, start);
    }
    free(pages);
    if (written < (ssize_t)(before + size))
        return written > (ssize_t)before ? written - (ssize_t)before : -1;
    if (!met_the_end)
        return (ssize_t)size;
    wait_for_the_disk();
    return ftruncate(fd, offset + (off_t)size) == 0 ? (ssize_t)size : -1;
}

static ssize_t transfer(const char *function, struct transfer t)
{
    int code = 1;
    bool failing = fails(function, &code), registered;
    int fd = check_transfer(t, &registered);
    if (fd < 0 || t.size == 0)
        return fd < 0 ? fd : 0;
    if (t.writes) {
        count_write(fd, t.offset, t.size);
        wait_while_held();
    }
    uintptr_t address = t.base + (uintptr_t)t.inside;
    void *bytes = simgpu_view(address, t.size);
    if (failing) {
        /* A failed read may have spoilt its buffer, and errno may hold one of cuFile's codes. */
        if (!t.writes)
            memset(bytes, 0x5a, t.size);
        errno = CUDA_DRIVER_ERROR;
        return -code;
    }
    bool rewrites = t.writes && uses_dma() && !is_whole_pages(t.offset, t.size);
    size_t size = simgpu_call_is_short(function) ? (t.size + 1) / 2 : t.size;
    ssize_t moved = rewrites ? rewrite_pages(fd, bytes, size, t.offset)
                             : direct_io(t.writes, fd, bytes, size, t.offset);
    if (moved > 0) {
        count_path(t.writes, (size_t)moved);
        simgpu_add(t.writes ? SIMGPU_CUFILE_BYTES_WRITTEN : SIMGPU_CUFILE_BYTES_READ, moved);
        if (address % 4096 == 0 && is_whole_pages(t.offset, size))
            simgpu_add(SIMGPU_CUFILE_BYTES_ALIGNED, moved);
        if (!registered)
            simgpu_add(SIMGPU_CUFILE_BYTES_UNREGISTERED, moved);
    }
    return moved;
}

ssize_t cuFileRead(uintptr_t handle, uintptr_t base, size_t size, off_t offset, off_t inside)
{
    return transfer(__func__, (struct transfer){false, handle, base, size, offset, inside});
}

ssize_t cuFileWrite(uintptr_t handle, uintptr_t base, size_t size, off_t offset, off_t inside)
{
    return transfer(__func__, (struct transfer){true, handle, base, size, offset, inside});
}
