// Copies, fills, allocations and frees. Their bytes are known exactly, so they need no sample.
#include "check/arithmetic/fault.h"
#include "check/race.h"
#include "gpu/interpose/sample/budget.h"
#include "gpu/interpose/sample/fresh.h"
#include "gpu/interpose/sample/given.h"
#include "gpu/interpose/sample/nans.h"
#include "gpu/interpose/sample/order.h"
#include "gpu/interpose/sample/poison.h"

// One end of a copy.
typedef struct CopyEnd {
    uint64_t address;
    Box box;
    Range bounds;
    bool is_pageable, is_on_host;
} CopyEnd;

static CopyEnd end_of(const Copy *copy, const CopySide *side) {
    const Allocation *allocation = side->allocation;
    uint64_t pitch = copy->dimensions > 1 && side->pitch ? side->pitch : copy->width;
    uint64_t rows = copy->dimensions > 2 && side->slice_rows ? side->slice_rows : copy->height;
    CopyEnd end = {side->offset + (allocation ? allocation->address : 0), {1, copy->width}, .is_pageable = !allocation};
    box_repeat(&end.box, copy->height, pitch);
    box_repeat(&end.box, copy->depth, pitch * rows);
    end.bounds = (Range){end.address, end.address + box_reach(&end.box)};
    end.is_on_host = !allocation || allocation_on_host(allocation);
    return end;
}

static Mirror *mirror_holding(const CopyEnd *end, bool creates) {
    Mirror *mirror = mirror_at(end->address, creates && !end->is_pageable);
    return mirror && end->bounds.high <= mirror->range.high ? mirror : NULL;
}

static Range offsets_in(const Mirror *mirror, const CopyEnd *end) {
    return (Range){end->bounds.low - mirror->range.low, end->bounds.high - mirror->range.low};
}

static bool is_fill(const Copy *copy) { return !copy->from.address && !copy->from.allocation; }

// If in doubt it does, since that only adds order.
static bool host_waits(const Copy *copy, const CopyEnd *to, const CopyEnd *from, bool is_blocking) {
    if (is_fill(copy)) return is_blocking && to->is_on_host;
    return is_blocking ? to->is_on_host || from->is_on_host : to->is_pageable || (to->is_on_host && from->is_on_host);
}

static bool stop_at_any(UNUSED void *context, UNUSED uint64_t offset, UNUSED uint64_t size) { return false; }

// Reports the tainted words of a result, if the card still has them.
static void judge_fetch(Mirror *mirror, const CopyEnd *from, bool is_drained) {
    enum { MAX_READS = 16 };
    Range bytes = offsets_in(mirror, from);
    Use use = {USE_FETCH, .call = call_name(), .stack = call_stack(), .fetched = &mirror->allocation, .count = 1};
    Taint reported = 0;
    unsigned reads = 0;
    for (const TaintedWord *word = taints_from(&mirror->taints, bytes.low),
                           *end = taints_from(&mirror->taints, bytes.high);
         is_drained && word != end && reads < MAX_READS; word++) {
        uint32_t value;
        bool is_copied =
            !box_each_range(&from->box, bytes.low, (Range){word->offset, word->offset + WORD_BYTES}, stop_at_any, NULL);
        if (!(word->taint & TAINT_COMPUTED) || word->taint == reported || !is_copied) continue;
        reads++;
        if (!mirror_read(&mirror->allocation, word->offset, &value, sizeof value) || !taint_stands(word, value))
            continue;
        origin_report(reported = word->taint, &use);
        nans_note_explained(reported);
    }
    taints_drop(&mirror->taints, bytes);
}

static bool has_taints(const CopyEnd *from) {
    const Mirror *mirror = mirror_holding(from, false);
    return mirror && taints_from(&mirror->taints, offsets_in(mirror, from).low) !=
                         taints_from(&mirror->taints, offsets_in(mirror, from).high);
}

static void touch(Mirror *mirror, const CopyEnd *end, const Work *work, AccessKind kind) {
    if (mirror)
        race_stream_access(access_of_box(work, kind, &mirror->allocation, offsets_in(mirror, end).low, &end->box));
}

// The copy that the thread's present call makes.
static _Thread_local struct {
    CUstream stream; // NULL if there is none
    uint64_t to, from, width;
    bool is_flat, waits, uploads, fetches;
} present;

