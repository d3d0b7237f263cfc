// Mistakes with mbarriers: their counts, bytes, parities, lifetimes and scopes.
#include "../reported/scenario.h"

#include <cstdint>
#include <cuda/barrier>
#pragma nv_diag_suppress static_var_with_dynamic_init

#define PTX(text, ...) asm volatile(text ::__VA_ARGS__ : "memory")
#define AT(pointer) "r"((unsigned)__cvta_generic_to_shared(pointer))
#define INIT(bar, count) PTX("mbarrier.init.shared.b64 [%0], %1; fence.proxy.async;", AT(bar), "r"(count))
#define ARRIVE(bar) PTX("mbarrier.arrive.shared.b64 _, [%0];", AT(bar))
#define EXPECT(bar, bytes) PTX("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;", AT(bar), "r"(int(bytes)))
#define WAIT(bar, parity) \
    PTX("{ .reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @!p bra again; }", AT(bar), \
        "r"(int(parity)))
#define COPY(to, from, bar) \
    PTX("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];", AT(to), "l"(from), \
        "r"(int(TILE_BYTES)), AT(bar))
#define CLUSTER_SYNC() PTX("barrier.cluster.arrive; barrier.cluster.wait;")
#define PAIR __cluster_dims__(2, 1, 1)

enum { WORDS = 32, TILE_BYTES = WORDS * sizeof(int), ROUNDS = 6, STAGES = 2 };

__global__ void count_up(int *data) { data[threadIdx.x] = threadIdx.x + 1; }

static void run(void (*kernel)(int *), int threads, int blocks = 1) {
    Zeroed<int> data(1024);
    count_up<<<1, 1024>>>(data);
    kernel<<<blocks, threads>>>(data);
    cudaDeviceSynchronize();
}

__device__ unsigned in_peer(const void *own) {
    unsigned address;
    asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(address) : AT(own), "r"(blockIdx.x ^ 1));
    return address;
}

// bug: deadlock error: expects 256 bytes and gets 128
KERNEL one_copy(int *data) {
    __shared__ __align__(16) int tiles[2][WORDS];
    __shared__ uint64_t full;
    if (!threadIdx.x) INIT(&full, 1);
    __syncthreads();
    if (!threadIdx.x) {
        EXPECT(&full, Fixed ? TILE_BYTES : sizeof tiles); // <-- here
        COPY(tiles[0], data, &full);
    }
    WAIT(&full, 0);
    data[512 + threadIdx.x] = tiles[0][threadIdx.x];
}
SCENARIO(too_many_bytes_expected) { run(EITHER(one_copy), 32); }

// bug: data-race error: expect_tx must give the bytes of all the copies
KERNEL two_copies(int *data) {
    __shared__ __align__(16) int tiles[2][WORDS];
    __shared__ uint64_t full;
    if (!threadIdx.x) INIT(&full, 1);
    __syncthreads();
    if (!threadIdx.x) {
        EXPECT(&full, Fixed ? sizeof tiles : TILE_BYTES); // <-- here
        COPY(tiles[0], data, &full);
        COPY(tiles[1], data + WORDS, &full);
    }
    __syncthreads();
    WAIT(&full, 0);
    data[512 + threadIdx.x] = tiles[0][threadIdx.x] + tiles[1][threadIdx.x];
}
SCENARIO(too_few_bytes_expected) { run(EITHER(two_copies), 32); }

