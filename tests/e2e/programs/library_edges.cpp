// Compares the libraries with plain loops on empty, thin and singular shapes. It prints only what differs, and a count.
#define DISABLE_CUSPARSE_DEPRECATED
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cublasLt.h>
#include <cublas_v2.h>
#include <curand.h>
#include <cusolverDn.h>
#include <cusparse.h>
#include <string>
#include <vector>

using Ints = std::vector<int>;
using Reals = std::vector<double>;
static const auto D = CUDA_R_64F;
static const auto I32 = CUSPARSE_INDEX_32I;
static const auto AS_IS = CUSPARSE_OPERATION_NON_TRANSPOSE;
static const double alpha = 2, one = 1, zero = 0;
static std::vector<void *> buffers;
static cusparseHandle_t sparse;
static cusolverDnHandle_t solver;
static cublasHandle_t blas;
static std::string shape;
static size_t size, compared;

template <class T = double> static T *fresh(size_t count) {
    cudaMalloc(&buffers.emplace_back(), count * sizeof(T));
    return (T *)buffers.back();
}

template <class T> static T *upload(const std::vector<T> &items) {
    T *data = fresh<T>(items.size());
    if (data) cudaMemcpy(data, items.data(), items.size() * sizeof(T), cudaMemcpyHostToDevice);
    return data;
}

template <class T> static std::vector<T> fetch(const T *data, size_t count) {
    std::vector<T> items(count);
    if (count) cudaMemcpy(items.data(), data, count * sizeof(T), cudaMemcpyDeviceToHost);
    return items;
}

static void expect(const char *what, bool holds) {
    compared++;
    if (!holds) printf("%s is wrong for %s\n", what, shape.c_str());
}

static bool near(const Reals &a, const Reals &b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end(), [](double x, double y) { return fabs(x - y) < 1e-9; });
}

// By columns.
struct Matrix {
    int rows, columns;
    Reals values;
    Matrix(int rows, int columns, int percent = 100) : rows(rows), columns(columns), values(rows * columns) {
        for (double &value : values) value = rand() % 100 < percent ? rand() % 997 / 128.0 - 3.9 : 0;
    }
    double &operator()(int i, int j) { return values[j * rows + i]; }
    int step() const { return std::max(rows, 1); }
    Matrix turned(bool turns = true) {
        Matrix result(columns, rows, 0);
        for (int i = 0; i < rows; i++)
            for (int j = 0; j < columns; j++) result(j, i) = (*this)(i, j);
        return turns ? result : *this;
    }
};

static Matrix product(double factor, Matrix a, Matrix b, double beta, Matrix c) {
    for (int i = 0; i < c.rows; i++)
        for (int j = 0; j < c.columns; j++) {
            c(i, j) *= beta;
            for (int k = 0; k < a.columns; k++) c(i, j) += factor * a(i, k) * b(k, j);
        }
    return c;
}

static Matrix operator*(Matrix a, Matrix b) { return product(1, a, b, 0, Matrix(a.rows, b.columns)); }

static Matrix fetched(Matrix like, const double *data) { return like.values = fetch(data, like.values.size()), like; }

// `form` is r, c or o: CSR, CSC or COO.
static cusparseSpMatDescr_t compressed(Matrix a, char form, int base) {
    Matrix lines = a.turned(form == 'c');
    Ints offsets{base}, majors, minors;
    Reals values;
    for (int i = 0; i < lines.rows; i++, offsets.push_back(base + values.size()))
        for (int j = 0; j < lines.columns; j++)
            if (lines(i, j)) majors.push_back(i + base), minors.push_back(j + base), values.push_back(lines(i, j));
    cusparseSpMatDescr_t made;
    auto from = cusparseIndexBase_t(base);
    if (form == 'o')
        cusparseCreateCoo(&made, a.rows, a.columns, values.size(), upload(majors), upload(minors), upload(values), I32, from, D);
    else
        (form == 'r' ? cusparseCreateCsr : cusparseCreateCsc)(&made, a.rows, a.columns, values.size(), upload(offsets), upload(minors), upload(values), I32, I32, from, D);
    return made;
}

static cusparseDnMatDescr_t dense(Matrix a, double *data, bool by_rows = false) {
    cusparseDnMatDescr_t made;
    cusparseCreateDnMat(&made, a.rows, a.columns, a.turned(by_rows).step(), data, D, by_rows ? CUSPARSE_ORDER_ROW : CUSPARSE_ORDER_COL);
    return made;
}

static cusparseDnVecDescr_t vector(int length, double *data) {
    cusparseDnVecDescr_t made;
    cusparseCreateDnVec(&made, length, data, D);
    return made;
}

