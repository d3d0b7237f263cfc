// Sweeps cuBLASLt and cuRAND, and gives them wrong arguments. lt_sweep.txt is what NVIDIA's libraries of CUDA 13.0
// answered on an H100:
//     = NAME  SUM  NORM  EPSILON        the weighted sum of what a call wrote
//     ! STATUS  NAME
#include <cmath>
#include <cstdio>
#include <cstring>
#include <cublasLt.h>
#include <cuda_fp8.h>
#include <cuda_runtime_api.h>
#include <curand.h>
#include <string>
#include <vector>

enum { ROOM = 1 << 20, WORKSPACE = 32 << 20 };
static cublasLtHandle_t handle;
static char *memory, *workspace;

struct Type {
    char letter;
    cudaDataType id;
    int size;
    double epsilon;
};
static const Type types[] = {{'S', CUDA_R_32F, 4, 1e-5},       {'D', CUDA_R_64F, 8, 1e-13},    {'H', CUDA_R_16F, 2, 2e-3},
                             {'T', CUDA_R_16BF, 2, 8e-3},      {'B', CUDA_R_8I, 1, 1e-2},      {'I', CUDA_R_32I, 4, 1e-13},
                             {'E', CUDA_R_8F_E4M3, 1, 2e-2},   {'F', CUDA_R_8F_E5M2, 1, 4e-2}, {'C', CUDA_C_32F, 8, 1e-5},
                             {'Z', CUDA_C_64F, 16, 1e-13}};

static const Type &type_of(char letter) {
    for (const Type &type : types)
        if (type.letter == letter) return type;
    return types[0];
}

// Runs the expression with T as the real type of that letter.
#define AS(letter, ...) \
    switch (letter) { \
    case 'S': case 'C': { using T = float; __VA_ARGS__; break; } \
    case 'D': case 'Z': { using T = double; __VA_ARGS__; break; } \
    case 'H': { using T = __half; __VA_ARGS__; break; } \
    case 'T': { using T = __nv_bfloat16; __VA_ARGS__; break; } \
    case 'B': { using T = signed char; __VA_ARGS__; break; } \
    case 'I': { using T = int; __VA_ARGS__; break; } \
    case 'E': { using T = __nv_fp8_e4m3; __VA_ARGS__; break; } \
    default: { using T = __nv_fp8_e5m2; __VA_ARGS__; } \
    }

static double noise(unsigned i) {
    i = (i ^ i >> 15) * 0x2c1b3c6dU + 1;
    i = (i ^ i >> 12) * 0x297a2d39U;
    return (i >> 8) / double(1 << 23) - 1;
}

// Eighths, so that every type holds them and sums are exact.
static void *filled(int slot, char letter, int count, double least = -1) {
    std::vector<char> bytes(count * 16);
    double unit = strchr("BI", letter) ? 1 : 0.125;
    AS(letter, for (int i = 0; i < 2 * count; i++)((T *)bytes.data())[i] =
                   T(float(fmax(round(noise(i + slot * 77777) * 4) * unit, least * 4 * unit))));
    cudaMemcpy(memory + slot * ROOM, bytes.data(), bytes.size(), cudaMemcpyHostToDevice);
    return memory + slot * ROOM;
}

static void show(const std::string &name, const void *data, char letter, int count, double epsilon) {
    std::vector<char> bytes(count * type_of(letter).size);
    cudaMemcpy(bytes.data(), data, bytes.size(), cudaMemcpyDeviceToHost);
    double sum = 0, squares = 0;
    AS(letter, for (size_t i = 0; i < bytes.size() / sizeof(T); i++) {
        double value = sizeof(T) < 4 ? double(float(((T *)bytes.data())[i])) : double(((T *)bytes.data())[i]);
        sum += value * noise(i), squares += value * value;
    });
    printf("= %s %.15g %.6g %g\n", name.c_str(), sum, sqrt(squares), fmax(epsilon, type_of(letter).epsilon));
}

template <class T> static int set(cublasLtMatmulDesc_t matmul, cublasLtMatmulDescAttributes_t id, T value) {
    return cublasLtMatmulDescSetAttribute(matmul, id, &value, sizeof value);
}
template <class T> static int set(cublasLtMatrixLayout_t layout, cublasLtMatrixLayoutAttribute_t id, T value) {
    return cublasLtMatrixLayoutSetAttribute(layout, id, &value, sizeof value);
}

