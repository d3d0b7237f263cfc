// The general way to access memory: any lanes, any objects, any faults.
#include "engine/memory/transfer.h"

#include "check/arithmetic/fault.h"
#include "check/arithmetic/host_reads.h"
#include "check/sync.h"
#include "check/uninit/defined.h"
#include "engine/checks/faults.h"
#include "engine/checks/polls.h"
#include "engine/memory/bad_range.h"
#include "engine/memory/pool.h"
#include "engine/memory/region.h"
#include "engine/state/hooks.h"
#include "engine/state/warp.h"
#include "engine/traits.h"

#include <string.h>

// The compiler may widen a load past the end of an object, and says which bytes it means to use.
static uint32_t bytes_needed(const Access *access) {
    return access->used_bytes ? min_u64(32 - __builtin_clz(access->used_bytes), access->size) : access->size;
}

// NULL if the current access is not to be judged.
static RaceBlock *transfer_races(const Transfer *transfer) {
    return transfer->is_judged || transfer->access.mask & transfer->quiet ? NULL : transfer->warp->block->races;
}

static bool lane_fits(const Transfer *transfer, unsigned lane) {
    const Access *access = &transfer->access;
    uint32_t needed = bytes_needed(access);
    uint64_t address = transfer->addresses[lane], offset = address - transfer->region.address;
    return offset < transfer->region.size && transfer->region.size - offset >= needed &&
           !(address & (access->size - 1));
}

enum { SAME_OBJECT = 1 << 16 }; // bad addresses in one stretch of this size are nearest to the same one

// The lanes still to be done that are in the range.
static LaneMask lanes_in(const Transfer *transfer, const BadRange *range) {
    LaneMask lanes = 0;
    FOR_EACH_BIT (lane, transfer->rest & ~transfer->quiet)
        lanes |= (LaneMask)bad_range_holds(range, transfer->addresses[lane]) << lane;
    return lanes;
}

// Counts the lanes that go wrong as this op has before.
static NOINLINE void count_repeats(Transfer *transfer) {
    Warp *warp = transfer->warp;
    const KnownRange *known = known_range_of(warp, transfer->op, transfer->access.kind);
    LaneMask lanes = known ? lanes_in(transfer, &known->range) : 0;
    uint64_t lowest = UINT64_MAX, highest = 0;
    FOR_EACH_BIT (lane, lanes) {
        lowest = min_u64(lowest, transfer->addresses[lane] - known->range.low);
        highest = max_u64(highest, transfer->addresses[lane] - known->range.low);
    }
    if (!lanes || !known_range_count(known, warp, lanes, lowest, highest)) return;
    transfer->bad |= lanes;
    transfer->rest &= ~lanes;
}

// `meant` points into the object that the lane has left, if that is known.
static void report_lane(Transfer *transfer, unsigned lane, uint64_t meant) {
    transfer->bad |= 1u << lane;
    transfer->rest &= ~(1u << lane);
    if (transfer->quiet >> lane & 1) return;
    const Access *access = &transfer->access;
    uint64_t address = transfer->addresses[lane];
    // Searching for the nearest allocation is slow, and neighbouring lanes stray together.
    Cluster *cluster = transfer->warp->block->cluster;
    bool is_near_last = cluster->last_bad_access.address / SAME_OBJECT == address / SAME_OBJECT &&
                        cluster->last_bad_access.op == transfer->op;
    Object object = is_near_last && !allocation_at(address) ? cluster->last_bad_access.object
                                                            : object_at(transfer->warp, meant ?: address);
    cluster->last_bad_access.op = transfer->op;
    cluster->last_bad_access.address = address;
    cluster->last_bad_access.object = object;
    BadAccess bad = {bad_access_kind(&object, address, access->size, access->kind),
                     0,
                     access->kind,
                     access->size,
                     access->size,
                     address,
                     .object = object};
    BadRange range = meant ? (BadRange){0} : bad_range_around(transfer->warp, transfer->op, &bad);
    LaneMask lanes = 1u << lane | lanes_in(transfer, &range);
    transfer->bad |= lanes;
    transfer->rest &= ~lanes;
    fault_accesses(transfer->warp, transfer->op, lanes, transfer->addresses, &bad, range);
}

