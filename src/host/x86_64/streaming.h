// Copies that go around the caches, for bytes that will seldom be read again.
#pragma once

#include <emmintrin.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

// `to` is aligned as malloc aligns.
static inline void host_copy_streaming(uint8_t *to, const uint8_t *from, size_t size) {
    size_t at = 0;
    for (; at + sizeof(__m128i) <= size; at += sizeof(__m128i))
        _mm_stream_si128((__m128i *)(to + at), _mm_loadu_si128((const __m128i *)(from + at)));
    memcpy(to + at, from + at, size - at);
    _mm_sfence();
}
