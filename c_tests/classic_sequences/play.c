/* The life of a file: its creation, then transfers mixed with all else that a program does. */
#include "sequence.h"

#include <dlfcn.h>
#include <unistd.h>

enum { WHOLE_FILE_BLOCK = 2 << 20 };

static size_t choose_block_size(const struct file *file)
{
    if (file->buffers_whole_file)
        return WHOLE_FILE_BLOCK;
    return percent(75) ? 0 : ONE_OF(size_t, 1, 256, 1001, 4096, 20000, 1 << 16, 1 << 19);
}

/* `granted` is what the call has made of the `hint`. */
static void note_block_size(struct file *file, size_t hint, size_t granted)
{
    if (!differs(NO_BLOCK_SIZE))
        same_values(&granted, 1, sizeof granted);
    size_t block = hint < 256 ? DEFAULT_BLOCK : hint + 7;
    if (!compressing() && hint)
        block = granted;
    if (block > file->largest_block)
        file->largest_block = block;
    if (block < file->smallest_block || !file->smallest_block)
        file->smallest_block = block;
}

int open_handle(struct file *file, int mode)
{
    int ncid;
    size_t hint = choose_block_size(file), granted = hint;
    OK(TRACED(file,
              hint ? nc__open(file->path, mode, &granted, &ncid) : nc_open(file->path, mode, &ncid),
              "nc__open(0x%x, hint %zu)", mode, hint));
    note_block_size(file, hint, granted);
    return ncid;
}

static void create_handle(struct file *file)
{
    int mode = file->format;
    /* Without the shim, the second run shows what libnetcdf alone makes of the other format. */
    if (compressing() && !is_stock_run && !shim_is_loaded())
        mode = mode == NC_64BIT_DATA ? NC_NETCDF4 : NC_NETCDF4 | NC_CLASSIC_MODEL;
    size_t hint = choose_block_size(file), granted = hint;
    size_t initial_size = hint && percent(30) ? between(1, 100000) : 0;
    file->handle = "file";
    OK(TRACED(file,
              hint ? nc__create(file->path, mode, initial_size, &granted, &file->ncid)
                   : nc_create(file->path, mode, &file->ncid),
              "nc__create(0x%x, size %zu, hint %zu)", file->format, initial_size, hint));
    note_block_size(file, hint, granted);
    file->reader = -1;
    file->writable = file->may_add_records = true;
}

static void wait_for_background(void)
{
    int (*wait)(void) = (int (*)(void))dlsym(RTLD_DEFAULT, "ncgds_wait");
    if (wait && getenv("NCGDS_BACKGROUND"))
        OK(wait());
}

/* Not always, so that the next calls also meet a sync or close that is still in the background. */
static void look_at_disk(const struct file *file, bool closed, unsigned chance)
{
    if (!percent(chance) || compressing())
        return;
    wait_for_background();
    compare_bytes(file, closed);
}

void sync_file(struct file *file)
{
    OK(TRACED(file, nc_sync(file->ncid), "nc_sync"));
    if (file->writable)
        look_at_disk(file, false, getenv("NCGDS_BACKGROUND") ? 50 : 100);
}

static void close_handle(struct file *file, bool aborts)
{
    OK(TRACED(file, (aborts ? nc_abort : nc_close)(file->ncid), aborts ? "nc_abort" : "nc_close"));
    if (file->writable)
        file->was_aborted = aborts;
}

static void open_again(struct file *file)
{
    file->writable = percent(85) || file->is_huge;
    if (differs(WRITER_AFTER_READER))
        close_reader(file);
    file->ncid = open_handle(file, file->writable ? NC_WRITE : NC_NOWRITE);
    /* An open forgets every fill mode. */
    file->no_fill = false;
    for (struct var *var = file->vars; var < &file->vars[file->var_count]; var++)
        var->no_fill = false;
    inquire_records(file);
    if (percent(50))
        compare_header(file);
    if (file->is_huge || (file->has_unfilled_bytes && percent(50)))
        set_fill_mode(file, true);
}

