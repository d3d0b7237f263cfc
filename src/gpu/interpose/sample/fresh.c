#include "gpu/interpose/sample/fresh.h"

#include "check/race/streams.h"
#include "gpu/interpose/sample/budget.h"
#include "gpu/interpose/sample/mirror.h"
#include "gpu/interpose/sample/order.h"
#include "gpu/interpose/sample/poison.h"

enum { MAX_FRESH = 16, LAUNCHES_FRESH = 16, BYTES_COMPARED = 1 << 20 };

typedef struct FreshBlock {
    Range range;
    uint64_t first_launch; // its place among all launches
    uint64_t writer;       // the serial of the first launch that was given it, or 0
    CUstream stream;       // of that launch
} FreshBlock;

static FreshBlock blocks[MAX_FRESH]; // a free place has an empty range
static size_t added;
static uint64_t launch_count, fresh_until;
static uint64_t unseen[LAUNCHES_FRESH]; // the serials of the latest launches; 0 for one that a sample saw whole

static bool is_fresh(const FreshBlock *block) {
    return block->range.high && launch_count - block->first_launch < LAUNCHES_FRESH;
}

static bool is_given(const FreshBlock *block, const LaunchPointers *pointers) {
    return is_fresh(block) && pointers_reach(pointers, block->range);
}

bool fresh_blocks_exist(void) { return __atomic_load_n(&fresh_until, __ATOMIC_RELAXED); }

void fresh_blocks_drop(Range within) {
    for (FreshBlock *block = blocks; fresh_until && block < blocks + MAX_FRESH; block++)
        if (block->range.low < within.high && within.low < block->range.high) block->range = (Range){0};
}

void fresh_blocks_add(Range block) {
    if (!check_enabled(CHECK_RACE)) return;
    __atomic_store_n(&fresh_until, launch_count + LAUNCHES_FRESH, __ATOMIC_RELAXED);
    blocks[added++ % MAX_FRESH] = (FreshBlock){block, launch_count};
}

bool fresh_blocks_are_among(const LaunchPointers *pointers) {
    for (const FreshBlock *block = blocks; fresh_until && block < blocks + MAX_FRESH; block++)
        if (!block->writer && is_given(block, pointers)) return true;
    return false;
}

void fresh_blocks_note_launch(const LaunchPointers *pointers, uint64_t serial, CUstream stream) {
    for (FreshBlock *block = blocks; fresh_until && block < blocks + MAX_FRESH; block++)
        if (!block->writer && is_given(block, pointers))
            *block = (FreshBlock){serial ? block->range : (Range){0}, block->first_launch, serial, stream};
    unseen[launch_count++ % LAUNCHES_FRESH] = serial;
    if (launch_count == fresh_until) __atomic_store_n(&fresh_until, 0, __ATOMIC_RELAXED);
}

static void record_writes(Allocation *allocation, const Work *writer) {
    size_t count = min_u64(allocation->size, BYTES_COMPARED) / WORD_BYTES;
    uint32_t *words = malloc(count * WORD_BYTES);
    ARRAY(Range) runs = {0};
    if (!words || !mirror_read(allocation, 0, words, count * WORD_BYTES)) count = 0;
    // A word that was written in part may have a second writer, rightly.
    for (size_t i = 0; i < count; i++) {
        size_t first = i;
        while (i < count && (uint16_t)words[i] != (uint16_t)POISON && words[i] >> 16 != POISON >> 16 &&
               (uint8_t)words[i] != (uint8_t)POISON)
            i++;
        if (i > first && !ARRAY_PUSH(&runs, (Range){first * WORD_BYTES, i * WORD_BYTES})) break;
    }
    if (runs.count) race_stream_runs(writer, ACCESS_WRITE, allocation, runs.items, runs.count);
    ARRAY_FREE(&runs);
    free(words);
}

static bool follows_no_writer(const FreshBlock *block, const Work *work) {
    for (uint64_t n = block->first_launch; n < launch_count; n++)
        if (unseen[n % LAUNCHES_FRESH] && work_is_before(unseen[n % LAUNCHES_FRESH], work)) return false;
    return !order_has_outsiders();
}

void fresh_blocks_reveal(const LaunchPointers *pointers, const Work *work) {
    for (FreshBlock *block = blocks; fresh_until && block < blocks + MAX_FRESH; block++) {
        Work writer;
        if (!is_given(block, pointers) || !work_recall(block->writer, &writer) || !follows_no_writer(block, work))
            continue;
        writer.clock = &(Clock){0};
        Mirror *mirror = mirror_at(block->range.low, true);
        bool is_untouched = mirror && !mirror->allocation.races && mirror->range.low == block->range.low;
        block->range = (Range){0};
        if (!is_untouched) continue;
        if (order_is_known_stream(block->stream))
            budget_drain(ACCOUNT_SAMPLES, block->stream, budget_longest_drain(ACCOUNT_SAMPLES));
        record_writes(&mirror->allocation, &writer);
    }
}
