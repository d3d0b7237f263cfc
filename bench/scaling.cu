// usage: scaling WHAT COUNT
//
// Does COUNT of one thing, and checks the result.
#include "check.h"
#include "clocks.h"

#include <cstring>
#include <map>
#include <string>
#include <vector>

__global__ void count_threads(unsigned *total) {
    int present = __syncthreads_count(1);
    if (threadIdx.x == 0) atomicAdd(total, present);
}

__global__ void increment(unsigned *values, size_t count) {
    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) values[i]++;
}

// Every block hands its result over through one atomic, and the last adds them up.
__global__ void hand_over(unsigned *results, unsigned *tickets) {
    if (threadIdx.x != 0) return;
    results[blockIdx.x] = 1;
    __threadfence();
    if (atomicAdd(tickets, 1) != gridDim.x - 1) return;
    __threadfence();
    for (unsigned block = 1; block < gridDim.x; block++) results[0] += results[block];
}

// Each block adds one to the sum of the block before it, once that has been made known.
__global__ void relay(unsigned *sums, unsigned *flags) {
    if (threadIdx.x != 0) return;
    unsigned block = blockIdx.x;
    while (block > 0 && atomicAdd(&flags[block - 1], 0) == 0) continue;
    __threadfence();
    sums[gridDim.x - 1 - block] = block > 0 ? sums[gridDim.x - block] + 1 : 1;
    __threadfence();
    atomicExch(&flags[block], 1);
}

__global__ void count_under_lock(unsigned *total, unsigned *lock) {
    while (atomicCAS(lock, 0, 1) != 0) continue;
    __threadfence();
    ++*total;
    __threadfence();
    atomicExch(lock, 0);
}

namespace {

size_t touched_bytes;

unsigned *zeroed(size_t count) {
    unsigned *values;
    CHECK(cudaMalloc(&values, count * sizeof *values));
    CHECK(cudaMemset(values, 0, count * sizeof *values));
    touched_bytes += count * sizeof *values;
    return values;
}

unsigned take(unsigned *values, size_t index = 0) {
    unsigned value;
    CHECK(cudaMemcpy(&value, values + index, sizeof value, cudaMemcpyDeviceToHost));
    CHECK(cudaFree(values));
    return value;
}

bool threads(unsigned count) {
    unsigned *total = zeroed(1);
    count_threads<<<count / 250, 250>>>(total);
    return take(total) == count / 250 * 250;
}

bool data(unsigned count) {
    unsigned *values = zeroed(count);
    increment<<<1024, 256>>>(values, count);
    return take(values, count - 1) == 1;
}

// No device is involved. On a virtual machine, new pages may cost more each when there are many.
bool pages(unsigned count) {
    std::vector<unsigned> values(count, count);
    touched_bytes += count * sizeof count;
    return values[count / 2] == count;
}

bool launches(unsigned count) {
    unsigned *values = zeroed(32);
    for (unsigned i = 0; i < count; i++) increment<<<1, 32>>>(values, 32);
    return take(values) == count;
}

bool allocations(unsigned count) {
    std::vector<unsigned *> all(count);
    for (unsigned *&values : all) values = zeroed(64);
    for (unsigned *values : all) increment<<<1, 64>>>(values, 64);
    unsigned total = 0;
    for (unsigned *values : all) total += take(values);
    return total == count;
}

bool copies(unsigned count) {
    unsigned *values = zeroed(32), host[32] = {};
    for (unsigned i = 0; i < count; i++) {
        CHECK(cudaMemcpy(values, host, sizeof host, cudaMemcpyHostToDevice));
        increment<<<1, 32>>>(values, 32);
        CHECK(cudaMemcpy(host, values, sizeof host, cudaMemcpyDeviceToHost));
    }
    return take(values) == count;
}

bool fences(unsigned count) {
    unsigned *results = zeroed(count), *tickets = zeroed(1);
    hand_over<<<count, 32>>>(results, tickets);
    return take(results) == count && take(tickets) == count;
}

bool chain(unsigned count) {
    unsigned *sums = zeroed(count), *flags = zeroed(count);
    relay<<<count, 32>>>(sums, flags);
    return take(sums) == count && take(flags) == 1;
}

bool lock(unsigned count) {
    unsigned *total = zeroed(1), *word = zeroed(1);
    count_under_lock<<<count / 128, 128>>>(total, word);
    return take(total) == count && take(word) == 0;
}

bool registered(unsigned count) {
    const size_t page = 4096;
    unsigned *target = zeroed(page / sizeof *target);
    std::vector<unsigned *> buffers(count);
    for (unsigned i = 0; i < count; i++) {
        buffers[i] = static_cast<unsigned *>(memset(aligned_alloc(page, 2 * page), 0, 2 * page));
        buffers[i][0] = i + 1;
        CHECK(cudaHostRegister(buffers[i], page, cudaHostRegisterDefault));
        CHECK(cudaMemcpyAsync(target, buffers[i], page, cudaMemcpyHostToDevice));
    }
    bool is_right = take(target) == count;
    for (unsigned *buffer : buffers) {
        CHECK(cudaHostUnregister(buffer));
        free(buffer);
    }
    return is_right;
}

// No node depends on another.
bool nodes(unsigned count) {
    unsigned *values = zeroed(count);
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    CHECK(cudaGraphCreate(&graph, 0));
    for (unsigned i = 0; i < count; i++) {
        unsigned *own = values + i;
        size_t one = 1;
        void *arguments[] = {&own, &one};
        cudaKernelNodeParams parameters = {reinterpret_cast<void *>(increment), 1, 1, 0, arguments};
        cudaGraphNode_t node;
        CHECK(cudaGraphAddKernelNode(&node, graph, nullptr, 0, &parameters));
    }
    CHECK(cudaGraphInstantiate(&executable, graph));
    CHECK(cudaGraphLaunch(executable, nullptr));
    bool is_right = take(values) == 1;
    CHECK(cudaGraphExecDestroy(executable));
    CHECK(cudaGraphDestroy(graph));
    return is_right;
}

} // namespace

int main(int argc, char **argv) {
    const std::map<std::string, bool (*)(unsigned)> tasks = {
        {"threads", threads},         {"data", data},     {"pages", pages},  {"launches", launches},
        {"allocations", allocations}, {"copies", copies}, {"fences", fences}, {"chain", chain}, {"lock", lock}, {"registered", registered}, {"nodes", nodes}};
    if (argc != 3 || !tasks.count(argv[1])) return 2;
    unsigned count = strtoul(argv[2], nullptr, 10);
    CHECK(cudaFree(nullptr));
    Stopwatch watch;
    watch.start();
    bool is_right = tasks.at(argv[1])(count);
    watch.stop();
    watch.print(argv[1], count, touched_bytes, 0);
    return !is_right;
}
