// Gives a kernel the host's array through the driver API or the runtime's.
#include <cuda.h>
#include <cuda_runtime.h>

static const char ptx[] = R"(.version 8.0
.target sm_90
.address_size 64
.entry mark(.param .u64 out) { .reg .u64 p; ld.param.u64 p, [out]; st.global.u32 [p], 1; ret; })";

int main(int argc, char **) {
    CUcontext context;
    CUmodule module;
    CUfunction mark;
    if (argc > 1) cudaFree(0);
    cuInit(0);
    cuDevicePrimaryCtxRetain(&context, 0);
    cuCtxSetCurrent(context);
    cuModuleLoadData(&module, ptx);
    cuModuleGetFunction(&mark, module, "mark");
    int *on_host = new int;
    void *arguments[] = {&on_host};
    cuLaunchKernel(mark, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr);
    cuCtxSynchronize();
}
