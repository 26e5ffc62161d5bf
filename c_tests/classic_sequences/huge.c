/* Files with offsets past 4 GiB. They are written with NC_NOFILL, and only in a few windows, so
 * they are sparse and quick. */
#include "sequence.h"

#define GIB ((size_t)1 << 30)

/* Puts windows at both ends of a dimension, and where its rows pass 2 and 4 GiB. */
static void place_windows(struct dim *dim, size_t begin, size_t row_bytes)
{
    dim->window_count = 1;
    for (size_t boundary = 2 * GIB; boundary <= 4 * GIB; boundary *= 2) {
        size_t row = (boundary - begin) / row_bytes;
        if (boundary > begin && row + dim->window_length < dim->limit)
            dim->window_starts[dim->window_count++] = row - dim->window_length / 2;
    }
    dim->window_starts[dim->window_count++] = dim->limit - dim->window_length;
}

/* Defines a fixed variable of nearly `bytes`, which starts at about `begin`. */
static void define_huge_variable(struct file *file, struct dim *row, size_t begin, size_t bytes)
{
    nc_type type = random_type(file);
    size_t row_bytes = row->length * size_of_atomic(type);
    struct dim *rows = define_dimension(file, bytes / row_bytes);
    rows->window_length = file->largest_var / row_bytes + 2;
    place_windows(rows, begin, row_bytes);
    define_shaped_variable(file, type, 2, (struct dim *[]){rows, row});
}

static void define_huge_variables(struct file *file, struct dim *row)
{
    /* CDF-1 allows such a variable only at the end of the file, and CDF-2 none over 4 GiB. */
    if (file->format == NC_64BIT_OFFSET) {
        define_huge_variable(file, row, 0, 3 * GIB);
        define_huge_variable(file, row, 3 * GIB, 2 * GIB);
    } else {
        define_huge_variable(file, row, 0, 5 * GIB);
    }
    for (int n = file->format ? between(1, 3) : 0; n > 0; n--)
        define_variable(file, percent(60));
}

static void define_many_records(struct file *file, struct dim *row)
{
    struct dim *time = &file->dims[0];
    time->window_length = between(4, 24);
    define_shaped_variable(file, random_type(file), 2, (struct dim *[]){time, row});
    for (int n = below(4); n > 0; n--)
        define_variable(file, percent(75));

    size_t fixed_bytes = 0;
    for (const struct var *var = file->vars; var < &file->vars[file->var_count]; var++)
        if (!is_record_var(var) && var->rank > 0)
            fixed_bytes += var->dims[0]->length * row_length(var) * var->size;
    time->limit = 5 * GIB / record_size(file);
    place_windows(time, fixed_bytes, record_size(file));
}

void define_huge_file(struct file *file)
{
    struct dim *row = define_dimension(file, between(5000, 30000));
    if (file->dims[0].unlimited && percent(50))
        define_many_records(file, row);
    else
        define_huge_variables(file, row);
    /* A variable's own fill mode would have nc_enddef write all of it. */
    set_fill_mode(file, true);
}
