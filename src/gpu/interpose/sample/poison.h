// The pattern that new device memory is filled with, so that a sample can tell what was never written, whoever writes.
#pragma once

#include "base/ranges.h"
#include "check/uninit/definedness.h"
#include "gpu/interpose/driver.h"

// A NaN as a float, as each half in both 16-bit formats, and twice over as a double.
#define POISON UINT32_C(0x7ff57fe9)

// These are thread-safe, and do nothing once their time is used up. The first returns when the bytes are filled.
bool poison_now(uint64_t address, uint64_t size);
void poison_in_stream(uint64_t address, uint64_t size, CUstream stream);
// For a block of a framework's pool, which the stream's earlier work may still use. Gives whether it was filled.
bool poison_block(const Allocation *block, CUstream (*find_stream)(void));

// A copy, a launch or a store has been dropped as wrong, so what it would have written is no news.
void poison_distrust(void);

// Marks as defined what is not the pattern, in `bytes` of a copy of an allocation.
void poison_find(const Allocation *copy, Range bytes, bool for_byte_loads);
