/* Four ranks put and get on one file: every layout in every scene. No rank hangs, a rank with bad
 * arguments fails alone, and serial stock libnetcdf reads what the others wrote.
 *
 * With the argument "mixed", the odd ranks use host memory and the even ones the GPU's. */
#include "support.h"

#include <math.h>
#include <mpi.h>
#include <netcdf_par.h>

enum { RANKS = 4, RECORDS = 2, ROWS = 16, COLUMNS = 1100, SHARE = ROWS / RANKS, ODD_ONE = 2 };

static const struct storage {
    const char *name;
    bool chunked, unlimited, compressed, independent;
} storages[] = {
    {.name = "contiguous"},
    {.name = "chunked", .chunked = true},
    {.name = "unlimited", .chunked = true, .unlimited = true},
    {.name = "compressed", .chunked = true, .compressed = true},
    {.name = "compressed_unlimited", .chunked = true, .unlimited = true, .compressed = true},
    {.name = "independent_contiguous", .independent = true},
    {.name = "independent_chunked", .chunked = true, .independent = true},
    {.name = "independent_unlimited", .chunked = true, .unlimited = true, .independent = true},
};

/* From ONE_EMPTY on, the rank ODD_ONE moves nothing. */
enum scene {
    EVEN, UNEVEN, INTERLEAVED, TRANSPOSED, DOUBLES, OUT_OF_RANGE, ALL_EMPTY,
    ONE_EMPTY, EMPTY_BUT_TOO_WIDE, BAD_START, BAD_COUNT, BAD_STRIDE, BAD_TYPE, NULL_BUFFER, SCENES
};

/* The rows of the last record that one rank moves. */
struct rows {
    size_t start, count;
    ptrdiff_t stride;
};

static int rank;
static bool uses_host;

static struct rows rows_of(enum scene scene, int of)
{
    static const size_t edges[RANKS + 1] = {0, 1, 8, 11, ROWS};
    if (scene == ALL_EMPTY || (scene >= ONE_EMPTY && of == ODD_ONE))
        return (struct rows){0, 0, 1};
    if (scene == UNEVEN)
        return (struct rows){edges[of], edges[of + 1] - edges[of], 1};
    if (scene == INTERLEAVED)
        return (struct rows){of, SHARE, RANKS};
    return (struct rows){of * SHARE, SHARE, 1};
}

static double value(enum scene scene, size_t row, size_t column)
{
    bool is_huge = scene == OUT_OF_RANGE && row == ODD_ONE * SHARE && column == 7;
    return is_huge ? 1e300 : series_value(row + scene, column);
}

static float stored(enum scene scene, size_t row, size_t column)
{
    return value(scene, row, column) > 1e99 ? INFINITY : value(scene, row, column);
}

static const char *name_of(const struct storage *storage, enum scene scene)
{
    return text("%s_%d", storage->name, scene);
}

static void define(int ncid, const struct storage *storage, enum scene scene)
{
    int dims[3], varid;
    OK(nc_inq_dimid(ncid, storage->unlimited ? "time" : "member", &dims[0]));
    OK(nc_inq_dimid(ncid, "y", &dims[1]));
    OK(nc_inq_dimid(ncid, "x", &dims[2]));
    OK(nc_def_var(ncid, name_of(storage, scene), NC_FLOAT, 3, dims, &varid));
    if (storage->chunked)
        OK(nc_def_var_chunking(ncid, varid, NC_CHUNKED, SIZES(1, 2, 600)));
    if (storage->compressed)
        OK(nc_def_var_deflate(ncid, varid, 1, 1, 1));
}

