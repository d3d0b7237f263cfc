// The routines of cuSOLVER, and what each reads and writes.
#include "cuda/libs/solver/solver.h"

#define VALUE(name) call->values[SOLVER_##name]

static LibraryOperand *matrix(SolverCall *call, SolverSlot slot, int64_t rows, int64_t columns, unsigned usage) {
    LibraryOperand *operand = &call->operands[slot];
    operand->rows = rows;
    operand->columns = columns;
    operand->usage = usage;
    return operand;
}

static void vector(SolverCall *call, SolverSlot slot, int64_t length, unsigned usage) {
    matrix(call, slot, 1, length, usage)->is_vector = true;
    call->operands[slot].step = 1;
}

static void reals(SolverCall *call, SolverSlot slot, int64_t length) {
    vector(call, slot, length, WRITES);
    call->operands[slot].type = element_real_type(call->type);
}

static void triangle(SolverCall *call, SolverSlot slot, unsigned usage) {
    library_triangle(matrix(call, slot, VALUE(N), VALUE(N), usage), VALUE(UPLO) == 'U', VALUE(DIAG) != 'U');
}

static int shorter(const SolverCall *call) { return VALUE(M) < VALUE(N) ? VALUE(M) : VALUE(N); }

// With none, LU does not pivot.
static void pivots(SolverCall *call, int64_t length, unsigned usage) {
    if (call->operands[SOLVER_PIVOTS].address) vector(call, SOLVER_PIVOTS, length, usage);
}

static CUresult in_place(SolverCall *call) {
    triangle(call, SOLVER_A, UPDATES);
    return CUDA_SUCCESS;
}

static CUresult potrs(SolverCall *call) {
    triangle(call, SOLVER_A, READS);
    matrix(call, SOLVER_B, VALUE(N), VALUE(K), UPDATES);
    if (!call->operands[SOLVER_A].is_array) return CUDA_SUCCESS;
    call->operands[SOLVER_INFO].batch = 1;
    return VALUE(K) == 1 ? CUDA_SUCCESS : FAIL_VALUE("nrhs is %d, but the batched form takes only 1", VALUE(K));
}

static CUresult getrf(SolverCall *call) {
    matrix(call, SOLVER_A, VALUE(M), VALUE(N), UPDATES);
    pivots(call, shorter(call), WRITES);
    return CUDA_SUCCESS;
}

static CUresult getrs(SolverCall *call) {
    matrix(call, SOLVER_A, VALUE(N), VALUE(N), READS);
    matrix(call, SOLVER_B, VALUE(N), VALUE(K), UPDATES);
    pivots(call, VALUE(N), READS);
    return CUDA_SUCCESS;
}

static CUresult sytrf(SolverCall *call) {
    vector(call, SOLVER_PIVOTS, VALUE(N), WRITES);
    return in_place(call);
}

static CUresult sytrs(SolverCall *call) {
    vector(call, SOLVER_PIVOTS, VALUE(N), READS);
    return potrs(call);
}

static CUresult geqrf(SolverCall *call) {
    matrix(call, SOLVER_A, VALUE(M), VALUE(N), UPDATES);
    vector(call, SOLVER_TAU, shorter(call), WRITES);
    return CUDA_SUCCESS;
}

static void all_of_a(SolverCall *call, int64_t rows) {
    const LibraryOperand *a = &call->operands[SOLVER_A];
    call->operands[SOLVER_ALL_OF_A] = (LibraryOperand){a->name, a->step_name, a->address, .step = a->step};
    matrix(call, SOLVER_ALL_OF_A, rows, VALUE(N), WRITES);
}

static CUresult reflectors(SolverCall *call, int rows) {
    library_triangle(matrix(call, SOLVER_A, rows, VALUE(K), READS), false, false);
    vector(call, SOLVER_TAU, VALUE(K), READS);
    return VALUE(K) <= rows ? CUDA_SUCCESS : FAIL_VALUE("k is %d, but Q has only %d rows", VALUE(K), rows);
}

