#include "check/known_causes.h"

#include "base/map.h"
#include "finding/diversion.h"

#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Map noted;
static unsigned noted_causes; // a bit for each

static uint64_t key_of(const char *kernel, KnownCause cause, uint64_t subject) {
    // What a run finds that may not count must not hide anything from the one that does.
    return hash_mix(hash_string(cause * 2 + finding_is_diverted(), kernel), subject);
}

void known_cause_note(const char *kernel, KnownCause cause, uint64_t subject) {
    pthread_mutex_lock(&lock);
    bool is_kept = map_put(&noted, key_of(kernel, cause, subject), &noted);
    __atomic_or_fetch(&noted_causes, 1u << cause, __ATOMIC_RELAXED);
    pthread_mutex_unlock(&lock);
    if (!is_kept) finding_our_failure("no memory to note a finding's consequences");
}

bool known_cause_holds(const char *kernel, KnownCause cause, uint64_t subject) {
    if (!(__atomic_load_n(&noted_causes, __ATOMIC_RELAXED) >> cause & 1)) return false;
    pthread_mutex_lock(&lock);
    bool holds = map_get(&noted, key_of(kernel, cause, subject));
    pthread_mutex_unlock(&lock);
    return holds;
}
