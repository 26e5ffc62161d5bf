/* What the parts of the simulated driver share. One lock covers all of it, running work too. */
#ifndef SIMGPU_INTERNAL_H
#define SIMGPU_INTERNAL_H

#include "../services.h"

#include <cuda_driver.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_DEVICES = 8, POISON = 0xa5 };

#define TRY(call)                                                                                  \
    do {                                                                                           \
        CUresult status_ = (call);                                                                 \
        if (status_ != CUDA_SUCCESS)                                                               \
            return status_;                                                                        \
    } while (0)
#define REQUIRE(condition, status) TRY((condition) ? CUDA_SUCCESS : (status))
#define VALID(condition) REQUIRE(condition, CUDA_ERROR_INVALID_VALUE)

/* Opens every entry point: takes the lock until it returns, counts the call, and fails it if a
 * fault is due or what it needs is missing. */
enum needs { NOTHING, INIT, CONTEXT };
#define API(needs)                                                                                 \
    SIMGPU_LOCKED;                                                                                 \
    TRY(admit(__func__, needs))
CUresult admit(const char *function, enum needs needs);
extern bool initialised;
long long number_setting(const char *name, long long otherwise);
void *zeroed(size_t size);
CUresult check_device(CUdevice device);

struct CUctx_st {
    /* 0 while the context does not exist. */
    unsigned long long id;
    CUdevice device;
    unsigned flags;
    int retained;
};
CUcontext current_context(void);
CUresult check_current_context(void);
/* For a handle that the program passed. */
CUresult check_context(CUcontext context);
void destroy_streams_of(CUcontext context);
void destroy_memory_of(CUcontext context);
void destroy_modules_of(CUcontext context);

/* Work is queued, and runs only when something waits for it. */
struct CUstream_st {
    CUstream next;
    CUcontext context;
    unsigned long long id;
    enum { LEGACY, PER_THREAD, BLOCKING, NON_BLOCKING } kind;
    const void *thread;
    bool destroyed;
    struct work *first, *last;
};
/* Replaces a handle, which may be one of the default streams', with its stream. */
CUresult resolve_stream(CUstream *stream);
/* Queues `run`, and gives the zeroed `size` bytes that it will be called with. */
void *enqueue(CUstream stream, void (*run)(void *data), size_t size);
void finish_stream(CUstream stream);
void finish_context(CUcontext context);
/* A point in a stream's queue. It may outlive the stream. */
struct mark {
    unsigned long long stream, order;
};
struct mark mark_of(CUstream stream);
void finish_until(struct mark mark);

/* Call for a wait that keeps a core busy. */
void note_spin(void);
/* Call for a wait or an allocation. It fails, and breaks a capture, unless the thread's mode allows it. */
CUresult unsafe_during_capture(void);
/* The same, for a call that no mode allows. */
CUresult forbidden_during_capture_in(CUcontext context);
struct simgpu_launches launches_of(const char *kernel);

/* Memory that the driver knows. The simulator touches `view`, and the program has `address`. */
struct region {
    enum kind { DEVICE, POOL, MAPPED, MANAGED, PINNED, REGISTERED } kind;
    CUdeviceptr address;
    size_t size;
    char *view;
    CUcontext context;
    CUdevice device;
    unsigned long long id;
    bool accessible;
};
struct region *region_at(CUdeviceptr address);
/* The region in which these bytes start, if it, or mappings that follow it, hold them all. */
struct region *region_holding(CUdeviceptr address, size_t size);
/* The GPU uses a region. If that is managed, its pages leave the host until that touches them. */
void migrate_to_device(const struct region *region);
void add_region(struct region region);
void remove_region(struct region *region);
struct region *first_region_of(CUcontext context);
static inline bool is_on_device(const struct region *region)
{
    return region && region->kind <= MANAGED;
}
CUresult claim_device_memory(CUdevice device, size_t size);
void return_device_memory(CUdevice device, size_t size);
CUmemoryPool pool_of(CUdevice device);
/* Address space that faults when it is touched, or null. */
char *reserve(void *hint, size_t size);
CUresult reservation_at(CUdeviceptr address, CUdeviceptr *start, size_t *size);

#endif
