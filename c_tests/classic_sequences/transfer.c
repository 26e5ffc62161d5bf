/* Chooses puts and gets: valid ones of every size, and wrong ones. */
#include "known.h"

static const struct api *choose_api(const struct file *file, const struct var *var)
{
    /* For want of a fill value, stock would store uninitialized bytes for those out of range. */
    if (file->has_wrong_fill_value)
        return UNTYPED_API;
    if (percent(file->dwells_on_limits ? 5 : 20))
        return UNTYPED_API;
    bool convert = percent(var->type == NC_CHAR ? 8 : file->dwells_on_limits ? 85 : 50);
    for (;;) {
        const struct api *api = &apis[between(1, api_count - 1)];
        if (convert ? api->type != NC_CHAR || percent(20) : api->type == var->type)
            return api;
    }
}

static bool may_grow(const struct file *file, const struct call *call)
{
    return call->put && file->writable && file->may_add_records;
}

/* The indices [*first, *end) of a dimension that one call may address. */
static void choose_window(const struct dim *dim, bool growing, size_t *first, size_t *end)
{
    size_t reach = growing ? dim->limit : dim->length;
    /* Mostly the records grow a little at a time, so that many calls add some. */
    if (growing && dim->window_count == 1 && percent(90)) {
        size_t near = dim->length + 1 + dim->limit / 8;
        reach = near < reach ? near : reach;
    }
    *first = dim->window_starts[below(dim->window_count)];
    if (*first >= reach)
        *first = 0;
    *end = *first + dim->window_length < reach ? *first + dim->window_length : reach;
}

enum style { WHOLE, ONE_ROW, SOME_ROWS, NEARLY_WHOLE, ANY_BOX, FEW_VALUES };

static void choose_range(struct call *call, int d, size_t first, size_t limit, enum style style)
{
    size_t start = between(first, limit - 1);
    size_t end = between(start + 1, limit);
    if (style == WHOLE || (d > 0 && (style == ONE_ROW || style == SOME_ROWS))) {
        start = first;
        end = limit;
    } else if (style == ONE_ROW) {
        end = start + 1;
    } else if (style == NEARLY_WHOLE && limit - first > 2) {
        start = first + below(2);
        end = limit - below(2);
    } else if (style == FEW_VALUES && end > start + 3) {
        end = start + between(1, 3);
    }
    bool strided = call->form >= VARS && !call->null_stride && percent(50);
    size_t step = strided ? ONE_OF(size_t, 2, 2, 2, 3, 5, 17, 3001) : 1;
    call->start[d] = start;
    call->stride[d] = step;
    call->count[d] = call->form == VAR1 ? 1 : (end - start - 1) / step + 1;
}

static bool has_windows(const struct var *var)
{
    return var->rank > 0 && var->dims[0]->window_count > 1;
}

bool choose_slab(const struct file *file, const struct var *var, struct call *call)
{
    if (call->form == VAR && has_windows(var))
        call->form = VARA;
    enum style style = between(WHOLE, FEW_VALUES);
    for (int d = 0; d < var->rank; d++) {
        size_t first, end;
        choose_window(var->dims[d], var->dims[d]->unlimited && may_grow(file, call), &first, &end);
        call->stride[d] = 1;
        if (call->form == VAR)
            call->count[d] = var->dims[d]->length;
        else if (end == 0)
            return false;
        else
            choose_range(call, d, first, end, style);
    }
    /* libnetcdf moves these one value at a time, and in netCDF-4 that is very slow. */
    size_t most = call->form == VARM && compressing() ? 600 : percent(80) ? 20000 : 200000;
    while (call->form >= VARS && value_count(var, call) > most) {
        size_t *count = &call->count[below(var->rank)];
        *count = (*count + 1) / 2;
    }
    return true;
}

/* A null count means the whole shape, which is an error unless the start is zero. */
static void omit_count(const struct var *var, struct call *call)
{
    call->null_count = true;
    bool from_zero = percent(80);
    for (int d = 0; d < var->rank; d++) {
        call->count[d] = var->dims[d]->length;
        call->stride[d] = 1;
        if (from_zero || d == 0)
            call->start[d] = 0;
    }
}

static void make_empty(const struct file *file, const struct var *var, struct call *call, int d)
{
    const struct dim *dim = var->dims[d];
    call->count[d] = 0;
    if (percent(50))
        call->start[d] = dim->length + below(2);
    if (!call->put || !is_record_var(var))
        return;
    /* Even an empty put adds records. */
    size_t most = may_grow(file, call) ? var->dims[0]->limit : var->dims[0]->length;
    if (call->start[0] + call->count[0] > most) {
        call->start[0] = most;
        call->count[0] = 0;
    }
}

