#include "check/dropped_loads.h"

#include "base/map.h"
#include "check/load_replay.h"
#include "finding/finding.h"
#include "ir/demand.h"
#include "ir/translate.h"
#include "ptx/ptx.h"

#include <pthread.h>

enum { MAX_KEPT = 1 << 14, MAX_KEPT_LOADS = 1 << 20 };

static const LoadUse surely_used = {ALL_LANES};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Map uses;    // by the key of a launch's warp, mixed with a site; with site 0, that the warp has been analysed
static Map replays; // a ReplayedLoads for a thread, a site and an allocation; PassedValues; LoadUsers
static size_t replayed_loads;
static _Thread_local uint64_t latest_used; // its key_of_used
static Arena arena;
static IrFunction translated; // the kernel of the launch that has this key
static uint64_t translated_key;

static const IrFunction *translate_locked(const LoadingLaunch *launch) {
    if (translated.ptx && translated_key == launch->key) return &translated;
    ir_free(&translated);
    translated = (IrFunction){0};
    translated_key = launch->key;
    const PtxBody *body = ptx_body(launch->kernel, &(PtxError){0});
    if (!body || !ir_translate(&translated, launch->kernel, body)) translated.ptx = NULL;
    return translated.ptx ? &translated : NULL;
}

static IrBlockFacts facts_of(const LoadingLaunch *launch, uint64_t block) {
    return (IrBlockFacts){launch->config->grid, dim3_at(launch->config->grid, block), launch->parameters};
}

static bool note_use(uint64_t key, LoadUse use) {
    LoadUse *kept = map_get(&uses, key);
    if (kept) {
        *kept = (LoadUse){kept->lanes | use.lanes, kept->is_uniform || use.is_uniform};
        return true;
    }
    return (kept = arena_copy(&arena, &use, sizeof use)) && map_put(&uses, key, kept);
}

static bool note_loads(const IrLaneValues *lanes, const LaneMask *demand, uint64_t warp_key) {
    ARRAY_EACH (load, &lanes->function->instructions) {
        if (!ir_has(load, IR_ACCESSES) && load->opcode != IR_EFFECT) continue;
        if (load->opcode == IR_STORE) continue;
        // What else reads memory at the site, such as an asynchronous copy, is not followed.
        LoadUse use = load->opcode == IR_LOAD ? (LoadUse){0, !lanes->values[ir_input(load, 0)].varies} : surely_used;
        IR_EACH_OUTPUT (output, load) use.lanes |= demand[*output];
        use.lanes &= lanes->reaching[load->block];
        if (load->ptx && !note_use(hash_mix(warp_key, site_of(lanes->function->ptx, load->written)), use)) return false;
    }
    return true;
}

static void forget_uses(void) {
    map_free(&uses);
    map_free(&replays);
    replayed_loads = 0;
    arena_free(&arena);
}

static void analyse_locked(const LoadingLaunch *launch, uint64_t block, unsigned warp, uint64_t warp_key) {
    IrBlockFacts facts = facts_of(launch, block);
    if (uses.count > MAX_KEPT) forget_uses();
    const IrFunction *function = translate_locked(launch);
    IrLaneValues lanes = {0};
    LaneMask *demand = function && ir_find_lane_values(&lanes, function, launch->config->block, warp,
                                                       block == ANY_BLOCK ? NULL : &facts)
                           ? ir_find_demand(&lanes)
                           : NULL;
    if (!demand || !note_loads(&lanes, demand, warp_key) || !note_use(hash_mix(warp_key, 0), surely_used))
        forget_uses();
    free(demand);
    ir_lane_values_free(&lanes);
}

static uint64_t key_of_used(const LoadingLaunch *launch, Site load) { return hash_mix(~launch->key, load); }

static LoadUse find_use_locked(const LoadingLaunch *launch, Site load, uint64_t block, unsigned warp,
                               uint64_t warp_key) {
    if (block != ANY_BLOCK && map_get(&uses, key_of_used(launch, load))) return surely_used;
    if (!map_get(&uses, hash_mix(warp_key, 0))) analyse_locked(launch, block, warp, warp_key);
    return *((const LoadUse *)map_get(&uses, hash_mix(warp_key, load)) ?: &surely_used);
}

