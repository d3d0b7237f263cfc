#include "gpu/interpose/sample/given.h"

#include "gpu/interpose/sample/order.h"

typedef struct PendingWrite {
    uint64_t serial; // 0 in a free place
    Range buffer;
    uint64_t identity;
    bool is_whole;
} PendingWrite;

static PendingWrite writes[8];
static size_t added;
static bool are_pending;

void given_note_write(const Mirror *target, Range bytes, uint64_t serial) {
    bool is_whole = bytes.high - bytes.low == target->allocation.size;
    writes[added++ % COUNT_OF(writes)] = (PendingWrite){serial, target->range, target->identity, is_whole};
    are_pending = true;
}

bool given_may_overlap(CUstream stream) {
    if (!are_pending) return false;
    bool is_unordered = are_pending = false;
    for (PendingWrite *write = writes; write < writes + COUNT_OF(writes); write++) {
        if (write->serial && work_is_before(write->serial, NULL)) write->serial = 0;
        are_pending |= write->serial != 0;
        is_unordered |= write->serial && !order_follows(stream, write->serial);
    }
    return is_unordered;
}

bool given_overlaps(const LaunchPointers *pointers, CUstream stream) {
    for (const PendingWrite *write = writes; write < writes + COUNT_OF(writes); write++)
        if (write->serial && pointers_reach(pointers, write->buffer) && !order_follows(stream, write->serial))
            return true;
    return false;
}

static void report(const Work *earlier, Work later, const Allocation *buffer) {
    Finding finding = {KIND_STREAM_RACE, SEVERITY_WARNING, hash_mix(earlier->stack, 1)};
    if (finding_repeat(finding.kind, finding.key, 1)) return;
    text_printf(&finding.message, "a kernel on %s is given ", later.stream_name);
    allocation_describe(&finding.message, buffer);
    text_printf(&finding.message, " while %s on %s may still be writing it", earlier->call, earlier->stream_name);
    text_printf(&finding.details, "the kernel has no PTX, so it is only presumed to touch it: %.200s\n", later.kernel);
    later.kernel = "the kernel";
    work_suggest_wait(&finding.hint, earlier, &later);
    finding_at_host(&finding, ROLE_LAUNCH, call_stack(), "launched here");
    finding_at_host(&finding, ROLE_OTHER_ACCESS, earlier->stack, "the write, by %s", earlier->call);
    finding_at_allocation(&finding, buffer);
    finding_send(&finding);
}

void given_warn(const LaunchPointers *pointers, const Work *work, const char *mangled) {
    for (PendingWrite *write = writes; write < writes + COUNT_OF(writes); write++) {
        Work earlier, later = *work;
        Allocation buffer;
        if (!write->is_whole || !pointers_surely_reach(pointers, write->buffer) ||
            work_is_before(write->serial, work) || !work_recall(write->serial, &earlier) ||
            !mirror_original(write->buffer.low, &buffer) || buffer.serial != write->identity)
            continue;
        later.kernel = symbol_display_name(mangled);
        report(&earlier, later, &buffer);
        write->serial = 0;
    }
}
