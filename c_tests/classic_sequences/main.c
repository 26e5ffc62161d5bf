/* Seeded random call sequences on CDF-1, CDF-2 and CDF-5 give the same statuses, values and bytes
 * through the shim as through stock libnetcdf. Under NCGDS_COMPRESS they give the same statuses and
 * values, but for differences.h. NCGDS_TEST_SEEDS=FIRST[-LAST] chooses the seeds. Each has a
 * folder, kept on failure, with the files and traces of both runs. */
#include "sequence.h"

#include <sys/stat.h>
#include <unistd.h>

enum { BATCH = 20, MAX_FAILURES = 5, SECONDS_PER_SEED = 300 };

bool is_stock_run;

const char *path_of(enum library library, int number)
{
    return text("%s-%d.nc", library == STOCK ? "stock" : "ours", number);
}

const char *next_snapshot(void)
{
    static int count;
    return text("snapshot-%d", ++count);
}

/* A setting that is already in the environment stays. */
static void choose_setting(const char *name, const char *value)
{
    if (!value)
        return;
    setenv(name, value, 0);
    trace("%s=%s\n", name, getenv(name));
}

static void check_report(const struct file *file)
{
    CHECK(strcmp(report_driver(file->path), "gds") == 0);
    const char *route = on_device() ? "cufile" : "host";
    for (int put = 0; put < 2; put++) {
        const char *direction = put ? "written" : "read";
        long long carried = report_bytes(file->path, NULL, direction, route);
        /* Deflated chunks are decoded on the host. */
        if (compressing() && !put)
            carried = report_pipeline(file->path, NULL, direction);
        if (carried < file->large_bytes[put] / 4 * 3)
            FAIL("the report has %lld bytes of %s %s by \"%s\"; its large calls alone have %lld",
                 carried, file->path, direction, route, file->large_bytes[put]);
    }
}

static void play_seed(unsigned seed, enum library library)
{
    is_stock_run = library == STOCK;
    trace_begin(seed, is_stock_run);
    choose_setting("NCGDS_VFD", "gds");
    choose_setting("NCGDS_MEMORY", ONE_OF(const char *, NULL, NULL, NULL, "4M", "256K"));
    choose_setting("NCGDS_THREADS", ONE_OF(const char *, "1", "2", "5"));

    static struct file files[FILES];
    for (int number = 0; number < FILES; number++)
        files[number] = (struct file){.number = number, .path = path_of(library, number)};
    int count = play(files);
    trace_end();
    for (int number = 0; number < count; number++) {
        if (is_stock_run && compressing())
            save_known_values(&files[number]);
        if (shim_is_loaded())
            check_report(&files[number]);
    }
}

static void record_seed(unsigned seed)
{
    play_seed(seed, STOCK);
}

static void replay_seed(unsigned seed)
{
    play_seed(seed, SHIM);
}

static void read_seed_back(__attribute__((unused)) unsigned seed)
{
    for (int number = 0; number < FILES && access(path_of(STOCK, number), F_OK) == 0; number++)
        read_back(number);
}

/* Runs one part of a seed in a process of its own, and prints the seed's calls if it fails. */
static bool passes(unsigned seed, void (*part)(unsigned seed))
{
    const char *folder = text("seed-%u", seed);
    mkdir(folder, 0755);
    fflush(NULL);
    pid_t pid = fork();
    if (pid == 0) {
        CHECK_EQ(chdir(folder), 0);
        alarm(SECONDS_PER_SEED);
        part(seed);
        exit(0);
    }
    int status = wait_for(pid);
    if (status != 0) {
        const char *player = part == record_seed ? "stock" : "ours";
        char *calls = read_file(text("%s/%s.calls", folder, player), NULL);
        printf("%s\nNCGDS_TEST_SEEDS=%u failed (%s, status %d) after the calls above\n\n", calls,
               seed, player, status);
        free(calls);
        write_file(text("%s/failed", folder), "", 0);
    }
    return status == 0;
}

static bool has_failed(unsigned seed)
{
    return access(text("seed-%u/failed", seed), F_OK) == 0;
}

static void run_part(const char *range, void (*part)(unsigned seed))
{
    struct seeds seeds = parse_seeds(range);
    for (unsigned seed = seeds.first; seed <= seeds.last; seed++)
        if (!has_failed(seed))
            passes(seed, part);
}

STEP(record)
{
    run_part(arg, record_seed);
}

STEP(read_files_back)
{
    run_part(arg, read_seed_back);
}

TEST(sequences_match_stock)
{
    const char *quick = getenv("QUICK_SEEDS");
    struct seeds seeds = chosen_seeds(quick ? quick : "1-20");
    int failures = 0;
    for (unsigned first = seeds.first; first <= seeds.last; first += BATCH) {
        unsigned last = seeds.last - first < BATCH ? seeds.last : first + BATCH - 1;
        const char *batch = text("%u-%u", first, last);
        WITHOUT_SHIM(record, batch);
        run_part(batch, replay_seed);
        if (compressing())
            WITHOUT_SHIM(read_files_back, batch);
        for (unsigned seed = first; seed <= last; seed++) {
            const char *remove[] = {"rm", "-r", text("seed-%u", seed), NULL};
            if (has_failed(seed))
                failures++;
            else
                CHECK_EQ(run_command(STOCK, remove), 0);
        }
        if (failures >= MAX_FAILURES)
            break;
    }
    CHECK_EQ(failures, 0);
}
