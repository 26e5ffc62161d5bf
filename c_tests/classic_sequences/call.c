/* Makes a put or get, and compares what it did with stock. */
#include "known.h"

/* Above two of libnetcdf's blocks, or above these, ncgds moves the values itself. */
/* As in src/dispatch/routes/classic.rs. */
enum { LARGE_BLOCK = 128 << 10, BYTES_FOR_A_CALL = 32 };

typedef void (*function)(void);
#define FAMILY(verb, suffix)                                                                       \
    {(function)nc_##verb##_var##suffix, (function)nc_##verb##_var1##suffix,                        \
     (function)nc_##verb##_vara##suffix, (function)nc_##verb##_vars##suffix,                       \
     (function)nc_##verb##_varm##suffix}
#define API(suffix, type) {#suffix, type, {FAMILY(get, suffix), FAMILY(put, suffix)}}

const struct api apis[] = {
    API(, NC_NAT),           API(_text, NC_CHAR),      API(_schar, NC_BYTE),
    API(_uchar, NC_UBYTE),   API(_ubyte, NC_UBYTE),    API(_short, NC_SHORT),
    API(_ushort, NC_USHORT), API(_int, NC_INT),        API(_uint, NC_UINT),
    API(_long, NC_INT64),    API(_longlong, NC_INT64), API(_ulonglong, NC_UINT64),
    API(_float, NC_FLOAT),   API(_double, NC_DOUBLE),
};
const size_t api_count = LENGTH(apis);

size_t value_count(const struct var *var, const struct call *call)
{
    size_t count = 1;
    for (int d = 0; d < var->rank; d++)
        count *= call->count[d];
    return count;
}

struct cursor first_value(const struct var *var, const struct call *call)
{
    struct cursor at = {0};
    for (int d = 0; d < var->rank; d++)
        at.in_variable = at.in_variable * var->dims[d]->length + call->start[d];
    return at;
}

void next_value(const struct var *var, const struct call *call, struct cursor *at)
{
    at->done++;
    size_t pitch = 1;
    for (int d = var->rank - 1; d >= 0; d--) {
        at->in_variable += call->stride[d] * pitch;
        at->in_memory += call->imap[d];
        if (++at->index[d] < call->count[d])
            return;
        at->index[d] = 0;
        at->in_variable -= call->count[d] * call->stride[d] * pitch;
        at->in_memory -= call->count[d] * call->imap[d];
        pitch *= var->dims[d]->length;
    }
}

/* Lays the values out in memory. For varm that is in any order of dimensions, with gaps, reversals
 * and steps of zero. Returns how many values it spans, and in `origin` the place of the first. */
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
        if (mapped && percent(8))
            step = 0;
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
    static const char *const form_names[FORMS] = {"var", "var1", "vara", "vars", "varm"};
    size_t count[MAX_RANK];
    memcpy(count, call->count, sizeof count);
    if (call->absurd_count)
        count[var->rank - 1] = (size_t)1 << 40;
    typedef const void *array;
    const array a[] = {call->null_start ? NULL : call->start, call->null_count ? NULL : count,
                       call->null_stride ? NULL : call->stride,
                       call->null_imap ? NULL : call->imap};
    int ncid = file->ncid;
    int varid = call->bad_varid ? 99 : varid_of(file, var);
    trace("%s%d: nc_%s_%s%s(v%d", file->handle, file->number, call->put ? "put" : "get",
          form_names[call->form], call->api->suffix, varid);
    for (unsigned i = 0; i < call->form; i++)
        trace(", %s", list(a[i], var->rank));
    trace(")");

    function f = call->api->functions[call->put][call->form];
    switch (call->form) {
    case VAR:
        return ((int (*)(int, int, void *))f)(ncid, varid, values);
    case VAR1:
        return ((int (*)(int, int, array, void *))f)(ncid, varid, a[0], values);
    case VARA:
        return ((int (*)(int, int, array, array, void *))f)(ncid, varid, a[0], a[1], values);
    case VARS:
        return ((int (*)(int, int, array, array, array, void *))f)(ncid, varid, a[0], a[1], a[2],
                                                                   values);
    default:
        return ((int (*)(int, int, array, array, array, array, void *))f)(ncid, varid, a[0], a[1],
                                                                          a[2], a[3], values);
    }
}

