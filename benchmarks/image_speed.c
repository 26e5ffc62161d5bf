/* Prints, as Markdown, how fast netCDF-4 files are read from memory under ncgds and under stock
 * libnetcdf.
 *
 *     ncgds run image_speed FILE...
 *
 * Each figure is the time from nc_open_mem to nc_close, with every numeric variable of the root group
 * read in between, or its first 20 rows. A side has a fresh process for each of its turns, and
 * stock's has no shim. The first reading of a process is not timed. Both must get the same bytes.
 */
#include "median.h"
#include "support.h"

#include <limits.h>
#include <netcdf_mem.h>
#include <time.h>
#include <unistd.h>

enum { TURNS = 3, MOST_READINGS = 9, MOST_ROWS = 20 };
/* A call gets all of a variable, or its last two dimensions, or its last one. */
enum call { VARIABLE, PLANE, ROW, CALLS };
static const char *const call_names[] = {"A variable", "A plane", "A row"};

struct result {
    double seconds;
    uint64_t checksum;
};

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + 1e-9 * time.tv_nsec;
}

/* The values are added to the `checksum`, if there is one. */
static void read_variable(int ncid, int varid, enum call call, uint64_t *checksum)
{
    static unsigned char *values;
    static size_t room;
    int ndims, dims[NC_MAX_VAR_DIMS];
    nc_type type;
    OK(nc_inq_var(ncid, varid, NULL, &type, &ndims, dims, NULL));
    if (type >= NC_STRING)
        return;
    size_t lengths[ndims + 1], start[ndims + 1], count[ndims + 1], bytes, calls = 1;
    OK(nc_inq_type(ncid, type, NULL, &bytes));
    int outer = call == VARIABLE ? 0 : ndims - (call == PLANE ? 2 : 1);
    for (int d = 0; d < ndims; d++) {
        OK(nc_inq_dimlen(ncid, dims[d], &lengths[d]));
        count[d] = d < outer ? 1 : lengths[d];
        calls *= d < outer ? lengths[d] : 1;
        bytes *= count[d];
    }
    if (bytes > room)
        CHECK(values = realloc(values, room = bytes));
    for (size_t i = 0; i < calls && (call != ROW || i < MOST_ROWS); i++) {
        size_t rest = i;
        for (int d = ndims - 1; d >= 0; d--) {
            start[d] = d < outer ? rest % lengths[d] : 0;
            rest /= d < outer ? lengths[d] : 1;
        }
        OK(nc_get_vara(ncid, varid, start, count, values));
        for (size_t at = 0; checksum && at < bytes; at++)
            *checksum = *checksum * 31 + values[at];
    }
}

static double read_image(char *image, size_t size, enum call call, uint64_t *checksum)
{
    double start = now();
    int ncid, variables;
    OK(nc_open_mem("image", gds_flag(), size, image, &ncid));
    OK(nc_inq_nvars(ncid, &variables));
    for (int varid = 0; varid < variables; varid++)
        read_variable(ncid, varid, call, checksum);
    OK(nc_close(ncid));
    return now() - start;
}

/* The argument is the digit of a call, and then the path. */
STEP(take_a_turn)
{
    size_t size;
    char *image = read_file(arg + 1, &size);
    struct result result = {0};
    double seconds[MOST_READINGS];
    read_image(image, size, arg[0] - '0', &result.checksum);
    int readings = 0;
    for (double end = now() + 0.2; readings < MOST_READINGS && now() < end; readings++)
        seconds[readings] = read_image(image, size, arg[0] - '0', NULL);
    result.seconds = median(seconds, readings);
    write_file("result", &result, sizeof result);
}

static void print_row(const char *path, enum call call)
{
    double seconds[2][TURNS];
    struct result last[2];
    for (int turn = 0; turn < 2 * TURNS; turn++) {
        enum library side = turn % 2 == turn / 2 % 2 ? STOCK : SHIM;
        CHECK_EQ(run_step(side, "take_a_turn", text("%d%s", call, path)), 0);
        char *saved = read_file("result", NULL);
        memcpy(&last[side], saved, sizeof *last);
        free(saved);
        CHECK_EQ(unlink("result"), 0);
        seconds[side][turn / 2] = last[side].seconds;
    }
    CHECK(last[STOCK].checksum == last[SHIM].checksum);
    double stock = median(seconds[STOCK], TURNS), ours = median(seconds[SHIM], TURNS);
    printf("| `%s` | %s | %.1f | %.1f | %.2f |\n", basename(path), call_names[call], 1e3 * stock,
           1e3 * ours, stock / ours);
    fflush(stdout);
}

int main(int argc, char **argv)
{
    serve_step(argc, argv);
    if (argc < 2 || !shim_is_loaded()) {
        fprintf(stderr, "usage: ncgds run image_speed FILE...\n");
        return 2;
    }
    char paths[argc][PATH_MAX], folder[] = "image_speed.XXXXXX";
    for (int i = 1; i < argc; i++)
        if (!realpath(argv[i], paths[i]))
            FAIL("cannot find %s: %m", argv[i]);
    if (!mkdtemp(folder) || chdir(folder) != 0)
        FAIL("cannot make a folder to work in: %m");
    printf("| File | A call gets | Stock, ms | ncgds, ms | Times as fast |\n|---|---|--:|--:|--:|\n");
    for (int i = 1; i < argc; i++)
        for (enum call call = VARIABLE; call < CALLS; call++)
            print_row(paths[i], call);
    printf("\nnetCDF %.*s; medians of %d processes.\n", (int)strcspn(nc_inq_libvers(), " "),
           nc_inq_libvers(), TURNS);
    CHECK_EQ(chdir(".."), 0);
    return run_command(STOCK, (const char *[]){"rm", "-r", folder, NULL});
}
