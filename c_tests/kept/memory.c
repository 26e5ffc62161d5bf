/* What libnetcdf and HDF5 hold for kept files stays within the budget, and gives way to chunks. */
#include "support.h"

#include <malloc.h>
#include <unistd.h>

enum { MIB = 1 << 20, FILES = 10000, LARGE_FILES = 24 };
static const struct layout SMALL = {16, .deflate = 1};
/* A record is a part of a chunk of 4 MiB. */
static const struct layout WIDE = {1 << 16, .chunk_records = 16, .deflate = 1};

static const char *name_of(const char *kind, int number)
{
    static char name[64];
    snprintf(name, sizeof name, "%s%d.nc", kind, number);
    return name;
}

static void multiply(const char *kind, int count)
{
    size_t size;
    char *bytes = read_file(name_of(kind, 0), &size);
    for (int i = 1; i < count; i++)
        write_file(name_of(kind, i), bytes, size);
    free(bytes);
}

/* Each kind of file is large in another part of its metadata. */
static const struct kind {
    const char *name;
    int variables, attributes;
    size_t attribute_bytes, chunks;
} KINDS[] = {
    {"variables", 60, 0, 0, 1},
    {"few-attributes", 30, 7, 8, 1},
    {"attributes", 10, 150, 8, 1},
    {"text", 1, 2, 1 << 16, 1},
    {"chunks", 1, 0, 0, 5000},
};

static void write_kind(const struct kind *kind)
{
    int ncid, dimid, varid;
    char *zeros = calloc(MIB, 1);
    OK(nc_create(name_of(kind->name, 0), NC_NETCDF4, &ncid));
    OK(nc_def_dim(ncid, "x", kind->chunks, &dimid));
    for (int i = 0; i < kind->variables; i++) {
        OK(nc_def_var(ncid, text("v%d", i), NC_CHAR, 1, &dimid, &varid));
        OK(nc_def_var_chunking(ncid, varid, NC_CHUNKED, SIZES(1)));
        for (int j = 0; j < kind->attributes; j++)
            OK(nc_put_att_text(ncid, varid, text("a%d", j), kind->attribute_bytes, zeros));
    }
    for (int i = 0; i < kind->variables; i++)
        OK(nc_put_var_text(ncid, i, zeros));
    OK(nc_close(ncid));
    free(zeros);
}

STEP(write_files)
{
    struct series series = series_create(name_of("small", 0), NC_NETCDF4, SMALL);
    OK(series_put(series, 0));
    OK(nc_close(series.ncid));
    multiply("small", FILES);
    for (const struct kind *kind = KINDS; kind < KINDS + LENGTH(KINDS); kind++) {
        write_kind(kind);
        multiply(kind->name, LARGE_FILES);
    }
}

