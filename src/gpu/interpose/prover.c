#include "gpu/interpose/prover.h"

#include "base/clock.h"
#include "gpu/instrument/launch_proof.h"

#include "gpu/monitor/tensor_copies.h"
#include "ptx/ptx.h"

#include <pthread.h>
#include <string.h>

enum { KEPT_KINDS = 64 };
// A proof takes from microseconds to milliseconds. All together may take this long, and this share of the run.
enum { FREE_NANOSECONDS = 50 * 1000 * 1000, TIME_SHARE = 100 };

// Launches with the same shape and the same numbers as arguments. The first runs without a proof.
typedef struct LaunchKind {
    uint64_t key;
    LaunchProof *proof;
} LaunchKind;

struct Prover {
    VariantPlan plan;
    FunctionAnalysis analysis;
    pthread_mutex_t lock;
    LaunchKind kinds[KEPT_KINDS];
    size_t kind_count; // ever seen
};

Prover *prover_new(const PtxFunction *kernel) {
    PtxError error;
    const PtxBody *body = kernel->has_body ? ptx_body(kernel, &error) : NULL;
    Prover *prover = body ? malloc(sizeof *prover) : NULL;
    if (!prover) return NULL;
    *prover = (Prover){.lock = PTHREAD_MUTEX_INITIALIZER};
    if (analysis_begin(&prover->analysis, kernel, body) && analysis_find_targets(&prover->analysis))
        prover->plan = variants_plan(&prover->analysis);
    if (prover->plan.exists[VARIANT_BOUNDED] || prover->plan.exists[VARIANT_PROVEN]) return prover;
    prover_free(prover);
    return NULL;
}

void prover_free(Prover *prover) {
    if (!prover) return;
    for (size_t i = 0; i < KEPT_KINDS; i++) free(prover->kinds[i].proof);
    analysis_free(&prover->analysis);
    free(prover);
}

const VariantPlan *prover_plan(const Prover *prover) { return &prover->plan; }

static LaunchProof *prove_if_there_is_time(const Prover *prover, const IrLaunch *launch, uint32_t dynamic_shared) {
    static uint64_t began_at, spent;
    uint64_t now = monotonic_nanoseconds();
    __atomic_compare_exchange_n(&began_at, &(uint64_t){0}, now, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
    uint64_t passed = now - min_u64(now, __atomic_load_n(&began_at, __ATOMIC_RELAXED));
    if (__atomic_load_n(&spent, __ATOMIC_RELAXED) > FREE_NANOSECONDS + passed / TIME_SHARE) return NULL;
    LaunchProof *proof = malloc(sizeof *proof);
    if (proof) *proof = launch_proof_find(&prover->analysis, &prover->plan.parameter, launch, dynamic_shared);
    __atomic_fetch_add(&spent, monotonic_nanoseconds() - now, __ATOMIC_RELAXED);
    return proof;
}

static const LaunchProof *find_proof_locked(Prover *prover, const LaunchConfig *config, const uint8_t *arguments) {
    IrLaunch launch = {config->grid, config->block, arguments};
    uint64_t key = hash_mix(ir_ranges_key(prover->analysis.ranges, &launch), config->dynamic_shared);
    for (LaunchKind *kind = prover->kinds; kind < prover->kinds + min_u64(prover->kind_count, KEPT_KINDS); kind++) {
        if (kind->key != key) continue;
        if (!kind->proof) kind->proof = prove_if_there_is_time(prover, &launch, config->dynamic_shared);
        return kind->proof;
    }
    LaunchKind *oldest = &prover->kinds[prover->kind_count++ % KEPT_KINDS];
    free(oldest->proof);
    *oldest = (LaunchKind){key};
    return NULL;
}

static bool maps_allow(const LaunchProof *proof, const uint8_t *arguments) {
    for (const MapUse *use = proof->maps; use < proof->maps + proof->map_count; use++)
        if (!tensor_copies_are_safe(arguments + use->offset, &use->form, use->room)) return false;
    return true;
}

static bool pointers_allow(const LaunchProof *proof, const BoundsParameter *parameter, const uint8_t *arguments,
                           const Bounds *bounds) {
    for (size_t i = 0; i < parameter->count; i++) {
        const ArgumentReach *reach = &proof->reaches[i];
        uint64_t pointer;
        memcpy(&pointer, arguments + parameter->offsets[i], sizeof pointer);
        if (reach->low <= reach->high &&
            (pointer % reach->alignment || !range_holds(bounds[i], pointer, 1) ||
             reach->low < (int64_t)(bounds[i].low - pointer) || reach->high >= (int64_t)(bounds[i].high - pointer)))
            return false;
    }
    return true;
}

KernelVariant prover_choose(Prover *prover, const LaunchConfig *config, const uint8_t *arguments,
                            const Bounds *bounds) {
    const VariantPlan *plan = &prover->plan;
    bool needs_proof = plan->left_out[VARIANT_BOUNDED] || plan->exists[VARIANT_PROVEN];
    pthread_mutex_lock(&prover->lock);
    const LaunchProof *proof = needs_proof ? find_proof_locked(prover, config, arguments) : NULL;
    bool is_bounded =
        !plan->left_out[VARIANT_BOUNDED] || (proof && proof->holds[VARIANT_BOUNDED] && maps_allow(proof, arguments));
    bool is_proven = is_bounded && plan->exists[VARIANT_PROVEN] && proof && proof->holds[VARIANT_PROVEN] &&
                     pointers_allow(proof, &plan->parameter, arguments, bounds);
    pthread_mutex_unlock(&prover->lock);
    return is_proven ? VARIANT_PROVEN : is_bounded && plan->exists[VARIANT_BOUNDED] ? VARIANT_BOUNDED : VARIANT_GENERAL;
}
