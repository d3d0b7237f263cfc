// Shuffles of sixteen bytes.
#pragma once

#include <emmintrin.h>
#include <stddef.h>

typedef __m128i HostBytes;

// Takes elements of 1, 2 or 4 bytes from each in turn.
static inline void host_interleave(HostBytes x, HostBytes y, size_t size, HostBytes mixed[2]) {
    mixed[0] = size == 1 ? _mm_unpacklo_epi8(x, y) : size == 2 ? _mm_unpacklo_epi16(x, y) : _mm_unpacklo_epi32(x, y);
    mixed[1] = size == 1 ? _mm_unpackhi_epi8(x, y) : size == 2 ? _mm_unpackhi_epi16(x, y) : _mm_unpackhi_epi32(x, y);
}
