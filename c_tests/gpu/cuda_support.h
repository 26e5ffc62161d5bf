/* What the device tests share, on top of support.h. */
#ifndef CUDA_SUPPORT_H
#define CUDA_SUPPORT_H

#include "support.h"

#include <cuda_driver.h>
#include <simgpu.h>

#define CU(call) CHECK_EQ(call, CUDA_SUCCESS)
#define MIB ((size_t)1 << 20)
/* A preloaded program is not linked with the extensions. */
#define EXTENSION(name) ((__typeof__(name) *)dlsym(RTLD_DEFAULT, #name))

/* Starts CUDA, and makes the primary context of a device current. */
static inline CUcontext use_device(int ordinal)
{
    CUdevice device;
    CUcontext context;
    CU(cuInit(0));
    CU(cuDeviceGet(&device, ordinal));
    CU(cuDevicePrimaryCtxRetain(&context, device));
    CU(cuCtxSetCurrent(context));
    return context;
}

static inline void *device_new(size_t size)
{
    CUdeviceptr address;
    CU(cuMemAlloc(&address, size));
    return (void *)address;
}

static inline bool cufile_is_simulated(void)
{
    return simgpu_present() && !getenv("WITH_REAL_CUFILE");
}

/* One of the simulator's counters. On a real GPU they all stay 0. */
static inline long long counted(enum simgpu_counter counter)
{
    return simgpu_present() ? simgpu()->count(counter) : 0;
}

/* How often a function has been called, or all whose names start as FUNCTION* does. */
static inline long long calls(const char *function)
{
    return simgpu_present() ? simgpu()->calls(function) : 0;
}

static inline long long waits(void)
{
    return calls("cuStreamSynchronize") + calls("cuCtxSynchronize") + calls("cuEventSynchronize");
}

static inline void need_the_simulator(void)
{
    if (!simgpu_present())
        skip("only the simulator can be steered and counted");
}

static inline CUstream new_stream(void)
{
    CUstream stream;
    CU(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    return stream;
}

#endif
