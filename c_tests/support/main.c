/* The main() of a program that has none: runs each TEST in a process and a folder of its own. */
#include "support.h"

#include <sys/stat.h>
#include <unistd.h>

static bool is_selected(const char *name, int argc, char **argv)
{
    bool excluding = argc > 1 && strcmp(argv[1], "--except") == 0;
    for (int i = 1; i < argc; i++)
        if (strcmp(argv[i], name) == 0)
            return !excluding;
    return excluding || argc == 1;
}

static int run_test(const struct entry *test)
{
    fflush(NULL);
    pid_t pid = fork();
    CHECK(pid >= 0);
    if (pid > 0)
        return wait_for(pid);
    if (mkdir(test->name, 0755) != 0 || chdir(test->name) != 0)
        FAIL("cannot make the folder %s: %m", test->name);
    test->run("");
    exit(0);
}

int main(int argc, char **argv)
{
    serve_step(argc, argv);
    int ran = 0;
    int failed = 0;
    int skipped = 0;
    for (const struct entry *test = entries; test; test = test->next) {
        if (!test->is_test || !is_selected(test->name, argc, argv))
            continue;
        int status = run_test(test);
        ran++;
        if (status == 0) {
            printf("ok       %s\n", test->name);
        } else if (status == SKIPPED) {
            printf("skipped  %s\n", test->name);
            skipped++;
        } else {
            printf("FAILED   %s (status %d)\n", test->name, status);
            failed++;
        }
    }
    if (ran == 0 || ran < argc - 1)
        FAIL("no such test");
    return failed ? 1 : skipped ? SKIPPED : 0;
}
