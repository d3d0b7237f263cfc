#include "gpu/monitor/requests.h"

#include "check/fault_group.h"
#include "gpu/monitor/allocations.h"
#include "gpu/monitor/fault_site.h"
#include "gpu/monitor/launches.h"
#include "gpu/monitor/tensor_copies.h"

#include <pthread.h>

// Each bad access takes a request. An instruction is muted after this many in one launch, and sooner once it has been.
enum { MAX_OCCURRENCES = 1 << 17, MAX_REPEATS = 1 << 10 };
// The device heap leaves at least this much after a block.
enum { HEAP_PADDING = 16 };

// What has gone wrong in one launch since the last report. A group's context is its first thread's FaultSite.
typedef struct LaunchFaults {
    uint64_t id;
    LaunchRecord launch;
    LaunchShape shape;
    FaultGroups groups;
    Map sites;   // by instruction
    Map counted; // the pairs of a group and a thread
    Site failed_malloc;
    bool is_partial, has_muted;
} LaunchFaults;

typedef ARRAY(LaunchFaults *) FaultyLaunches;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static FaultyLaunches unreported;
static Map once_muted;
static bool is_pending, has_fatal_fault; // read without the lock

static LaunchFaults *faults_of_locked(const CheckRequest *request, const PtxFunction *function) {
    uint64_t id = hash_bytes(request->launch, &request->grid, sizeof request->grid + sizeof request->block);
    for (size_t i = unreported.count; i--;)
        if (unreported.items[i]->id == id) return unreported.items[i];
    LaunchFaults *faults = malloc(sizeof *faults);
    if (!faults || !ARRAY_PUSH(&unreported, faults)) {
        free(faults);
        return NULL;
    }
    LaunchRecord launch = launches_match(request, function);
    const char *name = launch.name ? launch.name : function->name;
    *faults = (LaunchFaults){
        id, launch, {name, {request->grid, request->block, .dynamic_shared = request->dynamic_shared}, launch.stack}};
    __atomic_store_n(&is_pending, true, __ATOMIC_RELAXED);
    return faults;
}

// A generic access may go wrong both in global memory and outside it.
static FaultSite *find_site(LaunchFaults *faults, const RequestSource *source, const CheckRequest *request) {
    uint64_t key = hash_mix((uintptr_t)source->instruction, request->flags);
    FaultSite *fault = map_get(&faults->sites, key);
    if (fault) return fault;
    fault = malloc(sizeof *fault);
    if (!fault || !map_put(&faults->sites, key, fault)) {
        free(fault);
        return NULL;
    }
    fault_site_init(fault, source, request, faults->launch.function);
    return fault;
}

// Gives whether the thread is now the group's first. Requests come in any order, which must not decide the report.
static bool count_thread(LaunchFaults *faults, FaultGroup *group, const FaultSite *fault, const CheckRequest *request) {
    group->access.thread_set.occurrences++;
    Dim3 at = request->block_index, grid = faults->shape.config.grid;
    uint64_t block = ((uint64_t)at.z * grid.y + at.y) * grid.x + at.x;
    uint64_t key = hash_mix(hash_mix((uintptr_t)group, block), request->thread);
    if (map_get(&faults->counted, key) || !map_put(&faults->counted, key, group) ||
        !thread_set_add(&group->access.thread_set, &faults->shape, block, request->thread))
        return false;
    // As on the virtual device, where each warp in turn runs up to the next barrier.
    uint64_t turn = (uint64_t)fault->barriers_before * WARP_SIZE + request->thread / WARP_SIZE;
    group->rank = (turn << 32 | fault->source.instruction->line) * WARP_SIZE + request->thread % WARP_SIZE;
    group->context = fault;
    return true;
}

static BadAccess describe_access(const FaultSite *fault, const CheckRequest *request, const AccessVerdict *verdict) {
    BadAccess access = {.site = fault->site,
                        .direction = fault->direction,
                        .size = request_size(request),
                        .alignment = request_alignment(request),
                        .address = request->address,
                        .object = fault->object};
    bool is_variable = request->flags & REQUEST_FLAG_VARIABLE;
    // A variable may lie elsewhere in each frame or block.
    if (is_variable && access.object.kind) access.address += access.object.address - request->root;
    if (!access.object.kind) access.object = verdict_object(verdict);
    bool has_bounds = is_variable || !(request->flags & REQUEST_FLAG_WINDOW);
    access.kind = has_bounds ? bad_access_kind(&access.object, access.address, access.size, access.direction)
                             : KIND_MISALIGNED_ACCESS;
    return access;
}

