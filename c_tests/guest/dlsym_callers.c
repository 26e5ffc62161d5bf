/* ctypes and JNA find libnetcdf's functions with dlsym, so that some calls on a file pass us by. They
 * still see every value, and hear of every failure. */
#include "support.h"

#include <dlfcn.h>
#include <signal.h>
#include <sys/resource.h>

enum { WIDTH = 1 << 16, RECORD_BYTES = WIDTH * sizeof(float) };

static void *libnetcdf(void)
{
    Dl_info info;
    CHECK(dladdr(dlsym(RTLD_DEFAULT, "nc_inq_libvers"), &info));
    return dlopen(info.dli_fname, RTLD_NOW | RTLD_NOLOAD);
}
#define DIRECT(function) ((__typeof__(function) *)dlsym(libnetcdf(), #function))

static int put_directly(struct series series, size_t record)
{
    static float values[WIDTH];
    for (size_t x = 0; x < WIDTH; x++)
        values[x] = series_value(record, x);
    return DIRECT(nc_put_vara_float)(series.ncid, series.varid, SIZES(record, 0), SIZES(1, WIDTH),
                                     values);
}

static void limit_files_to(rlim_t bytes)
{
    signal(SIGXFSZ, SIG_IGN);
    CHECK_EQ(setrlimit(RLIMIT_FSIZE, &(struct rlimit){bytes, RLIM_INFINITY}), 0);
}

static void check_one_line_and_the_last_sync(void)
{
    const char *said = captured_stderr();
    CHECK(strstr(said, "ncgds: cannot write a.nc") == said && strchr(said, '\n')[1] == '\0');
    limit_files_to(RLIM_INFINITY);
    /* libnetcdf keeps a file open, and so locked, if it could not flush it in the close. */
    setenv("HDF5_USE_FILE_LOCKING", "FALSE", 1);
    CHECK(stock_reads_first_records("a.nc", 1));
}

static struct series with_one_synced_record(void)
{
    struct series series = series_create("a.nc", GDS, (struct layout){.width = WIDTH});
    OK(series_put(series, 0));
    OK(nc_sync(series.ncid));
    limit_files_to(3 * RECORD_BYTES / 2);
    capture_stderr();
    return series;
}

TEST(a_full_disk_fails_the_sync_and_all_that_follows)
{
    float value;
    struct series series = with_one_synced_record();
    put_directly(series, 1);
    RETURNS(DIRECT(nc_sync)(series.ncid), NC_EHDFERR);
    RETURNS(put_directly(series, 2), NC_EHDFERR);
    RETURNS(DIRECT(nc_get_var1_float)(series.ncid, series.varid, SIZES(1, 0), &value), NC_EHDFERR);
    RETURNS(DIRECT(nc_close)(series.ncid), NC_EHDFERR);
    check_one_line_and_the_last_sync();
}

TEST(a_full_disk_fails_the_close)
{
    struct series series = with_one_synced_record();
    put_directly(series, 1);
    RETURNS(DIRECT(nc_close)(series.ncid), NC_EHDFERR);
    check_one_line_and_the_last_sync();
}

TEST(a_full_disk_fails_the_close_of_a_program_that_reaches_us_only_in_the_create)
{
    int ncid, dimid, varid;
    setenv("NCGDS_VFD", "gds", 1);
    OK(DIRECT(nc_create)("a.nc", NC_NETCDF4, &ncid));
    OK(DIRECT(nc_def_dim)(ncid, "x", WIDTH, &dimid));
    OK(DIRECT(nc_def_var)(ncid, "v", NC_FLOAT, 1, &dimid, &varid));
    limit_files_to(RECORD_BYTES / 2);
    capture_stderr();
    DIRECT(nc_put_var_float)(ncid, varid, calloc(1, RECORD_BYTES));
    RETURNS(DIRECT(nc_close)(ncid), NC_EHDFERR);
    CHECK(strstr(captured_stderr(), "ncgds: cannot write a.nc"));
}

/* These records lengthen a chunk that HDF5 has, so libnetcdf is not told of them at once. */
static struct series with_untold_records(const char *path, size_t records)
{
    struct series series = series_create(path, GDS, (struct layout){WIDTH, 8, .deflate = 1});
    for (size_t record = 0; record < records; record++)
        OK(series_put(series, record));
    return series;
}

TEST(a_length_and_a_get_have_every_record)
{
    size_t length;
    float value;
    struct series series = with_untold_records("a.nc", 3);
    OK(DIRECT(nc_inq_dimlen)(series.ncid, 0, &length));
    CHECK_EQ(length, 3);
    OK(series_put(series, 3));
    OK(series_put(series, 4));
    OK(DIRECT(nc_get_var1_float)(series.ncid, series.varid, SIZES(4, 7), &value));
    CHECK(value == series_value(4, 7));
    OK(nc_close(series.ncid));
    CHECK(stock_reads_series("a.nc", 5));
    CHECK_EQ(report_pipeline("a.nc", "/ta", "written"), 5 * RECORD_BYTES);
}

TEST(a_close_or_an_abort_keeps_every_record)
{
    OK(DIRECT(nc_close)(with_untold_records("closed.nc", 3).ncid));
    OK(DIRECT(nc_abort)(with_untold_records("aborted.nc", 3).ncid));
    CHECK(stock_reads_series("closed.nc", 3) && stock_reads_series("aborted.nc", 3));
    CHECK_EQ(report_pipeline(NULL, NULL, "written"), 6 * RECORD_BYTES);
}

TEST(the_ncid_of_a_closed_file_is_not_taken_for_the_next)
{
    int ncid, varid, found;
    OK(nc_create("next.nc", NC_NETCDF4, &ncid));
    OK(nc_def_var(ncid, "scalar", NC_INT, 0, NULL, &varid));
    OK(nc_put_var_int(ncid, varid, &(int){7}));
    OK(nc_close(ncid));

    struct series series = with_untold_records("a.nc", 2);
    int twin = series_open("a.nc", NC_WRITE).ncid;
    OK(DIRECT(nc_close)(series.ncid));
    OK(DIRECT(nc_open)("next.nc", NC_NOWRITE, &ncid));
    CHECK_EQ(ncid, series.ncid);
    OK(nc_get_var_int(ncid, varid, &found));
    CHECK_EQ(found, 7);
    series.ncid = twin;
    OK(series_put(series, 2));
    OK(nc_close(twin));
    CHECK(stock_reads_series("a.nc", 3));
}
