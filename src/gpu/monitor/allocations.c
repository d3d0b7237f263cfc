#include "gpu/monitor/allocations.h"

#include "base/array.h"
#include "gpu/monitor/host_map.h"
#include "gpu/monitor/pool_blocks.h"
#include "model/piece.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

// A freed one stays until another takes its addresses.
typedef struct GpuAllocation {
    Range range; // with the padding
    Allocation record;
    Allocation *adopted; // the model's, while it is live
    const void *owner;
    bool is_quarantined;
    MemorySort sort;
} GpuAllocation;

typedef struct PendingFree {
    Range range;
    void *token;
} PendingFree;

static const Range everything = {0, UINT64_MAX};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Ranges entries;
static ARRAY(PendingFree) pending_frees;
static Bounds by_argument[1 << ARGUMENT_BITS];
static uint64_t generation = 1;             // read without the lock too
static uint32_t changed_slots[FEW_CHANGES]; // of `by_argument`, by the generation that each change ended
static bool host_memory_is_allowed;

static Range extent_of(const Allocation *allocation) {
    return (Range){allocation->address, allocation->address + allocation->size};
}

static GpuAllocation *entry_at(uint64_t address) { return (GpuAllocation *)ranges_search(&entries, address).holder; }

static GpuAllocation *take_first(Range *within) {
    GpuAllocation *entry = (GpuAllocation *)ranges_first_within(&entries, *within);
    if (entry) within->low = entry->range.high;
    return entry;
}

// A change that touches no slot may name any.
static void note_change(uint32_t slot) {
    changed_slots[generation % FEW_CHANGES] = slot;
    __atomic_store_n(&generation, generation + 1, __ATOMIC_RELEASE);
}

// The bounds of a pool's blocks may be in any slot.
static void forget_arguments_within(Range within) {
    for (uint32_t slot = 0; slot < COUNT_OF(by_argument); slot++) {
        if (!range_holds(within, by_argument[slot].low, 1)) continue;
        by_argument[slot] = (Bounds){0};
        note_change(slot);
    }
}

static void invalidate(const GpuAllocation *entry) {
    uint32_t slot = argument_slot(entry->record.address);
    if (entry->adopted && entry->adopted->has_pool) forget_arguments_within(entry->range);
    if (by_argument[slot].low == entry->record.address) by_argument[slot] = (Bounds){0};
    note_change(slot);
}

static void mark_freed(GpuAllocation *entry, const char *freed_by, HostStack freed_at) {
    if (entry->record.freed) return;
    entry->record.freed = true;
    entry->record.freed_by = freed_by;
    entry->record.freed_at = freed_at;
    invalidate(entry);
    if (!entry->adopted) return;
    entry->adopted->freed_by = freed_by;
    entry->adopted->freed_at = freed_at;
    allocation_free(entry->adopted);
    entry->adopted = NULL;
    pieces_forget(entry->range);
}

// The model keeps freed records too, until registered memory has come and gone in their place.
static void discard(GpuAllocation *entry) {
    mark_freed(entry, "a call that was not seen", 0);
    Allocation eraser = {entry->record.address, entry->record.size, .kind = ALLOCATION_REGISTERED};
    Allocation *adopted = entry->record.kind == ALLOCATION_HEAP ? NULL : allocation_adopt(&eraser);
    if (adopted) allocation_free(adopted);
    ranges_remove(&entries, &entry->range);
    free(entry);
}

// Padding gives way on both sides, as it may be only a guess.
static Range make_room(Range extent, uint64_t padding) {
    Range within = extent;
    for (GpuAllocation *entry; (entry = take_first(&within));) {
        if (extent_of(&entry->record).high <= extent.low && entry->range.low < extent.low)
            entry->range.high = extent.low;
        else
            discard(entry);
    }
    const Range *next = ranges_first_within(&entries, (Range){extent.high, extent.high + padding});
    return (Range){extent.low, next ? next->low : extent.high + padding};
}

static GpuAllocation *add_locked(GpuAllocation wanted, uint64_t padding) {
    GpuAllocation *entry = malloc(sizeof *entry);
    wanted.range =
        make_room((Range){wanted.record.address, wanted.record.address + max_u64(wanted.record.size, 1)}, padding);
    if (entry) *entry = wanted;
    if (entry && ranges_add(&entries, &entry->range)) return entry;
    free(entry);
    finding_our_failure("no memory to record an allocation");
    return NULL;
}

void gpu_memory_add(const Allocation *wanted, uint64_t padding, const void *owner) {
    pthread_mutex_lock(&lock);
    GpuAllocation *entry = add_locked((GpuAllocation){.record = *wanted, .owner = owner}, padding);
    if (entry && wanted->kind != ALLOCATION_HEAP) {
        entry->adopted = allocation_adopt(wanted);
        by_argument[argument_slot(wanted->address)] = extent_of(wanted);
        note_change(argument_slot(wanted->address));
    }
    pthread_mutex_unlock(&lock);
}

