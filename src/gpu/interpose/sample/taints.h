// The words in which samples have left undefined or bad values, kept from one sample to the next.
//
// Work that no sample saw may overwrite such a word at any time. So once there has been any, a taint stands only while
// the card's word is the sample's, and is one that no program writes by chance.
#pragma once

#include "base/array.h"
#include "base/ranges.h"
#include "check/uninit/definedness.h"

typedef struct TaintedWord {
    uint64_t offset;
    uint64_t sure_until; // order_unseen_writes() for as long as nothing can have overwritten it
    uint32_t value, undefined;
    Taint taint;
} TaintedWord;

typedef ARRAY(TaintedWord) TaintedWords; // by rising offset

#define NEVER_SURE UINT64_MAX

// Whether a word of unknown type is a NaN as a card's arithmetic makes them, or the upper half of one.
bool word_is_made_nan(uint32_t word);
// Whether it is a NaN as languages and fills give them.
bool word_is_given_nan(uint32_t word);

bool taint_stands(const TaintedWord *word, uint32_t value_now);
// The first word at or after the offset; perhaps the end.
TaintedWord *taints_from(const TaintedWords *words, uint64_t offset);
void taints_drop(TaintedWords *words, Range bytes);

// Puts those that stand into the shadow of `bytes` of a copy of their allocation.
void taints_restore(const TaintedWords *words, const Allocation *copy, Range bytes);
// Replaces those in `bytes` with what a sample has left there.
void taints_keep(TaintedWords *words, const Allocation *copy, Range bytes, uint64_t sure_until);
// For a copy of `from`'s bytes to an offset, where there are none. The two may be one.
void taints_carry(TaintedWords *to, uint64_t offset, const TaintedWords *from, Range bytes);
