/* NFS accepts a write, and reports that the quota refused it at the next close(2) of the descriptor
 * or of a duplicate, or at the next fdatasync(2). That fails nc_sync or nc_close, and the last sync
 * stays readable. Asking for such errors costs the program none of its POSIX locks. */
#include "support.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { RECORDS = 7, MAX_SIZE = 1 << 20, MAX_RUNS = 100 };

/* The server. A close or a sync sends it the file if that has changed, and the Nth such is refused. */
static struct {
    ino_t inode;
    int file; /* It stays open, since a close would drop the locks. */
    int closes_left;
    ssize_t size;
    char bytes[MAX_SIZE];
} server;

static bool server_refuses(void)
{
    static char bytes[MAX_SIZE];
    ssize_t size = pread(server.file, bytes, sizeof bytes, 0);
    bool changed = size != server.size || memcmp(bytes, server.bytes, size) != 0;
    bool refused = changed && --server.closes_left == 0;
    /* Bytes that it had room for are replaced, but the file does not grow. */
    if (refused && size > server.size)
        CHECK_EQ(ftruncate(server.file, server.size), 0);
    server.size = pread(server.file, server.bytes, sizeof server.bytes, 0);
    return refused;
}

static int send_to_server_in(long system_call, int fd)
{
    struct stat file;
    bool refused = server.closes_left > 0 && fstat(fd, &file) == 0 && file.st_ino == server.inode &&
                   server_refuses();
    int result = syscall(system_call, fd);
    if (!refused)
        return result;
    errno = EDQUOT;
    return -1;
}

/* These replace libc's, for every library in the process. */

int close(int fd)
{
    return send_to_server_in(SYS_close, fd);
}

static int waits_for_the_disk;

int fdatasync(int fd)
{
    waits_for_the_disk++;
    return send_to_server_in(SYS_fdatasync, fd);
}

static enum { ALL_LOCKS, ONLY_POSIX_LOCKS, NO_LOCKS } system_has;

int fcntl(int fd, int command, ...)
{
    va_list rest;
    va_start(rest, command);
    void *argument = va_arg(rest, void *);
    va_end(rest);
    if ((command == F_OFD_GETLK && system_has != ALL_LOCKS) ||
        (command == F_GETLK && system_has == NO_LOCKS)) {
        errno = system_has == NO_LOCKS ? ENOSYS : EINVAL;
        return -1;
    }
    return syscall(SYS_fcntl, fd, command, argument);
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
    server.file = open("a.nc", O_RDWR);
    server_refuses();
    server.closes_left = n;
}

struct outcome {
    int synced, error;
    bool refused;
};

static bool program_locks;

/* A lock of the open file conflicts with one of the process. */
static bool is_locked(int file)
{
    struct flock lock = {.l_type = F_WRLCK};
    CHECK_EQ(syscall(SYS_fcntl, file, F_OFD_GETLK, &lock), 0);
    return lock.l_type != F_UNLCK;
}

static void write_records(struct outcome *outcome, struct layout layout, int n)
{
    struct series series = series_create("a.nc", GDS, layout);
    OK(series_put(series, 0));
    OK(nc_sync(series.ncid));
    outcome->synced = 1;
    refuse_close(n);
    if (program_locks)
        CHECK_EQ(lockf(server.file, F_LOCK, 0), 0);
    for (int record = 1; record < RECORDS && !outcome->error; record++) {
        outcome->error = series_put(series, record);
        bool syncs = record % 2 == 1 && file_system != EXT4_SUPER_MAGIC;
        if (!outcome->error && syncs && !(outcome->error = nc_sync(series.ncid)))
            outcome->synced = record + 1;
    }
    CHECK_EQ(is_locked(server.file), program_locks);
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

TEST(a_late_error_is_found_while_the_program_has_a_lock)
{
    program_locks = true;
    refuse_each_close_in_turn((struct layout){.width = 3000});
    refuse_each_close_in_turn((struct layout){3000, 4, 1000, .deflate = 1});
}

static const struct layout rewritten = {3000, 4, 1000, .deflate = 1};
static const struct flock whole_file = {.l_type = F_WRLCK};

static void keep_a_lock_through_syncs(struct layout layout, struct flock lock)
{
    unlink("report.jsonl");
    struct series series = series_create("a.nc", GDS, layout);
    int file = open("a.nc", O_RDWR);
    CHECK_EQ(fcntl(file, F_SETLK, &lock), 0);
    for (int record = 0; record < 2; record++) {
        OK(series_put(series, record));
        OK(nc_sync(series.ncid));
        CHECK(series_has(series, record));
        CHECK(is_locked(file));
    }
    OK(nc_close(series.ncid));
    close(file);
    CHECK(report_pipeline("a.nc", "/ta", "written") > 0);
}

TEST(a_sync_keeps_the_programs_locks)
{
    const struct flock far_byte = {.l_type = F_RDLCK, .l_start = 1L << 40, .l_len = 1};
    const long kinds[] = {EXT4_SUPER_MAGIC, NFS_SUPER_MAGIC, FUSE_SUPER_MAGIC, 0x12345678};
    for (size_t i = 0; i < LENGTH(kinds); i++) {
        file_system = kinds[i];
        keep_a_lock_through_syncs(rewritten, whole_file);
        keep_a_lock_through_syncs(rewritten, far_byte);
    }
}

TEST(a_sync_keeps_locks_that_it_cannot_see)
{
    system_has = ONLY_POSIX_LOCKS;
    keep_a_lock_through_syncs(rewritten, whole_file);
}

/* From a GPU, the first put opens a descriptor for cuFile. The records are not whole pages. */
TEST(the_locks_outlive_transfers_by_cufile)
{
    file_system = EXT4_SUPER_MAGIC;
    keep_a_lock_through_syncs((struct layout){.width = 300001}, whole_file);
    CHECK_EQ(report_bytes("a.nc", "/ta", "written", "cufile") > 0, on_device());
    CHECK_EQ(report_bytes("a.nc", "/ta", "read", "cufile") > 0, on_device());
}

TEST(the_locks_outlive_a_refusal_by_cufile)
{
    setenv("SIMGPU_FAIL", "cuFileHandleRegister:1+=5027", 1);
    keep_a_lock_through_syncs(rewritten, whole_file);
    CHECK_EQ(report_has_note("a.nc", "/ta", "cuFileHandleRegister"), on_device());
}

TEST(without_a_lock_a_sync_does_not_wait_for_the_disk)
{
    struct series series = series_create("a.nc", GDS, (struct layout){.width = 3000});
    for (int record = 0; record < 2; record++) {
        system_has = record ? NO_LOCKS : ALL_LOCKS;
        OK(series_put(series, record));
        OK(nc_sync(series.ncid));
    }
    OK(nc_close(series.ncid));
    CHECK_EQ(waits_for_the_disk, 0);
    CHECK(report_pipeline("a.nc", "/ta", "written") > 0);
}
