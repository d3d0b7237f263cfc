"""usage: cupy_arrays.py [--fixed]. A kernel goes one element past an array of CuPy's pool; all else is correct."""

import sys

import cupy
import numpy

SOURCE = 'extern "C" __global__ void twice(const float *in, float *out) { out[threadIdx.x] = 2 * in[threadIdx.x]; }'
twice, pool = cupy.RawKernel(SOURCE, "twice"), cupy.get_default_memory_pool()

values = cupy.arange(129, dtype=cupy.float32)
out = cupy.empty(129 if "--fixed" in sys.argv else 128, cupy.float32)  # finds out-of-bounds
neighbour = cupy.ones(128, cupy.float32)
twice((1,), (129,), (values, out))
assert pool.used_bytes() >= values.nbytes + out.nbytes + neighbour.nbytes

wanted = numpy.arange(129.0)
got = neighbour.sum(), values.sum(), values.max(), values.argmax(), values.cumsum()[-1], values.reshape(3, -1).sum(1)[2]
assert [*map(float, got)] == [128, wanted.sum(), 128, 128, wanted.sum(), wanted[86:].sum()]

with cupy.cuda.Stream() as stream:
    stream.begin_capture()
    tripled = values + values * 2
    graph = stream.end_capture()
    graph.launch()
    late = cupy.ones(4)
    stream.synchronize()
del stream, late
assert tripled.get().tolist() == (3 * wanted).tolist()
print("ok")
