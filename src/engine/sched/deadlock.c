#include "engine/sched/deadlock.h"

#include "check/known_causes.h"
#include "check/quirks.h"
#include "check/sync.h"
#include "engine/sched/mbarrier_hang.h"
#include "engine/sched/spin.h"

#include "engine/traits.h"

#include <inttypes.h>

// The threads that wait at one line for one thing.
typedef struct WaitSite {
    Site site;
    const char *activity;
    ThreadSet thread_set;
    MbarrierHang hang; // the most telling, if they wait at mbarriers
} WaitSite;

typedef struct WaitSites {
    WaitSite items[FINDING_LOCATIONS - 2];
    size_t count;
    bool at_barrier_object; // a cuda::barrier that is no mbarrier
} WaitSites;

// A spinning lane is shown at the loop's read of memory, if it has one.
static const Op *polling_op(LaneGroup group) {
    const Code *code = group.frame->code;
    for (const Op *op = group.op; op < code->ops + code->op_count; op++) {
        const IrInstruction *instruction = op->info->ir;
        PtxFamily family = ptx_operation_family(instruction->written->operation);
        if (instruction->opcode == IR_LOAD || instruction->opcode == IR_CALL || instruction->opcode == IR_ATOMIC ||
            family == PTX_FAMILY_ASYNC)
            return op;
        if (ir_has(instruction, IR_HAS_TARGET) ? op->target <= 0 : ir_has(instruction, IR_ENDS_FLOW)) break;
    }
    return group.op;
}

static LaneGroup polling_place(LaneGroup group) {
    LaneGroup outside = spin_outside_library_wait(group);
    return outside.frame != group.frame ? outside : (LaneGroup){polling_op(group), group.frame, group.lanes};
}

static void add_place(WaitSites *places, const Warp *warp, LaneGroup group, const char *activity, FailedWait wait) {
    Site site = wait.site ?: site_within(group.op->site, group.frame->site);
    places->at_barrier_object |=
        group.frame->parent && quirk_applies(QUIRK_LIBCUXX_BARRIER, group.frame->code->function->name);
    WaitSite *place = places->items;
    while (place < places->items + places->count &&
           (site_line_key(place->site) != site_line_key(site) || place->activity != activity))
        place++;
    if (place == places->items + COUNT_OF(places->items)) return;
    if (place == places->items + places->count) places->items[places->count++] = (WaitSite){site, activity};
    FOR_EACH_BIT (lane, group.lanes)
        thread_set_add(&place->thread_set, &warp_launch(warp)->shape, warp->block->index, warp_thread(warp, lane));
    // Blocks hang alike, so only the first to come to a line is looked into.
    if (!wait.history || (place->hang.warp && place->hang.warp->block->cluster != warp->block->cluster)) return;
    MbarrierHang hang = mbarrier_hang_of(warp, wait.history);
    if (hang.cause > place->hang.cause) place->hang = hang;
}

// A lane that polls memory may have tested an mbarrier in vain long before.
static void add_spinning(WaitSites *places, const Warp *warp, LaneGroup group) {
    group = polling_place(group);
    IrOpcode opcode = opcode_of(group.op);
    bool polls_memory = opcode == IR_ATOMIC || (opcode == IR_LOAD && traits_of(group.op).order != ORDER_WEAK);
    for (LaneMask rest = group.lanes; rest; rest &= ~group.lanes) {
        FailedWait wait = polls_memory ? (FailedWait){0} : mbarrier_failed_wait(warp, __builtin_ctz(rest));
        group.lanes = 0;
        FOR_EACH_BIT (lane, rest)
            group.lanes |= (LaneMask)(polls_memory || mbarrier_failed_wait(warp, lane).history == wait.history) << lane;
        add_place(places, warp, group, wait.history ? "at an mbarrier" : "in a loop", wait);
    }
}

static void find_places(WaitSites *places, const Cluster *clusters, bool spinning) {
    static const char *const activities[] = {[WAIT_BARRIER] = "at a barrier",
                                             [WAIT_CLUSTER] = "at the cluster's barrier",
                                             [WAIT_COLLECTIVE] = "for other lanes of the warp",
                                             [WAIT_WARPGROUP] = "for all four warps of the warpgroup"};
    for (const Cluster *cluster = clusters; cluster; cluster = cluster->next) {
        for (const Block *block = cluster->blocks; block < cluster->blocks + cluster->launch->cluster_blocks; block++) {
            for (const Warp *warp = block->warps; warp < block->warps + cluster->launch->block_warps; warp++) {
                for (const LaneGroup *group = warp->ready; spinning && group < warp->ready + warp->ready_count; group++)
                    add_spinning(places, warp, *group);
                for (unsigned i = 0; !spinning && i < warp->waiting_count; i++)
                    add_place(places, warp, warp->waiting[i].group, activities[warp->waiting[i].kind], (FailedWait){0});
            }
        }
    }
}

