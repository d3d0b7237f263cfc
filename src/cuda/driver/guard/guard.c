// A correct program must never notice the guard, so a page with a byte that the host may touch is protected only while
// trap.h is on. At other times page_watch.h guards what it can, and only while no work runs, since a kernel may
// at any moment tell the host that its results are ready.
//
// Under the trap an allocation is protected whole, and opened bit by bit as the host faults on it. Pages without a
// conflicting byte are opened until the next work ends, which loses nothing. On a page with some, a legal access is let
// through by opening the page for one instruction, with the processor's trap flag. Such steps are slow, so they draw on
// a budget; when that is spent the page stays open, and the loss is listed.
//
// What queued work will touch is not known yet. So while there is some, everything is protected, and a fault waits for
// it. If it runs though the host is held, nothing orders the two, and the access is judged like any other.
//
// Registered memory has no mirror: work reaches it through the host's own pages. So those are open while work runs, and
// only pages that lie wholly within the range are ever protected, since the rest hold other data of the process.
#include "cuda/driver/guard/guard.h"

#include "base/ranges.h"
#include "check/race.h"
#include "cuda/driver/core/core.h"
#include "cuda/driver/core/time_budget.h"
#include "cuda/driver/guard/page_watch.h"
#include "cuda/driver/guard/signals.h"
#include "cuda/driver/guard/threads.h"
#include "cuda/driver/guard/trap.h"
#include "finding/settings.h"
#include "finding/signals.h"
#include "host/x86_64/traps.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>

enum {
    MAX_WATCHED = 1024, // each is looked at whenever work ends
    MAX_CHANGED = 8,
    MAX_STEPS = 8192,
    STEPS_PER_WORK = 4,
    MAX_PAGES_IN_STEP = 4,
    WIDEST_OPENING = 4 << 20,
    MAX_OPENINGS = 4096,         // each can cost the process two of its mappings
    NANOSECONDS_PER_PAGE = 2000, // to protect it, however little of it the work used
};

// As an allocation's `host_protection`.
typedef enum Protection { PROTECT_NOTHING, PROTECT_WRITES, PROTECT_ALL, PROTECT_IN_PART, PROTECT_BY_PAGE } Protection;

typedef struct SingleStep {
    unsigned count;
    struct {
        Allocation *allocation;
        uint64_t page;
    } pages[MAX_PAGES_IN_STEP];
} SingleStep;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static const GuardedQueue *queue;
static Allocation *watched[MAX_WATCHED]; // a list that lasts only while the lock is held
// A signal handler may have to open pages whatever it has interrupted. So protections change under a second lock, whose
// holder waits for nothing and runs no handler.
static unsigned changes;                 // odd while that is held
static Allocation *covered[MAX_WATCHED]; // under it: all that the trap may have protected
static size_t covered_count;
static bool is_stale, watches_pages, has_registered;
// Under the driver's lock: what host_guard_update_for was told since the last refresh.
static Allocation *changed[MAX_CHANGED];
static size_t changed_count;
static bool has_changes;
static bool queue_is_guarded;
static bool work_is_running; // written under the driver's lock and this one
static bool missed_accesses; // listed later, as a signal handler had better not allocate
static unsigned steps_left = MAX_STEPS, openings;
static struct sigaction earlier_trap_action;
static _Thread_local SingleStep step;
static _Thread_local bool in_blocking_call;
static bool is_in_child; // of a fork, which has no work of its own, and other bytes where memory was registered

// Signal handlers read the flags above, and an allocation's protection, with no lock.
static bool is_set(const bool *flag) { return __atomic_load_n(flag, __ATOMIC_ACQUIRE); }
static void set_flag(bool *flag, bool value) { __atomic_store_n(flag, value, __ATOMIC_RELEASE); }
static Protection protection_of(const Allocation *allocation) {
    return __atomic_load_n(&allocation->host_protection, __ATOMIC_ACQUIRE);
}

static void enter(void) {
    host_trap_pause();
    pthread_mutex_lock(&lock);
}

static void leave(void) {
    pthread_mutex_unlock(&lock);
    host_trap_resume();
}

