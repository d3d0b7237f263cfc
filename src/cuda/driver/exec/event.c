// Events. A record keeps a copy of its stream's end, so recording again does not disturb earlier waits.
#include "cuda/driver/exec/event.h"

#include "cuda/driver/exec/capture.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

// What processes share of an event: how many records were queued, and the latest to be reached.
typedef struct IpcEventCounters {
    uint64_t recorded, reached;
} IpcEventCounters;

// An operation only so that marks can count their references to it.
typedef struct IpcEvent {
    Operation operation;
    IpcEventCounters *counters;
    int file;
} IpcEvent;

// A record, or a wait for another process's record.
typedef struct EventMarker {
    Operation operation;
    uint64_t time;
    IpcEvent *ipc;
    uint64_t number;
} EventMarker;

typedef struct CudaEvent {
    DriverObject object;
    unsigned flags;
    Point point;
    EventMarker *record; // the latest; NULL before the first
    CaptureMark captured;
    IpcEvent *ipc; // only with CU_EVENT_INTERPROCESS
} CudaEvent;

typedef struct EventNode {
    Operation operation;
    CUevent event;
} EventNode;

typedef struct ExportedEvent {
    char magic[8];
    pid_t process;
    int file;
} ExportedEvent;

static const char export_magic[8] = "wcevent";

static void release_ipc(Operation *operation) {
    IpcEvent *ipc = (IpcEvent *)operation;
    if (ipc->counters != MAP_FAILED) munmap(ipc->counters, sizeof(IpcEventCounters));
    if (ipc->file >= 0) close(ipc->file);
}

static void release_mark(Operation *operation) { operation_release((Operation *)((EventMarker *)operation)->ipc); }

static CUresult run_record(Operation *operation, UNUSED const Work *work) {
    EventMarker *mark = (EventMarker *)operation;
    mark->time = monotonic_nanoseconds();
    if (mark->ipc && __atomic_load_n(&mark->ipc->counters->reached, __ATOMIC_ACQUIRE) < mark->number)
        __atomic_store_n(&mark->ipc->counters->reached, mark->number, __ATOMIC_RELEASE);
    return CUDA_SUCCESS;
}

static CUresult run_shared_wait(Operation *operation, UNUSED const Work *work) {
    const EventMarker *mark = (EventMarker *)operation;
    return __atomic_load_n(&mark->ipc->counters->reached, __ATOMIC_ACQUIRE) >= mark->number ? CUDA_SUCCESS
                                                                                            : CUDA_ERROR_NOT_READY;
}

static const OperationType ipc_type = {CU_GRAPH_NODE_TYPE_EMPTY, NULL, release_ipc};
static const OperationType record_type = {CU_GRAPH_NODE_TYPE_EMPTY, run_record, release_mark, .is_marker = true};
static const OperationType shared_wait_type = {CU_GRAPH_NODE_TYPE_EMPTY, run_shared_wait, release_mark,
                                               .is_marker = true, .waits_on_process = true};
static const OperationType record_node_type = {CU_GRAPH_NODE_TYPE_EVENT_RECORD};
static const OperationType wait_node_type = {CU_GRAPH_NODE_TYPE_WAIT_EVENT};

static void destroy_event(DriverObject *object) {
    CudaEvent *event = (CudaEvent *)object;
    point_clear(&event->point);
    operation_release((Operation *)event->record);
    operation_release((Operation *)event->ipc);
    ARRAY_FREE(&event->captured.nodes);
    object_close(object);
    free(event);
}

static const ObjectType event_type = {"event", CUDA_ERROR_INVALID_HANDLE, destroy_event};

static CUresult find_event(CUevent handle, CudaEvent **event) {
    *event = object_find(&event_type, handle);
    return *event ? context_sticky_error((*event)->object.context) : event_type.invalid;
}

