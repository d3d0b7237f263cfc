// cuBLASLt's descriptors and their attributes.
#include "cuda/libs/lt/lt.h"

#include <string.h>

typedef struct LtAttribute {
    int id;
    const char *name;
    uint8_t offset, size;
} LtAttribute;

#define ATTRIBUTE(Type, id, member) \
    { id, #id, offsetof(Type, member), sizeof(((Type *)0)->member) }
// clang-format off
#define X(id, member) ATTRIBUTE(LtLayout, CUBLASLT_MATRIX_LAYOUT_##id, member),
static const LtAttribute layout_attributes[] = {
    X(TYPE, type) X(ORDER, order) X(ROWS, rows) X(COLS, columns) X(LD, step) X(BATCH_COUNT, batch)
    X(STRIDED_BATCH_OFFSET, stride) X(PLANE_OFFSET, plane_offset) X(BATCH_MODE, batch_mode) {0}};
#undef X
#define X(id, member) ATTRIBUTE(LtMatmul, CUBLASLT_MATMUL_DESC_##id, member),
#define SCALE(id, scale) X(id##_SCALE_POINTER, scales[scale]) X(id##_SCALE_MODE, scale_modes[scale])
static const LtAttribute matmul_attributes[] = {
    X(COMPUTE_TYPE, compute_type) X(SCALE_TYPE, scale_type) X(POINTER_MODE, pointer_mode) X(TRANSA, trans_a)
    X(TRANSB, trans_b) X(TRANSC, trans_c) X(FILL_MODE, fill_mode) X(EPILOGUE, epilogue) X(BIAS_POINTER, bias)
    X(BIAS_BATCH_STRIDE, bias_stride) X(BIAS_DATA_TYPE, bias_type) X(EPILOGUE_AUX_POINTER, aux)
    X(EPILOGUE_AUX_LD, aux_step) X(EPILOGUE_AUX_BATCH_STRIDE, aux_stride) X(EPILOGUE_AUX_DATA_TYPE, aux_type)
    X(EPILOGUE_AUX_AMAX_POINTER, aux_amax) X(ALPHA_VECTOR_BATCH_STRIDE, alpha_stride) X(SM_COUNT_TARGET, sm_count)
    X(AMAX_D_POINTER, amax) X(FAST_ACCUM, fast_sums) X(EMULATION_DESCRIPTOR, emulation)
    SCALE(A, SCALE_A) SCALE(B, SCALE_B) SCALE(C, SCALE_C) SCALE(D, SCALE_D) SCALE(EPILOGUE_AUX, SCALE_AUX)
    SCALE(D_OUT, SCALE_D_OUT) {0}};
#undef X
#define X(id, member) ATTRIBUTE(LtTransform, CUBLASLT_MATRIX_TRANSFORM_DESC_##id, member),
static const LtAttribute transform_attributes[] = {
    X(SCALE_TYPE, scale_type) X(POINTER_MODE, pointer_mode) X(TRANSA, trans_a) X(TRANSB, trans_b) {0}};
#undef X
#define X(id, member) ATTRIBUTE(LtPreference, CUBLASLT_MATMUL_PREF_##id, member),
static const LtAttribute preference_attributes[] = {
    X(SEARCH_MODE, search_mode) X(MAX_WORKSPACE_BYTES, workspace) X(REDUCTION_SCHEME_MASK, reductions)
    X(MIN_ALIGNMENT_A_BYTES, alignments[0]) X(MIN_ALIGNMENT_B_BYTES, alignments[1])
    X(MIN_ALIGNMENT_C_BYTES, alignments[2]) X(MIN_ALIGNMENT_D_BYTES, alignments[3]) X(MAX_WAVES_COUNT, waves)
    X(IMPL_MASK, implementations) {0}};
#undef X
#define X(id, member) ATTRIBUTE(LtAlgorithm, CUBLASLT_ALGO_CONFIG_##id, member),
static const LtAttribute algorithm_attributes[] = {
    X(ID, id) X(TILE_ID, tile) X(SPLITK_NUM, splits) X(REDUCTION_SCHEME, reduction) X(CTA_SWIZZLING, swizzle)
    X(CUSTOM_OPTION, option) X(STAGES_ID, stages) X(INNER_SHAPE_ID, inner_shape) X(CLUSTER_SHAPE_ID, cluster_shape) {0}};
#undef X
// clang-format on

static const struct {
    ObjectType type;
    size_t size;
    const LtAttribute *attributes;
} kinds[LT_KIND_COUNT] = {
    [LT_LAYOUT] = {{"matrix layout", CUDA_ERROR_INVALID_VALUE}, sizeof(LtLayout), layout_attributes},
    [LT_MATMUL] = {{"matmul descriptor", CUDA_ERROR_INVALID_VALUE}, sizeof(LtMatmul), matmul_attributes},
    [LT_TRANSFORM] = {{"transform descriptor", CUDA_ERROR_INVALID_VALUE}, sizeof(LtTransform), transform_attributes},
    [LT_PREFERENCE] = {{"matmul preference", CUDA_ERROR_INVALID_VALUE}, sizeof(LtPreference), preference_attributes},
    [LT_ALGORITHM] = {{"matmul algorithm", CUDA_ERROR_INVALID_VALUE}, sizeof(LtAlgorithm), algorithm_attributes},
};

_Static_assert(sizeof(LtLayout) <= sizeof(cublasLtMatrixLayoutOpaque_t) &&
                   sizeof(LtMatmul) <= sizeof(cublasLtMatmulDescOpaque_t) &&
                   sizeof(LtTransform) <= sizeof(cublasLtMatrixTransformDescOpaque_t) &&
                   sizeof(LtPreference) <= sizeof(cublasLtMatmulPreferenceOpaque_t) &&
                   sizeof(LtAlgorithm) <= sizeof(cublasLtMatmulAlgo_t),
               "programs make room for the opaque types");

typedef struct LtObject {
    DriverObject object;
    LtMatmul bytes; // the largest
} LtObject;

static CUresult find(LtKind kind, const void *given, const char *name, void **bytes) {
    uint32_t mark;
    if (!object_is_handle(given) && user_read(&mark, given, sizeof mark)) {
        *bytes = (void *)given;
        if (mark == lt_mark(kind)) return check_in(given, kinds[kind].size, name);
        return FAIL_VALUE("'%s' is no %s\nhint: create or initialise it first, and pass it rather than its address",
                          name, kinds[kind].type.name);
    }
    LtObject *object;
    CUresult result = handle_find(&kinds[kind].type, given, &object);
    if (!result) *bytes = &object->bytes;
    return result;
}

CUresult lt_read(LtKind kind, const void *given, const char *name, void *copy) {
    void *bytes;
    CUresult result = find(kind, given, name, &bytes);
    if (!result) memcpy(copy, bytes, kinds[kind].size);
    return result;
}

static cublasStatus_t create(LtKind kind, void *descriptor, const void *initial) {
    LtObject *made;
    CUresult result = HANDLE_CREATE(&kinds[kind].type, descriptor, &made);
    if (!result) memcpy(&made->bytes, initial, kinds[kind].size);
    return lt_status(result);
}

static cublasStatus_t initialise(LtKind kind, void *descriptor, const void *initial) {
    CUresult result = check_out(descriptor, kinds[kind].size, "descriptor");
    if (!result) memcpy(descriptor, initial, kinds[kind].size);
    return lt_status(result);
}

// As with free, null is allowed.
static cublasStatus_t destroy(LtKind kind, const void *descriptor) {
    return lt_status(descriptor ? handle_destroy(&kinds[kind].type, descriptor) : CUDA_SUCCESS);
}

static CUresult find_attribute(LtKind kind, const void *descriptor, int id, const LtAttribute **attribute,
                               char **value) {
    CUresult result = find(kind, descriptor, "descriptor", (void **)value);
    if (result) return result;
    for (*attribute = kinds[kind].attributes; (*attribute)->name && (*attribute)->id != id;) ++*attribute;
    *value += (*attribute)->offset;
    if ((*attribute)->name) return CUDA_SUCCESS;
    if (id < 0 || id > 2 * (*attribute)[-1].id + 32)
        return FAIL_VALUE("a %s has no attribute %d", kinds[kind].type.name, id);
    return FAIL_UNSUPPORTED(CUDA_ERROR_NOT_SUPPORTED,
                            "the virtual device does not have attribute %d of a %s" ON_A_REAL_GPU, id,
                            kinds[kind].type.name);
}

static CUresult check_size(const LtAttribute *attribute, size_t size) {
    if (size == attribute->size) return CUDA_SUCCESS;
    return FAIL_VALUE(
        "%s takes %u byte%s, but sizeInBytes is %zu\nhint: pass the address of a variable of the type that "
        "cublasLt.h gives, and its size; for a pointer, that is the address of the pointer",
        attribute->name, attribute->size, plural(attribute->size), size);
}

static cublasStatus_t set(LtKind kind, void *descriptor, int id, const void *buf, size_t size) {
    const LtAttribute *attribute;
    char *value;
    CUresult result =
        find_attribute(kind, descriptor, id, &attribute, &value) ?: check_size(attribute, size) ?: check_in(buf, size, "buf");
    if (!result) memcpy(value, buf, size);
    return lt_status(result);
}

// With a size of 0 it tells the size.
static cublasStatus_t get(LtKind kind, const void *descriptor, int id, void *buf, size_t size, size_t *sizeWritten) {
    const LtAttribute *attribute;
    char *value;
    CUresult result = find_attribute(kind, descriptor, id, &attribute, &value)
                          ?: size ? CHECK_OUT_OR_NULL(sizeWritten)
                                  : CHECK_OUT(sizeWritten);
    if (!result && size) result = check_size(attribute, size) ?: check_out(buf, size, "buf");
    if (!result && size) memcpy(buf, value, size);
    if (!result && sizeWritten) *sizeWritten = attribute->size;
    return lt_status(result);
}

// Makes the five calls of one kind. Further arguments are the parameters that `initial` uses.
#define DESCRIPTOR(Name, kind, Attribute, initial, ...) \
    cublasStatus_t cublasLt##Name##Create(cublasLt##Name##_t *descriptor, ##__VA_ARGS__) { \
        return create(kind, descriptor, initial); \
    } \
    cublasStatus_t cublasLt##Name##Init_internal(cublasLt##Name##_t descriptor, UNUSED size_t size, ##__VA_ARGS__) { \
        return initialise(kind, descriptor, initial); \
    } \
    cublasStatus_t cublasLt##Name##Destroy(cublasLt##Name##_t descriptor) { return destroy(kind, descriptor); } \
    ATTRIBUTES(Name, kind, cublasLt##Name##_t, cublasLt##Name##_t, Attribute)

#define ATTRIBUTES(Name, kind, Changed, Read, Attribute) \
    cublasStatus_t cublasLt##Name##SetAttribute(Changed descriptor, Attribute id, const void *buf, size_t size) { \
        return set(kind, descriptor, id, buf, size); \
    } \
    cublasStatus_t cublasLt##Name##GetAttribute(Read descriptor, Attribute id, void *buf, size_t size, \
                                                size_t *written) { \
        return get(kind, descriptor, id, buf, size, written); \
    }

