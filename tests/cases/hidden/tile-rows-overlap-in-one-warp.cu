// kind: data-race
// A block is 16 threads wide, so a warp holds two rows. The pitch is too short, and they write over each other.
#include <cstdio>
#include <vector>
const int WIDTH = 16, ROWS = 2;
#ifdef FIXED
const int PITCH = 20;
#else
const int PITCH = 12;
#endif

__global__ void number(int *image, int pitch, int rounds) {
  for (int round = 0; round < rounds; round++) {
    // The first round's rows are apart, whatever the pitch.
    image[threadIdx.y * (round ? pitch : 2 * WIDTH) + threadIdx.x] = threadIdx.y;  // <-- here
    __syncthreads();
  }
}

int main() {
  int *image;
  std::vector<int> got(4 * WIDTH);
  cudaMalloc(&image, got.size() * sizeof(int));
  cudaMemset(image, 0, got.size() * sizeof(int));
  number<<<1, dim3(WIDTH, ROWS)>>>(image, PITCH, 6);
  cudaMemcpy(got.data(), image, got.size() * sizeof(int), cudaMemcpyDeviceToHost);
  cudaFree(image);
  bool right = got[WIDTH - 1] == 0 && got[PITCH] == 1;
  puts(right ? "ok" : "wrong");
  return !right;
}
