/* A job that fits under ulimit -v or ulimit -f with stock fits with us, and one that does not fit
 * fails in bounded memory. */
#include "support.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define MIB ((size_t)1 << 20)

static void set_limit(int resource, size_t bytes)
{
    CHECK_EQ(setrlimit(resource, &(struct rlimit){bytes, bytes}), 0);
}

/* Address space */

enum { WIDTH = 1 << 17, RECORDS = 24 };

/* `arg` is the address space to spare, in MiB. The data alone is 36 MiB. */
STEP(write_and_read_with_little_to_spare)
{
    const char *path = shim_is_loaded() ? "ours.nc" : "stock.nc";
    kill_if_hung();
    OK(nc_initialize());
    if (*arg)
        set_limit(RLIMIT_AS, process_bytes("VmSize") + atoi(arg) * MIB);

    int ncid;
    OK(nc_create(path, NC_NETCDF4 | gds_flag(), &ncid));
    const struct series all[] = {
        series_define(ncid, "ta", (struct layout){WIDTH, .deflate = 1}),
        series_define(ncid, "spanning", (struct layout){WIDTH, 5, 3000, .deflate = 1}),
        series_define(ncid, "unfiltered", (struct layout){WIDTH, .chunk_records = 2}),
    };
    for (size_t n = 0; n < RECORDS * LENGTH(all); n++)
        OK(series_put(all[n % LENGTH(all)], n / LENGTH(all)));
    OK(nc_sync(ncid));
    for (size_t n = 0; n < RECORDS * LENGTH(all); n++)
        CHECK(series_has(all[n % LENGTH(all)], n / LENGTH(all)));
    OK(nc_close(ncid));
}

/* A thread's stack takes a few MiB of address space, and its malloc arena 64. */
TEST(forty_mib_of_address_space_are_enough)
{
    const char *spare[] = {"40", "55", "75", "110", "150", "220"};
    WITHOUT_SHIM(write_and_read_with_little_to_spare, "");
    for (size_t i = 0; i < LENGTH(spare); i++) {
        printf("%s MiB to spare\n", spare[i]);
        setenv("NCGDS_THREADS", i % 2 ? "" : "16", 1);
        unlink("report.jsonl");
        WITH_SHIM(write_and_read_with_little_to_spare, spare[i]);
        CHECK(same_files("stock.nc", "ours.nc"));
        CHECK_EQ(report_pipeline("ours.nc", NULL, "written"), 3 * RECORDS * WIDTH * sizeof(float));
    }
}

/* File size */

static size_t size_of(const char *path)
{
    struct stat file;
    CHECK_EQ(stat(path, &file), 0);
    return file.st_size;
}

/* Noise, of which our encoder and zlib make about the same size. */
static void put_noise(struct series series, size_t record)
{
    float values[series.width];
    srandom(record + 1);
    for (size_t x = 0; x < series.width; x++)
        values[x] = 256 + random() % 65536 / 32768.0f;
    OK(nc_put_vara_float(series.ncid, series.varid, SIZES(record, 0), SIZES(1, series.width),
                         values));
}

/* Writes every record three times, the last after a reopen. `arg` is the deflate level. */
STEP(rewrite_every_record)
{
    const char *path = shim_is_loaded() ? "ours.nc" : "stock.nc";
    if (shim_is_loaded())
        set_limit(RLIMIT_FSIZE, size_of("stock.nc") * 1.05);
    struct layout layout = {WIDTH / 4, .deflate = atoi(arg)};
    struct series series = series_create(path, NC_NETCDF4 | gds_flag(), layout);
    for (int pass = 0; pass < 3; pass++) {
        if (pass == 2) {
            OK(nc_close(series.ncid));
            series = series_open(path, NC_WRITE | gds_flag());
        }
        for (int record = 0; record < RECORDS; record++)
            put_noise(series, record);
        OK(nc_sync(series.ncid));
    }
    OK(nc_close(series.ncid));
}

/* SIGXFSZ is not ignored, so one write past the limit would end the step. */
static void rewrite_under_a_limit(const char *level)
{
    const char *budgets[] = {"256M", "1M"};
    WITHOUT_SHIM(rewrite_every_record, level);
    for (size_t i = 0; i < LENGTH(budgets); i++) {
        setenv("NCGDS_MEMORY", budgets[i], 1);
        unlink("report.jsonl");
        WITH_SHIM(rewrite_every_record, level);
        CHECK(same_files("stock.nc", "ours.nc"));
        CHECK_EQ(report_pipeline("ours.nc", "/ta", "written"),
                 3 * RECORDS * (WIDTH / 4) * sizeof(float));
    }
}

TEST(an_unfiltered_rewrite_needs_no_more_room_than_under_stock)
{
    rewrite_under_a_limit("0");
}

TEST(a_compressed_rewrite_needs_no_more_room_than_under_stock)
{
    rewrite_under_a_limit("1");
}

/* The first put to a contiguous variable has HDF5 fill all of it, and HDF5 never hears that the
 * file is full. An enum is one of the types that we leave to libnetcdf. */
static void fill_past_the_limit(bool as_enum)
{
    enum { BUDGET = 16 * MIB };
    setenv("NCGDS_MEMORY", text("%d", BUDGET), 1);
    struct series series = series_create("a.nc", GDS, (struct layout){1000, .deflate = 1});
    int ncid = series.ncid, dimid, varid, value = 1;
    nc_type type = NC_INT;
    if (as_enum) {
        OK(nc_def_enum(ncid, NC_INT, "flag", &type));
        OK(nc_insert_enum(ncid, type, "set", &value));
    }
    OK(nc_def_dim(ncid, "n", 512 * MIB / sizeof value, &dimid));
    OK(nc_def_var(ncid, "huge", type, 1, &dimid, &varid));
    OK(nc_def_var_chunking(ncid, varid, NC_CONTIGUOUS, NULL));
    OK(nc_def_var_fill(ncid, varid, NC_FILL, &value));
    OK(series_put(series, 0));
    OK(nc_sync(ncid));

    signal(SIGXFSZ, SIG_IGN);
    set_limit(RLIMIT_FSIZE, 4 * MIB);
    size_t before = process_bytes("VmRSS");
    nc_put_var1(ncid, varid, SIZES(12345), &value);
    RETURNS(nc_close(ncid), NC_EHDFERR);
    size_t growth = process_bytes("VmHWM") - before;
    if (growth > BUDGET + 64 * MIB)
        FAIL("the process grew by %zu MiB", growth / MIB);
    CHECK(stock_reads_series("a.nc", 1));
    CHECK_EQ(report_pipeline("a.nc", "/ta", "written"), series.width * sizeof(float));
}

TEST(a_fill_that_fails_is_not_kept_in_memory)
{
    fill_past_the_limit(false);
}

TEST(a_fill_that_fails_in_libnetcdfs_own_put_is_not_kept_in_memory)
{
    fill_past_the_limit(true);
}
