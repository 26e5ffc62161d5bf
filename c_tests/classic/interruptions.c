/* A loop of puts on a classic file is ended by a signal handler or by pthread_cancel, and the file
 * keeps every put that has returned. */
#include "../safety/ledger.h"

#include <pthread.h>
#include <signal.h>
#include <sys/time.h>
#include <unistd.h>

static const struct loop {
    const char *name;
    size_t width, records;
    bool syncs;
} loops[] = {
    {"large-puts", 1 << 16, 7, false},
    {"large-new-records", 1 << 13, 1 << 20, false},
    {"rows", 300, 1 << 20, false},
    {"single-values", 1, 50000, false},
    {"single-new-values", 1, 1 << 30, false},
    {"syncs", 2500, 30, true},
};

static struct ledger *ledger;

static void start_file(const struct loop *loop)
{
    ledger_create(ledger, NC_64BIT_OFFSET, (struct layout){.width = loop->width});
    ledger_put(ledger);
}

static _Noreturn void *put_forever(void *loop)
{
    for (;;) {
        ledger_put(ledger);
        if (((const struct loop *)loop)->syncs)
            ledger_sync(ledger);
    }
}

static void promise_every_put(const struct loop *loop)
{
    if (ledger->close_status != NC_NOERR)
        FAIL("the close of %s has returned %d", ledger->path, ledger->close_status);
    ledger->promised = ledger->returned;
    CHECK(strcmp(report_driver(ledger->path), "gds") == 0);
    if (strstr(loop->name, "large"))
        check_ledger_took_pipeline(ledger);
}

static void close_and_leave(int number)
{
    (void)number;
    ledger->close_status = nc_close(ledger->ncid);
    _exit(0);
}

static void close_in_handler(const struct loop *loop, int round, long most_microseconds)
{
    long microseconds = 1 + random() % most_microseconds;
    ledger = ledger_new(text("%s-%d.nc", loop->name, round), loop->width, loop->records);
    unlink("report.jsonl");
    pid_t pid = fork();
    if (pid == 0) {
        kill_if_hung();
        signal(SIGALRM, close_and_leave);
        start_file(loop);
        setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = microseconds}, NULL);
        put_forever((void *)loop);
    }
    int status = wait_for(pid);
    if (status != 0)
        FAIL("the writer of %s ended with status %d", ledger->path, status);
    promise_every_put(loop);
}

static void close_in_handlers(void)
{
    for (size_t round = 0; round < 6 * LENGTH(loops); round++)
        close_in_handler(&loops[round % LENGTH(loops)], round, 3000);
    check_ledgers();
}

TEST(a_signal_handler_closes_the_file)
{
    close_in_handlers();
}

TEST(a_signal_handler_closes_a_file_in_the_background)
{
    setenv("NCGDS_BACKGROUND", "*", 1);
    close_in_handlers();
}

/* The report's bookkeeping is a small part of a put, so it takes many signals to land in it. */
TEST(a_signal_handler_closes_the_file_while_a_small_put_is_counted)
{
    const struct loop short_rows = {"short-rows", 8, 1 << 20, false};
    OK(nc_initialize());
    for (int round = 0; round < 150; round++)
        close_in_handler(&short_rows, round, 300);
    check_ledgers();
}

/* The loop has no cancellation point of its own, and under stock ends in a read or write. */
TEST(a_cancelled_writer_ends_and_the_file_closes)
{
    kill_if_hung();
    for (size_t round = 0; round < 2 * LENGTH(loops); round++) {
        const struct loop *loop = &loops[round % LENGTH(loops)];
        ledger = ledger_new(text("%s-%zu.nc", loop->name, round), loop->width, loop->records);
        start_file(loop);
        pthread_t thread;
        void *result;
        CHECK_EQ(pthread_create(&thread, NULL, put_forever, (void *)loop), 0);
        /* A thread that makes over 1024 calls in a row takes the file's lock in another way. */
        while (ledger->returned < (loop->width < 1000 ? 2000 : 5))
            usleep(100);
        printf("cancelling the writer of %s\n", ledger->path);
        fflush(stdout);
        CHECK_EQ(pthread_cancel(thread), 0);
        CHECK_EQ(pthread_join(thread, &result), 0);
        CHECK(result == PTHREAD_CANCELED);
        ledger->close_status = nc_close(ledger->ncid);
        promise_every_put(loop);
    }
    check_ledgers();
}

static _Atomic bool has_inquired;

static void *inquire_while_cancelled(void *unused)
{
    pthread_cancel(pthread_self());
    has_inquired = nc_inq_dimlen(ledger->ncid, 0, &(size_t){0}) == NC_NOERR;
    pthread_testcancel();
    return unused;
}

TEST(a_thread_is_not_cancelled_while_an_inquiry_waits_for_a_writer)
{
    kill_if_hung();
    /* Calls that are counted for the report take the lock in another way. */
    unsetenv("NCGDS_REPORT");
    const struct loop loop = {"rows", 1000, 4, false};
    ledger = ledger_new("a.nc", loop.width, loop.records);
    start_file(&loop);
    pthread_t writer, inquirer;
    CHECK_EQ(pthread_create(&writer, NULL, put_forever, (void *)&loop), 0);
    for (int round = 0; round < 20; round++) {
        for (size_t until = ledger->returned + 2000; ledger->returned < until;)
            usleep(100);
        has_inquired = false;
        CHECK_EQ(pthread_create(&inquirer, NULL, inquire_while_cancelled, NULL), 0);
        CHECK_EQ(pthread_join(inquirer, NULL), 0);
        CHECK(has_inquired);
    }
    CHECK_EQ(pthread_cancel(writer), 0);
    CHECK_EQ(pthread_join(writer, NULL), 0);
}
