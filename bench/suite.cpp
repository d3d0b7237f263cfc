// usage: suite [--repeated] [SCALE [KERNEL...]]
//
// Runs each kernel on new buffers and times its launches. SCALE multiplies the work of a launch; below 1 there is only
// one launch. Before that each kernel runs once, untimed, on other buffers, so that no compiler's time counts.
// With --repeated, the launches are made ten times more, in four rounds, and the time is that of the quickest round.
#include "clocks.h"
#include "device.h"
#include "workloads.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

namespace {

#define X(name, size, growth, unit, launches, ...) \
    {#name, size, growth, unit, launches, [](double n) { return Layout{__VA_ARGS__}; }},
const Workload workloads[] = {WORKLOADS(X)};
#undef X

// The host holds this many words at a time, so that a run's memory is the device's.
constexpr size_t WINDOW = 1 << 18;

size_t words_of(Buffer buffer) { return size_t(buffer.bytes) / sizeof(uint32_t); }

// Applies a one-to-one mixing of all numbers of so many bits, until the result is in range.
uint32_t permute(uint32_t i, size_t count) {
    unsigned bits = std::bit_width(count);
    do {
        for (int round = 0; round < 3; round++) {
            i = (i * 0x9e3779b1u + 1) & ((1u << bits) - 1);
            i ^= i >> (bits + 1) / 2;
        }
    } while (i >= count);
    return i;
}

uint32_t make_word(Type type, size_t i, size_t count, unsigned seed) {
    unsigned random = scramble(2 * i + seed);
    switch (type) {
    case FLOATS: return std::bit_cast<uint32_t>(random % 256 / 256.0f);
    case DOUBLES: return i % 2 ? std::bit_cast<uint64_t>(random % 256 / 256.0) >> 32 : 0;
    case HALVES: return (random & 0x07ff07ff) | 0x38003800;
    case BYTES: return random;
    case SORTED: return i;
    case PERMUTATION: return permute(i, count);
    default: return random % count;
    }
}

void *upload(Buffer contents, unsigned seed) {
    size_t count = words_of(contents);
    void *buffer = device_allocate(count * sizeof(uint32_t));
    std::vector<uint32_t> window(std::min(count, WINDOW));
    for (size_t start = 0; start < count && contents.start != UNWRITTEN; start += WINDOW) {
        size_t length = std::min(count - start, WINDOW);
        for (size_t i = 0; i < length && contents.start == RANDOM; i++)
            window[i] = make_word(contents.type, start + i, count, seed);
        device_upload(buffer, start * sizeof(uint32_t), window.data(), length * sizeof(uint32_t));
    }
    return buffer;
}

double value_of(Type type, uint32_t word, size_t i) {
    if (type == DOUBLES) return i % 2 ? std::bit_cast<double>(uint64_t(word) << 32) : 0;
    return type == FLOATS ? double(std::bit_cast<float>(word)) : word;
}

double checksum(void *buffer, Buffer contents) {
    double sum = 0;
    size_t count = words_of(contents);
    std::vector<uint32_t> window(std::min(count, WINDOW));
    for (size_t start = 0; start < count; start += WINDOW) {
        size_t length = std::min(count - start, WINDOW);
        device_download(window.data(), buffer, start * sizeof(uint32_t), length * sizeof(uint32_t));
        for (size_t i = 0; i < length; i++)
            sum += value_of(contents.type, window[i], i) * (contents.type == SET ? 1 : scramble(start + i) % 16 + 1);
    }
    return sum;
}

int scaled_size(const Workload &workload, double scale) {
    double size = workload.size * std::pow(scale, 1.0 / workload.growth);
    return std::max(1l, std::lround(size / workload.unit)) * workload.unit;
}

constexpr int REPEATS = 10, ROUNDS = 4;
bool is_repeated;

void run(const Workload &workload, int size, int launches, bool print) {
    Layout layout = workload.layout(size);
    void *a = upload(layout.a, 0), *b = upload(layout.b, 1), *out = upload(layout.out, 2);
    Stopwatch watch;
    int rounds = print && is_repeated ? ROUNDS : 1, repeats = print && is_repeated ? REPEATS : 1;
    for (int round = 0; round < rounds; round++) {
        Stopwatch lap;
        lap.start();
        for (int launch = 0; launch < launches * repeats; launch++)
            device_launch(workload.name, layout.shape, a, b, out, size, launch % launches);
        device_wait();
        lap.stop();
        if (!round || lap.seconds() < watch.seconds()) watch = lap;
    }
    double sum = checksum(out, layout.out);
    if (print)
        watch.print(workload.name, std::pow(size, workload.growth) * launches * repeats,
                    layout.a.bytes + layout.b.bytes + layout.out.bytes, sum);
    for (void *buffer : {a, b, out}) device_free(buffer);
}

// PoCL compiles a kernel anew for small grids, so the rehearsal is on the same side of that limit.
int rehearsal_size(const Workload &workload, int size) {
    auto is_small = [&](int n) {
        Shape shape = workload.layout(n).shape;
        return shape.blocks_x * shape.threads_x < 65535;
    };
    int least = workload.unit * (workload.unit < TILE ? TILE : 1);
    while (least < size && is_small(least) != is_small(size)) least *= 2;
    return std::min(least, size);
}

} // namespace

int main(int argc, char **argv) {
    is_repeated = argc > 1 && !strcmp(argv[1], "--repeated");
    argc -= is_repeated, argv += is_repeated;
    double scale = argc > 1 ? atof(argv[1]) : 1;
    std::vector<std::string> wanted(argv + std::min(argc, 2), argv + argc);
    for (const Workload &workload : workloads) {
        if (!wanted.empty() && !std::count(wanted.begin(), wanted.end(), workload.name)) continue;
        int size = scaled_size(workload, scale);
        run(workload, rehearsal_size(workload, size), 1, false);
        run(workload, size, scale < 1 ? 1 : workload.launches, true);
    }
}