static CUresult orgqr(SolverCall *call) {
    all_of_a(call, VALUE(M));
    if (VALUE(N) <= VALUE(M) && VALUE(K) <= VALUE(N)) return reflectors(call, VALUE(M));
    return FAIL_VALUE("m is %d, n is %d and k is %d, but each must be at least the next", VALUE(M), VALUE(N), VALUE(K));
}

static CUresult ormqr(SolverCall *call) {
    if (VALUE(TRANS) != 'N') VALUE(TRANS) = call->type->is_complex ? 'C' : 'T';
    matrix(call, SOLVER_B, VALUE(M), VALUE(N), UPDATES);
    return reflectors(call, VALUE(SIDE) == 'L' ? VALUE(M) : VALUE(N));
}

static CUresult sytrd(SolverCall *call) {
    reals(call, SOLVER_W, VALUE(N));
    reals(call, SOLVER_E, VALUE(N) - !!VALUE(N));
    vector(call, SOLVER_TAU, VALUE(N) - !!VALUE(N), WRITES);
    return in_place(call);
}

static CUresult syevd(SolverCall *call) {
    if (VALUE(JOBZ) == 'V') all_of_a(call, VALUE(N));
    reals(call, SOLVER_W, VALUE(N));
    if (call->operands[SOLVER_B].name) triangle(call, SOLVER_B, UPDATES);
    if (call->operands[SOLVER_B].name && (VALUE(PROBLEM) < CUSOLVER_EIG_TYPE_1 || VALUE(PROBLEM) > CUSOLVER_EIG_TYPE_3))
        return FAIL_VALUE("itype is %d, which is none of its values", VALUE(PROBLEM));
    return in_place(call);
}

static CUresult syevdx(SolverCall *call) {
    if (VALUE(RANGE) < CUSOLVER_EIG_RANGE_ALL || VALUE(RANGE) > CUSOLVER_EIG_RANGE_V)
        return FAIL_VALUE("range is %d, which is none of its values", VALUE(RANGE));
    if (VALUE(RANGE) == CUSOLVER_EIG_RANGE_V && !(call->bounds[0] < call->bounds[1]))
        return FAIL_VALUE("vl is %g, which is not below vu, %g", call->bounds[0], call->bounds[1]);
    if (VALUE(RANGE) == CUSOLVER_EIG_RANGE_I && VALUE(N) &&
        (VALUE(FIRST) < 1 || VALUE(FIRST) > VALUE(LAST) || VALUE(LAST) > VALUE(N)))
        return FAIL_VALUE("il is %d and iu is %d\nhint: eigenvalues are counted from 1 to n, which is %d", VALUE(FIRST),
                          VALUE(LAST), VALUE(N));
    return syevd(call);
}

static CUresult gesvd(SolverCall *call) {
    int m = VALUE(M), n = VALUE(N);
    matrix(call, SOLVER_A, m, n, UPDATES);
    reals(call, SOLVER_W, shorter(call));
    if (VALUE(JOBU) == 'A' || VALUE(JOBU) == 'S') matrix(call, SOLVER_U, m, VALUE(JOBU) == 'A' ? m : n, WRITES);
    if (VALUE(JOBV) == 'A' || VALUE(JOBV) == 'S') matrix(call, SOLVER_V, n, n, WRITES);
    if (VALUE(JOBU) == 'O' && VALUE(JOBV) == 'O')
        return FAIL_VALUE("jobu and jobvt are both 'O', and A can hold only one");
    if (m >= n) return CUDA_SUCCESS;
    return FAIL_VALUE(
        "m is %d and n is %d, but this routine needs m >= n\nhint: decompose the transpose, or use gesvdj", m, n);
}

