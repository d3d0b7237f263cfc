// Overflows that stay inside one object, built with -G. The marks are as in bad_values.cu.
#include "scenarios.cuh"

#include <nvtx3/nvToolsExtMem.h>

// Members and rows

struct Particle {
    float position[3], velocity[3];
    int kind;
    __device__ void push(int axis) {
        position[axis] += 1; // <-- in_method: the member 'this->position'
    }
};

__global__ void damp(Particle *all, int axes) {
    for (int axis = 0; axis < axes; axis++)
        all[threadIdx.x].velocity[axis] = 0; // <-- through_pointer: write past the end of the member 'all[].velocity'
}
SCENARIO(through_pointer) { damp<<<1, 4>>>(Buffer<Particle>(4, {}), fixed ? 3 : 4); }

__global__ void pushAll(Particle *all, int axis) { all[threadIdx.x].push(axis); }
SCENARIO(in_method) { pushAll<<<1, 4>>>(Buffer<Particle>(4, {}), fixed ? 2 : 3); }

__global__ void halo(float *out, int width) {
    __shared__ float tile[4][8];
    for (int i = 0; i < 8; i++) tile[threadIdx.x][i] = i;
    __syncthreads();
    if (threadIdx.x < 3) out[threadIdx.x] = tile[threadIdx.x][width]; // <-- next_row: the index is 8, and it has 8
}
SCENARIO(next_row) { halo<<<1, 4>>>(Buffer<float>(4), fixed ? 7 : 8); }

__device__ short board[3][4][5];
__global__ void mark(int plane, int row, int column) {
    board[plane][row][column] = 1; // <-- previous_plane: before the start of a row, 'board[]'
}
SCENARIO(previous_plane) { mark<<<1, 1>>>(1, fixed ? 0 : -1, 2); }

struct Stack {
    char name[6];
    short depth;
};
__global__ void label(int *out, int length) {
    Stack stack = {};
    for (int i = 0; i < length; i++) stack.name[i] = 'a'; // <-- first_member: 'stack.name'
    *out = stack.depth;
}
SCENARIO(first_member) { label<<<1, 1>>>(Buffer<int>(1), fixed ? 6 : 7); }

struct Tables {
    int count, bins[4], spare[4];
};
struct Job {
    int id;
    Tables *tables;
};
__global__ void tally(Job job, int bin) {
    atomicAdd(&job.tables->bins[bin], 1); // <-- loaded_pointer: 'job.tables->bins'
}
SCENARIO(loaded_pointer) { tally<<<1, 1>>>({0, Buffer<Tables>(1, {})}, fixed ? 3 : 4); }

__global__ void shove(Particle *one, int axis) {
    one->position[axis] = 1; // <-- first_through_pointer: the member 'one->position'
}
SCENARIO(first_through_pointer) { shove<<<1, 1>>>(Buffer<Particle>(1, {}), fixed ? 2 : 3); }

__global__ void topRow() {
    board[0][0][threadIdx.x] = 1; // <-- first_row: the index is 5, and it has 5
}
SCENARIO(first_row) { topRow<<<1, fixed ? 5 : 6>>>(); }

struct Message {
    int length, words[1];
};
__device__ float sum(const float *values, int count) { return count ? values[count - 1] + sum(values, count - 1) : 0; }
__global__ void flatWalks(Particle *all, Message *message, float *out, int row) {
    __shared__ float tile[4][8];
    __shared__ Particle one, some[2];
    float *flat = &tile[row][0];
    for (int i = 0; i < 32; i++) flat[i] = (&tile[0][0])[i] = ((float *)tile)[i] = i;
    for (int i = 0; i < sizeof one / sizeof(float); i++) ((float *)&one)[i] = ((float *)&all[row])[i];
    for (int i = 0; i < 14; i++) ((float *)some)[i] = ((float *)all)[i];
    for (int i = 0; i < 32; i++) ((float *)tile)[i] = tile[0][i % 8];
    for (int i = row; i < 6 + row; i++) (&all->position[0])[i] = all->position[i % 3];
    *out = sum(tile[row], 12) + *(one.velocity + (row + 3) - 1) + message->words[row + 3];
}
SCENARIO(flat_walks) { flatWalks<<<1, 1>>>(Buffer<Particle>(2, {}), Buffer<Message>(4, {}), Buffer<float>(1), 0); }

// Pieces of a pool: four of 64 words, with no gaps.

struct Pool {
    Buffer<int> memory{256, 0};
    Pool() {
        nvtxDomainHandle_t domain = nvtxDomainCreateA("pool");
        nvtxMemVirtualRangeDesc_t whole = {1024, memory.data}, pieces[4];
        nvtxMemHeapDesc_t heap = {NVTX_EXT_COMPATID_MEM, sizeof heap};
        heap.usage = NVTX_MEM_HEAP_USAGE_TYPE_SUB_ALLOCATOR, heap.type = NVTX_MEM_TYPE_VIRTUAL_ADDRESS;
        heap.typeSpecificDescSize = sizeof whole, heap.typeSpecificDesc = &whole;
        for (int i = 0; i < 4; i++) pieces[i] = {256, piece(i)};
        nvtxMemRegionsRegisterBatch_t batch = {NVTX_EXT_COMPATID_MEM, sizeof batch};
        batch.regionType = NVTX_MEM_TYPE_VIRTUAL_ADDRESS, batch.heap = nvtxMemHeapRegister(domain, &heap);
        batch.regionCount = 4, batch.regionDescElementSize = sizeof whole, batch.regionDescElements = pieces;
        nvtxMemRegionsRegister(domain, &batch);
    }
    int *piece(int index) { return memory.data + 64 * index; }
};

