#include "check/uninit/definedness.h"

#include "base/pages.h"

#include <pthread.h>
#include <string.h>

static uint64_t word_count(const Definedness *shadow) { return round_up(shadow->size, WORD_BYTES) / WORD_BYTES; }

bool definedness_init(Definedness *shadow, uint64_t size) {
    *shadow = (Definedness){.size = size};
    shadow->words = pages_alloc(word_count(shadow));
    return shadow->words;
}

void definedness_free(Definedness *shadow) {
    pages_free(shadow->words, word_count(shadow));
    pages_free(shadow->bits, shadow->size);
    pages_free(shadow->taints, word_count(shadow) * sizeof(Taint));
    *shadow = (Definedness){0};
}

void definedness_reset(Definedness *shadow, uint64_t offset, uint64_t size) {
    memset(shadow->words + offset / WORD_BYTES, 0, size / WORD_BYTES);
    if (!shadow->bits) return;
    memset(shadow->bits + offset, 0, size);
    memset(shadow->taints + offset / WORD_BYTES, 0, size / WORD_BYTES * sizeof(Taint));
}

void definedness_set_range(Definedness *shadow, uint64_t offset, uint64_t size) {
    uint64_t end = offset + size;
    for (; offset < end && offset % WORD_BYTES; offset++) definedness_set(shadow, offset, 1);
    while (end > offset && end % WORD_BYTES) definedness_set(shadow, --end, 1);
    memset(shadow->words + offset / WORD_BYTES, WORD_DEFINED, (end - offset) / WORD_BYTES);
}

bool definedness_test_range(const Definedness *shadow, uint64_t offset, uint64_t size) {
    if (shadow->whole) return true;
    uint64_t end = offset + size;
    bool edges = true;
    for (; offset < end && offset % WORD_BYTES; offset++) edges &= definedness_test(shadow, offset, 1);
    while (end > offset && end % WORD_BYTES) edges &= definedness_test(shadow, --end, 1);
    const uint8_t *words = shadow->words + offset / WORD_BYTES;
    size_t count = (end - offset) / WORD_BYTES;
    return edges && (!count || (words[0] == WORD_DEFINED && memcmp(words, words + 1, count - 1) == 0));
}

// A kernel stored each bad value, so that the host has touched its page tells nothing of it.
static void set_all_but_faults(Definedness *shadow, uint64_t offset, uint64_t size) {
    for (uint64_t at = offset, step; at < offset + size; at += step) {
        step = shadow->has_faults ? min_u64(WORD_BYTES, offset + size - at) : offset + size - at;
        if (!shadow->has_faults || !definedness_fault_at(shadow, at)) definedness_set_range(shadow, at, step);
    }
}

static bool holds_fault(const Definedness *shadow, uint64_t offset, size_t size) {
    for (uint64_t at = offset; shadow->has_faults && at < offset + size; at += WORD_BYTES)
        if (definedness_fault_at(shadow, at)) return true;
    return false;
}

void definedness_learn_host_writes(Definedness *shadow, uint64_t offset, size_t size) {
    if (!shadow->host_view || definedness_test_range(shadow, offset, size)) return;
    enum { PAGE = 4096, MAX_FRUITLESS_QUERIES = 4096 };
    for (uint64_t page = offset - offset % PAGE; page < offset + size; page += PAGE) {
        bool gives_up = __atomic_load_n(&shadow->host_queries, __ATOMIC_RELAXED) > MAX_FRUITLESS_QUERIES;
        uint64_t touched = gives_up ? PAGE : allocation_host_touched(shadow->host_view + page);
        if (touched)
            set_all_but_faults(shadow, page, min_u64(touched, shadow->size - page));
        else
            __atomic_fetch_add(&shadow->host_queries, 1, __ATOMIC_RELAXED);
    }
}

Taint definedness_get(const Definedness *shadow, uint64_t offset, size_t size, uint8_t *undefined) {
    if (shadow->host_view && !shadow->whole && !holds_fault(shadow, offset, size))
        definedness_learn_host_writes((Definedness *)shadow, offset, size);
    const uint8_t *bits = __atomic_load_n(&shadow->bits, __ATOMIC_ACQUIRE);
    Taint taint = 0;
    for (size_t i = 0; i < size; i++) {
        undefined[i] = 0;
        if (shadow->whole || definedness_test(shadow, offset + i, 1)) continue;
        undefined[i] = bits ? ~bits[offset + i] : UINT8_MAX;
        if (bits && !taint) taint = shadow->taints[(offset + i) / WORD_BYTES];
    }
    return taint;
}

// Readies the shadow for undefined values, while other workers may be using it.
static bool make_detailed(Definedness *shadow) {
    if (__atomic_load_n(&shadow->bits, __ATOMIC_ACQUIRE) && !__atomic_load_n(&shadow->whole, __ATOMIC_ACQUIRE))
        return true;
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    if (!shadow->taints) shadow->taints = pages_alloc(word_count(shadow) * sizeof(Taint));
    if (shadow->taints && !shadow->bits) __atomic_store_n(&shadow->bits, pages_alloc(shadow->size), __ATOMIC_RELEASE);
    if (shadow->whole) {
        memset(shadow->words, WORD_DEFINED, word_count(shadow));
        __atomic_store_n(&shadow->whole, false, __ATOMIC_RELEASE);
    }
    pthread_mutex_unlock(&lock);
    if (!shadow->bits) finding_unchecked("some never-written values were not followed: out of memory");
    return shadow->bits;
}

// No other worker writes a part of this word, unless it races. Most often its bits are still on a page of zeros.
static void put_whole_word(Definedness *shadow, uint64_t at, Taint taint) {
    if (memcmp(shadow->bits + at, &(uint32_t){0}, WORD_BYTES) != 0) memset(shadow->bits + at, 0, WORD_BYTES);
    shadow->taints[at / WORD_BYTES] = taint;
    __atomic_store_n(&shadow->words[at / WORD_BYTES], 0, __ATOMIC_RELEASE);
}

void definedness_put(Definedness *shadow, uint64_t offset, size_t size, const uint8_t *undefined, Taint taint) {
    bool detailed = make_detailed(shadow);
    uint64_t at = offset;
    for (; detailed && !(at % WORD_BYTES) && offset + size - at >= WORD_BYTES &&
           !memcmp(undefined + (at - offset), &(uint32_t){UINT32_MAX}, WORD_BYTES);
         at += WORD_BYTES)
        put_whole_word(shadow, at, taint);
    for (; at < offset + size; at++) {
        if (!detailed || !undefined[at - offset]) {
            definedness_set(shadow, at, 1);
            continue;
        }
        shadow->bits[at] = ~undefined[at - offset];
        shadow->taints[at / WORD_BYTES] = taint;
        if (definedness_test(shadow, at, 1))
            __atomic_fetch_and(&shadow->words[at / WORD_BYTES], ~(1u << at % WORD_BYTES), __ATOMIC_RELAXED);
    }
    // Workers share these, so they are written only once.
    if (taint & TAINT_COMPUTED && !shadow->has_computed) shadow->has_computed = true;
    if (taint_is_fault(taint) && !shadow->has_faults) shadow->has_faults = true;
}
