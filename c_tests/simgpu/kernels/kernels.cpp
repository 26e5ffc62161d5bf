// The product's CUDA source, compiled for the CPU, and the list by which the simulator finds it.

#include "../kernel_abi.h"
#include "prelude.h"

#include "kernels.cu"

namespace {

template <class Job> Job job_of(void (*)(Job));

#define ENTRY(kernel, most_threads, has_barriers)                                                  \
    {                                                                                              \
        #kernel, 1, &SIZE<decltype(job_of(kernel))>,                                               \
            [](const unsigned grid[3], const unsigned block[3], void **params) {                   \
                decltype(job_of(kernel)) job;                                                      \
                memcpy(&job, params[0], sizeof job);                                               \
                auto thread = [](const void *shared_job) {                                         \
                    kernel(*static_cast<const decltype(job) *>(shared_job));                       \
                };                                                                                 \
                run_grid(Launch{#kernel, most_threads, has_barriers, thread, &job}, grid, block);  \
            }                                                                                      \
    }

template <class Job> constexpr size_t SIZE = sizeof(Job);

constexpr simgpu_kernel KERNELS[] = {
    ENTRY(ncgds_copy, WALK_THREADS, false),
    ENTRY(ncgds_convert, WALK_THREADS, true),
    ENTRY(ncgds_compare, COMPARE_THREADS, true),
    ENTRY(ncgds_checksum, FILTER_THREADS, true),
    ENTRY(ncgds_shuffle, FILTER_THREADS, false),
    ENTRY(ncgds_unshuffle, FILTER_THREADS, false),
    ENTRY(ncgds_deflate, DEFLATE_THREADS, true),
    ENTRY(ncgds_join, JOIN_THREADS, false),
};

} // namespace

const simgpu_kernel *simgpu_find_kernel(const char *name) {
    for (const simgpu_kernel &kernel : KERNELS) {
        if (strcmp(kernel.name, name) == 0) {
            return &kernel;
        }
    }
    return nullptr;
}
