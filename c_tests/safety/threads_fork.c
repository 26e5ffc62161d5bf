/* One thread forks while the others are inside netCDF calls, and the child uses netCDF. */
#include "crew.h"
#include "support.h"

#include <stdatomic.h>
#include <unistd.h>

enum { FORKS = 20, RECORDS = 6, WIDTH = 20000 };

static const struct layout deflated = {WIDTH, .chunk_records = 2, .deflate = 1};
static const struct layout classic = {.width = WIDTH};

static struct series input, output;
static atomic_bool stop;

static void put_and_get(struct series series)
{
    for (int record = 0; record < RECORDS; record++) {
        OK(series_put(series, record));
        CHECK(series_has(series, record));
    }
}

static void write_whole_file(const char *path, int mode, struct layout layout)
{
    struct series series = series_create(path, mode, layout);
    put_and_get(series);
    OK(nc_close(series.ncid));
}

static void get_and_inquire(struct series series)
{
    for (int record = 0; record < RECORDS; record++) {
        size_t records;
        CHECK(series_has(series, record));
        OK(nc_inq_dimlen(series.ncid, 0, &records));
        CHECK_EQ(records, RECORDS);
    }
}

static void fork_children(void)
{
    for (int i = 0; i < FORKS; i++) {
        pid_t child = fork();
        CHECK(child >= 0);
        if (child == 0) {
            kill_if_hung();
            get_and_inquire(input);
            write_whole_file(text("child%d.nc", i), GDS, deflated);
            write_whole_file("child_classic.nc", NC_CLOBBER, classic);
            exit(0);
        }
        CHECK_EQ(wait_for(child), 0);
    }
    stop = true;
}

/* A child inherits HDF5's lock on a file, so each round makes a new one. */
static void create_and_close(void)
{
    write_whole_file("brief.nc", GDS, deflated);
    CHECK_EQ(unlink("brief.nc"), 0);
    write_whole_file("classic.nc", NC_CLOBBER, classic);
}

static void fork_or_work(int thread)
{
    if (thread == 0)
        fork_children();
    while (!stop) {
        if (thread == 1)
            get_and_inquire(input);
        else if (thread == 2)
            put_and_get(output);
        else
            create_and_close();
    }
}

TEST(a_child_uses_netcdf_whatever_the_other_threads_were_doing)
{
    kill_if_hung();
    write_whole_file("input.nc", GDS, deflated);
    input = series_open("input.nc", NC_HDF5GDS);
    output = series_create("output.nc", GDS, deflated);
    put_and_get(output);

    capture_stderr();
    run_crew(fork_or_work);
    CHECK(!*captured_stderr());

    OK(nc_close(input.ncid));
    OK(nc_close(output.ncid));
    CHECK(stock_reads_series("output.nc", RECORDS));
    CHECK(stock_reads_series("child_classic.nc", RECORDS));
    CHECK(stock_reads_series(text("child%d.nc", FORKS - 1), RECORDS));
    for (int i = 0; i < FORKS; i++)
        CHECK_EQ(report_pipeline(text("child%d.nc", i), "/ta", "written"),
                 RECORDS * WIDTH * sizeof(float));
}
