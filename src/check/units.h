// A set of 16-byte units of one block's shared memory: the shape of what the asynchronous proxy touches there.
//
// A swizzle scatters a tile's units, but only within 1024 bytes. So a word of bits for each such chunk holds any
// operand exactly, and costs no more to judge than a plain range.
#pragma once

#include "base/invariant.h"
#include "base/ranges.h"

enum { UNIT_BYTES = 16, CHUNK_UNITS = 64, CHUNK_BYTES = UNIT_BYTES * CHUNK_UNITS, MAX_CHUNKS = 256 };

// Only the chunks from `first` up to `end` have values, so it is large but cheap to start.
typedef struct UnitSet {
    uint32_t first, end;
    uint64_t chunks[MAX_CHUNKS];
} UnitSet;

static inline void units_clear(UnitSet *units) { units->first = units->end = 0; }

static inline void units_add_to_chunk(UnitSet *units, uint32_t chunk, uint64_t bits) {
    if (!bits || chunk >= MAX_CHUNKS) return;
    if (units->first == units->end) units->first = units->end = chunk;
    while (units->end <= chunk) units->chunks[units->end++] = 0;
    while (units->first > chunk) units->chunks[--units->first] = 0;
    units->chunks[chunk] |= bits;
}

// Bit n stands for the unit at offset + 16 n. Offsets are those of Access: into the block's packed shared memory.
static inline void units_add_bits(UnitSet *units, uint32_t offset, uint64_t bits) {
    ASSERT(offset % UNIT_BYTES == 0);
    unsigned shift = offset / UNIT_BYTES % CHUNK_UNITS;
    units_add_to_chunk(units, offset / CHUNK_BYTES, bits << shift);
    if (shift) units_add_to_chunk(units, offset / CHUNK_BYTES + 1, bits >> (CHUNK_UNITS - shift));
}

// Of whole units.
static inline void units_add_range(UnitSet *units, uint32_t offset, uint32_t size) {
    for (uint32_t done = 0; done < size; done += CHUNK_BYTES)
        units_add_bits(units, offset + done,
                       UINT64_MAX >> (CHUNK_UNITS - min_u64(size - done, CHUNK_BYTES) / UNIT_BYTES));
}
