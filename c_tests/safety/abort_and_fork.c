/* nc_abort is stock's. fork is safer than stock's, where a child's exit() rolls the parent's file
 * back to its state at the fork. */
#include "gate.h"
#include "support.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/wait.h>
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
    struct gate gate = shut_gate();
    pid_t child = fork_child();
    if (child == 0) {
        wait_at(gate);
        if (child_closes)
            nc_close(series.ncid);
        exit(0);
    }
    for (int record = 3; record < 9; record++)
        OK(series_put(series, record));
    OK(nc_close(series.ncid));
    close(gate.key);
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

/* Three records, then definitions that libnetcdf keeps in memory until a sync or the close. */
static struct series write_and_define(const char *path)
{
    struct series series = series_create(path, NC_NETCDF4 | gds_flag(), layout);
    for (int record = 0; record < 3; record++)
        OK(series_put(series, record));
    /* Only a close in this process writes a report, so a second id shows the file's route. */
    struct series reader = series_open(path, gds_flag());
    CHECK(series_has(reader, 0));
    OK(nc_close(reader.ncid));

    int group;
    OK(nc_put_att_text(series.ncid, series.varid, "units", 1, "K"));
    OK(nc_def_grp(series.ncid, "group", &group));
    OK(nc_put_att_text(group, NC_GLOBAL, "state", 4, "done"));
    series_define(series.ncid, "later", layout);
    return series;
}

STEP(close_without_a_fork)
{
    OK(nc_close(write_and_define(arg).ncid));
}

/* `arg` is what the parent does: "leaves" at once, "waits" for the child, or "closes" after it. */
STEP(leave_the_close_to_a_child)
{
    struct series series = write_and_define("ours.nc");
    struct gate parent_is_gone = shut_gate();
    bool parent_leaves = strcmp(arg, "leaves") == 0;
    pid_t child = fork_child();
    if (child == 0) {
        if (parent_leaves)
            wait_at(parent_is_gone);
        OK(nc_close(series.ncid));
        exit(0);
    }
    if (!parent_leaves)
        CHECK_EQ(wait_for(child), 0);
    if (strcmp(arg, "closes") == 0)
        OK(nc_close(series.ncid));
    _exit(0);
}

static void check_the_childs_close(void)
{
    WITHOUT_SHIM(close_without_a_fork, "stock.nc");
    CHECK(same_files("stock.nc", "ours.nc"));
    CHECK(report_pipeline("ours.nc", "/ta", "read") > 0);
}

static void adopt_orphans(void)
{
    CHECK_EQ(prctl(PR_SET_CHILD_SUBREAPER, 1), 0);
}

static void wait_for_the_orphan(void)
{
    int status;
    CHECK(wait(&status) > 0);
    CHECK_EQ(status, 0);
}

TEST(a_childs_close_keeps_everything_when_the_parent_is_gone)
{
    adopt_orphans();
    WITH_SHIM(leave_the_close_to_a_child, "leaves");
    wait_for_the_orphan();
    check_the_childs_close();
}

/* Such a file cannot be flushed before the fork. */
STEP(undefine_and_leave_a_child_to_exit)
{
    struct series series = write_and_define("a.nc");
    OK(nc_sync(series.ncid));
    OK(series_put(series, 3));
    OK(strcmp(arg, "rename") == 0 ? nc_rename_att(series.ncid, series.varid, "units", "unit")
                                  : nc_del_att(series.ncid, series.varid, "units"));
    struct gate parent_is_gone = shut_gate();
    if (fork_child() == 0) {
        wait_at(parent_is_gone);
        exit(0);
    }
    _exit(0);
}

TEST(so_does_its_exit_after_a_rename_or_a_deletion)
{
    adopt_orphans();
    for (const char **change = (const char *[]){"rename", "delete", NULL}; *change; change++) {
        WITH_SHIM(undefine_and_leave_a_child_to_exit, *change);
        wait_for_the_orphan();
        CHECK(stock_reads_series("a.nc", 4));
    }
    CHECK(report_pipeline("a.nc", "/ta", "read") > 0);
}

TEST(a_childs_close_keeps_everything_while_the_parent_waits)
{
    WITH_SHIM(leave_the_close_to_a_child, "waits");
    check_the_childs_close();
}

