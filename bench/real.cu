// usage: real [KERNEL...]
//
// Kernels as libraries write them. Each is checked against plain code on one core of the host, which is timed too, and
// printed as NAME-host.
#include "check.h"
#include "clocks.h"

#include <cub/block/block_reduce.cuh>
#include <cub/device/device_radix_sort.cuh>
#include <mma.h>
#include <thrust/device_ptr.h>
#include <thrust/scan.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <string>
#include <vector>

constexpr int THREADS = 256;

__global__ void softmax_rows(const float *in, float *out, int columns) {
    using Reduce = cub::BlockReduce<float, THREADS>;
    __shared__ Reduce::TempStorage scratch;
    __shared__ float highest, total;
    in += blockIdx.x * columns;
    out += blockIdx.x * columns;
    float value = -INFINITY;
    for (int i = threadIdx.x; i < columns; i += THREADS) value = fmaxf(value, in[i]);
    value = Reduce(scratch).Reduce(value, [](float a, float b) { return fmaxf(a, b); });
    if (threadIdx.x == 0) highest = value;
    __syncthreads();
    value = 0;
    for (int i = threadIdx.x; i < columns; i += THREADS) value += out[i] = expf(in[i] - highest);
    value = Reduce(scratch).Sum(value);
    if (threadIdx.x == 0) total = value;
    __syncthreads();
    for (int i = threadIdx.x; i < columns; i += THREADS) out[i] /= total;
}

// A warp for each row of a matrix in compressed rows.
__global__ void sparse_product(const int *starts, const int *columns, const float *values, const float *x, float *y) {
    int row = (blockIdx.x * THREADS + threadIdx.x) / 32, lane = threadIdx.x % 32;
    float sum = 0;
    for (int i = starts[row] + lane; i < starts[row + 1]; i += 32) sum += values[i] * x[columns[i]];
    for (int reach = 16; reach > 0; reach /= 2) sum += __shfl_down_sync(~0u, sum, reach);
    if (lane == 0) y[row] = sum;
}

// Every lane of a warp writes to a different line.
__global__ void transpose_naively(const float *in, float *out, int side) {
    int x = blockIdx.x * 32 + threadIdx.x, y = blockIdx.y * 8 + threadIdx.y;
    out[x * side + y] = in[y * side + x];
}

// A warp for each tile of the product, on the tensor cores.
__global__ void multiply_halves(const half *a, const half *b, float *out, int side) {
    using namespace nvcuda::wmma;
    int column = (blockIdx.x * THREADS + threadIdx.x) / 32 * 16, row = blockIdx.y * 16;
    fragment<matrix_a, 16, 16, 16, half, row_major> left;
    fragment<matrix_b, 16, 16, 16, half, row_major> right;
    fragment<accumulator, 16, 16, 16, float> sums;
    fill_fragment(sums, 0);
    for (int k = 0; k < side; k += 16) {
        load_matrix_sync(left, a + row * side + k, side);
        load_matrix_sync(right, b + k * side + column, side);
        mma_sync(sums, left, right, sums);
    }
    store_matrix_sync(out + row * side + column, sums, side, mem_row_major);
}

