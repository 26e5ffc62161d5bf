/* chores WORD...: does what each word says, in order, for the scripts that read the report.
 *
 *   deflated=N, raw=N   create a.nc with the flag, and put N records of 64 KiB
 *   unflagged=N         the same without the flag, and classic=N in the classic format
 *   shared=N            as classic=N, with NC_SHARE, and diskless=N with NC_DISKLESS
 *   compact=N           create a.nc with a compact variable of N floats, and put them
 *   strings=N           create a.nc without the flag, and put N strings
 *   variables=N         create a.nc in the classic format, with N variables of 1, 2, ... N floats
 *   tall=N              create a.nc with one deflated chunk for N records, and sync after each
 *   flat=N              the same with a chunk for each record
 *   rewrite=N           put the first record again and sync, N times
 *   sync, ncsync        sync, by today's interface or by that of version 2
 *   reopen=N            open a.nc, get a record and close it, N times
 *   open                open a.nc with the flag
 *   get=N, get-all      get N records, or all of the first variable
 *   columns=N           get N single values from each of 64 records, a column at a time
 *   threads=N           get the first record on N threads at once
 *   close, close-stderr
 *   traps               enable the floating-point traps of a Fortran debug build
 *   redirect            send stderr to a.txt
 *   hide-stderr         close stderr, fail an open, and bring stderr back
 *   close-others        close every descriptor above stderr
 *   bad-setting         fail a create with a line on stderr
 *   text-file           open a.txt for writing
 *   only-stderr         check that no other descriptor leads where stderr does
 *   fork=N, fork-exit=N N children in turn do the words up to "join", and end by _exit or by exit
 *   interrupt           the next posix_fallocate fails with EINTR, which must happen before "end"
 *   end=HOW             end by _exit, quick_exit, exec, abort, crash, term or kill
 *   pause               print a line, and wait for the end of stdin
 *   at-exit             do the remaining words in an exit handler that runs after that of ncgds
 */
#include "support.h"

#include <errno.h>
#include <fcntl.h>
#include <fenv.h>
#include <pthread.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

int nc_initialize(void);

enum { WIDTH = 16384, MOST = 64 };

static struct series file;
static char **late_words;
static float values[WIDTH];
static bool is_to_interrupt;

/* Older kernels give up on tmpfs for any signal, even one that restarts calls. */
int posix_fallocate(int descriptor, off_t offset, off_t length)
{
    if (is_to_interrupt) {
        is_to_interrupt = false;
        return EINTR;
    }
    return fallocate(descriptor, 0, offset, length) ? errno : 0;
}

static void put_records(int mode, int deflate, int records)
{
    file = series_create("a.nc", mode, (struct layout){WIDTH, .deflate = deflate});
    for (int record = 0; record < records; record++)
        OK(series_put(file, record));
}

static void put_and_sync(size_t chunk_records, int records)
{
    file = series_create("a.nc", GDS, (struct layout){WIDTH, chunk_records, .deflate = 1});
    for (int record = 0; record < records; record++) {
        OK(series_put(file, record));
        OK(nc_sync(file.ncid));
    }
}

static void rewrite(int times)
{
    for (int i = 0; i < times; i++) {
        OK(series_put(file, 0));
        OK(nc_sync(file.ncid));
    }
}

static int define(const char *name, nc_type type, size_t length)
{
    int dimid, varid;
    OK(nc_def_dim(file.ncid, text("%s_length", name), length, &dimid));
    OK(nc_def_var(file.ncid, name, type, 1, &dimid, &varid));
    return varid;
}

static void put_classic(int mode, int records)
{
    OK(nc_create("a.nc", mode, &file.ncid));
    int varid = define("ta", NC_FLOAT, (size_t)records * WIDTH);
    OK(nc_enddef(file.ncid));
    for (size_t record = 0; record < (size_t)records; record++)
        OK(nc_put_vara_float(file.ncid, varid, SIZES(record * WIDTH), SIZES(WIDTH), values));
}

