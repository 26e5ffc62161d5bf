/* Gets a module's kernels from the translator, whose __main__.py describes its answer. The build
 * has asked it about ncgds's own PTX already, so loading that starts no process. */
#include "../services.h"
#include "ptx.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#ifndef PYTHON
#define PYTHON "python3"
#endif

static char translator[PATH_MAX], prebuilt[PATH_MAX];

/* This runs at once, because the driver may have been loaded by a relative path. */
__attribute__((constructor)) static void find_folders(void)
{
    Dl_info driver;
    char path[PATH_MAX];
    if (!dladdr(translator, &driver) || !realpath(driver.dli_fname, path))
        SIMGPU_FATAL("the driver cannot find its own file");
    int length = (int)(strrchr(path, '/') - path);
    snprintf(translator, sizeof translator, "%.*s/../ptx/translator", length, path);
    snprintf(prebuilt, sizeof prebuilt, "%.*s/../ptx/prebuilt", length, path);
}

/* Gives a file's text, to be freed, and closes it. */
static char *take_text(int fd)
{
    struct stat about;
    char *text = fstat(fd, &about) == 0 ? calloc(1, about.st_size + 1) : NULL;
    if (!text || lseek(fd, 0, SEEK_SET) != 0 || read(fd, text, about.st_size) != about.st_size)
        SIMGPU_FATAL("cannot read a translation: %m");
    close(fd);
    return text;
}

static char *prebuilt_text(const char *name)
{
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", prebuilt, name);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? NULL : take_text(fd);
}

static int memory_file(const char *text)
{
    int fd = memfd_create("simgpu", MFD_CLOEXEC);
    if (fd < 0 || dprintf(fd, "%s", text) < 0 || lseek(fd, 0, SEEK_SET) != 0)
        SIMGPU_FATAL("cannot talk to the translator: %m");
    return fd;
}

/* The exit status is not used, because the program may be reaping all children itself. */
static char *ask_translator(const char *text)
{
    int question = memory_file(text), answer = memory_file("");
    char *command[] = {"env", "-u", "LD_PRELOAD", PYTHON, "-IBS", translator, prebuilt, NULL};
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, question, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&files, answer, STDOUT_FILENO);
    pid_t child;
    if ((errno = posix_spawn(&child, "/usr/bin/env", &files, NULL, command, environ)))
        SIMGPU_FATAL("cannot start the translator: %m");
    while (waitpid(child, NULL, 0) < 0 && errno == EINTR)
        continue;
    posix_spawn_file_actions_destroy(&files);
    close(question);
    return take_text(answer);
}

char *ptx_translate(const char *text)
{
    char *known = prebuilt_text("module.ptx");
    char *answer = known && strcmp(known, text) == 0 ? prebuilt_text("answer") : NULL;
    free(known);
    if (!answer)
        answer = ask_translator(text);
    if (strncmp(answer, "valid\n", strlen("valid\n")) == 0)
        return answer;
    if (strcmp(answer, "invalid\n") != 0)
        SIMGPU_FATAL("the PTX translator failed; it needs python3 and cc");
    free(answer);
    return NULL;
}

/* A relative path starts from the prebuilt folder. */
static const struct ptx_kernel *load_library(const char *file, int length)
{
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s/%.*s", *file == '/' ? "" : prebuilt, length, file);
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    const struct ptx_kernel *kernel = library ? dlsym(library, "simgpu_kernel") : NULL;
    if (!kernel)
        SIMGPU_FATAL("cannot load a translated kernel: %s", dlerror());
    return kernel;
}

const struct ptx_kernel *ptx_load_kernel(const char *list, const char *name)
{
    size_t length = strlen(name);
    for (const char *line = list; *(line = strchr(line, '\n') + 1);) {
        if (strncmp(line, name, length) == 0 && line[length] == ' ')
            return load_library(line + length + 1, (int)strcspn(line + length + 1, "\n"));
    }
    return NULL;
}
