// For debugging host code and kernels together; the argument chooses a part. A comment with a colon names its line.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <thread>
#include <unistd.h>

__device__ int calls = 40;
thread_local int own = 6;

__global__ void doubles(int *out, int count) {
    const int id = blockIdx.x * blockDim.x + threadIdx.x; // : first
    if (id >= count) return;

    out[id] = id; // : store
    __syncthreads();
    int twice = out[id] * 2; // : twice
    out[id] = twice;         // : last
}

__global__ void counts() { calls++; }

__global__ void unused(int *out) {
    *out = 1; // : unused
}

__global__ void waits(volatile int *flag) {
    while (!*flag) continue;
}

__global__ void averages(float *out, int *never_written) {
    float sum = 0;
    for (int i = 0; i < 6; i++) {
        float gap = i - (int)threadIdx.x;
        float share = gap / gap; // : nan
        sum += share;
    }
    int unset = never_written[threadIdx.x]; // : unset
    int more = unset + 1;
    out[threadIdx.x] = sum + 0 * more; // : result
}

static void launch(int *data, int count) {
    doubles<<<2, 128>>>(data, count); // : launch
    cudaDeviceSynchronize();          // : after
}

int main(int argc, char **argv) {
    auto wants = [&](const char *name) { return argc > 1 && !strcmp(argv[1], name); };
    int host[4] = {1, 2, 3, 4}, *data, *managed;
    cudaMalloc(&data, 256 * sizeof(int));
    cudaMallocManaged(&managed, 8192);
    cudaMemcpy(data, host, sizeof host, cudaMemcpyHostToDevice);
    counts<<<1, 1>>>();
    cudaMemcpy(host, data, sizeof host, cudaMemcpyDeviceToHost); // : fetch
    printf("host %d %d\n", host[0], host[3]);
    if (wants("launch")) launch(data, 224); // : call
    if (wants("thread")) std::thread(launch, data, 256).join();
    if (wants("queued")) {
        *managed = 0;
        waits<<<1, 1>>>(managed);
        doubles<<<1, 32>>>(data, 32); // : queued
        *(volatile int *)managed = 1;
    }
    if (wants("api")) {
        int count = 32;
        void *arguments[] = {&data, &count};
        cudaLaunchKernel((void *)doubles, 1, 32, arguments); // : api
    }
    if (wants("nan")) averages<<<1, 8>>>((float *)data, data + 128);
    if (wants("children")) own = WEXITSTATUS(system("exit 3")) + (fork() ? 0 : (_exit(0), 0));
    if (wants("sleep")) pause();
    if (wants("unused")) unused<<<1, 1>>>(data);
    cudaDeviceSynchronize(); // : end
    cudaFree(managed);
    return cudaFree(data);
}
