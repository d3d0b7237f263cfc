// What bulk copies and tensor copies have in common: they move ranges of two objects, and tell an mbarrier.
//
// The bytes move at once. What is asynchronous is only the judgement: each access names what will complete it, and the
// race check holds it to last until then.
#pragma once

#include "check/async.h"
#include "engine/instructions/atomic.h"
#include "engine/instructions/mbarrier.h"

// One lane's operation.
typedef struct BulkCopy {
    Warp *warp;
    const Op *op;
    unsigned lane;
    Reduction reduction; // with no operation, it overwrites
    bool has_barrier;
    Mbarrier barrier;
} BulkCopy;

// Finds the object that holds `size` bytes at an address, which must be a multiple of `size`; else reports it.
bool bulk_locate(const BulkCopy *copy, uint64_t address, unsigned size, AccessKind kind, Region *region);

static inline uint64_t region_offset(const Region *region, uint64_t address) {
    return region->start + (address - region->address);
}

static inline uint8_t *region_bytes(const Region *region, uint64_t address) {
    return region->data + region_offset(region, address);
}

static inline bool region_is_defined(const Region *region, uint64_t address, uint64_t size) {
    const Definedness *shadow = region_open_shadow(region);
    return !shadow || definedness_test_range(shadow, region_offset(region, address), size);
}

static inline AccessKind bulk_write_kind(const BulkCopy *copy) {
    return copy->reduction.operation ? ACCESS_ATOMIC : ACCESS_WRITE;
}

// Gives the race check a box of a region, or units of shared memory. `values` are those of a write, or NULL.
void bulk_judge_box(const BulkCopy *copy, const Region *region, uint64_t address, const Box *box, AccessKind kind,
                    const uint8_t *values);
void bulk_judge_units(const BulkCopy *copy, const Region *region, const UnitSet *units, AccessKind kind);

// Shows the debugger, if there is one, a range that is about to be touched.
void bulk_announce(const BulkCopy *copy, uint64_t address, uint64_t size, AccessKind kind);

// Gives the taint of up to 16 bytes, and each one's undefined bits; with none, those are zero.
Taint bulk_get_undefined(const BulkCopy *copy, const Region *region, uint64_t address, unsigned size,
                         uint8_t *undefined);
// Writes, or reduces into, a range. `undefined` is looked at only with a taint.
void bulk_write(const BulkCopy *copy, const Region *region, uint64_t address, const uint8_t *bytes, uint64_t size,
                const uint8_t *undefined, Taint taint);

// Tells the barrier, if there is one, that so many bytes have come.
void bulk_complete(const BulkCopy *copy, uint64_t bytes);
