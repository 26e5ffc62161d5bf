/* Runs parts of a test in other processes, with or without the shim. */
#include "support.h"

#include <dlfcn.h>
#include <limits.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

struct entry *entries;

void add_entry(struct entry *entry)
{
    struct entry **last = &entries;
    while (*last)
        last = &(*last)->next;
    *last = entry;
}

bool shim_is_loaded(void)
{
    return dlsym(RTLD_DEFAULT, "ncgds_version") != NULL;
}

int wait_for(int pid)
{
    int status;
    CHECK_EQ(waitpid(pid, &status, 0), pid);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

/* An environment entry as a process without the shim gets it. */
static const char *for_stock(const char *setting)
{
    const char *preload = "LD_PRELOAD=";
    if (strstr(setting, "NCGDS_TEST_MEMORY=") == setting)
        return "NCGDS_TEST_MEMORY=host";
    if (strstr(setting, preload) != setting)
        return setting;
    char *list = strdupa(setting + strlen(preload));
    for (char *library; (library = strsep(&list, ": "));)
        if (!strstr(library, "libncgds.so"))
            preload = text("%s%s:", preload, library);
    return preload;
}

int run_command(enum library library, const char *const argv[])
{
    size_t count = 0;
    while (environ[count])
        count++;
    const char *settings[count + 1];
    for (size_t i = 0; i < count; i++)
        settings[i] = library == STOCK ? for_stock(environ[i]) : environ[i];
    settings[count] = NULL;

    fflush(NULL);
    pid_t pid;
    int error = posix_spawnp(&pid, argv[0], NULL, NULL, (char **)argv, (char **)settings);
    if (error)
        FAIL("cannot run %s: %s", argv[0], strerror(error));
    return wait_for(pid);
}

int run_step(enum library library, const char *name, const char *arg)
{
    char program[PATH_MAX];
    CHECK(realpath("/proc/self/exe", program));
    /* A program that is linked with the shim has a twin that is not. */
    char *suffix = strrchr(program, '-');
    if (library == STOCK && suffix && strcmp(suffix, "-linked") == 0)
        *suffix = '\0';
    const char *option = library == STOCK ? "--stock-step" : "--step";
    return run_command(library, (const char *[]){program, option, name, arg, NULL});
}

void serve_step(int argc, char **argv)
{
    if (argc != 4)
        return;
    if (strcmp(argv[1], "--stock-step") == 0)
        CHECK(!shim_is_loaded());
    else if (strcmp(argv[1], "--step") != 0)
        return;
    for (struct entry *entry = entries; entry; entry = entry->next) {
        if (strcmp(entry->name, argv[2]) == 0) {
            entry->run(argv[3]);
            exit(0);
        }
    }
    FAIL("there is no step %s", argv[2]);
}

bool same_files(const char *a, const char *b)
{
    return run_command(STOCK, (const char *[]){"same_files", a, b, NULL}) == 0;
}