DESCRIPTOR(MatrixLayout, LT_LAYOUT, cublasLtMatrixLayoutAttribute_t,
           (&(LtLayout){lt_mark(LT_LAYOUT), type, .rows = rows, .columns = columns, .step = step, .batch = 1}),
           cudaDataType type, uint64_t rows, uint64_t columns, int64_t step)
DESCRIPTOR(MatmulDesc, LT_MATMUL, cublasLtMatmulDescAttributes_t,
           (&(LtMatmul){lt_mark(LT_MATMUL), compute_type, scale_type, .fill_mode = CUBLAS_FILL_MODE_FULL,
                        .epilogue = CUBLASLT_EPILOGUE_DEFAULT, .bias_type = -1, .aux_type = -1}),
           cublasComputeType_t compute_type, cudaDataType_t scale_type)
DESCRIPTOR(MatrixTransformDesc, LT_TRANSFORM, cublasLtMatrixTransformDescAttributes_t,
           (&(LtTransform){lt_mark(LT_TRANSFORM), scale_type}), cudaDataType scale_type)
DESCRIPTOR(MatmulPreference, LT_PREFERENCE, cublasLtMatmulPreferenceAttributes_t,
           (&(LtPreference){lt_mark(LT_PREFERENCE), .reductions = CUBLASLT_REDUCTION_SCHEME_MASK,
                            .alignments = {256, 256, 256, 256}, .implementations = UINT64_MAX}))
ATTRIBUTES(MatmulAlgoConfig, LT_ALGORITHM, cublasLtMatmulAlgo_t *, const cublasLtMatmulAlgo_t *,
           cublasLtMatmulAlgoConfigAttributes_t)