void sample_before_copy(const Copy *copy, const CUstream *given) {
    CUstream stream = meant_stream(given ? *given : NULL);
    if (!sampling_is_on() || !copy->width || !copy->height || !copy->depth || is_captured(stream)) return;
    CopyEnd to = end_of(copy, &copy->to), from = end_of(copy, &copy->from);
    bool waits = host_waits(copy, &to, &from, !given), crosses = !is_fill(copy) && to.is_on_host != from.is_on_host;
    present = (__typeof__(present)){stream,
                                    to.address,
                                    from.address,
                                    copy->width,
                                    copy->height * copy->depth == 1,
                                    waits,
                                    crosses && from.is_on_host,
                                    crosses && to.is_on_host};
    pthread_mutex_lock(&mirror_lock);
    bool fetches_taints = to.is_on_host && !is_fill(copy) && has_taints(&from), is_drained = false;
    if (fetches_taints && !is_any_capture_open()) {
        pthread_mutex_unlock(&mirror_lock);
        is_drained = budget_drain(ACCOUNT_SAMPLES, stream, budget_longest_drain(ACCOUNT_SAMPLES));
        pthread_mutex_lock(&mirror_lock);
    }
    bool lasts = !waits && check_enabled(CHECK_RACE);
    Mirror *target = mirror_holding(&to, lasts), *source = is_fill(copy) ? NULL : mirror_holding(&from, lasts);
    if (!target && !to.is_pageable) order_note_unseen_write();
    OpenWork open = {{.call = call_name(), .stack = target || source ? call_stack() : 0}};
    order_open(&open, stream, WORK_OTHER);
    touch(source, &from, &open.work, ACCESS_READ);
    touch(target, &to, &open.work, ACCESS_WRITE);
    order_close(&open);
    if (target && lasts && present.is_flat) given_note_write(target, to.bounds, open.work.serial);
    if (source && fetches_taints) judge_fetch(source, &from, is_drained);
    if (target && source && !to.is_on_host && present.is_flat)
        taints_carry(&target->taints, offsets_in(target, &to).low, &source->taints, offsets_in(source, &from));
    else if (target)
        taints_drop(&target->taints, offsets_in(target, &to));
    fresh_blocks_drop(to.bounds);
    pthread_mutex_unlock(&mirror_lock);
}

static void end_copy(void) {
    order_note_followed();
    if (present.waits) order_host_sees(present.stream);
    if (!check_enabled(CHECK_ARITHMETIC) || !(present.uploads || present.fetches)) return;
    pthread_mutex_lock(&mirror_lock);
    // Of a box, only the first row is looked at.
    if (present.fetches)
        nans_note_fetch(present.to, present.from, present.width, present.waits);
    else
        nans_note_upload(present.from, present.is_flat ? present.width : UINT64_MAX);
    pthread_mutex_unlock(&mirror_lock);
}

static void forget(Range range, bool is_poisoned) {
    pthread_mutex_lock(&mirror_lock);
    fresh_blocks_drop(range);
    if (is_poisoned) fresh_blocks_add(range);
    pthread_mutex_unlock(&mirror_lock);
}

void sample_after_call(const ApiEntry *entry, CUresult result) {
    if (!sampling_is_on()) return;
    if (present.stream && !result) end_copy();
    present.stream = NULL;
    if (order_after_call(entry, result)) forget((Range){0, UINT64_MAX}, false);
    if (result || !(entry->traits & CALL_WAITS) || !nans_have_fetches()) return;
    pthread_mutex_lock(&mirror_lock);
    nans_judge_fetches();
    pthread_mutex_unlock(&mirror_lock);
}

void sample_note_allocation(uint64_t address, uint64_t size, CUstream stream) {
    if (!sampling_is_on()) return;
    if (stream) {
        OpenWork open = {{.call = call_name()}};
        order_open(&open, stream, WORK_OTHER);
        order_close(&open);
        poison_in_stream(address, size, stream);
    }
    forget((Range){address, address + size}, !stream && poison_now(address, size));
}

void sample_note_block(const Allocation *block, CUstream (*find_stream)(void)) {
    bool is_poisoned = sampling_is_on() && find_stream && poison_block(block, find_stream);
    if (is_poisoned || fresh_blocks_exist()) forget((Range){block->address, block->address + block->size}, is_poisoned);
}

void sample_note_free(uint64_t address, CUstream stream) {
    if (!sampling_is_on()) return;
    pthread_mutex_lock(&mirror_lock);
    const Allocation *freed = allocation_holding(address);
    Mirror *mirror = mirror_at(address, false);
    if (stream) {
        OpenWork open = {{.call = call_name(), .stack = mirror ? call_stack() : 0}};
        order_open(&open, stream, WORK_OTHER);
        if (mirror) race_work_free(&open.work, &mirror->allocation);
        order_close(&open);
    }
    if (freed) mirrors_drop_within((Range){freed->address, freed->address + freed->size});
    if (freed) fresh_blocks_drop((Range){freed->address, freed->address + freed->size});
    pthread_mutex_unlock(&mirror_lock);
}
