/* Copies and fills, each returning as early as CUDA allows it to. */
#include "internal.h"

/* Of a blocking copy from pageable memory, this much is still on its way when the call returns. */
enum { IN_FLIGHT = 64 << 10 };

enum side { HOST = CU_MEMORYTYPE_HOST, GPU = CU_MEMORYTYPE_DEVICE, EITHER = CU_MEMORYTYPE_UNIFIED };
enum mode { BLOCKS, ASYNC };

struct end {
    int side;
    CUdeviceptr address;
    size_t pitch;
};

struct copy {
    struct end to, from;
    size_t width, height;
    /* A pageable source is read during the call. */
    char kept[];
};

static size_t extent(const struct copy *copy, struct end end)
{
    return (copy->height - 1) * end.pitch + copy->width;
}

/* Checks one end of a copy, and sets its side to where it really is. */
static CUresult locate(const struct copy *copy, struct end *end)
{
    struct region *region = region_at(end->address);
    VALID(end->address && (copy->height == 1 || end->pitch >= copy->width));
    VALID(region ? region_holding(end->address, extent(copy, *end)) != NULL : end->side != GPU);
    VALID(end->side != HOST || !region || region->kind >= MANAGED);
    end->side = is_on_device(region) ? GPU : HOST;
    return CUDA_SUCCESS;
}

static char *view_of(const struct copy *copy, struct end end)
{
    if (end.side == GPU && !region_at(end.address))
        SIMGPU_FATAL("%#llx was freed while a copy was queued", end.address);
    return simgpu_view(end.address, extent(copy, end));
}

static void run_copy(void *data)
{
    const struct copy *copy = data;
    migrate_to_device(region_at(copy->to.address));
    char *to = view_of(copy, copy->to);
    const char *from = view_of(copy, copy->from);
    for (size_t row = 0; row < copy->height; row++)
        memmove(to + row * copy->to.pitch, from + row * copy->from.pitch, copy->width);
}

static CUresult submit(struct copy copy, CUstream stream, enum mode mode)
{
    TRY(resolve_stream(&stream));
    if (mode == BLOCKS)
        TRY(unsafe_during_capture());
    if (!copy.width || !copy.height)
        return CUDA_SUCCESS;
    TRY(locate(&copy, &copy.to));
    TRY(locate(&copy, &copy.from));
    if (copy.to.side != copy.from.side) {
        simgpu_add(copy.to.side == HOST ? SIMGPU_BYTES_TO_HOST : SIMGPU_BYTES_TO_DEVICE,
                   (long long)(copy.width * copy.height));
    }
    bool from_pageable = !region_at(copy.from.address);
    if (mode == BLOCKS && from_pageable && copy.height == 1 && copy.width > IN_FLIGHT) {
        finish_stream(stream);
        copy.width -= IN_FLIGHT;
        run_copy(&copy);
        copy.to.address += copy.width;
        copy.from.address += copy.width;
        copy.width = IN_FLIGHT;
    }
    size_t kept = from_pageable ? extent(&copy, copy.from) : 0;
    struct copy *queued = enqueue(stream, run_copy, sizeof copy + kept);
    *queued = copy;
    if (from_pageable)
        queued->from.address = (CUdeviceptr)memcpy(queued->kept, (void *)copy.from.address, kept);

    /* The host can look at managed and pinned memory as soon as a blocking call returns. */
    struct region *to = region_at(copy.to.address);
    bool from_pinned = copy.from.side == HOST && !from_pageable;
    if (!to || (mode == BLOCKS && (to->kind >= MANAGED || from_pinned))) {
        note_spin();
        finish_stream(stream);
    }
    return CUDA_SUCCESS;
}

static CUresult linear(enum side to_side, CUdeviceptr to, enum side from_side, CUdeviceptr from,
                       size_t size, CUstream stream, enum mode mode)
{
    return submit((struct copy){{to_side, to, 0}, {from_side, from, 0}, size, 1}, stream, mode);
}

#define COPY(name, to_type, to_side, from_type, from_side)                                         \
    CUresult name(to_type to, from_type from, size_t size)                                         \
    {                                                                                              \
        API(CONTEXT);                                                                              \
        return linear(to_side, (CUdeviceptr)to, from_side, (CUdeviceptr)from, size, NULL, BLOCKS); \
    }                                                                                              \
    CUresult name##Async(to_type to, from_type from, size_t size, CUstream stream)                 \
    {                                                                                              \
        API(CONTEXT);                                                                              \
        return linear(to_side, (CUdeviceptr)to, from_side, (CUdeviceptr)from, size, stream, ASYNC);\
    }

COPY(cuMemcpy, CUdeviceptr, EITHER, CUdeviceptr, EITHER)
COPY(cuMemcpyHtoD, CUdeviceptr, GPU, const void *, HOST)
COPY(cuMemcpyDtoH, void *, HOST, CUdeviceptr, GPU)
COPY(cuMemcpyDtoD, CUdeviceptr, GPU, CUdeviceptr, GPU)

CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext to_context, CUdeviceptr from,
                           CUcontext from_context, size_t size, CUstream stream)
{
    API(INIT);
    TRY(check_context(to_context));
    TRY(check_context(from_context));
    return linear(GPU, to, GPU, from, size, stream, ASYNC);
}

/* It is ordered with the work of both contexts. */
CUresult cuMemcpyPeer(CUdeviceptr to, CUcontext to_context, CUdeviceptr from,
                      CUcontext from_context, size_t size)
{
    API(CONTEXT);
    TRY(check_context(to_context));
    TRY(check_context(from_context));
    finish_context(to_context);
    finish_context(from_context);
    TRY(cuMemcpyPeerAsync(to, to_context, from, from_context, size, NULL));
    finish_context(current_context());
    return CUDA_SUCCESS;
}

static CUresult rectangle(const CUDA_MEMCPY2D *c, CUstream stream, enum mode mode)
{
    REQUIRE(c->srcMemoryType != CU_MEMORYTYPE_ARRAY && c->dstMemoryType != CU_MEMORYTYPE_ARRAY,
            CUDA_ERROR_NOT_SUPPORTED);
    CUdeviceptr to = c->dstMemoryType == HOST ? (CUdeviceptr)c->dstHost : c->dstDevice;
    CUdeviceptr from = c->srcMemoryType == HOST ? (CUdeviceptr)c->srcHost : c->srcDevice;
    struct copy copy = {
        .to = {c->dstMemoryType, to + c->dstY * c->dstPitch + c->dstXInBytes, c->dstPitch},
        .from = {c->srcMemoryType, from + c->srcY * c->srcPitch + c->srcXInBytes, c->srcPitch},
        .width = c->WidthInBytes,
        .height = c->Height,
    };
    return submit(copy, stream, mode);
}

CUresult cuMemcpy2D(const CUDA_MEMCPY2D *copy)
{
    API(CONTEXT);
    return rectangle(copy, NULL, BLOCKS);
}

CUresult cuMemcpy2DUnaligned(const CUDA_MEMCPY2D *copy)
{
    return cuMemcpy2D(copy);
}

CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D *copy, CUstream stream)
{
    API(CONTEXT);
    return rectangle(copy, stream, ASYNC);
}

CUresult cuMemcpy3DAsync(const CUDA_MEMCPY3D *c, CUstream stream)
{
    API(CONTEXT);
    VALID(!c->srcLOD && !c->dstLOD && !c->reserved0 && !c->reserved1);
    VALID(c->srcPitch >= c->WidthInBytes && c->dstPitch >= c->WidthInBytes);
    VALID(c->srcPitch <= INT32_MAX && c->dstPitch <= INT32_MAX);
    VALID(c->srcHeight >= c->Height && c->dstHeight >= c->Height);
    for (size_t z = 0; z < c->Depth; z++) {
        const CUDA_MEMCPY2D plane = {
            c->srcXInBytes, c->srcY + (c->srcZ + z) * c->srcHeight, c->srcMemoryType,
            c->srcHost, c->srcDevice, NULL, c->srcPitch,
            c->dstXInBytes, c->dstY + (c->dstZ + z) * c->dstHeight, c->dstMemoryType,
            c->dstHost, c->dstDevice, NULL, c->dstPitch,
            c->WidthInBytes, c->Height,
        };
        TRY(rectangle(&plane, stream, ASYNC));
    }
    return CUDA_SUCCESS;
}

struct fill {
    CUdeviceptr to;
    unsigned value;
    size_t element, count;
};

static void run_fill(void *data)
{
    const struct fill *fill = data;
    if (!region_at(fill->to))
        SIMGPU_FATAL("%#llx was freed while a fill was queued", fill->to);
    migrate_to_device(region_at(fill->to));
    size_t size = fill->element * fill->count;
    char *to = memcpy(simgpu_view(fill->to, size), &fill->value, fill->element);
    for (size_t done = fill->element; done < size; done *= 2)
        memcpy(to + done, to, done < size - done ? done : size - done);
}

static CUresult submit_fill(struct fill fill, CUstream stream, enum mode mode)
{
    TRY(resolve_stream(&stream));
    if (!fill.count)
        return CUDA_SUCCESS;
    struct region *region = region_holding(fill.to, fill.element * fill.count);
    VALID(region && fill.to % fill.element == 0);
    *(struct fill *)enqueue(stream, run_fill, sizeof fill) = fill;
    if (mode == BLOCKS && !is_on_device(region))
        finish_stream(stream);
    return CUDA_SUCCESS;
}

#define FILL(name, type)                                                                           \
    CUresult name(CUdeviceptr to, type value, size_t count)                                        \
    {                                                                                              \
        API(CONTEXT);                                                                              \
        return submit_fill((struct fill){to, value, sizeof value, count}, NULL, BLOCKS);           \
    }                                                                                              \
    CUresult name##Async(CUdeviceptr to, type value, size_t count, CUstream stream)                \
    {                                                                                              \
        API(CONTEXT);                                                                              \
        return submit_fill((struct fill){to, value, sizeof value, count}, stream, ASYNC);          \
    }

FILL(cuMemsetD8, unsigned char)
FILL(cuMemsetD16, unsigned short)
FILL(cuMemsetD32, unsigned)
