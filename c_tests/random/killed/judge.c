/* Has stock libnetcdf read a killed file, write more to it and read it again. */
#include "killed.h"

#include <stdarg.h>
#include <sys/mman.h>
#include <unistd.h>

enum { SECONDS_TO_JUDGE = 30, MAX_RECORDS = 100, ADDED_RECORDS = 3, ABSENT = -1 };

struct trial {
    /* The writer's calls up to `progress.begun`, then the judge's own puts. */
    struct script script;
    struct progress progress;
    struct verdict verdict;
    bool has_written; /* what goes wrong from now on makes the file NOT_WRITABLE */
    int ncid;
    ptrdiff_t rows[MAX_VARIABLES]; /* as first found, or ABSENT */
};

/* Shared with the child that judges, so that its findings outlive a crash. */
static struct trial *trial;

PRINTF_LIKE(2) static void find(enum harm harm, const char *format, ...)
{
    char *reason = trial->verdict.reasons[trial->has_written ? NOT_WRITABLE : harm];
    va_list args;
    va_start(args, format);
    if (!*reason)
        vsnprintf(reason, sizeof trial->verdict.reasons[0], format, args);
    va_end(args);
}

static bool works(int status, const char *call, const char *owner)
{
    if (status != NC_NOERR)
        find(LOST, "%s: %.*s: %s", owner, (int)strcspn(call, "("), call, nc_strerror(status));
    return status == NC_NOERR;
}
#define WORKS(call, owner) works((call), #call, (owner))

/* The last synced call that did this, or NONE. */
static int last_synced(enum action action, int variable, int attribute)
{
    for (int index = trial->progress.synced; index--;) {
        const struct call *call = &trial->script.calls[index];
        if (call->action == action && call->variable == variable && call->attribute == attribute)
            return index;
    }
    return NONE;
}

/* The call that gave the attribute these values, or NONE. */
static int setter_of(int variable, int attribute, const int *values, size_t length)
{
    for (int index = trial->progress.begun; index--;) {
        const struct call *call = &trial->script.calls[index];
        bool same = call->action == SET_ATTRIBUTE && call->variable == variable &&
                    call->attribute == attribute && call->size == length;
        for (size_t i = 0; i < length && same; i++)
            same = values[i] == attribute_value(index, i);
        if (same)
            return index;
    }
    return NONE;
}

static void examine_attributes(int variable, int varid, const char *owner)
{
    int count, setters[MAX_ATTRIBUTES];
    for (int attribute = 0; attribute < MAX_ATTRIBUTES; attribute++)
        setters[attribute] = NONE;
    if (!WORKS(nc_inq_varnatts(trial->ncid, varid, &count), owner))
        return;
    for (int i = 0; i < count; i++) {
        char name[NC_MAX_NAME + 1];
        size_t length;
        int attribute, values[MAX_ATTRIBUTE_LENGTH];
        if (!WORKS(nc_inq_attname(trial->ncid, varid, i, name), owner) ||
            !WORKS(nc_inq_attlen(trial->ncid, varid, name, &length), owner))
            return;
        if (length <= LENGTH(values) &&
            !WORKS(nc_get_att_int(trial->ncid, varid, name, values), owner))
            return;
        if (strcmp(name, "_FillValue") == 0 && variable != NC_GLOBAL && length == 1 &&
            is_fill(&trial->script, variable, trial->progress.begun, values[0]))
            continue;
        int setter = sscanf(name, "a%d", &attribute) == 1
                         ? setter_of(variable, attribute, values, length)
                         : NONE;
        if (setter == NONE)
            find(WRONG, "%s: attribute %s has values that it was never given", owner, name);
        else
            setters[attribute] = setter;
    }
    for (int attribute = 0; attribute < MAX_ATTRIBUTES; attribute++)
        if (setters[attribute] < last_synced(SET_ATTRIBUTE, variable, attribute))
            find(LOST, "%s: synced attribute a%d is missing or out of date", owner, attribute);
    if (last_synced(SET_FILL, variable, 0) != NONE)
        WORKS(nc_inq_attid(trial->ncid, varid, "_FillValue", &count), owner);
}

/* The last of `puts` that put this value at this place, or NONE. */
static int putter_of(const int *puts, int count, size_t row, size_t x, double value)
{
    while (count--)
        if (slab_has(trial->script.calls[puts[count]].slab, row, x) &&
            value == value_put(&trial->script, puts[count], row, x))
            return puts[count];
    return NONE;
}

