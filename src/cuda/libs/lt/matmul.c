// cublasLtMatmul: checks that a product's descriptors go together, and describes what it reads and writes.
#include "cuda/libs/lt/lt.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

static const char *const part_names[] = {"A", "B", "C", "D"}, *const layout_names[] = {"Adesc", "Bdesc", "Cdesc",
                                                                                       "Ddesc"};

#define REFUSE(code, ...) call_fail(code, KIND_INVALID_ARGUMENT, severity, __VA_ARGS__)

static bool is_fp8(const ElementType *type) { return type->id == CUDA_R_8F_E4M3 || type->id == CUDA_R_8F_E5M2; }

// Words of six letters: the types of the arithmetic, of alpha and beta, and of A, B, C and D.
#define FP8(inputs) "SS" inputs "TT SS" inputs "TE SS" inputs "HH SS" inputs "HE SS" inputs "SS "
static const char type_words[] =
    "HHHHHH IIBBII ISBBBB SSTTTT SSHHHH SSBBSS SSTTSS SSHHSS SSSSSS SCCCCC DDDDDD DZZZZZ " //
    FP8("EE") FP8("EF") FP8("FE") "SSEFTF SSEFHF SSFETF SSFEHF";

static CUresult check_types(LtProduct *product, Severity severity) {
    const ElementType *arithmetic = blas_arithmetic_named(product->matmul.compute_type);
    product->scale_type = element_type_of(product->matmul.scale_type);
    if (!arithmetic || !product->scale_type)
        return FAIL_UNSUPPORTED(CUDA_ERROR_NOT_SUPPORTED,
                                "the virtual device does not have compute type %d with scale type %d" ON_A_REAL_GPU,
                                product->matmul.compute_type, product->matmul.scale_type);
    const LtMatrix *parts = product->parts;
    char word[PART_COUNT + 3] = {arithmetic->letter, product->scale_type->letter};
    for (LtPart part = 0; part < PART_COUNT; part++) word[2 + part] = parts[part].type->letter;
    if (strstr(type_words, word)) return CUDA_SUCCESS;
    return REFUSE(
        CUDA_ERROR_NOT_SUPPORTED,
        "these types do not go together\nA is %s, B is %s, C is %s and D is %s; the arithmetic is %s, and the "
        "scale type %s",
        parts[PART_A].type->name, parts[PART_B].type->name, parts[PART_C].type->name, parts[PART_D].type->name,
        arithmetic->name, product->scale_type->name);
}

static void dimensions_after(const LtMatrix *matrix, int operation, int *rows, int *columns) {
    *(operation ? columns : rows) = (int)matrix->layout.rows;
    *(operation ? rows : columns) = (int)matrix->layout.columns;
}

static CUresult check_dimensions(LtProduct *product) {
    const LtMatmul *matmul = &product->matmul;
    if ((unsigned)matmul->trans_a > CUBLAS_OP_C || (unsigned)matmul->trans_b > CUBLAS_OP_C)
        return FAIL_VALUE("TRANSA is %d and TRANSB is %d; each must be a cublasOperation_t", matmul->trans_a,
                          matmul->trans_b);
    int inner;
    dimensions_after(&product->parts[PART_A], matmul->trans_a, &product->m, &product->k);
    dimensions_after(&product->parts[PART_B], matmul->trans_b, &inner, &product->n);
    const char *hint = "a layout gives the rows and columns of the matrix as it is stored, before any transposition";
    if (inner != product->k)
        return FAIL_VALUE("op(A) is %d by %d, and op(B) is %d by %d, so they cannot be multiplied\nhint: %s",
                          product->m, product->k, inner, product->n, hint);
    for (LtPart part = 0; part < PART_COUNT; part++) {
        const LtLayout *layout = &product->parts[part].layout;
        if (part >= PART_C && (layout->rows != (uint64_t)product->m || layout->columns != (uint64_t)product->n))
            return FAIL_VALUE("the product is %d by %d, but %s is %" PRIu64 " by %" PRIu64 "\nhint: %s", product->m,
                              product->n, part_names[part], layout->rows, layout->columns, hint);
        if (layout->batch != product->parts[PART_D].layout.batch)
            return FAIL_VALUE("the batch count of %s is %d, and that of D is %d\nhint: give all four the same count; a "
                              "stride of 0 uses one matrix for every member",
                              part_names[part], layout->batch, product->parts[PART_D].layout.batch);
    }
    return CUDA_SUCCESS;
}

