/* One rank's put or get, and its buffer. */
#include "scenario.h"

enum { UNTOUCHED = 0xa5 };

size_t value_count(const struct var *var, const struct slab *slab)
{
    size_t count = 1;
    for (int d = 0; d < var->ndims; d++)
        count *= slab->count[d];
    return count;
}

size_t locate(const struct var *var, const struct part *part, size_t n, size_t index[MAX_DIMS])
{
    size_t place = part->origin;
    for (int d = var->ndims - 1; d >= 0; n /= part->slab.count[d--]) {
        size_t step = n % part->slab.count[d];
        index[d] = part->slab.start[d] + step * part->slab.stride[d];
        place += step * part->map[d];
    }
    return place;
}

size_t buffer_size(const struct part *part)
{
    return part->span * size_of_atomic(part->type);
}

/* A put's values are drawn for the whole region, so ranks that overlap have equal ones. */
char *initial_buffer(const struct var *var, const struct action *action, const struct part *part)
{
    char *buffer = malloc(buffer_size(part) + 1);
    CHECK(buffer);
    memset(buffer, UNTOUCHED, buffer_size(part));
    if (action->verb != PUT)
        return buffer;

    const struct slab *region = &action->region;
    size_t size = size_of_atomic(part->type), index[MAX_DIMS];
    char *values = malloc(value_count(var, region) * size);
    CHECK(values);
    seed_random(action->values_seed);
    /* Before 4.10.1, stock's quantizing alters NaN and -0.0. */
    random_values(values, value_count(var, region), part->type, size, var->quantize);
    for (size_t n = value_count(var, &part->slab); n-- > 0;) {
        size_t place = locate(var, part, n, index), source = 0;
        for (int d = 0; d < var->ndims; d++)
            source = source * region->count[d] + index[d] - region->start[d];
        memcpy(buffer + place * size, values + source * size, size);
    }
    free(values);
    return buffer;
}

#define CALL(verb, suffix)                                                                         \
    (part->form == VARA   ? nc_##verb##_vara_##suffix(ncid, varid, start, count, first)            \
     : part->form == VARS ? nc_##verb##_vars_##suffix(ncid, varid, start, count, stride, first)    \
                          : nc_##verb##_varm_##suffix(ncid, varid, start, count, stride,           \
                                                      part->map, first))
#define CASE(type, suffix)                                                                         \
    case type:                                                                                     \
        return action->verb == PUT ? CALL(put, suffix) : CALL(get, suffix)

int call(int ncid, const struct action *action, const struct part *part, void *buffer)
{
    int varid = action->var;
    const size_t *start = part->slab.start, *count = part->slab.count;
    const ptrdiff_t *stride = part->slab.stride;
    void *first = (char *)buffer + part->origin * size_of_atomic(part->type);
    switch (part->type) {
        CASE(NC_BYTE, schar);
        CASE(NC_CHAR, text);
        CASE(NC_SHORT, short);
        CASE(NC_INT, int);
        CASE(NC_FLOAT, float);
        CASE(NC_DOUBLE, double);
        CASE(NC_UBYTE, uchar);
        CASE(NC_USHORT, ushort);
        CASE(NC_UINT, uint);
        CASE(NC_INT64, longlong);
        CASE(NC_UINT64, ulonglong);
    }
    FAIL("there is no call for type %d", part->type);
}
