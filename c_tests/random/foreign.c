/* Files that foreign.py makes with h5py: having them made, and learning what is in one. */
#include "sequence.h"

enum { MORE_RECORDS = 10 };

bool plays_foreign_files(void)
{
    return getenv("MAKE_FILES") != NULL;
}

void make_foreign_files(const char *seeds)
{
    const char *command = text("%s %s", getenv("MAKE_FILES"), seeds);
    CHECK_EQ(run_command(STOCK, (const char *[]){"sh", "-c", command, NULL}), 0);
}

/* foreign.py starts each name with the kind of the variable. */
static enum carrier carrier_of(const char *name)
{
    static const struct {
        const char *kind;
        enum carrier carrier;
    } kinds[] = {
        {"plain", PIPELINE},
        {"external", LIBNETCDF},
        {"virtual", LIBNETCDF},
        {"bounded", LIBNETCDF},
    };
    for (size_t i = 0; i < LENGTH(kinds); i++)
        if (strstr(name, kinds[i].kind) == name)
            return kinds[i].carrier;
    return EITHER;
}

static void discover_dimensions(struct file *file, int group)
{
    int ncid = group_id(file->ncid, group);
    int count, ids[MAX_DIMS], unlimited_count, unlimited_ids[MAX_DIMS];
    OK(nc_inq_ndims(ncid, &count));
    CHECK(file->dim_count + count <= MAX_DIMS);
    OK(nc_inq_dimids(ncid, NULL, ids, false));
    OK(nc_inq_unlimdims(ncid, &unlimited_count, unlimited_ids));
    for (int i = 0; i < count; i++) {
        struct dim *dim = &file->dims[file->dim_count++];
        *dim = (struct dim){.id = ids[i], .group = group};
        OK(nc_inq_dimlen(ncid, dim->id, &dim->length));
        for (int u = 0; u < unlimited_count; u++)
            dim->unlimited |= unlimited_ids[u] == dim->id;
        dim->limit = dim->length + (dim->unlimited ? MORE_RECORDS : 0);
        /* Even a put that fails at a dataset's maximum shape can lengthen it. */
        dim->untracked = dim->unlimited;
    }
}

static struct dim *dimension_with_id(struct file *file, int id)
{
    for (struct dim *dim = file->dims; dim < &file->dims[file->dim_count]; dim++)
        if (dim->id == id)
            return dim;
    FAIL("there is no dimension %d", id);
}

static void discover_variable(struct file *file, int group, int varid)
{
    CHECK(file->var_count < MAX_VARS);
    int ncid = group_id(file->ncid, group);
    struct var *var = &file->vars[file->var_count++];
    *var = (struct var){.id = varid, .group = group, .reopened = true};
    char name[NC_MAX_NAME + 1];
    int dimids[MAX_RANK], layout, order;
    OK(nc_inq_var(ncid, varid, name, &var->type, &var->rank, dimids, NULL));
    OK(nc_inq_var_chunking(ncid, varid, &layout, var->chunk));
    OK(nc_inq_var_endian(ncid, varid, &order));
    var->name = text("%s", name);
    var->size = size_of_atomic(var->type);
    var->big_endian = order == NC_ENDIAN_BIG;
    var->carrier = carrier_of(name);
    if (nc_inq_attid(ncid, varid, "most_records", NULL) == NC_NOERR)
        OK(nc_get_att_int(ncid, varid, "most_records", &var->most_records));
    if (layout != NC_CHUNKED)
        memset(var->chunk, 0, sizeof var->chunk);

    size_t indexes[MAX_RANK];
    for (int d = 0; d < var->rank; d++) {
        var->dims[d] = dimension_with_id(file, dimids[d]);
        var->extent[d] = var->dims[d]->length;
        indexes[d] = var->dims[d] - file->dims;
    }
    trace("v%td is %s/%s: type %d, dims %s, shape %s, chunks %s\n", var - file->vars,
          group_paths[group], name, var->type, list(indexes, var->rank),
          list(var->extent, var->rank), list(var->chunk, var->rank));
}

void discover_file(struct file *file)
{
    /* The root and /g1. */
    file->group_count = 2;
    for (int group = 0; group < file->group_count; group++) {
        int count;
        discover_dimensions(file, group);
        OK(nc_inq_nvars(group_id(file->ncid, group), &count));
        for (int varid = 0; varid < count; varid++)
            discover_variable(file, group, varid);
    }
}