bool transfer_next(Transfer *transfer) {
    Access *access = &transfer->access;
    Region *region = &transfer->region;
    if (UNLIKELY(transfer->warp->block->fault_counters.count)) count_repeats(transfer);
    while (transfer->rest) {
        unsigned first = __builtin_ctz(transfer->rest);
        if (!region_find(transfer->warp, transfer->addresses[first], access->kind != ACCESS_READ, region) ||
            !lane_fits(transfer, first)) {
            if (!space_explains_miss(transfer, first)) report_lane(transfer, first, 0);
            continue;
        }
        uint64_t meant = region->allocation && region->allocation->has_pool ? pool_pointer_left(transfer) : 0;
        if (meant) {
            report_lane(transfer, first, meant);
            continue;
        }
        // Offsets are 32 bits, so a larger object is taken in parts.
        uint64_t part = (transfer->addresses[first] - region->address) >> 31 << 31;
        uint64_t base = region->address + part, last = min_u64(region->size - part - bytes_needed(access), INT32_MAX);
        uint32_t stride = region->lane_stride, misaligning = access->size - 1;
        LaneMask fitting = 0;
        FOR_EACH_BIT (lane, transfer->rest) {
            uint64_t address = transfer->addresses[lane];
            transfer->offsets[lane] = address - base + lane * stride;
            fitting |= (LaneMask)((address - base <= last) & !(address & misaligning)) << lane;
        }
        // Lanes whose addresses are undefined go apart, since where they land tells nothing of races.
        access->mask = fitting & (transfer->quiet >> first & 1 ? transfer->quiet : ~transfer->quiet);
        transfer->rest &= ~access->mask;
        access->allocation = region->allocation;
        access->owner = region->owner ? region->owner->races : NULL;
        access->data = region->data;
        access->origin = region->start + part;
        access->offsets = transfer->offsets;
        access->shape = SHAPE_SCATTERED;
        access->warp = transfer->warp->index;
        access->site = warp_site(transfer->warp, transfer->op);
        if (!space_allows(transfer)) continue;
        if (UNLIKELY(debugger_hooks)) debugger_hooks->transfer(transfer);
        return true;
    }
    return false;
}

LaneMask transfer_check_alignment(Warp *warp, const Op *op, const uint64_t *addresses, LaneMask lanes, unsigned size,
                                  AccessKind kind) {
    LaneMask misaligned = 0;
    FOR_EACH_BIT (lane, lanes) {
        if (!(addresses[lane] % size)) continue;
        // An address that is in no object is left for the access to report.
        Object object = object_at(warp, addresses[lane]);
        if (object.ended || addresses[lane] - object.address >= object.size) continue;
        misaligned |= 1u << lane;
        fault_access(warp, op, lane,
                     &(BadAccess){KIND_MISALIGNED_ACCESS, 0, kind, size, size, addresses[lane], .object = object});
    }
    return misaligned;
}

Taint transfer_get_undefined(Transfer *transfer, unsigned lane, uint8_t *undefined) {
    const Access *access = &transfer->access;
    const Definedness *shadow = transfer->region.shadow;
    uint64_t offset = access_offset(access, lane);
    if (!shadow || shadow->whole || definedness_test(shadow, offset, access->size)) return 0;
    if (!warp_launch(transfer->warp)->checks_definedness) return 0;
    size_t size = min_u64(access->size, shadow->size - offset), first = 0;
    memset(undefined, 0, access->size);
    Taint taint = definedness_get(shadow, offset, size, undefined);
    if (taint) return taint;
    while (first < size && !undefined[first]) first++;
    if (first == size) return 0;
    const Region *region = &transfer->region;
    uint64_t address = region->address + offset - region->start - (uint64_t)lane * region->lane_stride;
    Object object = object_at(transfer->warp, address);
    return taint_from(transfer->warp, lane,
                      (Origin){ORIGIN_MEMORY, access->site, object, address + first - object.address});
}

// Lanes that store one bad value in global memory.
static void put_faults(Transfer *transfer, LaneMask lanes, const uint8_t *undefined, size_t stride, Taint taint) {
    const Access *access = &transfer->access;
    Definedness *shadow = defined_make_shadow(access->allocation);
    taint = fault_stored(taint, access->site, access->allocation);
    if (!shadow) return;
    FOR_EACH_BIT (lane, lanes)
        definedness_put(shadow, access_offset(access, lane), access->size, undefined + lane * stride, taint);
    host_reads_expect(access->allocation);
}

void transfer_put_undefined(Transfer *transfer, unsigned lane, const uint8_t *undefined, Taint taint) {
    const Access *access = &transfer->access;
    Definedness *shadow = transfer->region.shadow;
    uint64_t offset = access_offset(access, lane);
    if (taint & TAINT_COMPUTED && !taint_is_fault(taint) && access->allocation &&
        allocation_on_host(access->allocation)) {
        // The host reads such memory without a call, so this is the last moment at which we see the value.
        origin_report(taint, &(Use){USE_HOST_MEMORY, access->site, .count = 1});
        taint = 0;
    }
    if (taint_is_fault(taint) && access->allocation) {
        put_faults(transfer, 1u << lane, undefined, 0, taint);
        return;
    }
    if (shadow && taint && !taint_is_excused(taint))
        definedness_put(shadow, offset, access->size, undefined, taint);
    else if (shadow && !shadow->whole)
        definedness_set(shadow, offset, access->size);
}