static void put_compact(int length)
{
    OK(nc_create("a.nc", GDS, &file.ncid));
    int varid = define("ta", NC_FLOAT, length);
    OK(nc_def_var_chunking(file.ncid, varid, NC_COMPACT, NULL));
    OK(nc_put_var_float(file.ncid, varid, values));
}

static void put_strings(int count)
{
    OK(nc_create("a.nc", NC_NETCDF4, &file.ncid));
    int varid = define("names", NC_STRING, count);
    for (size_t i = 0; i < (size_t)count; i++)
        OK(nc_put_var1_string(file.ncid, varid, &i, (const char *[]){"name"}));
}

static void put_variables(int count)
{
    OK(nc_create("a.nc", NC_CLOBBER, &file.ncid));
    for (int i = 1; i <= count; i++)
        define(text("v%d", i), NC_FLOAT, i);
    OK(nc_enddef(file.ncid));
    for (int varid = 0; varid < count; varid++)
        OK(nc_put_var_float(file.ncid, varid, values));
}

static void get_records(int records)
{
    for (int record = 0; record < records; record++)
        CHECK(series_has(file, record));
}

static void open_file(void)
{
    file = (struct series){.width = WIDTH};
    OK(nc_open("a.nc", NC_HDF5GDS, &file.ncid));
}

static void reopen(int times)
{
    for (int i = 0; i < times; i++) {
        open_file();
        get_records(1);
        OK(nc_close(file.ncid));
    }
}

static void get_columns(int columns)
{
    for (size_t x = 0; x < (size_t)columns; x++)
        for (size_t record = 0; record < MOST; record++)
            OK(nc_get_var1_float(file.ncid, file.varid, SIZES(record, x), values));
}

static void *get_often(void *unused)
{
    for (int i = 0; i < 50; i++)
        get_records(1);
    return unused;
}

static void get_on_threads(int count)
{
    pthread_t threads[MOST];
    for (int i = 0; i < count; i++)
        CHECK_EQ(pthread_create(&threads[i], NULL, get_often, NULL), 0);
    for (int i = 0; i < count; i++)
        CHECK_EQ(pthread_join(threads[i], NULL), 0);
}

static void fail_a_create(void)
{
    setenv("NCGDS_THREADS", "many", 1);
    CHECK_EQ(nc_create("b.nc", GDS, &(int){0}), NC_EINVAL);
}

static void open_without_stderr(void)
{
    int saved = dup(STDERR_FILENO);
    close(STDERR_FILENO);
    int status = nc_open("missing.nc", NC_NOWRITE, &(int){0});
    CHECK_EQ(dup2(saved, STDERR_FILENO), STDERR_FILENO);
    CHECK_EQ(status, ENOENT);
}

static void close_others(void)
{
    for (int descriptor = STDERR_FILENO + 1; descriptor < 200; descriptor++)
        close(descriptor);
}

static void check_only_stderr(void)
{
    struct stat own, other;
    CHECK_EQ(fstat(STDERR_FILENO, &own), 0);
    for (int descriptor = STDERR_FILENO + 1; descriptor < 200; descriptor++)
        CHECK(fstat(descriptor, &other) != 0 || other.st_dev != own.st_dev ||
              other.st_ino != own.st_ino);
}

static void end_by(const char *how)
{
    CHECK(!is_to_interrupt);
    if (strcmp(how, "_exit") == 0)
        _exit(0);
    if (strcmp(how, "quick_exit") == 0)
        quick_exit(0);
    if (strcmp(how, "exec") == 0)
        execlp("true", "true", NULL);
    if (strcmp(how, "abort") == 0)
        abort();
    raise(strcmp(how, "crash") == 0 ? SIGSEGV : strcmp(how, "term") == 0 ? SIGTERM : SIGKILL);
    FAIL("%s did not end the process", how);
}

