/* Finds two threads of a launch that touch one byte with no barrier in between, whatever the order
 * in which they ran. It is no race if both load, if both are atomic, or if both store one value.
 * Nothing orders two blocks, and being in one warp orders nothing either. */
#include "../services.h"
#include "running.h"

enum { PIECE_BYTES = 256, BUCKETS = 1 << 14, SEVERAL_THREADS = 2047 };
enum use { LOADED, STORED, UPDATED, USES };

/* Who used a byte in one way: in another block if any did, and otherwise in the latest phase. */
struct user {
    uint32_t phase;
    uint32_t thread : 11;
    uint32_t line : 21;
};

static struct piece {
    struct piece *next;
    enum ptx_space space;
    uint64_t number;
    struct user users[PIECE_BYTES][USES];
} *buckets[BUCKETS];

static struct piece *piece_at(enum ptx_space space, uint64_t address)
{
    uint64_t number = address / PIECE_BYTES;
    struct piece **link = &buckets[number % BUCKETS];
    while (*link && ((*link)->number != number || (*link)->space != space))
        link = &(*link)->next;
    if (!*link) {
        if (!(*link = calloc(1, sizeof **link)))
            SIMGPU_FATAL("out of host memory");
        (*link)->space = space;
        (*link)->number = number;
    }
    return *link;
}

void forget_accesses(void)
{
    for (int i = 0; i < BUCKETS; i++) {
        for (struct piece *piece; (piece = buckets[i]);) {
            buckets[i] = piece->next;
            free(piece);
        }
    }
}

/* Each block has its own shared memory. */
static bool is_in_another_block(struct user user, enum ptx_space space)
{
    return space == PTX_GLOBAL && user.phase && user.phase < running.first_phase_of_block;
}

static bool is_unordered(struct user user, enum ptx_space space)
{
    return user.phase == running.phase ? user.thread != running.thread
                                       : is_in_another_block(user, space);
}

static _Noreturn void report(const struct ptx_site *site, uint64_t address, enum use mine,
                             enum use theirs, struct user other)
{
    static const char *const names[] = {"load", "store", "atomic"};
    kernel_fault(site->line, "race at %#lx in %s memory: this %s, and another %s's %s at line %u",
                 address, site->space == PTX_SHARED ? "shared" : "global", names[mine],
                 other.phase == running.phase ? "thread" : "block", names[theirs], other.line);
}

void check_for_race(const struct ptx_site *site, uint64_t address, bool rewrites_same_value)
{
    enum use mine = site->access == PTX_LOAD     ? LOADED
                    : site->access == PTX_ATOMIC ? UPDATED
                                                 : STORED;
    bool races_with_its_like = mine == STORED && !rewrites_same_value;
    /* An access is aligned, so it lies in one piece. */
    struct piece *piece = piece_at(site->space, address);
    for (uint64_t byte = address; byte < address + site->size; byte++) {
        struct user *users = piece->users[byte % PIECE_BYTES];
        for (enum use theirs = 0; theirs < USES; theirs++) {
            if ((theirs != mine || races_with_its_like) && is_unordered(users[theirs], site->space))
                report(site, byte, mine, theirs, users[theirs]);
        }
        if (!is_unordered(users[mine], site->space))
            users[mine] = (struct user){running.phase, running.thread, site->line};
        else
            users[mine].thread = SEVERAL_THREADS;
    }
}
