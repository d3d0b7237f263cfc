#include "gpu/interpose/sample/taints.h"

#include "check/arithmetic/fault.h"
#include "gpu/interpose/sample/order.h"
#include "gpu/interpose/sample/poison.h"

#include <string.h>

enum { MAX_WORDS = 1 << 14 }; // of one allocation; further ones count as defined

bool word_is_made_nan(uint32_t word) {
    enum { SIGN_BIT = 31, FLOAT = INT32_MAX, HALVES = 0x7fff7fff, DOUBLE = 0x7ff80000 };
    return word == FLOAT || word == HALVES || (word & ~(1u << SIGN_BIT)) == DOUBLE;
}

bool word_is_given_nan(uint32_t word) {
    enum { FLOAT = 0x7fc00000, HALF = 0x7e00, BFLOAT = 0x7fc0 };
    uint32_t magnitude = word & INT32_MAX;
    return word_is_made_nan(magnitude) || magnitude == FLOAT || magnitude == HALF * 0x10001 ||
           magnitude == BFLOAT * 0x10001;
}

bool taint_stands(const TaintedWord *word, uint32_t value_now) {
    enum { NEAR_POISON = 1 << 20 };
    bool is_sure = word->sure_until == order_unseen_writes();
    if (taint_is_fault(word->taint)) return value_now == word->value && (is_sure || taint_is_nonfinite(word->taint));
    bool is_near_poison = value_now - (POISON - NEAR_POISON) < 2 * NEAR_POISON;
    return is_sure || (value_now == word->value && (is_near_poison || word_is_made_nan(value_now)));
}

TaintedWord *taints_from(const TaintedWords *words, uint64_t offset) {
    size_t low = 0;
    for (size_t high = words->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (words->items[middle].offset < offset)
            low = middle + 1;
        else
            high = middle;
    }
    return words->count ? words->items + low : NULL;
}

// Takes over `fresh`, which lies within `bytes`.
static void replace(TaintedWords *words, Range bytes, TaintedWords *fresh) {
    size_t first = taints_from(words, bytes.low - bytes.low % WORD_BYTES) - (words->count ? words->items : NULL);
    size_t rest = words->count ? words->items + words->count - taints_from(words, bytes.high) : 0;
    size_t count = min_u64(fresh->count, MAX_WORDS - first - rest);
    if (!ARRAY_RESERVE(words, first + count + rest)) count = 0;
    if (rest) memmove(words->items + first + count, words->items + words->count - rest, rest * sizeof *words->items);
    if (count) memcpy(words->items + first, fresh->items, count * sizeof *words->items);
    words->count = first + count + rest;
    ARRAY_FREE(fresh);
}

void taints_drop(TaintedWords *words, Range bytes) { replace(words, bytes, &(TaintedWords){0}); }

static bool is_within(const TaintedWords *words, const TaintedWord *word, Range bytes) {
    return word && word < words->items + words->count && word->offset + WORD_BYTES <= bytes.high;
}

static uint32_t value_at(const Allocation *copy, uint64_t offset) { return *(const uint32_t *)(copy->data + offset); }

void taints_restore(const TaintedWords *words, const Allocation *copy, Range bytes) {
    for (const TaintedWord *word = taints_from(words, bytes.low); is_within(words, word, bytes); word++)
        if (taint_stands(word, value_at(copy, word->offset)))
            definedness_put(copy->definedness, word->offset, WORD_BYTES, (const uint8_t *)&word->undefined,
                            word->taint);
}

void taints_keep(TaintedWords *words, const Allocation *copy, Range bytes, uint64_t sure_until) {
    const Definedness *shadow = copy->definedness;
    TaintedWords fresh = {0};
    for (uint64_t at = bytes.low; shadow->bits && at + WORD_BYTES <= bytes.high && fresh.count < MAX_WORDS;
         at += WORD_BYTES) {
        if (definedness_test(shadow, at, WORD_BYTES)) continue;
        TaintedWord word = {at, sure_until, value_at(copy, at)};
        word.taint = definedness_get(shadow, at, WORD_BYTES, (uint8_t *)&word.undefined);
        // If the sample has not stored it, one of the other blocks may.
        const TaintedWord *old = taints_from(words, at);
        if (is_within(words, old, bytes) && old->offset == at && old->taint == word.taint)
            word.sure_until = old->sure_until;
        if (word.taint && !ARRAY_PUSH(&fresh, word)) break;
    }
    replace(words, bytes, &fresh);
}

void taints_carry(TaintedWords *to, uint64_t offset, const TaintedWords *from, Range bytes) {
    TaintedWords fresh = {0};
    bool is_aligned = (offset - bytes.low) % WORD_BYTES == 0;
    for (const TaintedWord *word = taints_from(from, bytes.low); is_aligned && is_within(from, word, bytes); word++) {
        if (!ARRAY_PUSH(&fresh, *word)) break;
        fresh.items[fresh.count - 1].offset += offset - bytes.low;
    }
    replace(to, (Range){offset, offset + bytes.high - bytes.low}, &fresh);
}
