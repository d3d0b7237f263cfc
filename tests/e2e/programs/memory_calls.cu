// The memory calls, on two devices. A line marked `// <-- KIND: WORDS` draws that finding unless the run is `fixed`.
#include "expect.h"

#include <cuda.h>
#include <fcntl.h>
#include <numeric>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>
#include <vector>

enum { PAGE_INTS = 1024 };
static const cudaMemLocation first_device = {cudaMemLocationTypeDevice, 0};

__managed__ int managed_total;
__constant__ int table[4];

__global__ void number(int *to, int first) { to[blockIdx.x * blockDim.x + threadIdx.x] = first + threadIdx.x; }
__global__ void add(int *to, const int *from) { to[threadIdx.x] += from[threadIdx.x]; }
__global__ void count_threads() { atomicAdd(&managed_total, 1); }
__global__ void signal_host(volatile int *words) {
    words[1] = 7;
    __threadfence_system();
    words[0] = 1;
}

template <class T> static T fetch(const T *device) {
    T value;
    OK(cudaMemcpy(&value, device, sizeof value, cudaMemcpyDeviceToHost));
    return value;
}

static cudaStream_t new_stream() {
    cudaStream_t stream;
    OK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    return stream;
}

// Copies and fills

SCENARIO(boxes) {
    int host[3][4][5], back[2][2][2];
    std::iota(&host[0][0][0], &host[0][0][0] + 60, 0);
    cudaPitchedPtr device;
    OK(cudaMalloc3D(&device, {sizeof host[0][0], 4, 3}));
    cudaMemcpy3DParms copy = {};
    copy.srcPtr = {host, sizeof host[0][0], 5, 4}, copy.dstPtr = device, copy.extent = {sizeof host[0][0], 4, 3};
    copy.kind = cudaMemcpyHostToDevice;
    OK(cudaMemcpy3D(&copy));
    OK(cudaMemset3D(device, 0, {8, 2, 2}));

    cudaChannelFormatDesc format = cudaCreateChannelDesc<int>();
    copy = {};
    OK(cudaMalloc3DArray(&copy.dstArray, &format, {4, 4, 4}));
    copy.srcPtr = device, copy.srcPos = {4, 1, 1}, copy.dstPos = {2, 1, 2}, copy.extent = {2, 2, 2};
    copy.kind = cudaMemcpyDeviceToDevice;
    OK(cudaMemcpy3D(&copy));
    copy = {copy.dstArray, copy.dstPos, {}, nullptr, {}, {back, 8, 2, 2}, {2, 2, 2}, cudaMemcpyDeviceToHost};
    OK(cudaMemcpy3D(&copy));
    EXPECT(back[0][0][0] == 0 && back[0][0][1] == host[1][1][2] && back[1][1][1] == host[2][2][2]);

    OK(cuMemsetD2D16((CUdeviceptr)device.ptr, device.pitch, 0x1234, 3, 2));
    EXPECT(fetch((int *)((char *)device.ptr + device.pitch) + 1) == 0x1234);
    OK(cudaMemcpyToSymbol(table, &host[0][1], 8, 4));
    OK(cudaMemcpyFromSymbol(back, table, sizeof table));
    EXPECT(back[0][0][1] == 5 && back[0][1][0] == 6);
    OK(cudaFreeArray(copy.srcArray));
    OK(cudaFree(device.ptr));
}

SCENARIO(pageable_source_is_taken_at_the_call) {
    static volatile bool released;
    int *device, value = 5;
    cudaStream_t stream = new_stream();
    OK(cudaMalloc(&device, sizeof value));
    OK(cudaLaunchHostFunc(
        stream,
        [](void *) {
            while (!released) usleep(100);
        },
        nullptr));
    OK(cudaMemcpyAsync(device, &value, sizeof value, cudaMemcpyHostToDevice, stream));
    value = 6;
    released = true;
    OK(cudaMemcpyAsync(&value, device, sizeof value, cudaMemcpyDeviceToHost, stream));
    EXPECT(value == 5);
    OK(cudaFree(device));
}

