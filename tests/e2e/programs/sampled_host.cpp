// usage: sampled_host MODULE WRONG SCENE [LIBRARY]
// Runs kernels of sampled_kernels.cu through the driver API alone, and prints a sum of the results.
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cuda.h>
#include <dlfcn.h>
#include <functional>
#include <map>
#include <string>
#include <thread>
#include <unistd.h>
#include <vector>

#define CHECK(call) \
    do { \
        if (int error = (call)) { \
            printf("error %d\n", error); \
            exit(1); \
        } \
    } while (0)

constexpr int BLOCK = 128, SMALL = 8 * BLOCK, LARGE = 2304 * BLOCK;

static CUmodule module;
static int wrong;
static char **words;
static std::vector<CUdeviceptr> buffers;

static void launch(const char *name, CUdeviceptr a, CUdeviceptr b, int n, int blocks, CUstream stream = nullptr) {
    CUfunction kernel;
    CHECK(cuModuleGetFunction(&kernel, module, name));
    void *arguments[] = {&a, &b, &n, &wrong};
    CHECK(cuLaunchKernel(kernel, blocks, 1, 1, BLOCK, 1, 1, 0, stream, arguments, nullptr)); // <-- launch
    // Our stand-in for a card is slow, and a sample waits for earlier work only so long.
    if (!stream && blocks == LARGE / BLOCK) CHECK(cuCtxSynchronize());
}

static CUdeviceptr blank(int n) {
    CUdeviceptr buffer;
    CHECK(cuMemAlloc(&buffer, n * sizeof(int)));
    buffers.push_back(buffer);
    return buffer;
}

static CUdeviceptr zeros(int n) {
    CUdeviceptr buffer = blank(n);
    CHECK(cuMemsetD32(buffer, 0, n));
    return buffer;
}

template <typename Number = int> static CUdeviceptr numbers(int n, int special = 0, Number value = 0) {
    std::vector<Number> all(n);
    for (int i = 0; i < n; i++) all[i] = i == special ? value : i;
    CUdeviceptr buffer = blank(n);
    CHECK(cuMemcpyHtoD(buffer, all.data(), n * sizeof(int)));
    return buffer;
}

static void fetch(CUdeviceptr buffer, int n) {
    std::vector<unsigned> all(n);
    CHECK(cuCtxSynchronize());
    CHECK(cuMemcpyDtoH(all.data(), buffer, n * sizeof(int)));
    unsigned sum = 0;
    for (unsigned each : all) sum = sum * 31 + each;
    printf("%u\n", sum);
}

static CUstream new_stream(unsigned flags = CU_STREAM_NON_BLOCKING) {
    CUstream stream;
    CHECK(cuStreamCreate(&stream, flags));
    return stream;
}

