/* Variables whose values are stored under another name, in the same file or another. A put through
 * either name is seen through the other at once, as under stock. */
#include "plain_hdf5.h"
#include "transcript.h"

/* Puts whole and partial chunks through each name in turn, with no sync until the end. */
static void put_both_ways(int ncid_a, const char *a, int ncid_b, const char *b)
{
    OK(get_all(ncid_a, a));
    OK(get_all(ncid_b, b));
    OK(put(ncid_a, a, 3, 2, 1000));
    OK(get_all(ncid_b, b));
    OK(put(ncid_b, b, 4, 2 * CHUNK, 2000));
    OK(get_all(ncid_a, a));
    OK(put(ncid_a, a, CHUNK, CHUNK, 3000));
    OK(put(ncid_b, b, CHUNK + 1, 1, 4000));
    OK(put(ncid_a, a, CHUNK + 2, 1, 5000));
    OK(get_all(ncid_b, b));
    OK(nc_sync(ncid_a));
    OK(get_all(ncid_a, a));
    OK(put(ncid_b, b, SIZE - 2, 2, 6000));
    OK(put(ncid_a, a, SIZE - 1, 1, 7000));
}

static void use_own_variable(int ncid)
{
    OK(put(ncid, "/own", 5, CHUNK, 9000));
    OK(get_all(ncid, "/own"));
}

/* "own" is at the address in main.nc that "v" has in other.nc. */
static hid_t create_both_files(const char *storage)
{
    hid_t other = create_file("other.nc");
    add_dataset(other, "v", storage, 100);
    hid_t group = create_group(other, "group");
    add_dataset(group, "w", storage, 200);
    H5_OK(H5Gclose(group));
    H5_OK(H5Fclose(other));

    hid_t file = create_file("main.nc");
    add_dataset(file, "own", storage, 500);
    return file;
}

/* External links */

static void make_external_links(const char *storage)
{
    hid_t file = create_both_files(storage);
    /* libnetcdf numbers the dimensions that it makes up, and stores them. This group takes the
     * first number, so that two ids of other.nc do not both try to store it. */
    hid_t group = create_group(file, "near");
    add_dataset(group, "unused", storage, 0);
    H5_OK(H5Gclose(group));
    H5_OK(H5Lcreate_external("other.nc", "/v", file, "link", H5P_DEFAULT, H5P_DEFAULT));
    H5_OK(H5Lcreate_external("other.nc", "/group", file, "far", H5P_DEFAULT, H5P_DEFAULT));
    H5_OK(H5Fclose(file));
}

static void check_external_links(void)
{
    check_left_to_libnetcdf("main.nc", "/link");
    check_left_to_libnetcdf("main.nc", "/far/w");
    check_in_pipeline("main.nc", "/own");
}

STEP(use_external_links)
{
    make_external_links(arg);
    for (int mode = NC_NOWRITE; mode <= NC_WRITE; mode++) {
        int ncid = open_file("main.nc", mode);
        if (mode == NC_WRITE) {
            OK(put_all(ncid, "/link", 1000));
            OK(put(ncid, "/far/w", 6, CHUNK, 2000));
            use_own_variable(ncid);
        }
        OK(get_all(ncid, "/link"));
        OK(get(ncid, "/far/w", 2, 2 * CHUNK));
        OK(nc_close(ncid));
    }
}

TEST(an_external_link_reads_and_writes_the_file_that_it_names)
{
    EACH_STORAGE(storage) {
        SAME_AS_STOCK(use_external_links, storage);
        check_external_links();
    }
}

static void use_links_and_target(int ncid, int target)
{
    put_both_ways(ncid, "/link", target, "/v");
    put_both_ways(target, "/group/w", ncid, "/far/w");
    use_own_variable(ncid);
}

STEP(open_the_target_first)
{
    make_external_links(arg);
    int target = open_file("other.nc", NC_WRITE);
    OK(put(target, "/v", 1, 3, 800));
    int ncid = open_file("main.nc", NC_WRITE);
    use_links_and_target(ncid, target);
    OK(nc_close(target));
    OK(get_all(ncid, "/link"));
    OK(put(ncid, "/link", 0, 1, 900));
    OK(nc_close(ncid));
}

TEST(an_external_link_shares_puts_with_a_target_that_was_open_before)
{
    EACH_STORAGE(storage) {
        SAME_AS_STOCK(open_the_target_first, storage);
        check_external_links();
    }
}

STEP(open_the_target_last)
{
    make_external_links(arg);
    int ncid = open_file("main.nc", NC_WRITE);
    OK(put(ncid, "/link", 1, 3, 800));
    int target = open_file("other.nc", NC_WRITE);
    use_links_and_target(ncid, target);
    OK(nc_close(ncid));
    OK(get_all(target, "/v"));
    OK(put(target, "/v", 0, 1, 900));
    OK(nc_close(target));
}

TEST(an_external_link_shares_puts_with_a_target_that_is_opened_later)
{
    EACH_STORAGE(storage) {
        SAME_AS_STOCK(open_the_target_last, storage);
        check_external_links();
    }
}

