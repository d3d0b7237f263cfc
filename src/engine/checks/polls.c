#include "engine/checks/polls.h"

#include "base/map.h"
#include "engine/traits.h"
#include "ir/polling.h"

// Follows a load's value up the calls that have led to it.
static IrPolling polling_in_callers(const Warp *warp, const Op *load) {
    static _Thread_local struct {
        uint64_t key;
        IrPolling polling;
    } recent[64];
    uint64_t key = hash_mix((uintptr_t)load, (uintptr_t)warp_launch(warp)->serial);
    for (const Frame *frame = warp->frame; frame->parent; frame = frame->parent)
        key = hash_mix(key, (uintptr_t)frame->call);
    __auto_type cached = &recent[key % COUNT_OF(recent)];
    if (cached->key == key) return cached->polling;
    bool escapes;
    IrPolling polling = ir_polling_of(&warp->frame->code->ir, load->info->ir, &escapes);
    for (const Frame *frame = warp->frame; escapes && polling != IR_POLLS && frame->parent; frame = frame->parent) {
        IrPolling above = ir_polling_of(&frame->parent->code->ir, frame->call->info->ir, &escapes);
        polling = max_u64(polling, above);
    }
    cached->key = key;
    return cached->polling = polling;
}

// Lanes that each test a word of their own, once, are comparing data.
bool access_is_poll(const Warp *warp, const Op *op, const Access *access) {
    IrPolling polling = opcode_of(op) == IR_LOAD ? traits_of(op).polling : IR_POLLS;
    if (polling == IR_ESCAPES) polling = polling_in_callers(warp, op);
    if (polling != IR_TESTS) return polling == IR_POLLS;
    FOR_EACH_BIT (lane, access->mask)
        if (access_offset(access, lane) != access_offset(access, __builtin_ctz(access->mask))) return false;
    return true;
}
