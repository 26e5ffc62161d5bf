/* Draws a pattern from a seed, at a size that stock plays in a fraction of a second. */
#include "../random/random.h"
#include "pattern.h"

#include <math.h>

#define VALUES_IN(bytes) ((bytes) / sizeof(float))
#define STOCK_CACHE (16 * MIB)
#define OUR_BUDGET (256 * MIB)
enum { MAX_CHUNKS = 8000, MAX_CALLS = 6000, MICROSECONDS_FOR_STEPS = 80000 };

enum piece { POINT, ROW, COLUMN, RECORD, STRIDED, BOX, WHOLE_CHUNK, WHOLE_VARIABLE };

size_t any_scale(size_t low, size_t high)
{
    return high <= low ? high : (size_t)round(low * pow((double)high / low, below(1001) / 1000.0));
}

/* Lengths whose product is at most `total`, and more than half of it. */
static void split(size_t total, int rank, size_t lengths[AXES])
{
    int first = AXES - rank;
    for (int axis = 0; axis < X; axis++) {
        bool flat = axis < first || (axis == first && percent(35));
        lengths[axis] = flat ? 1 : any_scale(1, pow(total, 0.6));
        total /= lengths[axis];
    }
    lengths[X] = total;
}

static void draw_grid(struct pattern *pattern, size_t chunk_values, size_t chunks)
{
    size_t grid[AXES] = {1, 1, 1};
    bool ragged = percent(30);
    split(chunk_values, pattern->rank, pattern->chunk);
    /* Mirrored, so that the first axis tends to have the most chunks, as time does. */
    split(chunks, pattern->rank, grid);
    int first = AXES - pattern->rank;
    for (int axis = first; axis < AXES; axis++) {
        size_t along = grid[X - (axis - first)];
        size_t cut = ragged && along > 1 ? below(pattern->chunk[axis]) : 0;
        pattern->shape[axis] = along * pattern->chunk[axis] - cut;
    }
    pattern->unlimited = percent(50);
}

static void raise_cache(struct pattern *pattern, size_t bytes)
{
    pattern->cache = percent(50) ? PROCESS_CACHE : VARIABLE_CACHE;
    pattern->cache_bytes = bytes;
}

static void draw_ordinary_file(struct pattern *pattern)
{
    pattern->variables = percent(50) ? 1 : any_scale(2, 400);
    pattern->no_fill = percent(35);
    pattern->contents = ONE_OF(enum contents, NEW_FILE, NEW_FILE, NEW_FILE, ONLY_THE_LAST_VALUE,
                               A_VALUE_IN_EACH_CHUNK, ALL_VALUES, ALL_VALUES, ALL_VALUES);
    if (percent(7))
        return; /* scalars */

    pattern->rank = ONE_OF(int, 1, 2, 2, 3, 3, 3);
    pattern->storage = ONE_OF(enum storage, CONTIGUOUS, UNFILTERED, UNFILTERED, DEFLATED, DEFLATED);
    size_t file_bytes = any_scale(MIB, pattern->storage == DEFLATED ? 24 * MIB : 64 * MIB);
    size_t values = VALUES_IN(file_bytes) / pattern->variables;
    if (pattern->storage == CONTIGUOUS) {
        split(values, pattern->rank, pattern->shape);
        return;
    }
    size_t chunk_values = percent(8) ? VALUES_IN(16) : any_scale(VALUES_IN(16), values);
    draw_grid(pattern, chunk_values,
              MIN(values / chunk_values, (size_t)MAX_CHUNKS / pattern->variables));
    pattern->shuffle = pattern->storage == DEFLATED && percent(60);
    if (percent(30))
        raise_cache(pattern, any_scale(2 * STOCK_CACHE, 1024 * MIB));
}

/* Chunks above stock's default cache, and often above our budget. The file is mostly holes. */
static void draw_huge_chunks(struct pattern *pattern)
{
    size_t bytes = percent(50) ? between(OUR_BUDGET + MIB, OUR_BUDGET + 32 * MIB)
                               : any_scale(STOCK_CACHE + MIB, OUR_BUDGET);
    pattern->variables = 1;
    pattern->rank = between(2, 3);
    pattern->storage = UNFILTERED;
    pattern->no_fill = bytes > 2 * STOCK_CACHE || percent(50);
    pattern->contents = ONE_OF(enum contents, NEW_FILE, ONLY_THE_LAST_VALUE, A_VALUE_IN_EACH_CHUNK);
    draw_grid(pattern, VALUES_IN(bytes), between(1, MAX(OUR_BUDGET / bytes, 1)));
}

static void draw_piece(struct pattern *pattern, enum piece piece, size_t most_values)
{
    int first = AXES - pattern->rank;
    for (int axis = X; axis >= first; axis--) {
        size_t length = pattern->shape[axis];
        size_t count = 1;
        switch (piece) {
        case POINT: break;
        case ROW: count = axis == X ? (percent(60) ? length : any_scale(1, length)) : 1; break;
        case COLUMN: count = axis == first && axis != X ? length : 1; break;
        case RECORD: count = axis == first ? 1 : length; break;
        case BOX: count = any_scale(1, length); break;
        case WHOLE_CHUNK: count = pattern->chunk[axis]; break;
        case WHOLE_VARIABLE: count = length; break;
        case STRIDED:
            pattern->stride[axis] = any_scale(axis == X ? 2 : 1, MAX(length / 2, 2));
            count = any_scale(1, (length - 1) / pattern->stride[axis] + 1);
            break;
        }
        pattern->count[axis] = MIN(count, most_values);
        most_values /= pattern->count[axis];
        pattern->spacing[axis] = piece_span(pattern, axis);
    }
}

