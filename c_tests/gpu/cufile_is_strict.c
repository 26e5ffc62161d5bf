/* The simulated cuFile has the traps that the real one has with DMA, at any page size. */
#include "cuda_support.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/auxv.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { INVALID_VALUE = 5022, ON_DEVICE = 'd' };

static ssize_t (*cufile_write)(void *, CUdeviceptr, size_t, off_t, off_t);
static ssize_t (*cufile_read)(void *, CUdeviceptr, size_t, off_t, off_t);
static long (*register_buffer)(CUdeviceptr, size_t, int);
static void *handle;
static CUdeviceptr memory;
static off_t page;
static int fd;

/* Registers a file of this many pages of zeros, and fills `memory` with ON_DEVICE. */
static void start(int pages)
{
    void *cufile = dlopen("libcufile.so.0", RTLD_NOW);
    long (*register_file)(void **, int *) = dlsym(cufile, "cuFileHandleRegister");
    cufile_write = dlsym(cufile, "cuFileWrite");
    cufile_read = dlsym(cufile, "cuFileRead");
    register_buffer = dlsym(cufile, "cuFileBufRegister");
    page = sysconf(_SC_PAGESIZE);
    use_device(0);
    CU(cuMemAlloc(&memory, MIB));
    CU(cuMemsetD8(memory, ON_DEVICE, MIB));
    CU(cuCtxSynchronize());
    fd = open("file", O_RDWR | O_CREAT, 0644);
    CHECK_EQ(ftruncate(fd, pages * page), 0);
    CHECK_EQ(register_file(&handle, (int[6]){1, 0, fd}), 0);
}

static void write_from_device(off_t size, off_t offset)
{
    CHECK_EQ(cufile_write(handle, memory, size, offset, 0), size);
}

static off_t file_size(void)
{
    struct stat about;
    CHECK_EQ(fstat(fd, &about), 0);
    return about.st_size;
}

static char byte_at(off_t offset)
{
    char byte;
    CHECK_EQ(pread(fd, &byte, 1, offset), 1);
    return byte;
}

TEST(the_program_sees_the_chosen_page_size)
{
    const char *chosen = getenv("SIMGPU_PAGE");
    CHECK_EQ(sysconf(_SC_PAGESIZE), chosen ? atol(chosen) : (long)getauxval(AT_PAGESZ));
    CHECK_EQ(getpagesize(), sysconf(_SC_PAGESIZE));
}

TEST(a_partial_write_alone_keeps_the_rest_of_its_pages)
{
    start(4);
    CHECK_EQ(pwrite(fd, "a", 1, 99), 1);
    CHECK_EQ(pwrite(fd, "b", 1, 2 * page + 100), 1);
    write_from_device(2 * page, 100);
    CHECK(byte_at(99) == 'a' && byte_at(2 * page + 100) == 'b');
    CHECK(byte_at(100) == ON_DEVICE && byte_at(2 * page + 99) == ON_DEVICE);
    CHECK_EQ(file_size(), 4 * page);
}

/* Stands for another thread, at the worst moment: when cuFile has read its pages and is about to
 * write, this puts a byte at `rival`. */
static off_t rival = -1;

ssize_t pwrite64(int to, const void *bytes, size_t size, off_t offset)
{
    if (rival >= 0)
        CHECK_EQ(syscall(SYS_pwrite64, fd, "r", 1, rival), 1);
    return ((__typeof__(pwrite64) *)dlsym(RTLD_NEXT, "pwrite64"))(to, bytes, size, offset);
}

TEST(a_partial_write_undoes_another_write_to_its_page)
{
    start(2);
    rival = page - 1;
    write_from_device(100, 0);
    CHECK_EQ(byte_at(rival), 0);
    rival = page;
    write_from_device(100, 0);
    CHECK_EQ(byte_at(rival), 'r');
}

TEST(a_partial_write_at_the_end_cuts_off_what_was_added_meanwhile)
{
    start(1);
    rival = 10 * page;
    write_from_device(100, page);
    CHECK_EQ(file_size(), page + 100);
}

TEST(a_write_of_whole_pages_cuts_off_nothing)
{
    start(1);
    rival = 10 * page;
    write_from_device(page, page);
    CHECK_EQ(file_size(), rival + 1);
}

TEST(compatibility_mode_writes_only_what_it_is_given)
{
    setenv("SIMGPU_CUFILE", "compatibility", 1);
    start(0);
    rival = page - 1;
    write_from_device(100, 0);
    CHECK_EQ(byte_at(rival), 'r');
}

TEST(partial_and_extending_writes_are_counted)
{
    start(2);
    write_from_device(2 * page, 0);
    CHECK_EQ(counted(SIMGPU_CUFILE_PARTIAL_WRITES) + counted(SIMGPU_CUFILE_EXTENDING_WRITES), 0);
    write_from_device(page / 2, 0);
    write_from_device(page, page / 2);
    CHECK_EQ(counted(SIMGPU_CUFILE_EXTENDING_WRITES), 0);
    write_from_device(2 * page, page);
    CHECK_EQ(counted(SIMGPU_CUFILE_EXTENDING_WRITES), 1);
    CHECK_EQ(counted(SIMGPU_CUFILE_PARTIAL_WRITES), 2);
}

TEST(only_a_registered_buffer_may_have_an_offset)
{
    start(1);
    CHECK_EQ(cufile_write(handle, memory, page, 0, page), -INVALID_VALUE);
    CHECK_EQ(cufile_read(handle, memory, page, 0, page), -INVALID_VALUE);
    CHECK_EQ(register_buffer(memory, MIB, 0), 0);
    CHECK_EQ(cufile_write(handle, memory, page, 0, page), page);
    CHECK_EQ(counted(SIMGPU_CUFILE_BYTES_UNREGISTERED), 0);
    /* A registered buffer is known by its base alone. */
    CHECK_EQ(cufile_write(handle, memory + page, page, 0, 0), page);
    CHECK_EQ(counted(SIMGPU_CUFILE_BYTES_UNREGISTERED), page);
}

static void *write_a_page(void *unused)
{
    use_device(0);
    write_from_device(page, 0);
    return unused;
}

TEST(a_held_write_waits_and_reads_its_buffer_afterwards)
{
    pthread_t writer;
    kill_if_hung();
    start(1);
    simgpu()->set("HOLD", "1");
    CHECK_EQ(pthread_create(&writer, NULL, write_a_page, NULL), 0);
    while (counted(SIMGPU_CUFILE_WRITES_HELD) != 1)
        usleep(100);
    CHECK_EQ(byte_at(0), 0);
    CU(cuMemsetD8(memory, 'x', 1));
    CU(cuCtxSynchronize());
    simgpu()->set("HOLD", NULL);
    CHECK_EQ(pthread_join(writer, NULL), 0);
    CHECK_EQ(byte_at(0), 'x');
    CHECK_EQ(counted(SIMGPU_CUFILE_WRITES_HELD), 0);
}

static void *write_header(void *unused)
{
    while (pwrite(fd, "header", 6, 0) == 6)
        continue;
    return unused;
}

TEST(direct_and_buffered_writes_may_not_share_a_page)
{
    int child = fork();
    if (child == 0) {
        pthread_t other;
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        alarm(20);
        start(1);
        CHECK_EQ(pthread_create(&other, NULL, write_header, NULL), 0);
        for (;;)
            write_from_device(100, page - 100);
    }
    CHECK_EQ(wait_for(child), 128 + SIGABRT);
}