static void pause_until_stdin_ends(void)
{
    puts("paused");
    fflush(stdout);
    while (getchar() != EOF)
        continue;
}

static void perform(char **words);

/* Returns the place of the "join". */
static char **in_children(char **words, int count, void (*end)(int))
{
    for (int i = 0; i < count; i++) {
        pid_t child = fork();
        if (child == 0) {
            perform(words);
            end(0);
        }
        int status = wait_for(child);
        CHECK(status != 1);
    }
    while (strcmp(*words, "join") != 0)
        words++;
    return words;
}

static void perform_late_words(void)
{
    if (late_words)
        perform(late_words);
}

/* Whether `word` is `name`, or `name` with a number. */
static bool is(const char *word, const char *name)
{
    return strcspn(word, "=") == strlen(name) && strncmp(word, name, strlen(name)) == 0;
}

static void perform(char **words)
{
    for (; *words && !is(*words, "join"); words++) {
        const char *word = *words, *equals = strchr(word, '=');
        int n = equals ? atoi(equals + 1) : 0;
        if (is(word, "deflated") || is(word, "raw"))
            put_records(GDS, is(word, "deflated"), n);
        else if (is(word, "unflagged"))
            put_records(NC_NETCDF4, 1, n);
        else if (is(word, "classic"))
            put_classic(NC_CLOBBER, n);
        else if (is(word, "shared") || is(word, "diskless"))
            put_classic(is(word, "shared") ? NC_SHARE : NC_DISKLESS, n);
        else if (is(word, "compact"))
            put_compact(n);
        else if (is(word, "strings"))
            put_strings(n);
        else if (is(word, "variables"))
            put_variables(n);
        else if (is(word, "open"))
            open_file();
        else if (is(word, "tall") || is(word, "flat"))
            put_and_sync(is(word, "tall") ? n : 1, n);
        else if (is(word, "rewrite"))
            rewrite(n);
        else if (is(word, "sync"))
            OK(nc_sync(file.ncid));
        else if (is(word, "ncsync"))
            OK(ncsync(file.ncid));
        else if (is(word, "reopen"))
            reopen(n);
        else if (is(word, "interrupt"))
            is_to_interrupt = true;
        else if (is(word, "end"))
            end_by(equals + 1);
        else if (is(word, "pause"))
            pause_until_stdin_ends();
        else if (is(word, "get"))
            get_records(n);
        else if (is(word, "get-all"))
            OK(nc_get_var_float(file.ncid, 0, values));
        else if (is(word, "columns"))
            get_columns(n);
        else if (is(word, "threads"))
            get_on_threads(n);
        else if (is(word, "close"))
            OK(nc_close(file.ncid));
        else if (is(word, "close-stderr"))
            fclose(stderr);
        else if (is(word, "traps"))
            feenableexcept(FE_INVALID | FE_OVERFLOW | FE_DIVBYZERO);
        else if (is(word, "redirect"))
            CHECK(freopen("a.txt", "w", stderr));
        else if (is(word, "hide-stderr"))
            open_without_stderr();
        else if (is(word, "close-others"))
            close_others();
        else if (is(word, "bad-setting"))
            fail_a_create();
        else if (is(word, "text-file"))
            CHECK(fopen("a.txt", "w"));
        else if (is(word, "only-stderr"))
            check_only_stderr();
        else if (is(word, "fork") || is(word, "fork-exit"))
            words = in_children(words + 1, n, is(word, "fork") ? _exit : exit);
        else if (is(word, "at-exit")) {
            late_words = words + 1;
            return;
        } else
            FAIL("there is no chore %s", word);
    }
}

int main(int argc, char **argv)
{
    CHECK(argc > 0);
    /* This starts HDF5, whose own exit handler must come after the late words. */
    OK(nc_initialize());
    atexit(perform_late_words);
    perform(argv + 1);
    return 0;
}
