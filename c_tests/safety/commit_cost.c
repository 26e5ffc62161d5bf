/* What safe syncs cost in bytes and in calls, beside stock's or beside a smaller file's. */
#include "support.h"

struct traffic {
    long long bytes, calls, written;
};

static struct traffic traffic_so_far(void)
{
    long long read, written, reads, writes;
    FILE *io = fopen("/proc/self/io", "r");
    if (!io)
        skip("the kernel does not count I/O");
    int found = fscanf(io, "%*s %lld %*s %lld %*s %lld %*s %lld", &read, &written, &reads, &writes);
    CHECK_EQ(found, 4);
    fclose(io);
    return (struct traffic){read + written, reads + writes, written};
}

/* Each round puts every record again, or else one more, and syncs. */
static const struct pattern {
    const char *name;
    struct layout layout;
    size_t records, rounds;
} patterns[] = {
    {"rewrite", {1 << 16, .deflate = 1}, 64, 4},
    {"append", {1, .chunk_records = 4096}, 0, 500},
    {"append compressed", {1, .chunk_records = 512, .deflate = 1}, 0, 500},
};

static void put_round(struct series series, const struct pattern *pattern, size_t round)
{
    float *values = malloc(series.width * sizeof *values);
    size_t first = pattern->records ? 0 : round;
    size_t end = pattern->records ? pattern->records : round + 1;
    for (size_t record = first; record < end; record++) {
        for (size_t x = 0; x < series.width; x++)
            values[x] = rand() % 5000;
        OK(nc_put_vara_float(series.ncid, series.varid, SIZES(record, 0), SIZES(1, series.width),
                             values));
    }
    OK(nc_sync(series.ncid));
    free(values);
}

STEP(play)
{
    const struct pattern *pattern = &patterns[atoi(arg)];
    struct series series = series_create("a.nc", NC_NETCDF4 | gds_flag(), pattern->layout);
    put_round(series, pattern, 0);
    struct traffic before = traffic_so_far();
    for (size_t round = 1; round <= pattern->rounds; round++)
        put_round(series, pattern, round);
    struct traffic after = traffic_so_far();
    OK(nc_close(series.ncid));
    struct traffic used = {after.bytes - before.bytes, after.calls - before.calls,
                           after.written - before.written};
    write_file(shim_is_loaded() ? "ours" : "stock", &used, sizeof used);
}

static void compare(int pattern)
{
    WITHOUT_SHIM(play, text("%d", pattern));
    WITH_SHIM(play, text("%d", pattern));
    struct traffic *stock = (void *)read_file("stock", NULL);
    struct traffic *ours = (void *)read_file("ours", NULL);
    printf("%s: %lld bytes in %lld calls, and stock %lld in %lld\n", patterns[pattern].name,
           ours->bytes, ours->calls, stock->bytes, stock->calls);
    CHECK(report_pipeline("a.nc", "/ta", "written") > 0);
    CHECK(ours->bytes <= 2 * stock->bytes + (4 << 20));
    CHECK(ours->calls <= 2 * stock->calls + 20);
    free(stock);
    free(ours);
}

TEST(rewriting_synced_compressed_chunks_costs_at_most_twice_stocks_traffic)
{
    compare(0);
}

TEST(a_sync_after_each_value_costs_at_most_twice_stocks_traffic)
{
    compare(1);
}

TEST(a_sync_after_each_compressed_value_costs_at_most_twice_stocks_traffic)
{
    compare(2);
}

/* Each round defines a variable in each of two groups, and syncs. They share an old dimension, and
 * with `own_dimensions` each has a new one too. Gives the bytes written. */
static long long define_in(const char *first, const char *second, bool own_dimensions)
{
    int ncid, dimids[2], varid;
    OK(nc_create("a.nc", NC_NETCDF4 | gds_flag(), &ncid));
    OK(nc_def_dim(ncid, "x", 10, &dimids[0]));
    OK(nc_def_grp(ncid, "a", NULL));
    OK(nc_def_grp(ncid, "b", NULL));
    long long before = traffic_so_far().written;
    for (int i = 0; i < 2 * 150; i++) {
        int group;
        OK(nc_inq_grp_ncid(ncid, i % 2 ? second : first, &group));
        if (own_dimensions)
            OK(nc_def_dim(group, text("d%d", i), 10, &dimids[1]));
        OK(nc_def_var(group, text("v%d", i), NC_INT, 1 + own_dimensions, dimids, &varid));
        if (i % 2)
            OK(nc_sync(ncid));
    }
    long long written = traffic_so_far().written - before;
    OK(nc_close(ncid));
    CHECK(strcmp(report_driver("a.nc"), "gds") == 0);
    return written;
}