// Thread 64 fills a ring for the first two warps.
enum Mistake { NONE, PARITY_STAYS, PRODUCER_PARITY, COUNT_TOO_LARGE, STAGE_KEPT, CONSUMER_PARITY };
template <Mistake mistake> __device__ __forceinline__ void ring(int *data) {
    __shared__ __align__(16) int tiles[STAGES][WORDS];
    __shared__ uint64_t full[STAGES], empty[STAGES];
    for (int stage = 0; !threadIdx.x && stage < STAGES; stage++) {
        INIT(&full[stage], 1);
        INIT(&empty[stage], mistake == COUNT_TOO_LARGE ? 65 : 64);
    }
    __syncthreads();
    int sum = 0;
    for (int round = 0; round < ROUNDS; round++) {
        int stage = round % STAGES, lap = round / STAGES;
        if (threadIdx.x == 64) {
            WAIT(&empty[stage], (lap & 1) ^ (mistake != PRODUCER_PARITY));
            EXPECT(&full[stage], TILE_BYTES);
            COPY(tiles[stage], data + round * WORDS, &full[stage]);
        } else if (threadIdx.x < 64) {
            WAIT(&full[stage], mistake == PARITY_STAYS ? 0 : (lap & 1) ^ (mistake == CONSUMER_PARITY));
            sum += tiles[stage][threadIdx.x % WORDS];
            if (mistake == STAGE_KEPT && threadIdx.x >= 32 && round == 1) return;
            ARRIVE(&empty[stage]);
        }
    }
    data[512 + threadIdx.x] = sum;
}

// bug: deadlock error: flip it each time
KERNEL same_parity(int *data) { ring<Fixed ? NONE : PARITY_STAYS>(data); } // <-- here
SCENARIO(parity_is_not_flipped) { run(EITHER(same_parity), 96); }

// bug: deadlock error: start with 0
KERNEL odd_start(int *data) { ring<Fixed ? NONE : CONSUMER_PARITY>(data); } // <-- here
SCENARIO(consumer_starts_with_one) { run(EITHER(odd_start), 96); }

// bug: deadlock error: a producer's first wait for an empty stage
KERNEL even_start(int *data) { ring<Fixed ? NONE : PRODUCER_PARITY>(data); } // <-- here
SCENARIO(producer_starts_with_zero) { run(EITHER(even_start), 96); }

// bug: deadlock error: has had 64 of 65 arrivals
KERNEL large_count(int *data) { ring<Fixed ? NONE : COUNT_TOO_LARGE>(data); } // <-- here
SCENARIO(count_is_too_large) { run(EITHER(large_count), 96); }

// bug: deadlock error: have exited (first thread 32)
KERNEL keeps_stage(int *data) { ring<Fixed ? NONE : STAGE_KEPT>(data); } // <-- here
SCENARIO(consumer_leaves_early) { run(EITHER(keeps_stage), 96); }

// bug: deadlock error: phase 1 (parity 1) has ended, and these threads have not seen that
KERNEL reloads(int *data) {
    __shared__ __align__(16) int tile[WORDS];
    __shared__ uint64_t full;
    INIT(&full, 1);
    for (int round = 0; round < 2; round++) {
        EXPECT(&full, TILE_BYTES);
        COPY(tile, data + round * WORDS, &full);
        WAIT(&full, Fixed ? round : 0); // <-- here
    }
}
SCENARIO(lone_thread_repeats_its_parity) { run(EITHER(reloads), 1); }

// bug: data-race error: this wait did not wait
KERNEL reads_early(int *data) {
    __shared__ __align__(16) int tile[WORDS];
    __shared__ uint64_t full;
    if (!threadIdx.x) INIT(&full, 1);
#pragma unroll 1
    for (int round = 0; round < 2; round++) {
        __syncthreads();
        if (threadIdx.x == 32) {
            EXPECT(&full, TILE_BYTES);
            COPY(tile, data + round * WORDS, &full);
        } else if (threadIdx.x < 32) {
            WAIT(&full, Fixed ? round : 0); // <-- here
            data[512 + threadIdx.x] += tile[threadIdx.x];
        }
    }
}
SCENARIO(stale_parity_lets_a_read_through) { run(EITHER(reads_early), 64); }