/* The call of a rank that moves nothing, and the status that it is due. */
static void misbehave(int ncid, int varid, enum scene scene, bool put, float *buffer)
{
    size_t start[] = {RECORDS - 1, scene == BAD_START ? ROWS + 1 : 0, 0};
    size_t count[] = {1, scene == BAD_COUNT ? ROWS + 1 : scene >= BAD_START,
                      COLUMNS + (scene == EMPTY_BUT_TOO_WIDE)};
    ptrdiff_t stride[] = {1, scene == BAD_STRIDE ? 0 : 1, 1};
    static const int statuses[SCENES] = {
        [BAD_START] = NC_EINVALCOORDS, [BAD_COUNT] = NC_EEDGE,    [BAD_STRIDE] = NC_ESTRIDE,
        [BAD_TYPE] = NC_ECHAR,         [NULL_BUFFER] = NC_EINVAL,
    };
    if (scene <= ONE_EMPTY || scene == NULL_BUFFER)
        buffer = NULL;
    if (scene == EMPTY_BUT_TOO_WIDE && !put)
        RETURNS(nc_get_vara_float(ncid, varid, start, count, buffer), NC_EEDGE);
    else if (scene == BAD_TYPE && put)
        RETURNS(nc_put_vara_text(ncid, varid, start, count, (char *)buffer), statuses[scene]);
    else if (scene == BAD_TYPE)
        RETURNS(nc_get_vara_text(ncid, varid, start, count, (char *)buffer), statuses[scene]);
    else if (put)
        RETURNS(nc_put_vars_float(ncid, varid, start, count, stride, buffer), statuses[scene]);
    else
        RETURNS(nc_get_vars_float(ncid, varid, start, count, stride, buffer), statuses[scene]);
}

static void move(int ncid, int varid, enum scene scene, bool put)
{
    static union {
        float floats[ROWS * COLUMNS];
        double doubles[ROWS * COLUMNS];
    } wanted, host;
    struct rows rows = rows_of(scene, rank);
    size_t start[] = {RECORDS - 1, rows.start, 0};
    size_t count[] = {1, rows.count, COLUMNS};
    ptrdiff_t stride[] = {1, rows.stride, 1};
    ptrdiff_t map[] = {0, scene == TRANSPOSED ? 1 : COLUMNS, scene == TRANSPOSED ? SHARE : 1};
    bool doubles = scene == DOUBLES || (scene == OUT_OF_RANGE && put);

    memset(&wanted, 0, sizeof wanted);
    for (size_t i = 0; i < rows.count; i++)
        for (size_t x = 0; x < COLUMNS; x++)
            if (doubles)
                wanted.doubles[i * COLUMNS + x] = value(scene, rows.start + i * rows.stride, x);
            else
                wanted.floats[i * map[1] + x * map[2]] = stored(scene, rows.start + i * rows.stride, x);
    host = wanted;
    if (!put)
        memset(&host, 0, sizeof host);
    void *buffer = uses_host ? &host : buffer_from(&host, sizeof host);

    int status = scene == OUT_OF_RANGE && put && rank == ODD_ONE ? NC_ERANGE : NC_NOERR;
    if (rows.count == 0)
        misbehave(ncid, varid, scene, put, buffer);
    else if (scene == TRANSPOSED && put)
        OK(nc_put_varm_float(ncid, varid, start, count, NULL, map, buffer));
    else if (scene == TRANSPOSED)
        OK(nc_get_varm_float(ncid, varid, start, count, NULL, map, buffer));
    else if (doubles && put)
        RETURNS(nc_put_vara_double(ncid, varid, start, count, buffer), status);
    else if (doubles)
        OK(nc_get_vara_double(ncid, varid, start, count, buffer));
    else if (put)
        OK(nc_put_vars_float(ncid, varid, start, count, stride, buffer));
    else
        OK(nc_get_vars_float(ncid, varid, start, count, stride, buffer));

    if (!uses_host) {
        buffer_read(&host, buffer, sizeof host);
        buffer_free(buffer);
    }
    CHECK_BYTES(&host, &wanted, sizeof host);
}

static void play(int ncid, const struct storage *storage, bool put)
{
    for (enum scene scene = 0; scene < SCENES; scene++) {
        int varid;
        OK(nc_inq_varid(ncid, name_of(storage, scene), &varid));
        OK(nc_var_par_access(ncid, varid, NC_COLLECTIVE));
        if (put && storage->unlimited && storage->independent) {
            /* Only a collective call can add records. */
            float fill = NC_FILL_FLOAT;
            OK(nc_put_var1_float(ncid, varid, SIZES(RECORDS - 1, 0, 0), &fill));
        }
        if (storage->independent)
            OK(nc_var_par_access(ncid, varid, NC_INDEPENDENT));
        move(ncid, varid, scene, put);
    }
}

