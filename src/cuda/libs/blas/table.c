// The routines of cuBLAS, and what each reads and writes.
#include "cuda/libs/blas/blas.h"

static LibraryOperand *matrix(BlasCall *call, Slot slot, int64_t rows, int64_t columns, unsigned usage) {
    LibraryOperand *operand = &call->operands[slot];
    operand->usage = usage;
    operand->rows = operand->argument.box.run = rows;
    operand->columns = columns;
    return operand;
}

// One that has these dimensions once the call's operation is applied.
static void transposed(BlasCall *call, Slot slot, BlasValue operation, int64_t rows, int64_t columns, unsigned usage) {
    bool is_plain = call->values[operation] == CUBLAS_OP_N;
    matrix(call, slot, is_plain ? rows : columns, is_plain ? columns : rows, usage);
}

static void vector(BlasCall *call, Slot slot, int64_t length, unsigned usage) {
    matrix(call, slot, 1, length, usage)->is_vector = true;
}

static void cut(LibraryOperand *operand, BoxEdge first, BoxEdge end) {
    operand->argument.box.is_cut = true;
    operand->argument.box.first = first;
    operand->argument.box.end = end;
}

static bool is_upper(const BlasCall *call) { return call->values[UPLO] == CUBLAS_FILL_MODE_UPPER; }
static bool is_unit(const BlasCall *call) { return call->values[DIAG] == CUBLAS_DIAG_UNIT; }
static int side_length(const BlasCall *call) { return call->values[call->values[SIDE] == CUBLAS_SIDE_LEFT ? M : N]; }

static void triangle(BlasCall *call, Slot slot, int64_t n, unsigned usage) {
    LibraryOperand *operand = matrix(call, slot, n, n, usage);
    if (is_upper(call))
        cut(operand, (BoxEdge){0, 0}, (BoxEdge){!is_unit(call), 1});
    else
        cut(operand, (BoxEdge){is_unit(call), 1}, (BoxEdge){n, 0});
}

// The square matrix of a level 2 routine, which is packed if it has no leading dimension, and banded if it has a k.
static void square(BlasCall *call, unsigned usage) {
    int64_t n = call->values[N], k = call->values[K];
    bool is_banded = false;
    for (unsigned i = 0; i < call->parameter_count; i++)
        is_banded |= call->parameters[i]->role == COUNT && call->parameters[i]->index == K;
    if (!call->operands[AT_A].step_name)
        matrix(call, AT_A, n * (n + 1) / 2, 1, is_unit(call) ? MOVES : usage); // its diagonal need not be written
    else if (!is_banded)
        triangle(call, AT_A, n, usage);
    else if (is_upper(call))
        cut(matrix(call, AT_A, k + 1, n, usage), (BoxEdge){k, -1}, (BoxEdge){k + !is_unit(call), 0});
    else
        cut(matrix(call, AT_A, k + 1, n, usage), (BoxEdge){is_unit(call), 0}, (BoxEdge){n, -1});
}

static void two_vectors(BlasCall *call, unsigned x_usage, unsigned y_usage) {
    vector(call, AT_X, call->values[N], x_usage);
    if (call->operands[AT_Y].name) vector(call, AT_Y, call->values[N], y_usage);
}

static void reduce(BlasCall *call) { two_vectors(call, READS, READS); }
static void change(BlasCall *call) { two_vectors(call, UPDATES, UPDATES); }
static void axpy(BlasCall *call) { two_vectors(call, TIMES_ALPHA, UPDATES); }
static void copy(BlasCall *call) { two_vectors(call, MOVES, WRITES); }
static void swap(BlasCall *call) { two_vectors(call, MOVES | CARRIED, MOVES | CARRIED); }

static void gemv(BlasCall *call) {
    bool is_plain = call->values[TRANS_A] == CUBLAS_OP_N;
    matrix(call, AT_A, call->values[M], call->values[N], TIMES_ALPHA);
    vector(call, AT_X, call->values[is_plain ? N : M], TIMES_ALPHA);
    vector(call, AT_Y, call->values[is_plain ? M : N], TIMES_BETA | WRITES);
}

static void gbmv(BlasCall *call) {
    int64_t below = call->values[KL], above = call->values[KU];
    gemv(call);
    cut(matrix(call, AT_A, below + above + 1, call->values[N], TIMES_ALPHA), (BoxEdge){above, -1},
        (BoxEdge){above + call->values[M], -1});
}

