/* blosc, bzip2, szip and trusted plugins run in the pipeline, with stock's values. Every other
 * filter is left to libnetcdf, with a note. */
#include "support.h"
#include "test_plugin.h"

#include <hdf5.h>
#include <netcdf_filter.h>
#include <sys/stat.h>
#include <unistd.h>

/* A chunk is large enough for a worker and for reading ahead. The last of a record is padded. */
enum { WIDTH = 11000, CHUNK = 4500, RECORDS = 6, BYTES = RECORDS * WIDTH * sizeof(float) };
enum { SZIP = 4, SZIP_EC = 4, SZIP_NN = 32, BZIP2 = 307, BLOSC = 32001 };
enum { BLOSCLZ, LZ4, LZ4HC, SNAPPY, ZLIB, ZSTD };

static const struct chain {
    unsigned filter;
    size_t count;
    unsigned parameters[7];
    bool shuffle, checksum, deflate;
} chains[] = {
    {SZIP, 2, {SZIP_NN, 32}, .shuffle = false},
    {SZIP, 2, {SZIP_EC, 2}, .shuffle = true},
    {SZIP, 2, {SZIP_NN, 14}, .checksum = true},
    {BZIP2, 1, {9}, .shuffle = false},
    {BZIP2, 1, {1}, .shuffle = true, .checksum = true},
    {BLOSC, 7, {[4] = 5, 1, LZ4}, .shuffle = false},
    {BLOSC, 7, {[4] = 1, 2, ZSTD}, .checksum = true},
    {BLOSC, 7, {[4] = 9, 0, ZLIB}, .shuffle = true},
    {PLUGIN, 1, {0}, .shuffle = false},
    {PLUGIN, 1, {0}, .shuffle = true, .checksum = true, .deflate = true},
};

static void use_plugin(const char *trusted)
{
    CHECK(getenv("TEST_PLUGIN_DIR"));
    setenv("HDF5_PLUGIN_PATH", getenv("TEST_PLUGIN_DIR"), 1);
    setenv("NCGDS_TRUSTED_FILTERS", trusted, 1);
}

/* The first chain with the filter, which this process and its steps are then ready to use. */
static size_t prepare(unsigned filter)
{
    setenv("NCGDS_THREADS", "3", 1);
    if (filter == PLUGIN) {
        use_plugin("32004, 301");
    } else if (H5Zfilter_avail(filter) <= 0) {
        /* Only a stack that has no plugins at all may lack one. */
        CHECK(!getenv("HDF5_PLUGIN_PATH"));
        return LENGTH(chains);
    }
    size_t index = 0;
    while (chains[index].filter != filter)
        index++;
    return index;
}

#define EACH_CHAIN(index, id) \
    for (size_t index = prepare(id); index < LENGTH(chains) && chains[index].filter == id; index++)

static struct series create(const char *path, const struct chain *chain)
{
    int ncid;
    OK(nc_create(path, NC_NETCDF4 | gds_flag(), &ncid));
    struct series series = series_define(ncid, "ta", (struct layout){WIDTH, .chunk_width = CHUNK});
    if (chain->checksum)
        OK(nc_def_var_fletcher32(ncid, series.varid, 1));
    if (chain->shuffle)
        OK(nc_def_var_deflate(ncid, series.varid, 1, chain->deflate, chain->deflate));
    OK(nc_def_var_filter(ncid, series.varid, chain->filter, chain->count, chain->parameters));
    return series;
}

static void put_records(struct series series)
{
    for (int record = 0; record < RECORDS; record++)
        OK(series_put(series, record));
}

static void check_records(struct series series)
{
    for (int record = 0; record < RECORDS; record++)
        CHECK(series_has(series, record));
}

static const char *own_file(void)
{
    return shim_is_loaded() ? "ours.nc" : "stock.nc";
}

STEP(write_chain)
{
    struct series series = create(own_file(), &chains[atoi(arg)]);
    put_records(series);
    check_records(series);
    OK(nc_close(series.ncid));
}

/* Across two stored chunks, and into a record that has none. */
STEP(change_parts)
{
    struct series series = series_open(arg, NC_WRITE | gds_flag());
    check_records(series);
    float *values = buffer_from((float[]){1, 2, 3, 4}, 4 * sizeof(float));
    OK(nc_put_vara_float(series.ncid, series.varid, SIZES(1, CHUNK - 2), SIZES(1, 4), values));
    OK(nc_sync(series.ncid));
    OK(nc_put_vara_float(series.ncid, series.varid, SIZES(RECORDS - 1, 7), SIZES(2, 2), values));
    OK(nc_close(series.ncid));
    buffer_free(values);
}

static long long size_of(const char *path)
{
    struct stat status;
    CHECK_EQ(stat(path, &status), 0);
    return status.st_size;
}

