// The records of allocations, and their bytes.
//
// Records lie in one array that never moves, so a pointer to one is always safe to read. Each is on one list: the
// live ones, its group's recently freed ones (whose addresses still lead to them), or the spare ones. Live
// ones that the host reaches are on a second list as well.
#include "model/allocation.h"

#include "base/array.h"
#include "base/pages.h"
#include "model/allocation_space.h"
#include "model/backing.h"
#include "model/sandbox.h"

#include <pthread.h>
#include <string.h>

enum {
    MAX_RECORDS = 1 << 23,
    REMEMBERED_FREES = 1 << 14, // in each group
    GROUP_OUTSIDE = ZONE_COUNT,
    OUTSIDE_REACH = 4096, // host memory is dense: further from a range than this is someone else's
};

typedef enum Backing { BACKING_BORROWED, BACKING_PRIVATE, BACKING_PAGES, BACKING_MIRROR } Backing;

typedef struct RecordLinks {
    RecordIndex previous, next;
} RecordLinks;

typedef enum ListKind { BY_STATE, BY_HOST, LIST_KINDS } ListKind;

typedef struct AllocationRecord {
    Allocation allocation;
    RecordLinks links[LIST_KINDS];
    Backing backing;
    bool known; // live or recently freed
} AllocationRecord;

typedef struct RecordList {
    ListKind kind;
    RecordIndex oldest, newest;
    size_t count;
} RecordList;

// A zone, or all that lies outside the space.
typedef struct ZoneRecords {
    RecordList freed;
    size_t known;
} ZoneRecords;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static AllocationRecord *records;
static RecordIndex highest_record;
static RecordList live, spare, on_host = {BY_HOST};
static ZoneRecords groups[ZONE_COUNT + 1];
static uint64_t last_serial;
static size_t huge;
static size_t exposed; // live ones whose bytes others may write

static bool is_exposed(Backing backing) { return backing == BACKING_BORROWED || backing == BACKING_MIRROR; }

static RecordLinks *links_of(const RecordList *list, RecordIndex record_index) {
    return &records[record_index].links[list->kind];
}

static void list_append(RecordList *list, RecordIndex record_index) {
    *links_of(list, record_index) = (RecordLinks){list->newest, 0};
    *(list->newest ? &links_of(list, list->newest)->next : &list->oldest) = record_index;
    list->newest = record_index;
    list->count++;
}

static RecordIndex list_remove(RecordList *list, RecordIndex record_index) {
    RecordLinks links = *links_of(list, record_index);
    *(links.previous ? &links_of(list, links.previous)->next : &list->oldest) = links.next;
    *(links.next ? &links_of(list, links.next)->previous : &list->newest) = links.previous;
    list->count--;
    return record_index;
}

static bool is_live(RecordIndex record_index) { return !records[record_index].allocation.freed; }
static Allocation *allocation_of(RecordIndex record_index) {
    return record_index ? &records[record_index].allocation : NULL;
}
static ZoneRecords *group_of(uint64_t address) {
    return &groups[space_holds(address) ? space_zone(address) : GROUP_OUTSIDE];
}

static Zone zone_for(AllocationKind kind) {
    if (kind == ALLOCATION_MANAGED || kind == ALLOCATION_PINNED) return ZONE_HOST;
    return kind == ALLOCATION_DEVICE ? ZONE_BUFFERS : ZONE_SMALL;
}

static bool have_spare_record(void) {
    if (spare.count) return true;
    if (!records) records = pages_alloc(MAX_RECORDS * sizeof(AllocationRecord));
    if (!records || highest_record + 1 == MAX_RECORDS) return false;
    list_append(&spare, ++highest_record);
    return true;
}

static uint64_t choose_address(const Allocation *wanted) {
    uint64_t address = wanted->address;
    if (!address) {
        Zone zone = zone_for(wanted->kind);
        return space_find(zone, wanted->size, groups[zone].known, is_live);
    }
    if (space_holds(address)) return space_is_free(address, wanted->size, is_live) ? address : 0;
    if (wanted->size >= UINT64_MAX - address) return 0;
    return outside_first_within(address, max_u64(wanted->size, 1), is_live) ? 0 : address;
}

