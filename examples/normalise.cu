// kind: arithmetic-fault
// severity: warning
// says: 0 / 0
// One of the vectors is zero, so dividing it by its length makes a NaN, which a later kernel adds into the total.
#include <cstdio>

__global__ void normalise(float2 *vectors) {
    float2 &v = vectors[threadIdx.x];
    float length = sqrtf(v.x * v.x + v.y * v.y);
#ifdef FIXED
    length = fmaxf(length, 1e-12f);
#endif
    v = {v.x / length, v.y / length}; // <-- here
}

__global__ void add_up(const float2 *vectors, float *total) { atomicAdd(total, vectors[threadIdx.x].x); }

int main() {
    float2 vectors[] = {{2, 0}, {0, 5}, {0, 0}, {7, 0}}, *d_vectors;
    float total = 0, *d_total;
    cudaMalloc(&d_vectors, sizeof vectors);
    cudaMalloc(&d_total, sizeof total);
    cudaMemcpy(d_vectors, vectors, sizeof vectors, cudaMemcpyHostToDevice);
    cudaMemset(d_total, 0, sizeof total);
    normalise<<<1, 4>>>(d_vectors);
    add_up<<<1, 4>>>(d_vectors, d_total);
    cudaMemcpy(&total, d_total, sizeof total, cudaMemcpyDeviceToHost);
    cudaFree(d_vectors);
    cudaFree(d_total);
    puts(total == 2 ? "ok" : "wrong");
}
