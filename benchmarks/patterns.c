#include "patterns.h"

#include "field.h"
#include "support.h"

#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

enum { SIDE = 256, RECORD = SIDE * SIDE };

static float got[FIELD_WINDOW];

static size_t scaled(size_t size)
{
    return tiny ? (size + 63) / 64 : size;
}

static int create(const char *path)
{
    int ncid;
    OK(nc_create(path, NC_NETCDF4, &ncid));
    return ncid;
}

static int open_to_read(const char *path)
{
    int ncid;
    OK(nc_open(path, NC_NOWRITE, &ncid));
    return ncid;
}

struct shape {
    int ndims;
    size_t lengths[3];
    size_t chunks[3]; /* none for a contiguous variable */
    bool deflated;
};

/* Adds float variables that share new dimensions. Their varids count on from the last one's. */
static void define(int ncid, size_t variables, struct shape shape)
{
    const char *names[] = {"time", "lat", "lon"};
    int first, dimids[3];
    OK(nc_inq_nvars(ncid, &first));
    for (int i = 0; i < shape.ndims; i++)
        OK(nc_def_dim(ncid, first ? text("%s%d", names[i], first) : names[i], shape.lengths[i],
                      &dimids[i]));
    for (size_t i = 0; i < variables; i++) {
        int varid;
        OK(nc_def_var(ncid, text("v%zu", first + i), NC_FLOAT, shape.ndims, dimids, &varid));
        if (shape.chunks[0])
            OK(nc_def_var_chunking(ncid, varid, NC_CHUNKED, shape.chunks));
        if (shape.deflated)
            OK(nc_def_var_deflate(ncid, varid, 1, 1, 1));
    }
}

/* These move square records, one to each variable in turn. */

static void put_records(int ncid, size_t variables, size_t records, size_t side)
{
    for (size_t record = 0; record < records; record++)
        for (size_t varid = 0; varid < variables; varid++)
            OK(nc_put_vara_float(ncid, varid, SIZES(record, 0, 0), SIZES(1, side, side),
                                 field_window(record * variables + varid)));
}

static void get_records(int ncid, size_t variables, size_t records, size_t side)
{
    for (size_t record = 0; record < records; record++)
        for (size_t varid = 0; varid < variables; varid++)
            OK(nc_get_vara_float(ncid, varid, SIZES(record, 0, 0), SIZES(1, side, side), got));
}

/* A record touches 288 MiB of chunks, which is more than our default budget. */

enum { WIDE_SIDE = 1024, WIDE_RECORDS = 24 };

static void raise_cache(int ncid)
{
    OK(nc_set_var_chunk_cache(ncid, 0, 512 << 20, 4133, 0.75f));
}

static void raised_cache_write(const char *path)
{
    int ncid = create(path);
    size_t side = scaled(WIDE_SIDE), edge = scaled(128);
    define(ncid, 1, (struct shape){3, {NC_UNLIMITED, side, side}, {72, edge, edge}, true});
    raise_cache(ncid);
    put_records(ncid, 1, WIDE_RECORDS, side);
    OK(nc_close(ncid));
}

static void raised_cache_read(const char *path)
{
    int ncid = open_to_read(path);
    raise_cache(ncid);
    get_records(ncid, 1, WIDE_RECORDS, scaled(WIDE_SIDE));
    OK(nc_close(ncid));
}

/* A record touches 8 MiB of chunks in each variable, which stock's default caches hold. */

enum { OPEN_VARIABLES = 40, OPEN_RECORDS = 12 };

static void open_chunks_write(const char *path)
{
    int ncid = create(path);
    size_t side = scaled(SIDE);
    define(ncid, OPEN_VARIABLES,
           (struct shape){3, {NC_UNLIMITED, side, side}, {32, side / 2, side / 2}, true});
    put_records(ncid, OPEN_VARIABLES, OPEN_RECORDS, side);
    OK(nc_close(ncid));
}

static void open_chunks_read(const char *path)
{
    int ncid = open_to_read(path);
    get_records(ncid, OPEN_VARIABLES, OPEN_RECORDS, scaled(SIDE));
    OK(nc_close(ncid));
}

/* Three unfiltered chunks of 128 MiB, which is more than stock will cache. */

enum { TALL_ROWS = 24576, TALL_COLUMNS = 4096 };

