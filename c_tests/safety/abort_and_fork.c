/* nc_abort is stock's. fork is safer than stock's, where a child's exit() rolls the parent's file
 * back to its state at the fork. */
#include "support.h"

#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

static const struct layout layout = {60000, .chunk_records = 2, .chunk_width = 20000, .deflate = 4};

STEP(abort_at_each_stage)
{
    int mode = NC_NETCDF4 | gds_flag();
    int ncid;
    OK(nc_create(text("%s-new.nc", arg), mode, &ncid));
    series_define(ncid, "ta", layout);
    OK(nc_abort(ncid));
    CHECK(access(text("%s-new.nc", arg), F_OK) != 0);
    RETURNS(nc_abort(ncid), NC_EBADID);

    for (int redefining = 0; redefining < 2; redefining++) {
        struct series series = series_create(text("%s-%d.nc", arg, redefining), mode, layout);
        for (int record = 0; record < 3; record++)
            OK(series_put(series, record));
        if (redefining)
            OK(nc_redef(series.ncid));
        OK(nc_abort(series.ncid));
    }
}

TEST(abort_leaves_the_files_that_stock_leaves)
{
    WITHOUT_SHIM(abort_at_each_stage, "stock");
    WITH_SHIM(abort_at_each_stage, "ours");
    CHECK(same_files("stock-0.nc", "ours-0.nc"));
    CHECK(same_files("stock-1.nc", "ours-1.nc"));
    CHECK(stock_reads_series("ours-0.nc", 3));
    CHECK(report_pipeline("ours-0.nc", "/ta", "written") > 0);
}

static pid_t fork_child(void)
{
    fflush(NULL);
    pid_t pid = fork();
    CHECK(pid >= 0);
    if (pid == 0)
        alarm(60);
    return pid;
}

static void outlive_the_parents_file(bool child_closes)
{
    struct series series = series_create("a.nc", GDS, layout);
    for (int record = 0; record < 3; record++)
        OK(series_put(series, record));
    int gate[2];
    CHECK_EQ(pipe(gate), 0);
    pid_t child = fork_child();
    if (child == 0) {
        close(gate[1]);
        CHECK_EQ(read(gate[0], &(char){0}, 1), 0);
        if (child_closes)
            nc_close(series.ncid);
        exit(0);
    }
    for (int record = 3; record < 9; record++)
        OK(series_put(series, record));
    OK(nc_close(series.ncid));
    close(gate[1]);
    CHECK_EQ(wait_for(child), 0);
    CHECK(stock_reads_series("a.nc", 9));
}

TEST(a_childs_exit_does_not_roll_the_file_back)
{
    outlive_the_parents_file(false);
}

TEST(a_childs_close_does_not_roll_the_file_back)
{
    outlive_the_parents_file(true);
}

static void write_own_file(const char *path)
{
    struct series own = series_create(path, GDS, layout);
    for (int record = 0; record < 3; record++)
        OK(series_put(own, record));
    OK(nc_close(own.ncid));
    CHECK_EQ(report_pipeline(path, "/ta", "written"), 3 * layout.width * sizeof(float));
}

TEST(a_child_reads_inherited_files_and_writes_its_own)
{
    setenv("NCGDS_THREADS", "4", 1);
    write_own_file("input.nc");
    struct series input = series_open("input.nc", NC_HDF5GDS);
    struct series output = series_create("output.nc", GDS, layout);
    for (int record = 0; record < 6; record++) {
        /* At the fork, workers are reading ahead in one file and writing behind in the other. */
        CHECK(series_has(input, record % 3));
        OK(series_put(output, record));
        pid_t child = fork_child();
        if (child == 0) {
            for (int i = 0; i < 3; i++)
                CHECK(series_has(input, i));
            for (int i = 0; i <= record; i++)
                CHECK(series_has(output, i));
            write_own_file(text("child%d.nc", record));
            exit(0);
        }
        CHECK_EQ(wait_for(child), 0);
    }
    OK(nc_close(input.ncid));
    OK(nc_close(output.ncid));
    CHECK(stock_reads_series("output.nc", 6));
    CHECK(stock_reads_series("child5.nc", 3));
}

static atomic_bool stop;

static void *keep_writing(void *series)
{
    for (int n = 0; n < 8 || !stop; n++)
        OK(series_put(*(struct series *)series, n % 8));
    return NULL;
}

TEST(a_fork_while_another_thread_writes_does_not_deadlock)
{
    struct series series = series_create("a.nc", GDS, layout);
    pthread_t writer;
    CHECK_EQ(pthread_create(&writer, NULL, keep_writing, &series), 0);
    for (int i = 0; i < 8; i++) {
        usleep(2000);
        pid_t child = fork_child();
        if (child == 0) {
            write_own_file(text("child%d.nc", i));
            exit(0);
        }
        CHECK_EQ(wait_for(child), 0);
    }
    stop = true;
    pthread_join(writer, NULL);
    OK(nc_close(series.ncid));
    CHECK(stock_reads_series("a.nc", 8));
}
