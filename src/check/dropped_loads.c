#include "check/dropped_loads.h"

#include "base/map.h"
#include "ir/demand.h"
#include "ir/translate.h"
#include "ptx/ptx.h"

#include <pthread.h>

enum { MAX_KEPT = 1 << 14 };

static const LoadUse surely_used = {ALL_LANES};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Map uses; // by the key of a launch's warp, mixed with a site; with site 0, that the warp has been analysed
static Arena arena;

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
    arena_free(&arena);
}

static void analyse_locked(const LoadingLaunch *launch, uint64_t block, unsigned warp, uint64_t warp_key) {
    const PtxFunction *kernel = launch->kernel;
    IrBlockFacts facts = {launch->config->grid, dim3_at(launch->config->grid, block), launch->parameters};
    if (uses.count > MAX_KEPT) forget_uses();
    const PtxBody *body = ptx_body(kernel, &(PtxError){0});
    IrFunction function = {0};
    IrLaneValues lanes = {0};
    LaneMask *demand =
        body && ir_translate(&function, kernel, body) &&
                ir_find_lane_values(&lanes, &function, launch->config->block, warp, block == ANY_BLOCK ? NULL : &facts)
            ? ir_find_demand(&lanes)
            : NULL;
    if (!demand || !note_loads(&lanes, demand, warp_key) || !note_use(hash_mix(warp_key, 0), surely_used))
        forget_uses();
    free(demand);
    ir_lane_values_free(&lanes);
    ir_free(&function);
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

void load_note_used(const LoadingLaunch *launch, Site load) {
    static _Thread_local uint64_t latest_key;
    if (key_of_used(launch, load) == latest_key) return;
    pthread_mutex_lock(&lock);
    if (note_use(key_of_used(launch, load), surely_used)) latest_key = key_of_used(launch, load);
    pthread_mutex_unlock(&lock);
}
