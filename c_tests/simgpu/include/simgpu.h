/* Watching and steering the simulated GPU. It is found at run time, so a test that asks
 * simgpu_present() first runs unchanged on a real one.
 *
 * Each setting starts out as the environment variable SIMGPU_<NAME>:
 *   DEVICES      how many GPUs there are (2)
 *   MEMORY       the bytes of memory of each (16 GiB)
 *   CAPABILITY   the compute capability (80)
 *   RDMA         0 for a GPU without GPUDirect RDMA (1)
 *   EXCLUSIVE    1 for exclusive-process mode, in which a GPU has one context at most (0)
 *   PAGEABLE     1 for a GPU whose kernels can reach all host memory, as a GH200's can (0)
 *   CUFILE       dma, compatibility, broken, or another mode that ../cufile.c lists (dma)
 *   SKIP_KERNEL  a kernel's name, or *: its launches succeed and do nothing
 *   FAIL         FUNCTION:N[+][=STATUS]: the Nth call from now fails, and with + every later one.
 *                FUNCTION needs no _v2, and may end in * to count all that start that way
 *   SHORT        FUNCTION:N[+]: that cuFileRead or cuFileWrite moves half of its bytes
 *   HOLD         1 makes every cuFileWrite wait, before it reads its buffer, until this is cleared
 * These are in the environment only:
 *   SIMGPU_PAGE          the page size, for cuFile and from sysconf and getpagesize (the system's)
 *   SIMGPU_FILE_SYSTEM   the magic number that fstatfs gives (ext4's)
 *   SIMGPU_PROC_MODULES  0 hides /proc/modules
 *   SIMGPU_LOCKSTEP, SIMGPU_RACES, SIMGPU_CACHE  how PTX is run: see docs/dev/simulator.md
 */
#ifndef SIMGPU_H
#define SIMGPU_H

#include <dlfcn.h>
#include <stdbool.h>
#include <stddef.h>

enum simgpu_counter {
    /* Totals */
    SIMGPU_BYTES_TO_HOST,
    SIMGPU_BYTES_TO_DEVICE,
    SIMGPU_CUFILE_BYTES_READ,
    SIMGPU_CUFILE_BYTES_WRITTEN,
    /* Of those two, the bytes that moved as whole pages, at a GPU address aligned to 4096 */
    SIMGPU_CUFILE_BYTES_ALIGNED,
    /* Of the same two, the bytes whose buffer was not registered */
    SIMGPU_CUFILE_BYTES_UNREGISTERED,
    /* Calls of cuFileWrite that were not for whole pages at a page offset */
    SIMGPU_CUFILE_PARTIAL_WRITES,
    /* Calls of cuFileWrite that reached past the end that the file had when they were made */
    SIMGPU_CUFILE_EXTENDING_WRITES,
    SIMGPU_HIGH_PRIORITY_STREAMS_MADE,
    SIMGPU_LAUNCHES,
    /* The PTX instructions that all threads have executed */
    SIMGPU_INSTRUCTIONS,
    /* The same for the longest thread of each block, added up over the blocks */
    SIMGPU_INSTRUCTIONS_OF_LONGEST_THREADS,
    SIMGPU_FAULTS_INJECTED,
    /* Waits for which the real driver spins, on any thread but the process's first */
    SIMGPU_SPINS_OF_OTHER_THREADS,
    /* What exists now */
    SIMGPU_DEVICE_BYTES,
    SIMGPU_DEVICE_ALLOCATIONS,
    SIMGPU_PINNED_ALLOCATIONS,
    SIMGPU_STREAMS,
    SIMGPU_EVENTS,
    SIMGPU_MODULES,
    SIMGPU_CUFILE_HANDLES,
    SIMGPU_CUFILE_BUFFERS,
    SIMGPU_QUEUED_OPERATIONS,
    SIMGPU_CUFILE_WRITES_HELD,
    /* The most that SIMGPU_DEVICE_BYTES has been */
    SIMGPU_PEAK_DEVICE_BYTES,
    SIMGPU_COUNTERS
};

struct simgpu_launches {
    long long count, most_blocks;
};

struct simgpu {
    long long (*count)(enum simgpu_counter counter);
    /* How often FUNCTION, written as for FAIL, has been called. */
    long long (*calls)(const char *function);
    /* The functions that have been called, in the order of their first calls; then null. */
    const char *(*function)(size_t index);
    /* A null value restores the default. */
    void (*set)(const char *setting, const char *value);
    struct simgpu_launches (*launches)(const char *kernel);
};

/* The simulator, or null if the driver that is loaded is a real one or there is none. */
static inline const struct simgpu *simgpu(void)
{
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    return driver ? (const struct simgpu *)dlsym(driver, "simgpu_controls") : NULL;
}

static inline bool simgpu_present(void)
{
    return simgpu() != NULL;
}

#endif
