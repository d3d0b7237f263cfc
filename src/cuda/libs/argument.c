#include "cuda/libs/argument.h"

#include "base/map.h"
#include "check/race/streams.h"
#include "check/uninit/defined.h"
#include "check/uninit/spoiled.h"
#include "cuda/driver/driver.h"

#include <inttypes.h>

char *describe_host_pointer(uint64_t address) {
    Text words = {0};
    if (address && !allocation_space_holds(address) && !allocation_holding(address)) describe_pointer(&words, address);
    return words.bytes;
}

// Gives false for a repeat.
static bool begin_finding(Finding *finding, FindingKind kind, const Work *work, const LibraryArgument *argument) {
    // The members of an array of pointers are one argument.
    uint64_t key = hash_mix(hash_string(work->stack, work->call), (uint8_t)argument->name[0]);
    *finding = (Finding){.kind = kind, .severity = SEVERITY_ERROR, .key = key};
    if (finding_repeat(kind, key, 1)) return false;
    text_printf(&finding->message, "%s ", work->call);
    finding_at_host(finding, ROLE_CALL, work->stack, "%s", "");
    return true;
}

static void end_finding(Finding *finding, const Allocation *allocation, const char *hint) {
    if (!finding->hint.length) text_printf(&finding->hint, "%s", hint);
    if (allocation) finding_at_allocation(finding, allocation);
    finding_send(finding);
}

static const char *verb_of(const LibraryArgument *argument) { return argument->writes ? "writes" : "reads"; }

static void report_pointer(const LibraryWork *work, const LibraryArgument *argument, FindingKind kind,
                           const Allocation *allocation, const char *hint) {
    Finding finding;
    if (!begin_finding(&finding, kind, work->work, argument)) return;
    text_printf(&finding.message, "%s through '%s', which is ", verb_of(argument), argument->name);
    if (argument->host_pointer)
        text_printf(&finding.message, "%s", argument->host_pointer);
    else
        describe_pointer(&finding.message, argument->address);
    text_printf(&finding.details, "'%s' needs %" PRIu64 " bytes of device memory, aligned to %u\n", argument->name,
                box_reach_bytes(&argument->box), argument->box.element_size);
    if (kind == KIND_INVALID_POINTER) work->explain(work, argument, &finding);
    end_finding(&finding, allocation, hint);
}

static void report_short(const LibraryWork *work, const LibraryArgument *argument, const Allocation *allocation) {
    Finding finding;
    if (!begin_finding(&finding, KIND_OUT_OF_BOUNDS, work->work, argument)) return;
    uint64_t offset = argument->address - allocation->address;
    text_printf(&finding.message, "%s past the end of ", verb_of(argument));
    allocation_describe(&finding.message, allocation);
    text_printf(&finding.details, "'%s' needs %" PRIu64 " bytes, and has %" PRIu64, argument->name,
                box_reach_bytes(&argument->box), allocation->size - offset);
    if (offset) text_printf(&finding.details, " from offset %" PRIu64, offset);
    text_printf(&finding.details, "\n");
    if (!offset && allocation->size == box_reach(&argument->box))
        text_printf(&finding.hint, "the allocation's size is the number of elements; multiply it by %u",
                    argument->box.element_size);
    work->explain(work, argument, &finding);
    end_finding(&finding, allocation, "allocate that much, or correct the dimensions");
}

bool argument_check(const LibraryWork *work, const LibraryArgument *argument) {
    uint64_t needed = box_reach_bytes(&argument->box), address = argument->address;
    if (!needed) return true;
    const Allocation *allocation = allocation_holding(address);
    const Allocation *near = allocation_space_holds(address) ? allocation_at(address) : NULL;
    if (!allocation && near && near->freed)
        report_pointer(work, argument, KIND_USE_AFTER_FREE, near, "keep the buffer until the call has run");
    else if (!allocation && near)
        report_pointer(work, argument, KIND_OUT_OF_BOUNDS, near, "check the offset that is added to the pointer");
    else if (!allocation)
        report_pointer(work, argument, KIND_INVALID_POINTER, NULL,
                       "the library works on the device: pass memory from cudaMalloc, and copy the data there");
    else if (address % argument->box.element_size)
        report_pointer(work, argument, KIND_MISALIGNED_ACCESS, allocation, "offset the pointer by whole elements");
    else if (needed > allocation->address + allocation->size - address)
        report_short(work, argument, allocation);
    else
        return true;
    return false;
}

static void send_members(LibraryWork *work) {
    if (!work->members.allocation) return;
    box_repeat(&work->member_box, work->spacing.count, work->spacing.stride / work->member_box.element_size);
    race_stream_access(work->members);
    work->members.allocation = NULL;
}

void library_work_end(LibraryWork *work) {
    send_members(work);
    call_faults_end(&work->faults, work->work);
}

