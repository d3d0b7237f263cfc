#include "check/race/volatile_data.h"

#include "check/sync.h"

enum { WORD = 4, SHARED_WORDS = 1 << 16, MAX_POLLED = 64, MAX_KEPT = 64, PAIR_BUCKETS = 256, KEPT_FOR_EACH_PAIR = 4 };

// A bit for each word of an allocation.
typedef struct PolledWords {
    const Allocation *allocation;
    uint8_t *bits;
} PolledWords;

typedef struct VolatileRaces {
    uint8_t polled_shared[SHARED_WORDS / 8]; // all blocks share these
    PolledWords polled[MAX_POLLED];          // an entry is whole before it is counted, and then stays as it is
    size_t polled_count;
    bool has_lost_track;                 // then all of global memory counts as flags
    uint8_t kept_by_sites[PAIR_BUCKETS]; // this and the rest change under the launch's lock
    size_t count;
    bool has_flags;
    Race kept[MAX_KEPT];
} VolatileRaces;

void race_track_volatile(RaceLaunch *launch) {
    if (!(launch->volatiles = calloc(1, sizeof *launch->volatiles)))
        finding_unchecked("races on volatile data in %s: there was no room to track them", launch->info.kernel);
}

static uint8_t *polled_bits(VolatileRaces *races, const Allocation *allocation) {
    if (!allocation) return races->polled_shared;
    for (size_t i = __atomic_load_n(&races->polled_count, __ATOMIC_ACQUIRE); i--;)
        if (races->polled[i].allocation == allocation) return races->polled[i].bits;
    return NULL;
}

static uint8_t *add_polled(RaceLaunch *launch, const Allocation *allocation) {
    VolatileRaces *races = launch->volatiles;
    pthread_mutex_lock(&launch->lock);
    uint8_t *bits = polled_bits(races, allocation);
    if (!bits && races->polled_count < MAX_POLLED && (bits = calloc(allocation->size / WORD / 8 + 1, 1))) {
        races->polled[races->polled_count] = (PolledWords){allocation, bits};
        __atomic_add_fetch(&races->polled_count, 1, __ATOMIC_RELEASE);
    }
    pthread_mutex_unlock(&launch->lock);
    if (!bits && first_time(&races->has_lost_track))
        finding_unchecked("races on volatile data in %s: it has flags in too many allocations", launch->info.kernel);
    return bits;
}

// A widened load may reach past the end.
static uint64_t word_of(const Allocation *allocation, uint64_t offset) {
    return allocation ? min_u64(offset, allocation->size) / WORD : offset / WORD % SHARED_WORDS;
}

static bool has_bit(const uint8_t *bits, uint64_t word) {
    return __atomic_load_n(&bits[word / 8], __ATOMIC_RELAXED) >> word % 8 & 1;
}

bool volatile_is_flag(const RaceLaunch *launch, const Allocation *allocation, uint64_t offset) {
    const uint8_t *bits = polled_bits(launch->volatiles, allocation);
    return bits ? has_bit(bits, word_of(allocation, offset))
                : __atomic_load_n(&launch->volatiles->has_lost_track, __ATOMIC_RELAXED);
}

void race_note_poll(RaceBlock *block, const Access *access) {
    RaceLaunch *launch = block->launch;
    if (!launch->volatiles) return;
    first_time(&launch->volatiles->has_flags);
    uint8_t *bits = polled_bits(launch->volatiles, access->allocation) ?: add_polled(launch, access->allocation);
    if (!bits) return;
    FOR_EACH_BIT (lane, access->shape == SHAPE_UNIFORM ? access->mask & -access->mask : access->mask) {
        uint64_t start = access_offset(access, lane);
        for (uint64_t offset = start; offset < start + access->size; offset += WORD) {
            uint64_t word = word_of(access->allocation, offset);
            if (!has_bit(bits, word)) __atomic_fetch_or(&bits[word / 8], 1u << word % 8, __ATOMIC_RELAXED);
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
    for (size_t i = 0; races && i < races->polled_count; i++) free(races->polled[i].bits);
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
