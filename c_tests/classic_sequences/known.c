/* Keeps track of which values are known. */
#include "known.h"

#include <sys/mman.h>

static size_t current_values(const struct var *var)
{
    return var->rank ? var->dims[0]->length * row_length(var) : 1;
}

static void note_new_values(struct file *file, struct var *var, size_t first, size_t end,
                            bool filled)
{
    file->has_unfilled_bytes |= !filled;
    var->has_unknown |= !filled && first < end;
    /* A huge file's flags are gigabytes of untouched pages, and false already. */
    if (!file->is_huge)
        memset(var->known + first, filled, end - first);
}

void start_tracking(struct file *file, struct var *var)
{
    size_t most = var->rank ? var->dims[0]->limit * row_length(var) : 1;
    var->known = mmap(NULL, most, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    CHECK(var->known != MAP_FAILED);
    note_new_values(file, var, 0, current_values(var), !var->no_fill);
}

void set_record_count(struct file *file, size_t records)
{
    size_t before = file->dims[0].length;
    CHECK(records <= file->dims[0].limit);
    file->dims[0].length = records;
    /* A new record follows the file's mode, and not the variable's. */
    for (struct var *var = file->vars; var < &file->vars[file->stored_vars]; var++)
        if (is_record_var(var) && records > before)
            note_new_values(file, var, before * row_length(var), records * row_length(var),
                            !file->no_fill);
}

void note_put(struct var *var, const struct call *call, const void *values)
{
    nc_type type = call->api->type == NC_NAT ? var->type : call->api->type;
    bool may_lose_values = type != var->type && differs(VALUES_OUT_OF_RANGE);
    if (!var->has_unknown && !may_lose_values)
        return;
    ptrdiff_t size = size_of_atomic(type);
    size_t count = value_count(var, call);
    for (struct cursor at = first_value(var, call); at.done < count; next_value(var, call, &at)) {
        const char *value = (const char *)values + at.in_memory * size;
        bool known = !may_lose_values || fits(value, type, var->type);
        var->known[at.in_variable] = known;
        var->has_unknown |= !known;
    }
}

void note_copy(const struct var *from, struct var *to)
{
    memcpy(to->known, from->known, current_values(from));
    to->has_unknown |= from->has_unknown;
}

bool blank_unknown(const struct var *var, const struct call *call, void *values, size_t size)
{
    if (!var->has_unknown && !call->unsure_values)
        return false;
    bool found = false;
    size_t count = value_count(var, call);
    for (struct cursor at = first_value(var, call); at.done < count; next_value(var, call, &at)) {
        bool unsure = at.done < call->unsure_values || count - at.done <= call->unsure_values;
        if (unsure || !var->known[at.in_variable]) {
            memset((char *)values + at.in_memory * (ptrdiff_t)size, 0, size);
            found = true;
        }
    }
    return found;
}

void blank_out_of_range(const struct file *file, const struct var *var, const struct call *call,
                        void *values)
{
    size_t count = value_count(var, call);
    ptrdiff_t size = size_of_atomic(call->api->type);
    char *stored = malloc(count * var->size);
    int varid = varid_of(file, var);
    OK(nc_get_vars(file->ncid, varid, call->start, call->count, call->stride, stored));
    for (struct cursor at = first_value(var, call); at.done < count; next_value(var, call, &at))
        if (!fits(stored + at.done * var->size, var->type, call->api->type))
            memset((char *)values + at.in_memory * size, 0, size);
    free(stored);
}
