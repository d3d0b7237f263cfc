// Finds a result that shares bytes with another operand, or with another member of its batch. NVIDIA's libraries let
// that pass, and their blocks overwrite what others have yet to read. Operands may interleave, so the test is exact.
#include "cuda/libs/call_run.h"

#include "base/map.h"

#include <string.h>

// Each is tried only if the coarser one before it finds an overlap.
typedef enum OverlapGrain { BY_MEMBER, BY_RUN } OverlapGrain;

typedef struct OperandSpan {
    Range bytes;
    bool is_second;
} OperandSpan;

typedef struct OperandSpans {
    ARRAY(OperandSpan) list;
    bool is_second, is_unsorted;
} OperandSpans;

static Range member_bytes(const LibraryOperand *operand, int64_t member) {
    uint64_t address = library_member_address(operand, member);
    return (Range){address, address + box_reach_bytes(&operand->argument.box)};
}

static Range all_bytes(const LibraryOperand *operand) {
    Range all = member_bytes(operand, 0);
    for (int64_t member = operand->batch - 1; member > 0; member = operand->is_array ? member - 1 : 0) {
        Range bytes = member_bytes(operand, member);
        all = (Range){min_u64(all.low, bytes.low), max_u64(all.high, bytes.high)};
    }
    return all;
}

static bool add_span(void *context, uint64_t address, uint64_t size) {
    OperandSpans *spans = context;
    spans->is_unsorted |= spans->list.count && address < spans->list.items[spans->list.count - 1].bytes.low;
    return ARRAY_PUSH(&spans->list, (OperandSpan){{address, address + size}, spans->is_second});
}

static bool add_operand(OperandSpans *spans, const LibraryOperand *operand, OverlapGrain grain) {
    for (int64_t member = 0; member < (operand->batch ?: 1); member++) {
        Range bytes = member_bytes(operand, member);
        if (!(grain == BY_RUN ? box_each_range(&operand->argument.box, bytes.low, EVERY_BYTE, add_span, spans)
                              : add_span(spans, bytes.low, bytes.high - bytes.low)))
            return false;
    }
    return true;
}

static int by_start(const void *one, const void *other) {
    uint64_t a = ((const OperandSpan *)one)->bytes.low, b = ((const OperandSpan *)other)->bytes.low;
    return (a > b) - (a < b);
}

// With no `other`, it compares the result with itself.
static bool spans_meet(const LibraryOperand *result, const LibraryOperand *other, OverlapGrain grain) {
    OperandSpans spans = {0};
    bool has_memory = add_operand(&spans, result, grain), meet = false;
    spans.is_second = true;
    if (!has_memory || (other && !add_operand(&spans, other, grain)))
        finding_our_failure("no memory to see whether '%s' overlaps anything", result->name);
    if (spans.is_unsorted) ARRAY_SORT(&spans.list, by_start);
    uint64_t ends[2] = {0};
    ARRAY_EACH (span, &spans.list) {
        meet |= span->bytes.low < ends[other && !span->is_second];
        ends[span->is_second] = max_u64(ends[span->is_second], span->bytes.high);
    }
    ARRAY_FREE(&spans.list);
    return meet;
}

static bool overlaps(const LibraryOperand *result, const LibraryOperand *other) {
    return spans_meet(result, other, BY_MEMBER) && spans_meet(result, other, BY_RUN);
}

// The usual batches: members that follow one another, or that take turns within each column.
static bool is_plainly_apart(const LibraryOperand *result) {
    uint64_t stride = llabs(result->stride);
    return result->batch <= 1 ||
           (!result->is_array && (stride >= box_reach(&result->argument.box) ||
                                  (stride >= (uint64_t)result->rows &&
                                   (uint64_t)llabs(result->step) >= (result->batch - 1) * stride + result->rows)));
}

static bool may_be_one(const LibraryCall *call, const LibraryOperand *result, const LibraryOperand *other) {
    if (!strcmp(result->name, other->name)) return true; // one parameter, described twice
    return library_member_address(result, 0) == library_member_address(other, 0) &&
           (!call->needs_room || (other->usage & (TIMES_BETA | WRITES)) == TIMES_BETA);
}

static void report(const Work *work, const LibraryOperand *result, const LibraryOperand *other) {
    Finding finding = {KIND_INVALID_ARGUMENT, SEVERITY_ERROR, hash_string(work->stack, work->call)};
    if (finding_repeat(finding.kind, finding.key, 1)) return;
    text_printf(&finding.message, "%s writes ", work->call);
    if (other)
        text_printf(&finding.message, "'%s' over its %s '%s'", result->name, other->usage & READS ? "input" : "output",
                    other->name);
    else
        text_printf(&finding.message, "more than one member of '%s' to one place", result->name);
    for (const LibraryOperand *operand = result; operand; operand = operand == result ? other : NULL) {
        text_printf(&finding.details, "'%s': ", operand->name);
        library_describe_shape(&finding.details, operand);
    }
    text_printf(&finding.hint, "%s",
                other
                    ? "a card works on all elements at once; give the result a buffer of its own, or check the offsets"
                    : "the members of a batch run at once; give each its own result, and check the stride");
    finding_at_host(&finding, ROLE_CALL, work->stack, "%s", "");
    finding_send(&finding);
}

static bool is_array_in_use(const LibraryCall *call, const LibraryOperand *operand) {
    return !operand->is_scalar && library_usage(call, operand);
}

bool library_check_apart(const LibraryCall *call, const Work *work) {
    const LibraryOperand *end = call->operands + call->operand_count;
    for (const LibraryOperand *result = call->operands; result < end; result++) {
        if (!(result->usage & WRITES) || !is_array_in_use(call, result)) continue;
        if (!is_plainly_apart(result) && overlaps(result, NULL)) return report(work, result, NULL), false;
        Range written = all_bytes(result);
        for (const LibraryOperand *other = call->operands; other < end; other++) {
            if (other == result || !is_array_in_use(call, other)) continue;
            Range common = range_common(written, all_bytes(other));
            if (common.low < common.high && !may_be_one(call, result, other) && overlaps(result, other))
                return report(work, result, other), false;
        }
    }
    return true;
}