/* Makes one argument wrong, null or empty. */
static void spoil(const struct file *file, const struct var *var, struct call *call)
{
    if (var->rank == 0 || call->form == VAR || percent(6)) {
        call->bad_varid = true;
        return;
    }
    int d = below(var->rank);
    size_t length = var->dims[d]->length;
    bool is_bounded = !(call->put && var->dims[d]->unlimited);
    bool is_near_end = length - call->start[d] <= var->dims[d]->window_length;
    bool has_stride = call->form >= VARS && !call->null_stride;
    bool may_stop_half_way = call->stride[d] > 1;
    enum {
        START, ABSURD_START, NULL_START, COUNT, ABSURD_COUNT, NULL_COUNT, STRIDE, ABSURD_STRIDE,
        EMPTY
    };
    int fault = call->form == VAR1 ? between(START, NULL_START) : between(START, EMPTY + 2);
    bool is_absurd = fault == ABSURD_START || fault == ABSURD_COUNT || fault == ABSURD_STRIDE;
    if (is_absurd && differs(STATUS_OF_ABSURD_INDEX))
        return;
    if (fault == START && is_bounded)
        call->start[d] = length + below(3);
    else if (fault == ABSURD_START && call->form <= VARA)
        call->start[d] = -1;
    else if (fault == NULL_START)
        call->null_start = true;
    else if (fault == COUNT && is_bounded && is_near_end &&
             !(may_stop_half_way && differs(STRIDE_PAST_THE_END)))
        call->count[d] = (length - call->start[d] - 1) / call->stride[d] + 2;
    else if (fault == ABSURD_COUNT && call->form == VARA && !var->dims[var->rank - 1]->unlimited)
        call->absurd_count = true;
    else if (fault == NULL_COUNT && !has_windows(var) && !(call->form == VARM && compressing()))
        omit_count(var, call);
    else if ((fault == STRIDE || fault == ABSURD_STRIDE) && has_stride)
        call->stride[d] = is_absurd ? (ptrdiff_t)1 << 31 : ONE_OF(ptrdiff_t, 0, -1);
    else if (fault >= EMPTY)
        make_empty(file, var, call, d);
}

void random_transfer(struct file *file, struct var *var, bool put)
{
    struct call call = {.put = put && (file->writable || !differs(PUT_TO_READ_ONLY_FILE))};
    call.form = ONE_OF(enum form, VAR, VAR1, VARA, VARA, VARA, VARA, VARS, VARS, VARM, VARM);
    call.api = choose_api(file, var);
    call.null_stride = percent(15);
    call.null_imap = percent(10);
    if (!choose_slab(file, var, &call))
        return;
    if (percent(12))
        spoil(file, var, &call);
    perform(file, var, &call);
}

/* One value a call along one dimension, as a time series is written or read. */
void single_values(struct file *file, struct var *var)
{
    struct call call = {.put = file->writable && percent(70)};
    call.form = percent(70) ? VAR1 : VARA;
    call.api = choose_api(file, var);
    if (var->rank == 0 || !choose_slab(file, var, &call))
        return;
    for (int d = 0; d < var->rank; d++)
        call.count[d] = 1;
    int d = percent(50) ? 0 : below(var->rank);
    size_t end = may_grow(file, &call) ? var->dims[d]->limit : var->dims[d]->length;
    for (int n = between(3, 20); n > 0 && call.start[d] < end; n--, call.start[d]++)
        perform(file, var, &call);
}

/* What a model does: the next record of most variables, whole, in any order. */
void write_frame(struct file *file)
{
    const struct dim *time = &file->dims[0];
    if (!time->unlimited || !file->writable || time->length == time->limit)
        return;
    size_t record = time->length;
    int first = below(file->var_count);
    for (int i = 0; i < file->var_count; i++) {
        struct var *var = &file->vars[(first + i) % file->var_count];
        if (!is_record_var(var) || percent(15))
            continue;
        struct call call = {.put = true, .form = VARA, .start = {record}};
        call.api = choose_api(file, var);
        for (int d = 0; d < var->rank; d++) {
            call.count[d] = d == 0 ? 1 : var->dims[d]->length;
            call.stride[d] = 1;
        }
        perform(file, var, &call);
    }
}

void inquire_records(struct file *file)
{
    size_t length = 0;
    OK(nc_inq_dimlen(file->ncid, 0, &length));
    trace("%s%d: d0 has length %zu\n", file->handle, file->number, length);
    same_values(&length, 1, sizeof length);
    if (file->dims[0].unlimited)
        set_record_count(file, length);
}