// `word` gives the types of the arithmetic, the scalars, A, B, C and D.
struct Product {
    std::string word, name;
    int m, n, k, batch;
    cublasLtMatmulDescOpaque_t storage;
    cublasLtMatmulDesc_t matmul = &storage;
    cublasLtMatrixLayout_t layouts[4];
    void *parts[4];

    char *scalars = (char *)calloc(2, 16);
    const void *alpha, *beta;
    int counts[4];

    Product(std::string types, std::string form = "TN", int m = 48, int n = 32, int k = 64, int batch = 1, int rows_mask = 0)
        : word(types), name(types + "-" + form), m(m), n(n), k(k), batch(batch), alpha(scalars), beta(scalars + 16) {
        cublasComputeType_t compute = word[0] == 'H'   ? CUBLAS_COMPUTE_16F
                                      : word[0] == 'I' ? CUBLAS_COMPUTE_32I
                                      : word[0] == 'D' ? CUBLAS_COMPUTE_64F
                                                       : CUBLAS_COMPUTE_32F;
        cublasLtMatmulDescInit(matmul, compute, type_of(word[1]).id);
        set(matmul, CUBLASLT_MATMUL_DESC_TRANSA, form[0] == 'T' ? 1 : form[0] == 'C' ? 2 : 0);
        set(matmul, CUBLASLT_MATMUL_DESC_TRANSB, form[1] == 'T' ? 1 : form[1] == 'C' ? 2 : 0);
        int shapes[4][2] = {{m, k}, {k, n}, {m, n}, {m, n}};
        for (int i = 0; i < 4; i++) {
            bool turned = i < 2 && form[i] != 'N', by_rows = rows_mask >> i & 1;
            int rows = shapes[i][turned], columns = shapes[i][!turned], step = (by_rows ? columns : rows) + 16;
            cublasLtMatrixLayoutCreate(&layouts[i], type_of(word[2 + i]).id, rows, columns, step);
            set(layouts[i], CUBLASLT_MATRIX_LAYOUT_ORDER, int(by_rows));
            set(layouts[i], CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, batch);
            set(layouts[i], CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, int64_t(step * (by_rows ? rows : columns)));
            counts[i] = step * (by_rows ? rows : columns) * batch;
            parts[i] = filled(i, word[2 + i], counts[i]);
        }
        AS(word[1], *(T *)alpha = T(word[1] == 'I' ? 2.0f : 0.5f), *(T *)beta = T(-1.0f));
    }
    ~Product() {
        free(scalars);
        for (auto layout : layouts) cublasLtMatrixLayoutDestroy(layout);
    }
    int choose(cublasLtMatmulHeuristicResult_t *best) {
        cublasLtMatmulPreferenceOpaque_t wish;
        size_t size = WORKSPACE;
        int count;
        cublasLtMatmulPreferenceInit(&wish);
        cublasLtMatmulPreferenceSetAttribute(&wish, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &size, sizeof size);
        return cublasLtMatmulAlgoGetHeuristic(handle, matmul, layouts[0], layouts[1], layouts[2], layouts[3], &wish, 1, best, &count);
    }
    bool run(const std::string &more = "", double epsilon = 0) {
        name += more;
        int status = cublasLtMatmul(handle, matmul, alpha, parts[0], layouts[0], parts[1], layouts[1], beta, parts[2],
                                    layouts[2], parts[3], layouts[3], nullptr, workspace, WORKSPACE, 0);
        printf("! %d %s\n", status, name.c_str());
        if (!status) show(name, parts[3], word[5], counts[3], epsilon);
        return !status;
    }
};

static void sweep_types() {
    for (std::string arithmetic : {"HH", "HS", "SS", "SH", "SC", "DD", "DZ", "II", "IS"})
        for (std::string inputs : {"SS", "DD", "HH", "TT", "BB", "EE", "EF", "FE", "FF", "CC", "ZZ", "HS"})
            for (const Type &c : types)
                for (const Type &d : types) {
                    if (c.letter != d.letter && !strchr("EF", d.letter) && !(c.letter == 'H' && d.letter == 'S')) continue;
                    std::string word = arithmetic + inputs + c.letter + d.letter;
                    cublasLtMatmulHeuristicResult_t best;
                    if (!Product(word, "TN", 16, 16, 16).choose(&best)) Product(word).run();
                }
}

