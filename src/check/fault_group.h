// Groups what the threads of one launch do wrong, so that a million of them make one finding. Both devices use it, and
// each has its own way to tell a thread that it has counted before. It is not thread-safe.
#pragma once

#include "base/array.h"
#include "base/map.h"
#include "check/bounds/bad_access.h"

// A group is one of three: bad accesses, which have a `line`; another fault, which has a `finding`; or a line.
typedef struct FaultGroup {
    BadAccess access;      // as the first thread made it; in the other two, only `thread_set` is used
    Allocation allocation; // a copy of the object's
    Finding *finding;
    struct FaultGroup *line; // the threads of all groups of this kind on the source line, whatever the object
    uint64_t total;          // of occurrences, those already sent too
    uint64_t rank;           // the device's, to order groups that have the same first block
    const void *context;     // the device's
    bool was_sent;
} FaultGroup;

// A zeroed record has none.
typedef struct FaultGroups {
    ARRAY(FaultGroup *) all;
    Map by_key;
} FaultGroups;

// Each finds or adds a group, and gives NULL when memory runs out. The caller words a new finding.
FaultGroup *fault_group_for_access(FaultGroups *groups, const BadAccess *access, bool *is_new);
FaultGroup *fault_group_for_finding(FaultGroups *groups, FindingKind kind, Severity severity, uint64_t key,
                                    bool *is_new);

// Adds an access once its thread is counted. `is_first` is what thread_set_add gave.
void fault_group_add_access(FaultGroup *group, const BadAccess *access, bool is_first);

// Takes in one more address, given as an offset from its object.
void fault_group_widen(FaultGroup *group, uint64_t offset);

// Puts the groups in the order in which one worker would have come upon them.
void fault_groups_sort(FaultGroups *groups);

// Each sends what has come since it was last called. With `is_partial`, more threads may have gone wrong.
void fault_groups_send_findings(FaultGroups *groups, const LaunchShape *shape, bool is_partial);
void fault_groups_send_accesses(FaultGroups *groups, const LaunchShape *shape, const LaunchArguments *arguments,
                                bool is_partial);

void fault_groups_free(FaultGroups *groups);
