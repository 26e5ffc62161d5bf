/* Processes that share a classic file see each other's writes wherever they do under stock. */
#include "../safety/gate.h"
#include "model.h"
#include "twins.h"

static void observe_field(int ncid, int varid, size_t record)
{
    struct census census = model_census(ncid, varid, record);
    observe("field %d of record %zu: %zu values, %zu fill", varid, record, census.values,
            census.fill);
}

static void observe_all(int ncid)
{
    observe_field(ncid, OROGRAPHY, 0);
    observe_field(ncid, LAND, 0);
    for (size_t record = 0; record < model_records(ncid); record++) {
        observe_field(ncid, TA, record);
        observe_field(ncid, HUS, record);
    }
}

/* The other process. It is started first, so that no fork or spawn tells the shim of its work. */

static int orders[2], answers[2];

/* `obey` is given each letter that is ordered. */
static void start_partner(void (*obey)(char order))
{
    CHECK(pipe(orders) == 0 && pipe(answers) == 0);
    if (fork() == 0) {
        close(orders[1]);
        for (char order; read(orders[0], &order, 1) == 1;) {
            obey(order);
            CHECK_EQ(write(answers[1], &order, 1), 1);
        }
        _exit(0);
    }
    close(answers[1]);
}

static void order(char letter)
{
    CHECK_EQ(write(orders[1], &letter, 1), 1);
    CHECK_EQ(read(answers[0], &letter, 1), 1);
}

/* It opens the file, and then looks again after each sync of its own. */
static void follow(char order)
{
    static int ncid;
    if (order == 'o')
        ncid = model_open(own_file(), NC_NOWRITE);
    OK(nc_sync(ncid));
    observe_all(ncid);
}

STEP(write_while_another_follows)
{
    start_partner(follow);
    int ncid = model_create(own_file(), NC_64BIT_OFFSET);
    order('o');
    OK(model_put(ncid, LAND, 0));
    OK(nc_sync(ncid));
    order('l');
    for (size_t record = 0; record < 4; record += 1 + record) {
        OK(model_put(ncid, TIME, record));
        OK(model_put(ncid, record % 2 ? HUS : TA, record));
        order('l');
        OK(nc_sync(ncid));
        order('l');
    }
    OK(nc_close(ncid));
}

TEST(a_reader_follows_a_writer_from_sync_to_sync)
{
    SAME_BYTES(write_while_another_follows, "");
    CHECK_EQ(report_bytes("ours.nc", "/land", "written", "host"), FIELD_BYTES);
}

/* The order is the digit of a variable, whose first field it puts. */
static void put_a_field(char order)
{
    int ncid = model_open(own_file(), NC_WRITE);
    OK(model_put(ncid, order - '0', 0));
    OK(nc_close(ncid));
}

/* Far from the blocks that stock holds, a get needs no sync. */
STEP(read_while_another_writes)
{
    start_partner(put_a_field);
    int ncid = model_create(own_file(), NC_CLOBBER);
    OK(model_put(ncid, TIME, 0));
    OK(nc_close(ncid));
    ncid = model_open(own_file(), atoi(arg));
    for (int varid = LAND; varid <= HUS; varid += varid == LAND ? 2 : 1) {
        float value;
        observe_all(ncid);
        OK(nc_get_var1_float(ncid, OROGRAPHY, SIZES(0), &value));
        order('0' + varid);
        OK(nc_get_var1_float(ncid, varid, varid == LAND ? SIZES(9000) : SIZES(0, 9000), &value));
        CHECK(value == model_value(varid, 0, 9000));
        CHECK_VALUES(ncid, varid, 0);
    }
    OK(nc_close(ncid));
}

TEST(a_get_sees_what_another_process_has_put)
{
    SAME_BYTES(read_while_another_writes, text("%d", NC_NOWRITE));
    SAME_BYTES(read_while_another_writes, text("%d", NC_WRITE));
    CHECK(report_bytes("ours.nc", "/hus", "read", "host") > 0);
}

/* The two fields of each pair share a block, and the creator keeps the file open throughout. */
STEP(take_turns_at_neighbours)
{
    start_partner(put_a_field);
    int ncid = model_create(own_file(), NC_CLOBBER);
    order('0' + LAND);
    OK(model_put(ncid, OROGRAPHY, 0));
    OK(model_put(ncid, TA, 0));
    OK(nc_sync(ncid));
    order('0' + HUS);
    OK(model_put(ncid, TIME, 0));
    OK(model_put_record(ncid, 1));
    OK(nc_close(ncid));
}

TEST(two_processes_take_turns_at_neighbouring_variables)
{
    SAME_BYTES(take_turns_at_neighbours, "");
    CHECK(stock_reads_model("ours.nc", 2));
    CHECK_EQ(report_bytes("ours.nc", "/land", "written", "host"), FIELD_BYTES);
}

/* Under stock the two would spoil each other's edges, so there is no twin. */
TEST(two_processes_put_neighbouring_variables_at_once)
{
    enum { FRAMES = 20 };
    int ncid = model_create("a.nc", NC_CLOBBER);
    for (size_t record = 0; record < FRAMES; record++)
        OK(model_put(ncid, TIME, record));
    OK(nc_close(ncid));
    struct gate start = shut_gate();
    pid_t writers[2];
    for (int i = 0; i < 2; i++) {
        if ((writers[i] = fork()) != 0)
            continue;
        ncid = model_open("a.nc", NC_WRITE);
        wait_at(start);
        for (size_t record = 0; record < FRAMES; record++)
            OK(model_put(ncid, TA + i, record));
        OK(nc_close(ncid));
        exit(0);
    }
    close(start.key);
    CHECK(wait_for(writers[0]) == 0 && wait_for(writers[1]) == 0);
    CHECK(stock_reads_model("a.nc", FRAMES));
}

/* The fill of hus has not been written at the fork. `arg` says what the child does. */
STEP(fork_with_fill_owed)
{
    int ncid = model_create(own_file(), NC_CLOBBER);
    OK(model_put(ncid, TA, 1));
    /* This leaves no change in stock's blocks, which both processes would write. */
    observe_field(ncid, OROGRAPHY, 0);
    struct gate parent_is_done = shut_gate();
    pid_t child = fork();
    if (child == 0) {
        if (strcmp(arg, "closes last") == 0)
            wait_at(parent_is_done);
        else if (strcmp(arg, "puts") == 0)
            OK(model_put(ncid, HUS, 0));
        if (strcmp(arg, "exits") != 0)
            OK(nc_close(ncid));
        exit(0);
    }
    if (strcmp(arg, "closes last") != 0)
        CHECK_EQ(wait_for(child), 0);
    OK(model_put(ncid, HUS, 1));
    OK(nc_close(ncid));
    close(parent_is_done.key);
    if (strcmp(arg, "closes last") == 0)
        CHECK_EQ(wait_for(child), 0);

    ncid = model_open(own_file(), NC_NOWRITE);
    CHECK_VALUES(ncid, HUS, 1);
    CHECK_FILL(ncid, TA, 0);
    observe_all(ncid);
}

TEST(fill_that_is_owed_at_a_fork_overwrites_no_value)
{
    const char *children[] = {"exits", "puts", "closes last"};
    for (size_t i = 0; i < LENGTH(children); i++) {
        SAME_BYTES(fork_with_fill_owed, children[i]);
        CHECK(report_bytes("ours.nc", "/hus", "written", "host") >= FIELD_BYTES);
    }
}
