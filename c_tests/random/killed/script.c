/* Draws a script from a seed, and prints it. */
#include "killed.h"

/* What the generator has to remember of the calls so far. */
struct history {
    bool defining;
    size_t rows_put[MAX_VARIABLES];
    bool may_set_fill[MAX_VARIABLES];
    bool dimension_is_used[UNLIMITED_DIMS];
    bool keeps_its_name[MAX_DIMS];
    int attribute_count[1 + MAX_VARIABLES]; /* the file's come first */
};

static struct script *script;
static struct history history;

static struct call *add_call(enum action action, int variable)
{
    /* libnetcdf takes every variable as written once anything but a put or get ends define mode. */
    if (action == END_DEFINE || action == CLOSE || (action == SYNC && history.defining))
        memset(history.may_set_fill, 0, sizeof history.may_set_fill);
    if (action != SET_CACHE && action != RENAME_DIM)
        history.defining = action == DEFINE || action == SET_FILL || action == SET_ATTRIBUTE;
    CHECK(script->call_count < MAX_CALLS);
    struct call *call = &script->calls[script->call_count++];
    *call = (struct call){.action = action, .variable = variable};
    return call;
}

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

enum shape { RECORDS, STATE, CONTIGUOUS, TINY_CHUNKS, STRINGS, COORDINATE, LARGE };

static void choose_shape(struct variable *variable, enum shape shape)
{
    size_t *chunk = variable->chunk;
    bool unlimited = shape != STATE && shape != CONTIGUOUS;
    switch (shape) {
    case RECORDS:
    case STATE:
    case CONTIGUOUS:
        variable->rows = unlimited ? 40 : between(1, 12);
        variable->width = between(20, 2000);
        chunk[0] = percent(40) ? 1 : smaller(between(2, 8), variable->rows);
        chunk[1] = percent(50) ? variable->width : between(variable->width / 4, variable->width);
        if (shape == CONTIGUOUS)
            chunk[0] = chunk[1] = 0;
        break;
    case TINY_CHUNKS:
        /* A node of the chunk index holds 64. */
        unlimited = percent(70);
        variable->rows = between(16, 30);
        variable->width = between(60, 120);
        chunk[0] = between(1, 2);
        chunk[1] = between(3, 6);
        break;
    case STRINGS:
    case COORDINATE:
        variable->rows = 40;
        variable->width = chunk[1] = 1;
        chunk[0] = between(1, 16);
        break;
    case LARGE:
        unlimited = percent(30);
        variable->rows = between(6, 10);
        variable->width = between(50000, 80000);
        chunk[0] = between(1, 4);
        chunk[1] = variable->width / between(1, 2);
        if (!unlimited && percent(20))
            chunk[0] = chunk[1] = 0;
        break;
    }
    variable->unlimited = unlimited ? percent(20) : FIXED;
}

static void set_fill(int index)
{
    if (history.may_set_fill[index])
        add_call(SET_FILL, index);
}

static int add_dimension(const char *name)
{
    script->first_dim_names[script->dim_count] = name;
    return script->dim_count++;
}

static void define_variable(enum shape shape)
{
    int index = script->variable_count++;
    struct variable *variable = &script->variables[index];
    variable->name = text("v%d", index);
    variable->type = ONE_OF(nc_type, NC_FLOAT, NC_FLOAT, NC_INT, NC_DOUBLE, NC_SHORT);
    choose_shape(variable, shape);
    if (shape == STRINGS) {
        variable->type = NC_STRING;
    } else if (variable->chunk[0] && percent(75)) {
        variable->deflate = percent(80) ? ONE_OF(int, 1, 1, 1, 2, 4) : 0;
        variable->shuffle = percent(60);
        variable->checksum = percent(20);
    }
    /* Stock can ruin the variables of a dimension by giving it a coordinate variable after them. */
    if (shape == COORDINATE && history.dimension_is_used[0])
        variable->unlimited = 1;
    if (shape == COORDINATE && !history.dimension_is_used[variable->unlimited])
        variable->name = dim_name(script, variable->unlimited, script->call_count);
    if (variable->unlimited != FIXED)
        history.dimension_is_used[variable->unlimited] = true;
    variable->dimids[0] =
        variable->unlimited == FIXED ? add_dimension(text("v%d_rows", index)) : variable->unlimited;
    if (variable->width > 1)
        variable->dimids[1] = add_dimension(text("v%d_x", index));
    add_call(DEFINE, index);
    history.may_set_fill[index] = shape != STRINGS && shape != COORDINATE;
    if (percent(25))
        set_fill(index);
}

static void define_any_variable(void)
{
    if (script->variable_count < MAX_VARIABLES)
        define_variable(ONE_OF(enum shape, RECORDS, RECORDS, RECORDS, RECORDS, STATE, STATE, STATE,
                               CONTIGUOUS, TINY_CHUNKS, TINY_CHUNKS, STRINGS, COORDINATE));
}