/* Judges the values of a slab of whole rows. `synced` has the last synced put of each place. */
static void examine_values(int index, struct slab slab, const double *value, const short *synced)
{
    const struct script *script = &trial->script;
    const char *name = script->variables[index].name;
    int puts[MAX_CALLS], put_count = 0;
    for (int call = 0; call < script->call_count; call++)
        if (script->calls[call].action == PUT && script->calls[call].variable == index)
            puts[put_count++] = call;

    for (size_t row = slab.start[0]; row < slab.start[0] + slab.count[0]; row++) {
        for (size_t x = 0; x < slab.count[1]; x++, value++) {
            int oldest = synced[row * slab.count[1] + x];
            for (int i = put_count; i-- && puts[i] >= trial->progress.begun;)
                if (slab_has(script->calls[puts[i]].slab, row, x) && puts[i] > oldest)
                    oldest = puts[i];
            if (oldest != NONE && *value == value_put(script, oldest, row, x))
                continue;
            bool filled = is_fill(script, index, trial->progress.begun, *value);
            int putter = filled ? NONE : putter_of(puts, put_count, row, x, *value);
            if (putter == NONE && !filled)
                find(WRONG, "%s[%zu, %zu] is %g, which was never put there", name, row, x, *value);
            else if (putter < oldest)
                find(LOST, "%s[%zu, %zu] is %s, not what %s put", name, row, x,
                     filled ? "fill" : "an old value",
                     oldest < trial->progress.begun ? "a synced call" : "stock has just");
        }
    }
}

/* Whether the dimension had this name at the last sync, or has been given it since. */
static bool is_recent_name(int dimid, const char *name)
{
    for (int calls = trial->progress.synced; calls <= trial->progress.begun; calls++)
        if (strcmp(name, dim_name(&trial->script, dimid, calls)) == 0)
            return true;
    return false;
}

static bool has_its_shape(const struct variable *variable, int varid, size_t *rows)
{
    nc_type type;
    int rank, dimids[NC_MAX_VAR_DIMS];
    size_t shape[2] = {0, 1};
    if (!WORKS(nc_inq_var(trial->ncid, varid, NULL, &type, &rank, dimids, NULL), variable->name))
        return false;
    for (int d = 0; d < rank && d < 2; d++) {
        char name[NC_MAX_NAME + 1];
        if (!WORKS(nc_inq_dim(trial->ncid, dimids[d], name, &shape[d]), variable->name))
            return false;
        if (!is_recent_name(variable->dimids[d], name))
            find(LOST, "%s has the dimension %s", variable->name, name);
    }
    *rows = shape[0];
    bool right = type == variable->type && rank == 1 + (variable->width > 1) &&
                 shape[1] == variable->width &&
                 (variable->unlimited == FIXED ? *rows == variable->rows : *rows <= MAX_RECORDS);
    if (!right)
        find(LOST, "%s has type %d, rank %d and shape %zu x %zu", variable->name, type, rank,
             shape[0], shape[1]);
    return right;
}

/* Returns how many rows the variable has, or ABSENT. */
static ptrdiff_t examine_variable(int index)
{
    const struct variable *variable = &trial->script.variables[index];
    int varid;
    size_t rows;
    if (nc_inq_varid(trial->ncid, variable->name, &varid) != NC_NOERR) {
        if (last_synced(DEFINE, index, 0) != NONE ||
            (trial->has_written && trial->rows[index] != ABSENT))
            find(LOST, "%s is missing", variable->name);
        return ABSENT;
    }
    if (!has_its_shape(variable, varid, &rows))
        return ABSENT;
    examine_attributes(index, varid, variable->name);
    size_t promised = rows_put(&trial->script, index, trial->progress.synced);
    if (trial->has_written && variable->unlimited != FIXED && trial->rows[index] != ABSENT)
        promised = trial->rows[index] + ADDED_RECORDS;
    if (rows < promised)
        find(LOST, "%s has %zu of its %zu synced records", variable->name, rows, promised);

    /* In the rows of one chunk at a time, so that an error does not hide wrong values elsewhere. */
    size_t step = variable->chunk[0] ? variable->chunk[0] : rows;
    short *synced = last_puts(&trial->script, index, trial->progress.synced, rows);
    double *values = malloc(step * variable->width * sizeof *values);
    for (size_t row = 0; row < rows; row += step) {
        struct slab slab = {{row, 0}, {row + step < rows ? step : rows - row, variable->width}};
        int status = get_slab(variable, slab, trial->ncid, varid, values);
        if (status == NC_NOERR)
            examine_values(index, slab, values, synced);
        else
            find(LOST, "%s: reading row %zu: %s", variable->name, row, nc_strerror(status));
    }
    free(values);
    free(synced);
    return rows;
}

