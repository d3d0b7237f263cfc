#include "check/race/streams.h"

#include "check/race/agents.h"
#include "check/race/report.h"
#include "finding/settings.h"

static uint64_t trusted_serial;

void streams_trust(uint64_t serial) { raise_to(&trusted_serial, serial); }
void streams_note_for_host(RaceLaunch *launch, HostStep step) {
    if (__atomic_load_n(&launch->host_steps, __ATOMIC_RELAXED) & step) return;
    if (__atomic_or_fetch(&launch->host_steps, step, __ATOMIC_SEQ_CST) == (HOST_FENCED | HOST_FLAGGED))
        streams_trust(launch->info.work->serial);
}

bool streams_ordered(uint64_t earlier, const Work *later) {
    static bool listed;
    if ((later && earlier == later->serial) || work_is_before(earlier, later)) return true;
    if (earlier > __atomic_load_n(&trusted_serial, __ATOMIC_ACQUIRE)) return false;
    if (first_time(&listed))
        finding_unchecked("stream races with kernels that signal other work, or the host, through memory");
    return true;
}

void streams_note_release(Allocation *allocation, const RaceLaunch *launch) {
    RaceShadow *shadow = __atomic_load_n(&allocation->races, __ATOMIC_ACQUIRE);
    if (!shadow || __atomic_load_n(&shadow->has_released, __ATOMIC_RELAXED)) return;
    pthread_mutex_lock(&shadow->lock);
    AllocationUse *use = shadow_find_use_locked(shadow, launch->info.work->serial);
    if (use) use->has_released = true;
    __atomic_store_n(&shadow->has_released, true, __ATOMIC_RELAXED);
    pthread_mutex_unlock(&shadow->lock);
}

// A copy, a free or the host, looking for a record that conflicts with it.
typedef struct StreamQuery {
    const Work *work; // NULL for the host
    bool is_dry_run;  // nothing is touched yet
    Race race;
    const ShadowTables *tables;
    TableSet set;
    uint64_t lowest; // of the run
    AgentGroup group;
    bool group_is_ordered;
    bool passes_silent, has_passed_silent; // stores that changed nothing
    bool has_found;
    unsigned table; // these three are of the record that was found
    uint64_t line;
    AgentGroup earlier;
} StreamQuery;

// Where a line keeps each record is chance, and differs with proofs. So the lowest byte is named, by its latest work.
static bool is_better(const StreamQuery *search, uint64_t offset, Site site) {
    if (offset != search->race.offset) return offset < search->race.offset;
    if (search->group.serial != search->earlier.serial) return search->group.serial > search->earlier.serial;
    return site > search->race.earlier.site;
}

static bool search_record(void *context, unsigned table, uint64_t line, AccessRecord old) {
    StreamQuery *search = context;
    if (search->has_found && (table != search->table || line != search->line)) return false;
    AgentGroup *group = &search->group;
    if (record_agent(old) - group->first >= group->count) {
        *group = agents_find(record_agent(old));
        search->group_is_ordered = streams_ordered(group->serial, search->work);
    }
    if (search->group_is_ordered) return true;
    AccessClass class = table_class(table);
    // The host's access may be atomic too, and a copy may set a word that a kernel polls.
    bool is_signal =
        search->work ? class == CLASS_READ && record_strength(old) : record_strength(old) >= STRENGTH_SYSTEM;
    if (is_signal && !search->race.later.frees && !search->is_dry_run) {
        if (class != CLASS_READ && !search->has_found) streams_trust(group->serial);
        return true;
    }
    search->has_passed_silent |= search->passes_silent && record_is_silent(old);
    if (search->passes_silent && record_is_silent(old)) return true;
    unsigned element = __builtin_ctz(record_elements(old));
    uint64_t offset = max_u64(search->lowest, (line * WARP_SIZE + element) << table_size_log(table));
    if (search->has_found && !is_better(search, offset, record_site(old))) return true;
    search->has_found = true;
    search->table = table;
    search->line = line;
    search->earlier = *group;
    search->race.earlier = side_of_record(old, class, __builtin_ctz(record_lanes_at(old, element)));
    search->race.offset = offset;
    search->race.size = 1u << table_size_log(table);
    return !search->is_dry_run;
}

static bool search_run(void *context, uint64_t offset, uint64_t size) {
    StreamQuery *search = context;
    search->lowest = offset;
    tables_each(search->tables, search->set, offset, offset + size - 1, search_record, search);
    return !search->has_found;
}

