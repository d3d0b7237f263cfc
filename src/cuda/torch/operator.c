#include "cuda/torch/operator.h"

#include "cuda/driver/driver.h"
#include "cuda/driver/exec/stream.h"
#include "cuda/runtime/state.h"
#include "cuda/torch/call.h"
#include "cuda/torch/tensor.h"

#include <string.h>

typedef struct TorchOperation {
    Operation operation;
    TensorBoxes boxes;
    OperatorReplay *replay;
    uint64_t number;
} TorchOperation;

typedef struct OperatorRun {
    const TorchOperation *operation;
    char why[256];
} OperatorRun;

static void compute(void *argument) {
    OperatorRun *run = argument;
    run->operation->replay(run->operation->number, run->why, sizeof run->why);
}

// A card's kernel would fail an assertion where the CPU's raises an exception.
static CUresult report_failed_replay(const Work *work, const char *why) {
    Finding finding = {.kind = KIND_API_ERROR, .severity = SEVERITY_ERROR};
    text_printf(&finding.message, "%s fails in a graph: %s", work->call, why);
    finding_at_host(&finding, ROLE_CALL, work->stack, "%s", "");
    finding_send(&finding);
    return CUDA_ERROR_ASSERT;
}

static CUresult run_operator(Operation *operation, const Work *work) {
    OperatorRun run = {(TorchOperation *)operation};
    if (!tensor_boxes_check(&run.operation->boxes, work)) return CUDA_SUCCESS;
    tensor_boxes_touch(&run.operation->boxes, work);
    if (run.operation->replay) device_compute(compute, &run);
    return *run.why ? report_failed_replay(work, run.why) : CUDA_SUCCESS;
}

static void release_operator(Operation *operation) { ARRAY_FREE(&((TorchOperation *)operation)->boxes); }

static const OperationType operator_type = {CU_GRAPH_NODE_TYPE_EMPTY, run_operator, release_operator};

static CUresult find_stream(CUstream handle, Stream **stream) {
    return driver_start() ?: runtime_require_context() ?: stream_find(handle, stream);
}

const char *warpcheck_operator_name(const char *name) { return strdup(name); }

CUresult warpcheck_operator_wait(const char *name, CUstream handle, bool *is_capturing) {
    if (thread_is_interrupted(this_thread())) return CUDA_ERROR_NOT_PERMITTED;
    torch_call_enter(name);
    Stream *stream;
    CUresult result = find_stream(handle, &stream);
    if (result || (*is_capturing = stream_is_capturing(stream))) return torch_call_leave(result);
    result = stream_begin_work(stream);
    if (!result) schedule_drain(&stream->end);
    return torch_call_leave(result);
}

CUresult warpcheck_operator_submit(const char *name, CUstream handle, const uint64_t *words, size_t count,
                                   OperatorReplay *replay, uint64_t number) {
    torch_call_enter(name);
    Stream *stream;
    CUresult result = find_stream(handle, &stream);
    if (result) return torch_call_leave(result);
    TorchOperation *torch = operation_create(&operator_type, sizeof *torch);
    if (!torch || !tensor_boxes_add(&torch->boxes, words, count)) {
        operation_release((Operation *)torch);
        return torch_call_leave(CUDA_ERROR_OUT_OF_MEMORY);
    }
    torch->replay = replay;
    torch->number = number;
    return torch_call_leave(stream_submit(stream, &torch->operation));
}

void warpcheck_operator_unsupported(const char *name, const char *why) {
    torch_call_enter(name);
    torch_call_leave(FAIL_UNSUPPORTED(CUDA_ERROR_NOT_SUPPORTED, "%s\nhint: --device gpu runs it on a real GPU", why));
}
