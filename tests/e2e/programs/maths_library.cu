// The device's maths library over a grid of arguments. It fetches some of the results, and prints each line with how
// many of those are not finite. A second argument picks one line.
//
//   made      those that are worse than their arguments: an infinity from finite ones, or a NaN from no NaN
//   passed    those that have a bad argument, which `remake` has made
//   innocent  finite results, the host's masks and fills where they are only passed on, and the program's own masks
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <vector>

enum Mode { MADE, PASSED, INNOCENT };
// In an expression of STEPS, one may make a bad value before the next meets a mask.
enum Kind { UNARY, BINARY, STEPS, MASKED };

template <typename T> __device__ int badness(T number) { return isnan((double)number) ? 2 : isinf((double)number) != 0; }

template <typename T> __global__ void remake(T *x, float zero) {
    T &mine = x[blockIdx.x * blockDim.x + threadIdx.x];
    if (badness(mine)) mine = (badness(mine) == 2 ? zero : (double)mine > 0 ? 1 : -1) / zero; // <-- remade
}

template <typename T> __global__ void keep(const T *x, double *results, Mode mode, Kind kind) {
    int i = blockIdx.x * blockDim.x + threadIdx.x, given = max(badness(x[2 * i]), badness(x[2 * i + 1]));
    bool is_made = kind != MASKED && badness(results[i]) > given;
    if (mode == PASSED ? !given || kind == MASKED : is_made != (mode == MADE) || (kind == STEPS && given)) results[i] = 0;
}

static Mode mode;

template <typename T> static void sweep(int line, Kind kind, void (*kernel)(const T *, double *)) {
    const double numbers[] = {0,   -0.0, 1e-44, 1e-310, 0.5,  -0.5,  1,     -1,   2,     -2,    2.5,    -2.5,
                              3,   -3,   12,    40,     -40,  88.5,  89,    90,   -100,  200,   -200,   709.9,
                              720, -720, 2000,  -2000,  1e30, -1e30, 3e38,  -3e38, 1e300, -1e300, INFINITY, -INFINITY, NAN};
    const int side = sizeof numbers / sizeof *numbers, rows = kind == UNARY ? 1 : side;
    std::vector<T> given;
    for (int i = 0; i < rows * side; i++) given.insert(given.end(), {T(numbers[i % side]), T(numbers[rows > 1 ? i / side : i])});
    std::vector<double> results(rows * side);
    T *x;
    double *out;
    cudaMalloc(&x, given.size() * sizeof *x), cudaMalloc(&out, results.size() * sizeof *out);
    cudaMemcpy(x, given.data(), given.size() * sizeof *x, cudaMemcpyHostToDevice);
    if (mode == PASSED) remake<<<2 * rows, side>>>(x, 0);
    kernel<<<rows, side>>>(x, out);
    keep<<<rows, side>>>(x, out, mode, kind);
    cudaMemcpy(results.data(), out, results.size() * sizeof *out, cudaMemcpyDeviceToHost);
    cudaFree(x), cudaFree(out);
    int count = 0;
    for (double each : results) count += !std::isfinite(each);
    printf("%d %d\n", line, count);
}

static std::vector<std::pair<int, void (*)()>> lines;

#define LINE(line, Type, kind, ...) \
    __global__ void Type##line(const Type *given, double *out) { \
        using T = Type; \
        int i = blockIdx.x * blockDim.x + threadIdx.x; \
        T x = given[2 * i], y = given[2 * i + 1]; \
        out[i] = __VA_ARGS__; \
        (void)y; \
    } \
    static bool has_##Type##line = (lines.push_back({line, [] { sweep(line, kind, Type##line); }}), true);
#define AT(line, ...) LINE(line, __VA_ARGS__)
#define BOTH(...) AT(__LINE__, float, __VA_ARGS__) AT(__LINE__, double, __VA_ARGS__)
#define SINGLE(...) AT(__LINE__, float, __VA_ARGS__)
#define HALVES(...) AT(__LINE__, __half, __VA_ARGS__) AT(__LINE__, __nv_bfloat16, __VA_ARGS__)

