// For programs that run the scenario that their first argument names, mended if the second is "fixed".
#pragma once

#include <cstdio>
#include <cstring>
#include <map>
#include <string>
#include <vector>

static bool fixed;

inline std::map<std::string, void (*)()> &scenarios() {
    static std::map<std::string, void (*)()> all;
    return all;
}

#define SCENARIO(name) \
    static void scenario_##name(); \
    static const bool has_##name = (scenarios()[#name] = scenario_##name); \
    static void scenario_##name()

template <typename T> struct Buffer {
    T *data;
    size_t count;
    explicit Buffer(size_t count) : count(count) { cudaMalloc(&data, count * sizeof(T)); }
    Buffer(size_t count, T value, T last) : Buffer(count) {
        std::vector<T> values(count, value);
        values.back() = last;
        cudaMemcpy(data, values.data(), count * sizeof(T), cudaMemcpyHostToDevice);
    }
    Buffer(size_t count, T value) : Buffer(count, value, value) {}
    Buffer(const Buffer &) = delete;
    ~Buffer() { cudaFree(data); }
    operator T *() const { return data; }
    std::vector<T> fetch(size_t first = SIZE_MAX) const {
        std::vector<T> values(first < count ? first : count);
        cudaMemcpy(values.data(), data, values.size() * sizeof(T), cudaMemcpyDeviceToHost);
        return values;
    }
};

// "all" runs every scenario, mended.
int main(int argc, char **argv) {
    bool runs_all = argc < 2 || !strcmp(argv[1], "all");
    fixed = runs_all || (argc > 2 && !strcmp(argv[2], "fixed"));
    for (auto &[name, run] : scenarios())
        if (runs_all || name == argv[1]) run();
    puts(cudaDeviceSynchronize() ? "failed" : "ok");
}
