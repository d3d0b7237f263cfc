// Sweeps cuSPARSE, and gives it wrong arguments. sparse_sweep.txt is what NVIDIA's library of CUDA 13.0 answered on an
// H200:
//     = NAME  SUM  NORM  EPSILON        the weighted sum of what a call wrote
//     ! STATUS  NAME
#define DISABLE_CUSPARSE_DEPRECATED
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <cuda_fp16.h>
#include <cusparse.h>
#include <string>
#include <vector>

using std::string;
using std::to_string;
using Numbers = std::vector<double>;
static cusparseHandle_t h;
static char *memory, *next;
static size_t size;
static const auto AS_IS = CUSPARSE_OPERATION_NON_TRANSPOSE, TURNED = CUSPARSE_OPERATION_TRANSPOSE;
static const auto ZERO = CUSPARSE_INDEX_BASE_ZERO;
static const auto I32 = CUSPARSE_INDEX_32I;

static cudaDataType id(char letter) {
    const cudaDataType ids[] = {CUDA_R_32F, CUDA_R_64F, CUDA_C_32F, CUDA_C_64F, CUDA_R_16F, CUDA_R_8I, CUDA_R_32I};
    return ids[string("SDCZHBI").find(letter)];
}
static int parts(char letter) { return strchr("CZ", letter) ? 2 : 1; }

// Runs the expression with T as the real type of that letter.
#define AS(letter, ...) \
    switch (letter) { \
    case 'S': case 'C': { using T = float; __VA_ARGS__; break; } \
    case 'D': case 'Z': { using T = double; __VA_ARGS__; break; } \
    case 'H': { using T = __half; __VA_ARGS__; break; } \
    case 'B': { using T = signed char; __VA_ARGS__; break; } \
    case 'I': { using T = int; __VA_ARGS__; break; } \
    default: { using T = long long; __VA_ARGS__; } \
    }

static double noise(unsigned i) {
    i = (i ^ i >> 15) * 0x2c1b3c6dU + 1;
    i = (i ^ i >> 12) * 0x297a2d39U;
    return (i >> 8) / double(1 << 23) - 1;
}

static void *room(size_t bytes) { return (next += (bytes + 511) / 256 * 256) - (bytes + 511) / 256 * 256; }

static void *work(const string &name) {
    if (getenv("SHOW_SIZES")) printf("? %zu %s\n", size, name.c_str());
    return room(size);
}

static void *upload(char letter, const Numbers &numbers) {
    std::vector<char> bytes(numbers.size() * 8);
    AS(letter, for (size_t i = 0; i < numbers.size(); i++)((T *)bytes.data())[i] = T(float(numbers[i])));
    void *data = room(bytes.size());
    cudaMemcpy(data, bytes.data(), bytes.size(), cudaMemcpyHostToDevice);
    return data;
}

// Small whole numbers, so that every type holds them.
static void *filled(char letter, int count, int seed, double shift = 0) {
    Numbers numbers(count * parts(letter));
    for (size_t i = 0; i < numbers.size(); i++) numbers[i] = round(noise(i + seed * 7777) * 3) + shift;
    return upload(letter, numbers);
}

static void show(int status, const string &name, const void *data, char letter, int count) {
    if (status) return (void)printf("! %d %s\n", status, name.c_str());
    double sum = 0, squares = 0;
    AS(letter, std::vector<T> values(count * parts(letter));
       cudaMemcpy(values.data(), data, values.size() * sizeof(T), cudaMemcpyDeviceToHost);
       for (size_t i = 0; i < values.size(); i++) sum += double(values[i]) * noise(i), squares += pow(double(values[i]), 2));
    printf("= %s %.13g %.4g %g\n", name.c_str(), sum, sqrt(squares), strchr("SCH", letter) ? 1e-5 : 1e-11);
}

struct Scalar {
    alignas(16) char bytes[16];
    Scalar(char letter, float real, float imaginary = 1) { AS(letter, ((T *)bytes)[0] = T(real), ((T *)bytes)[1] = T(imaginary)); }
    operator const void *() const { return bytes; }
};

