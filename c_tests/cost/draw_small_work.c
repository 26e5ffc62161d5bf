/* Draws a pattern whose cost lies less in its values than in the number of calls and the chores. */
#include "../random/random.h"
#include "pattern.h"

enum { MAX_CALLS = 3000, MAX_STEPS = 150, MAX_VARIABLES_OPENED = 500 };

static size_t any_interval(void)
{
    return percent(65) ? 1 : any_scale(2, 20);
}

static void draw_chore(struct pattern *pattern, enum chore chore, unsigned chance)
{
    if (percent(chance))
        pattern->every[chore] = any_interval();
}

/* Each step appends one record to each variable. */
static void draw_records(struct pattern *pattern, size_t width, size_t chunk_records)
{
    pattern->rank = width == 1 && percent(50) ? 1 : 2;
    pattern->unlimited = true;
    pattern->action = percent(85) ? PUT : PUT_THEN_GET;
    pattern->steps = MIN(MAX_CALLS / pattern->variables, MAX_STEPS);
    int time = AXES - pattern->rank;
    pattern->shape[X] = pattern->chunk[X] = pattern->count[X] = width;
    pattern->shape[time] = pattern->steps;
    pattern->chunk[time] = chunk_records;
}

static void draw_tiny_records(struct pattern *pattern, size_t most_variables)
{
    pattern->variables = any_scale(1 + most_variables / 10, most_variables);
    pattern->storage = percent(70) ? UNFILTERED : DEFLATED;
    draw_records(pattern, percent(50) ? 1 : any_scale(2, 64), ONE_OF(size_t, 1, 1, 16, 1024));
}

static void draw_many_variables(struct pattern *pattern)
{
    draw_tiny_records(pattern, 200);
    draw_chore(pattern, PUT_STRING, 25);
    draw_chore(pattern, SYNC, 30);
    draw_chore(pattern, REOPEN, 30);
}

static void draw_metadata(struct pattern *pattern, enum chore chore)
{
    draw_tiny_records(pattern, 9);
    if (percent(40))
        pattern->attribute_bytes = any_scale(KIB, 2 * MIB);
    for (enum chore other = 0; other < CHORES; other++)
        draw_chore(pattern, other, other == SYNC ? 70 : 12);
    pattern->every[chore] = any_interval();
}

static void draw_forks(struct pattern *pattern)
{
    pattern->variables = between(1, 4);
    pattern->storage = percent(70) ? DEFLATED : UNFILTERED;
    draw_records(pattern, any_scale(64, 2048), any_scale(4, 128));
    pattern->every[FORK] = any_interval();
}

/* Gets of a time series, of records or of everything. */
static void draw_reader(struct pattern *pattern, enum contents contents)
{
    pattern->variables = between(1, 3);
    pattern->rank = 3;
    pattern->storage = ONE_OF(enum storage, CONTIGUOUS, UNFILTERED, DEFLATED, DEFLATED);
    pattern->contents = contents;
    pattern->action = GET;
    size_t records = any_scale(8, contents == NO_VALUES ? 400 : 40);
    size_t side = any_scale(8, 100);
    pattern->shape[0] = records;
    pattern->shape[1] = pattern->shape[X] = side;
    if (pattern->storage != CONTIGUOUS) {
        pattern->chunk[0] = ONE_OF(size_t, 1, 1, 8);
        pattern->chunk[1] = pattern->chunk[X] = side / ONE_OF(size_t, 1, 1, 4);
    }
    bool all_records = percent(50), all_points = !all_records || percent(30);
    pattern->count[0] = all_records ? records : 1;
    pattern->count[1] = pattern->count[X] = all_points ? side : 1;
    pattern->steps = all_records && all_points ? 2 : 24;
    pattern->walk = ONE_OF(enum walk, FORWARD, FORWARD, RANDOM);
    if (contents != NO_VALUES || percent(30))
        pattern->every[REOPEN] = between(1, 4);
}

struct pattern draw_small_work(unsigned seed)
{
    struct pattern pattern = {.seed = seed};
    seed_random(seed);
    /* In turn, so that any ten successive seeds have every kind. */
    switch (seed % 10) {
    case 0:
    case 1: draw_many_variables(&pattern); break;
    case 2: draw_metadata(&pattern, PUT_STRING); break;
    case 3: draw_metadata(&pattern, CHANGE_ATTRIBUTE); break;
    case 4: draw_metadata(&pattern, ADD_ATTRIBUTE); break;
    case 5: draw_metadata(&pattern, ADD_VARIABLE); break;
    case 6: draw_metadata(&pattern, REOPEN); break;
    case 7: draw_forks(&pattern); break;
    case 8: draw_reader(&pattern, NO_VALUES); break;
    case 9: draw_reader(&pattern, percent(30) ? NO_VALUES : ALL_VALUES); break;
    }
    pattern.shuffle = pattern.storage == DEFLATED && percent(60);
    /* An open reads every variable's definition, and so is the dearest chore. */
    size_t opens = MAX(MAX_VARIABLES_OPENED / (pattern.variables + 10), 3);
    if (pattern.every[REOPEN])
        pattern.steps = MIN(pattern.steps, opens * pattern.every[REOPEN]);
    return with_defaults(pattern);
}
