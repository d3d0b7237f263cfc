// run: --jobs 4
// Many adds to a few words, whose sums must be whole wherever a thread or the host may look at them.
#include <cstdio>
#include <vector>
const int BLOCKS = 64, THREADS = 128, ADDS = 40, BINS = 256, EACH_BLOCK = THREADS * ADDS;

__global__ void histogram(unsigned *bins) {
  for (int i = 0; i < ADDS; i++) atomicAdd(&bins[(threadIdx.x * 2 + i) % BINS], 1);
}

// Each block has a row of counters, and reads it plainly before and after it counts.
__global__ void count_and_read(unsigned *rows, unsigned *seen) {
  unsigned *row = rows + blockIdx.x * THREADS;
  for (int round = 0; round < 8; round++) {
    unsigned before = row[threadIdx.x];
    __syncthreads();
    for (int i = 0; i < 4 * ADDS; i++) atomicAdd(&row[(threadIdx.x + i) % THREADS], 1);
    __syncthreads();
    seen[blockIdx.x * THREADS + threadIdx.x] += row[threadIdx.x] - before;
  }
}

__global__ void count_and_take(unsigned *counters, unsigned *seen) {
  for (int i = 0; i < ADDS; i++) atomicAdd(&counters[blockIdx.x], 1);
  __syncthreads();
  if (threadIdx.x == 0) seen[blockIdx.x] = atomicExch(&counters[blockIdx.x], 0);
}

template <bool FENCED> __global__ void last_block_reads(unsigned *total, unsigned *ticket, unsigned *seen) {
  for (int i = 0; i < ADDS; i++) atomicAdd(total, 1);
  if (FENCED) __threadfence();
  __syncthreads();
  if (threadIdx.x == 0 && atomicInc(ticket, BLOCKS) == BLOCKS - 1) {
    if (FENCED) __threadfence();
    *seen = atomicOr(total, 0);
  }
}

static std::vector<unsigned *> buffers;

static unsigned *zeroed(int count) {
  cudaMalloc(&buffers.emplace_back(), count * sizeof(unsigned));
  cudaMemset(buffers.back(), 0, count * sizeof(unsigned));
  return buffers.back();
}

static bool all_are(const unsigned *values, int count, unsigned wanted) {
  std::vector<unsigned> got(count);
  cudaMemcpy(got.data(), values, count * sizeof(unsigned), cudaMemcpyDeviceToHost);
  return got == std::vector<unsigned>(count, wanted);
}

int main() {
  unsigned *bins = zeroed(BINS), *read = zeroed(BLOCKS * THREADS), *taken = zeroed(BLOCKS), *last = zeroed(2);
  histogram<<<BLOCKS, THREADS>>>(bins);
  count_and_read<<<BLOCKS, THREADS>>>(zeroed(BLOCKS * THREADS), read);
  count_and_take<<<BLOCKS, THREADS>>>(zeroed(BLOCKS), taken);
  last_block_reads<true><<<BLOCKS, THREADS>>>(zeroed(1), zeroed(1), last);
  last_block_reads<false><<<BLOCKS, THREADS>>>(zeroed(1), zeroed(1), last + 1);
  bool right = all_are(bins, BINS, BLOCKS * EACH_BLOCK / BINS) && all_are(read, BLOCKS * THREADS, 8 * 4 * ADDS) &&
               all_are(taken, BLOCKS, EACH_BLOCK) && all_are(last, 2, BLOCKS * EACH_BLOCK);
  for (unsigned *buffer : buffers) cudaFree(buffer);
  puts(right ? "ok" : "wrong");
  return !right;
}
