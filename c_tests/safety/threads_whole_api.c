/* Threads with no lock of their own create, open, define, put, get, inquire and close. Their calls
 * are the first of the process, so they also race to start the libraries. */
#include "crew.h"
#include "support.h"

enum { ROUNDS = 200, RECORDS = 3, WIDTH = 500, RECORD_BYTES = WIDTH * sizeof(float) };

struct station {
    int id;
    double position[2];
};
static const struct station station = {7, {53.6, 10.0}};

static bool has_groups(int ncid)
{
    int format;
    OK(nc_inq_format(ncid, &format));
    return format == NC_FORMAT_NETCDF4;
}

static void define_group(int ncid)
{
    int group, varid;
    nc_type type;
    OK(nc_def_grp(ncid, "sites", &group));
    OK(nc_def_compound(group, sizeof station, "station", &type));
    OK(nc_insert_compound(group, type, "id", offsetof(struct station, id), NC_INT));
    OK(nc_insert_array_compound(group, type, "position", offsetof(struct station, position),
                                NC_DOUBLE, 1, (const int[]){2}));
    OK(nc_def_var(group, "first", type, 0, NULL, &varid));
    OK(nc_put_var(group, varid, &station));
}

static void check_group(int ncid)
{
    int group, count, varid, class, ndims;
    nc_type type, field_type;
    size_t size, fields, offset;
    char name[NC_MAX_NAME + 1];
    OK(nc_inq_grps(ncid, &count, &group));
    CHECK_EQ(count, 1);
    OK(nc_inq_grpname_full(group, NULL, name));
    CHECK(strcmp(name, "/sites") == 0);
    OK(nc_inq_typeid(group, "station", &type));
    OK(nc_inq_user_type(group, type, NULL, &size, NULL, &fields, &class));
    CHECK(size == sizeof station && fields == 2 && class == NC_COMPOUND);
    OK(nc_inq_compound_field(group, type, 1, name, &offset, &field_type, &ndims, NULL));
    CHECK(strcmp(name, "position") == 0 && offset == offsetof(struct station, position));
    CHECK(field_type == NC_DOUBLE && ndims == 1);

    struct station stored;
    OK(nc_inq_varid(group, "first", &varid));
    OK(nc_get_var(group, varid, &stored));
    CHECK_EQ(stored.id, station.id);
    CHECK_BYTES(stored.position, station.position, sizeof station.position);
}

/* `serial` tells the file from every other that might get the same ncid. */
static struct series write_contents(const char *path, int mode, int serial)
{
    int ncid;
    OK(nc_create(path, mode, &ncid));
    struct layout layout = {WIDTH, .chunk_records = 2, .deflate = has_groups(ncid) && serial % 2};
    struct series series = series_define(ncid, "ta", layout);
    OK(nc_put_att_int(ncid, NC_GLOBAL, "serial", NC_INT, 1, &serial));
    OK(nc_put_att_text(ncid, series.varid, "unit", 1, "K"));
    OK(nc_rename_att(ncid, series.varid, "unit", "units"));
    OK(nc_enddef(ncid));
    for (int record = 0; record < RECORDS; record++)
        OK(series_put(series, record));
    if (has_groups(ncid))
        define_group(ncid);
    return series;
}

