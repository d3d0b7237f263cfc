// Counts the lanes that go wrong into their launch's groups of faults.
#include "engine/checks/faults.h"
#include "engine/traits.h"
#include "ir/alignment.h"

#include "check/known_causes.h"
#include "check/uninit/defined.h"
#include "engine/state/hooks.h"
#include "engine/state/warp.h"
#include "finding/settings.h"

// Gives whether the lane is now the group's first thread.
static bool count_lane_locked(Warp *warp, FaultGroup *group, unsigned lane) {
    Block *block = warp->block;
    ThreadSet *thread_set = &group->access.thread_set;
    thread_set->occurrences++;
    CountedLanes *counted = NULL;
    ARRAY_EACH (each, &block->counted)
        if (each->group == group) counted = each;
    // Groups are ranked by how many faults their first block had made before.
    if (!thread_set->threads || block->index < thread_set->first_block) group->rank = block->counted.count;
    if (!counted && ARRAY_PUSH(&block->counted, (CountedLanes){group}))
        counted = &block->counted.items[block->counted.count - 1];
    if (counted && counted->lanes[warp->index] >> lane & 1) return false;
    if (counted) counted->lanes[warp->index] |= 1u << lane;
    return thread_set_add(thread_set, &block->launch->shape, block->index, warp_thread(warp, lane));
}

static FaultGroups *open_groups_locked(Launch *launch) {
    if (!launch->faults.all.count) launch->first_fault_at = launch->nanoseconds;
    return &launch->faults;
}

// A loop that looks for a value in memory that is not there would never end, since bad reads give zero.
static bool has_run_away(const FaultGroup *group) {
    enum { MAX_IN_ALL = 1 << 20, MAX_FOR_EACH_THREAD = 1 << 10 };
    return group->total > MAX_IN_ALL && group->total / MAX_FOR_EACH_THREAD > group->access.thread_set.threads;
}

// The addition that put the address off is the line to mend. 0 if it is not known.
static Site misalignment_site(const Frame *frame, const Op *op, uint32_t alignment) {
    const IrInstruction *access = op->info->ir;
    if (!ir_has(access, IR_ACCESSES) || traits_of(op).mode == ADDRESS_INDEXED) return 0;
    const IrInstruction *sum = ir_find_misaligning_sum(&frame->code->ir, ir_input(access, 0), alignment);
    return sum && sum->written->source ? site_within(site_of(frame->code->function, sum->written), frame->site) : 0;
}

// Those of the lanes that the block has counted in the group before.
static LaneMask counted_lanes(const Warp *warp, const FaultGroup *group, LaneMask lanes) {
    ARRAY_EACH (counted, &warp->block->counted)
        if (counted->group == group) return lanes & counted->lanes[warp->index];
    return 0;
}

// Of threads that have been counted, only the lowest and the highest address tell anything new.
static void add_lanes_locked(Warp *warp, FaultGroup *group, LaneMask lanes, const uint64_t *addresses,
                             BadAccess *placed) {
    LaneMask repeats = counted_lanes(warp, group->line, counted_lanes(warp, group, lanes));
    uint64_t lowest = UINT64_MAX, highest = 0;
    FOR_EACH_BIT (lane, repeats) {
        lowest = min_u64(lowest, addresses[lane]);
        highest = max_u64(highest, addresses[lane]);
    }
    FOR_EACH_BIT (lane, repeats)
        if (addresses[lane] == lowest || addresses[lane] == highest) repeats &= ~(1u << lane);
    FOR_EACH_BIT (lane, lanes & ~repeats) {
        placed->address = addresses[lane];
        count_lane_locked(warp, group->line, lane);
        fault_group_add_access(group, placed, count_lane_locked(warp, group, lane));
    }
    unsigned count = __builtin_popcount(repeats);
    group->total += count;
    group->access.thread_set.occurrences += count;
    group->line->access.thread_set.occurrences += count;
}

void fault_access(Warp *warp, const Op *op, unsigned lane, const BadAccess *access) {
    uint64_t addresses[WARP_SIZE];
    addresses[lane] = access->address;
    fault_accesses(warp, op, 1u << lane, addresses, access);
}

void fault_accesses(Warp *warp, const Op *op, LaneMask lanes, const uint64_t *addresses, const BadAccess *access) {
    Launch *launch = warp_launch(warp);
    BadAccess placed = *access;
    placed.site = warp_site(warp, op);
    pthread_mutex_lock(&launch->lock);
    bool is_new;
    FaultGroup *group = fault_group_for_access(open_groups_locked(launch), &placed, &is_new);
    if (group) {
        add_lanes_locked(warp, group, lanes, addresses, &placed);
        if (is_new && access->kind == KIND_MISALIGNED_ACCESS)
            group->access.origin = misalignment_site(warp->frame, op, access->alignment);
        if (has_run_away(group) && !launch->result) {
            finding_unchecked("the rest of %s, which was stopped after a million bad accesses", launch->shape.kernel);
            launch_fail(launch, CUDA_ERROR_ILLEGAL_ADDRESS);
        }
    }
    pthread_mutex_unlock(&launch->lock);
    if (!group) launch_out_of_memory(launch);
    if (is_new && access->direction != ACCESS_READ)
        known_cause_note(launch->shape.kernel, KNOWN_UNFILLED, object_family(&access->object));
    if (is_new && debugger_hooks) debugger_hooks->fault(warp, lanes & -lanes);
}