SCENARIO(array_width_in_elements) {
    float host[4][8] = {};
    cudaChannelFormatDesc format = cudaCreateChannelDesc<float>();
    cudaMemcpy3DParms copy = {};
    OK(cudaMalloc3DArray(&copy.dstArray, &format, {8, 2, 2}));
    copy.srcPtr = {host, sizeof host[0], 8, 2}, copy.extent = {fixed ? 8 : sizeof host[0], 2, 2};
    copy.kind = cudaMemcpyHostToDevice;
    cudaMemcpy3D(&copy); // <-- invalid-copy: 128 bytes of each row
    OK(cudaFreeArray(copy.dstArray));
}

SCENARIO(graph_copies_from_freed_buffer) {
    int *from, *to;
    cudaGraph_t graph;
    cudaGraphExec_t runnable;
    cudaStream_t stream = new_stream();
    OK(cudaMalloc(&from, 64) || cudaMalloc(&to, 64));
    OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    OK(cudaMemcpyAsync(to, from, 64, cudaMemcpyDeviceToDevice, stream)); // <-- use-after-free: after it was freed
    OK(cudaStreamEndCapture(stream, &graph) || cudaGraphInstantiate(&runnable, graph));
    if (!fixed) OK(cudaFree(from));
    OK(cudaGraphLaunch(runnable, stream) || cudaFree(to) || cudaFree(fixed ? from : nullptr));
}

// The host against pending work

SCENARIO(host_reads_before_copy_ends) {
    int *pinned, *device;
    cudaStream_t stream = new_stream();
    OK(cudaMallocHost(&pinned, 256) || cudaMalloc(&device, 128));
    memset(pinned, 0, 256);
    number<<<1, 32, 0, stream>>>(device, 0);
    OK(cudaMemcpyAsync(pinned + 32, device, 128, cudaMemcpyDeviceToHost, stream));
    if (fixed) OK(cudaStreamSynchronize(stream));
    int sum = 0;
    for (int i = 0; i < 64; i++) sum += pinned[i]; // <-- stream-race: cudaMemcpyAsync
    OK(cudaFreeHost(pinned) || cudaFree(device));
    EXPECT(sum == 496);
}

SCENARIO(host_refills_source_of_copy) {
    int *pinned, *device;
    cudaStream_t stream = new_stream();
    OK(cudaMallocHost(&pinned, 128) || cudaMalloc(&device, 128));
    pinned[3] = 1;
    OK(cudaMemcpyAsync(device, pinned, 128, cudaMemcpyHostToDevice, stream));
    EXPECT(pinned[3] == 1);
    if (fixed) OK(cudaStreamSynchronize(stream));
    pinned[3] = 2; // <-- stream-race: cudaMemcpyAsync
    OK(cudaFreeHost(pinned) || cudaFree(device));
}

SCENARIO(host_reads_managed_variable) {
    count_threads<<<1, 8>>>();
    if (fixed) OK(cudaDeviceSynchronize());
    EXPECT(managed_total == 8); // <-- stream-race: managed_total
}

SCENARIO(host_saves_result_too_early) {
    int *managed;
    OK(cudaMallocManaged(&managed, 64 * PAGE_INTS * sizeof(int)));
    number<<<64, PAGE_INTS>>>(managed, 0);
    if (fixed) OK(cudaDeviceSynchronize());
    FILE *file = tmpfile();
    EXPECT(fwrite(managed, sizeof(int), 64 * PAGE_INTS, file) == 64 * PAGE_INTS); // <-- stream-race: number
    OK(fclose(file) || cudaFree(managed));
}

SCENARIO(host_uses_the_other_half) {
    int *pinned, ends[2];
    OK(cudaMallocHost(&pinned, 64 * PAGE_INTS * sizeof(int)) || pipe(ends));
    for (int round = 0; round < 20; round++) {
        number<<<1, 32>>>(pinned, round);
        iovec part = {pinned + 32, 64};
        EXPECT(writev(ends[1], &part, 1) == 64 && read(ends[0], pinned + 64, 4096) == 64);
        for (int i = 32; i < 64 * PAGE_INTS; i++) pinned[i] = round;
        OK(cudaDeviceSynchronize());
        EXPECT(pinned[31] == round + 31 && pinned[80] == round);
    }
    OK(cudaFreeHost(pinned));
}