LoadUse load_use(const LoadingLaunch *launch, Site load, uint64_t block, unsigned warp) {
    // A true race asks the same for each of its elements, on every worker.
    static _Thread_local struct {
        uint64_t key;
        LoadUse use;
    } latest_answers[2];
    __auto_type latest = &latest_answers[block == ANY_BLOCK];
    uint64_t warp_key = hash_mix(hash_mix(launch->key, block), warp), key = hash_mix(warp_key, load);
    if (key == latest->key) return latest->use;
    pthread_mutex_lock(&lock);
    latest->use = find_use_locked(launch, load, block, warp, warp_key);
    latest->key = key;
    pthread_mutex_unlock(&lock);
    return latest->use;
}

// Copies an ARRAY and its items, and files the copy among the replays.
#define KEEP_LIST(key, list) keep_list_locked(key, (list)->items, (list)->count, sizeof *(list)->items)

static void *keep_list_locked(uint64_t key, const void *items, size_t count, size_t item_size) {
    ARRAY(void) list = {count ? arena_copy(&arena, items, count * item_size) : NULL, count};
    void *kept = list.items || !count ? arena_copy(&arena, &list, sizeof list) : NULL;
    replayed_loads += count + 1;
    return kept && map_put(&replays, key, kept) ? kept : NULL;
}

static const PassedValues *find_takers_locked(const ReplayedThread *any, uint64_t key) {
    static PassedValues unknown;
    PassedValues *kept = map_get(&replays, key), taken = {0};
    if (!kept)
        kept = replay_takers(any, &taken) ? KEEP_LIST(key, &taken) : map_put(&replays, key, &unknown) ? &unknown : NULL;
    ARRAY_FREE(&taken);
    return kept == &unknown ? NULL : kept;
}

static const ReplayedLoads *replay_locked(const LoadingLaunch *launch, Site load, uint64_t block, unsigned thread,
                                          const Allocation *allocation) {
    uint64_t key = hash_mix(hash_mix(hash_mix(hash_mix(launch->key, block), thread), load), allocation->serial);
    ReplayedLoads *kept = map_get(&replays, key);
    if (kept || map_get(&uses, key_of_used(launch, load))) return kept;
    if (replayed_loads > MAX_KEPT_LOADS) forget_uses();
    IrBlockFacts facts = facts_of(launch, block);
    ReplayedThread replayed = {translate_locked(launch), &facts, launch->config->block, thread, load, allocation};
    if (!replayed.function) return NULL;
    replayed.taken = find_takers_locked(&replayed, hash_mix(hash_mix(~launch->key, block), allocation->serial));
    ReplayedLoads loads = replay_loads(&replayed);
    kept = KEEP_LIST(key, &loads);
    ARRAY_FREE(&loads);
    return kept;
}

static bool holds(const ReplayedLoad *load, uint64_t address) {
    return load->bytes.low <= address && address < load->bytes.high;
}

// The one interval between barriers in which the thread stores to the address, or 0.
static uint32_t interval_of(const ReplayedLoads *stores, uint64_t address) {
    uint32_t interval = 0;
    ARRAY_EACH (store, stores) {
        if (!holds(store, address)) continue;
        if (!store->interval || (interval && interval != store->interval)) return 0;
        interval = store->interval;
    }
    return interval;
}

static bool drops_all_at(const ReplayedLoads *loads, uint64_t address, uint32_t interval) {
    bool is_found = false;
    ARRAY_EACH (load, loads) {
        if (!holds(load, address) || (interval && load->interval && load->interval != interval)) continue;
        if (load->is_used) return false;
        is_found = true;
    }
    return is_found;
}

bool load_is_dropped_by(const LoadingLaunch *launch, const RacingLoad *load) {
    const Allocation *allocation = load->allocation;
    if (!allocation || key_of_used(launch, load->site) == latest_used) return false;
    uint64_t address = allocation->address + load->offset;
    bool is_dropped = true;
    pthread_mutex_lock(&lock);
    const ReplayedLoads *stores =
        load->store ? replay_locked(launch, load->store, load->block, load->storing_thread, allocation) : NULL;
    uint32_t interval = stores ? interval_of(stores, address) : 0;
    FOR_EACH_BIT (lane, load->lanes) {
        const ReplayedLoads *loads =
            replay_locked(launch, load->site, load->block, load->warp * WARP_SIZE + lane, allocation);
        if (!(is_dropped = loads && drops_all_at(loads, address, interval))) break;
    }
    pthread_mutex_unlock(&lock);
    return is_dropped;
}

