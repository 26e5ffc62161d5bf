/* Plays a pattern through stock and through us, and judges our cost and our values by stock's. */
#include "pattern.h"

#include <unistd.h>

#define SPARE_BYTES (4 * MIB)
enum { SPARE_CALLS = 20, SPARE_PERCENT_OF_SIZE = 5, SECONDS_UNTIL_HUNG = 300 };

static const char *const paths[] = {[STOCK] = "stock.nc", [SHIM] = "ours.nc"};

static void load(const char *path, void *value, size_t size)
{
    size_t found;
    char *bytes = read_file(path, &found);
    CHECK_EQ(found, size);
    memcpy(value, bytes, size);
    free(bytes);
}

static struct pattern prepared_pattern(void)
{
    struct pattern pattern;
    load("pattern", &pattern, sizeof pattern);
    return pattern;
}

STEP(make_file)
{
    struct pattern pattern = prepared_pattern();
    make_existing_file(&pattern, arg);
}

STEP(play_pattern)
{
    struct pattern pattern = prepared_pattern();
    alarm(SECONDS_UNTIL_HUNG);
    struct outcome outcome = play(&pattern, arg);
    write_file("outcome", &outcome, sizeof outcome);
}

STEP(compare_files)
{
    struct pattern pattern = prepared_pattern();
    CHECK(file_checksum(&pattern, paths[SHIM]) == file_checksum(&pattern, paths[STOCK]));
}

void prepare(struct pattern pattern)
{
    pattern = with_defaults(pattern);
    write_file("pattern", &pattern, sizeof pattern);
    setenv("NCGDS_THREADS", "2", 1);
    if (pattern.contents == NEW_FILE)
        return;
    WITHOUT_SHIM(make_file, paths[STOCK]);
    if (pattern.action == GET)
        CHECK_EQ(link(paths[STOCK], paths[SHIM]), 0);
    else
        CHECK_EQ(run_command(STOCK, (const char *[]){"cp", paths[STOCK], paths[SHIM], NULL}), 0);
}

/* Each close writes a line of the report, which only the test has asked for. */
static void leave_out_report(struct traffic *traffic)
{
    size_t bytes;
    char *report = read_file(getenv("NCGDS_REPORT"), &bytes);
    traffic->bytes -= bytes;
    traffic->bytes_written -= bytes;
    for (size_t i = 0; i < bytes; i++)
        traffic->calls -= report[i] == '\n';
    free(report);
}

struct outcome play_through(enum library library)
{
    struct outcome outcome;
    if (library == SHIM) {
        unlink(getenv("NCGDS_REPORT"));
        WITH_SHIM(play_pattern, paths[SHIM]);
    } else {
        WITHOUT_SHIM(play_pattern, paths[STOCK]);
    }
    load("outcome", &outcome, sizeof outcome);
    if (library == SHIM)
        leave_out_report(&outcome.total);
    return outcome;
}

static bool holds(bool condition, const char *otherwise)
{
    if (!condition)
        printf("  WRONG: %s\n", otherwise);
    return condition;
}

static bool carried(const char *direction, size_t moved)
{
    size_t bytes = report_pipeline(paths[SHIM], NULL, direction);
    return holds(bytes == moved,
                 text("the pipeline carried %zu of the %zu bytes %s", bytes, moved, direction));
}

bool pipeline_carried(struct outcome ours)
{
    bool good = carried("written", ours.bytes_put);
    good &= carried("read", ours.bytes_got);
    return good;
}

static void print_outcome(const char *player, struct outcome outcome)
{
    printf("  %s %zu bytes read and %zu written in %zu calls; a file of %zu bytes\n", player,
           outcome.total.bytes_read, outcome.total.bytes_written, outcome.total.calls,
           outcome.file_bytes);
}

static size_t variable_bytes(const struct pattern *pattern)
{
    return product(pattern->shape) * sizeof(float);
}

bool as_good_as_stock(struct outcome ours, struct outcome stock)
{
    struct pattern pattern = prepared_pattern();
    size_t most_bytes = 2 * stock.total.bytes + SPARE_BYTES;
    size_t most_calls = 2 * stock.total.calls + SPARE_CALLS;
    size_t largest = stock.file_bytes + stock.file_bytes * SPARE_PERCENT_OF_SIZE / 100;
    /* We store a chunk the first time that it is put whole, and stock only as its cache lets it go.
     * If it is put again and grows, its first place may stay empty. */
    if (pattern.storage == DEFLATED && ours.bytes_put > pattern.variables * variable_bytes(&pattern))
        largest += chunk_bytes(&pattern);
    bool good = pipeline_carried(ours);
    good &= holds(ours.total.bytes <= most_bytes, text("we moved over %zu bytes", most_bytes));
    good &= holds(ours.total.calls <= most_calls, text("we made over %zu calls", most_calls));
    good &= holds(ours.file_bytes <= largest, text("our file has over %zu bytes", largest));
    good &= holds(ours.checksum == stock.checksum, "our gets gave other values than stock's");
    if (pattern.action != GET || pattern.contents == NEW_FILE)
        good &= holds(run_step(STOCK, "compare_files", "") == 0, "the files have other values");
    if (chores_write(&pattern))
        good &= holds(same_files(paths[STOCK], paths[SHIM]), "the files have other contents");
    if (!good) {
        print_outcome("stock:", stock);
        print_outcome("ours: ", ours);
    }
    return good;
}

bool costs_no_more_than_stock(struct pattern pattern)
{
    prepare(pattern);
    struct outcome stock = play_through(STOCK);
    return as_good_as_stock(play_through(SHIM), stock);
}
