/* NVIDIA's cuFile has none of the simulator's counters. In compatibility mode it passes each write
 * on to pwrite, so we watch that, and tell its calls from ours by where they come from. */
#include "field.h"

#include <stdatomic.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static atomic_size_t by_cufile, by_others, partial;

ssize_t pwrite64(int fd, const void *bytes, size_t size, off64_t at)
{
    Dl_info caller;
    size_t page = sysconf(_SC_PAGESIZE);
    if (dladdr(__builtin_return_address(0), &caller) && strstr(caller.dli_fname, "libcufile")) {
        by_cufile += size;
        partial += size % page != 0 || at % page != 0;
    } else {
        by_others += size;
    }
    return syscall(SYS_pwrite64, fd, bytes, size, at);
}

ssize_t pwrite(int, const void *, size_t, off_t) __attribute__((alias("pwrite64")));

static void is_written_in_whole_pages(struct field field)
{
    struct stat file;
    use_device(0);
    field_write("a.nc", field, field_on_device(field));
    CHECK_EQ(stat("a.nc", &file), 0);
    printf("%zu bytes by cuFile, and %zu by others\n", (size_t)by_cufile, (size_t)by_others);
    CHECK_EQ(partial, 0);
    /* The others' bytes include all the metadata. */
    CHECK(by_cufile > (size_t)file.st_size / 50 * 49);
    CHECK(by_others < (size_t)file.st_size / 50);
    CHECK_ROUTE("a.nc", field, "written", "cufile");
    field_check_with_stock("a.nc", field);
}

TEST(odd_chunks)
{
    is_written_in_whole_pages(
        (struct field){.records = 2, .rows = 1001, .columns = 1003, .chunks = {1, 143, 131}});
}

TEST(compressed_chunks)
{
    is_written_in_whole_pages((struct field){.records = 1, .rows = 3000, .columns = 2500,
                                             .chunks = {1, 500, 500}, .compressed = true});
}
