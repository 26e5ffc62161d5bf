/* Fortran debug builds trap on invalid operations, overflow and division by zero. Whatever stock
 * does without a trap, we do too, and the traps are still enabled afterwards. */
#include "support.h"

#include <fenv.h>
#include <float.h>
#include <math.h>
#include <signal.h>
#include <unistd.h>

enum { TRAPS = FE_INVALID | FE_OVERFLOW | FE_DIVBYZERO, COUNT = 1001 };

static const double samples[] = {1.5, 0, NAN, INFINITY, 1e-42, 3e9, FLT_MAX, NC_FILL_DOUBLE};
static const nc_type types[] = {NC_FLOAT, NC_DOUBLE, NC_SHORT, NC_UINT64};
enum { QUANTIZE_MODES = 4, CASES = LENGTH(samples) * LENGTH(types) * QUANTIZE_MODES };

/* The last chunk is partly fill, and the fill is the sample itself where the type can hold it. */
static void write_and_read(double sample, nc_type type, int quantize)
{
    static double values[COUNT];
    for (int i = 0; i < COUNT; i++)
        values[i] = i % 100 == 7 ? sample : i;
    double *buffer = buffer_from(values, sizeof values);
    int ncid, dimid, varid;
    OK(nc_create("a.nc", NC_NETCDF4 | gds_flag(), &ncid));
    OK(nc_def_dim(ncid, "x", NC_UNLIMITED, &dimid));
    OK(nc_def_var(ncid, "v", type, 1, &dimid, &varid));
    OK(nc_def_var_chunking(ncid, varid, NC_CHUNKED, SIZES(300)));
    OK(nc_def_var_deflate(ncid, varid, 1, 1, 1));
    if (quantize)
        OK(nc_def_var_quantize(ncid, varid, quantize, 3));
    else if (type == NC_DOUBLE)
        OK(nc_def_var_fill(ncid, varid, NC_FILL, &sample));

    feclearexcept(FE_ALL_EXCEPT);
    feenableexcept(TRAPS);
    int status = nc_put_vara_double(ncid, varid, SIZES(0), SIZES(COUNT), buffer);
    CHECK(status == NC_NOERR || status == NC_ERANGE);
    OK(nc_sync(ncid));
    OK(quantize ? nc_get_var(ncid, varid, buffer) : nc_get_var_double(ncid, varid, buffer));
    OK(nc_close(ncid));
    CHECK_EQ(fegetexcept(), TRAPS);
    if (shim_is_loaded())
        CHECK(report_pipeline("a.nc", "/v", "written") > 0);
}

STEP(try_every_case)
{
    bool trapped[CASES] = {0};
    for (int i = 0; i < CASES; i++) {
        nc_type type = types[i / QUANTIZE_MODES % LENGTH(types)];
        int quantize = i % QUANTIZE_MODES;
        if (quantize && type != NC_FLOAT && type != NC_DOUBLE)
            continue;
        pid_t pid = fork();
        if (pid == 0) {
            write_and_read(samples[i / QUANTIZE_MODES / LENGTH(types)], type, quantize);
            exit(0);
        }
        int status = wait_for(pid);
        trapped[i] = status == 128 + SIGFPE;
        CHECK(status == 0 || trapped[i]);
    }
    write_file(arg, trapped, sizeof trapped);
}

TEST(traps_fire_only_where_they_do_in_stock)
{
    WITHOUT_SHIM(try_every_case, "stock");
    WITH_SHIM(try_every_case, "ours");
    char *stock = read_file("stock", NULL);
    char *ours = read_file("ours", NULL);
    /* Stock traps on some, which shows that the traps are live. */
    CHECK(memchr(stock, true, CASES));
    for (int i = 0; i < CASES; i++)
        if (ours[i] && !stock[i])
            FAIL("case %d traps only with the shim", i);
    free(stock);
    free(ours);
}