SCENARIO(host_polls_for_a_signal) {
    volatile int *words;
    OK(cudaHostAlloc((void **)&words, 8, cudaHostAllocMapped));
    words[0] = 0;
    signal_host<<<1, 1>>>(words);
    while (!words[0]) {
    }
    EXPECT(words[1] == 7);
    OK(cudaFreeHost((void *)words));
}

SCENARIO(callback_reads_result) {
    int *pinned;
    cudaStream_t stream = new_stream();
    OK(cudaMallocHost(&pinned, 256));
    number<<<1, 32, 0, stream>>>(pinned, 1);
    OK(cudaLaunchHostFunc(
        stream, [](void *data) { ((int *)data)[32] = ((int *)data)[31]; }, pinned));
    OK(cudaStreamSynchronize(stream));
    EXPECT(pinned[32] == 32);
    OK(cudaFreeHost(pinned));
}

__global__ void tally_into(int *counter) {
    atomicAdd(counter, 1); // <-- uninitialized-read in managed_never_written: counters
}

SCENARIO(managed_never_written) {
    int *counters;
    OK(cudaMallocManaged(&counters, 1024 * PAGE_INTS * sizeof(int)));
    counters[fixed ? 700 * PAGE_INTS : 0] = 0;
    tally_into<<<1, 32>>>(counters + 700 * PAGE_INTS);
    add<<<1, 1>>>(counters + 700 * PAGE_INTS, counters + 700 * PAGE_INTS);
    OK(cudaFree(counters));
}

SCENARIO(managed_source_of_copy) {
    int *managed, *device;
    OK(cudaMallocManaged(&managed, 8 * PAGE_INTS * sizeof(int)) || cudaMalloc(&device, 8 * PAGE_INTS * sizeof(int)));
    managed[5 * PAGE_INTS] = 4;
    OK(cudaMemcpy(device, managed + 3, 7 * PAGE_INTS * sizeof(int), cudaMemcpyDefault));
    add<<<1, 1>>>(device + 5 * PAGE_INTS - 3, device + 5 * PAGE_INTS - 3);
    EXPECT(fetch(device + 5 * PAGE_INTS - 3) == 8);
    OK(cudaFree(managed) || cudaFree(device));
}

SCENARIO(managed_advice) {
    char *managed;
    int value[2];
    OK(cudaMallocManaged(&managed, 3 * 4096));
    OK(cudaMemAdvise(managed, 4096, cudaMemAdviseSetReadMostly, first_device));
    OK(cudaMemAdvise(managed, 8192, cudaMemAdviseSetAccessedBy, {cudaMemLocationTypeDevice, 1}));
    OK(cudaMemPrefetchAsync(managed, 8192, {cudaMemLocationTypeHost}, 0));
    EXPECT(!cudaMemRangeGetAttribute(value, 4, cudaMemRangeAttributeReadMostly, managed, 4096) && value[0] == 1);
    EXPECT(!cudaMemRangeGetAttribute(value, 4, cudaMemRangeAttributeReadMostly, managed, 4097) && value[0] == 0);
    OK(cudaMemRangeGetAttribute(value, 8, cudaMemRangeAttributeAccessedBy, managed, 8192));
    EXPECT(value[0] == 1 && value[1] == cudaInvalidDeviceId);
    OK(cudaMemRangeGetAttribute(value, 4, cudaMemRangeAttributeLastPrefetchLocation, managed + 1, 5000));
    EXPECT(value[0] == cudaCpuDeviceId);
    OK(cudaFree(managed));
}

// Stream-ordered memory

