/* The life of one file: create or open, then transfers mixed with all else that a program does. */
#include "sequence.h"

static int storage_mode(const struct file *file)
{
    return file->diskless ? NC_DISKLESS | NC_PERSIST : 0;
}

/* Leaves define mode, or lets the next call do it, and gives each variable from `first` on a
 * defined content if it would otherwise show whatever was in the file. */
static void finish_definitions(struct file *file, int first)
{
    if (!is_enhanced(file) && percent(10))
        random_transfer(file, &file->vars[0], percent(50));
    if (!is_enhanced(file) || percent(50))
        end_definitions(file);
    for (struct var *var = &file->vars[first]; var < &file->vars[file->var_count]; var++)
        if (var->unfilled && !var->chunk[0])
            write_whole(file, var);
}

static void close_reader(struct file *file)
{
    if (file->reader >= 0)
        OK(TRACED(nc_close(file->reader), "nc_close(reader)"));
    file->reader = -1;
}

static void toggle_reader(struct file *file)
{
    if (file->reader >= 0 || !is_netcdf4(file) || file->diskless) {
        close_reader(file);
        return;
    }
    end_definitions(file);
    /* The file keeps its first driver whatever the flag. */
    bool flagged = percent(50);
    OK(TRACED(nc_open(file->path, flagged ? file->flag : 0, &file->reader),
              "reader = nc_open(%s)", flagged ? "flagged" : "not flagged"));
}

static void close_file(struct file *file)
{
    /* In the end stock reads each variable whole, to compare the files. */
    if (file->writable && stock_has_no_fill_for_user_types())
        for (struct var *var = file->vars; var < &file->vars[file->var_count]; var++)
            if (var->type > NC_MAX_ATOMIC_TYPE && !var->has_fill_value)
                write_last_value(file, var);
    if (percent(50))
        close_reader(file);
    OK(TRACED(nc_close(file->ncid), "nc_close"));
    close_reader(file);
}

static void reopen(struct file *file)
{
    close_file(file);
    file->writable = percent(80);
    file->defining = false;
    /* An open forgets the file's fill mode, so later variables are filled. */
    file->no_fill = false;
    int mode = file->writable ? NC_WRITE | storage_mode(file) : storage_mode(file) & NC_DISKLESS;
    OK(TRACED(nc_open(file->path, mode | file->flag, &file->ncid), "nc_open(0x%x)", mode));
    for (struct var *var = file->vars; var < &file->vars[file->var_count]; var++) {
        var->reopened = true;
        /* A dataset that stock replaced now comes last in its group. */
        OK(nc_inq_varid(group_id(file->ncid, var->group), var->name, &var->id));
    }
}

/* A get, unlike nc_enddef, ends define mode and still lets the fill value change. */
static void fill_after_a_get(struct file *file)
{
    int index = file->var_count;
    struct var *var = &file->vars[index];
    define_quantized_variable(file);
    if (var->unfilled) {
        finish_definitions(file, index);
        return;
    }
    random_transfer(file, var, false);
    define_fill_value(file, var);
    for (int n = between(1, 3); n > 0; n--)
        random_transfer(file, var, true);
}

static void redefine(struct file *file, struct var *var)
{
    if (!file->writable || file->foreign)
        return;
    close_reader(file);
    if (!is_enhanced(file) || percent(50))
        TRACED(nc_redef(file->ncid), "nc_redef");
    file->defining = true;

    int ncid = group_id(file->ncid, var->group);
    int first = file->var_count;
    ptrdiff_t index = var - file->vars;
    int action = below(10);
    if (action < 2 && file->var_count < MAX_VARS && is_enhanced(file)) {
        fill_after_a_get(file);
        return;
    }
    if (action < 5 && file->var_count < MAX_VARS) {
        define_variable(file);
    } else if (action < 8 && !var->unfilled && !var->is_coordinate) {
        /* Too late once the variable was written. Until then it makes stock replace the dataset. */
        define_fill_value(file, var);
    } else {
        int value = below(1000);
        TRACED(nc_put_att_int(ncid, var->id, "note", NC_INT, 1, &value), "nc_put_att(v%td, note)",
               index);
    }
    finish_definitions(file, first);
}

static void resize_cache(struct file *file, struct var *var)
{
    /* Never smaller than a chunk: HDF5 would then leave the rest of an unfilled one undefined. */
    size_t size = between(16, 64) << 20;
    int ncid = group_id(file->ncid, var->group);
    float preemption = below(5) / 4.0f;
    TRACED(nc_set_var_chunk_cache(ncid, var->id, size, 521, preemption),
           "nc_set_var_chunk_cache(v%td, %zu, %g)", var - file->vars, size, preemption);
    nc_get_var_chunk_cache(ncid, var->id, NULL, NULL, &preemption);
    same_values(&preemption, 1, sizeof preemption);
}

static void create(struct file *file)
{
    static const int classic_formats[] = {0, NC_64BIT_OFFSET, NC_64BIT_DATA};
    int kind = below(100);
    file->format = kind < 10   ? classic_formats[below(LENGTH(classic_formats))]
                   : kind < 22 ? NC_NETCDF4 | NC_CLASSIC_MODEL
                               : NC_NETCDF4;
    file->diskless = percent(6);
    file->reader = -1;
    file->writable = true;
    file->defining = true;
    int mode = file->format | storage_mode(file);
    OK(TRACED(nc_create(file->path, mode | (is_netcdf4(file) ? file->flag : 0), &file->ncid),
              "nc_create(0x%x)", mode));
    define_file(file);
    finish_definitions(file, 0);
}

static void open_foreign(struct file *file)
{
    file->format = NC_NETCDF4;
    file->reader = -1;
    file->writable = percent(85);
    int mode = file->writable ? NC_WRITE : NC_NOWRITE;
    OK(TRACED(nc_open(file->path, mode | file->flag, &file->ncid), "nc_open(0x%x)", mode));
    discover_file(file);
}

void play(struct file *file)
{
    if (file->foreign)
        open_foreign(file);
    else
        create(file);
    struct var *var = &file->vars[0];
    for (int steps = between(30, 90); steps > 0; steps--) {
        if (percent(40))
            var = &file->vars[below(file->var_count)];
        int action = below(100);
        if (action < 42)
            random_transfer(file, var, file->writable || percent(15));
        else if (action < 72)
            random_transfer(file, var, false);
        else if (action < 77)
            single_values(file, var);
        else if (action < 82)
            inquire_length(file, &file->dims[percent(50) ? 0 : below(file->dim_count)]);
        else if (action < 86)
            TRACED(nc_sync(file->ncid), "nc_sync");
        else if (action < 92)
            redefine(file, var);
        else if (action < 95)
            reopen(file);
        else if (action < 98)
            toggle_reader(file);
        else
            resize_cache(file, var);
    }
    close_file(file);
}
