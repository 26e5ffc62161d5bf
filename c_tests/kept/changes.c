/* The next open sees every change, and a kept file is in no writer's way. */
#include "kept.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

static void overwrite_and_restore_time(const char *path)
{
    struct stat before, after;
    CHECK_EQ(stat(path, &before), 0);
    copy_bytes("b.nc", path);
    CHECK_EQ(utimensat(AT_FDCWD, path, (struct timespec[]){before.st_atim, before.st_mtim}, 0), 0);
    CHECK(stat(path, &after) == 0 && after.st_size == before.st_size);
}

static void rename_over(const char *path)
{
    copy_bytes("b.nc", "new.tmp");
    CHECK_EQ(rename("new.tmp", path), 0);
}

static void clobber(const char *path)
{
    write_sample(path, 4);
}

/* Most file systems give the new file the inode of the old. */
static void delete_and_create(const char *path)
{
    CHECK_EQ(unlink(path), 0);
    write_sample(path, 5);
}

static void edit_with_hdf5(const char *path)
{
    hid_t file = H5Fopen(path, H5F_ACC_RDWR, H5P_DEFAULT);
    hid_t attribute = H5Aopen(file, "version", H5P_DEFAULT);
    H5_OK(H5Awrite(attribute, H5T_NATIVE_INT, &(int){6}));
    H5_OK(H5Aclose(attribute));
    H5_OK(H5Fclose(file));
}

static void truncate_with_hdf5(const char *path)
{
    H5_OK(H5Fclose(create_file(path)));
    copy_bytes("b.nc", path);
}

static void (*const WAYS[])(const char *path) = {
    edit_sample,       overwrite_and_restore_time, rename_over,        clobber,
    delete_and_create, edit_with_hdf5,             truncate_with_hdf5,
};
enum writer { THIS_PROCESS, THIS_PROCESS_WITHOUT_DRIVER, ANOTHER_PROCESS, WRITERS };
enum { CASES = LENGTH(WAYS) * WRITERS };
_Static_assert(2 * CASES <= NUMBERED_FILES, "each case has two files");

static const char *numbered(int number)
{
    return text("%d.nc", number);
}

STEP(change)
{
    WAYS[atoi(arg) % LENGTH(WAYS)](numbered(atoi(arg)));
}

static void change_by_its_writer(int number)
{
    enum writer writer = number / LENGTH(WAYS) % WRITERS;
    setenv("NCGDS_VFD", writer == THIS_PROCESS ? "gds" : "off", 1);
    if (writer == ANOTHER_PROCESS)
        WITHOUT_SHIM(change, text("%d", number));
    else
        change(text("%d", number));
    setenv("NCGDS_VFD", "gds", 1);
}

/* Half of the files are opened at once, and the others when the change is itself old. */
SCENARIO(the_next_open_sees_every_change)
{
    for (int number = 0; number < 2 * CASES; number++) {
        get_kept(numbered(number));
        change_by_its_writer(number);
        if (number < CASES)
            visit(numbered(number), ANEW);
    }
    let_files_settle();
    for (int number = CASES; number < 2 * CASES; number++)
        get_kept(numbered(number));
}

SCENARIO(an_old_file_that_takes_the_name_is_seen)
{
    get_kept("soft.nc");
    CHECK(unlink("soft.nc") == 0 && symlink("b.nc", "soft.nc") == 0);
    get_kept("soft.nc");
}

SCENARIO(a_change_while_the_file_is_open_is_seen)
{
    int ncid = open_file("a.nc", NC_NOWRITE);
    describe(ncid);
    overwrite_and_restore_time("a.nc");
    let_files_settle();
    /* This open shares what HDF5 had read before the change. */
    int second = open_file("a.nc", NC_NOWRITE);
    close_from(ncid, ANEW);
    close_from(second, ANEW);
    get_kept("a.nc");
}

/* A page that is dirty already can be written without a trace in the file's times. */
SCENARIO(values_that_change_through_a_mapping_are_seen)
{
    size_t size;
    free(read_file("a.nc", &size));
    int descriptor = open("a.nc", O_RDWR);
    char *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    char *values = memmem(bytes, size, (float[]){-2.5, -3.5, -4.5}, 3 * sizeof(float));
    CHECK(values);
    memcpy(values, &(float){11}, sizeof(float));
    let_files_settle();
    get_kept("a.nc");
    memcpy(values, &(float){12}, sizeof(float));
    visit("a.nc", EITHER);
}

static void change_target(float first)
{
    hid_t file = create_file("target.nc");
    add_dataset(file, "v", "contiguous", first);
    H5_OK(H5Fclose(file));
}

