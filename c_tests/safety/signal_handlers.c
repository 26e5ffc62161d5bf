/* Batch jobs end by calling exit or nc_close from a signal handler, which may interrupt any call.
 * The signals that are used for that wait until our call ends, so every put that returned is kept.
 * If another signal's handler does it inside our call, we say so and leave the last sync. */
#include "ledger.h"

#include <pthread.h>
#include <signal.h>
#include <sys/syscall.h>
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

static void *wait_for_signals(void *unused)
{
    for (;;)
        pause();
    return unused;
}

static void start_another_thread(void)
{
    CHECK_EQ(pthread_create(&(pthread_t){0}, NULL, wait_for_signals, NULL), 0);
}

/* While the writer holds the signal up, the system hands it to a thread that does not. */
TEST(exit_in_a_handler_on_another_thread_keeps_every_put)
{
    CHECK_EQ(pthread_atfork(NULL, NULL, start_another_thread), 0);
    with_each_ending_signal(call_exit);
}

static int signal_in_write;

ssize_t pwrite64(int fd, const void *bytes, size_t size, off64_t at)
{
    int number = signal_in_write;
    signal_in_write = 0;
    if (number)
        raise(number);
    return syscall(SYS_pwrite64, fd, bytes, size, at);
}

/* A profiler's signal is not held up. An uncompressed chunk is written within its put. */
static void interrupt_a_write(void (*handler)(int))
{
    ledger = ledger_new("a.nc", 1 << 16, 100);
    fflush(NULL);
    capture_stderr();
    pid_t pid = fork();
    if (pid == 0) {
        kill_if_hung();
        signal(SIGPROF, handler);
        ledger_create(ledger, GDS, (struct layout){.width = ledger->width});
        ledger_put(ledger);
        ledger_sync(ledger);
        ledger_put(ledger);
        signal_in_write = SIGPROF;
        ledger_put(ledger);
        FAIL("the put made no write");
    }
    CHECK_EQ(wait_for(pid), 0);
    const char *said = captured_stderr();
    CHECK(strstr(said, "ncgds: a signal handler") == said && strchr(said, '\n')[1] == '\0');
    ledger->promised = ledger->synced;
    check_ledgers();
}

TEST(exit_inside_our_call_says_so_and_keeps_the_last_sync)
{
    interrupt_a_write(call_exit);
}

TEST(nc_close_inside_our_call_fails_and_keeps_the_last_sync)
{
    interrupt_a_write(close_and_leave);
    RETURNS(ledger->close_status, NC_EHDFERR);
}

static void fork_and_leave(int number)
{
    (void)number;
    pid_t pid = fork();
    if (pid == 0)
        exit(0);
    _exit(wait_for(pid));
}

/* As a crash reporter's handler does. */
TEST(a_fork_inside_our_call_does_not_hang_and_keeps_the_last_sync)
{
    interrupt_a_write(fork_and_leave);
}