/* Adds and replaces a few. Past 8 on one owner, HDF5 moves them to a heap and two B-trees. */
static void set_attributes(int owner)
{
    int *count = &history.attribute_count[1 + owner];
    for (int n = between(1, 7); n > 0; n--) {
        struct call *call = add_call(SET_ATTRIBUTE, owner);
        bool replace = *count == MAX_ATTRIBUTES || (*count > 0 && percent(30));
        call->attribute = replace ? (int)below(*count) : (*count)++;
        call->size = percent(50) ? 4 : between(1, percent(15) ? MAX_ATTRIBUTE_LENGTH : 40);
    }
}

static void put(int index, struct slab slab)
{
    struct call *call = add_call(PUT, index);
    call->slab = slab;
    call->noisy = ONE_OF(int, 0, 4, 16, 32, 48, 64, 64);
    call->noise_bits = ONE_OF(int, 2, 8, 14, 23);
    call->as_double = percent(15) && script->variables[index].type != NC_STRING;
    size_t end = slab.start[0] + slab.count[0];
    if (end > history.rows_put[index])
        history.rows_put[index] = end;
    history.may_set_fill[index] = false;
}

static void append(int index)
{
    const struct variable *variable = &script->variables[index];
    /* In a read-only file, stock fails to read strings from a chunk that was skipped. */
    size_t first = history.rows_put[index] + (percent(5) && variable->type != NC_STRING);
    size_t rows = percent(60) ? 1 : between(2, 6);
    if (first < variable->rows)
        put(index, (struct slab){{first, 0}, {smaller(rows, variable->rows - first),
                                              variable->width}});
}

/* All that the variable has, some of its rows, or a block; nothing if it has no records. */
static struct slab choose_slab(int index, unsigned chance_of_all)
{
    const struct variable *variable = &script->variables[index];
    size_t rows = variable->unlimited == FIXED ? variable->rows : history.rows_put[index];
    struct slab slab = {.count = {rows, variable->width}};
    if (rows == 0 || percent(chance_of_all))
        return slab;
    for (int d = 0, cuts = between(1, 2); d < cuts; d++) {
        slab.start[d] = below(slab.count[d]);
        slab.count[d] = between(1, slab.count[d] - slab.start[d]);
    }
    return slab;
}

static void overwrite(int index, unsigned chance_of_all)
{
    struct slab slab = choose_slab(index, chance_of_all);
    if (slab.count[0] == 0 || script->variables[index].type == NC_STRING)
        append(index);
    else
        put(index, slab);
}

static void get(int index)
{
    struct slab slab = choose_slab(index, 30);
    if (slab.count[0] > 0)
        add_call(GET, index)->slab = slab;
}

static void reopen(void)
{
    add_call(CLOSE, NC_GLOBAL);
    add_call(OPEN, NC_GLOBAL);
}

/* This makes libnetcdf delete a dataset that is in the file, and make another. */
static void set_late_fill(void)
{
    if (!history.may_set_fill[script->variable_count - 1]) {
        define_any_variable();
        overwrite(0, 10);
        if (percent(50))
            add_call(SYNC, NC_GLOBAL);
    }
    set_fill(script->variable_count - 1);
    /* Stock does not tie the new dataset to its dimensions, and then fails to rename them. */
    const struct variable *variable = &script->variables[script->variable_count - 1];
    for (int d = 0; d < 1 + (variable->width > 1); d++)
        history.keeps_its_name[variable->dimids[d]] = true;
}

/* A dimension without a coordinate variable is a dataset, which libnetcdf replaces. One that has
 * such a variable leaves it behind as a plain one. None takes a variable's name, since stock can
 * then drop that variable's values. */
static void rename_dimension(const struct variable *variable)
{
    int dimid = variable->dimids[variable->width > 1 && percent(50)];
    int length = between(1, percent(20) ? 200 : 24);
    if (history.keeps_its_name[dimid])
        return;
    struct call *call = add_call(RENAME_DIM, NC_GLOBAL);
    call->dimid = dimid;
    call->new_name = text("d%0*d", length, script->call_count);
}

static void rename_dimensions(void)
{
    for (int n = between(1, 3); n > 0; n--)
        rename_dimension(&script->variables[below(script->variable_count)]);
    if (percent(50))
        add_call(SYNC, NC_GLOBAL);
}

static void define_more(int index)
{
    int choice = below(100);
    if (choice < 30)
        define_any_variable();
    else if (choice < 45)
        set_late_fill();
    else
        set_attributes(ONE_OF(int, NC_GLOBAL, NC_GLOBAL, 0, index));
    if (percent(30))
        add_call(END_DEFINE, NC_GLOBAL);
}

