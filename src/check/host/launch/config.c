// Checks of a launch's grid, blocks, clusters and shared memory.
#include "base/dim3.h"
#include "base/map.h"
#include "check/host/internal.h"

#include <string.h>

typedef struct LaunchCheck {
    const PtxFunction *kernel;
    LaunchConfig config;
    KernelResources resources;
} LaunchCheck;

static const char axes[] = "xyz";

static bool is_given(Dim3 shape) { return shape.x || shape.y || shape.z; }

static uint32_t times(uint32_t a, uint32_t b) { return min_u64((uint64_t)a * b, UINT32_MAX); }

LaunchConfig kernel_config(const PtxFunction *kernel, LaunchConfig asked) {
    Dim3 grid = asked.grid, cluster = kernel->cluster;
    if (kernel->blocks_are_clusters && is_given(cluster))
        asked.grid = (Dim3){times(grid.x, cluster.x), times(grid.y, cluster.y), times(grid.z, cluster.z)};
    if (is_given(kernel->required_threads) && dim3_equal(asked.block, (Dim3){1, 1, 1}))
        asked.block = kernel->required_threads;
    return asked;
}

static void word_dim3(Text *words, Dim3 shape) {
    if (shape.y == 1 && shape.z == 1)
        text_printf(words, "%u", shape.x);
    else
        text_printf(words, "(%u,%u,%u)", shape.x, shape.y, shape.z);
}

static void word_launch(Text *words, const LaunchCheck *launch) {
    text_printf(words, "%s<<<", symbol_display_name(launch->kernel->name));
    word_dim3(words, launch->config.grid);
    text_printf(words, ", ");
    word_dim3(words, launch->config.block);
    if (launch->config.dynamic_shared) text_printf(words, ", %" PRIu64, launch->config.dynamic_shared);
    text_printf(words, ">>>");
}

PRINTF_LIKE(3) static CUresult refuse(const LaunchCheck *launch, CUresult code, const char *text, ...) {
    Text words = {0};
    word_launch(&words, launch);
    text_printf(&words, " does not run: ");
    va_list arguments;
    va_start(arguments, text);
    text_vprintf(&words, text, arguments);
    va_end(arguments);
    return launch_report_text(code, &words);
}

static bool looks_swapped(const LaunchCheck *launch, const Profile *profile) {
    uint64_t blocks = dim3_volume(launch->config.grid), threads = dim3_volume(launch->config.block);
    return blocks % WARP_SIZE == 0 && blocks <= profile->threads_per_block &&
           (threads % WARP_SIZE || threads > profile->threads_per_block);
}

static CUresult check_extents(const LaunchCheck *launch, const Profile *profile) {
    const char *block_hint = looks_swapped(launch, profile)
                                 ? "grid and block look swapped: the number of blocks comes first"
                                 : "use smaller blocks and more of them, such as 256 threads, or 16 x 16";
    for (unsigned axis = 0; axis < 3; axis++) {
        if (!dim3_along(launch->config.grid, axis))
            return refuse(
                launch, CUDA_ERROR_INVALID_VALUE,
                "the grid is empty: its %c is 0\nhint: round up, as in (n + block - 1) / block, give 1 for an "
                "unused dimension, and skip the launch when there is no work",
                axes[axis]);
        if (!dim3_along(launch->config.block, axis))
            return refuse(launch, CUDA_ERROR_INVALID_VALUE,
                          "the block is empty: its %c is 0\nhint: give 1 for an unused dimension", axes[axis]);
    }
    for (unsigned axis = 0; axis < 3; axis++) {
        uint32_t threads = dim3_along(launch->config.block, axis), blocks = dim3_along(launch->config.grid, axis);
        if (threads > dim3_along(profile->block_limit, axis))
            return refuse(launch, CUDA_ERROR_INVALID_VALUE, "the block's %c is %u, but %s allows at most %u\nhint: %s",
                          axes[axis], threads, profile->name, dim3_along(profile->block_limit, axis), block_hint);
        if (blocks > dim3_along(profile->grid_limit, axis))
            return refuse(launch, CUDA_ERROR_INVALID_VALUE, "the grid's %c is %u, but %s allows at most %u\nhint: %s",
                          axes[axis], blocks, profile->name, dim3_along(profile->grid_limit, axis),
                          (int32_t)blocks < 0 ? "as an int that is negative; its computation may have overflowed"
                          : axis && profile->grid_limit.x > blocks
                              ? "put the long dimension in x, or let each block loop"
                              : "use fewer blocks, and let each loop over its work");
    }
    if (dim3_volume(launch->config.block) > profile->threads_per_block)
        return refuse(launch, CUDA_ERROR_INVALID_VALUE,
                      "a block of %u x %u x %u is %" PRIu64 " threads, but %s allows at most %u\nhint: %s",
                      launch->config.block.x, launch->config.block.y, launch->config.block.z,
                      dim3_volume(launch->config.block), profile->name, profile->threads_per_block, block_hint);
    return CUDA_SUCCESS;
}

