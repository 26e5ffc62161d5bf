/* Modules and launches. What runs is the PTX that the program gave: see ../ptx. */
#include "../ptx/ptx.h"
#include "internal.h"

enum { MOST_KERNELS = 256 };

struct CUfunc_st {
    const struct ptx_kernel *kernel;
};

struct CUmod_st {
    CUmodule next;
    CUcontext context;
    struct CUfunc_st functions[MOST_KERNELS];
    char *kernel_list;
};

static CUmodule modules;

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
    API(CONTEXT);
    TRY(unsafe_during_capture());
    const char *target = strstr(image, ".target sm_");
    REQUIRE(target, CUDA_ERROR_INVALID_IMAGE);
    REQUIRE(atoi(strchr(target, '_') + 1) <= number_setting("CAPABILITY", 80),
            CUDA_ERROR_INVALID_PTX);
    char *kernel_list = ptx_translate(image);
    REQUIRE(kernel_list, CUDA_ERROR_INVALID_PTX);
    *module = zeroed(sizeof **module);
    (*module)->kernel_list = kernel_list;
    (*module)->context = current_context();
    (*module)->next = modules;
    modules = *module;
    simgpu_add(SIMGPU_MODULES, 1);
    return CUDA_SUCCESS;
}

CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned count, int *options,
                            void **values)
{
    VALID(count == 0 || (options && values));
    return cuModuleLoadData(module, image);
}

/* The link to the current context's module that holds this handle; it holds null if none does. */
static CUmodule *link_to_owner(const void *handle)
{
    CUmodule *link = &modules;
    while (*link && ((uintptr_t)handle - (uintptr_t)*link >= sizeof **link ||
                     (*link)->context != current_context()))
        link = &(*link)->next;
    return link;
}

static void unload(CUmodule *link)
{
    CUmodule module = *link;
    *link = module->next;
    free(module->kernel_list);
    free(module);
    simgpu_add(SIMGPU_MODULES, -1);
}

void destroy_modules_of(CUcontext context)
{
    for (CUmodule *link = &modules; *link;) {
        if ((*link)->context == context)
            unload(link);
        else
            link = &(*link)->next;
    }
}

CUresult cuModuleUnload(CUmodule module)
{
    API(CONTEXT);
    REQUIRE(*link_to_owner(module), CUDA_ERROR_INVALID_HANDLE);
    unload(link_to_owner(module));
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name)
{
    API(CONTEXT);
    REQUIRE(*link_to_owner(module), CUDA_ERROR_INVALID_HANDLE);
    const struct ptx_kernel *kernel = ptx_load_kernel(module->kernel_list, name);
    REQUIRE(kernel, CUDA_ERROR_NOT_FOUND);
    for (int i = 0; i < MOST_KERNELS; i++) {
        *function = &module->functions[i];
        if (!(*function)->kernel || (*function)->kernel == kernel) {
            (*function)->kernel = kernel;
            return CUDA_SUCCESS;
        }
    }
    return CUDA_ERROR_OUT_OF_MEMORY;
}

struct launch {
    struct ptx_launch ptx;
    CUcontext context;
    char params[];
};

/* The context of the kernel that is running. Its thread holds the lock. */
static CUcontext running_context;

static const char *find_buffer(uint64_t address, size_t size, struct ptx_buffer *buffer)
{
    const struct region *region = region_holding(address, size);
    if (!region)
        return "are outside any buffer";
    bool foreign = region->context ? region->context != running_context
                                   : region->device != running_context->device;
    if (foreign && region->kind < MANAGED)
        return "belong to another context";
    migrate_to_device(region);
    *buffer = (struct ptx_buffer){region->address, region->size, region->view};
    return NULL;
}

static void run_kernel(void *data)
{
    struct launch *launch = data;
    running_context = launch->context;
    ptx_run(&launch->ptx);
}

/* Ended by an unused entry. */
static struct tally {
    const char *kernel;
    struct simgpu_launches launches;
} tallies[MOST_KERNELS + 1];

static struct tally *tally_of(const char *kernel)
{
    struct tally *tally = tallies;
    while (tally->kernel && strcmp(tally->kernel, kernel) != 0)
        tally++;
    return tally;
}

struct simgpu_launches launches_of(const char *kernel)
{
    SIMGPU_LOCKED;
    return tally_of(kernel)->launches;
}

static void count_launch(const char *kernel, long long blocks)
{
    simgpu_add(SIMGPU_LAUNCHES, 1);
    struct tally *tally = tally_of(kernel);
    if (tally == &tallies[MOST_KERNELS])
        return;
    tally->kernel = kernel;
    tally->launches.count++;
    if (blocks > tally->launches.most_blocks)
        tally->launches.most_blocks = blocks;
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void **params, void **extra)
{
    API(CONTEXT);
    TRY(resolve_stream(&stream));
    REQUIRE(*link_to_owner(function) && stream->context == current_context(),
            CUDA_ERROR_INVALID_HANDLE);
    VALID(grid_x - 1 < 0x7fffffff && grid_y - 1 < 65535 && grid_z - 1 < 65535);
    VALID(block_x - 1 < 1024 && block_y - 1 < 1024 && block_z - 1 < 64);
    const struct ptx_kernel *kernel = function->kernel;
    VALID(block_x * block_y * block_z <= kernel->most_threads);
    REQUIRE(shared_bytes == 0 && !extra, CUDA_ERROR_NOT_SUPPORTED);
    VALID(params || !kernel->param_count);

    count_launch(kernel->name, (long long)grid_x * grid_y * grid_z);
    const char *skipped = simgpu_setting("SKIP_KERNEL", "");
    if (strcmp(skipped, "*") == 0 || strcmp(skipped, kernel->name) == 0)
        return CUDA_SUCCESS;
    struct launch *launch = enqueue(stream, run_kernel, sizeof *launch + kernel->param_bytes);
    launch->context = stream->context;
    launch->ptx = (struct ptx_launch){.kernel = kernel,
                                      .grid_size = {grid_x, grid_y, grid_z},
                                      .block_size = {block_x, block_y, block_z},
                                      .params = launch->params,
                                      .find_buffer = find_buffer};
    for (unsigned i = 0; i < kernel->param_count; i++)
        memcpy(launch->params + kernel->params[i].offset, params[i], kernel->params[i].size);
    return CUDA_SUCCESS;
}
