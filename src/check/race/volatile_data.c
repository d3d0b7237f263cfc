#include "check/race/volatile_data.h"

#include "check/sync.h"

enum { WORD = 4, POLLED_LOG = 17, MAX_KEPT = 64, PAIR_BUCKETS = 256, KEPT_FOR_EACH_PAIR = 4 };

typedef struct VolatileRaces {
    uint64_t
        polled[(1 << POLLED_LOG) / 64];  // a bit for each word, by its hash; all blocks share those of shared memory
    uint8_t kept_by_sites[PAIR_BUCKETS]; // this and the rest change under the launch's lock
    size_t count;
    bool has_flags;
    Race kept[MAX_KEPT];
} VolatileRaces;

void race_track_volatile(RaceLaunch *launch) {
    if (!(launch->volatiles = calloc(1, sizeof *launch->volatiles)))
        finding_unchecked("races on volatile data in %s: there was no room to track them", launch->info.kernel);
}

static uint64_t bit_of(const Allocation *allocation, uint64_t offset) {
    return ((allocation ? allocation->address : 0) + offset) / WORD * 0x9e3779b97f4a7c15u >> (64 - POLLED_LOG);
}

bool volatile_is_flag(const RaceLaunch *launch, const Allocation *allocation, uint64_t offset) {
    uint64_t bit = bit_of(allocation, offset);
    return __atomic_load_n(&launch->volatiles->polled[bit / 64], __ATOMIC_RELAXED) >> bit % 64 & 1;
}

void race_note_poll(RaceBlock *block, const Access *access) {
    RaceLaunch *launch = block->launch;
    if (!launch->volatiles) return;
    first_time(&launch->volatiles->has_flags);
    FOR_EACH_BIT (lane, access->shape == SHAPE_UNIFORM ? access->mask & -access->mask : access->mask) {
        uint64_t start = access_offset(access, lane);
        for (uint64_t offset = start; offset < start + access->size; offset += WORD) {
            if (volatile_is_flag(launch, access->allocation, offset)) continue;
            uint64_t bit = bit_of(access->allocation, offset);
            __atomic_fetch_or(&launch->volatiles->polled[bit / 64], (uint64_t)1 << bit % 64, __ATOMIC_RELAXED);
        }
    }
}

void volatile_keep(RaceLaunch *launch, const Race *race) {
    VolatileRaces *races = launch->volatiles;
    uint8_t *kept = &races->kept_by_sites[hash_mix(race->later.site, race->earlier.site) % PAIR_BUCKETS];
    if (__atomic_load_n(kept, __ATOMIC_RELAXED) >= KEPT_FOR_EACH_PAIR) return;
    pthread_mutex_lock(&launch->lock);
    __atomic_add_fetch(kept, 1, __ATOMIC_RELAXED);
    if (races->count < MAX_KEPT) races->kept[races->count++] = *race;
    pthread_mutex_unlock(&launch->lock);
}

// After an error, these most likely lack the same barrier.
void volatile_end(RaceLaunch *launch) {
    VolatileRaces *races = launch->volatiles;
    for (size_t i = 0; races && i < races->count && !launch->has_error; i++) {
        Race *race = &races->kept[i];
        // Any volatile load looks like an attempt to synchronise, but with nothing polled there was none.
        if (!races->has_flags) race->attempt = ATTEMPT_NONE;
        if (!volatile_is_flag(launch, race->allocation, race->offset)) report_now(launch, race);
    }
    free(races);
    launch->volatiles = NULL;
}

#define NO_ORDER "volatile keeps a value out of registers, but orders nothing; "

const char *volatile_hint(const Race *race) {
    const RacingAccess *a = &race->later, *b = &race->earlier;
    bool same_block = a->agent == b->agent;
    if (race->attempt == ATTEMPT_UNACQUIRED)
        return NO_ORDER "the lock's last holder fenced before it let go, so put __threadfence() after taking it too; "
                        "__threadfence_block() serves only within one block";
    if (race->attempt == ATTEMPT_TOO_SOON && !same_block)
        return NO_ORDER "the other block's fence and signal do not cover that access, which must come before both";
    if (race->attempt == ATTEMPT_NARROW_FENCE && !same_block)
        return NO_ORDER "__threadfence_block() reaches only its own block, so use __threadfence()";
    if (race->attempt != ATTEMPT_NONE)
        return NO_ORDER "a lock or flag that guards this needs __threadfence() before it is set and after it is seen, "
                        "in every thread that touches the data";
    if (a->kind == ACCESS_ATOMIC || b->kind == ACCESS_ATOMIC)
        return NO_ORDER "put a barrier or a second kernel between this and the atomic update";
    return same_block ? NO_ORDER "put __syncthreads() between the two, or if threads update one element, use an atomic "
                                 "such as atomicAdd"
                      : NO_ORDER "if blocks update one element, use an atomic such as atomicAdd; otherwise split the "
                                 "kernel in two, or use grid.sync()";
}
