/* Threads change libnetcdf's own tables and buffers for one file at once. Even a thread-safe HDF5
 * does not guard those, so these tests depend on our lock around the calls that we only pass on. */
#include "crew.h"
#include "support.h"

enum { ROUNDS = 200, LOOKUPS = 20, RECORDS = THREADS * ROUNDS, WIDTH = 700 };

static int ncid;

static const char *name_of(const char *kind, int thread, int round)
{
    return text("%s_%d_%d", kind, thread, round);
}

static void check_definitions(int thread, int round)
{
    const char *dimension = name_of("dim", thread, round);
    const char *variable = name_of("var", thread, round);
    for (int i = 0; i < LOOKUPS; i++) {
        int dimid, varid, its_dimid, stored;
        OK(nc_inq_dimid(ncid, dimension, &dimid));
        OK(nc_inq_varid(ncid, variable, &varid));
        OK(nc_inq_vardimid(ncid, varid, &its_dimid));
        CHECK_EQ(its_dimid, dimid);
        OK(nc_get_att_int(ncid, NC_GLOBAL, variable, &stored));
        CHECK_EQ(stored, varid);
    }
}

static void define_and_look_up(int thread)
{
    for (int round = 0; round < ROUNDS; round++) {
        int dimid, varid;
        const char *variable = name_of("var", thread, round);
        OK(nc_def_dim(ncid, name_of("dim", thread, round), 1, &dimid));
        OK(nc_def_var(ncid, variable, NC_INT, 1, &dimid, &varid));
        OK(nc_put_att_int(ncid, NC_GLOBAL, variable, NC_INT, 1, &varid));
        check_definitions(thread, round);
    }
}

STEP(check_all_definitions)
{
    int ndims, nvars, natts;
    OK(nc_open("a.nc", NC_NOWRITE, &ncid));
    OK(nc_inq(ncid, &ndims, &nvars, &natts, NULL));
    CHECK(ndims == THREADS * ROUNDS && nvars == ndims && natts == ndims);
    for (int thread = 0; thread < THREADS; thread++)
        for (int round = 0; round < ROUNDS; round++)
            check_definitions(thread, round);
    OK(nc_close(ncid));
}

static void define_together(int mode)
{
    kill_if_hung();
    OK(nc_create("a.nc", mode, &ncid));
    run_crew(define_and_look_up);
    OK(nc_close(ncid));
    WITHOUT_SHIM(check_all_definitions, "");
}

TEST(threads_define_in_one_netcdf4_file)
{
    define_together(GDS);
}

TEST(threads_define_in_one_classic_file)
{
    setenv("NCGDS_VFD", "gds", 1);
    define_together(NC_CLOBBER);
}

static struct series series;

static void put_and_get(int thread)
{
    for (int record = thread; record < RECORDS; record += THREADS) {
        OK(series_put(series, record));
        CHECK(series_has(series, record));
        CHECK(series_has(series, thread));
    }
}

static void share_a_classic_file(void)
{
    kill_if_hung();
    series = series_create("a.nc", NC_CLOBBER, (struct layout){.width = WIDTH});
    run_crew(put_and_get);
    OK(nc_close(series.ncid));
    CHECK(stock_reads_series("a.nc", RECORDS));
}

TEST(threads_put_and_get_in_one_classic_file)
{
    setenv("NCGDS_VFD", "gds", 1);
    share_a_classic_file();
}

TEST(one_use_of_the_flag_makes_later_files_safe)
{
    OK(nc_create("flagged.nc", GDS, &ncid));
    OK(nc_close(ncid));
    share_a_classic_file();
}
