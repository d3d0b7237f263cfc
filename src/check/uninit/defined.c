#include "check/uninit/defined.h"

#include "base/ranges.h"
#include "check/arithmetic/fault.h"
#include "check/arithmetic/host_reads.h"
#include "check/uninit/definedness.h"
#include "finding/settings.h"

#include <stdlib.h>
#include <string.h>

// Ranges are scanned in runs of this many bytes, and only a run with a gap is looked at closely.
enum { RUN_BYTES = 4096 };

void defined_begin(Allocation *allocation) {
    if (!(check_enabled(CHECK_UNINIT) || check_enabled(CHECK_ARITHMETIC)) || allocation->definedness) return;
    Definedness *shadow = malloc(sizeof *shadow);
    if (shadow && definedness_init(shadow, allocation->size)) {
        if (allocation->kind == ALLOCATION_MANAGED) shadow->host_view = allocation->address;
        shadow->whole = !check_enabled(CHECK_UNINIT);
        __atomic_store_n(&allocation->definedness, shadow, __ATOMIC_RELEASE);
        return;
    }
    free(shadow);
    finding_unchecked("never-written values in some allocations: out of memory");
}

Definedness *defined_make_shadow(Allocation *allocation) {
    Definedness *shadow = __atomic_load_n(&allocation->definedness, __ATOMIC_ACQUIRE), *other = NULL;
    bool may_have_one = allocation->kind == ALLOCATION_VARIABLE || allocation_on_host(allocation);
    if (shadow || !may_have_one || !(shadow = malloc(sizeof *shadow))) return shadow;
    bool is_ready = definedness_init(shadow, allocation->size);
    shadow->whole = true;
    if (is_ready && __atomic_compare_exchange_n(&allocation->definedness, &other, shadow, false, __ATOMIC_ACQ_REL,
                                                __ATOMIC_ACQUIRE))
        return shadow;
    definedness_free(shadow);
    free(shadow);
    return other;
}

void defined_note_fill(const Allocation *allocation, uint32_t value, unsigned element_size) {
    if (!allocation->definedness || !byte_may_lead_nonfinite(value >> (element_size - 1) * 8)) return;
    uint32_t mask = UINT32_MAX >> (sizeof value - element_size) * 8;
    allocation->definedness->written.fill = UINT32_MAX / mask * (value & mask);
}

void defined_release(Allocation *allocation) {
    host_reads_end(allocation);
    if (allocation->definedness) definedness_free(allocation->definedness);
    free(allocation->definedness);
    allocation->definedness = NULL;
}

void defined_write(Allocation *allocation, uint64_t offset, uint64_t size) {
    Definedness *shadow = allocation->definedness;
    if (shadow && size == shadow->size) shadow->written = (PastWrites){0};
    if (!shadow || shadow->whole) return;
    if (size < shadow->size) {
        definedness_set_range(shadow, offset, size);
        return;
    }
    shadow->whole = true;
    shadow->has_computed = shadow->has_faults = false;
}

void defined_settle(Allocation *allocation) {
    Definedness *shadow = allocation->definedness;
    if (!shadow || shadow->whole || shadow->bits) return;
    while (shadow->settled < shadow->size) {
        uint64_t run = min_u64(shadow->size - shadow->settled, RUN_BYTES);
        if (!definedness_test_range(shadow, shadow->settled, run)) return;
        shadow->settled += run;
    }
    shadow->whole = true;
}

static void copy_run(Definedness *to, uint64_t to_offset, const Definedness *from, uint64_t from_offset,
                     uint64_t size) {
    for (uint64_t done = 0, step; done < size; done += step) {
        step = min_u64(size - done, WORD_BYTES - (from_offset + done) % WORD_BYTES);
        uint8_t undefined[WORD_BYTES];
        Taint taint = definedness_get(from, from_offset + done, step, undefined);
        // Copying never-written bytes onto their like changes nothing, and must not cost detailed shadows.
        bool alike = !taint && !to->bits && !to->whole;
        for (size_t i = 0; i < step && alike; i++)
            alike = !undefined[i] || !definedness_test(to, to_offset + done + i, 1);
        if (!alike) definedness_put(to, to_offset + done, step, undefined, taint);
        for (size_t i = 0; i < step && alike; i++)
            if (!undefined[i]) definedness_set(to, to_offset + done + i, 1);
    }
}

// Whether nothing at all has been stored in the words of a run, so that copying it onto its like changes nothing.
static bool is_blank(const Definedness *shadow, uint64_t offset, uint64_t size) {
    if (shadow->whole || shadow->bits) return false;
    // For managed memory, these look for the host's stores.
    uint8_t undefined;
    definedness_get(shadow, offset, 1, &undefined);
    definedness_get(shadow, offset + size - 1, 1, &undefined);
    const uint8_t *words = shadow->words + offset / WORD_BYTES;
    return !words[0] && memcmp(words, words + 1, (offset + size - 1) / WORD_BYTES - offset / WORD_BYTES) == 0;
}

static void copy_bits(Allocation *to, uint64_t to_offset, const Allocation *from, uint64_t from_offset, uint64_t size) {
    if (!from->definedness || definedness_test_range(from->definedness, from_offset, size)) {
        defined_write(to, to_offset, size);
        return;
    }
    for (uint64_t done = 0; done < size; done += RUN_BYTES) {
        uint64_t run = min_u64(size - done, RUN_BYTES);
        if (definedness_test_range(from->definedness, from_offset + done, run))
            defined_write(to, to_offset + done, run);
        else if (!is_blank(from->definedness, from_offset + done, run) ||
                 !is_blank(to->definedness, to_offset + done, run))
            copy_run(to->definedness, to_offset + done, from->definedness, from_offset + done, run);
    }
}

