/* The simulator stops a kernel that a GPU would punish, and lets its correct twin run. */
#include "snippet.h"

enum { THREADS = SNIPPET_MOST_THREADS };

#define CHECK_STOPS(body, blocks, cause)                                                           \
    do {                                                                                           \
        const char *message = last_words_of(body, blocks, THREADS);                                \
        if (!strstr(message, cause))                                                               \
            FAIL("\"%s\", not \"%s\"", message, cause);                                            \
    } while (0)

static const unsigned *run(const char *body, unsigned blocks)
{
    return run_snippet(body, blocks, THREADS);
}

TEST(a_misaligned_access_stops_the_kernel)
{
    CHECK_STOPS("@%p0 ld.global.u32 %r2, [%rd0+2];", 1, "line 12, block (0, 0, 0), thread 0: 4 ");
    CHECK_STOPS("st.global.v2.u32 [%rd1], {%r0, %r1};", 1, "in global memory are misaligned");
    CHECK_STOPS("atom.shared.add.u64 %rd3, [%rd2], 1;", 1, "in shared memory are misaligned");
    CHECK_STOPS("st.local.u16 [own+1], 0;", 1, "in local memory are misaligned");
    /* The instruction has been right before. */
    CHECK_STOPS("again: st.u16 [%rd0], 0; add.u64 %rd0, %rd0, 1; bra again;", 1, "misaligned");
}

TEST(an_access_out_of_bounds_stops_the_kernel)
{
    CHECK_STOPS("up: st.u8 [%rd0], 0; add.u64 %rd0, %rd0, 1; bra up;", 1, "600 are outside any");
    CHECK_STOPS("down: st.u8 [%rd0], 0; sub.u64 %rd0, %rd0, 1; bra down;", 1, "1ff are outside");
    CHECK_STOPS("ld.global.u32 %r2, [%rd2];", 1, "outside any buffer");
    CHECK_STOPS("ld.shared.u32 %r2, [%rd2+4];", 1, "0x100 are outside shared memory");
    CHECK_STOPS("ld.shared.u32 %r2, [%rd2+-4];", 1, "outside shared memory");
    CHECK_STOPS("ld.local.u32 %r2, [own+16];", 1, "outside local memory");
}

TEST(a_division_by_zero_stops_the_kernel)
{
    CHECK_STOPS("rem.u32 %r2, 1, %r0;", 1, "thread 0: division by zero");
}

TEST(a_divergent_barrier_stops_the_kernel)
{
    for (int lockstep = 0; lockstep < 2; lockstep++) {
        setenv("SIMGPU_LOCKSTEP", text("%d", lockstep), 1);
        CHECK_STOPS("@%p0 bar.sync 0;", 1, "ended without reaching it");
        CHECK_STOPS("@%p0 ret; bar.sync 0;", 1, "ended without reaching it");
        CHECK_STOPS("setp.lt.u32 %p1, %r0, 32; @%p1 bar.sync 0;\n@!%p1 bar.sync 0;", 1,
                    "divergent barrier: thread");
    }
}

/* Each thread stores its number, and then loads that of its neighbour in the warp. */
#define STORE "st.shared.u32 [%rd2], %r0;\n"
#define LOAD "xor.b64 %rd3, %rd2, 4; ld.shared.u32 %r2, [%rd3]; st.global.u32 [%rd1], %r2;\n"
#define BARRIER "bar.sync 0;\n"
#define INCREMENT "ld.global.u32 %r2, [%rd0]; add.u32 %r2, %r2, 1; st.global.u32 [%rd0], %r2;"

static int right_neighbours(const unsigned *words)
{
    int right = 0;
    for (unsigned thread = 0; thread < THREADS; thread++)
        right += words[thread] == (thread ^ 1);
    return right;
}

TEST(a_race_stops_the_kernel)
{
    setenv("SIMGPU_RACES", "1", 1);
    for (int lockstep = 0; lockstep < 2; lockstep++) {
        setenv("SIMGPU_LOCKSTEP", text("%d", lockstep), 1);
        CHECK_STOPS(STORE LOAD, 1, "in shared memory: this ");
        CHECK_STOPS(STORE BARRIER LOAD STORE, 1, "race");
        CHECK_STOPS(INCREMENT, 1, "in global memory: this ");
    }
    CHECK_STOPS("st.shared.u32 [words], %r0;", 1, "this store, and another thread's store");
    CHECK_STOPS("@%p0 ld.u8 %r2, [%rd0+3]; atom.or.b32 %r2, [%rd0], 1;", 1, "race");
    /* Thread 0 is one of many that load the word, and then it alone stores. */
    CHECK_STOPS("ld.u32 %r2, [%rd0]; @%p0 st.u32 [%rd0], 1;", 1, "race");
    CHECK_STOPS(BARRIER "st.u32 [%rd1], %r1;" BARRIER, 2, "another block's store at line 13");
}

TEST(ordered_accesses_are_no_race)
{
    setenv("SIMGPU_RACES", "1", 1);
    CHECK_EQ(right_neighbours(run(STORE BARRIER LOAD BARRIER STORE, 1)), THREADS);
    /* Shared memory is each block's own, atomics do not race, and nor do stores of one value. */
    const unsigned *words = run(STORE "atom.add.u32 %r2, [%rd0], 1; st.u32 [%rd0+4], 7;", 3);
    CHECK_EQ(words[0], 3 * THREADS);
    CHECK_EQ(words[1], 7);
}

TEST(a_missing_barrier_gives_wrong_results_without_the_race_check)
{
    CHECK_EQ(right_neighbours(run(STORE BARRIER LOAD, 1)), THREADS);
    CHECK_EQ(right_neighbours(run(STORE LOAD, 1)), THREADS / 2);
}

TEST(blocks_come_in_any_order_and_inherit_no_shared_memory)
{
    const char *body = "ld.shared.u32 %r2, [%rd2]; setp.eq.u32 %p1, %r2, %r0;"
                       "@%p1 st.u32 [%rd0], 1; st.u32 [%rd0+4], %r1;" STORE;
    unsigned last_blocks = 0;
    for (int launch = 0; launch < 5; launch++) {
        const unsigned *words = run(body, 32);
        CHECK_EQ(words[0], 0);
        last_blocks |= 1u << words[1];
    }
    CHECK(__builtin_popcount(last_blocks) > 2);
}

TEST(a_warp_in_lockstep_loses_updates_as_on_a_gpu)
{
    const unsigned *words = run_snippet(INCREMENT, 1, 32);
    CHECK_EQ(words[0], 32);
    setenv("SIMGPU_LOCKSTEP", "1", 1);
    words = run_snippet(INCREMENT, 1, 32);
    CHECK_EQ(words[0], 1);
}

TEST(the_lanes_of_a_warp_meet_again_after_a_branch)
{
    setenv("SIMGPU_LOCKSTEP", "1", 1);
    const char *detour = "mov.u32 %r3, %r0;\n"
                         "again: ld.u32 %r2, [%rd1]; setp.gt.u32 %p1, %r3, 0;"
                         "sub.u32 %r3, %r3, 1; @%p1 bra again;\n";
    CHECK_EQ(right_neighbours(run(text("%s%s", detour, STORE LOAD), 1)), THREADS);
}