#define WITH_ROOM(routine, ...) (routine##_bufferSize(__VA_ARGS__, &size) ?: routine(__VA_ARGS__, fresh<char>(size)))

static Reals expanded(cusparseSpMatDescr_t a, Matrix like) {
    double *data = fresh(like.values.size());
    WITH_ROOM(cusparseSparseToDense, sparse, a, dense(like, data), {});
    return fetch(data, like.values.size());
}

static void sparse_products(int m, int n, int k, int percent) {
    Matrix a(m, k, percent), b(k, n), c(m, n);
    for (char form : {'r', 'c', 'o'}) {
        int base = rand() % 2, turns = rand() % 2, by_rows = rand() % 2;
        double beta = rand() % 4 ? 3 : 0, *out = upload(c.turned(by_rows).values);
        auto described = compressed(a.turned(turns), form, base);
        Matrix right = product(alpha, a, b, beta, c);
        WITH_ROOM(cusparseSpMM, sparse, cusparseOperation_t(turns), AS_IS, &alpha, described, dense(b, upload(b.turned(by_rows).values), by_rows), &beta, dense(c, out, by_rows), D, {});
        expect("SpMM", near(fetch(out, m * n), right.turned(by_rows).values));
        expect("SparseToDense", expanded(described, a.turned(turns)) == a.turned(turns).values);
        if (n != 1) continue;
        WITH_ROOM(cusparseSpMV, sparse, cusparseOperation_t(turns), &alpha, described, vector(k, upload(b.values)), &beta, vector(m, out = upload(c.values)), D, {});
        expect("SpMV", near(fetch(out, m), right.values));
    }
    Matrix pattern(m, n, percent), sampled = product(alpha, a, b, 1, pattern);
    for (int at = 0; at < m * n; at++) sampled.values[at] *= pattern.values[at] != 0;
    auto result = compressed(pattern, 'r', rand() % 2);
    WITH_ROOM(cusparseSDDMM, sparse, AS_IS, AS_IS, &alpha, dense(a, upload(a.values)), dense(b, upload(b.values)), &one, result, D, {});
    expect("SDDMM", near(expanded(result, c), sampled.values));

    cusparseSpGEMMDescr_t plan;
    int64_t count, unused;
    auto left = compressed(a, 'r', 0), other = compressed(b, 'r', 1);
    cusparseSpGEMM_createDescr(&plan), cusparseCreateCsr(&result, m, n, 0, nullptr, nullptr, nullptr, I32, I32, {}, D);
#define BOTH_SPARSE sparse, AS_IS, AS_IS, &one, left, other, &zero, result, D, {}, plan
    for (auto step : {cusparseSpGEMM_workEstimation, cusparseSpGEMM_compute}) step(BOTH_SPARSE, &size, nullptr), step(BOTH_SPARSE, &size, fresh<char>(size));
    cusparseSpMatGetSize(result, &unused, &unused, &count);
    cusparseCsrSetPointers(result, fresh<int>(m + 1), fresh<int>(count), fresh(count));
    cusparseSpGEMM_copy(BOTH_SPARSE), cusparseSpGEMM_destroyDescr(plan);
    expect("SpGEMM", near(expanded(result, c), (a * b).values));
}

// In place, with the right sides transposed.
static void sparse_solve(int n, int percent) {
    Matrix a(n, n, percent), x(n, n);
    for (int i = 0; i < n; i++)
        for (int j = i; j < n; j++) a(i, j) = i == j ? 5 : 0;
    double *data = upload((a * x).turned().values);
    auto described = compressed(a, n % 2 ? 'o' : 'r', 1);
    cusparseSpSMDescr_t plan;
    cusparseSpSM_createDescr(&plan);
#define TRIANGLE sparse, AS_IS, CUSPARSE_OPERATION_TRANSPOSE, &one, described, dense(x, data), dense(x, data), D, {}, plan
    cusparseSpSM_bufferSize(TRIANGLE, &size), cusparseSpSM_analysis(TRIANGLE, fresh<char>(size)), cusparseSpSM_solve(TRIANGLE);
    cusparseSpSM_destroyDescr(plan);
    expect("SpSM", near(fetch(data, n * n), x.values));
}

