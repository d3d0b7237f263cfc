// Random operators follow the seed and offset of a generator of the device, so that seeding and saving it work. Each
// draws one seed from that, for a generator that stands in for the CPU's own while it computes.
#pragma once

#include "base/base.h"

// Like warpcheck_seeding_begin, with a seed from the device's default generator. It throws what PyTorch does. It gives
// false rather than wait for another thread, which may need Python's lock while this one has it.
bool seeding_try_to_begin(int device);

#pragma GCC visibility push(default)

// `stand_in` is a c10::GeneratorImpl of the CPU, which lasts. Gives false if PyTorch lacks a function.
bool warpcheck_seeding_start(void *stand_in);

// Gives the seed for a generator's next operator, and moves the offset on.
uint64_t warpcheck_seeding_draw(uint64_t seed, uint64_t *offset);

// One thread at a time may be between these two.
void warpcheck_seeding_begin(uint64_t seed);
void warpcheck_seeding_end(void);

#pragma GCC visibility pop
