// Kernels that may start before the one that they depend on has ended.
#include "../reported/scenario.h"

enum { N = 64 };

struct Stream {
    cudaStream_t stream;
    Stream() { cudaStreamCreate(&stream); }
    ~Stream() {
        cudaDeviceSynchronize();
        cudaStreamDestroy(stream);
    }
    operator cudaStream_t() const { return stream; }
};

template <class... Parameters, class... Arguments>
static void launch_with(cudaLaunchAttribute attribute, cudaStream_t stream, void (*kernel)(Parameters...),
                        const Arguments &...arguments) {
    cudaLaunchConfig_t config = {1, N, 0, stream, &attribute, 1};
    cudaLaunchKernelEx(&config, kernel, static_cast<Parameters>(arguments)...);
}

static cudaLaunchAttribute early() {
    cudaLaunchAttribute attribute = {cudaLaunchAttributeProgrammaticStreamSerialization};
    attribute.val.programmaticStreamSerializationAllowed = 1;
    return attribute;
}

static cudaEvent_t new_event() {
    cudaEvent_t event;
    cudaEventCreateWithFlags(&event, cudaEventDisableTiming);
    return event;
}

static void run_graph(cudaGraph_t graph, cudaStream_t stream) {
    cudaGraphExec_t executable;
    cudaGraphInstantiate(&executable, graph);
    cudaGraphLaunch(executable, stream);
    cudaStreamSynchronize(stream);
    cudaGraphExecDestroy(executable);
    cudaGraphDestroy(graph);
}

__global__ void produce(int *out) {
    cudaTriggerProgrammaticLaunchCompletion();
    out[threadIdx.x] = threadIdx.x + 1;
}

template <bool Waits> __device__ __forceinline__ void copy(const int *in, int *out) {
    if (Waits) cudaGridDependencySynchronize();
    out[threadIdx.x] = in[threadIdx.x];
}

// bug: stream-race error: cudaGridDependencySynchronize
KERNEL in_stream(const int *in, int *out) { copy<Fixed>(in, out); } // <-- here
SCENARIO(serialised_launch) {
    Zeroed<int> middle(N), out(N);
    Stream stream;
    produce<<<1, N, 0, stream>>>(middle);
    launch_with(early(), stream, EITHER(in_stream), middle, out);
}

// bug: stream-race error: cudaGridDependencySynchronize
KERNEL after_event(const int *in, int *out) { copy<Fixed>(in, out); } // <-- here
SCENARIO(programmatic_event) {
    Zeroed<int> middle(N), out(N);
    Stream one, other;
    cudaLaunchAttribute attribute = {cudaLaunchAttributeProgrammaticEvent};
    attribute.val.programmaticEvent.event = new_event();
    launch_with(attribute, one, produce, middle);
    cudaStreamWaitEvent(other, attribute.val.programmaticEvent.event);
    EITHER(after_event)<<<1, N, 0, other>>>(middle, out);
}

// bug: stream-race error: cudaEventRecord
__global__ void after_start(const int *in, int *out) { copy<true>(in, out); } // <-- here
SCENARIO(launch_completion_event) {
    Zeroed<int> middle(N), out(N);
    Stream one, other;
    cudaLaunchAttribute attribute = {cudaLaunchAttributeLaunchCompletionEvent};
    cudaEvent_t event = attribute.val.launchCompletionEvent.event = new_event();
    launch_with(attribute, one, produce, middle);
    if (fixed) cudaEventRecord(event, one);
    cudaStreamWaitEvent(other, event);
    after_start<<<1, N, 0, other>>>(middle, out);
}

// bug: stream-race error: cudaGridDependencySynchronize
KERNEL after_edge(const int *in, int *out) { copy<Fixed>(in, out); } // <-- here
SCENARIO(programmatic_edge) {
    Zeroed<int> middle(N), out(N);
    Stream stream;
    cudaGraph_t graph;
    cudaGraphCreate(&graph, 0);
    cudaGraphNode_t nodes[2];
    void *arguments[] = {&middle.data, &out.data};
    cudaKernelNodeParams parameters = {(void *)produce, 1, N, 0, arguments};
    cudaGraphAddKernelNode(&nodes[0], graph, nullptr, 0, &parameters);
    parameters.func = (void *)EITHER(after_edge);
    cudaGraphEdgeData edge = {cudaGraphKernelNodePortProgrammatic, 0, cudaGraphDependencyTypeProgrammatic};
    cudaGraphAddKernelNode(&nodes[1], graph, nullptr, 0, &parameters);
    cudaGraphAddDependencies(graph, nodes, nodes + 1, &edge, 1);
    run_graph(graph, stream);
}

