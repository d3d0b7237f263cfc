// The requested size of each block from glibc's allocator, which itself keeps only a rounded one.
//
// A block of 2^k to 2^(k+1) usable bytes is filed under k and its address >> k. No two blocks share that key, and a
// pointer into a block lies at most two such cells past it, so an interior pointer is found in a few probes for each k.
// The table takes no lock and never grows. A block that finds no room is not recorded, which loses a check but cannot
// raise a false alarm; small blocks have a table of their own so that they cannot crowd out buffers.
#include "check/host/internal.h"

#include "base/map.h"
#include "check/host/heap.h"
#include "check/host/program/block_cache.h"
#include "check/host/rebind.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

enum { TABLE_BITS = 17, NEAR_PROBES = 4, PROBES = 8, SMALL_ORDER = 9, CLAIMED = 1 };

// The low bits of the word before a block, whose other bits are the size of its chunk.
enum { CHUNK_IS_MAPPED = 2, CHUNK_IN_OTHER_ARENA = 4, CHUNK_FLAGS = 7 };

typedef struct HeapEntry {
    uint64_t address; // 0 when empty; CLAIMED while the rest is written
    uint64_t size, usable, caller;
} HeapEntry;

static HeapEntry tables[2][1 << TABLE_BITS];
static uint64_t orders_in_use;
static bool is_tracking, has_scattered_blocks, has_missed_blocks, ignores_small_blocks;
static BlockCache cache; // it has an owner only while small blocks are ignored
static void (*free_observer)(uint64_t address, uint64_t size);

#define CALLER ((uintptr_t)__builtin_return_address(0))

static struct {
    void *(*malloc)(size_t);
    void *(*calloc)(size_t, size_t);
    void *(*realloc)(void *, size_t);
    void *(*memalign)(size_t, size_t);
    void *(*aligned_alloc)(size_t, size_t);
    void *(*valloc)(size_t);
    void *(*pvalloc)(size_t);
    int (*posix_memalign)(void **, size_t, size_t);
    size_t (*malloc_usable_size)(void *);
    void (*free)(void *);
    void *(*new_array)(size_t);
} real;

static uint64_t usable_size(uint64_t header) { return (header & ~CHUNK_FLAGS) - (header & CHUNK_IS_MAPPED ? 16 : 8); }
static uint64_t header_of(const void *block) { return ((const uint64_t *)block)[-1]; }
static unsigned order_of(uint64_t usable) { return 63 - __builtin_clzll(usable | 1); }

// At first neighbours stay neighbours, so that a small program touches few pages of the table. Two crowded stretches
// may meet there, in one run and not in the next, so the later probes are scattered.
static HeapEntry *entry_for(unsigned order, uint64_t cell, unsigned probe) {
    uint64_t place = probe < NEAR_PROBES ? cell + probe + hash_mix(order, cell >> TABLE_BITS)
                                         : hash_mix(order * PROBES + probe, cell);
    return &tables[order > SMALL_ORDER][place % (1 << TABLE_BITS)];
}

static unsigned probes_in_use(void) { return RELAXED_GET(has_scattered_blocks) ? PROBES : NEAR_PROBES; }

static bool is_ignored(unsigned order) { return order <= SMALL_ORDER && RELAXED_GET(ignores_small_blocks); }

void heap_ignore_small_blocks(void) {
    __atomic_store_n(&has_missed_blocks, true, __ATOMIC_RELAXED);
    __atomic_store_n(&ignores_small_blocks, true, __ATOMIC_RELAXED);
    __atomic_compare_exchange_n(&cache.owner, &(void *){NULL}, __builtin_thread_pointer(), false, __ATOMIC_RELAXED,
                                __ATOMIC_RELAXED);
}

