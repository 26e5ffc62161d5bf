/* Wherever a rename and its sync are killed, stock finds the file as it was before or as it is
 * after, and can rename further. What it should find comes from the same calls under stock. */
#include "writer.h"

#include <signal.h>
#include <unistd.h>

enum { X, Y, DIMS, LEN = 6, LARGE = 1 << 19, MAX_WRITES = 5000 };

/* Past 8 members or attributes, HDF5 keeps them in a heap. Past 250 variables, a dimension's list
 * of them is too long for the blocks of that heap. */
enum { FEW, MANY, HUNDREDS };
static const struct crowd {
    int variables, attributes;
} crowds[] = {[FEW] = {2, 1}, [MANY] = {8, 9}, [HUNDREDS] = {260, 0}};

struct file {
    int root, inner;
};

static void add_variable(int group, const char *name, int rank, const int *dimids, int attributes)
{
    int varid, values[LEN * LEN];
    OK(nc_def_var(group, name, NC_INT, rank, dimids, &varid));
    for (int i = 0; i < attributes; i++)
        OK(nc_put_att_string(group, varid, text("a%d", i), 1, &name));
    for (size_t i = 0; i < LENGTH(values); i++)
        values[i] = 100 * varid + i;
    OK(nc_put_var_int(group, varid, values));
}

/* The dimension x has a coordinate variable, and y has none. Both groups use both. */
static struct file create(const char *path, struct crowd crowd)
{
    struct file file;
    int dimids[DIMS], type;
    OK(nc_create(path, NC_NETCDF4 | gds_flag(), &file.root));
    OK(nc_def_grp(file.root, "inner", &file.inner));
    OK(nc_def_dim(file.root, "x", LEN, &dimids[X]));
    OK(nc_def_dim(file.root, "y", LEN, &dimids[Y]));
    OK(nc_def_opaque(file.root, 3, "a_named_type", &type));
    OK(nc_put_att_text(file.root, NC_GLOBAL, "title", 7, "renames"));
    add_variable(file.root, "x", 1, &dimids[X], crowd.attributes);
    add_variable(file.root, "along_y", 1, &dimids[Y], crowd.attributes);
    for (int i = 0; i < crowd.variables; i++)
        add_variable(i % 2 ? file.inner : file.root, text("v%d", i), DIMS, dimids,
                     crowd.attributes);
    OK(nc_sync(file.root));
    return file;
}

/* Each change is made twice, in `round` 0 and 1, so that the second takes the space that the first
 * has freed. The name grows, and then shrinks. */
static const char *name_after(int round, const char *first)
{
    return round < 0 ? first : text(round == 0 ? "%s_with_a_longer_name" : "%s_short", first);
}

static void rename_variable_in(int group, const char *first, int round)
{
    int varid;
    OK(nc_inq_varid(group, name_after(round - 1, first), &varid));
    OK(nc_rename_var(group, varid, name_after(round, first)));
}

static void plain_dimension(struct file file, int round)
{
    OK(nc_rename_dim(file.root, Y, name_after(round, "y")));
}

static void dimension_away_from_its_coordinate(struct file file, int round)
{
    OK(nc_rename_dim(file.root, X, name_after(round, "x")));
}

static void coordinate_away_from_its_dimension(struct file file, int round)
{
    rename_variable_in(file.root, "x", round);
}

static void one_coordinate_made_and_another_unmade(struct file file, int round)
{
    OK(nc_rename_dim(file.root, Y, round == 0 ? "along_y" : "y"));
    OK(nc_rename_dim(file.root, X, round == 0 ? "other_x" : "x"));
}

static void plain_variable(struct file file, int round)
{
    rename_variable_in(file.inner, "v1", round);
}

static void group(struct file file, int round)
{
    OK(nc_rename_grp(file.inner, name_after(round, "inner")));
}

static void attribute(struct file file, int round)
{
    OK(nc_rename_att(file.root, NC_GLOBAL, name_after(round - 1, "title"),
                     name_after(round, "title")));
}

static const struct change {
    const char *name;
    void (*make)(struct file file, int round);
} changes[] = {
#define CHANGE(function) {#function, function}
    CHANGE(plain_dimension),
    CHANGE(dimension_away_from_its_coordinate),
    CHANGE(coordinate_away_from_its_dimension),
    CHANGE(one_coordinate_made_and_another_unmade),
    CHANGE(plain_variable),
    CHANGE(group),
    CHANGE(attribute),
};

/* Makes the change in rounds 0 to `rounds` - 1, and is killed before a write of the last. */
STEP(write_file_with_renames)
{
    char path[32];
    int change, crowd, rounds, fatal_write;
    CHECK_EQ(sscanf(arg, "%31s %d %d %d %d", path, &change, &crowd, &rounds, &fatal_write), 5);
    struct file file = create(path, crowds[crowd]);
    for (int round = 0; round < rounds; round++) {
        if (round == rounds - 1)
            arm_fault(KILL, fatal_write);
        changes[change].make(file, round);
        OK(nc_sync(file.root));
    }
    OK(nc_close(file.root));
}

/* It names each variable's dimensions, which same_files does not compare. */
static void describe_group(int ncid, FILE *to)
{
    char name[NC_MAX_NAME + 1];
    int variables, rank, dimids[DIMS], groups, inner;
    OK(nc_inq_nvars(ncid, &variables));
    for (int varid = 0; varid < variables; varid++) {
        OK(nc_inq_var(ncid, varid, name, NULL, &rank, dimids, NULL));
        fprintf(to, "\n%s", name);
        for (int d = 0; d < rank; d++) {
            OK(nc_inq_dimname(ncid, dimids[d], name));
            fprintf(to, " %s", name);
        }
    }
    OK(nc_inq_grps(ncid, &groups, &inner));
    if (groups > 0)
        describe_group(inner, to);
}