SCENARIO(pool_accounts) {
    cudaMemPool_t pool;
    cudaMemPoolProps properties = {cudaMemAllocationTypePinned, cudaMemHandleTypeNone, first_device};
    cudaStream_t stream = new_stream();
    void *block;
    auto ask = [&](cudaMemPoolAttr attribute) {
        uint64_t value;
        OK(cudaMemPoolGetAttribute(pool, attribute, &value));
        return value;
    };
    OK(cudaMemPoolCreate(&pool, &properties) || cudaMallocFromPoolAsync(&block, 1000, pool, stream));
    EXPECT(ask(cudaMemPoolAttrUsedMemCurrent) == 1000 && ask(cudaMemPoolAttrReservedMemCurrent) >= 1000);
    OK(cudaFreeAsync(block, stream) || cudaStreamSynchronize(stream));
    EXPECT(ask(cudaMemPoolAttrUsedMemHigh) == 1000 && ask(cudaMemPoolAttrReservedMemCurrent) == 0);
    OK(cudaMemPoolDestroy(pool));
}

SCENARIO(use_before_ordered_allocation) {
    int *block;
    cudaStream_t allocating = new_stream(), other = new_stream();
    OK(cudaMallocAsync(&block, 128, allocating));
    if (fixed) OK(cudaStreamSynchronize(allocating));
    OK(cudaMemsetAsync(block, 0, 128, other)); // <-- stream-race: cudaMallocAsync
    OK(cudaFreeAsync(block, other) || cudaDeviceSynchronize());
}

SCENARIO(graph_allocates_each_time) {
    int *scratch, *sum;
    cudaGraph_t graph;
    cudaGraphExec_t runnable;
    cudaStream_t stream = new_stream();
    OK(cudaMalloc(&sum, 128) || cudaMemsetAsync(sum, 0, 128, stream));
    OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal) || cudaMallocAsync(&scratch, 128, stream));
    number<<<1, 32, 0, stream>>>(scratch, 5);
    add<<<1, 32, 0, stream>>>(sum, scratch);
    OK(cudaFreeAsync(scratch, stream) || cudaStreamEndCapture(stream, &graph) ||
       cudaGraphInstantiate(&runnable, graph));
    for (int round = 0; round < 3; round++) OK(cudaGraphLaunch(runnable, stream));
    OK(cudaStreamSynchronize(stream));
    EXPECT(fetch(sum) == 15);
    OK(cudaGraphExecDestroy(runnable) || cudaGraphDestroy(graph) || cudaFree(sum));
}

// Textures

__global__ void look_up(cudaTextureObject_t texture, float *result) {
    *result = tex1Dfetch<float>(texture, 1); // <-- use-after-free in stale_texture: after it was destroyed
}

__global__ void paint(cudaSurfaceObject_t surface, int step) {
    surf2Dwrite(1.0f, surface, threadIdx.x * step, 0); // <-- out-of-bounds in surface_overrun: outside its 32 bytes
}

__global__ void blend(cudaTextureObject_t texture, float *result) {
    *result = tex2D<float>(texture, 1, 1); // <-- uninitialized-read in texels_never_written: never
}

static cudaResourceDesc new_array() {
    cudaChannelFormatDesc format = cudaCreateChannelDesc<float>();
    cudaResourceDesc resource = {};
    OK(cudaMallocArray(&resource.res.array.array, &format, 8, 2, cudaArraySurfaceLoadStore));
    return resource;
}

SCENARIO(stale_texture) {
    float *buffer;
    OK(cudaMalloc(&buffer, 64) || cudaMemset(buffer, 0, 64));
    cudaResourceDesc resource = {cudaResourceTypeLinear};
    resource.res.linear = {buffer, cudaCreateChannelDesc<float>(), 64};
    cudaTextureDesc sampling = {};
    cudaTextureObject_t texture;
    OK(cudaCreateTextureObject(&texture, &resource, &sampling, nullptr));
    if (!fixed) OK(cudaDestroyTextureObject(texture));
    OK(cudaLaunchHostFunc(
        0, [](void *) { usleep(10000); }, nullptr));
    look_up<<<1, 1>>>(texture, buffer);
    if (fixed) OK(cudaDestroyTextureObject(texture));
    OK(cudaFree(buffer));
}

