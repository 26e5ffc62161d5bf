/* Makes a script's calls, with or without the shim. */
#include "killed.h"

#include <math.h>

#pragma weak ncgds_wait

static size_t size_of(nc_type type)
{
    size_t size;
    OK(nc_inq_type(0, type, NULL, &size));
    return size;
}

static nc_type memory_type(const struct script *script, const struct call *call)
{
    return call->as_double ? NC_DOUBLE : script->variables[call->variable].type;
}

/* The number, padded so that strings differ in length and soon fill a block of HDF5's heap. */
static const char *spell(int value)
{
    return text("%*d", value % 400, value);
}

static void store(void *values, size_t at, nc_type type, int value)
{
    if (type == NC_SHORT)
        ((short *)values)[at] = value;
    else if (type == NC_INT)
        ((int *)values)[at] = value;
    else if (type == NC_FLOAT)
        ((float *)values)[at] = value;
    else if (type == NC_DOUBLE)
        ((double *)values)[at] = value;
    else
        ((const char **)values)[at] = spell(value);
}

int put_slab(const struct script *script, int index, int ncid, int varid)
{
    const struct call *call = &script->calls[index];
    const size_t *start = call->slab.start, *count = call->slab.count;
    nc_type type = memory_type(script, call);
    size_t size = count[0] * count[1] * size_of(type);
    void *values = malloc(size);
    for (size_t row = 0, at = 0; row < count[0]; row++)
        for (size_t x = 0; x < count[1]; x++)
            store(values, at++, type, value_put(script, index, start[0] + row, start[1] + x));

    int status;
    if (type == NC_STRING) {
        status = nc_put_vara_string(ncid, varid, start, count, values);
    } else {
        void *buffer = buffer_from(values, size);
        status = call->as_double ? nc_put_vara_double(ncid, varid, start, count, buffer)
                                 : nc_put_vara(ncid, varid, start, count, buffer);
        buffer_free(buffer);
    }
    free(values);
    return status;
}

static int get_strings(struct slab slab, int ncid, int varid, double *values)
{
    char **strings = calloc(slab.count[0], sizeof *strings);
    int status = nc_get_vara_string(ncid, varid, slab.start, slab.count, strings);
    for (size_t i = 0; i < slab.count[0] && status == NC_NOERR; i++) {
        int value = strings[i] ? atoi(strings[i]) : 0;
        bool is_empty = !strings[i] || !*strings[i];
        values[i] = is_empty || (value > 0 && strcmp(strings[i], spell(value)) == 0) ? value : NAN;
        free(strings[i]);
    }
    free(strings);
    return status;
}

static double load(const void *values, size_t at, nc_type type)
{
    return type == NC_SHORT   ? ((const short *)values)[at]
           : type == NC_INT   ? ((const int *)values)[at]
           : type == NC_FLOAT ? ((const float *)values)[at]
                              : ((const double *)values)[at];
}

/* In the variable's own type, because stock does not convert the fill past its last record. */
int get_slab(const struct variable *variable, struct slab slab, int ncid, int varid, double *values)
{
    if (variable->type == NC_STRING)
        return get_strings(slab, ncid, varid, values);
    size_t count = slab.count[0] * slab.count[1];
    size_t size = count * size_of(variable->type);
    void *host = calloc(1, size);
    void *buffer = buffer_from(host, size);
    int status = nc_get_vara(ncid, varid, slab.start, slab.count, buffer);
    buffer_read(host, buffer, size);
    for (size_t at = 0; at < count; at++)
        values[at] = load(host, at, variable->type);
    buffer_free(buffer);
    free(host);
    return status;
}

static void check_get(const struct script *script, int index, int ncid, int varid)
{
    const struct call *call = &script->calls[index];
    const struct variable *variable = &script->variables[call->variable];
    const size_t *start = call->slab.start, *count = call->slab.count;
    double *values = malloc(count[0] * count[1] * sizeof *values);
    OK(get_slab(variable, call->slab, ncid, varid, values));
    short *last = last_puts(script, call->variable, index, start[0] + count[0]);
    const double *value = values;
    for (size_t row = start[0]; row < start[0] + count[0]; row++) {
        for (size_t x = start[1]; x < start[1] + count[1]; x++, value++) {
            int put = last[row * variable->width + x];
            if (put == NONE ? !is_fill(script, call->variable, index, *value)
                            : *value != value_put(script, put, row, x))
                FAIL("call %d gets %g at [%zu, %zu], last put by call %d", index, *value, row, x,
                     put);
        }
    }
    free(last);
    free(values);
}

static void define_dimension(const struct script *script, int ncid, int dimid, size_t length)
{
    int given;
    OK(nc_def_dim(ncid, script->first_dim_names[dimid], length, &given));
    CHECK_EQ(given, dimid);
}

