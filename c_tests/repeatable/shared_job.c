/* shared_job SEED: all ranks write shared.nc, each a band of rows that may end inside a chunk. They
 * all draw the same numbers. Each leaves a checksum of its gets in got-RANK.txt. */
#include "../mpi/bands.h"
#include "field.h"

enum { MAX_FIELDS = 12, STEPS = 24 };

static int ncid, field_count;
static struct field fields[MAX_FIELDS];
static size_t record_values;

static struct box own_band(const struct field *field, size_t record)
{
    struct box box = whole_record(field, record);
    box.count[1] = field->rows / ranks;
    box.start[1] = rank * box.count[1];
    return box;
}

static void append(struct field *field)
{
    put_box(ncid, field, own_band(field, next_record(field)));
}

static void add_field(enum kind kind)
{
    struct field *field = &fields[field_count++];
    OK(nc_redef(ncid));
    *field = define_field(ncid, kind, record_values, ranks);
    OK(nc_enddef(ncid));
    OK(nc_var_par_access(ncid, field->varid, NC_COLLECTIVE));
    append(field);
}

static void rewrite_columns(struct field *field)
{
    struct box box = own_band(field, below(field->records));
    box.start[2] = percent(50) ? 0 : below(field->columns);
    box.count[2] -= box.start[2];
    put_box(ncid, field, box);
}

static void reopen(void)
{
    OK(nc_close(ncid));
    OK(nc_open_par("shared.nc", NC_WRITE | gds_flag(), MPI_COMM_WORLD, MPI_INFO_NULL, &ncid));
    for (int i = 0; i < field_count; i++)
        OK(nc_var_par_access(ncid, fields[i].varid, NC_COLLECTIVE));
}

static void take_step(void)
{
    struct field *field = &fields[below(field_count)];
    int action = below(100);
    if (action < 35) {
        for (int i = 0; i < field_count; i++)
            append(&fields[i]);
    } else if (action < 55) {
        rewrite_columns(field);
    } else if (action < 70) {
        for (size_t record = below(field->records); record < field->records; record++)
            get_box(ncid, field, own_band(field, record));
    } else if (action < 80) {
        OK(nc_sync(ncid));
    } else if (action < 85) {
        reopen();
    } else if (action < 93 || field_count == MAX_FIELDS) {
        OK(nc_redef(ncid));
        put_attribute(ncid, field->varid);
        OK(nc_enddef(ncid));
    } else {
        add_field(below(STRINGS));
    }
}

int main(int argc, char **argv)
{
    start_ranks(argc, argv);
    CHECK_EQ(argc, 2);
    if (rank > 0)
        CHECK(freopen("/dev/null", "w", stdout));
    start_job(atoi(argv[1]));
    record_values = getenv("NCGDS_TEST_SMALL_RECORDS") ? 1 << 14 : 1 << 17;
    OK(nc_create_par("shared.nc", NC_NETCDF4 | gds_flag(), MPI_COMM_WORLD, MPI_INFO_NULL, &ncid));
    OK(nc_enddef(ncid));
    /* No strings: HDF5 cannot write them from many ranks. */
    const enum kind kinds[] = {DEFLATED, UNFILTERED, DEFLATED, TINY, CONTIGUOUS, DEFLATED};
    for (size_t i = 0; i < LENGTH(kinds); i++)
        add_field(kinds[i]);
    for (int step = 0; step < STEPS; step++)
        take_step();
    OK(nc_close(ncid));
    save_checksum(text("got-%d.txt", rank));
    MPI_Finalize();
    return 0;
}