// bug: data-race warning: phase 0 expects 32 arrivals
KERNEL small_count(int *) {
    __shared__ uint64_t met;
    if (!threadIdx.x) INIT(&met, Fixed ? 64 : 32);
    __syncthreads();
    ARRIVE(&met); // <-- here
    if (threadIdx.x >= 32) PTX("{ .reg .pred p; mbarrier.test_wait.parity.shared.b64 p, [%0], 0; }", AT(&met));
}
SCENARIO(count_is_too_small) { run(EITHER(small_count), 64); }

// bug: data-race error: with __syncthreads() between that and any use
KERNEL waits_at_once(int *) {
    __shared__ uint64_t ready;
    if (!threadIdx.x) {
        INIT(&ready, 1);
        ARRIVE(&ready);
    }
    if (Fixed) __syncthreads();
    if (threadIdx.x >= 32) WAIT(&ready, 0); // <-- here
}
SCENARIO(wait_before_initialisation_is_visible) { run(EITHER(waits_at_once), 64); }

// bug: data-race error: races with a read by another warp
KERNEL ends_too_soon(int *) {
    __shared__ uint64_t met;
    if (!threadIdx.x) INIT(&met, 1);
    __syncthreads();
    if (!threadIdx.x) ARRIVE(&met);
    WAIT(&met, 0);
    if (Fixed) __syncthreads();
    if (threadIdx.x == 32) PTX("mbarrier.inval.shared.b64 [%0];", AT(&met)); // <-- here
}
SCENARIO(invalidated_while_others_wait) { run(EITHER(ends_too_soon), 33); }

// bug: data-race error: through a relaxed arrival
KERNEL hands_over(int *data) {
    __shared__ int value;
    __shared__ uint64_t ready;
    if (!threadIdx.x) INIT(&ready, 1);
    __syncthreads();
    if (!threadIdx.x) {
        value = data[0];
        if (Fixed) __threadfence_block();
        PTX("mbarrier.arrive.relaxed.cta.shared.b64 _, [%0];", AT(&ready)); // <-- here
    } else if (threadIdx.x == 32) {
        WAIT(&ready, 0);
        data[512] = value;
    }
}
SCENARIO(relaxed_arrival) { run(EITHER(hands_over), 64); }

// bug: data-race error: through a relaxed arrival
KERNEL PAIR swaps(int *data) {
    __shared__ int value;
    value = data[blockIdx.x];
    if (Fixed) PTX("fence.release.sync_restrict::shared::cta.cluster;");
    PTX("barrier.cluster.arrive.relaxed; barrier.cluster.wait;"); // <-- here
    if (Fixed) PTX("fence.acquire.sync_restrict::shared::cluster.cluster;");
    asm volatile("ld.shared::cluster.u32 %0, [%1];" : "=r"(data[512 + blockIdx.x]) : "r"(in_peer(&value)) : "memory");
    PTX("barrier.cluster.arrive.relaxed; barrier.cluster.wait;");
}
SCENARIO(relaxed_cluster_arrival) { run(EITHER(swaps), 1, 2); }

// bug: data-race warning: fence.mbarrier_init
KERNEL PAIR greets(int *) {
    __shared__ uint64_t greeted;
    PTX("mbarrier.init.shared.b64 [%0], 1;", AT(&greeted));
    if (Fixed) PTX("fence.mbarrier_init.release.cluster;");
    PTX("barrier.cluster.arrive.relaxed; barrier.cluster.wait;");
    PTX("mbarrier.arrive.shared::cluster.b64 _, [%0];", "r"(in_peer(&greeted))); // <-- here
    WAIT(&greeted, 0);
}
SCENARIO(initialisation_is_not_fenced) { run(EITHER(greets), 1, 2); }

// bug: data-race warning: too narrow a scope
KERNEL PAIR posts(int *data) {
    __shared__ int inbox;
    __shared__ uint64_t ready;
    INIT(&ready, 1);
    CLUSTER_SYNC();
    PTX("st.shared::cluster.u32 [%0], %1;", "r"(in_peer(&inbox)), "r"(data[blockIdx.x]));
    if (Fixed) PTX("mbarrier.arrive.release.cluster.shared::cluster.b64 _, [%0];", "r"(in_peer(&ready)));
    if (!Fixed) PTX("mbarrier.arrive.shared::cluster.b64 _, [%0];", "r"(in_peer(&ready))); // <-- here
    WAIT(&ready, 0);
    data[512 + blockIdx.x] = inbox;
    CLUSTER_SYNC();
}
SCENARIO(arrival_of_block_scope) { run(EITHER(posts), 1, 2); }