static char *describe(int ncid)
{
    char *description;
    size_t size;
    FILE *to = open_memstream(&description, &size);
    describe_group(ncid, to);
    fclose(to);
    return description;
}

static bool is_like(const char *path, const char *expected)
{
    int ncids[2];
    OK(nc_open(path, NC_NOWRITE, &ncids[0]));
    OK(nc_open(expected, NC_NOWRITE, &ncids[1]));
    bool same_names = strcmp(describe(ncids[0]), describe(ncids[1])) == 0;
    OK(nc_close(ncids[0]));
    OK(nc_close(ncids[1]));
    capture_stderr();
    bool same = same_names && same_files(path, expected);
    captured_stderr();
    return same;
}

/* This only works if the dimensions and their variables still name each other. */
static void rename_both_dimensions(const char *path)
{
    int ncid;
    OK(nc_open(path, NC_WRITE, &ncid));
    /* Stock only updates the variables that it has looked at. */
    free(describe(ncid));
    for (int dimid = 0; dimid < DIMS; dimid++)
        OK(nc_rename_dim(ncid, dimid, text("restarted%d", dimid)));
    OK(nc_close(ncid));
    OK(nc_open(path, NC_NOWRITE, &ncid));
    CHECK(strstr(describe(ncid), " restarted0 restarted1"));
    OK(nc_close(ncid));
}

STEP(the_file_is_old_or_new)
{
    CHECK(is_like("killed.nc", "old.nc") || is_like("killed.nc", "new.nc"));
    rename_both_dimensions("killed.nc");
}

/* Many variables take hundreds of writes, which are all alike. */
static int next_to_try(int write)
{
    return write < 16 ? write + 1 : 2 * write;
}

static void kill_at_writes(int change, int crowd, int rounds)
{
    WITHOUT_SHIM(write_file_with_renames, text("old.nc %d %d %d 0", change, crowd, rounds - 1));
    WITHOUT_SHIM(write_file_with_renames, text("new.nc %d %d %d 0", change, crowd, rounds));
    for (int write = 1, status = -1; status != 0; write = next_to_try(write)) {
        CHECK(write < MAX_WRITES);
        status = run_step(SHIM, "write_file_with_renames",
                          text("killed.nc %d %d %d %d", change, crowd, rounds, write));
        CHECK(status == 128 + SIGKILL || (status == 0 && write > 1));
        (void)the_file_is_old_or_new;
        if (run_step(STOCK, "the_file_is_old_or_new", "") != 0)
            FAIL("%s, with %d variables, killed before write %d of round %d", changes[change].name,
                 crowds[crowd].variables, write, rounds - 1);
    }
    CHECK(strcmp(report_driver("killed.nc"), "gds") == 0);
}

TEST(a_kill_in_the_sync_of_a_rename_leaves_the_old_file_or_the_new)
{
    for (size_t change = 0; change < LENGTH(changes); change++) {
        kill_at_writes(change, FEW, 1);
        kill_at_writes(change, FEW, 2);
        kill_at_writes(change, MANY, 2);
    }
}

TEST(so_does_one_for_a_dimension_with_hundreds_of_variables)
{
    kill_at_writes(0, HUNDREDS, 1);
}

/* Without the rename, each of these would flush the file: a first put to much contiguous storage,
 * an overwrite of more compressed values than may wait in memory, and a fork. */
STEP(rename_and_go_on_until_killed)
{
    setenv("NCGDS_MEMORY", "1M", 1);
    struct file file = create("killed.nc", crowds[FEW]);
    int dimid, contiguous, compressed, *values = malloc(LARGE * sizeof *values);
    OK(nc_def_dim(file.root, "large", LARGE, &dimid));
    OK(nc_def_var(file.root, "contiguous", NC_INT, 1, &dimid, &contiguous));
    OK(nc_def_var(file.root, "compressed", NC_INT, 1, &dimid, &compressed));
    OK(nc_def_var_chunking(file.root, compressed, NC_CHUNKED, SIZES(LARGE / 16)));
    OK(nc_def_var_deflate(file.root, compressed, 0, 1, 1));
    for (size_t i = 0; i < LARGE; i++)
        values[i] = rand();
    OK(nc_put_var_int(file.root, compressed, values));
    OK(nc_sync(file.root));
    if (*arg) {
        changes[atoi(arg)].make(file, 0);
        OK(nc_put_var_int(file.root, contiguous, values));
        OK(nc_put_var_int(file.root, compressed, values));
        if (fork() == 0)
            _exit(0);
        raise(SIGKILL);
    }
    OK(nc_close(file.root));
}

STEP(the_file_is_old)
{
    CHECK(is_like("killed.nc", "old.nc"));
}

TEST(no_flush_between_a_rename_and_its_sync_publishes_half_of_it)
{
    WITHOUT_SHIM(rename_and_go_on_until_killed, "");
    CHECK_EQ(rename("killed.nc", "old.nc"), 0);
    WITH_SHIM(rename_and_go_on_until_killed, "");
    CHECK_EQ(report_pipeline("killed.nc", "/compressed", "written"), LARGE * sizeof(int));
    for (size_t change = 0; change < LENGTH(changes); change++) {
        /* libnetcdf renames a group in one go. */
        if (changes[change].make == group)
            continue;
        CHECK_EQ(run_step(SHIM, "rename_and_go_on_until_killed", text("%zu", change)),
                 128 + SIGKILL);
        WITHOUT_SHIM(the_file_is_old, "");
    }
}