static FaultGroup *add_access(LaunchFaults *faults, const FaultSite *fault, const CheckRequest *request,
                              const AccessVerdict *verdict) {
    BadAccess access = describe_access(fault, request, verdict);
    FaultGroup *group = fault_group_for_access(&faults->groups, &access, &(bool){0});
    if (!group) return NULL;
    count_thread(faults, group->line, fault, request);
    fault_group_add_access(group, &access, count_thread(faults, group, fault, request));
    return group;
}

static FaultGroup *add_other(LaunchFaults *faults, const FaultSite *fault, const CheckRequest *request,
                             const AccessVerdict *verdict) {
    FindingKind kind = fault->request_kind == REQUEST_KIND_FREE    ? KIND_INVALID_FREE
                       : fault->request_kind == REQUEST_KIND_STACK ? KIND_STACK_OVERFLOW
                                                                   : KIND_DEVICE_ASSERT;
    FaultGroup *group =
        fault_group_for_finding(&faults->groups, kind, SEVERITY_ERROR, site_line_key(fault->site), &(bool){0});
    if (group && count_thread(faults, group, fault, request)) {
        group->allocation = verdict->object;
        group->access.address = request->address;
    }
    return group;
}

static FaultGroup *add_tensor_copy(LaunchFaults *faults, const FaultSite *fault, const CheckRequest *request,
                                   BadTensorCopy bad) {
    if (bad.problem != TENSOR_BAD_ROW) bad.object = fault->object;
    bool is_new = false;
    FaultGroup *group = fault_group_for_finding(&faults->groups, bad_tensor_copy_kind(&bad), SEVERITY_ERROR,
                                                bad_tensor_copy_key(&bad), &is_new);
    if (!group) return NULL;
    if (is_new) {
        finding_at_site(group->finding, ROLE_ACCESS, fault->site, "%s", "");
        bad_tensor_copy_word(&bad, group->finding);
    }
    count_thread(faults, group, fault, request);
    group->context = NULL; // it has its words
    return group;
}

static bool mute_if_frequent_locked(LaunchFaults *faults, FaultGroup *group, FaultSite *fault) {
    uintptr_t key = (uintptr_t)fault->source.instruction;
    if (++fault->occurrences < (map_get(&once_muted, key) ? MAX_REPEATS : MAX_OCCURRENCES)) return false;
    faults->has_muted = group->access.thread_set.is_partial = true;
    return map_put(&once_muted, key, &once_muted);
}

// Whether the thread ends the kernel, unless it is told that all is well.
static bool is_fatal(const CheckRequest *request) {
    unsigned kind = request_kind(request);
    return request->flags & REQUEST_FLAG_FATAL || (kind >= REQUEST_KIND_ASSERT && kind <= REQUEST_KIND_STACK);
}

// Gives false when memory runs out.
static bool record_locked(const RequestSource *source, const CheckRequest *request, const AccessVerdict *verdict,
                          const BadTensorCopy *copy, Bounds *reply) {
    LaunchFaults *faults = faults_of_locked(request, source->function);
    if (!faults) return false;
    if (request_kind(request) == REQUEST_KIND_MALLOC) {
        faults->failed_malloc = site_of(source->function, source->instruction);
        return true;
    }
    FaultSite *fault = find_site(faults, source, request);
    if (!fault) return false;
    faults->is_partial |= is_fatal(request);
    if (copy) return add_tensor_copy(faults, fault, request, *copy);
    if (request_kind(request) != REQUEST_KIND_ACCESS) return add_other(faults, fault, request, verdict);
    FaultGroup *group = add_access(faults, fault, request, verdict);
    if (group && mute_if_frequent_locked(faults, group, fault)) reply->low = REPLY_MUTE;
    return group;
}

static AccessVerdict judge_access(const CheckRequest *request, uint64_t requested_at) {
    bool is_variable = request->flags & REQUEST_FLAG_VARIABLE;
    if (request->flags & REQUEST_FLAG_WINDOW || (is_variable && request->flags & REQUEST_FLAG_EXACT))
        return (AccessVerdict){0};
    AccessVerdict verdict = gpu_memory_judge(request, requested_at);
    // A wide offset may lead from a variable to an allocation, but what else it reaches is only a neighbour.
    return is_variable && (!verdict.has_object || !verdict.bounds.high) ? (AccessVerdict){0} : verdict;
}