static void symv(BlasCall *call) {
    square(call, TIMES_ALPHA);
    two_vectors(call, TIMES_ALPHA, TIMES_BETA | WRITES);
}

static void trmv(BlasCall *call) {
    square(call, READS);
    change(call);
}

static void ger(BlasCall *call) {
    vector(call, AT_X, call->values[M], TIMES_ALPHA);
    vector(call, AT_Y, call->values[N], TIMES_ALPHA);
    matrix(call, AT_A, call->values[M], call->values[N], UPDATES);
}

static void syr(BlasCall *call) {
    two_vectors(call, TIMES_ALPHA, TIMES_ALPHA);
    square(call, UPDATES);
}

static void gemm(BlasCall *call) {
    transposed(call, AT_A, TRANS_A, call->values[M], call->values[K], TIMES_ALPHA);
    transposed(call, AT_B, TRANS_B, call->values[K], call->values[N], TIMES_ALPHA);
    matrix(call, AT_C, call->values[M], call->values[N], TIMES_BETA | WRITES);
}

static void syrk(BlasCall *call) {
    transposed(call, AT_A, TRANS_A, call->values[N], call->values[K], TIMES_ALPHA);
    if (call->operands[AT_B].name) transposed(call, AT_B, TRANS_A, call->values[N], call->values[K], TIMES_ALPHA);
    triangle(call, AT_C, call->values[N], TIMES_BETA | WRITES);
}

static void symm(BlasCall *call) {
    triangle(call, AT_A, side_length(call), TIMES_ALPHA);
    matrix(call, AT_B, call->values[M], call->values[N], TIMES_ALPHA);
    matrix(call, AT_C, call->values[M], call->values[N], call->operands[AT_BETA].name ? TIMES_BETA | WRITES : WRITES);
}

static void trsm(BlasCall *call) {
    triangle(call, AT_A, side_length(call), TIMES_ALPHA);
    matrix(call, AT_B, call->values[M], call->values[N], TIMES_ALPHA | WRITES);
}

static void geam(BlasCall *call) {
    transposed(call, AT_A, TRANS_A, call->values[M], call->values[N], TIMES_ALPHA);
    transposed(call, AT_B, TRANS_B, call->values[M], call->values[N], TIMES_BETA);
    matrix(call, AT_C, call->values[M], call->values[N], WRITES);
}

static void dgmm(BlasCall *call) {
    matrix(call, AT_A, call->values[M], call->values[N], READS);
    vector(call, AT_X, side_length(call), READS);
    matrix(call, AT_C, call->values[M], call->values[N], WRITES);
}

static void integers(BlasCall *call, Slot slot, int64_t count, unsigned usage) {
    LibraryOperand *operand = &call->operands[slot];
    if (!operand->name || (slot == AT_PIVOTS && !operand->address)) return; // with no pivots, rows stay in place
    matrix(call, slot, count, 1, usage)->stride = count;
    operand->type = element_type_of(CUDA_R_32I);
}

static void factors(BlasCall *call, unsigned usage) {
    matrix(call, AT_A, call->values[N], call->values[N], usage | READS);
    integers(call, AT_PIVOTS, call->values[N], usage);
    integers(call, AT_INFO, 1, WRITES);
}

static void getrf(BlasCall *call) { factors(call, WRITES); }

static void getrs(BlasCall *call) {
    factors(call, READS);
    matrix(call, AT_B, call->values[N], call->values[K], UPDATES);
}

static void getri(BlasCall *call) {
    factors(call, READS);
    matrix(call, AT_C, call->values[N], call->values[N], WRITES);
}

static void geqrf(BlasCall *call) {
    matrix(call, AT_A, call->values[M], call->values[N], UPDATES);
    matrix(call, AT_C, (int64_t)min_u64(call->values[M], call->values[N]), 1, WRITES);
}

#define XY "x incx y incy"
#define GEMV "trans m n alpha A lda x incx beta y incy"
#define GEMV_BATCHED "trans m n alpha Aarray lda xarray incx beta yarray incy batchCount"
#define GEMV_STRIDED "trans m n alpha A lda strideA x incx stridex beta y incy stridey batchCount"
#define GEMM "transa transb m n k alpha A lda B ldb beta C ldc"
#define GEMM_BATCHED "transa transb m n k alpha Aarray lda Barray ldb beta Carray ldc batchCount"
#define GEMM_STRIDED "transa transb m n k alpha A lda strideA B ldb strideB beta C ldc strideC batchCount"
#define GEMM_EX "transa transb m n k alpha A Atype lda B Btype ldb beta C Ctype ldc"
#define TRIANGULAR "uplo trans diag n"
#define SYMM "side uplo m n alpha A lda B ldb beta C ldc"
#define TRSM "side uplo trans diag m n alpha"

