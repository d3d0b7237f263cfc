// Ranges outside our address space: a sorted ring that never moves, under a sequence lock. Its version is odd while
// a writer is at work, and a reader tries again if the version changed under it.
#include "base/pages.h"
#include "model/allocation_space.h"

enum { MAX_RANGES = 1 << 22 };

typedef struct OutsideRange {
    uint64_t start, end;
    RecordIndex record_index;
} OutsideRange;

static OutsideRange *ranges;
static size_t first_place, range_count;
static uint64_t version;

static OutsideRange *range_at(size_t index) {
    return &ranges[(__atomic_load_n(&first_place, __ATOMIC_ACQUIRE) + index) % MAX_RANGES];
}

static size_t first_ending_after(uint64_t address, size_t count) {
    size_t low = 0;
    while (low < count) {
        size_t middle = low + (count - low) / 2;
        if (__atomic_load_n(&range_at(middle)->end, __ATOMIC_ACQUIRE) <= address)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

RecordIndex outside_record(uint64_t address) {
    if (!__atomic_load_n(&range_count, __ATOMIC_ACQUIRE)) return 0; // every free() of the process asks
    for (;;) {
        uint64_t seen = __atomic_load_n(&version, __ATOMIC_ACQUIRE);
        size_t count = __atomic_load_n(&range_count, __ATOMIC_ACQUIRE), index = first_ending_after(address, count);
        RecordIndex record_index =
            index < count && __atomic_load_n(&range_at(index)->start, __ATOMIC_ACQUIRE) <= address
                ? __atomic_load_n(&range_at(index)->record_index, __ATOMIC_ACQUIRE)
                : 0;
        if (seen % 2 == 0 && seen == __atomic_load_n(&version, __ATOMIC_ACQUIRE)) return record_index;
    }
}

RecordIndex outside_first_within(uint64_t address, uint64_t size, bool (*wanted)(RecordIndex)) {
    for (;;) {
        uint64_t seen = __atomic_load_n(&version, __ATOMIC_ACQUIRE);
        size_t count = __atomic_load_n(&range_count, __ATOMIC_ACQUIRE);
        RecordIndex found = 0;
        for (size_t i = first_ending_after(address, count);
             !found && i < count && __atomic_load_n(&range_at(i)->start, __ATOMIC_ACQUIRE) < address + size; i++) {
            RecordIndex record_index = __atomic_load_n(&range_at(i)->record_index, __ATOMIC_ACQUIRE);
            if (wanted(record_index)) found = record_index;
        }
        if (seen % 2 == 0 && seen == __atomic_load_n(&version, __ATOMIC_ACQUIRE)) return found;
    }
}

// Writers take turns, so they read plainly.
static void set_range(size_t index, uint64_t start, uint64_t end, RecordIndex record_index) {
    __atomic_store_n(&range_at(index)->start, start, __ATOMIC_RELEASE);
    __atomic_store_n(&range_at(index)->end, end, __ATOMIC_RELEASE);
    __atomic_store_n(&range_at(index)->record_index, record_index, __ATOMIC_RELEASE);
}

static void move_ranges(size_t to, size_t from, size_t count, bool goes_down) {
    for (size_t step = 0; step < count; step++) {
        size_t i = goes_down ? step : count - 1 - step;
        OutsideRange moved = *range_at(from + i);
        set_range(to + i, moved.start, moved.end, moved.record_index);
    }
}

// Leaves `room` places where the ranges from `first` up to `last` are, by moving the shorter side. Indices wrap.
static void replace_ranges(size_t first, size_t last, size_t room) {
    size_t growth = first + room - last;
    bool shrinks = room < last - first;
    if (growth && first < range_count - last) {
        move_ranges(-growth, 0, first, !shrinks);
        __atomic_store_n(&first_place, first_place - growth, __ATOMIC_RELEASE);
    } else if (growth) {
        move_ranges(first + room, last, range_count - last, shrinks);
    }
    __atomic_store_n(&range_count, range_count + growth, __ATOMIC_RELEASE);
}

bool outside_claim(uint64_t address, uint64_t size, RecordIndex record_index) {
    if (!ranges) ranges = pages_alloc(MAX_RANGES * sizeof(OutsideRange));
    if (!ranges || range_count == MAX_RANGES) return false;
    uint64_t end = address + max_u64(size, 1);
    size_t first = first_ending_after(address, range_count), last = first;
    while (last < range_count && range_at(last)->start < end) last++;
    __atomic_fetch_add(&version, 1, __ATOMIC_ACQ_REL);
    replace_ranges(first, last, 1);
    set_range(first, address, end, record_index);
    __atomic_fetch_add(&version, 1, __ATOMIC_ACQ_REL);
    return true;
}

void outside_forget(uint64_t address, RecordIndex record_index) {
    size_t index = first_ending_after(address, range_count);
    if (index == range_count || range_at(index)->record_index != record_index) return;
    __atomic_fetch_add(&version, 1, __ATOMIC_ACQ_REL);
    replace_ranges(index, index + 1, 0);
    __atomic_fetch_add(&version, 1, __ATOMIC_ACQ_REL);
}