// `form` is r, c, o, b, k, e or s: CSR, CSC, COO, BSR with blocks by rows or by columns, blocked or sliced ELL.
struct Sparse {
    cusparseSpMatDescr_t it;
    void *offsets, *indices, *values;
    int count, stored;
    Sparse(char form, char letter, int rows, int columns, int base = 0, char index = 'I', int batch = 1) {
        int block = strchr("bke", form) ? 2 : 1, lines = (form == 'c' ? columns : rows) / block;
        int length = (form == 'c' ? rows : columns) / block;
        Numbers starts{double(base)}, majors, minors, numbers;
        std::vector<Numbers> kept(lines);
        for (int i = 0; i < lines; i++) {
            for (int j = 0; j < length; j++)
                if (i == j || noise(i * 131 + j + rows) > 0.3) kept[i].push_back(j + base), majors.push_back(i + base);
            starts.push_back(majors.size() + base);
            if (form == 'e') kept[i].resize(2, -1);
            minors.insert(minors.end(), kept[i].begin(), kept[i].end());
        }
        count = minors.size();
        if (form == 's') {
            minors.clear(), majors.clear(), starts.resize(1);
            for (int i = 0; i < lines; i += 2, starts.push_back(minors.size() + base))
                for (size_t j = 0; j < 2 * std::max(kept[i].size(), kept[i + 1].size()); j++)
                    minors.push_back(j / 2 < kept[i + j % 2].size() ? kept[i + j % 2][j / 2] : -1), majors.push_back(i + j % 2 + base);
        }
        stored = minors.size() * block * block;
        for (int i = 0; i < stored * batch * parts(letter); i++) {
            int at = i / parts(letter) % stored;
            bool is_padding = form == 'e' ? minors[at / 8 * 2 + at % 4 / 2] < 0 : block == 1 && minors[at] < 0;
            numbers.push_back(block == 1 && majors[at] == minors[at] ? 16 : is_padding ? 0 : round(noise(i) * 3));
        }
        auto repeated = [&](Numbers once) {
            Numbers all;
            for (int i = 0; i < batch; i++) all.insert(all.end(), once.begin(), once.end());
            return upload(index, all);
        };
        offsets = repeated(form == 'o' ? majors : starts), indices = repeated(minors), values = upload(letter, numbers);
        auto type = index == 'I' ? I32 : CUSPARSE_INDEX_64I;
        auto from = cusparseIndexBase_t(base);
        if (form == 'r') cusparseCreateCsr(&it, rows, columns, count, offsets, indices, values, type, type, from, id(letter));
        if (form == 'c') cusparseCreateCsc(&it, rows, columns, count, offsets, indices, values, type, type, from, id(letter));
        if (form == 'o') cusparseCreateCoo(&it, rows, columns, count, offsets, indices, values, type, from, id(letter));
        if (form == 'e') cusparseCreateBlockedEll(&it, rows, columns, 2, 4, indices, values, type, from, id(letter));
        if (form == 's') cusparseCreateSlicedEll(&it, rows, columns, count, stored, 2, offsets, indices, values, type, type, from, id(letter));
        if (strchr("bk", form))
            cusparseCreateBsr(&it, lines, length, count, 2, 2, offsets, indices, values, type, type, from, id(letter),
                              form == 'b' ? CUSPARSE_ORDER_ROW : CUSPARSE_ORDER_COL);
        if (batch > 1 && form == 'r') cusparseCsrSetStridedBatch(it, batch, 0, count);
        if (batch > 1 && form == 'o') cusparseCooSetStridedBatch(it, batch, count);
    }
    void triangle(int upper, int unit) {
        cusparseSpMatSetAttribute(it, CUSPARSE_SPMAT_FILL_MODE, &upper, 4), cusparseSpMatSetAttribute(it, CUSPARSE_SPMAT_DIAG_TYPE, &unit, 4);
    }
};

struct Dense {
    cusparseDnMatDescr_t it;
    cusparseDnVecDescr_t vector;
    void *values;
    int stored;
    Dense(char letter, int rows, int columns = 1, bool by_rows = false, bool turned = false, int batch = 1) {
        if (turned) std::swap(rows, columns);
        int step = (by_rows ? columns : rows) + 2, each = step * (by_rows ? rows : columns);
        values = filled(letter, stored = each * batch, rows + columns);
        cusparseCreateDnMat(&it, rows, columns, step, values, id(letter), by_rows ? CUSPARSE_ORDER_ROW : CUSPARSE_ORDER_COL);
        cusparseCreateDnVec(&vector, rows, values, id(letter));
        if (batch > 1) cusparseDnMatSetStridedBatch(it, batch, each);
    }
};

// `types` are those of the matrix, the input, the output and the arithmetic.
struct Case {
    char form;
    const char *types;
    int op = 0, op_b = 0, by_rows = 0, base = 0, batch = 1;
    char index() const { return base ? 'L' : 'I'; }
    string name(const char *routine) const {
        return routine + string("_") + form + types + to_string(op) + to_string(op_b) + to_string(by_rows) + to_string(base) + to_string(batch);
    }
};
#define OP(number) cusparseOperation_t(number)

static void spmv(Case c) {
    Sparse a(c.form, c.types[0], 12, 8, c.base, c.index());
    Dense x(c.types[1], c.op ? 12 : 8), y(c.types[2], c.op ? 8 : 12);
    Scalar alpha(c.types[3], 2), beta(c.types[3], -1);
#define ARGUMENTS h, OP(c.op), alpha, a.it, x.vector, beta, y.vector, id(c.types[3]), CUSPARSE_SPMV_ALG_DEFAULT
    show(cusparseSpMV_bufferSize(ARGUMENTS, &size) ?: cusparseSpMV(ARGUMENTS, work(c.name("spmv"))), c.name("spmv"), y.values, c.types[2], y.stored);
#undef ARGUMENTS
}

