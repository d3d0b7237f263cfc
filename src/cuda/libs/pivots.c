// A card follows a wrong pivot out of the matrix, and so would LAPACK.
#include "cuda/libs/call.h"

#include <inttypes.h>

static bool report(const Work *work, const LibraryOperand *operand, int64_t at, double pivot, int64_t rows) {
    Finding finding = {KIND_INVALID_ARGUMENT, SEVERITY_ERROR, work->stack};
    if (finding_repeat(finding.kind, finding.key, 1)) return false;
    text_printf(&finding.message, "%s is given the pivot %.0f at %s[%" PRId64 "], but the rows are 1 to %" PRId64,
                work->call, pivot, operand->name, at, rows);
    text_printf(
        &finding.hint,
        "pass the pivots that the factorisation wrote; they count from 1, and the X forms keep them in 64 bits");
    finding_at_host(&finding, ROLE_CALL, work->stack, "%s", "");
    finding_send(&finding);
    return false;
}

bool library_check_pivots(const LibraryCall *call, const Work *work, const LibraryOperand *operand, bool may_pair) {
    const void *pivots = operand->usage & READS ? library_data(call, operand, 0) : NULL;
    int64_t rows = operand->rows * operand->columns;
    bool is_open = false;
    for (int64_t i = 0; pivots && i < rows * (operand->batch ?: 1); i++) {
        double pivot = creal(element_load(operand->type, pivots, i)), row = may_pair && pivot < 0 ? -pivot : pivot;
        bool is_paired = is_open ? pivot < 0 : pivot > 0 || i + 1 < rows;
        is_open = !is_open && pivot < 0;
        if (row < 1 || row > (double)rows || !is_paired) return report(work, operand, i, pivot, rows);
    }
    return true;
}