// The forms that give V itself. Those with a k give that many values and vectors.
static CUresult svd(SolverCall *call, bool has_rank) {
    int m = VALUE(M), n = VALUE(N), rank = has_rank ? VALUE(K) : shorter(call);
    bool is_thin = has_rank || VALUE(ECONOMY);
    matrix(call, SOLVER_A, m, n, call->operands[SOLVER_A].stride ? READS : UPDATES);
    reals(call, SOLVER_W, rank);
    if (VALUE(JOBZ) == 'V' || VALUE(JOBU) == 'S') matrix(call, SOLVER_U, m, is_thin ? rank : m, WRITES);
    if (VALUE(JOBZ) == 'V' || VALUE(JOBV) == 'S') matrix(call, SOLVER_V, n, is_thin ? rank : n, WRITES);
    return rank <= shorter(call) ? CUDA_SUCCESS : FAIL_VALUE("the rank is %d, but A is %d by %d", rank, m, n);
}

static CUresult whole_svd(SolverCall *call) { return svd(call, false); }
static CUresult small_svd(SolverCall *call) {
    enum { LARGEST = 32 };
    if (VALUE(M) <= LARGEST && VALUE(N) <= LARGEST) return whole_svd(call);
    return FAIL_VALUE("A is %d by %d, but this routine takes at most %d by %d\nhint: use gesvdaStridedBatched",
                      VALUE(M), VALUE(N), LARGEST, LARGEST);
}
static CUresult truncated_svd(SolverCall *call) { return svd(call, true); }

// A real W holds the real parts, and then the imaginary ones.
static CUresult geev(SolverCall *call) {
    const ElementType *type = call->operands[SOLVER_W].type;
    matrix(call, SOLVER_A, VALUE(N), VALUE(N), UPDATES);
    vector(call, SOLVER_W, type->is_complex ? VALUE(N) : 2 * (int64_t)VALUE(N), WRITES);
    if (VALUE(JOBV) == 'V') matrix(call, SOLVER_V, VALUE(N), VALUE(N), WRITES);
    if (element_real_type(type) != element_real_type(call->type) || type->size < call->type->size)
        return FAIL_VALUE("W is %s, which does not go with A's %s", type->name, call->type->name);
    return VALUE(JOBU) == 'N' ? CUDA_SUCCESS
                              : FAIL_ARGUMENT(CUDA_ERROR_NOT_SUPPORTED, "cuSOLVER gives no left eigenvectors");
}

#define WORK " work lwork info"
#define X_WORK " work lwork hostWork info"
#define POTRF in_place, "?potrf uplo n A lda info"
#define POTRS potrs, "?potrs uplo n nrhs A lda B ldb info"
#define GETRF getrf, "?getrf m n A lda ipiv info", solver_compute_getrf
#define GETRS getrs, "?getrs trans n nrhs A lda ipiv B ldb info", solver_compute_getrs
#define GEQRF geqrf, "?geqrf m n A lda tau" WORK
#define SYEVD "?syevd|?heevd jobz uplo n A lda W work lwork rwork lrwork iwork liwork info"
#define SYGVD "?sygvd|?hegvd itype jobz uplo n A lda B ldb W work lwork rwork lrwork iwork liwork info"
#define GESVD gesvd, "?gesvd jobu jobvt m n A lda S U ldu VT ldvt work lwork rwork info"
#define GESDD "?gesdd jobz m n A lda S U ldu V ldv work lwork rwork iwork info", solver_compute_svd

