// A kernel in which each thread reads what a neighbour wrote works on the simulator only with a
// barrier in between, whichever neighbour it is. Nor may a block count on the one before it.

#include "../kernel_abi.h"
#include "prelude.h"

#include <stdio.h>

constexpr unsigned THREADS = 64;
constexpr unsigned LAUNCHES = 100;

struct Job {
    bool waits;
    int neighbour;
    unsigned *wrong;
    unsigned *last_block;
};

static void pass_to_neighbour(const void *argument) {
    const Job &job = *static_cast<const Job *>(argument);
    struct Values {
        unsigned of[THREADS];
    };
    SHARED(Values, values);
    values.of[threadIdx.x] = threadIdx.x;
    if (job.waits) {
        __syncthreads();
    }
    const unsigned neighbour = threadIdx.x + job.neighbour;
    *job.wrong += neighbour < THREADS && values.of[neighbour] != neighbour;
    *job.last_block = blockIdx.x;
}

void *simgpu_device_view(uint64_t, size_t) {
    return nullptr;
}

int main() {
    const unsigned grid[3] = {8, 1, 1};
    const unsigned block[3] = {THREADS, 1, 1};
    int failures = 0;
    for (int variant = 0; variant < 4; variant++) {
        unsigned launches_gone_wrong = 0;
        unsigned launches_in_order = 0;
        unsigned wrong, last_block;
        const Job job{variant < 2, variant % 2 == 0 ? 1 : -1, &wrong, &last_block};
        for (unsigned i = 0; i < LAUNCHES; i++) {
            wrong = 0;
            run_grid(Launch{"neighbour", THREADS, true, pass_to_neighbour, &job}, grid, block);
            launches_gone_wrong += wrong != 0;
            launches_in_order += last_block == grid[0] - 1;
        }
        printf("barrier %d, neighbour %+d: %u launches went wrong, %u ended on the last block\n",
               job.waits, job.neighbour, launches_gone_wrong, launches_in_order);
        failures += launches_gone_wrong != (job.waits ? 0 : LAUNCHES);
        failures += launches_in_order > LAUNCHES / 2;
    }
    return failures != 0;
}
