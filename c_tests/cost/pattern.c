/* A pattern's geometry, and the pattern in words. */
#include "pattern.h"

static void default_to(size_t *value, size_t fallback)
{
    if (*value == 0)
        *value = fallback;
}

struct pattern with_defaults(struct pattern pattern)
{
    for (int axis = 0; axis < AXES; axis++) {
        default_to(&pattern.shape[axis], 1);
        default_to(&pattern.chunk[axis], pattern.shape[axis]);
        default_to(&pattern.count[axis], 1);
        default_to(&pattern.stride[axis], 1);
        default_to(&pattern.spacing[axis], piece_span(&pattern, axis));
    }
    return pattern;
}

size_t product(const size_t lengths[AXES])
{
    return lengths[0] * lengths[1] * lengths[2];
}

size_t chunk_bytes(const struct pattern *pattern)
{
    return product(pattern->chunk) * sizeof(float);
}

size_t piece_span(const struct pattern *pattern, int axis)
{
    return (pattern->count[axis] - 1) * pattern->stride[axis] + 1;
}

bool next_box(size_t start[AXES], const size_t box[AXES], const size_t shape[AXES])
{
    for (int axis = X; axis >= 0; axis--) {
        start[axis] += box[axis];
        if (start[axis] < shape[axis])
            return true;
        start[axis] = 0;
    }
    return false;
}

static const char *lengths(const struct pattern *pattern, const size_t values[AXES])
{
    const char *list = "";
    for (int axis = AXES - pattern->rank; axis < AXES; axis++)
        list = text("%s%s%zu", list, *list ? ", " : "", values[axis]);
    return text("(%s)", list);
}

static void print_file(const struct pattern *pattern)
{
    const char *contents[] = {
        [NEW_FILE] = "a new file",
        [NO_VALUES] = "an existing file with no values",
        [ONLY_THE_LAST_VALUE] = "an existing file with only each variable's last value",
        [A_VALUE_IN_EACH_CHUNK] = "an existing file with one value in each chunk",
        [ALL_VALUES] = "an existing file with all values",
    };
    printf("  %s\n", contents[pattern->contents]);
    printf("  %d x float%s, %s, %s, ", pattern->variables, lengths(pattern, pattern->shape),
           pattern->unlimited ? "unlimited" : "fixed", pattern->no_fill ? "NC_NOFILL" : "fill");
    if (pattern->storage == CONTIGUOUS)
        printf("contiguous\n");
    else
        printf("%s%s chunks %s of %zu bytes\n", pattern->shuffle ? "shuffled, " : "",
               pattern->storage == DEFLATED ? "deflated" : "unfiltered",
               lengths(pattern, pattern->chunk), chunk_bytes(pattern));
    if (pattern->cache != DEFAULT_CACHE)
        printf("  %s to %zu MiB\n",
               pattern->cache == PROCESS_CACHE ? "nc_set_chunk_cache" : "nc_set_var_chunk_cache",
               pattern->cache_bytes / MIB);
    if (pattern->attribute_bytes)
        printf("  %zu bytes of global attributes\n", pattern->attribute_bytes);
}

static void print_calls(const struct pattern *pattern)
{
    const char *actions[] = {
        [GET] = "a get",
        [PUT] = "a put",
        [GET_THEN_PUT] = "a get and then a put",
        [PUT_THEN_GET] = "a put and then a get",
        [GET_OR_PUT] = "a get or a put",
    };
    const char *walks[] = {
        [FORWARD] = "forward over a grid",
        [BACKWARD] = "backward over a grid",
        [RANDOM] = "at random on a grid",
        [ANYWHERE] = "at random anywhere",
        [SAME_PLACE] = "always in the same place",
    };
    printf("  each step is %s, as %s, of count %s and stride %s\n", actions[pattern->action],
           pattern->as_double ? "double" : "float", lengths(pattern, pattern->count),
           lengths(pattern, pattern->stride));
    printf("  %zu steps %s", pattern->steps, walks[pattern->walk]);
    if (pattern->walk != ANYWHERE && pattern->walk != SAME_PLACE)
        printf(" of spacing %s", lengths(pattern, pattern->spacing));
    if (pattern->variables > 1)
        printf(pattern->one_by_one ? ", finishing one variable before the next"
                                   : ", each in all the variables");
    printf("\n");
}

static void print_chores(const struct pattern *pattern)
{
    const char *chores[CHORES] = {
        [PUT_STRING] = "a put of one more string",
        [CHANGE_ATTRIBUTE] = "a new value for an attribute",
        [ADD_ATTRIBUTE] = "one more attribute",
        [ADD_VARIABLE] = "one more small variable, defined and put",
        [SYNC] = "nc_sync",
        [FORK] = "a fork",
        [REOPEN] = "a close and an open",
    };
    for (enum chore chore = 0; chore < CHORES; chore++)
        if (pattern->every[chore])
            printf("  after every %zu: %s\n", pattern->every[chore], chores[chore]);
}

void print_pattern(const struct pattern *pattern)
{
    print_file(pattern);
    print_calls(pattern);
    print_chores(pattern);
}
