/* Batch jobs end by calling exit or nc_close from a signal handler, which may interrupt any call.
 * The handler waits until our call ends, so every put that returned is kept. That of a fault cannot
 * wait: we then say so, and leave the last sync. */
#include "ledger.h"

#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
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

/* Those of faults too, since a timer sends them here. */
static void with_each_signal(void (*handler)(int))
{
    for (int number = 1; number <= SIGRTMIN; number++) {
        bool is_libcs = number > SIGSYS && number < SIGRTMIN;
        if (number != SIGKILL && number != SIGSTOP && !is_libcs)
            promise_every_put(interrupt(loops + number % LENGTH(loops), number, handler));
    }
    for (const struct loop *loop = loops; loop < loops + LENGTH(loops); loop++)
        promise_every_put(interrupt(loop, SIGTERM, handler));
    check_ledgers();
}

TEST(exit_in_the_handler_of_any_signal_keeps_every_put)
{
    with_each_signal(call_exit);
}

TEST(nc_close_in_the_handler_of_any_signal_keeps_every_put)
{
    with_each_signal(close_and_leave);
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

TEST(so_it_does_with_another_thread)
{
    CHECK_EQ(pthread_atfork(NULL, NULL, start_another_thread), 0);
    with_each_signal(call_exit);
}

static void *signal_soon(void *other)
{
    usleep(20000 + random() % 8000);
    pthread_kill(*(pthread_t *)other, SIGTERM);
    return NULL;
}

TEST(exit_in_a_handler_on_another_thread_keeps_every_put)
{
    for (const struct loop *loop = loops; loop < loops + LENGTH(loops); loop++) {
        ledger = ledger_new(text("%s.nc", loop->name), loop->layout.width, loop->records);
        fflush(NULL);
        pid_t pid = fork();
        if (pid == 0) {
            static pthread_t idle;
            kill_if_hung();
            signal(SIGTERM, call_exit);
            ledger_create(ledger, GDS, loop->layout);
            ledger_put(ledger);
            CHECK_EQ(pthread_create(&idle, NULL, wait_for_signals, NULL), 0);
            CHECK_EQ(pthread_create(&(pthread_t){0}, NULL, signal_soon, &idle), 0);
            for (;;)
                ledger_put(ledger);
        }
        CHECK_EQ(wait_for(pid), 0);
        promise_every_put("");
    }
    check_ledgers();
}

/* HDF5 is in the middle of opening another file when the signal comes. */
TEST(exit_during_an_open_keeps_every_put)
{
    OK(nc_close(series_create("input.nc", GDS, loops[0].layout).ncid));
    for (int round = 0; round < 10; round++) {
        ledger = ledger_new(text("%d.nc", round), loops[0].layout.width, loops[0].records);
        fflush(NULL);
        pid_t pid = fork();
        if (pid == 0) {
            kill_if_hung();
            ledger_create(ledger, GDS, loops[0].layout);
            ledger_put(ledger);
            signal(SIGTERM, call_exit);
            send_later(SIGTERM, 1 + round * 300000);
            for (int ncid;;) {
                OK(nc_open("input.nc", GDS, &ncid));
                OK(nc_close(ncid));
            }
        }
        CHECK_EQ(wait_for(pid), 0);
        promise_every_put("");
    }
    check_ledgers();
}

static bool fault_in_write;

ssize_t pwrite64(int fd, const void *bytes, size_t size, off64_t at)
{
    if (fault_in_write) {
        fault_in_write = false;
        *(volatile char *)mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) = 0;
    }
    return syscall(SYS_pwrite64, fd, bytes, size, at);
}

/* An uncompressed chunk is written within its put. */
static void interrupt_a_write(void (*handler)(int))
{
    ledger = ledger_new("a.nc", 1 << 16, 100);
    fflush(NULL);
    capture_stderr();
    pid_t pid = fork();
    if (pid == 0) {
        kill_if_hung();
        signal(SIGSEGV, handler);
        ledger_create(ledger, GDS, (struct layout){.width = ledger->width});
        ledger_put(ledger);
        ledger_sync(ledger);
        ledger_put(ledger);
        fault_in_write = true;
        ledger_put(ledger);
        FAIL("the put made no write");
    }
    CHECK_EQ(wait_for(pid), 0);
    const char *said = captured_stderr();
    CHECK(strstr(said, "ncgds: a signal handler") == said && strchr(said, '\n')[1] == '\0');
    ledger->promised = ledger->synced;
    check_ledgers();
}

TEST(exit_after_a_fault_in_our_call_says_so_and_keeps_the_last_sync)
{
    interrupt_a_write(call_exit);
}

TEST(nc_close_after_a_fault_in_our_call_fails_and_keeps_the_last_sync)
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
TEST(a_fork_after_a_fault_in_our_call_does_not_hang_and_keeps_the_last_sync)
{
    interrupt_a_write(fork_and_leave);
}