static CUresult check_fp8(const LtProduct *product, Severity severity) {
    const LtMatrix *a = &product->parts[PART_A], *b = &product->parts[PART_B];
    const Profile *profile = device_profile();
    if (!is_fp8(a->type)) return CUDA_SUCCESS;
    if (!profile_has(profile, FEATURE_FP8))
        return REFUSE(CUDA_ERROR_NOT_SUPPORTED, "%s has no %s", profile->name, feature_name(FEATURE_FP8));
    const int32_t *modes = product->matmul.scale_modes;
    if (profile->architecture < 100 && (modes[SCALE_A] == CUBLASLT_MATMUL_MATRIX_SCALE_VEC32_UE8M0 ||
                                        modes[SCALE_B] == CUBLASLT_MATMUL_MATRIX_SCALE_VEC32_UE8M0))
        return REFUSE(CUDA_ERROR_NOT_SUPPORTED,
                      "%s has no scales for blocks of 32 elements\nhint: they came with sm_100", profile->name);
    bool is_tn = (product->matmul.trans_a != CUBLAS_OP_N) != (a->layout.order == CUBLASLT_ORDER_ROW) &&
                 (product->matmul.trans_b != CUBLAS_OP_N) == (b->layout.order == CUBLASLT_ORDER_ROW);
    if (!is_tn && profile->architecture < 100)
        return REFUSE(
            CUDA_ERROR_NOT_SUPPORTED,
            "on %s a product of 8-bit floats needs A transposed and B not\nhint: store both so that the inner "
            "dimension's elements follow one another",
            profile->name);
    for (LtPart part = 0; part < PART_COUNT; part++)
        if (product->parts[part].layout.step * product->parts[part].type->size % 16)
            return REFUSE(
                CUDA_ERROR_NOT_SUPPORTED,
                "a product of 8-bit floats needs leading dimensions of a multiple of 16 bytes, and that of %s "
                "is %" PRId64 " elements\nhint: pad the matrix",
                part_names[part], product->parts[part].layout.step);
    return CUDA_SUCCESS;
}

static bool is_epilogue(int epilogue) {
    static const int alone[] = {CUBLASLT_EPILOGUE_DEFAULT, EPILOGUE_BIAS, EPILOGUE_BGRADA, EPILOGUE_BGRADB};
    for (size_t i = 0; i < COUNT_OF(alone); i++)
        if (epilogue == alone[i]) return true;
    int forward = epilogue & ~(EPILOGUE_BIAS | EPILOGUE_AUX), backward = (epilogue & ~EPILOGUE_BGRAD) ^ EPILOGUE_AUX;
    return forward == EPILOGUE_RELU || forward == EPILOGUE_GELU || backward == EPILOGUE_DRELU ||
           backward == EPILOGUE_DGELU;
}

static bool has_bit_mask(int epilogue) {
    return epilogue & EPILOGUE_AUX && epilogue & (EPILOGUE_RELU | EPILOGUE_DRELU);
}

static CUresult check_epilogue(LtProduct *product, Severity severity) {
    const LtMatmul *matmul = &product->matmul;
    const ElementType *a = product->parts[PART_A].type, *c = product->parts[PART_C].type,
                      *d = product->parts[PART_D].type;
    if (!is_epilogue(matmul->epilogue))
        return FAIL_VALUE("the epilogue is %d, which is none of its values", matmul->epilogue);
    const ElementType *usual = d->id == CUDA_R_8I                 ? product->scale_type
                               : is_fp8(a) && d->id == CUDA_R_32F ? element_type_of(CUDA_R_16BF)
                                                                  : c;
    product->bias_type = matmul->bias_type < 0 ? usual : element_type_of(matmul->bias_type);
    product->aux_type = matmul->aux_type < 0 ? c : element_type_of(matmul->aux_type);
    if (!product->bias_type || !product->aux_type)
        return FAIL_VALUE("the type of the bias or of the auxiliary matrix is unknown");
    if (matmul->epilogue == CUBLASLT_EPILOGUE_DEFAULT) return CUDA_SUCCESS;
    if (d->is_complex) return REFUSE(CUDA_ERROR_NOT_SUPPORTED, "a complex product takes no epilogue");
    if (product->parts[PART_D].layout.order == CUBLASLT_ORDER_ROW && matmul->epilogue != EPILOGUE_RELU &&
        matmul->epilogue != EPILOGUE_GELU)
        return REFUSE(CUDA_ERROR_NOT_SUPPORTED,
                      "this epilogue needs D to be stored by columns\nhint: swap A and B, and "
                      "describe all the matrices as their transposes");
    int unit = has_bit_mask(matmul->epilogue) ? 128 : 1;
    if (!(matmul->epilogue & EPILOGUE_AUX) || (matmul->aux_step >= product->m && matmul->aux_step % unit == 0))
        return CUDA_SUCCESS;
    return REFUSE(CUDA_ERROR_NOT_SUPPORTED,
                  "CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD is %" PRId64 ", but must be at least %d%s", matmul->aux_step,
                  product->m, unit > 1 ? " and a multiple of 128, since it counts the bits of a mask" : "");
}