void gpu_memory_add_unlisted(const Allocation *wanted, uint64_t padding, MemorySort sort) {
    Range own = extent_of(wanted), whole = own;
    Range joined = {own.low - (sort == MEMORY_MAPPED), own.high + (sort == MEMORY_MAPPED)}, within = joined;
    uint64_t end = own.high + padding;
    GpuAllocation made = {.record = *wanted, .sort = sort};
    pthread_mutex_lock(&lock);
    for (const GpuAllocation *entry; (entry = take_first(&within));) {
        Range other = extent_of(&entry->record);
        if (entry->sort != sort || entry->record.freed || other.high <= joined.low) continue;
        if (other.low < whole.low) made.record = entry->record;
        whole = (Range){min_u64(whole.low, other.low), max_u64(whole.high, other.high)};
        end = max_u64(end, entry->range.high);
    }
    made.record.size = whole.high - whole.low;
    add_locked(made, end - whole.high);
    pthread_mutex_unlock(&lock);
}

static void add_mapped_part(GpuAllocation whole, Range part, uint64_t end) {
    whole.record.address = part.low;
    whole.record.size = part.high - part.low;
    if (part.low < part.high) add_locked(whole, end - part.high);
}

void gpu_memory_unmap(Range range, const char *freed_by, HostStack freed_at) {
    pthread_mutex_lock(&lock);
    GpuAllocation *entry = entry_at(range.low);
    if (entry && entry->sort == MEMORY_MAPPED && !entry->record.freed) {
        GpuAllocation live = *entry;
        Range whole = extent_of(&live.record);
        mark_freed(entry, freed_by, freed_at);
        GpuAllocation gone = *entry;
        discard(entry);
        add_mapped_part(live, (Range){whole.low, range.low}, range.low);
        add_mapped_part(gone, range, range.high < whole.high ? range.high : max_u64(live.range.high, range.high));
        add_mapped_part(live, (Range){range.high, whole.high}, live.range.high);
    }
    pthread_mutex_unlock(&lock);
}

void gpu_memory_unreserve(Range range) {
    pthread_mutex_lock(&lock);
    for (GpuAllocation *entry; (entry = take_first(&range));)
        if (entry->sort == MEMORY_MAPPED && entry->record.freed) discard(entry);
    pthread_mutex_unlock(&lock);
}

bool gpu_memory_find_meant(uint64_t address, bool is_wild, Allocation *meant) {
    enum { WIDEST_ELEMENT = 16, FURTHER = 1 << 20 }; // an offset in bytes is often added to a typed pointer
    pthread_mutex_lock(&lock);
    RangeSearch search = ranges_search(&entries, address);
    const GpuAllocation *entry = (const GpuAllocation *)(search.holder ?: is_wild ? search.before : NULL);
    bool is_found = entry && !entry->record.freed && entry->record.kind != ALLOCATION_HEAP &&
                    (search.holder || address - entry->record.address < entry->record.size * WIDEST_ELEMENT + FURTHER);
    if (is_found) *meant = entry->record;
    pthread_mutex_unlock(&lock);
    char byte;
    struct iovec to = {&byte, 1}, from = {(void *)(uintptr_t)address, 1};
    return is_found && (search.holder || (process_vm_readv(getpid(), &to, 1, &from, 1, 0) < 0 && errno == EFAULT));
}

void gpu_memory_free(uint64_t address, const char *freed_by, HostStack freed_at, bool is_quarantined) {
    pthread_mutex_lock(&lock);
    GpuAllocation *entry = entry_at(address);
    if (entry) {
        mark_freed(entry, freed_by, freed_at);
        entry->is_quarantined = is_quarantined;
        if (entry->record.kind == ALLOCATION_REGISTERED) discard(entry);
    }
    pthread_mutex_unlock(&lock);
}

void gpu_memory_release(uint64_t address) {
    pthread_mutex_lock(&lock);
    GpuAllocation *entry = entry_at(address);
    if (entry) entry->is_quarantined = false;
    pthread_mutex_unlock(&lock);
}

Bounds gpu_memory_free_on_heap(uint64_t address, Site site, Allocation *found) {
    pthread_mutex_lock(&lock);
    GpuAllocation *entry = entry_at(address);
    *found = entry ? entry->record : (Allocation){0};
    // What we do not know may come from malloc in a kernel that is not checked.
    Bounds bounds = {address, entry ? address : address + 1};
    if (entry && found->kind == ALLOCATION_HEAP && !found->freed && found->address == address) {
        mark_freed(entry, "free in a kernel", 0);
        entry->record.freed_site = site;
        entry->is_quarantined = true;
        bounds = entry->range;
    }
    pthread_mutex_unlock(&lock);
    return bounds;
}

