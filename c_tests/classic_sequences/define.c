/* Dimensions, variables and their fill. */
#include "known.h"

static struct dim *add_dimension(struct file *file, const char *name, struct dim dim)
{
    int dimid;
    size_t length = dim.unlimited ? NC_UNLIMITED : dim.length;
    OK(TRACED(file, nc_def_dim(file->ncid, name, length, &dimid), "d%d = nc_def_dim(%s, %zu)",
              file->dim_count, name, length));
    CHECK_EQ(dimid, file->dim_count++);
    file->dims[dimid] = dim;
    return &file->dims[dimid];
}

/* A length of NC_UNLIMITED gives the record dimension. */
struct dim *define_dimension(struct file *file, size_t length)
{
    size_t limit = length ? length : ONE_OF(size_t, 3, 6, 6, 12, 12, 40, 300, 9000);
    struct dim dim = {.unlimited = length == NC_UNLIMITED, .length = length, .limit = limit,
                      .window_length = limit, .window_count = 1};
    return add_dimension(file, new_name(), dim);
}

void define_dimensions(struct file *file)
{
    /* Odd lengths give padding, and powers of two give values that end with a block or page. */
    define_dimension(file, between(1, 3));
    define_dimension(file, between(3, 9));
    define_dimension(file, between(10, 40));
    define_dimension(file, between(41, 130));
    define_dimension(file, percent(25) ? 256 : between(131, 700));
    define_dimension(file, percent(25) ? 4096 : between(1000, 9000));
    define_dimension(file, between(9000, 70000));
}

void copy_dimensions(const struct file *from, struct file *to)
{
    for (int dimid = 0; dimid < from->dim_count; dimid++) {
        char name[NC_MAX_NAME + 1];
        OK(nc_inq_dimname(from->ncid, dimid, name));
        struct dim dim = from->dims[dimid];
        dim.length = dim.unlimited ? 0 : dim.length;
        add_dimension(to, name, dim);
    }
}

size_t record_size(const struct file *file)
{
    size_t size = 0, only_size = 0;
    for (const struct var *var = file->vars; var < &file->vars[file->var_count]; var++) {
        if (!is_record_var(var))
            continue;
        size_t bytes = row_length(var) * var->size;
        only_size = size == 0 ? bytes : 0;
        size += padded(bytes);
    }
    /* A file's only record variable has no padding. */
    return only_size ? only_size : size;
}

nc_type random_type(const struct file *file)
{
    if (percent(25))
        return NC_FLOAT;
    return between(NC_BYTE, file->format == NC_64BIT_DATA ? NC_UINT64 : NC_DOUBLE);
}

static bool has_fill_value(const struct file *file, const struct var *var)
{
    return nc_inq_att(file->ncid, varid_of(file, var), "_FillValue", NULL, NULL) == NC_NOERR;
}

void change_fill_value(struct file *file, struct var *var, bool defining)
{
    int ncid = file->ncid;
    int varid = varid_of(file, var);
    if (file->will_abort && varid < file->stored_vars && differs(ABORT_KEEPS_NEW_FILL_VALUE))
        return;
    uint64_t value;
    random_values(&value, 1, var->type, var->size, false);
    int choice = below(100);
    if (choice < 55 || !defining) {
        if (defining || has_fill_value(file, var))
            TRACED(file, nc_put_att(ncid, varid, "_FillValue", var->type, 1, &value),
                   "nc_put_att(v%d, _FillValue)", varid);
    } else if (choice < 85) {
        /* Only a file that is allowed NC_NOFILL gets it, so that many files are wholly filled. */
        bool no_fill = file->has_unfilled_bytes && percent(40);
        const void *fill = percent(70) ? &value : NULL;
        OK(TRACED(file, nc_def_var_fill(ncid, varid, no_fill, fill), "nc_def_var_fill(v%d, %d, %s)",
                  varid, no_fill, fill ? "value" : "NULL"));
        var->no_fill = no_fill;
    } else {
        TRACED(file, nc_del_att(ncid, varid, "_FillValue"), "nc_del_att(v%d, _FillValue)", varid);
    }
}

static struct var *add_variable(struct file *file, nc_type type, int rank, struct dim *const dims[])
{
    struct var *var = &file->vars[file->var_count++];
    *var = (struct var){.type = type, .size = size_of_atomic(type), .rank = rank,
                        .no_fill = file->no_fill};
    memcpy(var->dims, dims, rank * sizeof *dims);
    return var;
}

void define_shaped_variable(struct file *file, nc_type type, int rank, struct dim *const dims[])
{
    int dimids[MAX_RANK], varid;
    ptrdiff_t shown[MAX_RANK];
    for (int d = 0; d < rank; d++)
        shown[d] = dimids[d] = dims[d] - file->dims;
    char name[NC_MAX_NAME + 1];
    bool is_coordinate = rank == 1 && percent(40) &&
                         !(file->will_abort && differs(ABORT_KEEPS_NEW_COORDINATE)) &&
                         nc_inq_dimname(file->ncid, dimids[0], name) == NC_NOERR &&
                         nc_inq_varid(file->ncid, name, &varid) == NC_ENOTVAR;
    if (!is_coordinate)
        strcpy(name, new_name());
    OK(TRACED(file, nc_def_var(file->ncid, name, type, rank, dimids, &varid),
              "v%d = nc_def_var(%s, type %d, dims %s)", file->var_count, name, type,
              list(shown, rank)));
    CHECK_EQ(varid, file->var_count);
    struct var *var = add_variable(file, type, rank, dims);
    while (percent(35))
        change_fill_value(file, var, true);
}