static CUresult check_what_we_have(const LtMatmul *matmul) {
    const char *lacking = matmul->trans_c                              ? "a transposed C"
                          : matmul->fill_mode != CUBLAS_FILL_MODE_FULL ? "a fill mode"
                                                                       : NULL;
    for (LtScale scale = 0; scale < SCALE_COUNT; scale++) {
        unsigned mode = matmul->scale_modes[scale];
        if (mode && (scale > SCALE_B || mode == CUBLASLT_MATMUL_MATRIX_SCALE_VEC16_UE4M3 ||
                     mode > CUBLASLT_MATMUL_MATRIX_SCALE_BLK128x128_32F))
            lacking = "that mode of block scaling";
    }
    if (lacking)
        return FAIL_UNSUPPORTED(CUDA_ERROR_NOT_SUPPORTED, "the virtual device does not have %s" ON_A_REAL_GPU, lacking);
    if ((unsigned)matmul->pointer_mode <= CUBLASLT_POINTER_MODE_ALPHA_DEVICE_VECTOR_BETA_HOST) return CUDA_SUCCESS;
    return FAIL_VALUE("the pointer mode is %d, which is none of its values", matmul->pointer_mode);
}

CUresult lt_read_product(cublasLtMatmulDesc_t matmul, const cublasLtMatrixLayout_t layouts[PART_COUNT],
                         Severity severity, LtProduct *product) {
    CUresult result = lt_read(LT_MATMUL, matmul, "computeDesc", &product->matmul);
    for (LtPart part = 0; !result && part < PART_COUNT; part++)
        result = lt_read_matrix(layouts[part], layout_names[part], &product->parts[part]);
    if (result) return result;
    return check_dimensions(product) ?: check_types(product, severity) ?: check_fp8(product, severity)
           ?: check_epilogue(product, severity) ?: check_what_we_have(&product->matmul);
}

static void in_batch(const LtCall *call, LibraryOperand *operand, int64_t stride, const char *hint) {
    operand->batch = call->product.parts[PART_D].layout.batch;
    operand->stride = stride;
    operand->hint = hint;
}

static CUresult describe_factor(LtCall *call, unsigned slot, const void *address) {
    const LtProduct *product = &call->product;
    int mode = product->matmul.pointer_mode;
    LibraryOperand *operand = &call->operands[slot];
    const char *name = slot == LT_ALPHA ? "alpha" : "beta";
    if (mode == CUBLASLT_POINTER_MODE_DEVICE_VECTOR ||
        (slot == LT_ALPHA && mode > CUBLASLT_POINTER_MODE_DEVICE_VECTOR)) {
        library_vector(operand, name, address, product->scale_type, product->m, READS)->value = 1;
        in_batch(call, operand, slot == LT_ALPHA ? product->matmul.alpha_stride : 0,
                 "in this pointer mode it has an entry for each row of D");
        return CUDA_SUCCESS;
    }
    if (mode == CUBLASLT_POINTER_MODE_ALPHA_DEVICE_VECTOR_BETA_ZERO) return CUDA_SUCCESS;
    return library_scalar(&call->base, operand, name, address, product->scale_type,
                          mode != CUBLASLT_POINTER_MODE_DEVICE, READS);
}

