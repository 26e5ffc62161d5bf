/* Wherever a rename and its sync are killed, stock finds the file as it was before or as it is
 * after, and can rename further. What it should find comes from the same calls under stock. */
#include "writer.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

enum { X, Y, DIMS, MAX_DIMS = 8, LEN = 6, WIDEST_TYPE = 8, LARGE = 1 << 20, MAX_WRITES = 5000 };

/* Past 8 members or attributes, HDF5 keeps them in a heap. Past 250 variables, a dimension's list
 * of them is too long for the blocks of that heap. */
enum { FEW, MANY, HUNDREDS, ALONE, ALONE_BUT_FOR_X, NOBODY };
static const struct crowd {
    int variables, attributes;
    bool has_x, has_more;
} crowds[] = {
    [FEW] = {2, 1, true, true},
    [MANY] = {8, 9, true, true},
    [HUNDREDS] = {260, 0, true, true},
    [ALONE] = {.variables = 1},
    [ALONE_BUT_FOR_X] = {.variables = 1, .has_x = true},
    [NOBODY] = {.variables = 0},
};

struct file {
    int root, inner;
};

static void add_variable(int group, const char *name, int rank, const int *dimids, int attributes)
{
    int varid;
    OK(nc_def_var(group, name, NC_INT, rank, dimids, &varid));
    for (int i = 0; i < attributes; i++)
        OK(nc_put_att_string(group, varid, text("a%d", i), 1, &name));
}

static void put_all(int group)
{
    int variables, values[LEN * LEN];
    OK(nc_inq_nvars(group, &variables));
    for (int varid = 0; varid < variables; varid++) {
        for (size_t i = 0; i < LENGTH(values); i++)
            values[i] = 100 * varid + i;
        OK(nc_put_var_int(group, varid, values));
    }
}

/* The dimension x may have a coordinate variable, and y has none. Both groups use both. */
static struct file create(const char *path, struct crowd crowd)
{
    struct file file;
    int dimids[DIMS], type;
    OK(nc_create(path, NC_NETCDF4 | gds_flag(), &file.root));
    OK(nc_def_grp(file.root, "inner", &file.inner));
    OK(nc_def_dim(file.root, "x", LEN, &dimids[X]));
    OK(nc_def_dim(file.root, "y", LEN, &dimids[Y]));
    if (crowd.has_x)
        add_variable(file.root, "x", 1, &dimids[X], crowd.attributes);
    if (crowd.has_more) {
        OK(nc_def_opaque(file.root, 3, "a_named_type", &type));
        OK(nc_put_att_text(file.root, NC_GLOBAL, "title", 7, "renames"));
        add_variable(file.root, "along_y", 1, &dimids[Y], crowd.attributes);
    }
    for (int i = 0; i < crowd.variables; i++)
        add_variable(i % 2 ? file.inner : file.root, text("v%d", i), DIMS, dimids,
                     crowd.attributes);
    put_all(file.root);
    put_all(file.inner);
    OK(nc_sync(file.root));
    return file;
}

static __typeof__(nc_rename_dim) *rename_dim = nc_rename_dim;
static __typeof__(nc_rename_var) *rename_var = nc_rename_var;
static __typeof__(nc_rename_att) *rename_att = nc_rename_att;

/* Takes those from libnetcdf itself, as ctypes would. */
static void rename_past_the_shim(void)
{
    Dl_info library;
    CHECK(dladdr(dlsym(RTLD_DEFAULT, "NC4_inq"), &library));
    void *libnetcdf = dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    CHECK(*(void **)&rename_dim = dlsym(libnetcdf, "nc_rename_dim"));
    CHECK(*(void **)&rename_var = dlsym(libnetcdf, "nc_rename_var"));
    CHECK(*(void **)&rename_att = dlsym(libnetcdf, "nc_rename_att"));
    CHECK(rename_dim != nc_rename_dim);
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
    OK(rename_var(group, varid, name_after(round, first)));
}

static void plain_dimension(struct file file, int round)
{
    OK(rename_dim(file.root, Y, name_after(round, "y")));
}

static void dimension_away_from_its_coordinate(struct file file, int round)
{
    OK(rename_dim(file.root, X, name_after(round, "x")));
}

static void coordinate_away_from_its_dimension(struct file file, int round)
{
    rename_variable_in(file.root, "x", round);
}

static void one_coordinate_made_and_another_unmade(struct file file, int round)
{
    OK(rename_dim(file.root, Y, round == 0 ? "along_y" : "y"));
    OK(rename_dim(file.root, X, round == 0 ? "other_x" : "x"));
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
    OK(rename_att(file.root, NC_GLOBAL, name_after(round - 1, "title"),
                  name_after(round, "title")));
}

