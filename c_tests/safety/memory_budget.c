/* However much is written or read, the process grows by no more than NCGDS_MEMORY, 64 MiB and two
 * chunks. Growth is the peak resident size over that at the end of the definitions. */
#include "support.h"

#define MIB ((size_t)1 << 20)
#define BUDGET (16 * MIB)

static size_t baseline;

static int create(void)
{
    int ncid;
    setenv("NCGDS_MEMORY", text("%zu", BUDGET), 1);
    OK(nc_create("a.nc", GDS, &ncid));
    return ncid;
}

static void start_measuring(int ncid)
{
    OK(nc_enddef(ncid));
    baseline = process_bytes("VmRSS");
}

static void check_growth(size_t chunk_bytes, size_t moved)
{
    size_t growth = process_bytes("VmHWM") - baseline;
    size_t limit = BUDGET + 64 * MIB + 2 * chunk_bytes;
    printf("grew by %zu MiB, of %zu allowed\n", growth / MIB, limit / MIB);
    CHECK(growth <= limit);
    CHECK_EQ(report_pipeline("a.nc", NULL, "written"), moved);
    CHECK_EQ(report_pipeline("a.nc", NULL, "read"), moved);
}

TEST(a_thousand_variables_with_unfinished_chunks)
{
    enum { VARIABLES = 1000, WIDTH = 8192, RECORDS = 2 };
    const struct layout layout = {WIDTH, .chunk_records = 8, .deflate = 1};
    static struct series all[VARIABLES];
    int ncid = create();
    for (int i = 0; i < VARIABLES; i++)
        all[i] = series_define(ncid, i ? text("v%d", i) : "ta", layout);
    start_measuring(ncid);
    for (int n = 0; n < RECORDS * VARIABLES; n++)
        OK(series_put(all[n % VARIABLES], n / VARIABLES));
    for (int n = 0; n < RECORDS * VARIABLES; n++)
        CHECK(series_has(all[n % VARIABLES], n / VARIABLES));
    OK(nc_close(ncid));
    check_growth(8 * WIDTH * sizeof(float), RECORDS * VARIABLES * WIDTH * sizeof(float));
    CHECK(stock_reads_series("a.nc", RECORDS));
}

/* What a write replaces has to be kept until the next sync, in case the disk fills. */
TEST(overwriting_far_more_synced_data_than_the_budget)
{
    enum { WIDTH = MIB / 4, RECORDS = 112 };
    int ncid = create();
    struct series series = series_define(ncid, "ta", (struct layout){.width = WIDTH});
    start_measuring(ncid);
    static float values[WIDTH];
    for (int pass = 0; pass < 2; pass++) {
        for (size_t record = 0; record < RECORDS; record++) {
            values[0] = pass + record;
            OK(nc_put_vara_float(ncid, series.varid, SIZES(record, 0), SIZES(1, WIDTH), values));
            OK(nc_get_vara_float(ncid, series.varid, SIZES(0, 0), SIZES(1, WIDTH), values));
            CHECK(values[0] == pass);
        }
        OK(nc_sync(ncid));
    }
    OK(nc_close(ncid));
    check_growth(sizeof values, 2 * RECORDS * sizeof values);
}

/* Writes everything in one call, and reads it back in another. */
static void in_one_call(struct layout layout, size_t records)
{
    int ncid = create();
    int varid = series_define(ncid, "ta", layout).varid;
    size_t count = records * layout.width;
    double *values = malloc(count * sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = series_value(i / layout.width, i % layout.width);
    start_measuring(ncid);
    OK(nc_put_vara_double(ncid, varid, SIZES(0, 0), SIZES(records, layout.width), values));
    OK(nc_sync(ncid));
    memset(values, 0, count * sizeof *values);
    OK(nc_get_var_double(ncid, varid, values));
    OK(nc_close(ncid));
    check_growth(layout.chunk_records * layout.chunk_width * sizeof(float), count * sizeof *values);
    for (size_t i = 0; i < count; i++)
        CHECK(values[i] == series_value(i / layout.width, i % layout.width));
    free(values);
}

TEST(a_hundred_thousand_chunks)
{
    in_one_call((struct layout){6400, 1, 64, .deflate = 1}, 1000);
}

TEST(one_put_far_larger_than_the_budget)
{
    in_one_call((struct layout){MIB, 1, MIB / 4, .deflate = 1}, 48);
}

TEST(chunks_larger_than_the_budget)
{
    in_one_call((struct layout){MIB, 12, MIB, .deflate = 1}, 36);
}