__global__ void clear(int *out) {
    out[threadIdx.x] = 0; // <-- first_piece: write past the end
}
SCENARIO(first_piece) { clear<<<1, fixed ? 64 : 96>>>(Pool().piece(0)); }

__global__ void difference(const int *x, int *out, bool guards) {
    int i = threadIdx.x;
    if (i || !guards) out[i] = x[i - 1]; // <-- piece_before: read before the start
}
SCENARIO(piece_before) {
    Pool pool;
    difference<<<1, 64>>>(pool.piece(1), pool.piece(3), fixed);
}

__global__ void histogram(const int *keys, int *bins) {
    bins[keys[threadIdx.x] + threadIdx.x] = 1; // <-- loaded_index: past the end
}
SCENARIO(loaded_index) { histogram<<<1, 8>>>(Buffer<int>(8, 1, fixed ? 50 : 130), Pool().piece(1)); }

__global__ void rows(int *out, int width) {
    out[blockIdx.x * width + threadIdx.x] = 1; // <-- wrong_pitch: write past the end
}
SCENARIO(wrong_pitch) { rows<<<4, 16>>>(Pool().piece(2), fixed ? 16 : 24); }

__global__ void walk(int *at, int count) {
    for (; count--; at++) *at = count; // <-- moving_pointer: write past the end
}
SCENARIO(moving_pointer) { walk<<<1, 1>>>(Pool().piece(1) + 60, fixed ? 4 : 5); }

__global__ void countKeys(int *bins) {
    atomicAdd(&bins[threadIdx.x], 1); // <-- atomic_in_piece: past the end
}
SCENARIO(atomic_in_piece) { countKeys<<<1, fixed ? 64 : 65>>>(Pool().piece(1)); }

__device__ void put(int *to, int index, int value) {
    to[index] = value; // <-- piece_in_function: write past the end
}
__global__ void putBoth(int *a, int *b) {
    if (threadIdx.x < 64) put(a, threadIdx.x, 1);
    put(b, threadIdx.x, 2);
}
SCENARIO(piece_in_function) {
    Pool pool;
    putBoth<<<1, fixed ? 64 : 80>>>(pool.piece(0), pool.piece(1));
}

__device__ int get(const int *base, int offset) { return base[offset + threadIdx.x]; }
__global__ void byOffsets(int *base, int *end, int words, size_t bytes, const int *starts) {
    int i = threadIdx.x;
    base[words + i] = ((int *)((char *)base + bytes))[i] + base[starts[0] + i] + end[-1 - i];
    end[i] = get(base, words) + get(base, starts[0] - 64);
}
SCENARIO(offsets_between_pieces) {
    Pool pool;
    byOffsets<<<1, 32>>>(pool.piece(0), pool.piece(3), 64, 512, Buffer<int>(1, 192));
    rows<<<4, 64>>>(pool.piece(0), 64);
}

// Never-written values

__global__ void choose(int *out, int which) {
    int chosen;
    if (which) chosen = which;
    out[0] = chosen * 2; // <-- unset_variable: never given a value, 'chosen'
}
SCENARIO(unset_variable) {
    Buffer<int> out(1);
    choose<<<1, 1>>>(out, fixed);
    out.fetch();
}

__global__ void partial(int *out, int count) {
    int sums[4];
    for (int i = 0; i < count; i++) sums[i] = i;
    out[0] = sums[3] + 1; // <-- unfetched_local: local 'sums'
}
SCENARIO(unfetched_local) { partial<<<1, 1>>>(Buffer<int>(1), fixed ? 4 : 3); }

__global__ void count(int *total) {
    atomicAdd(total, 1); // <-- unfetched_atomic: which the host never fetched
}
SCENARIO(unfetched_atomic) {
    Buffer<int> total(1);
    if (fixed) cudaMemset(total, 0, sizeof(int));
    count<<<1, 32>>>(total);
}

__global__ void neighbours(float *out, int filled) {
    __shared__ float slots[32];
    if (threadIdx.x < filled) slots[threadIdx.x] = 1;
    __syncthreads();
    out[threadIdx.x] = slots[31 - threadIdx.x] * 2; // <-- unfetched_shared: shared 'slots'
}
SCENARIO(unfetched_shared) { neighbours<<<1, 32>>>(Buffer<float>(32), fixed ? 32 : 30); }

__global__ void scale(const float *x, float *out) {
    out[threadIdx.x] = x[threadIdx.x] * 2; // <-- unfetched_input: a result in global memory
}
SCENARIO(unfetched_input) {
    Buffer<float> x(32), out(32);
    cudaMemset(x, 0, fixed ? 32 * sizeof(float) : 32);
    scale<<<1, 32>>>(x, out);
}

__global__ void bump(float *x) {
    x[threadIdx.x] += 1; // <-- unfetched_at_exit: which the host never fetched
}
SCENARIO(unfetched_at_exit) {
    float *x;
    cudaMalloc(&x, 32 * sizeof(float));
    if (fixed) cudaMemset(x, 0, 32 * sizeof(float));
    bump<<<1, 32>>>(x);
    if (fixed) cudaFree(x);
}

__global__ void copy(const float *x, float *out) { out[threadIdx.x] = x[threadIdx.x]; }
SCENARIO(spare_rows) {
    Buffer<float> x(32), scaled(32), copied(32), redone(32);
    cudaMemset(x, 0, 20 * sizeof(float));
    scale<<<1, 32>>>(x, scaled);
    scaled.fetch(20);
    copy<<<1, 32>>>(x, copied);
    scale<<<1, 32>>>(x, redone);
    cudaMemset(redone, 0, 32 * sizeof(float));
}
