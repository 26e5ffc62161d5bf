/* The program uses HDF5's own API on a file that netCDF has open through us. It gets what it gets
 * under stock, with and without HDF5's file locks. */
#include "plain_hdf5.h"
#include "transcript.h"

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

static void with_and_without_locks(const char *step, const char *arg)
{
    unsetenv("HDF5_USE_FILE_LOCKING");
    same_as_stock(step, arg);
    setenv("HDF5_USE_FILE_LOCKING", "FALSE", 1);
    same_as_stock(step, arg);
}

/* "v" has SIZE values. The unlimited "series" has none yet. */
static int open_new_file(const char *storage, int mode)
{
    hid_t file = create_file("a.nc");
    add_dataset(file, "v", storage, 100);
    hid_t series = create_dataset(file, "series", create_space(0, H5S_UNLIMITED),
                                  stored_as("compressed"));
    H5_OK(H5Dclose(series));
    H5_OK(H5Fclose(file));
    H5_OK(H5Eset_auto2(H5E_DEFAULT, NULL, NULL));
    return open_file("a.nc", mode);
}

static void say_dataset(hid_t file, const char *name)
{
    float values[4 * SIZE];
    hid_t dataset = H5Dopen2(file, name, H5P_DEFAULT), space = H5Dget_space(dataset);
    H5_OK(H5Dread(dataset, H5T_NATIVE_FLOAT, H5S_ALL, H5S_ALL, H5P_DEFAULT, values));
    say_values(text("HDF5 reads %s", name), values, H5Sget_simple_extent_npoints(space));
    H5_OK(H5Sclose(space));
    H5_OK(H5Dclose(dataset));
}

static void try_to_open(const char *path, unsigned flags)
{
    hid_t file = H5Fopen(path, flags, H5P_DEFAULT);
    say("H5Fopen(%s, %u) %s", path, flags, file < 0 ? "fails" : "works");
    if (file >= 0) {
        say_dataset(file, "v");
        H5_OK(H5Fclose(file));
    }
}

/* `arg` is "read" or "write". */
STEP(try_every_way_in)
{
    bool writes = strcmp(arg, "write") == 0;
    int ncid = open_new_file("compressed", writes ? NC_WRITE : NC_NOWRITE);
    OK(writes ? put(ncid, "/v", 2, 3, 500) : get(ncid, "/v", 2, 3));
    CHECK(symlink("a.nc", "symbolic") == 0 && link("a.nc", "hard") == 0);
    for (const char **path = (const char *[]){"a.nc", "symbolic", "hard", NULL}; *path; path++) {
        struct stat before, after;
        CHECK_EQ(stat(*path, &before), 0);
        SAY_STATUS(H5Fcreate(*path, H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT) < 0);
        SAY_STATUS(H5Fcreate(*path, H5F_ACC_EXCL, H5P_DEFAULT, H5P_DEFAULT) < 0);
        CHECK(stat(*path, &after) == 0 && after.st_size >= before.st_size);
        SAY_STATUS(H5Fis_hdf5(*path));
        try_to_open(*path, H5F_ACC_RDONLY);
        try_to_open(*path, H5F_ACC_RDWR);
    }
    OK(get_all(ncid, "/v"));
    OK(nc_close(ncid));
    try_to_open("a.nc", H5F_ACC_RDWR);
}

TEST(a_file_that_netcdf_reads_is_not_overwritten_and_stays_in_the_pipeline)
{
    (void)try_every_way_in;
    with_and_without_locks("try_every_way_in", "read");
    check_in_pipeline("a.nc", "/v");
}

TEST(a_file_that_netcdf_writes_is_not_overwritten)
{
    with_and_without_locks("try_every_way_in", "write");
    CHECK(report_pipeline("a.nc", "/v", "written") > 0);
    CHECK(report_has_note("a.nc", "/v", "through HDF5"));
}