void defined_copy(Allocation *to, uint64_t to_offset, const Allocation *from, uint64_t from_offset, uint64_t size) {
    if (from->definedness && from->definedness->has_faults) defined_make_shadow(to);
    if (!to->definedness) return;
    copy_bits(to, to_offset, from, from_offset, size);
    if (from->definedness) past_writes_inherit(&to->definedness->written, from->definedness->written);
}

// The first byte from `offset` on that is not wholly defined, or `end`.
static uint64_t next_gap(const Definedness *shadow, uint64_t offset, uint64_t end) {
    if (shadow->whole) return end;
    for (; offset < end && definedness_test(shadow, offset, 1); offset++)
        while (offset % RUN_BYTES == 0 && end - offset > RUN_BYTES &&
               definedness_test_range(shadow, offset, RUN_BYTES + 1))
            offset += RUN_BYTES;
    return offset;
}

// A word has one taint, and atomics may leave it behind. So the bytes must bear it out.
static bool is_still_nonfinite(const Allocation *allocation, uint64_t first, uint64_t end) {
    uint64_t last = min_u64(round_up(first + 1, WORD_BYTES), end) - 1;
    bool is_whole_word = !allocation->definedness->words[first / WORD_BYTES];
    while (!is_whole_word && last > first && definedness_test(allocation->definedness, last, 1)) last--;
    return byte_may_lead_nonfinite(allocation->data[last]);
}

Taint defined_next_fault(const Allocation *allocation, Range *bytes) {
    const Definedness *shadow = allocation->definedness;
    if (!shadow->has_faults || bytes->low >= bytes->high ||
        definedness_test_range(shadow, bytes->low, bytes->high - bytes->low))
        return 0;
    for (; bytes->low < bytes->high; bytes->low += WORD_BYTES) {
        Taint taint = definedness_fault_at(shadow, bytes->low);
        if (taint && (!taint_is_nonfinite(taint) || is_still_nonfinite(allocation, bytes->low, bytes->high)))
            return taint;
    }
    return 0;
}

static void report_computed(const Allocation *allocation, uint64_t offset, uint64_t size, bool with_faults, Use use) {
    const Definedness *shadow = allocation->definedness;
    Taint counted = 0;
    uint64_t end = offset + size;
    for (uint64_t at = next_gap(shadow, offset, end); at < end;
         at = next_gap(shadow, round_up(at + 1, WORD_BYTES), end)) {
        Taint taint = shadow->taints[at / WORD_BYTES];
        if (!(taint & TAINT_COMPUTED) || (taint_is_fault(taint) && !with_faults) ||
            (taint_is_nonfinite(taint) && !is_still_nonfinite(allocation, at, end)))
            continue;
        if (taint != counted && use.count) origin_report(counted, &use);
        use.count = taint == counted ? use.count + 1 : 1;
        counted = taint;
    }
    if (use.count) origin_report(counted, &use);
}

static void fetch(const Allocation *allocation, Range bytes, bool with_faults, const char *call, HostStack stack) {
    Definedness *shadow = allocation->definedness;
    if (!shadow || !shadow->has_computed) return;
    shadow->was_fetched = true;
    report_computed(allocation, bytes.low, bytes.high - bytes.low, with_faults,
                    (Use){USE_FETCH, .call = call, .stack = stack, .fetched = allocation});
}

void defined_fetch(const Allocation *allocation, uint64_t offset, uint64_t size, const char *call, HostStack stack) {
    fetch(allocation, (Range){offset, offset + size}, true, call, stack);
}

void defined_operate(const Allocation *allocation, uint64_t offset, uint64_t size, const char *call, HostStack stack) {
    fetch(allocation, (Range){offset, offset + size}, false, call, stack);
}

// A host that fetches some results has dropped the rest on purpose, as spare rows or padding.
void defined_check_unfetched(const Allocation *allocation) {
    const Definedness *shadow = allocation->definedness;
    if (shadow && shadow->has_computed && !shadow->was_fetched)
        report_computed(allocation, 0, allocation->size, false, (Use){USE_UNFETCHED, .fetched = allocation});
}

bool defined_find_gap(const Allocation *allocation, uint64_t offset, uint64_t size, uint64_t *first) {
    if (!allocation->definedness || definedness_test_range(allocation->definedness, offset, size)) return false;
    for (*first = offset;;) {
        *first = next_gap(allocation->definedness, *first, offset + size);
        if (*first == offset + size) return false;
        uint8_t undefined; // a close look learns of what the host wrote to managed memory
        Taint taint = definedness_get(allocation->definedness, *first, 1, &undefined);
        if (undefined && !taint_is_fault(taint)) return true;
        ++*first;
    }
}

bool defined_trace_gap(const Allocation *allocation, uint64_t offset, const char *routine, HostStack stack) {
    uint8_t undefined;
    Taint taint = definedness_get(allocation->definedness, offset, 1, &undefined);
    if (taint) origin_report(taint, &(Use){USE_ROUTINE, .call = routine, stack, allocation, 1});
    return taint;
}
