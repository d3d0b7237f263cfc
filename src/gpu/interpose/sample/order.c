#include "gpu/interpose/sample/order.h"

#include "base/map.h"
#include "gpu/interpose/context_state.h"
#include "model/stream_names.h"

#include <string.h>
#include <unistd.h>

typedef struct StreamOrder {
    Clock end;
    const char *name;
    bool is_blocking;
    uint64_t kernel; // the serial of its latest operation, if that was one
} StreamOrder;

// All contexts share one default stream here, which only adds order.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static StreamOrder legacy = {.name = DEFAULT_STREAM_NAME};
static Map streams, events; // StreamOrder and Clock, by handle
static Clock blocking, everything;
static bool has_given_up, has_outsiders, has_signaller;
static bool has_orphans; // a stream was destroyed before its work had ended
static uint64_t unseen_writes;
static _Thread_local bool is_followed;

static uintptr_t key_of(CUstream stream) {
    return stream == CU_STREAM_PER_THREAD ? (uintptr_t)&is_followed : (uintptr_t)stream;
}

static void forget_stream_locked(CUstream handle) {
    StreamOrder *stream = map_remove(&streams, key_of(handle));
    if (stream) clock_free(&stream->end);
    free(stream);
}

static StreamOrder *add_stream_locked(CUstream handle, bool is_blocking) {
    StreamOrder *stream = malloc(sizeof *stream);
    if (stream) *stream = (StreamOrder){.name = stream_name_next(handle == CU_STREAM_PER_THREAD), is_blocking};
    if (stream && map_put(&streams, key_of(handle), stream)) return stream;
    free(stream);
    has_given_up = true;
    return &legacy;
}

// Gives the stream, ready for an operation: the default one and the blocking ones wait for each other.
static StreamOrder *enter_locked(CUstream handle) {
    StreamOrder *stream =
        handle == CU_STREAM_LEGACY ? &legacy : map_get(&streams, key_of(handle)) ?: add_stream_locked(handle, true);
    if (stream == &legacy) clock_join(&legacy.end, &blocking);
    if (stream->is_blocking) clock_join(&stream->end, &legacy.end);
    return stream;
}

static void leave_locked(StreamOrder *stream) {
    stream->kernel = 0;
    if (stream->is_blocking) clock_join(&blocking, &stream->end);
    clock_join(&everything, &stream->end);
}

void order_open(OpenWork *open, CUstream handle, WorkKind kind) {
    pthread_mutex_lock(&lock);
    if (has_given_up) work_host_sees(&everything);
    StreamOrder *stream = enter_locked(handle);
    if (kind == WORK_EARLY_KERNEL) prerequisites_add(&open->prerequisites, stream->kernel);
    if (open->prerequisites.count) open->work.prerequisites = &open->prerequisites;
    open->work.stream_name = stream->name;
    work_open(open, &stream->end);
    leave_locked(stream);
    if (kind != WORK_OTHER) stream->kernel = open->work.serial;
    pthread_mutex_unlock(&lock);
}

void order_close(OpenWork *open) {
    pthread_mutex_lock(&lock);
    work_close(open);
    pthread_mutex_unlock(&lock);
}

uint64_t order_next_serial(void) {
    pthread_mutex_lock(&lock);
    uint64_t serial = work_next_serial();
    pthread_mutex_unlock(&lock);
    return serial;
}

bool order_follows(CUstream stream, uint64_t serial) {
    pthread_mutex_lock(&lock);
    bool follows = has_given_up || clock_holds(&enter_locked(stream)->end, serial);
    pthread_mutex_unlock(&lock);
    return follows;
}

void order_host_sees(CUstream stream) {
    pthread_mutex_lock(&lock);
    work_host_sees(&enter_locked(stream)->end);
    pthread_mutex_unlock(&lock);
}

void order_assume_all(void) {
    pthread_mutex_lock(&lock);
    work_host_sees(&everything);
    pthread_mutex_unlock(&lock);
}

void order_note_signaller(void) {
    __atomic_store_n(&has_signaller, true, __ATOMIC_RELAXED);
    order_assume_all();
}

bool order_may_wait_for_host(void) { return __atomic_load_n(&has_signaller, __ATOMIC_RELAXED); }

