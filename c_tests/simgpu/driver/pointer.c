/* The table of memory that the driver knows, and the questions that it answers about pointers. */
#include "internal.h"

/* Sorted by address. A pointer into it lasts until the next change. */
static struct region *regions;
static size_t region_count;

static size_t regions_up_to(CUdeviceptr address)
{
    size_t low = 0, high = region_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (regions[middle].address <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct region *region_at(CUdeviceptr address)
{
    size_t count = regions_up_to(address);
    struct region *region = count ? &regions[count - 1] : NULL;
    return region && address - region->address < region->size ? region : NULL;
}

struct region *region_holding(CUdeviceptr address, size_t size)
{
    struct region *first = region_at(address);
    for (struct region *last = first; last && last->accessible;) {
        CUdeviceptr end = last->address + last->size;
        if (size <= end - address)
            return first;
        struct region *next = region_at(end);
        bool joins = last->kind == MAPPED && next && next->view == last->view + last->size;
        last = joins ? next : NULL;
    }
    return NULL;
}

void add_region(struct region region)
{
    static unsigned long long last_id;
    regions = realloc(regions, (region_count + 1) * sizeof *regions);
    if (!regions)
        SIMGPU_FATAL("out of host memory");
    size_t index = regions_up_to(region.address);
    memmove(&regions[index + 1], &regions[index], (region_count++ - index) * sizeof *regions);
    region.id = ++last_id;
    regions[index] = region;
}

void remove_region(struct region *region)
{
    size_t after = --region_count - (size_t)(region - regions);
    memmove(region, region + 1, after * sizeof *region);
}

struct region *first_region_of(CUcontext context)
{
    for (size_t i = 0; i < region_count; i++) {
        if (regions[i].context == context)
            return &regions[i];
    }
    return NULL;
}

void *simgpu_view(uint64_t address, size_t size)
{
    SIMGPU_LOCKED;
    if (!region_at(address))
        return (void *)address;
    struct region *region = region_holding(address, size);
    if (!region)
        SIMGPU_FATAL("%zu bytes at %#llx run past their buffer", size, (unsigned long long)address);
    return region->view + (address - region->address);
}

CUresult cuMemGetAddressRange(CUdeviceptr *base, size_t *size, CUdeviceptr address)
{
    API(CONTEXT);
    struct region *region = region_at(address);
    REQUIRE(region, CUDA_ERROR_NOT_FOUND);
    if (base)
        *base = region->address;
    if (size)
        *size = region->size;
    return CUDA_SUCCESS;
}

#define STORE(type, expression) (*(type *)value = (type)(expression), CUDA_SUCCESS)

/* Memory that the driver does not know has zeros for all but its device. */
static CUresult get_attribute(void *value, int attribute, CUdeviceptr address)
{
    const struct region *known = region_at(address);
    const struct region region = known ? *known : (struct region){.kind = REGISTERED, .device = -2};
    CUdeviceptr start = region.address;
    size_t size = region.size;
    if (region.kind == MAPPED)
        TRY(reservation_at(address, &start, &size));
    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
        return STORE(CUcontext, region.context);
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        return STORE(unsigned, is_on_device(known) ? CU_MEMORYTYPE_DEVICE : known != NULL);
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
        return STORE(CUdeviceptr, known ? address : 0);
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
        return STORE(CUdeviceptr, region.kind >= MANAGED ? address : 0);
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
        return STORE(unsigned long long, region.id);
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
        return STORE(unsigned, region.kind == MANAGED);
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        return STORE(int, region.device);
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
        return STORE(CUdeviceptr, start);
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
        return STORE(size_t, size);
    case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS:
    case CU_POINTER_ATTRIBUTE_MAPPED:
        return STORE(unsigned, known != NULL);
    case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
    case CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE:
        return STORE(unsigned, region.kind == DEVICE);
    case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE:
        return STORE(CUmemoryPool, region.kind == POOL ? pool_of(region.device) : NULL);
    default:
        return CUDA_ERROR_INVALID_VALUE;
    }
}

CUresult cuPointerGetAttribute(void *value, int attribute, CUdeviceptr address)
{
    API(INIT);
    VALID(region_at(address));
    return get_attribute(value, attribute, address);
}

CUresult cuPointerGetAttributes(unsigned count, int *attributes, void **values, CUdeviceptr address)
{
    API(INIT);
    for (unsigned i = 0; i < count; i++)
        TRY(get_attribute(values[i], attributes[i], address));
    return CUDA_SUCCESS;
}

CUresult cuPointerSetAttribute(const void *value, int attribute, CUdeviceptr address)
{
    API(INIT);
    VALID(value && attribute == CU_POINTER_ATTRIBUTE_SYNC_MEMOPS && region_at(address));
    return CUDA_SUCCESS;
}
