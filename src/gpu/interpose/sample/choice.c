#include "gpu/interpose/sample/choice.h"

#include <string.h>

enum {
    NEW_ARGUMENTS = 4,      // of one shape, that count as news
    MAX_SHAPES = 1024,      // of one kernel; further ones share a record
    SMALL_LAUNCH = 1 << 18, // threads
    LAUNCHES_BETWEEN_REPEATS = 64,
    REPEAT_COST_DIVISOR = 50,
    SAMPLES_IN_BUDGET = 6,
};
static const uint64_t shortest_sample = 5 * MILLISECONDS, longest_sample = 200 * MILLISECONDS;
static const uint64_t longest_gap = 10 * MILLISECONDS, shortest_pause = 1000 * MILLISECONDS;
// New shapes and arguments leave this much for new kernels.
static const uint64_t kept_from_shapes = 300 * MILLISECONDS, kept_from_arguments = 700 * MILLISECONDS;

typedef struct ShapeRecord {
    uint64_t arguments[NEW_ARGUMENTS]; // hashes, of launches that were chosen
    size_t argument_count;
    unsigned suspects; // that were chosen
    // Since its latest sample. Only the time counts in which it is launched again and again, so that a sample adds
    // little to any loop.
    uint64_t launches, busy_for;
    uint64_t launched_at, cost;
} ShapeRecord;

static ShapeRecord *shape_of(SampledKernel *kernel, const LaunchConfig *config, CUstream stream) {
    Dim3 sizes[] = {config->grid, config->block, config->cluster};
    uint64_t key = hash_bytes(hash_mix(config->dynamic_shared, (uintptr_t)stream), sizes, sizeof sizes);
    ShapeRecord *shape = map_get(&kernel->shapes, key);
    if (!shape && kernel->shapes.count >= MAX_SHAPES) shape = map_get(&kernel->shapes, key = 0);
    if (shape || !(shape = calloc(1, sizeof *shape)) || map_put(&kernel->shapes, key, shape)) return shape;
    free(shape);
    return NULL;
}

static bool is_among_selected(const SampledKernel *kernel) {
    static uint64_t selected;
    const Settings *chosen = settings();
    uint64_t index = selected;
    selected += kernel->is_selected;
    return kernel->is_selected && index >= chosen->launch_skip &&
           (!chosen->launch_count || index - chosen->launch_skip < chosen->launch_count);
}

static uint64_t time_from(uint64_t left) {
    return left < shortest_sample ? 0 : min_u64(max_u64(left / SAMPLES_IN_BUDGET, shortest_sample), longest_sample);
}

static uint64_t time_for_news(SampledKernel *kernel, ShapeRecord *shape, const uint8_t *arguments) {
    if (shape->argument_count == NEW_ARGUMENTS) return 0;
    uint64_t hash = hash_bytes(0, arguments, kernel->function->parameter_size);
    for (size_t i = 0; i < shape->argument_count; i++)
        if (shape->arguments[i] == hash) return 0;
    uint64_t left = budget_left(ACCOUNT_SAMPLES);
    uint64_t kept = shape->argument_count ? kept_from_arguments : kernel->was_sampled ? kept_from_shapes : 0;
    uint64_t time = time_from(left - min_u64(left, kept));
    if (time) shape->arguments[shape->argument_count++] = hash;
    if (!time && !kernel->was_sampled) sampled_kernel_list(kernel, "the time for samples ran out; --kernel directs it");
    return time;
}

static uint64_t time_for_repeat(ShapeRecord *shape) {
    uint64_t now = monotonic_nanoseconds();
    shape->busy_for += min_u64(now - shape->launched_at, longest_gap);
    shape->launched_at = now;
    if (++shape->launches < LAUNCHES_BETWEEN_REPEATS ||
        shape->busy_for < max_u64(shortest_pause, shape->cost * REPEAT_COST_DIVISOR))
        return 0;
    uint64_t left = budget_left(ACCOUNT_REPEATS);
    return left < min_u64(shape->cost, longest_sample) ? 0 : min_u64(left, shape->busy_for / REPEAT_COST_DIVISOR);
}