void order_give_up(const char *cause) {
    order_note_signaller();
    pthread_mutex_lock(&lock);
    bool is_news = !has_given_up;
    has_given_up = true;
    pthread_mutex_unlock(&lock);
    if (is_news && check_enabled(CHECK_RACE)) finding_unchecked("stream races, after %s", cause);
}

bool order_is_known_stream(CUstream stream) {
    pthread_mutex_lock(&lock);
    bool is_known = stream == CU_STREAM_LEGACY || (stream != CU_STREAM_PER_THREAD && map_get(&streams, key_of(stream)));
    pthread_mutex_unlock(&lock);
    return is_known;
}

bool order_has_outsiders(void) { return __atomic_load_n(&has_outsiders, __ATOMIC_RELAXED); }

bool order_runs_alone(CUstream handle) {
    pthread_mutex_lock(&lock);
    const StreamOrder *stream = enter_locked(handle);
    bool is_alone = stream == &legacy || (stream->is_blocking && handle != CU_STREAM_PER_THREAD && streams.count == 1);
    size_t cursor = 0;
    for (const StreamOrder *other; (other = map_next(&streams, &cursor));) is_alone &= other->is_blocking;
    is_alone &= !has_orphans;
    pthread_mutex_unlock(&lock);
    return is_alone && !order_has_outsiders() && context_state_count() == 1;
}

uint64_t order_unseen_writes(void) { return __atomic_load_n(&unseen_writes, __ATOMIC_RELAXED); }
void order_note_unseen_write(void) { __atomic_add_fetch(&unseen_writes, 1, __ATOMIC_RELAXED); }

bool order_drain(CUstream stream, uint64_t nanoseconds) {
    enum { SPIN_NANOSECONDS = 200 * 1000, PAUSE_MICROSECONDS = 50 };
    CUevent event;
    if (driver.cuEventCreate(&event, CU_EVENT_DISABLE_TIMING)) return false;
    CUstreamCaptureMode mode = relax_capture(); // another thread may begin a capture meanwhile
    uint64_t start = monotonic_nanoseconds(), waited = 0;
    CUresult result = driver.cuEventRecord(event, stream) ?: CUDA_ERROR_NOT_READY;
    while (result == CUDA_ERROR_NOT_READY && waited < nanoseconds) {
        if (waited > SPIN_NANOSECONDS) usleep(PAUSE_MICROSECONDS);
        result = driver.cuEventQuery(event);
        waited = monotonic_nanoseconds() - start;
    }
    driver.cuEventDestroy(event);
    restore_capture(mode);
    return !result;
}

// ---- What calls do to the order

