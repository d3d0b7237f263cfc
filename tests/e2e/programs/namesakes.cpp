// Two modules have variables of the same names. The arguments are steps: "load N", "set N", "zero N", "run N" and "idle N", for
// module N, after a first one that names the variable's state space.
#include <cstdio>
#include <cstdlib>
#include <cuda.h>
#include <string>

int main(int argc, char **argv) {
    std::string space = argv[1], text = ".version 8.0\n.target sm_75\n.address_size 64\n." + space + " .u32 gain[2];\n" +
                                        ".visible .entry apply(.param .u64 out) {\n.reg .u32 %r; .reg .u64 %a;\n" +
                                        "ld." + space + ".u32 %r, [gain+4]; ld.param.u64 %a, [out];\n" +
                                        "st.global.u32 [%a], %r; ret; }\n" + ".visible .entry idle() { ret; }\n";
    CUcontext context;
    CUmodule modules[2];
    CUdeviceptr out, gain;
    cuInit(0), cuDevicePrimaryCtxRetain(&context, 0), cuCtxSetCurrent(context), cuMemAlloc(&out, 4);
    for (int i = 2; i + 1 < argc; i += 2) {
        std::string step = argv[i];
        CUmodule &module = modules[atoi(argv[i + 1])];
        unsigned values[] = {step == "set", step == "set"};
        CUfunction kernel;
        void *arguments[] = {&out};
        if (step == "load") {
            cuModuleLoadData(&module, (text + "// " + argv[i + 1]).c_str());
        } else if (step == "set" || step == "zero") {
            cuModuleGetGlobal(&gain, nullptr, module, "gain");
            cuMemcpyHtoD(gain, values, sizeof values);
        } else {
            cuModuleGetFunction(&kernel, module, step == "run" ? "apply" : "idle");
            cuLaunchKernel(kernel, 2, 1, 1, 1, 1, 1, 0, nullptr, step == "run" ? arguments : nullptr, nullptr);
        }
    }
    cuCtxSynchronize(), cuMemFree(out);
    puts("ok");
}