BOTH(UNARY, acos(x))
BOTH(UNARY, acosh(x))
BOTH(UNARY, asin(x))
BOTH(UNARY, asinh(x))
BOTH(UNARY, atan(x))
BOTH(UNARY, atanh(x))
BOTH(UNARY, cbrt(x))
BOTH(UNARY, ceil(x))
BOTH(UNARY, cos(x))
BOTH(UNARY, cosh(x))
BOTH(UNARY, cospi(x))
BOTH(UNARY, cyl_bessel_i0(x))
BOTH(UNARY, cyl_bessel_i1(x))
BOTH(UNARY, erf(x))
BOTH(UNARY, erfc(x))
BOTH(UNARY, erfcinv(x))
BOTH(UNARY, erfcx(fabs(x) > 1e9 && isfinite(x) ? 1 : x))
BOTH(UNARY, erfinv(x))
BOTH(UNARY, exp(x))
BOTH(UNARY, exp10(x))
BOTH(UNARY, exp2(x))
BOTH(UNARY, expm1(x))
BOTH(UNARY, floor(x))
BOTH(UNARY, j0(x))
BOTH(UNARY, j1(x))
BOTH(UNARY, lgamma(x))
BOTH(UNARY, log(x))
BOTH(UNARY, log10(x))
BOTH(UNARY, log1p(x))
BOTH(UNARY, log2(x))
BOTH(UNARY, logb(x))
BOTH(UNARY, normcdf(x))
BOTH(UNARY, normcdfinv(x))
BOTH(UNARY, rcbrt(x))
BOTH(UNARY, rint(x))
BOTH(UNARY, round(x))
BOTH(UNARY, rsqrt(x))
BOTH(UNARY, sin(x))
BOTH(UNARY, sinh(x))
BOTH(UNARY, sinpi(x))
BOTH(UNARY, sqrt(x))
BOTH(UNARY, tan(x))
BOTH(UNARY, tanh(x))
BOTH(UNARY, tgamma(x == INFINITY ? 1 : x))
BOTH(UNARY, trunc(x))
BOTH(UNARY, y0(x))
BOTH(UNARY, y1(x))
BOTH(BINARY, atan2(x, y))
BOTH(BINARY, fdim(x, y))
BOTH(BINARY, fmod(x, y))
BOTH(BINARY, hypot(x, y))
BOTH(BINARY, x == INFINITY || x == -INFINITY ? x : nextafter(x, y))
BOTH(BINARY, pow(x, y))
BOTH(BINARY, remainder(x, y))
BOTH(BINARY, sizeof x == 4 ? rhypotf(x, y) : rhypot(x, y))
BOTH(BINARY, sizeof x == 4 ? norm3df(x, y, x) : norm3d(x, y, x))
BOTH(BINARY, sizeof x == 4 ? rnorm3df(x, y, x) : rnorm3d(x, y, x))
BOTH(BINARY, sizeof x == 4 ? norm4df(x, y, 1, 2) : norm4d(x, y, 1, 2))
BOTH(BINARY, [=] { int quotient; return remquo(x, y, &quotient); }())
BOTH(UNARY, [=] { T sine, cosine; return sincos(x, &sine, &cosine), sine + cosine; }())
BOTH(UNARY, ldexp(x, 1000 + i % 2))
BOTH(UNARY, scalbn(x, i))
BOTH(UNARY, jn(fabs(x) < 9 ? i % 5 - 1 : 3, x))
BOTH(UNARY, yn(fabs(x) < 9 ? i % 5 - 1 : 3, x))
BOTH(UNARY, pow(x, i % 7 - 3))
// What the compiler folds into a call
BOTH(UNARY, pow(x, T(-2.5)))
BOTH(UNARY, pow(x, T(-2)))
BOTH(UNARY, pow(x, T(3)))
BOTH(UNARY, pow(T(10), x))
BOTH(UNARY, pow(T(-2), x))
BOTH(UNARY, fmod(x, T(360)))
BOTH(UNARY, fmod(T(1), x))
BOTH(UNARY, -log(x))
BOTH(UNARY, 10 * log10(fabs(x)) + 3)
BOTH(UNARY, 2 * expm1(x) - 1)
BOTH(UNARY, 0.5f * exp(-x))
BOTH(UNARY, (float)log(x))
BOTH(UNARY, exp((double)x))
BOTH(BINARY, pow(-x, y))
BOTH(STEPS, pow(x, T(2.2)) + pow(y, T(2.2)))
SINGLE(UNARY, __expf(x))
SINGLE(UNARY, __exp10f(x))
SINGLE(UNARY, __logf(x))
SINGLE(UNARY, __log2f(x))
SINGLE(UNARY, __log10f(x))
SINGLE(UNARY, __sinf(x))
SINGLE(UNARY, __cosf(x))
SINGLE(UNARY, __tanf(x))
SINGLE(UNARY, __frcp_rn(x))
SINGLE(UNARY, __fsqrt_rn(x))
SINGLE(UNARY, __frsqrt_rn(x))
SINGLE(STEPS, __powf(x, y))
SINGLE(BINARY, __fdividef(x, y))
HALVES(UNARY, hexp(x))
HALVES(UNARY, hexp2(x))
HALVES(UNARY, hexp10(x))
HALVES(UNARY, hlog(x))
HALVES(UNARY, hlog2(x))
HALVES(UNARY, hlog10(x))
HALVES(UNARY, hrcp(x))
HALVES(UNARY, hrsqrt(x))
HALVES(UNARY, hsqrt(x))
HALVES(UNARY, hsin(x))
HALVES(UNARY, hcos(x))
HALVES(UNARY, htanh(x))
HALVES(UNARY, h2exp({x, x}).y)
HALVES(UNARY, h2log({x, x}).x)
HALVES(STEPS, x / y)
AT(__LINE__, __half, BINARY, __hfma(x, y, x))
AT(__LINE__, __nv_bfloat16, BINARY, __hfma(x, y, x))
// A program's own masks and fills, around the same calls
BOTH(MASKED, x > 0 ? log(x) : -INFINITY)
BOTH(MASKED, x == 0 ? -INFINITY : log(fabs(x)))
BOTH(MASKED, x > 0 && y > 0 ? log(x) : -INFINITY)
BOTH(MASKED, x < 0 ? NAN : sqrt(x))
BOTH(MASKED, x > 80 ? INFINITY : exp(x))
BOTH(MASKED, x < 80 ? expm1(x) : INFINITY)
BOTH(MASKED, fabs(x) < 80 ? cosh(x) : INFINITY)
BOTH(MASKED, y == 0 || isinf(x) ? NAN : fmod(x, y))
BOTH(MASKED, x < 0 ? NAN : pow(x, T(0.3)))
BOTH(MASKED, x <= 0 ? INFINITY : pow(x, T(-0.3)))
BOTH(MASKED, fabs(x) <= 1 ? asin(x) : NAN)
BOTH(MASKED, x > 1 && x < 30 ? tgamma(x) : NAN)
BOTH(MASKED, x + INFINITY * (x == -INFINITY ? -1 : 1))
BOTH(MASKED, x == y ? -INFINITY : log(fabs(x) + 1))

int main(int argc, char **argv) {
    mode = !strcmp(argv[1], "made") ? MADE : !strcmp(argv[1], "passed") ? PASSED : INNOCENT;
    for (auto [line, run] : lines)
        if (argc < 3 || line == atoi(argv[2])) run();
}