// correct: a relaxed arrival hands a stage back, and one phase is waited for again and again.
__global__ void hands_back(int *data) {
    __shared__ int value;
    __shared__ uint64_t full, empty;
    if (!threadIdx.x) INIT(&full, 1);
    if (!threadIdx.x) INIT(&empty, 1);
    __syncthreads();
    for (int round = 0; round < ROUNDS; round++) {
        if (!threadIdx.x) {
            WAIT(&empty, ~round & 1);
            value = data[round];
            ARRIVE(&full);
        } else if (threadIdx.x == 32) {
            for (int i = 0; i < data[1]; i++) WAIT(&full, round & 1);
            data[512 + round] = value;
            PTX("mbarrier.arrive.relaxed.cta.shared.b64 _, [%0];", AT(&empty));
        }
    }
}
SCENARIO(relaxed_hand_back) { run(hands_back, 64); }

// Thread 0 refills one stage, which lane 0 of each warp hands back with no __syncwarp().
template <class Consume> __device__ __forceinline__ void one_lane_hands_back(int *data, Consume consume) {
    __shared__ __align__(16) int tile[WORDS];
    __shared__ uint64_t full, empty;
    if (!threadIdx.x) INIT(&full, 1);
    if (!threadIdx.x) INIT(&empty, blockDim.x / 32);
    __syncthreads();
    int sum = 0;
    for (int round = 0; round < ROUNDS; round++) {
        if (!threadIdx.x) {
            WAIT(&empty, ~round & 1);
            EXPECT(&full, TILE_BYTES);
            COPY(tile, data + round * WORDS, &full);
        }
        WAIT(&full, round & 1);
        sum += consume(tile);
        if (threadIdx.x % 32 == 0) ARRIVE(&empty);
    }
    data[512 + threadIdx.x] = __shfl_xor_sync(~0u, sum, 1);
}

// bug: data-race error: a lane that arrives for its warp needs __syncwarp()
KERNEL sums_late(int *data) {
    bool gathers = Fixed || !data[0];
    one_lane_hands_back(data, [=](const int *tile) {
        int value = tile[threadIdx.x % WORDS]; // <-- here
        return gathers ? __reduce_add_sync(~0u, value) : value;
    });
}
SCENARIO(one_lane_hands_back_what_was_not_gathered) { run(EITHER(sums_late), 64); }

// correct: all lanes have loaded a matrix, or fed a product, once one has.
template <bool LoadsMatrix> __global__ void multiplies(int *data) {
    one_lane_hands_back(data, [](const int *tile) {
        int a, c = 0, d = 0;
        if (LoadsMatrix) {
            asm volatile("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%0}, [%1];"
                         : "=r"(a)
                         : AT(tile + threadIdx.x % 8 * 4)
                         : "memory");
            return a;
        }
        asm volatile("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0, %1}, {%2}, {%2}, {%0, %1};"
                     : "+r"(c), "+r"(d)
                     : "r"(tile[threadIdx.x % WORDS]));
        return c + d;
    });
}
SCENARIO(one_lane_hands_back_a_matrix) {
    run(multiplies<true>, 64);
    run(multiplies<false>, 64);
}

