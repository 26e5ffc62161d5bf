#include "transcript.h"

#include <glob.h>
#include <hdf5.h>
#include <stdarg.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_VALUES = 256, MAX_RANK = 2 };

void say(const char *format, ...)
{
    FILE *transcript = fopen("transcript.txt", "a");
    CHECK(transcript);
    va_list args;
    va_start(args, format);
    vfprintf(transcript, format, args);
    va_end(args);
    fputc('\n', transcript);
    fclose(transcript);
}

void say_values(const char *what, const float *values, size_t count)
{
    char line[MAX_VALUES * 20] = "";
    CHECK(count <= MAX_VALUES);
    for (size_t i = 0, end = 0; i < count; i++)
        end += sprintf(line + end, " %.9g", values[i]);
    say("%s:%s", what, line);
}

static herr_t say_dataset(hid_t file, const char *name, const H5L_info_t *link, void *path)
{
    if (link->type != H5L_TYPE_HARD)
        return 0;
    hid_t object = H5Oopen(file, name, H5P_DEFAULT);
    CHECK(object >= 0);
    if (H5Iget_type(object) == H5I_DATASET) {
        float values[MAX_VALUES] = {0};
        hid_t space = H5Dget_space(object);
        hssize_t count = H5Sget_simple_extent_npoints(space);
        CHECK(count <= MAX_VALUES);
        CHECK(H5Dread(object, H5T_NATIVE_FLOAT, H5S_ALL, H5S_ALL, H5P_DEFAULT, values) >= 0);
        say_values(text("on disk, %s/%s", (char *)path, name), values, count);
        H5Sclose(space);
    }
    return H5Oclose(object);
}

/* Through HDF5, which also shows the records that libnetcdf would not count. */
STEP(say_what_is_on_disk)
{
    glob_t files;
    CHECK_EQ(glob("*.nc", 0, NULL, &files), 0);
    for (char **path = files.gl_pathv; *path; path++) {
        hid_t file = H5Fopen(*path, H5F_ACC_RDONLY, H5P_DEFAULT);
        CHECK(file >= 0);
        CHECK(H5Lvisit(file, H5_INDEX_NAME, H5_ITER_INC, say_dataset, *path) >= 0);
        H5Fclose(file);
    }
    globfree(&files);
}

void same_as_stock(const char *step, const char *arg)
{
    static int runs;
    if (runs++ > 0)
        CHECK_EQ(chdir(".."), 0);
    const char *folders[] = {[STOCK] = text("%d-stock", runs), [SHIM] = text("%d-ours", runs)};
    for (enum library library = STOCK; library <= SHIM; library++) {
        CHECK(mkdir(folders[library], 0755) == 0 && chdir(folders[library]) == 0);
        int status = run_step(library, step, arg);
        if (status != 0)
            FAIL("%s(%s) ended with status %d in %s", step, arg, status, folders[library]);
        WITHOUT_SHIM(say_what_is_on_disk, "");
        CHECK_EQ(chdir(library == STOCK ? ".." : "."), 0);
    }
    const char *stock = text("../%s/transcript.txt", folders[STOCK]);
    if (run_command(STOCK, (const char *[]){"diff", stock, "transcript.txt", NULL}) != 0)
        FAIL("%s(%s) differs between stock (<) and the shim (>)", step, arg);
}

int open_file(const char *path, int mode)
{
    int ncid;
    OK(nc_open(path, mode | gds_flag(), &ncid));
    return ncid;
}

struct slab {
    int group, varid;
    size_t start[MAX_RANK], count[MAX_RANK], values;
};

static struct slab find_slab(int ncid, const char *name, size_t start, size_t count)
{
    struct slab slab = {ncid, 0, {start, 0}, {count, 1}, 0};
    const char *last = strrchr(name, '/');
    int rank, dimids[MAX_RANK];
    if (last != name)
        OK(nc_inq_grp_full_ncid(ncid, text("%.*s", (int)(last - name), name), &slab.group));
    OK(nc_inq_varid(slab.group, last + 1, &slab.varid));
    OK(nc_inq_var(slab.group, slab.varid, NULL, NULL, &rank, dimids, NULL));
    if (rank == 2)
        OK(nc_inq_dimlen(slab.group, dimids[1], &slab.count[1]));
    slab.values = count * slab.count[1];
    CHECK(slab.values <= MAX_VALUES);
    return slab;
}

static float *buffer_counting(float first, float step)
{
    float values[MAX_VALUES];
    for (size_t i = 0; i < MAX_VALUES; i++)
        values[i] = first + i * step;
    return buffer_from(values, sizeof values);
}

int put(int ncid, const char *name, size_t start, size_t count, float first)
{
    struct slab slab = find_slab(ncid, name, start, count);
    float *buffer = buffer_counting(first, 1);
    int status = nc_put_vara_float(slab.group, slab.varid, slab.start, slab.count, buffer);
    buffer_free(buffer);
    return status;
}

int put_all(int ncid, const char *name, float first)
{
    struct slab slab = find_slab(ncid, name, 0, 0);
    float *buffer = buffer_counting(first, 1);
    int status = nc_put_var_float(slab.group, slab.varid, buffer);
    buffer_free(buffer);
    return status;
}

static const float UNWRITTEN = -0.5f;

/* Says how far a get wrote into its buffer, too. */
static int say_buffer(const char *what, float *buffer, int status)
{
    float values[MAX_VALUES];
    size_t count = MAX_VALUES;
    buffer_read(values, buffer, sizeof values);
    buffer_free(buffer);
    while (count > 0 && values[count - 1] == UNWRITTEN)
        count--;
    if (status == NC_NOERR)
        say_values(what, values, count);
    return status;
}

int get(int ncid, const char *name, size_t start, size_t count)
{
    struct slab slab = find_slab(ncid, name, start, count);
    float *buffer = buffer_counting(UNWRITTEN, 0);
    int status = nc_get_vara_float(slab.group, slab.varid, slab.start, slab.count, buffer);
    return say_buffer(text("%s from %zu", name, start), buffer, status);
}

int get_all(int ncid, const char *name)
{
    struct slab slab = find_slab(ncid, name, 0, 0);
    float *buffer = buffer_counting(UNWRITTEN, 0);
    return say_buffer(name, buffer, nc_get_var_float(slab.group, slab.varid, buffer));
}

static long long bytes_moved(const char *path, const char *variable, const char *route)
{
    return report_bytes(path, variable, "written", route) +
           report_bytes(path, variable, "read", route);
}

void check_in_pipeline(const char *path, const char *variable)
{
    long long bytes =
        report_pipeline(path, variable, "written") + report_pipeline(path, variable, "read");
    if (bytes == 0 || bytes_moved(path, variable, "stock") > 0)
        FAIL("%s of %s did not take the pipeline", variable, path);
}

void check_left_to_libnetcdf(const char *path, const char *variable)
{
    if (bytes_moved(path, variable, "host") + bytes_moved(path, variable, "cufile") > 0 ||
        bytes_moved(path, variable, on_device() ? "staged" : "stock") == 0)
        FAIL("%s of %s was not left to libnetcdf", variable, path);
    if (!report_has_note(path, variable, ""))
        FAIL("%s of %s has no note", variable, path);
}
