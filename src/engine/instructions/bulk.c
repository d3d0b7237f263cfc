#include "engine/instructions/bulk.h"

#include "engine/state/hooks.h"
#include "engine/state/warp.h"

#include <string.h>

bool bulk_locate(const BulkCopy *copy, uint64_t address, unsigned size, AccessKind kind, Region *region) {
    uint64_t addresses[WARP_SIZE];
    addresses[copy->lane] = address;
    Transfer transfer = {copy->warp, copy->op, addresses, 1u << copy->lane, .access = {.size = size, .kind = kind}};
    if (!transfer_next(&transfer)) return false;
    *region = transfer.region;
    region->start += (uint64_t)copy->lane * region->lane_stride;
    region->address += address - transfer.addresses[copy->lane]; // it may have been mended
    return true;
}

static Access access_to(const BulkCopy *copy, const Region *region, AccessKind kind) {
    return (Access){region->allocation,
                    region->owner ? region->owner->races : NULL,
                    region->data,
                    .mask = 1u << copy->lane,
                    .site = warp_site(copy->warp, copy->op),
                    .warp = copy->warp->index,
                    .size = UNIT_BYTES,
                    .kind = kind,
                    .order = kind == ACCESS_ATOMIC ? ORDER_RELAXED : ORDER_WEAK,
                    .scope = SCOPE_DEVICE,
                    .proxy = PROXY_ASYNC,
                    .shape = SHAPE_BOX};
}

static Completion completion_of(const BulkCopy *copy) {
    if (!copy->has_barrier) return (Completion){COMPLETION_BULK_GROUP};
    return (Completion){COMPLETION_BARRIER, copy->barrier.owner->races, mbarrier_number(copy->barrier)};
}

void bulk_judge_box(const BulkCopy *copy, const Region *region, uint64_t address, const Box *box, AccessKind kind,
                    const uint8_t *values) {
    const Block *block = copy->warp->block;
    if (!block->races || !region_reads_matter(region, block)) return;
    // An address of the wrong state space has been reported, and its access has no such end.
    if (region->allocation && copy->has_barrier != (kind == ACCESS_READ)) return;
    Access access = access_to(copy, region, kind);
    Completion completion = completion_of(copy);
    access.origin = region_offset(region, address);
    access.box = box;
    access.values = values;
    access.completion = &completion;
    race_access(block->races, &access);
}

void bulk_judge_units(const BulkCopy *copy, const Region *region, const UnitSet *units, AccessKind kind) {
    if (!copy->warp->block->races) return;
    Access access = access_to(copy, region, kind);
    Completion completion = completion_of(copy);
    access.completion = &completion;
    race_async_units(copy->warp->block->races, &access, units);
}

// Definedness and the debugger take aligned pieces whose size is a power of two.
static unsigned piece_size(uint64_t address, uint64_t rest) {
    unsigned size = UNIT_BYTES;
    while (size > rest || address % size) size /= 2;
    return size;
}

void bulk_announce(const BulkCopy *copy, uint64_t address, uint64_t size, AccessKind kind) {
    Region region;
    for (uint64_t at = address, step; UNLIKELY(debugger_hooks) && at < address + size; at += step)
        bulk_locate(copy, at, step = piece_size(at, address + size - at), kind, &region);
}

static Transfer piece_of(const BulkCopy *copy, const Region *region, uint64_t address, unsigned size) {
    Transfer piece = {copy->warp, copy->op, .access = access_to(copy, region, bulk_write_kind(copy)),
                      .region = *region};
    piece.region.lane_stride = 0;
    piece.access.origin = region_offset(region, address);
    piece.access.size = size;
    piece.access.shape = SHAPE_UNIFORM;
    return piece;
}

Taint bulk_get_undefined(const BulkCopy *copy, const Region *region, uint64_t address, unsigned size,
                         uint8_t *undefined) {
    Taint first = 0;
    memset(undefined, 0, size);
    for (unsigned done = 0, step; done < size; done += step) {
        Transfer piece = piece_of(copy, region, address + done, step = piece_size(address + done, size - done));
        Taint taint = transfer_get_undefined(&piece, copy->lane, undefined + done);
        if (!first) first = taint;
    }
    return first;
}

void bulk_write(const BulkCopy *copy, const Region *region, uint64_t address, const uint8_t *bytes, uint64_t size,
                const uint8_t *undefined, Taint taint) {
    Definedness *shadow = region_open_shadow(region);
    copy->warp->block->cluster->watching = false;
    if (!taint && !copy->reduction.operation && shadow)
        definedness_set_range(shadow, region_offset(region, address), size);
    for (uint64_t done = 0, step; (taint || copy->reduction.operation) && done < size; done += step) {
        Transfer piece = piece_of(copy, region, address + done, step = piece_size(address + done, size - done));
        if (copy->reduction.operation)
            atomic_reduce(&piece, copy->reduction, bytes + done, taint ? undefined + done : NULL, taint);
        else
            transfer_put_undefined(&piece, copy->lane, undefined + done, taint);
    }
    __atomic_thread_fence(__ATOMIC_RELEASE);
    if (!copy->reduction.operation) memmove(region_bytes(region, address), bytes, size);
}

void bulk_complete(const BulkCopy *copy, uint64_t bytes) {
    if (copy->has_barrier) mbarrier_adjust(copy->barrier, 0, -(int32_t)min_u64(bytes, INT32_MAX));
}
