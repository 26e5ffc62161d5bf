/* Copies any netCDF file to netCDF-4 through GPU memory. The part that matters is copy_values():
 * the pointer that nc_get_vara and nc_put_vara get there is a device pointer.
 *
 *     cc device_copy.c -o device_copy $(pkg-config --cflags --libs ncgds netcdf) -ldl
 *     NCGDS_REPORT=stderr ./device_copy in.nc out.nc
 */
#include <dlfcn.h>
#include <netcdf_gds.h>
#include <stdbool.h>

#include "check.h"

enum { SLAB_BYTES = 64 << 20, MAX_IDS = 1 << 16 };

/* The output's id for each dimension and user-defined type of the input. */
static int new_dimid[MAX_IDS];
static nc_type new_type[MAX_IDS];
/* Whether values of a type point to host memory, as strings and vlens do. */
static bool holds_pointers[MAX_IDS] = {[NC_STRING] = true};

/* A program built with the CUDA toolkit would use cudaMalloc. This one loads the driver by hand,
 * so that it builds anywhere. */
static int (*device_alloc)(void **pointer, size_t size);
static int (*device_free)(void *pointer);

static void start_gpu(void)
{
    void *cuda = dlopen("libcuda.so.1", RTLD_NOW);
    if (!cuda)
        die("no CUDA driver", dlerror());
    int (*init)(unsigned) = dlsym(cuda, "cuInit");
    int (*retain_context)(void **, int) = dlsym(cuda, "cuDevicePrimaryCtxRetain");
    int (*set_context)(void *) = dlsym(cuda, "cuCtxSetCurrent");
    device_alloc = dlsym(cuda, "cuMemAlloc_v2");
    device_free = dlsym(cuda, "cuMemFree_v2");
    void *context;
    if (init(0) || retain_context(&context, 0) || set_context(context))
        die("CUDA", "there is no usable GPU");
}

static int checked_id(int id)
{
    if (id >= MAX_IDS)
        die("the input", "too many dimensions or types");
    return id;
}

static nc_type output_type(nc_type type)
{
    return type <= NC_MAX_ATOMIC_TYPE ? type : new_type[checked_id(type)];
}

static void copy_type(int in, int out, nc_type type)
{
    char name[NC_MAX_NAME + 1];
    size_t size, members;
    nc_type base;
    int class;
    nc_type *copy = &new_type[checked_id(type)];
    NC(nc_inq_user_type(in, type, name, &size, &base, &members, &class));
    if (class == NC_OPAQUE) {
        NC(nc_def_opaque(out, size, name, copy));
    } else if (class == NC_VLEN) {
        NC(nc_def_vlen(out, name, output_type(base), copy));
        holds_pointers[type] = true;
    } else if (class == NC_ENUM) {
        NC(nc_def_enum(out, base, name, copy));
        for (size_t i = 0; i < members; i++) {
            long long value;
            NC(nc_inq_enum_member(in, type, i, name, &value));
            NC(nc_insert_enum(out, *copy, name, &value));
        }
    } else {
        NC(nc_def_compound(out, size, name, copy));
        for (size_t i = 0; i < members; i++) {
            size_t offset;
            int rank, shape[NC_MAX_VAR_DIMS];
            NC(nc_inq_compound_field(in, type, i, name, &offset, &base, &rank, shape));
            NC(nc_insert_array_compound(out, *copy, name, offset, output_type(base), rank, shape));
            holds_pointers[type] |= holds_pointers[base];
        }
    }
}

static void copy_dimension(int in, int out, int dimid)
{
    char name[NC_MAX_NAME + 1];
    size_t length;
    int count;
    NC(nc_inq_dim(in, dimid, name, &length));
    NC(nc_inq_unlimdims(in, &count, NULL));
    int unlimited[count + 1];
    NC(nc_inq_unlimdims(in, NULL, unlimited));
    while (count--)
        if (unlimited[count] == dimid)
            length = NC_UNLIMITED;
    NC(nc_def_dim(out, name, length, &new_dimid[checked_id(dimid)]));
}

static void copy_attributes(int in, int out, int varid)
{
    int count;
    NC(nc_inq_varnatts(in, varid, &count));
    for (int i = 0; i < count; i++) {
        char name[NC_MAX_NAME + 1];
        NC(nc_inq_attname(in, varid, i, name));
        NC(nc_copy_att(in, varid, name, out, varid));
    }
}