Bounds check_request_serve(const CheckRequest *request, const void *owner, uint64_t requested_at) {
    RequestSource source;
    AccessVerdict verdict = {0};
    unsigned kind = request_kind(request);
    if (kind == REQUEST_KIND_ACCESS) {
        verdict = judge_access(request, requested_at);
        if (verdict.bounds.high && request->address % request_alignment(request) == 0) return verdict.bounds;
    }
    if (!request_source(request, &source)) return (Bounds){0};
    if (kind == REQUEST_KIND_MALLOC && request->address) {
        gpu_memory_add(&(Allocation){request->address, request->limit, .kind = ALLOCATION_HEAP,
                                     .allocated_by = "malloc in a kernel",
                                     .allocated_site = site_of(source.function, source.instruction)},
                       -request->limit % HEAP_PADDING + HEAP_PADDING, owner);
        return (Bounds){0};
    }
    if (kind == REQUEST_KIND_FREE) {
        Bounds bounds =
            gpu_memory_free_on_heap(request->address, site_of(source.function, source.instruction), &verdict.object);
        if (bounds.low < bounds.high) return bounds;
    }
    if (kind == REQUEST_KIND_MAP) return tensor_map_reply(request, source.instruction, requested_at);
    TensorVerdict tensor;
    bool is_tensor_copy = kind == REQUEST_KIND_TILE || kind == REQUEST_KIND_BOX;
    if (is_tensor_copy && tensor_copy_judge(request, source.instruction, requested_at, &tensor)) return (Bounds){0, 1};
    if (is_fatal(request)) __atomic_store_n(&has_fatal_fault, true, __ATOMIC_RELEASE);
    Bounds reply = {0};
    pthread_mutex_lock(&lock);
    bool is_recorded = record_locked(&source, request, &verdict, is_tensor_copy ? &tensor.bad : NULL, &reply);
    pthread_mutex_unlock(&lock);
    if (!is_recorded) finding_our_failure("no memory to record a kernel's fault");
    return reply;
}

static void report_launch(LaunchFaults *faults) {
    LaunchShape *shape = &faults->shape;
    const LaunchRecord *launch = &faults->launch;
    if (!shape->stack) { // the kernel was quicker than its launch
        LaunchRecord later = launches_recall(launch->serial);
        shape->stack = later.stack;
        text_free(&later.arguments);
    }
    if (faults->groups.all.count) shape->kernel = symbol_display_name(shape->kernel);
    if (faults->has_muted)
        finding_unchecked("the full count of bad accesses in '%s', as counting stops at %d", shape->kernel,
                          MAX_OCCURRENCES);
    fault_groups_sort(&faults->groups);
    LaunchArguments arguments = {launch->function, (const uint8_t *)launch->arguments.bytes, faults->failed_malloc,
                                 launch->heap_limit};
    fault_groups_send_accesses(&faults->groups, shape, &arguments, faults->is_partial);
    ARRAY_EACH (each, &faults->groups.all) {
        const FaultGroup *group = *each;
        if (group->finding && group->context)
            fault_site_word(group->context, group->finding, &group->allocation, group->access.address);
    }
    fault_groups_send_findings(&faults->groups, shape, faults->is_partial);
}

static void free_faults(LaunchFaults *faults) {
    fault_groups_free(&faults->groups);
    size_t cursor = 0;
    for (FaultSite *fault; (fault = map_next(&faults->sites, &cursor));) free(fault);
    map_free(&faults->sites);
    map_free(&faults->counted);
    text_free(&faults->launch.arguments);
    free(faults);
}

bool faults_are_pending(void) { return __atomic_load_n(&is_pending, __ATOMIC_ACQUIRE); }
bool faults_explain_failure(void) { return __atomic_load_n(&has_fatal_fault, __ATOMIC_ACQUIRE); }

void faults_report(void) {
    // Whoever comes second must not return while the first is still at it.
    static pthread_mutex_t reporting = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&reporting);
    pthread_mutex_lock(&lock);
    FaultyLaunches taken = unreported;
    unreported = (FaultyLaunches){0};
    pthread_mutex_unlock(&lock);
    ARRAY_EACH (faults, &taken) {
        report_launch(*faults);
        free_faults(*faults);
    }
    ARRAY_FREE(&taken);
    pthread_mutex_lock(&lock);
    __atomic_store_n(&is_pending, unreported.count > 0, __ATOMIC_RELEASE);
    pthread_mutex_unlock(&lock);
    pthread_mutex_unlock(&reporting);
}

void faults_report_unfinished(void) {
    pthread_mutex_lock(&lock);
    if (unreported.count) unreported.items[unreported.count - 1]->is_partial = true;
    pthread_mutex_unlock(&lock);
    faults_report();
}
