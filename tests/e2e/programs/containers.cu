// The containers that the debugger has printers for. A comment with a colon names its line.
#include <cuda/std/array>
#include <cuda/std/mdspan>
#include <cuda/std/optional>
#include <cuda/std/span>
#include <thrust/device_vector.h>
#include <thrust/for_each.h>

template <typename T> struct span {
    T first;
};

__global__ void holds(cuda::std::span<int> all, thrust::device_ptr<int> pointer) {
    cuda::std::array<int, 3> few{7, 8, (int)threadIdx.x};
    cuda::std::optional<int> some = few[1], none;
    cuda::std::span<int, 2> pair(all.data() + 1, 2);
    cuda::std::mdspan rows(all.data(), 3, 2);
    cuda::std::mdspan<int, cuda::std::extents<int, 2, cuda::std::dynamic_extent>, cuda::std::layout_left> columns(all.data(), 3);
    span<int> mine{*some + none.value_or(0)};
    all[0] = mine.first + pair[1] + rows(1, 1) + columns(1, 1) + pointer[2]; // : holds
}

struct Negate {
    __device__ void operator()(int &value) const {
        value = -value; // : negate
    }
};

int main() {
    int numbers[] = {10, 11, 12, 13, 14, 15};
    thrust::device_vector<int> vector(numbers, numbers + 6);
    holds<<<1, 1>>>({vector.data().get(), 6}, vector.data());
    thrust::for_each(vector.begin(), vector.end(), Negate{}); // : each
}
