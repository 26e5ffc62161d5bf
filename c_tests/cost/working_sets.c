/* How our memory follows the chunks that a program keeps coming back to, with NCGDS_MEMORY unset
 * and set. Growth is the peak resident size over that before the first get or put. */
#include "pattern.h"

#define DEFAULT_BUDGET (256 * MIB)
#define OVERHEAD (64 * MIB)
#define CHUNK MIB
#define SETTING "NCGDS_MEMORY="

/* Goes round and round the variables' deflated chunks, with a few values in each. */
static struct pattern rounds(size_t times, enum action action, int variables, size_t bytes_each)
{
    enum { RECORDS = 64, WIDTH = CHUNK / sizeof(float) / RECORDS };
    size_t chunks = bytes_each / CHUNK;
    return (struct pattern){.variables = variables,
                            .rank = 3,
                            .shape = {RECORDS, chunks, WIDTH},
                            .chunk = {RECORDS, 1, WIDTH},
                            .storage = DEFLATED,
                            .no_fill = true,
                            .contents = action == GET ? A_VALUE_IN_EACH_CHUNK : NEW_FILE,
                            .action = action,
                            .count = {1, 1, 16},
                            .spacing = {1, 1, WIDTH},
                            .steps = times * chunks};
}

static struct pattern with_cache(size_t bytes, enum cache cache, struct pattern pattern)
{
    pattern.cache = cache;
    pattern.cache_bytes = bytes;
    return pattern;
}

static struct outcome play_ours(const char **errors)
{
    capture_stderr();
    struct outcome outcome = play_through(SHIM);
    *errors = captured_stderr();
    printf("%s", *errors);
    CHECK(pipeline_carried(outcome));
    return outcome;
}

static struct outcome play_ours_silently(void)
{
    const char *errors;
    struct outcome outcome = play_ours(&errors);
    CHECK(*errors == '\0');
    return outcome;
}

static void check_growth(struct outcome outcome, size_t limit)
{
    printf("grew by %zu MiB, of %zu allowed\n", outcome.growth / MIB, limit / MIB);
    CHECK(outcome.growth <= limit);
}

/* The first rounds may miss. The later half of them must leave the file alone. */
static void check_cached(struct outcome outcome)
{
    printf("moved %zu bytes in the later rounds, of %zu\n", outcome.late.bytes,
           outcome.total.bytes);
    CHECK(outcome.late.bytes <= outcome.total.bytes / 50);
}

TEST(many_variables_read_once_take_far_less_than_under_stock)
{
    struct pattern pattern = rounds(1, GET, 512, CHUNK);
    memcpy(pattern.count, pattern.shape, sizeof pattern.count);
    pattern.steps = 1;
    prepare(pattern);
    struct outcome stock = play_through(STOCK);
    struct outcome ours = play_ours_silently();
    CHECK(ours.checksum == stock.checksum);
    check_growth(ours, DEFAULT_BUDGET + OVERHEAD + 2 * CHUNK);
    check_growth(ours, stock.growth / 4);
}

static void check_grows_to_hold(struct pattern pattern)
{
    prepare(pattern);
    struct outcome ours = play_ours_silently();
    check_cached(ours);
    check_growth(ours, DEFAULT_BUDGET + OVERHEAD + ours.cache_bytes);
}

TEST(we_grow_to_hold_what_the_default_caches_of_many_variables_would)
{
    check_grows_to_hold(rounds(8, GET, 40, 8 * MIB));
}

TEST(we_grow_to_hold_what_a_raised_cache_would)
{
    check_grows_to_hold(with_cache(384 * MIB, VARIABLE_CACHE, rounds(8, PUT, 1, 320 * MIB)));
}

TEST(we_grow_by_no_more_than_the_caches_of_stock)
{
    prepare(with_cache(24 * MIB, PROCESS_CACHE, rounds(3, PUT, 2, 224 * MIB)));
    struct outcome ours = play_ours_silently();
    CHECK_EQ(ours.cache_bytes, 2 * 24 * MIB);
    check_growth(ours, DEFAULT_BUDGET + OVERHEAD + ours.cache_bytes);
}

/* The value that the one line of a warning advises: the last, if it also quotes today's. */
static const char *advised_limit(const char *errors)
{
    const char *value = NULL;
    const char *end_of_line = strchr(errors, '\n');
    CHECK(end_of_line && end_of_line[1] == '\0');
    for (const char *at = errors; (at = strstr(at, SETTING));)
        value = at += strlen(SETTING);
    CHECK(value);
    size_t digits = strspn(value, "0123456789.");
    return text("%.*s", (int)(digits + strspn(value + digits, "KMGT")), value);
}

static void check_hard_limit(enum action action)
{
    const size_t limit = 32 * MIB;
    const char *errors;
    prepare(with_cache(1024 * MIB, PROCESS_CACHE, rounds(4, action, 2, 64 * MIB)));
    setenv("NCGDS_MEMORY", text("%zuM", limit / MIB), 1);
    struct outcome thrashing = play_ours(&errors);
    check_growth(thrashing, limit + OVERHEAD + 2 * CHUNK);

    setenv("NCGDS_MEMORY", advised_limit(errors), 1);
    struct outcome cured = play_ours_silently();
    check_cached(cured);
    CHECK(cured.checksum == thrashing.checksum);
}

TEST(a_set_limit_holds_and_thrashing_gets_are_told_the_cure)
{
    check_hard_limit(GET);
}

TEST(a_set_limit_holds_and_thrashing_puts_are_told_the_cure)
{
    check_hard_limit(PUT);
}

TEST(one_pass_over_more_than_a_set_limit_is_not_thrashing)
{
    prepare(rounds(1, GET, 1, 160 * MIB));
    setenv("NCGDS_MEMORY", "32M", 1);
    check_growth(play_ours_silently(), 32 * MIB + OVERHEAD + 2 * CHUNK);
}