static void agrees_with_stock(unsigned filter)
{
    EACH_CHAIN(index, filter) {
        unlink("report.jsonl");
        WITHOUT_SHIM(write_chain, text("%zu", index));
        WITH_SHIM(write_chain, text("%zu", index));
        CHECK_EQ(report_pipeline("ours.nc", "/ta", "written"), BYTES);
        CHECK(same_files("stock.nc", "ours.nc"));
        /* In blocks of 2, szip shrinks nothing, and stock stores the chunks as they are. */
        if (filter != SZIP || chains[index].parameters[1] > 2)
            CHECK(size_of("ours.nc") < 1.02 * size_of("stock.nc") + 4096);

        /* Each goes on with the other's file. */
        WITHOUT_SHIM(change_parts, "ours.nc");
        WITH_SHIM(change_parts, "stock.nc");
        CHECK_EQ(report_pipeline("stock.nc", "/ta", "read"), BYTES);
        CHECK(same_files("stock.nc", "ours.nc"));
    }
}

TEST(szip_agrees_with_stock)
{
    agrees_with_stock(SZIP);
}

TEST(bzip2_agrees_with_stock)
{
    agrees_with_stock(BZIP2);
}

TEST(blosc_agrees_with_stock)
{
    agrees_with_stock(BLOSC);
}

TEST(a_trusted_plugin_agrees_with_stock)
{
    agrees_with_stock(PLUGIN);
}

static uint32_t noise[WIDTH];

static void make_noise(void)
{
    srandom(1);
    for (size_t x = 0; x < WIDTH; x++)
        noise[x] = random() << 16 ^ random();
}

STEP(write_noise)
{
    make_noise();
    struct series series = create("a.nc", &chains[atoi(arg)]);
    void *buffer = buffer_from(noise, sizeof noise);
    OK(nc_put_vara(series.ncid, series.varid, SIZES(0, 0), SIZES(1, WIDTH), buffer));
    OK(nc_close(series.ncid));
    buffer_free(buffer);
}

STEP(read_noise)
{
    static uint32_t found[WIDTH];
    make_noise();
    struct series series = series_open("a.nc", gds_flag());
    OK(nc_get_var(series.ncid, series.varid, found));
    CHECK_BYTES(found, noise, sizeof noise);
    OK(nc_close(series.ncid));
}

/* Stock's blosc fails on it, and its szip stores it with a filter mask. */
TEST(noise_is_stored)
{
    for (const unsigned *filter = (unsigned[]){SZIP, BZIP2, BLOSC, 0}; *filter; filter++)
        EACH_CHAIN(index, *filter) {
            unlink("report.jsonl");
            WITH_SHIM(write_noise, text("%zu", index));
            CHECK_EQ(report_pipeline("a.nc", "/ta", "written"), sizeof noise);
            WITHOUT_SHIM(read_noise, "");
        }
    EACH_CHAIN(index, SZIP) {
        WITHOUT_SHIM(write_noise, text("%zu", index));
        WITH_SHIM(read_noise, "");
    }
}

/* Keeps the first `arg` bytes of a chunk, or changes its first and last if that is 0. */
STEP(damage_a_chunk)
{
    static unsigned char stored[4 * CHUNK * sizeof(float)];
    hsize_t start[] = {2, 0}, size;
    hid_t file = H5Fopen("stock.nc", H5F_ACC_RDWR, H5P_DEFAULT);
    hid_t dataset = H5Dopen2(file, "ta", H5P_DEFAULT);
    haddr_t address;
    CHECK(H5Dget_chunk_info_by_coord(dataset, start, NULL, &address, &size) >= 0);
    char *bytes = read_file("stock.nc", NULL);
    memcpy(stored, bytes + address, size);
    free(bytes);
    if (atoi(arg) > 0)
        size = atoi(arg);
    else
        stored[0] ^= 0xff, stored[size - 1] ^= 0xff;
    CHECK(H5Dwrite_chunk(dataset, H5P_DEFAULT, 0, start, size, stored) >= 0);
    CHECK(H5Dclose(dataset) >= 0 && H5Fclose(file) >= 0);
}

STEP(read_around_the_damage)
{
    struct series series = series_open("stock.nc", NC_HDF5GDS);
    for (int record = 0; record < RECORDS; record++)
        CHECK_EQ(series_has(series, record), record != 2);
    float value;
    RETURNS(nc_get_var1_float(series.ncid, series.varid, SIZES(2, 0), &value), NC_EHDFERR);
    OK(nc_close(series.ncid));
}

TEST(a_damaged_chunk_fails_its_own_read)
{
    for (const unsigned *filter = (unsigned[]){SZIP, BZIP2, BLOSC, PLUGIN, 0}; *filter; filter++) {
        size_t index = prepare(*filter);
        if (index == LENGTH(chains))
            continue;
        WITHOUT_SHIM(write_chain, text("%zu", index));
        for (const char **kept = (const char *[]){"200", "0", "3", NULL}; *kept; kept++) {
            WITHOUT_SHIM(damage_a_chunk, *kept);
            WITH_SHIM(read_around_the_damage, "");
        }
    }
}

static void check_left(const char *path, const char *note)
{
    CHECK_EQ(report_bytes(path, "/ta", "written", on_device() ? "staged" : "stock"), BYTES);
    CHECK(report_has_note(path, "/ta", note));
    CHECK(stock_reads_series(path, RECORDS));
}

