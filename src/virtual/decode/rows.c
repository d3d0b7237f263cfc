// Finds where each value is live, and lets values that are never live together share a row.
//
// PTX has a register for every intermediate result, and a row is 128 or 256 bytes, so without sharing a warp would
// not fit the cache. Lanes that are at different ops do not disturb one another: each has its own column of a row.
#include "finding/settings.h"
#include "virtual/decode/decode.h"

#include <string.h>

// A step's use or definition of a value; those of one value are chained, the latest first.
typedef struct Mention {
    uint32_t step, block, earlier;
    bool defines;
} Mention;

typedef struct Range {
    uint32_t first, last; // steps
    uint32_t mention;     // from 1
} Range;

typedef struct LiveIn {
    uint32_t block;
    Value value;
} LiveIn;

typedef struct Liveness {
    Builder *builder;
    BasicBlock *blocks;
    Range *ranges;
    ARRAY(Mention) mentions;
    ARRAY(LiveIn) live;
    // For each block, marked with 1 + the value being followed.
    uint32_t *defines, *is_live, *stack;
} Liveness;

static bool collect_mentions(Liveness *liveness) {
    Builder *builder = liveness->builder;
    for (uint32_t block = 0; block < builder->code->block_count; block++) {
        for (uint32_t i = liveness->blocks[block].first; i < liveness->blocks[block].end; i++) {
            const Step *step = &builder->steps.items[i];
            for (size_t at = step->info.count; at--;) {
                if (builder->values.items[step->operands[at]].is_constant) continue;
                builder->values.items[step->operands[at]].is_read |= at >= step->info.outputs;
                Range *range = &liveness->ranges[step->operands[at]];
                if (!ARRAY_PUSH(&liveness->mentions, (Mention){i, block, range->mention, at < step->info.outputs}))
                    return false;
                *range = (Range){range->mention ? range->first : i, i, liveness->mentions.count};
            }
        }
    }
    return true;
}

static bool follow_value(Liveness *liveness, Value value) {
    Range *range = &liveness->ranges[value];
    uint32_t mark = value + 1, depth = 0;
    for (uint32_t at = range->mention; at; at = liveness->mentions.items[at - 1].earlier) {
        const Mention *mention = &liveness->mentions.items[at - 1];
        if (mention->defines) liveness->defines[mention->block] = mark;
        bool opens_block = !mention->earlier || liveness->mentions.items[mention->earlier - 1].block != mention->block;
        if (!opens_block || mention->defines) continue;
        liveness->is_live[mention->block] = mark;
        liveness->stack[depth++] = mention->block;
    }
    while (depth) {
        uint32_t index = liveness->stack[--depth];
        BasicBlock *block = &liveness->blocks[index];
        if (!ARRAY_PUSH(&liveness->live, (LiveIn){index, value})) return false;
        block->live_count++;
        range->first = min_u64(range->first, block->first);
        for (uint32_t i = 0; i < block->predecessor_count; i++) {
            uint32_t before = block->predecessors[i];
            range->last = max_u64(range->last, liveness->blocks[before].end - 1);
            if (liveness->defines[before] == mark || liveness->is_live[before] == mark) continue;
            liveness->is_live[before] = mark;
            liveness->stack[depth++] = before;
        }
    }
    return true;
}

static bool list_live_values(Liveness *liveness) {
    Builder *builder = liveness->builder;
    Value *lists = ARENA_NEW(builder->arena, Value, liveness->live.count), *start = lists;
    if (!lists) return false;
    for (BasicBlock *block = liveness->blocks; block < liveness->blocks + builder->code->block_count; block++) {
        block->live = start;
        start += block->live_count;
        block->live_count = 0;
    }
    ARRAY_EACH (live, &liveness->live) {
        BasicBlock *block = &liveness->blocks[live->block];
        lists[block->live - lists + block->live_count++] = live->value;
    }
    return true;
}

