/* Seeded random access patterns cost us at most twice stock's bytes plus 4 MiB, in at most twice
 * its system calls plus 20, and give a file at most 5% larger. NCGDS_TEST_SEEDS=FIRST[-LAST]
 * chooses the seeds. The folders of the first few that fail are kept. */
#include "../random/random.h"
#include "pattern.h"

#include <sys/stat.h>
#include <unistd.h>

enum { MAX_KEPT_FOLDERS = 5 };

static bool passes(struct pattern pattern, const char *folder)
{
    CHECK_EQ(mkdir(folder, 0755), 0);
    fflush(NULL);
    pid_t pid = fork();
    if (pid == 0) {
        CHECK_EQ(chdir(folder), 0);
        exit(costs_no_more_than_stock(pattern) ? 0 : 1);
    }
    return wait_for(pid) == 0;
}

static void check_seeds(struct pattern (*draw)(unsigned seed), const char *quick_seeds)
{
    struct seeds seeds = chosen_seeds(quick_seeds);
    const char *failed = "";
    int failures = 0;
    for (unsigned seed = seeds.first; seed <= seeds.last; seed++) {
        struct pattern pattern = draw(seed);
        const char *folder = text("seed-%u", seed);
        bool passed = passes(pattern, folder);
        if (!passed) {
            print_pattern(&pattern);
            printf("NCGDS_TEST_SEEDS=%u failed as above\n\n", seed);
            failed = text("%s %u", failed, seed);
            failures++;
        }
        if (passed || failures > MAX_KEPT_FOLDERS)
            CHECK_EQ(run_command(STOCK, (const char *[]){"rm", "-r", folder, NULL}), 0);
    }
    if (failures)
        FAIL("%d of %u seeds:%s", failures, seeds.last - seeds.first + 1, failed);
}

TEST(random_patterns_cost_no_more_than_stock)
{
    check_seeds(draw_pattern, "1-40");
}

TEST(random_small_work_costs_no_more_than_stock)
{
    check_seeds(draw_small_work, "1-10");
}