/* The dimension's third dataset gets the place and the very bytes of its first. The new group
 * leaves free space for it to continue in, once it has a variable. */
static void unused_dimension_twice_and_then_a_variable(struct file file, int round)
{
    int id;
    if (round == 0) {
        OK(nc_def_grp(file.inner, "innermost", &id));
        OK(nc_put_att_string(id, NC_GLOBAL, "a", 1, (const char *[]){"hello"}));
    }
    if (round < 2)
        OK(nc_rename_dim(file.root, X, name_after(round, "x")));
    else
        OK(nc_def_var(file.inner, "user", NC_INT, DIMS, (int[]){X, Y}, &id));
}

static void variable_with_a_new_dimension_of_another_group(struct file file, int round)
{
    int dimid, varid;
    OK(nc_def_dim(file.root, text("z%d", round), LEN, &dimid));
    OK(nc_def_var(file.inner, text("user%d", round), NC_INT, 1, &dimid, &varid));
}

static void coordinate_with_a_new_second_dimension_of_another_group(struct file file, int round)
{
    int dimids[2], varid;
    OK(nc_def_dim(file.inner, text("user%d", round), LEN, &dimids[0]));
    OK(nc_def_dim(file.root, text("z%d", round), LEN, &dimids[1]));
    OK(nc_def_var(file.inner, text("user%d", round), NC_INT, 2, dimids, &varid));
}

static void variable_with_a_new_type_of_another_group(struct file file, int round)
{
    int type, varid;
    OK(nc_def_opaque(file.root, 5, text("type%d", round), &type));
    OK(nc_def_var(file.inner, text("user%d", round), type, 1, (int[]){X}, &varid));
}

typedef void make_change(struct file file, int round);
static const struct {
    const char *name;
    make_change *make;
} changes[] = {
#define CHANGE(function) {#function, function}
    CHANGE(plain_dimension),
    CHANGE(dimension_away_from_its_coordinate),
    CHANGE(coordinate_away_from_its_dimension),
    CHANGE(one_coordinate_made_and_another_unmade),
    CHANGE(plain_variable),
    CHANGE(group),
    CHANGE(attribute),
    CHANGE(unused_dimension_twice_and_then_a_variable),
    CHANGE(variable_with_a_new_dimension_of_another_group),
    CHANGE(coordinate_with_a_new_second_dimension_of_another_group),
    CHANGE(variable_with_a_new_type_of_another_group),
};
/* So many come first that only rename. */
enum { RENAMES = 7 };

static int number_of(make_change *make)
{
    int number = 0;
    while (changes[number].make != make)
        number++;
    return number;
}

/* The change is made in rounds 0 to `rounds` - 1, each with a sync. */
struct story {
    int change, crowd, rounds;
};

/* Is killed before a write of the last round, unless `fatal_write` is 0 or there are fewer. */
static void play(const char *path, struct story story, int fatal_write)
{
    struct file file = create(path, crowds[story.crowd]);
    for (int round = 0; round < story.rounds; round++) {
        if (round == story.rounds - 1)
            arm_fault(KILL, fatal_write);
        changes[story.change].make(file, round);
        OK(nc_sync(file.root));
    }
    OK(nc_close(file.root));
}

static uint64_t digest(const void *bytes, size_t size)
{
    uint64_t sum = size;
    for (size_t i = 0; i < size; i++)
        sum = sum * 1000003 + ((const unsigned char *)bytes)[i];
    return sum;
}

/* Takes the values, and frees them. */
static void describe_values(int ncid, nc_type type, void *values, size_t count, FILE *to)
{
    char name[NC_MAX_NAME + 1];
    size_t size;
    OK(nc_inq_type(ncid, type, name, &size));
    fprintf(to, " = %zu %s", count, name);
    if (type != NC_STRING)
        fprintf(to, " %" PRIx64, digest(values, count * size));
    for (size_t i = 0; type == NC_STRING && i < count; i++)
        fprintf(to, " %s", ((char **)values)[i]);
    free(values);
}

static void describe_attributes(int ncid, int varid, FILE *to)
{
    int attributes;
    OK(nc_inq_varnatts(ncid, varid, &attributes));
    for (int i = 0; i < attributes; i++) {
        char name[NC_MAX_NAME + 1];
        nc_type type;
        size_t count;
        OK(nc_inq_attname(ncid, varid, i, name));
        OK(nc_inq_att(ncid, varid, name, &type, &count));
        void *values = calloc(count, WIDEST_TYPE);
        OK(nc_get_att(ncid, varid, name, values));
        fprintf(to, "\n  attribute %s", name);
        describe_values(ncid, type, values, count, to);
    }
}