static void make_large_chunks(const char *path)
{
    int ncid = create(path);
    size_t rows = scaled(TALL_ROWS), columns = scaled(TALL_COLUMNS), band = rows / 48;
    define(ncid, 1, (struct shape){2, {rows, columns}, {rows / 3, columns}, false});
    for (size_t row = 0; row < rows; row += band)
        OK(nc_put_vara_float(ncid, 0, SIZES(row, 0), SIZES(band, columns), field_window(row)));
    OK(nc_close(ncid));
}

static void get_columns(const char *path)
{
    int ncid = open_to_read(path);
    for (int i = 0; i < 10; i++)
        OK(nc_get_vara_float(ncid, 0, SIZES(0, random() % scaled(TALL_COLUMNS)),
                             SIZES(scaled(TALL_ROWS), 1), got));
    OK(nc_close(ncid));
}

static void get_points(const char *path)
{
    int ncid = open_to_read(path);
    for (size_t i = 0; i < scaled(2000); i++) {
        size_t row = random() % scaled(TALL_ROWS), column = random() % scaled(TALL_COLUMNS);
        OK(nc_get_var1_float(ncid, 0, SIZES(row, column), got));
    }
    OK(nc_close(ncid));
}

/* Contiguous variables, and calls of 8 x 8 values. */

enum { SMALL_VARIABLES = 200, SMALL_LENGTH = 4000, SMALL_RECORDS = 200, SMALL_SIDE = 8 };

static void define_contiguous(int ncid, size_t variables)
{
    define(ncid, variables,
           (struct shape){.ndims = 3, .lengths = {SMALL_LENGTH, SMALL_SIDE, SMALL_SIDE}});
}

static void small_puts(const char *path)
{
    int ncid = create(path);
    define_contiguous(ncid, scaled(SMALL_VARIABLES));
    put_records(ncid, scaled(SMALL_VARIABLES), SMALL_RECORDS, SMALL_SIDE);
    OK(nc_close(ncid));
}

static void small_gets(const char *path)
{
    int ncid = open_to_read(path);
    for (size_t i = 0; i < scaled(40000); i++) {
        size_t varid = random() % scaled(SMALL_VARIABLES), record = random() % SMALL_LENGTH;
        OK(nc_get_vara_float(ncid, varid, SIZES(record, 0, 0), SIZES(1, SMALL_SIDE, SMALL_SIDE),
                             got));
    }
    OK(nc_close(ncid));
}

static void synced_puts(const char *path)
{
    int ncid = create(path);
    define_contiguous(ncid, 1);
    for (size_t record = 0; record < scaled(SMALL_LENGTH); record++) {
        OK(nc_put_vara_float(ncid, 0, SIZES(record, 0, 0), SIZES(1, SMALL_SIDE, SMALL_SIDE),
                             field_window(record)));
        OK(nc_sync(ncid));
    }
    OK(nc_close(ncid));
}

/* The same values again and again: 4 MiB in deflated chunks of 64 KiB, or one scalar. */

static void put_again(const char *path)
{
    int ncid = create(path);
    define(ncid, 1, (struct shape){3, {16, SIDE, SIDE}, {1, SIDE / 2, SIDE / 2}, true});
    for (size_t i = 0; i < scaled(100); i++)
        OK(nc_put_var_float(ncid, 0, field_window(i)));
    OK(nc_close(ncid));
}

static void get_again(const char *path)
{
    int ncid = open_to_read(path);
    for (size_t i = 0; i < scaled(100); i++)
        OK(nc_get_var_float(ncid, 0, got));
    OK(nc_close(ncid));
}

static void put_scalar(const char *path)
{
    int ncid = create(path);
    define(ncid, 1, (struct shape){.ndims = 0});
    for (size_t i = 0; i < scaled(50000); i++)
        OK(nc_put_var_float(ncid, 0, field_window(i)));
    OK(nc_close(ncid));
}

/* Very many variables. Only the calls in question are timed. */

static void put_and_sync_many(const char *path, bool is_sync_alone)
{
    /* In sets, because HDF5 is slow to attach many variables to one dimension. */
    enum { SET = 50, SETS = 400 };
    int ncid = create(path);
    for (size_t set = 0; set < scaled(SETS); set++)
        define(ncid, SET, (struct shape){3, {4, 16, 16}, {4, 16, 16}, true});
    OK(nc_enddef(ncid));
    start_clock();
    put_records(ncid, scaled(SETS) * SET, 1, 16);
    if (is_sync_alone)
        start_clock();
    OK(nc_sync(ncid));
    stop_clock();
    OK(nc_close(ncid));
}

static void sync_many_variables(const char *path)
{
    put_and_sync_many(path, true);
}