static size_t list_watched(void) { return min_u64(allocation_list_on_host(watched, MAX_WATCHED), MAX_WATCHED); }

static void lock_pages(HeldSignals *held) {
    host_handlers_hold(held);
    while (__atomic_fetch_or(&changes, 1, __ATOMIC_ACQUIRE) % 2) sched_yield();
}

static void unlock_pages(const HeldSignals *held) {
    __atomic_add_fetch(&changes, 1, __ATOMIC_RELEASE);
    host_handlers_release(held);
}

// Gives the pages that protection, and the allocation that state. Only page_watch.h may protect with the trap off.
static bool protect_locked(Allocation *allocation, Range pages, Protection protection, Protection state) {
    int rights = protection == PROTECT_NOTHING  ? PROT_READ | PROT_WRITE
                 : protection == PROTECT_WRITES ? PROT_READ
                                                : PROT_NONE;
    if (state != PROTECT_NOTHING && state != PROTECT_BY_PAGE && !host_trap_is_on()) return false;
    if (mprotect((void *)pages.low, round_up(pages.high - pages.low, HOST_PAGE), rights) != 0) return false;
    __atomic_store_n(&allocation->host_protection, state, __ATOMIC_RELEASE);
    return true;
}

static bool protect(Allocation *allocation, Range pages, Protection protection, Protection state) {
    HeldSignals held;
    lock_pages(&held);
    bool is_done = protect_locked(allocation, pages, protection, state);
    unlock_pages(&held);
    return is_done;
}

static bool protect_part(Allocation *allocation, uint64_t page, uint64_t size, Protection protection) {
    return protect(allocation, (Range){page, page + size}, protection, PROTECT_IN_PART);
}

static bool is_registered(const Allocation *allocation) { return allocation->kind == ALLOCATION_REGISTERED; }

static bool is_guardable(const Allocation *allocation) {
    return allocation && !allocation->freed && (is_registered(allocation) || allocation_is_mirrored(allocation));
}

static Range guarded_pages(const Allocation *allocation) {
    uint64_t low = round_up(allocation->address, HOST_PAGE), end = allocation->address + allocation->size;
    return (Range){low, is_registered(allocation) ? max_u64(low, end - end % HOST_PAGE) : round_up(end, HOST_PAGE)};
}

static Protection needed_protection(const Allocation *allocation) {
    bool read, written;
    race_pending_use(allocation, &read, &written);
    return written || is_set(&queue_is_guarded) ? PROTECT_ALL : read ? PROTECT_WRITES : PROTECT_NOTHING;
}

static void set_protection(Allocation *allocation, Protection protection) {
    if (work_is_running && is_registered(allocation)) protection = PROTECT_NOTHING;
    if (protection != protection_of(allocation)) protect(allocation, guarded_pages(allocation), protection, protection);
}

static void on_trap(int number, siginfo_t *info, void *context) {
    if (step.count) {
        trap_single_step(context, false);
        enter();
        while (step.count) {
            Allocation *allocation = step.pages[--step.count].allocation;
            if (!allocation->freed && protection_of(allocation) == PROTECT_IN_PART)
                protect_part(allocation, step.pages[step.count].page, HOST_PAGE, needed_protection(allocation));
        }
        leave();
    } else if (earlier_trap_action.sa_flags & SA_SIGINFO) {
        earlier_trap_action.sa_sigaction(number, info, context);
    } else if (earlier_trap_action.sa_handler == SIG_DFL) {
        signal(number, SIG_DFL);
        raise(number);
    } else if (earlier_trap_action.sa_handler != SIG_IGN) {
        earlier_trap_action.sa_handler(number);
    }
}

// If the program takes the signal over after us, we do without it.
static bool can_step(const ucontext_t *context) {
    static bool installed;
    struct sigaction ours = {.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART}, present;
    if (!steps_left || step.count == MAX_PAGES_IN_STEP || sigismember(&context->uc_sigmask, SIGTRAP)) return false;
    if (!installed) installed = sigaction(SIGTRAP, &ours, &earlier_trap_action) == 0;
    return sigaction(SIGTRAP, NULL, &present) == 0 && present.sa_sigaction == on_trap;
}

