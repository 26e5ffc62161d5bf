/* A scenario's dimensions and variables. */
#include "scenario.h"

#include <netcdf_filter.h>

enum { MOST_CHUNKS = 200 };

static bool has_zstd(void)
{
    static int known = -1;
    if (known < 0) {
        int ncid;
        OK(nc_create("probe.nc", NC_NETCDF4 | NC_DISKLESS, &ncid));
        known = nc_inq_filter_avail(ncid, H5Z_FILTER_ZSTD) == NC_NOERR;
        OK(nc_close(ncid));
    }
    return known;
}

static void draw_dimensions(struct scenario *s)
{
    bool unlimited[MAX_DIMS] = {percent(70)};
    if (percent(25))
        unlimited[between(1, MAX_DIMS - 2)] = true;
    size_t most_values = percent(15) ? 150000 : 12000, values = 1;
    for (int d = 0; d < MAX_DIMS; d++) {
        size_t limit = d == MAX_DIMS - 1 ? between(most_values / values / 4, most_values / values)
                       : unlimited[d]    ? between(3, 7)
                                         : between(1, 4 + 8 * d);
        s->dims[d] = (struct dim){unlimited[d], limit, unlimited[d] ? 0 : limit};
        values *= limit;
    }
}

static size_t chunks_along(const struct scenario *s, const struct var *var, int d)
{
    return (s->dims[var->dims[d]].limit - 1) / var->chunk[d] + 1;
}

static void draw_chunks(const struct scenario *s, struct var *var)
{
    enum { ONE_A_RANK, LEVELS, ANY, TINY, WHOLE } style =
        ONE_OF(int, ONE_A_RANK, ONE_A_RANK, LEVELS, ANY, ANY, ANY, TINY, WHOLE);
    int cut = below(var->ndims);
    for (int d = 0; d < var->ndims; d++) {
        const struct dim *dim = &s->dims[var->dims[d]];
        size_t share = (dim->limit - 1) / s->ranks + 1;
        var->chunk[d] = style == TINY     ? smaller(between(1, 2), dim->limit)
                        : style == WHOLE  ? dim->limit + (dim->unlimited ? below(4) : 0)
                        : dim->unlimited  ? (percent(65) ? 1 : between(2, 4))
                        : style == ANY    ? between(1, dim->limit)
                        : style == LEVELS ? (d < var->ndims - 2 ? 1 : dim->limit)
                        : d == cut        ? share
                                          : dim->limit;
    }
    for (;;) {
        size_t chunks = 1;
        int finest = 0;
        for (int d = 0; d < var->ndims; d++) {
            chunks *= chunks_along(s, var, d);
            if (chunks_along(s, var, d) > chunks_along(s, var, finest))
                finest = d;
        }
        if (chunks <= MOST_CHUNKS)
            return;
        var->chunk[finest] += 1 + var->chunk[finest] / 4;
    }
}

static void draw_variable(const struct scenario *s, struct var *var)
{
    bool has_records = false;
    while (var->ndims == 0)
        for (int d = 0; d < MAX_DIMS; d++)
            if (percent(70)) {
                has_records |= s->dims[d].unlimited;
                var->extent[var->ndims] = s->dims[d].length;
                var->dims[var->ndims++] = d;
            }
    var->type = percent(55) ? ONE_OF(nc_type, NC_FLOAT, NC_FLOAT, NC_DOUBLE)
                            : (nc_type)between(NC_BYTE, NC_UINT64);
    /* Parallel HDF5 cannot add unfiltered chunks to a variable that serial HDF5 made. */
    if (percent(78) || (s->stock_creates && has_records)) {
        var->codec = ONE_OF(int, DEFLATE, DEFLATE, DEFLATE, DEFLATE, DEFLATE, ZSTD, ZSTD, NO_CODEC);
        if (var->codec == ZSTD && !has_zstd())
            var->codec = DEFLATE;
        var->level = ONE_OF(int, 1, 1, 2, 4, 9);
        var->shuffle = percent(60) && var->codec != NO_CODEC;
        var->fletcher32 = percent(15) || var->codec == NO_CODEC;
    }
    var->contiguous = !is_filtered(var) && !has_records && (s->stock_creates || percent(60));
    if (!var->contiguous && percent(80))
        draw_chunks(s, var);
    var->big_endian = percent(15) && var->type != NC_CHAR;
    var->no_fill = percent(15);
    var->own_fill_value = !var->no_fill && percent(30);
    if ((var->type == NC_FLOAT || var->type == NC_DOUBLE) && percent(25)) {
        var->quantize =
            ONE_OF(int, NC_QUANTIZE_BITGROOM, NC_QUANTIZE_GRANULARBR, NC_QUANTIZE_BITROUND);
        var->digits = between(1, var->quantize == NC_QUANTIZE_BITROUND ? 20 : 6);
    }
}

void draw_variables(struct scenario *s)
{
    draw_dimensions(s);
    s->var_count = between(1, MAX_VARS);
    for (int i = 0; i < s->var_count; i++)
        draw_variable(s, &s->vars[i]);
}

const char *name_of(const struct scenario *s, const struct var *var)
{
    return text("v%td", var - s->vars);
}

static void define_storage(const struct var *var, int ncid, int varid)
{
    if (var->contiguous)
        OK(nc_def_var_chunking(ncid, varid, NC_CONTIGUOUS, NULL));
    if (var->chunk[0])
        OK(nc_def_var_chunking(ncid, varid, NC_CHUNKED, var->chunk));
    if (var->codec == DEFLATE || var->shuffle)
        OK(nc_def_var_deflate(ncid, varid, var->shuffle, var->codec == DEFLATE, var->level));
    if (var->codec == ZSTD)
        OK(nc_def_var_filter(ncid, varid, H5Z_FILTER_ZSTD, 1, &(unsigned){var->level}));
    if (var->fletcher32)
        OK(nc_def_var_fletcher32(ncid, varid, NC_FLETCHER32));
    if (var->big_endian)
        OK(nc_def_var_endian(ncid, varid, NC_ENDIAN_BIG));
    if (var->no_fill)
        OK(nc_def_var_fill(ncid, varid, NC_NOFILL, NULL));
}

void define_variables(const struct scenario *s, int ncid, bool as_twin)
{
    int id;
    for (int d = 0; d < MAX_DIMS; d++) {
        const struct dim *dim = &s->dims[d];
        size_t records = as_twin ? dim->limit + APPENDED_RECORDS : NC_UNLIMITED;
        OK(nc_def_dim(ncid, text("d%d", d), dim->unlimited ? records : dim->limit, &id));
    }
    EACH_VAR(var, s) {
        OK(nc_def_var(ncid, name_of(s, var), var->type, var->ndims, var->dims, &id));
        if (!as_twin)
            define_storage(var, ncid, id);
        /* Its bytes differ, so that a wrong byte order shows, and it is a modest real. */
        if (var->own_fill_value)
            OK(nc_def_var_fill(ncid, id, NC_FILL, &(uint64_t){0x4059123442c85678}));
        if (var->quantize)
            OK(nc_def_var_quantize(ncid, id, var->quantize, var->digits));
    }
    OK(nc_enddef(ncid));
}
