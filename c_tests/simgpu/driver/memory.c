/* Allocations. A device address lies in pages that fault when the host touches them, and the bytes
 * are elsewhere. New memory is poisoned, and freed memory is unmapped.
 *
 * Managed memory is mapped twice. As under the real driver, the program's mapping has page table
 * entries only for what the host has touched since the GPU last used it. */
#include "internal.h"

#include <sys/mman.h>

enum { PAGE = 4096 };

char *reserve(void *hint, size_t size)
{
    char *start = mmap(hint, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return start == MAP_FAILED ? NULL : start;
}

/* The real driver packs small allocations, so they seldom start on a page. */
static size_t offset_in_page(enum kind kind, size_t size)
{
    return kind <= POOL && size < 1 << 20 ? 512 : 0;
}

static void release(struct region *region)
{
    size_t offset = offset_in_page(region->kind, region->size);
    if (region->kind != REGISTERED)
        munmap(region->view - offset, offset + region->size + PAGE);
    if (is_on_device(region))
        munmap((char *)region->address - offset, offset + region->size + PAGE);
    if (is_on_device(region))
        return_device_memory(region->device, region->size);
    else
        simgpu_add(SIMGPU_PINNED_ALLOCATIONS, -1);
    remove_region(region);
}

static bool map_twice(char *first, char *second, size_t size)
{
    int flags = MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED;
    return mmap(first, size, PROT_READ | PROT_WRITE, flags, -1, 0) == first &&
           mremap(first, 0, size, MREMAP_MAYMOVE | MREMAP_FIXED, second) == second;
}

void migrate_to_device(const struct region *region)
{
    if (region && region->kind == MANAGED)
        madvise((void *)region->address, region->size, MADV_DONTNEED);
}

static CUresult allocate(enum kind kind, CUdevice device, size_t size, CUdeviceptr *address)
{
    VALID(address && size);
    if (kind != POOL)
        TRY(unsafe_during_capture());
    if (kind == PINNED)
        simgpu_add(SIMGPU_PINNED_ALLOCATIONS, 1);
    else
        TRY(claim_device_memory(device, size));
    size_t offset = offset_in_page(kind, size);
    char *view = reserve(NULL, offset + size + PAGE);
    char *start = kind <= MANAGED ? reserve(NULL, offset + size + PAGE) : view;
    if (!view || !start ||
        !(kind == MANAGED ? map_twice(view, start, size)
                          : mprotect(view, offset + size, PROT_READ | PROT_WRITE) == 0))
        SIMGPU_FATAL("the host has no room for %zu bytes; lower SIMGPU_MEMORY", size);
    memset(view + offset, POISON, size);
    *address = (CUdeviceptr)(start + offset);
    add_region((struct region){.kind = kind, .address = *address, .size = size,
                               .view = view + offset, .device = device, .accessible = true,
                               .context = kind == POOL ? NULL : current_context()});
    return CUDA_SUCCESS;
}

static struct region *region_starting(CUdeviceptr address)
{
    struct region *region = region_at(address);
    return region && region->address == address && region->kind != MAPPED ? region : NULL;
}

/* Freeing waits for the whole context, which may itself free things. */
static CUresult wait_and_release(CUdeviceptr address)
{
    TRY(unsafe_during_capture());
    CUcontext owner = region_at(address)->context;
    finish_context(owner ? owner : current_context());
    VALID(region_starting(address));
    release(region_at(address));
    return CUDA_SUCCESS;
}

void destroy_memory_of(CUcontext context)
{
    for (struct region *region; (region = first_region_of(context));)
        release(region);
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t size)
{
    API(CONTEXT);
    return allocate(DEVICE, current_context()->device, size, address);
}

CUresult cuMemAllocPitch(CUdeviceptr *address, size_t *pitch, size_t width, size_t height,
                         unsigned element)
{
    API(CONTEXT);
    VALID(element == 4 || element == 8 || element == 16);
    *pitch = (width + 511) / 512 * 512;
    return allocate(DEVICE, current_context()->device, *pitch * height, address);
}

CUresult cuMemAllocManaged(CUdeviceptr *address, size_t size, unsigned flags)
{
    API(CONTEXT);
    VALID(flags == 1 || flags == 2);
    return allocate(MANAGED, current_context()->device, size, address);
}

struct prefetch {
    CUdeviceptr address;
    size_t size;
    CUdevice device;
};

static void run_prefetch(void *data)
{
    const struct prefetch *prefetch = data;
    const struct region *region = region_at(prefetch->address);
    if (prefetch->device != CU_DEVICE_CPU)
        migrate_to_device(region);
    for (size_t at = 0; region && prefetch->device == CU_DEVICE_CPU && at < prefetch->size; at += PAGE)
        (void)*(volatile char *)(prefetch->address + at);
}

CUresult cuMemPrefetchAsync(CUdeviceptr address, size_t size, CUdevice device, CUstream stream)
{
    API(CONTEXT);
    struct region *region = region_holding(address, size);
    VALID(region && region->kind == MANAGED);
    TRY(resolve_stream(&stream));
    struct prefetch *prefetch = enqueue(stream, run_prefetch, sizeof *prefetch);
    *prefetch = (struct prefetch){address, size, device};
    return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address)
{
    API(CONTEXT);
    if (!address)
        return CUDA_SUCCESS;
    VALID(is_on_device(region_starting(address)));
    return wait_and_release(address);
}

CUmemoryPool pool_of(CUdevice device)
{
    static char pools[MOST_DEVICES];
    return (CUmemoryPool)&pools[device];
}

CUresult cuDeviceGetDefaultMemPool(CUmemoryPool *pool, CUdevice device)
{
    API(INIT);
    TRY(check_device(device));
    *pool = pool_of(device);
    return CUDA_SUCCESS;
}

CUresult cuMemAllocAsync(CUdeviceptr *address, size_t size, CUstream stream)
{
    API(INIT);
    TRY(resolve_stream(&stream));
    return allocate(POOL, stream->context->device, size, address);
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr *address, size_t size, CUmemoryPool pool,
                                 CUstream stream)
{
    API(INIT);
    TRY(resolve_stream(&stream));
    uintptr_t device = (uintptr_t)pool - (uintptr_t)pool_of(0);
    VALID(device < MOST_DEVICES);
    return allocate(POOL, (CUdevice)device, size, address);
}

static void free_in_order(void *data)
{
    struct region *region = region_starting(*(CUdeviceptr *)data);
    if (!region)
        SIMGPU_FATAL("%#llx was freed twice", *(CUdeviceptr *)data);
    release(region);
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream)
{
    API(INIT);
    TRY(resolve_stream(&stream));
    VALID(is_on_device(region_starting(address)));
    *(CUdeviceptr *)enqueue(stream, free_in_order, sizeof address) = address;
    return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void **start, size_t size, unsigned flags)
{
    API(CONTEXT);
    VALID(flags < 8);
    CUdeviceptr address;
    TRY(allocate(PINNED, current_context()->device, size, &address));
    *start = (void *)address;
    return CUDA_SUCCESS;
}

CUresult cuMemAllocHost(void **start, size_t size)
{
    return cuMemHostAlloc(start, size, 0);
}

CUresult cuMemFreeHost(void *start)
{
    API(CONTEXT);
    struct region *region = region_starting((CUdeviceptr)start);
    VALID(region && region->kind == PINNED);
    return wait_and_release(region->address);
}

CUresult cuMemHostRegister(void *start, size_t size, unsigned flags)
{
    (void)flags;
    API(CONTEXT);
    CUdeviceptr address = (CUdeviceptr)start;
    VALID(start && size);
    REQUIRE(!region_at(address) && !region_at(address + size - 1),
            CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
    add_region((struct region){.kind = REGISTERED, .address = address, .size = size, .view = start,
                               .context = current_context(), .device = current_context()->device,
                               .accessible = true});
    simgpu_add(SIMGPU_PINNED_ALLOCATIONS, 1);
    return CUDA_SUCCESS;
}

CUresult cuMemHostUnregister(void *start)
{
    API(CONTEXT);
    struct region *region = region_starting((CUdeviceptr)start);
    REQUIRE(region && region->kind == REGISTERED, CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
    return wait_and_release(region->address);
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr *address, void *start, unsigned flags)
{
    API(CONTEXT);
    struct region *region = region_at((CUdeviceptr)start);
    VALID(flags == 0 && region && region->kind >= PINNED);
    *address = (CUdeviceptr)start;
    return CUDA_SUCCESS;
}
