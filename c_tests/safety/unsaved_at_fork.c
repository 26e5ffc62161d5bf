/* Only a file's first fork flushes it. What has been put before a later one still reaches the file.
 * Each step runs through stock too, and both files must have all the records. */
#include "gate.h"
#include "support.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <hdf5.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static const struct layout layouts[] = {
    {256, .deflate = 1},
    {256, .chunk_records = 4, .deflate = 1},
    {256, .chunk_records = 4},
    {60000, .deflate = 1},
};

static void put_records(struct series series, int first, int end)
{
    for (int record = first; record < end; record++)
        OK(series_put(series, record));
}

static void run_a_helper(void)
{
    pid_t helper = fork();
    if (helper == 0)
        _exit(0);
    CHECK_EQ(wait_for(helper), 0);
}

/* A file of five records, opened again, with two more put. `arg` is twice the number of its layout,
 * plus one if there is to be a fork before those puts. */
static struct series append(const char *arg)
{
    struct series series = series_create("a.nc", NC_NETCDF4 | gds_flag(), layouts[atoi(arg) / 2]);
    for (int i = 0; i < 12; i++)
        OK(nc_put_att_int(series.ncid, series.varid, text("a%d", i), NC_INT, 1, &i));
    put_records(series, 0, 5);
    OK(nc_close(series.ncid));
    series = series_open("a.nc", NC_WRITE | gds_flag());
    if (atoi(arg) % 2)
        run_a_helper();
    put_records(series, 5, 7);
    return series;
}

/* Returns in the child, once the parent has ended by `end`. */
static void become_a_daemon(void (*end)(int))
{
    struct gate gate = shut_gate();
    if (fork() != 0)
        end(0);
    wait_at(gate);
}

static void check_records(const char *step, size_t records)
{
    CHECK_EQ(prctl(PR_SET_CHILD_SUBREAPER, 1), 0);
    for (size_t variant = 0; variant < 2 * LENGTH(layouts); variant++) {
        for (enum library library = STOCK; library <= SHIM; library++) {
            CHECK_EQ(run_step(library, step, text("%zu", variant)), 0);
            for (int status; wait(&status) > 0;)
                CHECK_EQ(status, 0);
            if (!stock_reads_series("a.nc", records))
                FAIL("variant %zu loses records under %s", variant, library ? "ncgds" : "stock");
        }
    }
    CHECK(report_pipeline("a.nc", "/ta", "written") > 0);
}

STEP(go_on_as_a_daemon)
{
    struct series series = append(arg);
    become_a_daemon(exit);
    put_records(series, 7, 9);
    OK(nc_close(series.ncid));
}

TEST(a_daemon_appends_after_its_parents_exit)
{
    check_records("go_on_as_a_daemon", 9);
}

STEP(go_on_after_children)
{
    struct series series = append(arg);
    for (int record = 7; record < 11; record++) {
        pid_t child = fork();
        if (child == 0 && record % 2)
            _exit(nc_close(series.ncid) != NC_NOERR);
        if (child == 0)
            exit(0);
        CHECK_EQ(wait_for(child), 0);
        OK(series_put(series, record));
    }
    OK(nc_close(series.ncid));
}

TEST(a_parent_appends_after_children_have_closed_or_exited)
{
    check_records("go_on_after_children", 11);
}

STEP(put_between_two_forks)
{
    struct series series = append(arg);
    struct gate gate = shut_gate();
    pid_t first = fork();
    if (first == 0) {
        wait_at(gate);
        _exit(nc_close(series.ncid) != NC_NOERR);
    }
    put_records(series, 7, 8);
    run_a_helper();
    close(gate.key);
    CHECK_EQ(wait_for(first), 0);
    OK(nc_close(series.ncid));
}

TEST(an_earlier_childs_close_does_not_undo_puts_between_forks)
{
    check_records("put_between_two_forks", 8);
}

STEP(exit_as_a_daemon_with_a_helper)
{
    append(arg);
    become_a_daemon(_exit);
    run_a_helper();
}

TEST(a_daemon_that_has_forked_saves_at_its_exit)
{
    check_records("exit_as_a_daemon_with_a_helper", 7);
}

STEP(define_before_a_child_exits)
{
    struct series series = append(arg);
    OK(nc_put_att_text(series.ncid, series.varid, "units", 1, "K"));
    pid_t child = fork();
    if (child == 0)
        exit(0);
    CHECK_EQ(wait_for(child), 0);
    put_records(series, 7, 9);
    OK(nc_close(series.ncid));
}

TEST(a_childs_exit_leaves_the_parent_its_pending_definitions)
{
    check_records("define_before_a_child_exits", 9);
}

