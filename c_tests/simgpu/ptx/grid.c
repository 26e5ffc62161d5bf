/* Runs the blocks of a launch one after another, from a random start and in a random direction. */
#include "../services.h"
#include "running.h"

#include <fenv.h>
#include <stdarg.h>
#include <string.h>

struct running running;

void kernel_fault(uint32_t line, const char *format, ...)
{
    char cause[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    const uint32_t *block = running.launch.kernel->machine->block;
    SIMGPU_FATAL("kernel %s, line %u, block (%u, %u, %u), thread %u: %s",
                 running.launch.kernel->name, line, block[0], block[1], block[2], running.thread,
                 cause);
}

uint32_t random_below(uint32_t count)
{
    static uint64_t state;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (state >> 32) * count >> 32;
}

static bool is_switched_on(const char *variable)
{
    const char *value = getenv(variable);
    return value && *value && strcmp(value, "0") != 0;
}

static void run_blocks(const struct ptx_kernel *kernel)
{
    struct ptx_machine *machine = kernel->machine;
    const uint32_t *size = machine->grid_size;
    uint64_t count = (uint64_t)size[0] * size[1] * size[2];
    uint64_t block = random_below(size[0]), step = random_below(2) ? 1 : count - 1;
    uint64_t of_longest_threads = 0;
    for (uint64_t done = 0; done < count; done++, block = (block + step) % count) {
        machine->block[0] = block % size[0];
        machine->block[1] = block / size[0] % size[1];
        machine->block[2] = block / size[0] / size[1];
        memset(machine->shared, 0x81 + random_below(127), kernel->shared_bytes);
        running.first_phase_of_block = ++running.phase;
        running.instructions_of_longest_thread = 0;
        run_block();
        of_longest_threads += running.instructions_of_longest_thread;
    }
    simgpu_add(SIMGPU_INSTRUCTIONS, running.instructions);
    simgpu_add(SIMGPU_INSTRUCTIONS_OF_LONGEST_THREADS, of_longest_threads);
}

void ptx_run(const struct ptx_launch *launch)
{
    running = (struct running){.launch = *launch,
                               .in_lockstep = is_switched_on("SIMGPU_LOCKSTEP"),
                               .checks_races = is_switched_on("SIMGPU_RACES")};
    struct ptx_machine *machine = launch->kernel->machine;
    memcpy(machine->grid_size, launch->grid_size, sizeof machine->grid_size);
    memcpy(machine->block_size, launch->block_size, sizeof machine->block_size);
    memcpy(machine->params, launch->params, launch->kernel->param_bytes);
    machine->reach = reach;
    machine->barrier = wait_at_barrier;
    machine->fault = kernel_fault;
    prepare_memory();

    /* A GPU knows nothing of the host thread's rounding mode, flushing, traps or flags. */
    fenv_t hosts;
    fegetenv(&hosts);
    fesetenv(FE_DFL_ENV);
    run_blocks(launch->kernel);
    fesetenv(&hosts);
    if (running.checks_races)
        forget_accesses();
}
