#include "check/uninit/spoiled.h"

#include "check/uninit/definedness.h"

#include <pthread.h>

typedef struct SpoiledInput {
    uint64_t serial; // of the allocation
    Range bytes;
    const char *call;
    HostStack stack;
} SpoiledInput;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static SpoiledInput recent[256];
static size_t spoiled_count;

static SpoiledInput *find(const Allocation *allocation, uint64_t offset) {
    for (size_t i = 0; i < min_u64(spoiled_count, COUNT_OF(recent)); i++)
        if (recent[i].serial == allocation->serial && range_holds(recent[i].bytes, offset, 1)) return &recent[i];
    return NULL;
}

static bool reset_range(void *shadow, uint64_t offset, uint64_t size) {
    definedness_reset(shadow, offset, size);
    return true;
}

void spoil_input(const Work *work, Allocation *allocation, uint64_t origin, const Box *box) {
    Definedness *shadow = allocation->definedness;
    if (!shadow || allocation_on_host(allocation)) return; // there, the host could refill it unseen
    if (shadow->whole) definedness_set_range(shadow, 0, shadow->size);
    shadow->whole = false;
    shadow->settled = 0;
    box_each_range(box, origin, EVERY_BYTE, reset_range, shadow);
    pthread_mutex_lock(&lock);
    *(find(allocation, origin) ?: &recent[spoiled_count++ % COUNT_OF(recent)]) =
        (SpoiledInput){allocation->serial, {origin, origin + box_reach_bytes(box)}, work->call, work->stack};
    pthread_mutex_unlock(&lock);
}

void spoiled_explain(Finding *finding, const Allocation *allocation, uint64_t offset) {
    pthread_mutex_lock(&lock);
    SpoiledInput input = *(find(allocation, offset) ?: &(SpoiledInput){0});
    pthread_mutex_unlock(&lock);
    if (!input.call) return;
    finding->severity = SEVERITY_WARNING;
    finding_at_host(finding, ROLE_OTHER_ACCESS, input.stack, "%s may have overwritten it here", input.call);
    text_free(&finding->hint);
    text_printf(&finding->hint, "on a card, %s uses its input as a workspace; give it a copy, or fill the input again",
                input.call);
}