namespace {

size_t touched_bytes;

template <class T> struct Buffer {
    T *device;
    size_t count;
    explicit Buffer(size_t length) : count(length) {
        CHECK(cudaMalloc(&device, count * sizeof(T)));
        touched_bytes += count * sizeof(T);
    }
    explicit Buffer(const std::vector<T> &host) : Buffer(host.size()) {
        CHECK(cudaMemcpy(device, host.data(), count * sizeof(T), cudaMemcpyHostToDevice));
        touched_bytes += count * sizeof(T);
    }
    Buffer(const Buffer &) = delete;
    ~Buffer() { CHECK(cudaFree(device)); }
};

std::vector<float> random_floats(size_t count) {
    std::vector<float> values(count);
    for (size_t i = 0; i < count; i++) values[i] = scramble(i) % 1024 / 256.0f;
    return values;
}

template <class T, class OnDevice, class OnHost>
bool compare(const std::string &name, const Buffer<T> &out, double tolerance, OnDevice on_device, OnHost on_host) {
    std::vector<T> got(out.count), wanted(out.count);
    touched_bytes += 2 * out.count * sizeof(T);
    Stopwatch device, host;
    device.start();
    on_device();
    CHECK(cudaDeviceSynchronize());
    device.stop();
    host.start();
    on_host(wanted);
    host.stop();
    device.print(name.c_str(), out.count, touched_bytes, 0);
    host.print((name + "-host").c_str(), out.count, touched_bytes, 0);
    CHECK(cudaMemcpy(got.data(), out.device, out.count * sizeof(T), cudaMemcpyDeviceToHost));
    return std::equal(got.begin(), got.end(), wanted.begin(),
                      [=](double a, double b) { return std::abs(a - b) <= tolerance * b; });
}

bool sort() {
    std::vector<unsigned> keys(1 << 21);
    for (size_t i = 0; i < keys.size(); i++) keys[i] = scramble(i);
    Buffer<unsigned> in(keys), out(keys.size());
    size_t bytes;
    CHECK(cub::DeviceRadixSort::SortKeys(nullptr, bytes, in.device, out.device, int(keys.size())));
    Buffer<char> scratch(bytes);
    auto on_device = [&] {
        CHECK(cub::DeviceRadixSort::SortKeys(scratch.device, bytes, in.device, out.device, int(keys.size())));
    };
    return compare("sort", out, 0, on_device, [&](std::vector<unsigned> &sorted) {
        sorted = keys;
        std::sort(sorted.begin(), sorted.end());
    });
}

bool softmax() {
    const int rows = 4096, columns = 2000;
    std::vector<float> scores = random_floats(rows * columns);
    Buffer<float> in(scores), out(scores.size());
    auto on_device = [&] { softmax_rows<<<rows, THREADS>>>(in.device, out.device, columns); };
    return compare("softmax", out, 1e-4, on_device, [&](std::vector<float> &shares) {
        for (int start = 0; start < rows * columns; start += columns) {
            float highest = *std::max_element(&scores[start], &scores[start] + columns), total = 0;
            for (int i = start; i < start + columns; i++) total += shares[i] = std::exp(scores[i] - highest);
            for (int i = start; i < start + columns; i++) shares[i] /= total;
        }
    });
}

bool sparse() {
    const int rows = 1 << 18;
    std::vector<int> starts(1), columns;
    for (int row = 0; row < rows; row++) {
        for (int left = scramble(row) % 96; left > 0; left--) columns.push_back(scramble(columns.size()) % rows);
        starts.push_back(columns.size());
    }
    std::vector<float> values = random_floats(columns.size()), x = random_floats(rows);
    Buffer<int> device_starts(starts), device_columns(columns);
    Buffer<float> device_values(values), device_x(x), y(rows);
    auto on_device = [&] {
        sparse_product<<<rows * 32 / THREADS, THREADS>>>(device_starts.device, device_columns.device,
                                                         device_values.device, device_x.device, y.device);
    };
    return compare("sparse", y, 1e-4, on_device, [&](std::vector<float> &sums) {
        for (int row = 0; row < rows; row++)
            for (int i = starts[row]; i < starts[row + 1]; i++) sums[row] += values[i] * x[columns[i]];
    });
}

bool transpose() {
    const int side = 3008;
    std::vector<float> matrix = random_floats(side * side);
    Buffer<float> in(matrix), out(matrix.size());
    auto on_device = [&] {
        transpose_naively<<<dim3(side / 32, side / 8), dim3(32, 8)>>>(in.device, out.device, side);
    };
    return compare("transpose", out, 0, on_device, [&](std::vector<float> &turned) {
        for (int y = 0; y < side; y++)
            for (int x = 0; x < side; x++) turned[x * side + y] = matrix[y * side + x];
    });
}

bool prefix_sums() {
    std::vector<unsigned> values(1 << 23);
    for (size_t i = 0; i < values.size(); i++) values[i] = scramble(i) % 16;
    Buffer<unsigned> in(values), out(values.size());
    auto on_device = [&] {
        thrust::device_ptr<unsigned> start(in.device);
        thrust::inclusive_scan(start, start + values.size(), thrust::device_ptr<unsigned>(out.device));
    };
    return compare("prefix_sums", out, 0, on_device,
                   [&](std::vector<unsigned> &sums) { std::partial_sum(values.begin(), values.end(), sums.begin()); });
}

bool wmma() {
    const int side = 512;
    std::vector<float> matrix = random_floats(side * side);
    Buffer<half> in(std::vector<half>(matrix.begin(), matrix.end()));
    Buffer<float> out(matrix.size());
    auto on_device = [&] {
        multiply_halves<<<dim3(side / 16 * 32 / THREADS, side / 16), THREADS>>>(in.device, in.device, out.device, side);
    };
    return compare("wmma", out, 1e-4, on_device, [&](std::vector<float> &product) {
        for (int row = 0; row < side; row++)
            for (int k = 0; k < side; k++)
                for (int column = 0; column < side; column++)
                    product[row * side + column] += matrix[row * side + k] * matrix[k * side + column];
    });
}

} // namespace

int main(int argc, char **argv) {
    const std::pair<std::string, bool (*)()> kernels[] = {
        {"sort", sort}, {"softmax", softmax}, {"sparse", sparse}, {"transpose", transpose},
        {"prefix_sums", prefix_sums}, {"wmma", wmma}};
    for (const auto &[name, run] : kernels) {
        touched_bytes = 0;
        if ((argc > 1 && !std::count(argv + 1, argv + argc, name)) || run()) continue;
        fprintf(stderr, "%s gave a wrong result\n", name.c_str());
        return 1;
    }
}