static size_t heap_bytes(void)
{
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

static void visit(int number)
{
    struct series series = series_open(name_of("small", number), NC_HDF5GDS);
    CHECK(series_has(series, 0));
    OK(nc_close(series.ncid));
}

/* Those since its first call. A report costs more than the open, so it is only asked for here. */
static long long reused_opens(void)
{
    setenv("NCGDS_REPORT", text("%d.jsonl", getpid()), 1);
    visit(FILES - 1);
    long long reused = report_process("reused_opens");
    unsetenv("NCGDS_REPORT");
    return reused;
}

static void check_growth(size_t before, size_t now, size_t least, size_t most)
{
    printf("it grew by %.1f MiB, of %zu at most\n", ((double)now - before) / MIB, most / MIB);
    CHECK(now >= before + least && now <= before + most);
}

/* Some versions of libnetcdf lose a kilobyte or two in each real open, with or without us. */
static size_t leak_of_an_open(void)
{
    enum { OPENS = 100 };
    size_t before = 0;
    for (int i = -OPENS; i < OPENS; i++) {
        if (i == 0)
            before = heap_bytes();
        struct series series = series_open(name_of("small", 0), NC_NOWRITE);
        CHECK(series_has(series, 0));
        OK(nc_close(series.ncid));
    }
    return heap_bytes() > before ? (heap_bytes() - before) / OPENS : 0;
}

STEP(ten_thousand_files_stay_within_the_budget)
{
    setenv("NCGDS_MEMORY", "32M", 1);
    CHECK_EQ(reused_opens(), 0);
    size_t resident = process_bytes("VmHWM"), heap = heap_bytes();
    size_t descriptors = open_descriptors(), leak = FILES * leak_of_an_open();
    for (int number = 1; number < FILES; number++) {
        /* Files that are opened once get only a little. Then one in ten comes back. */
        if (number == 200)
            check_growth(heap, heap_bytes(), 0, 9 * MIB);
        for (int times = number >= 200 && number % 10 == 0 ? 3 : 1; times > 0; times--)
            visit(number);
    }
    check_growth(resident, process_bytes("VmHWM") - leak, 0, 32 * MIB);
    check_growth(heap, heap_bytes() - leak, 12 * MIB, 26 * MIB);
    CHECK_EQ(open_descriptors(), descriptors);
    CHECK(reused_opens() >= 900);
}

STEP(a_loop_over_more_files_than_fit_finds_some_in_each_round)
{
    setenv("NCGDS_MEMORY", "32M", 1);
    long long before = 0;
    for (int round = 0; round < 6; round++) {
        before = reused_opens();
        for (int number = 0; number < 60; number++)
            visit(number);
    }
    CHECK(reused_opens() - before >= 25);
}

static void read_all(const struct kind *kind, int number)
{
    static char values[MIB];
    int ncid;
    OK(nc_open(name_of(kind->name, number), NC_HDF5GDS, &ncid));
    for (int varid = 0; varid < kind->variables; varid++) {
        OK(nc_get_var_text(ncid, varid, values));
        if (kind->attributes > 0)
            OK(nc_get_att_text(ncid, varid, "a0", values));
    }
    OK(nc_close(ncid));
}

STEP(large_metadata_stays_within_the_budget)
{
    const struct kind *kind = &KINDS[atoi(arg)];
    setenv("NCGDS_MEMORY", "32M", 1);
    CHECK_EQ(reused_opens(), 0);
    size_t heap = heap_bytes();
    for (int number = 0; number < LARGE_FILES; number++)
        for (int times = 0; times < 2; times++)
            read_all(kind, number);
    printf("%s: ", kind->name);
    check_growth(heap, heap_bytes(), 4 * MIB, 26 * MIB);
    CHECK(reused_opens() > 0);
}

/* The output's chunks need more than the budget. */
static void write_after_reading(const char *path, int mode)
{
    enum { VARIABLES = 8 };
    setenv("NCGDS_MEMORY", "32M", 1);
    struct series series[VARIABLES] = {series_create(path, GDS, WIDE)};
    for (int i = 1; i < VARIABLES; i++)
        series[i] = series_define(series[0].ncid, text("v%d", i), WIDE);
    size_t heap = heap_bytes();
    for (int number = 0; number < 120; number++) {
        struct series input = series_open(name_of("small", number / 2), NC_HDF5GDS | mode);
        CHECK(series_has(input, 0));
        OK(nc_close(input.ncid));
    }
    check_growth(heap, heap_bytes(), mode == NC_SHARE ? 0 : 12 * MIB, 26 * MIB);
    for (int i = 0; i < 2 * VARIABLES; i++)
        OK(series_put(series[i % VARIABLES], i / VARIABLES));
    check_growth(heap, heap_bytes(), 0, 10 * MIB);
    OK(nc_close(series[0].ncid));
}

STEP(write_beside_kept_files)
{
    write_after_reading(arg, NC_NOWRITE);
}

STEP(write_beside_none)
{
    write_after_reading(arg, NC_SHARE);
}

int main(int argc, char **argv)
{
    serve_step(argc, argv);
    unsetenv("NCGDS_REPORT");
    WITHOUT_SHIM(write_files, "");
    usleep(2050 * 1000);
    WITH_SHIM(ten_thousand_files_stay_within_the_budget, "");
    WITH_SHIM(a_loop_over_more_files_than_fit_finds_some_in_each_round, "");
    for (size_t kind = 0; kind < LENGTH(KINDS); kind++)
        WITH_SHIM(large_metadata_stays_within_the_budget, text("%zu", kind));
    /* Kept files give way, and so change no byte of what is written. */
    WITH_SHIM(write_beside_kept_files, "one.nc");
    WITH_SHIM(write_beside_none, "other.nc");
    return run_command(STOCK, (const char *[]){"cmp", "one.nc", "other.nc", NULL});
}
