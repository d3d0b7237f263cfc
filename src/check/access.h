// The one event that the checks judge: an agent touches some bytes of one object. Bounds and alignment are already
// checked.
#pragma once

#include "check/box.h"
#include "model/allocation.h"

typedef enum __attribute__((packed)) AccessKind { ACCESS_READ, ACCESS_WRITE, ACCESS_ATOMIC } AccessKind;

typedef enum __attribute__((packed)) Order {
    ORDER_WEAK,
    ORDER_VOLATILE, // relaxed, at system scope
    ORDER_RELAXED,
    ORDER_ACQUIRE,
    ORDER_RELEASE,
    ORDER_ACQ_REL, // .sc too
} Order;

typedef enum __attribute__((packed)) Scope { SCOPE_BLOCK, SCOPE_CLUSTER, SCOPE_DEVICE, SCOPE_SYSTEM } Scope;

// The path by which an access reaches memory, as in PTX's memory model.
typedef enum __attribute__((packed)) Proxy { PROXY_GENERIC, PROXY_ASYNC } Proxy;

enum { HALF_WARP = WARP_SIZE / 2, LOW_HALF = ALL_LANES >> HALF_WARP };

// Where the bytes are, from `origin`. Whoever makes the event finds this out, once.
typedef enum __attribute__((packed)) AccessShape {
    SHAPE_SCATTERED,   // lane n is at offsets[n], which is read only for lanes of the mask
    SHAPE_UNIFORM,     // every lane is at 0
    SHAPE_CONSECUTIVE, // lane n is at n * size; `origin` has wrapped if the first lanes are masked off
    // A block that is 16 threads wide gives each half of a warp a row of its own. Even masked lanes are in bounds.
    SHAPE_TWO_RUNS,   // half h is consecutive from halves[h]
    SHAPE_TWO_POINTS, // all of half h is at halves[h]
    SHAPE_BOX,        // `box` says; in a kernel, the mask has one lane
} AccessShape;

// What ends an asynchronous operation. All but the last are queues.
typedef enum CompletionKind {
    COMPLETION_GROUP,      // a thread's commit groups of cp.async
    COMPLETION_BULK_GROUP, // and of bulk copies
    COMPLETION_WARPGROUP,  // a warpgroup's of wgmma
    COMPLETION_COMMIT,     // a thread's tcgen05 operations, which tcgen05.commit passes to a barrier
    COMPLETION_BARRIER,
} CompletionKind;

typedef struct Completion {
    CompletionKind kind;
    struct RaceBlock *owner; // and the barrier there, whose present phase it ends with
    uint32_t barrier;
} Completion;

// The same lanes read again, further on, by another instruction.
typedef struct AccessRepeat {
    uint32_t distance; // from `origin`
    Site site;
} AccessRepeat;

typedef struct Access {
    // The state space: global memory has an allocation, and shared memory has none.
    Allocation *allocation;
    struct RaceBlock *owner; // whose shared memory it is: the accessing block's, or another's in its cluster
    uint8_t *data;           // the start of the allocation, or of the owner's packed shared memory
    uint64_t origin;         // in `data`
    union {
        const uint32_t *offsets;
        uint32_t halves[2];
        const Box *box;
    };
    union {
        const uint8_t *values;       // of a kernel's write: lane n's at n * size, or a box's runs one after another
        const AccessRepeat *repeats; // of a weak read
        const struct Work *work;     // of an access from outside a kernel
    };
    // The agent: the lanes of `mask` in a warp; an asynchronous operation that they issue; `work` on a stream; or with
    // none of these, the host.
    const Completion *completion;
    LaneMask mask;
    uint32_t used_bytes; // bit n is set if byte n of each lane's access matters; 0 when all do
    union {
        Site site;
        HostStack stack; // of the host
    };
    uint8_t warp; // in its block
    uint8_t size; // for each lane, or in a kernel's box for each unit: 1, 2, 4, 8, 16 or 32, and aligned to that
    uint8_t repeat_count; // less than WARP_SIZE
    AccessKind kind;
    Order order;
    Scope scope;
    Proxy proxy;
    AccessShape shape;
    bool compares;   // it is a compare-and-swap, or a store that was found to change nothing
    bool overwrites; // it is a thread's own store, all that it covers has been written, and a lane may change nothing
} Access;
_Static_assert(sizeof(Access) <= 80, "gcc would clear a larger one with a slow string instruction");

// An access from outside any kernel, by `work`, or with NULL by the host.
static inline Access access_of_box(const struct Work *work, AccessKind kind, Allocation *allocation, uint64_t origin,
                                   const Box *box) {
    return (Access){allocation, .origin = origin, .box = box, .work = work, .kind = kind, .shape = SHAPE_BOX};
}

static inline Access access_by_host(HostStack stack, bool writes, Allocation *allocation, uint64_t origin,
                                    const Box *box) {
    Access access = access_of_box(NULL, writes ? ACCESS_WRITE : ACCESS_READ, allocation, origin, box);
    access.stack = stack;
    return access;
}

static ALWAYS_INLINE uint64_t access_offset(const Access *access, unsigned lane) {
    if (access->shape == SHAPE_SCATTERED) return access->origin + access->offsets[lane];
    if (access->shape == SHAPE_CONSECUTIVE) return access->origin + (uint64_t)lane * access->size;
    if (access->shape == SHAPE_UNIFORM || access->shape == SHAPE_BOX) return access->origin;
    return access->origin + access->halves[lane / HALF_WARP] +
           (access->shape == SHAPE_TWO_RUNS ? lane % HALF_WARP * access->size : 0);
}

// From its first byte to the end of its last, or a little more.
Range access_scattered_bounds(const Access *access);
static ALWAYS_INLINE Range access_bounds(const Access *access) {
    uint64_t origin = access->origin, size = access->size;
    switch (access->shape) {
    case SHAPE_CONSECUTIVE:
        return (Range){origin + __builtin_ctz(access->mask) * size,
                       origin + (WARP_SIZE - __builtin_clz(access->mask)) * size};
    case SHAPE_UNIFORM: return (Range){origin, origin + size};
    case SHAPE_SCATTERED: return access_scattered_bounds(access);
    case SHAPE_BOX: return (Range){origin, origin + box_reach_bytes(access->box)};
    default:
        return (Range){origin + min_u64(access->halves[0], access->halves[1]),
                       origin + max_u64(access->halves[0], access->halves[1]) +
                           (access->shape == SHAPE_TWO_RUNS ? HALF_WARP * size : size)};
    }
}

// Whether a lane's write leaves these bytes, which are among its own, as they are. A box must be a plain range.
bool access_writes_same(const Access *access, unsigned lane, uint64_t offset, unsigned size);

// The lanes of a write whose values are there already.
LaneMask access_silent_lanes(const Access *access);

// Stores the values of some lanes of a write, the lowest lane first.
void access_store(const Access *access, LaneMask lanes);
