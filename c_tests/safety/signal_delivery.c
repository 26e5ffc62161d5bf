/* A signal that arrives inside one of our calls waits for its end. Its handler must not be able to
 * tell otherwise. This program replaces libc's pwrite, to send signals from inside a put. */
#include "support.h"

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

/* An uncompressed chunk is written within its put. */
static const struct layout layout = {.width = 1 << 16};

static void (*send_signals)(void);
static volatile bool is_in_write;
static volatile int runs, values[200];
static pthread_t model;

ssize_t pwrite64(int fd, const void *bytes, size_t size, off64_t at)
{
    void (*send)(void) = send_signals;
    send_signals = NULL;
    if (send) {
        is_in_write = true;
        send();
        /* Time enough for another thread to get them, if it were to. */
        usleep(20000);
        is_in_write = false;
    }
    return syscall(SYS_pwrite64, fd, bytes, size, at);
}

ssize_t pwrite(int, const void *, size_t, off_t) __attribute__((alias("pwrite64")));

static void *idle(void *unused)
{
    for (;;)
        pause();
    return unused;
}

static struct series start(void)
{
    kill_if_hung();
    model = pthread_self();
    CHECK_EQ(pthread_create(&(pthread_t){0}, NULL, idle, NULL), 0);
    return series_create("a.nc", GDS, layout);
}

static void put_with(struct series series, void (*send)(void))
{
    send_signals = send;
    static size_t record;
    OK(series_put(series, record++));
    CHECK(send_signals == NULL);
}

static void count(int number)
{
    (void)number;
    CHECK(pthread_equal(pthread_self(), model) && !is_in_write);
    runs++;
}

static void note_value(int number, siginfo_t *info, void *context)
{
    CHECK(context && info->si_signo == number && info->si_code == SI_QUEUE);
    CHECK_EQ(info->si_pid, getpid());
    values[runs] = info->si_value.sival_int;
    count(number);
}

static void send_twice(void)
{
    kill(getpid(), SIGTERM);
    kill(getpid(), SIGTERM);
}

TEST(a_handler_runs_on_the_models_thread_after_the_call)
{
    signal(SIGTERM, count);
    put_with(start(), send_twice);
    CHECK_EQ(runs, 1);
}

typedef __sighandler_t (*setter)(int, __sighandler_t);

static setter from_libc(const char *name)
{
    return (setter)dlsym(dlopen("libc.so.6", RTLD_NOW), name);
}

/* The shim seldom looks at this signal by itself, so it must have seen the handler being set. */
static void send_unusual(void)
{
    kill(getpid(), SIGPWR);
}

TEST(so_does_one_that_is_set_while_the_file_is_open)
{
    struct series series = start();
    sysv_signal(SIGPWR, count);
    put_with(series, send_unusual);
    /* System V's handlers are for one signal only. */
    CHECK(signal(SIGPWR, count) == SIG_DFL);
    put_with(series, send_unusual);
    CHECK_EQ(runs, 2);
}

/* The loader binds a module that is loaded later in the same way. */
TEST(so_does_one_that_is_set_through_dlsym)
{
    struct series series = start();
    const char *names[] = {"signal", "bsd_signal", "ssignal", "sysv_signal", "sigset"};
    for (size_t i = 0; i < LENGTH(names); i++) {
        from_libc(names[i])(SIGPWR, count);
        put_with(series, send_unusual);
        CHECK_EQ(runs, i + 1);
    }
}

static void queue_values(void)
{
    for (size_t i = 0; i < LENGTH(values); i++)
        CHECK_EQ(sigqueue(getpid(), SIGRTMIN, (union sigval){.sival_int = i}), 0);
}

TEST(queued_signals_keep_their_number_order_and_values)
{
    struct series series = start();
    sigaction(SIGRTMIN, &(struct sigaction){.sa_sigaction = note_value, .sa_flags = SA_SIGINFO}, NULL);
    put_with(series, queue_values);
    CHECK_EQ(runs, LENGTH(values));
    for (size_t i = 0; i < LENGTH(values); i++)
        CHECK_EQ(values[i], i);
}

static struct sigaction earlier;

static void call_the_earlier_handler(int number)
{
    earlier.sa_handler(number);
}

TEST(a_handler_can_call_and_restore_the_one_before_it)
{
    signal(SIGTERM, count);
    struct series series = start();
    sigaction(SIGTERM, &(struct sigaction){.sa_handler = call_the_earlier_handler}, &earlier);
    put_with(series, send_twice);
    signal(SIGTERM, earlier.sa_handler);
    put_with(series, send_twice);
    CHECK_EQ(runs, 2);
}

