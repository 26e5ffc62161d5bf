/* What the netCDF calls after a deferred sync or close see, and which of them returns its failure. */
#include "../safety/gate.h"
#include "slow_disk.h"

#include <dlfcn.h>
#include <sched.h>
#include <sys/stat.h>
#include <unistd.h>

static size_t size_of_file(const char *path)
{
    struct stat file;
    CHECK_EQ(stat(path, &file), 0);
    return file.st_size;
}

TEST(a_sync_returns_at_once_and_a_wait_completes_it)
{
    struct series series = put_frame("a.nc");
    OK(nc_sync(series.ncid));
    release_writes();
    OK(ncgds_wait());
    size_t size;
    char *bytes = read_file("a.nc", &size);
    write_file("copy.nc", bytes, size);
    free(bytes);
    CHECK(stock_reads_series("copy.nc", RECORDS));
    OK(nc_close(series.ncid));
}

STEP(has_a_title)
{
    OK(nc_inq_att(series_open("a.nc", NC_NOWRITE).ncid, NC_GLOBAL, "title", NULL, NULL));
}

TEST(nor_do_an_attribute_a_second_sync_and_a_close_wait)
{
    struct series series = put_frame("a.nc");
    OK(nc_put_att_text(series.ncid, NC_GLOBAL, "title", 1, "T"));
    OK(nc_sync(series.ncid));
    OK(nc_sync(series.ncid));
    OK(nc_close(series.ncid));
    release_writes();
    CHECK(stock_reads_series("a.nc", RECORDS));
    WITHOUT_SHIM(has_a_title, "");
}

TEST(the_next_file_need_not_wait_for_the_last)
{
    for (int i = 0; i < 3; i++)
        OK(nc_close(put_frame(text("history_%d", i)).ncid));
    release_writes();
    OK(ncgds_wait());
    for (int i = 0; i < 3; i++) {
        CHECK(stock_reads_series(text("history_%d", i), RECORDS));
        CHECK_EQ(report_pipeline(text("history_%d", i), "/ta", "written"),
                 RECORDS * frame_layout.width * sizeof(float));
    }
}

TEST(a_process_on_one_core_does_not_wait_either)
{
    setenv("NCGDS_CPUS", text("%d", sched_getcpu()), 1);
    setenv("NCGDS_THREADS", "1", 1);
    OK(nc_close(put_frame("a.nc").ncid));
    release_writes();
    CHECK(stock_reads_series("a.nc", RECORDS));
}

TEST(a_frame_may_be_larger_than_the_budget)
{
    enum { WIDTH = 1 << 20, QUEUED = 80 };
    setenv("NCGDS_BACKGROUND", "*", 1);
    struct series series = series_create("a.nc", GDS, (struct layout){WIDTH, .deflate = 1});
    hold_writes();
    for (int record = 0; record < QUEUED; record++)
        OK(series_put(series, record));
    OK(nc_close(series.ncid));
    release_writes();
    CHECK(stock_reads_series("a.nc", QUEUED));
}

TEST(large_uncompressed_records_are_left_to_a_worker_too)
{
    setenv("NCGDS_BACKGROUND", "*", 1);
    struct series series = series_create("a.nc", GDS, (struct layout){.width = 1 << 18});
    hold_writes();
    size_t size = size_of_file("a.nc");
    for (int record = 0; record < RECORDS; record++)
        OK(series_put(series, record));
    OK(nc_close(series.ncid));
    if (!on_device())
        CHECK_EQ(size_of_file("a.nc"), size);
    release_writes();
    CHECK(stock_reads_series("a.nc", RECORDS));
}

TEST(a_closed_file_is_closed_to_every_call)
{
    for (int call = 0; call < 5; call++) {
        struct series series = put_frame("a.nc");
        OK(nc_close(series.ncid));
        release_writes();
        RETURNS(call == 0   ? nc_close(series.ncid)
                : call == 1 ? nc_sync(series.ncid)
                : call == 2 ? series_put(series, 0)
                : call == 3 ? nc_inq_dimlen(series.ncid, 0, &(size_t){0})
                            : nc_inq_nvars(series.ncid, NULL),
                NC_EBADID);
    }
}

TEST(a_sync_that_libnetcdf_refuses_fails_at_once)
{
    int ncid;
    setenv("NCGDS_BACKGROUND", "*", 1);
    OK(nc_create("a.nc", GDS | NC_CLASSIC_MODEL, &ncid));
    struct series series = series_define(ncid, "ta", frame_layout);
    RETURNS(nc_sync(ncid), NC_EINDEFINE);
    RETURNS(series_put(series, 0), NC_EINDEFINE);
    RETURNS(nc_sync(ncid), NC_EINDEFINE);
    OK(nc_close(ncid));
    OK(ncgds_wait());
}