static void *remember(void *block, uint64_t size, uint64_t caller) {
    if (!block) return NULL;
    uint64_t address = (uintptr_t)block, usable = usable_size(header_of(block));
    unsigned order = order_of(usable);
    if (is_ignored(order)) return block;
    if (!(RELAXED_GET(orders_in_use) >> order & 1))
        __atomic_fetch_or(&orders_in_use, (uint64_t)1 << order, __ATOMIC_RELAXED);
    for (unsigned i = 0; i < PROBES; i++) {
        if (i == probes_in_use()) __atomic_store_n(&has_scattered_blocks, true, __ATOMIC_RELAXED);
        HeapEntry *entry = entry_for(order, address >> order, i);
        uint64_t seen = RELAXED_GET(entry->address);
        if ((seen && seen != address) ||
            !__atomic_compare_exchange_n(&entry->address, &seen, CLAIMED, false, __ATOMIC_ACQ_REL, __ATOMIC_RELAXED))
            continue;
        RELAXED_SET(entry->size, size);
        RELAXED_SET(entry->usable, usable);
        RELAXED_SET(entry->caller, caller);
        __atomic_store_n(&entry->address, address, __ATOMIC_RELEASE);
        return block;
    }
    if (!RELAXED_GET(has_missed_blocks)) __atomic_store_n(&has_missed_blocks, true, __ATOMIC_RELAXED);
    return block;
}

// The pointer may be wild; the crash for that should be the allocator's, not ours.
static HeapEntry *entry_of(const void *block) {
    uint64_t header;
    if (!user_read(&header, (const uint64_t *)block - 1, sizeof header)) return NULL;
    unsigned order = order_of(usable_size(header));
    for (unsigned i = 0; !is_ignored(order) && i < probes_in_use(); i++) {
        HeapEntry *entry = entry_for(order, (uintptr_t)block >> order, i);
        if (RELAXED_GET(entry->address) == (uintptr_t)block) return entry;
    }
    return NULL;
}

// The start of this library, and the end of its code.
extern const char __ehdr_start[] __attribute__((visibility("hidden"))); // NOLINT(bugprone-reserved-identifier)
extern const char etext[] __attribute__((visibility("hidden")));

// Gives no address for a block that is not known.
static HeapBlock forget(void *block, uint64_t caller) {
    HeapEntry *entry = entry_of(block);
    if (!entry) {
        // A second free must reach the allocator as one.
        if (freed_unquarantine(block)) real.free(block);
        return (HeapBlock){0};
    }
    HeapBlock was = {(uintptr_t)block, RELAXED_GET(entry->size), RELAXED_GET(entry->caller), caller};
    __atomic_store_n(&entry->address, 0, __ATOMIC_RELEASE);
    void (*observe)(uint64_t, uint64_t) = RELAXED_GET(free_observer);
    if (observe) observe(was.address, was.size);
    return was;
}

// Other arenas are unmapped in time, and other threads should not queue for the ring.
static bool is_worth_noting(const HeapBlock *was) {
    bool is_ours = was->allocated_from >= (uintptr_t)__ehdr_start && was->allocated_from < (uintptr_t)etext;
    return was->address && !is_ours && !(header_of((const void *)was->address) & CHUNK_IN_OTHER_ARENA);
}

static void *allocate(size_t size, uint64_t caller) {
    return block_cache_take(&cache, size, 0) ?: remember(real.malloc(size), size, caller);
}

static void *tracked_malloc(size_t size) { return allocate(size, CALLER); }
static void *tracked_calloc(size_t count, size_t size) {
    size_t total;
    void *block = __builtin_mul_overflow(count, size, &total) ? NULL : block_cache_take(&cache, total, 0);
    return block ? memset(block, 0, total) : remember(real.calloc(count, size), total, CALLER);
}
static void *tracked_memalign(size_t unit, size_t size) { return remember(real.memalign(unit, size), size, CALLER); }
static void *tracked_valloc(size_t size) { return remember(real.valloc(size), size, CALLER); }
static void *tracked_pvalloc(size_t size) {
    return remember(real.pvalloc(size), round_up(size, getpagesize()), CALLER);
}
static void *tracked_aligned_alloc(size_t unit, size_t size) {
    return (unit ? block_cache_take(&cache, size, unit) : NULL)
               ?: remember(real.aligned_alloc(unit, size), size, CALLER);
}