// bug: stream-race error: cudaGridDependencySynchronize
KERNEL in_capture(const int *in, int *out) { copy<Fixed>(in, out); } // <-- here
SCENARIO(captured_launch) {
    Zeroed<int> middle(N), out(N);
    Stream stream;
    cudaGraph_t graph;
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    produce<<<1, N, 0, stream>>>(middle);
    launch_with(early(), stream, EITHER(in_capture), middle, out);
    cudaStreamEndCapture(stream, &graph);
    run_graph(graph, stream);
}

// bug: stream-race error: while produce
KERNEL between() {
    if (Fixed) cudaGridDependencySynchronize();
    cudaTriggerProgrammaticLaunchCompletion();
    cudaGridDependencySynchronize();
}
__global__ void prefetches(const int *in, int *out) { copy<false>(in, out); } // <-- here
SCENARIO(trigger_before_wait_exposes_the_kernel_before) {
    Zeroed<int> middle(N), out(N);
    Stream stream;
    produce<<<1, N, 0, stream>>>(middle);
    launch_with(early(), stream, EITHER(between));
    launch_with(early(), stream, prefetches, middle, out);
}

// bug: stream-race error: may still be reading it
KERNEL reads_late(const int *in, int *out) {
    if (!Fixed) cudaTriggerProgrammaticLaunchCompletion();
    out[threadIdx.x] = in[threadIdx.x]; // <-- here
    __syncthreads();
    if (Fixed) cudaTriggerProgrammaticLaunchCompletion();
}
SCENARIO(input_is_overwritten) {
    Zeroed<int> in(N), out(N);
    Stream stream;
    EITHER(reads_late)<<<1, N, 0, stream>>>(in, out);
    launch_with(early(), stream, produce, in);
}

// bug: stream-race error: cudaGridDependencySynchronize
KERNEL one_waits(const int *in, int *out) {
    if (!threadIdx.x) cudaGridDependencySynchronize();
    if (Fixed) __syncthreads();
    out[threadIdx.x] = in[threadIdx.x]; // <-- here
}
SCENARIO(only_one_thread_waits) {
    Zeroed<int> middle(N), out(N);
    Stream stream;
    produce<<<1, N, 0, stream>>>(middle);
    launch_with(early(), stream, EITHER(one_waits), middle, out);
}

// bug: stream-race warning: through the read-only cache
KERNEL reads_only(const int *weights, const int *in, int *out) {
    int weight = __ldg(weights + threadIdx.x);
    cudaGridDependencySynchronize();
    out[threadIdx.x] = weight * (Fixed ? in[threadIdx.x] : __ldg(in + threadIdx.x)); // <-- here
}
SCENARIO(read_only_load_after_the_wait) {
    Zeroed<int> weights(N), middle(N), out(N);
    Stream stream;
    produce<<<1, N, 0, stream>>>(weights);
    produce<<<1, N, 0, stream>>>(middle);
    launch_with(early(), stream, EITHER(reads_only), weights, middle, out);
}

// correct: a copy, or the host's wait, comes between; and a counter is passed from kernel to kernel.
__global__ void counts(int *counter) {
    cudaTriggerProgrammaticLaunchCompletion();
    cudaGridDependencySynchronize();
    if (!threadIdx.x && *(volatile int *)counter < N) atomicAdd(counter, 1);
}
SCENARIO(nothing_overlaps) {
    Zeroed<int> middle(N), out(N), counter(1);
    Stream stream;
    produce<<<1, N, 0, stream>>>(middle);
    cudaMemsetAsync(out, 0, N * sizeof(int), stream);
    launch_with(early(), stream, prefetches, middle, out);
    produce<<<1, N, 0, stream>>>(out);
    cudaStreamSynchronize(stream);
    launch_with(early(), stream, prefetches, out, middle);
    for (int i = 0; i < 20; i++) launch_with(early(), stream, counts, counter);
}

// Launches `produce`, and gives an event that happens at its trigger, or in the mended program at its end.
static cudaEvent_t produce_with_event(cudaStream_t stream, int *out) {
    cudaLaunchAttribute attribute = {cudaLaunchAttributeProgrammaticEvent};
    cudaEvent_t event = attribute.val.programmaticEvent.event = new_event();
    launch_with(attribute, stream, produce, out);
    if (fixed) cudaEventRecord(event, stream);
    return event;
}

// bug: stream-race error: a programmatic event happens before produce ends
SCENARIO(copy_after_a_programmatic_event) {
    Zeroed<int> middle(N), out(N);
    Stream one, other;
    cudaStreamWaitEvent(other, produce_with_event(one, middle));
    cudaMemcpyAsync(out, middle, N * sizeof(int), cudaMemcpyDeviceToDevice, other); // <-- here
}

// bug: stream-race error: while produce
SCENARIO(host_waits_for_a_programmatic_event) {
    Zeroed<int> middle(N), out(N);
    Stream one, other;
    cudaEventSynchronize(produce_with_event(one, middle));
    prefetches<<<1, N, 0, other>>>(middle, out); // <-- here
}
