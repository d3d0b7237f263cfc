#include "engine/state/cluster_order.h"

#include "engine/sample.h"
#include "engine/state/hooks.h"
#include "engine/state/warp.h"

enum {
    WINDOW = 8,        // of a grid that the device does not hold
    WHOLE_WINDOW = 64, // a debugger and a trace have a bit for each cluster of a window
    MAX_CANCELLED = 7, // by one cluster: enough to go round a ring of responses, and to leave work for other blocks
    MAX_HOLDS = 64,    // for one cluster
    ROUNDS_HELD = 16,  // how often it is then passed over
};

uint64_t cluster_order_window(const Launch *launch) {
    if (launch->cluster_count <= launch->max_resident) return WHOLE_WINDOW;
    return launch->max_resident >= 2 * (uint64_t)WINDOW ? WINDOW : 1;
}

static uint64_t common_divisor(uint64_t a, uint64_t b) { return b ? common_divisor(b, a % b) : a; }

uint64_t cluster_order_at(const Launch *launch, uint64_t n) {
    LaunchSample *sample = launch->request.sample;
    if (sample) return sample->cluster_at(sample, n);
    unsigned traits = schedule_traits(launch->seed);
    if (!(traits & (SCHEDULE_REVERSES | SCHEDULE_SHUFFLES))) return n;
    uint64_t window = cluster_order_window(launch), start = n - n % window;
    uint64_t size = min_u64(window, launch->cluster_count - start), place = n - start;
    if (traits & SCHEDULE_REVERSES) return start + size - 1 - place;
    uint64_t random = hash_mix(launch->seed, start), stride = random % size + 1;
    while (common_divisor(stride, size) != 1) stride++;
    return start + (place * stride + (random >> 32)) % size;
}

// A request may always fail. It does where the clusters that have started must be known from their number.
bool cluster_order_cancel(Cluster *cluster, uint64_t *index) {
    Launch *launch = cluster->launch;
    if (launch->trace || debugger_hooks || cluster->cancelled >= MAX_CANCELLED) return false;
    pthread_mutex_lock(&launch->lock);
    bool is_left = launch->claimed < launch->cluster_count;
    if (is_left) {
        *index = cluster_order_at(launch, launch->claimed++);
        launch->finished++;
    }
    pthread_mutex_unlock(&launch->lock);
    cluster->cancelled += is_left;
    return is_left;
}

uint64_t schedule_warp_shuffle(const Cluster *cluster) {
    enum { BACKWARDS = 2 };
    uint64_t seed = cluster->launch->seed;
    if (schedule_traits(seed) & SCHEDULE_SHUFFLES) return hash_mix(seed, cluster->index + cluster->instructions);
    return schedule_traits(seed) & SCHEDULE_REVERSES ? BACKWARDS : 0;
}

// The last to start is the one that completes a barrier, and so would go straight through it.
static bool is_held_back(const Cluster *cluster) {
    const Launch *launch = cluster->launch;
    uint64_t first_wave = min_u64(launch->cluster_count, cluster_order_window(launch));
    bool shuffles = schedule_traits(launch->seed) & SCHEDULE_SHUFFLES;
    return cluster->index ==
           cluster_order_at(launch, shuffles ? hash_mix(launch->seed, 0) % first_wave : first_wave - 1);
}

void schedule_after_signal(Warp *warp) {
    Cluster *cluster = warp->block->cluster;
    unsigned traits = schedule_traits(cluster->launch->seed);
    bool holds = traits & SCHEDULE_HOLDS_BACK && is_held_back(cluster);
    if (!(holds || traits & SCHEDULE_ALTERNATES) || cluster->holds >= MAX_HOLDS || warp->has_trace) return;
    cluster->holds++;
    cluster->rounds_held = holds ? ROUNDS_HELD : 0;
    cluster->polled_global = true;
    warp_yield(warp);
    warp->stop = NULL;
}
