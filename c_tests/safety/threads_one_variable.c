/* Threads put, get, sync, define and inquire on one variable at once. Each puts only to its own
 * band of rows, but chunks span the bands, and each gets from all of them. */
#include "crew.h"
#include "support.h"

enum { BAND = 8, ROWS = THREADS * BAND, COLUMNS = 16384, TURNS = 64, LARGE_EVERY = 16 };
enum storage { CONTIGUOUS, UNFILTERED, DEFLATED };

struct box {
    size_t start[2], count[2];
};

static int ncid, varid;
/* The turn in which each value was last put. A thread touches only its own band. */
static unsigned char last_put[ROWS][COLUMNS];
static long long bytes_put[THREADS];

#define EACH_POINT(box, row, column)                                                               \
    for (size_t row = box.start[0]; row < box.start[0] + box.count[0]; row++)                      \
        for (size_t column = box.start[1]; column < box.start[1] + box.count[1]; column++)

/* A value says where it belongs and in which turn it was put. */
static int value_at(size_t row, size_t column, int turn)
{
    return (row * COLUMNS + column) * 256 + turn;
}

static size_t bytes_in(struct box box)
{
    return box.count[0] * box.count[1] * sizeof(int);
}

static struct box band_of(int thread)
{
    return (struct box){{thread * BAND, 0}, {BAND, COLUMNS}};
}

static struct box small_box_in(struct box outer, unsigned *seed)
{
    struct box box = {.count = {1 + rand_r(seed) % 2, 1 + rand_r(seed) % 100}};
    for (int i = 0; i < 2; i++)
        box.start[i] = outer.start[i] + rand_r(seed) % (outer.count[i] - box.count[i] + 1);
    return box;
}

static void put(int thread, struct box box, int turn)
{
    int *values = malloc(bytes_in(box)), *next = values;
    EACH_POINT(box, row, column) {
        *next++ = value_at(row, column, turn);
        last_put[row][column] = turn;
    }
    int *buffer = buffer_from(values, bytes_in(box));
    OK(nc_put_vara_int(ncid, varid, box.start, box.count, buffer));
    bytes_put[thread] += bytes_in(box);
    buffer_free(buffer);
    free(values);
}

/* The thread's own values must be its latest. Those of the others may be from any turn. */
static void get_and_check(size_t thread, struct box box)
{
    int *values = calloc(1, bytes_in(box)), *next = values;
    int *buffer = buffer_from(values, bytes_in(box));
    OK(nc_get_vara_int(ncid, varid, box.start, box.count, buffer));
    buffer_read(values, buffer, bytes_in(box));
    EACH_POINT(box, row, column) {
        int value = *next++;
        int turn = row / BAND == thread ? last_put[row][column] : value & 255;
        if (value != value_at(row, column, turn) || turn > TURNS)
            FAIL("thread %zu got %#x at (%zu, %zu), not %#x", thread, value, row, column,
                 value_at(row, column, turn));
    }
    buffer_free(buffer);
    free(values);
}

static void put_an_attribute(int thread, int turn)
{
    int stored;
    const char *name = text("turn_of_%d", thread);
    OK(nc_put_att_int(ncid, varid, name, NC_INT, 1, &turn));
    OK(nc_get_att_int(ncid, varid, name, &stored));
    CHECK_EQ(stored, turn);
}

static void inquire(void)
{
    int dimids[2];
    size_t rows;
    OK(nc_inq_vardimid(ncid, varid, dimids));
    OK(nc_inq_dimlen(ncid, dimids[0], &rows));
    CHECK_EQ(rows, ROWS);
    OK(nc_inq_var_chunking(ncid, varid, NULL, NULL));
    OK(nc_get_var_chunk_cache(ncid, varid, NULL, NULL, NULL));
}

static void take_turns(int thread)
{
    const struct box all = {{0, 0}, {ROWS, COLUMNS}}, band = band_of(thread);
    unsigned seed = thread;
    for (int turn = 1; turn <= TURNS; turn++) {
        bool large = (turn + thread) % LARGE_EVERY == 0;
        struct box box = large ? band : small_box_in(band, &seed);
        put(thread, box, turn);
        switch (rand_r(&seed) % 8) {
        case 0:
            OK(nc_sync(ncid));
            break;
        case 1:
            put_an_attribute(thread, turn);
            break;
        case 2:
            OK(nc_set_var_chunk_cache(ncid, varid, (size_t)1 << rand_r(&seed) % 26, 521, 0.75f));
            break;
        default:
            inquire();
        }
        get_and_check(thread, large ? all : box);
        get_and_check(thread, small_box_in(all, &seed));
    }
}

STEP(check_the_file)
{
    static int values[ROWS][COLUMNS];
    const unsigned char(*turns)[COLUMNS] = (void *)read_file("last_put", NULL);
    OK(nc_open("a.nc", NC_NOWRITE, &ncid));
    OK(nc_get_var_int(ncid, 0, values[0]));
    OK(nc_close(ncid));
    for (size_t row = 0; row < ROWS; row++)
        for (size_t column = 0; column < COLUMNS; column++)
            CHECK_EQ(values[row][column], value_at(row, column, turns[row][column]));
    free((void *)turns);
}

/* A NULL budget is the default one. */
static void share_a_variable(enum storage storage, const char *budget)
{
    int dimids[2];
    if (budget)
        setenv("NCGDS_MEMORY", budget, 1);
    OK(nc_create("a.nc", GDS, &ncid));
    OK(nc_def_dim(ncid, "row", storage == CONTIGUOUS ? ROWS : NC_UNLIMITED, &dimids[0]));
    OK(nc_def_dim(ncid, "column", COLUMNS, &dimids[1]));
    OK(nc_def_var(ncid, "v", NC_INT, 2, dimids, &varid));
    if (storage != CONTIGUOUS)
        OK(nc_def_var_chunking(ncid, varid, NC_CHUNKED, SIZES(3, 2000)));
    if (storage == DEFLATED)
        OK(nc_def_var_deflate(ncid, varid, 1, 1, 1));
    for (int thread = 0; thread < THREADS; thread++)
        put(thread, band_of(thread), 0);

    run_crew(take_turns);

    OK(nc_close(ncid));
    write_file("last_put", last_put, sizeof last_put);
    WITHOUT_SHIM(check_the_file, "");
    long long bytes = 0;
    for (int thread = 0; thread < THREADS; thread++)
        bytes += bytes_put[thread];
    CHECK_EQ(report_pipeline("a.nc", "/v", "written"), bytes);
}

TEST(a_contiguous_variable)
{
    share_a_variable(CONTIGUOUS, NULL);
}

TEST(a_contiguous_variable_in_a_tiny_budget)
{
    share_a_variable(CONTIGUOUS, "64K");
}

TEST(an_unfiltered_variable)
{
    share_a_variable(UNFILTERED, NULL);
}

TEST(an_unfiltered_variable_in_a_tiny_budget)
{
    share_a_variable(UNFILTERED, "64K");
}

TEST(a_deflated_variable)
{
    share_a_variable(DEFLATED, NULL);
}

TEST(a_deflated_variable_in_a_tiny_budget)
{
    share_a_variable(DEFLATED, "64K");
}