TEST(a_plugin_that_is_not_trusted_is_left_to_libnetcdf)
{
    const char *index = text("%zu", prepare(PLUGIN));
    use_plugin("302");
    WITH_SHIM(write_chain, index);
    check_left("ours.nc", "NCGDS_TRUSTED_FILTERS");
}

TEST(blosc_is_left_to_libnetcdf_if_the_environment_tunes_it)
{
    setenv("BLOSC_NTHREADS", "2", 1);
    EACH_CHAIN(index, BLOSC) {
        WITH_SHIM(write_chain, text("%zu", index));
        check_left("ours.nc", "BLOSC_");
        return;
    }
}

STEP(write_short_rows)
{
    int ncid;
    OK(nc_create(own_file(), NC_NETCDF4 | gds_flag(), &ncid));
    struct series series = series_define(ncid, "ta", (struct layout){WIDTH, .chunk_width = 40});
    OK(nc_def_var_szip(ncid, series.varid, SZIP_NN, 32));
    put_records(series);
    OK(nc_close(ncid));
}

TEST(szip_in_short_rows_is_left_to_libnetcdf_and_so_takes_no_more_room)
{
    if (prepare(SZIP) == LENGTH(chains))
        return;
    WITHOUT_SHIM(write_short_rows, "");
    WITH_SHIM(write_short_rows, "");
    check_left("ours.nc", "short rows");
    CHECK(same_files("stock.nc", "ours.nc"));
    CHECK(size_of("ours.nc") < 1.02 * size_of("stock.nc") + 4096);
}

STEP(say_status_of_a_get)
{
    int ncid, status = nc_open("stock.nc", gds_flag(), &ncid);
    float value;
    if (status == NC_NOERR) {
        status = nc_get_var1_float(ncid, 0, SIZES(0, 0), &value);
        OK(nc_close(ncid));
    }
    exit(-status);
}

TEST(a_missing_plugin_gives_stocks_status)
{
    for (const unsigned *filter = (unsigned[]){BZIP2, PLUGIN, 0}; *filter; filter++) {
        size_t index = prepare(*filter);
        if (index == LENGTH(chains))
            continue;
        WITHOUT_SHIM(write_chain, text("%zu", index));
        setenv("HDF5_PLUGIN_PRELOAD", "::", 1);
        int stock = run_step(STOCK, "say_status_of_a_get", "");
        CHECK(stock != 0);
        CHECK_EQ(run_step(SHIM, "say_status_of_a_get", ""), stock);
        unsetenv("HDF5_PLUGIN_PRELOAD");
    }
    (void)say_status_of_a_get;
}

TEST(a_trusted_plugin_that_refuses_a_chunk_fails_the_file_and_keeps_its_last_sync)
{
    struct series series = create("a.nc", &chains[prepare(PLUGIN)]);
    put_records(series);
    OK(nc_sync(series.ncid));
    OK(nc_put_var1_float(series.ncid, series.varid, SIZES(RECORDS, 0), &(float){PLUGIN_REFUSES}));
    capture_stderr();
    RETURNS(nc_close(series.ncid), NC_EHDFERR);
    CHECK(strstr(captured_stderr(), "filter 301 refused a chunk"));
    CHECK(stock_reads_first_records("a.nc", RECORDS));
}

/* H5close unloads the plugins, and holds HDF5's lock while it waits for our workers. */
STEP(go_on_after_h5close_and_fork)
{
    kill_if_hung();
    struct chain chain = chains[atoi(arg)];
    if (chain.filter == PLUGIN)
        chain.parameters[0] = 2000;
    struct series series = create("a.nc", &chain);
    put_records(series);
    int child = fork();
    if (child == 0) {
        static float found[RECORDS][WIDTH];
        OK(nc_get_var_float(series.ncid, series.varid, *found));
        for (int i = 0; i < RECORDS * WIDTH; i++)
            CHECK(found[i / WIDTH][i % WIDTH] == series_value(i / WIDTH, i % WIDTH));
        _exit(0);
    }
    CHECK_EQ(wait_for(child), 0);
    OK(nc_close(series.ncid));

    CHECK(H5close() >= 0);
    series = create("b.nc", &chain);
    put_records(series);
#if H5_VERSION_GE(1, 14, 0)
    CHECK(H5close() >= 0);
    _exit(0);
#endif
}

TEST(filters_outlive_h5close_and_fork)
{
    for (const unsigned *filter = (unsigned[]){SZIP, BZIP2, BLOSC, PLUGIN, 0}; *filter; filter++) {
        size_t index = prepare(*filter);
        if (index == LENGTH(chains))
            continue;
        unlink("report.jsonl");
        WITH_SHIM(go_on_after_h5close_and_fork, text("%zu", index));
        CHECK_EQ(report_pipeline("b.nc", "/ta", "written"), BYTES);
        CHECK(stock_reads_series("a.nc", RECORDS) && stock_reads_series("b.nc", RECORDS));
    }
}