static int tracked_posix_memalign(void **block, size_t unit, size_t size) {
    void *cached = unit ? block_cache_take(&cache, size, unit) : NULL;
    if (cached) {
        *block = cached;
        return 0;
    }
    int error = real.posix_memalign(block, unit, size);
    if (!error) remember(*block, size, CALLER);
    return error;
}

// The standard library's new[] would call malloc too; going there directly keeps the user's line.
static void *tracked_new_array(size_t size) {
    void *block = size ? allocate(size, CALLER) : NULL;
    return block ? block : real.new_array(size);
}

static bool suits_cache(const void *block, uint64_t *header) {
    return block_cache_is_mine(&cache) && user_read(header, (const uint64_t *)block - 1, sizeof *header) &&
           !(*header & CHUNK_IS_MAPPED) && is_ignored(order_of(usable_size(*header)));
}

static bool keep_in_cache(void *block) {
    uint64_t header;
    if (!suits_cache(block, &header)) return false;
    if (LIKELY(!block_is_cached(block))) return block_cache_put(&cache, block, header & ~CHUNK_FLAGS);
    real.free(block); // a second free must reach the allocator as one
    return false;
}

// A real driver's memory lies among the program's. Its record may outlast it, so a block of the heap comes first.
static bool is_cudas(const void *block, const Allocation *around) {
    HeapBlock known;
    return allocation_space_holds((uintptr_t)block) ||
           (around && around->kind != ALLOCATION_REGISTERED && !heap_block_at((uintptr_t)block, &known));
}

static void tracked_free(void *block) {
    if (!block) return;
    const Allocation *around = allocation_holding((uintptr_t)block);
    if (UNLIKELY(is_cudas(block, around))) {
        report_foreign_free("free (or delete)", (uintptr_t)block);
        return;
    }
    if (UNLIKELY(around) && around->kind == ALLOCATION_REGISTERED && around->address == (uintptr_t)block)
        report_foreign_free("free (or delete)", (uintptr_t)block);
    if (keep_in_cache(block)) return;
    HeapBlock was = forget(block, CALLER);
    bool is_noted = is_worth_noting(&was);
    if (is_noted) freed_note(&was);
    real.free(is_noted && !(header_of(block) & CHUNK_IS_MAPPED) ? freed_quarantine(block, was.size) : block);
}

// NULL if the allocator must see to it.
static void *grow_in_cache(void *block, size_t size) {
    uint64_t header;
    void *larger = suits_cache(block, &header) && size > usable_size(header) ? block_cache_take(&cache, size, 0) : NULL;
    if (!larger) return NULL;
    memcpy(larger, block, usable_size(header));
    if (!keep_in_cache(block)) real.free(block);
    return larger;
}

static void *resize(void *block, size_t size, uint64_t caller) {
    if (!block) return allocate(size, caller);
    if (UNLIKELY(is_cudas(block, allocation_holding((uintptr_t)block)))) {
        report_foreign_free("realloc", (uintptr_t)block);
        errno = ENOMEM;
        return NULL;
    }
    void *larger = grow_in_cache(block, size);
    if (larger) return larger;
    HeapBlock was = forget(block, caller);
    bool is_noted = is_worth_noting(&was);
    void *moved = real.realloc(block, size);
    if (is_noted && moved != block && (moved || !size)) freed_note(&was);
    if (!moved && size && was.address) remember((void *)was.address, was.size, was.allocated_from);
    return remember(moved, size, caller);
}

static void *tracked_realloc(void *block, size_t size) { return resize(block, size, CALLER); }

static void *tracked_reallocarray(void *block, size_t count, size_t size) {
    size_t total;
    return resize(block, __builtin_mul_overflow(count, size, &total) ? SIZE_MAX : total, CALLER);
}

