"""usage: cupy_kernel.py EXTRA. With 1, the raw kernel's bounds test lets one element too many through."""

import sys

import cupy

SOURCE = f"""#line {sys._getframe().f_lineno + 1} "{__file__}"
extern "C" __global__ void twice(const float *in, float *out, int count) {{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) out[i] = 2 * in[i]; // <-- here
}}
"""
values = cupy.arange(1024, dtype=cupy.float32)
doubled = cupy.empty_like(values)
twice = cupy.RawKernel(SOURCE, "twice", options=("-lineinfo",))
twice((5,), (256,), (values, doubled, cupy.int32(values.size + int(sys.argv[1]))))
print("ok" if doubled.sum() == 2 * values.sum() else "wrong")