SCENARIO(surface_overrun) {
    cudaResourceDesc resource = new_array();
    cudaSurfaceObject_t surface;
    OK(cudaCreateSurfaceObject(&surface, &resource));
    paint<<<1, fixed ? 8 : 32>>>(surface, sizeof(float));
    OK(cudaFreeArray(resource.res.array.array) || cudaDestroySurfaceObject(surface));
}

SCENARIO(texels_never_written) {
    float rows[2][8] = {{4, 4}, {8, 8}}, *result;
    cudaResourceDesc resource = new_array();
    cudaTextureDesc sampling = {{}, cudaFilterModeLinear};
    cudaTextureObject_t texture;
    OK(cudaMalloc(&result, 4) || cudaCreateTextureObject(&texture, &resource, &sampling, nullptr));
    OK(cudaMemcpy2DToArray(resource.res.array.array, 0, 0, rows, 32, 32, fixed ? 2 : 1, cudaMemcpyHostToDevice));
    blend<<<1, 1>>>(texture, result);
    EXPECT(fetch(result) == 6 || !fixed);
    OK(cudaDestroyTextureObject(texture) || cudaFreeArray(resource.res.array.array) || cudaFree(result));
}

__global__ void rework(cudaSurfaceObject_t s, int *seen) {
    surf2DLayeredwrite(make_int2(5, -6), s, 8, 1, 2);
    surf2DLayeredwrite(7, s, 99 * 4, 1, 2, cudaBoundaryModeZero);
    surf2DLayeredwrite(8, s, -4, 9, 2, cudaBoundaryModeClamp);
    seen[0] = surf2DLayeredread<int>(s, 99 * 4, 1, 2, cudaBoundaryModeClamp);
    seen[1] = surf2DLayeredread<int>(s, 16, 1, 2, cudaBoundaryModeZero);
    seen[2] = surf2DLayeredread<signed char>(s, 12, 1, 2);
    seen[3] = surf2DLayeredread<int>(s, 0, 1, 2);
    asm("suq.depth.b32 %0, [%1];" : "=r"(seen[4]) : "l"(s));
}

__global__ void tally(cudaSurfaceObject_t s) {
    asm("sured.b.add.2d.u32.trap [%0, {4, 1}], %1;" ::"l"(s), "r"(threadIdx.x));
    if (!threadIdx.x) asm("sust.p.2d.b32.trap [%0, {2, 1}], {%1};" ::"l"(s), "r"(77));
}

SCENARIO(surface_forms) {
    cudaChannelFormatDesc format = cudaCreateChannelDesc<int>();
    cudaResourceDesc layered = {}, flat = {};
    cudaSurfaceObject_t surface;
    int rows[2][4] = {}, *seen;
    OK(cudaMallocManaged(&seen, 5 * sizeof(int)));
    OK(cudaMalloc3DArray(&layered.res.array.array, &format, {4, 2, 3}, cudaArraySurfaceLoadStore | cudaArrayLayered));
    OK(cudaCreateSurfaceObject(&surface, &layered));
    rework<<<1, 1>>>(surface, seen);
    OK(cudaFreeArray(layered.res.array.array) || cudaDestroySurfaceObject(surface));
    EXPECT(seen[0] == -6 && seen[1] == 0 && seen[2] == -6 && seen[3] == 8 && seen[4] == 3);

    OK(cudaMallocArray(&flat.res.array.array, &format, 4, 2, cudaArraySurfaceLoadStore));
    OK(cudaMemcpy2DToArray(flat.res.array.array, 0, 0, rows, 16, 16, 2, cudaMemcpyHostToDevice));
    OK(cudaCreateSurfaceObject(&surface, &flat));
    tally<<<1, 64>>>(surface);
    OK(cudaMemcpy2DFromArray(rows, 16, flat.res.array.array, 0, 0, 16, 2, cudaMemcpyDeviceToHost));
    EXPECT(rows[1][1] == 2016 && rows[1][2] == 77);
    OK(cudaDestroySurfaceObject(surface) || cudaFreeArray(flat.res.array.array) || cudaFree(seen));
}