static void touch(LibraryWork *work, const LibraryArgument *argument, Access access) {
    if (argument->runs) {
        race_stream_runs(work->work, access.kind, access.allocation, argument->runs, argument->run_count);
        return;
    }
    const Access *first = &work->members;
    BoxAxis *spacing = &work->spacing;
    if (first->allocation == access.allocation && first->kind == access.kind && box_equal(first->box, access.box)) {
        if (access.origin == first->origin) return;
        if (spacing->count == 1 && access.origin > first->origin) spacing->stride = access.origin - first->origin;
        if (access.origin == first->origin + spacing->count * spacing->stride) {
            spacing->count++;
            return;
        }
    }
    send_members(work);
    work->member_box = *access.box;
    work->members = access;
    work->members.box = &work->member_box;
    *spacing = (BoxAxis){1};
}

static Access access_of(const LibraryWork *work, const LibraryArgument *argument, AccessKind kind) {
    Allocation *allocation = box_reach(&argument->box) ? allocation_holding(argument->address) : NULL;
    return access_of_box(work->work, kind, allocation, allocation ? argument->address - allocation->address : 0,
                         &argument->box);
}

typedef struct GapSearch {
    const Allocation *allocation;
    uint64_t gap;
} GapSearch;

static bool range_is_defined(void *context, uint64_t offset, uint64_t size) {
    GapSearch *search = context;
    return !defined_find_gap(search->allocation, offset, size, &search->gap);
}

static bool define_range(void *allocation, uint64_t offset, uint64_t size) {
    defined_write(allocation, offset, size);
    return true;
}

static void report_never_written(const LibraryWork *run, const LibraryArgument *argument, const Access *read,
                                 uint64_t gap) {
    const Work *work = run->work;
    if (defined_trace_gap(read->allocation, gap, work->call, work->stack)) return;
    Finding finding;
    if (!begin_finding(&finding, KIND_UNINITIALIZED_READ, work, argument)) return;
    text_printf(&finding.message, "computes with never-written values from ");
    allocation_describe(&finding.message, read->allocation);
    text_printf(&finding.details,
                "'%s' needs %" PRIu64 " bytes; the first that was never written is in element %" PRIu64 "\n",
                argument->name, box_reach_bytes(&argument->box), (gap - read->origin) / argument->box.element_size);
    run->explain(run, argument, &finding);
    spoiled_explain(&finding, read->allocation, gap);
    end_finding(&finding, read->allocation,
                gap == read->origin ? "fill the buffer before the call"
                                    : "only a part was filled; check the size of the copy, and the layout");
}

void argument_take_input(LibraryWork *work, const LibraryArgument *argument) {
    Access read = access_of(work, argument, ACCESS_READ);
    if (!argument->reads || !read.allocation) return;
    if (!argument->writes) touch(work, argument, read);
    call_faults_read(&work->faults, &(CallOperand){read.allocation, read.origin, *read.box, argument->real_type});
    GapSearch search = {read.allocation};
    if (read.allocation->definedness && !argument->only_moves &&
        !box_each_range(read.box, read.origin, EVERY_BYTE, range_is_defined, &search))
        report_never_written(work, argument, &read, search.gap);
}

void argument_take_output(LibraryWork *work, const LibraryArgument *argument) {
    Access write = access_of(work, argument, ACCESS_WRITE);
    if (!argument->writes || !write.allocation) return;
    touch(work, argument, write);
    call_faults_write(&work->faults, &(CallOperand){write.allocation, write.origin, *write.box, argument->real_type});
    if (!argument->is_carried) box_each_range(write.box, write.origin, EVERY_BYTE, define_range, write.allocation);
}

void argument_spoil(const LibraryWork *work, const LibraryArgument *argument) {
    Access input = access_of(work, argument, ACCESS_WRITE);
    if (input.allocation) spoil_input(work->work, input.allocation, input.origin, input.box);
}

bool argument_has_gap(uint64_t address, uint64_t size) {
    const Allocation *allocation = allocation_holding(address);
    return allocation && defined_find_gap(allocation, address - allocation->address, size, &(uint64_t){0});
}

void argument_carry(uint64_t to, uint64_t from, uint64_t size) {
    Allocation *source = allocation_holding(from), *target = allocation_holding(to);
    if (allocation_on_host(target))
        defined_write(target, to - target->address, size);
    else if (to != from)
        defined_copy(target, to - target->address, source, from - source->address, size);
}

void argument_exchange(uint64_t one, uint64_t other, uint64_t size) {
    bool is_first = argument_has_gap(one, size);
    if (is_first == argument_has_gap(other, size)) return;
    uint64_t from = is_first ? one : other;
    Allocation *filled = allocation_holding(from);
    argument_carry(is_first ? other : one, from, size);
    defined_write(filled, from - filled->address, size);
}

void argument_excuse(const LibraryArgument *argument) {
    Allocation *allocation = argument->writes ? allocation_holding(argument->address) : NULL;
    if (allocation) defined_write(allocation, 0, allocation->size);
}