typedef struct LoadUser {
    Range bytes;
    uint32_t block, thread;
} LoadUser;

typedef ARRAY(LoadUser) LoadUsers;

static int by_address(const void *a, const void *b) {
    const LoadUser *first = a, *second = b;
    if (first->bytes.low != second->bytes.low) return first->bytes.low < second->bytes.low ? -1 : 1;
    return first->block != second->block ? (int)(first->block - second->block) : (int)(first->thread - second->thread);
}

static bool may_order_blocks(const IrFunction *function) {
    ARRAY_EACH (instruction, &function->instructions)
        if (instruction->opcode == IR_ATOMIC || instruction->opcode == IR_CALL ||
            (instruction->opcode == IR_LOAD && !ir_is_weak_load(instruction)))
            return true;
    return false;
}

static bool list_users_locked(const LoadingLaunch *launch, Site load, const Allocation *allocation, LoadUsers *users) {
    enum { MAX_THREADS = 1 << 16 };
    uint64_t threads = dim3_volume(launch->config->block), blocks = dim3_volume(launch->config->grid), seen = 0;
    const IrFunction *function = translate_locked(launch);
    if (!function || may_order_blocks(function) || dim3_volume(launch->config->cluster) > 1 ||
        blocks > MAX_THREADS / threads)
        return false;
    for (uint32_t i = 0; i < blocks * threads; i++) {
        const ReplayedLoads *loads = replay_locked(launch, load, i / threads, i % threads, allocation);
        if (!loads || (seen += loads->count) > MAX_KEPT_LOADS) return false;
        ARRAY_EACH (each, loads)
            if (each->is_used &&
                (!each->bytes.low || !ARRAY_PUSH(users, (LoadUser){each->bytes, i / threads, i % threads})))
                return false;
    }
    if (users->count) qsort(users->items, users->count, sizeof *users->items, by_address);
    return true;
}

static const LoadUser *user_among(const LoadUsers *users, uint64_t address, uint64_t but_block) {
    enum { WIDEST = 16 };
    const LoadUser *user = users->items, *end = user + users->count;
    for (const LoadUser *above = end; user < above;) {
        const LoadUser *middle = user + (above - user) / 2;
        if (middle->bytes.low + WIDEST <= address)
            user = middle + 1;
        else
            above = middle;
    }
    for (; user < end && user->bytes.low <= address; user++)
        if (address < user->bytes.high && user->block != but_block) return user;
    return NULL;
}

bool load_find_user(const LoadingLaunch *launch, Site load, uint64_t but_block, const Allocation *allocation,
                    uint64_t offset, uint64_t *block, unsigned *thread) {
    static LoadUsers unknown;
    uint64_t key = hash_mix(hash_mix(key_of_used(launch, load), ANY_BLOCK), allocation->serial);
    pthread_mutex_lock(&lock);
    LoadUsers *users = map_get(&replays, key), listed = {0};
    if (!users && !(list_users_locked(launch, load, allocation, &listed) && (users = KEEP_LIST(key, &listed)))) {
        finding_unchecked("races with reads of an element that many blocks load, and some of them drop");
        UNUSED bool is_kept = map_put(&replays, key, users = &unknown);
    }
    const LoadUser *user = users->count ? user_among(users, allocation->address + offset, but_block) : NULL;
    if (user) {
        *block = user->block;
        *thread = user->thread;
    }
    pthread_mutex_unlock(&lock);
    ARRAY_FREE(&listed);
    return user;
}

void load_note_used(const LoadingLaunch *launch, Site load) {
    if (key_of_used(launch, load) == latest_used) return;
    pthread_mutex_lock(&lock);
    if (note_use(key_of_used(launch, load), surely_used)) latest_used = key_of_used(launch, load);
    pthread_mutex_unlock(&lock);
}
