// Takes numbers from a fuzzer's input, which goes on with zeros after its end.
#pragma once

#include "base/base.h"

typedef struct FuzzInput {
    const uint8_t *bytes;
    size_t left;
} FuzzInput;

static inline unsigned take_byte(FuzzInput *input) { return input->left ? (input->left--, *input->bytes++) : 0; }

// Mostly small; otherwise negative, or near a power of two.
static inline int64_t take_number(FuzzInput *input) {
    unsigned first = take_byte(input);
    if (first < 0xb8) return first;
    if (first < 0xc0) return (int64_t)first - 0xc0;
    return (int64_t)(((uint64_t)1 << first % 64) + (int8_t)take_byte(input));
}
