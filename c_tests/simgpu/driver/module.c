/* Modules and launches. The PTX only says which kernels exist: what runs is their CUDA source,
 * compiled for the CPU. */
#include "../kernel_abi.h"
#include "internal.h"

#include <fenv.h>
#include <stdalign.h>

enum { MOST_KERNELS = 256, MOST_PARAMS = 32 };

struct CUfunc_st {
    const struct simgpu_kernel *kernel;
};

struct CUmod_st {
    CUmodule next;
    CUcontext context;
    struct CUfunc_st functions[MOST_KERNELS];
    char text[];
};

static CUmodule modules;
/* The context of the kernel that is running. Its thread holds the lock. */
static CUcontext running;

void *simgpu_device_view(uint64_t address, size_t bytes)
{
    if (!bytes)
        return NULL;
    const struct region *region = region_holding(address, bytes);
    if (!region)
        SIMGPU_FATAL("a kernel touched %zu bytes at %#lx, outside any buffer", bytes, address);
    bool foreign = region->context ? region->context != running : region->device != running->device;
    if (foreign && region->kind < MANAGED)
        SIMGPU_FATAL("a kernel touched %#lx, which belongs to another context", address);
    return region->view + (address - region->address);
}

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
    API(CONTEXT);
    const char *target = strstr(image, ".target sm_");
    REQUIRE(target, CUDA_ERROR_INVALID_IMAGE);
    REQUIRE(atoi(strchr(target, '_') + 1) <= number_setting("CAPABILITY", 80),
            CUDA_ERROR_INVALID_PTX);
    *module = zeroed(sizeof **module + strlen(image) + 1);
    strcpy((*module)->text, image);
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
    char entry[256];
    snprintf(entry, sizeof entry, ".entry %s(", name);
    const struct simgpu_kernel *kernel = simgpu_find_kernel(name);
    REQUIRE(kernel && strstr(module->text, entry), CUDA_ERROR_NOT_FOUND);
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
    const struct simgpu_kernel *kernel;
    CUcontext context;
    unsigned grid[3], block[3];
    void *params[MOST_PARAMS];
    alignas(16) char values[];
};

/* A GPU knows nothing of the host thread's rounding mode, traps or flags. */
static void run_kernel(void *data)
{
    struct launch *launch = data;
    fenv_t hosts;
    fegetenv(&hosts);
    fesetenv(FE_DFL_ENV);
    running = launch->context;
    launch->kernel->run(launch->grid, launch->block, launch->params);
    fesetenv(&hosts);
}

static size_t padded(size_t size)
{
    return (size + 15) / 16 * 16;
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
    VALID(block_x * block_y * block_z <= 1024);
    REQUIRE(shared_bytes == 0 && !extra, CUDA_ERROR_NOT_SUPPORTED);
    const struct simgpu_kernel *kernel = function->kernel;
    size_t size = 0;
    for (unsigned i = 0; i < kernel->param_count; i++)
        size += padded(kernel->param_sizes[i]);
    VALID(kernel->param_count <= MOST_PARAMS && size <= 4096 && (params || !size));

    simgpu_add(SIMGPU_LAUNCHES, 1);
    const char *skipped = simgpu_setting("SKIP_KERNEL", "");
    if (strcmp(skipped, "*") == 0 || strcmp(skipped, kernel->name) == 0)
        return CUDA_SUCCESS;
    struct launch *launch = enqueue(stream, run_kernel, sizeof *launch + size);
    *launch = (struct launch){.kernel = kernel, .context = stream->context,
                              .grid = {grid_x, grid_y, grid_z},
                              .block = {block_x, block_y, block_z}};
    char *value = launch->values;
    for (unsigned i = 0; i < kernel->param_count; i++) {
        launch->params[i] = memcpy(value, params[i], kernel->param_sizes[i]);
        value += padded(kernel->param_sizes[i]);
    }
    return CUDA_SUCCESS;
}
