// Counts the lanes that go wrong into their launch's groups of faults.
#include "engine/checks/faults.h"
#include "engine/traits.h"
#include "ir/alignment.h"

#include "check/known_causes.h"
#include "check/uninit/defined.h"
#include "engine/state/hooks.h"
#include "engine/state/warp.h"
#include "finding/settings.h"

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

static FaultCounter *add_accesses_locked(Warp *warp, FaultGroup *group, LaneMask lanes, const uint64_t *addresses,
                                         const BadAccess *access) {
    FaultCounter *counter = counter_of_locked(warp->block, group);
    if (!counter || !(counter->line = counter_of_locked(warp->block, group->line))) return NULL;
    counter->is_bad_read = access->direction == ACCESS_READ;
    counter_add_locked(counter->line, warp, lanes);
    fault_group_add_access(group, access, counter_is_first_locked(counter, warp, lanes));
    group->total--; // the counter counts all the lanes
    counter_add_locked(counter, warp, lanes);
    FOR_EACH_BIT (lane, lanes) fault_group_widen(group, addresses[lane] - access->object.address);
    return counter;
}

void fault_access(Warp *warp, const Op *op, unsigned lane, const BadAccess *access) {
    uint64_t addresses[WARP_SIZE];
    addresses[lane] = access->address;
    fault_accesses(warp, op, 1u << lane, addresses, access, (BadRange){0});
}

void fault_accesses(Warp *warp, const Op *op, LaneMask lanes, const uint64_t *addresses, const BadAccess *access,
                    BadRange range) {
    Launch *launch = warp_launch(warp);
    BadAccess placed = *access;
    placed.site = warp_site(warp, op);
    pthread_mutex_lock(&launch->lock);
    bool is_new;
    FaultGroup *group = fault_group_for_access(open_groups_locked(launch), &placed, &is_new);
    FaultCounter *counter = group ? add_accesses_locked(warp, group, lanes, addresses, &placed) : NULL;
    if (counter) {
        if (is_new && access->kind == KIND_MISALIGNED_ACCESS)
            group->access.origin = misalignment_site(warp->frame, op, access->alignment);
        if (has_run_away(group) && !launch->result) {
            finding_unchecked("the rest of %s, which was stopped after a million bad accesses", launch->shape.kernel);
            launch_fail(launch, CUDA_ERROR_ILLEGAL_ADDRESS);
        }
    }
    pthread_mutex_unlock(&launch->lock);
    if (!counter || !known_range_set(counter, warp, op, &placed, range)) launch_out_of_memory(launch);
    if (is_new && access->direction != ACCESS_READ)
        known_cause_note(launch->shape.kernel, KNOWN_UNFILLED, object_family(&access->object));
    if (is_new && debugger_hooks) debugger_hooks->fault(warp, lanes & -lanes);
}

// Whether all these lanes have been given zero for a bad read.
static bool have_read_badly(const Warp *warp, LaneMask lanes) {
    ARRAY_EACH (counter, &warp->block->counted)
        if ((*counter)->is_bad_read) lanes &= ~(*counter)->lanes[warp->index];
    return !lanes;
}

// After a fault of its barriers a block's threads pair up wrongly, and lanes that lacked company lack it again.
static FaultCounter *cause_of(const Warp *warp, LaneMask lanes, FindingKind kind) {
    if (kind != KIND_BARRIER_DIVERGENCE && kind != KIND_INVALID_WARP_SYNC) return NULL;
    ARRAY_EACH (counter, &warp->block->counted)
        if ((*counter)->error == kind && (kind == KIND_BARRIER_DIVERGENCE || (*counter)->lanes[warp->index] & lanes))
            return *counter;
    return NULL;
}

static NOINLINE void note_bad_mask(Block *block, Site site) {
    uint64_t line = site_line_key(site);
    if (map_get(&block->fault_counters, ~line)) return;
    known_cause_note(block->launch->shape.kernel, KNOWN_BAD_MASK, line);
    if (!map_put(&block->fault_counters, ~line, block)) launch_out_of_memory(block->launch);
}

Finding *fault_first(Warp *warp, Site site, LaneMask lanes, FindingKind kind, Severity severity, uint64_t key) {
    Launch *launch = warp_launch(warp);
    Block *block = warp->block;
    if (kind == KIND_DEVICE_ASSERT && have_read_badly(warp, lanes)) {
        finding_unchecked("the rest of %s, which an assert or a trap ended after a bad read", launch->shape.kernel);
        return NULL;
    }
    FaultCounter *cause = cause_of(warp, lanes, kind);
    if (kind == KIND_INVALID_WARP_SYNC && !(cause && cause->key == key)) note_bad_mask(block, site);
    if (cause && cause->key != key) return NULL;
    FaultCounter *counter = cause ?: map_get(&block->fault_counters, hash_mix(key, ~kind));
    if (counter && lanes && counter_has_earlier(counter, warp, lanes)) {
        counter_add(counter, warp, lanes);
        return NULL;
    }
    pthread_mutex_lock(&launch->lock);
    bool is_new = false;
    FaultGroup *group = fault_group_for_finding(open_groups_locked(launch), kind, severity, key, &is_new);
    if ((counter = group ? counter_of_locked(block, group) : NULL)) {
        counter->key = key;
        if (group->finding->severity == SEVERITY_ERROR) counter->error = kind;
        if (lanes) counter_add_locked(counter, warp, lanes);
    }
    pthread_mutex_unlock(&launch->lock);
    if (!counter || !map_put(&block->fault_counters, hash_mix(key, ~kind), counter)) launch_out_of_memory(launch);
    if (!counter || !is_new) return NULL;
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
    fault_counters_enter(groups, &launch->shape);
    ARRAY_EACH (group, &groups->all)
        if ((*group)->line && (*group)->access.thread_set.occurrences) excuse_target(&(*group)->access);
    bool is_partial = launch->result || launch->finished < launch->cluster_count;
    LaunchArguments arguments = {launch->kernel->function, launch->parameters, launch->failed_malloc,
                                 launch->request.heap_limit};
    fault_groups_sort(groups);
    fault_groups_send_findings(groups, &launch->shape, is_partial);
    fault_groups_send_accesses(groups, &launch->shape, &arguments, is_partial);
}

void faults_free(Launch *launch) {
    fault_counters_free(&launch->faults);
    fault_groups_free(&launch->faults);
    free(launch->consequences);
}