/* Virtual datasets */

static void make_view(const char *storage, const char *source_file)
{
    hid_t file = create_both_files(storage);
    add_dataset(file, "v", storage, 300);
    hid_t space = create_space(SIZE, SIZE);
    hid_t properties = H5Pcreate(H5P_DATASET_CREATE);
    H5_OK(H5Pset_virtual(properties, space, source_file, "/v", space));
    H5_OK(H5Dclose(create_dataset(file, "view", space, properties)));
    H5_OK(H5Fclose(file));
}

static void check_view(void)
{
    check_left_to_libnetcdf("main.nc", "/view");
    check_in_pipeline("main.nc", "/own");
}

STEP(use_a_view_of_the_same_file)
{
    make_view(arg, ".");
    int ncid = open_file("main.nc", NC_WRITE);
    /* The source has unsynced values before anything has looked at the view. */
    OK(put(ncid, "/v", 1, 3, 800));
    put_both_ways(ncid, "/view", ncid, "/v");
    use_own_variable(ncid);
    OK(nc_close(ncid));
}

TEST(a_virtual_dataset_shares_puts_with_a_source_in_the_same_file)
{
    EACH_STORAGE(storage) {
        SAME_AS_STOCK(use_a_view_of_the_same_file, storage);
        check_view();
    }
}

STEP(use_a_view_of_an_open_file)
{
    make_view(arg, "other.nc");
    int source = open_file("other.nc", NC_WRITE);
    OK(put(source, "/v", 1, 3, 800));
    int ncid = open_file("main.nc", NC_WRITE);
    put_both_ways(ncid, "/view", source, "/v");
    use_own_variable(ncid);
    OK(nc_close(ncid));
    OK(get_all(source, "/v"));
    OK(nc_close(source));
}

STEP(open_the_source_after_using_the_view)
{
    make_view(arg, "other.nc");
    int ncid = open_file("main.nc", NC_WRITE);
    OK(put(ncid, "/view", 1, 3, 800));
    int source = open_file("other.nc", NC_WRITE);
    put_both_ways(source, "/v", ncid, "/view");
    use_own_variable(ncid);
    OK(nc_close(source));
    OK(get_all(ncid, "/view"));
    OK(nc_close(ncid));
}

TEST(a_virtual_dataset_shares_puts_with_a_source_in_another_open_file)
{
    EACH_STORAGE(storage) {
        SAME_AS_STOCK(use_a_view_of_an_open_file, storage);
        check_view();
        SAME_AS_STOCK(open_the_source_after_using_the_view, storage);
        check_view();
    }
}

/* Without the flag, the other file is forwarded. `arg` is the name in main.nc that leads to it. */
STEP(reach_into_a_forwarded_file)
{
    if (strcmp(arg, "/link") == 0)
        make_external_links("compressed");
    else
        make_view("compressed", "other.nc");
    int other;
    OK(nc_open("other.nc", NC_WRITE, &other));
    int ncid = open_file("main.nc", NC_WRITE);
    put_both_ways(ncid, arg, other, "/v");
    OK(nc_close(ncid));
    OK(nc_close(other));
}

TEST(an_external_link_may_lead_to_an_open_file_that_is_forwarded)
{
    SAME_AS_STOCK(reach_into_a_forwarded_file, "/link");
    check_left_to_libnetcdf("main.nc", "/link");
}

TEST(a_virtual_dataset_may_lead_to_an_open_file_that_is_forwarded)
{
    SAME_AS_STOCK(reach_into_a_forwarded_file, "/view");
    check_left_to_libnetcdf("main.nc", "/view");
}

/* Links within a file */

STEP(use_three_names)
{
    hid_t file = create_file("main.nc");
    add_dataset(file, "v", arg, 100);
    hid_t group = create_group(file, "group");
    H5_OK(H5Lcreate_hard(file, "v", group, "hard", H5P_DEFAULT, H5P_DEFAULT));
    H5_OK(H5Lcreate_soft("/v", file, "soft", H5P_DEFAULT, H5P_DEFAULT));
    H5_OK(H5Gclose(group));
    H5_OK(H5Fclose(file));

    int ncid = open_file("main.nc", NC_WRITE);
    put_both_ways(ncid, "/v", ncid, "/group/hard");
    put_both_ways(ncid, "/soft", ncid, "/v");
    int again = open_file("main.nc", NC_WRITE);
    put_both_ways(again, "/group/hard", ncid, "/soft");
    OK(nc_close(ncid));
    OK(nc_close(again));
}

TEST(hard_and_soft_links_to_one_dataset_share_puts_in_the_pipeline)
{
    EACH_STORAGE(storage) {
        SAME_AS_STOCK(use_three_names, storage);
        check_in_pipeline("main.nc", "/v");
        check_in_pipeline("main.nc", "/group/hard");
        check_in_pipeline("main.nc", "/soft");
    }
}