static void define(const struct script *script, int ncid, const struct variable *variable)
{
    const int *dimids = variable->dimids;
    int varid;
    if (variable->unlimited == FIXED)
        define_dimension(script, ncid, dimids[0], variable->rows);
    if (variable->width > 1)
        define_dimension(script, ncid, dimids[1], variable->width);
    OK(nc_def_var(ncid, variable->name, variable->type, 1 + (variable->width > 1), dimids, &varid));
    if (variable->chunk[0])
        OK(nc_def_var_chunking(ncid, varid, NC_CHUNKED, variable->chunk));
    if (variable->deflate || variable->shuffle)
        OK(nc_def_var_deflate(ncid, varid, variable->shuffle, variable->deflate > 0,
                              variable->deflate));
    if (variable->checksum)
        OK(nc_def_var_fletcher32(ncid, varid, 1));
}

static void set_attribute(const struct call *call, int index, int ncid, int varid)
{
    int values[MAX_ATTRIBUTE_LENGTH];
    for (size_t i = 0; i < call->size; i++)
        values[i] = attribute_value(index, i);
    OK(nc_put_att_int(ncid, varid, text("a%d", call->attribute), NC_INT, call->size, values));
}

static void rename_dimension(const struct call *call, int ncid)
{
    /* Stock only updates the variables that it has looked at since the open, or it crashes. */
    int variables, attributes;
    OK(nc_inq_nvars(ncid, &variables));
    for (int varid = 0; varid < variables; varid++)
        OK(nc_inq_varnatts(ncid, varid, &attributes));
    OK(nc_rename_dim(ncid, call->dimid, call->new_name));
}

/* The pipeline carried every number that the first `calls` put in a chunked variable. */
static void check_report(const struct script *script, int calls)
{
    long long bytes[MAX_VARIABLES] = {0};
    for (const struct call *call = script->calls; call < &script->calls[calls]; call++)
        if (call->action == PUT)
            bytes[call->variable] +=
                call->slab.count[0] * call->slab.count[1] * size_of(memory_type(script, call));
    CHECK(strcmp(report_driver(WRITTEN_FILE), "gds") == 0);
    for (int i = 0; i < script->variable_count; i++) {
        const struct variable *variable = &script->variables[i];
        if (variable->chunk[0] && variable->type != NC_STRING)
            CHECK_EQ(report_pipeline(WRITTEN_FILE, text("/%s", variable->name), "written"),
                     bytes[i]);
    }
}

static bool is_in_background(void)
{
    return shim_is_loaded() && getenv("NCGDS_BACKGROUND");
}

static void perform(const struct script *script, int index, int *ncid)
{
    const struct call *call = &script->calls[index];
    const struct variable *variable =
        call->variable == NC_GLOBAL ? NULL : &script->variables[call->variable];
    int varid = NC_GLOBAL;
    if (variable && call->action != DEFINE)
        OK(nc_inq_varid(*ncid, variable->name, &varid));

    switch (call->action) {
    case DEFINE:
        define(script, *ncid, variable);
        break;
    case SET_FILL:
        /* If a _FillValue is replaced outside define mode, stock drops what is put after that. */
        nc_redef(*ncid);
        OK(nc_put_att_int(*ncid, varid, "_FillValue", variable->type, 1,
                          &(int){fill_value_set(index)}));
        break;
    case SET_ATTRIBUTE:
        set_attribute(call, index, *ncid, varid);
        break;
    case RENAME_DIM:
        rename_dimension(call, *ncid);
        break;
    case END_DEFINE:
        nc_redef(*ncid);
        OK(nc_enddef(*ncid));
        break;
    case SET_CACHE:
        OK(nc_set_var_chunk_cache(*ncid, varid, call->size, 521, 0.75f));
        break;
    case PUT:
        OK(put_slab(script, index, *ncid, varid));
        break;
    case GET:
        check_get(script, index, *ncid, varid);
        break;
    case SYNC:
        OK(nc_sync(*ncid));
        break;
    case CLOSE:
        OK(nc_close(*ncid));
        if (shim_is_loaded() && !is_in_background())
            check_report(script, index);
        break;
    case OPEN:
        OK(nc_open(WRITTEN_FILE, NC_WRITE | gds_flag(), ncid));
        break;
    }
}

void perform_script(const struct script *script, int calls, volatile struct progress *progress)
{
    if (script->memory)
        setenv("NCGDS_MEMORY", script->memory, 1);
    setenv("NCGDS_THREADS", script->threads, 1);
    int ncid;
    OK(nc_create(WRITTEN_FILE, NC_NETCDF4 | gds_flag(), &ncid));
    for (int i = 0; i < UNLIMITED_DIMS; i++)
        define_dimension(script, ncid, i, NC_UNLIMITED);
    for (int index = 0; index < calls; index++) {
        progress->begun = index + 1;
        perform(script, index, &ncid);
        /* In the background, only a wait promises that a sync is done. */
        if (is_in_background() && (index + script->seed) % 3 && index + 1 < script->call_count)
            continue;
        if (is_in_background())
            OK(ncgds_wait());
        progress->synced = calls_synced(script, index + 1);
    }
    if (is_in_background() && calls == script->call_count)
        check_report(script, calls);
}