static void describe_storage(int ncid, int varid, FILE *to)
{
    int layout, endian, no_fill, shuffle, level;
    size_t chunk[DIMS] = {0};
    OK(nc_inq_var_chunking(ncid, varid, &layout, chunk));
    OK(nc_inq_var_endian(ncid, varid, &endian));
    OK(nc_inq_var_fill(ncid, varid, &no_fill, NULL));
    OK(nc_inq_var_deflate(ncid, varid, &shuffle, NULL, &level));
    fprintf(to, "\n  storage %d %zu %zu %d %d %d %d", layout, chunk[0], chunk[1], endian, no_fill,
            shuffle, level);
}

static void describe_variable(int ncid, int varid, FILE *to)
{
    char name[NC_MAX_NAME + 1];
    int type, rank, dimids[DIMS];
    size_t count = 1, len;
    OK(nc_inq_var(ncid, varid, name, &type, &rank, dimids, NULL));
    fprintf(to, "\nvariable %s", name);
    for (int d = 0; d < rank; d++) {
        OK(nc_inq_dim(ncid, dimids[d], name, &len));
        fprintf(to, " %s", name);
        count *= len;
    }
    void *values = calloc(count, WIDEST_TYPE);
    OK(nc_get_var(ncid, varid, values));
    describe_values(ncid, type, values, count, to);
    describe_storage(ncid, varid, to);
    describe_attributes(ncid, varid, to);
}

static void describe_group(int ncid, FILE *to)
{
    char name[NC_MAX_NAME + 1];
    int types, dimensions, dimids[MAX_DIMS], variables, groups, inner;
    size_t len;
    OK(nc_inq_grpname(ncid, name));
    OK(nc_inq_typeids(ncid, &types, NULL));
    fprintf(to, "\ngroup %s with %d types", name, types);
    describe_attributes(ncid, NC_GLOBAL, to);
    OK(nc_inq_dimids(ncid, &dimensions, dimids, false));
    for (int d = 0; d < dimensions; d++) {
        OK(nc_inq_dim(ncid, dimids[d], name, &len));
        fprintf(to, "\ndimension %s = %zu", name, len);
    }
    OK(nc_inq_nvars(ncid, &variables));
    for (int varid = 0; varid < variables; varid++)
        describe_variable(ncid, varid, to);
    OK(nc_inq_grps(ncid, &groups, &inner));
    if (groups > 0)
        describe_group(inner, to);
}

/* All that the file has. Unlike same_files, it names each variable's dimensions. */
static char *describe_file(const char *path)
{
    int ncid;
    char *description;
    size_t size;
    FILE *to = open_memstream(&description, &size);
    OK(nc_open(path, NC_NOWRITE, &ncid));
    describe_group(ncid, to);
    OK(nc_close(ncid));
    fclose(to);
    return description;
}

/* How many dimensions of the variables, in the group and below, have a name with this start. */
static int count_dimensions(int ncid, const char *start)
{
    char name[NC_MAX_NAME + 1];
    int count = 0, variables, rank, dimids[DIMS], groups, inner;
    OK(nc_inq_nvars(ncid, &variables));
    for (int varid = 0; varid < variables; varid++) {
        OK(nc_inq_var(ncid, varid, NULL, NULL, &rank, dimids, NULL));
        for (int d = 0; d < rank; d++) {
            OK(nc_inq_dimname(ncid, dimids[d], name));
            count += strstr(name, start) == name;
        }
    }
    OK(nc_inq_grps(ncid, &groups, &inner));
    return groups > 0 ? count + count_dimensions(inner, start) : count;
}

/* This only works if the dimensions and their variables still name each other. */
static void rename_both_dimensions(const char *path)
{
    int ncid;
    OK(nc_open(path, NC_WRITE, &ncid));
    /* Stock only updates the variables that it has looked at. */
    count_dimensions(ncid, "");
    for (int dimid = 0; dimid < DIMS; dimid++)
        OK(nc_rename_dim(ncid, dimid, text("restarted%d", dimid)));
    int uses = count_dimensions(ncid, "restarted");
    OK(nc_close(ncid));
    OK(nc_open(path, NC_NOWRITE, &ncid));
    CHECK_EQ(count_dimensions(ncid, "restarted"), uses);
    OK(nc_close(ncid));
}