TEST(the_next_call_on_a_file_returns_its_failed_sync)
{
    struct series series = put_frame("a.nc");
    OK(nc_sync(series.ncid));
    capture_stderr();
    fail_writes();
    RETURNS(series_put(series, RECORDS), NC_EHDFERR);
    CHECK(strstr(captured_stderr(), "nc_sync of a.nc has failed"));
    RETURNS(nc_close(series.ncid), NC_EHDFERR);
    OK(ncgds_wait());
}

/* The process then ends well, which shows that the error counts as returned. */
TEST(the_next_create_close_or_wait_returns_a_failed_close_once)
{
    for (int call = 0; call < 3; call++) {
        int other, created;
        OK(nc_create("other.nc", NC_DISKLESS, &other));
        struct series series = put_frame("a.nc");
        OK(nc_close(series.ncid));
        fail_writes();
        RETURNS(nc_inq_nvars(series.ncid, NULL), NC_EBADID);
        RETURNS(call == 0   ? ncgds_wait()
                : call == 1 ? nc_create("new.nc", GDS, &created)
                            : nc_close(other),
                NC_EHDFERR);
        CHECK(access("new.nc", F_OK) != 0);
        RETURNS(nc_close(other), call == 2 ? NC_EBADID : NC_NOERR);
        OK(ncgds_wait());
        hold_writes();
    }
}

STEP(fail_and_close_an_input)
{
    int input;
    OK(nc_open("input.nc", NC_NOWRITE, &input));
    struct series series = put_frame("a.nc");
    OK(nc_close(series.ncid));
    fail_writes();
    RETURNS(nc_inq_nvars(series.ncid, NULL), NC_EBADID);
    OK(nc_close(input));
    OK(nc_delete("input.nc"));
}

TEST(a_close_whose_status_is_seldom_heeded_does_not)
{
    OK(nc_close(series_create("input.nc", NC_CLOBBER, (struct layout){.width = 1}).ncid));
    CHECK_EQ(run_step(SHIM, "fail_and_close_an_input", ""), 1);
    CHECK(access("input.nc", F_OK) != 0);
}

STEP(take_turns)
{
    setenv("HDF5_USE_FILE_LOCKING", arg, 1);
    setenv("NCGDS_BACKGROUND", "a.nc", 1);
    struct gate gate = shut_gate();
    pid_t other = fork();
    if (other == 0) {
        wait_at(gate);
        struct series series = series_open("a.nc", NC_WRITE | NC_HDF5GDS);
        OK(series_put(series, RECORDS));
        exit(nc_close(series.ncid) != NC_NOERR);
    }
    OK(nc_close(put_frame("a.nc").ncid));
    close(gate.key);
    usleep(200000);
    release_writes();
    CHECK_EQ(wait_for(other), 0);
    CHECK(stock_reads_series("a.nc", RECORDS + 1));
}

TEST(another_process_of_the_job_waits_for_the_close)
{
    for (int locks = 0; locks < 2; locks++)
        WITH_SHIM(take_turns, locks ? "TRUE" : "FALSE");
}

TEST(a_file_that_matches_no_pattern_is_closed_in_the_call)
{
    struct series series = put_frame("restart.nc");
    fail_writes();
    RETURNS(nc_close(series.ncid), NC_EHDFERR);
}

TEST(a_pattern_that_cannot_be_understood_fails_the_create)
{
    int ncid;
    setenv("NCGDS_BACKGROUND", "out_[0-9.nc", 1);
    capture_stderr();
    RETURNS(nc_create("a.nc", GDS, &ncid), NC_EINVAL);
    CHECK(strstr(captured_stderr(), "NCGDS_BACKGROUND=out_[0-9.nc: a [ has no ]"));
}

TEST(a_module_that_starts_to_use_hdf5_waits_and_ends_the_background)
{
    OK(nc_close(put_frame("a.nc").ncid));
    release_writes();
    CHECK_EQ(((int (*)(void))dlsym(RTLD_DEFAULT, "H5open"))(), 0);
    CHECK(report_pipeline("a.nc", "/ta", "written") > 0);

    struct series series = put_frame("history_1");
    release_writes();
    OK(nc_close(series.ncid));
    CHECK(report_has_note("history_1", "/ta", "other code in the process calls HDF5"));
}