static bool is_clean(Allocation *allocation, uint64_t offset, uint64_t size, bool write) {
    const Box *bytes = BOX_OF_BYTES(min_u64(size, allocation->size - offset));
    return !race_would_conflict(access_by_host(0, write, allocation, offset, bytes));
}

// How many bytes from the page on have no conflict, by doubling.
static uint64_t clean_run(Allocation *allocation, uint64_t offset, bool write) {
    uint64_t end = min_u64(allocation->size, guarded_pages(allocation).high - allocation->address);
    uint64_t size = 0, room = min_u64(end - offset, WIDEST_OPENING);
    while (size < room && is_clean(allocation, offset + size, max_u64(size, HOST_PAGE), write))
        size += max_u64(size, HOST_PAGE);
    return min_u64(size, room);
}

static bool allow_access(Allocation *allocation, const HostFault *fault) {
    uint64_t page = fault->address - fault->address % HOST_PAGE;
    uint64_t clean = clean_run(allocation, page - allocation->address, fault->is_write);
    if (clean && openings++ < MAX_OPENINGS)
        return protect_part(allocation, page, clean, fault->is_write ? PROTECT_NOTHING : PROTECT_WRITES);
    if (clean || !protect_part(allocation, page, HOST_PAGE, PROTECT_NOTHING)) return false;
    ucontext_t *context = fault->context;
    if (!can_step(context)) {
        set_flag(&missed_accesses, true);
        return true;
    }
    steps_left--;
    step.pages[step.count].allocation = allocation;
    step.pages[step.count++].page = page;
    trap_single_step(context, true);
    return true;
}

static void judge_fault(void *argument) {
    const HostFault *fault = argument;
    Allocation *allocation = allocation_at(fault->address);
    // Joining would leave a signal stack.
    if (!((const ucontext_t *)fault->context)->uc_stack.ss_size && !host_thread_is_ours()) host_trap_join();
    if (host_guard_await_queue() || !is_guardable(allocation)) return;
    Access byte = access_by_host(0, fault->is_write, allocation, fault->address - allocation->address, BOX_OF_BYTES(1));
    bool conflicts = race_would_conflict(byte);
    if (conflicts) {
        byte.stack = host_fault_stack(fault);
        conflicts = race_stream_access(byte);
    }
    enter();
    if (conflicts) {
        page_watch_forget(allocation); // one finding is enough
        set_protection(allocation, PROTECT_NOTHING);
    } else if (protection_of(allocation) != PROTECT_NOTHING &&
               !(host_trap_is_on() && allow_access(allocation, fault))) {
        set_flag(&missed_accesses, true);
        set_protection(allocation, PROTECT_NOTHING);
    }
    leave();
}

static bool on_fault(const HostFault *fault) {
    static _Thread_local uint64_t retried;
    static _Thread_local unsigned retried_after;
    unsigned change = __atomic_load_n(&changes, __ATOMIC_ACQUIRE);
    Allocation *allocation = allocation_at(fault->address);
    bool is_guarded = is_guardable(allocation) && range_holds(guarded_pages(allocation), fault->address, 1);
    if (!is_guarded && (!is_set(&has_registered) || allocation_space_holds(fault->address))) return false;
    if (!is_guarded || protection_of(allocation) == PROTECT_NOTHING) {
        // Another thread has just opened or unregistered it, unless the fault comes again with no change between.
        bool again = retried == fault->address && change % 2 == 0 &&
                     retried_after == __atomic_load_n(&changes, __ATOMIC_ACQUIRE);
        retried_after = change;
        retried = again ? 0 : fault->address;
        return !again;
    }
    retried = 0;
    host_trap_pause();
    signals_call_with_room(fault->context, judge_fault, (void *)fault);
    host_trap_resume();
    return true;
}

// This is done as soon as there is memory to guard, so that no call on it is under way that we have not seen.
static bool wrap_functions(void) {
    static enum { UNTRIED, READY, FAILED } state;
    if (state == UNTRIED) {
        state = host_signals_wrap() && host_calls_wrap() && host_joining_wrap() ? READY : FAILED;
        if (state == FAILED) finding_unchecked("host accesses to pinned or managed memory that pending work uses");
        host_faults_hook(on_fault);
    }
    return state == READY;
}

