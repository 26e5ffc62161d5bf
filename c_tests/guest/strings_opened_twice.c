/* Two ids of one file share HDF5's datasets, whose string and vlen types point to the id that last
 * used them. Stock crashes once that id is closed, so these tests have no oracle but the values. */
#include "support.h"

enum { REOPENS = 30, WIDTH = 100 };

struct station {
    int number;
    char *name;
};

static int varid_of(int ncid, const char *name)
{
    int varid;
    OK(nc_inq_varid(ncid, name, &varid));
    return varid;
}

static const char *name_in(int edition)
{
    return text("a name of edition %d", edition);
}

static void put_edition(int ncid, int edition)
{
    const char *name = name_in(edition);
    OK(nc_put_var_string(ncid, varid_of(ncid, "string"), &name));
    OK(nc_put_var(ncid, varid_of(ncid, "vlen"), &(nc_vlen_t){2, (int[]){7, edition}}));
    OK(nc_put_var(ncid, varid_of(ncid, "compound"), &(struct station){edition, (char *)name}));
}

static void check_edition(int ncid, int edition)
{
    char *strings[3];
    struct station station;
    nc_vlen_t list;
    OK(nc_get_var_string(ncid, varid_of(ncid, "string"), &strings[0]));
    OK(nc_get_var(ncid, varid_of(ncid, "compound"), &station));
    strings[1] = station.name;
    OK(nc_get_att_string(ncid, NC_GLOBAL, "title", &strings[2]));
    OK(nc_get_var(ncid, varid_of(ncid, "vlen"), &list));

    CHECK(strcmp(strings[0], name_in(edition)) == 0);
    CHECK(strcmp(strings[1], name_in(edition)) == 0 && station.number == edition);
    CHECK(strcmp(strings[2], "stations") == 0);
    CHECK_EQ(list.len, 2);
    CHECK_BYTES(list.p, ((int[]){7, edition}), 2 * sizeof(int));
    CHECK(series_has((struct series){ncid, varid_of(ncid, "ta"), WIDTH}, 0));
    nc_free_string(LENGTH(strings), strings);
    nc_free_vlen(&list);
}

STEP(make_file)
{
    int ncid, one;
    nc_type list, station;
    OK(nc_create("a.nc", NC_NETCDF4, &ncid));
    OK(nc_def_dim(ncid, "one", 1, &one));
    OK(nc_def_vlen(ncid, "list", NC_INT, &list));
    OK(nc_def_compound(ncid, sizeof(struct station), "station", &station));
    OK(nc_insert_compound(ncid, station, "number", offsetof(struct station, number), NC_INT));
    OK(nc_insert_compound(ncid, station, "name", offsetof(struct station, name), NC_STRING));
    OK(nc_def_var(ncid, "string", NC_STRING, 1, &one, NULL));
    OK(nc_def_var(ncid, "vlen", list, 1, &one, NULL));
    OK(nc_def_var(ncid, "compound", station, 1, &one, NULL));
    OK(nc_put_att_string(ncid, NC_GLOBAL, "title", 1, (const char *[]){"stations"}));
    OK(series_put(series_define(ncid, "ta", (struct layout){WIDTH, .deflate = 1}), 0));
    put_edition(ncid, 0);
    OK(nc_close(ncid));
}

static int open_file(int mode)
{
    int ncid;
    OK(nc_open("a.nc", mode | gds_flag(), &ncid));
    return ncid;
}

STEP(read_edition)
{
    int ncid = open_file(NC_NOWRITE);
    check_edition(ncid, atoi(arg));
    OK(nc_close(ncid));
}

static void check_file(int edition, int reads)
{
    WITHOUT_SHIM(read_edition, text("%d", edition));
    CHECK_EQ(report_pipeline("a.nc", "/ta", "read"), reads * WIDTH * sizeof(float));
}

TEST(a_file_that_is_held_read_only_can_be_opened_again_and_again)
{
    WITHOUT_SHIM(make_file, "");
    int held = open_file(NC_NOWRITE);
    for (int i = 0; i < REOPENS; i++) {
        int again = open_file(NC_NOWRITE);
        check_edition(again, 0);
        OK(nc_close(again));
    }
    check_edition(held, 0);
    OK(nc_close(held));
    check_file(0, REOPENS + 1);
}

TEST(a_file_that_is_held_writable_shows_its_new_strings_to_each_open)
{
    WITHOUT_SHIM(make_file, "");
    int held = open_file(NC_WRITE);
    for (int edition = 0; edition <= REOPENS; edition++) {
        if (edition > 0)
            put_edition(held, edition);
        for (int mode = NC_NOWRITE; mode <= NC_WRITE; mode++) {
            int again = open_file(mode);
            check_edition(again, edition);
            OK(nc_close(again));
        }
    }
    check_edition(held, REOPENS);
    OK(nc_close(held));
    check_file(REOPENS, 2 * (REOPENS + 1) + 1);
}

/* The file is open all the time, but no id lasts. */
static void close_the_older_id_first(int mode)
{
    WITHOUT_SHIM(make_file, "");
    int older = open_file(mode);
    int edition = 0;
    for (int i = 0; i < REOPENS; i++) {
        int newer = open_file(mode);
        check_edition(older, edition);
        OK(nc_close(older));
        if (mode == NC_WRITE)
            put_edition(newer, ++edition);
        check_edition(newer, edition);
        older = newer;
    }
    OK(nc_close(older));
    check_file(edition, 2 * REOPENS);
}

TEST(the_first_of_two_readers_may_close_first)
{
    close_the_older_id_first(NC_NOWRITE);
}

TEST(the_first_of_two_writers_may_close_first)
{
    close_the_older_id_first(NC_WRITE);
}

/* Once the file is reopened, libnetcdf's type in memory is far smaller than the one in the file. */
TEST(a_compound_of_a_string_and_many_unused_bytes_is_put_and_got)
{
    int ncid, varid;
    nc_type type;
    OK(nc_create("a.nc", GDS, &ncid));
    OK(nc_def_compound(ncid, 20000, "padded", &type));
    OK(nc_insert_compound(ncid, type, "name", 0, NC_STRING));
    OK(nc_def_var(ncid, "v", type, 0, NULL, &varid));
    OK(nc_close(ncid));

    static const char *put[20000] = {"Oslo"};
    static char *got[20000];
    OK(nc_open("a.nc", NC_WRITE | NC_HDF5GDS, &ncid));
    OK(nc_put_var(ncid, varid, put));
    OK(nc_get_var(ncid, varid, got));
    CHECK(strcmp(got[0], "Oslo") == 0);
    OK(nc_close(ncid));
}