/* Many variables take hundreds of writes, which are all alike. */
static int next_to_try(int write)
{
    return write < 16 ? write + 1 : 2 * write;
}

static const char *killed_before(int write)
{
    return text("killed-%d.nc", write);
}

/* Each file is looked at in a child, because a damaged one may crash stock. */
STEP(each_file_is_old_or_new)
{
    struct story story;
    int last;
    CHECK_EQ(sscanf(arg, "%d %d %d %d", &story.change, &story.crowd, &story.rounds, &last), 4);
    play("old.nc", (struct story){story.change, story.crowd, story.rounds - 1}, 0);
    play("new.nc", story, 0);
    const char *old = describe_file("old.nc"), *new = describe_file("new.nc");
    for (int write = 1; write <= last; write = next_to_try(write)) {
        pid_t pid = fork();
        if (pid == 0) {
            const char *found = describe_file(killed_before(write));
            CHECK(strcmp(found, new) == 0 || (write < last && strcmp(found, old) == 0));
            rename_both_dimensions(killed_before(write));
            _exit(0);
        }
        if (wait_for(pid) != 0)
            FAIL("%s, in crowd %d, killed before write %d of round %d", changes[story.change].name,
                 story.crowd, write, story.rounds - 1);
    }
}

static bool is_killed(struct story story, int write)
{
    pid_t pid = fork();
    if (pid == 0) {
        play(killed_before(write), story, write);
        exit(0);
    }
    int status = wait_for(pid);
    CHECK(status == 128 + SIGKILL || (status == 0 && write > 1));
    return status != 0;
}

static void kill_at_writes(int change, int crowd, int rounds)
{
    /* This starts the libraries, once for all the forks. */
    play("unharmed.nc", (struct story){change, FEW, 0}, 0);
    int write = 1;
    for (; is_killed((struct story){change, crowd, rounds}, write); write = next_to_try(write))
        CHECK(write < MAX_WRITES);
    CHECK(strcmp(report_driver(killed_before(write)), "gds") == 0);
    WITHOUT_SHIM(each_file_is_old_or_new, text("%d %d %d %d", change, crowd, rounds, write));
}

TEST(a_kill_in_the_sync_of_a_rename_leaves_the_old_file_or_the_new)
{
    for (int change = 0; change < RENAMES; change++) {
        kill_at_writes(change, FEW, 1);
        kill_at_writes(change, FEW, 2);
        kill_at_writes(change, MANY, 2);
    }
}

TEST(so_does_one_for_a_dimension_with_hundreds_of_variables)
{
    kill_at_writes(number_of(plain_dimension), HUNDREDS, 1);
}

/* HDF5 can then give the new list of its dimensions the old one's place in the heap, and leave its
 * header as it was. */
TEST(so_does_one_for_a_dimension_with_a_single_variable)
{
    kill_at_writes(number_of(plain_dimension), ALONE, 1);
    kill_at_writes(number_of(plain_dimension), ALONE, 2);
    kill_at_writes(number_of(dimension_away_from_its_coordinate), ALONE_BUT_FOR_X, 1);
    kill_at_writes(number_of(coordinate_away_from_its_dimension), ALONE_BUT_FOR_X, 1);
}

TEST(a_dimension_in_the_place_of_a_deleted_one_is_as_safe_as_any)
{
    kill_at_writes(number_of(unused_dimension_twice_and_then_a_variable), NOBODY, 3);
}

TEST(a_new_variable_appears_together_with_what_it_needs_of_another_group)
{
    kill_at_writes(number_of(variable_with_a_new_dimension_of_another_group), FEW, 1);
    kill_at_writes(number_of(coordinate_with_a_new_second_dimension_of_another_group), FEW, 1);
    kill_at_writes(number_of(variable_with_a_new_type_of_another_group), FEW, 1);
}

struct large_file {
    struct file file;
    int contiguous, compressed, *values;
};

/* Only the compressed variable has been put, and has more values than may wait in memory. */
static struct large_file create_large(const char *path)
{
    setenv("NCGDS_MEMORY", "1M", 1);
    struct large_file large = {create(path, crowds[FEW]), .values = malloc(LARGE * sizeof(int))};
    int root = large.file.root, dimid;
    OK(nc_def_dim(root, "large", LARGE, &dimid));
    OK(nc_def_var(root, "contiguous", NC_INT, 1, &dimid, &large.contiguous));
    OK(nc_def_var(root, "compressed", NC_INT, 1, &dimid, &large.compressed));
    OK(nc_def_var_chunking(root, large.compressed, NC_CHUNKED, SIZES(LARGE / 16)));
    OK(nc_def_var_deflate(root, large.compressed, 0, 1, 1));
    for (size_t i = 0; i < LARGE; i++)
        large.values[i] = rand();
    OK(nc_put_var_int(root, large.compressed, large.values));
    OK(nc_sync(root));
    return large;
}