// Takes over the file, even a failed one.
static CUresult share(CudaEvent *event, int file) {
    event->ipc = operation_create(&ipc_type, sizeof(IpcEvent));
    if (!event->ipc) {
        if (file >= 0) close(file);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    event->ipc->file = file;
    event->ipc->counters = MAP_FAILED;
    if (file >= 0 && ftruncate(file, sizeof(IpcEventCounters)) == 0)
        event->ipc->counters = mmap(NULL, sizeof(IpcEventCounters), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (event->ipc->counters != MAP_FAILED) return CUDA_SUCCESS;
    return FAIL_STATE(CUDA_ERROR_MAP_FAILED, "the event cannot be shared between the processes: %m");
}

static CUresult create_event(unsigned flags, const ExportedEvent *imported, CUevent *handle) {
    CudaEvent *event = calloc(1, sizeof *event);
    if (!event) return CUDA_ERROR_OUT_OF_MEMORY;
    event->flags = flags;
    CUresult result = object_open(&event->object, &event_type, context_current());
    if (!result && imported) {
        char path[64];
        snprintf(path, sizeof path, "/proc/%d/fd/%d", imported->process, imported->file);
        result = share(event, open(path, O_RDWR | O_CLOEXEC));
    } else if (!result && flags & CU_EVENT_INTERPROCESS) {
        result = share(event, memfd_create("warpcheck-event", MFD_CLOEXEC));
    }
    if (result)
        destroy_event(&event->object);
    else
        *handle = event->object.handle;
    return result;
}

CUresult cuEventCreate(CUevent *phEvent, unsigned flags) {
    CUresult result =
        CHECK_OUT(phEvent)
            ?: check_known_flags(flags, CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING | CU_EVENT_INTERPROCESS);
    if (result) return result;
    if (flags & CU_EVENT_INTERPROCESS && !(flags & CU_EVENT_DISABLE_TIMING))
        return FAIL_VALUE("an event for other processes cannot keep time\nhint: add cudaEventDisableTiming");
    return create_event(flags, NULL, phEvent);
}

CUresult cuEventDestroy(CUevent handle) {
    CudaEvent *event;
    CUresult result = find_event(handle, &event);
    if (!result) destroy_event(&event->object);
    return result;
}

static EventMarker *create_mark(const OperationType *type, const CudaEvent *event) {
    EventMarker *mark = operation_create(type, sizeof *mark);
    if (mark && event->ipc) mark->ipc = (IpcEvent *)operation_retain(&event->ipc->operation);
    return mark;
}

static CUresult record_at(CudaEvent *event, Point *point, const char *stream_name) {
    EventMarker *mark = create_mark(&record_type, event);
    if (!mark) return CUDA_ERROR_OUT_OF_MEMORY;
    if (mark->ipc) mark->number = __atomic_add_fetch(&mark->ipc->counters->recorded, 1, __ATOMIC_ACQ_REL);
    CUresult result = schedule_add(point, &mark->operation, event->object.context, stream_name);
    operation_release((Operation *)event->record);
    event->record = mark;
    event->captured.id = 0;
    point_clear(&event->point);
    point_join(&event->point, point);
    return result;
}

// Moves the point past the event's latest record, in whichever process that was made.
static CUresult wait_at(const CudaEvent *event, Point *point) {
    point_join(point, &event->point);
    if (!event->ipc || __atomic_load_n(&event->ipc->counters->reached, __ATOMIC_ACQUIRE) >=
                           __atomic_load_n(&event->ipc->counters->recorded, __ATOMIC_ACQUIRE))
        return CUDA_SUCCESS;
    EventMarker *mark = create_mark(&shared_wait_type, event);
    if (!mark) return CUDA_ERROR_OUT_OF_MEMORY;
    mark->number = __atomic_load_n(&mark->ipc->counters->recorded, __ATOMIC_ACQUIRE);
    CUresult result = schedule_add(point, &mark->operation, event->object.context, "");
    operation_release(&mark->operation);
    return result;
}

CUresult event_node_create(CUgraphNodeType type, CUevent handle, Operation **operation) {
    if (!object_find(&event_type, handle)) return CUDA_ERROR_INVALID_VALUE;
    EventNode *node =
        operation_create(type == CU_GRAPH_NODE_TYPE_EVENT_RECORD ? &record_node_type : &wait_node_type, sizeof *node);
    if (!node) return CUDA_ERROR_OUT_OF_MEMORY;
    node->event = handle;
    *operation = &node->operation;
    return CUDA_SUCCESS;
}

CUevent event_node_event(const Operation *operation) { return ((const EventNode *)operation)->event; }

CUresult event_node_apply(const Operation *operation, Point *point, const char *stream_name) {
    CudaEvent *event;
    return find_event(event_node_event(operation), &event)
               ?: (operation->type == &record_node_type ? record_at(event, point, stream_name) : wait_at(event, point));
}

static CUresult capture_event_node(Stream *stream, CUgraphNodeType type, CUevent handle) {
    if (!stream->capture)
        return FAIL_STATE(CUDA_ERROR_ILLEGAL_STATE, "the external flag is only for a stream that is being captured");
    Operation *operation = NULL;
    return event_node_create(type, handle, &operation) ?: capture_add(stream, operation);
}

static CUresult require_same_context(const CudaEvent *event, const Context *context, const char *other) {
    if (event->object.context == context) return CUDA_SUCCESS;
    call_fail(CUDA_ERROR_INVALID_HANDLE, KIND_INVALID_ARGUMENT, SEVERITY_ERROR,
              "the event belongs to a context on device %d, but %s to another, on device %d\n"
              "hint: create the event while that device is current",
              event->object.context->device, other, context->device);
    call_also_at(ROLE_ALLOCATION, event->object.created_at, "the event was created here");
    return CUDA_ERROR_INVALID_HANDLE;
}

static CUresult record_on_stream(CUevent handle, CUstream stream_handle, unsigned flags, bool is_programmatic) {
    CudaEvent *event;
    Stream *stream = NULL;
    CUresult result = find_event(handle, &event)
                          ?: stream_find(stream_handle, &stream)
                          ?: check_known_flags(flags, CU_EVENT_RECORD_EXTERNAL)
                          ?: require_same_context(event, stream_context(stream), stream->name);
    if (result) return result;
    if (flags) return capture_event_node(stream, CU_GRAPH_NODE_TYPE_EVENT_RECORD, handle);
    event->captured.is_programmatic = is_programmatic;
    if (stream->capture) return capture_mark(stream, &event->captured);
    uint64_t kernel = is_programmatic ? stream->end.kernel : 0;
    result = stream_begin_work(stream) ?: record_at(event, &stream->end, stream->name);
    if (result) return result;
    prerequisites_add(&event->point.prerequisites, kernel);
    stream->end.kernel = kernel;
    stream_end_work(stream);
    return CUDA_SUCCESS;
}

CUresult event_record_programmatic(CUevent event, CUstream stream) { return record_on_stream(event, stream, 0, true); }

CUresult cuEventRecordWithFlags(CUevent event, CUstream stream, unsigned flags) {
    return record_on_stream(event, stream, flags, false);
}

CUresult cuEventRecord(CUevent handle, CUstream stream) { return cuEventRecordWithFlags(handle, stream, 0); }

CUresult cuStreamWaitEvent(CUstream stream_handle, CUevent handle, unsigned flags) {
    CudaEvent *event = NULL;
    Stream *stream;
    CUresult result = stream_find(stream_handle, &stream)
                          ?: find_event(handle, &event) ?: check_known_flags(flags, CU_EVENT_WAIT_EXTERNAL);
    if (result) return result;
    if (flags) return capture_event_node(stream, CU_GRAPH_NODE_TYPE_WAIT_EVENT, handle);
    if (event->captured.id) return capture_wait(stream, &event->captured);
    if (stream->capture && !event->record) return CUDA_SUCCESS;
    if (stream->capture)
        return capture_break(capture_id(stream), CUDA_ERROR_STREAM_CAPTURE_ISOLATION,
                             "the event was recorded outside the capture",
                             "wait for it before the capture begins, or pass cudaEventWaitExternal");
    result = stream_begin_work(stream) ?: wait_at(event, &stream->end);
    if (!result) stream_end_work(stream);
    return result;
}

static CUresult require_uncaptured(const CudaEvent *event) {
    if (!event->captured.id) return CUDA_SUCCESS;
    return capture_break(event->captured.id,
                         capture_is_going(event->captured.id) ? CUDA_ERROR_CAPTURED_EVENT : CUDA_ERROR_INVALID_VALUE,
                         "the event was last recorded in a capture, where it only orders nodes and never happens",
                         "record it outside the capture, or with cudaEventRecordExternal");
}

// A programmatic event happens at its kernel's trigger, so it does not tell the host of that kernel's end.
static void leave_out_prerequisites(Point *point) {
    for (unsigned i = 0; i < point->prerequisites.count; i++) {
        Work kernel;
        if (!work_recall(point->prerequisites.serials[i], &kernel) || !clock_holds(&point->clock, kernel.serial))
            continue;
        point->clock.times.items[kernel.timeline] = kernel.time - 1;
    }
}

CUresult cuEventSynchronize(CUevent handle) {
    CudaEvent *event;
    CUresult result = find_event(handle, &event) ?: require_uncaptured(event) ?: (event->record ? capture_forbid_unsafe_call() : CUDA_SUCCESS);
    if (result) return result;
    Context *context = event->object.context;
    Point point = {0};
    result = wait_at(event, &point);
    leave_out_prerequisites(&point);
    if (event->ipc) schedule_advance();
    result = result ?: schedule_wait(&point, context);
    point_clear(&point);
    return result;
}

CUresult cuEventQuery(CUevent handle) {
    CudaEvent *event;
    CUresult result = find_event(handle, &event) ?: require_uncaptured(event) ?: (event->record ? capture_forbid_unsafe_call() : CUDA_SUCCESS);
    if (result) return result;
    if (event->ipc && __atomic_load_n(&event->ipc->counters->reached, __ATOMIC_ACQUIRE) <
                          __atomic_load_n(&event->ipc->counters->recorded, __ATOMIC_ACQUIRE))
        return call_fail_quietly(CUDA_ERROR_NOT_READY);
    Point point = {0};
    point_join(&point, &event->point);
    leave_out_prerequisites(&point);
    result = schedule_query(&point, event->object.context);
    point_clear(&point);
    return result;
}

static CUresult require_timed(const CudaEvent *event, const char *which) {
    CUresult result = require_uncaptured(event);
    if (result) return result;
    if (event->flags & CU_EVENT_DISABLE_TIMING)
        result = call_fail(CUDA_ERROR_INVALID_HANDLE, KIND_INVALID_ARGUMENT, SEVERITY_ERROR,
                           "the %s event keeps no time\nhint: create it without cudaEventDisableTiming", which);
    else if (!event->record)
        result = call_fail(CUDA_ERROR_INVALID_HANDLE, KIND_INVALID_ARGUMENT, SEVERITY_ERROR,
                           "the %s event was never recorded\nhint: call cudaEventRecord on it first", which);
    if (result) call_also_at(ROLE_ALLOCATION, event->object.created_at, "the event was created here");
    return result;
}

// On hardware, reading the time of an event that the host has not waited for succeeds only by luck.
static CUresult check_awaited(const CudaEvent *event, const char *which) {
    const char *hint = "call cudaEventSynchronize on the event first";
    CUresult result = CUDA_SUCCESS;
    if (!point_is_reached(&event->point))
        result = call_fail(CUDA_ERROR_NOT_READY, KIND_API_ERROR, SEVERITY_WARNING,
                           "the %s event has not happened yet, so the time is not set\nhint: %s", which, hint);
    else if (work_unseen(&event->point.clock))
        call_report(KIND_API_ERROR, SEVERITY_WARNING,
                    "reads the time of an event that the host has not waited for\n"
                    "on a GPU the work before the %s event may still be running; the call then fails with "
                    "cudaErrorNotReady and sets no time\nhint: %s",
                    which, hint);
    else
        return CUDA_SUCCESS;
    call_also_at(ROLE_ORIGIN, event->record->operation.stack, "the event was recorded here");
    return result ?: schedule_wait(&event->point, event->object.context);
}

CUresult cuEventElapsedTime(float *pMilliseconds, CUevent start_handle, CUevent end_handle) {
    CudaEvent *start = NULL, *end = NULL;
    CUresult result = CHECK_OUT(pMilliseconds) ?: find_event(start_handle, &start) ?: find_event(end_handle, &end);
    result = result
                 ?: require_timed(start, "first")
                 ?: require_timed(end, "second")
                 ?: require_same_context(start, end->object.context, "the second")
                 ?: check_awaited(end, "second") ?: check_awaited(start, "first");
    if (!result) *pMilliseconds = (float)(int64_t)(end->record->time - start->record->time) / MILLISECONDS;
    return result;
}

CUresult cuCtxRecordEvent(CUcontext context_handle, CUevent handle) {
    Context *context;
    CudaEvent *event = NULL;
    CUresult result = context_find(context_handle, &context)
                          ?: find_event(handle, &event)
                          ?: require_same_context(event, context, "the context")
                          ?: capture_forbid_waiting(context) ?: record_at(event, &context->streams->everything, "");
    if (!result) schedule_advance();
    return result;
}

CUresult cuCtxWaitEvent(CUcontext context_handle, CUevent handle) {
    Context *context;
    CudaEvent *event;
    CUresult result = context_find(context_handle, &context) ?: find_event(handle, &event) ?: require_uncaptured(event)
        ?: capture_forbid_waiting(context) ?: wait_at(event, &context->streams->floor);
    if (!result) schedule_advance();
    return result;
}

CUresult cuIpcGetEventHandle(CUipcEventHandle *pHandle, CUevent handle) {
    CudaEvent *event = NULL;
    CUresult result = CHECK_OUT(pHandle) ?: find_event(handle, &event);
    if (result) return result;
    if (!event->ipc)
        return call_fail(CUDA_ERROR_INVALID_HANDLE, KIND_INVALID_ARGUMENT, SEVERITY_ERROR,
                         "the event was not made for other processes\n"
                         "hint: create it with cudaEventInterprocess | cudaEventDisableTiming");
    ExportedEvent exported = {.process = getpid(), .file = event->ipc->file};
    memcpy(exported.magic, export_magic, sizeof export_magic);
    memset(pHandle, 0, sizeof *pHandle);
    memcpy(pHandle, &exported, sizeof exported);
    return CUDA_SUCCESS;
}

CUresult cuIpcOpenEventHandle(CUevent *phEvent, CUipcEventHandle handle) {
    ExportedEvent exported;
    memcpy(&exported, &handle, sizeof exported);
    CUresult result = CHECK_OUT(phEvent);
    if (result) return result;
    if (memcmp(exported.magic, export_magic, sizeof export_magic) != 0)
        return FAIL_VALUE("the handle did not come from cudaIpcGetEventHandle");
    if (exported.process == getpid())
        return FAIL_STATE(CUDA_ERROR_INVALID_CONTEXT, "the handle is this process's own\nhint: use the event itself");
    return create_event(CU_EVENT_INTERPROCESS | CU_EVENT_DISABLE_TIMING, &exported, phEvent);
}