static void wait_for(CUstream earlier, CUstream later) {
    CUevent event;
    CHECK(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
    CHECK(cuEventRecord(event, earlier));
    CHECK(cuStreamWaitEvent(later, event, 0));
    CHECK(cuEventDestroy(event));
}

static std::function<void()> once(const char *kernel, int n) {
    return [=] {
        CUdeviceptr a = numbers(n), b = zeros(n);
        launch(kernel, a, b, n, n / BLOCK);
        fetch(b, n);
    };
}

static void variable() {
    CUdeviceptr address;
    int value = !wrong;
    CHECK(cuModuleGetGlobal(&address, nullptr, module, "guard_with_barrier"));
    CHECK(cuMemcpyHtoD(address, &value, sizeof value));
    once("reverse_by_variable", SMALL)();
}

static void short_fill() {
    CUdeviceptr a = blank(LARGE), b = zeros(LARGE);
    launch("fill", 0, a, LARGE - wrong, LARGE / BLOCK);
    launch("threshold", a, b, LARGE, LARGE / BLOCK);
    fetch(b, LARGE);
}

static void counters() {
    CUdeviceptr a = numbers(LARGE), b = wrong ? blank(8) : zeros(8), c = blank(8);
    launch("count", a, b, LARGE, LARGE / BLOCK);
    launch("copy", b, c, 8, 1);
    fetch(c, 8);
}

static void stream() {
    CUdeviceptr a = numbers(LARGE);
    CUstream first = new_stream(), second = new_stream();
    CHECK(cuCtxSynchronize());
    launch("increment", a, 0, LARGE, LARGE / BLOCK, first);
    if (!wrong) wait_for(first, second);
    launch("increment", a, 0, LARGE, LARGE / BLOCK, second);
    fetch(a, LARGE);
}

// Each of these puts two streams in order by another means, or gives them a half each.
static void orders() {
    CUstream first = new_stream(0), second = new_stream(0), third = new_stream();
    CUdeviceptr a = numbers(SMALL), other = blank(SMALL), half = SMALL / 2 * sizeof(int);
    CUevent event;
    CHECK(cuEventCreate(&event, 0));
    std::function<void()> means[] = {
        [&] { CHECK(cuMemsetD32Async(other, 0, SMALL, nullptr)); },
        [&] { CHECK(cuEventRecord(event, nullptr)); },
        [&] { CHECK(cuStreamSynchronize(first)); },
        [&] { CHECK(cuEventRecord(event, first) ?: cuEventSynchronize(event)); },
        [&] {
            CHECK(cuMemFree(blank(1)));
            buffers.pop_back();
        },
        [&] { wait_for(first, third), wait_for(third, second); },
        [&] {
            while (cuStreamQuery(first)) continue;
        },
    };
    int blocks = SMALL / BLOCK;
    for (auto &order : means) {
        launch("increment", a, 0, SMALL, ++blocks, first);
        order();
        launch("increment", a, 0, SMALL, blocks, second);
        CHECK(cuCtxSynchronize());
    }
    launch("increment", a, 0, SMALL / 2, blocks, first);
    launch("increment", a + half, 0, SMALL / 2, blocks, third);
    fetch(a, SMALL);
}

// Only a late launch lacks its wait.
static void late_race() {
    CUdeviceptr a = numbers(SMALL);
    CUstream filler = new_stream(), worker = new_stream();
    for (int round = 0; round < 10; round++) {
        CHECK(cuCtxSynchronize());
        CHECK(cuMemsetD32Async(a, round, SMALL, filler));
        if (round < 9 || !wrong) wait_for(filler, worker);
        launch("increment", a, 0, SMALL, SMALL / BLOCK, worker);
    }
    fetch(a, SMALL);
}

static void in_library(const char *name, CUdeviceptr a, CUdeviceptr b, CUstream stream) {
    using Launcher = int(const char *, const char *, CUdeviceptr, CUdeviceptr, int, CUstream);
    CHECK(((Launcher *)dlsym(dlopen(words[4], RTLD_NOW), "library_launch"))(words[1], name, a, b, SMALL, stream));
}

static void library_writes() {
    CUdeviceptr a = blank(SMALL);
    CUstream other = new_stream();
    in_library("fill", 0, a, other);
    if (!wrong) wait_for(other, nullptr);
    launch("increment", a, 0, SMALL, SMALL / BLOCK);
    fetch(a, SMALL);
}

static void library_reads() {
    CUdeviceptr a = blank(SMALL), b = blank(SMALL);
    CUstream other = new_stream();
    CHECK(cuMemsetD32Async(a, 1, SMALL, other));
    if (!wrong) wait_for(other, nullptr);
    in_library("copy", a, b, nullptr);
    fetch(b, SMALL);
}

static void library_spreads() {
    CUdeviceptr a = wrong ? blank(SMALL) : zeros(SMALL), b = blank(SMALL), c = blank(SMALL);
    launch("halve", a, b, 0, SMALL / BLOCK);
    in_library("halve", b, c, nullptr);
    fetch(c, SMALL);
}

static void library_passes_nan() {
    CUdeviceptr a = numbers(LARGE), b = blank(LARGE), c = blank(SMALL);
    launch("roots", a, b, LARGE / 3, LARGE / BLOCK);
    in_library("halve", b + LARGE / 3 * sizeof(float), c, nullptr);
    fetch(c, SMALL);
}

static void chain() {
    CUdeviceptr b = zeros(LARGE / BLOCK);
    launch("chain", 0, b, 0, LARGE / BLOCK);
    fetch(b, LARGE / BLOCK);
}

static void too_many_blocks() {
    launch("meet", 0, 0, 0, wrong ? 3000 : 100);
    fetch(zeros(1), 1);
}

static void no_signal() {
    CUdeviceptr flag = zeros(1), b = zeros(BLOCK);
    if (!wrong) launch("set_flag", flag, 0, 0, 1);
    launch("await", flag, b, 0, 1);
    fetch(b, BLOCK);
}

// The kernel is released by work that is submitted after it.
static void late_signal(bool has_stream_first) {
    CUdeviceptr flag = zeros(1), b = zeros(BLOCK);
    CUstream other = has_stream_first ? new_stream() : nullptr;
    int one = 1;
    CHECK(cuCtxSynchronize());
    launch("await", flag, b, 0, 1);
    if (!wrong) CHECK(cuMemcpyHtoDAsync(flag, &one, sizeof one, other ?: new_stream()));
    fetch(b, BLOCK);
}

static std::thread after_a_pause(std::function<void()> work) {
    CUcontext context;
    CHECK(cuCtxGetCurrent(&context));
    return std::thread([=] {
        usleep(300 * 1000);
        CHECK(cuCtxSetCurrent(context));
        work();
    });
}

// Another thread makes the stream that releases the kernel, when this one already waits for it.
static void late_thread() {
    CUdeviceptr flag = zeros(1), b = zeros(BLOCK);
    int one = 1;
    CHECK(cuCtxSynchronize());
    launch("await", flag, b, 0, 1);
    std::thread other = after_a_pause([&] { CHECK(cuMemcpyHtoDAsync(flag, &one, sizeof one, new_stream())); });
    fetch(b, BLOCK);
    other.join();
}

static void pause_in(CUstream stream, uintptr_t milliseconds) {
    CHECK(cuLaunchHostFunc(stream, [](void *time) { usleep(1000 * (uintptr_t)time); }, (void *)milliseconds));
}

// A stream's work goes on after the stream has been destroyed.
static void destroyed_stream() {
    CUdeviceptr flag = zeros(1), b = zeros(BLOCK);
    CUstream other = new_stream();
    CHECK(cuCtxSynchronize());
    pause_in(other, 700);
    CHECK(cuMemsetD32Async(flag, 1, 1, other));
    CHECK(cuStreamDestroy(other));
    launch("await", flag, b, 0, 1);
    fetch(b, BLOCK);
}

// More blocks than the card holds wait for the host's flag, and count themselves beside it.
static void crowded_signal() {
    volatile int *words;
    CHECK(cuMemAllocHost((void **)&words, 2 * sizeof *words));
    words[0] = words[1] = 0;
    launch("count_and_await", (CUdeviceptr)words, 0, 0, 2200);
    words[0] = 1;
    CHECK(cuCtxSynchronize());
    printf("%d\n", words[1]);
    CHECK(cuMemFreeHost((void *)words));
}

// Another thread begins a capture while a launch is held back.
static void capture_beside() {
    CUdeviceptr a = numbers(SMALL);
    CUstream own = new_stream(), captured = new_stream();
    CHECK(cuCtxSynchronize());
    pause_in(own, 450);
    std::thread other = after_a_pause([&] {
        CUgraph graph;
        CHECK(cuStreamBeginCapture(captured, CU_STREAM_CAPTURE_MODE_GLOBAL));
        usleep(100 * 1000);
        CHECK(cuStreamEndCapture(captured, &graph) ?: cuGraphDestroy(graph));
    });
    launch("increment", a, 0, SMALL, SMALL / BLOCK, own);
    other.join();
    launch("copy", a, a, 0, 1, own);
    fetch(a, SMALL);
}

// Each kernel gets into the graph in another way.
static void graph_nodes() {
    CUdeviceptr a = numbers(SMALL), b = zeros(SMALL);
    int n = SMALL;
    void *arguments[] = {&a, &b, &n, &wrong};
    CUgraph graph;
    CUgraphNode node;
    CUgraphExec executable;
    CUgraphNodeParams any = {CU_GRAPH_NODE_TYPE_KERNEL};
    any.kernel = {nullptr, SMALL / BLOCK, 1, 1, BLOCK, 1, 1, 0, arguments};
    CUDA_KERNEL_NODE_PARAMS kernel = {nullptr, SMALL / BLOCK, 1, 1, BLOCK, 1, 1, 0, arguments};
    CHECK(cuGraphCreate(&graph, 0));
    CHECK(cuModuleGetFunction(&any.kernel.func, module, "fill") ?: cuGraphAddNode(&node, graph, 0, 0, 0, &any));
    CHECK(cuModuleGetFunction(&any.kernel.func, module, "copy") ?: cuGraphNodeSetParams(node, &any));
    CHECK(cuModuleGetFunction(&kernel.func, module, "smooth") ?: cuGraphKernelNodeSetParams(node, &kernel));
    CHECK(cuGraphInstantiate(&executable, graph, 0));
    CHECK(cuModuleGetFunction(&any.kernel.func, module, "halve") ?: cuGraphExecNodeSetParams(executable, node, &any));
    CHECK(cuModuleGetFunction(&kernel.func, module, "threshold"));
    CHECK(cuGraphExecKernelNodeSetParams(executable, node, &kernel) ?: cuGraphLaunch(executable, nullptr));
    fetch(b, SMALL);
}

static void library_makes_nan() {
    CUdeviceptr a = numbers<float>(SMALL, 5, wrong ? -1 : 1);
    in_library("roots_in_place", a, 0, nullptr);
    fetch(a, SMALL);
}

// The launch that follows cannot be sampled, as its stream waits for the host.
static void host_signal() {
    volatile int *flag;
    CHECK(cuMemAllocHost((void **)&flag, sizeof *flag));
    CUdeviceptr b = blank(BLOCK), c = zeros(BLOCK);
    *flag = 0;
    launch("await", (CUdeviceptr)flag, b, 0, 1);
    launch("threshold", b, c, 0, 1);
    *flag = 1;
    fetch(c, BLOCK);
    CHECK(cuMemFreeHost((void *)flag));
}

// A graph's kernel, which no sample sees, overwrites a result that was computed from never-written values.
static void graph() {
    CUdeviceptr a = blank(SMALL), b = zeros(SMALL);
    CUstream stream = new_stream(0);
    CUgraph captured;
    CUgraphExec executable;
    launch("increment", a, 0, SMALL, SMALL / BLOCK);
    CHECK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    launch("fill", 0, a, SMALL, SMALL / BLOCK, stream);
    CHECK(cuStreamEndCapture(stream, &captured));
    CHECK(cuGraphInstantiate(&executable, captured, 0));
    CHECK(cuGraphLaunch(executable, stream));
    launch("threshold", a, b, 0, SMALL / BLOCK, stream);
    fetch(a, SMALL);
}

static std::function<void()> nan_at(int index) {
    return [=] {
        CUdeviceptr a = numbers(LARGE), b = blank(LARGE), c = blank(LARGE);
        launch("roots", a, b, index, LARGE / BLOCK);
        launch("halve", b, c, 0, LARGE / BLOCK);
        fetch(c, LARGE);
    };
}

static std::function<void()> in_place_from(float value) {
    return [=] {
        CUdeviceptr a = numbers<float>(LARGE, LARGE / 3, wrong ? value : 1);
        launch("roots_in_place", a, 0, 0, LARGE / BLOCK);
        fetch(a, LARGE);
    };
}

static void sentinels() {
    CUdeviceptr a = numbers(LARGE, LARGE / 3, INT32_MAX - 1);
    launch("increment", a, 0, LARGE, LARGE / BLOCK);
    fetch(a, LARGE);
}

static void tags() {
    CUdeviceptr a = blank(4 * SMALL), b = zeros(1);
    launch("tag", a, 0, 0, SMALL / BLOCK);
    launch("count_tags", a, b, 0, SMALL / BLOCK);
    fetch(b, 1);
}

static void repeats() {
    CUdeviceptr a = numbers(SMALL), b = blank(SMALL);
    for (int i = 0; i < 20; i++) launch("increment", a, 0, SMALL, SMALL / BLOCK);
    launch("copy", a, b, SMALL, SMALL / BLOCK);
    fetch(b, SMALL);
}

int main(int, char **argv) {
    std::map<std::string, std::function<void()>> scenes = {
        {"last_block", once("reverse_last", LARGE)},
        {"neighbours", once("smooth", LARGE)},
        {"print", once("print", SMALL)},
        {"endless", once("endless", BLOCK)},
        {"variable", variable},
        {"short_fill", short_fill},
        {"counters", counters},
        {"stream", stream},
        {"late_race", late_race},
        {"library_writes", library_writes},
        {"library_reads", library_reads},
        {"library_spreads", library_spreads},
        {"library_passes_nan", library_passes_nan},
        {"orders", orders},
        {"chain", chain},
        {"too_many_blocks", too_many_blocks},
        {"no_signal", no_signal},
        {"late_signal", [] { late_signal(true); }},
        {"late_stream", [] { late_signal(false); }},
        {"late_thread", late_thread},
        {"destroyed_stream", destroyed_stream},
        {"crowded_signal", crowded_signal},
        {"capture_beside", capture_beside},
        {"graph_nodes", graph_nodes},
        {"library_makes_nan", library_makes_nan},
        {"timed_wait", once("await_a_while", BLOCK)},
        {"host_signal", host_signal},
        {"graph", graph},
        {"nan", nan_at(0)},
        {"unsampled_nan", nan_at(LARGE / 3)},
        {"nan_in_place", in_place_from(-1)},
        {"given_nan", in_place_from(NAN)},
        {"sentinels", sentinels},
        {"tags", tags},
        {"repeats", repeats},
    };
    CUcontext context;
    CHECK(cuInit(0));
    CHECK(cuDevicePrimaryCtxRetain(&context, 0));
    CHECK(cuCtxSetCurrent(context));
    CHECK(cuModuleLoad(&module, argv[1]));
    words = argv;
    wrong = atoi(argv[2]);
    scenes.at(argv[3])();
    for (CUdeviceptr buffer : buffers) CHECK(cuMemFree(buffer));
    CHECK(cuModuleUnload(module));
}
