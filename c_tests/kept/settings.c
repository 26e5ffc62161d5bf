/* What a program has set, or has tried, does not outlast the close. */
#include "kept.h"

static void say_cache(int ncid)
{
    size_t bytes, slots;
    float preemption;
    OK(nc_get_var_chunk_cache(ncid, 0, &bytes, &slots, &preemption));
    say("the cache has %zu bytes and %zu slots, at %g", bytes, slots, preemption);
}

static void visit_cache(enum origin origin)
{
    int ncid = open_file("a.nc", NC_NOWRITE);
    say_cache(ncid);
    close_from(ncid, origin);
}

SCENARIO(each_open_has_the_default_cache_of_its_time)
{
    visit_cache(ANEW);
    int ncid = open_file("a.nc", NC_NOWRITE);
    OK(nc_set_var_chunk_cache(ncid, 0, 12345, 101, 0.5f));
    say_cache(ncid);
    close_from(ncid, KEPT);
    visit_cache(ANEW);

    /* A second open has the datasets of the first. */
    OK(nc_open("a.nc", NC_NOWRITE, &ncid));
    int second = open_file("a.nc", NC_NOWRITE);
    OK(nc_set_var_chunk_cache(second, 0, 12345, 101, 0.5f));
    close_from(second, KEPT);
    close_from(ncid, ANEW);
    visit_cache(ANEW);

    OK(nc_set_chunk_cache(54321, 211, 0.25f));
    visit_cache(ANEW);
    OK(nc_open("a.nc", NC_NOWRITE, &ncid));
    OK(nc_set_chunk_cache(54321, 211, 0.5f));
    close_from(ncid, KEPT);
    visit_cache(ANEW);
    visit_cache(KEPT);
}

SCENARIO(a_refused_change_leaves_no_trace)
{
    visit("a.nc", ANEW);
    int ncid = open_file("a.nc", NC_NOWRITE);
    SAY_STATUS(put(ncid, "/t", 5, 1, 0));
    close_from(ncid, KEPT);
    visit("a.nc", ANEW);

    OK(nc_open("a.nc", NC_NOWRITE, &ncid));
    SAY_STATUS(nc_redef(ncid));
    SAY_STATUS(nc_rename_dim(ncid, 1, "other"));
    SAY_STATUS(nc_put_att_int(ncid, NC_GLOBAL, "version", NC_INT, 1, &(int){9}));
    close_from(ncid, KEPT);
    get_kept("a.nc");
}

static void only_inquire(const char *path, enum origin origin)
{
    int ncid = open_file(path, NC_NOWRITE), layout;
    SAY_STATUS(nc_inq_var_chunking(ncid, 0, &layout, NULL));
    close_from(ncid, origin);
}

SCENARIO(filters_come_and_go)
{
    only_inquire("filtered.nc", ANEW);
    register_negate();
    only_inquire("filtered.nc", ANEW);
    visit_plain("filtered.nc", KEPT);
    /* HDF5's own cache had its chunks. */
    only_inquire("filtered.nc", ANEW);
    SAY_STATUS(H5Zunregister(NEGATE));
    visit_plain("filtered.nc", ANEW);
}