static void sweep_layouts() {
    for (const char *word : {"SSSSSS", "SSHHHH", "DZZZZZ"})
        for (const char *form : {"NN", "NT", "TN", "CC"})
            for (int rows_mask : {0, 1, 2, 15})
                if (word[0] != 'D' || form[0] != 'C' || rows_mask % 15 == 0) Product(word, form, 21, 13, 9, 3, rows_mask).run("-rows" + std::to_string(rows_mask));
    Product in_place("SSSSSS");
    in_place.parts[3] = in_place.parts[2], in_place.run("-in-place");
    for (int mode : {1, 4}) { // the card has no algorithm for the others here
        Product p(mode < 2 ? "SSSSSS" : "ISBBBB");
        set(p.matmul, CUBLASLT_MATMUL_DESC_POINTER_MODE, mode);
        p.alpha = filled(4, 'S', p.m, 0.5);
        if (mode < 2) p.beta = filled(5, 'S', p.m, 0.25);
        p.run("-mode" + std::to_string(mode));
    }
    Product pointers("SSHHHH", "NN", 32, 16, 24, 2);
    for (int i = 0; i < 4; i++) {
        void *table[] = {(__half *)pointers.parts[i] + (i < 2) * pointers.counts[i] / 2, (__half *)pointers.parts[i] + (i > 1) * pointers.counts[i] / 2};
        cudaMemcpy(memory + (4 + i) * ROOM, table, sizeof table, cudaMemcpyHostToDevice);
        set(pointers.layouts[i], CUBLASLT_MATRIX_LAYOUT_BATCH_MODE, 1);
        pointers.parts[i] = memory + (4 + i) * ROOM;
    }
    pointers.counts[3] = 0;
    pointers.run("-pointers");
    show("pointers", memory + 3 * ROOM, 'H', 48 * 16 * 2, 0);
}