void reopen(struct file *file)
{
    close_handle(file, percent(20));
    look_at_disk(file, true, 60);
    open_again(file);
}

static void call_in_define_mode(struct file *file)
{
    if (!refuses_wrong_mode(file))
        return;
    if (percent(30))
        TRACED(file, nc_sync(file->ncid), "nc_sync");
    else if (percent(20))
        TRACED(file, nc_redef(file->ncid), "nc_redef");
    else if (file->stored_vars > 0)
        random_transfer(file, &file->vars[0], percent(50));
}

static void redefine(struct file *file)
{
    bool aborts = file->will_abort = percent(10);
    bool changes_fill_mode = file->has_unfilled_bytes && percent(25);
    /* A return to NC_FILL makes stock write what is unsynced, and in define mode that asserts. */
    if (changes_fill_mode || (aborts && differs(ABORT_KEEPS_UNSYNCED_CHANGES)))
        sync_file(file);
    start_definitions(file);
    if (changes_fill_mode)
        set_fill_mode(file, percent(50));
    for (int n = between(1, 4); n > 0; n--) {
        int action = below(100);
        if (action < 30 && file->var_count < MAX_VARS)
            define_variable(file, percent(50));
        else if (action < 35 && file->dim_count < MAX_DIMS)
            define_dimension(file, between(1, 200));
        else if (action < 50)
            change_fill_value(file, random_var(file), true);
        else if (action < 60)
            rename_something(file, true);
        else if (action < 68)
            call_in_define_mode(file);
        else
            change_attribute(file, true);
    }

    file->will_abort = false;
    if (aborts) {
        close_handle(file, true);
        file->dim_count = file->stored_dims;
        file->var_count = file->stored_vars;
    } else if (percent(10)) {
        close_handle(file, false);
        note_definitions_ended(file);
    } else {
        end_definitions(file);
        return;
    }
    look_at_disk(file, true, 60);
    open_again(file);
}

/* A _FillValue of another type or length is accepted, but fails each put that must fill with it. */
static void play_with_wrong_fill_value(struct file *file, struct var *var)
{
    int varid = varid_of(file, var);
    nc_type type = percent(50) ? var->type : var->type == NC_DOUBLE ? NC_FLOAT : NC_DOUBLE;
    size_t length = type == var->type ? ONE_OF(size_t, 0, 2, 200) : 1;
    static const double zeros[200];
    start_definitions(file);
    OK(TRACED(file, nc_put_att(file->ncid, varid, "_FillValue", type, length, zeros),
              "nc_put_att(v%d, _FillValue, type %d, %zu)", varid, type, length));
    end_definitions(file);

    file->has_wrong_fill_value = true;
    /* Newer versions also fail each put to the variable itself. */
    bool may_fail = !differs(WRONG_FILL_VALUE_FAILS_NO_PUT);
    file->may_add_records = may_fail;
    if (may_fail)
        write_frame(file);
    for (int n = between(1, 4); n > 0; n--) {
        struct var *chosen = percent(40) ? var : random_var(file);
        random_transfer(file, chosen, percent(70) && (may_fail || chosen != var));
    }
    file->may_add_records = true;
    file->has_wrong_fill_value = false;

    start_definitions(file);
    OK(TRACED(file, nc_put_att(file->ncid, varid, "_FillValue", var->type, 1, zeros),
              "nc_put_att(v%d, _FillValue)", varid));
    end_definitions(file);
}

static void change_header_in_data_mode(struct file *file, struct var *var)
{
    if (differs(READER_KEEPS_ITS_HEADER))
        close_reader(file);
    int action = below(100);
    if (action < 25)
        rename_something(file, false);
    else if (action < 55)
        change_fill_value(file, var, false);
    else if (action < 60)
        TRACED(file, nc_enddef(file->ncid), "nc_enddef");
    else
        change_attribute(file, false);
}

