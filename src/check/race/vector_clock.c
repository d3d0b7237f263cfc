#include "check/race/vector_clock.h"

#include <stdlib.h>
#include <string.h>

struct VectorClock {
    uint32_t references;
    uint32_t size; // in bytes
    // A leaf has no `fork`, and its block for a prefix. Below a branch, agents agree with `prefix` above the bit
    // `fork`.
    uint64_t prefix, fork;
    uint64_t chain; // the chain's number in the top half and the generation below; 0 for none
    union {
        VectorClock *children[2];
        struct {
            Epoch barrier;
            uint32_t count;
        };
    };
    LaneEpoch progress[]; // by warp, the latest first; no lane is there twice, and all are past the barrier
};

enum {
    MAX_PROGRESS = 1024,
    SMALL_NODE = sizeof(VectorClock) + sizeof(LaneEpoch),
    MAX_SPARES = 256,
    ACCOUNTING_STEP = 64 << 10
};
static const int64_t memory_limit = (int64_t)256 << 20;

static VectorClock everything;
static int64_t memory_used;

VectorClock *vclock_top(void) {
    static bool listed;
    if (first_time(&listed)) finding_unchecked("races after some fences: there was too much synchronisation to track");
    return &everything;
}

// Each thread passes on its count in large steps, so that workers do not fight over the total.
static void account(int64_t bytes) {
    static _Thread_local int64_t unaccounted;
    unaccounted += bytes;
    if (llabs(unaccounted) < ACCOUNTING_STEP) return;
    __atomic_add_fetch(&memory_used, unaccounted, __ATOMIC_RELAXED);
    unaccounted = 0;
}

// Nearly all nodes are small and short-lived, so each thread keeps a few for reuse, chained by their first child.
static _Thread_local struct {
    VectorClock *first;
    unsigned count;
} spares;

static VectorClock *take_memory(size_t size) {
    if (size > SMALL_NODE || !spares.first) return malloc(size);
    VectorClock *node = spares.first;
    spares.first = node->children[0];
    spares.count--;
    return node;
}

static void give_memory(VectorClock *node) {
    if (node->size > SMALL_NODE || spares.count == MAX_SPARES) {
        free(node);
        return;
    }
    node->children[0] = spares.first;
    spares.first = node;
    spares.count++;
}

static VectorClock *node_create(uint64_t prefix, uint64_t fork, size_t progress_count) {
    size_t size = max_u64(sizeof(VectorClock) + progress_count * sizeof(LaneEpoch), SMALL_NODE);
    VectorClock *node = __atomic_load_n(&memory_used, __ATOMIC_RELAXED) < memory_limit ? take_memory(size) : NULL;
    if (!node) return NULL;
    *node = (VectorClock){.references = 1, .size = size, .prefix = prefix, .fork = fork};
    account((int64_t)size);
    return node;
}

VectorClock *vclock_ref(VectorClock *clock) {
    ASSERT(!clock || clock == &everything || __atomic_load_n(&clock->references, __ATOMIC_RELAXED));
    if (clock && clock != &everything) __atomic_add_fetch(&clock->references, 1, __ATOMIC_RELAXED);
    return clock;
}

void vclock_unref(VectorClock *clock) {
    if (!clock || clock == &everything || __atomic_sub_fetch(&clock->references, 1, __ATOMIC_ACQ_REL)) return;
    if (clock->fork) {
        vclock_unref(clock->children[0]);
        vclock_unref(clock->children[1]);
    }
    account(-(int64_t)clock->size);
    give_memory(clock);
}

static bool comes_first(const LaneEpoch *a, const LaneEpoch *b) {
    return a->warp != b->warp ? a->warp < b->warp : a->epoch > b->epoch;
}

// Appends to a list that is being built in order, leaving out what it already implies.
typedef struct LeafBuilder {
    Epoch barrier;
    uint32_t count;
    LaneMask taken; // in the warp of the last item
    LaneEpoch progress[MAX_PROGRESS];
} LeafBuilder;

