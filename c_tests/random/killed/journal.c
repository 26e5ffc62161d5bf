/* A kill just before a write leaves the file as the earlier writes made it. So one run that notes
 * its writes in a journal stands for a kill before each of them. */
#include "killed.h"

#include <sys/mman.h>

enum { MAX_FILE_SIZE = 1 << 30, MAX_EXPLAINED = 5 };

/* The bytes of a write follow its entry. */
struct change {
    struct progress progress;
    struct access access;
};

static FILE *journal;
static volatile struct progress *writer_progress;

static void note_change(struct access access, const void *bytes)
{
    if (access.kind == READ)
        return;
    struct change change = {*writer_progress, access};
    CHECK_EQ(fwrite(&change, sizeof change, 1, journal), 1);
    CHECK(access.size == 0 || fwrite(bytes, access.size, 1, journal) == 1);
}

void keep_journal(volatile struct progress *progress)
{
    journal = fopen("journal", "wb");
    CHECK(journal);
    writer_progress = progress;
    watch_file(WRITTEN_FILE, note_change);
}

/* Most writes go to bytes that nothing points to yet. A verdict stands until the file changes where
 * the judge looked, so the judge's child marks those bytes here. */
static struct footprint {
    size_t end;
    enum __attribute__((packed)) { UNSEEN, SEEN, WRITTEN_BY_THE_JUDGE } bytes[MAX_FILE_SIZE];
} *footprint;

static void mark_footprint(struct access access, __attribute__((unused)) const void *bytes)
{
    size_t end = access.at + access.size < MAX_FILE_SIZE ? access.at + access.size : MAX_FILE_SIZE;
    for (size_t at = access.at; at < end; at++)
        if (footprint->bytes[at] == UNSEEN)
            footprint->bytes[at] = access.kind == READ ? SEEN : WRITTEN_BY_THE_JUDGE;
    if (access.at < end && end > footprint->end)
        footprint->end = end;
}

static void *map_zeros(size_t size, int sharing)
{
    int flags = sharing | MAP_ANONYMOUS | MAP_NORESERVE;
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, flags, -1, 0);
    CHECK(memory != MAP_FAILED);
    return memory;
}

struct replay {
    const struct script *script;
    bool explain;
    char *bytes; /* the file so far */
    size_t size;
    struct access last_change;
    struct verdict verdict;
    int verdict_synced; /* the synced calls that the verdict is about; NONE if it is out of date */
    int explained;
    struct tally tally;
};

static void print_last_change(const struct replay *replay)
{
    struct access last = replay->last_change;
    const char *bytes = replay->bytes + last.at;
    if (last.kind == RESIZE) {
        printf("    the last change set the size to %zu\n", last.at);
        return;
    }
    /* Most of HDF5's structures start with four capitals. */
    int signature = last.size >= 4 && strspn(bytes, "ABCDEFGHIJKLMNOPQRSTUVWXYZ") >= 4 ? 4 : 0;
    printf("    the last write was %zu bytes at %zu %.*s\n", last.size, last.at, signature, bytes);
}

static void explain(struct replay *replay, struct change next)
{
    const char *copy = text("before-write-%d.nc", replay->tally.kills + 1);
    write_file(copy, replay->bytes, replay->size);
    if (replay->explained++ == 0)
        print_script(replay->script, replay->script->call_count);
    printf("Killed in call %d, with %d calls synced, leaving %s\n", next.progress.begun - 1,
           next.progress.synced, copy);
    print_last_change(replay);
    print_verdict(&replay->verdict);
}

static void judge_before(struct replay *replay, struct change next)
{
    if (replay->verdict_synced != next.progress.synced) {
        bool was_good = is_good(&replay->verdict);
        memset(footprint->bytes, UNSEEN, footprint->end);
        footprint->end = 0;
        replay->verdict = judge(replay->script, next.progress, replay->bytes, replay->size);
        replay->verdict_synced = next.progress.synced;
        /* An HDF5 that reads by other calls would leave no footprint. */
        CHECK(footprint->end > 0 || next.progress.synced == 0 || !is_good(&replay->verdict));
        if (replay->explain && was_good && !is_good(&replay->verdict) &&
            replay->explained < MAX_EXPLAINED)
            explain(replay, next);
    }
    count_verdict(&replay->tally, &replay->verdict);
}

static void apply(struct replay *replay, struct access access)
{
    size_t end = access.at + access.size;
    CHECK(end <= MAX_FILE_SIZE);
    /* HDF5 refuses a file that is too short, so growth alone can mend one. */
    bool may_mend = end > replay->size && !is_good(&replay->verdict);
    if (access.kind == RESIZE || may_mend || footprint->end == 0 ||
        memchr(&footprint->bytes[access.at], SEEN, access.size))
        replay->verdict_synced = NONE;

    if (access.kind == WRITE)
        CHECK_EQ(fread(replay->bytes + access.at, access.size, 1, journal), 1);
    else if (end < replay->size)
        memset(replay->bytes + end, 0, replay->size - end);
    if (access.kind == RESIZE || end > replay->size)
        replay->size = end;
    replay->last_change = access;
}

struct tally judge_journal(const struct script *script, bool explain)
{
    struct replay replay = {script, explain, map_zeros(MAX_FILE_SIZE, MAP_PRIVATE),
                            .verdict_synced = NONE};
    footprint = map_zeros(sizeof *footprint, MAP_SHARED);
    watch_file(JUDGED_FILE, mark_footprint);
    journal = fopen("journal", "rb");
    CHECK(journal);
    for (struct change change; fread(&change, sizeof change, 1, journal) == 1;) {
        judge_before(&replay, change);
        apply(&replay, change.access);
    }
    fclose(journal);

    /* No write has escaped the journal. */
    size_t size;
    char *written = read_file(WRITTEN_FILE, &size);
    CHECK_EQ(replay.size, size);
    CHECK_BYTES(replay.bytes, written, size);
    free(written);

    replay.verdict_synced = NONE;
    judge_before(&replay, (struct change){.progress = {script->call_count, script->call_count}});
    if (!is_good(&replay.verdict)) {
        print_script(script, script->call_count);
        print_verdict(&replay.verdict);
        FAIL("the file is bad without a kill");
    }
    return replay.tally;
}
