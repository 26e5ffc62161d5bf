/* What a program does between its gets and puts. */
#include "pattern.h"

#include <unistd.h>

enum { SMALL_VARIABLE_VALUES = 100 };

bool chores_write(const struct pattern *pattern)
{
    const size_t *every = pattern->every;
    return every[PUT_STRING] || every[CHANGE_ATTRIBUTE] || every[ADD_ATTRIBUTE] ||
           every[ADD_VARIABLE];
}

static void put_string(int ncid, size_t index)
{
    int varid;
    const char *string = text("station %zu", index);
    OK(nc_inq_varid(ncid, "strings", &varid));
    OK(nc_put_var1_string(ncid, varid, &index, &string));
}

static void put_attribute(int ncid, const char *name, int value)
{
    OK(nc_put_att_int(ncid, NC_GLOBAL, name, NC_INT, 1, &value));
}

/* With no nc_redef or nc_enddef, as xarray writes. */
static size_t add_variable(int ncid, size_t index)
{
    int dimid, varid;
    float values[SMALL_VARIABLE_VALUES];
    for (size_t i = 0; i < LENGTH(values); i++)
        values[i] = series_value(index, i);
    if (nc_inq_dimid(ncid, "small", &dimid) != NC_NOERR)
        OK(nc_def_dim(ncid, "small", LENGTH(values), &dimid));
    OK(nc_def_var(ncid, text("added%zu", index), NC_FLOAT, 1, &dimid, &varid));
    OK(nc_put_var_float(ncid, varid, values));
    return sizeof values;
}

static void fork_and_wait(void)
{
    pid_t pid = fork();
    CHECK(pid >= 0);
    if (pid == 0)
        _exit(0);
    CHECK_EQ(wait_for(pid), 0);
}

size_t do_chore(const struct pattern *pattern, enum chore chore, size_t index, const char *path,
                int *ncid)
{
    switch (chore) {
    case PUT_STRING: put_string(*ncid, index); break;
    case CHANGE_ATTRIBUTE: put_attribute(*ncid, "step", index); break;
    case ADD_ATTRIBUTE: put_attribute(*ncid, text("added%zu", index), index); break;
    case ADD_VARIABLE: return add_variable(*ncid, index);
    case SYNC: OK(nc_sync(*ncid)); break;
    case FORK: fork_and_wait(); break;
    case REOPEN:
        OK(nc_close(*ncid));
        *ncid = open_existing_file(pattern, path);
        break;
    case CHORES: FAIL("no such chore");
    }
    return 0;
}
