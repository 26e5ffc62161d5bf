// A thread runs alone from one barrier to the next, so it sees either none or all of what another
// does in between. The order is drawn afresh after each barrier, as is the order of the blocks for
// each launch, and shared memory starts as garbage: a missing barrier gives wrong results.

#include "block.h"

#include "../kernel_abi.h"
#include "fibre.h"

#include <fenv.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

Index gridDim, blockDim, blockIdx, threadIdx;

namespace {

constexpr unsigned MOST_THREADS = 256;
// Stands for the end of the kernel among the lines of barriers.
constexpr int KERNEL_END = 0;

// Visits 0 to count - 1 once each, upwards or downwards from a random start.
struct Order {
    unsigned count;
    unsigned at;
    unsigned step;

    void draw(unsigned new_count) {
        static uint64_t state;
        state = state * 6364136223846793005u + 1442695040888963407u;
        count = new_count;
        at = (state >> 31 & 0xffffffff) * count >> 32;
        step = state >> 63 ? 1 : count - 1;
    }

    unsigned next() {
        at += step;
        at -= at >= count ? count : 0;
        return at;
    }
};

struct View {
    uint64_t address;
    size_t bytes;
    void *memory;
};

// One launch runs at a time, and owns all of this.
pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
const Launch *running;
Fibre launcher;
Fibre fibres[MOST_THREADS];
Order threads;
unsigned arrived;
int awaited_line;
alignas(16) unsigned char shared[SHARED_BYTES];
bool shared_is_fresh;
// Every thread of a block asks for the same few ranges.
View views[8];
unsigned view_count;

[[noreturn]] void fail(const char *fault) {
    fprintf(stderr, "simgpu: kernel %s: %s\n", running->name, fault);
    abort();
}

[[noreturn]] void fibre_main() {
    for (;;) {
        running->thread(running->job);
        barrier(KERNEL_END);
    }
}

void run_block() {
    shared_is_fresh = true;
    view_count = 0;
    threads.draw(blockDim.x);
    if (running->has_barriers) {
        threadIdx.x = threads.next();
        launcher.switch_to(fibres[threadIdx.x]);
        return;
    }
    for (unsigned i = 0; i < blockDim.x; i++) {
        threadIdx.x = threads.next();
        running->thread(running->job);
    }
}

} // namespace

void barrier(int line) {
    if (!running->has_barriers) {
        fail("it is listed as having no barriers");
    }
    if (arrived++ == 0) {
        awaited_line = line;
    } else if (line != awaited_line) {
        fail("the threads of a block do not reach the same barrier");
    }
    Fibre &self = fibres[threadIdx.x];
    if (arrived == blockDim.x) {
        arrived = 0;
        if (line == KERNEL_END) {
            return self.switch_to(launcher);
        }
        threads.draw(blockDim.x);
    }
    threadIdx.x = threads.next();
    if (&fibres[threadIdx.x] != &self) {
        self.switch_to(fibres[threadIdx.x]);
    }
}

void *shared_memory(size_t bytes) {
    if (shared_is_fresh) {
        shared_is_fresh = false;
        memset(shared, 0x81 + threads.at % 127, bytes);
    }
    return shared;
}

void *device_memory(uint64_t address, size_t bytes) {
    if (bytes == 0) {
        return nullptr;
    }
    for (unsigned i = 0; i < view_count; i++) {
        if (views[i].address == address && views[i].bytes == bytes) {
            return views[i].memory;
        }
    }
    void *memory = simgpu_device_view(address, bytes);
    if (view_count < sizeof views / sizeof *views) {
        views[view_count++] = View{address, bytes, memory};
    }
    return memory;
}

void run_grid(const Launch &launch, const unsigned grid[3], const unsigned block[3]) {
    pthread_mutex_lock(&mutex);
    running = &launch;
    if (grid[1] != 1 || grid[2] != 1 || block[1] != 1 || block[2] != 1) {
        fail("the launch has more than one dimension");
    }
    if (block[0] > launch.most_threads || block[0] > MOST_THREADS) {
        fail("the block is larger than the kernel's launch bounds");
    }
    gridDim.x = grid[0];
    blockDim.x = block[0];
    for (unsigned i = 0; launch.has_barriers && i < blockDim.x; i++) {
        if (!fibres[i].start_once(fibre_main)) {
            fail("no memory for the stack of a thread");
        }
    }

    // A GPU knows nothing of the host's rounding mode, flushing or traps.
    fenv_t host_environment;
    fegetenv(&host_environment);
    fesetenv(FE_DFL_ENV);
    Order blocks;
    blocks.draw(gridDim.x);
    for (unsigned i = 0; i < gridDim.x; i++) {
        blockIdx.x = blocks.next();
        run_block();
    }
    fesetenv(&host_environment);
    pthread_mutex_unlock(&mutex);
}
