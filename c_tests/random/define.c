/* Random groups, dimensions, types and variables. */
#include "sequence.h"

#include <netcdf_filter.h>

enum { MAX_VALUES = 400000, MAX_DEFINED_DIMS = 8 };

/* In the order in which libnetcdf stores them. */
const char *const group_paths[MAX_GROUPS] = {"", "/g1", "/g2", "/g2/g3"};
static const int parents[MAX_GROUPS] = {0, 0, 0, 2};

int group_id(int ncid, int group)
{
    if (group > 0)
        OK(nc_inq_grp_full_ncid(ncid, group_paths[group], &ncid));
    return ncid;
}

/* Whether the dimension is of this group or of an ancestor. */
static bool is_in_scope(const struct dim *dim, int group)
{
    return dim->group == group || (group > 0 && is_in_scope(dim, parents[group]));
}

static void define_dimension(struct file *file, int group, bool unlimited, bool large)
{
    int index = file->dim_count++;
    struct dim *dim = &file->dims[index];
    dim->group = group;
    dim->unlimited = unlimited;
    dim->may_get_coordinate = true;
    dim->limit = large ? between(60, 600) : between(1 + unlimited, 14);
    dim->length = unlimited ? 0 : dim->limit;
    OK(TRACED(nc_def_dim(group_id(file->ncid, dim->group), text("d%d", index), dim->length,
                         &dim->id),
              "nc_def_dim(group %d, d%d, %zu)", dim->group, index, dim->length));
}

static void define_user_types(struct file *file)
{
    struct sample {
        double position;
        int id;
        short flags[2];
        float weights[2];
    };
    int ncid = file->ncid;
    nc_type *types = file->user_types;
    OK(nc_def_enum(ncid, NC_SHORT, "kind", &types[0]));
    OK(nc_insert_enum(ncid, types[0], "none", &(short){0}));
    OK(nc_insert_enum(ncid, types[0], "some", &(short){1}));
    OK(nc_def_opaque(ncid, 5, "blob", &types[1]));
    OK(nc_def_compound(ncid, sizeof(struct sample), "sample", &types[2]));
#define FIELD(name) ncid, types[2], #name, offsetof(struct sample, name)
    OK(nc_insert_compound(FIELD(position), NC_DOUBLE));
    OK(nc_insert_compound(FIELD(id), NC_INT));
    OK(nc_insert_array_compound(FIELD(flags), NC_SHORT, 1, (int[]){2}));
    OK(nc_insert_array_compound(FIELD(weights), NC_FLOAT, 1, (int[]){2}));
}

static void forbid_coordinates(struct file *file)
{
    for (int i = 0; i < file->dim_count; i++)
        file->dims[i].may_get_coordinate = false;
}

void end_definitions(struct file *file)
{
    if (file->defining)
        TRACED(nc_enddef(file->ncid), "nc_enddef");
    file->defining = false;
    file->dimensions_are_stored = true;
}

void define_file(struct file *file)
{
    file->group_count = is_enhanced(file) ? between(1, MAX_GROUPS) : 1;
    for (int group = 1, id; group < file->group_count; group++)
        OK(nc_def_grp(group_id(file->ncid, parents[group]), text("g%d", group), &id));
    if (is_enhanced(file))
        define_user_types(file);
    file->no_fill = is_netcdf4(file) && percent(10);
    if (file->no_fill)
        OK(TRACED(nc_set_fill(file->ncid, NC_NOFILL, NULL), "nc_set_fill(NC_NOFILL)"));

    bool large = percent(30);
    define_dimension(file, 0, true, percent(20));
    if (file->group_count > 1 && percent(60))
        define_dimension(file, between(1, file->group_count - 1), true, false);
    for (int count = between(4, MAX_DEFINED_DIMS); file->dim_count < count;) {
        int group = file->dim_count < 3 ? 0 : below(file->group_count);
        bool unlimited = is_enhanced(file) && percent(20);
        define_dimension(file, group, unlimited, large && percent(60));
    }
    if (file->group_count > 1 && percent(40)) {
        end_definitions(file);
        forbid_coordinates(file);
        file->defining = true;
    }
    for (int i = between(1, 4); i > 0; i--)
        define_variable(file);
    forbid_coordinates(file);
}

static nc_type random_type(const struct file *file)
{
    if (percent(35))
        return percent(60) ? NC_FLOAT : NC_DOUBLE;
    if (is_enhanced(file) && percent(15))
        return file->user_types[below(LENGTH(file->user_types))];
    bool all = is_enhanced(file) || file->format == NC_64BIT_DATA;
    return between(NC_BYTE, all ? NC_UINT64 : NC_DOUBLE);
}

