// usage: long_runs STEP...
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

enum { BLOCKS = 200, THREADS = 128 };

__global__ void spill(int *values) { values[threadIdx.x + 1] = 1; }

// It would take hours. With `spills`, its first block writes too far.
__global__ void grind(int *values, bool spills) {
    if (spills && blockIdx.x == 0) values[-1] = 1;
    unsigned hash = blockIdx.x;
    for (int i = 0; i < 100000; i++) hash = hash * 31 + (hash >> 7);
    if (hash == 12345 && threadIdx.x == 0) atomicAdd(values, 1);
}

// Threads from `first` on race in shared memory, in blocks from `first` on. The last block also races on `late`.
__global__ void flood(int *values, int *late, unsigned first) {
    __shared__ int cells[THREADS];
    unsigned t = threadIdx.x;
    cells[t] = t;
    __syncthreads();
    if (t >= first && blockIdx.x >= first)
        for (int round = 1; round < 64; round++) cells[t] = cells[t ^ 1] + round;
    __syncthreads();
    values[blockIdx.x * THREADS + t] = cells[t];
    if (late && blockIdx.x == BLOCKS - 1) *late = t;
}

// Each block waits for the one after it, so all are parked before the first can end.
__global__ void relay(int *flags) {
    while (blockIdx.x + 1 < gridDim.x && atomicAdd(&flags[blockIdx.x + 1], 0) == 0) continue;
    atomicExch(&flags[blockIdx.x], 1);
}

__global__ void count_under_lock(int *lock, int *total) {
    while (atomicCAS(lock, 0, 1) != 0) continue;
    __threadfence();
    ++*total;
    __threadfence();
    atomicExch(lock, 0);
}

__global__ void set(int *cell, int value) { *cell = value; }

static int fetch(const int *cell) {
    int value;
    cudaMemcpy(&value, cell, sizeof value, cudaMemcpyDeviceToHost);
    return value;
}

// With `clashes`, the last node writes the cell of an early one.
static void wide_graph(int *values, bool clashes) {
    enum { NODES = 300 };
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    cudaGraphCreate(&graph, 0);
    for (int i = 1; i <= NODES; i++) {
        int *cell = values + (clashes && i == NODES ? 2 : i);
        void *arguments[] = {&cell, &i};
        cudaKernelNodeParams parameters = {reinterpret_cast<void *>(set), 1, 1, 0, arguments};
        cudaGraphNode_t node;
        cudaGraphAddKernelNode(&node, graph, nullptr, 0, &parameters);
    }
    cudaGraphInstantiate(&executable, graph);
    cudaGraphLaunch(executable, nullptr);
    printf("%d\n", fetch(values + NODES - 1));
    cudaGraphExecDestroy(executable);
    cudaGraphDestroy(graph);
}

// With `too_soon`, the host writes a buffer that a copy, many copies back, may still be reading.
static void registered_buffers(int *values, bool too_soon) {
    enum { PAGE = 4096, BUFFERS = 40 };
    char *pages = static_cast<char *>(memset(aligned_alloc(PAGE, BUFFERS * PAGE), 0, BUFFERS * PAGE));
    for (int i = 0; i < BUFFERS; i++) {
        char *buffer = pages + i * 7 % BUFFERS * PAGE;
        *buffer = i;
        cudaHostRegister(buffer, PAGE, cudaHostRegisterDefault);
        cudaMemcpyAsync(values, buffer, PAGE, cudaMemcpyHostToDevice);
    }
    if (!too_soon) cudaDeviceSynchronize();
    pages[7 * PAGE] = 9; // <-- here
    printf("%d\n", fetch(values));
    for (int i = 0; i < BUFFERS; i++) cudaHostUnregister(pages + i * 11 % BUFFERS * PAGE);
    free(pages);
}

int main(int argc, char **argv) {
    int *values, *small;
    cudaMalloc(&values, BLOCKS * THREADS * sizeof(int));
    cudaMalloc(&small, 32 * sizeof(int));
    cudaMemset(values, 0, BLOCKS * THREADS * sizeof(int));
    for (const std::string &step : std::vector<std::string>(argv + 1, argv + argc)) {
        if (step == "say") puts("said");
        if (step == "spill") spill<<<1, 32>>>(small);
        if (step == "bad_copy") cudaMemcpy(small, values, 256, cudaMemcpyDeviceToDevice);
        if (step == "grind" || step == "grind_and_spill") grind<<<1 << 24, 32>>>(values, step != "grind");
        if (step == "flood") flood<<<BLOCKS, THREADS>>>(values, small, 0);
        if (step == "half_flood") flood<<<BLOCKS, THREADS>>>(values, nullptr, THREADS / 2);
        if (step == "relay") relay<<<1000, 1>>>(values);
        if (step == "lock") count_under_lock<<<40, 64>>>(values + 1, values);
        if (step == "fetch") printf("%d\n", fetch(values));
        if (step == "graph" || step == "graph_clash") wide_graph(values, step != "graph");
        if (step == "buffers" || step == "buffer_too_soon") registered_buffers(values, step != "buffers");
        cudaDeviceSynchronize();
    }
    cudaFree(values);
    cudaFree(small);
}
