#include "debugger/watchpoints.h"

#include "base/array.h"
#include "base/map.h"
#include "debugger/host_link.h"
#include "debugger/machine.h"

// One on shared or local memory is for the block or thread that was in focus when it was set. gdb takes watchpoints out
// and puts them back as it likes, so one is forgotten only if it is still out when the launch resumes.
typedef struct Watchpoint {
    BreakpointType kind;
    uint64_t named; // gdb's address; in a host frame, that of a __device__ variable is its shadow's
    uint64_t address, size;
    uint64_t launch;
    ThreadId owner;
    bool is_inserted;
    Moment read_at;  // of a register
    uint64_t digest; // of the register then, or of global memory when the last launch ended

    // What the current operation has done: for each of these lanes, the bytes that it accessed, as they were before.
    ThreadId warp;
    LaneMask hits;
    struct WatchedBytes {
        uint64_t start, end, digest;
    } spans[WARP_SIZE];
    bool was_given_last;
} Watchpoint;

static ARRAY(Watchpoint) watchpoints;
static bool is_checked; // the hits are those of an operation that has ended
static Moment checked_at;

static Watchpoint *find_watchpoint(BreakpointType kind, uint64_t address, uint64_t size) {
    ARRAY_EACH (watch, &watchpoints)
        if (watch->kind == kind && watch->named == address && watch->size == size) return watch;
    return NULL;
}

static uint64_t digest_of(const ThreadView *view, uint64_t start, uint64_t end) {
    uint64_t digest = 0;
    uint8_t bytes[256];
    for (size_t size; (size = view_read(view, start, bytes, min_u64(end - start, sizeof bytes))); start += size)
        digest = hash_bytes(digest, bytes, size);
    return digest;
}

// A variable has no place on the device until its module is loaded.
static void locate(Watchpoint *watch) {
    uint64_t address = watch->named;
    watch->address = device_address_of(&address) && address ? address : watch->named;
}

bool watchpoint_insert(BreakpointType kind, uint64_t address, uint64_t size, ThreadId focus) {
    Watchpoint *watch = find_watchpoint(kind, address, size);
    if (watch) return watch->is_inserted = true;
    if (address_owner(address) != OWNER_NONE && focus.block == NO_THREAD.block) return true; // its owner has ended
    Watchpoint added = {kind, address, 0, size, inspect_launch().serial, focus, true};
    locate(&added);
    // If it was set from the host, a copy may have changed it since. gdb passes over a write that changes nothing.
    if (kind != Z_WRITE) added.digest = digest_of(&(ThreadView){NO_THREAD}, added.address, added.address + size);
    return ARRAY_PUSH(&watchpoints, added);
}

void watchpoints_remove_all(void) {
    ARRAY_EACH (watch, &watchpoints) watch->is_inserted = false;
}

void watchpoints_commit(void) {
    size_t kept = 0;
    ARRAY_EACH (watch, &watchpoints)
        if (watch->is_inserted) watchpoints.items[kept++] = *watch;
    watchpoints.count = kept;
}

void watchpoints_clear(void) { watchpoints.count = 0; }
bool watchpoints_exist(void) { return watchpoints.count; }

// The lanes of a warp that a watchpoint is for.
static LaneMask watched_lanes(const Watchpoint *watch, ThreadId warp) {
    AddressOwner owner = address_owner(watch->address);
    if (owner == OWNER_NONE) return ALL_LANES;
    if (watch->owner.block != warp.block || watch->launch != inspect_launch().serial) return 0;
    uint32_t lane = watch->owner.thread - warp.thread;
    return owner == OWNER_BLOCK ? ALL_LANES : lane < WARP_SIZE ? 1u << lane : 0;
}

static LaneMask accessing_lanes(const Watchpoint *watch, const WatchedAccess *watched) {
    if ((watch->kind == Z_WRITE && !watched->writes) || (watch->kind == Z_READ && !watched->reads)) return 0;
    LaneMask lanes = 0;
    FOR_EACH_BIT (lane, watched->lanes & watched_lanes(watch, watched->warp)) {
        uint64_t address = watched->addresses[lane];
        lanes |= (LaneMask)(address - watch->address < watch->size || watch->address - address < watched->size) << lane;
    }
    return lanes;
}

bool watchpoints_cover(const WatchedAccess *watched) {
    ARRAY_EACH (watch, &watchpoints)
        if (accessing_lanes(watch, watched)) return true;
    return false;
}

static void forget_hits(void) {
    ARRAY_EACH (watch, &watchpoints) watch->hits = watch->was_given_last = false;
    is_checked = false;
}

