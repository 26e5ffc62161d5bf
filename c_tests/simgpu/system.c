/* Preloaded. It presents what cuFile expects of a GPU node and a sandbox may lack: a list of
 * kernel modules, and udev's record of the disk. */
#include "services.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <string.h>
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
