#include "engine/sched/mbarrier_hang.h"

#include "check/sync.h"
#include "engine/instructions/barrier.h"

#include <inttypes.h>

// The threads of the barrier's own block that have not arrived in this phase. After the first phase, only those count
// that arrived in the last one.
typedef struct Absentees {
    unsigned exited, waiting_here, elsewhere;
    uint32_t first_exited, first_elsewhere;
} Absentees;

static Absentees absentees_of(const Block *block, const MbarrierHistory *history) {
    Absentees absent = {0};
    for (uint32_t thread = 0; thread < block->launch->block_threads; thread++) {
        uint32_t index = thread / WARP_SIZE, lane = thread % WARP_SIZE;
        const Warp *warp = &block->warps[index];
        LaneMask due = history->completed ? mbarrier_previous(history)->arrived[index] : ALL_LANES;
        if (!((due & ~mbarrier_present(history)->arrived[index]) >> lane & 1)) continue;
        if (!(warp->live >> lane & 1)) {
            if (!absent.exited++) absent.first_exited = thread;
        } else if (mbarrier_failed_wait(warp, lane).history == history) {
            absent.waiting_here++;
        } else if (!absent.elsewhere++) {
            absent.first_elsewhere = thread;
        }
    }
    return absent;
}

static bool has_missed_phase(const Warp *warp, const MbarrierHistory *history) {
    RaceBlock *races = warp->block->races;
    return history->passed[warp->index].completed < history->completed &&
           !(races && race_knows_phase(races, warp->index, races, FIRST_MBARRIER + history->offset, false));
}

// Of a barrier that counts bytes: waiting twice for any other is too common to be a clue.
static Site idle_wait_in(const Block *block) {
    size_t cursor = 0;
    for (const MbarrierHistory *history; (history = mbarrier_history_next(block, &cursor));)
        if (history->idle_wait && history->has_counted_bytes && history->completed > 1) return history->idle_wait;
    return 0;
}

static HangCause cause_of(const Warp *warp, const MbarrierHistory *history) {
    const MbarrierCounts *counts = &mbarrier_present(history)->counts;
    bool has_all_arrivals = !mbarrier_state(warp->block, history->offset)->pending;
    if (has_all_arrivals || (counts->bytes && !counts->arrivals && !counts->expected_bytes)) return HANG_BYTES;
    if (has_missed_phase(warp, history)) return HANG_MISSED_PHASE;
    if (idle_wait_in(warp->block)) return HANG_IDLE_WAIT;
    if (!counts->arrivals) return HANG_NO_SIGNAL;
    Absentees absent = absentees_of(warp->block, history);
    return absent.exited || !absent.elsewhere ? HANG_LOST_ARRIVALS : HANG_FEW_ARRIVALS;
}

MbarrierHang mbarrier_hang_of(const Warp *warp, const MbarrierHistory *history) {
    return (MbarrierHang){cause_of(warp, history), warp, history};
}

static void describe_absentees(Text *text, const Block *block, const MbarrierHistory *history) {
    Absentees absent = absentees_of(block, history);
    if (!absent.exited && !absent.elsewhere && !absent.waiting_here) {
        if (!history->completed) text_printf(text, "every thread of the block has arrived\n");
        return;
    }
    text_printf(text, history->completed ? "of the threads that arrived in the last phase and not in this one,"
                                         : "of the block's threads that have not arrived,");
    const char *comma = "";
    if (absent.exited) {
        text_printf(text, " %u %s exited (first thread %u)", absent.exited, absent.exited == 1 ? "has" : "have",
                    absent.first_exited);
        comma = ",";
    }
    if (absent.elsewhere) {
        text_printf(text, "%s %u %s held up elsewhere (first thread %u)", comma, absent.elsewhere,
                    absent.elsewhere == 1 ? "is" : "are", absent.first_elsewhere);
        comma = ",";
    }
    if (absent.waiting_here)
        text_printf(text, "%s %u %s for this same phase", comma, absent.waiting_here,
                    absent.waiting_here == 1 ? "waits" : "wait");
    text_printf(text, "\n");
}

// What each other block of the cluster gave to the last phase and not to this one.
static void describe_absent_peers(Text *text, const Block *block, const MbarrierHistory *history) {
    const MbarrierPhase *phases[] = {mbarrier_previous(history), mbarrier_present(history)};
    uint32_t ranks[COUNT_OF(phases)] = {0};
    for (size_t i = 0; i < COUNT_OF(phases); i++)
        for (unsigned j = 0; j < phases[i]->signal_count; j++) ranks[i] |= 1u << phases[i]->signals[j].rank;
    uint32_t due = history->completed ? ranks[0] : (1u << block->launch->cluster_blocks) - 1;
    FOR_EACH_BIT (rank, due & ~ranks[1] & ~(1u << block->rank))
        text_printf(text, "nothing has come from the cluster's block of rank %u, which %s\n", (unsigned)rank,
                    block->cluster->blocks[rank].live_threads ? "is held up too" : "has exited");
}

