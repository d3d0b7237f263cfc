// Blackwell's clusterlaunchcontrol, st.bulk, and st.async to global memory.
#include "../reported/scenario.h"

#include <cstdint>
#include <vector>

#define PTX(text, ...) asm volatile(text ::__VA_ARGS__ : "memory")
#define AT(pointer) "r"((unsigned)__cvta_generic_to_shared(pointer))
#define TRY_CANCEL "clusterlaunchcontrol.try_cancel.async.shared::cta.mbarrier::complete_tx::bytes"

static void expect_all(const int *device, int count, int value) {
    std::vector<int> got(count);
    cudaMemcpy(got.data(), device, count * sizeof(int), cudaMemcpyDeviceToHost);
    if (got != std::vector<int>(count, value)) puts("wrong");
}

// Each block marks its own tile, and then those of the clusters that it cancels.
template <int Blocks> __device__ __forceinline__ void steal(int *marks, int *stolen, bool waits, int further_tries) {
    __shared__ uint4 response;
    __shared__ uint64_t answered;
    PTX("mbarrier.init.shared.b64 [%0], 1;", AT(&answered));
    unsigned x = blockIdx.x - blockIdx.x % Blocks, y = blockIdx.y, is_cancelled = 1;
    for (int parity = 0; is_cancelled || further_tries--; parity ^= 1) {
        if (is_cancelled) marks[y * gridDim.x + x + blockIdx.x % Blocks]++;
        PTX("fence.proxy.async; mbarrier.arrive.expect_tx.shared.b64 _, [%0], 16;", AT(&answered));
        PTX("barrier.cluster.arrive; barrier.cluster.wait;");
        if (Blocks == 1) PTX(TRY_CANCEL ".b128 [%0], [%1];", AT(&response), AT(&answered));
        if (Blocks > 1 && blockIdx.x % Blocks == 0)
            PTX(TRY_CANCEL ".multicast::cluster::all.b128 [%0], [%1];", AT(&response), AT(&answered));
        if (waits)
            PTX("{ .reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @!p bra again; }",
                AT(&answered), "r"(parity));
        asm volatile("{ .reg .pred p; .reg .b128 r; .reg .b32 a; ld.shared.b128 r, [%3];"
                     "clusterlaunchcontrol.query_cancel.is_canceled.pred.b128 p, r; selp.u32 %0, 1, 0, p;"
                     "@p clusterlaunchcontrol.query_cancel.get_first_ctaid.v4.b32.b128 {%1, a, _, _}, r;"
                     "@p clusterlaunchcontrol.query_cancel.get_first_ctaid::y.b32.b128 %2, r; }"
                     : "=r"(is_cancelled), "+r"(x), "+r"(y)
                     : AT(&response)
                     : "memory");
        if (is_cancelled) atomicOr(stolen, 1);
    }
    PTX("barrier.cluster.arrive; barrier.cluster.wait;");
}

static void run_stealing(void (*kernel)(int *, int *)) {
    Zeroed<int> marks(20 * 5), stolen(1);
    kernel<<<dim3(20, 5), 1>>>(marks, stolen);
    if (fixed) expect_all(marks, 20 * 5, 1);
    if (fixed) expect_all(stolen, 1, 1);
}

// bug: invalid-launch error: after one was seen to fail
KERNEL asks_again(int *marks, int *stolen) { steal<1>(marks, stolen, true, !Fixed); } // <-- here
SCENARIO(request_after_a_refusal) { run_stealing(EITHER(asks_again)); }

// bug: data-race error: 'response'
KERNEL __cluster_dims__(2, 1, 1) in_pairs(int *marks, int *stolen) {
    steal<2>(marks, stolen, Fixed || blockIdx.x % 2, 0); // <-- here
}
SCENARIO(response_is_read_before_its_wait) { run_stealing(EITHER(in_pairs)); }

// bug: out-of-bounds error: shared 'sums'
KERNEL clears(int *out) {
    __shared__ __align__(8) int sums[64];
    if (!threadIdx.x) PTX("st.bulk.weak.shared::cta [%0], %1, 0;", AT(sums), "l"(sizeof sums + 8 * !Fixed)); // <-- here
    __syncthreads();
    PTX("st.async.release.gpu.global.u32 [%0], %1;", "l"(out + threadIdx.x), "r"(sums[threadIdx.x] + 3));
    PTX("red.async.release.gpu.global.add.u32 [%0], 4;", "l"(out + threadIdx.x));
}
SCENARIO(bulk_store_overruns) {
    Zeroed<int> out(64);
    EITHER(clears)<<<1, 64>>>(out);
    expect_all(out, 64, 7);
}