// clang-format off
const SolverRoutine solver_routines[] = {
    {"?potrf", "uplo n A lda" WORK, POTRF},
    {"?potrfBatched", "uplo n Aarray lda info batchSize", POTRF},
    {"Xpotrf", "params uplo n type A lda type" X_WORK, POTRF},
    {"?potrs", "uplo n nrhs A lda B ldb info", POTRS},
    {"?potrsBatched", "uplo n nrhs Aarray lda Barray ldb info batchSize", POTRS},
    {"Xpotrs", "params uplo n nrhs type A lda type B ldb info", POTRS},
    {"?potri", "uplo n A lda" WORK, in_place, "?potri uplo n A lda info"},
    {"?lauum", "uplo n A lda" WORK, in_place, "?lauum uplo n A lda info"},
    {"Xtrtri", "uplo diag n type A lda" X_WORK, in_place, "?trtri uplo diag n A lda info"},

    {"?getrf", "m n A lda work ipiv info", GETRF},
    {"Xgetrf", "params m n type A lda ipiv type" X_WORK, GETRF, "params m n type A lda type size"},
    {"?getrs", "trans n nrhs A lda ipiv B ldb info", GETRS},
    {"Xgetrs", "params trans n nrhs type A lda ipiv type B ldb info", GETRS},
    {"?sytrf", "uplo n A lda ipiv" WORK, sytrf, "?sytrf uplo n A lda ipiv" WORK, .query = "n A lda size"},
    {"Xsytrs", "uplo n nrhs type A lda ipiv type B ldb" X_WORK, sytrs, "?sytrs uplo n nrhs A lda ipiv B ldb info"},

    {"?geqrf", "m n A lda tau" WORK, GEQRF, .query = "m n A lda size"},
    {"Xgeqrf", "params m n type A lda type tau type" X_WORK, GEQRF},
    {"?orgqr|?ungqr", "m n k A lda tau" WORK, orgqr, "?orgqr|?ungqr m n k A lda tau" WORK},
    {"?ormqr|?unmqr", "side trans m n k A lda tau C ldc" WORK, ormqr, "?ormqr|?unmqr side trans m n k A lda tau C ldc" WORK},

    {"?sytrd|?hetrd", "uplo n A lda d e tau" WORK, sytrd, "?sytrd|?hetrd uplo n A lda d e tau" WORK},
    {"?syevd|?heevd", "jobz uplo n A lda W" WORK, syevd, SYEVD},
    {"?syevj|?heevj", "jobz uplo n A lda W" WORK " syevjInfo", syevd, SYEVD},
    {"?syevjBatched|?heevjBatched", "jobz uplo n A lda W" WORK " syevjInfo batchSize", syevd, SYEVD},
    {"Xsyevd", "params jobz uplo n type A lda _ W type" X_WORK, syevd, SYEVD},
    {"XsyevBatched", "params jobz uplo n type A lda _ W type" X_WORK " batchSize", syevd, SYEVD},
    {"?syevdx|?heevdx", "jobz range uplo n A lda vl vu il iu meig W" WORK, syevdx, SYEVD, solver_compute_range},
    {"Xsyevdx", "params jobz range uplo n type A lda vl vu il iu meig _ W type" X_WORK, syevdx, SYEVD, solver_compute_range},
    {"?sygvd|?hegvd", "itype jobz uplo n A lda B ldb W" WORK, syevd, SYGVD},
    {"?sygvj|?hegvj", "itype jobz uplo n A lda B ldb W" WORK " syevjInfo", syevd, SYGVD},
    {"?sygvdx|?hegvdx", "itype jobz range uplo n A lda B ldb vl vu il iu meig W" WORK, syevdx, SYGVD, solver_compute_range},
    {"Xgeev", "params jobvl jobvr n type A lda dataTypeW W _ VL ldvl _ VR ldvr _" X_WORK, geev,
     "?geev jobvl jobvr n A lda W wi VL ldvl VR ldvr work lwork rwork info", solver_compute_geev},

    {"?gesvd", "jobu jobvt m n A lda S U ldu VT ldvt work lwork _ info", GESVD, .query = "m n size"},
    {"Xgesvd", "params jobu jobvt m n type A lda _ S type U ldu type VT ldvt type" X_WORK, GESVD},
    {"?gesvdj", "jobz econ m n A lda S U ldu V ldv" WORK " gesvdjInfo", whole_svd, GESDD},
    {"?gesvdjBatched", "jobz m n A lda S U ldu V ldv" WORK " gesvdjInfo batchSize", small_svd, GESDD},
    {"Xgesvdp", "params jobz econ m n type A lda _ S type U ldu type V ldv type" X_WORK " residuals", whole_svd, GESDD},
    {"?gesvdaStridedBatched", "jobz rank m n A lda strideA S strideS U ldu strideU V ldv strideV" WORK " residuals batchSize",
     truncated_svd, GESDD},
    {"Xgesvdr", "params jobu jobvt m n k _ _ type A lda _ S type U ldu type V ldv type" X_WORK, truncated_svd, GESDD},
    {0},
};
// clang-format on
