// Streams, and the rules that order the default ones.
#include "cuda/driver/exec/capture.h"

#include "model/stream_names.h"

enum { GREATEST_PRIORITY = -5 };

static uint64_t last_id;
static bool has_created;

static void destroy_stream(DriverObject *object) {
    Stream *stream = (Stream *)object;
    capture_forget_stream(stream);
    point_clear(&stream->end);
    object_close(object);
    free(stream);
}

static const ObjectType stream_type = {"stream", CUDA_ERROR_INVALID_HANDLE, destroy_stream};

void stream_destroy_if_open(CUstream handle) {
    Stream *stream = object_peek(&stream_type, handle);
    if (stream) destroy_stream(&stream->object);
}

CUresult streams_open(Context *context) {
    context->streams = calloc(1, sizeof *context->streams);
    if (!context->streams) return CUDA_ERROR_OUT_OF_MEMORY;
    Stream *legacy = &context->streams->legacy;
    legacy->object.context = context;
    legacy->name = DEFAULT_STREAM_NAME;
    legacy->id = ++last_id;
    legacy->is_legacy = true;
    return CUDA_SUCCESS;
}

void streams_close(Context *context) {
    point_clear(&context->streams->legacy.end);
    point_clear(&context->streams->floor);
    point_clear(&context->streams->blocking);
    point_clear(&context->streams->everything);
    free(context->streams);
    context->streams = NULL;
}

