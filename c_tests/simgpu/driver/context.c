/* Contexts. As with the real driver, a new one may get the handle of one that was destroyed. */
#include "internal.h"

enum { MOST_CONTEXTS = 64, DEEPEST = 32 };

/* The primary contexts come first. */
static struct CUctx_st contexts[MOST_CONTEXTS];
static unsigned long long last_id;
static _Thread_local CUcontext stack[DEEPEST];
static _Thread_local int depth;

CUcontext current_context(void)
{
    return depth ? stack[depth - 1] : NULL;
}

/* The real driver frees a destroyed context, so passing its handle is undefined. A primary
 * context's handle stays valid through a reset. */
static CUresult check_handle(CUcontext context)
{
    REQUIRE((uintptr_t)context - (uintptr_t)contexts < sizeof contexts, CUDA_ERROR_INVALID_CONTEXT);
    if (context >= contexts + MOST_DEVICES && !context->id)
        SIMGPU_FATAL("the handle of a destroyed context was passed to the driver");
    return CUDA_SUCCESS;
}

/* A destroyed context may still be current on a thread, and that is only an error. */
CUresult check_current_context(void)
{
    REQUIRE(current_context(), CUDA_ERROR_INVALID_CONTEXT);
    return current_context()->id ? CUDA_SUCCESS : CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

CUresult check_context(CUcontext context)
{
    TRY(check_handle(context));
    return context->id ? CUDA_SUCCESS : CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

bool simgpu_has_context(void)
{
    SIMGPU_LOCKED;
    return check_current_context() == CUDA_SUCCESS;
}

static void destroy(CUcontext context)
{
    destroy_streams_of(context);
    destroy_modules_of(context);
    destroy_memory_of(context);
    context->id = 0;
}

static CUresult push(CUcontext context)
{
    REQUIRE(depth < DEEPEST, CUDA_ERROR_OUT_OF_MEMORY);
    stack[depth++] = context;
    return CUDA_SUCCESS;
}

static CUresult check_room_for_context(CUdevice device)
{
    for (int i = 0; i < MOST_CONTEXTS && number_setting("EXCLUSIVE", 0); i++)
        REQUIRE(!contexts[i].id || contexts[i].device != device, CUDA_ERROR_DEVICE_UNAVAILABLE);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
    API(INIT);
    TRY(check_device(device));
    if (!contexts[device].id)
        TRY(check_room_for_context(device));
    CUcontext primary = *context = &contexts[device];
    primary->device = device;
    primary->retained++;
    if (!primary->id)
        primary->id = ++last_id;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device)
{
    API(INIT);
    TRY(check_device(device));
    REQUIRE(contexts[device].retained > 0, CUDA_ERROR_INVALID_CONTEXT);
    if (--contexts[device].retained == 0)
        destroy(&contexts[device]);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxReset(CUdevice device)
{
    API(INIT);
    TRY(check_device(device));
    destroy(&contexts[device]);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxSetFlags(CUdevice device, unsigned flags)
{
    API(INIT);
    TRY(check_device(device));
    contexts[device].flags = flags;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active)
{
    API(INIT);
    TRY(check_device(device));
    *flags = contexts[device].flags;
    *active = contexts[device].id != 0;
    return CUDA_SUCCESS;
}

CUresult cuCtxCreate(CUcontext *context, unsigned flags, CUdevice device)
{
    API(INIT);
    TRY(check_device(device));
    TRY(check_room_for_context(device));
    for (int i = MOST_DEVICES; i < MOST_CONTEXTS; i++) {
        if (!contexts[i].id) {
            contexts[i] = (struct CUctx_st){.id = ++last_id, .device = device, .flags = flags};
            return push(*context = &contexts[i]);
        }
    }
    return CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuCtxDestroy(CUcontext context)
{
    API(INIT);
    TRY(check_context(context));
    REQUIRE(context >= contexts + MOST_DEVICES, CUDA_ERROR_INVALID_CONTEXT);
    destroy(context);
    depth -= current_context() == context;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context)
{
    API(INIT);
    *context = current_context();
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context)
{
    API(INIT);
    if (context)
        TRY(check_handle(context));
    depth -= depth > 0;
    return context ? push(context) : CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context)
{
    API(INIT);
    TRY(check_handle(context));
    return push(context);
}

CUresult cuCtxPopCurrent(CUcontext *context)
{
    API(INIT);
    REQUIRE(depth > 0, CUDA_ERROR_INVALID_CONTEXT);
    if (context)
        *context = current_context();
    depth--;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device)
{
    API(CONTEXT);
    *device = current_context()->device;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetFlags(unsigned *flags)
{
    API(CONTEXT);
    *flags = current_context()->flags;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetId(CUcontext context, unsigned long long *id)
{
    API(INIT);
    TRY(context ? check_context(context) : check_current_context());
    *id = (context ? context : current_context())->id;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetApiVersion(CUcontext context, unsigned *version)
{
    API(INIT);
    TRY(context ? check_context(context) : check_current_context());
    *version = 3020;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetStreamPriorityRange(int *least, int *greatest)
{
    API(CONTEXT);
    if (least)
        *least = 0;
    if (greatest)
        *greatest = -5;
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void)
{
    API(CONTEXT);
    TRY(forbidden_during_capture_in(current_context()));
    note_spin();
    finish_context(current_context());
    return CUDA_SUCCESS;
}
