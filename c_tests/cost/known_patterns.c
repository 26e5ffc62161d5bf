/* Ordinary jobs that are cheap under stock, and dear for a cache of whole chunks with a fixed
 * budget. Each is held to the same bounds as the random patterns. */
#include "pattern.h"

#define CHECK_COST(...) check_cost((struct pattern){__VA_ARGS__})

/* 288 chunks of 1 MiB, each of which spans all 16 records. */
#define MORE_THAN_THE_BUDGET                                                                       \
    .variables = 1, .rank = 3, .shape = {16, 288, 16384}, .chunk = {16, 1, 16384},                 \
    .storage = DEFLATED, .unlimited = true
/* Four chunks of 1 MiB in each of 72 variables, all spanning the 16 records. */
#define MANY_OPEN_CHUNKS                                                                           \
    .variables = 72, .rank = 3, .shape = {16, 256, 256}, .chunk = {16, 128, 128},                  \
    .storage = DEFLATED, .unlimited = true
/* Two chunks of 130 MiB. libnetcdf would raise its own cache for chunks of up to 64 MiB. */
#define LARGE_UNFILTERED_CHUNKS                                                                    \
    .variables = 1, .rank = 3, .shape = {1, 1040, 65536}, .chunk = {1, 520, 65536},                \
    .storage = UNFILTERED, .no_fill = true
/* 64 MiB. */
#define CONTIGUOUS_FIELD .variables = 1, .rank = 2, .shape = {1, 4096, 4096}
/* 16 chunks of 64 KiB. */
#define SMALL_DEFLATED_FIELD                                                                       \
    .variables = 1, .rank = 2, .shape = {1, 512, 512}, .chunk = {1, 128, 128}, .storage = DEFLATED

static void check_cost(struct pattern pattern)
{
    pattern = with_defaults(pattern);
    if (!costs_no_more_than_stock(pattern)) {
        print_pattern(&pattern);
        FAIL("the pattern above");
    }
}

TEST(records_got_with_a_cache_raised_above_the_budget)
{
    CHECK_COST(MORE_THAN_THE_BUDGET, .contents = A_VALUE_IN_EACH_CHUNK, .cache = PROCESS_CACHE,
               .cache_bytes = 1024 * MIB, .action = GET, .count = {1, 288, 16384}, .steps = 6);
}

TEST(records_put_with_a_cache_raised_above_the_budget)
{
    CHECK_COST(MORE_THAN_THE_BUDGET, .cache = VARIABLE_CACHE, .cache_bytes = 1024 * MIB,
               .action = PUT, .count = {1, 288, 64}, .spacing = {1, 288, 16384}, .steps = 6);
}

TEST(records_got_from_many_variables_with_open_chunks)
{
    CHECK_COST(MANY_OPEN_CHUNKS, .contents = A_VALUE_IN_EACH_CHUNK, .action = GET,
               .count = {1, 256, 256}, .steps = 12);
}

TEST(records_put_in_many_variables_with_open_chunks)
{
    CHECK_COST(MANY_OPEN_CHUNKS, .action = PUT, .count = {1, 2, 256}, .stride = {1, 128, 1},
               .spacing = {1, 256, 256}, .steps = 12);
}

TEST(columns_got_from_large_unfiltered_chunks)
{
    CHECK_COST(LARGE_UNFILTERED_CHUNKS, .contents = A_VALUE_IN_EACH_CHUNK, .action = GET,
               .count = {1, 1040, 1}, .walk = RANDOM, .steps = 10);
}

TEST(columns_put_in_large_unfiltered_chunks)
{
    CHECK_COST(LARGE_UNFILTERED_CHUNKS, .action = PUT, .count = {1, 1040, 1}, .walk = RANDOM,
               .steps = 10);
}

TEST(points_in_large_unfiltered_chunks)
{
    CHECK_COST(LARGE_UNFILTERED_CHUNKS, .contents = A_VALUE_IN_EACH_CHUNK, .action = GET_OR_PUT,
               .walk = RANDOM, .steps = 200);
}

TEST(scattered_values_in_a_chunk_that_no_cache_holds)
{
    CHECK_COST(.variables = 1, .rank = 3, .shape = {11000, 4, 800}, .storage = UNFILTERED,
               .no_fill = true, .contents = A_VALUE_IN_EACH_CHUNK, .action = PUT_THEN_GET,
               .count = {20, 4, 12}, .stride = {300, 1, 50}, .walk = ANYWHERE, .steps = 20);
}

