// The words in which a kernel is written once for CUDA and OpenCL.
#pragma once

#ifdef __OPENCL_VERSION__
#define KERNEL __kernel void
#define GLOBAL __global
#define SHARED __local
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE)
#define ATOMIC_ADD atomic_add
#define THREAD_X ((int)get_local_id(0))
#define THREAD_Y ((int)get_local_id(1))
#define BLOCK_X ((int)get_group_id(0))
#define GLOBAL_X ((int)get_global_id(0))
#define GLOBAL_Y ((int)get_global_id(1))
#define THREADS_X ((int)get_global_size(0))
#define BLOCK_Y ((int)get_group_id(1))
#define ATOMIC_CAS atomic_cmpxchg
#define LOAD_HALF(array, i) vload_half(i, array)
#define STORE_HALF(array, i, value) vstore_half(value, i, array)
#else
#include <cuda_fp16.h>
#define KERNEL extern "C" __global__ void
#define GLOBAL
#define SHARED __shared__
#define BARRIER() __syncthreads()
#define ATOMIC_ADD atomicAdd
#define THREAD_X ((int)threadIdx.x)
#define THREAD_Y ((int)threadIdx.y)
#define BLOCK_X ((int)blockIdx.x)
#define GLOBAL_X ((int)(blockIdx.x * blockDim.x + threadIdx.x))
#define GLOBAL_Y ((int)(blockIdx.y * blockDim.y + threadIdx.y))
#define THREADS_X ((int)(gridDim.x * blockDim.x))
#define BLOCK_Y ((int)blockIdx.y)
#define ATOMIC_CAS atomicCAS
#define LOAD_HALF(array, i) __half2float((array)[i])
#define STORE_HALF(array, i, value) ((array)[i] = __float2half(value))
#endif
