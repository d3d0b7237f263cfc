#include "gpu/monitor/launches.h"

#include "base/dim3.h"
#include "base/map.h"

#include <pthread.h>
#include <string.h>

enum { USUAL_PARAMETERS = 120 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Map units;
static uint32_t last_unit;
static LaunchRecord ring[REMEMBERED_LAUNCHES];
static uint64_t latest, latest_checked, settled; // read without the lock too

uint32_t units_register(const PtxModule *unit) {
    pthread_mutex_lock(&lock);
    uint32_t number = map_put(&units, last_unit + 1, (void *)unit) ? ++last_unit : 0;
    pthread_mutex_unlock(&lock);
    return number;
}

void units_unregister(uint32_t number) {
    pthread_mutex_lock(&lock);
    const PtxModule *unit = map_remove(&units, number);
    for (LaunchRecord *launch = ring; launch < ring + REMEMBERED_LAUNCHES; launch++)
        if (launch->function && launch->function->module == unit) launch->function = NULL;
    pthread_mutex_unlock(&lock);
}

const PtxModule *units_find(uint32_t number) {
    pthread_mutex_lock(&lock);
    const PtxModule *unit = map_get(&units, number);
    pthread_mutex_unlock(&lock);
    return unit;
}

uint64_t launches_note(const LaunchRecord *launch, const void *arguments) {
    pthread_mutex_lock(&lock);
    uint64_t serial = __atomic_add_fetch(&latest, 1, __ATOMIC_RELEASE);
    LaunchRecord *kept = &ring[serial % REMEMBERED_LAUNCHES];
    Text room = {kept->arguments.bytes, 0, kept->arguments.capacity};
    if (launch->is_checked) __atomic_store_n(&latest_checked, serial, __ATOMIC_RELEASE);
    *kept = *launch;
    kept->serial = serial;
    kept->arguments = room;
    if (launch->function) text_append(&kept->arguments, arguments, launch->function->parameter_size);
    if (kept->arguments.failed) kept->function = NULL;
    pthread_mutex_unlock(&lock);
    return serial;
}

void launches_set_stack(uint64_t serial, HostStack stack) {
    pthread_mutex_lock(&lock);
    if (ring[serial % REMEMBERED_LAUNCHES].serial == serial) ring[serial % REMEMBERED_LAUNCHES].stack = stack;
    // The next launch would otherwise allocate this while the GPU waits.
    Text *room = &ring[(latest + 1) % REMEMBERED_LAUNCHES].arguments;
    if (!room->capacity) text_append(room, (char[USUAL_PARAMETERS]){0}, USUAL_PARAMETERS);
    pthread_mutex_unlock(&lock);
}

void launches_settle(uint64_t serial) {
    __atomic_store_n(&settled, max_u64(launches_settled(), serial), __ATOMIC_RELEASE);
}

void launches_settle_stream(uint64_t serial, const void *stream) {
    pthread_mutex_lock(&lock);
    for (; serial > launches_settled() && latest - serial < REMEMBERED_LAUNCHES; serial--) {
        LaunchRecord *launch = &ring[serial % REMEMBERED_LAUNCHES];
        if (launch->stream != stream) continue;
        if (launch->has_ended) break;
        launch->has_ended = true;
    }
    pthread_mutex_unlock(&lock);
}

static bool is_pending(const LaunchRecord *launch) { return launch->serial > launches_settled() && !launch->has_ended; }

uint64_t launches_latest(void) { return __atomic_load_n(&latest, __ATOMIC_ACQUIRE); }
uint64_t launches_settled(void) { return __atomic_load_n(&settled, __ATOMIC_ACQUIRE); }

uint64_t launches_latest_checked(void) { return __atomic_load_n(&latest_checked, __ATOMIC_ACQUIRE); }

uint64_t launches_oldest_checked(void) {
    static uint64_t oldest = 1;
    pthread_mutex_lock(&lock);
    oldest = max_u64(oldest, latest - min_u64(latest, REMEMBERED_LAUNCHES - 1));
    for (const LaunchRecord *launch; oldest <= latest; oldest++)
        if ((launch = &ring[oldest % REMEMBERED_LAUNCHES])->is_checked && is_pending(launch)) break;
    uint64_t found = oldest;
    pthread_mutex_unlock(&lock);
    return found;
}

static LaunchRecord copy_of(const LaunchRecord *launch) {
    if (!launch) return (LaunchRecord){0};
    LaunchRecord copy = *launch;
    copy.arguments = (Text){0};
    text_append(&copy.arguments, launch->arguments.bytes, launch->arguments.length);
    if (copy.arguments.failed) copy.function = NULL;
    return copy;
}

LaunchRecord launches_recall(uint64_t serial) {
    pthread_mutex_lock(&lock);
    const LaunchRecord *launch = &ring[serial % REMEMBERED_LAUNCHES];
    LaunchRecord copy = copy_of(launch->serial == serial ? launch : NULL);
    pthread_mutex_unlock(&lock);
    return copy;
}

// A thread cannot name its launch, so the one that fits best is taken.
static unsigned fit(const LaunchRecord *launch, const CheckRequest *request, const PtxFunction *function) {
    if (!launch->name) return is_pending(launch);
    if (!launch->is_checked || !launch->function || (function->is_kernel && launch->function != function) ||
        !dim3_equal(launch->grid, request->grid) || !dim3_equal(launch->block, request->block) ||
        launch->dynamic_shared != request->dynamic_shared)
        return 0;
    bool has_root = memmem(text_string(&launch->arguments), launch->arguments.length, &request->root, sizeof(uint64_t));
    return 2 + is_pending(launch) + 2 * has_root;
}

LaunchRecord launches_match(const CheckRequest *request, const PtxFunction *function) {
    pthread_mutex_lock(&lock);
    const LaunchRecord *best = NULL;
    unsigned best_fit = 1;
    for (uint64_t serial = latest; serial && latest - serial < REMEMBERED_LAUNCHES; serial--) {
        const LaunchRecord *launch = &ring[serial % REMEMBERED_LAUNCHES];
        unsigned found = fit(launch, request, function);
        // Among equals, the oldest that may be running is the likeliest to be.
        if (found < best_fit || (best && found == best_fit && !is_pending(launch))) continue;
        best = launch;
        best_fit = found;
    }
    LaunchRecord copy = copy_of(best);
    pthread_mutex_unlock(&lock);
    return copy;
}