// A program that asks may go on to use the whole of it.
static size_t tracked_malloc_usable_size(void *block) {
    size_t usable = real.malloc_usable_size(block);
    HeapEntry *entry = block ? entry_of(block) : NULL;
    if (entry) RELAXED_SET(entry->size, usable);
    return usable;
}

static bool is_defined_in(const char *function, const char *library) {
    Dl_info info;
    void *address = dlsym(RTLD_DEFAULT, function);
    return address && dladdr(address, &info) && strstr(info.dli_fname, library);
}

#define GLIBC_FUNCTIONS(X) \
    X(free) \
    X(realloc) \
    X(malloc_usable_size) X(malloc) X(calloc) X(memalign) X(aligned_alloc) X(valloc) X(pvalloc) X(posix_memalign)

// Any other allocator, AddressSanitizer's among them, is left alone.
__attribute__((constructor)) static void start_tracking(void) {
#define X(name) \
    if (!is_defined_in(#name, "/libc.so")) return;
    GLIBC_FUNCTIONS(X)
#undef X
#define X(name) {#name, tracked_##name, &real.name}, {"__libc_" #name, tracked_##name},
    static const Rebinding rebindings[] = {GLIBC_FUNCTIONS(X){"reallocarray", tracked_reallocarray},
                                           {"_Znam", tracked_new_array, &real.new_array}};
#undef X
    size_t count = COUNT_OF(rebindings);
    if (!is_defined_in("_Znam", "/libstdc++.so") || !is_defined_in("_Znwm", "/libstdc++.so")) count--;
    __atomic_store_n(&is_tracking, rebind_functions(rebindings, count), __ATOMIC_RELAXED);
    rebind_saved_pointers(rebindings, COUNT_OF(rebindings) - 1);
}

// The chunk's header must agree, in case the block was freed by a way that we do not see.
static bool entry_holds(HeapEntry *entry, uint64_t pointer, HeapBlock *block) {
    uint64_t address = __atomic_load_n(&entry->address, __ATOMIC_ACQUIRE), header;
    uint64_t usable = RELAXED_GET(entry->usable);
    if (address <= CLAIMED || pointer - address >= usable) return false;
    *block = (HeapBlock){address, RELAXED_GET(entry->size), RELAXED_GET(entry->caller), .usable = usable};
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    return RELAXED_GET(entry->address) == address && user_read(&header, (const uint64_t *)address - 1, sizeof header) &&
           usable_size(header) == usable;
}

// Outside the heap proper, the addresses of a freed block may have been mapped again for anything. The probe comes
// last, since any number may be asked about, and a correct program should take no fault.
static bool freed_block_at(uint64_t pointer, HeapBlock *block) {
    return !__atomic_load_n(&has_missed_blocks, __ATOMIC_RELAXED) && freed_find(pointer, block) &&
           (pointer < (uintptr_t)sbrk(0) || !user_accessible(pointer, 1, false));
}

void heap_observe_frees(void (*observer)(uint64_t address, uint64_t size)) {
    __atomic_store_n(&free_observer, observer, __ATOMIC_RELAXED);
}

bool heap_is_known(void) {
    return __atomic_load_n(&is_tracking, __ATOMIC_RELAXED) && !__atomic_load_n(&has_missed_blocks, __ATOMIC_RELAXED);
}

bool heap_block_at(uint64_t address, HeapBlock *block) {
    if (!__atomic_load_n(&is_tracking, __ATOMIC_RELAXED)) return false;
    // Largest first: an entry that we failed to drop may lie within a newer block.
    for (uint64_t orders = __atomic_load_n(&orders_in_use, __ATOMIC_RELAXED); orders;
         orders ^= (uint64_t)1 << order_of(orders)) {
        unsigned order = order_of(orders);
        for (uint64_t back = 0; !is_ignored(order) && back <= 2; back++)
            for (unsigned i = 0, probes = probes_in_use(); i < probes; i++)
                if (entry_holds(entry_for(order, (address >> order) - back, i), address, block)) return true;
    }
    return freed_block_at(address, block);
}