SCENARIO(a_file_that_names_another_is_not_kept)
{
    for (int round = 0; round < 2; round++) {
        visit_plain("linked.nc", ANEW);
        visit_plain("virtual.nc", ANEW);
        change_target(200 + round);
    }
    CHECK_EQ(unlink("target.nc"), 0);
    visit_plain("virtual.nc", ANEW);
    change_target(300);
    visit_plain("virtual.nc", ANEW);
    get_kept("a.nc");
}

SCENARIO(a_file_that_a_link_leads_to_stays_readable)
{
    visit_plain("target.nc", ANEW);
    int target = open_file("target.nc", NC_NOWRITE), linked = open_file("linked.nc", NC_NOWRITE);
    close_from(target, EITHER);
    SAY_STATUS(get_all(linked, "/v"));
    close_from(linked, ANEW);
}

static void try_to_open(const char *path)
{
    int ncid, status = nc_open(path, NC_NOWRITE, &ncid);
    say("an open of %s returns %d", path, status);
    if (status == NC_NOERR) {
        describe(ncid);
        close_from(ncid, EITHER);
    }
}

STEP(try_to_write)
{
    int ncid;
    SAY_STATUS(nc_open("a.nc", NC_WRITE, &ncid));
}

static void lock_both_ways(void)
{
    get_kept("a.nc");
    int descriptor = open("a.nc", O_RDONLY | O_CLOEXEC), ncid = open_file("a.nc", NC_NOWRITE);
    say("while it is open, a lock returns %d", flock(descriptor, LOCK_EX | LOCK_NB));
    close_from(ncid, EITHER);
    say("once it is closed, a lock returns %d", flock(descriptor, LOCK_EX | LOCK_NB));
    try_to_open("a.nc");
    close(descriptor);

    visit("a.nc", EITHER);
    OK(nc_open("a.nc", NC_NOWRITE, &ncid));
    WITHOUT_SHIM(try_to_write, "");
    close_from(ncid, KEPT);
    WITHOUT_SHIM(try_to_write, "");
}

SCENARIO(locks_are_as_under_stock)
{
    lock_both_ways();
}

SCENARIO(no_lock_is_taken_where_hdf5_takes_none)
{
    setenv("HDF5_USE_FILE_LOCKING", "FALSE", 1);
    lock_both_ways();
}

/* Without locks, nothing on disk shows these writers. */
SCENARIO(a_writer_in_this_process_shares_what_it_has_not_saved)
{
    setenv("HDF5_USE_FILE_LOCKING", "FALSE", 1);
    visit_plain("plain.nc", ANEW);
    visit_plain("plain.nc", KEPT);
    hid_t file = H5Fopen("plain.nc", H5F_ACC_RDWR, H5P_DEFAULT);
    hid_t dataset = H5Dopen2(file, "v", H5P_DEFAULT);
    write_dataset(dataset, 200);
    visit_plain("plain.nc", ANEW);
    H5_OK(H5Dclose(dataset));
    H5_OK(H5Fclose(file));

    get_kept("a.nc");
    int writer = open_file("a.nc", NC_WRITE), reader;
    OK(put(writer, "/g/u", 0, WIDTH, 20));
    OK(nc_open("a.nc", NC_NOWRITE, &reader));
    SAY_STATUS(get_all(reader, "/g/u"));
    close_from(reader, ANEW);
    close_from(writer, ANEW);
}

SCENARIO(a_file_that_is_gone_or_forbidden_does_not_open)
{
    enum { NOBODY = 65534 };
    get_kept("b.nc");
    CHECK_EQ(unlink("b.nc"), 0);
    try_to_open("b.nc");
    get_kept("a.nc");
    bool is_root = geteuid() == 0;
    CHECK_EQ(is_root ? seteuid(NOBODY) : chmod("a.nc", 0), 0);
    int ncid, status = nc_open("a.nc", NC_NOWRITE, &ncid);
    CHECK(!is_root || seteuid(0) == 0);
    say("without the right to read, an open returns %d", status);
}

SCENARIO(a_kept_file_holds_no_descriptor)
{
    visit("a.nc", ANEW);
    size_t before = open_descriptors();
    struct rlimit few = {before + 8, before + 8};
    CHECK_EQ(setrlimit(RLIMIT_NOFILE, &few), 0);
    for (int number = 0; number < 16; number++)
        get_kept(numbered(number));
    CHECK_EQ(open_descriptors(), before);

    int first = dup(0), last = first, ncid;
    for (int next; (next = dup(0)) >= 0;)
        last = next;
    int status = nc_open("a.nc", NC_NOWRITE, &ncid);
    while (last >= first)
        close(last--);
    say("with no descriptor to spare, an open returns %d", status);
}
