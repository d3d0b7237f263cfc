// Captures and interns host stacks.
//
// Unwinding costs microseconds a frame, so each path is unwound once and then recognised. Given the stack pointer and
// the return addresses so far, the next return address always lies in the same slot. A step records that slot, under a
// key that hashes those addresses and their slots. Following the steps reads every return address from the live
// stack, so a helper that is reached by two paths gets two stacks, and no slot is read that the path does not vouch
// for.
// A frame that grows (alloca, a variable-length array) breaks that rule. It has a frame pointer, though, so its step
// also records where an inner frame saved that, and holds only while the saved value is the same.
#include "finding/host_frames.h"

#include "base/arena.h"
#include "base/array.h"
#include "base/map.h"
#include "finding/python_stack.h"
#include "finding/stack/paths.h"
#include "host/x86_64/process.h"

#include <inttypes.h>
#include <pthread.h>
#include <string.h>
#include <unwind.h>

enum { OUR_MAX_FRAMES = 24, MAX_STEPS = 1 << 16, WIDEST_REALIGNMENT = 160 };

_Static_assert(2 * (OUR_MAX_FRAMES + STACK_MAX_FRAMES) <= PATH_MAX_WORDS, "two words for each frame");

typedef struct UnwindStep {
    StackFrame frame;         // the next slot is the word below frame.cfa
    const uint64_t *saved_bp; // NULL unless the frame has a frame pointer
    bool is_last;
    HostStack stack; // in the last step
    uint64_t key;
    struct UnwindStep *next; // the one that followed it last time, which spares a search
} UnwindStep;

// Its frames have the stack addresses of its first capture.
typedef struct InternedStack {
    HostStack number;
    const char *python; // the frames that follow, or NULL
    size_t count;
    StackFrame frames[];
} InternedStack;

typedef struct Unwound {
    uint64_t first_sp, first_pc; // the frame to start from, by one or the other
    bool crosses_signal;
    size_t count;
    StackFrame frames[OUR_MAX_FRAMES + STACK_MAX_FRAMES];
} Unwound;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Map steps, interned_by_hash, with_python;
static Arena step_memory, interned_memory;
static ARRAY(InternedStack *) interned;
static uint64_t steps_valid_for;

static void lock_stacks(void) { pthread_mutex_lock(&lock); }
static void unlock_stacks(void) { pthread_mutex_unlock(&lock); }
__attribute__((constructor(102))) static void survive_fork(void) {
    pthread_atfork(lock_stacks, unlock_stacks, unlock_stacks);
}

static void clear_frames(StackFrames *frames) {
    frames->count = 0;
    frames->capturer = NULL;
    frames->passes_our_library = false;
}

static void keep_frame(StackFrames *frames, const StackFrame *frame) {
    if (!frames->capturer) frames->capturer = frame->file;
    if (!frames->count && frame->file && frame->file->is_ours && frame->file != frames->capturer)
        frames->passes_our_library = true;
    if (frame->file && !frame->file->is_ours && frames->count < STACK_MAX_FRAMES)
        frames->frames[frames->count++] = *frame;
}

static HostStack intern_locked(const StackFrames *frames, const char *python) {
    if (!frames->count && !python) return 0;
    uint64_t hash = python ? hash_string(0, python) : 0;
    for (size_t i = 0; i < frames->count; i++)
        hash = hash_mix(hash_mix(hash, frames->frames[i].pc), (uintptr_t)frames->frames[i].file);
    InternedStack *stack = map_get(&interned_by_hash, hash);
    if (stack) return stack->number;

    size_t size = frames->count * sizeof(StackFrame);
    stack = arena_alloc(&interned_memory, 1, sizeof *stack + size);
    if (!stack || !ARRAY_PUSH(&interned, stack)) return 0;
    stack->number = interned.count;
    stack->python = python ? arena_string(&interned_memory, python, strlen(python)) : NULL;
    stack->count = frames->count;
    memcpy(stack->frames, frames->frames, size);
    return map_put(&interned_by_hash, hash, stack) ? stack->number : 0;
}

