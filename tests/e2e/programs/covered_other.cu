// Nothing uses this unit, so the runtime never loads it.
__global__ void never_loaded(int *out) { out[threadIdx.x] = 1; }
