// Compaction in place: a block overwrites what earlier blocks have read, ordered only by the flags of a look-back.
// A merge sort's kernels are launched early, and one of them reads before it waits.
#include <thrust/device_vector.h>
#include <thrust/remove.h>
#include <thrust/sequence.h>
#include <thrust/sort.h>
#include <thrust/unique.h>

#include <cstdio>

struct IsOdd {
    __device__ bool operator()(int value) const { return value % 2; }
};

struct IsLess {
    __device__ bool operator()(int a, int b) const { return a < b; }
};

int main() {
    const int count = 60000;
    thrust::device_vector<int> values(count);
    thrust::sequence(values.begin(), values.end(), count - 1, -1);
    thrust::sort(values.begin(), values.end(), IsLess());
    bool all_differ = thrust::unique(values.begin(), values.end()) == values.end();
    bool half_stay = thrust::remove_if(values.begin(), values.end(), IsOdd()) - values.begin() == count / 2;
    puts(all_differ && half_stay && values[count / 2 - 1] == count - 2 ? "ok" : "wrong");
}
