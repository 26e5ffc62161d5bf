#include "launch.h"

#include <limits.h>
#include <unistd.h>

void launch_step(enum library library, char **launcher, int words, const char *name, void *result,
                 size_t size)
{
    char program[PATH_MAX];
    CHECK(realpath("/proc/self/exe", program));
    const char *step[] = {program, library == STOCK ? "--stock-step" : "--step", name, "", NULL};
    const char *command[words + LENGTH(step)];
    memcpy(command, launcher, words * sizeof *launcher);
    memcpy(command + words, step, sizeof step);
    CHECK_EQ(run_command(library, command), 0);

    char *saved = read_file("result", NULL);
    memcpy(result, saved, size);
    free(saved);
    CHECK_EQ(unlink("result"), 0);
}