static void lt_product(int m, int n, int k) {
    Matrix a(m, k), b(k, n), c(m, n), bias(m, 1), right = product(alpha, a, b, 1, c);
    cublasLtMatmulDesc_t op;
    cublasLtMatrixLayout_t layouts[3];
    int turns = rand() % 2, epilogue = CUBLASLT_EPILOGUE_RELU_BIAS, at = 0;
    double *out = fresh(m * n), *offsets = m ? upload(bias.values) : fresh(1);
    cublasLtMatmulDescCreate(&op, CUBLAS_COMPUTE_64F, D);
    cublasLtMatmulDescSetAttribute(op, CUBLASLT_MATMUL_DESC_TRANSA, &turns, sizeof turns);
    cublasLtMatmulDescSetAttribute(op, CUBLASLT_MATMUL_DESC_EPILOGUE, &epilogue, sizeof epilogue);
    cublasLtMatmulDescSetAttribute(op, CUBLASLT_MATMUL_DESC_BIAS_POINTER, &offsets, sizeof offsets);
    for (Matrix part : {a.turned(turns), b, c}) cublasLtMatrixLayoutCreate(&layouts[at++], D, part.rows, part.columns, part.step());
    cublasLtMatmul((cublasLtHandle_t)blas, op, &alpha, upload(a.turned(turns).values), layouts[0], upload(b.values), layouts[1], &one,
                   upload(c.values), layouts[2], out, layouts[2], nullptr, nullptr, 0, 0);
    for (at = 0; at < m * n; at++) right.values[at] = std::max(right.values[at] + bias.values[at % m], 0.0);
    expect("LtMatmul", near(fetch(out, m * n), right.values));
}

#define SOLVE(routine, ...) ({ int count; routine##_bufferSize(solver, __VA_ARGS__, &count); routine(solver, __VA_ARGS__, fresh(count), count, info); })

static void factors(int m, int n) {
    Matrix a(m, n), lower(m, std::min(m, n), 0), upper(lower.columns, n, 0);
    int least = lower.columns, *info = fresh<int>(1), count, status;
    for (int i = 0; i < least; i++) a(i, i) += 20;
    double *data = upload(a.values);
    cusolverDnDgetrf_bufferSize(solver, m, n, data, a.step(), &count);
    cusolverDnDgetrf(solver, m, n, data, a.step(), fresh(count), nullptr, info);
    Matrix both = fetched(a, data);
    for (int i = 0; i < m; i++)
        for (int j = 0; j < n; j++) (i > j ? lower(i, j) : upper(i, j)) = both(i, j);
    for (int i = 0; i < least; i++) lower(i, i) = 1;
    expect("getrf", near((lower * upper).values, a.values) && !fetch(info, 1)[0]);

    double *batched = upload(a.values), *tau = fresh(least), *single = fresh(least);
    cusolverDnDgeqrf_bufferSize(solver, m, n, data = upload(a.values), a.step(), &count);
    cusolverDnDgeqrf(solver, m, n, data, a.step(), single, fresh(count), count, info);
    cublasDgeqrfBatched(blas, m, n, upload<double *>({batched}), a.step(), upload<double *>({tau}), &status, 1);
    expect("geqrfBatched", near(fetch(batched, m * n), fetch(data, m * n)) && near(fetch(tau, least), fetch(single, least)) && !status);

    gesvdjInfo_t settings;
    Matrix v(n, least);
    double *values = fresh(least), *left = fresh(m * least), *right = fresh(n * least);
    cusolverDnCreateGesvdjInfo(&settings);
#define THIN solver, CUSOLVER_EIG_MODE_VECTOR, 1, m, n, upload(a.values), a.step(), values, left, a.step(), right, v.step()
    cusolverDnDgesvdj_bufferSize(THIN, &count, settings), cusolverDnDgesvdj(THIN, fresh(count), count, info, settings);
    cusolverDnDestroyGesvdjInfo(settings);
    Matrix u = fetched(lower, left);
    for (int at = 0; at < m * least; at++) u.values[at] *= fetch(values, least)[at / m];
    expect("gesvdj", near((u * fetched(v, right).turned()).values, a.values));
    if (m != n) return;
    Matrix square = a * a.turned();
    SOLVE(cusolverDnDsyevd, CUSOLVER_EIG_MODE_VECTOR, CUBLAS_FILL_MODE_UPPER, n, data = upload(square.values), a.step(), values);
    u = v = fetched(a, data);
    for (int at = 0; at < n * n; at++) u.values[at] *= fetch(values, n)[at / n];
    expect("syevd", near((u * v.turned()).values, square.values));
}

static void singular() {
    shape = "a bad matrix";
    int *info = fresh<int>(1), count;
    double *values = fresh(3);
    for (double bad : {NAN, INFINITY}) {
        Reals a{4, 1, 2, 1, bad, 1, 2, 1, 5};
        SOLVE(cusolverDnDsyevd, CUSOLVER_EIG_MODE_VECTOR, CUBLAS_FILL_MODE_LOWER, 3, upload(a), 3, values);
        expect("syevd", fetch(info, 1)[0] > 0 && std::isnan(fetch(values, 1)[0]));
        cusolverDnDgesvd_bufferSize(solver, 3, 3, &count);
        cusolverDnDgesvd(solver, 'A', 'A', 3, 3, upload(a), 3, values, fresh(9), 3, fresh(9), 3, fresh(count), count, nullptr, info);
        expect("gesvd", fetch(info, 1)[0] > 0 && std::isnan(fetch(values, 1)[0]));
    }
}

