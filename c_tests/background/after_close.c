/* Whatever a program does straight after a close that goes on in the background, it gets the whole
 * file. If the disk is full by then, the job fails. */
#include "slow_disk.h"

#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static char program[PATH_MAX];
static char *reader[] = {program, "--stock-step", "read_all_records", "", NULL};

/* It runs in the program that is started, and leaves a sign that it has. */
STEP(read_all_records)
{
    struct series series = series_open("a.nc", NC_NOWRITE);
    for (int record = 0; record < RECORDS; record++)
        CHECK(series_has(series, record));
    write_file("was_read", "", 0);
}

static const char *command(void)
{
    return text("'%s' %s %s ''", reader[0], reader[1], reader[2]);
}

static void by_rename(void)
{
    CHECK_EQ(rename("a.nc", "b.nc"), 0);
}

static void by_reopening(void)
{
    CHECK_EQ(symlink("a.nc", "link.nc"), 0);
    struct series series = series_open("link.nc", NC_NOWRITE);
    CHECK(series_has(series, RECORDS - 1));
    OK(nc_close(series.ncid));
}

static void by_creating_again(void)
{
    struct series series = series_create("a.nc", GDS, frame_layout);
    for (int record = 0; record < RECORDS; record++)
        OK(series_put(series, record));
    OK(nc_close(series.ncid));
}

static void by_deleting(void)
{
    CHECK_EQ(link("a.nc", "b.nc"), 0);
    CHECK_EQ(unlink("a.nc"), 0);
    by_creating_again();
}

static void by_exit(void)
{
    exit(0);
}

static void by_immediate_exit(void)
{
    _exit(0);
}

static void end_at_once(int signal)
{
    _exit(signal - SIGUSR1);
}

static void by_immediate_exit_in_a_handler(void)
{
    signal(SIGUSR1, end_at_once);
    raise(SIGUSR1);
}

/* As a move to another file system does. */
static void by_copying_what_cannot_be_renamed(void)
{
    CHECK(rename("a.nc", "/proc/b.nc") != 0 && errno == EXDEV);
    size_t size;
    char *bytes = read_file("a.nc", &size);
    write_file("b.nc", bytes, size);
}

static void by_quick_exit(void)
{
    quick_exit(0);
}

static void by_ending_the_thread(void)
{
    pthread_exit(NULL);
}

/* These ignore what becomes of the other program, so that only ncgds can fail the job. */

static void by_fork(void)
{
    if (fork() == 0) {
        syscall(SYS_execve, program, reader, environ);
        abort();
    }
    wait(NULL);
}

static void by_vfork(void)
{
    if (vfork() == 0) {
        execv(program, reader);
        _exit(1);
    }
    wait(NULL);
}

static void by_system(void)
{
    CHECK(system(command()) >= 0);
}

static void by_popen(void)
{
    pclose(popen(command(), "r"));
}

static void by_posix_spawn(void)
{
    CHECK_EQ(posix_spawn(NULL, program, NULL, NULL, reader, environ), 0);
    wait(NULL);
}

static void by_posix_spawnp(void)
{
    CHECK_EQ(posix_spawnp(NULL, program, NULL, NULL, reader, environ), 0);
    wait(NULL);
}

static void by_execv(void)
{
    execv(program, reader);
}

/* More arguments than there are registers for. */
static void by_execlp(void)
{
    execlp("env", "env", "A=1", "B=1", "C=1", "D=1", "E=1", reader[0], reader[1], reader[2],
           reader[3], (char *)NULL);
}

static const struct action {
    void (*act)(void);
    const char *result;
    bool starts_reader;
} actions[] = {
    {by_rename, "b.nc", false},         {by_reopening, "a.nc", false},
    {by_creating_again, "a.nc", false}, {by_deleting, "b.nc", false},
    {by_exit, "a.nc", false},           {by_immediate_exit, "a.nc", false},
    {by_quick_exit, "a.nc", false},     {by_ending_the_thread, "a.nc", false},
    {by_fork, "a.nc", true},            {by_vfork, "a.nc", true},
    {by_system, "a.nc", true},          {by_popen, "a.nc", true},
    {by_posix_spawn, "a.nc", true},     {by_posix_spawnp, "a.nc", true},
    {by_execv, "a.nc", true},           {by_execlp, "a.nc", true},
    {by_immediate_exit_in_a_handler, "a.nc", false},
    {by_copying_what_cannot_be_renamed, "b.nc", false},
};

/* `arg` is the index of an action, and then "full" or not. */
STEP(close_and_act)
{
    CHECK(realpath("/proc/self/exe", program));
    OK(nc_close(put_frame("a.nc").ncid));
    unsetenv("LD_PRELOAD");
    if (actions[atoi(arg)].starts_reader)
        setenv("NCGDS_TEST_MEMORY", "host", 1);
    (strstr(arg, "full") ? fail_writes : release_writes)();
    actions[atoi(arg)].act();
}

static void enter_new_folder(size_t index)
{
    CHECK(mkdir(text("%zu", index), 0755) == 0 && chdir(text("%zu", index)) == 0);
    printf("action %zu\n", index);
}

TEST(each_gets_the_whole_file)
{
    for (size_t i = 0; i < LENGTH(actions); i++) {
        enter_new_folder(i);
        WITH_SHIM(close_and_act, text("%zu", i));
        CHECK(stock_reads_series(actions[i].result, RECORDS));
        CHECK_EQ(access("was_read", F_OK) == 0, actions[i].starts_reader);
        CHECK(report_pipeline("a.nc", "/ta", "written") > 0);
        CHECK_EQ(chdir(".."), 0);
    }
}

TEST(a_full_disk_fails_the_job_after_each)
{
    for (size_t i = 0; i < LENGTH(actions); i++) {
        enter_new_folder(i);
        capture_stderr();
        int status = run_step(SHIM, "close_and_act", text("%zu full", i));
        const char *message = captured_stderr();
        CHECK_EQ(status, 1);
        CHECK(strstr(message, "nc_close of a.nc has failed") && strstr(message, "No space left"));
        CHECK_EQ(chdir(".."), 0);
    }
}

STEP(fail_and_exit_with_a_status_of_its_own)
{
    OK(nc_close(put_frame("a.nc").ncid));
    fail_writes();
    exit(7);
}

TEST(a_programs_own_failure_keeps_its_status)
{
    CHECK_EQ(run_step(SHIM, "fail_and_exit_with_a_status_of_its_own", ""), 7);
}
