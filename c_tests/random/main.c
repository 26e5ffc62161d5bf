/* Seeded random call sequences give the same statuses, values and file through the shim as through
 * stock libnetcdf. NCGDS_TEST_SEEDS=FIRST[-LAST] chooses the seeds. Each has a folder, kept on
 * failure, with both files and both traces. */
#include "sequence.h"

#include <sys/stat.h>
#include <unistd.h>

#define QUICK_SEEDS "1-40"
enum { BATCH = 50, MAX_FAILURES = 5, SECONDS_PER_SEED = 300 };

/* A setting that is already in the environment stays. */
static void choose_setting(const char *name, const char *value)
{
    if (!value)
        return;
    setenv(name, value, 0);
    trace("%s=%s\n", name, getenv(name));
}

static void check_left_to_libnetcdf(const struct file *file, const struct var *var)
{
    const char *name = text("%s/%s", group_paths[var->group], var->name);
    const char *route = on_device() ? "cufile" : "host";
    /* Gets are not judged: we place the fill past any variable's own records ourselves. */
    if (report_bytes(file->path, name, "written", route) != 0)
        FAIL("%s took the route \"%s\", but is for libnetcdf to carry", name, route);
}

static void check_report(const struct file *file)
{
    bool ours = is_netcdf4(file) && !file->diskless;
    bool is_image = is_netcdf4(file) && file->diskless && !file->writable;
    /* The flag has a classic file accelerated only from its next open on, which may never come. */
    if (is_netcdf4(file) || file->diskless || !file->flag)
        CHECK(strcmp(report_driver(file->path), file->diskless && !is_image ? "stock" : "gds") == 0);
    for (int put = 0; put < 2; put++) {
        const char *direction = put ? "written" : "read";
        long long carried = report_pipeline(file->path, NULL, direction);
        long long least = on_device() ? file->moved[put] : ours ? file->for_pipeline[put] : 0;
        if (carried < least || carried > file->moved[put])
            FAIL("the report has %lld bytes %s by the pipeline; expected %lld to %lld", carried,
                 direction, least, file->moved[put]);
    }
    for (const struct var *var = file->vars; var < &file->vars[file->var_count]; var++)
        if (var->carrier == LIBNETCDF)
            check_left_to_libnetcdf(file, var);
}

static void play_seed(unsigned seed, enum library library)
{
    struct file file = {.path = library == STOCK ? "stock.nc" : "ours.nc",
                        .foreign = plays_foreign_files()};
    trace_begin(seed, library == STOCK);
    choose_setting("NCGDS_MEMORY", (const char *[]){NULL, NULL, "1M", "64K", "4K"}[below(5)]);
    choose_setting("NCGDS_THREADS", (const char *[]){"1", "2", "5"}[below(3)]);
    choose_setting("NCGDS_CUFILE", percent(15) ? "off" : NULL);
    if (percent(25))
        choose_setting("NCGDS_VFD", "gds");
    else if (library == SHIM)
        file.flag = NC_HDF5GDS;

    play(&file);
    trace_end();
    if (library == SHIM) {
        CHECK(same_files("stock.nc", "ours.nc"));
        CHECK(!file.foreign || same_files("stock-target.nc", "ours-target.nc"));
        check_report(&file);
    }
}

/* Plays a seed in a process of its own, and prints its calls if it fails. */
static bool passes(unsigned seed, enum library library)
{
    const char *folder = text("seed-%u", seed);
    mkdir(folder, 0755);
    fflush(NULL);
    pid_t pid = fork();
    if (pid == 0) {
        CHECK_EQ(chdir(folder), 0);
        alarm(SECONDS_PER_SEED);
        play_seed(seed, library);
        exit(0);
    }
    int status = wait_for(pid);
    if (status != 0) {
        const char *player = library == STOCK ? "stock" : "ours";
        char *calls = read_file(text("%s/%s.calls", folder, player), NULL);
        printf("%s\nNCGDS_TEST_SEEDS=%u failed (%s, status %d) after the calls above\n\n", calls,
               seed, player, status);
        free(calls);
    }
    return status == 0;
}

STEP(record)
{
    struct seeds seeds = parse_seeds(arg);
    if (plays_foreign_files())
        make_foreign_files(arg);
    int failures = 0;
    for (unsigned seed = seeds.first; seed <= seeds.last; seed++)
        failures += !passes(seed, STOCK);
    CHECK_EQ(failures, 0);
}

/* For c_tests/repeatable: plays one seed that stock has recorded, and keeps its folder. */
STEP(replay)
{
    CHECK(passes(parse_seeds(arg).first, SHIM));
}

TEST(sequences_match_stock)
{
    struct seeds seeds = chosen_seeds(QUICK_SEEDS);
    int failures = 0;
    for (unsigned seed = seeds.first; seed <= seeds.last && failures < MAX_FAILURES; seed++) {
        unsigned batch_end = seeds.last - seed < BATCH ? seeds.last : seed + BATCH - 1;
        if ((seed - seeds.first) % BATCH == 0)
            WITHOUT_SHIM(record, text("%u-%u", seed, batch_end));
        if (passes(seed, SHIM))
            CHECK_EQ(run_command(STOCK, (const char *[]){"rm", "-r", text("seed-%u", seed), 0}), 0);
        else
            failures++;
    }
    CHECK_EQ(failures, 0);
}