static void word_barrier_object(Finding *finding) {
    text_printf(&finding->message, "threads wait for ever at a barrier object whose phase cannot complete");
    text_printf(&finding->hint, "it expects more arrivals or bytes than come; check the count that it was given, and "
                                "let a thread that leaves early call arrive_and_drop()");
}

static void word_cause(Finding *finding, const Launch *launch, const Cluster *clusters, bool spinning) {
    uint64_t unstarted = (launch->cluster_count - launch->finished - launch->resident) * launch->cluster_blocks;
    if (!spinning) {
        text_printf(&finding->message, "threads wait at barriers that can never complete");
        text_printf(&finding->hint, "each barrier needs the threads that wait elsewhere, or more than there are; "
                                    "check its number and its thread count on every path");
        return;
    }
    text_printf(&finding->message, "threads wait for ever for ");
    if (clusters->polled) {
        text_printf(&finding->message, "a change to ");
        allocation_describe(&finding->message, clusters->polled);
    } else {
        text_printf(&finding->message, "a change that no thread is left to make");
    }
    if (clusters->polled && unstarted) {
        text_printf(&finding->details,
                    "the device holds %" PRIu64 " of these blocks at a time, so the other %" PRIu64 " never start\n",
                    launch->resident * launch->cluster_blocks, unstarted);
        text_printf(&finding->hint, "a block must not wait for one that may not have started; split the kernel in two, "
                                    "or use a cooperative launch with a grid that fits, and grid.sync()");
    } else {
        text_printf(&finding->hint, "the loop's condition can no longer change: look for a lock that is not released, "
                                    "a flag that is never set, or one that is read without volatile or an atomic; "
                                    "work that comes later in the same stream cannot set it");
    }
}

static void put_first_cause_first(WaitSites *places) {
    for (WaitSite *place = places->items + 1; place < places->items + places->count; place++) {
        if (place->hang.cause <= places->items->hang.cause) continue;
        WaitSite first = places->items[0];
        places->items[0] = *place;
        *place = first;
    }
}

static void describe_waiters(Text *text, const Launch *launch, const WaitSite *place) {
    uint64_t threads = place->thread_set.threads;
    text_printf(text, "%" PRIu64 " thread%s wait%s here %s, first ", threads, plural(threads), threads == 1 ? "s" : "",
                place->activity);
    describe_thread(text, &launch->shape, place->thread_set.first_block, place->thread_set.first_thread);
}

static void locate_other_waiters(Finding *finding, const Launch *launch, const WaitSite *place) {
    Text label = {0};
    describe_waiters(&label, launch, place);
    if (place->hang.cause) {
        text_printf(&label, "; ");
        mbarrier_describe(&label, place->hang.warp->block, place->hang.history);
    }
    // The last location is kept for the launch.
    if (finding->location_count + 1 < FINDING_LOCATIONS)
        finding_at_site(finding, ROLE_OTHER_ACCESS, place->site, "%s", text_string(&label));
    else
        text_printf(&finding->details, "at another line: %s\n", text_string(&label));
    text_free(&label);
}

void deadlock_describe(const Launch *launch, const Cluster *clusters, Finding *finding) {
    WaitSites places = {0};
    find_places(&places, clusters, true);
    bool spinning = places.count;
    find_places(&places, clusters, false);
    *finding = (Finding){KIND_DEADLOCK, SEVERITY_ERROR};
    text_printf(&finding->details, "in ");
    describe_launch(&finding->details, &launch->shape);
    text_printf(&finding->details, "\n");
    put_first_cause_first(&places);
    const WaitSite *first = places.items;
    describe_waiters(&finding->details, launch, first);
    text_printf(&finding->details, "\n");
    finding_at_site(finding, ROLE_ACCESS, first->site, "%s", "");
    if (places.count > 1) locate_other_waiters(finding, launch, first + 1);
    if (first->hang.cause) mbarrier_hang_locate(finding, &first->hang);
    for (size_t i = 2; i < places.count; i++) locate_other_waiters(finding, launch, first + i);
    if (first->hang.cause)
        mbarrier_hang_word(finding, &first->hang);
    else if (places.at_barrier_object && !clusters->polled)
        word_barrier_object(finding);
    else
        word_cause(finding, launch, clusters, spinning);
    finding->count = places.items->thread_set.threads;
    finding_at_host(finding, ROLE_LAUNCH, launch->shape.stack, "launched here");
}

void deadlock_report(Launch *launch, Cluster *clusters) {
    if (launch->races) race_forget_suspicion(launch->races);
    if (known_cause_holds(launch->shape.kernel, KNOWN_UNSET_BARRIER, 0)) {
        finding_unchecked("the rest of %s, which hung at a barrier that was not set up", launch->shape.kernel);
        launch_fail(launch, CUDA_ERROR_LAUNCH_TIMEOUT);
        return;
    }
    Finding finding;
    deadlock_describe(launch, clusters, &finding);
    finding_send(&finding);
    launch_fail(launch, CUDA_ERROR_LAUNCH_TIMEOUT);
}