// A new handler would have ended the trap.
static bool prepare(void) {
    if (!wrap_functions()) return false;
    if (!host_trap_is_on()) host_faults_arm();
    return true;
}

static bool can_afford(const Allocation *allocation) {
    static TimeBudget budget = {2000 * MILLISECONDS, 1};
    int64_t cost = (int64_t)(allocation->size / HOST_PAGE * NANOSECONDS_PER_PAGE), left = budget_left(&budget);
    if (cost > left && budget.spent) {
        finding_unchecked("some host accesses to large pinned or managed allocations that brief work uses");
        return false;
    }
    budget.spent += cost;
    return true;
}

static void protect_whole(Allocation *allocation) {
    if (work_is_running && is_registered(allocation)) return;
    Protection protection = needed_protection(allocation);
    allocation->host_watched = true;
    bool may_protect = protection && !allocation->host_suspensions &&
                       (protection == protection_of(allocation) || (can_afford(allocation) && prepare()));
    if (is_guardable(allocation)) set_protection(allocation, may_protect ? protection : PROTECT_NOTHING);
}

static bool protect_pages(Allocation *allocation, Range pages, bool against_reads) {
    return prepare() && protect(allocation, pages, against_reads ? PROTECT_ALL : PROTECT_WRITES, PROTECT_BY_PAGE);
}

// Watches all of it that the trap does not cover.
static bool watch_pages(Allocation *allocation) {
    Range all = {allocation->address, allocation->address + allocation->size};
    Range pages = range_common(guarded_pages(allocation), all);
    if (!is_guardable(allocation) || allocation->host_suspensions) return page_watch_add(allocation, all, false);
    return page_watch_add(allocation, (Range){all.low, pages.low}, false) &&
           (host_trap_is_on() || page_watch_add(allocation, pages, true)) &&
           page_watch_add(allocation, (Range){pages.high, all.high}, false);
}

static void open_all(void) {
    for (size_t i = 0, count = list_watched(); i < count; i++)
        if (is_guardable(watched[i])) set_protection(watched[i], PROTECT_NOTHING);
}

static void cover_watched(size_t count) {
    if (count == covered_count && memcmp(covered, watched, count * sizeof(Allocation *)) == 0) return;
    HeldSignals held;
    lock_pages(&held);
    memcpy(covered, watched, count * sizeof(Allocation *));
    covered_count = count;
    unlock_pages(&held);
}

static void refresh_locked(UNUSED void *unused) {
    page_watch_compare();
    if (!host_trap_is_on()) open_all();
    size_t count = list_watched();
    cover_watched(count);
    openings = 0;
    for (size_t i = 0; host_trap_is_on() && i < count; i++) protect_whole(watched[i]);
    if (work_is_running) return;
    for (size_t i = 0; i < count;) {
        if (watch_pages(watched[i++])) continue;
        page_watch_discard();
        i = 0;
    }
    page_watch_apply(protect_pages);
    set_flag(&watches_pages, true);
}

// Takes only the second lock. Gives whether any pages were protected.
static bool open_and_finish_trap(void) {
    HeldSignals held;
    bool has_opened = false;
    lock_pages(&held);
    for (size_t i = 0; host_trap_is_on() && i < covered_count; i++)
        if (is_guardable(covered[i]) && protection_of(covered[i]) != PROTECT_NOTHING)
            has_opened |= protect_locked(covered[i], guarded_pages(covered[i]), PROTECT_NOTHING, PROTECT_NOTHING);
    if (host_trap_is_on()) host_trap_finish();
    unlock_pages(&held);
    if (__atomic_exchange_n(&queue_is_guarded, false, __ATOMIC_ACQ_REL)) set_flag(&missed_accesses, true);
    return has_opened;
}

static void end_trap_locked(void) {
    if (!host_trap_is_on()) return;
    if (open_and_finish_trap() && work_is_running) set_flag(&missed_accesses, true);
    call_with_stack_room(refresh_locked, NULL);
}