/* Gives the variable distinct dimensions, and returns the most values that it can hold. */
static size_t choose_dimensions(struct file *file, struct var *var)
{
    size_t values = 1;
    unsigned used = 0;
    int rank = percent(6) ? 0 : between(1, MAX_RANK);
    for (int attempt = 0; attempt < 20 && var->rank < rank; attempt++) {
        int index = below(attempt > 0 ? file->dim_count : ONE_OF(int, 1, 2, 2, file->dim_count));
        struct dim *dim = &file->dims[index];
        if ((used >> index & 1) || values * dim->limit > MAX_VALUES)
            continue;
        /* Stock's nc_enddef fails if it comes to a variable before one of its dimensions. */
        if (dim->group > var->group && !file->dimensions_are_stored)
            continue;
        if (dim->unlimited && var->rank > 0 && (!is_enhanced(file) || percent(40)))
            continue;
        /* Stock counts only the records of variables in the dimension's group and below it. */
        if (dim->unlimited && !is_in_scope(dim, var->group)) {
            dim->untracked = true;
            var->carrier = LIBNETCDF;
        }
        used |= 1u << index;
        values *= dim->limit;
        var->extent[var->rank] = dim->unlimited ? 0 : dim->limit;
        var->dims[var->rank++] = dim;
    }
    if (var->rank == 1 && !is_in_scope(var->dims[0], var->group) &&
        stock_loses_a_lone_dimension_out_of_scope()) {
        *var = (struct var){.group = var->group, .type = var->type, .size = var->size};
        return choose_dimensions(file, var);
    }
    return values;
}

static void define_filters(int ncid, struct var *var)
{
    int id = var->id;
    bool checksum_first = percent(10);
    if (checksum_first)
        TRACED(nc_def_var_fletcher32(ncid, id, 1), "  nc_def_var_fletcher32");
    int shuffle = percent(60);
    int level = percent(50) ? 1 : between(2, 9);
    int codec = below(100);
    bool deflate = codec < 45;
    if (deflate || (shuffle && codec < 75))
        TRACED(nc_def_var_deflate(ncid, id, shuffle, deflate, level),
               "  nc_def_var_deflate(shuffle %d, deflate %d, level %d)", shuffle, deflate, level);
    if (codec >= 45 && codec < 65 && nc_inq_filter_avail(ncid, H5Z_FILTER_ZSTD) == NC_NOERR)
        TRACED(nc_def_var_zstandard(ncid, id, level), "  nc_def_var_zstandard(%d)", level);
    if (codec >= 65 && codec < 69 && nc_inq_filter_avail(ncid, H5Z_FILTER_BZIP2) == NC_NOERR)
        TRACED(nc_def_var_bzip2(ncid, id, level), "  nc_def_var_bzip2(%d)", level);
    if (!checksum_first && percent(10))
        TRACED(nc_def_var_fletcher32(ncid, id, 1), "  nc_def_var_fletcher32");
}

static void define_layout(int ncid, struct var *var, size_t values)
{
    int unlimited = 0;
    for (int d = 0; d < var->rank; d++)
        unlimited += var->dims[d]->unlimited;
    if (!unlimited && (var->rank == 0 || percent(35))) {
        if (values * var->size < 30000 && percent(30))
            TRACED(nc_def_var_chunking(ncid, var->id, NC_COMPACT, NULL), "  NC_COMPACT");
        return;
    }

    /* With two unlimited dimensions the default chunks are megabytes, which only costs time. */
    bool choose_chunks = percent(unlimited > 1 ? 98 : 80);
    /* Stock trims the default chunk of a series to a stale length: the one that the dimension had
     * when it was first asked for, even from within a put or get. */
    if (var->rank == 1 && unlimited && (var->dims[0]->length > 0 || var->dims[0]->untracked))
        choose_chunks = true;
    if (choose_chunks) {
        size_t chunks;
        do {
            chunks = 1;
            for (int d = 0; d < var->rank; d++) {
                size_t limit = var->dims[d]->limit;
                var->chunk[d] = percent(25) ? limit : percent(25) ? 1 : between(1, limit);
                chunks *= (limit + var->chunk[d] - 1) / var->chunk[d];
            }
        } while (chunks > 600);
        OK(TRACED(nc_def_var_chunking(ncid, var->id, NC_CHUNKED, var->chunk),
                  "  nc_def_var_chunking(%s)", list(var->chunk, var->rank)));
    }
    define_filters(ncid, var);
    int layout;
    OK(nc_inq_var_chunking(ncid, var->id, &layout, var->chunk));
    if (layout != NC_CHUNKED)
        memset(var->chunk, 0, sizeof var->chunk);
}

