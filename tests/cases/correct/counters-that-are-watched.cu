// run: --jobs 2
// Busy counters that a block waits for, and one in host memory that is registered from an odd place.
#include <cstdio>
const unsigned BLOCKS = 128, THREADS = 256, ADDS = 16, STEP = 0x30003;

__global__ void count_and_wait(unsigned *counter, unsigned *seen) {
  for (int i = 0; blockIdx.x && i < ADDS; i++) atomicAdd(counter, 1);
  if (blockIdx.x || threadIdx.x) return;
  unsigned now = 0;
  while (now < (BLOCKS - 1) * THREADS * ADDS) now = atomicAdd(counter, 0);
  *seen = now;
}

__global__ void count(unsigned *counter) {
  for (int i = 0; i < ADDS; i++) atomicAdd(counter, STEP);
}

int main() {
  unsigned *words, seen;
  cudaMalloc(&words, 2 * sizeof *words);
  cudaMemset(words, 0, 2 * sizeof *words);
  count_and_wait<<<BLOCKS, THREADS>>>(words, words + 1);
  cudaMemcpy(&seen, words + 1, sizeof seen, cudaMemcpyDeviceToHost);
  cudaFree(words);

  alignas(4096) static unsigned page[1024];
  char *start = (char *)page + 2, *mapped;
  cudaHostRegister(start, 26, cudaHostRegisterMapped);
  cudaHostGetDevicePointer(&mapped, start, 0);
  count<<<BLOCKS, THREADS>>>((unsigned *)(mapped + 22));
  cudaDeviceSynchronize();
  cudaHostUnregister(start);
  bool right = seen == (BLOCKS - 1) * THREADS * ADDS && page[6] == BLOCKS * THREADS * ADDS * STEP;
  puts(right ? "ok" : "wrong");
  return !right;
}
