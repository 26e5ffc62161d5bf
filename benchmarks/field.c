#include "field.h"

#include "support.h"

/* Enough that no compressor sees the field repeat, and little enough to load quickly. */
enum { MOST_VALUES = 1 << 22 };

static float *values;
static size_t length;

void field_read(const char *path, const char *variable)
{
    int ncid, varid, ndims, dimids[NC_MAX_VAR_DIMS];
    size_t start[NC_MAX_VAR_DIMS] = {0}, count[NC_MAX_VAR_DIMS];
    OK(nc_open(path, NC_NOWRITE, &ncid));
    OK(nc_inq_varid(ncid, variable, &varid));
    OK(nc_inq_var(ncid, varid, NULL, NULL, &ndims, dimids, NULL));
    length = 1;
    for (int i = ndims - 1; i >= 0; i--) {
        OK(nc_inq_dimlen(ncid, dimids[i], &count[i]));
        if (count[i] == 0)
            FAIL("%s of %s has no values", variable, path);
        if (count[i] > MOST_VALUES / length)
            count[i] = MOST_VALUES / length;
        length *= count[i];
    }
    values = malloc(length * sizeof(float));
    CHECK(values);
    OK(nc_get_vara_float(ncid, varid, start, count, values));
    OK(nc_close(ncid));
}

void field_save(void)
{
    write_file("field", values, length * sizeof(float));
}

void field_load(void)
{
    size_t bytes;
    char *saved = read_file("field", &bytes);
    length = bytes / sizeof(float);
    values = realloc(saved, (length + FIELD_WINDOW) * sizeof(float));
    CHECK(values);
    for (size_t i = 0; i < FIELD_WINDOW; i++)
        values[length + i] = values[i];
}

const float *field_window(size_t n)
{
    return values + n * 104729 % length;
}
