/* Runs PTX on the CPU, for the simulated driver, whose lock must be held. */
#ifndef SIMGPU_PTX_H
#define SIMGPU_PTX_H

#include "translator/kernel_abi.h"

#include <stddef.h>

/* Translates a module, or finds it translated. Gives the list of its kernels, to be freed, or null
 * if the text is invalid. */
char *ptx_translate(const char *text);
/* The kernel of that name in such a list, or null. It stays loaded until the process ends. */
const struct ptx_kernel *ptx_load_kernel(const char *list, const char *name);

/* Global memory: the simulator touches `view`, and the kernel has `address`. */
struct ptx_buffer {
    uint64_t address;
    size_t size;
    char *view;
};

struct ptx_launch {
    const struct ptx_kernel *kernel;
    uint32_t grid_size[3], block_size[3];
    const void *params;
    /* Finds the buffer in which these bytes start. Gives null, or why they may not be touched. */
    const char *(*find_buffer)(uint64_t address, size_t size, struct ptx_buffer *buffer);
};

/* Runs the whole grid. A fault in the kernel ends the process. */
void ptx_run(const struct ptx_launch *launch);

#endif
