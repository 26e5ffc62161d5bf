/* The simulator counts the instructions that kernels execute. */
#include "snippet.h"

#include <simgpu.h>

enum { BLOCKS = 3, THREADS = 8 };

struct counts {
    long long all, of_longest_threads;
};

static struct counts counts_so_far(void)
{
    return (struct counts){simgpu()->count(SIMGPU_INSTRUCTIONS),
                           simgpu()->count(SIMGPU_INSTRUCTIONS_OF_LONGEST_THREADS)};
}

/* What a snippet adds to the instructions of an empty one. */
static struct counts counts_of(const char *body)
{
    struct counts start = counts_so_far();
    run_snippet("", BLOCKS, THREADS);
    struct counts middle = counts_so_far();
    run_snippet(body, BLOCKS, THREADS);
    struct counts end = counts_so_far();
    return (struct counts){
        end.all - 2 * middle.all + start.all,
        end.of_longest_threads - 2 * middle.of_longest_threads + start.of_longest_threads};
}

TEST(an_instruction_counts_even_if_its_guard_is_false)
{
    struct counts counts = counts_of("@%p0 add.u32 %r2, %r0, 1;");
    CHECK_EQ(counts.all, BLOCKS * THREADS);
    CHECK_EQ(counts.of_longest_threads, BLOCKS);
}

TEST(what_a_thread_jumps_over_or_leaves_undone_does_not_count)
{
    CHECK_EQ(counts_of("bra over; mov.u32 %r2, 0; over:").all, BLOCKS * THREADS);
    /* Thread 0 executes three, and the others end at the first, in place of the final ret. */
    CHECK_EQ(counts_of("@!%p0 ret; mov.u32 %r2, 0; mov.u32 %r2, 1;").all, BLOCKS * 3);
}

TEST(each_block_adds_its_longest_thread)
{
    /* Thread t of block b goes t + b + 1 times through a loop of three instructions. */
    const char *loop = "add.u32 %r2, %r0, %r1;"
                       "again: setp.ne.u32 %p1, %r2, 0; sub.u32 %r2, %r2, 1; @%p1 bra again;";
    for (int barriers = 0; barriers < 2; barriers++) {
        struct counts expected = {0, 0};
        for (int block = 0; block < BLOCKS; block++) {
            for (int thread = 0; thread < THREADS; thread++)
                expected.all += 1 + 3 * (thread + block + 1) + barriers;
            expected.of_longest_threads += 1 + 3 * (THREADS + block) + barriers;
        }
        for (int lockstep = 0; lockstep < 2; lockstep++) {
            setenv("SIMGPU_LOCKSTEP", text("%d", lockstep), 1);
            struct counts counts = counts_of(text("%s %s", loop, barriers ? "bar.sync 0;" : ""));
            CHECK_EQ(counts.all, expected.all);
            CHECK_EQ(counts.of_longest_threads, expected.of_longest_threads);
        }
    }
}
