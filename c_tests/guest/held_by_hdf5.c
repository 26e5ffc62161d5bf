/* HDF5 never matches an open file across two drivers. So a file that the program holds through
 * plain HDF5 is forwarded: the statuses and values are stock's, and no create truncates it.
 * Two readers need not know of each other. */
#include "plain_hdf5.h"
#include "transcript.h"

#include <sys/stat.h>
#include <unistd.h>

struct holder {
    bool writable, by_dataset_only;
    hid_t file, dataset;
};

/* A writable holder has values that are not on disk yet. */
static void hold(struct holder *holder, const char *path)
{
    hid_t file = create_file(path);
    add_dataset(file, "v", "compressed", 100);
    H5_OK(H5Fclose(file));

    holder->file = H5Fopen(path, holder->writable ? H5F_ACC_RDWR : H5F_ACC_RDONLY, H5P_DEFAULT);
    holder->dataset = H5Dopen2(holder->file, "v", H5P_DEFAULT);
    H5_OK(holder->dataset);
    if (holder->writable)
        write_dataset(holder->dataset, 200);
    H5_OK(holder->by_dataset_only ? H5Fclose(holder->file) : H5Dclose(holder->dataset));
}

static void read_and_release(struct holder *holder)
{
    float values[SIZE];
    if (!holder->by_dataset_only)
        holder->dataset = H5Dopen2(holder->file, "v", H5P_DEFAULT);
    H5_OK(H5Dread(holder->dataset, H5T_NATIVE_FLOAT, H5S_ALL, H5S_ALL, H5P_DEFAULT, values));
    say_values("the holder reads", values, SIZE);
    H5_OK(H5Dclose(holder->dataset));
    if (!holder->by_dataset_only)
        H5_OK(H5Fclose(holder->file));
}

enum naming { SAME_PATH, SYMBOLIC_LINK, HARD_LINK, NAMINGS };

static const char *another_name(const char *path, enum naming naming)
{
    if (naming == SAME_PATH)
        return path;
    const char *alias = text("%s.alias", path);
    CHECK_EQ(naming == HARD_LINK ? link(path, alias) : symlink(path, alias), 0);
    return alias;
}

static off_t size_of(const char *path)
{
    struct stat file;
    CHECK_EQ(stat(path, &file), 0);
    return file.st_size;
}

static void try_to_create(const char *path)
{
    int ncid;
    off_t size = size_of(path);
    SAY_STATUS(nc_create(path, NC_NETCDF4 | NC_CLOBBER | gds_flag(), &ncid));
    SAY_STATUS(nc_create(path, NC_NETCDF4 | NC_NOCLOBBER | gds_flag(), &ncid));
    CHECK_EQ(size_of(path), size);
}

static void try_to_open(const char *path, int mode, bool has_writer)
{
    int ncid;
    int status = nc_open(path, mode | gds_flag(), &ncid);
    say("nc_open returns %d", status);
    if (status != NC_NOERR)
        return;
    OK(get_all(ncid, "/v"));
    if (mode == NC_WRITE)
        OK(put(ncid, "/v", 5, CHUNK, 300));
    OK(nc_close(ncid));
    if (shim_is_loaded() && !has_writer) {
        check_in_pipeline(path, "/v");
    } else if (shim_is_loaded()) {
        CHECK(strcmp(report_driver(path), "stock") == 0);
        check_left_to_libnetcdf(path, "/v");
    }
}

/* `arg` is "create", "write", "read beside a writer" or "read beside a reader". */
STEP(meet_every_holder)
{
    bool reading = strstr(arg, "read") == arg;
    for (int n = 0; n < 4 * NAMINGS; n++) {
        struct holder holder = {.writable = n & 1, .by_dataset_only = n & 2};
        if (reading && holder.writable != (strstr(arg, "writer") != NULL))
            continue;
        const char *path = text("%s-%s-%d.nc", holder.writable ? "writable" : "read-only",
                                holder.by_dataset_only ? "dataset" : "file", n / 4);
        say("%s", path);
        hold(&holder, path);
        if (strcmp(arg, "create") == 0)
            try_to_create(another_name(path, n / 4));
        else
            try_to_open(another_name(path, n / 4), reading ? NC_NOWRITE : NC_WRITE,
                        holder.writable || !reading);
        read_and_release(&holder);
    }
}

static void with_and_without_locks(const char *call)
{
    unsetenv("HDF5_USE_FILE_LOCKING");
    SAME_AS_STOCK(meet_every_holder, call);
    setenv("HDF5_USE_FILE_LOCKING", "FALSE", 1);
    SAME_AS_STOCK(meet_every_holder, call);
}

TEST(a_create_over_a_held_file_fails_and_leaves_it_whole)
{
    with_and_without_locks("create");
}

TEST(a_read_only_open_of_a_held_file_sees_the_holders_values)
{
    with_and_without_locks("read beside a writer");
}

TEST(a_read_only_open_works_beside_a_read_only_holder)
{
    with_and_without_locks("read beside a reader");
}

TEST(a_writable_open_of_a_held_file_shares_it_with_the_holder)
{
    with_and_without_locks("write");
}

STEP(use_files_that_are_not_held)
{
    struct holder holder = {.writable = true};
    hold(&holder, "held.nc");
    const struct layout layout = {SIZE, .deflate = 1};
    struct series series = series_create("free.nc", NC_NETCDF4 | gds_flag(), layout);
    OK(series_put(series, 0));
    OK(nc_close(series.ncid));
    read_and_release(&holder);

    int ncid = open_file("held.nc", NC_WRITE);
    OK(put(ncid, "/v", 1, 2, 300));
    OK(nc_close(ncid));
}

TEST(other_files_and_a_released_file_take_the_pipeline)
{
    SAME_AS_STOCK(use_files_that_are_not_held, "");
    check_in_pipeline("free.nc", "/ta");
    check_in_pipeline("held.nc", "/v");
}