static void examine_file(void)
{
    if (!WORKS(nc_open(JUDGED_FILE, NC_NOWRITE, &trial->ncid), "the file"))
        return;
    examine_attributes(NC_GLOBAL, NC_GLOBAL, "the file");
    for (int index = 0; index < trial->script.variable_count; index++) {
        ptrdiff_t rows = examine_variable(index);
        if (!trial->has_written)
            trial->rows[index] = rows;
    }
    WORKS(nc_close(trial->ncid), "the file");
}

static void put_more(int index, struct slab slab)
{
    struct script *script = &trial->script;
    const char *name = script->variables[index].name;
    CHECK(script->call_count < MAX_CALLS);
    script->calls[script->call_count] =
        (struct call){.action = PUT, .variable = index, .slab = slab, .noisy = 40, .noise_bits = 9};
    int call = script->call_count++, varid;
    if (WORKS(nc_inq_varid(trial->ncid, name, &varid), name))
        WORKS(put_slab(script, call, trial->ncid, varid), name);
}

/* As a restarted job would. Space that the file uses but counts as free is then overwritten. */
static void write_more(void)
{
    trial->has_written = true;
    if (!WORKS(nc_open(JUDGED_FILE, NC_WRITE, &trial->ncid), "the file"))
        return;
    for (int index = 0; index < trial->script.variable_count; index++) {
        const struct variable *variable = &trial->script.variables[index];
        ptrdiff_t rows = trial->rows[index];
        if (rows > 0 && variable->type != NC_STRING)
            put_more(index, (struct slab){{rows / 2, variable->width / 3},
                                          {1, (variable->width + 1) / 2}});
        if (rows == ABSENT || variable->unlimited == FIXED)
            continue;
        /* One record is skipped, to show what the file holds past its last one. Strings go on from
         * the last synced one, because stock cannot read them from a skipped chunk. */
        size_t first = variable->type == NC_STRING
                           ? rows_put(&trial->script, index, trial->progress.synced)
                           : (size_t)rows + 1;
        put_more(index, (struct slab){{first, 0}, {rows + ADDED_RECORDS - first, variable->width}});
    }
    WORKS(nc_close(trial->ncid), "the file");
}

struct verdict judge(const struct script *script, struct progress progress, const char *bytes,
                     size_t size)
{
    CHECK(!shim_is_loaded());
    if (!trial) {
        int sharing = MAP_SHARED | MAP_ANONYMOUS;
        trial = mmap(NULL, sizeof *trial, PROT_READ | PROT_WRITE, sharing, -1, 0);
        CHECK(trial != MAP_FAILED);
        OK(nc_initialize());
    }
    *trial = (struct trial){.script = *script, .progress = progress};
    trial->script.call_count = progress.begun;
    unlink(JUDGED_FILE);
    write_file(JUDGED_FILE, bytes, size);

    fflush(NULL);
    pid_t pid = fork();
    if (pid == 0) {
        alarm(SECONDS_TO_JUDGE);
        examine_file();
        if (is_good(&trial->verdict) && progress.synced > 0) {
            write_more();
            examine_file();
        }
        _exit(0);
    }
    int status = wait_for(pid);
    if (status != 0)
        find(LOST, "stock ends with status %d", status);
    /* Before the first sync there is nothing to lose. */
    if (progress.synced == 0)
        trial->verdict.reasons[LOST][0] = '\0';
    return trial->verdict;
}

bool is_good(const struct verdict *verdict)
{
    for (enum harm harm = 0; harm < HARMS; harm++)
        if (*verdict->reasons[harm])
            return false;
    return true;
}

void count_verdict(struct tally *tally, const struct verdict *verdict)
{
    tally->kills++;
    for (enum harm harm = 0; harm < HARMS; harm++)
        tally->harmed[harm] += *verdict->reasons[harm] != '\0';
}

void print_verdict(const struct verdict *verdict)
{
    static const char *const names[HARMS] = {"lost", "silently wrong", "after stock wrote more"};
    for (enum harm harm = 0; harm < HARMS; harm++)
        if (*verdict->reasons[harm])
            printf("    %s: %s\n", names[harm], verdict->reasons[harm]);
}
