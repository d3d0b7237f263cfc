// What rewritten kernels and the host agree on. The numbers are macros because the helper's PTX is made from them.
//
// A kernel knows nothing about allocations but what it has cached. For anything else a thread takes a mailbox in the
// host's memory, asks, and waits. So the host alone judges what is a bug, and a stale or lost cache entry can only
// cost time or hide a bug, never invent one.
#pragma once

#include "base/ranges.h"

// What kernels may use. An empty range, as a reply, means that the access is to be dropped.
typedef Range Bounds;

// ---- In device memory, one for each context

#define ARGUMENT_BITS 13
#define ADDRESS_BITS 17
#define MAILBOX_COUNT 64
#define MUTED_COUNT 256

// Bounds are cached by a kernel argument's value, and by an address at each of three granules.
#define SLOT_HASH 0x9e3779b1
#define SLOT_FOLD 40503
#define COARSEST_GRANULE 24
#define GRANULE_STEP 9
#define FINEST_GRANULE 6

typedef struct DeviceState {
    uint64_t stack_top, stack_allowed; // the highest frame that a kernel has had; how far below it one may lie
    uint64_t host_state;               // the device's address for it
    uint32_t locks[MAILBOX_COUNT];     // each counts up, and is odd while its mailbox is taken
    _Alignas(512) Bounds by_argument[1 << ARGUMENT_BITS];
    Bounds by_address[1 << ADDRESS_BITS];
    // An instruction that has been reported enough drops what is not cached, without asking. Its place stands here,
    // inverted, at its index modulo the count.
    uint64_t muted[MUTED_COUNT];
} DeviceState;

#define STATE_HOST 16
#define STATE_LOCKS 24
#define STATE_BY_ARGUMENT 512
#define STATE_BY_ADDRESS 131584
#define STATE_MUTED 2228736

// Each rewritten unit has this as a .const variable, named with the unit's place in its module. Until it is written,
// the unit checks only its own variables, and silently: it has no state, and a stride of 0 leads to empty bounds.
#define UNIT_LINK_NAME "__warpcheck_unit"
typedef struct UnitLink {
    uint64_t device_state, unit, by_argument, stride;
} UnitLink;

static inline UnitLink unit_link(uint64_t device_state, uint32_t unit) {
    // Kernels add a slot's offset in 32 bits. If that could carry, they all look in the first slot, and mostly miss.
    bool may_carry = (device_state + STATE_BY_ARGUMENT) >> 32 != (device_state + STATE_BY_ADDRESS) >> 32;
    return (UnitLink){device_state, unit, device_state + STATE_BY_ARGUMENT, may_carry ? 0 : sizeof(Bounds)};
}

// A tensor map goes by a hash of its words, without a bit of the second that CUTLASS and Triton clear after encoding.
// The mark makes a key larger than any address, so that a slot that starts with one holds empty bounds.
#define MAP_HASH 0x9e3779b97f4a7c15
#define MAP_PATCHED_BIT 0x200000
#define MAP_KEY_MARK 0x4000000000000000

// ---- In the host's memory, one for each context

// The bits of a request's `flags`. The lowest byte is the access's size, the next its alignment less one.
#define REQUEST_FLAG_GENERIC 0x10000   // the address may lie in any state space
#define REQUEST_FLAG_EXACT 0x20000     // it is `root` plus indices, none of which can hold a pointer
#define REQUEST_FLAG_VARIABLE 0x40000  // `root` and `limit` are a variable's address and size
#define REQUEST_FLAG_WINDOW 0x80000    // it is not in global memory
#define REQUEST_FLAG_INACTIVE 0x100000 // the lane only keeps the others company, and is given empty bounds
#define REQUEST_FLAG_SECOND 0x200000   // it is the instruction's second access
#define REQUEST_FLAG_FATAL 0x400000    // the kernel traps if the access is bad
#define REQUEST_KIND_SHIFT 24

#define REQUEST_KIND_ACCESS 0
#define REQUEST_KIND_MALLOC 1 // gave `address` for `limit` bytes
#define REQUEST_KIND_FREE 2   // of `address`; the reply is the block, or empty if it is not to be freed
#define REQUEST_KIND_ASSERT 3
#define REQUEST_KIND_TRAP 4
#define REQUEST_KIND_STACK 5 // is about to overflow

// A tensor copy first asks about the map whose key is `address`. The reply's `low` is that key, and its `high` the
// bytes that a box takes in shared memory, with MAP_MAY_STRAY unless all the tensor is good memory. The other two
// requests have the key's lower half in the upper half of `address`, and are given empty bounds if the copy is bad.
#define REQUEST_KIND_MAP 6
#define REQUEST_KIND_TILE 7 // at `address`, which does not suit the variable at `root` of `limit` bytes
#define REQUEST_KIND_BOX 8  // whose coordinates are in `root`, `limit` and `address`, and its offsets in the flags
#define MAP_MAY_STRAY 0x100000000
// How many of the flags' lowest 16 bits each offset of im2col has, which is as many as a card takes.
static inline unsigned box_offset_bits(unsigned rank) { return rank > 2 ? 16 / (rank - 2) : 0; }

typedef struct CheckRequest {
    uint64_t address, root, limit;
    uint32_t instruction, function; // indices, in the unit
    uint32_t flags, unit;
    uint64_t launch; // %gridid
    uint32_t thread, dynamic_shared;
    Dim3 block_index, grid, block;
} CheckRequest;

// A fence anywhere in a kernel's reach makes the assembler keep all its atomics in their slower form, so the helper has
// none. Instead each word holds four bytes of a message under a tag, the count of the mailbox's lock. A message has
// arrived when all its words have the same tag, and a request is open until the reply has that tag too.
typedef struct CheckMailbox {
    _Alignas(256) uint64_t request[sizeof(CheckRequest) / 4];
    uint64_t reply[sizeof(Bounds) / 4];
} CheckMailbox;

#define MAILBOX_SIZE 256
#define MAILBOX_REPLY 192

// An empty reply whose `low` is this mutes the instruction.
#define REPLY_MUTE 1

typedef struct HostState {
    CheckMailbox mailboxes[MAILBOX_COUNT];
} HostState;

static inline uint32_t argument_slot(uint64_t value) {
    return ((uint32_t)(value >> 32) * SLOT_FOLD + (uint32_t)value) * SLOT_HASH >> (32 - ARGUMENT_BITS);
}

static inline unsigned request_kind(const CheckRequest *request) { return request->flags >> REQUEST_KIND_SHIFT; }
static inline uint32_t request_size(const CheckRequest *request) { return request->flags & 0xff; }
static inline uint32_t request_alignment(const CheckRequest *request) { return (request->flags >> 8 & 0xff) + 1; }

_Static_assert(offsetof(DeviceState, host_state) == STATE_HOST && offsetof(DeviceState, locks) == STATE_LOCKS &&
                   offsetof(DeviceState, by_argument) == STATE_BY_ARGUMENT &&
                   offsetof(DeviceState, by_address) == STATE_BY_ADDRESS && offsetof(DeviceState, muted) == STATE_MUTED,
               "the helper's offsets");
_Static_assert(sizeof(CheckMailbox) == MAILBOX_SIZE && offsetof(CheckMailbox, reply) == MAILBOX_REPLY &&
                   offsetof(CheckRequest, block_index) == 56,
               "the helper's offsets");
