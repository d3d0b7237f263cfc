#include "check/tensor_memory.h"

#include "check/race/async.h"
#include "check/race/order.h"

#include <string.h>

typedef struct TensorRecord {
    TensorAccess access;
    AccessRecord issue; // as if it were an ordinary read
    AgentId agent;      // whose epoch ends it
    Epoch epoch;
} TensorRecord;

static bool is_pipelined(TensorAccessKind kind) { return kind == TENSOR_PIPE_READ || kind == TENSOR_PIPE_WRITE; }
static bool only_reads(TensorAccessKind kind) { return kind == TENSOR_LOAD || kind == TENSOR_PIPE_READ; }

static AsyncKind async_kind_of(TensorAccessKind kind) {
    return is_pipelined(kind) ? ASYNC_TCGEN05 : kind == TENSOR_LOAD ? ASYNC_TENSOR_LOAD : ASYNC_TENSOR_STORE;
}

// A warp's loads are one agent, and its stores another. Their numbers come after every barrier's.
static AgentId agent_of(const RaceBlock *block, TensorAccessKind kind) {
    enum { BARRIERS = 1 << 24 };
    return is_pipelined(kind) ? async_agent(block, COMPLETION_COMMIT, 0)
                              : async_agent(block, COMPLETION_BARRIER, BARRIERS + kind);
}

static bool is_same_thread(const TensorAccess *a, const TensorAccess *b) {
    return a->block == b->block && a->warp == b->warp && a->lane == b->lane;
}

static bool covers(const TensorAccess *access, const TensorAccess *other) {
    return !(other->slabs & ~access->slabs) && access->first <= other->first && other->end <= access->end;
}

static bool conflicts(const RaceBlock *block, const TensorAccess *access, const TensorRecord *record,
                      TensorConflict *conflict) {
    const TensorAccess *earlier = &record->access;
    if (!(access->slabs & earlier->slabs) || access->first >= earlier->end || earlier->first >= access->end ||
        (only_reads(access->kind) && only_reads(earlier->kind)))
        return false;
    bool is_own = is_same_thread(access, earlier),
         are_pipelined = is_pipelined(access->kind) && is_pipelined(earlier->kind);
    if (is_own && are_pipelined) return false;
    LaneMask issuers = is_pipelined(earlier->kind) ? 1u << earlier->lane : ALL_LANES;
    if (order_clock_lanes(block, access->warp, access->lane, record->agent, earlier->warp, record->epoch) & issuers)
        return false;
    bool follows = is_own || order_known_lanes(block, access->warp, access->lane, record->issue) & issuers;
    // A warp's own loads and stores keep their order on a card, and CuTe frees what it has loaded without a wait.
    bool is_warps_own = is_own && !is_pipelined(access->kind) && !is_pipelined(earlier->kind);
    if (follows && (are_pipelined || (is_warps_own && access->kind != TENSOR_LOAD) ||
                    (access->kind == TENSOR_FREE && !is_pipelined(earlier->kind))))
        return false;
    // A load has ended too if its registers were used.
    bool is_likely_safe = follows && (earlier->kind == TENSOR_LOAD || is_warps_own);
    *conflict = (TensorConflict){*earlier, follows, is_likely_safe ? SEVERITY_WARNING : SEVERITY_ERROR};
    return true;
}

// Whether it goes on where the other ended, and is otherwise the same.
static bool extends(const TensorRecord *record, const TensorRecord *other) {
    const TensorAccess *access = &record->access;
    return access->first == other->access.end && access->slabs == other->access.slabs &&
           access->kind == other->access.kind && is_same_thread(access, &other->access) &&
           record->epoch == other->epoch && !memcmp(&record->issue, &other->issue, sizeof record->issue);
}

