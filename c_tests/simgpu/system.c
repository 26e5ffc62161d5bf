/* Preloaded. It presents what cuFile expects of a GPU node and a sandbox may lack: a list of
 * kernel modules, udev's record of the disk, and large pages. */
#include "services.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/vfs.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))
#define NEXT(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

static bool starts_with(const char *text, const char *start)
{
    return text && strncmp(text, start, strlen(start)) == 0;
}

/* Whether the file is one of ours. If so, `fd` is a descriptor for it, or -1 if it is hidden. */
static bool present(const char *path, int *fd)
{
    const char *contents;
    if (starts_with(path, "/proc/modules"))
        contents = starts_with(getenv("SIMGPU_PROC_MODULES"), "0") ? NULL : "";
    else if (starts_with(path, "/run/udev/data/b") && access(path, R_OK) != 0)
        contents = "E:ID_FS_USAGE=filesystem\nE:ID_FS_TYPE=ext4\n";
    else
        return false;
    errno = ENOENT;
    *fd = contents ? memfd_create("simgpu", MFD_CLOEXEC) : -1;
    if (*fd >= 0 && (dprintf(*fd, "%s", contents) < 0 || lseek(*fd, 0, SEEK_SET) != 0))
        SIMGPU_FATAL("cannot present %s", path);
    return true;
}

#define OPEN(name)                                                                                 \
    EXPORTED int name(const char *path, int flags, ...)                                            \
    {                                                                                              \
        va_list rest;                                                                              \
        va_start(rest, flags);                                                                     \
        bool has_mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE;                       \
        int fd, mode = has_mode ? va_arg(rest, int) : 0;                                           \
        va_end(rest);                                                                              \
        return present(path, &fd) ? fd : NEXT(name)(path, flags, mode);                            \
    }

#define FOPEN(name)                                                                                \
    EXPORTED FILE *name(const char *path, const char *mode)                                        \
    {                                                                                              \
        int fd;                                                                                    \
        if (!present(path, &fd))                                                                   \
            return NEXT(name)(path, mode);                                                         \
        return fd < 0 ? NULL : fdopen(fd, "r");                                                    \
    }

OPEN(open)
OPEN(open64)
FOPEN(fopen)
FOPEN(fopen64)

EXPORTED int fstatfs(int fd, struct statfs *about)
{
    const char *magic = getenv("SIMGPU_FILE_SYSTEM");
    int result = NEXT(fstatfs)(fd, about);
    if (magic && result == 0)
        about->f_type = strtol(magic, NULL, 0);
    return result;
}

/* The kernel and the loader keep their own pages, which getauxval goes on reporting. */
size_t simgpu_page_size(void)
{
    const char *chosen = getenv("SIMGPU_PAGE");
    size_t real = getauxval(AT_PAGESZ), size = chosen ? strtoul(chosen, NULL, 0) : real;
    if (size < real || size & (size - 1))
        SIMGPU_FATAL("SIMGPU_PAGE is \"%s\", not a power of two from %zu up", chosen, real);
    return size;
}

EXPORTED int getpagesize(void)
{
    return (int)simgpu_page_size();
}

/* glibc's second name for it. An allocator may ask while it starts, when dlsym cannot be used. */
long __sysconf(int name);

EXPORTED long sysconf(int name)
{
    if (name == _SC_PHYS_PAGES || name == _SC_AVPHYS_PAGES)
        return __sysconf(name) / (long)(simgpu_page_size() / getauxval(AT_PAGESZ));
    return name == _SC_PAGESIZE ? (long)simgpu_page_size() : __sysconf(name);
}