STEP(stock_reads_the_last_record)
{
    static float record[ROWS][COLUMNS], wanted[ROWS][COLUMNS];
    int ncid, varid;
    OK(nc_open(text("%s.nc", arg), NC_NOWRITE, &ncid));
    for (enum scene scene = 0; scene < SCENES; scene++) {
        for (size_t i = 0; i < ROWS * COLUMNS; i++)
            wanted[i / COLUMNS][i % COLUMNS] = NC_FILL_FLOAT;
        for (int of = 0; of < RANKS; of++) {
            struct rows rows = rows_of(scene, of);
            for (size_t i = 0, y = rows.start; i < rows.count; i++, y += rows.stride)
                for (size_t x = 0; x < COLUMNS; x++)
                    wanted[y][x] = stored(scene, y, x);
        }
        OK(nc_inq_varid(ncid, text("%s_%d", arg, scene), &varid));
        OK(nc_get_vara_float(ncid, varid, SIZES(RECORDS - 1, 0, 0), SIZES(1, ROWS, COLUMNS), *record));
        CHECK_BYTES(record, wanted, sizeof record);
    }
    OK(nc_close(ncid));
}

/* Whole chunks took cuFile on the ranks that have a GPU, unless they had to be decoded. On the
 * others, the pipeline carried the compressed ones. */
static void check_report(const struct storage *storage, int device_ranks)
{
    const char *path = text("%s.nc", storage->name);
    const char *on_host = storage->compressed ? "host" : "stock";
    long long share = SHARE * COLUMNS * sizeof(float);
    CHECK(strcmp(report_driver(path), "parallel") == 0);
    for (int get = 0; get < 2; get++) {
        const char *direction = get ? "read" : "written";
        const char *route = storage->compressed && get ? "staged" : "cufile";
        const char *even = text("/%s", name_of(storage, EVEN));
        const char *doubles = text("/%s", name_of(storage, DOUBLES));
        CHECK_EQ(report_bytes(path, even, direction, route), device_ranks * share);
        CHECK_EQ(report_bytes(path, doubles, direction, route), device_ranks * share * 2);
        CHECK(report_bytes(path, even, direction, on_host) >= (RANKS - device_ranks) * share);
    }
}

int main(int argc, char **argv)
{
    serve_step(argc, argv);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    bool mixed = argc > 1;
    uses_host = !on_device() || (mixed && rank % 2 == 1);
    if (rank == 0)
        setenv("NCGDS_MEMORY", "1M", 1);

    for (size_t i = 0; i < LENGTH(storages); i++) {
        const struct storage *storage = &storages[i];
        const char *path = text("%s.nc", storage->name);
        int ncid, dimid;
        OK(nc_create_par(path, GDS, MPI_COMM_WORLD, MPI_INFO_NULL, &ncid));
        OK(nc_def_dim(ncid, storage->unlimited ? "time" : "member",
                      storage->unlimited ? NC_UNLIMITED : RECORDS, &dimid));
        OK(nc_def_dim(ncid, "y", ROWS, &dimid));
        OK(nc_def_dim(ncid, "x", COLUMNS, &dimid));
        for (enum scene scene = 0; scene < SCENES; scene++)
            define(ncid, storage, scene);
        OK(nc_enddef(ncid));
        play(ncid, storage, true);
        OK(nc_close(ncid));

        OK(nc_open_par_fortran(path, NC_HDF5GDS, MPI_Comm_c2f(MPI_COMM_WORLD),
                               MPI_Info_c2f(MPI_INFO_NULL), &ncid));
        play(ncid, storage, false);
        OK(nc_close(ncid));
    }
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();

    for (size_t i = 0; rank == 0 && i < LENGTH(storages); i++) {
        WITHOUT_SHIM(stock_reads_the_last_record, storages[i].name);
        check_report(&storages[i], !on_device() ? 0 : mixed ? RANKS / 2 : RANKS);
    }
    return 0;
}