// bug: data-race warning: phase 0 expects 32 arrivals
KERNEL takes_ticket(int *data) {
    __shared__ uint64_t met;
    __shared__ int ticket;
    if (!threadIdx.x) {
        INIT(&met, Fixed ? 64 : 32);
        ticket = atomicAdd(data, 1);
    }
    __syncthreads();
    ARRIVE(&met); // <-- here
    if (threadIdx.x >= 32) PTX("{ .reg .pred p; mbarrier.test_wait.parity.shared.b64 p, [%0], 0; }", AT(&met));
    data[512 + threadIdx.x] = ticket;
}
SCENARIO(count_is_too_small_after_a_ticket) { run(EITHER(takes_ticket), 64); }

// bug: data-race warning: fence.mbarrier_init
KERNEL PAIR fences_first(int *) {
    __shared__ uint64_t greeted;
    PTX("fence.mbarrier_init.release.cluster;");
    PTX("mbarrier.init.shared.b64 [%0], 1;", AT(&greeted));
    if (Fixed) PTX("fence.mbarrier_init.release.cluster;");
    PTX("barrier.cluster.arrive.relaxed; barrier.cluster.wait;");
    PTX("mbarrier.arrive.shared::cluster.b64 _, [%0];", "r"(in_peer(&greeted))); // <-- here
    WAIT(&greeted, 0);
}
SCENARIO(initialisation_follows_its_fence) { run(EITHER(fences_first), 1, 2); }

// bug: data-race error: through a relaxed arrival
KERNEL PAIR fences_only_barriers(int *data) {
    __shared__ int value;
    if (!threadIdx.x) value = data[0];
    PTX("fence.mbarrier_init.release.cluster;");
    if (Fixed) __syncthreads();
    PTX("barrier.cluster.arrive.relaxed; barrier.cluster.wait;"); // <-- here
    data[512 + blockIdx.x * 64 + threadIdx.x] = value;
}
SCENARIO(barrier_fence_is_taken_for_a_release) { run(EITHER(fences_only_barriers), 64, 2); }

// bug: data-race error: may come after its owner has exited
KERNEL PAIR leaves_first(int *data) {
    __shared__ uint64_t done;
    if (!threadIdx.x) INIT(&done, 1 + 128);
    CLUSTER_SYNC();
    // The flag, which orders nothing, makes the peer's arrival come first in this run.
    if (!blockIdx.x) {
        while (atomicAdd(data, 0) == 1) {}
        ARRIVE(&done);
        if (Fixed) WAIT(&done, 0);
    } else if (!threadIdx.x) {
        PTX("mbarrier.arrive.shared::cluster.b64 _, [%0];", "r"(in_peer(&done))); // <-- here
        atomicAdd(data, 1);
    }
}
SCENARIO(exit_before_one_arrival_among_many) { run(EITHER(leaves_first), 128, 2); }

// bug: data-race error: asynchronous copy that has not been waited for
KERNEL reuses_tile(int *data) {
    __shared__ __align__(16) int tile[WORDS];
    __shared__ uint64_t full;
    INIT(&full, 1);
    EXPECT(&full, TILE_BYTES);
    COPY(tile, data, &full);
    if (Fixed) WAIT(&full, 0);
    INIT(tile, 1); // <-- here
    WAIT(&full, 0);
}
SCENARIO(barrier_is_set_up_under_a_copy) { run(EITHER(reuses_tile), 1); }

// bug: data-race error: races with a read by another warp
KERNEL doubles_in_place(int *data) {
    __shared__ __align__(16) int tile[64];
    __shared__ cuda::barrier<cuda::thread_scope_block> full;
    if (!threadIdx.x) init(&full, blockDim.x);
    __syncthreads();
    for (int round = 0; round < 2; round++) {
        if (!threadIdx.x) cuda::memcpy_async(tile, data + round * 64, cuda::aligned_size_t<16>(sizeof tile), full);
        full.arrive_and_wait();
        tile[threadIdx.x] *= 2;
        __syncthreads();
        data[512 + threadIdx.x] += tile[63 - threadIdx.x]; // <-- here
        if (Fixed) __syncthreads();
    }
}
SCENARIO(memcpy_async_needs_a_barrier_but_no_fence) { run(EITHER(doubles_in_place), 64); }