bool watchpoints_record_access(const WatchedAccess *watched) {
    if (is_checked) forget_hits();
    bool is_hit = false;
    ARRAY_EACH (watch, &watchpoints) {
        FOR_EACH_BIT (lane, accessing_lanes(watch, watched)) {
            struct WatchedBytes *span = &watch->spans[lane];
            struct WatchedBytes accessed = {
                max_u64(watched->addresses[lane], watch->address),
                min_u64(watched->addresses[lane] + watched->size, watch->address + watch->size)};
            ThreadView view = {{watched->warp.block, watched->warp.thread + lane}, THREAD_RUNNING, watched->running};
            view.live.lane = lane;
            // A lane may access it more than once in an operation; the first that changes anything counts.
            if (watch->hits >> lane & 1 && digest_of(&view, span->start, span->end) != span->digest) continue;
            accessed.digest = digest_of(&view, accessed.start, accessed.end);
            *span = accessed;
            watch->warp = watched->warp;
            watch->hits |= 1u << lane;
            is_hit = true;
        }
    }
    return is_hit;
}

static bool is_on_register(const Watchpoint *watch) {
    return is_in_frames(watch->address) && watch->size <= REGISTER_BYTES;
}

bool watchpoints_need_thread(ThreadId *thread) {
    ARRAY_EACH (watch, &watchpoints) {
        if (!is_on_register(watch) || watch->launch != inspect_launch().serial) continue;
        *thread = watch->owner;
        return true;
    }
    return false;
}

static void hit_whole(Watchpoint *watch, ThreadId warp, LaneMask lane) {
    watch->warp = warp;
    watch->hits = lane;
    watch->spans[__builtin_ctz(lane)].start = watch->address;
}

static void check_register(Watchpoint *watch, const DebugEvent *event) {
    LaneMask lanes = watched_lanes(watch, event->warp) & event->lanes;
    if (!lanes) return;
    ThreadView view = view_of(watch->owner);
    uint64_t digest = digest_of(&view, watch->address, watch->address + watch->size);
    if (event->moment % 2 && watch->read_at + 1 == event->moment && digest && digest != watch->digest)
        hit_whole(watch, event->warp, lanes);
    watch->digest = digest;
    watch->read_at = event->moment;
}

// gdb would pass over a write that changes nothing, but not before it had moved the focus there.
static void keep_changes(Watchpoint *watch) {
    FOR_EACH_BIT (lane, watch->hits) {
        const struct WatchedBytes *span = &watch->spans[lane];
        ThreadView view = view_of((ThreadId){watch->warp.block, watch->warp.thread + lane});
        if (digest_of(&view, span->start, span->end) == span->digest) watch->hits &= ~(1u << lane);
    }
}

// gdb takes the old value from its last stop, and would miss a kernel's write that restores it.
static void check_between_launches(Watchpoint *watch, const DebugEvent *event) {
    if (watch->kind == Z_READ || address_owner(watch->address) != OWNER_NONE) return;
    uint64_t digest = digest_of(&(ThreadView){NO_THREAD}, watch->address, watch->address + watch->size);
    if (event->kind == EVENT_LAUNCH && digest != watch->digest) hit_whole(watch, NO_THREAD, 1);
    watch->digest = digest;
}

void watchpoints_check(const DebugEvent *event) {
    if (is_checked && checked_at != event->moment) forget_hits();
    ARRAY_EACH (watch, &watchpoints) {
        if (event->kind == EVENT_LAUNCH) locate(watch);
        if (event->kind != EVENT_OPERATION)
            check_between_launches(watch, event);
        else if (is_on_register(watch))
            check_register(watch, event);
        else if (watch->kind == Z_WRITE && !is_checked)
            keep_changes(watch);
    }
    is_checked = true;
    checked_at = event->moment;
}

bool watchpoints_have_hit(void) {
    ARRAY_EACH (watch, &watchpoints)
        if (watch->hits) return true;
    return false;
}

WatchpointHit watchpoints_next_hit(ThreadId preferred, bool has_seen_last) {
    static const char *const names[] = {[Z_WRITE] = "watch", [Z_READ] = "rwatch", [Z_ACCESS] = "awatch"};
    ARRAY_EACH (watch, &watchpoints) {
        if (watch->was_given_last && (has_seen_last || watch->kind == Z_WRITE)) watch->hits = 0;
        watch->was_given_last = watch->hits;
        if (!watch->hits) continue;
        uint32_t lane = preferred.thread - watch->warp.thread;
        if (preferred.block != watch->warp.block || lane >= WARP_SIZE || !(watch->hits >> lane & 1))
            lane = __builtin_ctz(watch->hits);
        watch->hits &= ~(1u << lane);
        return (WatchpointHit){names[watch->kind],
                               watch->named + (watch->spans[lane].start - watch->address),
                               {watch->warp.block, watch->warp.thread + lane}};
    }
    return (WatchpointHit){0};
}