static _Unwind_Reason_Code visit_frame(struct _Unwind_Context *context, void *state) {
    Unwound *unwound = state;
    int was_interrupted = 0;
    uint64_t ip = _Unwind_GetIPInfo(context, &was_interrupted), sp = _Unwind_GetCFA(context);
    if (!unwound->count && sp != unwound->first_sp && !(was_interrupted && ip == unwound->first_pc))
        return _URC_NO_REASON;
    if (unwound->count) unwound->frames[unwound->count - 1].cfa = sp;
    if (!ip || unwound->count == COUNT_OF(unwound->frames)) return _URC_END_OF_STACK;
    unwound->crosses_signal |= was_interrupted;
    unwound->frames[unwound->count++] =
        (StackFrame){.pc = ip - !was_interrupted, .sp = sp, .bp = _Unwind_GetGR(context, HOST_DWARF_FRAME_POINTER)};
    return _URC_NO_REASON;
}

static void unwind(Unwound *unwound, StackFrames *frames) {
    _Unwind_Backtrace(visit_frame, unwound);
    clear_frames(frames);
    for (size_t i = 0; i < unwound->count; i++) {
        unwound->frames[i].file = host_file_at(unwound->frames[i].pc);
        keep_frame(frames, &unwound->frames[i]);
    }
}

static void forget_steps(void) {
    map_free(&steps);
    arena_free(&step_memory);
    paths_forget();
}

// Where the frame keeps its caller's frame pointer: where its own points, or among the registers that it pushed first.
__attribute__((no_sanitize("address"))) static const uint64_t *find_saved_bp(const StackFrame *frame,
                                                                             uint64_t callers) {
    if (frame->sp <= frame->bp && frame->bp < frame->cfa && frame->bp % 8 == 0 &&
        *(const uint64_t *)frame->bp == callers)
        return (const uint64_t *)frame->bp;
    const uint64_t *slot = host_first_saved_slot(frame->cfa);
    for (int i = 0; i < HOST_CALLEE_SAVED_REGISTERS && (uintptr_t)slot >= frame->sp; i++, slot--)
        if (*slot == callers) return slot;
    return NULL;
}

static void learn_steps(const Unwound *unwound, HostStack stack) {
    if (steps.count > MAX_STEPS) forget_steps();
    uint64_t key = unwound->first_sp;
    const uint64_t *saved_bp = host_first_saved_slot(unwound->first_sp);
    for (size_t i = 0; i < unwound->count; i++) {
        const StackFrame *frame = &unwound->frames[i];
        if (i && frame->bp != frame[-1].bp) saved_bp = find_saved_bp(frame - 1, frame->bp);
        bool has_frame_pointer = frame->bp < frame->cfa && frame->cfa - frame->bp <= WIDEST_REALIGNMENT;
        key = hash_mix(key + frame->sp, frame->pc + 1);
        UnwindStep *step = map_get(&steps, key);
        if (!step && (!(step = ARENA_NEW(&step_memory, UnwindStep, 1)) || !map_put(&steps, key, step))) return;
        *step = (UnwindStep){*frame, has_frame_pointer ? saved_bp : NULL, i + 1 == unwound->count, stack, key};
    }
}

__attribute__((no_sanitize("address"))) static const UnwindStep *follow_steps(uint64_t sp, StackFrames *frames,
                                                                              PathWords *words) {
    clear_frames(frames);
    words->count = 0;
    UnwindStep *step = NULL;
    for (uint64_t key = sp;;) {
        key = hash_mix(key + sp, *host_return_address_slot(sp));
        if (step && (!step->next || step->next->key != key)) step->next = map_get(&steps, key);
        step = step ? step->next : map_get(&steps, key);
        if (!step || (step->saved_bp && *step->saved_bp != step->frame.bp)) return NULL;
        keep_frame(frames, &step->frame);
        words->at[words->count++] = host_return_address_slot(sp);
        if (step->saved_bp) words->at[words->count++] = step->saved_bp;
        if (step->is_last) return step;
        sp = step->frame.cfa;
    }
}

static NOINLINE HostStack capture_slowly(uint64_t sp, StackFrames *frames) {
    Unwound unwound = {.first_sp = sp};
    unwind(&unwound, frames);
    lock_stacks();
    HostStack stack = intern_locked(frames, NULL);
    if (!unwound.crosses_signal) learn_steps(&unwound, stack);
    unlock_stacks();
    return stack;
}

