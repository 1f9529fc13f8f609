/* Events: marks in a stream, with the time at which its thread passed them. */
#include "tests/double/cuda/runtime.h"

static struct CUevent_st joiner; /* for dbl_order */
static cudaEvent_t events = &joiner;
static _Thread_local const char *record_ban;

void dbl_ban_events(const char *why)
{
    record_ban = why;
}

static void check_event(const char *who, cudaEvent_t event)
{
    if (!event || event->destroyed)
        dbl_violation("%s uses an event that does not exist", who);
}

static cudaError_t create(cudaEvent_t *event, unsigned flags)
{
    if (flags & ~(unsigned)(cudaEventBlockingSync | cudaEventDisableTiming))
        return cudaErrorInvalidValue;
    *event = dbl_allocate(sizeof **event);
    (*event)->timed = !(flags & cudaEventDisableTiming);
    (*event)->next = events;
    events = *event;
    return cudaSuccess;
}

cudaError_t cudaEventCreate(cudaEvent_t *event)
{
    ENTER_LOCKED();
    return leave(create(event, cudaEventDefault));
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags)
{
    ENTER_LOCKED();
    return leave(create(event, flags));
}

cudaError_t cudaEventDestroy(cudaEvent_t event)
{
    ENTER_LOCKED();
    check_event(__func__, event);
    event->destroyed = true;
    return leave(cudaSuccess);
}

typedef struct {
    cudaEvent_t event;
    uint64_t record;
} stamp;

static void run_stamp(void *arguments)
{
    const stamp *due = arguments;
    uint64_t now_ns = dbl_now_ns();
    pthread_mutex_lock(&runtime_lock);
    if (due->event->records == due->record)
        due->event->time_ns = now_ns;
    pthread_mutex_unlock(&runtime_lock);
}

void event_record(cudaEvent_t event, cudaStream_t stream)
{
    check_event("a graph", event);
    stamp due = {event, ++event->records};
    stream_push(stream, &(dbl_work){.run = run_stamp, .arguments = &due, .argument_bytes = sizeof due});
    stream_mark(stream, &event->mark);
    event->captured = false;
    event->capture = NULL;
}

void event_end_captures(cudaGraph_t graph)
{
    for (cudaEvent_t event = events; event; event = event->next)
        if (event->capture == graph)
            event->capture = NULL;
}

static cudaError_t record(cudaEvent_t event, cudaStream_t stream, bool external)
{
    if (stream->capture)
        return capture_record(stream, event, external);
    if (external)
        return cudaErrorIllegalState;
    event_record(event, stream);
    return cudaSuccess;
}

static cudaError_t checked_record(const char *who, cudaEvent_t event, cudaStream_t stream, unsigned flags)
{
    if (record_ban)
        dbl_violation("%s %s", who, record_ban);
    check_event(who, event);
    stream_check_open(who, stream);
    if (flags != cudaEventRecordDefault && flags != cudaEventRecordExternal)
        return cudaErrorInvalidValue;
    return record(event, stream, flags == cudaEventRecordExternal);
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream)
{
    ENTER_LOCKED();
    return leave(checked_record(__func__, event, stream, cudaEventRecordDefault));
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned flags)
{
    ENTER_LOCKED();
    return leave(checked_record(__func__, event, stream, flags));
}

static cudaError_t wait_for(cudaStream_t stream, cudaEvent_t event, bool external)
{
    if (stream->capture || event->capture)
        return capture_wait(stream, event, external);
    if (external)
        return cudaErrorIllegalState;
    if (event->captured)
        return cudaErrorInvalidValue;
    dbl_follow(stream, &event->mark);
    return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags)
{
    ENTER_LOCKED();
    check_event(__func__, event);
    stream_check_open(__func__, stream);
    if (flags != cudaEventWaitDefault && flags != cudaEventWaitExternal)
        return leave(cudaErrorInvalidValue);
    return leave(wait_for(stream, event, flags == cudaEventWaitExternal));
}

cudaError_t dbl_order(cudaStream_t earlier, cudaStream_t later)
{
    pthread_mutex_lock(&runtime_lock);
    cudaError_t result = record(&joiner, earlier, false);
    return leave(result == cudaSuccess ? wait_for(later, &joiner, false) : result);
}

/* Whether the host may ask about the event. */
static cudaError_t observable(const char *who, cudaEvent_t event)
{
    check_event(who, event);
    if (event->capture) {
        capture_refuse(event->capture);
        return cudaErrorCapturedEvent;
    }
    return event->captured ? cudaErrorInvalidValue : capture_refuse(NULL);
}

static cudaError_t poll(cudaEvent_t event)
{
    return host_poll(&event->mark, &event->polled_at) ? cudaSuccess : cudaErrorNotReady;
}

cudaError_t cudaEventQuery(cudaEvent_t event)
{
    ENTER_LOCKED();
    cudaError_t result = observable(__func__, event);
    return leave(result == cudaSuccess ? poll(event) : result);
}

cudaError_t cudaEventSynchronize(cudaEvent_t event)
{
    ENTER_LOCKED();
    cudaError_t result = observable(__func__, event);
    if (result == cudaSuccess)
        host_synchronize(&event->mark);
    return leave(result);
}

cudaError_t cudaEventElapsedTime(float *ms, cudaEvent_t start, cudaEvent_t end)
{
    ENTER_LOCKED();
    const cudaEvent_t both[] = {end, start};
    for (size_t i = 0; i < 2; i++) {
        cudaError_t result = observable(__func__, both[i]);
        if (result != cudaSuccess)
            return leave(result);
        if (!both[i]->timed || !both[i]->records)
            return leave(cudaErrorInvalidResourceHandle);
    }
    if (poll(end) != cudaSuccess || poll(start) != cudaSuccess)
        return leave(cudaErrorNotReady);
    *ms = (float)((double)(int64_t)(end->time_ns - start->time_ns) / 1e6);
    return leave(cudaSuccess);
}
