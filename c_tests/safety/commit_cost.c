/* Safe syncs move at most twice stock's bytes plus 4 MiB, in at most twice its calls plus 20. */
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