static void spmm(Case c) {
    Sparse a(c.form, c.types[0], 12, 8, c.base, c.index(), c.batch);
    Dense b(c.types[1], c.op ? 12 : 8, 6, c.by_rows, c.op_b, c.batch), out(c.types[2], c.op ? 8 : 12, 6, c.by_rows, false, c.batch);
    Scalar alpha(c.types[3], 2), beta(c.types[3], -1);
#define ARGUMENTS h, OP(c.op), OP(c.op_b), alpha, a.it, b.it, beta, out.it, id(c.types[3]), CUSPARSE_SPMM_ALG_DEFAULT
    show(cusparseSpMM_bufferSize(ARGUMENTS, &size) ?: cusparseSpMM(ARGUMENTS, work(c.name("spmm"))), c.name("spmm"), out.values, c.types[2], out.stored);
#undef ARGUMENTS
}

static void sddmm(Case c) {
    Sparse out(c.form, c.types[2], 12, 8, c.base, c.index(), c.batch);
    Dense a(c.types[0], 12, 6, c.by_rows, c.op, c.batch), b(c.types[1], 6, 8, c.by_rows, c.op_b, c.batch);
    Scalar alpha(c.types[3], 2), beta(c.types[3], -1);
#define ARGUMENTS h, OP(c.op), OP(c.op_b), alpha, a.it, b.it, beta, out.it, id(c.types[3]), CUSPARSE_SDDMM_ALG_DEFAULT
    show(cusparseSDDMM_bufferSize(ARGUMENTS, &size) ?: cusparseSDDMM(ARGUMENTS, work(c.name("sddmm"))), c.name("sddmm"), out.values, c.types[2], out.stored * c.batch);
#undef ARGUMENTS
}

// `change` is 1 to write other values after the analysis, and 2 or 3 to announce all of them, or a diagonal.
static void solves(Case c, int upper, int unit, int change = 0) {
    char t = c.types[0];
    Sparse a(c.form, t, 8, 8, c.base, c.index());
    Dense x(t, 8), y(t, 8), b(t, 8, 3, c.by_rows, c.op_b), out(t, 8, 3, c.by_rows);
    Scalar alpha(t, 2);
    string more = to_string(upper) + to_string(unit) + to_string(change);
    cusparseSpSVDescr_t sv;
    cusparseSpSMDescr_t sm;
    a.triangle(upper, unit), cusparseSpSV_createDescr(&sv), cusparseSpSM_createDescr(&sm);
#define SV h, OP(c.op), alpha, a.it, x.vector, y.vector, id(t), CUSPARSE_SPSV_ALG_DEFAULT, sv
#define SM h, OP(c.op), OP(c.op_b), alpha, a.it, b.it, out.it, id(t), CUSPARSE_SPSM_ALG_DEFAULT, sm
    int first = cusparseSpSV_bufferSize(SV, &size) ?: cusparseSpSV_analysis(SV, work(c.name("spsv")));
    int second = cusparseSpSM_bufferSize(SM, &size) ?: cusparseSpSM_analysis(SM, work(c.name("spsm")));
    void *other = filled(t, a.stored, 5, 6);
    if (change == 1) cudaMemcpy(a.values, other, a.stored * 8, cudaMemcpyDeviceToDevice);
    if (change > 1) first = cusparseSpSV_updateMatrix(h, sv, other, cusparseSpSVUpdate_t(change - 2));
    if (change > 1) second = cusparseSpSM_updateMatrix(h, sm, other, cusparseSpSMUpdate_t(change - 2));
    show(first ?: cusparseSpSV_solve(SV), c.name("spsv") + more, y.values, t, y.stored);
    show(second ?: cusparseSpSM_solve(SM), c.name("spsm") + more, out.values, t, out.stored);
    cusparseSpSV_destroyDescr(sv), cusparseSpSM_destroyDescr(sm);
}

static void spgemm(Case c, int alg, bool reuses) {
    char t = c.types[0];
    Sparse a(c.form, t, 8, 8, c.base), b(c.form, t, 8, 6, c.base);
    Scalar alpha(t, 2), beta(t, reuses ? -1 : 0, 0);
    void *offsets = filled('I', 9, 1), *indices = filled('I', 48, 1), *values = filled(t, 48, 2);
    cusparseSpMatDescr_t out;
    cusparseSpGEMMDescr_t plan;
    cusparseSpGEMM_createDescr(&plan);
    cusparseCreateCsr(&out, 8, 6, 0, offsets, nullptr, nullptr, I32, I32, cusparseIndexBase_t(c.base), id(t));
    string name = c.name(reuses ? "reuse" : "spgemm") + to_string(alg);
    int64_t rows, columns, count = 0, products = 0;
    size_t more, most;
    int status;
#define FULL h, OP(c.op), AS_IS, alpha, a.it, b.it, beta, out, id(t), cusparseSpGEMMAlg_t(alg), plan
#define BARE h, OP(c.op), AS_IS, a.it, b.it, out, cusparseSpGEMMAlg_t(alg), plan
    if (reuses) {
        status = cusparseSpGEMMreuse_workEstimation(BARE, &size, nullptr) ?: cusparseSpGEMMreuse_workEstimation(BARE, &size, work(name))
                 ?: cusparseSpGEMMreuse_nnz(BARE, &size, nullptr, &more, nullptr, &most, nullptr)
                 ?: cusparseSpGEMMreuse_nnz(BARE, &size, work(name), &more, room(more), &most, room(most));
    } else {
        status = cusparseSpGEMM_workEstimation(FULL, &size, nullptr) ?: cusparseSpGEMM_workEstimation(FULL, &size, work(name))
                 ?: cusparseSpGEMM_getNumProducts(plan, &products);
        if (!status && alg > 3)
            status = cusparseSpGEMM_estimateMemory(FULL, 0.5f, &more, nullptr, nullptr) ?: cusparseSpGEMM_estimateMemory(FULL, 0.5f, &more, room(more), &size);
        else if (!status)
            status = cusparseSpGEMM_compute(FULL, &size, nullptr);
        status = status ?: cusparseSpGEMM_compute(FULL, &size, work(name));
    }
    if (!status) show(0, name + "_early", offsets, 'I', 9);
    status = status ?: cusparseSpMatGetSize(out, &rows, &columns, &count) ?: cusparseCsrSetPointers(out, offsets, indices, values);
    if (!status && reuses)
        status = cusparseSpGEMMreuse_copy(BARE, &size, nullptr) ?: cusparseSpGEMMreuse_copy(BARE, &size, work(name)) ?: cusparseSpGEMMreuse_compute(FULL);
    else if (!status)
        status = cusparseSpGEMM_copy(FULL);
    show(status, name + "_" + to_string(count) + "_" + to_string(products), values, t, 48);
    if (!status) show(0, name + "_offsets", offsets, 'I', 9), show(0, name + "_indices", indices, 'I', 48);
    cusparseSpGEMM_destroyDescr(plan);
}