TEST(a_parent_can_close_after_its_child)
{
    WITH_SHIM(leave_the_close_to_a_child, "closes");
    check_the_childs_close();
}

/* With `what` "attribute", no data is written. */
static void change_and_sync(struct series series, const char *what)
{
    if (strcmp(what, "record") == 0)
        OK(series_put(series, 3));
    OK(nc_put_att_text(series.ncid, series.varid, "units", 1, "C"));
    OK(nc_sync(series.ncid));
}

STEP(change_without_a_fork)
{
    struct series series = write_and_define("stock.nc");
    change_and_sync(series, arg);
    OK(nc_close(series.ncid));
}

/* The parent never closes, so nothing could repair what the child might undo. */
STEP(change_before_the_child_closes)
{
    struct series series = write_and_define("ours.nc");
    struct gate parent_is_gone = shut_gate();
    if (fork_child() == 0) {
        wait_at(parent_is_gone);
        nc_close(series.ncid);
        exit(0);
    }
    change_and_sync(series, arg);
    _exit(0);
}

TEST(a_childs_close_does_not_undo_what_the_parent_synced)
{
    const char *changes[] = {"record", "attribute"};
    adopt_orphans();
    for (size_t i = 0; i < LENGTH(changes); i++) {
        WITHOUT_SHIM(change_without_a_fork, changes[i]);
        WITH_SHIM(change_before_the_child_closes, changes[i]);
        wait_for_the_orphan();
        CHECK(same_files("stock.nc", "ours.nc"));
    }
    CHECK(report_pipeline("ours.nc", "/ta", "read") > 0);
}

enum { CHILD_SYNCS = 1, CHILD_CLOSES = 2, PARENT_SYNCS = 4, PARENT_CLOSES = 8, ENDINGS = 16 };

static bool is_locked(const char *path)
{
    int file = open(path, O_RDONLY);
    bool locked = flock(file, LOCK_EX | LOCK_NB) != 0;
    close(file);
    return locked;
}

/* The parent puts nothing after the fork, and ends when the child has appended. */
STEP(end_after_the_child_has_written)
{
    int ending = atoi(arg);
    struct series series = series_create("a.nc", GDS, layout);
    OK(series_put(series, 0));
    OK(nc_sync(series.ncid));
    struct gate child_has_written = shut_gate(), parent_is_gone = shut_gate();
    if (fork_child() == 0) {
        for (int record = 1; record < 6; record++)
            OK(series_put(series, record));
        if (ending & CHILD_SYNCS)
            OK(nc_sync(series.ncid));
        if (ending & CHILD_CLOSES) {
            OK(series_put(series, 6));
            OK(nc_close(series.ncid));
        }
        close(child_has_written.key);
        wait_at(parent_is_gone);
        if (!(ending & CHILD_CLOSES)) {
            CHECK(ending != (CHILD_SYNCS | PARENT_CLOSES) || is_locked("a.nc"));
            OK(series_put(series, 6));
            OK(nc_close(series.ncid));
        }
        exit(0);
    }
    wait_at(child_has_written);
    if (ending & PARENT_SYNCS)
        OK(nc_sync(series.ncid));
    if (ending & PARENT_CLOSES)
        OK(nc_close(series.ncid));
}

TEST(a_parent_that_has_put_nothing_leaves_the_childs_records)
{
    unsetenv("HDF5_USE_FILE_LOCKING");
    adopt_orphans();
    for (int ending = 0; ending < ENDINGS; ending++) {
        WITH_SHIM(end_after_the_child_has_written, text("%d", ending));
        wait_for_the_orphan();
        if (!stock_reads_series("a.nc", 7))
            FAIL("records are lost with ending %d", ending);
    }
    CHECK(report_pipeline("a.nc", "/ta", "written") > 0);
}

STEP(close_after_a_child_that_only_read)
{
    struct series series = write_and_define("ours.nc");
    pid_t child = fork_child();
    if (child == 0) {
        OK(nc_set_var_chunk_cache(series.ncid, series.varid, 1 << 20, 101, 0.5f));
        _exit(0);
    }
    CHECK_EQ(wait_for(child), 0);
    OK(nc_close(series.ncid));
}

TEST(a_child_that_writes_nothing_leaves_the_parent_its_definitions)
{
    WITH_SHIM(close_after_a_child_that_only_read, "");
    check_the_childs_close();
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