LaunchChoice choose_launch(SampledKernel *kernel, const LaunchConfig *config, const uint8_t *arguments, CUstream stream,
                           bool is_suspect) {
    if (!is_among_selected(kernel)) {
        sampled_kernel_list(kernel, "they were not selected");
        return (LaunchChoice){0};
    }
    if (kernel->is_beyond_samples) return (LaunchChoice){0};
    if (settings()->sample == SAMPLE_ALL) return (LaunchChoice){INT64_MAX};
    if (settings()->launch_count) return (LaunchChoice){longest_sample};
    ShapeRecord *shape = shape_of(kernel, config, stream);
    if (!shape) return (LaunchChoice){0};
    uint64_t time = time_for_news(kernel, shape, arguments);
    if (!time && is_suspect && shape->suspects < NEW_ARGUMENTS) {
        shape->suspects++;
        time = time_from(budget_left(ACCOUNT_SAMPLES) / 2);
    }
    if (time) return (LaunchChoice){time, ACCOUNT_SAMPLES, shape};
    return (LaunchChoice){min_u64(time_for_repeat(shape), longest_sample), ACCOUNT_REPEATS, shape};
}

void choice_settle(const LaunchChoice *choice, uint64_t nanoseconds) {
    budget_spend(choice->account, nanoseconds);
    if (!choice->shape) return;
    choice->shape->launches = choice->shape->busy_for = 0;
    if (nanoseconds) choice->shape->cost = nanoseconds;
}

// ---- Clusters

static Dim3 grid_of_clusters(const LaunchConfig *config) {
    Dim3 grid = config->grid, cluster = config->cluster.x ? config->cluster : (Dim3){1, 1, 1};
    return (Dim3){grid.x / cluster.x, grid.y / cluster.y, grid.z / cluster.z};
}

bool has_clusters(const LaunchConfig *config) {
    return dim3_volume(config->block) && (!config->cluster.x || dim3_volume(config->cluster)) &&
           dim3_volume(grid_of_clusters(config));
}

static void pick(ClusterChoice *choice, uint64_t index) {
    for (size_t i = 0; i < choice->pick_count; i++)
        if (choice->picks[i] == index) return;
    if (index < choice->total && choice->pick_count < MAX_PICKS) choice->picks[choice->pick_count++] = index;
}

// Any blocks may be the first to run, so a sample is the start of a run that CUDA allows. But blocks that signal count
// on earlier ones having started, so those start in order, and as many as they wait for.
ClusterChoice choose_clusters(const SampledKernel *kernel, const LaunchConfig *config) {
    static uint64_t draws;
    Dim3 grid = grid_of_clusters(config);
    uint64_t total = dim3_volume(grid), row = grid.x, plane = row * grid.y;
    bool is_whole = settings()->sample == SAMPLE_ALL || total <= MAX_PICKS ||
                    dim3_volume(config->grid) <= SMALL_LAUNCH / dim3_volume(config->block);
    bool is_in_order = kernel->traits.signals || config->cooperative;
    ClusterChoice choice = {total, total, is_whole ? total : MAX_PICKS, .may_turn = !is_in_order};
    if (is_whole || is_in_order) return choice;
    const uint64_t edges[] = {0,           total - 1, 1,       row,       plane,        row - 1,
                              total - row, total - 2, row + 1, total / 2, total / 2 + 1};
    for (size_t i = 0; i < COUNT_OF(edges); i++) pick(&choice, edges[i]);
    while (choice.pick_count < MAX_PICKS) {
        uint64_t drawn = hash_mix(settings()->seed, ++draws) % total;
        pick(&choice, drawn);
        pick(&choice, drawn + 1);
        pick(&choice, drawn + row);
    }
    choice.count = choice.pick_count;
    return choice;
}

ClusterChoice choose_clusters_near(const LaunchConfig *config, uint64_t offset, uint64_t size) {
    uint64_t total = dim3_volume(grid_of_clusters(config));
    uint64_t threads = dim3_volume(config->block) * (dim3_volume(config->grid) / total);
    uint64_t in_proportion = (uint64_t)((double)offset / (double)size * (double)total);
    ClusterChoice choice = {total, total, total};
    if (total <= MAX_PICKS) return choice;
    pick(&choice, in_proportion);
    for (uint64_t element = sizeof(uint16_t); element <= 4 * sizeof(float); element *= 2)
        pick(&choice, offset / element / threads % total);
    for (uint64_t step = 1; step < MAX_PICKS / 2; step++) {
        pick(&choice, in_proportion + step);
        pick(&choice, in_proportion - step);
    }
    return choice;
}

uint64_t chosen_cluster(ClusterChoice *choice, uint64_t n, bool is_half_over) {
    if (n < choice->pick_count) return choice->picks[n];
    if (choice->may_turn && is_half_over && !choice->turned_at) choice->turned_at = n;
    return choice->turned_at && n >= choice->turned_at ? choice->total - 1 - (n - choice->turned_at)
                                                       : n - choice->pick_count;
}