// Mapped memory, peers and other processes

__global__ void peek(const int *from, int *to) {
    *to = *from; // <-- use-after-free in mapped_ranges: cuMemUnmap
}

SCENARIO(mapped_ranges) {
    CUmemAllocationProp properties = {
        CU_MEM_ALLOCATION_TYPE_PINNED, CU_MEM_HANDLE_TYPE_NONE, {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
    CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemGenericAllocationHandle parts[2];
    CUdeviceptr range;
    size_t unit;
    OK(cudaFree(nullptr) || cuMemGetAllocationGranularity(&unit, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
    OK(cuMemAddressReserve(&range, 4 * unit, 0, 0, 0));
    for (auto &part : parts) OK(cuMemCreate(&part, unit, &properties, 0));
    for (size_t i = 0; i < 3; i++)
        OK(cuMemMap(range + i * unit, unit, 0, parts[i % 2], 0) || cuMemSetAccess(range + i * unit, unit, &access, 1));
    for (auto part : parts) OK(cuMemRelease(part));
    int *second = (int *)(range + unit), *third = (int *)(range + 2 * unit);
    number<<<1, 32>>>(third - 16, 100);
    EXPECT(fetch((int *)range) == 116);
    OK(cuMemUnmap(range + 2 * unit, unit) || cuMemUnmap(range, unit));
    peek<<<1, 1>>>(fixed ? third - 1 : (int *)range, second);
    EXPECT(fetch(second) == 115 || !fixed);
    OK(cuMemUnmap(range + unit, unit) || cuMemAddressFree(range, 4 * unit));
}

SCENARIO(copy_between_devices) {
    int *here, *there;
    OK(cudaSetDevice(1) || cudaMalloc(&there, 128));
    number<<<1, 32>>>(there, 9);
    OK(cudaSetDevice(0) || cudaMalloc(&here, 128) || cudaMemcpyPeer(here, 0, there, 1, 128));
    OK(cudaDeviceEnablePeerAccess(1, 0));
    add<<<1, 32>>>(here, there);
    EXPECT(fetch(here) == 18);
    OK(cudaFree(here) || cudaFree(there));
}

SCENARIO(memory_of_another_process) {
    int ends[2], status, *memory;
    cudaIpcMemHandle_t handle;
    OK(pipe(ends));
    if (!fork()) {
        EXPECT(read(ends[0], &handle, sizeof handle) == sizeof handle);
        OK(cudaIpcOpenMemHandle((void **)&memory, handle, cudaIpcMemLazyEnablePeerAccess));
        add<<<1, 32>>>(memory + 32, memory);
        exit(cudaIpcCloseMemHandle(memory));
    }
    OK(cudaMalloc(&memory, 256));
    number<<<2, 32>>>(memory, 3);
    OK(cudaDeviceSynchronize() || cudaIpcGetMemHandle(&handle, memory));
    EXPECT(write(ends[1], &handle, sizeof handle) == sizeof handle && wait(&status) > 0 && status == 0);
    EXPECT(fetch(memory + 33) == 8);
    OK(cudaFree(memory));
}

SCENARIO(device_description) {
    cudaDeviceProp properties;
    size_t before, after, total;
    void *untouched;
    OK(cudaGetDeviceProperties(&properties, 1));
    EXPECT(properties.major == 9 && properties.multiProcessorCount == 132 && properties.maxGridSize[2] == 65535);
    EXPECT(properties.sharedMemPerBlockOptin == 232448 && properties.unifiedFunctionPointers == 1);
    OK(cudaMemGetInfo(&before, &total) || cudaMalloc(&untouched, 40ull << 30) || cudaMemGetInfo(&after, &total));
    EXPECT(before - after == 40ull << 30 && total == properties.totalGlobalMem);
    OK(cudaFree(untouched));
}
