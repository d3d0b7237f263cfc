// usage: suite [SCALE [KERNEL...]]
//
// Runs each kernel on new buffers and times its launches. SCALE multiplies the work of a launch; below 1 there is only
// one launch. Before that each kernel runs once, untimed, on other buffers, so that no compiler's time counts.
#include "clocks.h"
#include "device.h"
#include "shapes.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

namespace {

enum Type { FLOATS, INDICES };
enum Output { EACH_ELEMENT, EACH_BLOCK, EACH_BIN };

struct Workload {
    const char *name;
    int size;   // the elements, or the side of a square
    int growth; // the work is the size to this power; above 1 the data is a square
    int launches;
    Type a, b, out;
    Output output;
};

const Workload workloads[] = {
    {"streaming", 1 << 24, 1, 16, FLOATS, FLOATS, FLOATS, EACH_ELEMENT},
    {"stencil", 4096, 2, 4, FLOATS, FLOATS, FLOATS, EACH_ELEMENT},
    {"matmul", 576, 3, 1, FLOATS, FLOATS, FLOATS, EACH_ELEMENT},
    {"reduction", 1 << 24, 1, 2, FLOATS, FLOATS, FLOATS, EACH_BLOCK},
    {"atomics", 1 << 23, 1, 1, INDICES, INDICES, INDICES, EACH_BIN},
    {"gather", 1 << 24, 1, 2, INDICES, FLOATS, FLOATS, EACH_ELEMENT},
    {"compute", 1 << 21, 1, 1, FLOATS, FLOATS, FLOATS, EACH_ELEMENT},
    {"divergent", 1 << 20, 1, 1, INDICES, INDICES, INDICES, EACH_ELEMENT},
};

union Word {
    float real;
    int index;
};

// The host holds this many words at a time, so that a run's memory is the device's.
constexpr size_t WINDOW = 1 << 18;

template <class Make> void *upload(size_t count, Make make) {
    void *buffer = device_allocate(count * sizeof(Word));
    std::vector<Word> window(std::min(count, WINDOW));
    for (size_t start = 0; start < count; start += WINDOW) {
        size_t length = std::min(count - start, WINDOW);
        for (size_t i = 0; i < length; i++) window[i] = make(start + i);
        device_upload(buffer, start * sizeof(Word), window.data(), length * sizeof(Word));
    }
    return buffer;
}

void *upload_random(size_t count, Type type, unsigned seed) {
    return upload(count, [=](size_t i) {
        unsigned random = scramble(2 * i + seed);
        return type == FLOATS ? Word{.real = random % 256 / 256.0f} : Word{.index = int(random % count)};
    });
}

double checksum(void *buffer, size_t count, Type type) {
    double sum = 0;
    std::vector<Word> window(std::min(count, WINDOW));
    for (size_t start = 0; start < count; start += WINDOW) {
        size_t length = std::min(count - start, WINDOW);
        device_download(window.data(), buffer, start * sizeof(Word), length * sizeof(Word));
        for (size_t i = 0; i < length; i++)
            sum += (type == FLOATS ? double(window[i].real) : window[i].index) * (scramble(start + i) % 16 + 1);
    }
    return sum;
}

void run(const Workload &workload, double scale, int launches, bool print) {
    bool square = workload.growth > 1;
    unsigned unit = square ? TILE : THREADS;
    unsigned blocks = std::max(1l, std::lround(workload.size * std::pow(scale, 1.0 / workload.growth) / unit));
    int size = blocks * unit;
    Shape shape = square ? Shape{blocks, blocks, TILE, TILE} : Shape{blocks, 1, THREADS, 1};
    size_t count = square ? size_t(size) * size : size;
    size_t results = workload.output == EACH_BIN ? BINS : workload.output == EACH_BLOCK ? blocks : count;

    void *a = upload_random(count, workload.a, 0), *b = upload_random(count, workload.b, 1);
    void *out = workload.output == EACH_BIN ? upload(BINS, [](size_t) { return Word{}; })
                                            : device_allocate(results * sizeof(Word));
    Stopwatch watch;
    watch.start();
    for (int launch = 0; launch < launches; launch++) device_launch(workload.name, shape, a, b, out, size);
    device_wait();
    watch.stop();
    double sum = checksum(out, results, workload.out);
    if (print)
        watch.print(workload.name, std::pow(size, workload.growth) * launches, (2 * count + results) * sizeof(Word),
                    sum);
    for (void *buffer : {a, b, out}) device_free(buffer);
}

} // namespace

int main(int argc, char **argv) {
    double scale = argc > 1 ? atof(argv[1]) : 1;
    std::vector<std::string> wanted(argv + std::min(argc, 2), argv + argc);
    for (const Workload &workload : workloads) {
        if (!wanted.empty() && !std::count(wanted.begin(), wanted.end(), workload.name)) continue;
        // PoCL compiles a kernel anew for small grids, so the rehearsal is on the same side of that limit.
        double rehearsal = workload.growth > 1 ? 0 : std::min(scale, 65536.0 / workload.size);
        run(workload, rehearsal, 1, false);
        run(workload, scale, scale < 1 ? 1 : workload.launches, true);
    }
}