STEP(write_the_old_file)
{
    OK(nc_close(create_large("old.nc").file.root));
}

/* Without the rename, each of these would flush the file: a first put to much contiguous storage,
 * an overwrite of the compressed values, and a fork. */
static void rename_and_go_on_until_killed(int change)
{
    struct large_file large = create_large("killed.nc");
    changes[change].make(large.file, 0);
    OK(nc_put_var_int(large.file.root, large.contiguous, large.values));
    OK(nc_put_var_int(large.file.root, large.compressed, large.values));
    if (fork() == 0)
        _exit(0);
    raise(SIGKILL);
}

STEP(the_file_is_old)
{
    CHECK(strcmp(describe_file("killed.nc"), describe_file("old.nc")) == 0);
}

static void kill_between_each_rename_and_its_sync(void)
{
    WITH_SHIM(write_the_old_file, "");
    CHECK_EQ(report_pipeline("old.nc", "/compressed", "written"), LARGE * sizeof(int));
    WITHOUT_SHIM(write_the_old_file, "");
    for (int change = 0; change < RENAMES; change++) {
        /* libnetcdf renames a group in one go. */
        if (changes[change].make == group)
            continue;
        pid_t pid = fork();
        if (pid == 0)
            rename_and_go_on_until_killed(change);
        CHECK_EQ(wait_for(pid), 128 + SIGKILL);
        WITHOUT_SHIM(the_file_is_old, "");
    }
}

TEST(no_flush_between_a_rename_and_its_sync_publishes_half_of_it)
{
    kill_between_each_rename_and_its_sync();
}

TEST(nor_does_one_after_a_rename_that_has_passed_the_shim_by)
{
    rename_past_the_shim();
    kill_between_each_rename_and_its_sync();
}

/* The bytes of the open files that have no name. */
static off_t temporary_bytes(void)
{
    off_t bytes = 0;
    struct stat file;
    for (int fd = STDERR_FILENO + 1; fd < 256; fd++)
        if (fstat(fd, &file) == 0 && S_ISREG(file.st_mode) && file.st_nlink == 0)
            bytes += file.st_size;
    return bytes;
}

static void overwrite(struct large_file large, int times)
{
    while (times--) {
        for (size_t i = 0; i < LARGE; i++)
            large.values[i] = rand();
        OK(nc_put_var_int(large.file.root, large.compressed, large.values));
        OK(nc_put_var_int(large.file.root, large.contiguous, large.values));
    }
}

static void check_values(int ncid, struct large_file large)
{
    static int found[LARGE];
    OK(nc_get_var_int(ncid, large.compressed, found));
    CHECK_BYTES(found, large.values, sizeof found);
    OK(nc_get_var_int(ncid, large.contiguous, found));
    CHECK_BYTES(found, large.values, sizeof found);
}

TEST(overwrites_that_wait_for_the_sync_of_a_rename_take_no_more_room_than_the_file)
{
    struct large_file large = create_large("a.nc");
    attribute(large.file, 0);
    overwrite(large, 4);
    off_t waiting = temporary_bytes();
    OK(nc_close(large.file.root));
    struct stat file;
    CHECK_EQ(stat("a.nc", &file), 0);
    CHECK(waiting > 0 && waiting <= file.st_size);
    OK(nc_open("a.nc", NC_NOWRITE, &large.file.root));
    check_values(large.file.root, large);
}

TEST(a_child_keeps_the_values_that_waited_at_its_fork)
{
    struct large_file large = create_large("a.nc");
    attribute(large.file, 0);
    overwrite(large, 1);
    CHECK(temporary_bytes() > 0);
    int parent_is_done[2];
    CHECK_EQ(pipe(parent_is_done), 0);
    pid_t pid = fork();
    if (pid == 0) {
        static int found[LARGE];
        close(parent_is_done[1]);
        CHECK_EQ(read(parent_is_done[0], found, 1), 0);
        OK(nc_get_var_int(large.file.root, large.compressed, found));
        CHECK_BYTES(found, large.values, sizeof found);
        _exit(0);
    }
    overwrite(large, 2);
    close(parent_is_done[1]);
    CHECK_EQ(wait_for(pid), 0);
    check_values(large.file.root, large);
}
