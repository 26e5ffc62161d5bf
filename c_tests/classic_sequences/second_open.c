/* A second open of a file in the same process. Each handle of stock's has a buffer of two blocks,
 * so these calls keep to what stock itself defines. */
#include "call.h"

/* Makes the calls that follow go to another handle, and returns the one that they went to. */
static int use_handle(struct file *file, int ncid, const char *name, bool writable)
{
    int before = file->ncid;
    file->ncid = ncid;
    file->handle = name;
    file->writable = writable;
    return before;
}

static void plain_sync(struct file *file)
{
    OK(TRACED(file, nc_sync(file->ncid), "nc_sync"));
}

static void some_transfers(struct file *file, unsigned chance_of_put)
{
    for (int n = between(1, 4); n > 0; n--) {
        struct var *var = random_var(file);
        random_transfer(file, var, percent(chance_of_put));
    }
}

void close_reader(struct file *file)
{
    if (file->reader >= 0)
        OK(TRACED(file, nc_close(file->reader), "nc_close(reader)"));
    file->reader = -1;
}

/* With no sync by either handle, the reader sees a large put. Only at its start may the reader
 * have stale blocks, which came with the header, and only at its end may the writer hold some. */
static void read_unsynced_put(struct file *file)
{
    struct var *var = random_var(file);
    struct call call = {.form = VARA, .api = UNTYPED_API};
    size_t unsure_values = 2 * file->largest_block / var->size + 1;
    if (!choose_slab(file, var, &call) || value_count(var, &call) <= 2 * unsure_values)
        return;
    call.put = true;
    OK(perform(file, var, &call));

    int writer = use_handle(file, file->reader, "reader", false);
    call.put = false;
    call.unsure_values = unsure_values;
    OK(perform(file, var, &call));
    use_handle(file, writer, "file", true);
}

void look_through_reader(struct file *file)
{
    bool writable = file->writable;
    sync_file(file);
    if (file->reader < 0)
        file->reader = open_handle(file, NC_NOWRITE);
    int writer = use_handle(file, file->reader, "reader", false);
    /* Until its own sync, the reader has the header that it last read. */
    if (percent(30) && !differs(READER_SEES_RECORDS_EARLY))
        compare_header(file);
    plain_sync(file);
    if (percent(50))
        compare_header(file);
    some_transfers(file, 5);

    if (writable) {
        plain_sync(file);
        use_handle(file, writer, "file", true);
        read_unsynced_put(file);
    }
    use_handle(file, writer, "file", writable);
    if (percent(25))
        close_reader(file);
}

/* The two handles take turns. A sync writes a handle's blocks, and a second one drops them. */
void visit_by_second_writer(struct file *file)
{
    if (!file->writable && differs(WRITER_AFTER_READER))
        return;
    bool writable = file->writable;
    bool no_fill = file->no_fill;
    sync_file(file);
    int first = file->ncid;
    int second = open_handle(file, NC_WRITE);

    /* A writable handle never rereads the record count, so it would fill such records again. */
    bool second_adds_records = percent(30) && !file->is_huge;
    file->may_add_records = second_adds_records;
    file->no_fill = false;
    for (int turns = second_adds_records ? 1 : between(1, 2); turns > 0; turns--) {
        use_handle(file, second, "second", true);
        plain_sync(file);
        some_transfers(file, 60);
        if (turns == 1)
            OK(TRACED(file, nc_close(second), "nc_close"));
        else
            plain_sync(file);
        use_handle(file, first, "file", writable);
        if (second_adds_records)
            break;
        plain_sync(file);
        some_transfers(file, 40);
        plain_sync(file);
    }
    file->may_add_records = true;
    file->no_fill = no_fill;
    if (second_adds_records)
        reopen(file);
}
