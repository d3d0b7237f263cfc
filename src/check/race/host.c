#include "check/race/host.h"

#include "check/race/agents.h"
#include "check/race/old_reads.h"
#include "check/race/streams.h"

typedef struct ByteSet {
    uint64_t words[HOST_PAGE / 64];
} ByteSet;

typedef struct PendingBytes {
    Range bytes;
    ByteSet touched, written;
    AgentGroup group;
    bool group_is_ordered, signals;
} PendingBytes;

static void set_add(ByteSet *set, uint64_t low, uint64_t high) {
    for (uint64_t count; low < high; low += count) {
        count = min_u64(high - low, 64 - low % 64);
        set->words[low / 64] |= UINT64_MAX >> (64 - count) << low % 64;
    }
}

static Share set_share(const ByteSet *set, uint64_t size) {
    uint64_t any = 0, lacking = 0;
    for (uint64_t low = 0; low < size; low += 64) {
        any |= set->words[low / 64];
        lacking |= ~set->words[low / 64] << (64 - min_u64(size - low, 64));
    }
    return !lacking ? SHARE_ALL : any ? SHARE_SOME : SHARE_NONE;
}

static void count_bytes(PendingBytes *pending, uint64_t offset, uint64_t size, bool written) {
    Range common = range_common(pending->bytes, (Range){offset, offset + size});
    if (common.low >= common.high) return;
    set_add(&pending->touched, common.low - pending->bytes.low, common.high - pending->bytes.low);
    if (written) set_add(&pending->written, common.low - pending->bytes.low, common.high - pending->bytes.low);
}

static bool count_read(void *pending, uint64_t offset, uint64_t size) {
    count_bytes(pending, offset, size, false);
    return true;
}

static bool count_written(void *pending, uint64_t offset, uint64_t size) {
    count_bytes(pending, offset, size, true);
    return true;
}

static bool count_record(void *context, unsigned table, uint64_t line, AccessRecord record) {
    PendingBytes *pending = context;
    if (record_agent(record) - pending->group.first >= pending->group.count) {
        pending->group = agents_find(record_agent(record));
        pending->group_is_ordered = streams_ordered(pending->group.serial, NULL);
    }
    if (pending->group_is_ordered) return true;
    bool written = table_class(table) != CLASS_READ;
    if (record_strength(record) >= STRENGTH_SYSTEM) {
        if (written) streams_trust(pending->group.serial);
        pending->signals = written;
        return !written;
    }
    unsigned size_log = table_size_log(table);
    if (record_elements(record) == UINT32_MAX) {
        count_bytes(pending, line * WARP_SIZE << size_log, (uint64_t)WARP_SIZE << size_log, written);
        return true;
    }
    FOR_EACH_BIT (element, record_elements(record))
        count_bytes(pending, (line * WARP_SIZE + element) << size_log, (uint64_t)1 << size_log, written);
    return true;
}

Range race_pending_extent(const Allocation *allocation) {
    RaceShadow *shadow = __atomic_load_n(&allocation->races, __ATOMIC_ACQUIRE);
    if (!shadow) return (Range){0};
    Range extent = {allocation->size, 0};
    pthread_mutex_lock(&shadow->lock);
    ARRAY_EACH (use, &shadow->uses) {
        if (work_is_before(use->serial, NULL)) continue;
        bool is_box = use_is_box(use) && !use->recorded;
        extent.low = min_u64(extent.low, is_box ? use->bytes.low : 0);
        extent.high = max_u64(extent.high, is_box ? use->bytes.high : allocation->size);
    }
    pthread_mutex_unlock(&shadow->lock);
    return extent;
}

// A copy's box is counted as it stands, which spares entering it in the tables.
PendingUse race_pending_bytes(Allocation *allocation, uint64_t offset, uint64_t size) {
    RaceShadow *shadow = __atomic_load_n(&allocation->races, __ATOMIC_ACQUIRE);
    if (!shadow) return (PendingUse){0};
    PendingBytes pending = {{offset, offset + size}};
    AccessClasses recorded = 0;
    pthread_mutex_lock(&shadow->lock);
    __atomic_store_n(&shadow->current_launch, 0, __ATOMIC_RELEASE);
    ARRAY_EACH (use, &shadow->uses) {
        if (streams_ordered(use->serial, NULL)) continue;
        if (!use_is_box(use)) shadow_flush_locked(shadow, use);
        if (use->deferred)
            use_each_range(use, pending.bytes, use->deferred == 1u << CLASS_READ ? count_read : count_written,
                           &pending);
        recorded |= use->recorded;
    }
    if (recorded) shadow_flush_writes_locked(shadow, NULL);
    old_reads_flush_locked(shadow, NULL, recorded);
    TableSet set = 0;
    FOR_EACH_BIT (class, recorded)
        set |= tables_of_class(class) & __atomic_load_n(&shadow->tables.made, __ATOMIC_ACQUIRE);
    tables_each(&shadow->tables, set, offset, offset + size - 1, count_record, &pending);
    pthread_mutex_unlock(&shadow->lock);
    return (PendingUse){set_share(&pending.touched, size), set_share(&pending.written, size), pending.signals};
}