static void check_contents(struct series series, int serial)
{
    int ndims, nvars, natts, unlimited, stored_serial;
    nc_type type;
    size_t size;
    char name[NC_MAX_NAME + 1], units;
    OK(nc_inq(series.ncid, &ndims, &nvars, &natts, &unlimited));
    CHECK(ndims == 2 && nvars == 1 && natts == 1);
    OK(nc_inq_dim(series.ncid, unlimited, name, &size));
    CHECK(strcmp(name, "time") == 0 && size == RECORDS);
    OK(nc_inq_var(series.ncid, series.varid, name, &type, &ndims, NULL, &natts));
    CHECK(strcmp(name, "ta") == 0 && ndims == 2 && natts == 1);
    OK(nc_inq_type(series.ncid, type, name, &size));
    CHECK(strcmp(name, "float") == 0 && size == sizeof(float));
    OK(nc_inq_attname(series.ncid, series.varid, 0, name));
    OK(nc_get_att_text(series.ncid, series.varid, name, &units));
    CHECK(strcmp(name, "units") == 0 && units == 'K');
    OK(nc_get_att_int(series.ncid, NC_GLOBAL, "serial", &stored_serial));
    CHECK_EQ(stored_serial, serial);
    for (int record = 0; record < RECORDS; record++)
        CHECK(series_has(series, record));
    if (has_groups(series.ncid))
        check_group(series.ncid);
}

static void open_and_check(const char *path, int serial)
{
    struct series series = series_open(path, NC_NOWRITE);
    check_contents(series, serial);
    OK(nc_close(series.ncid));
}

static const int *mode_of_thread;
static int rounds;

static void write_own_files(int thread)
{
    const char *path = text("%d.nc", thread);
    for (int round = rounds - 1; round >= 0; round--) {
        int serial = thread * ROUNDS + round;
        struct series series = write_contents(path, mode_of_thread[thread], serial);
        check_contents(series, serial);
        OK(nc_close(series.ncid));
    }
}

STEP(check_the_last_files)
{
    for (int thread = 0; thread < THREADS; thread++)
        open_and_check(text("%d.nc", thread), thread * ROUNDS);
}

TEST(threads_that_use_the_flag_write_their_own_files)
{
    rounds = ROUNDS / 10;
    mode_of_thread = (const int[THREADS]){GDS, GDS, GDS, GDS | NC_CLASSIC_MODEL};
    run_crew(write_own_files);
    WITHOUT_SHIM(check_the_last_files, "");
    CHECK_EQ(report_pipeline(NULL, "/ta", "written"), THREADS * rounds * RECORDS * RECORD_BYTES);
}

TEST(threads_of_a_process_that_opted_in_write_files_of_any_format)
{
    setenv("NCGDS_VFD", "gds", 1);
    rounds = ROUNDS;
    mode_of_thread = (const int[THREADS]){NC_NETCDF4, NC_NETCDF4, NC_CLOBBER, NC_64BIT_DATA};
    run_crew(write_own_files);
    WITHOUT_SHIM(check_the_last_files, "");
    CHECK_EQ(report_pipeline(NULL, "/ta", "written"), 2 * rounds * RECORDS * RECORD_BYTES);
}

STEP(write_the_shared_file)
{
    OK(nc_close(write_contents("shared.nc", NC_NETCDF4, 1).ncid));
}

static void read_the_shared_file(__attribute__((unused)) int thread)
{
    for (int round = 0; round < ROUNDS; round++)
        open_and_check("shared.nc", 1);
}

TEST(threads_open_read_and_close_one_file)
{
    WITHOUT_SHIM(write_the_shared_file, "");
    setenv("NCGDS_VFD", "gds", 1);
    run_crew(read_the_shared_file);
    CHECK_EQ(report_pipeline(NULL, "/ta", "read"), THREADS * ROUNDS * RECORDS * RECORD_BYTES);
}

static void read_the_shared_file_once(__attribute__((unused)) int thread)
{
    open_and_check("shared.nc", 1);
}

/* A thread-safe HDF5 prints its errors on every thread but the one where libnetcdf told it not to,
 * and libnetcdf provokes some in the course of a good call. */
TEST(good_calls_print_nothing_on_any_thread)
{
    WITHOUT_SHIM(write_the_shared_file, "");
    setenv("NCGDS_VFD", "gds", 1);
    capture_stderr();
    run_crew(read_the_shared_file_once);
    const char *printed = captured_stderr();
    if (*printed)
        FAIL("the calls printed: %.500s", printed);
}
