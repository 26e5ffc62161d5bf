/* What two ranks read from a shared file for a few of its unfiltered values, beside what they read
 * when the same open has not opted in. The values must be the same. */
#include "../cost/traffic.h"
#include "bands.h"

#include <linux/magic.h>
#include <sys/statfs.h>

enum { PLANES = 6, SIDE = 512, PLANE = SIDE * SIDE, PLANE_BYTES = PLANE * sizeof(float) };
/* The variables. In the last two, a chunk is a plane, and only the even planes have been put. */
enum { IN_PLANES, IN_ONE_CHUNK, CONTIGUOUS, BIG_ENDIAN_PLANES, HALF_PUT, HALF_PUT_NO_FILL, VARIABLES };
static const char *const names[] = {"planes", "one", "contiguous", "big", "half", "half_no_fill"};

/* Each rank makes `calls` gets, each `step` further on. Rank 1 starts half a plane further down. */
struct gets {
    size_t calls, step[3], count[3];
    ptrdiff_t stride[3];
};
static const struct gets rows_of_all_planes = {4, {0, 1, 0}, {PLANES, 1, SIDE}, {1, 1, 1}};
static const struct gets a_row_a_plane = {PLANES, {1, 0, 0}, {1, 1, SIDE}, {1, 1, 1}};
static const struct gets series_at_points = {3, {0, 9, 9}, {PLANES, 1, 1}, {1, 1, 1}};
static const struct gets small_boxes = {2, {0, 8, 8}, {PLANES, 8, 8}, {1, 1, 1}};
static const struct gets strided_boxes = {2, {0, 1, 1}, {PLANES / 2, 2, 5}, {2, 100, 7}};
static const struct gets columns = {2, {0, 0, 1}, {PLANES, SIDE / 2, 1}, {1, 1, 1}};
static const struct gets rows_of_one_plane = {SIDE / 2, {0, 1, 0}, {1, 1, SIDE}, {1, 1, 1}};
static const struct gets half_planes = {PLANES, {1, 0, 0}, {1, SIDE / 2, SIDE}, {1, 1, 1}};
/* These two are only for rank 0. */
static const struct gets one_plane_again = {4, {0, 0, 0}, {1, SIDE, SIDE}, {1, 1, 1}};
static const struct gets everything = {1, {0, 0, 0}, {PLANES, SIDE, SIDE}, {1, 1, 1}};

struct job {
    int varid, mode, access;
    struct gets gets;
    bool as_double;
};

struct outcome {
    long long bytes, calls; /* of both ranks together */
    size_t size;
    char *values;
};

STEP(write_the_file)
{
    static float values[PLANES * PLANE];
    for (size_t i = 0; i < LENGTH(values); i++)
        values[i] = i;
    int ncid, dims[3], varid;
    OK(nc_create("in.nc", NC_NETCDF4, &ncid));
    for (int d = 0; d < 3; d++)
        OK(nc_def_dim(ncid, text("d%d", d), d == 0 ? PLANES : SIDE, &dims[d]));
    for (int i = 0; i < VARIABLES; i++) {
        OK(nc_def_var(ncid, names[i], NC_FLOAT, 3, dims, &varid));
        if (i != CONTIGUOUS)
            OK(nc_def_var_chunking(ncid, i, NC_CHUNKED,
                                   SIZES(i == IN_ONE_CHUNK ? PLANES : 1, SIDE, SIDE)));
    }
    OK(nc_def_var_endian(ncid, BIG_ENDIAN_PLANES, NC_ENDIAN_BIG));
    OK(nc_def_var_fill(ncid, HALF_PUT_NO_FILL, NC_NOFILL, NULL));
    for (int i = 0; i < VARIABLES; i++) {
        int every = i < HALF_PUT ? 1 : 2;
        OK(nc_put_vars_float(ncid, i, SIZES(0, 0, 0), SIZES(PLANES / every, SIDE, SIDE),
                             STRIDES(every, 1, 1), values));
    }
    OK(nc_close(ncid));
}

static struct outcome play(struct job job, int flag)
{
    const struct gets *gets = &job.gets;
    size_t each = gets->count[0] * gets->count[1] * gets->count[2] *
                  (job.as_double ? sizeof(double) : sizeof(float));
    struct outcome outcome = {.size = gets->calls * each};
    outcome.values = calloc(outcome.size + 1, 1);
    char *buffer = flag ? buffer_from(outcome.values, outcome.size + 1) : outcome.values;

