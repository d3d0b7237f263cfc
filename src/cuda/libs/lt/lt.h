// cuBLASLt. A descriptor is plain data, since a program may keep one in its own memory. matmul.c checks a product's
// descriptors and describes its operands; product.c computes it.
#pragma once

#include "cuda/libs/blas/blas.h"

#include <cublasLt.h>

// Each of these starts with a mark of its kind, and fits in the header's opaque type.

typedef struct LtLayout {
    uint32_t mark, type, order, batch_mode;
    uint64_t rows, columns;
    int64_t step, stride, plane_offset;
    int32_t batch;
} LtLayout;

typedef enum LtScale { SCALE_A, SCALE_B, SCALE_C, SCALE_D, SCALE_AUX, SCALE_D_OUT, SCALE_COUNT } LtScale;

typedef struct LtMatmul {
    uint32_t mark;
    int32_t compute_type, scale_type, pointer_mode, trans_a, trans_b, trans_c, fill_mode, epilogue, sm_count;
    int32_t bias_type, aux_type, scale_modes[SCALE_COUNT];
    int8_t fast_sums;
    const void *bias, *aux, *scales[SCALE_COUNT], *amax, *aux_amax, *emulation;
    int64_t bias_stride, aux_step, aux_stride, alpha_stride;
} LtMatmul;

typedef struct LtTransform {
    uint32_t mark;
    int32_t scale_type, pointer_mode, trans_a, trans_b;
} LtTransform;

typedef struct LtPreference {
    uint32_t mark, search_mode, reductions, alignments[4];
    float waves;
    uint64_t workspace, implementations;
} LtPreference;

typedef struct LtAlgorithm {
    uint32_t mark, id, tile, splits, reduction, swizzle, option, stages;
    uint16_t inner_shape, cluster_shape;
    uint8_t alignments[4]; // of A, B, C and D, as the heuristic was promised, up to 16 bytes; or zeros
} LtAlgorithm;

typedef enum LtKind { LT_LAYOUT, LT_MATMUL, LT_TRANSFORM, LT_PREFERENCE, LT_ALGORITHM, LT_KIND_COUNT } LtKind;

static inline uint32_t lt_mark(LtKind kind) { return 0x774c7400 + kind; }
static inline cublasStatus_t lt_status(CUresult result) { return library_status(&cublasLt_library, result); }

// Copies the descriptor that a handle names, or that lies in the program's memory.
MUST_CHECK CUresult lt_read(LtKind kind, const void *given, const char *name, void *copy);
MUST_CHECK CUresult lt_check_handle(cublasLtHandle_t handle); // a cuBLAS handle is one too

// A matrix in any of the orders.
typedef struct LtMatrix {
    LtLayout layout;
    const ElementType *type;
} LtMatrix;

MUST_CHECK CUresult lt_read_matrix(cublasLtMatrixLayout_t given, const char *name, LtMatrix *matrix);
void lt_describe_matrix(LibraryOperand *operand, const char *name, const void *address, const LtMatrix *matrix,
                        unsigned usage);
// Each converts between a matrix and a packed one by columns, of another type.
void lt_load(const LtMatrix *matrix, const void *data, const ElementType *type, void *packed);
void lt_store(const LtMatrix *matrix, void *data, const ElementType *type, const void *packed);

// The descriptors of one product, which is D = epilogue(alpha op(A) op(B) + beta C).
typedef enum LtPart { PART_A, PART_B, PART_C, PART_D, PART_COUNT } LtPart;
typedef struct LtProduct {
    LtMatmul matmul;
    LtMatrix parts[PART_COUNT];
    const ElementType *scale_type, *bias_type, *aux_type;
    int m, n, k;
} LtProduct;

// Programs ask for algorithms to learn whether a product is supported, so `severity` is that of a refusal.
MUST_CHECK CUresult lt_read_product(cublasLtMatmulDesc_t matmul, const cublasLtMatrixLayout_t layouts[PART_COUNT],
                                    Severity severity, LtProduct *product);

// The bits of a cublasLtEpilogue_t.
enum {
    EPILOGUE_RELU = CUBLASLT_EPILOGUE_RELU,
    EPILOGUE_BIAS = CUBLASLT_EPILOGUE_BIAS,
    EPILOGUE_GELU = CUBLASLT_EPILOGUE_GELU,
    EPILOGUE_AUX = CUBLASLT_EPILOGUE_RELU_AUX ^ EPILOGUE_RELU,
    EPILOGUE_DRELU = CUBLASLT_EPILOGUE_DRELU ^ EPILOGUE_AUX,
    EPILOGUE_DGELU = CUBLASLT_EPILOGUE_DGELU ^ EPILOGUE_AUX,
    EPILOGUE_BGRAD = CUBLASLT_EPILOGUE_DRELU_BGRAD ^ CUBLASLT_EPILOGUE_DRELU,
    EPILOGUE_BGRADA = CUBLASLT_EPILOGUE_BGRADA,
    EPILOGUE_BGRADB = CUBLASLT_EPILOGUE_BGRADB,
};

// The operands of a product: its parts, these, and then its scales.
enum { LT_ALPHA = PART_COUNT, LT_BETA, LT_BIAS, LT_AUX, LT_AMAX, LT_AUX_AMAX, LT_WORKSPACE, LT_SCALES };

typedef struct LtCall {
    LibraryCall base;
    LtProduct product;
    const ElementType *arithmetic; // one of the four that OpenBLAS has
    void *gemm;
    LibraryOperand operands[LT_SCALES + SCALE_COUNT];
} LtCall;

bool lt_compute_product(LibraryCall *base);

// How many scales a factor of `outer` by `inner` elements has in that mode, and which of them belongs to one element.
int64_t lt_scale_count(int mode, int64_t outer, int64_t inner);
int64_t lt_scale_index(int mode, int64_t outer, int64_t inner, int64_t at_outer, int64_t at_inner);

#define LT_POINTER_MODE .pointer_mode = "the descriptor's pointer mode is CUBLASLT_POINTER_MODE"