/* Whether every value that the call names is one of the variable's. */
static bool lies_inside(const struct var *var, const struct call *call)
{
    for (int d = 0; d < var->rank; d++)
        if (call->count[d] == 0 || call->stride[d] < 1 || call->start[d] >= var->dims[d]->length ||
            call->start[d] + (call->count[d] - 1) * call->stride[d] >= var->dims[d]->length)
            return false;
    return true;
}

/* How many of a call's values lie next to each other in the file, at least. */
static size_t run_length(const struct var *var, const struct call *call)
{
    size_t length = 1;
    for (int d = var->rank - 1; d >= is_record_var(var) && call->stride[d] == 1; d--) {
        length *= call->count[d];
        if (call->count[d] < var->dims[d]->length)
            break;
    }
    return length;
}

/* Whether ncgds has no reason to leave a valid call to libnetcdf, or to stage it. */
static bool is_large(const struct file *file, const struct var *var, const struct call *call)
{
    if (var->rank == 0 || file->has_wrong_fill_value)
        return false;
    size_t block = file->largest_block > DEFAULT_BLOCK ? file->largest_block : DEFAULT_BLOCK;
    bool strided = false, overlapping = false;
    for (int d = 0; d < var->rank; d++) {
        strided |= call->stride[d] > 1 && call->count[d] > 1;
        overlapping |= call->imap[d] == 0;
    }
    /* In netCDF-4, mapped calls are left to libnetcdf. */
    if (overlapping || (call->form == VARM && compressing()))
        return false;
    /* A real at the very limit of these types is left to libnetcdf, though it is no error. */
    nc_type from = call->put ? call->api->type : var->type;
    nc_type to = call->put ? var->type : call->api->type;
    if ((from == NC_FLOAT || from == NC_DOUBLE) && to >= NC_UINT)
        return false;
    if (on_device())
        return run_length(var, call) * var->size > 2 * (block < LARGE_BLOCK ? block : LARGE_BLOCK);
    /* Short records that are no whole number of values are better served by libnetcdf. */
    size_t pitch = record_size(file);
    if (is_record_var(var) && call->count[0] > 1 && pitch % var->size != 0 &&
        pitch * call->stride[0] < 2 * file->largest_block)
        return false;
    size_t count = value_count(var, call);
    int last = var->rank - 1;
    /* Stock moves a mapped call row by row if it can. */
    bool has_gaps = call->count[last] > 1 && (call->stride[last] > 1 || call->imap[last] != 1);
    bool one_by_one = call->form == VARM ? has_gaps : strided;
    return count * var->size > 2 * block || (one_by_one && count >= block / BYTES_FOR_A_CALL);
}

static void follow_put(struct file *file, struct var *var, const struct call *call, int status,
                       const void *values)
{
    bool succeeded = status == NC_NOERR || status == NC_ERANGE;
    if (!succeeded || value_count(var, call) == 0) {
        /* Even these can add records. */
        inquire_records(file);
        return;
    }
    /* Not asked of the library, since that could make the shim catch up with its puts. */
    size_t end = call->start[0] + (call->count[0] - 1) * call->stride[0] + 1;
    if (is_record_var(var) && end > var->dims[0]->length)
        set_record_count(file, end);
    note_put(var, call, values);
}

static nc_type random_numeric_type(void)
{
    return percent(10) ? NC_BYTE : between(NC_SHORT, NC_UINT64);
}

static void make_values(const struct file *file, const struct var *var, void *values,
                        size_t count, nc_type type)
{
    /* Most calls stay in range: one value outside sends a large call down another path. */
    random_values(values, count, type, size_of_atomic(type), percent(type == var->type ? 50 : 70));
    /* The limits of another type than the variable's are for later gets. */
    if (type != NC_CHAR && var->type != NC_CHAR && percent(file->dwells_on_limits ? 90 : 30))
        plant_limits(values, count, type, percent(60) ? var->type : random_numeric_type());
}