const void *gpu_memory_owner(uint64_t address) {
    pthread_mutex_lock(&lock);
    const GpuAllocation *entry = entry_at(address);
    const void *owner = entry ? entry->owner : NULL;
    pthread_mutex_unlock(&lock);
    return owner;
}

static bool is_released(const GpuAllocation *entry) { return entry && entry->record.freed && !entry->is_quarantined; }

bool gpu_memory_is_released(uint64_t address) {
    pthread_mutex_lock(&lock);
    bool released = is_released(entry_at(address));
    pthread_mutex_unlock(&lock);
    return released;
}

void gpu_memory_forget_released(Range within) {
    pthread_mutex_lock(&lock);
    for (GpuAllocation *entry; (entry = take_first(&within));)
        if (is_released(entry)) discard(entry);
    pthread_mutex_unlock(&lock);
}

void gpu_memory_drop_owner(const void *owner, const char *freed_by, HostStack freed_at) {
    pthread_mutex_lock(&lock);
    Range within = everything;
    for (GpuAllocation *entry; (entry = take_first(&within));) {
        if (entry->sort ? entry->sort != MEMORY_OF_GRAPH : entry->owner != owner) continue;
        mark_freed(entry, freed_by, freed_at);
        entry->is_quarantined = false;
        if (entry->sort || entry->record.kind == ALLOCATION_HEAP || entry->record.kind == ALLOCATION_REGISTERED)
            discard(entry);
    }
    pthread_mutex_unlock(&lock);
}

void gpu_memory_adopt_heap(void) {
    pthread_mutex_lock(&lock);
    Range within = everything;
    for (GpuAllocation *entry; (entry = take_first(&within));)
        if (entry->record.kind == ALLOCATION_HEAP && !entry->record.freed && !entry->adopted)
            entry->adopted = allocation_adopt(&entry->record);
    pthread_mutex_unlock(&lock);
}

void gpu_memory_add_pending_free(Range range, void *token) {
    pthread_mutex_lock(&lock);
    bool is_kept = ARRAY_PUSH(&pending_frees, (PendingFree){range, token});
    pthread_mutex_unlock(&lock);
    if (!is_kept) finding_our_failure("no memory to record a free");
}

size_t gpu_memory_pending_frees(void) { return __atomic_load_n(&pending_frees.count, __ATOMIC_RELAXED); }

// Only this function removes entries, so an index stays good while the lock is let go.
void gpu_memory_retire_frees(bool (*has_passed)(void *token)) {
    static pthread_mutex_t ending = PTHREAD_MUTEX_INITIALIZER;
    if (!gpu_memory_pending_frees() || pthread_mutex_trylock(&ending)) return;
    pthread_mutex_lock(&lock);
    for (size_t i = pending_frees.count; i--;) {
        void *token = pending_frees.items[i].token;
        pthread_mutex_unlock(&lock);
        bool is_done = has_passed(token);
        pthread_mutex_lock(&lock);
        if (is_done) pending_frees.items[i] = pending_frees.items[--pending_frees.count];
        if (is_done) note_change(0);
    }
    pthread_mutex_unlock(&lock);
    pthread_mutex_unlock(&ending);
}

void gpu_memory_allow_host(void) { __atomic_store_n(&host_memory_is_allowed, true, __ATOMIC_RELAXED); }

void gpu_memory_pieces_changed(Range within) {
    pthread_mutex_lock(&lock);
    for (GpuAllocation *entry; (entry = take_first(&within));) invalidate(entry);
    note_change(0);
    pthread_mutex_unlock(&lock);
}

void gpu_memory_add_block(const Allocation *wanted, bool is_in_graph) {
    const Allocation *segment = allocation_holding(wanted->address);
    bool is_first = segment && !segment->has_pool;
    if (pool_blocks_add(wanted, is_in_graph) || is_first)
        gpu_memory_pieces_changed((Range){wanted->address, wanted->address + is_first});
}

bool gpu_memory_expect_arguments(const uint8_t *arguments, size_t size) {
    bool has_changed = false;
    pthread_mutex_lock(&lock);
    for (uint64_t at = 0, value; at + sizeof value <= size; at += sizeof value) {
        memcpy(&value, arguments + at, sizeof value);
        Bounds bounds, *known = &by_argument[argument_slot(value)];
        if (!pool_blocks_find(value, &bounds) || memcmp(known, &bounds, sizeof bounds) == 0) continue;
        *known = bounds;
        note_change(argument_slot(value));
        has_changed = true;
    }
    pthread_mutex_unlock(&lock);
    return has_changed;
}

uint64_t gpu_memory_generation(void) { return __atomic_load_n(&generation, __ATOMIC_ACQUIRE); }