    int ncid;
    OK(nc_open_par("in.nc", job.mode | flag, MPI_COMM_WORLD, MPI_INFO_NULL, &ncid));
    OK(nc_var_par_access(ncid, job.varid, job.access));
    struct traffic before = traffic_so_far();
    for (size_t i = 0; i < gets->calls; i++) {
        size_t start[] = {i * gets->step[0], i * gets->step[1] + rank * SIDE / 2, i * gets->step[2]};
        void *to = buffer + i * each;
        OK(job.as_double ? nc_get_vars_double(ncid, job.varid, start, gets->count, gets->stride, to)
                         : nc_get_vars_float(ncid, job.varid, start, gets->count, gets->stride, to));
    }
    struct traffic traffic = traffic_since(before);
    OK(nc_close(ncid));

    if (flag) {
        buffer_read(outcome.values, buffer, outcome.size);
        buffer_free(buffer);
    }
    long long counts[] = {traffic.bytes_read, traffic.reads};
    MPI_Allreduce(MPI_IN_PLACE, counts, 2, MPI_LONG_LONG, MPI_SUM, MPI_COMM_WORLD);
    outcome.bytes = counts[0], outcome.calls = counts[1];
    return outcome;
}

static struct outcome ours, stock;

static void compare(struct job job)
{
    stock = play(job, 0);
    ours = play(job, NC_HDF5GDS);
    if (rank == 0)
        printf("%s, mode %d, access %d, %zu x %zu x %zu: %lld bytes in %lld calls, stock %lld in %lld\n",
               names[job.varid], job.mode, job.access, job.gets.count[0], job.gets.count[1],
               job.gets.count[2], ours.bytes, ours.calls, stock.bytes, stock.calls);
    CHECK_BYTES(ours.values, stock.values, ours.size);
    free(ours.values);
    free(stock.values);
}

/* No read goes beyond the rows that have the values. The index of chunks takes a few more. */
static void expect_only_near_values(struct job job)
{
    enum { INDEX_BYTES = 32 << 10, INDEX_CALLS = 16 };
    compare(job);
    long long rows = ranks * job.gets.calls * job.gets.count[0] * job.gets.count[1];
    /* The first use of a GPU reads files of its own. */
    if (!on_device()) {
        CHECK(ours.bytes <= rows * SIDE * (long long)sizeof(float) + INDEX_BYTES);
        CHECK(ours.calls <= rows + INDEX_CALLS);
    }
}

/* A rank may spend a sixteenth of a chunk before it leaves that to HDF5's cache. */
static void expect_about_stocks_cost(struct job job, long long extra_calls)
{
    compare(job);
    if (!on_device()) {
        CHECK(ours.bytes <= stock.bytes + stock.bytes / 8);
        CHECK(ours.calls <= stock.calls + extra_calls);
    }
}

static void few_values_take_few_bytes(void)
{
    const struct gets sparse[] = {rows_of_all_planes, series_at_points, small_boxes, strided_boxes};
    for (size_t i = 0; i < LENGTH(sparse); i++) {
        expect_only_near_values((struct job){IN_PLANES, NC_NOWRITE, NC_INDEPENDENT, sparse[i], false});
        for (int varid = IN_PLANES; varid <= CONTIGUOUS; varid++) {
            int mode = (i + varid) % 2 ? NC_WRITE : NC_NOWRITE;
            expect_only_near_values((struct job){varid, mode, NC_COLLECTIVE, sparse[i], i == 2});
        }
    }
    expect_only_near_values((struct job){IN_PLANES, NC_NOWRITE, NC_INDEPENDENT, a_row_a_plane, true});
    expect_only_near_values((struct job){IN_PLANES, NC_WRITE, NC_INDEPENDENT, small_boxes, false});
    for (int varid = BIG_ENDIAN_PLANES; varid < VARIABLES; varid++)
        expect_only_near_values((struct job){varid, NC_NOWRITE, NC_INDEPENDENT, a_row_a_plane, false});

    const char *route = on_device() ? "staged" : "host";
    MPI_Barrier(MPI_COMM_WORLD);
    for (int varid = 0; varid < VARIABLES; varid++)
        CHECK(report_bytes("in.nc", text("/%s", names[varid]), "read", route) > 0);
}

