// Checked calls of cuSPARSE, each beside a plain loop on the host, and then on tiny inputs.
#define DISABLE_CUSPARSE_DEPRECATED
#include "clocks.h"

#include <algorithm>
#include <cuda_runtime_api.h>
#include <cusparse.h>
#include <vector>

enum { LARGE = 1 << 18, TINY = 16, PER_ROW = 9, WIDTH = 16, CALLS = 5, TINY_CALLS = 20000 };
static std::vector<void *> buffers;
static volatile int block_side = 3; // so that the plain loop, like a library's, serves any

template <class T> static T *upload(const std::vector<T> &items) {
    cudaMalloc(&buffers.emplace_back(), items.size() * sizeof(T));
    cudaMemcpy(buffers.back(), items.data(), items.size() * sizeof(T), cudaMemcpyHostToDevice);
    return (T *)buffers.back();
}

template <class Call> static void measure(const std::string &name, int calls, Call call) {
    Stopwatch watch;
    call(), cudaDeviceSynchronize();
    watch.start();
    for (int i = 0; i < calls; i++) call();
    cudaDeviceSynchronize();
    watch.stop();
    watch.print(name.c_str(), calls, 0, 0);
}

// Each row has its diagonal, and entries scattered near it.
static void compare(cusparseHandle_t h, int n) {
    std::vector<int> offsets{0}, columns, rows;
    std::vector<double> values, x(n * WIDTH, 1), y(n * WIDTH);
    for (int i = 0; i < n; i++) {
        for (int k = 0; k < PER_ROW; k++) {
            int column = i + (k - PER_ROW / 2) * 64 + (k == PER_ROW / 2 ? 0 : scramble(i * PER_ROW + k) % 32);
            if (column >= 0 && column < n) columns.push_back(column), rows.push_back(i), values.push_back(column == i ? 16 : 1);
        }
        offsets.push_back(columns.size());
    }
    const auto as_is = CUSPARSE_OPERATION_NON_TRANSPOSE;
    const auto I32 = CUSPARSE_INDEX_32I;
    const auto D = CUDA_R_64F;
    const double one = 1, zero = 0;
    cusparseSpMatDescr_t csr, coo;
    cusparseDnVecDescr_t vx, vy;
    cusparseDnMatDescr_t mx, my, turned;
    cusparseSpSVDescr_t plan;
    double *d_x = upload(x), *d_y = upload(y), *work = upload(y), *kept = upload(y);
    cusparseCreateCsr(&csr, n, n, columns.size(), upload(offsets), upload(columns), upload(values), I32, I32, {}, D);
    cusparseCreateCoo(&coo, n, n, columns.size(), upload(rows), upload(columns), upload(values), I32, {}, D);
    cusparseCreateDnVec(&vx, n, d_x, D), cusparseCreateDnVec(&vy, n, d_y, D);
    cusparseCreateDnMat(&mx, n, WIDTH, WIDTH, d_x, D, CUSPARSE_ORDER_ROW);
    cusparseCreateDnMat(&my, n, WIDTH, WIDTH, d_y, D, CUSPARSE_ORDER_ROW);
    cusparseCreateDnMat(&turned, WIDTH, n, WIDTH, d_y, D, CUSPARSE_ORDER_COL);
    cusparseSpSV_createDescr(&plan), cusparseSpSV_analysis(h, as_is, &one, csr, vx, vy, D, {}, plan, kept);
    const int side = block_side;
    std::vector<double> blocks(values.size() * side * side, 1);
    std::vector<int> picks(n * side / 2);
    for (size_t at = 0; at < picks.size(); at++) picks[at] = 2 * at;
    cusparseSpMatDescr_t bsr;
    cusparseSpVecDescr_t few;
    cusparseDnVecDescr_t long_x, long_y;
    cusparseCreateBsr(&bsr, n, n, columns.size(), side, side, upload(offsets), upload(columns), upload(blocks), I32, I32, {}, D, CUSPARSE_ORDER_ROW);
    cusparseCreateSpVec(&few, n * side, picks.size(), upload(picks), d_x, I32, {}, D);
    cusparseCreateDnVec(&long_x, n * side, d_x, D), cusparseCreateDnVec(&long_y, n * side, d_y, D);

    auto pair = [&](std::string name, auto call, auto host) {
        if (n == LARGE) measure(name + "-host", CALLS, host);
        measure(n == LARGE ? name : name + "-tiny", n == LARGE ? CALLS : TINY_CALLS, call);
    };
    pair("spmv-csr", [&] { cusparseSpMV(h, as_is, &one, csr, vx, &zero, vy, D, {}, work); }, [&] {
        for (int i = 0; i < n; i++) {
            double sum = 0;
            for (int at = offsets[i]; at < offsets[i + 1]; at++) sum += values[at] * x[columns[at]];
            y[i] = sum;
        }
    });
    pair("spmv-coo", [&] { cusparseSpMV(h, as_is, &one, coo, vx, &zero, vy, D, {}, work); }, [&] {
        std::fill_n(y.begin(), n, 0);
        for (size_t at = 0; at < rows.size(); at++) y[rows[at]] += values[at] * x[columns[at]];
    });
    pair("spmv-bsr", [&] { cusparseSpMV(h, as_is, &one, bsr, long_x, &zero, long_y, D, {}, work); }, [&] {
        std::fill_n(y.begin(), n * side, 0);
        for (int i = 0; i < n; i++)
            for (int at = offsets[i]; at < offsets[i + 1]; at++)
                for (int r = 0; r < side; r++) {
                    double sum = 0;
                    for (int k = 0; k < side; k++) sum += blocks[(at * side + r) * side + k] * x[columns[at] * side + k];
                    y[i * side + r] += sum;
                }
    });
    pair("axpby", [&] { cusparseAxpby(h, &one, few, &one, long_y); }, [&] {
        for (size_t at = 0; at < picks.size(); at++) y[picks[at]] += x[at];
    });
    pair("spsv", [&] { cusparseSpSV_solve(h, as_is, &one, csr, vx, vy, D, {}, plan); }, [&] {
        for (int i = 0; i < n; i++) {
            double sum = x[i];
            int at = offsets[i];
            for (; columns[at] < i; at++) sum -= values[at] * y[columns[at]];
            y[i] = sum / values[at];
        }
    });
    pair("spmm", [&] { cusparseSpMM(h, as_is, as_is, &one, csr, mx, &zero, my, D, {}, work); }, [&] {
        std::fill(y.begin(), y.end(), 0);
        for (int i = 0; i < n; i++)
            for (int at = offsets[i]; at < offsets[i + 1]; at++)
                for (int j = 0; j < WIDTH; j++) y[i * WIDTH + j] += values[at] * x[columns[at] * WIDTH + j];
    });
    pair("sddmm", [&] { cusparseSDDMM(h, as_is, as_is, &one, mx, turned, &zero, csr, D, {}, work); }, [&] {
        for (int i = 0; i < n; i++)
            for (int at = offsets[i]; at < offsets[i + 1]; at++) {
                double sum = 0;
                for (int k = 0; k < WIDTH; k++) sum += x[i * WIDTH + k] * y[columns[at] * WIDTH + k];
                values[at] = sum;
            }
    });
    cusparseSpSV_destroyDescr(plan);
}

int main() {
    cusparseHandle_t h;
    if (cusparseCreate(&h)) return 1;
    compare(h, LARGE), compare(h, TINY);
    cusparseDestroy(h);
    for (void *buffer : buffers) cudaFree(buffer);
}