TEST(points_got_and_put_in_a_contiguous_variable)
{
    CHECK_COST(CONTIGUOUS_FIELD, .contents = ONLY_THE_LAST_VALUE, .action = GET_THEN_PUT,
               .walk = RANDOM, .steps = 100);
}

TEST(a_row_at_a_time_in_many_contiguous_variables)
{
    CHECK_COST(.variables = 300, .rank = 2, .shape = {1, 4096, 64}, .no_fill = true, .action = PUT,
               .count = {1, 1, 64}, .steps = 30);
}

TEST(a_sync_after_each_row_of_a_contiguous_variable)
{
    CHECK_COST(.variables = 1, .rank = 2, .shape = {1, 20000, 64}, .action = PUT,
               .count = {1, 1, 64}, .steps = 1000, .every[SYNC] = 1);
}

TEST(a_scalar_put_two_thousand_times)
{
    CHECK_COST(.variables = 1, .action = PUT, .steps = 2000);
}

TEST(the_same_deflated_chunks_put_again_and_again)
{
    CHECK_COST(SMALL_DEFLATED_FIELD, .action = PUT, .count = {1, 512, 512}, .steps = 100);
}

TEST(the_same_deflated_chunks_got_again_and_again)
{
    CHECK_COST(SMALL_DEFLATED_FIELD, .contents = ALL_VALUES, .action = GET, .count = {1, 512, 512},
               .steps = 100);
}

TEST(the_same_unfiltered_chunk_put_and_got_again_and_again)
{
    CHECK_COST(.variables = 1, .rank = 2, .shape = {1, 512, 512}, .chunk = {1, 128, 128},
               .storage = UNFILTERED, .action = PUT_THEN_GET, .count = {1, 128, 128},
               .walk = SAME_PLACE, .steps = 500);
}

TEST(syncs_with_a_thousand_variables)
{
    CHECK_COST(.variables = 1000, .rank = 2, .shape = {1, 4, 256}, .storage = DEFLATED,
               .action = PUT, .count = {1, 1, 256}, .steps = 3, .every[SYNC] = 1);
}

TEST(an_attribute_changed_before_each_sync_beside_large_ones)
{
    CHECK_COST(.variables = 1, .attribute_bytes = 2 * MIB, .action = PUT, .steps = 100,
               .every = {[CHANGE_ATTRIBUTE] = 1, [SYNC] = 1});
}

TEST(variables_defined_and_put_one_after_another)
{
    CHECK_COST(.variables = 1, .action = PUT, .steps = 300, .every[ADD_VARIABLE] = 1);
}

TEST(forks_do_not_write_open_chunks)
{
    struct pattern pattern = {.variables = 3, .rank = 2, .shape = {1, 64, 8192},
                              .storage = DEFLATED, .unlimited = true, .action = PUT,
                              .count = {1, 1, 8192}, .steps = 64};
    prepare(pattern);
    size_t without_forks = play_through(SHIM).total.bytes_written;
    pattern.every[FORK] = 1;
    prepare(pattern);
    struct outcome ours = play_through(SHIM);
    printf("%zu bytes written with a fork after each record, and %zu with none\n",
           ours.total.bytes_written, without_forks);
    CHECK(ours.total.bytes_written <= 1.1 * without_forks);
    CHECK(as_good_as_stock(ours, play_through(STOCK)));
}

/* What is read ahead of the last get is lost at the close. */
static void check_gets_between_opens(size_t records)
{
    prepare((struct pattern){.variables = 1, .rank = 3, .shape = {18, 300, 600},
                             .chunk = {1, 300, 600}, .storage = DEFLATED, .shuffle = true,
                             .contents = ALL_VALUES, .action = GET, .count = {1, 300, 600},
                             .steps = 18, .every[REOPEN] = records});
    struct outcome ours = play_through(SHIM);
    struct outcome stock = play_through(STOCK);
    printf("%zu bytes read, and %zu by stock\n", ours.total.bytes_read, stock.total.bytes_read);
    CHECK(ours.total.bytes_read <= 1.2 * stock.total.bytes_read);
    CHECK(as_good_as_stock(ours, stock));
}

TEST(a_file_opened_for_two_successive_records)
{
    check_gets_between_opens(2);
}

TEST(a_file_opened_for_three_successive_records)
{
    check_gets_between_opens(3);
}