TEST(definitions_in_two_groups_that_do_not_need_each_other_write_little_more_than_in_one)
{
    for (int own_dimensions = 0; own_dimensions < 2; own_dimensions++) {
        long long one = define_in("a", "a", own_dimensions);
        long long two = define_in("a", "b", own_dimensions);
        printf("%lld bytes written for two groups, and %lld for one\n", two, one);
        CHECK(two <= one * 3 / 2);
    }
}

static const float some_values[50000];

/* Puts a small variable, to show that the pipeline runs, and closes the file. */
static void finish(int ncid)
{
    int varid;
    OK(nc_def_var(ncid, "last", NC_FLOAT, 0, NULL, &varid));
    OK(nc_put_var_float(ncid, varid, some_values));
    OK(nc_close(ncid));
    CHECK(report_pipeline("a.nc", "/last", "written") > 0);
}

static void change_counter(int ncid, int round)
{
    OK(nc_put_att_int(ncid, NC_GLOBAL, "step", NC_INT, 1, &round));
}

static void add_attribute(int ncid, int round)
{
    OK(nc_put_att_float(ncid, NC_GLOBAL, text("new%d", round), NC_FLOAT, 10, some_values));
}

static void add_variable(int ncid, int round)
{
    OK(nc_def_var(ncid, text("new%d", round), NC_INT, 0, NULL, &(int){0}));
}

/* The bytes moved by 50 syncs, each after a `change`, in a file that has 2,000 attributes of `length`
 * floats and `variables` scalars. The first sync reads all metadata once, and is not counted. */
static long long bytes_for(void (*change)(int ncid, int round), size_t length, int variables)
{
    int ncid;
    OK(nc_create("a.nc", GDS, &ncid));
    for (int i = 0; i < 2000; i++)
        OK(nc_put_att_float(ncid, NC_GLOBAL, text("a%d", i), NC_FLOAT, length, some_values));
    for (int i = 0; i < variables; i++)
        OK(nc_def_var(ncid, text("v%d", i), NC_INT, 0, NULL, &(int){0}));
    OK(nc_sync(ncid));
    long long before = 0;
    for (int round = 0; round <= 50; round++) {
        change(ncid, round);
        OK(nc_sync(ncid));
        before = round ? before : traffic_so_far().bytes;
    }
    long long bytes = traffic_so_far().bytes - before;
    finish(ncid);
    printf("%lld bytes for each sync\n", bytes / 50);
    return bytes;
}

/* A sync may move one block of a heap, which has up to 64 KiB, and the nodes of its indexes. */
enum { FOR_EACH_SYNC = 100 << 10 };

TEST(a_sync_does_not_read_large_attributes_that_have_not_changed)
{
    CHECK(bytes_for(change_counter, 2000, 0) <= 50 * FOR_EACH_SYNC);
}

TEST(a_sync_does_not_copy_a_heap_that_only_grows)
{
    CHECK(bytes_for(add_attribute, 200, 0) <= 50 * FOR_EACH_SYNC);
    CHECK(bytes_for(add_variable, 1, 2000) <= 50 * FOR_EACH_SYNC);
}

STEP(define_coordinates_late)
{
    enum { DIMENSIONS = 100 };
    int ncid, dimids[DIMENSIONS], varid;
    OK(nc_create("a.nc", NC_NETCDF4 | gds_flag(), &ncid));
    for (int i = 0; i < DIMENSIONS; i++) {
        OK(nc_def_dim(ncid, text("d%d", i), 10, &dimids[i]));
        OK(nc_def_var(ncid, text("v%d", i), NC_FLOAT, 1, &dimids[i], &varid));
    }
    OK(nc_sync(ncid));
    long long before = traffic_so_far().written;
    for (int i = 0; i < DIMENSIONS; i++) {
        OK(nc_def_var(ncid, text("d%d", i), NC_FLOAT, 1, &dimids[i], &varid));
        OK(nc_put_var_float(ncid, varid, some_values));
        OK(nc_sync(ncid));
    }
    long long written = traffic_so_far().written - before;
    OK(nc_close(ncid));
    write_file(shim_is_loaded() ? "ours" : "stock", &written, sizeof written);
}

TEST(a_late_coordinate_variable_does_not_copy_the_variables_of_other_dimensions)
{
    WITHOUT_SHIM(define_coordinates_late, "");
    WITH_SHIM(define_coordinates_late, "");
    long long *stock = (void *)read_file("stock", NULL), *ours = (void *)read_file("ours", NULL);
    printf("%lld bytes written, and stock %lld\n", *ours, *stock);
    CHECK(report_pipeline("a.nc", "/d0", "written") > 0);
    CHECK(*ours <= *stock);
    free(stock);
    free(ours);
}
