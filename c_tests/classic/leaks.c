/* Opening and closing classic files, in any way, leaves no descriptor and no memory behind. */
#include "model.h"

#include <malloc.h>

#pragma weak ncgds_wait

static void use_files_in_every_way(void)
{
    OK(nc_abort(model_define("a.nc", NC_CLOBBER)));
    int ncid = model_define("a.nc", NC_64BIT_OFFSET), second;
    OK(nc_enddef(ncid));
    OK(model_put(ncid, TA, 0));
    OK(nc_close(ncid));

    ncid = model_open("a.nc", NC_WRITE);
    second = model_open("a.nc", NC_NOWRITE);
    CHECK_VALUES(second, TA, 0);
    OK(nc_redef(ncid));
    OK(nc_abort(ncid));
    OK(nc_close(second));

    RETURNS(nc_create("a.nc", NC_NOCLOBBER, &ncid), NC_EEXIST);
    CHECK(nc_open("damaged.nc", NC_NOWRITE, &ncid) != NC_NOERR);
    OK(ncgds_wait());
}

static void nothing_grows(int rounds)
{
    const char damaged[32] = "CDF\1\0\0\0\0\0\0\0\77\0\0\0\1";
    write_file("damaged.nc", damaged, sizeof damaged);
    /* The caches of malloc and of our buffers take many rounds to fill. */
    for (int round = 0; round < 2 * rounds; round++)
        use_files_in_every_way();
    size_t descriptors = open_descriptors(), heap = mallinfo2().uordblks;
    size_t resident = process_bytes("RssAnon");
    for (int round = 0; round < rounds; round++)
        use_files_in_every_way();
    long long heap_growth = mallinfo2().uordblks - heap;
    long long resident_growth = process_bytes("RssAnon") - resident;
    printf("the heap grew by %lld bytes, the process by %lld\n", heap_growth, resident_growth);
    CHECK_EQ(open_descriptors(), descriptors);
    CHECK(heap_growth < 32 << 10);
    CHECK(resident_growth < 4 << 20);
    CHECK_EQ(report_bytes("a.nc", "/ta", "written", "host"), 3LL * rounds * FIELD_BYTES);
}

TEST(in_the_foreground)
{
    nothing_grows(200);
}

TEST(in_the_background)
{
    setenv("NCGDS_BACKGROUND", "*", 1);
    nothing_grows(200);
}
