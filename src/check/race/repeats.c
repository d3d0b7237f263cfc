#include "check/race/repeats.h"

#include "check/thread_set.h"

// How many accesses must race with nothing new. While some threads are unmarked, it is enough for a whole slice of one
// warp, so that the others have run.
enum { PATIENCE_WHEN_ALL_MARKED = 1 << 7, PATIENCE = 1 << 13 };
enum { PATIENCE_FOR_STREAMS = 1 << 10 }; // lanes

struct RepeatedBug {
    uint64_t thread_map, block_map;
    uint64_t site_filter;
    uint64_t without_news; // racing accesses
};

static uint64_t load(const uint64_t *word) { return __atomic_load_n(word, __ATOMIC_RELAXED); }

// Gives whether any bit was new.
static bool add_bits(uint64_t *map, uint64_t bits) {
    return bits & ~load(map) && bits & ~__atomic_fetch_or(map, bits, __ATOMIC_RELAXED);
}

static uint64_t site_bit(Site site) { return (uint64_t)1 << site % 64; }

RepeatedBug *repeats_find_bug(const RaceLaunch *launch, uint64_t key, const Race *race) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static Map bugs;
    key = hash_mix(hash_mix(key, launch->blocks), launch->threads);
    pthread_mutex_lock(&lock);
    RepeatedBug *bug = map_get(&bugs, key);
    if (!bug && (bug = calloc(1, sizeof *bug)) && !map_put(&bugs, key, bug)) {
        free(bug);
        bug = NULL;
    }
    pthread_mutex_unlock(&lock);
    if (bug && add_bits(&bug->site_filter, site_bit(race->later.site) | site_bit(race->earlier.site)))
        __atomic_store_n(&bug->without_news, 0, __ATOMIC_RELAXED);
    return bug;
}

static bool is_settled(const RepeatedBug *bug, const RaceLaunch *launch) {
    bool all_are_marked =
        (unsigned)__builtin_popcountll(load(&bug->thread_map)) == min_u64(launch->threads, THREAD_MAP_CELLS);
    return load(&bug->without_news) >= (all_are_marked ? PATIENCE_WHEN_ALL_MARKED : PATIENCE);
}

void repeats_begin_block(RaceBlock *block) {
    MutedSites *muted = &block->muted;
    uint64_t cell = map_cell(block->agent - block->launch->first, block->launch->blocks);
    muted->filter = muted->lockstep_filter = 0;
    FOR_EACH_BIT (place, muted->used) {
        const RepeatedBug *bug = muted->sites[place].bug;
        if (load(&bug->block_map) & cell && is_settled(bug, block->launch))
            *(muted->sites[place].is_lockstep ? &muted->lockstep_filter : &muted->filter) |= (uint64_t)1 << place;
    }
}

static void add_site(RaceBlock *block, RepeatedBug *bug, const Race *race, Site site) {
    MutedSites *muted = &block->muted;
    const SharedVariable *variable = race->allocation ? NULL : race_variable_at(&block->launch->info, race->offset);
    bool is_lockstep = race->cause == CAUSE_LOCKSTEP;
    if ((!race->allocation && !variable) || (is_lockstep && muted->filter & site_bit(site))) return;
    muted->sites[site % MUTED_SITES] =
        (MutedSite){site, race->allocation, variable ? variable->offset : 0, variable ? variable->size : UINT64_MAX,
                    bug,  is_lockstep};
    muted->used |= site_bit(site);
}

static void list_muting(RaceLaunch *launch) {
    if (first_time(&launch->has_listed_repeats))
        finding_unchecked("further repeats of a race in %s, so its count is too low", launch->info.kernel);
}

static uint64_t caller_of(const RaceLaunch *launch) {
    return hash_string(launch->info.work->stack, launch->info.kernel) | 1;
}

bool repeats_mute_streams_locked(const RaceShadow *shadow, const RaceLaunch *launch) {
    for (size_t i = 0; i < MUTED_CALLERS && shadow->muted_callers[i]; i++)
        if (shadow->muted_callers[i] == caller_of(launch)) return true;
    return false;
}

void repeats_note_stream_race(RaceBlock *block, const RepeatedRace *repeat, const Race *race) {
    RaceShadow *shadow = __atomic_load_n(&race->allocation->races, __ATOMIC_ACQUIRE);
    if (!shadow || !repeat->count || repeat->count % PATIENCE_FOR_STREAMS) return;
    pthread_mutex_lock(&shadow->lock);
    if (!repeats_mute_streams_locked(shadow, block->launch)) {
        memmove(shadow->muted_callers + 1, shadow->muted_callers, (MUTED_CALLERS - 1) * sizeof(uint64_t));
        shadow->muted_callers[0] = caller_of(block->launch);
    }
    if (shadow->current_launch == block->launch->first)
        __atomic_store_n(&shadow->has_unordered_work, false, __ATOMIC_RELAXED);
    pthread_mutex_unlock(&shadow->lock);
    list_muting(block->launch);
}

void repeats_note(RaceBlock *block, const RepeatedRace *repeat, const Race *race) {
    RepeatedBug *bug = repeat->bug;
    MutedSites *muted = &block->muted;
    add_bits(&bug->block_map, repeat->block_map);
    if (add_bits(&bug->thread_map, repeat->thread_map)) __atomic_store_n(&bug->without_news, 0, __ATOMIC_RELAXED);
    bool is_new_access = muted->counted != block->judged;
    muted->counted = block->judged;
    if (!is_settled(bug, block->launch)) {
        if (is_new_access) __atomic_add_fetch(&bug->without_news, 1, __ATOMIC_RELAXED);
        return;
    }
    uint64_t sites = site_bit(race->later.site) | site_bit(race->earlier.site);
    if (!is_new_access && !(sites & ~(muted->filter | (race->cause == CAUSE_LOCKSTEP ? muted->lockstep_filter : 0))))
        return;
    if (!muted->sites && !(muted->sites = calloc(MUTED_SITES, sizeof *muted->sites))) return;
    list_muting(block->launch);
    add_site(block, bug, race, race->later.site);
    add_site(block, bug, race, race->earlier.site);
    repeats_begin_block(block);
}