// Reports the first conflict, and gives whether there was one.
static bool search_locked(RaceShadow *shadow, const Access *access, Range bytes, bool frees, bool is_dry_run) {
    // A kernel that is under way must look again at what else has used the allocation.
    __atomic_store_n(&shadow->current_launch, 0, __ATOMIC_RELEASE);
    const Work *work = access->work;
    AccessClasses against = classes_against(access_class(access));
    against &= shadow_flush_unordered_locked(shadow, work, against, bytes.low, bytes.high - 1);
    if (!against) return false;
    StreamQuery search = {
        work, is_dry_run, .tables = &shadow->tables,
        .race = {{.kind = access->kind, .frees = frees}, .allocation = access->allocation, .cause = CAUSE_STREAMS}};
    FOR_EACH_BIT (class, against)
        search.set |= tables_of_class(class) & __atomic_load_n(&shadow->tables.made, __ATOMIC_ACQUIRE);
    // A copy out draws only a warning from a store that changed nothing, so it looks for a worse one first.
    search.passes_silent = work && access->kind == ACCESS_READ && !shadow_may_hide_change_locked(shadow, work);
    bool found = !box_each_range(access->box, access->origin, EVERY_BYTE, search_run, &search);
    if (!found && search.has_passed_silent) {
        search.passes_silent = false;
        found = search.race.is_silent = !box_each_range(access->box, access->origin, EVERY_BYTE, search_run, &search);
    }
    if (found && !is_dry_run)
        report_outside_kernel(work, work ? work->stack : access->stack, &search.earlier, &search.race);
    return found;
}

// A later range stands for the boxes within it, if it conflicts with all that they do. They then never enter the
// tables.
static void drop_covered_locked(RaceShadow *shadow, const Access *access, Range bytes) {
    AccessClasses covered = access->kind == ACCESS_WRITE ? (AccessClasses)-1 : 1u << access_class(access);
    ARRAY_EACH (use, &shadow->uses)
        if (use_is_box(use) && use->deferred & covered &&
            range_holds(bytes, use->bytes.low, use->bytes.high - use->bytes.low) &&
            work_is_before(use->serial, access->work))
            use->deferred = 0;
}

static void add_use_locked(RaceShadow *shadow, const Access *access, Range bytes) {
    if (!access->box->axis_count) drop_covered_locked(shadow, access, bytes);
    AllocationUse *use = shadow_add_use_locked(shadow, access->work);
    if (use && access->box->axis_count && (use->box = malloc(sizeof *use->box))) *use->box = *access->box;
    if (!use || (access->box->axis_count && !use->box)) return;
    use->bytes = bytes;
    use->deferred = 1u << access_class(access);
}

static bool judge_box(const Access *access, bool frees, bool is_dry_run) {
    ASSERT(access->shape == SHAPE_BOX && !access->mask && (access->box->axis_count || !access->box->is_cut));
    Allocation *allocation = access->allocation;
    if (!check_enabled(CHECK_RACE) || !allocation) return false;
    Range bytes = access_bounds(access);
    if (bytes.low >= bytes.high || bytes.high > allocation->size) return false;
    // The host's own accesses are over before it can submit more work, so they leave nothing.
    bool lasts = access->work && !frees && !is_dry_run;
    RaceShadow *shadow = lasts ? shadow_of(allocation) : __atomic_load_n(&allocation->races, __ATOMIC_ACQUIRE);
    if (!shadow) return false;
    pthread_mutex_lock(&shadow->lock);
    bool found = search_locked(shadow, access, bytes, frees, is_dry_run);
    if (lasts) add_use_locked(shadow, access, bytes);
    pthread_mutex_unlock(&shadow->lock);
    return found;
}

bool race_stream_access(Access access) { return judge_box(&access, false, false); }
bool race_would_conflict(Access access) { return judge_box(&access, false, true); }

void race_stream_runs(const Work *work, AccessKind kind, Allocation *allocation, const Range *runs, size_t count) {
    RaceShadow *shadow = check_enabled(CHECK_RACE) && allocation ? shadow_of(allocation) : NULL;
    if (!shadow) return;
    pthread_mutex_lock(&shadow->lock);
    Box box = {1};
    Access access = access_of_box(work, kind, allocation, 0, &box);
    for (const Range *run = runs; run < runs + count; run++) {
        access.origin = run->low;
        box.run = run->high - run->low;
        if (search_locked(shadow, &access, *run, false, false)) break;
    }
    AllocationUse *use = shadow_add_use_locked(shadow, work);
    AgentGroup group = {.count = 1, .serial = work->serial};
    if (use && agents_allocate(&group)) {
        BoxRecord record = {.box = {1}, .stamp = {group.first << AGENT_SHIFT, 0}, .class = access_class(&access)};
        for (const Range *run = runs; run < runs + count; run++) {
            record.origin = run->low;
            record.box.run = run->high - run->low;
            shadow_record_box(&shadow->tables, &record, &(RecordWindow){1, UINT64_MAX - 1});
        }
        use->bytes = (Range){0, allocation->size};
        use->recorded |= 1u << record.class;
    }
    pthread_mutex_unlock(&shadow->lock);
}

void race_work_free(const Work *work, Allocation *allocation) {
    Access whole = access_of_box(work, ACCESS_WRITE, allocation, 0, BOX_OF_BYTES(allocation->size));
    judge_box(&whole, true, false);
}

void race_pending_use(const Allocation *allocation, bool *read, bool *written) {
    RaceShadow *shadow = __atomic_load_n(&allocation->races, __ATOMIC_ACQUIRE);
    AccessClasses classes = 0;
    if (shadow) {
        pthread_mutex_lock(&shadow->lock);
        ARRAY_EACH (use, &shadow->uses)
            if (!work_is_before(use->serial, NULL)) classes |= use->recorded | use->deferred;
        pthread_mutex_unlock(&shadow->lock);
    }
    *read = classes & 1u << CLASS_READ;
    *written = classes & ~(1u << CLASS_READ);
}
