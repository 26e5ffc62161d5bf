/* Batch jobs end by calling exit or nc_close from a signal handler, which may interrupt any call.
 * The signals that are used for that wait until our call ends, so every put that returned is kept.
 * Any other signal keeps them too, or else says so and leaves the last sync. */
#include "ledger.h"

#include <signal.h>
#include <time.h>
#include <unistd.h>

static const struct loop {
    const char *name;
    struct layout layout;
    size_t records;
    bool syncs;
} loops[] = {
    {"large-puts", {1 << 16, 2, .deflate = 1}, .records = 7},
    {"single-values", {1, 1000, .deflate = 1}, .records = 50000},
    {"syncs", {2000, 4, .deflate = 1}, .records = 30, .syncs = true},
};

static struct ledger *ledger;

static void call_exit(int number)
{
    (void)number;
    exit(0);
}

static void close_and_leave(int number)
{
    (void)number;
    ledger->close_status = nc_close(ledger->ncid);
    _exit(0);
}

static void send_later(int number, long nanoseconds)
{
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = number};
    struct itimerspec delay = {.it_value.tv_nsec = nanoseconds};
    CHECK_EQ(timer_create(CLOCK_MONOTONIC, &event, &timer), 0);
    CHECK_EQ(timer_settime(timer, 0, &delay, NULL), 0);
}

static _Noreturn void write_until(int number, long nanoseconds, const struct loop *loop)
{
    ledger_create(ledger, GDS, loop->layout);
    for (int i = 0; i < 3; i++)
        ledger_put(ledger);
    ledger_sync(ledger);
    ledger_put(ledger);
    send_later(number, nanoseconds);
    for (;;) {
        ledger_put(ledger);
        if (loop->syncs)
            ledger_sync(ledger);
    }
}

/* Interrupts a loop at a random moment, in a new process. Gives what that wrote to stderr. */
static const char *interrupt(const struct loop *loop, int number, void (*handler)(int))
{
    long nanoseconds = 1 + random() % 8000000;
    const char *ending = handler == call_exit ? "exit" : "close";
    ledger = ledger_new(text("%s-%s-signal-%d-at-%ld.nc", loop->name, ending, number, nanoseconds),
                        loop->layout.width, loop->records);
    fflush(NULL);
    capture_stderr();
    pid_t pid = fork();
    CHECK(pid >= 0);
    if (pid == 0) {
        kill_if_hung();
        signal(number, handler);
        write_until(number, nanoseconds, loop);
    }
    int status = wait_for(pid);
    if (status != 0)
        FAIL("the writer of %s ended with status %d", ledger->path, status);
    return captured_stderr();
}

static void promise_every_put(const char *said)
{
    if (*said || ledger->close_status != NC_NOERR)
        FAIL("%s: close status %d, stderr: %s", ledger->path, ledger->close_status, said);
    ledger->promised = ledger->returned;
    check_ledger_took_pipeline(ledger);
}

static void with_each_ending_signal(void (*handler)(int))
{
    const int signals[] = {SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU};
    for (size_t i = 0; i < LENGTH(signals); i++)
        for (const struct loop *loop = loops; loop < loops + LENGTH(loops); loop++)
            promise_every_put(interrupt(loop, signals[i], handler));
    check_ledgers();
}

TEST(exit_in_the_handler_of_an_ending_signal_keeps_every_put)
{
    with_each_ending_signal(call_exit);
}

TEST(nc_close_in_the_handler_of_an_ending_signal_keeps_every_put)
{
    with_each_ending_signal(close_and_leave);
}

static void promise_the_last_sync(const char *said, bool closed)
{
    const char *end_of_line = strchr(said, '\n');
    if (!end_of_line || end_of_line[1] || (closed && ledger->close_status == NC_NOERR))
        FAIL("%s: close status %d, stderr: %s", ledger->path, ledger->close_status, said);
    ledger->promised = ledger->synced;
}

static void with_other_signals(void (*handler)(int))
{
    for (size_t i = 0; i < 8 * LENGTH(loops); i++) {
        const char *said = interrupt(&loops[i / 8], i % 2 ? SIGVTALRM : SIGRTMIN, handler);
        if (*said)
            promise_the_last_sync(said, handler == close_and_leave);
        else
            promise_every_put(said);
    }
    check_ledgers();
}

TEST(exit_in_another_handler_keeps_every_put_or_says_so)
{
    with_other_signals(call_exit);
}

TEST(nc_close_in_another_handler_keeps_every_put_or_fails)
{
    with_other_signals(close_and_leave);
}