TEST(a_handler_that_is_set_past_the_shim_is_found)
{
    setter fetched_early = from_libc("signal");
    struct series series = start();
    fetched_early(SIGPWR, count);
    usleep(120000);
    put_with(series, send_unusual);
    CHECK_EQ(runs, 1);
}

static void end_thread(int number)
{
    count(number);
    pthread_exit(NULL);
}

static void send_to_self(void)
{
    raise(SIGTERM);
}

static void *put_and_be_ended(void *series)
{
    model = pthread_self();
    put_with(*(struct series *)series, send_to_self);
    FAIL("the thread goes on");
}

TEST(a_handler_can_end_its_thread)
{
    signal(SIGTERM, end_thread);
    struct series series = start();
    pthread_t putter;
    CHECK_EQ(pthread_create(&putter, NULL, put_and_be_ended, &series), 0);
    CHECK_EQ(pthread_join(putter, NULL), 0);
    OK(nc_close(series.ncid));
    CHECK(runs == 1 && stock_reads_series("a.nc", 1));
}

TEST(a_signal_in_an_inquiry_is_delivered_in_a_program_with_one_thread)
{
    model = pthread_self();
    signal(SIGALRM, count);
    struct series series = series_create("a.nc", GDS, layout);
    kill_if_hung();
    for (int round = 1; round <= 20; round++) {
        ualarm(500, 0);
        while (runs < round)
            OK(nc_inq_varid(series.ncid, "ta", &(int){0}));
    }
}

static void only_count(int number)
{
    (void)number;
    runs++;
}

static void stop_the_model(void)
{
    usleep(50000);
    pthread_kill(model, SIGPWR);
    while (runs == 0)
        usleep(1000);
}

static void *write_a_forwarded_file(void *unused)
{
    struct series series = series_create("forwarded.nc", NC_NETCDF4, layout);
    OK(series_put(series, 0));
    send_signals = stop_the_model;
    OK(nc_close(series.ncid));
    return unused;
}

/* As a garbage collector's must, which first stops the thread that has the lock. */
TEST(a_handler_runs_while_its_thread_waits_for_another_threads_call)
{
    signal(SIGPWR, only_count);
    struct series series = start();
    pthread_t other;
    CHECK_EQ(pthread_create(&other, NULL, write_a_forwarded_file, NULL), 0);
    while (!is_in_write)
        usleep(100);
    OK(series_put(series, 0));
    CHECK_EQ(pthread_join(other, NULL), 0);
    CHECK_EQ(runs, 1);
}

static void leave(int number)
{
    _exit(number);
}

TEST(a_forked_child_gets_a_signal_that_is_sent_at_once)
{
    signal(SIGTERM, leave);
    start();
    for (int i = 0; i < 20; i++) {
        pid_t child = fork();
        if (child == 0)
            _exit(sleep(5));
        kill(child, SIGTERM);
        CHECK_EQ(wait_for(child), SIGTERM);
    }
}

static const char *handled_signals(void)
{
    return strtok(strstr(read_file("/proc/self/status", NULL), "SigCgt"), "\n");
}

TEST(the_program_is_told_of_its_own_handler)
{
    struct sigaction set = {.sa_handler = count, .sa_flags = SA_NODEFER}, before, after;
    sigaddset(&set.sa_mask, SIGUSR2);
    CHECK(sigaction(SIGUSR1, &set, NULL) == 0 && sigaction(SIGUSR1, NULL, &before) == 0);
    start();
    CHECK_EQ(sigaction(SIGUSR1, NULL, &after), 0);
    CHECK(after.sa_handler == count && sigismember(&after.sa_mask, SIGUSR2));
    CHECK_EQ(after.sa_flags, before.sa_flags);
    CHECK(signal(SIGUSR1, call_the_earlier_handler) == count);
    CHECK(signal(SIGUSR1, SIG_IGN) == call_the_earlier_handler);
    CHECK(signal(SIGKILL, count) == SIG_ERR);
}

TEST(no_other_signal_gets_a_handler)
{
    signal(SIGTERM, count);
    /* The C library sets one of its own for the first thread. */
    CHECK_EQ(pthread_create(&(pthread_t){0}, NULL, idle, NULL), 0);
    const char *before = handled_signals();
    put_with(start(), send_twice);
    CHECK(strcmp(handled_signals(), before) == 0);
}