static void leaf_append(LeafBuilder *leaf, LaneEpoch next) {
    LaneEpoch *last = leaf->count ? &leaf->progress[leaf->count - 1] : NULL;
    bool same_warp = last && last->warp == next.warp;
    ASSERT(leaf->count < MAX_PROGRESS || same_warp);
    ASSERT(!last || !comes_first(&next, last));
    if (same_warp) next.lanes &= ~leaf->taken;
    if (!next.lanes || next.epoch <= leaf->barrier) return;
    leaf->taken = next.lanes | (same_warp ? leaf->taken : 0);
    if (same_warp && last->epoch == next.epoch)
        last->lanes |= next.lanes;
    else
        leaf->progress[leaf->count++] = next;
}

static VectorClock *leaf_finish(const LeafBuilder *leaf, AgentId block) {
    VectorClock *node = node_create(block, 0, leaf->count);
    if (!node) return vclock_top();
    node->barrier = leaf->barrier;
    node->count = leaf->count;
    memcpy(node->progress, leaf->progress, leaf->count * sizeof(LaneEpoch));
    return node;
}

static bool leaf_equals(const LeafBuilder *leaf, const VectorClock *node) {
    if (leaf->barrier != node->barrier || leaf->count != node->count) return false;
    for (uint32_t i = 0; i < leaf->count; i++) {
        const LaneEpoch *a = &leaf->progress[i], *b = &node->progress[i];
        if (a->epoch != b->epoch || a->lanes != b->lanes || a->warp != b->warp) return false;
    }
    return true;
}

VectorClock *vclock_of_block(AgentId block, Epoch barrier, LaneEpoch *progress, size_t count) {
    for (size_t sorted = 1; sorted < count; sorted++) {
        LaneEpoch next = progress[sorted];
        size_t at = sorted;
        for (; at && comes_first(&next, &progress[at - 1]); at--) progress[at] = progress[at - 1];
        progress[at] = next;
    }
    LeafBuilder leaf;
    leaf.barrier = barrier;
    leaf.count = leaf.taken = 0;
    for (size_t i = 0; i < count; i++) leaf_append(&leaf, progress[i]);
    return leaf_finish(&leaf, block);
}

static NOINLINE VectorClock *join_leaves(VectorClock *a, VectorClock *b) {
    LeafBuilder leaf;
    leaf.barrier = a->barrier > b->barrier ? a->barrier : b->barrier;
    leaf.count = leaf.taken = 0;
    for (uint32_t i = 0, j = 0; i < a->count || j < b->count;) {
        bool from_a = j == b->count || (i < a->count && comes_first(&a->progress[i], &b->progress[j]));
        leaf_append(&leaf, from_a ? a->progress[i++] : b->progress[j++]);
    }
    if (leaf_equals(&leaf, a)) return a;
    return leaf_equals(&leaf, b) ? b : leaf_finish(&leaf, a->prefix);
}

static uint64_t above(uint64_t agent, uint64_t fork) { return agent & ~(2 * fork - 1); }

// Takes over the references to the children.
static VectorClock *branch_create(uint64_t prefix, uint64_t fork, VectorClock *low, VectorClock *high) {
    VectorClock *node = low != &everything && high != &everything ? node_create(prefix, fork, 0) : NULL;
    if (!node) {
        vclock_unref(low);
        vclock_unref(high);
        return vclock_top();
    }
    ASSERT(fork && !(fork & (fork - 1)) && low->fork < fork && high->fork < fork);
    ASSERT(above(low->prefix, fork) == prefix && !(low->prefix & fork));
    ASSERT(above(high->prefix, fork) == prefix && high->prefix & fork);
    node->children[0] = low;
    node->children[1] = high;
    return node;
}

// NOLINTBEGIN(clang-analyzer-unix.Malloc): it cannot count references

// Turns a result of `join` into a reference of its own.
static VectorClock *owned(VectorClock *joined, const VectorClock *a, const VectorClock *b) {
    return joined == a || joined == b ? vclock_ref(joined) : joined;
}