static CUresult describe_epilogue(LtCall *call) {
    const LtProduct *product = &call->product;
    const LtMatmul *matmul = &product->matmul;
    int epilogue = matmul->epilogue;
    if (epilogue & (EPILOGUE_BIAS | EPILOGUE_BGRAD | EPILOGUE_BGRADA | EPILOGUE_BGRADB)) {
        if (!matmul->bias) return FAIL_VALUE("the epilogue needs CUBLASLT_MATMUL_DESC_BIAS_POINTER, which is not set");
        bool by_columns = epilogue & EPILOGUE_BGRADB;
        in_batch(call,
                 library_vector(&call->operands[LT_BIAS], "bias", matmul->bias, product->bias_type,
                                by_columns ? product->n : product->m, epilogue & EPILOGUE_BIAS ? READS : WRITES),
                 matmul->bias_stride,
                 by_columns ? "this gradient has one entry for each column of D"
                            : "the bias has one entry for each row of D");
    }
    if (matmul->bias && !call->operands[LT_BIAS].usage)
        return FAIL_VALUE("CUBLASLT_MATMUL_DESC_BIAS_POINTER is set, but the epilogue has no bias\nhint: choose an "
                          "epilogue such as CUBLASLT_EPILOGUE_BIAS, or set the pointer to null");
    if (!(epilogue & EPILOGUE_AUX)) return CUDA_SUCCESS;
    if (!matmul->aux)
        return FAIL_VALUE("the epilogue needs CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, which is not set");
    int per_element = has_bit_mask(epilogue) ? 8 : 1;
    in_batch(call,
             library_matrix(&call->operands[LT_AUX], "aux", matmul->aux,
                            per_element > 1 ? element_type_of(CUDA_R_8U) : product->aux_type,
                            (product->m + per_element - 1) / per_element, product->n, per_element > 1 ? NULL : "ld",
                            matmul->aux_step / per_element,
                            epilogue & (EPILOGUE_DRELU | EPILOGUE_DGELU) ? READS : WRITES),
             matmul->aux_stride / per_element, "the auxiliary matrix has the rows and columns of D");
    return CUDA_SUCCESS;
}

static CUresult describe_device_float(LtCall *call, unsigned slot, const char *name, const void *address,
                                      unsigned usage) {
    LibraryOperand *operand = &call->operands[slot];
    CUresult result =
        address ? library_scalar(&call->base, operand, name, address, element_type_of(CUDA_R_32F), false, usage)
                : CUDA_SUCCESS;
    operand->hint = "it is one float in device memory";
    operand->value = 1;
    return result;
}

static CUresult describe_scales(LtCall *call) {
    enum { SCALE_ALIGNMENT = 16 };
    static const char *const names[] = {"A's scale", "B's scale", "C's scale", "D's scale", "aux's scale"};
    const LtProduct *product = &call->product;
    const LtMatmul *matmul = &product->matmul;
    CUresult result = describe_device_float(call, LT_AMAX, "amax", matmul->amax, WRITES)
                          ?: describe_device_float(call, LT_AUX_AMAX, "aux's amax",
                                                   matmul->epilogue & EPILOGUE_AUX ? matmul->aux_amax : NULL, WRITES);
    const ElementType *scaled[] = {
        [SCALE_C] = product->parts[PART_C].type, product->parts[PART_D].type, product->aux_type};
    for (LtScale scale = 0; !result && scale < COUNT_OF(names); scale++) {
        int mode = matmul->scale_modes[scale];
        const void *address = scale <= SCALE_B || is_fp8(scaled[scale]) ? matmul->scales[scale] : NULL;
        if (address && !is_fp8(product->parts[PART_A].type))
            return FAIL_VALUE("%s is set, but only products of 8-bit floats take scales\nhint: multiply alpha by it",
                              names[scale]);
        if ((uintptr_t)address % SCALE_ALIGNMENT)
            return FAIL_ARGUMENT(CUDA_ERROR_NOT_SUPPORTED,
                                 "%s is not aligned to %d bytes\nhint: give each scale a buffer of its own",
                                 names[scale], SCALE_ALIGNMENT);
        if (!mode) {
            result = describe_device_float(call, LT_SCALES + scale, names[scale], address, READS);
            continue;
        }
        // Block scales are padded, and what pads them need not be written.
        int64_t count = lt_scale_count(mode, scale == SCALE_A ? product->m : product->n, product->k);
        LibraryOperand *operand = library_vector(
            &call->operands[LT_SCALES + scale], names[scale], address,
            element_type_of(mode == CUBLASLT_MATMUL_MATRIX_SCALE_VEC32_UE8M0 ? CUDA_R_8F_UE8M0 : CUDA_R_32F), count,
            mode == CUBLASLT_MATMUL_MATRIX_SCALE_OUTER_VEC_32F || mode == CUBLASLT_MATMUL_MATRIX_SCALE_VEC128_32F
                ? READS
                : MOVES);
        in_batch(call, operand, count, "the scale mode decides how many scales there are");
        operand->value = 1;
    }
    return result;
}

static CUresult check_apart(const LtCall *call) {
    const LibraryOperand *c = &call->operands[PART_C], *d = &call->operands[PART_D];
    const LibraryOperand *beta = &call->operands[LT_BETA];
    bool reads_c = beta->usage && (!beta->is_on_host || beta->value != 0);
    if (!reads_c || c->address != d->address || (c->step == d->step && c->type == d->type && c->by_rows == d->by_rows))
        return CUDA_SUCCESS;
    return FAIL_VALUE(
        "'C' and 'D' are one buffer, but their layouts differ\nhint: use one layout for both, or two buffers");
}