static void define_quantization(int ncid, struct var *var)
{
    int mode = between(NC_QUANTIZE_BITGROOM, NC_QUANTIZE_BITROUND);
    int most = var->type == NC_FLOAT ? 6 : 14;
    int digits = between(1, mode == NC_QUANTIZE_BITROUND ? 3 * most : most);
    OK(TRACED(nc_def_var_quantize(ncid, var->id, mode, digits), "  nc_def_var_quantize(%d, %d)",
              mode, digits));
    var->quantize = mode;
}

void define_fill_value(struct file *file, struct var *var)
{
    _Alignas(double) char value[MAX_VALUE_SIZE];
    random_values(value, 1, var->type, var->size, var->quantize);
    int ncid = group_id(file->ncid, var->group);
    int status = TRACED(nc_put_att(ncid, var->id, "_FillValue", var->type, 1, value),
                        "nc_put_att(v%td, _FillValue)", var - file->vars);
    if (status == NC_ELATEFILL && !var->has_fill_value && stock_trips_over_a_refused_fill_value())
        OK(TRACED(nc_del_att(ncid, var->id, "_FillValue"), "nc_del_att(v%td, _FillValue)",
                  var - file->vars));
    if (status != NC_NOERR)
        return;
    /* Stock stays in data mode to replace a _FillValue. It then recreates the dataset only at the
     * next sync or close, and loses all that was put until then. */
    if (var->has_fill_value)
        TRACED(nc_redef(file->ncid), "nc_redef");
    var->has_fill_value = true;
    if (var->quantize) {
        var->fills[1] = var->fills[0];
        OK(nc_get_att_double(ncid, var->id, "_FillValue", &var->fills[0]));
    }
}

static void define_typed_variable(struct file *file, nc_type type, unsigned chance_of_quantizing)
{
    int index = file->var_count++;
    struct var *var = &file->vars[index];
    var->group = below(file->group_count);
    var->type = type;
    int ncid = group_id(file->ncid, var->group);
    OK(nc_inq_type(ncid, var->type, NULL, &var->size));
    size_t values = choose_dimensions(file, var);

    const char *name = text("v%d", index);
    struct dim *first = var->dims[0];
    /* Stock can ruin a file by giving an existing dimension its coordinate variable. */
    if (var->rank == 1 && first->group == var->group && first->may_get_coordinate && percent(40)) {
        name = text("d%td", first - file->dims);
        var->is_coordinate = true;
        first->may_get_coordinate = false;
    }
    var->name = name;
    int dimids[MAX_RANK];
    size_t indexes[MAX_RANK];
    for (int d = 0; d < var->rank; d++) {
        dimids[d] = var->dims[d]->id;
        indexes[d] = var->dims[d] - file->dims;
    }
    OK(TRACED(nc_def_var(ncid, name, var->type, var->rank, dimids, &var->id),
              "v%d = nc_def_var(group %d, \"%s\", type %d, dims %s)", index, var->group, name,
              var->type, list(indexes, var->rank)));

    bool is_user_type = var->type > NC_MAX_ATOMIC_TYPE;
    if (is_netcdf4(file)) {
        define_layout(ncid, var, values);
        if (!is_user_type && var->type != NC_CHAR && percent(20)) {
            var->big_endian = percent(80);
            int order = var->big_endian ? NC_ENDIAN_BIG : NC_ENDIAN_LITTLE;
            OK(TRACED(nc_def_var_endian(ncid, var->id, order), "  nc_def_var_endian(%d)", order));
        }
        /* In the classic model stock's nc_enddef stops half way at a quantized variable. */
        if ((type == NC_FLOAT || type == NC_DOUBLE) && is_enhanced(file) &&
            percent(chance_of_quantizing))
            define_quantization(ncid, var);
        if (!is_user_type && percent(15)) {
            OK(TRACED(nc_def_var_fill(ncid, var->id, NC_NOFILL, NULL), "  NC_NOFILL"));
            var->unfilled = true;
        }
    }
    if (!var->unfilled && percent(is_user_type ? 70 : 30))
        define_fill_value(file, var);
    else
        var->unfilled |= is_user_type;
    var->unfilled |= file->no_fill;
}

void define_variable(struct file *file)
{
    define_typed_variable(file, random_type(file), 30);
}

void define_quantized_variable(struct file *file)
{
    define_typed_variable(file, percent(60) ? NC_FLOAT : NC_DOUBLE, 100);
}