static Allocation *enter_locked(const Allocation *wanted, uint8_t *data, Backing backing) {
    uint64_t address = have_spare_record() ? choose_address(wanted) : 0;
    if (!address) return NULL;
    if (backing == BACKING_MIRROR) data = space_open(address, wanted->size);
    if (backing == BACKING_MIRROR && !data) return NULL;

    RecordIndex record_index = spare.oldest;
    AllocationRecord *record = &records[record_index];
    record->allocation = *wanted;
    record->allocation.address = address;
    record->allocation.data = data;
    record->allocation.serial = ++last_serial;
    record->backing = backing;
    if (space_holds(address))
        space_claim(address, wanted->size, record_index);
    else if (!outside_claim(address, wanted->size, record_index))
        return NULL;
    record->known = true;
    __atomic_fetch_add(&exposed, is_exposed(backing), __ATOMIC_RELAXED);
    __atomic_fetch_add(&huge, wanted->size > HUGE_BUFFER, __ATOMIC_RELAXED);
    group_of(address)->known++;
    list_append(&live, list_remove(&spare, record_index));
    if (allocation_on_host(wanted)) list_append(&on_host, record_index);
    return &record->allocation;
}

static Allocation *enter(const Allocation *wanted, uint8_t *data, Backing backing) {
    pthread_mutex_lock(&lock);
    Allocation *allocation = enter_locked(wanted, data, backing);
    pthread_mutex_unlock(&lock);
    return allocation;
}

Allocation *allocation_adopt(const Allocation *wanted) {
    return wanted->address ? enter(wanted, wanted->data, BACKING_BORROWED) : NULL;
}

Allocation *allocation_create(const Allocation *wanted) {
    if (!space_ready()) return NULL;
    if (wanted->data) return enter(wanted, wanted->data, BACKING_BORROWED);
    if (wanted->address ? group_of(wanted->address) == &groups[ZONE_HOST] : zone_for(wanted->kind) == ZONE_HOST)
        return enter(wanted, NULL, BACKING_MIRROR);
    uint8_t *data = pages_alloc(wanted->size);
    Allocation *allocation = data ? enter(wanted, data, BACKING_PAGES) : NULL;
    if (!allocation) pages_free(data, wanted->size);
    return allocation;
}

void allocation_move(Allocation *allocation, uint8_t *data) {
    AllocationRecord *record = (AllocationRecord *)allocation;
    uint8_t *old = allocation->data;
    memcpy(data, old, allocation->size);
    allocation->data = data;
    if (record->backing == BACKING_PAGES) pages_free(old, allocation->size);
    __atomic_fetch_add(&exposed, !is_exposed(record->backing), __ATOMIC_RELAXED);
    record->backing = BACKING_BORROWED;
}

void allocation_keep_private(Allocation *allocation) {
    ((AllocationRecord *)allocation)->backing = BACKING_PRIVATE;
    __atomic_fetch_sub(&exposed, 1, __ATOMIC_RELAXED);
}

static void forget_oldest_free(ZoneRecords *group) {
    RecordIndex record_index = list_remove(&group->freed, group->freed.oldest);
    const Allocation *allocation = allocation_of(record_index);
    if (space_holds(allocation->address))
        space_forget(allocation->address, allocation->size, record_index);
    else
        outside_forget(allocation->address, record_index);
    records[record_index].known = false;
    group->known--;
    list_append(&spare, record_index);
}

