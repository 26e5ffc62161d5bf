/* On HDF5 1.14 and later the driver is selected by name, before the file is created or opened.
 * The shim finds HDF5 through libnetcdf, so interposing would miss its calls: this test sets
 * breakpoints on HDF5's own code. */
#include "support.h"

#include <dlfcn.h>
#include <hdf5.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#ifdef __x86_64__

enum { INT3 = 0xcc };

static struct breakpoint {
    unsigned char *code;
    unsigned char first_byte;
    int order; /* 1 for the first to be hit */
    greg_t arguments[4];
} breakpoints[2];
static char driver_name[16];

static void on_breakpoint(int signal, siginfo_t *info, void *context)
{
    (void)signal;
    (void)info;
    static int hits;
    greg_t *r = ((ucontext_t *)context)->uc_mcontext.gregs;
    unsigned char *code = (unsigned char *)--r[REG_RIP];
    struct breakpoint *hit = &breakpoints[code == breakpoints[1].code];
    *code = hit->first_byte;
    *hit = (struct breakpoint){.order = ++hits,
                               .arguments = {r[REG_RDI], r[REG_RSI], r[REG_RDX], r[REG_RCX]}};
    if (hit == &breakpoints[0])
        strncpy(driver_name, (const char *)r[REG_RSI], sizeof driver_name - 1);
}

static void set_breakpoint(struct breakpoint *breakpoint, const char *function)
{
    unsigned char *code = dlsym(RTLD_DEFAULT, function);
    CHECK(code);
    unsigned char *page = code - (uintptr_t)code % getpagesize();
    CHECK_EQ(mprotect(page, 1, PROT_READ | PROT_WRITE | PROT_EXEC), 0);
    *breakpoint = (struct breakpoint){.code = code, .first_byte = *code};
    *code = INT3;
}

static void watch(const char *function)
{
    struct sigaction action = {.sa_sigaction = on_breakpoint, .sa_flags = SA_SIGINFO};
    CHECK_EQ(sigaction(SIGTRAP, &action, NULL), 0);
    set_breakpoint(&breakpoints[0], "H5Pset_driver_by_name");
    set_breakpoint(&breakpoints[1], function);
}

static void expect_selection_first(int property_list_argument)
{
    CHECK_EQ(breakpoints[0].order, 1);
    CHECK_EQ(breakpoints[1].order, 2);
    CHECK(strcmp(driver_name, "gds") == 0);
    CHECK_EQ(breakpoints[1].arguments[property_list_argument], breakpoints[0].arguments[0]);
}

TEST(the_driver_is_named_before_h5fcreate)
{
    watch("H5Fcreate");
    int ncid;
    OK(nc_create("a.nc", GDS, &ncid));
    expect_selection_first(3);
    OK(nc_close(ncid));
}

STEP(create_the_file)
{
    OK(nc_close(series_create("a.nc", NC_NETCDF4, (struct layout){.width = 4}).ncid));
}

TEST(the_driver_is_named_before_h5fopen)
{
    WITHOUT_SHIM(create_the_file, "");
    watch("H5Fopen");
    int ncid;
    OK(nc_open("a.nc", NC_HDF5GDS, &ncid));
    expect_selection_first(2);
    OK(nc_close(ncid));
}

#endif

static bool hdf5_uses_its_default_driver(int mode)
{
    int ncid;
    hid_t file;
    OK(nc_create("a.nc", mode, &ncid));
    CHECK_EQ(H5Fget_obj_ids(H5F_OBJ_ALL, H5F_OBJ_FILE, 1, &file), 1);
    hid_t access = H5Fget_access_plist(file);
    bool is_default = H5Pget_driver(access) == H5FD_SEC2;
    H5Pclose(access);
    OK(nc_close(ncid));
    return is_default;
}

TEST(hdf5_agrees_that_only_flagged_files_have_another_driver)
{
    CHECK(!hdf5_uses_its_default_driver(GDS));
    CHECK(hdf5_uses_its_default_driver(NC_NETCDF4));
}

TEST(the_driver_comes_back_after_h5close)
{
    CHECK(!hdf5_uses_its_default_driver(GDS));
    CHECK(H5close() >= 0);
    CHECK(!hdf5_uses_its_default_driver(GDS));
}
