/* A create or open of a shared file fails on every rank if one has a setting that it cannot
 * understand, or would take another route than the others. No rank waits, and no file is touched. */
#include "bands.h"

static const struct bands bands = {.levels = 1, .rows = 4, .columns = 50, .chunk_rows = 4};

/* Each rank says why, since each is the first with its own reason. */
static void fails_with_one_line(int status, const char *words)
{
    const char *said = captured_stderr();
    RETURNS(status, NC_EINVAL);
    CHECK(strstr(said, words) && strchr(said, '\n')[1] == '\0');
}

static void every_way_in_fails(const char *words)
{
    int ncid;
    MPI_Fint comm = MPI_Comm_c2f(MPI_COMM_WORLD), info = MPI_Info_c2f(MPI_INFO_NULL);
    capture_stderr();
    fails_with_one_line(nc_create_par("a.nc", GDS, MPI_COMM_WORLD, MPI_INFO_NULL, &ncid), words);
    capture_stderr();
    fails_with_one_line(nc_open_par("a.nc", GDS, MPI_COMM_WORLD, MPI_INFO_NULL, &ncid), words);
    capture_stderr();
    fails_with_one_line(nc_create_par_fortran("a.nc", GDS, comm, info, &ncid), words);
    capture_stderr();
    fails_with_one_line(nc_open_par_fortran("a.nc", GDS, comm, info, &ncid), words);
}

static void with_setting_on(int odd_rank, const char *name, const char *value, bool is_bad)
{
    if (rank == odd_rank)
        setenv(name, value, 1);
    every_way_in_fails(rank == odd_rank && is_bad ? name : "another rank");
    unsetenv(name);
}

int main(int argc, char **argv)
{
    start_ranks(argc, argv);
    kill_if_hung();
    int ncid = bands_create("a.nc", GDS, bands);
    OK(band_put(ncid, bands, 0, band_values(bands, rank, 0)));
    OK(nc_close(ncid));

    for (int odd_rank = 0; odd_rank < ranks; odd_rank++) {
        with_setting_on(odd_rank, "NCGDS_THREADS", "many", true);
        with_setting_on(odd_rank, "NCGDS_MEMORY", "-1", true);
        with_setting_on(odd_rank, "NCGDS_VFD", "off", false);
    }
    check_with_stock("a.nc", bands, 1);

    /* Ranks may differ in any other setting. */
    setenv("NCGDS_THREADS", rank ? "1" : "2", 1);
    OK(nc_close(bands_open("a.nc", GDS)));
#ifdef MPICH
    RETURNS(nc_open_par("a.nc", GDS, MPI_COMM_NULL, MPI_INFO_NULL, &ncid), NC_EPARINIT);
#endif
    return MPI_Finalize();
}
