#include "cuda/torch/operator.h"

#include "cuda/driver/core/python_lock.h"
#include "cuda/driver/exec/tasks.h"
#include "cuda/torch/call.h"

#include <pthread.h>
#include <string.h>

typedef struct TorchOperation {
    Operation operation;
    OperatorAccesses accesses;
    OperatorReplay *replay;
    uint64_t number;
} TorchOperation;

typedef struct OperatorRun {
    const TorchOperation *operation;
    OperatorAccesses refined;
    char why[256];
} OperatorRun;

static void accesses_free(OperatorAccesses *accesses) {
    ARRAY_FREE(&accesses->boxes);
    ARRAY_FREE(&accesses->moves.runs);
}

static void accesses_touch(const OperatorAccesses *accesses, Finiteness given, const Work *work) {
    tensor_boxes_touch(&accesses->boxes, given, work);
    if (accesses->moves.runs.count) moves_touch(&accesses->moves, work);
}

static void compute(void *argument) {
    OperatorRun *run = argument;
    run->operation->replay(run->operation->number, &run->refined, run->why, sizeof run->why);
}

// A card's kernel would fail an assertion where the CPU's raises an exception.
static CUresult report_failed_replay(const Work *work, const char *why) {
    Finding finding = {.kind = KIND_API_ERROR, .severity = SEVERITY_ERROR};
    text_printf(&finding.message, "%s fails on the device: %s", work->call, why);
    finding_at_host(&finding, ROLE_CALL, work->stack, "%s", "");
    finding_send(&finding);
    return CUDA_ERROR_ASSERT;
}

static CUresult run_replay(const TorchOperation *torch, const Work *work) {
    OperatorRun run = {torch};
    Finiteness given = max_u64(torch->accesses.given, tensor_boxes_worst_updated(&torch->accesses.boxes));
    python_lock_set_wanted(true);
    pthread_cond_broadcast(&scheduler.progress); // its holder may be asleep already
    device_compute(compute, &run);
    python_lock_set_wanted(false);
    accesses_touch(run.refined.boxes.count ? &run.refined : &torch->accesses, given, work);
    accesses_free(&run.refined);
    return *run.why ? report_failed_replay(work, run.why) : CUDA_SUCCESS;
}

static CUresult run_operator(Operation *operation, const Work *work) {
    const TorchOperation *torch = (TorchOperation *)operation;
    if (!tensor_boxes_check(&torch->accesses.boxes, work)) return CUDA_SUCCESS;
    if (torch->replay) return run_replay(torch, work);
    accesses_touch(&torch->accesses, torch->accesses.given, work);
    return CUDA_SUCCESS;
}

static void release_operator(Operation *operation) { accesses_free(&((TorchOperation *)operation)->accesses); }

static const OperationType operator_type = {CU_GRAPH_NODE_TYPE_EMPTY, run_operator, release_operator};

const char *warpcheck_operator_name(const char *name) { return strdup(name); }
void *warpcheck_operator_bytes(uint64_t address, uint64_t size) { return tensor_bytes(address, size); }

// Whether nothing but the program can move the device on: no host function, and no time that passes.
static bool device_waits_for_program(void) {
    return scheduler.stall.since && !scheduler.calling && !scheduler.calls.count && !scheduler.busy &&
           !stall_next_to_wake();
}

static CUresult wait_for_turn(CUstream handle, OperatorTurn *turn) {
    Stream *stream;
    CUresult result = stream_find(handle, &stream);
    *turn = !result && stream_is_capturing(stream) ? TURN_CAPTURED : TURN_NOW;
    if (result || *turn == TURN_CAPTURED || !scheduler.unfinished) return result;
    if ((result = stream_begin_work(stream))) return result;
    Point end = {0};
    point_join(&end, &stream->end);
    while (!point_is_reached(&end) && !device_waits_for_program()) driver_sleep(&scheduler.progress, MILLISECONDS);
    if (!point_is_reached(&end)) *turn = TURN_HELD_UP;
    point_clear(&end);
    return CUDA_SUCCESS;
}

CUresult warpcheck_operator_wait(const OperatorPlace *place, OperatorTurn *turn) {
    if (thread_is_interrupted(this_thread())) return CUDA_ERROR_NOT_PERMITTED;
    torch_call_enter(place->name);
    DeviceScope scope;
    CUresult result = device_scope_enter(&scope, place->device) ?: wait_for_turn(place->stream, turn);
    device_scope_leave(&scope);
    return torch_call_leave(result);
}

bool operator_needs_moves(const TensorBoxes *boxes, bool picks) {
    return (picks && check_enabled(CHECK_RACE) && streams_any_created()) || !tensor_boxes_are_defined(boxes);
}

bool warpcheck_operator_needs_moves(const uint64_t *words, size_t count, bool picks) {
    TensorBoxes boxes = {0};
    bool needs = tensor_boxes_add_words(&boxes, words, count) && operator_needs_moves(&boxes, picks);
    ARRAY_FREE(&boxes);
    return needs;
}

Finiteness warpcheck_operator_worst_updated(const uint64_t *words, size_t count) {
    TensorBoxes boxes = {0};
    Finiteness worst = tensor_boxes_add_words(&boxes, words, count) ? tensor_boxes_worst_updated(&boxes) : IS_NAN;
    ARRAY_FREE(&boxes);
    return worst;
}

bool warpcheck_operator_refine(OperatorAccesses *refined, const AccessWords *accesses) {
    refined->given = accesses->given;
    refined->moves.are_picked = accesses->are_picked;
    if (tensor_boxes_add_words(&refined->boxes, accesses->words, accesses->word_count) &&
        moves_add(&refined->moves, accesses->to, accesses->from, accesses->move_count))
        return true;
    accesses_free(refined);
    return false;
}

// Each takes over the accesses.
static CUresult queue(CUstream handle, TorchOperation *wanted) {
    Stream *stream;
    CUresult result = stream_find(handle, &stream);
    TorchOperation *torch = result ? NULL : operation_create(&operator_type, sizeof *torch);
    if (!torch) return result ?: CUDA_ERROR_OUT_OF_MEMORY;
    wanted->operation = torch->operation;
    *torch = *wanted;
    wanted->accesses = (OperatorAccesses){0};
    return stream_submit(stream, &torch->operation);
}

static CUresult submit(const OperatorPlace *place, TorchOperation *wanted, bool is_whole) {
    torch_call_enter(place->name);
    DeviceScope scope;
    CUresult result = device_scope_enter(&scope, place->device)
                          ?: is_whole ? queue(place->stream, wanted)
                                      : CUDA_ERROR_OUT_OF_MEMORY;
    device_scope_leave(&scope);
    accesses_free(&wanted->accesses);
    return torch_call_leave(result);
}

CUresult operator_submit_boxes(const OperatorPlace *place, TensorBoxes *boxes, Finiteness given) {
    TorchOperation wanted = {.accesses = {*boxes, .given = given}};
    *boxes = (TensorBoxes){0};
    return submit(place, &wanted, true);
}

CUresult warpcheck_operator_submit(const OperatorPlace *place, const AccessWords *accesses, OperatorReplay *replay,
                                   uint64_t number) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (replay) pthread_once(&once, python_lock_find);
    TorchOperation wanted = {.replay = replay, .number = number};
    return submit(place, &wanted, warpcheck_operator_refine(&wanted.accesses, accesses));
}

void warpcheck_operator_unsupported(const char *name, const char *why) {
    torch_call_enter(name);
    torch_call_leave(FAIL_UNSUPPORTED(CUDA_ERROR_NOT_SUPPORTED, "%s\nhint: --device gpu runs it on a real GPU", why));
}