// Besides those whose traits say that they wait, copy or launch. Any operation on the default stream orders others.
static const struct {
    const char *name;
    CallEffect effect;
} effects[] = {
    {"cuStreamCreate", EFFECT_ADDS_STREAM},
    {"cuStreamCreateWithPriority", EFFECT_ADDS_STREAM},
    {"cuGreenCtxStreamCreate", EFFECT_ADDS_STREAM},
    {"cuCtxCreate", EFFECT_ADDS_STREAM},
    {"cuDevicePrimaryCtxRetain", EFFECT_ADDS_STREAM},
    {"cuEventRecord", EFFECT_QUEUES},
    {"cuEventRecordWithFlags", EFFECT_QUEUES},
    {"cuStreamWaitEvent", EFFECT_QUEUES},
    {"cuStreamDestroy", EFFECT_QUEUES},
    {"cuMemAllocAsync", EFFECT_QUEUES},
    {"cuMemAllocFromPoolAsync", EFFECT_QUEUES},
    {"cuMemFreeAsync", EFFECT_QUEUES},
    {"cuStreamAddCallback", EFFECT_SIGNALS},
    {"cuMemHostUnregister", EFFECT_ORDERS},
    {"cuArrayDestroy", EFFECT_ORDERS},
    {"cuModuleUnload", EFFECT_ORDERS},
    {"cuLibraryUnload", EFFECT_ORDERS},
    {"cuCtxSetLimit", EFFECT_ORDERS},
    {"cuStreamAttachMemAsync", EFFECT_ORDERS},
    {"cuMemPrefetchAsync", EFFECT_ORDERS},
    {"cuMemPrefetchBatchAsync", EFFECT_ORDERS},
    {"cuMemDiscardBatchAsync", EFFECT_ORDERS},
    {"cuMemDiscardAndPrefetchBatchAsync", EFFECT_ORDERS},
    {"cuMemMapArrayAsync", EFFECT_ORDERS},
    {"cuGraphUpload", EFFECT_ORDERS},
    {"cuEventElapsedTime", EFFECT_ORDERS},
    {"cuCtxRecordEvent", EFFECT_ORDERS},
    {"cuCtxWaitEvent", EFFECT_ORDERS},
    {"cuGreenCtxRecordEvent", EFFECT_ORDERS},
    {"cuGreenCtxWaitEvent", EFFECT_ORDERS},
    {"cuSignalExternalSemaphoresAsync", EFFECT_ORDERS},
    {"cuGraphicsUnmapResources", EFFECT_ORDERS},
    {"cuGraphicsMapResources", EFFECT_WRITES},
    {"cuStreamWriteValue32", EFFECT_WRITES},
    {"cuStreamWriteValue64", EFFECT_WRITES},
    {"cuMemBatchDecompressAsync", EFFECT_WRITES},
    {"cuStreamWaitValue32", EFFECT_WAITS_UNSEEN},
    {"cuStreamWaitValue64", EFFECT_WAITS_UNSEEN},
    {"cuStreamBatchMemOp", EFFECT_WAITS_UNSEEN},
    {"cuWaitExternalSemaphoresAsync", EFFECT_WAITS_UNSEEN},
    {"cuIpcGetEventHandle", EFFECT_WAITS_UNSEEN},
    {"cuIpcOpenEventHandle", EFFECT_WAITS_UNSEEN},
    {"cuPointerSetAttribute", EFFECT_WAITS_UNSEEN},
    {"cuCtxSetFlags", EFFECT_WAITS_UNSEEN},
    {"cuIpcGetMemHandle", EFFECT_SHARES},
    {"cuIpcOpenMemHandle", EFFECT_SHARES},
    {"cuMemExportToShareableHandle", EFFECT_SHARES},
    {"cuMemImportFromShareableHandle", EFFECT_SHARES},
    {"cuMemGetHandleForAddressRange", EFFECT_SHARES},
    {"cuMemPoolExportPointer", EFFECT_SHARES},
    {"cuMemPoolImportPointer", EFFECT_SHARES},
    {"cuImportExternalMemory", EFFECT_SHARES},
    {"cuCtxEnablePeerAccess", EFFECT_SHARES},
};

static CallEffect find_effect(const ApiEntry *entry) {
    for (size_t i = 0; i < COUNT_OF(effects); i++)
        if (strcmp(effects[i].name, entry->name) == 0) return effects[i].effect;
    if (entry->traits & CALL_LAUNCHES) return EFFECT_SIGNALS;
    if ((entry->traits & (CALL_COPIES | CALL_GRAPH)) == CALL_COPIES) return EFFECT_WRITES;
    return entry->traits & (CALL_WAITS | CALL_ENDS_CONTEXT) ? EFFECT_ORDERS : EFFECT_NONE;
}

void order_note_followed(void) { is_followed = true; }

CallEffect order_effect_of(const ApiEntry *entry) {
    static uint8_t known[CUDA_ENTRY_COUNT];
    CallEffect effect = __atomic_load_n(&known[entry - api_entries], __ATOMIC_RELAXED);
    if (!effect) __atomic_store_n(&known[entry - api_entries], effect = find_effect(entry), __ATOMIC_RELAXED);
    return effect;
}

bool order_after_call(const ApiEntry *entry, CUresult result) {
    CallEffect effect = result || is_followed ? EFFECT_NONE : order_effect_of(entry);
    is_followed = false;
    if (effect == EFFECT_SHARES) __atomic_store_n(&has_outsiders, true, __ATOMIC_RELAXED);
    if (effect == EFFECT_WAITS_UNSEEN) order_give_up(entry->name);
    if (effect == EFFECT_SIGNALS) order_note_signaller();
    if (effect == EFFECT_WRITES || effect == EFFECT_ORDERS) order_assume_all();
    bool may_write = effect == EFFECT_WRITES || effect == EFFECT_SIGNALS || effect == EFFECT_WAITS_UNSEEN;
    if (may_write) order_note_unseen_write();
    return may_write;
}

// ---- Streams and events

