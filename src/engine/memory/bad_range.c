#include "engine/memory/bad_range.h"

#include "engine/memory/region.h"

// No two allocations share a stretch of this size, and no two variables one of the smaller.
enum { GLOBAL_STRETCH = 1 << 20, VARIABLE_STRETCH = 1 << 12 };

// Whether the object stays as it is while the launch runs, whichever warp comes.
static bool is_steady(const Warp *warp, const Op *op, const BadAccess *access) {
    const Object *object = &access->object;
    PtxSpace space = ptx_space(op->info->written);
    switch (object->kind) {
    case OBJECT_NONE:
        return (!space || space == PTX_SPACE_GLOBAL) && !allocation_space_holds(access->address) &&
               access->address - warp_launch(warp)->windows + WINDOW_SIZE > (WINDOW_COUNT + 1) * WINDOW_SIZE;
    case OBJECT_ALLOCATION: {
        const Allocation *around = allocation_at(object->address);
        return allocation_space_holds(access->address) && around == object->allocation && !around->has_pool;
    }
    case OBJECT_LOCAL: return !object->ended && !warp->frame->parent && !warp->allocas;
    default: return !object->ended;
    }
}

static bool is_alike(const Warp *warp, const BadAccess *access, uint64_t address) {
    Object object = object_at(warp, address);
    return object.kind == access->object.kind && object.address == access->object.address &&
           object.ended == access->object.ended && allocation_at(address) == allocation_at(access->address);
}

BadRange bad_range_around(const Warp *warp, const Op *op, const BadAccess *access) {
    const Object *object = &access->object;
    uint64_t address = access->address, end = object->address + object->size;
    uint64_t stretch = object->kind <= OBJECT_ALLOCATION ? GLOBAL_STRETCH : VARIABLE_STRETCH;
    Range bytes = {address - address % stretch, address - address % stretch + stretch};
    if (!bytes.high || !is_steady(warp, op, access)) return (BadRange){0};
    if (!object->kind) {
        if (allocation_adopted_within(bytes.low, stretch)) return (BadRange){0};
    } else if (address >= end) {
        bytes.low = max_u64(bytes.low, end);
    } else if (address < object->address) {
        bytes.high = min_u64(bytes.high, object->address);
    } else if (access->kind == KIND_USE_AFTER_FREE) {
        bytes = (Range){max_u64(bytes.low, object->address), min_u64(bytes.high, end)};
    } else if (access->kind == KIND_MISALIGNED_ACCESS) {
        bytes = (Range){max_u64(bytes.low, object->address), min_u64(bytes.high, end - access->size + 1)};
    } else {
        return (BadRange){0};
    }
    if (!is_alike(warp, access, bytes.low) || !is_alike(warp, access, bytes.high - 1)) return (BadRange){0};
    const Allocation *allocation = allocation_at(address);
    return (BadRange){bytes.low, bytes.high - bytes.low, access->kind == KIND_MISALIGNED_ACCESS ? access->size - 1 : 0,
                      allocation, allocation ? allocation->serial : 0};
}
