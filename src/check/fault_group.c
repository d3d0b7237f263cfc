#include "check/fault_group.h"

#include "base/invariant.h"

static FaultGroup *find_or_add(FaultGroups *groups, uint64_t key, bool *is_new) {
    FaultGroup *group = map_get(&groups->by_key, key);
    *is_new = !group;
    if (group) return group;
    group = calloc(1, sizeof *group);
    if (group && ARRAY_PUSH(&groups->all, group)) return map_put(&groups->by_key, key, group) ? group : NULL;
    free(group);
    return NULL;
}

// An address before the start of a small state space has wrapped round, so within an object offsets have a sign.
static bool is_below(const Object *object, uint64_t a, uint64_t b) {
    return object->kind ? (int64_t)(a - object->address) < (int64_t)(b - object->address) : a < b;
}

FaultGroup *fault_group_for_access(FaultGroups *groups, const BadAccess *access, bool *is_new) {
    const Object *object = &access->object;
    uint64_t manner = access->kind * 2 + is_below(object, access->address, object->address);
    uint64_t key = hash_mix(hash_mix(hash_mix(object_key(object), access->site), manner), access->direction);
    FaultGroup *group = find_or_add(groups, key, is_new);
    if (group && !group->line)
        group->line = find_or_add(groups, hash_mix(~site_line_key(access->site), access->kind), &(bool){0});
    return group && group->line ? group : NULL;
}

FaultGroup *fault_group_for_finding(FaultGroups *groups, FindingKind kind, Severity severity, uint64_t key,
                                    bool *is_new) {
    FaultGroup *group = find_or_add(groups, hash_mix(key, kind), is_new);
    if (group && *is_new && (group->finding = malloc(sizeof(Finding))))
        *group->finding = (Finding){kind, severity, key};
    return group && group->finding ? group : NULL;
}

void fault_group_add_access(FaultGroup *group, const BadAccess *access, bool is_first) {
    ASSERT(group->line && !group->finding);
    BadAccess *kept = &group->access;
    bool is_new = !group->total++;
    // Allocations from one call are one object, so addresses are compared as offsets.
    uint64_t shift = access->object.address - kept->object.address;
    uint64_t lowest = kept->lowest + shift, highest = kept->highest + shift;
    if (is_new || is_below(&access->object, access->address, lowest)) lowest = access->address;
    if (is_new || is_below(&access->object, highest, access->address)) highest = access->address;
    if (is_new || is_first) {
        BadAccess before = *kept;
        *kept = *access;
        kept->origin = before.origin;
        kept->thread_set = before.thread_set;
        shift = 0;
        if (access->object.allocation) {
            group->allocation = allocation_snapshot(access->object.allocation);
            kept->object.allocation = &group->allocation;
        }
    }
    kept->lowest = lowest - shift;
    kept->highest = highest - shift;
}

void fault_group_widen(FaultGroup *group, uint64_t offset) {
    BadAccess *kept = &group->access;
    uint64_t address = kept->object.address + offset;
    if (is_below(&kept->object, address, kept->lowest)) kept->lowest = address;
    if (is_below(&kept->object, kept->highest, address)) kept->highest = address;
}

static int by_first_block(const void *left, const void *right) {
    const FaultGroup *a = *(FaultGroup *const *)left, *b = *(FaultGroup *const *)right;
    uint64_t first = a->access.thread_set.first_block, second = b->access.thread_set.first_block;
    return first != second ? (first > second) - (first < second) : (a->rank > b->rank) - (a->rank < b->rank);
}

void fault_groups_sort(FaultGroups *groups) { ARRAY_SORT(&groups->all, by_first_block); }

static void send_finding(Finding *finding, const LaunchShape *shape, const ThreadSet *thread_set) {
    text_printf(&finding->details, "in ");
    describe_launch(&finding->details, shape);
    text_printf(&finding->details, "\n");
    finding_set_threads(finding, shape, thread_set);
    finding_at_host(finding, ROLE_LAUNCH, shape->stack, "launched here");
    finding_send(finding);
}

// An index that leaves its row in some threads often leaves the whole array in others, and the error tells all.
static bool is_outdone(const FaultGroups *groups, const Finding *finding) {
    ARRAY_EACH (each, &groups->all)
        if (finding->kind == KIND_OUT_OF_BOUNDS && finding->severity == SEVERITY_WARNING && (*each)->line &&
            (*each)->access.kind == KIND_OUT_OF_BOUNDS)
            return true;
    return false;
}

void fault_groups_send_findings(FaultGroups *groups, const LaunchShape *shape, bool is_partial) {
    ARRAY_EACH (each, &groups->all) {
        FaultGroup *group = *each;
        ThreadSet *thread_set = &group->access.thread_set;
        if (!group->finding || !thread_set->occurrences || is_outdone(groups, group->finding)) continue;
        thread_set->is_partial = is_partial;
        if (group->was_sent)
            finding_repeat(group->finding->kind, group->finding->key, thread_set->occurrences);
        else
            send_finding(group->finding, shape, thread_set);
        group->was_sent = true;
        thread_set->occurrences = 0;
    }
}

void fault_groups_send_accesses(FaultGroups *groups, const LaunchShape *shape, const LaunchArguments *arguments,
                                bool is_partial) {
    ARRAY(BadAccess) accesses = {0};
    ARRAY_EACH (each, &groups->all) {
        FaultGroup *group = *each;
        if (!group->line) continue;
        // Those that were sent before go along, since a new one may share their cause.
        BadAccess access = group->access;
        ASSERT(access.thread_set.occurrences <= group->total);
        access.reported = group->total - access.thread_set.occurrences;
        access.thread_set.is_partial |= is_partial;
        thread_set_widen(&access.thread_set, &group->line->access.thread_set);
        if (!ARRAY_PUSH(&accesses, access)) finding_our_failure("no memory to report a kernel's bad accesses");
        group->access.thread_set.occurrences = 0;
    }
    bad_accesses_report(accesses.items, accesses.count, shape, arguments);
    ARRAY_FREE(&accesses);
}

void fault_groups_free(FaultGroups *groups) {
    ARRAY_EACH (group, &groups->all) {
        free((*group)->finding);
        free(*group);
    }
    ARRAY_FREE(&groups->all);
    map_free(&groups->by_key);
}