// Whether all these lanes have been given zero for a bad read.
static bool have_read_badly(const Warp *warp, LaneMask lanes) {
    pthread_mutex_lock(&warp_launch(warp)->lock);
    ARRAY_EACH (counted, &warp->block->counted)
        if (counted->group->access.site && counted->group->access.direction == ACCESS_READ)
            lanes &= ~counted->lanes[warp->index];
    pthread_mutex_unlock(&warp_launch(warp)->lock);
    return !lanes;
}

// After a fault of its barriers a block's threads pair up wrongly, and lanes that lacked company lack it again.
static FaultGroup *cause_of_locked(const Warp *warp, LaneMask lanes, FindingKind kind) {
    if (kind != KIND_BARRIER_DIVERGENCE && kind != KIND_INVALID_WARP_SYNC) return NULL;
    ARRAY_EACH (counted, &warp->block->counted) {
        const Finding *finding = counted->group->finding;
        if (finding && finding->kind == kind && finding->severity == SEVERITY_ERROR &&
            (kind == KIND_BARRIER_DIVERGENCE || counted->lanes[warp->index] & lanes))
            return counted->group;
    }
    return NULL;
}

Finding *fault_first(Warp *warp, Site site, LaneMask lanes, FindingKind kind, Severity severity, uint64_t key) {
    Launch *launch = warp_launch(warp);
    if (kind == KIND_DEVICE_ASSERT && have_read_badly(warp, lanes)) {
        finding_unchecked("the rest of %s, which an assert or a trap ended after a bad read", launch->shape.kernel);
        return NULL;
    }
    if (kind == KIND_INVALID_WARP_SYNC) known_cause_note(launch->shape.kernel, KNOWN_BAD_MASK, site_line_key(site));
    pthread_mutex_lock(&launch->lock);
    bool is_new = false;
    FaultGroup *cause = cause_of_locked(warp, lanes, kind);
    FaultGroup *group = cause ?: fault_group_for_finding(open_groups_locked(launch), kind, severity, key, &is_new);
    if (cause && cause->finding->key != key) lanes = 0;
    FOR_EACH_BIT (lane, group ? lanes : 0) count_lane_locked(warp, group, lane);
    pthread_mutex_unlock(&launch->lock);
    if (!group) launch_out_of_memory(launch);
    if (!group || !is_new) return NULL;
    if (debugger_hooks) debugger_hooks->fault(warp, lanes);
    finding_at_site(group->finding, ROLE_ACCESS, site, "%s", "");
    return group->finding;
}

void warp_report(Warp *warp, const Op *op, LaneMask lanes, FindingKind kind, const char *hint, const char *message,
                 ...) {
    Site site = warp_site(warp, op);
    Finding *finding = fault_first(warp, site, lanes, kind, kind == KIND_UNSUPPORTED ? SEVERITY_NOTE : SEVERITY_ERROR,
                                   site_line_key(site));
    if (!finding) return;
    va_list arguments;
    va_start(arguments, message);
    text_vprintf(&finding->message, message, arguments);
    va_end(arguments);
    if (hint) text_printf(&finding->hint, "%s", hint);
}

// What a dropped write was meant for stays unwritten, and that must not draw a finding of its own.
static void excuse_target(const BadAccess *access) {
    Allocation *target = access->object.allocation ? allocation_at(access->object.address) : NULL;
    if (target && !target->freed && access->direction != ACCESS_READ) defined_write(target, 0, target->size);
}

bool faults_are_overdue(const Launch *launch, uint64_t running_for) {
    enum { PATIENCE = 2000000000 }; // nanoseconds
    return launch->faults.all.count &&
           (settings()->stop_on_error || launch->nanoseconds + running_for - launch->first_fault_at > PATIENCE);
}

void faults_send(Launch *launch) {
    FaultGroups *groups = &launch->faults;
    if (!groups->all.count) return;
    ARRAY_EACH (group, &groups->all)
        if ((*group)->line && (*group)->access.thread_set.occurrences) excuse_target(&(*group)->access);
    bool is_partial = launch->result || launch->finished < launch->cluster_count;
    LaunchArguments arguments = {launch->kernel->function, launch->parameters, launch->failed_malloc,
                                 launch->request.heap_limit};
    fault_groups_sort(groups);
    fault_groups_send_findings(groups, &launch->shape, is_partial);
    fault_groups_send_accesses(groups, &launch->shape, &arguments, is_partial);
}

void faults_free(Launch *launch) { fault_groups_free(&launch->faults); }
