/* What a translated kernel and the simulated driver give each other. */
#ifndef SIMGPU_KERNEL_ABI_H
#define SIMGPU_KERNEL_ABI_H

#include <stdalign.h>
#include <stdbool.h>
#include <stdint.h>

/* An access moves 1, 2, 4, 8 or 16 bytes. */
enum { PTX_ACCESS_SIZES = 5 };

/* An instruction that touches memory. */
struct ptx_site {
    uint32_t line;
    uint32_t size;
    enum ptx_space { PTX_GLOBAL, PTX_SHARED, PTX_LOCAL } space;
    enum ptx_access { PTX_LOAD, PTX_STORE, PTX_VECTOR_STORE, PTX_ATOMIC } access;
};

/* The global memory that a site may touch without asking: `items` values of its size, from an
 * aligned address. */
struct ptx_window {
    uint64_t address;
    uint64_t items;
    char *view;
};

/* The state of the block that is running, which the driver sets. */
struct ptx_machine {
    uint32_t grid_size[3], block_size[3], block[3];
    /* The values of each size in shared memory that may be touched without asking. */
    uint64_t shared_items[PTX_ACCESS_SIZES];
    /* Asks where an access goes. `stored` is what a PTX_STORE will write there. */
    void *(*reach)(uint32_t site, uint64_t address, uint64_t stored);
    void (*barrier)(uint32_t line);
    __attribute__((noreturn)) void (*fault)(uint32_t line, const char *format, ...);
    alignas(16) char params[4096];
    alignas(16) char shared[48 << 10];
};

struct ptx_param {
    uint32_t offset, size;
};

/* A kernel's library exports one of these, as simgpu_kernel. */
struct ptx_kernel {
    const char *name;
    uint32_t most_threads;
    uint32_t shared_bytes;
    bool has_barriers;
    uint32_t param_bytes, param_count;
    const struct ptx_param *params;
    uint32_t site_count;
    const struct ptx_site *sites;
    struct ptx_window *windows;
    struct ptx_machine *machine;
    /* Runs one thread of the block to its end, and gives the number of instructions that it
     * executed. An instruction counts even if its guard is false. */
    uint64_t (*run)(const uint32_t thread[3]);
};

#endif
