/* Events. */
#include "internal.h"

#include <time.h>

struct CUevent_st {
    CUevent next;
    struct mark mark;
    bool pending, sleeps;
    struct timespec reached;
};

static CUevent events;

/* The link that points to the event; it holds null if there is no such event. */
static CUevent *link_to(CUevent event)
{
    CUevent *link = &events;
    while (*link && *link != event)
        link = &(*link)->next;
    return link;
}

#define EXISTS(event) REQUIRE(*link_to(event), CUDA_ERROR_INVALID_HANDLE)

CUresult cuEventCreate(CUevent *event, unsigned flags)
{
    API(CONTEXT);
    *event = zeroed(sizeof **event);
    (*event)->sleeps = flags & CU_EVENT_BLOCKING_SYNC;
    (*event)->next = events;
    events = *event;
    simgpu_add(SIMGPU_EVENTS, 1);
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event)
{
    API(INIT);
    EXISTS(event);
    *link_to(event) = event->next;
    free(event);
    simgpu_add(SIMGPU_EVENTS, -1);
    return CUDA_SUCCESS;
}

/* The event may have been destroyed or recorded again since. */
static void reach(void *data)
{
    const struct mark *mark = data;
    for (CUevent event = events; event; event = event->next) {
        if (event->mark.order == mark->order) {
            event->pending = false;
            clock_gettime(CLOCK_MONOTONIC, &event->reached);
        }
    }
}

CUresult cuEventRecord(CUevent event, CUstream stream)
{
    API(INIT);
    EXISTS(event);
    TRY(resolve_stream(&stream));
    struct mark *mark = enqueue(stream, reach, sizeof *mark);
    event->mark = *mark = mark_of(stream);
    event->pending = true;
    return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event)
{
    API(INIT);
    EXISTS(event);
    TRY(unsafe_during_capture());
    CUresult status = event->pending ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
    if (event->pending)
        note_spin();
    finish_until(event->mark);
    return status;
}

CUresult cuEventSynchronize(CUevent event)
{
    API(INIT);
    EXISTS(event);
    TRY(unsafe_during_capture());
    if (!event->sleeps)
        note_spin();
    finish_until(event->mark);
    return CUDA_SUCCESS;
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end)
{
    API(INIT);
    EXISTS(start);
    EXISTS(end);
    REQUIRE(start->mark.order && end->mark.order, CUDA_ERROR_INVALID_HANDLE);
    REQUIRE(!start->pending && !end->pending, CUDA_ERROR_NOT_READY);
    *milliseconds = (float)(end->reached.tv_sec - start->reached.tv_sec) * 1e3f +
                    (float)(end->reached.tv_nsec - start->reached.tv_nsec) / 1e6f;
    return CUDA_SUCCESS;
}

static void wait_for_mark(void *mark)
{
    finish_until(*(struct mark *)mark);
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags)
{
    (void)flags;
    API(INIT);
    EXISTS(event);
    TRY(resolve_stream(&stream));
    *(struct mark *)enqueue(stream, wait_for_mark, sizeof event->mark) = event->mark;
    return CUDA_SUCCESS;
}