/* Variables are defined in order, so each keeps its id. Chunks, shuffle and deflate are kept. */
static void copy_definition(int in, int out, int varid)
{
    char name[NC_MAX_NAME + 1];
    nc_type type;
    int rank, dimids[NC_MAX_VAR_DIMS], layout, shuffle, deflate, level;
    size_t chunks[NC_MAX_VAR_DIMS];
    NC(nc_inq_var(in, varid, name, &type, &rank, dimids, NULL));
    for (int d = 0; d < rank; d++)
        dimids[d] = new_dimid[dimids[d]];
    NC(nc_def_var(out, name, output_type(type), rank, dimids, NULL));
    NC(nc_inq_var_chunking(in, varid, &layout, chunks));
    if (layout == NC_CHUNKED) {
        NC(nc_def_var_chunking(out, varid, layout, chunks));
        NC(nc_inq_var_deflate(in, varid, &shuffle, &deflate, &level));
        if ((shuffle || deflate) && !holds_pointers[type])
            NC(nc_def_var_deflate(out, varid, shuffle, deflate, level));
    }
    copy_attributes(in, out, varid);
}

static void copy_values(int in, int out, int varid)
{
    nc_type type;
    int rank, dimids[NC_MAX_VAR_DIMS];
    size_t start[NC_MAX_VAR_DIMS] = {0}, count[NC_MAX_VAR_DIMS] = {1};
    size_t value_bytes, row_values = 1;
    NC(nc_inq_var(in, varid, NULL, &type, &rank, dimids, NULL));
    NC(nc_inq_type(in, type, NULL, &value_bytes));
    for (int d = 0; d < rank; d++) {
        NC(nc_inq_dimlen(in, dimids[d], &count[d]));
        row_values *= d > 0 ? count[d] : 1;
    }
    size_t rows = count[0];
    size_t row_bytes = row_values * value_bytes;
    if (rows == 0 || row_bytes == 0)
        return;
    size_t slab_rows = 1 + SLAB_BYTES / row_bytes;
    slab_rows = slab_rows < rows ? slab_rows : rows;

    bool on_gpu = !holds_pointers[type];
    void *slab = on_gpu ? NULL : malloc(slab_rows * row_bytes);
    if (on_gpu ? device_alloc(&slab, slab_rows * row_bytes) != 0 : !slab)
        die("a slab of values", "out of memory");
    for (; start[0] < rows; start[0] += slab_rows) {
        count[0] = slab_rows < rows - start[0] ? slab_rows : rows - start[0];
        NC(nc_get_vara(in, varid, start, count, slab));
        NC(nc_put_vara(out, varid, start, count, slab));
        if (!on_gpu)
            NC(nc_reclaim_data(in, type, slab, count[0] * row_values));
    }
    if (on_gpu)
        device_free(slab);
    else
        free(slab);
}

/* Calls `visit` for a group and its counterpart, and then for all groups inside it. */
static void each_group(int in, int out, void (*visit)(int in, int out))
{
    visit(in, out);
    int count;
    NC(nc_inq_grps(in, &count, NULL));
    int groups[count + 1];
    NC(nc_inq_grps(in, NULL, groups));
    for (int i = 0; i < count; i++) {
        char name[NC_MAX_NAME + 1];
        int copy;
        NC(nc_inq_grpname(groups[i], name));
        if (nc_inq_grp_ncid(out, name, &copy) != NC_NOERR)
            NC(nc_def_grp(out, name, &copy));
        each_group(groups[i], copy, visit);
    }
}

static void copy_types_and_dimensions(int in, int out)
{
    int types, dims;
    NC(nc_inq_typeids(in, &types, NULL));
    NC(nc_inq_dimids(in, &dims, NULL, 0));
    int ids[types + dims + 1];
    NC(nc_inq_typeids(in, NULL, ids));
    for (int i = 0; i < types; i++)
        copy_type(in, out, ids[i]);
    NC(nc_inq_dimids(in, NULL, ids, 0));
    for (int i = 0; i < dims; i++)
        copy_dimension(in, out, ids[i]);
}

static void copy_variables(int in, int out)
{
    int count;
    NC(nc_inq_nvars(in, &count));
    copy_attributes(in, out, NC_GLOBAL);
    for (int varid = 0; varid < count; varid++)
        copy_definition(in, out, varid);
    for (int varid = 0; varid < count; varid++)
        copy_values(in, out, varid);
}

int main(int argc, char **argv)
{
    if (argc != 3)
        die("usage", "device_copy IN OUT");
    start_gpu();
    int in, out;
    NC(nc_open(argv[1], NC_NOWRITE | NC_HDF5GDS, &in));
    NC(nc_create(argv[2], NC_NETCDF4 | NC_HDF5GDS, &out));
    each_group(in, out, copy_types_and_dimensions);
    each_group(in, out, copy_variables);
    NC(nc_close(out));
    NC(nc_close(in));
    return 0;
}
