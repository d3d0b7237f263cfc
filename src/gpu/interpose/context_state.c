#include "gpu/interpose/context_state.h"

#include "gpu/monitor/allocations.h"
#include "gpu/monitor/launches.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

enum { MAX_CONTEXTS = 256, MAX_DEVICES = 64, PROGRESS_BITS = 2 };

// The GPU reaches all of it. It is never unmapped, as the monitor may be looking at it.
typedef struct PinnedState {
    MonitorClient client;
    uint32_t marks[REMEMBERED_LAUNCHES];
    Bounds by_argument[1 << ARGUMENT_BITS];
} PinnedState;

// One whose context is NULL is free for another, and keeps its memory.
static ContextState states[MAX_CONTEXTS];
static size_t state_count;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

CUstreamCaptureMode relax_capture(void) {
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    driver.cuThreadExchangeStreamCaptureMode(&mode);
    return mode;
}

void restore_capture(CUstreamCaptureMode mode) { driver.cuThreadExchangeStreamCaptureMode(&mode); }

bool is_capturing(CUstream stream) {
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    return driver.cuStreamIsCapturing(stream, &status) || status != CU_STREAM_CAPTURE_STATUS_NONE;
}

// A fill would be a kernel, which could be kept waiting by the program's own.
CUresult context_state_write(const ContextState *state, CUdeviceptr to, const void *from, size_t size) {
    CUstreamCaptureMode mode = relax_capture();
    CUresult result =
        driver.cuMemcpyHtoDAsync(to, from, size, state->stream) ?: driver.cuStreamSynchronize(state->stream);
    restore_capture(mode);
    return result;
}

static CUresult clear_state(const ContextState *state, size_t offset) {
    static DeviceState zeros;
    return context_state_write(state, state->device_state + offset, &zeros, sizeof zeros - offset);
}