// Python's frames take the place of the interpreter's. They are put into words only the first time.
static HostStack with_python_frames(HostStack stack) {
    uint64_t key = python_stack_key();
    if (!key) return stack;
    key = hash_mix(key, stack);
    lock_stacks();
    const InternedStack *known = map_get(&with_python, key);
    unlock_stacks();
    if (known) return known->number;

    StackFrames inner;
    host_stack_frames(stack, &inner);
    for (size_t i = 0; i < inner.count; i++)
        if (inner.frames[i].file == python_interpreter()) inner.count = i;
    Text python = {0};
    python_stack_append(&python);
    lock_stacks();
    if (python.length) stack = intern_locked(&inner, python.bytes);
    if (with_python.count > MAX_STEPS) map_free(&with_python);
    UNUSED bool is_kept = stack && map_put(&with_python, key, interned.items[stack - 1]);
    unlock_stacks();
    text_free(&python);
    return stack;
}

// With no `frames` to fill, a path that is known will do.
static HostStack capture_from(uint64_t sp, StackFrames *frames) {
    uint64_t unloaded = host_files_unloaded();
    lock_stacks();
    if (unloaded != steps_valid_for) forget_steps();
    steps_valid_for = unloaded;
    HostStack stack = frames ? 0 : paths_find(sp);
    StackFrames unwanted;
    PathWords words;
    const UnwindStep *last = stack ? NULL : follow_steps(sp, frames ?: &unwanted, &words);
    if (last) stack = last->stack;
    if (last && !frames) paths_add(sp, &words, stack);
    unlock_stacks();
    return with_python_frames(stack || last ? stack : capture_slowly(sp, frames ?: &unwanted));
}

// Their frames must outlive the capture, which reads them.
NOINLINE HostStack host_stack_capture_frames(StackFrames *frames) {
    volatile HostStack stack = capture_from(host_cfa_of_frame(__builtin_frame_address(0)), frames);
    return stack;
}

NOINLINE HostStack host_stack_capture(void) {
    volatile HostStack stack = capture_from(host_cfa_of_frame(__builtin_frame_address(0)), NULL);
    return stack;
}

static HostStack lock_and_intern(const StackFrames *frames) {
    lock_stacks();
    HostStack stack = intern_locked(frames, NULL);
    unlock_stacks();
    return stack;
}

HostStack host_stack_interrupted(uint64_t pc) {
    Unwound unwound = {.first_pc = pc};
    StackFrames frames;
    unwind(&unwound, &frames);
    return lock_and_intern(&frames);
}

HostStack host_stack_of_caller(uint64_t return_address) {
    StackFrames frames = {0};
    keep_frame(&frames, &(StackFrame){.file = host_file_at(return_address), .pc = return_address - 1});
    return lock_and_intern(&frames);
}

static const InternedStack *find_interned(HostStack stack) {
    lock_stacks();
    const InternedStack *record = stack && stack <= interned.count ? interned.items[stack - 1] : NULL;
    unlock_stacks();
    return record;
}

const HostFile *host_stack_innermost_file(HostStack stack) {
    const InternedStack *record = find_interned(stack);
    return record && record->count ? record->frames[0].file : NULL;
}

void host_stack_frames(HostStack stack, StackFrames *frames) {
    const InternedStack *record = find_interned(stack);
    frames->count = record ? record->count : 0;
    if (record) memcpy(frames->frames, record->frames, record->count * sizeof *record->frames);
}

// A line for each frame: address, sp, cfa, bp and the path's length, in hexadecimal, and then the path.
// Python's frames come last, as it wrote them.
void host_stack_encode(HostStack stack, Text *text) {
    const InternedStack *record = find_interned(stack);
    for (size_t i = 0; record && i < record->count; i++) {
        const StackFrame *frame = &record->frames[i];
        text_printf(text, "%" PRIx64 " %" PRIx64 " %" PRIx64 " %" PRIx64 " %zx %s\n", frame->pc - frame->file->bias,
                    frame->sp, frame->cfa, frame->bp, strlen(frame->file->path), frame->file->path);
    }
    if (record && record->python) text_printf(text, "\n%s", record->python);
}
