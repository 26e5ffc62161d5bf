/* A loop that opens, reads and closes holds no more memory than stock's, and no descriptor. */
#include "support.h"

#include <hdf5.h>
#include <malloc.h>

enum { WARM_UP = 200, CYCLES = 5000, WIDTH = 100 };

STEP(write_the_file)
{
    struct series series = series_create("a.nc", NC_NETCDF4, (struct layout){WIDTH, .deflate = 1});
    int ncid = series.ncid;
    int varid;
    nc_type list;
    OK(series_put(series, 0));
    OK(series_put(series, 1));
    OK(nc_def_vlen(ncid, "list", NC_INT, &list));
    OK(nc_def_var(ncid, "name", NC_STRING, 0, NULL, &varid));
    OK(nc_put_var_string(ncid, varid, &(const char *){"a string"}));
    OK(nc_def_var(ncid, "numbers", list, 0, NULL, &varid));
    OK(nc_put_var(ncid, varid, &(nc_vlen_t){2, (int[]){4, 5}}));
    OK(nc_close(ncid));
}

/* With NC_SHARE the file is never kept, so each cycle is a real open and close. */
static void cycle(void)
{
    struct series series = series_open("a.nc", gds_flag() | NC_SHARE);
    char *name;
    nc_vlen_t numbers;
    CHECK(series_has(series, 0));
    OK(nc_get_var_string(series.ncid, 1, &name));
    OK(nc_get_var(series.ncid, 2, &numbers));
    CHECK(strcmp(name, "a string") == 0 && numbers.len == 2 && ((int *)numbers.p)[1] == 5);
    OK(nc_free_string(1, &name));
    OK(nc_free_vlen(&numbers));
    OK(nc_close(series.ncid));
}

static long heap_bytes(void)
{
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

STEP(measure_growth)
{
    cycle();
    if (shim_is_loaded())
        CHECK(report_pipeline("a.nc", "/ta", "read") > 0);
    unsetenv("NCGDS_REPORT");
    for (int i = 0; i < WARM_UP; i++)
        cycle();
    size_t open_before = open_descriptors();
    long before = heap_bytes();
    for (int i = 0; i < atoi(arg); i++)
        cycle();
    long growth = (heap_bytes() - before) / atoi(arg);
    CHECK_EQ(open_descriptors(), open_before);
    write_file("growth", &growth, sizeof growth);
}

static long growth_per_cycle(enum library library, int cycles)
{
    CHECK_EQ(run_step(library, "measure_growth", text("%d", cycles)), 0);
    long *saved = (long *)read_file("growth", NULL);
    long growth = *saved;
    free(saved);
    printf("%s grows by %ld bytes a cycle over %d\n", library == STOCK ? "stock" : "ncgds", growth,
           cycles);
    return growth;
}

#if H5_VERSION_GE(1, 12, 1) && H5_VERSION_LE(1, 14, 3)

/* Every leaked path slows the next cycle down, so the leaking runs are shorter. */
TEST(the_conversion_paths_that_hdf5_leaks_are_purged)
{
    WITHOUT_SHIM(write_the_file, "");
    long stock = growth_per_cycle(STOCK, CYCLES / 10);
    CHECK(growth_per_cycle(SHIM, CYCLES) < stock / 2);
    setenv("NCGDS_PURGE_TYPES", "off", 1);
    CHECK(labs(growth_per_cycle(SHIM, CYCLES / 10) - stock) < stock / 10);
}

#else

TEST(we_add_next_to_nothing_to_stocks_growth)
{
    WITHOUT_SHIM(write_the_file, "");
    long stock = growth_per_cycle(STOCK, CYCLES);
    CHECK(growth_per_cycle(SHIM, CYCLES) < stock + 64);
}

#endif

/* Each large chunk takes far longer to deflate than the small file takes to close. */
TEST(a_close_frees_its_descriptor_while_another_file_is_being_compressed)
{
    setenv("NCGDS_THREADS", "2", 1);
    struct series slow = series_create("slow.nc", GDS, (struct layout){1 << 19, .deflate = 9});
    size_t before = open_descriptors();
    for (int record = 0; record < 4; record++) {
        struct series brief = series_create("brief.nc", GDS, (struct layout){16, .deflate = 1});
        OK(series_put(slow, record));
        OK(series_put(brief, 0));
        OK(nc_close(brief.ncid));
        CHECK_EQ(open_descriptors(), before);
    }
    OK(nc_close(slow.ncid));
    CHECK(report_pipeline("brief.nc", "/ta", "written") > 0);
}
