/* Ranks that each write their own file get the whole pipeline on their share of the cores, and
 * MPI_Finalize, from C or from Fortran, keeps a file that was never closed. */
#include "support.h"

#include <dlfcn.h>
#include <glob.h>
#include <mpi.h>
#include <sched.h>

enum { RECORDS = 5, WIDTH = 30000 };

static int our_threads(void)
{
    glob_t tasks;
    int count = 0;
    CHECK(glob("/proc/self/task/*/comm", 0, NULL, &tasks) == 0);
    for (size_t i = 0; i < tasks.gl_pathc; i++) {
        char name[32] = "";
        FILE *file = fopen(tasks.gl_pathv[i], "r");
        CHECK(file);
        count += fgets(name, sizeof name, file) && strcmp(name, "ncgds\n") == 0;
        fclose(file);
    }
    globfree(&tasks);
    return count;
}

/* Fortran's MPI_Finalize does not pass through C's. */
static void finalize_as_fortran_does(void)
{
#ifdef OPEN_MPI
    void *bindings = dlopen("libmpi_mpifh.so", RTLD_NOW);
#else
    void *bindings = dlopen("libmpifort.so", RTLD_NOW);
#endif
    CHECK(bindings);
    MPI_Fint status = -1;
    ((void (*)(MPI_Fint *))dlsym(bindings, "mpi_finalize_"))(&status);
    CHECK_EQ(status, MPI_SUCCESS);
}

int main(int argc, char **argv)
{
    int rank, ranks;
    serve_step(argc, argv);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);

    /* The last chunk is only partly written, so it is still in memory at the end. */
    const char *path = text("rank%d.nc", rank);
    struct layout layout = {.width = WIDTH, .chunk_records = 2, .deflate = 1};
    struct series series = series_create(path, GDS, layout);
    for (int record = 0; record < RECORDS; record++)
        OK(series_put(series, record));

    cpu_set_t cpus;
    CHECK(sched_getaffinity(0, sizeof cpus, &cpus) == 0);
    CHECK(our_threads() * ranks <= CPU_COUNT(&cpus));

    if (strcmp(argv[1], "fortran") == 0)
        finalize_as_fortran_does();
    else
        MPI_Finalize();

    CHECK(stock_reads_series(path, RECORDS));
    CHECK_EQ(report_pipeline(path, "/ta", "written"), RECORDS * WIDTH * sizeof(float));
    return 0;
}