STEP(leave_the_close_to_a_grandchild)
{
    struct series series = append(arg);
    struct gate gate = shut_gate();
    pid_t child = fork();
    if (child == 0) {
        put_records(series, 7, 13);
        if (fork() != 0)
            _exit(0);
        wait_at(gate);
    } else {
        CHECK_EQ(wait_for(child), 0);
    }
    OK(nc_close(series.ncid));
}

TEST(a_grandchild_keeps_the_puts_of_a_child_that_has_gone)
{
    check_records("leave_the_close_to_a_grandchild", 13);
}

STEP(close_after_a_child_that_gave_up)
{
    struct series series = append(arg);
    pid_t child = fork();
    if (child == 0) {
        put_records(series, 7, 13);
        _exit(0);
    }
    CHECK_EQ(wait_for(child), 0);
    OK(nc_close(series.ncid));
}

TEST(a_child_that_puts_but_never_saves_leaves_the_parent_its_records)
{
    check_records("close_after_a_child_that_gave_up", 7);
}

STEP(close_after_a_child_with_other_descriptors)
{
    struct series series = append(arg);
    pid_t child = fork();
    if (child == 0) {
        for (int fd = 3; fd < 20; fd++)
            close(fd);
        for (int fd = 3; fd < 20; fd++)
            CHECK_EQ(open("/dev/null", O_RDWR), fd);
        exit(0);
    }
    CHECK_EQ(wait_for(child), 0);
    OK(nc_close(series.ncid));
}

TEST(a_child_that_has_reused_the_descriptor_saves_nothing)
{
    check_records("close_after_a_child_with_other_descriptors", 7);
}

static int exit_with_file(int ncid)
{
    (void)ncid;
    exit(0);
}

/* HDF5 marks a file of its latest format as open, and nobody can open it until that is undone. */
static void create_in_latest_format(void)
{
    hid_t access = H5Pcreate(H5P_FILE_ACCESS), creation = H5Pcreate(H5P_FILE_CREATE);
    CHECK(H5Pset_libver_bounds(access, H5F_LIBVER_LATEST, H5F_LIBVER_LATEST) >= 0);
    CHECK(H5Pset_link_creation_order(creation, H5P_CRT_ORDER_TRACKED | H5P_CRT_ORDER_INDEXED) >= 0);
    CHECK(H5Fclose(H5Fcreate("a.nc", H5F_ACC_TRUNC, creation, access)) >= 0);
}

STEP(has_a_title)
{
    int ncid;
    OK(nc_open("a.nc", NC_NOWRITE, &ncid));
    OK(nc_inq_att(ncid, NC_GLOBAL, "title", NULL, NULL));
}

TEST(a_parents_close_completes_what_a_child_has_saved)
{
    int (*const saves[])(int) = {nc_sync, nc_close, nc_abort, exit_with_file};
    for (size_t i = 0; i < LENGTH(saves); i++) {
        int ncid;
        create_in_latest_format();
        OK(nc_open("a.nc", NC_WRITE | NC_HDF5GDS, &ncid));
        struct series series = series_define(ncid, "ta", layouts[1]);
        put_records(series, 0, 1);
        run_a_helper();
        put_records(series, 1, 7);
        OK(nc_put_att_text(ncid, NC_GLOBAL, "title", 1, "T"));
        fflush(NULL);
        pid_t child = fork();
        if (child == 0)
            _exit(saves[i](ncid) != NC_NOERR);
        CHECK_EQ(wait_for(child), 0);
        OK(nc_close(ncid));
        CHECK(stock_reads_series("a.nc", 7));
        WITHOUT_SHIM(has_a_title, "");
    }
    CHECK(report_pipeline("a.nc", "/ta", "written") > 0);
}

static atomic_bool stop;

static void *keep_getting(void *series)
{
    while (!stop)
        CHECK(series_has(*(struct series *)series, 0));
    return NULL;
}

/* After a dlopen, a get asks the loader what is new, under a lock that a fork does not reset. */
TEST(a_fork_does_not_catch_another_thread_in_the_loader)
{
    struct series busy = series_create("busy.nc", NC_CLOBBER, (struct layout){.width = 1});
    struct series idle = series_create("idle.nc", NC_CLOBBER, (struct layout){.width = 1});
    OK(series_put(busy, 0));
    OK(series_put(idle, 0));
    pthread_t reader;
    CHECK_EQ(pthread_create(&reader, NULL, keep_getting, &busy), 0);
    for (int i = 0; i < 300; i++) {
        void *library = dlopen("libanl.so.1", RTLD_NOW);
        CHECK(library);
        usleep(i % 30 * 10);
        pid_t child = fork();
        if (child == 0) {
            kill_if_hung();
            _exit(!series_has(idle, 0));
        }
        CHECK_EQ(wait_for(child), 0);
        CHECK_EQ(dlclose(library), 0);
    }
    stop = true;
    pthread_join(reader, NULL);
}