static void other_gets_cost_what_they_do_under_stock(void)
{
    for (int access = NC_INDEPENDENT; access <= NC_COLLECTIVE; access++) {
        expect_about_stocks_cost((struct job){IN_PLANES, NC_NOWRITE, access, columns, false}, 0);
        expect_about_stocks_cost((struct job){IN_PLANES, NC_NOWRITE, access, half_planes, false}, 0);
    }
    struct job job = {IN_PLANES, NC_NOWRITE, NC_INDEPENDENT, rows_of_one_plane, false};
    expect_about_stocks_cost(job, 16 * ranks);
    job.gets = rank == 0 ? one_plane_again : (struct gets){0};
    expect_about_stocks_cost(job, 0);
    job.gets = rank == 0 ? everything : (struct gets){0};
    expect_about_stocks_cost(job, 0);
}

/* Rank 1 reads by itself, while rank 0 leaves its values to HDF5, or has none. */
static void ranks_may_choose_differently(void)
{
    struct gets others[] = {everything, {1, {0}, {0, 0, 0}, {1, 1, 1}}};
    for (size_t i = 0; i < LENGTH(others); i++) {
        struct job job = {IN_PLANES, NC_NOWRITE, NC_COLLECTIVE, rows_of_all_planes, false};
        job.gets = rank == 0 ? others[i] : job.gets;
        job.gets.calls = 1;
        compare(job);
    }
}

/* With no fill, the file ends where the last put did, and not with the space of its chunks. */
static void a_get_sees_the_other_ranks_latest_put(void)
{
    int ncid, dims[3], varid;
    OK(nc_create_par("out.nc", GDS, MPI_COMM_WORLD, MPI_INFO_NULL, &ncid));
    for (int d = 0; d < 3; d++)
        OK(nc_def_dim(ncid, text("d%d", d), d == 0 ? PLANES : SIDE, &dims[d]));
    OK(nc_def_var(ncid, "v", NC_FLOAT, 3, dims, &varid));
    OK(nc_def_var_chunking(ncid, varid, NC_CHUNKED, SIZES(1, SIDE, SIDE)));
    OK(nc_def_var_fill(ncid, varid, NC_NOFILL, NULL));
    OK(nc_enddef(ncid));
    OK(nc_var_par_access(ncid, varid, NC_COLLECTIVE));
    for (int turn = 1; turn <= 3; turn++) {
        float mine[] = {turn, rank, -turn}, found[PLANES], wanted[PLANES] = {turn, !rank, -turn};
        OK(nc_put_vara_float(ncid, varid, SIZES(0, rank, 0), SIZES(LENGTH(mine), 1, 1), mine));
        memset(found, 0xff, sizeof found);
        OK(nc_get_vara_float(ncid, varid, SIZES(0, !rank, 0), SIZES(PLANES, 1, 1), found));
        CHECK_BYTES(found, wanted, sizeof wanted);
    }
    OK(nc_close(ncid));
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK_EQ(report_bytes("out.nc", "/v", "read", "host"), 3 * ranks * PLANES * sizeof(float));
}

/* Elsewhere ncgds takes a read to cost more, and leaves more gets to HDF5. */
static bool is_on_local_file_system(void)
{
    struct statfs about;
    CHECK_EQ(statfs(".", &about), 0);
    unsigned type = about.f_type;
    return type == EXT4_SUPER_MAGIC || type == XFS_SUPER_MAGIC || type == BTRFS_SUPER_MAGIC ||
           type == TMPFS_MAGIC || type == OVERLAYFS_SUPER_MAGIC;
}

int main(int argc, char **argv)
{
    start_ranks(argc, argv);
    CHECK_EQ(ranks, 2);
    if (rank == 0)
        WITHOUT_SHIM(write_the_file, "");
    MPI_Barrier(MPI_COMM_WORLD);
    if (is_on_local_file_system())
        few_values_take_few_bytes();
    other_gets_cost_what_they_do_under_stock();
    ranks_may_choose_differently();
    a_get_sees_the_other_ranks_latest_put();
    return MPI_Finalize();
}
