/* Prints, as Markdown, what it costs MPI ranks to get parts of uncompressed chunks from one read-only
 * file, under ncgds and under stock libnetcdf.
 *
 *     ncgds run sparse_read_speed mpiexec -n 2
 *
 * The variable has 64 planes of 512 x 512 floats, each a chunk, and each rank has a band of the rows.
 * Every turn is a fresh launch, and stock's has no shim. The sides take turns, and each time is the
 * median of 3, from the open to the close. The bytes are those that all ranks read from the system,
 * which has the file in its cache.
 */
#include "../c_tests/cost/traffic.h"
#include "launch.h"
#include "median.h"
#include "support.h"

#include <mpi.h>
#include <netcdf_par.h>
#include <unistd.h>

enum { TURNS = 3, PLANES = 64, SIDE = 512, BAND = 0 };

/* A rank gets `count` values at a time. It moves down its band by `count[1]` rows, `steps` times or
 * to the end, and then on to the next planes. */
static const struct pattern {
    const char *name;
    size_t count[3], steps;
    ptrdiff_t stride;
} patterns[] = {
    {"A row of all planes", {PLANES, 1, SIDE}, 16, 1},
    {"A point of all planes", {PLANES, 1, 1}, 16, 1},
    {"8 x 8 of all planes", {PLANES, 8, 8}, 16, 1},
    {"Every 32nd row and column", {1, 4, SIDE / 32}, 1, 32},
    {"A column of the band", {1, BAND, 1}, 1, 1},
    {"10 rows of a plane, one a call", {1, 1, SIDE}, 10, 1},
    {"All rows of a plane, one a call", {1, 1, SIDE}, SIDE, 1},
    {"The band of a plane", {1, BAND, SIDE}, 1, 1},
};
static const int accesses[] = {NC_INDEPENDENT, NC_COLLECTIVE};

struct cost {
    double seconds, bytes_wanted, bytes_read, checksum;
};
struct costs {
    struct cost of[LENGTH(accesses)][LENGTH(patterns)];
};

static float values[PLANES * SIDE * SIDE];

static struct cost play(struct pattern pattern, int access)
{
    int rank, ranks, ncid;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    size_t rows = SIDE / ranks, *count = pattern.count;
    count[1] = count[1] == BAND ? rows : count[1];
    size_t each = count[0] * count[1] * count[2];
    const ptrdiff_t stride[] = {1, pattern.stride, pattern.stride};

    MPI_Barrier(MPI_COMM_WORLD);
    struct traffic before = traffic_so_far();
    struct cost cost = {.seconds = -MPI_Wtime()};
    OK(nc_open_par("in.nc", gds_flag(), MPI_COMM_WORLD, MPI_INFO_NULL, &ncid));
    OK(nc_var_par_access(ncid, 0, access));
    for (size_t plane = 0; plane < PLANES; plane += count[0])
        for (size_t step = 0; step < pattern.steps && step < rows / count[1]; step++) {
            const size_t start[] = {plane, rank * rows + step * count[1], 0};
            OK(nc_get_vars_float(ncid, 0, start, count, stride, values));
            cost.bytes_wanted += each * sizeof *values;
            cost.checksum += values[0] + values[each - 1];
        }
    OK(nc_close(ncid));
    cost.seconds = (cost.seconds + MPI_Wtime()) / ranks;
    cost.bytes_read = traffic_since(before).bytes_read;
    MPI_Allreduce(MPI_IN_PLACE, &cost, sizeof cost / sizeof(double), MPI_DOUBLE, MPI_SUM,
                  MPI_COMM_WORLD);
    return cost;
}

STEP(one_rank)
{
    int rank;
    struct costs costs;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    /* The first open of a process starts the libraries. */
    play(patterns[LENGTH(patterns) - 1], NC_INDEPENDENT);
    for (size_t a = 0; a < LENGTH(accesses); a++)
        for (size_t p = 0; p < LENGTH(patterns); p++)
            costs.of[a][p] = play(patterns[p], accesses[a]);
    if (rank == 0)
        write_file("result", &costs, sizeof costs);
    MPI_Finalize();
}

STEP(write_the_file)
{
    int ncid, dims[3], varid;
    for (size_t i = 0; i < LENGTH(values); i++)
        values[i] = i;
    OK(nc_create("in.nc", NC_NETCDF4, &ncid));
    for (int d = 0; d < 3; d++)
        OK(nc_def_dim(ncid, text("d%d", d), d == 0 ? PLANES : SIDE, &dims[d]));
    OK(nc_def_var(ncid, "v", NC_FLOAT, 3, dims, &varid));
    OK(nc_def_var_chunking(ncid, varid, NC_CHUNKED, SIZES(1, SIDE, SIDE)));
    OK(nc_put_var_float(ncid, varid, values));
    OK(nc_close(ncid));
}

static void print_row(struct costs costs[2][TURNS], size_t a, size_t p)
{
    double seconds[2][TURNS];
    for (int side = STOCK; side <= SHIM; side++)
        for (int turn = 0; turn < TURNS; turn++)
            seconds[side][turn] = costs[side][turn].of[a][p].seconds;
    struct cost stock = costs[STOCK][0].of[a][p], ours = costs[SHIM][0].of[a][p];
    CHECK(ours.checksum == stock.checksum);
    stock.seconds = median(seconds[STOCK], TURNS), ours.seconds = median(seconds[SHIM], TURNS);
    printf("| %s | %s | %.2f | %.1f | %.1f | %.1f | %.1f | %.2f |\n", patterns[p].name,
           accesses[a] == NC_COLLECTIVE ? "Collective" : "Independent", ours.bytes_wanted / 1e6,
           stock.bytes_read / 1e6, ours.bytes_read / 1e6, 1e3 * stock.seconds, 1e3 * ours.seconds,
           stock.seconds / ours.seconds);
}

int main(int argc, char **argv)
{
    serve_step(argc, argv);
    if (argc < 2 || !shim_is_loaded()) {
        fprintf(stderr, "usage: ncgds run sparse_read_speed LAUNCHER..., for up to 4 ranks\n");
        return 2;
    }
    char folder[] = "sparse_read_speed.XXXXXX";
    if (!mkdtemp(folder) || chdir(folder) != 0)
        FAIL("cannot make a folder to work in: %m");
    WITHOUT_SHIM(write_the_file, "");
    struct costs costs[2][TURNS];
    for (int turn = 0; turn < 2 * TURNS; turn++) {
        enum library side = turn % 2 == turn / 2 % 2 ? STOCK : SHIM;
        launch_step(side, argv + 1, argc - 1, "one_rank", &costs[side][turn / 2], sizeof(struct costs));
    }
    printf("| Gets | Access | Values, MB | Stock reads, MB | ncgds reads, MB | Stock, ms | ncgds, ms "
           "| Times as fast |\n|---|---|--:|--:|--:|--:|--:|--:|\n");
    for (size_t a = 0; a < LENGTH(accesses); a++)
        for (size_t p = 0; p < LENGTH(patterns); p++)
            print_row(costs, a, p);
    printf("\nnetCDF %.*s; medians of %d.\n", (int)strcspn(nc_inq_libvers(), " "), nc_inq_libvers(),
           TURNS);
    CHECK_EQ(chdir(".."), 0);
    return run_command(STOCK, (const char *[]){"rm", "-r", folder, NULL});
}