static void conversions(Case c) {
    char t = c.types[0];
    Sparse a(c.form, t, 12, 8, c.base, c.index());
    Dense dense(t, 12, 8, c.by_rows);
    string name = c.name("dense");
    int status = cusparseSparseToDense_bufferSize(h, a.it, dense.it, {}, &size) ?: cusparseSparseToDense(h, a.it, dense.it, {}, work(name));
    show(status, name, dense.values, t, dense.stored);
    name = c.name("sparse");
    int64_t rows, columns, count = 0;
    status = cusparseDenseToSparse_bufferSize(h, dense.it, a.it, {}, &size);
    void *buffer = work(name);
    status = status ?: cusparseDenseToSparse_analysis(h, dense.it, a.it, {}, buffer) ?: cusparseSpMatGetSize(a.it, &rows, &columns, &count)
             ?: cusparseDenseToSparse_convert(h, dense.it, a.it, {}, buffer);
    show(status, name + "_" + to_string(count), a.values, t, a.stored);
    if (!status) show(0, name + "_offsets", a.offsets, c.index(), 7), show(0, name + "_indices", a.indices, c.index(), a.count);
}

static void vectors(const char *types, int base) {
    char t = types[0], compute = types[3];
    void *values = filled(t, 4, 3), *result = filled(compute, 1, 1);
    void *indices = upload(base ? 'L' : 'I', {1, 6, 4, 7});
    cusparseSpVecDescr_t x;
    cusparseCreateSpVec(&x, 8, 4, indices, values, base ? CUSPARSE_INDEX_64I : I32, cusparseIndexBase_t(base), id(t));
    Dense y(t, 8);
    Scalar alpha(compute, 2), beta(compute, -1);
    string name = types + to_string(base);
    cusparseSetPointerMode(h, CUSPARSE_POINTER_MODE_DEVICE);
    auto op = OP(parts(t) == 2 ? 2 * base : 0);
    show(cusparseSpVV_bufferSize(h, op, x, y.vector, result, id(compute), &size) ?: cusparseSpVV(h, op, x, y.vector, result, id(compute), work("spvv")),
         "spvv_" + name, result, compute, 1);
    cusparseSetPointerMode(h, CUSPARSE_POINTER_MODE_HOST);
    show(cusparseAxpby(h, alpha, x, beta, y.vector), "axpby_" + name, y.values, t, 8);
    show(cusparseRot(h, alpha, beta, x, y.vector), "rot_" + name, y.values, t, 8), show(0, "rot_x_" + name, values, t, 4);
    show(cusparseScatter(h, x, y.vector), "scatter_" + name, y.values, t, 8);
    show(cusparseGather(h, Dense(t, 8).vector, x), "gather_" + name, values, t, 4);
}

