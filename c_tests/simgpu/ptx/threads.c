/* Decides which thread of a block runs next. Each has a fibre, and gives way only where it waits.
 *
 * Since compute capability 7.0, the lanes of a warp may run together or apart, so there are two
 * schedules. By default, a thread runs alone from one barrier to the next, in an order drawn
 * afresh each time. In lockstep, it also waits before each access to global or shared memory: a
 * random warp then issues one access for all its lanes that are at the earliest line, which lets
 * lanes that took different branches meet again. */
#include "../services.h"
#include "fibre.h"
#include "running.h"

enum { MOST_THREADS = 1024, WARP = 32 };
/* Stands for the end of the kernel among the lines of barriers. */
enum { KERNEL_END = 0 };

static struct fibre launcher, fibres[MOST_THREADS];
static uint32_t fibres_started;
static uint32_t thread_count, coordinates[MOST_THREADS][3];

static struct {
    uint32_t line, first_thread, arrived;
} barrier;

/* Threads that run alone take turns upwards or downwards, from a random start. */
static uint32_t step;

static struct {
    /* The lanes of each warp that have not reached the barrier, and the line at which each is. */
    uint32_t active[MOST_THREADS / WARP], lines[MOST_THREADS];
    /* The warp that is issuing an instruction, and its lanes that have yet to run it. */
    uint32_t warp, lanes;
} lockstep;

static void issue_instruction(void)
{
    uint32_t warps = (thread_count + WARP - 1) / WARP, earliest = UINT32_MAX;
    lockstep.warp = random_below(warps);
    while (!lockstep.active[lockstep.warp])
        lockstep.warp = (lockstep.warp + 1) % warps;
    for (uint32_t left = lockstep.active[lockstep.warp]; left; left &= left - 1) {
        uint32_t lane = __builtin_ctz(left), line = lockstep.lines[lockstep.warp * WARP + lane];
        if (line < earliest) {
            earliest = line;
            lockstep.lanes = 0;
        }
        lockstep.lanes |= (uint32_t)(line == earliest) << lane;
    }
}

static __attribute__((noinline)) uint32_t next_lane(void)
{
    if (!lockstep.lanes)
        issue_instruction();
    uint32_t lane = __builtin_ctz(lockstep.lanes);
    lockstep.lanes &= lockstep.lanes - 1;
    return lockstep.warp * WARP + lane;
}

static uint32_t thread_after(uint32_t thread)
{
    uint32_t next = thread + step;
    return next < thread_count ? next : next - thread_count;
}

static uint32_t next_alone(void)
{
    uint32_t next = thread_after(running.thread);
    prefetch_fibre(&fibres[thread_after(next)]);
    return next;
}

/* Lets every thread go on, and gives the one that runs first. */
static uint32_t release_threads(void)
{
    barrier.arrived = 0;
    if (!running.in_lockstep) {
        step = random_below(2) ? 1 : thread_count - 1;
        return random_below(thread_count);
    }
    for (uint32_t thread = 0; thread < thread_count; thread++) {
        lockstep.active[thread / WARP] |= 1u << thread % WARP;
        lockstep.lines[thread] = 0;
    }
    return next_lane();
}

static inline __attribute__((always_inline)) void give_way_to(uint32_t next)
{
    uint32_t self = running.thread;
    running.thread = next;
    if (next != self)
        switch_fibre(&fibres[self], &fibres[next]);
}

void wait_for_warp(uint32_t line)
{
    lockstep.lines[running.thread] = line;
    give_way_to(next_lane());
}

static _Noreturn void fail_at_barrier(uint32_t line)
{
    if (line == KERNEL_END)
        kernel_fault(barrier.line, "divergent barrier: this thread ended without reaching it");
    if (barrier.line == KERNEL_END)
        kernel_fault(line, "divergent barrier: thread %u ended without reaching it",
                     barrier.first_thread);
    kernel_fault(line, "divergent barrier: thread %u waits at line %u", barrier.first_thread,
                 barrier.line);
}

void wait_at_barrier(uint32_t line)
{
    if (barrier.arrived++ == 0) {
        barrier.line = line;
        barrier.first_thread = running.thread;
    } else if (line != barrier.line) {
        fail_at_barrier(line);
    }
    if (running.in_lockstep)
        lockstep.active[running.thread / WARP] &= ~(1u << running.thread % WARP);

    if (barrier.arrived < thread_count) {
        give_way_to(running.in_lockstep ? next_lane() : next_alone());
    } else if (line == KERNEL_END) {
        switch_fibre(&fibres[running.thread], &launcher);
    } else {
        running.phase++;
        give_way_to(release_threads());
    }
}

static void run_thread(void)
{
    uint64_t executed = running.launch.kernel->run(coordinates[running.thread]);
    running.instructions += executed;
    if (executed > running.instructions_of_longest_thread)
        running.instructions_of_longest_thread = executed;
}

static _Noreturn void run_threads_for_ever(void)
{
    for (;;) {
        run_thread();
        wait_at_barrier(KERNEL_END);
    }
}

static void number_threads(const uint32_t size[3])
{
    thread_count = 0;
    for (uint32_t z = 0; z < size[2]; z++) {
        for (uint32_t y = 0; y < size[1]; y++) {
            for (uint32_t x = 0; x < size[0]; x++, thread_count++) {
                coordinates[thread_count][0] = x;
                coordinates[thread_count][1] = y;
                coordinates[thread_count][2] = z;
            }
        }
    }
}

void run_block(void)
{
    const struct ptx_kernel *kernel = running.launch.kernel;
    if (running.phase == 1)
        number_threads(running.launch.block_size);
    running.thread = release_threads();
    if (!kernel->has_barriers && !running.in_lockstep) {
        for (uint32_t i = 0; i < thread_count; i++, running.thread = thread_after(running.thread))
            run_thread();
        return;
    }
    for (; fibres_started < thread_count; fibres_started++) {
        if (!start_fibre(&fibres[fibres_started], run_threads_for_ever))
            SIMGPU_FATAL("out of host memory");
    }
    switch_fibre(&launcher, &fibres[running.thread]);
}
