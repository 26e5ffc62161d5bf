/* Ids and names, and which opens a kept file may serve. */
#include "kept.h"

#include <dlfcn.h>
#include <unistd.h>

/* libnetcdf's own function, as ctypes would find it. */
static void *past_the_shim(const char *name)
{
    Dl_info netcdf;
    CHECK(dladdr(dlsym(RTLD_DEFAULT, "nc_inq_libvers"), &netcdf));
    return dlsym(dlopen(netcdf.dli_fname, RTLD_LAZY | RTLD_NOLOAD), name);
}

static void use_closed(int ncid)
{
    int (*inq_nvars)(int, int *) = past_the_shim("nc_inq_nvars");
    int number;
    size_t length;
    float values[4 * WIDTH];
    SAY_STATUS(nc_inq_nvars(ncid, &number));
    SAY_STATUS(inq_nvars(ncid, &number));
    SAY_STATUS(nc_inq_dimlen(ncid, 0, &length));
    SAY_STATUS(nc_inq_path(ncid, &length, NULL));
    SAY_STATUS(nc_get_att_int(ncid, NC_GLOBAL, "version", &number));
    SAY_STATUS(nc_get_var_float(ncid, 0, values));
    SAY_STATUS(nc_sync(ncid));
    SAY_STATUS(nc_abort(ncid));
    SAY_STATUS(nc_close(ncid));
}

SCENARIO(closed_ids_are_bad)
{
    for (enum origin origin = ANEW; origin <= KEPT; origin++) {
        int ncid = open_file("a.nc", NC_NOWRITE), group;
        describe(ncid);
        OK(nc_inq_grp_ncid(ncid, "g", &group));
        close_from(ncid, origin);
        use_closed(ncid);
        use_closed(group);
    }
    visit("a.nc", KEPT);
    if (shim_is_loaded())
        CHECK_EQ(report_pipeline("a.nc", "/t", "read"), 3 * 2 * WIDTH * sizeof(float));
    if (shim_is_loaded())
        CHECK_EQ(report_process("accelerated_files"), 3);
}

SCENARIO(each_open_gets_the_ncid_that_stock_gives)
{
    int classic, other;
    get_kept("a.nc");
    OK(nc_create("classic.nc", NC_CLOBBER, &classic));
    say("a new file is %#x", classic);
    visit("a.nc", KEPT);
    OK(nc_open("b.nc", NC_NOWRITE, &other));
    visit("a.nc", KEPT);
    close_from(classic, ANEW);
    visit("a.nc", KEPT);
    describe(other);
    close_from(other, ANEW);
    visit("b.nc", KEPT);
}

SCENARIO(each_name_is_given_back)
{
    const char *names[] = {"a.nc", "./a.nc", "soft.nc", "hard.nc"};
    for (enum origin origin = ANEW; origin <= KEPT; origin++)
        for (size_t i = 0; i < LENGTH(names); i++)
            visit(names[i], origin);
    CHECK_EQ(chdir("sub"), 0);
    get_kept("a.nc");
    CHECK_EQ(chdir(".."), 0);
    CHECK_EQ(system("cat sub/transcript.txt >>transcript.txt"), 0);
    visit("a.nc", KEPT);
}

static void visit_with(int mode, enum origin origin)
{
    int ncid;
    OK(nc_open("a.nc", mode, &ncid));
    describe(ncid);
    close_from(ncid, origin);
}

SCENARIO(another_mode_gets_another_open)
{
    int ncid;
    get_kept("a.nc");
    for (enum origin origin = ANEW; origin <= KEPT; origin++) {
        visit_with(NC_NETCDF4, origin);
        visit_with(NC_SHARE, ANEW);
        visit_with(NC_DISKLESS, ANEW);
    }
    setenv("NCGDS_VFD", "off", 1);
    visit("a.nc", ANEW);
    setenv("NCGDS_VFD", "gds", 1);
    OK(nc__open("a.nc", NC_NOWRITE, &(size_t){4096}, &ncid));
    describe(ncid);
    close_from(ncid, KEPT);
    SAY_STATUS(nc_create("a.nc", NC_NETCDF4 | NC_NOCLOBBER, &ncid));
    visit_with(NC_WRITE, ANEW);
}

SCENARIO(of_two_opens_at_once_the_last_is_kept)
{
    visit_plain("plain.nc", ANEW);
    for (int first_to_go = 0; first_to_go < 2; first_to_go++) {
        int ncids[] = {open_file("plain.nc", NC_NOWRITE), open_file("plain.nc", NC_NOWRITE)};
        say("they are %#x and %#x", ncids[0], ncids[1]);
        SAY_STATUS(get_all(ncids[first_to_go], "/v"));
        close_from(ncids[first_to_go], KEPT);
        SAY_STATUS(get_all(ncids[!first_to_go], "/v"));
        close_from(ncids[!first_to_go], ANEW);
    }
    visit_plain("plain.nc", KEPT);
}

SCENARIO(a_file_that_was_kept_can_be_closed_in_any_way)
{
    int (*close_directly)(int) = past_the_shim("nc_close");
    get_kept("a.nc");
    OK(close_directly(open_file("a.nc", NC_NOWRITE)));
    visit("b.nc", EITHER);
    get_kept("a.nc");
    OK(nc_abort(open_file("a.nc", NC_NOWRITE)));
    visit("b.nc", KEPT);
    get_kept("a.nc");
}
