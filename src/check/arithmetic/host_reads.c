#include "check/arithmetic/host_reads.h"

#include "base/array.h"
#include "check/arithmetic/fault.h"
#include "check/uninit/defined.h"
#include "check/uninit/definedness.h"
#include "finding/crash.h"
#include "host/host.h"

#include <pthread.h>
#include <stdlib.h>

// The host's touches of each page with a taint were forgotten when that taint was noted.
typedef struct ExposedFaults {
    Allocation *allocation;
    Taint *taints; // for each page, that of the first bad value that it held when the host last waited, or 0
    Range pages;   // holds all that have one
} ExposedFaults;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static ARRAY(ExposedFaults) exposed;
static bool is_in_use;

static uint64_t page_count(const Allocation *allocation) { return round_up(allocation->size, HOST_PAGE) / HOST_PAGE; }

static Range bytes_of_page(const Allocation *allocation, uint64_t page) {
    return (Range){page * HOST_PAGE, min_u64((page + 1) * HOST_PAGE, allocation->size)};
}

static ExposedFaults *find_locked(const Allocation *allocation) {
    ARRAY_EACH (each, &exposed)
        if (each->allocation == allocation) return each;
    return NULL;
}

// The host may overwrite what it has read, so those values are followed no further.
static void report_values(const Allocation *allocation, Range bytes) {
    for (Taint taint; (taint = defined_next_fault(allocation, &bytes)); bytes.low += WORD_BYTES) {
        fault_report(taint, &(Use){USE_HOST_MEMORY, .count = 1});
        definedness_set_range(allocation->definedness, bytes.low, min_u64(WORD_BYTES, bytes.high - bytes.low));
    }
}

static void report_page(void *context, uint64_t address) {
    const ExposedFaults *faults = context;
    uint64_t page = (address - faults->allocation->address) / HOST_PAGE;
    Taint taint = faults->taints[page];
    if (!taint) return;
    Range bytes = bytes_of_page(faults->allocation, page);
    if (defined_next_fault(faults->allocation, &bytes) != taint)
        fault_report(taint, &(Use){USE_HOST_MEMORY, .count = 1});
    report_values(faults->allocation, bytes);
    faults->taints[page] = 0;
}

static void report_touched(ExposedFaults *faults) {
    Range pages = faults->pages;
    allocation_each_host_touched(faults->allocation->address + pages.low * HOST_PAGE, pages.high - pages.low,
                                 report_page, faults);
}

static void note_pages(ExposedFaults *faults) {
    const Allocation *allocation = faults->allocation;
    bool has_new = __atomic_exchange_n(&allocation->definedness->has_new_faults, false, __ATOMIC_ACQ_REL);
    if (!allocation_is_mirrored(allocation)) {
        if (has_new) report_values(allocation, (Range){0, allocation->size});
        return;
    }
    Range pages = has_new ? (Range){0, page_count(allocation)} : faults->pages;
    faults->pages = (Range){0};
    for (uint64_t page = pages.low; page < pages.high; page++) {
        Range bytes = bytes_of_page(allocation, page);
        Taint before = faults->taints[page];
        if (!(before || has_new) || !(faults->taints[page] = defined_next_fault(allocation, &bytes))) continue;
        faults->pages = (Range){faults->pages.high ? faults->pages.low : page, page + 1};
        if (before) continue;
        definedness_learn_host_writes(allocation->definedness, page * HOST_PAGE, bytes.high - page * HOST_PAGE);
        allocation_forget_host_touch(allocation->address + page * HOST_PAGE);
    }
}

// A program that finds a NaN often fails an assertion.
static void report_before_abort(void) {
    if (pthread_mutex_trylock(&lock)) return;
    ARRAY_EACH (each, &exposed) report_touched(each);
    pthread_mutex_unlock(&lock);
}

void host_reads_expect(Allocation *allocation) {
    bool *has_new = &allocation->definedness->has_new_faults;
    if (!allocation_on_host(allocation) || __atomic_load_n(has_new, __ATOMIC_ACQUIRE)) return;
    pthread_mutex_lock(&lock);
    if (!find_locked(allocation)) {
        ExposedFaults faults = {allocation, calloc(page_count(allocation), sizeof(Taint))};
        if (!faults.taints || !ARRAY_PUSH(&exposed, faults)) {
            free(faults.taints);
            finding_unchecked("some NaNs in managed or pinned memory: out of memory");
        }
    }
    __atomic_store_n(has_new, true, __ATOMIC_RELEASE);
    __atomic_store_n(&is_in_use, true, __ATOMIC_RELEASE);
    crash_before_abort(report_before_abort);
    pthread_mutex_unlock(&lock);
}

void host_reads_update(void) {
    if (!__atomic_load_n(&is_in_use, __ATOMIC_ACQUIRE)) return;
    pthread_mutex_lock(&lock);
    ARRAY_EACH (each, &exposed) {
        report_touched(each);
        note_pages(each);
    }
    pthread_mutex_unlock(&lock);
}

void host_reads_end(const Allocation *allocation) {
    if (!__atomic_load_n(&is_in_use, __ATOMIC_ACQUIRE) || !allocation_on_host(allocation)) return;
    pthread_mutex_lock(&lock);
    ExposedFaults *faults = find_locked(allocation);
    if (faults) {
        report_touched(faults);
        free(faults->taints);
        *faults = exposed.items[--exposed.count];
    }
    pthread_mutex_unlock(&lock);
}