static void define_first_variables(struct file *file)
{
    int record_vars = ONE_OF(int, 0, 1, 1, 1, 2, 3, 5);
    int fixed_vars = between(record_vars ? 0 : 1, 3);
    if (file->dwells_on_limits)
        fixed_vars += 3;
    while (record_vars + fixed_vars > 0) {
        bool with_records = (int)below(record_vars + fixed_vars) < record_vars;
        define_variable(file, with_records);
        *(with_records ? &record_vars : &fixed_vars) -= 1;
    }
}

/* The second file has the dimensions of the `first`, so that variables can be copied. */
static void create(struct file *file, const struct file *first)
{
    file->format = ONE_OF(int, 0, NC_64BIT_OFFSET, NC_64BIT_DATA);
    if (first && first->format == NC_64BIT_DATA)
        file->format = NC_64BIT_DATA;
    file->is_huge = !first && percent(12);
    file->buffers_whole_file = !file->is_huge && percent(10);
    file->largest_var = first ? 100000 : ONE_OF(size_t, 60000, 200000, 200000, 600000, 1300000);
    file->dwells_on_limits = percent(25);
    create_handle(file);
    if (percent(4)) {
        OK(TRACED(file, nc_abort(file->ncid), "nc_abort"));
        CHECK(access(file->path, F_OK) != 0);
        create_handle(file);
    }

    /* The other files stay in fill mode throughout. */
    file->has_unfilled_bytes = file->is_huge || percent(file->buffers_whole_file ? 80 : 35);
    if (file->has_unfilled_bytes && percent(70))
        set_fill_mode(file, true);
    if (first) {
        copy_dimensions(first, file);
    } else {
        define_dimension(file, percent(92) ? NC_UNLIMITED : 5);
        define_dimensions(file);
    }
    if (file->is_huge)
        define_huge_file(file);
    else
        define_first_variables(file);
    for (int n = ONE_OF(int, 0, 3, 8, 20); n > 0; n--)
        change_attribute(file, true);
    if (percent(10))
        call_in_define_mode(file);
    end_definitions(file);
}

static void take_step(struct file *file, struct var *var)
{
    /* New definitions, or fill mode, would write the whole of a huge file. */
    bool may_redefine = file->writable && !file->is_huge;
    int action = below(100);
    if (action < 31)
        random_transfer(file, var, file->writable || percent(15));
    else if (action < 57)
        random_transfer(file, var, false);
    else if (action < 65)
        write_frame(file);
    else if (action < 68)
        single_values(file, var);
    else if (action < 70)
        inquire_records(file);
    else if (action < 71)
        compare_header(file);
    else if (action < 72)
        compare_fill_mode(file, var);
    else if (action < 77)
        sync_file(file);
    else if (action < 80)
        reopen(file);
    else if (action < 83)
        look_through_reader(file);
    else if (action < 85)
        visit_by_second_writer(file);
    else if (action < 90 && file->writable)
        change_header_in_data_mode(file, var);
    else if (action < 93 && !file->is_huge)
        set_fill_mode(file, file->has_unfilled_bytes && percent(50));
    else if (action < 94 && may_redefine)
        play_with_wrong_fill_value(file, var);
    else if (may_redefine)
        redefine(file);
}

static void finish(struct file *file)
{
    if (percent(50))
        close_reader(file);
    close_handle(file, false);
    close_reader(file);
    wait_for_background();
    look_at_disk(file, true, 100);
}

int play(struct file files[FILES])
{
    create(&files[0], NULL);
    int count = !files[0].is_huge && percent(30) ? 2 : 1;
    if (count == 2)
        create(&files[1], &files[0]);

    struct file *file = &files[0];
    int varid = 0;
    for (int steps = between(30, 70); steps > 0; steps--) {
        if (count == 2 && percent(12))
            file = &files[1 - file->number];
        if (percent(40) || varid >= file->var_count)
            varid = below(file->var_count);
        if (count == 2 && percent(8))
            copy_variable(file, &files[1 - file->number]);
        else
            take_step(file, &file->vars[varid]);
    }
    for (int number = 0; number < count; number++)
        finish(&files[number]);
    return count;
}
