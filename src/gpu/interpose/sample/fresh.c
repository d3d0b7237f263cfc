#include "gpu/interpose/sample/fresh.h"

#include "check/race/streams.h"
#include "gpu/interpose/sample/budget.h"
#include "gpu/interpose/sample/mirror.h"
#include "gpu/interpose/sample/order.h"
#include "gpu/interpose/sample/poison.h"

enum { MAX_FRESH = 16, LAUNCHES_FRESH = 16, BYTES_COMPARED = 1 << 20 };

typedef struct FreshBlock {
    Range range;
    uint64_t filled_before; // the serial of the next work then
    uint64_t writer;        // that of the first launch that was given it, or 0
    CUstream stream;        // of that launch
    unsigned launches_left; // 0 in a free place
} FreshBlock;

static FreshBlock blocks[MAX_FRESH];
static size_t added;
static unsigned launches_left;

#define EACH_FRESH(block) \
    for (FreshBlock *block = blocks; launches_left && block < blocks + MAX_FRESH; block++) \
        if (block->launches_left)

void fresh_blocks_drop(Range within) {
    EACH_FRESH(block)
    if (block->range.low < within.high && within.low < block->range.high) block->launches_left = 0;
}

void fresh_blocks_add(Range block) {
    if (!check_enabled(CHECK_RACE)) return;
    launches_left = LAUNCHES_FRESH;
    blocks[added++ % MAX_FRESH] = (FreshBlock){block, order_next_serial(), .launches_left = launches_left};
}

bool fresh_blocks_exist(void) { return __atomic_load_n(&launches_left, __ATOMIC_RELAXED); }

bool fresh_blocks_are_among(const LaunchPointers *pointers) {
    EACH_FRESH(block)
    if (!block->writer && pointers_reach(pointers, block->range)) return true;
    return false;
}

void fresh_blocks_note_launch(const LaunchPointers *pointers, uint64_t serial, CUstream stream) {
    EACH_FRESH(block) {
        block->launches_left--;
        if (block->writer || !pointers_reach(pointers, block->range)) continue;
        block->writer = serial;
        block->stream = stream;
        if (!serial) block->launches_left = 0;
    }
    launches_left -= launches_left != 0;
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

void fresh_blocks_reveal(const LaunchPointers *pointers, const Work *work, uint64_t latest_before) {
    EACH_FRESH(block) {
        Work writer;
        if (latest_before >= block->filled_before || !pointers_reach(pointers, block->range) || order_has_outsiders() ||
            !work_recall(block->writer, &writer) || work_is_before(block->writer, work))
            continue;
        block->launches_left = 0;
        writer.clock = &(Clock){0};
        Mirror *mirror = mirror_at(block->range.low, true);
        if (!mirror || mirror->allocation.races || mirror->range.low != block->range.low) continue;
        if (order_is_known_stream(block->stream)) budget_drain(ACCOUNT_SAMPLES, block->stream, 100 * MILLISECONDS);
        record_writes(&mirror->allocation, &writer);
    }
}
