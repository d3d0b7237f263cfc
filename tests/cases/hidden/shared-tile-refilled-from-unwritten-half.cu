// kind: uninitialized-read
// The first round fills the whole tile. The second refills it from a half of the input that was never uploaded.
#include <cstdio>
#include <vector>
const int TILE = 64, ROUNDS = 2;

__global__ void count_rises(const int *in, int *rises) {
  __shared__ int tile[TILE];
  for (int round = 0; round < ROUNDS; round++) {
    tile[threadIdx.x] = in[round * TILE + threadIdx.x];  // <-- here
    __syncthreads();
    if (tile[threadIdx.x ^ 1] > 0) atomicAdd(rises, 1);  // <-- here
    __syncthreads();
  }
}

int main() {
  std::vector<int> host(ROUNDS * TILE, 1);
  int *in, *rises, got;
  cudaMalloc(&in, host.size() * sizeof(int));
  cudaMalloc(&rises, sizeof(int));
  cudaMemset(rises, 0, sizeof(int));
#ifdef FIXED
  cudaMemcpy(in, host.data(), host.size() * sizeof(int), cudaMemcpyHostToDevice);
#else
  cudaMemcpy(in, host.data(), TILE * sizeof(int), cudaMemcpyHostToDevice);
#endif
  count_rises<<<1, TILE>>>(in, rises);
  cudaMemcpy(&got, rises, sizeof got, cudaMemcpyDeviceToHost);
  cudaFree(in);
  cudaFree(rises);
  puts(got == ROUNDS * TILE ? "ok" : "wrong");
  return got != ROUNDS * TILE;
}