static void put_and_sync_many_variables(const char *path)
{
    put_and_sync_many(path, false);
}

enum { RECORD_VARIABLES = 1630 };

static void make_record_variables(const char *path)
{
    int ncid = create(path);
    define(ncid, scaled(RECORD_VARIABLES),
           (struct shape){3, {NC_UNLIMITED, 32, 32}, {1, 32, 32}, true});
    put_records(ncid, scaled(RECORD_VARIABLES), 2, 32);
    OK(nc_close(ncid));
}

static void get_among_record_variables(const char *path)
{
    int ncid = open_to_read(path);
    start_clock();
    get_records(ncid, scaled(200), 2, 32);
    stop_clock();
    OK(nc_close(ncid));
}

/* Calls that we only pass on to libnetcdf. */

static void classic_puts(const char *path)
{
    int ncid;
    size_t length = scaled(2000000);
    const float *values = field_window(0);
    OK(nc_create(path, NC_CLOBBER, &ncid));
    define(ncid, 1, (struct shape){.ndims = 1, .lengths = {length}});
    OK(nc_enddef(ncid));
    for (size_t i = 0; i < length; i++)
        OK(nc_put_var1_float(ncid, 0, &i, &values[i]));
    OK(nc_close(ncid));
}

static void inquire(const char *path)
{
    int ncid = open_to_read(path);
    for (size_t i = 0; i < scaled(500000); i++) {
        int varid, ndims, dimids[3];
        nc_type type;
        size_t length;
        OK(nc_inq_varid(ncid, "v0", &varid));
        OK(nc_inq_vartype(ncid, varid, &type));
        OK(nc_inq_varndims(ncid, varid, &ndims));
        OK(nc_inq_vardimid(ncid, varid, dimids));
        OK(nc_inq_dimlen(ncid, dimids[1], &length));
    }
    OK(nc_close(ncid));
}

/* Files that are old enough to be kept after their close. */

enum { REOPENED_VARIABLES = 300, SMALL_FILES = 1000 };

static void let_files_settle(void)
{
    usleep(tiny ? 0 : 2100 * 1000);
}

static void write_small_variables(const char *path, size_t variables)
{
    int ncid = create(path);
    size_t side = SMALL_SIDE;
    define(ncid, variables, (struct shape){3, {1, side, side}, {1, side, side}, true});
    put_records(ncid, variables, 1, side);
    OK(nc_close(ncid));
}

static void open_for_one_chunk(const char *path, int varid)
{
    int ncid = open_to_read(path);
    OK(nc_get_var_float(ncid, varid, got));
    OK(nc_close(ncid));
}

static void make_many_variables(const char *path)
{
    write_small_variables(path, scaled(REOPENED_VARIABLES));
    let_files_settle();
}

static void reopen(const char *path)
{
    for (size_t varid = 0; varid < scaled(REOPENED_VARIABLES); varid++)
        open_for_one_chunk(path, varid);
}

static void make_small_files(const char *path)
{
    for (size_t i = 0; i < scaled(SMALL_FILES); i++)
        write_small_variables(text("%s.%zu", path, i), 4);
    let_files_settle();
}

static void open_small_files(const char *path, int rounds)
{
    for (int round = 0; round < rounds; round++)
        for (size_t i = 0; i < scaled(SMALL_FILES); i++)
            open_for_one_chunk(text("%s.%zu", path, i), round % 4);
}

static void open_each_once(const char *path)
{
    open_small_files(path, 1);
}

static void open_in_rounds(const char *path)
{
    open_small_files(path, 8);
}

/* 461 MB in deflated chunks of one record. */

enum { LONG_RECORDS = 1760 };

static void make_long_series(const char *path)
{
    int ncid = create(path);
    define(ncid, 1, (struct shape){3, {NC_UNLIMITED, SIDE, SIDE}, {1, SIDE, SIDE}, true});
    put_records(ncid, 1, scaled(LONG_RECORDS), SIDE);
    OK(nc_close(ncid));
}

static void rechunk(const char *path)
{
    const char *chunks = text("time/%zu,lat/16,lon/16", scaled(LONG_RECORDS));
    const char *command[] = {"nccopy", "-c", chunks, "-h", "1G", path, "out.nc", NULL};
    CHECK_EQ(run_command(shim_is_loaded() ? SHIM : STOCK, command), 0);
}

struct deck {
    int ncid;
    size_t records[LONG_RECORDS];
    atomic_size_t dealt;
};