// Gives `a` or `b` itself, borrowed, if it holds the other; else a new clock.
static VectorClock *join(VectorClock *a, VectorClock *b) {
    if (a == b) return a;
    uint64_t a_chain = __atomic_load_n(&a->chain, __ATOMIC_RELAXED);
    uint64_t b_chain = __atomic_load_n(&b->chain, __ATOMIC_RELAXED);
    if (a_chain && a_chain >> 32 == b_chain >> 32) return a_chain >= b_chain ? a : b;

    if (a->fork == b->fork && a->prefix == b->prefix) {
        if (!a->fork) return join_leaves(a, b);
        VectorClock *low = join(a->children[0], b->children[0]), *high = join(a->children[1], b->children[1]);
        if (low == a->children[0] && high == a->children[1]) return a;
        if (low == b->children[0] && high == b->children[1]) return b;
        return branch_create(a->prefix, a->fork, owned(low, a->children[0], b->children[0]),
                             owned(high, a->children[1], b->children[1]));
    }
    VectorClock *wide = a->fork > b->fork ? a : b, *narrow = wide == a ? b : a;
    if (wide->fork > narrow->fork && above(narrow->prefix, wide->fork) == wide->prefix) {
        bool side = narrow->prefix & wide->fork;
        VectorClock *child = join(wide->children[side], narrow);
        if (child == wide->children[side]) return wide;
        child = owned(child, narrow, NULL);
        VectorClock *sibling = vclock_ref(wide->children[!side]);
        return branch_create(wide->prefix, wide->fork, side ? sibling : child, side ? child : sibling);
    }
    uint64_t fork = (uint64_t)1 << (63 - __builtin_clzll(a->prefix ^ b->prefix));
    bool a_is_high = a->prefix & fork;
    return branch_create(above(a->prefix, fork), fork, vclock_ref(a_is_high ? b : a), vclock_ref(a_is_high ? a : b));
}

void vclock_join(VectorClock **clock, VectorClock *other) {
    VectorClock *old = *clock;
    if (!other || other == old || old == &everything) return;
    VectorClock *joined = !old || other == &everything ? other : join(old, other);
    if (joined == old) return;
    *clock = owned(joined, other, NULL);
    vclock_unref(old);
}

// NOLINTEND(clang-analyzer-unix.Malloc)

void vclock_chain(VectorClock *clock, uint64_t *chain) {
    static uint64_t chains;
    if (!clock || clock == &everything || __atomic_load_n(&clock->chain, __ATOMIC_RELAXED)) return;
    if (!*chain || (uint32_t)*chain == UINT32_MAX) {
        uint64_t number = __atomic_add_fetch(&chains, 1, __ATOMIC_RELAXED);
        if (number > UINT32_MAX) return;
        *chain = number << 32;
    }
    __atomic_store_n(&clock->chain, ++*chain, __ATOMIC_RELAXED);
}

static const VectorClock *leaf_of(const VectorClock *clock, AgentId block) {
    while (clock && clock->fork) clock = clock->children[(block & clock->fork) != 0];
    return clock && clock->prefix == block ? clock : NULL;
}

VectorClock *vclock_renamed(const VectorClock *clock, AgentId from, AgentId to) {
    if (clock == &everything) return &everything;
    if (!(clock = leaf_of(clock, from))) return NULL;
    VectorClock *node = node_create(to, 0, clock->count);
    if (!node) return vclock_top();
    node->barrier = clock->barrier;
    node->count = clock->count;
    memcpy(node->progress, clock->progress, clock->count * sizeof(LaneEpoch));
    return node;
}

bool vclock_has_agent(const VectorClock *clock, AgentId block) { return leaf_of(clock, block) != NULL; }

LaneMask vclock_lanes(const VectorClock *clock, AgentId block, unsigned warp, Epoch epoch) {
    if (clock == &everything) return ALL_LANES;
    if (!(clock = leaf_of(clock, block))) return 0;
    if (epoch < clock->barrier) return ALL_LANES;
    LaneMask lanes = 0;
    for (const LaneEpoch *progress = clock->progress; progress < clock->progress + clock->count; progress++)
        if (progress->warp == warp && epoch < progress->epoch) lanes |= progress->lanes;
    return lanes;
}
