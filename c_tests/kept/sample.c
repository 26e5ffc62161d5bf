#include "kept.h"

#include <unistd.h>

void write_sample(const char *path, int version)
{
    int ncid, group, dimids[2], varid;
    nc_type list;
    float values[2 * WIDTH];
    for (size_t i = 0; i < LENGTH(values); i++)
        values[i] = 100 * version + i;
    const char *word = text("word %d", version);
    OK(nc_create(path, NC_NETCDF4, &ncid));
    OK(nc_put_att_int(ncid, NC_GLOBAL, "version", NC_INT, 1, &version));
    OK(nc_def_dim(ncid, "time", NC_UNLIMITED, &dimids[0]));
    OK(nc_def_dim(ncid, text("x%d", version), WIDTH, &dimids[1]));
    OK(nc_def_var(ncid, "t", NC_FLOAT, 2, dimids, &varid));
    OK(nc_def_var_fletcher32(ncid, varid, NC_FLETCHER32));
    OK(nc_put_vara_float(ncid, varid, SIZES(0, 0), SIZES(2, WIDTH), values));
    OK(nc_def_var(ncid, "word", NC_STRING, 0, NULL, &varid));
    OK(nc_put_var_string(ncid, varid, &word));
    OK(nc_def_grp(ncid, "g", &group));
    OK(nc_def_var(group, "u", NC_FLOAT, 1, &dimids[1], &varid));
    OK(nc_put_var_float(group, varid, (float[WIDTH]){-version, -2.5, -3.5, -4.5}));
    OK(nc_def_vlen(group, "list", NC_INT, &list));
    OK(nc_put_att(group, varid, "numbers", list, 1, &(nc_vlen_t){1, &version}));
    OK(nc_close(ncid));
}

void edit_sample(const char *path)
{
    int ncid;
    OK(nc_open(path, NC_WRITE, &ncid));
    OK(nc_put_att_int(ncid, NC_GLOBAL, "version", NC_INT, 1, &(int){3}));
    OK(nc_put_vara_float(ncid, 0, SIZES(1, 0), SIZES(2, WIDTH), (float[2 * WIDTH]){7, 8, 9}));
    OK(nc_close(ncid));
}

void describe(int ncid)
{
    char path[256], name[NC_MAX_NAME + 1], *word;
    int format, mode, version, group, parent;
    size_t records;
    nc_vlen_t numbers;
    OK(nc_inq_path(ncid, NULL, path));
    OK(nc_inq_format_extended(ncid, &format, &mode));
    OK(nc_get_att_int(ncid, NC_GLOBAL, "version", &version));
    OK(nc_inq_dimlen(ncid, 0, &records));
    OK(nc_inq_dimname(ncid, 1, name));
    OK(nc_get_var_string(ncid, 1, &word));
    OK(nc_inq_grp_ncid(ncid, "g", &group));
    OK(nc_inq_grp_parent(group, &parent));
    OK(nc_get_att(group, 0, "numbers", &numbers));
    say("%s is %#x, mode %#x, version %d, %zu by %s, %s, group %#x of %#x, list %d", path, ncid, mode,
        version, records, name, word, group, parent, *(int *)numbers.p);
    OK(nc_free_string(1, &word));
    OK(nc_free_vlen(&numbers));
    OK(get_all(ncid, "/t"));
    OK(get_all(ncid, "/g/u"));
}

void close_from(int ncid, enum origin origin)
{
    static long long reused_before;
    static pid_t counted_by;
    OK(nc_close(ncid));
    if (!shim_is_loaded())
        return;
    if (counted_by != getpid())
        counted_by = getpid(), reused_before = 0;
    long long reused = report_process("reused_opens");
    if (origin != EITHER && (reused > reused_before) != (origin == KEPT))
        FAIL("an open was %s, after %lld that were reused", origin == KEPT ? "real" : "reused",
             reused_before);
    reused_before = reused;
}

void visit(const char *path, enum origin origin)
{
    int ncid;
    OK(nc_open(path, NC_NOWRITE, &ncid));
    describe(ncid);
    close_from(ncid, origin);
}

void get_kept(const char *path)
{
    visit(path, ANEW);
    visit(path, KEPT);
}

void visit_plain(const char *path, enum origin origin)
{
    int ncid;
    float values[SIZE];
    OK(nc_open(path, NC_NOWRITE, &ncid));
    int status = nc_get_var_float(ncid, 0, values);
    say_values(text("%s gives %d", path, status), values, status == NC_NOERR ? SIZE : 0);
    close_from(ncid, origin);
}

static size_t negate(unsigned flags, size_t count, const unsigned *parameters, size_t bytes,
                     size_t *room, void **chunk)
{
    (void)flags, (void)count, (void)parameters, (void)room;
    for (size_t i = 0; i < bytes / sizeof(float); i++)
        ((float *)*chunk)[i] *= -1;
    return bytes;
}

void register_negate(void)
{
    H5_OK(H5Zregister(&(H5Z_class2_t){H5Z_CLASS_T_VERS, NEGATE, 1, 1, "negate", .filter = negate}));
}

void copy_bytes(const char *from, const char *to)
{
    size_t size;
    char *bytes = read_file(from, &size);
    write_file(to, bytes, size);
    free(bytes);
}

void let_files_settle(void)
{
    if (shim_is_loaded())
        usleep(2050 * 1000);
}