bool race_tensor_access(RaceBlock *block, TensorHistory *history, const TensorAccess *access,
                        TensorConflict *conflict) {
    bool is_racy = false;
    size_t kept = 0;
    ARRAY_EACH (record, history) {
        const TensorAccess *earlier = &record->access;
        if (!is_racy || conflict->severity != SEVERITY_ERROR) is_racy |= conflicts(block, access, record, conflict);
        bool stands_for_it =
            !only_reads(access->kind) || (earlier->kind == access->kind && is_same_thread(access, earlier));
        if (!stands_for_it || !covers(access, earlier)) history->items[kept++] = *record;
    }
    history->count = kept;
    if (access->kind == TENSOR_FREE) return is_racy;
    Epoch *ends = async_tensor_epoch(block, access->warp, access->lane, access->kind);
    if (!ends) return is_racy;
    async_note_open(block, access->warp, is_pipelined(access->kind) ? 1u << access->lane : ALL_LANES,
                    async_kind_of(access->kind), access->site);
    TensorRecord record = {*access, stamp_of(block, &(Access){.site = access->site, .warp = access->warp}),
                           agent_of(block, access->kind), *ends};
    if (kept && extends(&record, &history->items[kept - 1]))
        history->items[kept - 1].access.end = access->end;
    else if (!ARRAY_PUSH(history, record))
        finding_unchecked("some races on tensor memory: out of memory");
    return is_racy;
}

// What a warp stores is made of what it has loaded, so CUTLASS lets the wait for stores serve for both.
void race_tensor_wait(RaceBlock *block, unsigned warp, TensorAccessKind kind) {
    race_warp_sync(block, warp, ALL_LANES);
    for (TensorAccessKind ended = TENSOR_LOAD; ended <= kind; ended++) {
        Epoch *waits = async_tensor_epoch(block, warp, 0, ended);
        if (!waits) return;
        async_note_closed(block, warp, ALL_LANES, async_kind_of(ended));
        LaneEpoch epoch = {++*waits, ALL_LANES, warp};
        ClockSet news = {.known = vclock_of_block(agent_of(block, ended), 0, &epoch, 1)};
        order_join(block, warp, ALL_LANES, &news);
        clocks_clear(&news);
    }
}

void tensor_conflict_word(Finding *finding, const LaunchShape *shape, const TensorAccess *access,
                          const TensorConflict *conflict) {
    static const char *const names[] = {[TENSOR_LOAD] = "a tcgen05.ld",
                                        [TENSOR_STORE] = "a tcgen05.st",
                                        [TENSOR_PIPE_READ] = "a read by tcgen05.mma",
                                        [TENSOR_PIPE_WRITE] = "a write by tcgen05.mma or tcgen05.cp",
                                        [TENSOR_FREE] = "a tcgen05.dealloc"};
    const TensorAccess *earlier = &conflict->earlier;
    text_printf(&finding->message, "%s races with %s on tensor memory", names[access->kind], names[earlier->kind]);
    text_printf(&finding->details, "both have columns %u to %u; the earlier one %s\n",
                (unsigned)max_u64(access->first, earlier->first), (unsigned)min_u64(access->end, earlier->end) - 1,
                conflict->lacks_only_wait ? "is asynchronous, and nothing has waited for its end"
                                          : "is another thread's, and nothing orders the two");
    Text thread = {0};
    describe_thread(&thread, shape, earlier->block, earlier->warp * WARP_SIZE + earlier->lane);
    finding_at_site(finding, ROLE_OTHER_ACCESS, earlier->site, "issued here by %s", text_string(&thread));
    text_free(&thread);
    if (is_pipelined(earlier->kind))
        text_printf(&finding->hint,
                    "follow the earlier one with tcgen05.commit, and wait here for that barrier's phase");
    else
        text_printf(&finding->hint, "follow the earlier one with tcgen05.wait::%s%s",
                    earlier->kind == TENSOR_LOAD ? "ld" : "st",
                    conflict->lacks_only_wait ? ", before its warp goes on or signals"
                                              : " and an arrival at a barrier, and wait here for that barrier");
}