STEP(take_turns_at_writing)
{
    int ncid = open_new_file(arg, NC_WRITE);
    OK(put(ncid, "/v", 1, 3, 500));
    /* The second put lengthens the dataset without a call to HDF5. */
    OK(put(ncid, "/series", 0, 1, 600));
    OK(put(ncid, "/series", 1, 2, 700));
    OK(get_all(ncid, "/v"));

    hid_t file = H5Fopen("a.nc", H5F_ACC_RDWR, H5P_DEFAULT);
    say_dataset(file, "v");
    say_dataset(file, "series");
    hid_t v = H5Dopen2(file, "v", H5P_DEFAULT), series = H5Dopen2(file, "series", H5P_DEFAULT);
    write_dataset(v, 800);
    OK(get_all(ncid, "/v"));
    OK(put(ncid, "/v", 5, CHUNK, 900));
    say_dataset(file, "v");
    H5_OK(H5Dset_extent(series, (hsize_t[]){SIZE}));
    write_dataset(series, 1000);
    OK(get_all(ncid, "/series"));
    add_dataset(file, "extra", arg, 1100);
    H5_OK(H5Dclose(series));
    H5_OK(H5Fclose(file));

    /* HDF5 keeps the file for the one dataset, and netCDF comes back to it. */
    OK(nc_close(ncid));
    write_dataset(v, 1200);
    ncid = open_file("a.nc", NC_WRITE);
    OK(get_all(ncid, "/v"));
    OK(put(ncid, "/extra", 0, 2, 1300));
    OK(nc_close(ncid));
    H5_OK(H5Dclose(v));
}

TEST(each_sees_what_the_other_has_written)
{
    (void)take_turns_at_writing;
    EACH_STORAGE(storage) {
        with_and_without_locks("take_turns_at_writing", storage);
        CHECK(report_pipeline("a.nc", "/series", "written") > 0);
    }
}

/* `arg` is "linked", or "dlsym" for the way in which a module that is loaded late is bound. */
STEP(use_libnetcdfs_own_ids)
{
    /* By now the loader has bound this program's own calls. */
    H5_OK(H5Fget_obj_ids(H5F_OBJ_ALL, H5F_OBJ_ALL, 1, &(hid_t){0}));
    int ncid = open_new_file("compressed", NC_WRITE);
    OK(put(ncid, "/v", 1, 3, 500));
    OK(put(ncid, "/series", 0, 1, 600));
    OK(put(ncid, "/series", 1, 2, 700));

    hid_t file;
    __typeof__(H5Fget_obj_ids) *found = dlsym(RTLD_DEFAULT, "H5Fget_obj_ids");
    CHECK_EQ(strcmp(arg, "dlsym") == 0 ? found(H5F_OBJ_ALL, H5F_OBJ_FILE, 1, &file)
                                       : H5Fget_obj_ids(H5F_OBJ_ALL, H5F_OBJ_FILE, 1, &file), 1);
    say_dataset(file, "v");
    say_dataset(file, "series");
    OK(put(ncid, "/v", 2, 3, 800));
    say_dataset(file, "v");
    hid_t v = H5Dopen2(file, "v", H5P_DEFAULT);
    write_dataset(v, 900);
    H5_OK(H5Dclose(v));
    OK(get_all(ncid, "/v"));
    OK(nc_close(ncid));
    try_to_open("a.nc", H5F_ACC_RDONLY);
}

TEST(so_does_a_user_of_the_ids_that_hdf5_lists)
{
    (void)use_libnetcdfs_own_ids;
    for (const char **way = (const char *[]){"linked", "dlsym", NULL}; *way; way++) {
        same_as_stock("use_libnetcdfs_own_ids", *way);
        CHECK(report_pipeline("a.nc", "/series", "written") > 0);
    }
}

TEST(listing_the_ids_of_another_file_leaves_ours_in_the_pipeline)
{
    struct series series = series_create("a.nc", GDS, (struct layout){5000, .deflate = 1});
    hid_t other = create_file("other.h5"), ids[4];
    CHECK_EQ(H5Fget_obj_ids(other, H5F_OBJ_ALL, LENGTH(ids), ids), 1);
    OK(series_put(series, 0));
    OK(nc_close(series.ncid));
    check_in_pipeline("a.nc", "/ta");
}

