// What each kernel is given. run.py takes the names from here.
#pragma once

#include "device.h"
#include "shapes.h"

// What a buffer holds at the start; for an output, also how it is summed.
enum Type { FLOATS, DOUBLES, HALVES, BYTES, INDICES, SORTED, PERMUTATION, SET };
enum Start { UNWRITTEN, ZEROS, RANDOM };

struct Buffer {
    Type type;
    double bytes;
    Start start = RANDOM;
};

struct Layout {
    Shape shape;
    Buffer a, b, out;
};

struct Workload {
    const char *name;
    int size;   // the elements, or the side of a square or cube
    int growth; // the work is the size to this power
    int unit;   // the size is a multiple of this
    int launches;
    Layout (*layout)(double n);
};

inline unsigned blocks_for(double n, unsigned threads) { return (unsigned(n) + threads - 1) / threads; }
inline Shape line(double n, unsigned threads = THREADS) { return {blocks_for(n, threads), 1, threads, 1}; }
inline Shape square(double n, unsigned x = TILE, unsigned y = TILE) {
    return {blocks_for(n, x), blocks_for(n, y), x, y};
}

constexpr Buffer NOTHING = {INDICES, 4};

// X(name, size, growth, unit, launches, shape, a, b, out), where `n` is the size after scaling
// clang-format off
#define WORKLOADS(X) \
    X(streaming, 1 << 24, 1, THREADS, 16, line(n), {FLOATS, 4 * n}, {FLOATS, 4 * n}, {FLOATS, 4 * n, UNWRITTEN}) \
    X(stencil, 4096, 2, TILE, 4, square(n), {FLOATS, 4 * n * n}, {FLOATS, 4 * n * n}, {FLOATS, 4 * n * n, UNWRITTEN}) \
    X(matmul, 576, 3, TILE, 1, square(n), {FLOATS, 4 * n * n}, {FLOATS, 4 * n * n}, {FLOATS, 4 * n * n, UNWRITTEN}) \
    X(reduction, 1 << 24, 1, THREADS, 2, line(n), {FLOATS, 4 * n}, {FLOATS, 4 * n}, {FLOATS, 4 * n / THREADS, UNWRITTEN}) \
    X(atomics, 1 << 23, 1, THREADS, 1, line(n), {INDICES, 4 * n}, {INDICES, 4 * n}, {INDICES, 4 * BINS, ZEROS}) \
    X(gather, 1 << 24, 1, THREADS, 2, line(n), {INDICES, 4 * n}, {FLOATS, 4 * n}, {FLOATS, 4 * n, UNWRITTEN}) \
    X(compute, 1 << 21, 1, THREADS, 1, line(n), {FLOATS, 4 * n}, {FLOATS, 4 * n}, {FLOATS, 4 * n, UNWRITTEN}) \
    X(divergent, 1 << 20, 1, THREADS, 1, line(n), {INDICES, 4 * n}, {INDICES, 4 * n}, {INDICES, 4 * n, UNWRITTEN}) \
    X(grayscale, 12000000, 1, 4, 4, line(n), {BYTES, 3 * n}, NOTHING, {INDICES, n, UNWRITTEN}) \
    X(blend, 8000000, 1, 4, 2, line(n), {BYTES, 3 * n}, {BYTES, 3 * n}, {INDICES, 3 * n, UNWRITTEN}) \
    X(sobel, 3002, 2, 2, 2, square(n), {BYTES, n * n}, NOTHING, {INDICES, n * n, ZEROS}) \
    X(halves, 12000000, 1, 2, 2, line(n), {HALVES, 2 * n}, {HALVES, 2 * n}, {INDICES, 2 * n, UNWRITTEN}) \
    X(daxpy, 6000001, 1, 1, 4, line(1056 * THREADS), {DOUBLES, 8 * n}, NOTHING, {DOUBLES, 8 * n}) \
    X(heat, 190, 3, 1, 2, square(n, 32, 4), {DOUBLES, 8 * n * n * n}, NOTHING, {DOUBLES, 8 * n * n * n, ZEROS}) \
    X(vectors, 3000001, 1, 1, 4, line(n), {FLOATS, 16 * n}, {FLOATS, 16 * n}, {FLOATS, 16 * n, UNWRITTEN}) \
    X(nbody, 6144, 2, THREADS, 1, line(n), {FLOATS, 16 * n}, NOTHING, {FLOATS, 16 * n, UNWRITTEN}) \
    X(particles, 2000003, 1, 1, 4, line(n), {FLOATS, 4 * n}, NOTHING, {FLOATS, 28 * n}) \
    X(columns, 3001, 2, 1, 2, square(n, 32, 8), {FLOATS, 4 * n * n}, NOTHING, {FLOATS, 4 * n * n, UNWRITTEN}) \
    X(tiled, 3001, 2, 1, 2, square(n), {FLOATS, 4 * n * n}, NOTHING, {FLOATS, 4 * n * n, UNWRITTEN}) \
    X(matvec, 4001, 2, 1, 4, line(n, 128), {FLOATS, 4 * n * n}, {FLOATS, 4 * n}, {FLOATS, 4 * n, UNWRITTEN}) \
    X(strided, 2000003, 1, 1, 4, line(n), {FLOATS, 28 * n}, {FLOATS, 12 * n}, {FLOATS, 20 * n, ZEROS}) \
    X(accumulate, 400, 3, 1, 1, square(n, 32, 8), {FLOATS, 4 * n * n}, {FLOATS, 4 * n * n}, {FLOATS, 4 * n * n}) \
    X(convolution, 2001, 2, 1, 1, square(n, 8, 8), {FLOATS, 4 * n * n}, {FLOATS, 100}, {FLOATS, 4 * n * n, UNWRITTEN}) \
    X(pooling, 2001, 2, 1, 4, line(n * n), {FLOATS, 16 * n * n}, NOTHING, {FLOATS, 4 * n * n, UNWRITTEN}) \
    X(ragged, 8000001, 1, 1, 2, line(n, 100), {FLOATS, 4 * n}, {FLOATS, 4 * n}, {FLOATS, 4 * n, ZEROS}) \
    X(paths, 1000, 2, 1, 32, square(n), NOTHING, NOTHING, {INDICES, 4 * n * n}) \
    X(normalize_rows, 3001, 2, 1, 1, line(n * THREADS), {FLOATS, 4 * n * n}, NOTHING, {FLOATS, 4 * n * n, UNWRITTEN}) \
    X(bitonic, 1 << 20, 1, THREADS, 1, line(n), {INDICES, 4 * n}, NOTHING, {INDICES, 4 * n, UNWRITTEN}) \
    X(exchange, 1 << 21, 1, 1, 12, line(n), NOTHING, NOTHING, {INDICES, 4 * n}) \
    X(scan, 1 << 23, 1, 2 * THREADS, 1, line(n / 2), {INDICES, 4 * n}, NOTHING, {INDICES, 4 * n, UNWRITTEN}) \
    X(hashing, 2000003, 1, 1, 1, line(n), {INDICES, 4 * n}, NOTHING, {SET, 8 * n, ZEROS}) \
    X(search, 1000003, 1, 1, 1, line(n), {INDICES, 4 * n}, {SORTED, 4 * n}, {INDICES, 4 * n, UNWRITTEN}) \
    X(sparse_rows, 1000003, 1, 1, 2, line(n), {INDICES, 64 * n}, {FLOATS, 4 * n}, {FLOATS, 4 * n, UNWRITTEN}) \
    X(scatter, 6000011, 1, 1, 2, line(n), {PERMUTATION, 4 * n}, {FLOATS, 4 * n}, {FLOATS, 4 * n, UNWRITTEN}) \
    X(histogram, 24000000, 1, 4, 1, line(1056 * THREADS), {BYTES, n}, NOTHING, {INDICES, 4 * THREADS, ZEROS}) \
    X(median, 2000003, 1, 1, 1, line(n), {FLOATS, 4 * n}, NOTHING, {FLOATS, 4 * n, UNWRITTEN}) \
    X(options, 4000037, 1, 1, 1, line(n), {FLOATS, 4 * n}, {FLOATS, 4 * n}, {FLOATS, 4 * n, UNWRITTEN}) \
    X(tiny, 1000, 1, 1, 10000, line(n), {FLOATS, 4 * n}, {FLOATS, 4 * n}, {FLOATS, 4 * n})
// clang-format on