static void draw_action(struct pattern *pattern)
{
    if (pattern->contents != NEW_FILE && percent(45))
        pattern->action = GET;
    else
        pattern->action =
            ONE_OF(enum action, PUT, PUT, PUT, GET_THEN_PUT, PUT_THEN_GET, GET_OR_PUT);
    /* Stock converts from a buffer that it does not clear, so unwritten values would be noise. */
    bool gets_unwritten = pattern->no_fill && pattern->contents != ALL_VALUES &&
                          pattern->action != PUT && pattern->action != PUT_THEN_GET;
    pattern->as_double = percent(30) && !gets_unwritten;
}

/* Roughly what one step in one variable takes under stock. It only sizes the pattern. */
static double step_microseconds(const struct pattern *pattern)
{
    double chunks = 1;
    for (int axis = 0; axis < AXES; axis++) {
        size_t spanned = (piece_span(pattern, axis) - 1) / pattern->chunk[axis] + 1;
        chunks *= MIN(pattern->count[axis], spanned);
    }
    double values = product(pattern->count);
    double runs = pattern->stride[X] > 1 ? values : values / pattern->count[X];
    double cache = pattern->cache == DEFAULT_CACHE ? STOCK_CACHE : pattern->cache_bytes;
    bool uncached = pattern->storage == CONTIGUOUS ||
                    (pattern->storage == UNFILTERED && chunk_bytes(pattern) > cache);
    double time = 8 + 6 * chunks + 0.004 * values + (uncached ? 1 : 0.03) * runs;
    if (pattern->unlimited && pattern->action != PUT)
        time += 2 * pattern->variables;

    double per_byte = pattern->storage != DEFLATED ? 0.0005 : pattern->action == GET ? 0.005 : 0.02;
    double chunk_time = uncached ? 10 : chunks * chunk_bytes(pattern) * per_byte;
    bool scattered = pattern->walk == RANDOM || pattern->walk == ANYWHERE;
    if (scattered && product(pattern->shape) * sizeof(float) > cache)
        time += chunk_time / 2;
    else if (chunks * chunk_bytes(pattern) > cache)
        time += chunk_time;
    if (pattern->every[SYNC])
        time += (chunk_time + 40 * (pattern->one_by_one ? pattern->variables : 1)) /
                pattern->every[SYNC];
    return time;
}

static void draw_calls(struct pattern *pattern, enum piece piece, size_t most_values)
{
    *pattern = with_defaults(*pattern);
    draw_action(pattern);
    draw_piece(pattern, piece, most_values);
    pattern->walk = ONE_OF(enum walk, FORWARD, FORWARD, BACKWARD, RANDOM, ANYWHERE, SAME_PLACE);
    if (piece == POINT && percent(50))
        pattern->walk = RANDOM;
    pattern->one_by_one = percent(25);
    if (pattern->action != GET && percent(35))
        pattern->every[SYNC] = percent(50) ? 1 : any_scale(2, 100);
    /* A sync visits every variable, so this would take the square of their number. */
    if (pattern->every[SYNC] && pattern->variables > 30)
        pattern->one_by_one = false;

    size_t affordable = MICROSECONDS_FOR_STEPS / step_microseconds(pattern);
    size_t most = MAX(MIN(affordable, MAX_CALLS) / pattern->variables, 3);
    pattern->steps = percent(70) ? most : any_scale(1, most);
}

/* Rounds of small pieces in more chunks than our budget holds, though stock's caches hold them. */
static void draw_large_working_set(struct pattern *pattern)
{
    size_t set_bytes = between(OUR_BUDGET + 16 * MIB, OUR_BUDGET + 80 * MIB);
    bool raised = percent(50);
    pattern->variables = raised ? between(1, 4) : between(30, 120);
    size_t variable_bytes = set_bytes / pattern->variables;
    size_t chunks = variable_bytes / any_scale(256 * KIB, MIN(variable_bytes, 8 * MIB));
    size_t records = ONE_OF(size_t, 8, 16, 32);
    size_t width = VALUES_IN(variable_bytes / chunks / records);
    if (raised)
        raise_cache(pattern, 2 * variable_bytes);

    pattern->rank = 2;
    pattern->storage = percent(50) ? DEFLATED : UNFILTERED;
    pattern->unlimited = percent(50);
    pattern->no_fill = percent(50);
    pattern->contents = percent(50) ? NEW_FILE : A_VALUE_IN_EACH_CHUNK;
    pattern->shape[1] = pattern->chunk[1] = records;
    pattern->shape[X] = chunks * width;
    pattern->chunk[X] = pattern->spacing[X] = width;
    draw_action(pattern);
    pattern->count[X] = any_scale(1, width);
    pattern->walk = ONE_OF(enum walk, FORWARD, BACKWARD, RANDOM);
    pattern->steps = chunks * between(4, 8);
}

struct pattern draw_pattern(unsigned seed)
{
    struct pattern pattern = {.seed = seed};
    seed_random(seed);
    if (percent(4)) {
        draw_large_working_set(&pattern);
    } else if (percent(9)) {
        draw_huge_chunks(&pattern);
        draw_calls(&pattern, ONE_OF(enum piece, POINT, ROW, COLUMN, STRIDED, BOX), 1 << 14);
    } else {
        draw_ordinary_file(&pattern);
        draw_calls(&pattern, between(POINT, WHOLE_VARIABLE), SIZE_MAX);
    }
    return with_defaults(pattern);
}