void access_observe(Warp *warp, const Op *op, const Access *access, bool is_contended) {
    if (!is_contended) return;
    if (warp->block->races) race_observe(warp->block->races, access);
    if (warp->block->races && access->order == ORDER_VOLATILE && access_is_poll(warp, op, access))
        race_note_poll(warp->block->races, access);
    uint64_t offset = access_offset(access, __builtin_ctz(access->mask)), value = 0;
    memcpy(&value, access->data + offset, min_u64(access->size, sizeof value));
    warp_poll(warp, op, value, access->allocation, offset);
}

static ALWAYS_INLINE void copy_lanes(const Access *access, uint8_t *bytes, size_t size) {
    FOR_EACH_BIT (lane, access->mask) memcpy(bytes + lane * size, access->data + access_offset(access, lane), size);
}

// Each lane's bytes come in one load, so that they cannot be torn.
static void fetch(const Access *access, uint8_t *bytes) {
    switch (access->size) {
    case 4: copy_lanes(access, bytes, 4); break;
    case 8: copy_lanes(access, bytes, 8); break;
    case 16: copy_lanes(access, bytes, 16); break;
    default: copy_lanes(access, bytes, access->size);
    }
}

void transfer_read_all(Transfer *transfer, Payload *payload) {
    const Access *access = &transfer->access;
    size_t size = access->size;
    payload->tainted = 0;
    while (transfer_next(transfer)) {
        RaceBlock *races = transfer_races(transfer);
        if (races && region_reads_matter(&transfer->region, transfer->warp->block)) race_access(races, access);
        // A writer marks bytes defined before it stores them, so the bytes are read first.
        fetch(access, payload->bytes);
        __atomic_thread_fence(__ATOMIC_ACQUIRE);
        FOR_EACH_BIT (lane, region_open_shadow(&transfer->region) ? access->mask : 0) {
            payload->taints[lane] = transfer_get_undefined(transfer, lane, payload->undefined + lane * size);
            payload->tainted |= (LaneMask)(payload->taints[lane] != 0) << lane;
        }
        if (access->order != ORDER_WEAK)
            access_observe(transfer->warp, transfer->op, access, region_is_contended(&transfer->region));
    }
    FOR_EACH_BIT (lane, transfer->bad) {
        memset(payload->bytes + lane * size, 0, size);
        memset(payload->undefined + lane * size, UINT8_MAX, size);
        payload->taints[lane] = TAINT_EXCUSED;
    }
    payload->tainted |= transfer->bad;
}

static bool changes_memory(const Access *access) {
    FOR_EACH_BIT (lane, access->mask)
        if (memcmp(access->data + access_offset(access, lane), access->values + (size_t)lane * access->size,
                   access->size) != 0)
            return true;
    return false;
}

void transfer_write(Transfer *transfer, const Payload *payload) {
    Access *access = &transfer->access;
    Block *block = transfer->warp->block;
    bool is_contended = region_is_contended(&transfer->region);
    access->values = payload->bytes;
    const Definedness *shadow = transfer->region.shadow;
    access->overwrites = is_contended && block->races && opcode_of(transfer->op) == IR_STORE;
    FOR_EACH_BIT (lane, access->overwrites && shadow && !shadow->whole ? access->mask : 0)
        access->overwrites &= definedness_test(shadow, access_offset(access, lane), access->size);
    LaneMask tainted = access->allocation ? payload->tainted & access->mask : 0, alike = 0;
    Taint first = tainted ? payload->taints[__builtin_ctz(tainted)] : 0;
    FOR_EACH_BIT (lane, taint_is_fault(first) ? tainted : 0)
        alike |= (LaneMask)(payload->taints[lane] == first) << lane;
    if (alike) put_faults(transfer, alike, payload->undefined, access->size, first);
    FOR_EACH_BIT (lane, access->mask & ~alike)
        transfer_put_undefined(transfer, lane, payload->undefined + (size_t)lane * access->size,
                               payload->tainted >> lane & 1 ? payload->taints[lane] : 0);
    __atomic_thread_fence(__ATOMIC_RELEASE);
    if (is_contended && block->cluster->watching && changes_memory(access)) block->cluster->watching = false;
    if (access->order != ORDER_WEAK) warp_signal(transfer->warp, access);
    if (is_contended && transfer_races(transfer))
        race_write(block->races, access);
    else
        access_store(access, access->mask);
}

void transfer_write_all(Transfer *transfer, const Payload *payload) {
    while (transfer_next(transfer)) transfer_write(transfer, payload);
}

void transfer_load(Warp *warp, const Op *op, const uint64_t *addresses, LaneMask mask, unsigned size,
                   Payload *payload) {
    transfer_read_all(&(Transfer){warp, op, addresses, mask, .access = {.size = size, .kind = ACCESS_READ}}, payload);
}

void transfer_store(Warp *warp, const Op *op, const uint64_t *addresses, LaneMask mask, unsigned size,
                    const Payload *payload) {
    transfer_write_all(&(Transfer){warp, op, addresses, mask, .access = {.size = size, .kind = ACCESS_WRITE}}, payload);
}
