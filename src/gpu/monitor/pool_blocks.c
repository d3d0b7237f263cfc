#include "gpu/monitor/pool_blocks.h"

#include "base/array.h"
#include "base/map.h"
#include "gpu/monitor/launches.h"

#include <pthread.h>

typedef struct PoolBlock {
    Range range; // with the padding
    Allocation record;
    uint64_t segment;    // the serial of the allocation around it; 0 in memory that was mapped
    uint64_t born, died; // it was there for the launches after the first, up to the second
    bool is_in_graph, was_given_out;
} PoolBlock;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Ranges current;
static bool has_blocks;                       // read without the lock
static uint64_t last_serial = UINT64_MAX / 4; // apart from the model's
static ARRAY(PoolBlock *) replaced;           // oldest first
static Map in_graphs;                         // replaced ones too, one for each address and size

static uint64_t segment_at(uint64_t address) {
    const Allocation *segment = allocation_holding(address);
    return segment ? segment->serial : 0;
}

static Range extent_of(const PoolBlock *block) {
    return (Range){block->record.address, block->record.address + block->record.size};
}

static void drop_replaced_locked(void) {
    uint64_t oldest = launches_oldest_checked();
    size_t kept = 0;
    ARRAY_EACH (block, &replaced) {
        if ((*block)->died >= oldest)
            replaced.items[kept++] = *block;
        else
            free(*block);
    }
    replaced.count = kept;
}

static bool remember_locked(PoolBlock *block) {
    if (block->is_in_graph) {
        uint64_t key = hash_mix(block->record.address, block->record.size);
        PoolBlock *alike = map_get(&in_graphs, key);
        if (!map_put(&in_graphs, key, block)) return false;
        free(alike);
        return true;
    }
    block->died = launches_latest_checked();
    if (block->died <= block->born) {
        free(block);
        return true;
    }
    if (replaced.count < replaced.capacity) return ARRAY_PUSH(&replaced, block);
    drop_replaced_locked();
    return ARRAY_RESERVE(&replaced, 2 * replaced.count) && ARRAY_PUSH(&replaced, block);
}

bool pool_blocks_add(const Allocation *wanted, bool is_in_graph) {
    Range range = {wanted->address, wanted->address + round_up(wanted->size + 1, POOL_UNIT)};
    Allocation *segment = allocation_holding(range.low);
    PoolBlock *block = malloc(sizeof *block);
    bool is_kept = block, is_stale = false;
    pthread_mutex_lock(&lock);
    for (PoolBlock *old; (old = (PoolBlock *)ranges_first_within(&current, range));) {
        ranges_remove(&current, &old->range);
        is_stale |= old->was_given_out && (old->range.low != range.low || old->record.size > wanted->size);
        is_kept &= remember_locked(old);
    }
    if (block) {
        *block = (PoolBlock){range, *wanted, segment_at(range.low), launches_latest_checked(), UINT64_MAX, is_in_graph};
        block->record.serial = ++last_serial;
        if (segment) block->record.kind = segment->kind, block->record.device = segment->device;
        is_kept &= ranges_add(&current, &block->range);
    }
    if (segment) segment->has_pool = true;
    __atomic_store_n(&has_blocks, true, __ATOMIC_RELEASE);
    pthread_mutex_unlock(&lock);
    if (!is_kept) finding_our_failure("no memory to follow the blocks of a pool");
    return is_stale;
}

// A block is void once the allocation around it has been freed.
static PoolBlock *if_valid(Range *found, uint64_t address) {
    PoolBlock *block = (PoolBlock *)found;
    return block && block->segment == segment_at(address) ? block : NULL;
}

static bool is_pooled(const PoolBlock *block, uint64_t address) {
    const Allocation *segment = allocation_holding(address);
    return block || (segment && segment->has_pool);
}

bool pool_blocks_find(uint64_t address, Bounds *bounds) {
    *bounds = (Bounds){0};
    if (!__atomic_load_n(&has_blocks, __ATOMIC_ACQUIRE)) return false; // each launch asks, for each pointer
    pthread_mutex_lock(&lock);
    const PoolBlock *block = if_valid(ranges_search(&current, address).holder, address);
    bool is_among_blocks = is_pooled(block, address);
    if (block && range_holds(extent_of(block), address, 1)) *bounds = extent_of(block);
    pthread_mutex_unlock(&lock);
    return is_among_blocks;
}

bool pool_blocks_record(uint64_t address, Allocation *record) {
    pthread_mutex_lock(&lock);
    const PoolBlock *block = current.root ? if_valid(ranges_search(&current, address).holder, address) : NULL;
    bool is_found = block && range_holds(extent_of(block), address, 1);
    if (is_found) *record = block->record;
    pthread_mutex_unlock(&lock);
    return is_found;
}

// What the blocks that a kernel may mean have to say of an access.
typedef struct BlockSearch {
    const CheckRequest *request;
    uint64_t oldest, latest; // of the launches that may be running
    PoolBlock *holder;       // of the access
    PoolBlock *rooted;       // it holds the pointer that the address was made from
    PoolBlock *both;
    PoolBlock *padded; // the access starts in it or in its padding
} BlockSearch;

// The oldest block that fits is taken, as the oldest launch is the likeliest to be running.
static void consider(BlockSearch *search, PoolBlock *block) {
    const CheckRequest *request = search->request;
    if (!block || block->died < search->oldest || !if_valid(&block->range, block->range.low)) return;
    bool holds = range_holds(extent_of(block), request->address, request_size(request));
    if (holds && !search->holder) search->holder = block;
    if (range_holds(block->range, request->address, 1) && !search->padded) search->padded = block;
    // A kernel that is under way may be told of a later block through memory, but not through its arguments.
    if (!range_holds(extent_of(block), request->root, 1) || (block->born >= search->latest && !block->is_in_graph))
        return;
    if (!search->rooted) search->rooted = block;
    if (holds && !search->both) search->both = block;
}

static void search_locked(BlockSearch *search) {
    size_t cursor = 0;
    ARRAY_EACH (block, &replaced) consider(search, *block);
    consider(search, (PoolBlock *)ranges_search(&current, search->request->root).holder);
    consider(search, (PoolBlock *)ranges_search(&current, search->request->address).holder);
    for (PoolBlock *block; !search->both && (block = map_next(&in_graphs, &cursor));) consider(search, block);
}

static bool judge_locked(const CheckRequest *request, AccessVerdict *verdict) {
    BlockSearch search = {request, launches_oldest_checked(), launches_latest_checked()};
    search_locked(&search);
    bool must_stay = request->flags & REQUEST_FLAG_EXACT && search.rooted && search.rooted->range.low == request->root;
    if (!must_stay && !is_pooled(search.padded, request->address)) return false;
    PoolBlock *good = search.both ?: must_stay ? NULL : search.holder;
    if (good) good->was_given_out = true;
    const PoolBlock *meant = good ?: search.rooted ?: search.padded;
    if (!meant) meant = if_valid(ranges_search(&current, request->address).before, request->address);
    *verdict = (AccessVerdict){good ? extent_of(good) : (Bounds){0}, meant, meant ? meant->record : (Allocation){0}};
    return true;
}

bool pool_blocks_judge(const CheckRequest *request, AccessVerdict *verdict) {
    pthread_mutex_lock(&lock);
    bool is_judged = current.root && judge_locked(request, verdict);
    pthread_mutex_unlock(&lock);
    return is_judged;
}
