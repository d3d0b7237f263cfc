// Every way to write global memory, each in place, so that a write that is not undone or not made again shows.
// With an argument, one of the last threads also overflows.
#include <cstdio>
#include <vector>

enum { THREADS = 1 << 15, BINS = 1 << 13, FAR = 4099 };

struct Buffers {
    int *words, *rows, *scattered, *edge, *bins, *tickets;
    unsigned char *bytes;
    int4 *vectors;
    float *sums;
};

__device__ __noinline__ void bump(int *word) {
    *word += 1; // : callee
}

__global__ void update(Buffers b, bool overflows) {
    int id = blockIdx.x * blockDim.x + threadIdx.x;
    bump(b.words + id);
    b.bytes[id] += 1;
    b.rows[id % 32 * (THREADS / 32) + id / 32] += 1;
    b.scattered[id * FAR % THREADS] += 1;
    if (id % 32 < 20) b.edge[id] += 1;
    int4 old = b.vectors[id];
    b.vectors[id] = {old.x + 1, old.y + 1, old.z + 1, old.w + 1};
    atomicAdd(b.bins + id * FAR % BINS, 1);
    atomicAdd(b.sums + id % BINS, 1.0f);
    b.tickets[1 + atomicAdd(b.tickets, 1)] += 1;
    if (overflows && id == THREADS - 300) b.edge[THREADS] = 0; // : overflow
}

static int wrong;

template <class T> static T *filled(size_t count, T value) {
    T *memory;
    cudaMalloc(&memory, count * sizeof(T));
    cudaMemcpy(memory, std::vector<T>(count, value).data(), count * sizeof(T), cudaMemcpyHostToDevice);
    return memory;
}

template <class T, class Rule> static void expect(T *memory, size_t count, Rule value_at) {
    std::vector<T> host(count);
    cudaMemcpy(host.data(), memory, count * sizeof(T), cudaMemcpyDeviceToHost);
    for (size_t i = 0; i < count; i++) wrong += host[i] != T(value_at(i));
    cudaFree(memory);
}

int main(int argc, char **) {
    Buffers b = {filled(THREADS, 0),     filled(THREADS, 5), filled(THREADS, 5),
                 filled(THREADS, 5),     filled(BINS, 5),    filled(THREADS + 1, 0),
                 filled<unsigned char>(THREADS, 5), (int4 *)filled(4 * THREADS, 5), filled(BINS, 5.0f)};
    update<<<THREADS / 128, 128>>>(b, argc > 1);
    auto six = [](size_t) { return 6; };
    auto nine = [](size_t) { return 5 + THREADS / BINS; };
    expect(b.words, THREADS, [](size_t) { return 1; });
    expect(b.rows, THREADS, six), expect(b.scattered, THREADS, six), expect(b.bytes, THREADS, six);
    expect((int *)b.vectors, 4 * THREADS, six), expect(b.bins, BINS, nine), expect(b.sums, BINS, nine);
    expect(b.edge, THREADS, [](size_t i) { return 5 + (i % 32 < 20); });
    expect(b.tickets, THREADS + 1, [](size_t i) { return i ? 1 : THREADS; });
    printf("%d wrong\n", wrong);
}
