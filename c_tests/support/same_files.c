/* same_files [--values] A B: compares two netCDF files through stock libnetcdf, bit for bit, and
 * prints the first difference. With --values, the format and storage settings may differ. */
#include "support.h"

#include <netcdf_filter.h>

static bool values_only;
static char **paths;

static void require(bool same, const char *owner, const char *what)
{
    if (same)
        return;
    fprintf(stderr, "%s and %s differ: %s: %s\n", paths[0], paths[1], owner, what);
    exit(1);
}

static size_t size_of(int ncid, nc_type type)
{
    size_t size;
    OK(nc_inq_type(ncid, type, NULL, &size));
    return size;
}

/* The index of the first of `count` values that differs, or `count`. */
static size_t first_difference(int ncid, nc_type type, const char *a, const char *b, size_t count);

static bool same_value(int ncid, nc_type type, int class, const void *a, const void *b)
{
    if (class == NC_STRING) {
        const char *x = *(char *const *)a;
        const char *y = *(char *const *)b;
        return strcmp(x ? x : "", y ? y : "") == 0;
    }
    nc_type base;
    size_t fields;
    OK(nc_inq_user_type(ncid, type, NULL, NULL, &base, &fields, NULL));
    if (class == NC_VLEN) {
        const nc_vlen_t *x = a;
        const nc_vlen_t *y = b;
        return x->len == y->len && first_difference(ncid, base, x->p, y->p, x->len) == x->len;
    }
    for (size_t field = 0; field < fields; field++) {
        size_t at;
        size_t count = 1;
        int rank;
        int shape[NC_MAX_VAR_DIMS];
        OK(nc_inq_compound_field(ncid, type, field, NULL, &at, &base, &rank, shape));
        while (rank--)
            count *= shape[rank];
        if (first_difference(ncid, base, (const char *)a + at, (const char *)b + at, count) < count)
            return false;
    }
    return true;
}

static size_t first_difference(int ncid, nc_type type, const char *a, const char *b, size_t count)
{
    size_t size = size_of(ncid, type);
    int class = type;
    if (type > NC_MAX_ATOMIC_TYPE)
        OK(nc_inq_user_type(ncid, type, NULL, NULL, NULL, NULL, &class));
    bool plain = class != NC_STRING && class != NC_VLEN && class != NC_COMPOUND;
    if (count == 0 || memcmp(a, b, count * size) == 0)
        return count;
    size_t i = 0;
    for (; i < count; i++, a += size, b += size)
        if (plain ? memcmp(a, b, size) != 0 : !same_value(ncid, type, class, a, b))
            break;
    return i;
}

static void compare_values(int ncid, nc_type type, char *values[2], size_t count, const char *owner)
{
    size_t at = first_difference(ncid, type, values[0], values[1], count);
    if (at < count) {
        size_t size = size_of(ncid, type);
        uint64_t bits[2] = {0, 0};
        for (int f = 0; f < 2; f++)
            memcpy(&bits[f], values[f] + at * size, size < 8 ? size : 8);
        require(false, owner, text("value %zu is 0x%lx and 0x%lx", at, bits[0], bits[1]));
    }
    free(values[0]);
    free(values[1]);
}

static void compare_attributes(const int ncid[2], const int varid[2], const char *owner)
{
    int count[2];
    for (int f = 0; f < 2; f++)
        OK(nc_inq_varnatts(ncid[f], varid[f], &count[f]));
    require(count[0] == count[1], owner, "number of attributes");
    for (int i = 0; i < count[0]; i++) {
        char name[NC_MAX_NAME + 1];
        nc_type type[2];
        size_t length[2];
        char *values[2];
        OK(nc_inq_attname(ncid[0], varid[0], i, name));
        for (int f = 0; f < 2; f++) {
            require(!nc_inq_att(ncid[f], varid[f], name, &type[f], &length[f]), owner, name);
            values[f] = calloc(length[f] + 1, size_of(ncid[f], type[f]));
            OK(nc_get_att(ncid[f], varid[f], name, values[f]));
        }
        require(type[0] == type[1] && length[0] == length[1], owner, name);
        compare_values(ncid[0], type[0], values, length[0], text("%s:%s", owner, name));
    }
}

