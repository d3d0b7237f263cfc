// Which bits of a piece of memory are defined.
//
// `words` has a byte for each four bytes of memory, whose low bits mark those that are wholly defined, so zeroed pages
// mean never written, and workers that write different words never share a byte. Only for the other bytes do `bits`
// (their defined bits) and `taints` (one for each word) count; those two come into being with the first store of an
// undefined value, and a taint of 0 means that nothing has loaded the bytes yet. While `whole` is set all is defined
// and none of the three is looked at.
#pragma once

#include "check/uninit/origin.h"

enum { WORD_BYTES = 4, WORD_DEFINED = 0x0f };

typedef struct TypedWrite {
    Site site; // 0 for none
    PtxType type;
    uint64_t from;
} TypedWrite;

// What may have left bytes that look like a NaN; see engine/checks/writers.h.
typedef struct PastWrites {
    TypedWrite by_kernels[2]; // the latest, and the latest of another type
    uint32_t fill;            // the word of the latest fill with NaNs, or 0
} PastWrites;

static inline void past_writes_add(PastWrites *past, TypedWrite write) {
    if (!write.site) return;
    if (past->by_kernels[0].type != write.type) past->by_kernels[1] = past->by_kernels[0];
    past->by_kernels[0] = write;
}

// For a copy.
static inline void past_writes_inherit(PastWrites *past, PastWrites source) {
    for (size_t i = COUNT_OF(source.by_kernels); i--;)
        past_writes_add(past, (TypedWrite){source.by_kernels[i].site, source.by_kernels[i].type});
    if (source.fill) past->fill = source.fill;
}

typedef struct Definedness {
    uint8_t *words, *bits;
    Taint *taints;
    uint64_t size;
    uint64_t settled; // all before this is defined, as long as there are no `bits`

    uint64_t host_view; // of managed memory, else 0. A page that the host has touched there counts as written.
    uint32_t host_queries;
    bool whole;
    bool has_computed;   // some undefined bits have been through arithmetic
    bool has_faults;     // some are a bad value's
    bool has_new_faults; // belongs to check/arithmetic/host_reads.h
    bool was_fetched;    // the host has fetched some of it
    PastWrites written;
} Definedness;

MUST_CHECK bool definedness_init(Definedness *shadow, uint64_t size);
void definedness_free(Definedness *shadow);

// Makes whole words never written again.
void definedness_reset(Definedness *shadow, uint64_t offset, uint64_t size);

void definedness_set_range(Definedness *shadow, uint64_t offset, uint64_t size);
bool definedness_test_range(const Definedness *shadow, uint64_t offset, uint64_t size);

// Gives each byte's undefined bits, and the taint of the first that has any.
Taint definedness_get(const Definedness *shadow, uint64_t offset, size_t size, uint8_t *undefined);
void definedness_put(Definedness *shadow, uint64_t offset, size_t size, const uint8_t *undefined, Taint taint);

// The host's stores to managed memory go unseen. Catches up with those to these bytes' pages.
void definedness_learn_host_writes(Definedness *shadow, uint64_t offset, size_t size);

// The taint of the bad value in the word that holds this byte, or 0. The shadow must have faults, and not be whole.
static inline Taint definedness_fault_at(const Definedness *shadow, uint64_t offset) {
    Taint taint = shadow->words[offset / WORD_BYTES] == WORD_DEFINED ? 0 : shadow->taints[offset / WORD_BYTES];
    return taint_is_fault(taint) ? taint : 0;
}

// The next two are for an aligned access of 1 or 2 bytes, or for whole words.
static ALWAYS_INLINE bool definedness_test(const Definedness *shadow, uint64_t offset, size_t size) {
    const uint8_t *words = shadow->words + offset / WORD_BYTES;
    if (size < WORD_BYTES) return !(~*words & ((1u << size) - 1) << offset % WORD_BYTES);
    if (size % (sizeof(uint64_t) * WORD_BYTES) == 0) {
        uint64_t eights = UINT64_MAX / UINT8_MAX * WORD_DEFINED, missing = 0, eight;
        for (size_t i = 0; i < size / WORD_BYTES; i += sizeof eight)
            missing |= *(uint64_t *)__builtin_memcpy(&eight, words + i, sizeof eight) ^ eights;
        return !missing;
    }
    uint8_t all = WORD_DEFINED;
    for (size_t i = 0; i < size / WORD_BYTES; i++) all &= words[i];
    return all == WORD_DEFINED;
}

static ALWAYS_INLINE void definedness_set(Definedness *shadow, uint64_t offset, size_t size) {
    uint8_t *words = shadow->words + offset / WORD_BYTES;
    if (size >= WORD_BYTES)
        __builtin_memset(words, WORD_DEFINED, size / WORD_BYTES);
    else if (!definedness_test(shadow, offset, size))
        __atomic_fetch_or(words, ((1u << size) - 1) << offset % WORD_BYTES, __ATOMIC_RELAXED);
}
