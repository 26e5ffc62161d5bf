/* Virtual memory management: addresses and memory are made apart, and joined by cuMemMap.
 *
 * Reservations are cut from one arena in turn, so that the next follows the last, as a growing
 * buffer asks for. The bytes are in a second arena at a fixed distance. */
#include "internal.h"

#include <sys/mman.h>
#include <unistd.h>

#define GRANULE ((size_t)2 << 20)
#define ARENA ((size_t)4 << 30)
enum { MOST = 256 };

static char *arena;
static size_t arena_used;

static struct reservation {
    CUdeviceptr start;
    size_t size;
} reservations[MOST];

/* A handle is the index plus one. A mapping keeps the bytes after their handle is released. */
static struct block {
    int fd;
    size_t size;
    CUdevice device;
} blocks[MOST];

static bool whole_granules(size_t size)
{
    return size && size % GRANULE == 0;
}

CUresult reservation_at(CUdeviceptr address, CUdeviceptr *start, size_t *size)
{
    for (int i = 0; i < MOST; i++) {
        *start = reservations[i].start;
        *size = reservations[i].size;
        if (address - *start < *size)
            return CUDA_SUCCESS;
    }
    return CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemGetAllocationGranularity(size_t *size, const CUmemAllocationProp *kind, int option)
{
    (void)option;
    API(INIT);
    VALID(kind);
    *size = GRANULE;
    return CUDA_SUCCESS;
}

CUresult cuMemAddressReserve(CUdeviceptr *address, size_t size, size_t alignment, CUdeviceptr hint,
                             unsigned long long flags)
{
    (void)hint;
    API(INIT);
    VALID(whole_granules(size) && alignment <= GRANULE && flags == 0);
    if (!arena && (arena = reserve(NULL, 2 * ARENA + GRANULE)))
        arena += -(uintptr_t)arena % GRANULE;
    for (int i = 0; i < MOST && arena && size <= ARENA - arena_used; i++) {
        if (!reservations[i].size) {
            *address = (CUdeviceptr)(arena + arena_used);
            reservations[i] = (struct reservation){*address, size};
            arena_used += size;
            return CUDA_SUCCESS;
        }
    }
    return CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t size)
{
    API(INIT);
    for (int i = 0; i < MOST; i++) {
        if (reservations[i].start == address && reservations[i].size == size) {
            reservations[i].size = 0;
            return CUDA_SUCCESS;
        }
    }
    return CUDA_ERROR_INVALID_VALUE;
}

static int poisoned_file(size_t size)
{
    int fd = memfd_create("simgpu", MFD_CLOEXEC);
    void *bytes = MAP_FAILED;
    if (ftruncate(fd, (off_t)size) == 0)
        bytes = mmap(NULL, size, PROT_WRITE, MAP_SHARED, fd, 0);
    if (bytes == MAP_FAILED)
        SIMGPU_FATAL("the host has no room for %zu bytes; lower SIMGPU_MEMORY", size);
    munmap(memset(bytes, POISON, size), size);
    return fd;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size,
                     const CUmemAllocationProp *kind, unsigned long long flags)
{
    API(INIT);
    VALID(whole_granules(size) && kind->type == CU_MEM_ALLOCATION_TYPE_PINNED && flags == 0);
    VALID(kind->location.type == CU_MEM_LOCATION_TYPE_DEVICE);
    TRY(check_device(kind->location.id));
    for (unsigned i = 0; i < MOST; i++) {
        if (!blocks[i].size) {
            TRY(claim_device_memory(kind->location.id, size));
            blocks[i] = (struct block){poisoned_file(size), size, kind->location.id};
            *handle = i + 1;
            return CUDA_SUCCESS;
        }
    }
    return CUDA_ERROR_OUT_OF_MEMORY;
}

static struct block *block_of(CUmemGenericAllocationHandle handle)
{
    return handle - 1 < MOST && blocks[handle - 1].size ? &blocks[handle - 1] : NULL;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle)
{
    API(INIT);
    struct block *block = block_of(handle);
    VALID(block);
    close(block->fd);
    return_device_memory(block->device, block->size);
    block->size = 0;
    return CUDA_SUCCESS;
}

CUresult cuMemMap(CUdeviceptr address, size_t size, size_t offset,
                  CUmemGenericAllocationHandle handle, unsigned long long flags)
{
    API(INIT);
    struct block *block = block_of(handle);
    VALID(block && whole_granules(size) && size <= block->size && offset == 0 && flags == 0);
    VALID(address % GRANULE == 0);
    for (CUdeviceptr at = address, start; at < address + size; at += GRANULE) {
        size_t reserved;
        TRY(reservation_at(at, &start, &reserved));
        VALID(!region_at(at));
    }
    char *view = (char *)address + ARENA;
    REQUIRE(mmap(view, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, block->fd, 0) == view,
            CUDA_ERROR_OUT_OF_MEMORY);
    add_region((struct region){.kind = MAPPED, .address = address, .size = size, .view = view,
                               .device = block->device});
    return CUDA_SUCCESS;
}

/* Visits the mappings that make up exactly this range. */
static CUresult each_mapping(CUdeviceptr address, size_t size, void (*visit)(struct region *))
{
    for (CUdeviceptr end = address + size; address < end;) {
        struct region *region = region_at(address);
        VALID(region && region->kind == MAPPED && region->address == address);
        VALID(region->size <= end - address);
        address += region->size;
        visit(region);
    }
    return CUDA_SUCCESS;
}

static void unmap(struct region *region)
{
    mmap(region->view, region->size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    remove_region(region);
}

static void allow_access(struct region *region)
{
    region->accessible = true;
}

CUresult cuMemUnmap(CUdeviceptr address, size_t size)
{
    API(INIT);
    return each_mapping(address, size, unmap);
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t size, const CUmemAccessDesc *access,
                        size_t count)
{
    API(INIT);
    VALID(access && count);
    return each_mapping(address, size, allow_access);
}