void define_variable(struct file *file, bool with_records)
{
    nc_type type = random_type(file);
    int first_fixed = file->dims[0].unlimited;
    with_records &= file->dims[0].unlimited;
    /* Of several shapes that fit, the largest is taken. */
    struct dim *best[MAX_RANK] = {&file->dims[0]};
    int best_rank = with_records;
    size_t best_size = 0;
    for (int tries = ONE_OF(int, 0, 1, 3, 12, 40, 40); tries > 0; tries--) {
        struct dim *dims[MAX_RANK];
        int rank = between(1, MAX_RANK);
        double size = size_of_atomic(type);
        for (int d = 0; d < rank; d++) {
            size_t fixed = between(first_fixed, file->dim_count - 1);
            dims[d] = &file->dims[d == 0 && with_records ? 0 : fixed];
            size *= dims[d]->unlimited ? dims[d]->window_length : dims[d]->length;
        }
        if (size <= file->largest_var && size > best_size) {
            memcpy(best, dims, sizeof best);
            best_rank = rank;
            best_size = size;
        }
    }
    define_shaped_variable(file, type, best_rank, best);
}

void set_fill_mode(struct file *file, bool no_fill)
{
    int old_mode = -1;
    int status = TRACED(file, nc_set_fill(file->ncid, no_fill ? NC_NOFILL : NC_FILL, &old_mode),
                        "nc_set_fill(%s)", no_fill ? "NC_NOFILL" : "NC_FILL");
    same_values(&old_mode, 1, sizeof old_mode);
    if (status != NC_NOERR)
        return;
    file->no_fill = no_fill;
    file->has_unfilled_bytes |= no_fill;
    for (struct var *var = file->vars; var < &file->vars[file->var_count]; var++)
        var->no_fill = no_fill;
}

void start_definitions(struct file *file)
{
    if (differs(READER_KEEPS_ITS_HEADER))
        close_reader(file);
    OK(TRACED(file, nc_redef(file->ncid), "nc_redef"));
}

void note_definitions_ended(struct file *file)
{
    while (file->stored_vars < file->var_count)
        start_tracking(file, &file->vars[file->stored_vars++]);
    file->stored_dims = file->dim_count;
}

void end_definitions(struct file *file)
{
    if (percent(65)) {
        OK(TRACED(file, nc_enddef(file->ncid), "nc_enddef"));
    } else {
        /* A new alignment can make stock move the records backwards, and fail. */
        bool aligns = file->stored_vars == 0;
        size_t header_room = ONE_OF(size_t, 0, 100, 2000, 20000);
        size_t fixed_align = aligns ? ONE_OF(size_t, 4, 4, 12, 512, 4096) : 4;
        size_t fixed_room = ONE_OF(size_t, 0, 0, 52, 10000);
        size_t record_align = aligns ? ONE_OF(size_t, 4, 4, 20, 4096) : 4;
        OK(TRACED(file, nc__enddef(file->ncid, header_room, fixed_align, fixed_room, record_align),
                  "nc__enddef(%zu, %zu, %zu, %zu)", header_room, fixed_align, fixed_room,
                  record_align));
    }
    note_definitions_ended(file);
}

void copy_variable(struct file *from, struct file *to)
{
    const struct var *var = random_var(from);
    int varid = varid_of(from, var);
    /* nc_copy_var makes a call for each index of the first dimension. */
    if (!to->writable || to->var_count == MAX_VARS || (var->rank && var->dims[0]->length > 700))
        return;
    /* The extra types of CDF-5 are refused, and so are attributes of them, but half way. */
    if (from->format == NC_64BIT_DATA && to->format != NC_64BIT_DATA)
        return;
    if (differs(READER_KEEPS_ITS_HEADER))
        close_reader(to);
    int status = TRACED(from, nc_copy_var(from->ncid, varid, to->ncid),
                        "nc_copy_var(v%d, to file%d as v%d)", varid, to->number, to->var_count);
    if (status == NC_ENAMEINUSE)
        end_definitions(to);
    if (status == NC_ENAMEINUSE || status == NC_EBADDIM)
        return;
    OK(status);

    int dimids[MAX_RANK];
    struct dim *dims[MAX_RANK];
    OK(nc_inq_vardimid(to->ncid, to->var_count, dimids));
    for (int d = 0; d < var->rank; d++)
        dims[d] = &to->dims[dimids[d]];
    struct var *copy = add_variable(to, var->type, var->rank, dims);
    note_definitions_ended(to);
    inquire_records(to);
    note_copy(var, copy);
}
