/* A pattern's file: its definitions, what it holds at the start, and its checksum at the end. */
#include "pattern.h"

static void put_constant_attributes(const struct pattern *pattern, int ncid)
{
    enum { ATTRIBUTES = 10 };
    size_t length = pattern->attribute_bytes / ATTRIBUTES;
    char *letters = memset(malloc(length), 'a', length);
    for (int i = 0; i < ATTRIBUTES; i++)
        OK(nc_put_att_text(ncid, NC_GLOBAL, text("constant%d", i), length, letters));
    free(letters);
}

static void define_strings(int ncid)
{
    int dimid, varid;
    OK(nc_def_dim(ncid, "string", NC_UNLIMITED, &dimid));
    OK(nc_def_var(ncid, "strings", NC_STRING, 1, &dimid, &varid));
}

int create_file(const struct pattern *pattern, const char *path)
{
    int ncid, dimids[AXES];
    int first = AXES - pattern->rank;
    OK(nc_create(path, NC_NETCDF4 | gds_flag(), &ncid));
    for (int axis = first; axis < AXES; axis++) {
        size_t length = pattern->unlimited && axis == first ? NC_UNLIMITED : pattern->shape[axis];
        OK(nc_def_dim(ncid, text("d%d", axis), length, &dimids[axis]));
    }
    for (int i = 0; i < pattern->variables; i++) {
        int varid;
        OK(nc_def_var(ncid, text("v%d", i), NC_FLOAT, pattern->rank, dimids + first, &varid));
        if (pattern->storage != CONTIGUOUS)
            OK(nc_def_var_chunking(ncid, varid, NC_CHUNKED, pattern->chunk + first));
        if (pattern->storage == DEFLATED)
            OK(nc_def_var_deflate(ncid, varid, pattern->shuffle, 1, 1));
        if (pattern->no_fill)
            OK(nc_def_var_fill(ncid, varid, NC_NOFILL, NULL));
    }
    if (pattern->every[PUT_STRING])
        define_strings(ncid);
    if (pattern->attribute_bytes)
        put_constant_attributes(pattern, ncid);
    OK(nc_enddef(ncid));
    return ncid;
}

int open_existing_file(const struct pattern *pattern, const char *path)
{
    int ncid;
    OK(nc_open(path, (pattern->action == GET ? NC_NOWRITE : NC_WRITE) | gds_flag(), &ncid));
    return ncid;
}

void put_last_values(const struct pattern *pattern, int ncid)
{
    size_t last[AXES];
    for (int axis = 0; axis < AXES; axis++)
        last[axis] = pattern->shape[axis] - 1;
    for (int varid = 0; varid < pattern->variables; varid++)
        OK(nc_put_var1_float(ncid, varid, last + AXES - pattern->rank, &(float){varid + 1}));
}

static void put_a_value_in_each_chunk(const struct pattern *pattern, int ncid, int varid)
{
    size_t start[AXES] = {0};
    float value = varid;
    do {
        value++;
        OK(nc_put_var1_float(ncid, varid, start + AXES - pattern->rank, &value));
    } while (next_box(start, pattern->chunk, pattern->shape));
}

static void put_all_values(const struct pattern *pattern, int ncid, int varid)
{
    size_t count = product(pattern->shape);
    float *values = malloc(count * sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = series_value(varid, i);
    OK(nc_put_vara_float(ncid, varid, SIZES(0, 0, 0), pattern->shape + AXES - pattern->rank,
                         values));
    free(values);
}

void make_existing_file(const struct pattern *pattern, const char *path)
{
    int ncid = create_file(pattern, path);
    for (int varid = 0; varid < pattern->variables; varid++) {
        if (pattern->contents == A_VALUE_IN_EACH_CHUNK)
            put_a_value_in_each_chunk(pattern, ncid, varid);
        else if (pattern->contents == ALL_VALUES)
            put_all_values(pattern, ncid, varid);
    }
    if (pattern->contents != NO_VALUES)
        put_last_values(pattern, ncid);
    OK(nc_close(ncid));
}

/* FNV-1a, by words of four bytes. */
uint64_t add_to_checksum(uint64_t checksum, const void *values, size_t bytes)
{
    for (size_t at = 0; at < bytes; at += sizeof(uint32_t)) {
        uint32_t word;
        memcpy(&word, (const char *)values + at, sizeof word);
        checksum = (checksum ^ word) * 0x100000001b3u;
    }
    return checksum;
}

/* A box of about 1 MiB that is quick to read: whole chunks, or a run of a large unfiltered one. */
static void choose_slab(const struct pattern *pattern, size_t slab[AXES])
{
    const size_t wanted = MIB / sizeof(float);
    memcpy(slab, pattern->chunk, sizeof pattern->chunk);
    for (int axis = 0; axis < AXES && pattern->storage != DEFLATED; axis++)
        while (product(slab) > 2 * wanted && slab[axis] > 1)
            slab[axis] /= 2;
    for (int axis = X; axis >= 0; axis--)
        while (product(slab) < wanted && slab[axis] < pattern->shape[axis])
            slab[axis] *= 2;
}

uint64_t file_checksum(const struct pattern *pattern, const char *path)
{
    int ncid;
    int first = AXES - pattern->rank;
    size_t shape[AXES] = {1, 1, 1};
    size_t slab[AXES];
    choose_slab(pattern, slab);
    float *values = malloc(product(slab) * sizeof *values);
    OK(nc_set_chunk_cache(MIB, 521, 0.75));
    OK(nc_open(path, NC_NOWRITE, &ncid));
    for (int axis = first; axis < AXES; axis++)
        OK(nc_inq_dimlen(ncid, axis - first, &shape[axis]));

    uint64_t checksum = add_to_checksum(1, shape, sizeof shape);
    for (int varid = 0; varid < pattern->variables && product(shape) > 0; varid++) {
        size_t start[AXES] = {0};
        do {
            size_t count[AXES];
            for (int axis = 0; axis < AXES; axis++)
                count[axis] = MIN(slab[axis], shape[axis] - start[axis]);
            size_t bytes = product(count) * sizeof *values;
            memset(values, 0, bytes);
            OK(nc_get_vara_float(ncid, varid, start + first, count + first, values));
            checksum = add_to_checksum(checksum, values, bytes);
        } while (next_box(start, slab, shape));
    }
    OK(nc_close(ncid));
    free(values);
    return checksum;
}