// One pass over the steps, with the values that start, and those that end, at each step chained together.
static bool assign_places(Liveness *liveness) {
    Builder *builder = liveness->builder;
    Code *code = builder->code;
    ValueInfo *values = builder->values.items;
    size_t step_count = builder->steps.count, value_count = builder->values.count;
    uint32_t *heads = ARENA_NEW(&builder->scratch, uint32_t, step_count * 2);
    uint32_t *links = ARENA_NEW(&builder->scratch, uint32_t, value_count * 3);
    if (!heads || !links) return false;
    uint32_t *starts = heads, *ends = heads + step_count;
    uint32_t *next_start = links, *next_end = links + value_count, *next_free = links + 2 * value_count;
    for (Value value = 0; value < value_count; value++) {
        const Range *range = &liveness->ranges[value];
        if (!range->mention) continue;
        next_start[value] = starts[range->first];
        starts[range->first] = value + 1;
        // A debugger shows a variable after its last use too.
        if (settings()->debug_folder && value < code->register_count) continue;
        next_end[value] = ends[range->last];
        ends[range->last] = value + 1;
    }
    uint32_t free_rows[ROW_CLASSES] = {0}, used_bytes = 0, most_across_calls = 0;
    for (size_t step = 0; step < step_count; step++) {
        if (builder->steps.items[step].kind == STEP_CALL) most_across_calls = max_u64(most_across_calls, used_bytes);
        for (uint32_t at = starts[step]; at; at = next_start[at - 1]) {
            ValueInfo *value = &values[at - 1];
            uint32_t none = 0;
            uint32_t *dead = settings()->debug_folder && at <= code->register_count ? &none : &free_rows[value->class];
            value->place = *dead ? values[*dead - 1].place : (int32_t)code->register_bytes;
            if (*dead)
                *dead = next_free[*dead - 1];
            else if (__builtin_add_overflow(value->place, row_bytes(value->class), &(int32_t){0}))
                return false;
            else
                code->register_bytes += row_bytes(value->class);
            if (value->class != ROW_PREDICATE && at <= code->register_count)
                used_bytes += row_bytes(value->class) / WARP_SIZE;
        }
        for (uint32_t at = ends[step]; at; at = next_end[at - 1]) {
            RowClass class = values[at - 1].class;
            next_free[at - 1] = free_rows[class];
            free_rows[class] = at;
            if (class != ROW_PREDICATE && at <= code->register_count) used_bytes -= row_bytes(class) / WARP_SIZE;
        }
    }
    // A return address, the locals, and part of what lives across a call: the real compiler recomputes some of it.
    uint32_t local_bytes = 0;
    ARRAY_EACH (local, &builder->locals) local_bytes += local->size;
    code->stack_bytes =
        round_up(sizeof(uint64_t) + local_bytes + (settings()->debug_folder ? 0 : most_across_calls / 2), 8);
    return true;
}

// Everything steers, except what only ever feeds other values that do not, or is stored outside all loops. A store
// within one may write the same word for a long time, and then the one that ends a wait.
static bool mark_steering(Liveness *liveness) {
    Builder *builder = liveness->builder;
    ValueInfo *values = builder->values.items;
    Value *stack = ARENA_NEW(&builder->scratch, Value, builder->values.count);
    if (!stack) return false;
    size_t depth = 0;
    for (size_t i = builder->steps.count, loop_start = SIZE_MAX; i--;) {
        const Step *step = &builder->steps.items[i];
        if (step->kind == STEP_BRANCH || step->kind == STEP_JUMP)
            loop_start = min_u64(loop_start, liveness->blocks[step->label].first);
        size_t end = step->kind == STEP_PURE || step->only_computes ? 0
                     : step->kind == STEP_STORE && i < loop_start   ? 1
                                                                    : step->info.count;
        for (size_t at = step->info.outputs; at < end; at++) {
            if (!values[step->operands[at]].steers) stack[depth++] = step->operands[at];
            values[step->operands[at]].steers = true;
        }
    }
    while (depth) {
        for (uint32_t link = liveness->ranges[stack[--depth]].mention; link;
             link = liveness->mentions.items[link - 1].earlier) {
            const Mention *mention = &liveness->mentions.items[link - 1];
            const Step *step = &builder->steps.items[mention->step];
            for (size_t at = step->info.outputs; mention->defines && at < step->info.count; at++) {
                if (!values[step->operands[at]].steers) stack[depth++] = step->operands[at];
                values[step->operands[at]].steers = true;
            }
        }
    }
    return true;
}

bool allocate_rows(Builder *builder) {
    Liveness liveness = {builder, (BasicBlock *)builder->code->blocks,
                         ARENA_NEW(&builder->scratch, Range, builder->values.count)};
    bool done = liveness.ranges;
    uint32_t **arrays[] = {&liveness.defines, &liveness.is_live, &liveness.stack};
    for (size_t i = 0; i < COUNT_OF(arrays) && done; i++)
        done = (*arrays[i] = ARENA_NEW(&builder->scratch, uint32_t, builder->code->block_count));
    done = done && ARRAY_RESERVE(&liveness.mentions, builder->steps.count + 1) && liveness.mentions.items &&
           collect_mentions(&liveness);
    for (Value value = 0; value < builder->values.count && done; value++) done = follow_value(&liveness, value);
    done = done && list_live_values(&liveness) && assign_places(&liveness) && mark_steering(&liveness);
    ARRAY_FREE(&liveness.mentions);
    ARRAY_FREE(&liveness.live);
    return done;
}
