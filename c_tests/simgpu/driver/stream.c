/* Streams. Work runs as late as CUDA allows, on the thread that waits for it, so that a missing
 * wait gives wrong data every time. */
#include "internal.h"

#include <stdalign.h>

struct work {
    struct work *next;
    unsigned long long order;
    void (*run)(void *data);
    alignas(16) char data[];
};

static CUstream streams;
/* Numbers streams and work, in the order of their making. */
static unsigned long long ticks;
/* Its address stands for the thread. */
static _Thread_local char this_thread;

static CUstream new_stream(int kind)
{
    CUstream stream = zeroed(sizeof *stream);
    *stream = (struct CUstream_st){.next = streams, .context = current_context(), .id = ++ticks};
    stream->kind = kind;
    stream->thread = kind == PER_THREAD ? &this_thread : NULL;
    return streams = stream;
}

CUresult resolve_stream(CUstream *handle)
{
    if ((uintptr_t)*handle > (uintptr_t)CU_STREAM_PER_THREAD) {
        for (CUstream stream = streams; stream; stream = stream->next) {
            if (stream == *handle && !stream->destroyed)
                return CUDA_SUCCESS;
        }
        return CUDA_ERROR_INVALID_HANDLE;
    }
    TRY(check_current_context());
    unsigned kind = *handle == CU_STREAM_PER_THREAD ? PER_THREAD : LEGACY;
    for (CUstream s = streams; s; s = s->next) {
        bool ours = kind == LEGACY || s->thread == &this_thread;
        if (s->kind == kind && s->context == current_context() && ours) {
            *handle = s;
            return CUDA_SUCCESS;
        }
    }
    *handle = new_stream((int)kind);
    return CUDA_SUCCESS;
}

void *enqueue(CUstream stream, void (*run)(void *data), size_t size)
{
    struct work *work = zeroed(sizeof *work + size);
    work->order = ++ticks;
    work->run = run;
    *(stream->first ? &stream->last->next : &stream->first) = work;
    stream->last = work;
    simgpu_add(SIMGPU_QUEUED_OPERATIONS, 1);
    return work->data;
}

/* The legacy default stream and the blocking streams of its context wait for each other. */
static bool are_ordered(CUstream a, CUstream b)
{
    return a != b && a->context == b->context && a->kind != NON_BLOCKING &&
           b->kind != NON_BLOCKING && (a->kind == LEGACY || b->kind == LEGACY);
}

static void run_until(CUstream stream, unsigned long long order);

static void run_what_precedes(CUstream stream, unsigned long long order)
{
    for (CUstream other = streams; other; other = other->next) {
        if (are_ordered(stream, other))
            run_until(other, order);
    }
}

static void run_until(CUstream stream, unsigned long long order)
{
    while (stream->first && stream->first->order <= order) {
        struct work *work = stream->first;
        run_what_precedes(stream, work->order);
        stream->first = work->next;
        work->run(work->data);
        free(work);
        simgpu_add(SIMGPU_QUEUED_OPERATIONS, -1);
    }
}

void finish_stream(CUstream stream)
{
    if (stream->kind == LEGACY)
        run_what_precedes(stream, ticks);
    run_until(stream, ticks);
}

void finish_context(CUcontext context)
{
    for (CUstream stream = streams; stream; stream = stream->next) {
        if (stream->context == context)
            run_until(stream, ticks);
    }
}

struct mark mark_of(CUstream stream)
{
    return (struct mark){stream->id, ticks};
}

void finish_until(struct mark mark)
{
    for (CUstream stream = streams; stream; stream = stream->next) {
        if (stream->id == mark.stream)
            run_until(stream, mark.order);
    }
}

/* A destroyed stream stays until its work is done. */
static void destroy(CUstream stream)
{
    simgpu_add(SIMGPU_STREAMS, -(stream->kind >= BLOCKING && !stream->destroyed));
    stream->destroyed = true;
}

static void free_finished_streams(void)
{
    for (CUstream *link = &streams, stream; (stream = *link);) {
        if (stream->destroyed && !stream->first) {
            *link = stream->next;
            free(stream);
        } else {
            link = &stream->next;
        }
    }
}

void destroy_streams_of(CUcontext context)
{
    finish_context(context);
    for (CUstream stream = streams; stream; stream = stream->next) {
        if (stream->context == context)
            destroy(stream);
    }
    free_finished_streams();
}

/* A lower number is a higher priority. It is counted, and changes no order. */
static CUresult create(CUstream *stream, unsigned flags, int priority)
{
    VALID(flags <= CU_STREAM_NON_BLOCKING);
    *stream = new_stream(flags ? NON_BLOCKING : BLOCKING);
    simgpu_add(SIMGPU_STREAMS, 1);
    simgpu_add(SIMGPU_HIGH_PRIORITY_STREAMS_MADE, priority < 0);
    return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags)
{
    API(CONTEXT);
    return create(stream, flags, 0);
}

CUresult cuStreamCreateWithPriority(CUstream *stream, unsigned flags, int priority)
{
    API(CONTEXT);
    return create(stream, flags, priority);
}

CUresult cuStreamDestroy(CUstream stream)
{
    API(INIT);
    TRY(resolve_stream(&stream));
    REQUIRE(stream->kind >= BLOCKING, CUDA_ERROR_INVALID_HANDLE);
    destroy(stream);
    free_finished_streams();
    return CUDA_SUCCESS;
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext *context)
{
    API(INIT);
    TRY(resolve_stream(&stream));
    *context = stream->context;
    return CUDA_SUCCESS;
}

CUresult cuStreamGetFlags(CUstream stream, unsigned *flags)
{
    API(INIT);
    TRY(resolve_stream(&stream));
    *flags = stream->kind == NON_BLOCKING;
    return CUDA_SUCCESS;
}

/* Each question lets the stream take one step, so that a program that polls gets there. */
CUresult cuStreamQuery(CUstream stream)
{
    API(INIT);
    TRY(resolve_stream(&stream));
    TRY(unsafe_during_capture());
    if (!stream->first)
        return CUDA_SUCCESS;
    note_spin();
    run_until(stream, stream->first->order);
    return CUDA_ERROR_NOT_READY;
}

CUresult cuStreamSynchronize(CUstream stream)
{
    API(INIT);
    TRY(resolve_stream(&stream));
    TRY(unsafe_during_capture());
    note_spin();
    finish_stream(stream);
    return CUDA_SUCCESS;
}

struct host_call {
    CUhostFn function;
    void *data;
};

static void call_host(void *data)
{
    struct host_call *call = data;
    call->function(call->data);
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void *data)
{
    API(INIT);
    TRY(resolve_stream(&stream));
    VALID(function);
    struct host_call *call = enqueue(stream, call_host, sizeof *call);
    *call = (struct host_call){function, data};
    return CUDA_SUCCESS;
}
