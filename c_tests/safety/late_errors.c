/* NFS accepts a write, and reports that the quota refused it at the next close(2) of the descriptor
 * or of a duplicate. That fails nc_sync or nc_close, and the last sync stays readable. */
#include "support.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { RECORDS = 7, MAX_SIZE = 1 << 20, MAX_RUNS = 100 };

/* The server. A close sends it the file if that has changed, and the Nth such close is refused. */
static struct {
    ino_t inode;
    int closes_left;
    ssize_t size;
    char bytes[MAX_SIZE];
} server;

static bool server_refuses(void)
{
    static char bytes[MAX_SIZE];
    int file = open("a.nc", O_RDWR);
    ssize_t size = read(file, bytes, sizeof bytes);
    bool changed = size != server.size || memcmp(bytes, server.bytes, size) != 0;
    bool refused = changed && --server.closes_left == 0;
    /* Bytes that it had room for are replaced, but the file does not grow. */
    if (refused && size > server.size)
        CHECK_EQ(ftruncate(file, server.size), 0);
    server.size = pread(file, server.bytes, sizeof server.bytes, 0);
    syscall(SYS_close, file);
    return refused;
}

/* Replaces libc's, for every library in the process. */
int close(int fd)
{
    struct stat file;
    bool refused = server.closes_left > 0 && fstat(fd, &file) == 0 && file.st_ino == server.inode &&
                   server_refuses();
    int result = syscall(SYS_close, fd);
    if (!refused)
        return result;
    errno = EDQUOT;
    return -1;
}

static long file_system = NFS_SUPER_MAGIC;

int fstatfs(int fd, struct statfs *about)
{
    int result = syscall(SYS_fstatfs, fd, about);
    about->f_type = file_system;
    return result;
}

static void refuse_close(int n)
{
    struct stat file;
    CHECK_EQ(stat("a.nc", &file), 0);
    server.inode = file.st_ino;
    server_refuses();
    server.closes_left = n;
}

struct outcome {
    int synced, error;
    bool refused;
};

static void write_records(struct outcome *outcome, struct layout layout, int n)
{
    struct series series = series_create("a.nc", GDS, layout);
    OK(series_put(series, 0));
    OK(nc_sync(series.ncid));
    outcome->synced = 1;
    refuse_close(n);
    for (int record = 1; record < RECORDS && !outcome->error; record++) {
        outcome->error = series_put(series, record);
        bool syncs = record % 2 == 1 && file_system != EXT4_SUPER_MAGIC;
        if (!outcome->error && syncs && !(outcome->error = nc_sync(series.ncid)))
            outcome->synced = record + 1;
    }
    int status = nc_close(series.ncid);
    CHECK(!outcome->error || status == NC_EHDFERR);
    outcome->error = status;
    outcome->refused = server.closes_left == 0;
}

static void refuse_each_close_in_turn(struct layout layout)
{
    struct outcome *outcome =
        mmap(NULL, sizeof *outcome, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(outcome != MAP_FAILED);
    for (int n = 1;; n++) {
        CHECK(n < MAX_RUNS);
        *outcome = (struct outcome){0};
        unlink("report.jsonl");
        capture_stderr();
        pid_t pid = fork();
        if (pid == 0) {
            write_records(outcome, layout, n);
            exit(0);
        }
        CHECK_EQ(wait_for(pid), 0);
        const char *said = captured_stderr();
        if (!outcome->refused) {
            CHECK(n > 1);
            break;
        }
        if (outcome->error != NC_EHDFERR || !strstr(said, strerror(EDQUOT)))
            FAIL("close %d was refused, but the status is %d, with: %s", n, outcome->error, said);
        if (!stock_reads_first_records("a.nc", outcome->synced))
            FAIL("close %d was refused, and cost some of %d synced records", n, outcome->synced);
    }
    OK(outcome->error);
    CHECK(stock_reads_series("a.nc", RECORDS));
    CHECK_EQ(report_pipeline("a.nc", "/ta", "written"), RECORDS * layout.width * sizeof(float));
}

TEST(a_late_error_keeps_the_last_sync_of_appended_chunks)
{
    refuse_each_close_in_turn((struct layout){.width = 3000});
}

TEST(a_late_error_keeps_the_last_sync_of_rewritten_compressed_chunks)
{
    refuse_each_close_in_turn((struct layout){3000, 4, 1000, .deflate = 1});
}

TEST(a_file_system_that_we_do_not_know_is_asked_at_each_sync)
{
    file_system = 0x12345678;
    refuse_each_close_in_turn((struct layout){.width = 3000});
}

TEST(a_local_file_system_is_asked_at_the_close)
{
    file_system = EXT4_SUPER_MAGIC;
    refuse_each_close_in_turn((struct layout){3000, 4, 1000, .deflate = 1});
}

TEST(a_sync_on_a_local_file_system_keeps_the_programs_locks)
{
    file_system = EXT4_SUPER_MAGIC;
    struct series series = series_create("a.nc", GDS, (struct layout){.width = 3000});
    int file = open("a.nc", O_RDWR);
    CHECK_EQ(lockf(file, F_LOCK, 0), 0);
    OK(series_put(series, 0));
    OK(nc_sync(series.ncid));
    /* A lock of the open file conflicts with one of the process. */
    struct flock lock = {.l_type = F_WRLCK};
    CHECK_EQ(fcntl(file, F_OFD_GETLK, &lock), 0);
    CHECK_EQ(lock.l_type, F_WRLCK);
    OK(nc_close(series.ncid));
    CHECK(report_pipeline("a.nc", "/ta", "written") > 0);
}