STEP(follow_a_link_into_it)
{
    int ncid = open_new_file("compressed", NC_WRITE);
    OK(put(ncid, "/v", 1, 3, 500));
    hid_t file = create_file("links.nc");
    H5_OK(H5Lcreate_external("a.nc", "/v", file, "link", H5P_DEFAULT, H5P_DEFAULT));
    say_dataset(file, "link");
    H5_OK(H5Fclose(file));
    OK(put(ncid, "/v", 2, 3, 600));
    OK(nc_close(ncid));
}

TEST(a_link_from_a_file_of_the_programs_sees_what_was_put)
{
    (void)follow_a_link_into_it;
    with_and_without_locks("follow_a_link_into_it", "");
    CHECK(report_pipeline("a.nc", "/v", "written") > 0);
}

TEST(a_full_disk_is_not_hidden_from_hdf5s_caller)
{
    enum { VALUES = 1 << 20 };
    static float values[VALUES];
    int ncid = open_new_file("compressed", NC_WRITE);
    hid_t file = H5Fopen("a.nc", H5F_ACC_RDWR, H5P_DEFAULT);
    hid_t large = create_dataset(file, "large", create_space(VALUES, VALUES), stored_as("contiguous"));
    signal(SIGXFSZ, SIG_IGN);
    CHECK_EQ(setrlimit(RLIMIT_FSIZE, &(struct rlimit){sizeof values / 2, sizeof values / 2}), 0);
    capture_stderr();
    CHECK(H5Dwrite(large, H5T_NATIVE_FLOAT, H5S_ALL, H5S_ALL, H5P_DEFAULT, values) < 0);
    CHECK(strstr(captured_stderr(), "ncgds: cannot write a.nc"));
    RETURNS(nc_sync(ncid), NC_EHDFERR);
    /* After a failed write, HDF5 1.10 crashes at exit, as it does under stock. */
    _exit(0);
}

static void *put_records(void *series)
{
    for (size_t record = 0; record < 300; record++)
        OK(series_put(*(struct series *)series, record));
    return NULL;
}

static bool has_threadsafe_hdf5(void)
{
    hbool_t is_threadsafe;
    H5_OK(H5is_library_threadsafe(&is_threadsafe));
    return is_threadsafe;
}

TEST(a_thread_may_open_the_file_while_another_puts)
{
    kill_if_hung();
    for (int round = 0; round < 10; round++) {
        struct series series = series_create("a.nc", GDS, (struct layout){5000, .deflate = 1});
        OK(series_put(series, 0));
        pthread_t putter;
        CHECK_EQ(pthread_create(&putter, NULL, put_records, &series), 0);
        usleep(300 * round);
        bool is_early = has_threadsafe_hdf5();
        CHECK(is_early || pthread_join(putter, NULL) == 0);
        H5_OK(H5Fclose(H5Fopen("a.nc", H5F_ACC_RDONLY, H5P_DEFAULT)));
        CHECK(!is_early || pthread_join(putter, NULL) == 0);
        OK(nc_close(series.ncid));
        CHECK(stock_reads_series("a.nc", 300));
    }
    CHECK(report_pipeline("a.nc", "/ta", "written") > 0);
}

TEST(a_thread_may_use_hdf5_on_other_files_meanwhile)
{
    bool is_threadsafe = has_threadsafe_hdf5();
    kill_if_hung();
    struct series series = series_create("a.nc", GDS, (struct layout){5000, .deflate = 1});
    pthread_t putter;
    CHECK_EQ(pthread_create(&putter, NULL, put_records, &series), 0);
    if (!is_threadsafe)
        CHECK_EQ(pthread_join(putter, NULL), 0);
    for (int i = 0; i < 100; i++) {
        hid_t file = create_file("other.h5");
        add_dataset(file, "v", "compressed", i);
        H5_OK(H5Fclose(file));
    }
    if (is_threadsafe)
        CHECK_EQ(pthread_join(putter, NULL), 0);
    OK(nc_close(series.ncid));
    CHECK(stock_reads_series("a.nc", 300));
    check_in_pipeline("a.nc", "/ta");
}