static void indices(int base) {
    string name = to_string(base);
    auto from = cusparseIndexBase_t(base);
    cusparseMatDescr_t kind;
    cusparseCreateMatDescr(&kind), cusparseSetMatIndexBase(kind, from);
    Sparse a('r', 'D', 12, 8, base);
    int n = a.count, *offsets = (int *)a.offsets, *columns = (int *)a.indices;
    int *starts = (int *)filled('I', 13, 1), *rows = (int *)filled('I', n, 1), *order = (int *)filled('I', n, 1);
    void *values = filled('D', n, 1);
#define TURN h, 12, 8, n, a.values, offsets, columns, values, starts, rows, CUDA_R_64F, CUSPARSE_ACTION_NUMERIC, from, CUSPARSE_CSR2CSC_ALG1
    show(cusparseCsr2cscEx2_bufferSize(TURN, &size) ?: cusparseCsr2cscEx2(TURN, work("csr2csc")), "csr2csc" + name, values, 'D', n);
    show(0, "csc_offsets" + name, starts, 'I', 9), show(0, "csc_rows" + name, rows, 'I', n);
    show(cusparseXcsr2coo(h, offsets, n, 12, rows, from), "csr2coo" + name, rows, 'I', n);
    show(cusparseXcoo2csr(h, rows, n, 12, starts, from), "coo2csr" + name, starts, 'I', 13);
    show(cusparseCreateIdentityPermutation(h, n, order), "identity" + name, order, 'I', n);
    cusparseXcoosort_bufferSizeExt(h, 12, 8, n, rows, columns, &size);
    show(cusparseXcoosortByColumn(h, 12, 8, n, rows, columns, order, work("coosort")), "by_column" + name, order, 'I', n);
    show(0, "by_column_rows" + name, rows, 'I', n);
    int *mixed = (int *)room(n * 4);
    cudaMemcpy(mixed, rows, n * 4, cudaMemcpyDeviceToDevice);
    show(cusparseXcoosortByRow(h, 12, 8, n, rows, columns, order, room(size)), "by_row" + name, columns, 'I', n);
    cusparseXcsrsort_bufferSizeExt(h, 12, 12, n, offsets, mixed, &size);
    show(cusparseXcsrsort(h, 12, 12, n, kind, offsets, mixed, order, work("csrsort")), "csrsort" + name, mixed, 'I', n);
    int *few = (int *)upload('I', {2, 2, 1, 1, 2}), *tied = (int *)upload('I', {3, 1, 3, 2, 2});
    show(cusparseXcoosortByRow(h, 12, 8, 5, few, tied, order, room(1 << 16)), "ties" + name, tied, 'I', 5);
    show(0, "ties_order" + name, order, 'I', 5);
    Dense dense('D', 12, 8);
    int total = 0;
    show(cusparseDnnz(h, cusparseDirection_t(base), 12, 8, kind, (double *)dense.values, 14, starts, &total), "nnz" + name, starts, 'I', 8);
    printf("! %d nonzeros\n", total);
}

