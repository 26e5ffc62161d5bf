/* Random puts and gets, in every form and memory type. They steer clear of stock's own bugs, which
 * stock_bugs.c checks against the right values instead. */
#include "sequence.h"

enum form { VAR, VAR1, VARA, VARS, VARM, FORMS };
static const char *const form_names[FORMS] = {"var", "var1", "vara", "vars", "varm"};

typedef void (*function)(void);
#define FAMILY(verb, suffix)                                                                       \
    {(function)nc_##verb##_var##suffix, (function)nc_##verb##_var1##suffix,                        \
     (function)nc_##verb##_vara##suffix, (function)nc_##verb##_vars##suffix,                       \
     (function)nc_##verb##_varm##suffix}
#define API(suffix, type) {#suffix, type, {FAMILY(get, suffix), FAMILY(put, suffix)}}

static const struct api {
    const char *suffix;
    nc_type type;
    function calls[2][FORMS];
} apis[] = {
    API(, NC_NAT),          API(_text, NC_CHAR),      API(_schar, NC_BYTE),
    API(_uchar, NC_UBYTE),  API(_ubyte, NC_UBYTE),    API(_short, NC_SHORT),
    API(_ushort, NC_USHORT), API(_int, NC_INT),       API(_uint, NC_UINT),
    API(_long, NC_INT64),   API(_longlong, NC_INT64), API(_ulonglong, NC_UINT64),
    API(_float, NC_FLOAT),  API(_double, NC_DOUBLE),
};

struct call {
    bool put;
    enum form form;
    const struct api *api;
    bool through_reader;
    bool bad_varid, null_stride, null_imap;
    size_t start[MAX_RANK], count[MAX_RANK];
    ptrdiff_t stride[MAX_RANK], imap[MAX_RANK];
};

/* Stock moves these one value at a time, which is slow and stops half way at a bad index. */
static bool is_element_wise(const struct file *file, enum form form)
{
    return form == VARM || (form == VARS && !is_netcdf4(file));
}

static const struct api *choose_api(const struct var *var, bool put)
{
    /* Stock quantizes a converted read again, and converts unfilled storage from garbage. */
    bool may_convert = put || !(var->quantize || var->unfilled);
    bool convert = may_convert && percent(var->type == NC_CHAR ? 10 : 45);
    if (var->type > NC_MAX_ATOMIC_TYPE || percent(20))
        return &apis[0];
    for (;;) {
        const struct api *api = &apis[between(1, LENGTH(apis) - 1)];
        nc_type from = put ? api->type : var->type;
        nc_type to = put ? var->type : api->type;
        /* Before 4.9.3 stock turns every real from 2^63 up into 2^63. */
        if ((from == NC_FLOAT || from == NC_DOUBLE) && to == NC_UINT64 && netcdf_version() < 40903)
            continue;
#ifndef __x86_64__
        /* For a real that does not fit an integer we give what stock gives on x86-64. */
        if ((from == NC_FLOAT || from == NC_DOUBLE) && to != NC_FLOAT && to != NC_DOUBLE)
            continue;
#endif
        if (convert ? api->type != NC_CHAR || percent(20) : api->type == var->type)
            return api;
    }
}

static size_t length_of(const struct file *file, const struct dim *dim, int dimid,
                        bool through_reader)
{
    size_t length = 0;
    trace("nc_inq_dimlen(%sd%td)", through_reader ? "reader, " : "", dim - file->dims);
    int ncid = group_id(through_reader ? file->reader : file->ncid, dim->group);
    same_status(nc_inq_dimlen(ncid, dimid, &length));
    same_values(&length, 1, sizeof length);
    return length;
}

/* How far a call may reach along dimension `d`. */
static size_t reach(const struct file *file, const struct var *var, const struct call *call, int d)
{
    const struct dim *dim = var->dims[d];
    /* A put that fails on a read-only file can still change the length that stock reports. */
    if (call->put)
        return call->form == VAR || !file->writable ? dim->length : dim->limit;
    /* Stock fills in what lies past a variable's own records only in the simplest case. */
    bool simple = call->form != VARS && var->type <= NC_MAX_ATOMIC_TYPE;
    for (int other = 1; other < var->rank; other++)
        simple &= !var->dims[other]->unlimited;
    if (stock_leaves_fill_unconverted())
        simple &= call->api->type == NC_NAT || call->api->type == var->type;
    bool is_shorter = var->extent[d] < dim->length;
    return is_shorter && !simple && is_netcdf4(file) ? var->extent[d] : dim->length;
}

static void choose_range(struct call *call, int d, size_t limit, size_t chunk, int style)
{
    size_t start = below(limit);
    size_t step = call->form >= VARS && !call->null_stride && percent(50) ? between(2, 5) : 1;
    size_t end = between(start + 1, limit);
    if (style < 25 && chunk) {
        start -= start % chunk;
        end = start + chunk * between(1, 3);
    } else if (style < 50 && d == 0) {
        end = start + 1;
    } else if (style < 60) {
        start = 0;
        end = limit;
    }
    call->start[d] = start;
    call->stride[d] = step;
    call->count[d] = call->form == VAR1 ? 1 : ((end < limit ? end : limit) - start - 1) / step + 1;
}

static size_t value_count(const struct var *var, const struct call *call)
{
    size_t count = 1;
    for (int d = 0; d < var->rank; d++)
        count *= call->count[d];
    return count;
}

/* Only when the call depends on them, since asking makes the shim catch up with its puts. */
static void refresh_lengths(const struct file *file, const struct var *var, const struct call *call)
{
    if (call->put && call->form != VAR && file->writable)
        return;
    for (int d = 0; d < var->rank; d++) {
        if (!var->dims[d]->untracked)
            continue;
        /* The dimensions that libnetcdf makes up for a plain dataset change from open to open. */
        int ncid = group_id(call->through_reader ? file->reader : file->ncid, var->group);
        int varid, dimids[MAX_RANK];
        OK(nc_inq_varid(ncid, var->name, &varid));
        OK(nc_inq_vardimid(ncid, varid, dimids));
        var->dims[d]->length = length_of(file, var->dims[d], dimids[d], call->through_reader);
    }
}

/* Returns false if this form has nothing that it can safely address. */
static bool choose_slab(const struct file *file, const struct var *var, struct call *call)
{
    refresh_lengths(file, var, call);
    int style = below(100);
    for (int d = 0; d < var->rank; d++) {
        size_t limit = reach(file, var, call, d);
        call->stride[d] = 1;
        if (call->form == VAR) {
            call->count[d] = var->dims[d]->length;
            if (call->count[d] != limit)
                return false;
        } else if (limit == 0) {
            return false;
        } else {
            choose_range(call, d, limit, var->chunk[d], style);
        }
    }
    /* Stock's mapped put fails half way at a dataset's maximum size. Ours then writes nothing. */
    size_t most = var->most_records;
    if (call->put && call->form == VARM && call->start[0] < most)
        while (call->start[0] + (call->count[0] - 1) * call->stride[0] >= most)
            call->count[0]--;
    while (is_element_wise(file, call->form) && value_count(var, call) > 600) {
        size_t *count = &call->count[below(var->rank)];
        *count = (*count + 1) / 2;
    }
    return true;
}

/* Makes one argument wrong, or the call empty. */
static void spoil(const struct file *file, const struct var *var, struct call *call)
{
    if (var->rank == 0 || call->form == VAR || percent(8)) {
        call->bad_varid = true;
        return;
    }
    int d = below(var->rank);
    size_t length = var->dims[d]->length;
    bool can_grow = call->put && var->dims[d]->unlimited;
    int fault = call->form == VAR1 ? 0 : below(5);
    if (fault == 0 && !can_grow) {
        call->start[d] = length + below(3);
    } else if (fault == 1 && !can_grow && !is_element_wise(file, call->form)) {
        call->count[d] = (length - call->start[d]) / call->stride[d] + 2;
    } else if (fault == 2 && call->form >= VARS && !call->null_stride) {
        call->stride[d] = percent(50) ? 0 : -1;
    } else if (fault >= 3) {
        call->count[d] = 0;
        if (fault == 4)
            call->start[d] = length + below(2);
    }
}

/* Lays the values out in memory: in any order of dimensions for varm, with gaps and reversals.
 * Returns how many values that spans, and in `origin` the place of the first. */
static size_t choose_imap(const struct var *var, struct call *call, size_t *origin)
{
    bool mapped = call->form == VARM && !call->null_imap;
    int order[MAX_RANK];
    for (int d = 0; d < var->rank; d++) {
        int other = mapped && percent(50) ? (int)below(d + 1) : d;
        order[d] = d;
        order[d] = order[other];
        order[other] = d;
    }
    size_t span = 1;
    *origin = 0;
    for (int i = var->rank - 1; i >= 0; i--) {
        int d = order[i];
        size_t steps = call->count[d] ? call->count[d] - 1 : 0;
        size_t step = span + (mapped && percent(25) ? between(1, 3) : 0);
        bool reversed = mapped && percent(20);
        call->imap[d] = reversed ? -step : step;
        *origin += reversed ? steps * step : 0;
        span += steps * step;
    }
    return span;
}

static int invoke(const struct file *file, const struct var *var, const struct call *call,
                  void *values)
{
    int ncid = group_id(call->through_reader ? file->reader : file->ncid, var->group);
    int varid = 99;
    if (!call->bad_varid)
        OK(nc_inq_varid(ncid, var->name, &varid));
    const void *arguments[] = {call->start, call->count, call->null_stride ? NULL : call->stride,
                               call->null_imap ? NULL : call->imap};
    trace("nc_%s_%s%s(%s%s%td", call->put ? "put" : "get", form_names[call->form],
          call->api->suffix, call->through_reader ? "reader, " : "",
          call->bad_varid ? "not v" : "v", var - file->vars);
    for (unsigned i = 0; i < call->form; i++)
        trace(", %s", list(arguments[i], var->rank));
    trace(")");

    typedef const void *list;
    const list *a = arguments;
    function f = call->api->calls[call->put][call->form];
    switch (call->form) {
    case VAR:
        return ((int (*)(int, int, void *))f)(ncid, varid, values);
    case VAR1:
        return ((int (*)(int, int, list, void *))f)(ncid, varid, a[0], values);
    case VARA:
        return ((int (*)(int, int, list, list, void *))f)(ncid, varid, a[0], a[1], values);
    case VARS:
        return ((int (*)(int, int, list, list, list, void *))f)(ncid, varid, a[0], a[1], a[2],
                                                                values);
    default:
        return ((int (*)(int, int, list, list, list, list, void *))f)(ncid, varid, a[0], a[1], a[2],
                                                                      a[3], values);
    }
}

static void account(struct file *file, struct var *var, const struct call *call, size_t size)
{
    size_t count = value_count(var, call);
    file->moved[call->put] += count * size;
    bool within_extent = true;
    for (int d = 0; d < var->rank && count > 0; d++) {
        size_t end = call->start[d] + (call->count[d] - 1) * call->stride[d] + 1;
        if (call->put && end > var->extent[d])
            var->extent[d] = end;
        if (call->put && end > var->dims[d]->length && !var->dims[d]->untracked)
            var->dims[d]->length = end;
        within_extent &= end <= var->extent[d];
    }
    /* In the classic formats even an empty put adds records. */
    if (call->put && count == 0 && !is_netcdf4(file))
        OK(nc_inq_dimlen(file->ncid, var->dims[0]->id, &var->dims[0]->length));
    if (var->chunk[0] && var->type <= NC_MAX_ATOMIC_TYPE && var->carrier == PIPELINE &&
        call->form != VARM && within_extent)
        file->for_pipeline[call->put] += count * size;
}

/* Quantizing spares the variable's fill value, but not one that it had before. */
static void add_fill_values(const struct var *var, void *values, size_t count, nc_type type)
{
    if (type != NC_FLOAT && type != NC_DOUBLE)
        return;
    /* Once a variable with NC_NOFILL is reopened, stock quantizes its _FillValue and spares the
     * default one instead. */
    if (var->quantize && var->has_fill_value && var->unfilled && var->reopened) {
        avoid(values, count, type, var->fills[0]);
        avoid(values, count, type, NC_FILL_DOUBLE);
        return;
    }
    for (size_t i = 0; i < LENGTH(var->fills); i++)
        if (var->fills[i] != 0 && percent(70))
            sprinkle(values, count, type, var->fills[i]);
}

static void perform(struct file *file, struct var *var, struct call *call)
{
    nc_type type = call->api->type == NC_NAT ? var->type : call->api->type;
    size_t size = type == var->type ? var->size : size_of_atomic(type);
    size_t origin;
    size_t span = choose_imap(var, call, &origin);
    /* Margins misalign the values and show a stray write; without them the buffer fits exactly. */
    size_t margin = percent(50) ? between(1, 5) : 0;
    span += 2 * margin;

    char *host = memset(malloc(span * size), 0xa5, span * size);
    if (call->put) {
        /* Before 4.10 stock quantizes NaN and -0, and its granular mode is undefined for Inf. */
        bool tame = var->quantize == NC_QUANTIZE_GRANULARBR ||
                    (var->quantize && netcdf_version() < 41000);
        random_values(host, span, type, size, tame);
        add_fill_values(var, host, span, type);
    }
    char *buffer = buffer_from(host, span * size);
    int status = same_status(invoke(file, var, call, buffer + (margin + origin) * size));
    if (status == NC_NOERR || status == NC_ERANGE) {
        account(file, var, call, size);
        /* For a put, this shows that the caller's values were left alone. */
        buffer_read(host, buffer, span * size);
        same_values(host, span, size);
    }
    /* The buffer is the caller's again, so nothing deferred may depend on it. */
    buffer_write(buffer, memset(host, 0x3c, span * size), span * size);
    buffer_free(buffer);
    free(host);
}

static bool may_write(const struct var *var)
{
    /* Before 4.10 stock stores such writes with their bytes swapped. */
    return !(var->big_endian && var->reopened && netcdf_version() < 41000);
}

void random_transfer(struct file *file, struct var *var, bool put)
{
    static const enum form forms[] = {VAR, VAR1, VARA, VARA, VARA, VARA, VARS, VARS, VARM};
    struct call call = {.put = put && may_write(var)};
    call.form = forms[below(LENGTH(forms))];
    call.api = choose_api(var, call.put);
    call.through_reader = file->reader >= 0 && !call.put && percent(60);
    call.null_stride = percent(15);
    call.null_imap = percent(10);
    if (!choose_slab(file, var, &call))
        return;
    if (percent(10))
        spoil(file, var, &call);
    perform(file, var, &call);
}

void write_whole(struct file *file, struct var *var)
{
    struct call call = {.put = true, .form = VAR, .api = &apis[0]};
    CHECK(choose_slab(file, var, &call));
    perform(file, var, &call);
}

/* Makes the variable as long as its dimensions, if it is shorter. */
void write_last_value(struct file *file, struct var *var)
{
    struct call call = {.put = true, .form = VAR, .api = &apis[0]};
    refresh_lengths(file, var, &call);
    call.form = VAR1;
    bool is_shorter = false;
    for (int d = 0; d < var->rank; d++) {
        size_t length = var->dims[d]->length;
        if (length == 0)
            return;
        is_shorter |= var->extent[d] < length;
        call.start[d] = length - 1;
        call.count[d] = call.stride[d] = 1;
    }
    if (is_shorter)
        perform(file, var, &call);
}

void inquire_length(struct file *file, struct dim *dim)
{
    length_of(file, dim, dim->id, file->reader >= 0 && percent(40));
}

/* A time series: one value a call along one dimension, now and then looking at what is there. */
void single_values(struct file *file, struct var *var)
{
    struct call call = {.put = percent(70) && may_write(var), .form = percent(70) ? VAR1 : VARA};
    call.api = choose_api(var, call.put);
    if (var->rank == 0 || !choose_slab(file, var, &call))
        return;
    for (int d = 0; d < var->rank; d++)
        call.count[d] = 1;
    int d = percent(70) ? 0 : below(var->rank);
    if (call.put && var->dims[d]->unlimited)
        call.start[d] = var->extent[d];
    for (int n = between(5, 60); n > 0 && call.start[d] < reach(file, var, &call, d); n--) {
        perform(file, var, &call);
        call.start[d]++;
        if (percent(12))
            inquire_length(file, var->dims[d]);
        if (percent(5))
            random_transfer(file, &file->vars[below(file->var_count)], false);
    }
}