static void add_step(void)
{
    int index = below(script->variable_count);
    int choice = below(100);
    if (choice < 25) {
        append(index);
    } else if (choice < 31) {
        for (index = 0; index < script->variable_count; index++)
            if (script->variables[index].unlimited != FIXED)
                append(index);
    } else if (choice < 59) {
        overwrite(index, 35);
    } else if (choice < 67) {
        get(index);
    } else if (choice < 79) {
        add_call(SYNC, NC_GLOBAL);
    } else if (choice < 83) {
        reopen();
    } else if (choice < 87) {
        add_call(SET_CACHE, index)->size = ONE_OF(size_t, 1 << 10, 64 << 10, 32 << 20);
    } else {
        define_more(index);
    }
}

struct script *make_script(unsigned seed)
{
    seed_random(seed);
    script = calloc(1, sizeof *script);
    history = (struct history){0};
    script->seed = seed;
    script->memory = ONE_OF(const char *, NULL, NULL, "1M", "64K", "4K");
    script->threads = ONE_OF(const char *, "1", "2", "5");
    for (int i = 0; i < UNLIMITED_DIMS; i++)
        add_dimension(text("time%d", i));

    /* Every eighth seed overwrites megabytes between syncs. */
    bool large = seed % 8 == 0;
    if (large)
        define_variable(LARGE);
    for (int n = between(2, 4); n > 0; n--)
        define_any_variable();
    if (percent(50))
        set_attributes(NC_GLOBAL);
    if (large)
        put(0, (struct slab){.count = {script->variables[0].rows - 2, script->variables[0].width}});
    for (int n = below(6); n > 0; n--)
        overwrite(below(script->variable_count), 50);
    add_call(SYNC, NC_GLOBAL);
    int first_sync = script->call_count;

    for (int steps = large ? between(10, 20) : between(20, 50); steps > 0; steps--) {
        if (large && percent(40))
            overwrite(0, 70);
        if (percent(10))
            rename_dimensions();
        add_step();
    }
    /* The later of two draws, since more has been overwritten by then. */
    size_t calls_left = below(script->call_count - first_sync + 1);
    calls_left = smaller(calls_left, below(script->call_count - first_sync + 1));
    script->calls_before_kill = script->call_count - calls_left;
    script->pause_microseconds = below(ONE_OF(size_t, 1, 300, 3000, 30000));
    add_call(CLOSE, NC_GLOBAL);
    return script;
}

static void print_definition(const struct variable *variable)
{
    printf(": type %d, ", variable->type);
    if (variable->unlimited == FIXED)
        printf("%zu x %zu", variable->rows, variable->width);
    else
        printf("time%d x %zu", variable->unlimited, variable->width);
    if (variable->chunk[0])
        printf(", chunks %zu x %zu, deflate %d, shuffle %d, fletcher32 %d", variable->chunk[0],
               variable->chunk[1], variable->deflate, variable->shuffle, variable->checksum);
}

static void print_call(const struct script *script, const struct call *call)
{
    static const char *const names[] = {
        [DEFINE] = "nc_def_var",        [SET_FILL] = "nc_redef, nc_put_att _FillValue",
        [SET_ATTRIBUTE] = "nc_put_att", [END_DEFINE] = "nc_enddef",
        [RENAME_DIM] = "nc_rename_dim", [SET_CACHE] = "nc_set_var_chunk_cache",
        [PUT] = "nc_put_vara",          [GET] = "nc_get_vara",
        [SYNC] = "nc_sync",             [CLOSE] = "nc_close",
        [OPEN] = "nc_open",
    };
    const struct slab *slab = &call->slab;
    printf("%s%s", names[call->action], call->as_double ? "_double" : "");
    if (call->variable != NC_GLOBAL)
        printf(" %s", script->variables[call->variable].name);
    if (call->action == DEFINE)
        print_definition(&script->variables[call->variable]);
    if (call->action == SET_ATTRIBUTE)
        printf(" a%d, %zu ints", call->attribute, call->size);
    if (call->action == RENAME_DIM)
        printf(" %s to %s", dim_name(script, call->dimid, call - script->calls), call->new_name);
    if (call->action == SET_CACHE)
        printf(" %zu", call->size);
    if (call->action == PUT || call->action == GET)
        printf(" {%zu, %zu} {%zu, %zu}", slab->start[0], slab->start[1], slab->count[0],
               slab->count[1]);
    if (call->action == PUT)
        printf(", %d in 64 with %d bits of noise", call->noisy, call->noise_bits);
    putchar('\n');
}

void print_script(const struct script *script, int calls)
{
    printf("NCGDS_TEST_SEEDS=%u, with NCGDS_MEMORY=%s NCGDS_THREADS=%s\n", script->seed,
           script->memory ? script->memory : "", script->threads);
    for (int i = 0; i < calls; i++) {
        printf("%4d  ", i);
        print_call(script, &script->calls[i]);
    }
}
