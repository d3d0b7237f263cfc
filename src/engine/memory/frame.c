#include "engine/memory/frame.h"

#include "base/pages.h"
#include "engine/checks/taint.h"
#include "engine/measure/measures.h"
#include "engine/memory/alloca.h"
#include "engine/state/warp.h"

static void frame_free(Frame *frame) {
    pages_free(frame->registers, frame->code->register_bytes);
    pages_free(frame->locals, (size_t)frame->code->local_bytes * WARP_SIZE);
    if (frame->local_shadow.words) definedness_free(&frame->local_shadow);
    free(frame->taints.lanes);
    free(frame->taints.bits);
    free(frame->taints.taints);
    free(frame->taints.alike);
    free(frame);
}

static Frame *frame_create(Cluster *cluster, const Code *code) {
    const Launch *launch = cluster->launch;
    Frame *frame = calloc(1, sizeof *frame);
    if (!frame) return NULL;
    size_t local_bytes = (size_t)code->local_bytes * WARP_SIZE;
    frame->code = code;
    frame->registers = pages_alloc(code->register_bytes);
    if (local_bytes) frame->locals = pages_alloc(local_bytes);
    bool has_locals =
        !local_bytes ||
        (frame->locals && (!launch->checks_definedness || definedness_init(&frame->local_shadow, local_bytes)));
    if (frame->registers && has_locals && (!code->measures || measures_attach(cluster, frame))) return frame;
    frame_free(frame);
    return NULL;
}

static NOINLINE Frame *first_spare(Cluster *cluster, const Code *code) {
    bool has_chain = true;
    while (has_chain && cluster->spare_frames.count <= code->index)
        has_chain = ARRAY_PUSH(&cluster->spare_frames, NULL);
    Frame *frame = has_chain ? frame_create(cluster, code) : NULL;
    if (!frame) launch_out_of_memory(cluster->launch);
    return frame;
}

static ALWAYS_INLINE Frame *frame_take(Warp *warp, const Code *code) {
    Cluster *cluster = warp->block->cluster;
    Frame *frame = code->index < cluster->spare_frames.count ? cluster->spare_frames.items[code->index] : NULL;
    if (UNLIKELY(!frame) && !(frame = first_spare(cluster, code))) return NULL;
    cluster->spare_frames.items[code->index] = frame->next;
    frame->next = warp->frames;
    return warp->frames = frame;
}

static void taint_unset_registers(Warp *warp, Frame *frame, LaneMask lanes) {
    const Code *code = frame->code;
    for (size_t i = 0; i < code->ir.blocks.items->live_count; i++) {
        if (!code->first_reads[i]) continue;
        const RowInfo *value = &code->rows[code->ir.blocks.items->live[i]];
        Site site = code->first_reads[i]->site;
        if (frame->site) site = frame_site_within(warp->block->cluster, frame, site);
        Taint taint =
            taint_from(warp, __builtin_ctz(lanes), (Origin){ORIGIN_VARIABLE, site, {.name = code->unset_names[i]}});
        if (taint) frame_set_taints(warp, frame, value->place, value->class, lanes, (Undefined){UINT64_MAX, taint});
    }
}

static void describe_call(Warp *warp, Frame *frame, Frame *parent, const Op *call) {
    frame->parent = parent;
    frame->call = call;
    frame->depth = parent->depth + 1;
    frame->local_base = parent->local_base + parent->code->local_span;
    // Hardware sizes the stack to fit, except for recursion, which alone counts against the limit.
    const Frame *earlier = parent;
    while (earlier && earlier->code != frame->code) earlier = earlier->parent;
    frame->stack_bytes = parent->stack_bytes + (earlier ? frame->code->stack_bytes : 0);
    frame->site =
        earlier && earlier->stack_bytes ? earlier->site : frame_site_within(warp->block->cluster, parent, call->site);
}

static NOINLINE void forget_contents(Warp *warp, Frame *frame, LaneMask lanes) {
    const Code *code = frame->code;
    if (frame->local_shadow.words && lanes == ALL_LANES)
        definedness_reset(&frame->local_shadow, 0, frame->local_shadow.size);
    else if (frame->local_shadow.words)
        FOR_EACH_BIT (lane, lanes)
            definedness_reset(&frame->local_shadow, (size_t)lane * code->local_bytes, code->local_bytes);
    if (code->reads_unset && warp_launch(warp)->checks_definedness) taint_unset_registers(warp, frame, lanes);
}

static ALWAYS_INLINE Frame *admit(Warp *warp, Frame *frame, LaneMask lanes) {
    frame->lanes |= lanes;
    if (frame->local_shadow.words || frame->code->reads_unset) forget_contents(warp, frame, lanes);
    return frame;
}

// Nothing calls a kernel, so the fields that describe a call stay zero.
Frame *frame_begin(Warp *warp, const Code *entry) {
    Frame *frame = frame_take(warp, entry);
    return frame ? admit(warp, frame, warp->live) : NULL;
}

Frame *frame_enter(Warp *warp, Frame *parent, const Op *call, const Code *code, LaneMask lanes) {
    // Lanes that make the same call later join the frame, so that they can meet the others in it.
    Frame *frame = parent->lanes != lanes ? warp->frames : NULL;
    while (frame && frame != parent && (frame->parent != parent || frame->call != call || frame->code != code))
        frame = frame->next;
    if (!frame || frame == parent) {
        if (!(frame = frame_take(warp, code))) return NULL;
        describe_call(warp, frame, parent, call);
    }
    return admit(warp, frame, lanes);
}

void frame_leave(Warp *warp, Frame *frame, LaneMask lanes) {
    if (UNLIKELY(frame->code->measures)) measures_leave(warp, frame, lanes);
    if (frame->taints.rows) frame_drop_taints(warp, frame, lanes, NULL);
    if (UNLIKELY(frame->has_allocas))
        FOR_EACH_BIT (lane, lanes) alloca_release(warp, frame, lane, 0);
    frame->lanes &= ~lanes;
    if (frame->lanes) return;
    frame->has_allocas = false;
    Frame **link = &warp->frames;
    while (*link != frame) link = &(*link)->next;
    *link = frame->next;
    Frame **spare = &warp->block->cluster->spare_frames.items[frame->code->index];
    frame->next = *spare;
    *spare = frame;
}

void frames_free(Cluster *cluster) {
    ARRAY_EACH (spare, &cluster->spare_frames) {
        for (Frame *frame = *spare, *next; frame; frame = next) {
            next = frame->next;
            frame_free(frame);
        }
    }
    ARRAY_FREE(&cluster->spare_frames);
}
