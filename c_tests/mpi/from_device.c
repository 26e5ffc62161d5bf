/* How much of a shared file's values passes through host memory on the way from four GPUs. The
 * simulator ends the program if cuFile is given a page that is being written in another way. */
#include "bands.h"

#include <simgpu.h>

enum { ROWS = 64, BUDGET = 1 << 20 };

static long long bytes_to_host(const char *path, struct bands bands)
{
    float *values = band_values(bands, rank, 0), *buffer = buffer_from(values, band_bytes(bands));
    int ncid = bands_create(path, GDS, bands);
    long long before = simgpu()->count(SIMGPU_BYTES_TO_HOST);
    OK(band_put(ncid, bands, 0, buffer));
    long long moved = simgpu()->count(SIMGPU_BYTES_TO_HOST) - before;
    OK(nc_close(ncid));
    CHECK_EQ(simgpu()->count(SIMGPU_CUFILE_PARTIAL_WRITES), 0);
    check_with_stock(path, bands, 1);
    buffer_free(buffer);
    free(values);
    return moved;
}

static long long reported(const char *path, const char *route)
{
    return report_bytes(path, "/v", "written", route);
}

static void own_chunks_stay_on_the_gpu(bool deflate)
{
    struct bands bands = {2, ROWS, 2048, ROWS, deflate};
    const char *path = text("own%d.nc", deflate);
    /* The kernels are checked against the host at their first use. */
    bytes_to_host("first.nc", (struct bands){1, 2, 8, 2, deflate});
    long long written = simgpu()->count(SIMGPU_CUFILE_BYTES_WRITTEN);
    CHECK(bytes_to_host(path, bands) * 50 <= (long long)band_bytes(bands));
    CHECK(simgpu()->count(SIMGPU_CUFILE_BYTES_WRITTEN) - written >= (long long)band_bytes(bands) / 5);
    CHECK_EQ(reported(path, "cufile"), ranks * band_bytes(bands));
}

/* A chunk of 28 rows lies across each of the three edges between the bands. */
static void only_parts_of_shared_chunks_are_staged(bool deflate)
{
    struct bands bands = {2, ROWS, 512, 28, deflate};
    const char *path = text("shared%d.nc", deflate);
    long long row = bands.levels * bands.columns * sizeof(float), in_shared_chunks = 3 * 28 * row;
    bytes_to_host(path, bands);
    long long staged = reported(path, "staged");
    CHECK(staged > 0 && staged <= in_shared_chunks);
    CHECK_EQ(staged + reported(path, "cufile"), ranks * band_bytes(bands));
    CHECK(report_has_note(path, "/v", "whole chunks"));
}

static void long_runs_of_shared_chunks_need_no_staging(void)
{
    struct bands bands = {2, ROWS, 1025, ROWS * ranks, false};
    bytes_to_host("runs.nc", bands);
    CHECK_EQ(reported("runs.nc", "cufile"), ranks * band_bytes(bands));
}

static void staging_stays_within_the_budget(void)
{
    struct bands bands = {256, ROWS, 256, ROWS * ranks, false};
    setenv("NCGDS_MEMORY", text("%d", BUDGET), 1);
    long long copies = simgpu()->calls("cuMemcpyDtoH*"), moved = bytes_to_host("budget.nc", bands);
    copies = simgpu()->calls("cuMemcpyDtoH*") - copies;
    CHECK_EQ(moved, band_bytes(bands));
    CHECK(moved / copies <= BUDGET / 8);
}

int main(int argc, char **argv)
{
    start_ranks(argc, argv);
    for (int deflate = 0; deflate < 2; deflate++) {
        own_chunks_stay_on_the_gpu(deflate);
        only_parts_of_shared_chunks_are_staged(deflate);
    }
    long_runs_of_shared_chunks_need_no_staging();
    staging_stays_within_the_budget();
    MPI_Finalize();
    return 0;
}
