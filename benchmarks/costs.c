/* Prints, as Markdown, what each pattern of patterns.c costs under ncgds and under stock libnetcdf.
 *
 *     ncgds run build/stacks/system/costs [--repeats N] [--tiny] FILE VARIABLE [ROW...]
 *
 * The values are those of VARIABLE in the netCDF file FILE. Each timing is made in a fresh process,
 * from its create or open to its close. The sides take turns, and each figure is the median of N
 * (default: 3). It needs 1 GB in the working folder. A missed goal does not change the status.
 */
#include "field.h"
#include "median.h"
#include "patterns.h"
#include "support.h"

#include <getopt.h>
#include <time.h>
#include <unistd.h>

enum { MOST_REPEATS = 99 };
enum side { BASELINE, CANDIDATE };

static const struct table {
    const char *columns;
    clockid_t clock;
    double least_speedup; /* 0 where the goal is a limit on the cost */
} tables[] = {
    [CPU_AGAINST_STOCK] = {"Stock, CPU s | ncgds, CPU s | Times stock's | Within 1.2 times + 20 ms",
                           CLOCK_PROCESS_CPUTIME_ID, 0},
    [WALL_AGAINST_STOCK] = {"Stock, s | ncgds, s | Times as fast | At least 3", CLOCK_MONOTONIC, 3},
    [TWO_THREADS_AGAINST_ONE] = {"One thread, s | Two threads, s | Times as fast | At least 1.5",
                                 CLOCK_MONOTONIC, 1.5},
};

bool tiny;
int threads;

/* The process that is timed. */

static clockid_t clock_id;
static double started, stopped;

static double now(void)
{
    struct timespec time;
    CHECK_EQ(clock_gettime(clock_id, &time), 0);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

void start_clock(void)
{
    started = now();
}

void stop_clock(void)
{
    if (stopped == 0)
        stopped = now();
}

static const char *step_argument(const struct pattern *pattern, int thread_count)
{
    return text("%td %d %d", pattern - patterns, tiny, thread_count);
}

static const struct pattern *enter_step(const char *argument)
{
    int index, is_tiny;
    CHECK_EQ(sscanf(argument, "%d %d %d", &index, &is_tiny, &threads), 3);
    tiny = is_tiny;
    field_load();
    return &patterns[index];
}

STEP(make_input)
{
    enter_step(arg)->make_input("in.nc");
}

STEP(time_pattern)
{
    const struct pattern *pattern = enter_step(arg);
    clock_id = tables[pattern->comparison].clock;
    start_clock();
    pattern->run(pattern->make_input ? "in.nc" : "out.nc");
    stop_clock();
    write_file("seconds", &(double){stopped - started}, sizeof(double));
}

/* The process that starts the others. */

static double seconds_for(const struct pattern *pattern, enum side side)
{
    if (pattern->comparison == TWO_THREADS_AGAINST_ONE)
        WITH_SHIM(time_pattern, step_argument(pattern, side == BASELINE ? 1 : 2));
    else if (side == BASELINE)
        WITHOUT_SHIM(time_pattern, step_argument(pattern, 1));
    else
        WITH_SHIM(time_pattern, step_argument(pattern, 1));
    unlink("out.nc");
    double seconds;
    char *saved = read_file("seconds", NULL);
    memcpy(&seconds, saved, sizeof seconds);
    free(saved);
    return seconds;
}

static void print_row(const struct pattern *pattern, int repeats)
{
    double seconds[2][MOST_REPEATS];
    for (int i = 0; i < repeats; i++)
        for (int turn = 0, side = i % 2; turn < 2; turn++, side = !side)
            seconds[side][i] = seconds_for(pattern, side);
    double baseline = median(seconds[BASELINE], repeats);
    double candidate = median(seconds[CANDIDATE], repeats);

    double least_speedup = tables[pattern->comparison].least_speedup;
    double ratio = least_speedup ? baseline / candidate : candidate / baseline;
    bool met = least_speedup ? ratio >= least_speedup : candidate <= 1.2 * baseline + 0.020;
    printf("| `%s` | %s | %.3f | %.3f | %.2f | %s |\n", pattern->name, pattern->description,
           baseline, candidate, ratio, met ? "yes" : "**no**");
}

static void print_tables(const bool *selected, int repeats)
{
    const struct pattern *last = NULL;
    for (const struct pattern *pattern = patterns; pattern < patterns + pattern_count; pattern++) {
        if (!selected[pattern - patterns])
            continue;
        if (!last || last->comparison != pattern->comparison)
            printf("\n| Row | Pattern | %s |\n|---|---|--:|--:|--:|---|\n",
                   tables[pattern->comparison].columns);
        if (pattern->make_input && (!last || last->make_input != pattern->make_input))
            WITHOUT_SHIM(make_input, step_argument(pattern, 1));
        print_row(pattern, repeats);
        last = pattern;
    }
}

static _Noreturn void usage(void)
{
    fprintf(stderr, "usage: ncgds run costs [--repeats 1..%d] [--tiny] FILE VARIABLE [ROW...]\n\n",
            MOST_REPEATS);
    for (size_t i = 0; i < pattern_count; i++)
        fprintf(stderr, "  %-18s%s\n", patterns[i].name, patterns[i].description);
    exit(2);
}

static size_t index_of(const char *name)
{
    for (size_t i = 0; i < pattern_count; i++)
        if (strcmp(patterns[i].name, name) == 0)
            return i;
    fprintf(stderr, "costs: there is no row %s\n", name);
    usage();
}

int main(int argc, char **argv)
{
    serve_step(argc, argv);
    const struct option options[] = {
        {"repeats", required_argument, NULL, 'r'}, {"tiny", no_argument, NULL, 't'}, {0}};
    int repeats = 3;
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        if (option == 'r')
            repeats = atoi(optarg);
        else if (option == 't')
            tiny = true;
        else
            usage();
    }
    if (argc - optind < 2 || repeats < 1 || repeats > MOST_REPEATS || !shim_is_loaded())
        usage();
    const char *path = argv[optind++];
    const char *variable = argv[optind++];
    bool selected[pattern_count];
    memset(selected, optind == argc, sizeof selected);
    for (int i = optind; i < argc; i++)
        selected[index_of(argv[i])] = true;

    setenv("NCGDS_VFD", "gds", 1);
    field_read(path, variable);
    char folder[] = "costs.XXXXXX";
    if (!mkdtemp(folder) || chdir(folder) != 0)
        FAIL("cannot make a folder to work in: %m");
    field_save();
    printf("netCDF %.*s; values from `%s` of %s; medians of %d%s.\n",
           (int)strcspn(nc_inq_libvers(), " "), nc_inq_libvers(), variable, basename(path), repeats,
           tiny ? "; tiny sizes, so the figures mean nothing" : "");
    print_tables(selected, repeats);
    CHECK_EQ(chdir(".."), 0);
    return run_command(STOCK, (const char *[]){"rm", "-r", folder, NULL});
}