static CUresult set_up(ContextState *state) {
    if (!state->memory) {
        void *memory = mmap(NULL, sizeof(PinnedState), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (memory == MAP_FAILED || !monitor_watch(memory)) return CUDA_ERROR_OUT_OF_MEMORY;
        state->memory = memory;
        pthread_mutex_init(&state->lock, NULL);
    }
    monitor_clear(&state->memory->client);
    CUdeviceptr host_state = 0;
    CUresult result = driver.cuMemHostRegister(state->memory, sizeof(PinnedState), CU_MEMHOSTREGISTER_DEVICEMAP)
                          ?: driver.cuMemHostGetDevicePointer(&host_state, state->memory, 0)
                          ?: driver.cuStreamCreate(&state->stream, CU_STREAM_NON_BLOCKING)
                          ?: driver.cuMemAlloc(&state->device_state, sizeof(DeviceState))
                          ?: clear_state(state, 0)
                          ?: context_state_write(state, state->device_state, (uint64_t[]){0, INT64_MAX, host_state}, STATE_LOCKS);
    state->marks = host_state + offsetof(PinnedState, marks);
    driver.cuCtxGetLimit(&state->heap_limit, CU_LIMIT_MALLOC_HEAP_SIZE);
    return result;
}

static ContextState *find(CUcontext context) {
    for (ContextState *state = states; state < states + __atomic_load_n(&state_count, __ATOMIC_ACQUIRE); state++)
        if (__atomic_load_n(&state->context, __ATOMIC_ACQUIRE) == context) return state;
    return NULL;
}

static ContextState *open_state(CUcontext context) {
    static uint64_t last_serial;
    ContextState *state = find(NULL)
                              ?: state_count < MAX_CONTEXTS
                                 ? &states[__atomic_fetch_add(&state_count, 1, __ATOMIC_RELEASE)]
                                 : NULL;
    CUstreamCaptureMode mode = relax_capture();
    CUresult result = state ? set_up(state) : CUDA_ERROR_OUT_OF_MEMORY;
    restore_capture(mode);
    if (result) return NULL;
    state->serial = ++last_serial;
    state->generation = state->modules_ready = state->asked_stack = state->largest_frame = 0;
    state->wants_deeper_stack = false;
    __atomic_store_n(&state->memory->client.owner, context, __ATOMIC_RELEASE);
    __atomic_store_n(&state->context, context, __ATOMIC_RELEASE);
    return state;
}

ContextState *context_state_current(bool creates) {
    CUcontext context = NULL;
    if (driver.cuCtxGetCurrent(&context) || !context) return NULL;
    ContextState *state = find(context);
    if (state || !creates) return state;
    pthread_mutex_lock(&lock);
    state = find(context) ?: open_state(context);
    pthread_mutex_unlock(&lock);
    return state;
}

void context_state_close(CUcontext context) {
    pthread_mutex_lock(&lock);
    ContextState *state = context ? find(context) : NULL;
    if (state) __atomic_store_n(&state->context, NULL, __ATOMIC_RELEASE);
    pthread_mutex_unlock(&lock);
}

size_t context_state_count(void) { return __atomic_load_n(&state_count, __ATOMIC_ACQUIRE); }

void context_state_each(void (*visit)(ContextState *state)) {
    for (ContextState *state = states; state < states + __atomic_load_n(&state_count, __ATOMIC_ACQUIRE); state++)
        if (state->context) visit(state);
}

static void write_changes(const ContextState *state, const ArgumentTableChanges *changes) {
    CUstreamCaptureMode mode = relax_capture();
    for (size_t i = 0; i < changes->count; i++)
        driver.cuMemcpyHtoDAsync(state->device_state + STATE_BY_ARGUMENT + changes->slots[i] * sizeof(Bounds),
                                 &changes->bounds[i], sizeof(Bounds), state->stream);
    driver.cuStreamSynchronize(state->stream);
    restore_capture(mode);
}

// Kernels add to the tables only what replies have told them, so with no reply the tables are as we left them.
static uint64_t update_tables(const ContextState *state) {
    PinnedState *memory = state->memory;
    ArgumentTableChanges changes;
    if (__atomic_exchange_n(&memory->client.has_replied, false, __ATOMIC_ACQ_REL)) {
        clear_state(state, STATE_BY_ADDRESS);
    } else if (gpu_memory_list_changes(state->generation, &changes)) {
        write_changes(state, &changes);
        return changes.generation;
    }
    uint64_t generation = gpu_memory_copy_table(memory->by_argument);
    context_state_write(state, state->device_state + STATE_BY_ARGUMENT, memory->by_argument,
                        sizeof memory->by_argument);
    return generation;
}

void context_state_refresh(ContextState *state) {
    if (__atomic_load_n(&state->generation, __ATOMIC_ACQUIRE) == gpu_memory_generation()) return;
    pthread_mutex_lock(&state->lock);
    if (state->generation != gpu_memory_generation())
        __atomic_store_n(&state->generation, update_tables(state), __ATOMIC_RELEASE);
    pthread_mutex_unlock(&state->lock);
}

void context_state_deepen_stack(ContextState *state, size_t kernel_frame) {
    state->largest_frame = max_u64(state->largest_frame, kernel_frame);
    __atomic_store_n(&state->wants_deeper_stack, true, __ATOMIC_RELEASE);
}

static void set_stack(ContextState *state) {
    enum { GROWTH = 3, MAX_BY_GROWTH = 3 << 10, FOR_THE_HELPER = 512 };
    pthread_mutex_lock(&state->lock);
    if (!state->asked_stack) driver.cuCtxGetLimit(&state->asked_stack, CU_LIMIT_STACK_SIZE);
    uint64_t asked = state->asked_stack;
    uint64_t allowed = asked + max_u64(asked, min_u64(GROWTH * asked, MAX_BY_GROWTH)) + state->largest_frame;
    if (driver.cuCtxSetLimit(CU_LIMIT_STACK_SIZE, allowed + state->largest_frame + FOR_THE_HELPER)) {
        finding_unchecked("the depth of recursion, as there is no memory for a deeper stack");
        allowed = INT64_MAX;
    }
    context_state_write(state, state->device_state + offsetof(DeviceState, stack_allowed), &allowed, sizeof allowed);
    pthread_mutex_unlock(&state->lock);
}

void context_state_expect_work(ContextState *state) {
    if (__atomic_load_n(&state->wants_deeper_stack, __ATOMIC_RELAXED) && !is_any_capture_open() &&
        __atomic_exchange_n(&state->wants_deeper_stack, false, __ATOMIC_ACQ_REL))
        set_stack(state);
    context_state_refresh(state);
    MonitorClient *client = &state->memory->client;
    if (__atomic_load_n(&client->has_muted, __ATOMIC_RELAXED) &&
        __atomic_exchange_n(&client->has_muted, false, __ATOMIC_ACQ_REL))
        clear_state(state, STATE_MUTED);
}

static uint32_t mark_for(uint64_t serial, LaunchProgress progress) { return serial << PROGRESS_BITS | progress; }

void context_state_mark(const ContextState *state, CUstream stream, uint64_t serial, LaunchProgress progress) {
    size_t index = serial % REMEMBERED_LAUNCHES;
    if (progress == PROGRESS_STARTED)
        __atomic_store_n(&state->memory->marks[index], mark_for(serial, PROGRESS_QUEUED), __ATOMIC_RELEASE);
    if (driver.cuStreamWriteValue32(stream, state->marks + index * sizeof(uint32_t), mark_for(serial, progress),
                                    CU_STREAM_WRITE_VALUE_DEFAULT))
        __atomic_store_n(&state->memory->marks[index], 0, __ATOMIC_RELEASE);
}

LaunchProgress context_state_progress(uint64_t serial) {
    for (const ContextState *state = states; state < states + __atomic_load_n(&state_count, __ATOMIC_ACQUIRE);
         state++) {
        uint32_t mark =
            state->memory ? __atomic_load_n(&state->memory->marks[serial % REMEMBERED_LAUNCHES], __ATOMIC_ACQUIRE) : 0;
        LaunchProgress progress = mark % (1 << PROGRESS_BITS);
        if (mark == mark_for(serial, progress)) return progress;
    }
    return PROGRESS_UNMARKED;
}

typedef struct CardProfile {
    Profile profile;
    char name[16], card[128];
} CardProfile;

static unsigned attribute(CUdevice device, CUdevice_attribute which) {
    int value = 0;
    driver.cuDeviceGetAttribute(&value, which, device);
    return value;
}

static void read_card(CardProfile *card, CUdevice device) {
#define GET(name) attribute(device, CU_DEVICE_ATTRIBUTE_##name)
    const Profile *known;
    size_t count = profile_list(&known);
    card->profile = known[count - 1]; // for the limits that all recent cards share
    Profile *profile = &card->profile;
    profile->architecture = GET(COMPUTE_CAPABILITY_MAJOR) * 10 + GET(COMPUTE_CAPABILITY_MINOR);
    profile->multiprocessors = GET(MULTIPROCESSOR_COUNT);
    profile->threads_per_multiprocessor = GET(MAX_THREADS_PER_MULTIPROCESSOR);
    profile->blocks_per_multiprocessor = GET(MAX_BLOCKS_PER_MULTIPROCESSOR);
    profile->shared_per_block_opt_in = GET(MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
    profile->shared_per_multiprocessor = GET(MAX_SHARED_MEMORY_PER_MULTIPROCESSOR);
    profile->shared_reserved = GET(RESERVED_SHARED_MEMORY_PER_BLOCK);
    if (GET(PAGEABLE_MEMORY_ACCESS)) gpu_memory_allow_host();
#undef GET
    (void)snprintf(card->name, sizeof card->name, "sm_%u", profile->architecture);
    driver.cuDeviceGetName(card->card, sizeof card->card, device);
    profile->name = card->name;
    profile->card = card->card;
}

const Profile *device_profile(void) {
    static CardProfile cards[MAX_DEVICES];
    static pthread_mutex_t cards_lock = PTHREAD_MUTEX_INITIALIZER;
    CUdevice device = 0;
    if (driver.cuCtxGetDevice(&device)) device = 0;
    CardProfile *card = &cards[device % MAX_DEVICES];
    pthread_mutex_lock(&cards_lock);
    if (!card->profile.architecture) read_card(card, device);
    pthread_mutex_unlock(&cards_lock);
    return &card->profile;
}
