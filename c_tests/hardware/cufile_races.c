/* cufile_races [ROUNDS]: shows whether cuFile itself loses data when two writers use it at once on
 * bytes that do not overlap. It uses no ncgds, works in the current folder, and prints a Markdown
 * table.
 *
 * With DMA, cuFile writes part of a page by reading, patching and rewriting the whole page, with no
 * lock. If that read meets the end of the file, it then truncates the file to the end of its own
 * write. ncgds therefore gives it only whole pages of a file that is long enough already.
 *
 * Losses with partial pages are a finding. The exit status is 1 if whole pages were lost or a call
 * failed, and 77 if there is no GPU or no cuFile. */
#include <cuda_driver.h>

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { WRITERS = 2, FILE_PAGES = 4, SKIPPED = 77 };
static const char path[] = "cufile_races.bin";

#define QUIT(status, format, ...)                                                                  \
    (fprintf(stderr, "cufile_races: " format "\n", ##__VA_ARGS__), _exit(status))
#define MUST(condition) ((condition) ? (void)0 : QUIT(1, "%s failed (errno: %m)", #condition))

/* Positions are in halves of a page. */
static const struct pattern {
    const char *name;
    bool extended_first, must_hold;
    struct {
        size_t start, end;
    } writes[WRITERS];
} patterns[] = {
    {"Parts of one page", true, false, {{0, 3}, {3, 8}}},
    {"Part of a page at the end of the file, and whole pages past it", false, false,
     {{0, 1}, {2, 8}}},
    {"Whole pages, in a file extended first", true, true, {{0, 4}, {4, 8}}},
};

/* One row of the table. It lies in memory that the writers share. */
struct trial {
    const struct pattern *pattern;
    int rounds;
    pthread_barrier_t barrier;
    /* Rounds after which the file was too short, or else held a wrong byte. */
    int truncated, overwritten;
};

static size_t half_page;

typedef struct {
    int code, cuda;
} cufile_status;

struct cufile_description {
    int type;
    union {
        int fd;
        void *other;
    };
    const void *operations;
};

static struct {
    cufile_status (*open)(void);
    cufile_status (*register_file)(void **handle, struct cufile_description *description);
    void (*deregister_file)(void *handle);
    cufile_status (*register_buffer)(CUdeviceptr base, size_t size, int flags);
    cufile_status (*deregister_buffer)(CUdeviceptr base);
    ssize_t (*write)(void *handle, CUdeviceptr base, size_t size, off_t offset, off_t inside);
} cufile;

static void load_cufile(void)
{
    if (close(open("/proc/modules", O_RDONLY)) != 0)
        QUIT(SKIPPED, "cuFile cannot start without /proc/modules");
    setenv("CUFILE_LOGFILE_PATH", "/dev/null", 0);
    void *library = dlopen("libcufile.so.0", RTLD_LAZY);
    if (!library)
        QUIT(SKIPPED, "%s", dlerror());
    MUST(cufile.open = dlsym(library, "cuFileDriverOpen"));
    MUST(cufile.register_file = dlsym(library, "cuFileHandleRegister"));
    MUST(cufile.deregister_file = dlsym(library, "cuFileHandleDeregister"));
    MUST(cufile.register_buffer = dlsym(library, "cuFileBufRegister"));
    MUST(cufile.deregister_buffer = dlsym(library, "cuFileBufDeregister"));
    MUST(cufile.write = dlsym(library, "cuFileWrite"));
    int code = cufile.open().code;
    if (code != 0)
        QUIT(SKIPPED, "cuFileDriverOpen failed with %d", code);
}

/* What the writers of one process share. */
static struct {
    struct trial *trial;
    CUcontext context;
    int fd;
    void *handle;
} process;

static int open_direct(void)
{
    int fd = open(path, O_RDWR | O_DIRECT);
    if (fd < 0 && errno == EINVAL)
        fd = open(path, O_RDWR);
    MUST(fd >= 0);
    return fd;
}

static void start_process(struct trial *trial)
{
    CUdevice device;
    if (cuInit(0) != CUDA_SUCCESS || cuDeviceGet(&device, 0) != CUDA_SUCCESS)
        QUIT(SKIPPED, "there is no GPU");
    MUST(cuDevicePrimaryCtxRetain(&process.context, device) == CUDA_SUCCESS);
    MUST(cuCtxSetCurrent(process.context) == CUDA_SUCCESS);
    load_cufile();
    process.trial = trial;
    process.fd = open_direct();
    struct cufile_description description = {.type = 1, .fd = process.fd};
    int code = cufile.register_file(&process.handle, &description).code;
    if (code != 0)
        QUIT(SKIPPED, "cuFileHandleRegister failed with %d", code);
}

static unsigned char byte_of(size_t writer)
{
    return (unsigned char)('a' + writer);
}

static void reset_file(int fd, const struct pattern *pattern, unsigned char *bytes, size_t size)
{
    memset(bytes, 0, size);
    if (pattern->extended_first)
        MUST(pwrite(fd, bytes, size, 0) == (ssize_t)size);
    else
        MUST(ftruncate(fd, 0) == 0);
}

static void judge_file(int fd, struct trial *trial, unsigned char *bytes, size_t size)
{
    ssize_t length = pread(fd, bytes, size, 0);
    MUST(length >= 0);
    if ((size_t)length < size) {
        trial->truncated++;
        return;
    }
    bool intact = true;
    for (size_t writer = 0; writer < WRITERS; writer++) {
        size_t end = trial->pattern->writes[writer].end * half_page;
        for (size_t at = trial->pattern->writes[writer].start * half_page; at < end; at++)
            intact &= bytes[at] == byte_of(writer);
    }
    trial->overwritten += !intact;
}

/* The first writer also prepares and judges the file, while the other waits. It does so with
 * direct I/O, so that the page cache has no part in the outcome. */
static void *write_rounds(void *number)
{
    size_t writer = (size_t)number, file_size = FILE_PAGES * 2 * half_page;
    struct trial *trial = process.trial;
    size_t start = trial->pattern->writes[writer].start * half_page;
    size_t size = trial->pattern->writes[writer].end * half_page - start;

    CUdeviceptr buffer;
    size_t buffer_size = file_size > 1 << 20 ? file_size : 1 << 20;
    MUST(cuCtxSetCurrent(process.context) == CUDA_SUCCESS);
    MUST(cuMemAlloc(&buffer, buffer_size) == CUDA_SUCCESS);
    MUST(cuMemsetD8(buffer, byte_of(writer), buffer_size) == CUDA_SUCCESS);
    MUST(cuCtxSynchronize() == CUDA_SUCCESS);
    bool registered = cufile.register_buffer(buffer, buffer_size, 0).code == 0;
    unsigned char *bytes = aligned_alloc(2 * half_page, file_size);
    MUST(bytes);
    int fd = open_direct();

    for (int round = 0; round < trial->rounds; round++) {
        if (writer == 0)
            reset_file(fd, trial->pattern, bytes, file_size);
        pthread_barrier_wait(&trial->barrier);
        /* The race's window is a disk's latency, so each writer in turn starts a little late. */
        if ((size_t)round % WRITERS == writer && round % 16 >= WRITERS)
            usleep((unsigned)(round % 16) * 20);
        ssize_t written = cufile.write(process.handle, buffer, size, (off_t)start, 0);
        if (written != (ssize_t)size)
            QUIT(1, "cuFileWrite of %zu bytes at %zu gave %zd", size, start, written);
        pthread_barrier_wait(&trial->barrier);
        if (writer == 0)
            judge_file(fd, trial, bytes, file_size);
    }
    close(fd);
    free(bytes);
    if (registered)
        cufile.deregister_buffer(buffer);
    return NULL;
}

/* Starts a process with `count` writers, from number `first`. CUDA does not survive a fork, so the
 * parent never uses it. */
static void start_writers(struct trial *trial, size_t first, size_t count)
{
    pid_t pid = fork();
    MUST(pid >= 0);
    if (pid > 0)
        return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    start_process(trial);
    pthread_t threads[WRITERS];
    for (size_t i = 0; i < count; i++)
        MUST(pthread_create(&threads[i], NULL, write_rounds, (void *)(first + i)) == 0);
    for (size_t i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    cufile.deregister_file(process.handle);
    _exit(0);
}

/* Ends the program if a writer fails. The other, which would wait for ever, dies with it. */
static struct trial run_trial(const struct pattern *pattern, size_t processes, int rounds)
{
    struct trial *trial =
        mmap(NULL, sizeof *trial, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    MUST(trial != MAP_FAILED);
    *trial = (struct trial){.pattern = pattern, .rounds = rounds};
    pthread_barrierattr_t shared;
    pthread_barrierattr_init(&shared);
    pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    MUST(pthread_barrier_init(&trial->barrier, &shared, WRITERS) == 0);
    MUST(close(open(path, O_WRONLY | O_CREAT | O_EXCL, 0644)) == 0);

    for (size_t i = 0; i < processes; i++)
        start_writers(trial, i, WRITERS / processes);
    int status = 0;
    for (size_t i = 0; i < processes && status == 0; i++)
        MUST(wait(&status) > 0);
    unlink(path);
    if (WIFSIGNALED(status))
        QUIT(1, "a writer died: %s", strsignal(WTERMSIG(status)));
    if (status != 0)
        exit(WEXITSTATUS(status));
    struct trial outcome = *trial;
    munmap(trial, sizeof *trial);
    return outcome;
}

int main(int argc, char **argv)
{
    int rounds = argc > 1 ? atoi(argv[1]) : 1000;
    if (argc > 2 || rounds < 1)
        QUIT(2, "usage: cufile_races [ROUNDS]");
    half_page = (size_t)sysconf(_SC_PAGESIZE) / 2;
    /* The simulated GPU would otherwise abort at the very collision that is to be shown. */
    setenv("SIMGPU_SHARE_PAGES", "1", 1);

    bool held = true;
    for (size_t i = 0; i < sizeof patterns / sizeof *patterns; i++) {
        for (size_t processes = 1; processes <= WRITERS; processes++) {
            struct trial trial = run_trial(&patterns[i], processes, rounds);
            if (i == 0 && processes == 1)
                puts("| Two writes at once | By | Rounds | Overwritten | Truncated |\n"
                     "|---|---|--:|--:|--:|");
            printf("| %s | %s | %d | %d | %d |\n", patterns[i].name,
                   processes == 1 ? "Threads" : "Processes", rounds, trial.overwritten,
                   trial.truncated);
            fflush(stdout);
            held &= !patterns[i].must_hold || trial.overwritten + trial.truncated == 0;
        }
    }
    if (!held)
        QUIT(1, "whole pages were lost; set NCGDS_CUFILE=off on this file system");
    return 0;
}
