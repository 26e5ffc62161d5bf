/* What the simulated driver and the kernels compiled for the CPU give each other. */
#ifndef SIMGPU_KERNEL_ABI_H
#define SIMGPU_KERNEL_ABI_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

struct simgpu_kernel {
    const char *name;
    unsigned param_count;
    const size_t *param_sizes;
    /* Runs the whole grid. The parameters are copies made at the launch, aligned to 16. */
    void (*run)(const unsigned grid[3], const unsigned block[3], void **params);
};

/* From the kernels: the one of that name, or null. */
const struct simgpu_kernel *simgpu_find_kernel(const char *name);

/* From the driver: where a running kernel can touch `bytes` bytes at a device address, or at one
 * in managed or pinned memory. It ends the process if they are not all inside one buffer. */
void *simgpu_device_view(uint64_t address, size_t bytes);

#ifdef __cplusplus
}
#endif

#endif
