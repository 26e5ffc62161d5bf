/* What the parts that run a launch share. One launch runs at a time, and one of its threads. */
#ifndef SIMGPU_RUNNING_H
#define SIMGPU_RUNNING_H

#include "ptx.h"

#pragma GCC visibility push(hidden)

extern struct running {
    struct ptx_launch launch;
    /* SIMGPU_LOCKSTEP and SIMGPU_RACES. */
    bool in_lockstep, checks_races;
    /* The thread's place in its block, counted along x first. */
    uint32_t thread;
    /* A phase is what a block does between two barriers. They count from 1 in each launch. */
    uint32_t phase, first_phase_of_block;
    /* The instructions executed by the threads that have ended: by all those of the launch, and by
     * the longest of this block. */
    uint64_t instructions, instructions_of_longest_thread;
} running;

/* Ends the process, and says which instruction of which thread is at fault. */
_Noreturn void kernel_fault(uint32_t line, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
uint32_t random_below(uint32_t count);

/* threads.c */
void run_block(void);
void wait_at_barrier(uint32_t line);
/* In lockstep, returns when it is this lane's turn to run the instruction. */
void wait_for_warp(uint32_t line);

/* memory.c */
void prepare_memory(void);
void *reach(uint32_t site, uint64_t address, uint64_t stored);

/* races.c */
void check_for_race(const struct ptx_site *site, uint64_t address, bool rewrites_same_value);
void forget_accesses(void);

#pragma GCC visibility pop

#endif