static void *get_from_deck(void *argument)
{
    struct deck *deck = argument;
    float *values = malloc(RECORD * sizeof(float));
    for (size_t i; (i = deck->dealt++) < scaled(LONG_RECORDS);)
        OK(nc_get_vara_float(deck->ncid, 0, SIZES(deck->records[i], 0, 0), SIZES(1, SIDE, SIDE),
                             values));
    free(values);
    return NULL;
}

/* Each chunk is got once, so no cache helps. */
static void get_shuffled_chunks(const char *path)
{
    struct deck deck = {.ncid = open_to_read(path)};
    for (size_t i = 0; i < scaled(LONG_RECORDS); i++) {
        size_t other = random() % (i + 1);
        deck.records[i] = deck.records[other];
        deck.records[other] = i;
    }
    pthread_t getters[threads];
    start_clock();
    for (int i = 0; i < threads; i++)
        CHECK_EQ(pthread_create(&getters[i], NULL, get_from_deck, &deck), 0);
    for (int i = 0; i < threads; i++)
        CHECK_EQ(pthread_join(getters[i], NULL), 0);
    stop_clock();
    OK(nc_close(deck.ncid));
}

const struct pattern patterns[] = {
    {"raised-write", "Write records, with the chunk cache raised to 512 MiB",
     CPU_AGAINST_STOCK, NULL, raised_cache_write},
    {"raised-read", "Read records, with the chunk cache raised to 512 MiB",
     CPU_AGAINST_STOCK, raised_cache_write, raised_cache_read},
    {"forty-write", "Write 40 variables, each with 8 MiB of open chunks",
     CPU_AGAINST_STOCK, NULL, open_chunks_write},
    {"forty-read", "Read 40 variables, each with 8 MiB of open chunks",
     CPU_AGAINST_STOCK, open_chunks_write, open_chunks_read},
    {"columns", "Read columns of unfiltered 128 MiB chunks",
     CPU_AGAINST_STOCK, make_large_chunks, get_columns},
    {"points", "Read random points of unfiltered 128 MiB chunks",
     CPU_AGAINST_STOCK, make_large_chunks, get_points},
    {"small-puts", "Write 256 bytes a call to 200 contiguous variables",
     CPU_AGAINST_STOCK, NULL, small_puts},
    {"small-gets", "Read 256 bytes a call from 200 contiguous variables, at random",
     CPU_AGAINST_STOCK, small_puts, small_gets},
    {"synced-puts", "Write 256 bytes a call to a contiguous variable, with a sync after each",
     CPU_AGAINST_STOCK, NULL, synced_puts},
    {"put-again", "Write the same deflated chunks 100 times",
     CPU_AGAINST_STOCK, NULL, put_again},
    {"get-again", "Read the same deflated chunks 100 times",
     CPU_AGAINST_STOCK, put_again, get_again},
    {"inquiries", "Inquire about a variable and its dimensions",
     CPU_AGAINST_STOCK, put_again, inquire},
    {"scalar", "Write one scalar 50,000 times",
     CPU_AGAINST_STOCK, NULL, put_scalar},
    {"sync", "The first `nc_sync` of 20,000 variables, each one deflated chunk of 4 KiB",
     CPU_AGAINST_STOCK, NULL, sync_many_variables},
    {"puts-and-sync", "The same, with the puts before it",
     CPU_AGAINST_STOCK, NULL, put_and_sync_many_variables},
    {"record-variables", "Read records in a file of 1,630 record variables",
     CPU_AGAINST_STOCK, make_record_variables, get_among_record_variables},
    {"reopen", "Open a file of 300 variables anew for each of them",
     CPU_AGAINST_STOCK, make_many_variables, reopen},
    {"open-once", "Open 1,000 small files once each",
     CPU_AGAINST_STOCK, make_small_files, open_each_once},
    {"open-rounds", "Go round those files 8 times, which is more files than can be kept",
     CPU_AGAINST_STOCK, make_small_files, open_in_rounds},
    {"classic", "Write single values to a classic file",
     CPU_AGAINST_STOCK, NULL, classic_puts},
    {"nccopy", "`nccopy -c time/1760,lat/16,lon/16 -h 1G` of 461 MB, deflated",
     WALL_AGAINST_STOCK, make_long_series, rechunk},
    {"threads", "Read one deflated chunk a call, in random order",
     TWO_THREADS_AGAINST_ONE, make_long_series, get_shuffled_chunks},
};
const size_t pattern_count = LENGTH(patterns);
