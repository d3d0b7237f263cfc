#include "gpu/interpose/sample/poison.h"

#include "base/map.h"
#include "gpu/interpose/context_state.h"
#include "gpu/interpose/sample/budget.h"

#include <string.h>

static bool is_distrusted;

void poison_distrust(void) { __atomic_store_n(&is_distrusted, true, __ATOMIC_RELAXED); }

static bool may_fill(uint64_t size) {
    static bool has_listed;
    if (!check_enabled(CHECK_UNINIT) || size < WORD_BYTES) return false;
    if (budget_left(ACCOUNT_POISON)) return true;
    if (!__atomic_exchange_n(&has_listed, true, __ATOMIC_RELAXED))
        finding_unchecked("never-written values in some allocations, as the time for filling them ran out");
    return false;
}

bool poison_now(uint64_t address, uint64_t size) {
    const ContextState *state = may_fill(size) ? context_state_current(true) : NULL;
    if (!state) return false;
    uint64_t start = thread_processor_nanoseconds();
    CUstreamCaptureMode mode = relax_capture();
    CUresult result = driver.cuMemsetD32Async(address, POISON, size / WORD_BYTES, state->stream)
                          ?: driver.cuStreamSynchronize(state->stream);
    restore_capture(mode);
    budget_spend(ACCOUNT_POISON, thread_processor_nanoseconds() - start);
    return !result;
}

// A pool is there to make allocations cheap, and samples are of first launches. So only the first few sizes that each
// place in the program asks for are filled.
static bool is_new(HostStack stack, uint64_t size) {
    enum { SIZES_FOR_PLACE = 8 };
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static Map counts, sizes;
    if (settings()->sample == SAMPLE_ALL) return true;
    pthread_mutex_lock(&lock);
    uintptr_t count = (uintptr_t)map_get(&counts, stack);
    bool is_first = count < SIZES_FOR_PLACE && !map_get(&sizes, hash_mix(stack, size)) &&
                    map_put(&sizes, hash_mix(stack, size), &sizes) && map_put(&counts, stack, (void *)(count + 1));
    pthread_mutex_unlock(&lock);
    return is_first;
}

void poison_in_stream(uint64_t address, uint64_t size, CUstream stream) {
    if (is_new(call_stack(), size) && may_fill(size))
        driver.cuMemsetD32Async(address, POISON, size / WORD_BYTES, stream);
}

// A fill in the stream could come after another stream's first write, which need not wait for the allocation.
bool poison_block(const Allocation *block, CUstream (*find_stream)(void)) {
    return !is_any_capture_open() && is_new(block->allocated_at, block->size) && may_fill(block->size) &&
           budget_drain(ACCOUNT_POISON, find_stream(), 50 * MILLISECONDS) && poison_now(block->address, block->size);
}

// One word in 2^32 is the pattern by chance, so one alone counts only at an end of the allocation, or in a small one.
// One byte in 256 is, and a word with one byte written may lie beside a struct's padding. So for a kernel that loads
// bytes, the words at the edges of a run do not count.
static Range trusted_part(Range run, uint64_t words, bool for_byte_loads) {
    enum { SMALL_WORDS = 4096, EDGE_WORDS = 4 };
    bool is_first = !run.low, is_last = run.high == words;
    if (for_byte_loads)
        return (Range){is_first && is_last ? 0 : run.low + EDGE_WORDS,
                       is_last ? run.high : run.high - min_u64(run.high, EDGE_WORDS)};
    return run.high - run.low > 1 || is_first || is_last || words <= SMALL_WORDS ? run : (Range){0};
}

void poison_find(const Allocation *copy, Range bytes, bool for_byte_loads) {
    Definedness *shadow = copy->definedness;
    definedness_set_range(shadow, bytes.low, bytes.high - bytes.low);
    if (copy->kind != ALLOCATION_DEVICE || !check_enabled(CHECK_UNINIT) ||
        __atomic_load_n(&is_distrusted, __ATOMIC_RELAXED))
        return;
    const uint32_t *words = (const uint32_t *)copy->data;
    for (uint64_t at = bytes.low / WORD_BYTES, end = bytes.high / WORD_BYTES; at < end; at++) {
        if (words[at] != POISON) continue;
        Range run = {at};
        while (at < end && words[at] == POISON) at++;
        run = trusted_part((Range){run.low, at}, copy->size / WORD_BYTES, for_byte_loads);
        if (run.low < run.high) definedness_reset(shadow, run.low * WORD_BYTES, (run.high - run.low) * WORD_BYTES);
    }
}