// The batch's members take turns within each column, and the inputs lie between the result's columns.
static void interleaved() {
    shape = "one matrix";
    Matrix whole(8, 2), right = whole;
    double *data = upload(whole.values);
    cublasDgemmStridedBatched(blas, CUBLAS_OP_N, CUBLAS_OP_N, 2, 2, 2, &one, data, 8, 0, data + 2, 8, 0, &zero, data + 4, 8, 2, 2);
    for (int i = 4; i < 8; i++)
        for (int j = 0; j < 2; j++) right(i, j) = whole(i % 2, 0) * whole(2, j) + whole(i % 2, 1) * whole(3, j);
    expect("gemm", near(fetch(data, 16), right.values));
}

static void two_streams() {
    shape = "two streams";
    curandGenerator_t device, host;
    cudaStream_t streams[2];
    Reals right(8);
    double *numbers = fresh(8), *spread = fresh(8);
    curandCreateGenerator(&device, CURAND_RNG_PSEUDO_PHILOX4_32_10), curandCreateGeneratorHost(&host, CURAND_RNG_PSEUDO_PHILOX4_32_10);
    for (int half : {0, 1}) {
        cusparseSpVecDescr_t part;
        cusparseCreateSpVec(&part, 8, 4, upload(Ints{half, 2 + half, 4 + half, 6 + half}), numbers + 4 * half, I32, {}, D);
        cudaStreamSynchronize(0), cudaStreamCreateWithFlags(&streams[half], cudaStreamNonBlocking);
        curandSetStream(device, streams[half]), cusparseSetStream(sparse, streams[half]);
        curandGenerateUniformDouble(device, numbers + 4 * half, 4), curandGenerateUniformDouble(host, &right[4 * half], 4);
        cusparseScatter(sparse, part, vector(8, spread));
    }
    for (int half : {1, 0}) cudaStreamSynchronize(streams[half]), cudaStreamDestroy(streams[half]);
    curandDestroyGenerator(device), curandDestroyGenerator(host);
    expect("Scatter", fetch(spread, 8) == Reals{right[0], right[4], right[1], right[5], right[2], right[6], right[3], right[7]});
}

// While a product runs, another stream may write the rows of its input that no entry uses.
static void beside_a_product(int row) {
    shape = "beside a product";
    Matrix a(3, 4), b(4, 2), c(3, 2, 0);
    for (int i = 0; i < a.rows; i++) a(i, 2) = 0;
    cudaStream_t stream;
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), cusparseSetStream(sparse, 0);
    for (char form : {'r', 'c', 'o'})
        for (int layout = 0; layout < 3; layout++) {
            bool by_rows = layout == 2;
            auto turns = cusparseOperation_t(form == 'c');
            auto described = compressed(a.turned(turns), form, 1);
            double *in = upload(b.turned(by_rows).values), *out = upload(c.values);
            cudaDeviceSynchronize();
            if (layout)
                WITH_ROOM(cusparseSpMM, sparse, turns, AS_IS, &one, described, dense(b, in, by_rows), &zero, dense(c, out), D, {});
            else
                WITH_ROOM(cusparseSpMV, sparse, turns, &one, described, vector(4, in), &zero, vector(3, out), D, {});
            cudaMemsetAsync(in + (by_rows ? 2 * row + 1 : 4 * layout + row), 0, sizeof(double), stream);
            cudaDeviceSynchronize();
            expect("a product", near(fetch(out, 3), fetch(upload((a * b).values), 3)));
        }
    cudaStreamDestroy(stream);
}

int main(int argc, char **) {
    cusparseCreate(&sparse), cusolverDnCreate(&solver), cublasCreate(&blas);
    for (int m : {0, 1, 2, 7})
        for (int n : {0, 1, 2, 7}) {
            for (int k : {0, 1, 5}) {
                shape = std::to_string(m) + " by " + std::to_string(n) + " by " + std::to_string(k);
                for (int percent : {0, 40, 100}) sparse_products(m, n, k, percent);
                lt_product(m, n, k);
            }
            factors(m, n), sparse_solve(m, 15 * n);
        }
    singular(), interleaved(), two_streams(), beside_a_product(argc > 1 ? 3 : 2);
    printf("%zu compared\n", compared);
    cusparseDestroy(sparse), cusolverDnDestroy(solver), cublasDestroy(blas);
    for (void *buffer : buffers) cudaFree(buffer);
}