// Either way, the next call of CUDA tries to start it again.
static void end_trap(bool may_allocate) {
    if (may_allocate) {
        enter();
        end_trap_locked();
        leave();
    } else if (open_and_finish_trap()) {
        set_flag(&missed_accesses, true);
    }
    set_flag(&is_stale, true);
}

static size_t watched_at_fork;

static void before_fork(void) {
    enter();
    end_trap_locked();
    watched_at_fork = list_watched();
}

static void after_fork_in_child(void) {
    is_in_child = true;
    __atomic_store_n(&changes, 0, __ATOMIC_RELAXED); // a handler on another thread may have held that lock
    for (size_t i = 0; i < watched_at_fork; i++)
        if (is_guardable(watched[i])) set_protection(watched[i], PROTECT_NOTHING);
    leave();
}

bool host_guard_start(const GuardedQueue *guarded) {
    queue = guarded;
    driver_before_unlock(host_guard_refresh);
    return pthread_atfork(before_fork, leave, after_fork_in_child) == 0;
}

static bool has_pending_use(void) {
    for (size_t i = 0, count = list_watched(); i < count; i++)
        if (needed_protection(watched[i])) return true;
    return false;
}

// It is started even for a host function that has nothing behind it yet, as it cannot be while that runs.
static void try_trap_locked(void) {
    if (host_trap_is_on() || host_thread_is_ours() || queue->is_calling()) return;
    if ((!queue->is_idle() || has_pending_use()) && prepare()) host_trap_start(end_trap);
}

static void list_missed_accesses(void) {
    if (is_set(&missed_accesses) && __atomic_exchange_n(&missed_accesses, false, __ATOMIC_RELAXED))
        finding_unchecked("some host accesses to pinned or managed pages that pending work also uses");
}

void host_guard_update(void) { set_flag(&is_stale, true); }

void host_guard_update_for(Allocation *allocation) {
    has_changes = true;
    if (!allocation || !allocation_on_host(allocation)) return;
    if (changed_count < MAX_CHANGED)
        changed[changed_count++] = allocation;
    else
        host_guard_update();
}

// Takes on a new allocation if it is among the oldest. Gives false if only a new list can tell.
static bool cover_one(Allocation *allocation) {
    if (allocation->host_watched || allocation_list_on_host(NULL, 0) > MAX_WATCHED) return true;
    if (covered_count == MAX_WATCHED) return false;
    HeldSignals held;
    lock_pages(&held);
    covered[covered_count++] = allocation;
    unlock_pages(&held);
    return allocation->host_watched = true;
}

// So that a copy costs the same however many buffers there are. Gives false if all must be looked at.
static bool refresh_changed_locked(size_t count) {
    if (!host_trap_is_on() || !page_watch_is_idle() || openings || work_is_running) return false;
    for (Allocation **each = changed; each < changed + count; each++) {
        if ((*each)->freed) continue;
        if (!cover_one(*each)) return false;
        if (!(*each)->host_watched) continue;
        protect_whole(*each);
        if (!watch_pages(*each)) return false;
    }
    page_watch_apply(protect_pages);
    set_flag(&watches_pages, true);
    return true;
}

void host_guard_refresh(void) {
    if (host_trap_is_on() && !host_trap_is_enabled() && !host_thread_is_ours()) host_trap_join();
    bool is_whole = is_set(&is_stale);
    if (!is_whole && !has_changes) return;
    size_t count = changed_count;
    changed_count = has_changes = false;
    set_flag(&is_stale, false);
    list_missed_accesses();
    if (!host_guard_is_watching()) return;
    if (allocation_list_on_host(NULL, 0) > MAX_WATCHED)
        finding_unchecked("host accesses to all but the oldest %d pinned or managed allocations", MAX_WATCHED);
    enter();
    wrap_functions();
    is_whole |= !host_trap_is_on();
    try_trap_locked();
    bool guards_queue = host_trap_is_on() && queue->holds_host_work();
    is_whole |= guards_queue != is_set(&queue_is_guarded);
    set_flag(&queue_is_guarded, guards_queue);
    steps_left = min_u64(steps_left + STEPS_PER_WORK, MAX_STEPS);
    if (is_whole || !refresh_changed_locked(count)) refresh_locked(NULL);
    leave();
}