static CUresult note_stream(CUresult result, const CUstream *stream, unsigned flags) {
    if (result) return result;
    pthread_mutex_lock(&lock);
    forget_stream_locked(*stream);
    add_stream_locked(*stream, !(flags & CU_STREAM_NON_BLOCKING));
    pthread_mutex_unlock(&lock);
    return result;
}

static CUresult create_stream(CUstream *stream, unsigned flags) {
    return note_stream(ONWARD(cuStreamCreate)(stream, flags), stream, flags);
}

static CUresult create_stream_with_priority(CUstream *stream, unsigned flags, int priority) {
    return note_stream(ONWARD(cuStreamCreateWithPriority)(stream, flags, priority), stream, flags);
}

static bool may_be_busy(CUstream stream) {
    if (settings()->sample == SAMPLE_OFF || stream == CU_STREAM_LEGACY || !order_is_known_stream(stream)) return false;
    if (is_any_capture_open()) return true;
    CUstreamCaptureMode mode = relax_capture();
    bool is_busy = driver.cuStreamQuery(stream) == CUDA_ERROR_NOT_READY;
    restore_capture(mode);
    return is_busy;
}

// Another thread may be given the handle as soon as the driver has it back. The same goes for events.
static CUresult destroy_stream(CUstream stream) {
    bool is_busy = may_be_busy(stream);
    pthread_mutex_lock(&lock);
    has_orphans |= is_busy;
    forget_stream_locked(stream);
    pthread_mutex_unlock(&lock);
    return ONWARD(cuStreamDestroy)(stream);
}

static CUresult destroy_event(CUevent event) {
    pthread_mutex_lock(&lock);
    Clock *clock = map_remove(&events, (uintptr_t)event);
    pthread_mutex_unlock(&lock);
    if (clock) clock_free(clock);
    free(clock);
    return ONWARD(cuEventDestroy)(event);
}

// An event keeps what its earlier records knew: another thread may have waited for one of those.
static CUresult note_record(CUresult result, CUevent event, CUstream handle) {
    if (result || is_captured(handle)) return result;
    pthread_mutex_lock(&lock);
    Clock *clock = map_get(&events, (uintptr_t)event) ?: calloc(1, sizeof *clock);
    StreamOrder *stream = enter_locked(handle);
    if (clock && map_put(&events, (uintptr_t)event, clock)) {
        clock_join(clock, &stream->end);
    } else {
        free(clock);
        has_given_up = true;
    }
    leave_locked(stream);
    pthread_mutex_unlock(&lock);
    return result;
}

static CUresult record_event(CUevent event, CUstream stream) {
    return note_record(ONWARD(cuEventRecord)(event, stream), event, meant_stream(stream));
}

static CUresult record_event_with_flags(CUevent event, CUstream stream, unsigned flags) {
    return note_record(ONWARD(cuEventRecordWithFlags)(event, stream, flags), event, meant_stream(stream));
}

static CUresult wait_for_event_in(CUstream handle, CUevent event, unsigned flags) {
    CUresult result = ONWARD(cuStreamWaitEvent)(handle, event, flags);
    if (result) return result;
    pthread_mutex_lock(&lock);
    const Clock *clock = map_get(&events, (uintptr_t)event);
    StreamOrder *stream = enter_locked(meant_stream(handle));
    if (clock) clock_join(&stream->end, clock);
    leave_locked(stream);
    pthread_mutex_unlock(&lock);
    return result;
}

static CUresult wait_for_event(CUevent event) {
    CUresult result = ONWARD(cuEventSynchronize)(event);
    if (result) return result;
    pthread_mutex_lock(&lock);
    const Clock *clock = map_get(&events, (uintptr_t)event);
    if (clock) work_host_sees(clock);
    pthread_mutex_unlock(&lock);
    order_note_followed();
    return result;
}

const Hook order_hooks[] = {
    HOOK(cuStreamCreate, create_stream),        HOOK(cuStreamCreateWithPriority, create_stream_with_priority),
    HOOK(cuStreamDestroy, destroy_stream),      HOOK(cuEventDestroy, destroy_event),
    HOOK(cuEventRecord, record_event),          HOOK(cuEventRecordWithFlags, record_event_with_flags),
    HOOK(cuStreamWaitEvent, wait_for_event_in), HOOK(cuEventSynchronize, wait_for_event),
    HOOK(cuEventQuery, wait_for_event),         {0},
};