static CUresult check_kernel_bounds(const LaunchCheck *launch) {
    const PtxFunction *kernel = launch->kernel;
    Dim3 required = kernel->required_threads;
    if (is_given(kernel->max_threads) && dim3_volume(launch->config.block) > dim3_volume(kernel->max_threads))
        return refuse(launch, CUDA_ERROR_INVALID_VALUE,
                      "a block has %" PRIu64 " threads, but the kernel's __launch_bounds__ allow %" PRIu64
                      "\nhint: use smaller blocks, or raise the bound",
                      dim3_volume(launch->config.block), dim3_volume(kernel->max_threads));
    if (is_given(required) && !dim3_equal(required, launch->config.block))
        return refuse(launch, CUDA_ERROR_INVALID_VALUE,
                      "the kernel was compiled for blocks of exactly %u x %u x %u threads", required.x, required.y,
                      required.z);
    return CUDA_SUCCESS;
}

static CUresult check_registers(const LaunchCheck *launch, const Profile *profile) {
    unsigned most = profile_most_threads(profile, launch->resources.registers),
             threads = dim3_volume(launch->config.block);
    if (threads <= most) return CUDA_SUCCESS;
    return refuse(
        launch,
        launch->config.cooperative ? CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE : CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES,
        "each of its %u threads needs %u registers, and a block on %s has enough for %u threads\nhint: use "
        "blocks of at most %u threads, or give the kernel __launch_bounds__(%u), so that it takes fewer registers",
        threads, launch->resources.registers, profile->name, most, most, threads);
}

static CUresult check_shared(const LaunchCheck *launch, const Profile *profile) {
    uint64_t most = max_u64(profile->shared_per_block, profile->shared_per_block_opt_in);
    if (launch->config.dynamic_shared > most || launch->resources.static_shared + launch->config.dynamic_shared > most)
        return refuse(
            launch, CUDA_ERROR_INVALID_VALUE,
            "a block needs %" PRIu64 " bytes of dynamic and %" PRIu64
            " of static shared memory, but %s has at most %" PRIu64 "\nhint: %s",
            launch->config.dynamic_shared, launch->resources.static_shared, profile->name, most,
            launch->config.dynamic_shared > UINT32_MAX
                ? "that looks like a stream or a negative number; the order is <<<grid, block, shared bytes, stream>>>"
                : "the size is for one block, not for the whole grid; use smaller tiles");
    if (launch->config.dynamic_shared > launch->resources.dynamic_shared_limit)
        return refuse(launch, CUDA_ERROR_INVALID_VALUE,
                      "it asks for %" PRIu64 " bytes of dynamic shared memory, but the kernel's limit is %" PRIu64
                      "\nhint: first call %s(%s, %s, %" PRIu64 "); %s allows up to %" PRIu64,
                      launch->config.dynamic_shared, launch->resources.dynamic_shared_limit,
                      call_is_runtime() ? "cudaFuncSetAttribute" : "cuFuncSetAttribute",
                      symbol_display_name(launch->kernel->name),
                      call_is_runtime() ? "cudaFuncAttributeMaxDynamicSharedMemorySize"
                                        : "CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES",
                      launch->config.dynamic_shared, profile->name, most - launch->resources.static_shared);
    return CUDA_SUCCESS;
}

static CUresult check_cluster(const LaunchCheck *launch, const Profile *profile) {
    const CUresult code = CUDA_ERROR_INVALID_CLUSTER_SIZE;
    Dim3 compiled = launch->kernel->cluster,
         cluster = is_given(launch->config.cluster) ? launch->config.cluster : compiled;
    if (!is_given(cluster))
        return launch->kernel->explicit_cluster ? refuse(launch, code,
                                                         "the kernel needs a cluster size, and none is given\nhint: "
                                                         "launch it with the cluster dimension attribute")
                                                : CUDA_SUCCESS;
    if (is_given(compiled) && !dim3_equal(compiled, cluster))
        return refuse(launch, code,
                      "the cluster is %u x %u x %u blocks, but the kernel's __cluster_dims__ are %u x %u x %u",
                      cluster.x, cluster.y, cluster.z, compiled.x, compiled.y, compiled.z);
    if (!profile_has(profile, FEATURE_CLUSTERS) && dim3_volume(cluster) > 1)
        return refuse(launch, code, "%s has no %s; they need sm_%u", profile->name, feature_name(FEATURE_CLUSTERS),
                      feature_architecture(FEATURE_CLUSTERS));
    for (unsigned axis = 0; axis < 3; axis++)
        if (!dim3_along(cluster, axis) || dim3_along(launch->config.grid, axis) % dim3_along(cluster, axis))
            return refuse(launch, code,
                          "the grid's %c, %u, is not a multiple of the cluster's, %u\nhint: round the grid up",
                          axes[axis], dim3_along(launch->config.grid, axis), dim3_along(cluster, axis));
    uint64_t most = launch->resources.large_clusters ? LARGEST_CLUSTER : PORTABLE_CLUSTER;
    if (launch->kernel->max_cluster_rank) most = min_u64(most, launch->kernel->max_cluster_rank);
    if (dim3_volume(cluster) > most)
        return refuse(
            launch, code, "a cluster has %" PRIu64 " blocks, but the limit is %" PRIu64 "%s", dim3_volume(cluster),
            most,
            most == PORTABLE_CLUSTER ? "\nhint: cudaFuncAttributeNonPortableClusterSizeAllowed raises it to 16" : "");
    return CUDA_SUCCESS;
}