uint64_t gpu_memory_copy_table(Bounds *table) {
    pthread_mutex_lock(&lock);
    memcpy(table, by_argument, sizeof by_argument);
    uint64_t copied = generation;
    pthread_mutex_unlock(&lock);
    return copied;
}

bool gpu_memory_list_changes(uint64_t since, ArgumentTableChanges *changes) {
    pthread_mutex_lock(&lock);
    changes->generation = generation;
    changes->count = since && generation - since <= FEW_CHANGES ? generation - since : 0;
    for (size_t i = 0; i < changes->count; i++) {
        changes->slots[i] = changed_slots[(since + i) % FEW_CHANGES];
        changes->bounds[i] = by_argument[changes->slots[i]];
    }
    pthread_mutex_unlock(&lock);
    return changes->count;
}

// What we know of one address.
typedef struct AddressInfo {
    bool has_object;
    Allocation object;
    Range around; // the addresses that are alike: an object's usable part, or else the gap between allocations
    bool may_be_reused;
    bool is_mapped; // so the program may have mapped more of the same buffer beyond a hole
} AddressInfo;

static AddressInfo info_at(uint64_t address) {
    RangeSearch search = ranges_search(&entries, address);
    const GpuAllocation *entry = (const GpuAllocation *)search.holder;
    PieceView view = piece_at(address);
    if (view.is_in_pool) return (AddressInfo){true, view.piece, extent_of(&view.piece)};

    if (!entry) return (AddressInfo){.around = range_common(range_gap(search), view.outside)};
    return (AddressInfo){true, entry->record, range_common(extent_of(&entry->record), view.outside), is_released(entry),
                         entry->sort == MEMORY_MAPPED};
}

static AccessVerdict verdict_against(const AddressInfo *info) {
    return (AccessVerdict){.has_object = info->has_object, .object = info->object};
}

static bool is_live(const AddressInfo *info) { return info->has_object && !info->object.freed; }

// A kernel may free a block of the device heap before the one that is given its bounds has started.
static Bounds lasting_bounds_at(uint64_t address) {
    Bounds known;
    if (pool_blocks_find(address, &known)) return known;
    known = by_argument[argument_slot(address)];
    if (known.low == address) return known;
    AddressInfo info = info_at(address);
    return is_live(&info) && info.object.kind != ALLOCATION_HEAP ? info.around : (Bounds){0};
}

bool gpu_memory_find_bounds(const uint64_t *addresses, size_t count, Bounds *bounds) {
    bool are_found = true;
    pthread_mutex_lock(&lock);
    for (size_t i = 0; are_found && i < count; i++) {
        bounds[i] = lasting_bounds_at(addresses[i]);
        are_found = !addresses[i] || range_holds(bounds[i], addresses[i], 1);
    }
    pthread_mutex_unlock(&lock);
    return are_found;
}

static AccessVerdict judge_by_allocations(const CheckRequest *request, AddressInfo *here, const AddressInfo *root) {
    bool is_exact = request->flags & REQUEST_FLAG_EXACT;
    if (is_live(here) && range_holds(here->around, request->address, request_size(request))) {
        // A pointer into the middle of an object may be another's, biased; one to its start may be the last one's end.
        bool has_strayed = is_exact && is_live(root) && !root->is_mapped && root->object.address == request->root &&
                           here->object.address != request->root && extent_of(&here->object).high != request->root;
        return has_strayed ? verdict_against(root) : (AccessVerdict){here->around, true, here->object};
    }
    ARRAY_EACH (pending, &pending_frees)
        if (range_holds(pending->range, request->address, request_size(request)))
            return (AccessVerdict){pending->range};
    bool root_tells = root->has_object && (!here->has_object || (is_exact && root->object.address == request->root));
    if (root_tells && !root->may_be_reused) return verdict_against(root);
    return verdict_against(here);
}

AccessVerdict gpu_memory_judge(const CheckRequest *request, uint64_t requested_at) {
    AccessVerdict verdict;
    if (pool_blocks_judge(request, &verdict)) return verdict;
    pthread_mutex_lock(&lock);
    AddressInfo here = info_at(request->address), root = request->root ? info_at(request->root) : (AddressInfo){0};
    verdict = judge_by_allocations(request, &here, &root);
    pthread_mutex_unlock(&lock);
    if (verdict.bounds.high || (verdict.has_object && !here.may_be_reused)) return verdict;

    Range extent;
    MappingOwner mapping = host_mapping_at(request->address, requested_at, &extent);
    if (verdict.has_object && mapping != MAPPING_HOST) return verdict;
    bool is_allowed = mapping == MAPPING_DRIVER ||
                      (mapping == MAPPING_HOST && __atomic_load_n(&host_memory_is_allowed, __ATOMIC_RELAXED));
    return is_allowed ? (AccessVerdict){range_common(extent, here.around)} : (AccessVerdict){0};
}
