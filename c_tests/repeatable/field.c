#include "field.h"

#include <inttypes.h>

enum { POOL_VALUES = 3 * MAX_BOX_VALUES, STRETCH_VALUES = 20000 };

/* Puts take their values from a pool. Each buffer is in host memory, and in the test's own kind. */
static float *host_pool, *own_pool, *host_got, *own_got;
static uint64_t checksum = 1;

/* Stretches that compress well, fairly and hardly, so that chunks differ in size and in time. */
static void fill_pool(void)
{
    host_pool = malloc(POOL_VALUES * sizeof(float));
    CHECK(host_pool);
    size_t noise = 1;
    for (size_t i = 0; i < POOL_VALUES; i++) {
        if (i % STRETCH_VALUES == 0)
            noise = ONE_OF(size_t, 1, 1, 16, 4096, 1 << 22);
        host_pool[i] = i / 256 + below(noise);
    }
    own_pool = buffer_from(host_pool, POOL_VALUES * sizeof(float));
}

static void set_limit(const char *name, const char *value)
{
    if (value)
        setenv(name, value, 1);
    printf("%s=%s ", name, value ? value : "");
}

bool start_job(unsigned seed)
{
    static const struct {
        const char *host, *device;
    } limits[] = {{NULL, NULL}, {"2M", "1M"}, {"8M", "4M"}, {"512K", NULL}};
    size_t chosen = seed % LENGTH(limits);
    set_limit("NCGDS_MEMORY", limits[chosen].host);
    set_limit("NCGDS_DEVICE_MEMORY", limits[chosen].device);
    fflush(stdout);

    seed_random(seed);
    fill_pool();
    host_got = malloc(MAX_BOX_VALUES * sizeof(float));
    CHECK(host_got);
    own_got = buffer_new(MAX_BOX_VALUES * sizeof(float));
    return limits[chosen].host;
}

static int define_dimension(int ncid, const char *name, size_t length)
{
    int dimid;
    if (nc_inq_dimid(ncid, name, &dimid) != NC_NOERR)
        OK(nc_def_dim(ncid, name, length, &dimid));
    return dimid;
}

static int fixed_dimension(int ncid, const char *axis, size_t length)
{
    return define_dimension(ncid, text("%s%zu", axis, length), length);
}

static void define_storage(int ncid, const struct field *field)
{
    size_t chunk[3] = {1, field->rows, field->columns};
    chunk[0] = field->kind == TINY ? ONE_OF(size_t, 1, 64) : ONE_OF(size_t, 1, 1, 1, 2, 5);
    chunk[1] = (field->rows - 1) / ONE_OF(size_t, 1, 2, 3, 6, 16) + 1;
    chunk[2] = (field->columns - 1) / ONE_OF(size_t, 1, 1, 2) + 1;
    OK(nc_def_var_chunking(ncid, field->varid, NC_CHUNKED, chunk));
    if (field->kind == DEFLATED || (field->kind == TINY && percent(40)))
        OK(nc_def_var_deflate(ncid, field->varid, percent(75), 1, 1));
    if (field->kind == DEFLATED && percent(15))
        OK(nc_def_var_fletcher32(ncid, field->varid, 1));
}

struct field define_field(int ncid, enum kind kind, size_t most_values, size_t bands)
{
    struct field field = {.kind = kind, .rows = bands, .columns = 1};
    int variables, dimids[3];
    OK(nc_inq_nvars(ncid, &variables));
    const char *name = text("v%d", variables);
    if (kind == STRINGS) {
        dimids[0] = define_dimension(ncid, text("%s_record", name), NC_UNLIMITED);
        OK(nc_def_var(ncid, name, NC_STRING, 1, dimids, &field.varid));
        return field;
    }
    if (kind == TINY) {
        field.columns = between(1, 8);
    } else {
        field.rows = bands * between(16, 64);
        field.columns = between(most_values / 3, most_values) / field.rows;
    }
    dimids[0] = kind == CONTIGUOUS ? fixed_dimension(ncid, "z", CONTIGUOUS_RECORDS)
                                   : define_dimension(ncid, "time", NC_UNLIMITED);
    dimids[1] = fixed_dimension(ncid, "y", field.rows);
    dimids[2] = fixed_dimension(ncid, "x", field.columns);
    OK(nc_def_var(ncid, name, percent(20) ? NC_DOUBLE : NC_FLOAT, 3, dimids, &field.varid));
    if (kind != CONTIGUOUS)
        define_storage(ncid, &field);
    return field;
}

void put_attribute(int ncid, int varid)
{
    const char *name = text("a%zu", below(12));
    size_t length = ONE_OF(size_t, 1, 10, 300, 3000);
    OK(nc_put_att_float(ncid, varid, name, NC_FLOAT, length, host_pool + below(MAX_BOX_VALUES)));
}

struct box whole_record(const struct field *field, size_t record)
{
    return (struct box){{record, 0, 0}, {1, field->rows, field->columns}};
}

struct box any_box(const struct field *field)
{
    const size_t shape[3] = {field->records, field->rows, field->columns};
    struct box box;
    for (int axis = 0; axis < 3; axis++) {
        box.start[axis] = below(shape[axis]);
        box.count[axis] = between(1, shape[axis] - box.start[axis]);
    }
    box.count[0] = box.count[0] > 1 ? between(1, 2) : 1;
    return box;
}

size_t next_record(const struct field *field)
{
    bool full = field->kind == CONTIGUOUS && field->records == CONTIGUOUS_RECORDS;
    return full ? below(CONTIGUOUS_RECORDS) : field->records;
}

static size_t values_in(struct box box)
{
    size_t values = box.count[0] * box.count[1] * box.count[2];
    CHECK(values <= MAX_BOX_VALUES);
    return values;
}

void put_box(int ncid, struct field *field, struct box box)
{
    size_t end = box.start[0] + box.count[0];
    if (field->kind == STRINGS) {
        for (size_t record = box.start[0]; record < end; record++) {
            const char *string = text("%*zu", ONE_OF(int, 1, 20, 500, 6000), record);
            OK(nc_put_var1_string(ncid, field->varid, &record, &string));
        }
    } else {
        const float *pool = percent(85) ? own_pool : host_pool;
        const float *values = pool + below(POOL_VALUES - MAX_BOX_VALUES);
        CHECK(values + values_in(box) <= pool + POOL_VALUES);
        OK(nc_put_vara_float(ncid, field->varid, box.start, box.count, values));
    }
    if (end > field->records)
        field->records = end;
}

/* One step of FNV-1a. */
static void add_to_checksum(uint64_t word)
{
    checksum = (checksum ^ word) * 0x100000001b3u;
}

void get_box(int ncid, const struct field *field, struct box box)
{
    if (field->kind == STRINGS) {
        char *string;
        OK(nc_get_var1_string(ncid, field->varid, box.start, &string));
        for (const char *letter = string; *letter; letter++)
            add_to_checksum(*letter);
        OK(nc_free_string(1, &string));
        return;
    }
    size_t values = values_in(box);
    float *buffer = percent(70) ? own_got : host_got;
    OK(nc_get_vara_float(ncid, field->varid, box.start, box.count, buffer));
    if (buffer == own_got)
        buffer_read(host_got, own_got, values * sizeof(float));
    for (size_t i = 0; i < values; i++) {
        uint32_t bits;
        memcpy(&bits, &host_got[i], sizeof bits);
        add_to_checksum(bits);
    }
}

void save_checksum(const char *path)
{
    const char *line = text("%016" PRIx64 "\n", checksum);
    write_file(path, line, strlen(line));
}
