// usage: gpu_copier MODULE WRONG SCENE...
// Runs scenes through the driver API alone. Most are a kernel of gpu_copies.cu, which is launched twice with no fault
// and then twice as told, since only a launch that is repeated is proven. It prints a sum of the results.
#include <cstdio>
#include <cstdlib>
#include <cuda.h>
#include <numeric>
#include <string>
#include <vector>

#define CHECK(call) \
    do { \
        if (int error = (call)) { \
            printf("line %d: error %d\n", __LINE__, error); \
            exit(1); \
        } \
    } while (0)

constexpr int N = 1024, BYTES = N * sizeof(int), THREADS = 128;
static CUmodule module;
static CUstream stream;

static CUtensorMap map_of(CUdeviceptr base, unsigned rows) {
    CUtensorMap map;
    cuuint64_t sizes[] = {32, rows}, pitch = 128;
    cuuint32_t box[] = {32, 4}, steps[] = {1, 1};
    CHECK(cuTensorMapEncodeTiled(&map, CU_TENSOR_MAP_DATA_TYPE_INT32, 2, (void *)base, sizes, &pitch, box, steps, {}, {},
                                 {}, {}));
    return map;
}

static void launch(const std::string &name, CUdeviceptr a, CUdeviceptr b, int wrong, CUtensorMap map = {},
                   CUdeviceptr stored = 0) {
    CUfunction kernel;
    CHECK(cuModuleGetFunction(&kernel, module, name.c_str()));
    void *arguments[] = {&a, &b, &wrong, &map, &stored};
    unsigned blocks = name.rfind("remote", 0) == 0 ? 2 : 1;
    CHECK(cuLaunchKernel(kernel, blocks, 1, 1, THREADS, 1, 1, THREADS * sizeof(int), stream, arguments, nullptr));
}

static CUdeviceptr counting() {
    std::vector<int> numbers(N);
    std::iota(numbers.begin(), numbers.end(), 0);
    CUdeviceptr buffer;
    CHECK(cuMemAlloc(&buffer, BYTES));
    CHECK(cuMemcpyHtoD(buffer, numbers.data(), BYTES));
    return buffer;
}

static void print_and_free(CUdeviceptr buffer) {
    std::vector<int> numbers(N);
    CHECK(cuStreamSynchronize(stream));
    CHECK(cuMemcpyDtoH(numbers.data(), buffer, BYTES));
    printf("%u\n", std::accumulate(numbers.begin(), numbers.end(), 0u, [](unsigned sum, int n) { return sum * 31 + n; }));
    CHECK(cuMemFree(buffer));
}

static void kernel_scene(const std::string &name, int wrong) {
    CUdeviceptr a = counting(), b = counting(), stored = counting();
    CUtensorMap too_long = map_of(a, N / 32 + 8);
    CHECK(cuMemcpyHtoD(stored, &too_long, sizeof too_long));
    for (int each : {0, 0, wrong, wrong}) launch(name, a, b, each, map_of(a, N / 32), stored);
    for (CUdeviceptr buffer : {a, b}) print_and_free(buffer);
    CHECK(cuMemFree(stored));
}

// The same numbers as in a proven launch, with a pointer or a map that has less behind it.
static void shifted_scene(const std::string &name, int wrong) {
    CUdeviceptr a = counting(), b = counting();
    for (int each : {0, 0, wrong})
        launch(name, a + BYTES / 4 * each, b, 0, map_of(a + BYTES / 8 * 7 * each, N / 32));
    for (CUdeviceptr buffer : {a, b}) print_and_free(buffer);
}

static void graph_memory(int wrong) {
    CUdeviceptr scratch, b = counting();
    CUgraph graph;
    CUgraphExec executable;
    CHECK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    for (int bytes : {2 * BYTES, BYTES}) { // the second may have the first's addresses
        CHECK(cuMemAllocAsync(&scratch, bytes, stream));
        CHECK(cuMemsetD32Async(scratch, 1, bytes / 4, stream));
        launch("proven_loop", scratch + bytes - BYTES, b, wrong && bytes > BYTES);
        CHECK(cuMemFreeAsync(scratch, stream));
    }
    CHECK(cuStreamEndCapture(stream, &graph));
    CHECK(cuGraphInstantiate(&executable, graph, 0));
    CHECK(cuGraphLaunch(executable, stream));
    print_and_free(b);
}

// Pieces 0, 1 and 3 of four are mapped, and then piece 1 is not.
static void mapped_memory(int past_end, int after_unmap) {
    CUmemAllocationProp kind = {CU_MEM_ALLOCATION_TYPE_PINNED, {}, {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
    CUmemAccessDesc access = {kind.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    size_t piece;
    CUdeviceptr start, b = counting();
    CHECK(cuMemGetAllocationGranularity(&piece, &kind, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
    CHECK(cuMemAddressReserve(&start, 4 * piece, 0, 0, 0));
    for (int i : {1, 0, 3}) {
        CUmemGenericAllocationHandle memory;
        CHECK(cuMemCreate(&memory, piece, &kind, 0));
        CHECK(cuMemMap(start + i * piece, piece, 0, memory, 0));
        CHECK(cuMemSetAccess(start + i * piece, piece, &access, 1));
        CHECK(cuMemRelease(memory));
    }
    CHECK(cuMemsetD8(start, 1, 2 * piece));
    launch("proven_loop", start + piece - BYTES / 2, b, 0);
    launch("proven_loop", start + 2 * piece - BYTES, b, past_end);
    CHECK(cuStreamSynchronize(stream));
    CHECK(cuMemUnmap(start + piece, piece));
    launch("proven_loop", start + after_unmap * piece, b, 0);
    print_and_free(b);
    for (int i : {0, 3}) CHECK(cuMemUnmap(start + i * piece, piece));
    CHECK(cuMemAddressFree(start, 4 * piece));
}

static void pinned_free(int wrong) {
    void *pinned;
    CHECK(cuMemAllocHost(&pinned, BYTES));
    if (wrong) free(pinned);
    CHECK(cuMemFreeHost(pinned));
}

static void copy_beyond(int offset) {
    CUdeviceptr buffer = counting();
    int number;
    printf("%d\n", cuMemcpyDtoH(&number, buffer + offset, sizeof number));
    CHECK(cuMemFree(buffer));
}

static void run(const std::string &scene, int wrong) {
    if (scene == "graph_memory") return graph_memory(wrong);
    if (scene == "mapped_end") return mapped_memory(wrong, 0);
    if (scene == "unmapped") return mapped_memory(0, wrong);
    if (scene == "pinned_free") return pinned_free(wrong);
    if (scene == "copy_in_padding") return copy_beyond(wrong * (BYTES + 64));
    if (scene == "copy_far_off") return copy_beyond(wrong * 12 * BYTES);
    if (scene.rfind("shifted:", 0) == 0) return shifted_scene(scene.substr(8), wrong);
    kernel_scene(scene, wrong);
}

int main(int argc, char **argv) {
    CUcontext context;
    CHECK(cuInit(0));
    CHECK(cuDevicePrimaryCtxRetain(&context, 0));
    CHECK(cuCtxSetCurrent(context));
    CHECK(cuModuleLoad(&module, argv[1]));
    CHECK(cuStreamCreate(&stream, 0));
    for (int i = 3; i < argc; i++) run(argv[i], atoi(argv[2]));
}
