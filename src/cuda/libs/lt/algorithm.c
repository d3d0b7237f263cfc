// cuBLASLt's choice of algorithms. We have one, which does every product and needs no workspace.
#include "cuda/libs/lt/lt.h"

#include <string.h>

static void make_algorithm(cublasLtMatmulAlgo_t *algo, const LtPreference *preference) {
    enum { WIDEST_LOAD = 16 };
    LtAlgorithm made = {lt_mark(LT_ALGORITHM), .splits = 1};
    for (LtPart part = 0; part < PART_COUNT; part++)
        made.alignments[part] = min_u64(preference->alignments[part], WIDEST_LOAD);
    memset(algo, 0, sizeof *algo);
    memcpy(algo, &made, sizeof made);
}

static CUresult check_product(cublasLtHandle_t handle, cublasLtMatmulDesc_t matmul,
                              const cublasLtMatrixLayout_t *layouts) {
    return lt_check_handle(handle) ?: lt_read_product(matmul, layouts, SEVERITY_WARNING, &(LtProduct){0});
}

static CUresult check_room(int requested, void *answers, size_t size, int *returnAlgoCount) {
    CUresult result = CHECK_OUT(returnAlgoCount);
    if (result) return result;
    *returnAlgoCount = 0;
    if (requested <= 0) return FAIL_VALUE("requestedAlgoCount is %d; it must be positive", requested);
    return check_array_out(answers, requested, size, "the array of answers");
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle, cublasLtMatmulDesc_t matmul,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int requested,
                                              cublasLtMatmulHeuristicResult_t answers[], int *count) {
    LtPreference wanted;
    CUresult result = check_room(requested, answers, sizeof *answers, count)
                          ?: lt_read(LT_PREFERENCE, preference, "preference", &wanted)
                          ?: check_product(handle, matmul, (cublasLtMatrixLayout_t[]){a, b, c, d});
    if (result) return lt_status(result);
    for (int i = 0; i < requested; i++)
        answers[i] = (cublasLtMatmulHeuristicResult_t){
            .state = i ? CUBLAS_STATUS_NOT_INITIALIZED : CUBLAS_STATUS_SUCCESS, .wavesCount = 1};
    make_algorithm(&answers->algo, &wanted);
    *count = 1;
    return CUBLAS_STATUS_SUCCESS;
}

#define TYPES \
    UNUSED cublasComputeType_t compute, UNUSED cudaDataType_t scale, UNUSED cudaDataType_t a, UNUSED cudaDataType_t b, \
        UNUSED cudaDataType_t c, UNUSED cudaDataType_t d

cublasStatus_t cublasLtMatmulAlgoGetIds(cublasLtHandle_t handle, TYPES, int requested, int ids[], int *count) {
    CUresult result = check_room(requested, ids, sizeof *ids, count) ?: lt_check_handle(handle);
    if (!result) *ids = 0, *count = 1;
    return lt_status(result);
}

// Programs keep the numbers of NVIDIA's algorithms, so any is taken.
cublasStatus_t cublasLtMatmulAlgoInit(cublasLtHandle_t handle, TYPES, int id, cublasLtMatmulAlgo_t *algo) {
    CUresult result = CHECK_OUT(algo) ?: lt_check_handle(handle);
    if (result) return lt_status(result);
    make_algorithm(algo, &(LtPreference){0});
    return cublasLtMatmulAlgoConfigSetAttribute(algo, CUBLASLT_ALGO_CONFIG_ID, &id, sizeof id);
}

cublasStatus_t cublasLtMatmulAlgoCheck(cublasLtHandle_t handle, cublasLtMatmulDesc_t matmul, cublasLtMatrixLayout_t a,
                                       cublasLtMatrixLayout_t b, cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                       const cublasLtMatmulAlgo_t *algo, cublasLtMatmulHeuristicResult_t *answer) {
    LtAlgorithm asked;
    CUresult result = CHECK_OUT(answer) ?: lt_read(LT_ALGORITHM, algo, "algo", &asked)
                      ?: check_product(handle, matmul, (cublasLtMatrixLayout_t[]){a, b, c, d});
    // A tuner tries every shape of cluster, and would time our one algorithm for each.
    if (!result && !asked.id && asked.cluster_shape) result = call_fail_quietly(CUDA_ERROR_NOT_SUPPORTED);
    if (!result) answer->workspaceSize = 0, answer->state = CUBLAS_STATUS_SUCCESS, answer->wavesCount = 1;
    return lt_status(result);
}

cublasStatus_t cublasLtMatmulAlgoCapGetAttribute(const cublasLtMatmulAlgo_t *algo, cublasLtMatmulAlgoCapAttributes_t id,
                                                 void *buf, size_t size, size_t *sizeWritten) {
    // Any other is a 32-bit zero.
    static const struct Capability {
        cublasLtMatmulAlgoCapAttributes_t id;
        size_t size;
        uint64_t value;
    } capabilities[] = {
        {CUBLASLT_ALGO_CAP_TILE_IDS},
        {CUBLASLT_ALGO_CAP_STAGES_IDS},
        {CUBLASLT_ALGO_CAP_STRIDED_BATCH_SUPPORT, 4, 1},
        {CUBLASLT_ALGO_CAP_POINTER_ARRAY_BATCH_SUPPORT, 4, 1},
        {CUBLASLT_ALGO_CAP_OUT_OF_PLACE_RESULT_SUPPORT, 4, 1},
        {CUBLASLT_ALGO_CAP_POINTER_MODE_MASK, 4, 2 * CUBLASLT_POINTER_MODE_MASK_ALPHA_DEVICE_VECTOR_BETA_HOST - 1},
        {CUBLASLT_ALGO_CAP_EPILOGUE_MASK, 4, 2 * EPILOGUE_BGRADB - 1},
        {CUBLASLT_ALGO_CAP_NUMERICAL_IMPL_FLAGS, 8, CUBLASLT_NUMERICAL_IMPL_FLAGS_FMA},
        {CUBLASLT_ALGO_CAP_MIN_ALIGNMENT_A_BYTES, 4, 1},
        {CUBLASLT_ALGO_CAP_MIN_ALIGNMENT_B_BYTES, 4, 1},
        {CUBLASLT_ALGO_CAP_MIN_ALIGNMENT_C_BYTES, 4, 1},
        {CUBLASLT_ALGO_CAP_MIN_ALIGNMENT_D_BYTES, 4, 1},
    };
    struct Capability answer = {id, 4};
    for (size_t i = 0; i < COUNT_OF(capabilities); i++)
        if (capabilities[i].id == id) answer = capabilities[i];
    CUresult result = lt_read(LT_ALGORITHM, algo, "algo", &(LtAlgorithm){0}) ?: CHECK_OUT_OR_NULL(sizeWritten);
    if (!result && size && size < answer.size)
        result = FAIL_VALUE("the answer takes %zu bytes, but sizeInBytes is %zu", answer.size, size);
    if (!result && size && answer.size) result = check_out(buf, answer.size, "buf");
    if (!result && size && answer.size) memcpy(buf, &answer.value, answer.size);
    if (!result && sizeWritten) *sizeWritten = answer.size;
    return lt_status(result);
}