#define VECTOR_TYPES "SSS DDD CCC ZZZ HHS TTS"
#define GEMM_TYPES VECTOR_TYPES " HHH HSS TSS BSS BII"

// clang-format off
#define MIXED_GEMV(prefix, letters) \
    {prefix "gemvBatched", GEMV_BATCHED, gemv, 0, "?gemv", .types = letters}, \
    {prefix "gemvStridedBatched", GEMV_STRIDED, gemv, 0, "?gemv", .types = letters}

const Routine blas_routines[] = {
    {"I#amax", "n x incx result", reduce, LEVEL_1 | FORWARD_ONLY | INDEX_RESULT},
    {"I#amin", "n x incx result", reduce, LEVEL_1 | FORWARD_ONLY | INDEX_RESULT},
    {"?asum|%#asum", "n x incx ~result", reduce, LEVEL_1 | FORWARD_ONLY, "", blas_compute_asum},
    {"?nrm2|%#nrm2", "n x incx ~result", reduce, LEVEL_1 | FORWARD_ONLY},
    {"?dot|?dotu", "n " XY " result", reduce, LEVEL_1},
    {"|?dotc", "n " XY " result", reduce, LEVEL_1},
    {"?axpy", "n alpha " XY, axpy, LEVEL_1, .compute = blas_compute_axpy},
    {"?copy", "n " XY, copy, LEVEL_1},
    {"?swap", "n " XY, swap, LEVEL_1},
    {"?scal", "n alpha x incx", change, LEVEL_1 | FORWARD_ONLY, .compute = blas_compute_scal},
    {"|?$scal", "n ~alpha x incx", change, LEVEL_1 | FORWARD_ONLY, .compute = blas_compute_scal},
    {"?rot", "n " XY " ~c s", change, LEVEL_1},
    {"|?$rot", "n " XY " ~c ~s", change, LEVEL_1},
    {"Nrm2Ex", "n x xType incx ~result resultType executionType", reduce, LEVEL_1 | FORWARD_ONLY, "?nrm2|%#nrm2",
     .types = VECTOR_TYPES " CSS ZDD CSC ZDZ"},
    {"DotEx", "n x xType incx y yType incy result resultType executionType", reduce, LEVEL_1, "?dot|?dotu",
     .types = VECTOR_TYPES},
    {"DotcEx", "n x xType incx y yType incy result resultType executionType", reduce, LEVEL_1, "?dot|?dotc",
     .types = VECTOR_TYPES},
    {"AxpyEx", "n alpha alphaType x xType incx y yType incy executionType", axpy, LEVEL_1, "?axpy", blas_compute_axpy,
     .types = VECTOR_TYPES},
    {"ScalEx", "n alpha alphaType x xType incx executionType", change, LEVEL_1 | FORWARD_ONLY, "?scal", blas_compute_scal,
     .types = VECTOR_TYPES},

    {"?gemv", GEMV, gemv, ANY_INCREMENT | NO_ROWS_NO_STEP, .compute = blas_compute_gemv},
    {"?gemvBatched", GEMV_BATCHED, gemv, 0, "?gemv"},
    {"?gemvStridedBatched", GEMV_STRIDED, gemv, 0, "?gemv"},
    MIXED_GEMV("HSH", "HHS"), MIXED_GEMV("HSS", "HSS"), MIXED_GEMV("TST", "TTS"), MIXED_GEMV("TSS", "TSS"),
    {"?gbmv", "trans m n kl ku alpha A lda x incx beta y incy", gbmv},
    {"?symv", "uplo n alpha A lda x incx beta y incy", symv},
    {"|?hemv", "uplo n alpha A lda x incx beta y incy", symv},
    {"?sbmv|?hbmv", "uplo n k alpha A lda x incx beta y incy", symv},
    {"?spmv|?hpmv", "uplo n alpha AP x incx beta y incy", symv},
    {"?trmv", TRIANGULAR " A lda x incx", trmv},
    {"?trsv", TRIANGULAR " A lda x incx", trmv},
    {"?tbmv", TRIANGULAR " k A lda x incx", trmv},
    {"?tbsv", TRIANGULAR " k A lda x incx", trmv},
    {"?tpmv", TRIANGULAR " AP x incx", trmv},
    {"?tpsv", TRIANGULAR " AP x incx", trmv},
    {"?ger|?geru", "m n alpha " XY " A lda", ger},
    {"|?gerc", "m n alpha " XY " A lda", ger},
    {"?syr", "uplo n alpha x incx A lda", syr},
    {"|?her", "uplo n ~alpha x incx A lda", syr},
    {"?spr|?hpr", "uplo n ~alpha x incx AP", syr},
    {"?syr2|?her2", "uplo n alpha " XY " A lda", syr},
    {"?spr2|?hpr2", "uplo n alpha " XY " AP", syr},

    {"?gemm", GEMM, gemm},
    {"|?gemm3m", GEMM, gemm, 0, "?gemm"},
    {"?gemmBatched", GEMM_BATCHED, gemm, 0, "?gemm"},
    {"?gemmStridedBatched", GEMM_STRIDED, gemm, 0, "?gemm"},
    {"Hgemm", GEMM, gemm, 0, "?gemm", .types = "HHH"},
    {"HgemmBatched", GEMM_BATCHED, gemm, 0, "?gemm", .types = "HHH"},
    {"HgemmStridedBatched", GEMM_STRIDED, gemm, 0, "?gemm", .types = "HHH"},
    {"SgemmEx", GEMM_EX, gemm, 0, "?gemm", .types = "SSS HHS TTS HSS TSS BSS"},
    {"CgemmEx", GEMM_EX, gemm, 0, "?gemm", .types = "CCC"},
    {"GemmEx", GEMM_EX " computeType algo", gemm, 0, "?gemm", .types = GEMM_TYPES},
    {"GemmBatchedEx", "transa transb m n k alpha Aarray Atype lda Barray Btype ldb beta Carray Ctype ldc batchCount "
     "computeType algo", gemm, 0, "?gemm", .types = GEMM_TYPES},
    {"GemmStridedBatchedEx", "transa transb m n k alpha A Atype lda strideA B Btype ldb strideB beta C Ctype ldc "
     "strideC batchCount computeType algo", gemm, 0, "?gemm", .types = GEMM_TYPES},
    {"?symm", SYMM, symm},
    {"|?hemm", SYMM, symm},
    {"?syrk", "uplo trans n k alpha A lda beta C ldc", syrk, NO_CONJUGATE},
    {"|?herk", "uplo trans n k ~alpha A lda ~beta C ldc", syrk, NO_TRANSPOSE},
    {"?syr2k", "uplo trans n k alpha A lda B ldb beta C ldc", syrk, NO_CONJUGATE},
    {"|?her2k", "uplo trans n k alpha A lda B ldb ~beta C ldc", syrk, NO_TRANSPOSE},
    {"?trsm", TRSM " A lda B ldb", trsm},
    {"?trsmBatched", TRSM " Aarray lda Barray ldb batchCount", trsm, 0, "?trsm"},
    {"?trmm", TRSM " A lda B ldb C ldc", symm, .compute = blas_compute_trmm},

    {"?geam", "transa transb m n alpha A lda beta B ldb C ldc", geam, MAY_BE_IN_PLACE, "", blas_compute_geam},
    {"?dgmm", "side m n A lda x incx C ldc", dgmm, ANY_INCREMENT, "", blas_compute_dgmm},
    {"?geqrfBatched", "m n Aarray lda TauArray info batchCount", geqrf, STATUS_RESULT, "?geqr2", blas_compute_geqrf},
    {"?getrfBatched", "n Aarray lda PivotArray infoArray batchCount", getrf, 0, "?getrf", blas_compute_getrf},
    {"?getrsBatched", "trans n nrhs Aarray lda PivotArray Barray ldb info batchCount", getrs, STATUS_RESULT, "?getrs",
     blas_compute_getrs},
    {"?getriBatched", "n Aarray lda PivotArray Carray ldc infoArray batchCount", getri, 0, "?getrs",
     blas_compute_getri},
    {"?matinvBatched", "n Aarray lda Carray ldc infoArray batchCount", getri, 0, "?getrs", blas_compute_matinv,
     .second_blas = "?getrf"},
    {0},
};
// clang-format on