// Kernels for tensor cores load as widely as the layouts, and what the heuristic was told, allow. Programs often tell
// it C's alignment for D, so the lesser counts for both.
static void check_alignment(const LtCall *call, const LtAlgorithm *algorithm) {
    const uint8_t *promised = algorithm->alignments;
    for (LtPart part = 0; call->operands[PART_A].type->size < sizeof(float) && part < PART_COUNT; part++) {
        const LibraryOperand *matrix = &call->operands[part];
        uint64_t alignment = part < PART_C ? promised[part] : min_u64(promised[PART_C], promised[PART_D]);
        uint64_t layout = (matrix->rows | matrix->step | matrix->stride) * matrix->type->size;
        if (!alignment || matrix->is_array || layout % alignment || !(matrix->address % alignment)) continue;
        call_report(KIND_MISALIGNED_ACCESS, SEVERITY_WARNING,
                    "is given '%s', which is not aligned to %" PRIu64 " bytes, as its algorithm was chosen for\n"
                    "hint: tell the heuristic the alignment, with CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_%s_BYTES",
                    matrix->name, alignment, matrix->name);
        return;
    }
}

static CUresult find_gemm(LtCall *call) {
    char input = call->product.parts[PART_A].type->letter;
    // Sums of small integers are exact in a double.
    call->arithmetic = element_type_lettered(input == 'B' ? 'D' : strchr("DCZ", input) ? input : 'S');
    char name[] = "?gemm_";
    name[0] = (char)tolower(call->arithmetic->letter);
    return (call->gemm = provider_function(&openblas, name)) ? CUDA_SUCCESS : CUDA_ERROR_NOT_SUPPORTED;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t computeDesc, const void *alpha,
                              const void *A, cublasLtMatrixLayout_t Adesc, const void *B, cublasLtMatrixLayout_t Bdesc,
                              const void *beta, const void *C, cublasLtMatrixLayout_t Cdesc, void *D,
                              cublasLtMatrixLayout_t Ddesc, const cublasLtMatmulAlgo_t *algo, void *workspace,
                              size_t workspace_size, cudaStream_t stream) {
    static const CallMethods methods = {lt_compute_product, LT_POINTER_MODE,
                                        .pointer_mode_setter = "cublasLtMatmulDescSetAttribute"};
    LtCall *call = LIBRARY_CALL(LtCall, &methods);
    if (!call) return lt_status(CUDA_ERROR_OUT_OF_MEMORY);
    call->operands[PART_D] = (LibraryOperand){.address = (uintptr_t)D, .usage = WRITES}; // in case it fails
    LtProduct *product = &call->product;
    CUresult result = lt_check_handle(handle)
                          ?: lt_read_product(computeDesc, (cublasLtMatrixLayout_t[]){Adesc, Bdesc, Cdesc, Ddesc},
                                             SEVERITY_ERROR, product);
    LtAlgorithm algorithm = {0};
    if (!result && algo) result = lt_read(LT_ALGORITHM, algo, "algo", &algorithm);
    if (result) return lt_status(library_submit(&call->base, result, stream));

    const void *addresses[] = {A, B, C, D};
    static const unsigned usages[] = {TIMES_ALPHA, TIMES_ALPHA, TIMES_BETA, WRITES};
    bool sums_inputs = product->matmul.epilogue & (EPILOGUE_BGRADA | EPILOGUE_BGRADB);
    for (LtPart part = 0; part < PART_COUNT; part++)
        lt_describe_matrix(&call->operands[part], part_names[part], addresses[part], &product->parts[part],
                           sums_inputs && part < PART_C ? READS : usages[part]);
    // Ours needs no workspace, but NVIDIA's may write all of it.
    if (workspace) library_workspace(&call->operands[LT_WORKSPACE], "workspace", workspace, workspace_size);
    call->base.alpha = &call->operands[LT_ALPHA];
    call->base.beta = &call->operands[LT_BETA];
    call->base.needs_room = true;
    call->base.is_empty = !product->m || !product->n;
    result = describe_factor(call, LT_ALPHA, alpha) ?: describe_factor(call, LT_BETA, beta) ?: describe_epilogue(call)
             ?: describe_scales(call) ?: check_apart(call) ?: find_gemm(call);
    if (!result) check_alignment(call, &algorithm);
    return lt_status(library_submit(&call->base, result, stream));
}