static void sweep_epilogues() {
    for (const char *word : {"SSSSSS", "SSTTTT", "SSEETT"})
        for (int epilogue : {2, 4, 6, 130, 134, 136, 152, 32, 36, 160, 164, 192, 208, 256, 512}) {
            if (word[2] == 'E' && epilogue != 4 && epilogue != 6 && epilogue != 36 && epilogue != 164) continue;
            Product p(word, epilogue < 256 ? "TN" : "NT");
            bool is_mask = epilogue & (2 | 8);
            char letter = word[4];
            void *bias = filled(4, letter, p.m), *aux = filled(5, is_mask ? 'B' : letter, 128 * p.n);
            set(p.matmul, CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue);
            if (epilogue & (4 | 16 | 256 | 512)) set(p.matmul, CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
            if (epilogue & 128) set(p.matmul, CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, aux);
            if (epilogue & 128) set(p.matmul, CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, int64_t(128));
            if (!p.run("-epilogue" + std::to_string(epilogue), epilogue & (32 | 64) ? 1e-3 : 0)) continue;
            if (epilogue & (16 | 256 | 512)) show(p.name + "-bias", bias, letter, p.m, 1e-3);
            if (epilogue & 128 && epilogue & 32) show(p.name + "-aux", aux, letter, 128 * p.n, 0);
            if (epilogue & 128 && epilogue & 2) show(p.name + "-mask", (char *)aux + 16, 'I', 1, 0);
        }
}

static void sweep_scales() {
    for (const char *word : {"SSEETT", "SSEFTE", "SSEESS"}) {
        Product p(word);
        float values[] = {0.5f, 0, 0, 0, 3, 0, 0, 0, 0.25f}, *scales = (float *)(memory + 4 * ROOM);
        cudaMemcpy(scales, values, sizeof values, cudaMemcpyHostToDevice);
        set(p.matmul, CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, scales);
        set(p.matmul, CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, scales + 4);
        if (word[5] == 'E') set(p.matmul, CUBLASLT_MATMUL_DESC_D_SCALE_POINTER, scales + 8);
        if (word[5] == 'E') set(p.matmul, CUBLASLT_MATMUL_DESC_AMAX_D_POINTER, scales + 64);
        if (p.run("-scaled") && word[5] == 'E') show("amax", scales + 64, 'S', 1, 0);
    }
    for (auto modes : {std::pair{3, 3}, {4, 4}, {4, 5}, {5, 4}}) {
        Product p("SSEETT", "TN", 256, 132, 256);
        set(p.matmul, CUBLASLT_MATMUL_DESC_A_SCALE_MODE, modes.first), set(p.matmul, CUBLASLT_MATMUL_DESC_B_SCALE_MODE, modes.second);
        set(p.matmul, CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, filled(4, 'S', 1024));
        set(p.matmul, CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, filled(5, 'S', 1024));
        p.run("-modes" + std::to_string(modes.first * 10 + modes.second));
    }
}

static void sweep_transforms() {
    for (int order = 0; order <= 4; order++) {
        cublasLtMatrixTransformDesc_t transform;
        cublasLtMatrixLayout_t from, to;
        cublasLtMatrixTransformDescCreate(&transform, CUDA_R_32F);
        cublasLtMatrixLayoutCreate(&from, CUDA_R_8I, 64, 96, 64), cublasLtMatrixLayoutCreate(&to, CUDA_R_8I, 96, 64, order < 2 ? 96 : 96 * 32);
        set(to, CUBLASLT_MATRIX_LAYOUT_ORDER, order);
        int turn = CUBLAS_OP_T;
        float alpha = 3, beta = 0;
        cublasLtMatrixTransformDescSetAttribute(transform, CUBLASLT_MATRIX_TRANSFORM_DESC_TRANSA, &turn, sizeof turn);
        void *a = filled(0, 'B', 96 * 96), *c = filled(1, 'B', 96 * 96);
        printf("! %d transform%d\n", cublasLtMatrixTransform(handle, transform, &alpha, a, from, &beta, nullptr, nullptr, c, to, 0), order);
        show("transform" + std::to_string(order), c, 'B', 96 * 96, 0);
        cublasLtMatrixLayoutDestroy(from), cublasLtMatrixLayoutDestroy(to), cublasLtMatrixTransformDescDestroy(transform);
    }
}

#define STATUS(...) printf("! %d %s\n", int(__VA_ARGS__), #__VA_ARGS__)
#define WRONG(word, form, ...) { Product p(word, form); __VA_ARGS__; p.run(" " #__VA_ARGS__); }

static void wrong_products() {
    WRONG("SSSSSS", "NN", set(p.layouts[0], CUBLASLT_MATRIX_LAYOUT_LD, int64_t(47)));
    WRONG("SSSSSS", "NN", set(p.layouts[1], CUBLASLT_MATRIX_LAYOUT_ROWS, uint64_t(63)));
    WRONG("SSSSSS", "NN", set(p.layouts[3], CUBLASLT_MATRIX_LAYOUT_COLS, uint64_t(31)));
    WRONG("SSSSSS", "NN", set(p.layouts[3], CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, 2));
    WRONG("SSSSSS", "NN", set(p.matmul, CUBLASLT_MATMUL_DESC_EPILOGUE, 4));
    WRONG("SSSSSS", "NN", set(p.matmul, CUBLASLT_MATMUL_DESC_EPILOGUE, 160));
    WRONG("SSSSSS", "NN", set(p.matmul, CUBLASLT_MATMUL_DESC_BIAS_POINTER, p.parts[0]));
    WRONG("SSSSSS", "NN", set(p.matmul, CUBLASLT_MATMUL_DESC_BIAS_POINTER, p.parts[0]), set(p.matmul, CUBLASLT_MATMUL_DESC_EPILOGUE, 2));
    WRONG("SSEETT", "TN", set(p.matmul, CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, (float *)filled(4, 'S', 8) + 1));
    WRONG("SSTTTT", "TN", set(p.matmul, CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, filled(4, 'S', 8)));
    WRONG("SSEETT", "NN", (void)0);
    WRONG("SSEETT", "TN", set(p.layouts[0], CUBLASLT_MATRIX_LAYOUT_LD, int64_t(68)));
    Product p("SSSSSS", "NN", 48, 32, 64, 1, 15);
    set(p.matmul, CUBLASLT_MATMUL_DESC_EPILOGUE, 4), set(p.matmul, CUBLASLT_MATMUL_DESC_BIAS_POINTER, filled(4, 'S', 64));
    p.run("-bias-by-rows");
    Product shared("SSSSSS", "NN", 48, 32, 64, 2);
    set(shared.layouts[0], CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, 1), set(shared.layouts[0], CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, int64_t(0));
    shared.run("-one-a-for-all");
    size_t size = 0;
    int value;
    STATUS(set(p.matmul, CUBLASLT_MATMUL_DESC_BIAS_POINTER, 0));
    STATUS(set(p.matmul, CUBLASLT_MATMUL_DESC_TRANSA, int64_t(0)));
    STATUS(set(p.layouts[0], CUBLASLT_MATRIX_LAYOUT_LD, 64));
    STATUS(cublasLtMatmulDescGetAttribute(p.matmul, CUBLASLT_MATMUL_DESC_FAST_ACCUM, nullptr, 0, &size) * 100 + size);
    STATUS(cublasLtMatmulDescGetAttribute(p.matmul, CUBLASLT_MATMUL_DESC_EPILOGUE, &value, 2, nullptr));
    STATUS(cublasLtMatmulDescDestroy(nullptr));
}

static void sweep_random(bool is_wrong) {
    float *floats = (float *)memory;
    double *doubles = (double *)memory;
    for (int type : {101, 121, 141, 142, 161, 201, 202, 203, 204}) {
        curandGenerator_t g;
        std::string name = "curand" + std::to_string(type);
        curandCreateGenerator(&g, curandRngType_t(type));
        if (is_wrong && (type == 101 || type == 142 || type == 203)) {
            STATUS(curandGenerateNormal(g, floats, 7, 0, 1));
            STATUS(curandGenerate(g, (unsigned *)memory, 8));
            STATUS(curandGenerateLongLong(g, (unsigned long long *)memory, 8));
            STATUS(curandSetPseudoRandomGeneratorSeed(g, 1));
            STATUS(curandSetQuasiRandomGeneratorDimensions(g, 3));
            STATUS(curandGenerateUniform(g, floats, 8));
            STATUS(curandSetGeneratorOffset(g, 5));
            STATUS(curandGeneratePoisson(g, (unsigned *)memory, 9, -1));
        } else if (!is_wrong) {
            type < 200 ? curandSetPseudoRandomGeneratorSeed(g, 7) : curandSetQuasiRandomGeneratorDimensions(g, 2);
            curandGenerateUniform(g, floats, 5002), show(name + "-uniform", floats, 'S', 5002, 0);
            curandGenerateNormal(g, floats, 1000, 1, 2), show(name + "-normal", floats, 'S', 1000, 0);
            curandGenerateUniformDouble(g, doubles, 334), show(name + "-double", doubles, 'D', 334, 1e-9);
            curandGenerateLogNormalDouble(g, doubles, 100, 0, 0.5), show(name + "-lognormal", doubles, 'D', 100, 1e-6);
            curandGeneratePoisson(g, (unsigned *)memory, 100, 4), show(name + "-poisson", memory, 'I', 100, 0);
        }
        curandDestroyGenerator(g);
    }
    curandGenerator_t g;
    if (is_wrong) STATUS(curandCreateGenerator(&g, curandRngType_t(5)));
}

int main(int, char **arguments) {
    cudaMalloc((void **)&memory, 8 * ROOM), cudaMalloc((void **)&workspace, WORKSPACE), cublasLtCreate(&handle);
    setvbuf(stdout, nullptr, _IOLBF, 0);
    std::string part = arguments[1];
    if (part == "types") sweep_types();
    if (part == "results") sweep_layouts(), sweep_epilogues(), sweep_scales(), sweep_transforms(), sweep_random(false);
    if (part == "statuses") wrong_products(), sweep_random(true);
    cublasLtDestroy(handle), cudaFree(memory), cudaFree(workspace);
}
