/* Starting the driver, and what it says about itself and its devices. */
#include "internal.h"

static int device_count(void)
{
    long long count = number_setting("DEVICES", 2);
    return count < MOST_DEVICES ? (int)count : MOST_DEVICES;
}

CUresult check_device(CUdevice device)
{
    return device >= 0 && device < device_count() ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuInit(unsigned flags)
{
    API(NOTHING);
    VALID(flags == 0);
    REQUIRE(!simgpu_in_forked_child(), CUDA_ERROR_NOT_INITIALIZED);
    REQUIRE(device_count() > 0, CUDA_ERROR_NO_DEVICE);
    initialised = true;
    return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version)
{
    API(NOTHING);
    *version = 12020;
    return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult status, const char **name)
{
    *name = NULL;
    API(NOTHING);
#define NAME_IF_EQUAL(candidate, value) *name = status == value ? #candidate : *name;
    CUDA_STATUSES(NAME_IF_EQUAL)
    return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult status, const char **text)
{
    return cuGetErrorName(status, text);
}

CUresult cuGetProcAddress(const char *name, void **function, int version, uint64_t flags, int *why)
{
    (void)version;
    (void)flags;
    API(NOTHING);
    void *self = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    char versioned[128];
    snprintf(versioned, sizeof versioned, "%s_v2", name);
    *function = dlsym(self, versioned);
    if (!*function)
        *function = dlsym(self, name);
    if (why)
        *why = *function == NULL;
    return CUDA_SUCCESS;
}

#undef cuGetProcAddress
/* As programs built before CUDA 12 call it. */
__attribute__((visibility("default"))) CUresult cuGetProcAddress(const char *name, void **function,
                                                                 int version, uint64_t flags)
{
    TRY(cuGetProcAddress_v2(name, function, version, flags, NULL));
    return *function ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    API(INIT);
    TRY(check_device(ordinal));
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count)
{
    API(INIT);
    *count = device_count();
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device)
{
    API(INIT);
    TRY(check_device(device));
    snprintf(name, (size_t)size, "Simulated GPU");
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device)
{
    API(INIT);
    TRY(check_device(device));
    memset(uuid, device + 1, sizeof *uuid);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetPCIBusId(char *id, int size, CUdevice device)
{
    API(INIT);
    TRY(check_device(device));
    snprintf(id, (size_t)size, "0000:%02x:00.0", device + 1);
    return CUDA_SUCCESS;
}

static int attribute_of(CUdevice device, int attribute)
{
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
        return 1024;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK:
        return 48 << 10;
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE:
        return 32;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
        return 132;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_MODE:
        return number_setting("EXCLUSIVE", 0) ? CU_COMPUTEMODE_EXCLUSIVE_PROCESS
                                              : CU_COMPUTEMODE_DEFAULT;
    case CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS:
        return (int)number_setting("PAGEABLE", 0);
    case CU_DEVICE_ATTRIBUTE_PCI_BUS_ID:
        return device + 1;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
        return (int)number_setting("CAPABILITY", 80) / 10;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
        return (int)number_setting("CAPABILITY", 80) % 10;
    case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED:
        return (int)number_setting("RDMA", 1);
    case CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY:
    case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
    case CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY:
    case CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS:
    case CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED:
        return 1;
    default:
        return 0;
    }
}

CUresult cuDeviceGetAttribute(int *value, int attribute, CUdevice device)
{
    API(INIT);
    TRY(check_device(device));
    *value = attribute_of(device, attribute);
    return CUDA_SUCCESS;
}

CUresult cuDeviceCanAccessPeer(int *can, CUdevice device, CUdevice peer)
{
    API(INIT);
    TRY(check_device(device));
    TRY(check_device(peer));
    *can = 0;
    return CUDA_SUCCESS;
}

static size_t used[MOST_DEVICES];

static size_t total_memory(void)
{
    return (size_t)number_setting("MEMORY", 16LL << 30);
}

static size_t free_memory(CUdevice device)
{
    return total_memory() > used[device] ? total_memory() - used[device] : 0;
}

CUresult claim_device_memory(CUdevice device, size_t size)
{
    REQUIRE(size <= free_memory(device), CUDA_ERROR_OUT_OF_MEMORY);
    used[device] += size;
    simgpu_add(SIMGPU_DEVICE_BYTES, (long long)size);
    simgpu_add(SIMGPU_DEVICE_ALLOCATIONS, 1);
    return CUDA_SUCCESS;
}

void return_device_memory(CUdevice device, size_t size)
{
    used[device] -= size;
    simgpu_add(SIMGPU_DEVICE_BYTES, -(long long)size);
    simgpu_add(SIMGPU_DEVICE_ALLOCATIONS, -1);
}

CUresult cuDeviceTotalMem(size_t *size, CUdevice device)
{
    API(INIT);
    TRY(check_device(device));
    *size = total_memory();
    return CUDA_SUCCESS;
}

CUresult cuMemGetInfo(size_t *available, size_t *total)
{
    API(CONTEXT);
    *available = free_memory(current_context()->device);
    *total = total_memory();
    return CUDA_SUCCESS;
}