void host_guard_check(void) {
    list_missed_accesses();
    if (!is_set(&watches_pages)) return;
    enter();
    bool stays_fresh = host_trap_is_on() && page_watch_is_idle() && !openings;
    page_watch_compare();
    leave();
    if (!stays_fresh) set_flag(&is_stale, true);
}

bool host_guard_watches_queue(void) {
    if (in_blocking_call) return true;
    enter();
    try_trap_locked();
    leave();
    return host_trap_is_on();
}

bool host_guard_await_queue(void) {
    const Thread *thread = this_thread();
    if (!is_set(&queue_is_guarded) || thread_is_interrupted(thread) || host_thread_is_ours()) return false;
    int saved_errno = errno;
    host_trap_pause();
    bool has_waited = queue->hold_host();
    host_trap_resume();
    errno = saved_errno;
    return has_waited;
}

void host_guard_work_begins(void) {
    host_guard_update();
    if (work_is_running || !(is_set(&watches_pages) || is_set(&has_registered) || host_guard_is_watching())) return;
    enter();
    work_is_running = true;
    page_watch_compare();
    for (size_t i = 0, count = list_watched(); i < count; i++)
        if (is_registered(watched[i]) || protection_of(watched[i]) == PROTECT_BY_PAGE)
            set_protection(watched[i], PROTECT_NOTHING);
    set_flag(&watches_pages, false);
    leave();
}

void host_guard_copy_begins(Allocation *to, Allocation *from) {
    if (!host_trap_is_on() || work_is_running) {
        host_guard_work_begins();
        return;
    }
    enter();
    work_is_running = true;
    if (!page_watch_is_idle()) host_guard_update();
    page_watch_compare();
    Allocation *sides[] = {to, from};
    for (size_t i = 0; i < COUNT_OF(sides); i++) {
        if (sides[i] && is_registered(sides[i])) set_protection(sides[i], PROTECT_NOTHING);
        host_guard_update_for(sides[i]);
    }
    leave();
}

void host_guard_work_ends(void) {
    if (!work_is_running) return;
    enter();
    work_is_running = false;
    leave();
}

bool host_guard_is_watching(void) { return check_enabled(CHECK_RACE) && allocation_list_on_host(NULL, 0); }

void host_guard_begin_blocking(void) { in_blocking_call = true; }
void host_guard_end_blocking(void) { in_blocking_call = false; }

void host_guard_forget(const Allocation *allocation) {
    enter();
    page_watch_forget(allocation);
    leave();
}

void host_guard_suspend(Allocation *allocation) {
    enter();
    allocation->host_suspensions++;
    set_protection(allocation, PROTECT_NOTHING);
    leave();
}

Allocation *host_guard_first_within(uint64_t address, uint64_t size) {
    if (is_in_child) return NULL;
    Allocation *allocation = allocation_space_holds(address)   ? allocation_at(address)
                             : is_set(&has_registered) && size ? allocation_adopted_within(address, size)
                                                               : NULL;
    return is_guardable(allocation) ? allocation : NULL;
}

// The allocator is about to use these pages for anything.
static void leave_open(uint64_t address, uint64_t size) {
    uint64_t end = address + size;
    for (Allocation *allocation; address < end && (allocation = host_guard_first_within(address, end - address));) {
        host_guard_suspend(allocation);
        host_guard_forget(allocation);
        address = allocation->address + allocation->size;
    }
}

void host_guard_add_registered(Allocation *allocation, bool may_protect) {
    Range pages = guarded_pages(allocation);
    set_flag(&has_registered, true);
    heap_observe_frees(leave_open);
    if (!may_protect || pages.low == pages.high) host_guard_suspend(allocation);
}

void host_guard_resume(Allocation *allocation) {
    enter();
    if (!--allocation->host_suspensions && !allocation->freed) {
        if (!host_trap_is_on())
            call_with_stack_room(refresh_locked, NULL);
        else if (allocation->host_watched)
            set_protection(allocation, needed_protection(allocation));
    }
    leave();
}