static CUresult check_cooperative(const LaunchCheck *launch, const Profile *profile) {
    if (!profile_has(profile, FEATURE_COOPERATIVE_LAUNCH))
        return refuse(launch, CUDA_ERROR_NOT_SUPPORTED, "%s has no %s; they need sm_%u", profile->name,
                      feature_name(FEATURE_COOPERATIVE_LAUNCH), feature_architecture(FEATURE_COOPERATIVE_LAUNCH));
    unsigned threads = dim3_volume(launch->config.block);
    unsigned each = min_u64(
        profile_resident_blocks(profile, threads, launch->resources.static_shared + launch->config.dynamic_shared),
        profile_blocks_by_registers(profile, threads, launch->resources.registers));
    if (dim3_volume(launch->config.grid) <= (uint64_t)each * profile->multiprocessors) return CUDA_SUCCESS;
    return refuse(launch, CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE,
                  "all %" PRIu64 " blocks of a cooperative launch must run at once, but %s holds %u (%u on each of %u "
                  "multiprocessors)\nhint: size the grid with cudaOccupancyMaxActiveBlocksPerMultiprocessor, and loop "
                  "over the work",
                  dim3_volume(launch->config.grid), profile->name, each * profile->multiprocessors, each,
                  profile->multiprocessors);
}

// True too when that cannot be told, as when the kernel calls something.
static bool may_read(const PtxFunction *kernel, PtxSpecial special, unsigned axis) {
    PtxError error;
    const PtxBody *body = ptx_body(kernel, &error);
    for (size_t i = 0; body && i < body->instruction_count; i++) {
        const PtxInstruction *instruction = &body->instructions[i];
        if (instruction->operation == PTX_OP_CALL) return true;
        for (const PtxOperand *operand = instruction->operands;
             operand < instruction->operands + instruction->operand_count; operand++)
            if (operand->kind == PTX_OPERAND_SPECIAL && operand->index == special && operand->value == axis)
                return true;
    }
    return !body;
}

static void warn_if_suspect(const LaunchCheck *launch, const Profile *profile) {
    Text words = {0};
    uint64_t blocks = dim3_volume(launch->config.grid), threads = dim3_volume(launch->config.block);
    if (looks_swapped(launch, profile))
        text_printf(&words,
                    "has %" PRIu64 " blocks of %" PRIu64 " thread%s: grid and block look swapped\nhint: the number of "
                    "blocks comes first; this way round it fails once there are more than %u",
                    blocks, threads, plural(threads), profile->threads_per_block);
    for (unsigned axis = 1; axis < 3 && !words.length; axis++) {
        bool in_block = dim3_along(launch->config.block, axis) > 1 && !may_read(launch->kernel, PTX_SPECIAL_TID, axis);
        if (in_block ||
            (dim3_along(launch->config.grid, axis) > 1 && !may_read(launch->kernel, PTX_SPECIAL_CTAID, axis)))
            text_printf(
                &words,
                "has a %s whose %c is %u, but the kernel never reads %s.%c\nhint: those %s all do the same work",
                in_block ? "block" : "grid", axes[axis],
                dim3_along(in_block ? launch->config.block : launch->config.grid, axis),
                in_block ? "threadIdx" : "blockIdx", axes[axis], in_block ? "threads" : "blocks");
    }
    if (!words.length) return;
    Text whole = {0};
    word_launch(&whole, launch);
    text_printf(&whole, " %s", text_string(&words));
    text_free(&words);
    launch_report_text(CUDA_SUCCESS, &whole);
}

CUresult check_launch_config(const PtxFunction *kernel, const LaunchConfig *config, KernelResources resources,
                             const Profile *profile) {
    const LaunchCheck *launch = &(LaunchCheck){kernel, *config, resources};
    // Launches in a row tend to share their shape.
    static _Thread_local uint64_t good_shapes;
    call_blame(
        hash_bytes(hash_bytes(good_shapes, &launch->config.grid, sizeof(Dim3)), &launch->config.block, sizeof(Dim3)));
    CUresult result = check_extents(launch, profile);
    call_blame(0);
    good_shapes += !result;
    if (!result) result = check_kernel_bounds(launch);
    if (!result) result = check_shared(launch, profile);
    if (!result) result = check_registers(launch, profile);
    if (!result) result = check_cluster(launch, profile);
    if (!result && launch->config.cooperative) result = check_cooperative(launch, profile);
    if (!result && settings()->strict) warn_if_suspect(launch, profile);
    return result;
}
