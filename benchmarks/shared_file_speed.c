/* Prints, as Markdown, how fast MPI ranks write and read one file under ncgds and under stock
 * libnetcdf.
 *
 *     ncgds run shared_file_speed [--repeats N] [--chunks NAME] [--tiny] [FILE VARIABLE] \
 *         -- mpiexec -n 2
 *
 * The first table is of a synthetic field. A second has the values of VARIABLE in the netCDF file
 * FILE. Every repeat is a fresh launch of bands.c, and stock's has no shim. The sides take turns,
 * and each figure is the median of N (default: 3), from the create or open to the close. Both sides
 * read the file that stock wrote, and stock checks ours. It needs 200 MB in the working folder.
 */
#include "bands.h"
#include "field.h"
#include "launch.h"
#include "median.h"
#include "support.h"

#include <getopt.h>
#include <unistd.h>

enum { MOST_REPEATS = 99 };

static const char *const chunk_names[] = {"own", "across", "default"};
static const char *const paths[] = {[STOCK] = "stock.nc", [SHIM] = "ncgds.nc"};

static char **launcher;
static int launcher_words, repeats = 3;
static enum chunks first_chunks = OWN, last_chunks = DEFAULT;

static struct result launch(enum library library, struct job job, const char *to_write,
                            const char *to_read)
{
    strcpy(job.to_write, to_write);
    strcpy(job.to_read, to_read);
    write_file("job", &job, sizeof job);

    struct result result;
    launch_step(library, launcher, launcher_words, "bands", &result, sizeof result);
    return result;
}

static void print_row(const char *verb, struct job job, double seconds[2][MOST_REPEATS],
                      const char *size)
{
    double stock = median(seconds[STOCK], repeats), ours = median(seconds[SHIM], repeats);
    printf("| %s, %s | `%s` | %.3f | %.3f | %.2f | %s |\n", verb,
           job.deflated ? "deflate 1" : "uncompressed", chunk_names[job.chunks], stock, ours,
           stock / ours, size);
}

static struct result print_rows(struct job job)
{
    double writes[2][MOST_REPEATS], reads[2][MOST_REPEATS];
    struct result last[2];
    for (int i = 0; i < repeats; i++) {
        for (int turn = 0; turn < 2; turn++) {
            enum library side = turn == i % 2 ? STOCK : SHIM;
            last[side] = launch(side, job, paths[side], paths[STOCK]);
            writes[side][i] = last[side].write_seconds;
            reads[side][i] = last[side].read_seconds;
        }
    }
    launch(STOCK, job, "", paths[SHIM]);
    print_row("Write", job, writes,
              text("%.2f", (double)last[SHIM].file_bytes / last[STOCK].file_bytes));
    print_row("Read", job, reads, "");
    return last[SHIM];
}

static void print_table(struct job job, const char *values)
{
    struct result result = {0};
    printf("\n| Call | Chunks | Stock, s | ncgds, s | Times as fast | File size, times stock's |\n"
           "|---|---|--:|--:|--:|--:|\n");
    for (int deflated = 1; deflated >= 0; deflated--) {
        job.deflated = deflated;
        for (job.chunks = first_chunks; job.chunks <= last_chunks; job.chunks++)
            result = print_rows(job);
    }
    printf("\n%.0f MB of %s on %d ranks; netCDF %.*s; medians of %d%s.\n", result.value_bytes / 1e6,
           values, result.ranks, (int)strcspn(nc_inq_libvers(), " "), nc_inq_libvers(), repeats,
           job.tiny ? "; tiny sizes, so the figures mean nothing" : "");
}

static _Noreturn void usage(void)
{
    fprintf(stderr,
            "usage: ncgds run shared_file_speed [--repeats 1..%d] [--chunks NAME] [--tiny] "
            "[FILE VARIABLE] -- LAUNCHER...\n\n"
            "Each rank has a band of rows. The chunks are\n"
            "  own      four levels of one rank's band\n"
            "  across   a whole level, so every rank has part of each\n"
            "  default  libnetcdf's choice\n",
            MOST_REPEATS);
    exit(2);
}

static enum chunks chunks_named(const char *name)
{
    for (enum chunks chunks = OWN; chunks <= DEFAULT; chunks++)
        if (strcmp(chunk_names[chunks], name) == 0)
            return chunks;
    usage();
}

int main(int argc, char **argv)
{
    serve_step(argc, argv);
    int words = 1;
    while (words < argc && strcmp(argv[words], "--") != 0)
        words++;
    launcher = argv + words + 1;
    launcher_words = argc - words - 1;

    const struct option options[] = {{"repeats", required_argument, NULL, 'r'},
                                     {"chunks", required_argument, NULL, 'c'},
                                     {"tiny", no_argument, NULL, 't'},
                                     {0}};
    struct job job = {0};
    for (int option; (option = getopt_long(words, argv, "", options, NULL)) != -1;) {
        if (option == 'r')
            repeats = atoi(optarg);
        else if (option == 'c')
            first_chunks = last_chunks = chunks_named(optarg);
        else if (option == 't')
            job.tiny = true;
        else
            usage();
    }
    bool has_file = words - optind == 2;
    if ((!has_file && optind != words) || launcher_words < 1 || repeats < 1 ||
        repeats > MOST_REPEATS || !shim_is_loaded())
        usage();

    if (has_file)
        field_read(argv[optind], argv[optind + 1]);
    char folder[] = "shared_file_speed.XXXXXX";
    if (!mkdtemp(folder) || chdir(folder) != 0)
        FAIL("cannot make a folder to work in: %m");
    print_table(job, "a synthetic field");
    if (has_file) {
        field_save();
        job.real = true;
        print_table(job, text("values from `%s` of %s", argv[optind + 1], basename(argv[optind])));
    }
    CHECK_EQ(chdir(".."), 0);
    return run_command(STOCK, (const char *[]){"rm", "-r", folder, NULL});
}
