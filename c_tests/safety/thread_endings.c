/* Our threads do not keep a process alive after its own have ended, and a thread can be cancelled
 * while it puts or gets. */
#include "ledger.h"

#include <pthread.h>
#include <sys/single_threaded.h>
#include <unistd.h>

/* pthread_exit */

enum { RECORDS = 5 };
static const struct layout layout = {100000, 2, 25000, .deflate = 1};
static struct series series;

static void put_records(int first, int end)
{
    for (int record = first; record < end; record++)
        OK(series_put(series, record));
}

static void *write_the_rest(void *main_thread)
{
    CHECK_EQ(pthread_join(*(pthread_t *)main_thread, NULL), 0);
    /* Long enough for idle workers to leave, so that new ones are needed. */
    usleep(1500000);
    put_records(2, RECORDS);
    return NULL;
}

/* `arg` says how main leaves the file: "closed", "open", or "to a thread". */
STEP(end_main_with_pthread_exit)
{
    static pthread_t main_thread, other;
    kill_if_hung();
    setenv("NCGDS_THREADS", "4", 1);
    series = series_create("a.nc", GDS, layout);
    put_records(0, 2);
    main_thread = pthread_self();
    if (strcmp(arg, "to a thread") == 0)
        CHECK_EQ(pthread_create(&other, NULL, write_the_rest, &main_thread), 0);
    else
        put_records(2, RECORDS);
    if (strcmp(arg, "closed") == 0)
        OK(nc_close(series.ncid));
    pthread_exit(NULL);
}

static void end_main_with_the_file(const char *state)
{
    WITH_SHIM(end_main_with_pthread_exit, state);
    CHECK(stock_reads_series("a.nc", RECORDS));
    CHECK_EQ(report_pipeline("a.nc", "/ta", "written"), RECORDS * layout.width * sizeof(float));
}

TEST(pthread_exit_in_main_ends_the_process)
{
    end_main_with_the_file("closed");
}

TEST(pthread_exit_in_main_keeps_a_file_that_is_still_open)
{
    end_main_with_the_file("open");
}

TEST(another_thread_can_go_on_writing_after_main)
{
    end_main_with_the_file("to a thread");
}

/* pthread_cancel */

struct loop {
    struct ledger *ledger;
    bool gets, tests_for_cancel;
    atomic_size_t calls;
};

static void *loop_forever(void *argument)
{
    for (struct loop *loop = argument;; loop->calls++) {
        if (loop->gets)
            ledger_get(loop->ledger, loop->calls % loop->ledger->records);
        else
            ledger_put(loop->ledger);
        if (loop->tests_for_cancel)
            pthread_testcancel();
    }
    return NULL;
}

static void cancel(struct loop *loop)
{
    pthread_t thread;
    void *result;
    CHECK_EQ(pthread_create(&thread, NULL, loop_forever, loop), 0);
    while (loop->calls < 5)
        usleep(200);
    CHECK_EQ(pthread_cancel(thread), 0);
    CHECK_EQ(pthread_join(thread, &result), 0);
    CHECK(result == PTHREAD_CANCELED);
}

static struct ledger *write_each_record(const char *path, int mode, struct layout layout)
{
    struct ledger *ledger = ledger_new(path, layout.width, 9);
    ledger_create(ledger, mode, layout);
    while (ledger->returned < ledger->records)
        ledger_put(ledger);
    ledger_sync(ledger);
    return ledger;
}

static void cancel_on_gds_files(bool gets)
{
    const struct layout layouts[] = {
        {1 << 16, .deflate = 0}, {1 << 16, 2, .deflate = 1}, {1, 4, .deflate = 1}};
    kill_if_hung();
    for (size_t i = 0; i < 4 * LENGTH(layouts); i++) {
        struct ledger *ledger = write_each_record(text("%zu.nc", i), GDS, layouts[i / 4]);
        cancel(&(struct loop){ledger, gets, .tests_for_cancel = i % 2});
        ledger->promised = ledger->returned;
        OK(nc_close(ledger->ncid));
        check_ledger_took_pipeline(ledger);
    }
    check_ledgers();
}

/* Naming glibc's flag gives this program a copy of it, which pthread_cancel does not clear. */
TEST(a_thread_that_has_cancelled_itself_can_still_close)
{
    const struct layout small = {10, .deflate = 0};
    series = series_create("a.nc", GDS, small);
    put_records(0, 2);
    CHECK(__libc_single_threaded);
    CHECK_EQ(pthread_cancel(pthread_self()), 0);
    int status = nc_close(series.ncid);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
    OK(status);
    CHECK(stock_reads_series("a.nc", 2));
}

TEST(a_cancelled_writer_ends_and_its_puts_are_kept)
{
    cancel_on_gds_files(false);
}

TEST(a_cancelled_reader_ends_and_the_file_closes)
{
    cancel_on_gds_files(true);
}

/* Stock is no oracle here: a thread-safe HDF5 never lets the thread end, and a classic file is left
 * in the middle of a write. So this only asks that the thread ends. `arg` is the file's name. */
STEP(cancel_on_a_forwarded_file)
{
    int mode = strstr(arg, "classic") ? NC_64BIT_OFFSET : NC_NETCDF4;
    kill_if_hung();
    struct ledger *ledger = write_each_record(arg, mode, (struct layout){.width = 1 << 16});
    /* This writes the report. */
    OK(nc_close(ledger->ncid));
    OK(nc_open(arg, NC_WRITE, &ledger->ncid));
    cancel(&(struct loop){ledger, .gets = strstr(arg, "gets") != NULL,
                          .tests_for_cancel = strstr(arg, "testcancel") != NULL});
    _exit(0);
}

TEST(a_thread_on_a_forwarded_file_can_be_cancelled)
{
    for (int n = 0; n < 8; n++) {
        const char *path = text("%s-%s%s.nc", n & 4 ? "netcdf4" : "classic",
                                n & 2 ? "gets" : "puts", n & 1 ? "-testcancel" : "");
        if (run_step(SHIM, "cancel_on_a_forwarded_file", path) != 0)
            FAIL("the thread on %s did not end cleanly", path);
        CHECK(strcmp(report_driver(path), "stock") == 0);
    }
}