/* Makes one status of those that a compressed file does not tell apart as a classic one does. */
static int overlook_differences(int status, const struct var *var, const struct call *call)
{
    if (status == NC_EEDGE && call->null_count && value_count(var, call) == 0 &&
        differs(EMPTY_CALL_PAST_THE_END))
        return NC_NOERR;
    if (status == NC_EINVALCOORDS && differs(STATUS_OF_BAD_INDEX))
        return NC_EEDGE;
    if (status == NC_EINDEFINE && call->form >= VARS && value_count(var, call) == 0 &&
        differs(EMPTY_CALL_IN_DEFINE_MODE))
        return NC_NOERR;
    bool mixes_text = call->api->type != NC_NAT &&
                      (call->api->type == NC_CHAR) != (var->type == NC_CHAR);
    if (status == NC_EINDEFINE && (call->bad_varid || mixes_text) &&
        differs(BAD_CALL_IN_DEFINE_MODE))
        return call->bad_varid ? NC_ENOTVAR : NC_ECHAR;
    nc_type from = call->put ? call->api->type : var->type;
    nc_type to = call->put ? var->type : call->api->type;
    bool is_doubtful = (call->put && to == NC_DOUBLE && differs(INFINITE_FLOAT_TO_DOUBLE)) ||
                       (to == NC_UINT && differs(FLOAT_AT_LIMIT_OF_UINT));
    return status == NC_ERANGE && from == NC_FLOAT && is_doubtful ? NC_NOERR : status;
}

int perform(struct file *file, struct var *var, struct call *call)
{
    nc_type type = call->api->type == NC_NAT ? var->type : call->api->type;
    size_t size = size_of_atomic(type);
    size_t origin;
    size_t span = choose_imap(var, call, &origin);
    /* Margins misalign the values and show a stray write; without them the buffer fits exactly. */
    size_t margin = percent(50) ? between(1, 5) : 0;
    span += 2 * margin;
    size_t offset = (margin + origin) * size;

    char *host = memset(malloc(span * size), 0xa5, span * size);
    if (call->put)
        make_values(file, var, host + margin * size, span - 2 * margin, type);
    char *buffer = buffer_from(host, span * size);
    int status = invoke(file, var, call, buffer + offset);
    bool is_out_of_range = status == NC_ERANGE;
    status = overlook_differences(status, var, call);
    bool moved = status == NC_NOERR || status == NC_ERANGE;

    char *after = malloc(span * size);
    buffer_read(after, buffer, span * size);
    bool is_defined = true;
    if (call->put) {
        CHECK_BYTES(after, host, span * size);
    } else if (!call->bad_varid && (moved || call->form >= VARS)) {
        /* A strided get that fails has still read the values inside the variable. */
        if (lies_inside(var, call)) {
            is_defined = !blank_unknown(var, call, after + offset, size);
            if (moved && type != var->type && differs(VALUES_OUT_OF_RANGE))
                blank_out_of_range(file, var, call, after + offset);
        } else if (var->has_unknown && call->form >= VARS) {
            memset(after, 0, span * size);
        }
    }
    if (!is_defined && status == NC_ERANGE)
        status = NC_NOERR;
    same_status(status);
    if (call->put)
        follow_put(file, var, call, status, host + offset);
    else
        same_values(after, span, size);
    if (is_out_of_range) {
        var->was_out_of_range[call->put] = true;
    } else if (status == NC_NOERR && is_large(file, var, call)) {
        if (!var->was_out_of_range[call->put] && (is_defined || type == var->type))
            file->large_bytes[call->put] += value_count(var, call) * size;
        var->was_out_of_range[call->put] = false;
    }

    /* The buffer is the caller's again, so nothing deferred may depend on it. */
    buffer_write(buffer, memset(host, 0x3c, span * size), span * size);
    buffer_free(buffer);
    free(after);
    free(host);
    return status;
}