static const char *hint_for_bytes(const MbarrierCounts *counts) {
    if (!counts->bytes)
        return "no copy has signalled this barrier: check that one is issued for each expect_tx, and that it names "
               "this barrier and, if it multicasts, this block";
    if (counts->bytes > counts->expected_bytes)
        return "expect_tx must give the bytes of all the copies that signal the phase, those from other blocks too";
    return "expect_tx must give exactly the bytes that the copies move, and a tensor copy moves its whole box, however "
           "large the shared array is; or one of the copies was not issued";
}

void mbarrier_hang_word(Finding *finding, const MbarrierHang *hang) {
    const Block *block = hang->warp->block;
    const MbarrierHistory *history = hang->history;
    const MbarrierCounts *counts = &mbarrier_present(history)->counts;
    Text *message = &finding->message, *hint = &finding->hint;
    text_printf(message, "threads wait for ever at ");
    describe_mbarrier(message, block->launch->shared, block->shared_count, history->offset);
    mbarrier_describe(&finding->details, block, history);
    text_printf(&finding->details, "\n");
    switch (hang->cause) {
    case HANG_BYTES:
        text_printf(message, ", which expects %" PRIu64 " bytes and gets %" PRIu64, counts->expected_bytes,
                    counts->bytes);
        text_printf(hint, "%s", hint_for_bytes(counts));
        break;
    case HANG_MISSED_PHASE:
        text_printf(message, ", with the parity of a phase that is not coming");
        text_printf(&finding->details,
                    "phase %" PRIu64 " (parity %u) has ended, and these threads have not seen that\n",
                    history->completed - 1, (unsigned)(~history->completed & 1));
        text_printf(hint, PARITY_HINT
                    "; if it is right, the producer has run two phases ahead, and must wait for its consumers");
        return;
    case HANG_IDLE_WAIT:
        text_printf(message, ", after another wait returned too soon");
        text_printf(hint, PARITY_HINT);
        break;
    case HANG_NO_SIGNAL:
        text_printf(message, ", at which nothing arrives");
        text_printf(hint,
                    history->completed
                        ? "those who signalled the last phase have stopped: check that both sides go round as "
                          "often, and that each stage is handed back on every path"
                        : "if this is a producer's first wait for an empty stage, give it parity 1, which returns "
                          "at once; otherwise check that some thread arrives at this very barrier");
        break;
    default:
        text_printf(message, ", which gets fewer arrivals than its count");
        text_printf(hint, "give mbarrier.init the number of arrivals in one phase, which is one for each thread that "
                          "arrives, and let a thread that leaves early call arrive_and_drop()");
    }
    if (hang->cause != HANG_BYTES) describe_absentees(&finding->details, block, history);
    describe_absent_peers(&finding->details, block, history);
}

static void locate_signal(Finding *finding, const MbarrierSignal *signal, const char *phase) {
    if (!signal) return;
    const MbarrierCounts *counts = &signal->counts;
    if (counts->expected_bytes)
        finding_at_site(finding, ROLE_ORIGIN, signal->site, "%s is told here to expect %" PRIu64 " bytes", phase,
                        counts->expected_bytes);
    else
        finding_at_site(finding, ROLE_ORIGIN, signal->site, "%s had %" PRIu64 " %s%s from here", phase,
                        counts->bytes ?: counts->arrivals, counts->bytes ? "byte" : "arrival",
                        plural(counts->bytes ?: counts->arrivals));
}

// A line that gave to the last phase and not to this one; else any that gave to it.
static const MbarrierSignal *missing_signal(const MbarrierHistory *history) {
    const MbarrierPhase *present = mbarrier_present(history), *previous = mbarrier_previous(history);
    for (const MbarrierSignal *old = previous->signals; old < previous->signals + previous->signal_count; old++) {
        bool has_come = false;
        for (unsigned i = 0; i < present->signal_count; i++) has_come |= present->signals[i].site == old->site;
        if (!has_come) return old;
    }
    return previous->signal_count ? previous->signals : NULL;
}

void mbarrier_hang_locate(Finding *finding, const MbarrierHang *hang) {
    const MbarrierHistory *history = hang->history;
    const MbarrierPhase *present = mbarrier_present(history), *previous = mbarrier_previous(history);
    if (hang->cause == HANG_BYTES) {
        const MbarrierSignal *expecter = mbarrier_expecter(present), *sender = mbarrier_sender(present);
        locate_signal(finding, expecter ?: mbarrier_expecter(previous), expecter ? "the phase" : "the last phase");
        locate_signal(finding, sender ?: mbarrier_sender(previous), sender ? "the phase" : "the last phase");
        return;
    }
    if (hang->cause == HANG_IDLE_WAIT)
        finding_at_site(finding, ROLE_ORIGIN, idle_wait_in(hang->warp->block),
                        "this wait did not wait: no new phase had ended");
    else
        finding_at_site(finding, ROLE_ORIGIN, history->set_up_at, "its count is set here");
    if (previous->signal_count)
        locate_signal(finding, missing_signal(history), "the last phase");
    else if (present->signal_count)
        locate_signal(finding, present->signals, "the phase");
}
