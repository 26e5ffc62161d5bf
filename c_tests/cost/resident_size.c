/* The limit is on what is resident, so it covers the allocator's waste and our notes on each chunk.
 * A close gives the memory back to the system. */
#include "pattern.h"

#define BUDGET (128 * MIB)
#define DEFAULT_BUDGET (256 * MIB)
#define OVERHEAD (64 * MIB)
/* What threads, codecs and libnetcdf may keep after a close. */
#define KEPT (24 * MIB)

/* Deflated variables (row, x), each with one chunk a row. */
struct variable {
    const char *name;
    size_t chunk_bytes, chunks, chunks_a_call;
};
static const struct variable large = {"large", MIB, 144, 1};
static const struct variable small = {"small", 32 * KIB, 144 * 32, 1};
static const struct variable tiny = {"tiny", 16, 1000000, 500};

static int open_file(const char *path)
{
    int ncid;
    OK(nc_open(path, NC_NOWRITE | gds_flag(), &ncid));
    return ncid;
}

static void define(int ncid, struct variable variable)
{
    int varid, dimids[2];
    size_t width = variable.chunk_bytes / sizeof(float);
    OK(nc_def_dim(ncid, text("%s_row", variable.name), variable.chunks, &dimids[0]));
    OK(nc_def_dim(ncid, text("%s_x", variable.name), width, &dimids[1]));
    OK(nc_def_var(ncid, variable.name, NC_FLOAT, 2, dimids, &varid));
    OK(nc_def_var_chunking(ncid, varid, NC_CHUNKED, SIZES(1, width)));
    OK(nc_def_var_deflate(ncid, varid, 0, 1, 1));
    OK(nc_def_var_fill(ncid, varid, NC_FILL, &(float){0}));
}

static int create_with_variables(const char *path)
{
    int ncid;
    OK(nc_create(path, NC_NETCDF4 | gds_flag(), &ncid));
    define(ncid, large);
    define(ncid, small);
    define(ncid, tiny);
    OK(nc_enddef(ncid));
    return ncid;
}

/* Puts or gets one value of each chunk, which is what makes a cache keep it. */
static void touch_each_chunk(int ncid, struct variable variable, enum action action)
{
    int varid;
    OK(nc_inq_varid(ncid, variable.name, &varid));
    size_t rows = variable.chunks_a_call;
    float values[rows];
    for (size_t row = 0; row < variable.chunks; row += rows) {
        for (size_t i = 0; i < rows; i++)
            values[i] = action == PUT ? row + i + 1 : 0;
        OK(action == PUT ? nc_put_vara_float(ncid, varid, SIZES(row, 1), SIZES(rows, 1), values)
                         : nc_get_vara_float(ncid, varid, SIZES(row, 1), SIZES(rows, 1), values));
        for (size_t i = 0; i < rows; i++)
            CHECK(values[i] == row + i + 1);
    }
}

STEP(make_mixed_file)
{
    int ncid = create_with_variables(arg);
    touch_each_chunk(ncid, large, PUT);
    touch_each_chunk(ncid, small, PUT);
    OK(nc_close(ncid));
}

static void set_budget(size_t bytes)
{
    setenv("NCGDS_MEMORY", text("%zu", bytes), 1);
    setenv("NCGDS_THREADS", "2", 1);
}

static void check_growth(const char *field, size_t baseline, size_t limit)
{
    size_t growth = MAX(process_bytes(field), baseline) - baseline;
    printf("%s grew by %zu MiB, of %zu allowed\n", field, growth / MIB, limit / MIB);
    CHECK(growth <= limit);
}

static void check_carried(const char *direction, size_t values)
{
    CHECK_EQ(report_pipeline("a.nc", NULL, direction), values * sizeof(float));
}

static void check_mixed_sizes(struct variable first, struct variable second, enum action action)
{
    if (action == GET)
        WITH_SHIM(make_mixed_file, "a.nc");
    set_budget(BUDGET);
    int ncid = action == GET ? open_file("a.nc") : create_with_variables("a.nc");
    size_t baseline = process_bytes("VmRSS");
    touch_each_chunk(ncid, first, action);
    touch_each_chunk(ncid, second, action);
    OK(nc_close(ncid));
    check_growth("VmHWM", baseline, BUDGET + OVERHEAD + 2 * large.chunk_bytes);
    check_growth("VmRSS", baseline, KEPT);
    check_carried(action == GET ? "read" : "written", first.chunks + second.chunks);
}

TEST(large_chunks_got_before_small_ones)
{
    check_mixed_sizes(large, small, GET);
}

TEST(small_chunks_got_before_large_ones)
{
    check_mixed_sizes(small, large, GET);
}

TEST(large_chunks_put_before_small_ones)
{
    check_mixed_sizes(large, small, PUT);
}

TEST(small_chunks_put_before_large_ones)
{
    check_mixed_sizes(small, large, PUT);
}

TEST(a_million_tiny_chunks)
{
    const size_t budget = 64 * MIB;
    set_budget(budget);
    int ncid = create_with_variables("a.nc");
    size_t baseline = process_bytes("VmRSS");
    touch_each_chunk(ncid, tiny, PUT);
    OK(nc_close(ncid));
    check_growth("VmHWM", baseline, budget + OVERHEAD + 2 * tiny.chunk_bytes);
    check_carried("written", tiny.chunks);
}

/* With default settings. A chunk has four records, so the one put leaves them all open. */
TEST(one_record_across_a_million_tiny_chunks)
{
    const size_t width = 1000000;
    setenv("NCGDS_THREADS", "2", 1);
    struct layout layout = {.width = width, .chunk_records = 4, .chunk_width = 1, .deflate = 1};
    struct series series = series_create("a.nc", GDS, layout);
    size_t baseline = process_bytes("VmRSS");
    OK(series_put(series, 0));
    OK(nc_close(series.ncid));
    check_growth("VmHWM", baseline, DEFAULT_BUDGET + OVERHEAD);
    check_carried("written", width);
}

/* With default settings. The other file's chunks are cached after these, so they lie above them
 * in a heap that can only shrink from its top. */
TEST(a_close_gives_memory_back_while_another_file_stays_open)
{
    struct variable a_few = small;
    a_few.chunks = 8;
    setenv("NCGDS_THREADS", "2", 1);
    WITH_SHIM(make_mixed_file, "a.nc");
    int other = create_with_variables("other.nc");
    size_t baseline = process_bytes("VmRSS");

    const struct variable variables[] = {large, small};
    for (size_t i = 0; i < LENGTH(variables); i++) {
        int ncid = open_file("a.nc");
        touch_each_chunk(ncid, variables[i], GET);
        touch_each_chunk(ncid, variables[i], GET);
        a_few.chunks *= 2;
        touch_each_chunk(other, a_few, PUT);
        OK(nc_close(ncid));
        check_growth("VmRSS", baseline, KEPT);
    }
    touch_each_chunk(other, a_few, GET);
    OK(nc_close(other));
    check_carried("read", 2 * (large.chunks + small.chunks));
}