#define BANDED(t, T) { \
    auto band = [](int seed, int zeros, int inner, int outer, double shift = 0) { \
        char *data = (char *)filled(#t[0], 24, seed, shift); \
        for (int member = 0; member < 3; member++) \
            for (int i = 0; i < abs(zeros); i++) cudaMemset(data + ((zeros < 0 ? i : 7 - i) * inner + member * outer) * sizeof(T), 0, sizeof(T)); \
        return (T *)data; \
    }; \
    T *dl = band(1, -1, 1, 8), *d = band(2, 0, 1, 8, 12), *du = band(3, 1, 1, 8), *x = (T *)filled(#t[0], 30, 4); \
    show(cusparse##t##gtsv2_bufferSizeExt(h, 8, 3, dl, d, du, x, 10, &size) ?: cusparse##t##gtsv2(h, 8, 3, dl, d, du, x, 10, work("gtsv2")), #t "gtsv2", x, #t[0], 30); \
    show(cusparse##t##gtsv2_nopivot_bufferSizeExt(h, 8, 3, dl, d, du, x, 10, &size) ?: cusparse##t##gtsv2_nopivot(h, 8, 3, dl, d, du, x, 10, work("nopivot")), #t "nopivot", x, #t[0], 30); \
    show(cusparse##t##gtsv2StridedBatch_bufferSizeExt(h, 8, dl, d, du, x, 3, 8, &size) ?: cusparse##t##gtsv2StridedBatch(h, 8, dl, d, du, x, 3, 8, work("strided")), #t "strided", x, #t[0], 24); \
    for (int algo = 0; algo < 3; algo++) { \
        dl = band(1, -1, 3, 1), d = band(2, 0, 3, 1, 12), du = band(3, 1, 3, 1), x = band(4, 0, 3, 1); \
        show(cusparse##t##gtsvInterleavedBatch_bufferSizeExt(h, algo, 8, dl, d, du, x, 3, &size) ?: cusparse##t##gtsvInterleavedBatch(h, algo, 8, dl, d, du, x, 3, work("interleaved")), #t "interleaved" + to_string(algo), x, #t[0], 24); \
    } \
    T *ds = band(5, -2, 3, 1), *dw = band(6, 2, 3, 1); \
    dl = band(1, -1, 3, 1), d = band(2, 0, 3, 1, 12), du = band(3, 1, 3, 1), x = band(4, 0, 3, 1); \
    show(cusparse##t##gpsvInterleavedBatch_bufferSizeExt(h, 0, 8, ds, dl, d, du, dw, x, 3, &size) ?: cusparse##t##gpsvInterleavedBatch(h, 0, 8, ds, dl, d, du, dw, x, 3, work("gpsv")), #t "gpsv", x, #t[0], 24); \
}

// With `spoils`, the first pivot is 0.
#define FACTOR(t, T, kind, Kind, base, spoils) { \
    Sparse a('r', #t[0], 8, 8, base); \
    cusparseMatDescr_t descr; \
    csr##kind##02Info_t info; \
    int bytes, position = 77; \
    if (spoils) cudaMemset(a.values, 0, sizeof(T)); \
    cusparseCreateMatDescr(&descr), cusparseSetMatIndexBase(descr, cusparseIndexBase_t(base)), cusparseCreate##Kind##02Info(&info); \
    cusparse##t##csr##kind##02_bufferSize(h, 8, a.count, descr, (T *)a.values, (int *)a.offsets, (int *)a.indices, info, &bytes); \
    size = bytes; \
    void *buffer = work(#kind); \
    int status = cusparse##t##csr##kind##02_analysis(h, 8, a.count, descr, (T *)a.values, (int *)a.offsets, (int *)a.indices, info, {}, buffer) \
        ?: cusparse##t##csr##kind##02(h, 8, a.count, descr, (T *)a.values, (int *)a.offsets, (int *)a.indices, info, {}, buffer); \
    if (!spoils) show(status, #t #kind #base, a.values, #t[0], a.count); \
    status = cusparseXcsr##kind##02_zeroPivot(h, info, &position); \
    printf("! %d " #t #kind " pivot %d\n", status, position); \
}

static void results() {
    for (const char *types : {"SSSS", "DDDD", "CCCC", "ZZZZ", "HHHS", "HHSS", "BBII", "BBSS"}) {
        for (auto routine : {spmv, spmm}) routine({'r', types});
        if (types[0] != 'B') sddmm({'r', types});
        if (types[0] == types[2]) vectors(types, 0), vectors(types, 1), conversions({'r', types});
        if (types[0] == types[3]) solves({'r', types}, 0, 0), spgemm({'r', types}, 0, false), spgemm({'r', types}, 0, true);
    }
    spmv({'r', "SDDD"}), spmv({'r', "SCCC"}), spmv({'r', "DZZZ"});
    for (int base : {0, 1}) {
        for (char form : string("rcobs")) spmv({form, "DDDD", 0, 0, 0, base});
        for (char form : string("rcob")) spmm({form, "SSSS", 0, 0, base, base});
        for (char form : string("rbk")) sddmm({form, "SSSS", 0, 0, base, base});
        for (char form : string("ro")) spmm({form, "SSSS", 0, 0, base, 0, 3}), solves({form, "DDDD", 0, 0, base, base}, base, 0);
        for (char form : string("rco")) conversions({form, "DDDD", 0, 0, base, base});
        sddmm({'r', "SSSS", base, !base, base, 0, 3}), indices(base);
    }
    for (int op : {1, 2})
        for (char form : string("rco")) spmv({form, "ZZZZ", op}), spmm({form, "ZZZZ", op, 3 - op, op - 1});
    for (int op : {0, 1, 2})
        for (int shape = 0; shape < 4; shape++) solves({'r', "ZZZZ", op, shape % 2, shape / 2}, shape / 2, shape % 2);
    for (int change : {1, 2, 3}) solves({'r', "DDDD"}, 0, 0, change), solves({'r', "DDDD", 1}, 0, 0, change);
    spmv({'k', "DDDD"}), spmm({'e', "HHHH"}), spmm({'e', "HHHS"}), spmm({'e', "SSSS", 0, 1, 1});
    for (int alg : {3, 4, 5}) spgemm({'r', "DDDD", 0, 0, 0, alg % 2}, alg, false);
    BANDED(S, float) BANDED(D, double) BANDED(C, cuComplex) BANDED(Z, cuDoubleComplex)
    FACTOR(S, float, ilu, Csrilu, 0, false) FACTOR(Z, cuDoubleComplex, ilu, Csrilu, 1, false) FACTOR(D, double, ilu, Csrilu, 1, true)
    FACTOR(D, double, ic, Csric, 0, false) FACTOR(C, cuComplex, ic, Csric, 1, false) FACTOR(D, double, ic, Csric, 0, true)
}

// What the library may not have.
static void support() {
    for (char form : string("cobkes")) {
        spmv({form, "SSSS"}), spmv({form, "SSSS", 1}), spmm({form, "SSSS"}), spmm({form, "SSSS", 1}), sddmm({form, "SSSS"});
        spgemm({form, "SSSS"}, 0, false);
        if (form != 's') solves({form, "SSSS"}, 0, 0); // NVIDIA's SpSM has an internal error on this one
        if (form != 'e') conversions({form, "SSSS"});
    }
    for (const char *types : {"SSSD", "DDDS", "DSSS", "SDSS", "SSDD", "HHHH", "IIII", "SDDD"})
        spmv({'r', types}), spmm({'r', types}), sddmm({'r', types});
    spmv({'r', "SSSS", 2}), spmm({'r', "SSSS", 2, 2}), solves({'r', "SSSS", 2}, 0, 0);
    solves({'r', "CCCC", 0, 2}, 0, 0), solves({'r', "HHHH"}, 0, 0), spgemm({'r', "SSSS", 1}, 0, false), spgemm({'r', "HHHH"}, 0, false);
    conversions({'r', "BBBB"});
}

#define STATUS(...) printf("! %d %s\n", int(__VA_ARGS__), #__VA_ARGS__)

static void statuses() {
    Sparse a('r', 'S', 12, 8), square('r', 'S', 8, 8);
    Dense x('S', 8), y('S', 12), z('S', 8), b('S', 8, 6), c('S', 12, 6), three('S', 8, 6, false, false, 3);
    cusparseSpMatDescr_t m;
    cusparseDnMatDescr_t d;
    cusparseDnVecDescr_t v;
    cusparseSpVecDescr_t s;
    cusparseSpSVDescr_t sv;
    cusparseSpGEMMDescr_t plan;
    const auto F = CUDA_R_32F;
    float one = 1, *f = (float *)c.values;
    int64_t wide = 0;
    void *p = a.offsets, *buffer = room(1 << 20);
    cusparseSpSV_createDescr(&sv), cusparseSpGEMM_createDescr(&plan);
    STATUS(cusparseCreateCsr(&m, -1, 8, 4, p, p, p, I32, I32, ZERO, F));
    STATUS(cusparseCreateCsr(&m, 2, 2, 5, p, p, p, I32, I32, ZERO, F));
    STATUS(cusparseCreateCoo(&m, 2, 2, 5, p, p, p, I32, ZERO, F));
    STATUS(cusparseCreateCsr(&m, 8, 8, 4, nullptr, p, p, I32, I32, ZERO, F));
    STATUS(cusparseCreateCsr(&m, 8, 8, 4, p, nullptr, p, I32, I32, ZERO, F));
    STATUS(cusparseCreateCsr(&m, 8, 8, 4, p, p, nullptr, I32, I32, ZERO, F));
    STATUS(cusparseCreateCsr(&m, 8, 8, 0, nullptr, nullptr, nullptr, I32, I32, ZERO, F));
    STATUS(cusparseCreateCsr(&m, 0, 0, 0, nullptr, nullptr, nullptr, I32, I32, ZERO, F));
    STATUS(cusparseCreateCsr(&m, 8, 8, 4, p, p, p, I32, I32, cusparseIndexBase_t(2), F));
    STATUS(cusparseCreateCsr(&m, 8, 8, 4, p, p, p, CUSPARSE_INDEX_64I, I32, ZERO, F));
    STATUS(cusparseCreateCsr(&m, 8, 8, 4, p, p, p, I32, CUSPARSE_INDEX_64I, ZERO, F));
    STATUS(cusparseCreateCsr(&m, 8, 8, 4, p, p, p, CUSPARSE_INDEX_16U, CUSPARSE_INDEX_16U, ZERO, F));
    STATUS(cusparseCreateCsr(&m, 8, 1ll << 32, 4, p, p, p, I32, I32, ZERO, F));
    STATUS(cusparseCreateCsr(&m, 8, 8, 4, p, p, p, I32, I32, ZERO, cudaDataType(99)));
    STATUS(cusparseCreateBsr(&m, 2, 2, 2, 0, 2, p, p, p, I32, I32, ZERO, F, CUSPARSE_ORDER_ROW));
    STATUS(cusparseCreateBlockedEll(&m, 7, 8, 2, 4, p, p, I32, ZERO, F));
    STATUS(cusparseCreateDnMat(&d, 8, 4, 7, p, F, CUSPARSE_ORDER_COL));
    STATUS(cusparseCreateDnMat(&d, 8, 4, 3, p, F, CUSPARSE_ORDER_ROW));
    STATUS(cusparseCreateDnMat(&d, 8, 4, 8, p, F, cusparseOrder_t(0)));
    STATUS(cusparseCreateDnMat(&d, 8, 4, 8, nullptr, F, CUSPARSE_ORDER_COL));
    STATUS(cusparseCreateDnMat(&d, 0, 4, 0, nullptr, F, CUSPARSE_ORDER_COL));
    STATUS(cusparseCreateDnVec(&v, -1, p, F));
    STATUS(cusparseCreateDnVec(&v, 4, nullptr, F));
    STATUS(cusparseCreateSpVec(&s, 4, 5, p, p, I32, ZERO, F));
    STATUS(cusparseDnMatSetStridedBatch(b.it, 0, 100));
    STATUS(cusparseDnMatSetStridedBatch(Dense('S', 8, 6).it, 2, 5));
    STATUS(cusparseDnMatSetStridedBatch(Dense('S', 8, 6).it, 2, 0));
    STATUS(cusparseCooSetStridedBatch(Sparse('r', 'S', 8, 8).it, 2, 100));
    STATUS(cusparseCooSetPointers(Sparse('r', 'S', 8, 8).it, p, p, p));
    STATUS(cusparseSpMatSetAttribute(a.it, CUSPARSE_SPMAT_FILL_MODE, &wide, 8));
    STATUS(cusparseSpMV(h, AS_IS, &one, a.it, y.vector, &one, x.vector, F, {}, buffer));
    STATUS(cusparseSpMV(h, TURNED, &one, a.it, x.vector, &one, y.vector, F, {}, buffer));
    STATUS(cusparseSpMV(h, AS_IS, &one, square.it, y.vector, &one, z.vector, F, {}, buffer));
    STATUS(cusparseSpMV(h, OP(3), &one, a.it, x.vector, &one, y.vector, F, {}, buffer));
    STATUS(cusparseSpMV(h, AS_IS, nullptr, a.it, x.vector, &one, y.vector, F, {}, buffer));
    STATUS(cusparseSpMV(h, AS_IS, &one, nullptr, x.vector, &one, y.vector, F, {}, buffer));
    STATUS(cusparseSpMV(nullptr, AS_IS, &one, a.it, x.vector, &one, y.vector, F, {}, buffer));
    STATUS(cusparseSpMV(h, AS_IS, &one, a.it, x.vector, &one, y.vector, F, CUSPARSE_SPMV_COO_ALG1, buffer));
    STATUS(cusparseSpMM(h, AS_IS, AS_IS, &one, a.it, b.it, &one, c.it, F, CUSPARSE_SPMM_COO_ALG1, buffer));
    STATUS(cusparseSpMM(h, AS_IS, TURNED, &one, a.it, b.it, &one, c.it, F, {}, buffer));
    STATUS(cusparseSpMM(h, AS_IS, AS_IS, &one, a.it, three.it, &one, c.it, F, {}, buffer));
    STATUS(cusparseSpMM(h, AS_IS, AS_IS, &one, a.it, Dense('S', 8, 6, true).it, &one, c.it, F, {}, buffer));
    STATUS(cusparseSDDMM(h, AS_IS, AS_IS, &one, c.it, b.it, &one, a.it, F, {}, buffer));
    STATUS(cusparseSparseToDense(h, a.it, c.it, {}, buffer));
    STATUS(cusparseSpSV_bufferSize(h, AS_IS, &one, a.it, x.vector, y.vector, F, {}, sv, &size));
    STATUS(cusparseSpSV_solve(h, AS_IS, &one, square.it, x.vector, z.vector, F, {}, sv));
    STATUS(cusparseSpGEMM_workEstimation(h, AS_IS, AS_IS, &one, square.it, a.it, &one, square.it, F, {}, plan, &size, nullptr));
    STATUS(cusparseSgtsv2(h, 2, 1, f, f + 8, f + 16, f + 24, 2, buffer));
    STATUS(cusparseSgtsv2(h, 8, 1, f, f + 8, f + 16, f + 24, 7, buffer));
    STATUS(cusparseSgtsv2StridedBatch(h, 4, f, f + 8, f + 16, f + 24, 2, 3, buffer));
    STATUS(cusparseSgtsvInterleavedBatch(h, 3, 4, f, f + 8, f + 16, f + 24, 2, buffer));
    STATUS(cusparseXcoo2csr(h, (int *)p, -1, 4, (int *)buffer, ZERO));
    STATUS(cusparseDestroySpMat(nullptr));
    cusparseCreateSpVec(&s, 12, 2, upload('I', {1, 2}), f, I32, ZERO, F);
    STATUS(cusparseScatter(h, s, x.vector));
    cusparseCreateSpVec(&s, 8, 2, upload('I', {1, 2}), f, I32, ZERO, F);
    STATUS(cusparseScatter(h, s, y.vector));
    STATUS(cusparseSpVV(h, OP(2), s, x.vector, &one, F, buffer));
    STATUS(cusparseSDDMM(h, OP(2), AS_IS, &one, Dense('S', 6, 12).it, Dense('S', 6, 8).it, &one, a.it, F, {}, buffer));
    STATUS(cusparseSpMM(h, AS_IS, OP(2), &one, a.it, Dense('S', 6, 8).it, &one, c.it, F, {}, buffer));
    STATUS(cusparseSpMV(h, AS_IS, &one, Sparse('c', 'S', 12, 8).it, x.vector, &one, y.vector, F, CUSPARSE_SPMV_CSR_ALG2, buffer));
    STATUS(cusparseSpMV(h, AS_IS, &one, a.it, x.vector, &one, y.vector, F, CUSPARSE_SPMV_COO_ALG2, buffer));
    STATUS(cusparseSpMM(h, AS_IS, AS_IS, &one, Sparse('o', 'S', 12, 8).it, b.it, &one, c.it, F, CUSPARSE_SPMM_CSR_ALG2, buffer));
    STATUS(cusparseSpMM(h, AS_IS, AS_IS, &one, Sparse('b', 'S', 12, 8).it, b.it, &one, c.it, F, CUSPARSE_SPMM_CSR_ALG1, buffer));
    STATUS(cusparseSpMM(h, AS_IS, AS_IS, &one, a.it, b.it, &one, Dense('S', 12, 6, false, false, 3).it, F, {}, buffer));
    int64_t sizes[3] = {};
    cusparseSpMatGetSize(Sparse('b', 'S', 12, 8).it, sizes, sizes + 1, sizes + 2);
    printf("! 0 BSR is %ld by %ld with %ld\n", sizes[0], sizes[1], sizes[2]);
    STATUS(cusparseSetPointerMode(h, cusparsePointerMode_t(2)));
    STATUS(cusparseSpMV(h, AS_IS, &one, a.it, x.vector, &one, y.vector, F, {}, nullptr));
}

int main(int, char **arguments) {
    setvbuf(stdout, nullptr, _IOLBF, 0);
    cudaMalloc((void **)&memory, 256 << 20), cusparseCreate(&h);
    next = memory;
    string part = arguments[1];
    part == "results" ? results() : part == "support" ? support() : statuses();
    cusparseDestroy(h), cudaFree(memory);
}