void allocation_free(Allocation *allocation) {
    AllocationRecord *record = (AllocationRecord *)allocation;
    RecordIndex record_index = (RecordIndex)(record - records);
    uint64_t size = allocation->size;
    uint8_t *pages = record->backing == BACKING_PAGES ? allocation->data : NULL;

    pthread_mutex_lock(&lock);
    bool was_live = !allocation->freed;
    if (was_live) {
        allocation->freed = true;
        allocation->data = NULL;
        __atomic_fetch_sub(&exposed, is_exposed(record->backing), __ATOMIC_RELAXED);
        __atomic_fetch_sub(&huge, size > HUGE_BUFFER, __ATOMIC_RELAXED);
        if (record->backing == BACKING_MIRROR) space_close(allocation->address, size);
        // It is ordinary host memory again.
        if (allocation->kind == ALLOCATION_REGISTERED) outside_forget(allocation->address, record_index);
        if (allocation_on_host(allocation)) list_remove(&on_host, record_index);
        ZoneRecords *group = group_of(allocation->address);
        list_append(&group->freed, list_remove(&live, record_index));
        if (group->freed.count > REMEMBERED_FREES) forget_oldest_free(group);
    }
    pthread_mutex_unlock(&lock);
    if (was_live) pages_free(pages, size);
}

Allocation *allocation_at(uint64_t address) {
    Allocation *allocation =
        allocation_of(LIKELY(space_holds(address)) ? space_record(address) : outside_record(address));
    return UNLIKELY(sandbox_may_be_open()) ? sandbox_substitute(address, allocation) : allocation;
}

bool allocation_is_mirrored(const Allocation *allocation) {
    return ((const AllocationRecord *)allocation)->backing == BACKING_MIRROR;
}

bool allocation_any_huge(void) { return __atomic_load_n(&huge, __ATOMIC_RELAXED); }
bool allocation_any_exposed(void) { return __atomic_load_n(&exposed, __ATOMIC_RELAXED); }

size_t allocation_list_on_host(Allocation **list, size_t most) {
    pthread_mutex_lock(&lock);
    size_t count = on_host.count;
    for (RecordIndex record_index = on_host.oldest; record_index && most--;
         record_index = links_of(&on_host, record_index)->next)
        *list++ = allocation_of(record_index);
    pthread_mutex_unlock(&lock);
    return count;
}

bool allocation_space_holds(uint64_t address) { return space_holds(address); }

Allocation *allocation_adopted_within(uint64_t address, uint64_t size) {
    return allocation_of(outside_first_within(address, min_u64(size, UINT64_MAX - address), is_live));
}

static uint64_t distance_to(const Allocation *allocation, uint64_t address) {
    if (address < allocation->address) return allocation->address - address;
    uint64_t offset = address - allocation->address;
    return offset < allocation->size ? 0 : offset - allocation->size + 1;
}

Allocation *allocation_nearest(uint64_t address) {
    Allocation *nearest = allocation_at(address);
    if (nearest) return nearest;
    // A 32-bit index reaches this far with 16-byte elements.
    uint64_t least = space_holds(address) ? ((uint64_t)16 << 32) + 1 : OUTSIDE_REACH;
    pthread_mutex_lock(&lock);
    for (RecordIndex record_index = records ? highest_record : 0; record_index; record_index--) {
        Allocation *allocation = &records[record_index].allocation;
        if (!records[record_index].known || (allocation->freed && allocation->kind == ALLOCATION_REGISTERED)) continue;
        uint64_t distance = distance_to(allocation, address);
        if (distance >= least) continue;
        least = distance;
        nearest = allocation;
    }
    pthread_mutex_unlock(&lock);
    return nearest;
}

void allocation_each(void (*visit)(Allocation *allocation, void *context), void *context) {
    typedef struct Seen {
        Allocation *allocation;
        uint64_t serial;
    } Seen;
    ARRAY(Seen) all = {0};
    pthread_mutex_lock(&lock);
    bool room = true;
    for (RecordIndex record_index = live.oldest; room && record_index;
         record_index = links_of(&live, record_index)->next)
        room = ARRAY_PUSH(&all, (Seen){allocation_of(record_index), allocation_of(record_index)->serial});
    pthread_mutex_unlock(&lock);
    if (!room) finding_our_failure("out of memory while listing allocations");
    ARRAY_EACH (seen, &all)
        if (!seen->allocation->freed && seen->allocation->serial == seen->serial) visit(seen->allocation, context);
    ARRAY_FREE(&all);
}
