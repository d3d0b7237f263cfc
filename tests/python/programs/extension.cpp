// An operator that calls PyTorch's own, and a kernel of kernels.cu.
#include <ATen/ops/add.h>
#include <ATen/ops/empty_like.h>
#include <c10/cuda/CUDAStream.h>
#include <torch/library.h>

extern "C" void launch(const float *in, float *out, cudaStream_t stream, int count, int stride, int kernel);

static at::Tensor twice_next(const at::Tensor &x, int64_t count, bool uses_current_stream) {
    at::Tensor next = at::add(x, 1), out = at::empty_like(x);
    cudaStream_t stream = uses_current_stream ? c10::cuda::getCurrentCUDAStream().stream() : nullptr;
    launch(next.data_ptr<float>(), out.data_ptr<float>(), stream, count, 1, 0);
    return out;
}

TORCH_LIBRARY(tested, library) { library.def("twice_next", twice_next); }