static CUresult create_stream(unsigned flags, bool per_thread, Stream **created) {
    Stream *stream = calloc(1, sizeof *stream);
    if (!stream || object_open(&stream->object, &stream_type, context_current())) {
        free(stream);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    stream->name = stream_name_next(per_thread);
    stream->id = ++last_id;
    stream->flags = flags;
    __atomic_store_n(&has_created, true, __ATOMIC_RELAXED);
    *created = stream;
    return CUDA_SUCCESS;
}

static CUresult find_per_thread_stream(Stream **stream) {
    Thread *thread = this_thread();
    for (size_t i = thread->streams.count; i--;) {
        *stream = object_peek(&stream_type, thread->streams.items[i]);
        if (!*stream)
            thread->streams.items[i] = thread->streams.items[--thread->streams.count];
        else if (stream_context(*stream) == context_current())
            return CUDA_SUCCESS;
    }
    thread_needs_cleanup();
    if (!ARRAY_RESERVE(&thread->streams, thread->streams.count + 1)) return CUDA_ERROR_OUT_OF_MEMORY;
    CUresult result = create_stream(CU_STREAM_DEFAULT, true, stream);
    if (!result) thread->streams.items[thread->streams.count++] = (*stream)->object.handle;
    return result;
}

static bool is_default_handle(CUstream handle) {
    return !handle || handle == CU_STREAM_LEGACY || handle == CU_STREAM_PER_THREAD;
}

bool stream_was_destroyed(CUstream handle) { return !is_default_handle(handle) && !object_peek(&stream_type, handle); }
bool streams_any_created(void) { return __atomic_load_n(&has_created, __ATOMIC_RELAXED); }

CUresult stream_find(CUstream handle, Stream **stream) {
    if (!is_default_handle(handle)) {
        *stream = object_find(&stream_type, handle);
        return *stream ? context_sticky_error(stream_context(*stream)) : stream_type.invalid;
    }
    *stream = NULL;
    Context *context = context_current();
    CUresult result = context && context->active ? context_sticky_error(context) : context_require();
    if (result) return result;
    if (handle == CU_STREAM_PER_THREAD || (!handle && this_thread()->per_thread_call))
        return find_per_thread_stream(stream);
    *stream = &context_current()->streams->legacy;
    return CUDA_SUCCESS;
}

Context *stream_context(const Stream *stream) { return stream->object.context; }
bool stream_is_capturing(const Stream *stream) { return stream->capture; }

CUresult stream_begin_work(Stream *stream) {
    ContextStreams *streams = stream_context(stream)->streams;
    point_join(&stream->end, &streams->floor);
    if (stream->is_legacy) {
        CUresult result = capture_forbid_legacy_use(stream_context(stream));
        if (result) return result;
        point_join(&stream->end, &streams->blocking);
    } else if (stream_is_blocking(stream)) {
        point_join(&stream->end, &streams->legacy.end);
    }
    return CUDA_SUCCESS;
}

static void publish(Stream *stream) {
    ContextStreams *streams = stream_context(stream)->streams;
    if (!stream->is_legacy && stream_is_blocking(stream)) point_join(&streams->blocking, &stream->end);
    point_join(&streams->everything, &stream->end);
}

void stream_end_work(Stream *stream) {
    publish(stream);
    schedule_advance();
}

static CUresult add(Stream *stream, Operation *operation) {
    return stream_begin_work(stream) ?: schedule_add(&stream->end, operation, stream_context(stream), stream->name);
}

static CUresult submit_and_wait(Stream *stream, Operation *operation, CUresult (*wait)(const Point *, Context *)) {
    CUresult result = capture_forbid_waiting_for(stream) ?: add(stream, operation);
    operation_release(operation);
    if (result) return result;
    // Another thread may add to the stream, or destroy it, while this one runs its work.
    Context *context = stream_context(stream);
    Point end = {0};
    point_join(&end, &stream->end);
    stream_end_work(stream);
    result = wait(&end, context);
    point_clear(&end);
    return result;
}

static bool launches_block(void) {
    static int setting = -1;
    if (setting < 0) setting = strtol(getenv("CUDA_LAUNCH_BLOCKING") ?: "", NULL, 10) == 1;
    return setting;
}

CUresult stream_submit(Stream *stream, Operation *operation) {
    if (!operation) return CUDA_ERROR_OUT_OF_MEMORY;
    if (stream->capture) return capture_add(stream, operation);
    if (stream->is_legacy) capture_warn_of_escape();
    if (operation->type->begin_launch && launches_block()) return submit_and_wait(stream, operation, schedule_block);
    CUresult result = add(stream, operation);
    operation_release(operation);
    if (!result) stream_end_work(stream);
    return result;
}

CUresult stream_submit_and_wait(Stream *stream, Operation *operation) {
    return operation ? submit_and_wait(stream, operation, schedule_wait) : CUDA_ERROR_OUT_OF_MEMORY;
}

static int clamp_priority(int priority) {
    return priority > 0 ? 0 : priority < GREATEST_PRIORITY ? GREATEST_PRIORITY : priority;
}

CUresult cuCtxGetStreamPriorityRange(int *leastPriority, int *greatestPriority) {
    CUresult result = CHECK_OUT_OR_NULL(leastPriority) ?: CHECK_OUT_OR_NULL(greatestPriority);
    if (result) return result;
    if (leastPriority) *leastPriority = 0;
    if (greatestPriority) *greatestPriority = GREATEST_PRIORITY;
    return CUDA_SUCCESS;
}

CUresult cuStreamCreateWithPriority(CUstream *phStream, unsigned flags, int priority) {
    Stream *stream = NULL;
    CUresult result =
        CHECK_OUT(phStream) ?: check_known_flags(flags, CU_STREAM_NON_BLOCKING) ?: create_stream(flags, false, &stream);
    if (result) return result;
    stream->attributes.values[CU_LAUNCH_ATTRIBUTE_PRIORITY].priority = clamp_priority(priority);
    *phStream = stream->object.handle;
    return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *phStream, unsigned flags) { return cuStreamCreateWithPriority(phStream, flags, 0); }

CUresult cuStreamDestroy(CUstream handle) {
    if (is_default_handle(handle))
        return call_fail_on((uint64_t)handle, CUDA_ERROR_INVALID_HANDLE, KIND_INVALID_ARGUMENT,
                            "a default stream cannot be destroyed\nhint: destroy only streams that you created");
    Stream *stream;
    CUresult result = stream_find(handle, &stream);
    if (!result) destroy_stream(&stream->object);
    return result;
}

// The legacy stream is idle only when the blocking streams are, but not the other way round.
static CUresult find_to_wait_for(CUstream handle, Stream **stream) {
    return stream_find(handle, stream) ?: capture_forbid_waiting_for(*stream) ?: ((*stream)->is_legacy ? stream_begin_work(*stream) : CUDA_SUCCESS) ?: capture_forbid_unsafe_call();
}

CUresult cuStreamSynchronize(CUstream handle) {
    Stream *stream;
    return find_to_wait_for(handle, &stream) ?: schedule_wait(&stream->end, stream_context(stream));
}

CUresult cuStreamQuery(CUstream handle) {
    Stream *stream;
    return find_to_wait_for(handle, &stream) ?: schedule_query(&stream->end, stream_context(stream));
}

CUresult cuStreamGetPriority(CUstream handle, int *priority) {
    Stream *stream = NULL;
    CUresult result = CHECK_OUT(priority) ?: stream_find(handle, &stream);
    if (!result) *priority = stream->attributes.values[CU_LAUNCH_ATTRIBUTE_PRIORITY].priority;
    return result;
}

static CUresult find_uncaptured(CUstream handle, Stream **stream) {
    return stream_find(handle, stream) ?: capture_forbid_waiting_for(*stream);
}

CUresult cuStreamGetFlags(CUstream handle, unsigned *flags) {
    Stream *stream = NULL;
    CUresult result = CHECK_OUT(flags) ?: find_uncaptured(handle, &stream);
    if (!result) *flags = stream->flags;
    return result;
}

CUresult cuStreamGetId(CUstream handle, unsigned long long *streamId) {
    Stream *stream = NULL;
    CUresult result = CHECK_OUT(streamId) ?: find_uncaptured(handle, &stream);
    if (!result) *streamId = stream->id;
    return result;
}

CUresult cuStreamGetDevice(CUstream handle, CUdevice *device) {
    Stream *stream = NULL;
    CUresult result = CHECK_OUT(device) ?: find_uncaptured(handle, &stream);
    if (!result) *device = stream_context(stream)->device;
    return result;
}

CUresult cuStreamGetCtx_v2(CUstream handle, CUcontext *pCtx, CUgreenCtx *pGreenCtx) {
    Stream *stream = NULL;
    CUresult result = CHECK_OUT(pCtx) ?: CHECK_OUT_OR_NULL(pGreenCtx) ?: stream_find(handle, &stream);
    if (result) return result;
    *pCtx = stream_context(stream)->object.handle;
    if (pGreenCtx) *pGreenCtx = NULL;
    return CUDA_SUCCESS;
}

CUresult cuStreamGetCtx(CUstream handle, CUcontext *pctx) { return cuStreamGetCtx_v2(handle, pctx, NULL); }

static CUresult check_stream_attribute(CUstreamAttrID attribute) {
    switch (attribute) {
    case CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW:
    case CU_LAUNCH_ATTRIBUTE_SYNCHRONIZATION_POLICY:
    case CU_LAUNCH_ATTRIBUTE_PRIORITY:
    case CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN_MAP:
    case CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN:
    case CU_LAUNCH_ATTRIBUTE_NVLINK_UTIL_CENTRIC_SCHEDULING: return CUDA_SUCCESS;
    default: return fail_unknown_value("attribute of a stream", attribute, LAUNCH_ATTRIBUTE_COUNT);
    }
}

CUresult cuStreamGetAttribute(CUstream handle, CUstreamAttrID attribute, CUstreamAttrValue *value_out) {
    Stream *stream = NULL;
    CUresult result = CHECK_OUT(value_out) ?: stream_find(handle, &stream) ?: check_stream_attribute(attribute);
    if (!result) *value_out = stream->attributes.values[attribute];
    return result;
}

CUresult cuStreamSetAttribute(CUstream handle, CUstreamAttrID attribute, const CUstreamAttrValue *value) {
    Stream *stream;
    CUresult result = stream_find(handle, &stream) ?: CHECK_IN(value) ?: check_stream_attribute(attribute);
    if (result) return result;
    stream->attributes.values[attribute] = *value;
    if (attribute == CU_LAUNCH_ATTRIBUTE_PRIORITY)
        stream->attributes.values[attribute].priority = clamp_priority(value->priority);
    return CUDA_SUCCESS;
}

CUresult cuStreamCopyAttributes(CUstream dst, CUstream src) {
    Stream *to, *from = NULL;
    CUresult result = stream_find(dst, &to) ?: stream_find(src, &from);
    if (!result) to->attributes = from->attributes;
    return result;
}
