/* mixed_job SEED: a job that does all that could make a file depend on timing. It writes a.nc and
 * b.nc in turn, reads input.nc meanwhile, and leaves a checksum of its gets in got.txt. */
#include "field.h"

#include <unistd.h>

enum { MAX_FIELDS = 24, INPUT_RECORDS = 12, ROUNDS = 3 };

struct file {
    const char *path;
    int ncid;
    int field_count;
    struct field fields[MAX_FIELDS];
};

#define EACH_FIELD(field, file)                                                                    \
    for (struct field *field = (file)->fields; field < &(file)->fields[(file)->field_count];       \
         field++)

static struct file outputs[] = {{.path = "a.nc"}, {.path = "b.nc"}};
static struct file input = {.path = "input.nc"};
static size_t record_values;

static struct field *add_field(struct file *file, enum kind kind)
{
    CHECK(file->field_count < MAX_FIELDS);
    file->fields[file->field_count] = define_field(file->ncid, kind, record_values, 1);
    return &file->fields[file->field_count++];
}

static void create(struct file *file)
{
    OK(nc_create(file->path, NC_NETCDF4 | gds_flag(), &file->ncid));
    add_field(file, DEFLATED);
}

static struct field *any_field(struct file *file)
{
    return &file->fields[below(file->field_count)];
}

/* Whole, or in two bands of rows that end anywhere in a chunk. */
static void put_record(struct file *file, struct field *field, size_t record)
{
    struct box box = whole_record(field, record);
    if (field->rows > 1 && percent(25)) {
        box.count[1] = between(1, field->rows - 1);
        put_box(file->ncid, field, box);
        box.start[1] = box.count[1];
        box.count[1] = field->rows - box.start[1];
    }
    put_box(file->ncid, field, box);
}

static void append(struct file *file, struct field *field)
{
    put_record(file, field, next_record(field));
}

static void append_records(struct file *file)
{
    for (int n = between(1, 2); n > 0; n--)
        EACH_FIELD(field, file)
            append(file, field);
}

static void append_to_both_files(struct file *file)
{
    struct file *other = &outputs[file == &outputs[0]];
    EACH_FIELD(field, file) {
        append(file, field);
        append(other, any_field(other));
    }
}

static void put_and_get_boxes(struct file *file)
{
    for (int n = between(5, 20); n > 0; n--) {
        struct field *field = any_field(file);
        if (percent(70))
            put_box(file->ncid, field, any_box(field));
        else
            get_box(file->ncid, field, any_box(field));
    }
}

/* Gets in sequence start the read-ahead, which competes with the puts for memory and workers. */
static void get_in_sequence(struct file *source, struct file *file)
{
    const struct field *field = percent(60) ? &source->fields[0] : any_field(source);
    size_t end = field->records;
    for (size_t record = below(end / 2 + 1); record < end; record++) {
        get_box(source->ncid, field, whole_record(field, record));
        if (percent(50))
            append(file, any_field(file));
    }
}

static void get_own_records(struct file *file)
{
    get_in_sequence(file, file);
}

static void get_input_records(struct file *file)
{
    get_in_sequence(&input, file);
}

static void define_between_puts(struct file *file)
{
    for (int n = between(1, 3); n > 0; n--) {
        append(file, &file->fields[0]);
        put_attribute(file->ncid, percent(50) ? NC_GLOBAL : any_field(file)->varid);
    }
    append(file, &file->fields[0]);
    append(file, add_field(file, below(KINDS)));
}

static void sync_file(struct file *file)
{
    OK(nc_sync(file->ncid));
}

static void reopen(struct file *file)
{
    OK(nc_close(file->ncid));
    OK(nc_open(file->path, NC_WRITE | gds_flag(), &file->ncid));
}

static void fork_after_a_put(struct file *file)
{
    append(file, &file->fields[0]);
    pid_t pid = fork();
    CHECK(pid >= 0);
    if (pid == 0)
        _exit(0);
    CHECK_EQ(wait_for(pid), 0);
}

/* New values for synced ones may wait only up to a share of the memory. Then ncgds flushes. */
static void rewrite_synced_records(struct file *file)
{
    sync_file(file);
    for (size_t record = 0, end = file->fields[0].records; record < end; record++)
        EACH_FIELD(field, file)
            if (record < field->records)
                put_record(file, field, record);
}

static void make_input(void)
{
    create(&input);
    add_field(&input, UNFILTERED);
    EACH_FIELD(field, &input)
        for (int record = 0; record < INPUT_RECORDS; record++)
            append(&input, field);
    OK(nc_close(input.ncid));
    OK(nc_open(input.path, NC_NOWRITE | gds_flag(), &input.ncid));
}

static void start_output(struct file *file)
{
    create(file);
    for (enum kind kind = 0; kind < KINDS; kind++)
        add_field(file, kind);
    for (int n = below(3); n > 0; n--)
        add_field(file, below(KINDS));
    append_records(file);
}

/* Every action once, in a random order. */
static void play_round(void)
{
    void (*actions[])(struct file *) = {
        append_records,    append_records,      append_to_both_files, put_and_get_boxes,
        get_own_records,   get_input_records,   sync_file,            reopen,
        fork_after_a_put,  define_between_puts,
    };
    for (size_t left = LENGTH(actions); left > 0; left--) {
        size_t chosen = below(left);
        actions[chosen](&outputs[percent(25)]);
        actions[chosen] = actions[left - 1];
    }
}

int main(int argc, char **argv)
{
    CHECK_EQ(argc, 2);
    bool has_small_limits = start_job(atoi(argv[1]));
    /* The simulator is slow. Stock, which plays with host memory, must make the same calls. */
    record_values = getenv("NCGDS_TEST_SMALL_RECORDS") ? 1 << 13
                    : has_small_limits                 ? 1 << 16
                                                       : 1 << 18;
    make_input();
    for (size_t i = 0; i < LENGTH(outputs); i++)
        start_output(&outputs[i]);
    for (int round = 1; round <= ROUNDS; round++) {
        play_round();
        if (round == ROUNDS - 1)
            rewrite_synced_records(&outputs[0]);
    }
    for (size_t i = 0; i < LENGTH(outputs); i++)
        OK(nc_close(outputs[i].ncid));
    OK(nc_close(input.ncid));
    save_checksum("got.txt");
    return 0;
}
