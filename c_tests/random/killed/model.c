/* The values that a script's calls put, and where. */
#include "killed.h"

static uint32_t scramble(uint64_t bits)
{
    bits *= 0x9e3779b97f4a7c15u;
    return (bits ^ bits >> 32) * 0xbf58476d1ce4e5b9u >> 32;
}

/* Values depend on the call and the row, and the noisy ones on the column too, so bytes from
 * anywhere else are told apart. None is 0, which is what a hole in the file reads as. */
int value_put(const struct script *script, int index, size_t row, size_t x)
{
    const struct call *call = &script->calls[index];
    uint32_t bits = scramble(index + 1) + row;
    if ((int)(x % 64) < call->noisy)
        bits += scramble((uint64_t)index << 48 | row << 24 | x) >> (32 - call->noise_bits);
    return 1 + (bits & (script->variables[call->variable].type == NC_SHORT ? 0x3fff : 0x7fffff));
}

int attribute_value(int call, size_t index)
{
    return call * 10000 + index;
}

int fill_value_set(int call)
{
    return -1 - call;
}

static bool call_is(const struct call *call, enum action action, int variable)
{
    return call->action == action && call->variable == variable;
}

static double default_fill(nc_type type)
{
    switch (type) {
    case NC_SHORT:
        return NC_FILL_SHORT;
    case NC_INT:
        return NC_FILL_INT;
    case NC_STRING:
        return 0;
    default:
        return NC_FILL_DOUBLE;
    }
}

bool is_fill(const struct script *script, int variable, int calls, double value)
{
    if (value == default_fill(script->variables[variable].type))
        return true;
    if (!(value < 0 && value >= fill_value_set(calls - 1)))
        return false;
    int call = -1 - value;
    return value == fill_value_set(call) && call_is(&script->calls[call], SET_FILL, variable);
}

const char *dim_name(const struct script *script, int dimid, int calls)
{
    while (calls--)
        if (script->calls[calls].action == RENAME_DIM && script->calls[calls].dimid == dimid)
            return script->calls[calls].new_name;
    return script->first_dim_names[dimid];
}

bool slab_has(struct slab slab, size_t row, size_t x)
{
    return row - slab.start[0] < slab.count[0] && x - slab.start[1] < slab.count[1];
}

short *last_puts(const struct script *script, int variable, int calls, size_t rows)
{
    size_t width = script->variables[variable].width;
    short *last = malloc((rows * width + 1) * sizeof *last);
    for (size_t place = 0; place < rows * width; place++)
        last[place] = NONE;
    for (int call = 0; call < calls; call++) {
        if (!call_is(&script->calls[call], PUT, variable))
            continue;
        struct slab slab = script->calls[call].slab;
        for (size_t row = slab.start[0]; row < slab.start[0] + slab.count[0] && row < rows; row++)
            for (size_t x = slab.start[1]; x < slab.start[1] + slab.count[1]; x++)
                last[row * width + x] = call;
    }
    return last;
}

size_t rows_put(const struct script *script, int variable, int calls)
{
    size_t rows = 0;
    for (const struct call *call = script->calls; call < &script->calls[calls]; call++)
        if (call_is(call, PUT, variable) && call->slab.start[0] + call->slab.count[0] > rows)
            rows = call->slab.start[0] + call->slab.count[0];
    return rows;
}

int calls_synced(const struct script *script, int calls)
{
    for (; calls > 0; calls--)
        if (script->calls[calls - 1].action == SYNC || script->calls[calls - 1].action == CLOSE)
            break;
    return calls;
}
