/* Wherever a random sequence of calls is killed, its file keeps all that was synced, shows no value
 * that was not put, and can be written further. Stock's counts are printed beside ours.
 *
 * NCGDS_TEST_SEEDS=FIRST[-LAST] chooses the seeds. Each has a folder, which is kept on failure. */
#include "killed.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { SECONDS_TO_WRITE = 120, MAX_EXPLAINED_SEEDS = 5 };

enum ending { KILLED, CLOSED, CLOSED_WITH_JOURNAL };

static void run_writer(const struct script *script, enum ending ending)
{
    volatile struct progress *progress =
        mmap(NULL, sizeof *progress, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(progress != MAP_FAILED);
    unlink(getenv("NCGDS_REPORT"));
    fflush(NULL);
    pid_t pid = fork();
    if (pid == 0) {
        alarm(SECONDS_TO_WRITE);
        if (ending == CLOSED_WITH_JOURNAL)
            keep_journal(progress);
        perform_script(script, ending == KILLED ? script->calls_before_kill : script->call_count,
                       progress);
        if (ending == KILLED) {
            usleep(script->pause_microseconds);
            raise(SIGKILL);
        }
        exit(0);
    }
    int status = wait_for(pid);
    if (status != (ending == KILLED ? 128 + SIGKILL : 0)) {
        print_script(script, progress->begun);
        FAIL("%s failed in the last call above, with status %d",
             shim_is_loaded() ? "ncgds" : "stock", status);
    }
    write_file("progress", (void *)progress, sizeof *progress);
    munmap((void *)progress, sizeof *progress);
}

/* The steps below work in the current folder. Their argument is the seed, and for a judge also
 * whether to explain a bad verdict. A judge leaves its tally in a file. */

static bool should_explain(const char *arg)
{
    return strstr(arg, "explain") != NULL;
}

STEP(write_until_killed)
{
    struct script *script = make_script(atoi(arg));
    /* The report, which shows that the pipeline ran, comes only at a close. */
    if (shim_is_loaded())
        run_writer(script, CLOSED);
    run_writer(script, KILLED);
}

STEP(judge_killed_file)
{
    struct script *script = make_script(atoi(arg));
    int calls = script->calls_before_kill;
    size_t size;
    char *bytes = read_file(WRITTEN_FILE, &size);
    struct progress *progress = (struct progress *)read_file("progress", NULL);
    struct verdict verdict = judge(script, *progress, bytes, size);
    if (!is_good(&verdict) && should_explain(arg)) {
        print_script(script, calls);
        printf("Killed %u microseconds after the last call above\n", script->pause_microseconds);
        print_verdict(&verdict);
    }
    struct tally tally = {0};
    count_verdict(&tally, &verdict);
    write_file("tally", &tally, sizeof tally);
}

STEP(write_with_journal)
{
    run_writer(make_script(atoi(arg)), CLOSED_WITH_JOURNAL);
}

STEP(judge_each_write)
{
    struct tally tally = judge_journal(make_script(atoi(arg)), should_explain(arg));
    write_file("tally", &tally, sizeof tally);
}

struct method {
    const char *write, *judge; /* the names of two steps */
};
#define METHOD(write, judge) ((void)write, (void)judge, (struct method){#write, #judge})

/* Adds the tally that a judge has left to `total`, and returns whether it shows no harm. */
static bool add_tally(struct tally *total)
{
    struct tally *tally = (struct tally *)read_file("tally", NULL);
    bool harmless = true;
    total->kills += tally->kills;
    for (enum harm harm = 0; harm < HARMS; harm++) {
        total->harmed[harm] += tally->harmed[harm];
        harmless &= tally->harmed[harm] == 0;
    }
    free(tally);
    return harmless;
}

/* Returns whether the calls worked and every kill was harmless. */
static bool try_seed(struct method method, enum library library, unsigned seed, bool explain,
                     struct tally *total)
{
    const char *folder = text("seed-%u-%s", seed, library == STOCK ? "stock" : "ours");
    CHECK(mkdir(folder, 0755) == 0 && chdir(folder) == 0);
    const char *arg = text("%u %s", seed, explain ? "explain" : "");
    bool ran = run_step(library, method.write, arg) == 0 && run_step(STOCK, method.judge, arg) == 0;
    /* Stock may lose data to a kill, but not otherwise: the script would be at fault. */
    CHECK(ran || library == SHIM);
    bool passed = ran && add_tally(total);
    if (!passed && library == SHIM)
        printf("NCGDS_TEST_SEEDS=%u failed\n\n", seed);
    CHECK_EQ(chdir(".."), 0);
    if (passed || !explain)
        CHECK_EQ(run_command(STOCK, (const char *[]){"rm", "-r", folder, NULL}), 0);
    return passed;
}

static void print_tally(const char *writer, struct tally tally)
{
    printf("%-6s %8d %8d %15d %13d\n", writer, tally.kills, tally.harmed[LOST], tally.harmed[WRONG],
           tally.harmed[NOT_WRITABLE]);
}

static void try_seeds(struct method method, struct seeds seeds)
{
    struct tally ours = {0}, stock = {0};
    int failed_seeds = 0;
    for (unsigned seed = seeds.first; seed <= seeds.last; seed++) {
        /* Stock has no device memory to write from, so its counts are the host's. */
        if (!on_device())
            try_seed(method, STOCK, seed, false, &stock);
        failed_seeds += !try_seed(method, SHIM, seed, failed_seeds < MAX_EXPLAINED_SEEDS, &ours);
    }
    printf("%-6s %8s %8s %15s %13s\n", "", "kills", "lost", "silently wrong", "not writable");
    print_tally("ncgds", ours);
    if (!on_device())
        print_tally("stock", stock);
    CHECK_EQ(failed_seeds, 0);
}

TEST(a_kill_between_calls_leaves_a_good_file)
{
    try_seeds(METHOD(write_until_killed, judge_killed_file), chosen_seeds("1-32"));
}

TEST(a_kill_at_each_write_leaves_a_good_file)
{
    try_seeds(METHOD(write_with_journal, judge_each_write), chosen_seeds("1-5"));
}