static void compare_storage(const int ncid[2], const int varid[2], const char *name)
{
    struct {
        int layout, endian, no_fill;
        size_t chunks[NC_MAX_VAR_DIMS], filter_count;
        unsigned filters[32], parameters[32][32];
    } storage[2], *s = storage;
    memset(storage, 0, sizeof storage);
    for (int f = 0; f < 2; f++, s++) {
        OK(nc_inq_var_chunking(ncid[f], varid[f], &s->layout, s->chunks));
        OK(nc_inq_var_endian(ncid[f], varid[f], &s->endian));
        OK(nc_inq_var_fill(ncid[f], varid[f], &s->no_fill, NULL));
        OK(nc_inq_var_filter_ids(ncid[f], varid[f], &s->filter_count, s->filters));
        for (size_t i = 0, n; i < s->filter_count; i++)
            OK(nc_inq_var_filter_info(ncid[f], varid[f], s->filters[i], &n, s->parameters[i]));
    }
    require(!memcmp(&storage[0], &storage[1], sizeof *s), name, "layout, fill or filters");
}

static void compare_variable(const int ncid[2], int first, bool with_storage)
{
    char name[NC_MAX_NAME + 1];
    int varid[2];
    int rank[2];
    nc_type type[2];
    size_t shape[2][NC_MAX_VAR_DIMS];
    size_t count[2] = {1, 1};
    char *values[2];
    OK(nc_inq_varname(ncid[0], first, name));
    for (int f = 0; f < 2; f++) {
        int dimids[NC_MAX_VAR_DIMS];
        require(!nc_inq_varid(ncid[f], name, &varid[f]), name, "only in the first");
        OK(nc_inq_var(ncid[f], varid[f], NULL, &type[f], &rank[f], dimids, NULL));
        for (int d = 0; d < rank[f]; d++) {
            OK(nc_inq_dimlen(ncid[f], dimids[d], &shape[f][d]));
            count[f] *= shape[f][d];
        }
        /* Zeroed, because storage that was never written or filled leaves the buffer alone. */
        values[f] = calloc(count[f] + 1, size_of(ncid[f], type[f]));
        if (count[f])
            OK(nc_get_var(ncid[f], varid[f], values[f]));
    }
    require(type[0] == type[1] && rank[0] == rank[1], name, "type or rank");
    require(!memcmp(shape[0], shape[1], rank[0] * sizeof(size_t)), name, "shape");
    compare_values(ncid[0], type[0], values, count[0], name);
    compare_attributes(ncid, varid, name);
    if (with_storage)
        compare_storage(ncid, varid, name);
}

static void compare_group(const int ncid[2], bool with_storage)
{
    char name[NC_MAX_NAME + 1];
    int dims[2];
    int variables[2];
    int groups[2];
    OK(nc_inq_grpname(ncid[0], name));
    for (int f = 0; f < 2; f++) {
        OK(nc_inq(ncid[f], &dims[f], &variables[f], NULL, NULL));
        OK(nc_inq_grps(ncid[f], &groups[f], NULL));
    }
    require(dims[0] == dims[1], name, "number of dimensions");
    require(variables[0] == variables[1], name, "number of variables");
    require(groups[0] == groups[1], name, "number of groups");
    compare_attributes(ncid, (int[]){NC_GLOBAL, NC_GLOBAL}, name);
    for (int varid = 0; varid < variables[0]; varid++)
        compare_variable(ncid, varid, with_storage);

    int children[groups[0] + 1];
    OK(nc_inq_grps(ncid[0], NULL, children));
    for (int i = 0; i < groups[0]; i++) {
        int child[2] = {children[i]};
        OK(nc_inq_grpname(child[0], name));
        require(!nc_inq_grp_ncid(ncid[1], name, &child[1]), name, "only in the first");
        compare_group(child, with_storage);
    }
}

int main(int argc, char **argv)
{
    values_only = argc == 4 && strcmp(argv[1], "--values") == 0;
    if (argc != 3 + values_only)
        FAIL("usage: same_files [--values] A B");
    CHECK(!shim_is_loaded());
    paths = argv + 1 + values_only;

    int ncid[2];
    int format[2];
    for (int f = 0; f < 2; f++) {
        OK(nc_open(paths[f], NC_NOWRITE, &ncid[f]));
        OK(nc_inq_format(ncid[f], &format[f]));
    }
    require(values_only || format[0] == format[1], "/", "format");
    bool is_hdf5 = format[0] == NC_FORMAT_NETCDF4 || format[0] == NC_FORMAT_NETCDF4_CLASSIC;
    compare_group(ncid, is_hdf5 && !values_only);
    for (int f = 0; f < 2; f++)
        OK(nc_close(ncid[f]));
    return 0;
}
