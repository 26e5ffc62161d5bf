/* Chunks of odd sizes share pages of the file with each other and with metadata, and cuFile loses
 * data when it writes part of a page or at the end of the file. So several threads put such chunks
 * from the GPU and the host, between syncs, and stock must then find every value.
 * NCGDS_TEST_SEEDS=FIRST[-LAST] chooses the seeds. Each has a folder, which is kept on failure. */
#include "../random/random.h"
#include "cuda_support.h"

#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#define QUICK_SEEDS "1-4"
enum { VARIABLES = 5, RECORDS = 4, THREADS = 3, MOST_PUTS = 2 * VARIABLES * RECORDS };
/* The chunks of these two variables are large enough for cuFile at any page size. */
enum { LARGE_PLAIN, LARGE_DEFLATED };

/* Floats of (time, x). */
struct variable {
    size_t width, chunks[2];
    bool deflated;
};

/* Part of one record. All puts to a record come from one thread, so their order is known. */
struct put {
    int varid, thread;
    size_t record, first, count;
    bool from_device, then_sync;
    uint64_t salt;
};

static struct variable variables[VARIABLES];
static struct put script[MOST_PUTS], *script_end;
static const char *workers;
static int ncid;

static struct variable draw_variable(int varid)
{
    bool large = varid <= LARGE_DEFLATED;
    size_t chunk = (large ? between(80000, 100000) : between(300, 12000)) | 1;
    return (struct variable){
        .width = large ? chunk : between(chunk, 4 * chunk),
        .chunks = {large ? 1 : between(1, 2), chunk},
        .deflated = large ? varid == LARGE_DEFLATED : percent(50),
    };
}

static void draw_put(int varid, size_t record, bool whole)
{
    struct put *put = script_end++;
    size_t width = variables[varid].width;
    *put = (struct put){.varid = varid, .record = record, .thread = (varid + record) % THREADS};
    put->first = whole ? 0 : below(width);
    put->count = whole ? width : between(1, width - put->first);
    put->from_device = (whole && varid <= LARGE_DEFLATED && record > 0) || percent(65);
    put->then_sync = percent(10);
    put->salt = random_bits();
}

/* Every record is put whole, and parts of some are put again. */
static void draw(unsigned seed)
{
    seed_random(seed);
    workers = ONE_OF(const char *, "2", "4", "8");
    for (int varid = 0; varid < VARIABLES; varid++)
        variables[varid] = draw_variable(varid);
    script_end = script;
    for (size_t record = 0; record < RECORDS; record++) {
        for (int varid = 0; varid < VARIABLES; varid++) {
            draw_put(varid, record, true);
            if (percent(25))
                draw_put(varid, below(record + 1), false);
        }
    }
}

/* Noise, so that a deflated chunk still has many pages, and a length of its own. */
static void fill(float *values, const struct put *put)
{
    uint64_t state = put->salt;
    for (size_t i = 0; i < put->count; i++) {
        state = state * 6364136223846793005u + 1442695040888963407u;
        values[i] = (float)(state >> 40);
    }
}

static void create(void)
{
    int dims[2];
    OK(nc_create("a.nc", GDS, &ncid));
    OK(nc_def_dim(ncid, "time", NC_UNLIMITED, &dims[0]));
    for (int i = 0, varid; i < VARIABLES; i++) {
        OK(nc_def_dim(ncid, text("x%d", i), variables[i].width, &dims[1]));
        OK(nc_def_var(ncid, text("v%d", i), NC_FLOAT, 2, dims, &varid));
        OK(nc_def_var_chunking(ncid, varid, NC_CHUNKED, variables[i].chunks));
        if (variables[i].deflated)
            OK(nc_def_var_deflate(ncid, varid, true, true, 1));
    }
    OK(nc_enddef(ncid));
}

static void *put_share(void *thread)
{
    use_device(0);
    float *host = malloc(MIB), *device = device_new(MIB);
    for (const struct put *put = script; put < script_end; put++) {
        if (put->thread != (intptr_t)thread)
            continue;
        fill(host, put);
        if (put->from_device)
            CU(cuMemcpyHtoD((CUdeviceptr)device, host, put->count * sizeof *host));
        OK(nc_put_vara_float(ncid, put->varid, SIZES(put->record, put->first), SIZES(1, put->count),
                             put->from_device ? device : host));
        if (put->then_sync)
            OK(nc_sync(ncid));
    }
    free(host);
    return NULL;
}

STEP(write_the_file)
{
    pthread_t threads[THREADS];
    draw(atoi(arg));
    setenv("NCGDS_THREADS", workers, 1);
    create();
    for (intptr_t i = 0; i < THREADS; i++)
        CHECK_EQ(pthread_create(&threads[i], NULL, put_share, (void *)i), 0);
    for (int i = 0; i < THREADS; i++)
        CHECK_EQ(pthread_join(threads[i], NULL), 0);
    OK(nc_close(ncid));

    CHECK(report_bytes("a.nc", text("/v%d", LARGE_PLAIN), "written", "cufile") > 0);
    CHECK(report_bytes("a.nc", text("/v%d", LARGE_DEFLATED), "written", "cufile") > 0);
    if (cufile_is_simulated()) {
        CHECK(counted(SIMGPU_CUFILE_BYTES_WRITTEN) > 0);
        CHECK_EQ(counted(SIMGPU_CUFILE_PARTIAL_WRITES), 0);
        CHECK_EQ(counted(SIMGPU_CUFILE_EXTENDING_WRITES), 0);
    }
}

STEP(read_the_file)
{
    draw(atoi(arg));
    OK(nc_open("a.nc", NC_NOWRITE, &ncid));
    for (int varid = 0; varid < VARIABLES; varid++) {
        size_t width = variables[varid].width, size = RECORDS * width * sizeof(float);
        float *expected = malloc(size), *found = malloc(size);
        for (const struct put *put = script; put < script_end; put++) {
            if (put->varid == varid)
                fill(expected + put->record * width + put->first, put);
        }
        OK(nc_get_vara_float(ncid, varid, SIZES(0, 0), SIZES(RECORDS, width), found));
        CHECK_BYTES(found, expected, size);
        free(expected);
        free(found);
    }
    OK(nc_close(ncid));
}

static bool passes(unsigned seed)
{
    const char *folder = text("seed-%u", seed);
    CHECK(mkdir(folder, 0755) == 0 && chdir(folder) == 0);
    int writer = run_step(SHIM, "write_the_file", text("%u", seed));
    int reader = run_step(STOCK, "read_the_file", text("%u", seed));
    CHECK_EQ(chdir(".."), 0);
    if (writer == 0 && reader == 0)
        return run_command(STOCK, (const char *[]){"rm", "-r", folder, NULL}) == 0;
    printf("NCGDS_TEST_SEEDS=%u failed: the writer's status is %d, and stock %s\n\n", seed, writer,
           reader == 0 ? "found every value" : "did not find every value");
    return false;
}

TEST(stock_finds_every_value)
{
    struct seeds seeds = chosen_seeds(QUICK_SEEDS);
    int failures = 0;
    for (unsigned seed = seeds.first; seed <= seeds.last; seed++)
        failures += !passes(seed);
    CHECK_EQ(failures, 0);
}
