#include "gpu/interpose/frameworks.h"

#include "base/scan.h"
#include "check/quirks.h"
#include "finding/host_frames.h"
#include "framework/libtorch.h"
#include "gpu/interpose/driver.h"
#include "gpu/interpose/sample/sample.h"
#include "gpu/monitor/pool_blocks.h"

#include <dlfcn.h>
#include <elf.h>
#include <string.h>

// This class has the same virtual functions as the caching allocator, and exports them. So it tells their places.
#define PLUGGABLE "N5torch4cuda22CUDAPluggableAllocator22CUDAPluggableAllocator"

enum { VTABLE_HEADER = 2, MAX_VTABLE = 256, OWN_VIRTUALS = 8 };

static void *(*real_allocate)(void *result, void *self, size_t size);
static void *(*real_raw_alloc)(void *self, size_t size);
static void *(*real_raw_alloc_with_stream)(void *self, size_t size, CUstream stream);

// A c10::cuda::CUDAStream.
typedef struct TorchStream {
    uint64_t device, id;
} TorchStream;

static TorchStream (*current_stream)(int8_t device);
static CUstream (*handle_of_stream)(const TorchStream *stream);

bool is_launched_by_torch(void) {
    StackFrames stack;
    host_stack_capture_frames(&stack);
    for (size_t i = 0; i < stack.count; i++) {
        const char *name = basename(stack.frames[i].file->path);
        if (!starts_with(name, "libcuda") && !quirk_matches(QUIRK_NVIDIA_LIBRARY, name))
            return starts_with(name, "libtorch_cuda");
    }
    return false;
}

size_t warpcheck_pool_padded(size_t size) { return size + (size && size % POOL_UNIT == 0); }

static void note(const char *pool, uint64_t address, size_t size, CUstream (*find_stream)(void)) {
    if (!address || !size) return;
    Allocation block = {address, size, .allocated_by = pool, .allocated_at = host_stack_capture()};
    gpu_memory_add_block(&block, is_any_capture_open());
    sample_note_block(&block, find_stream);
}

void warpcheck_pool_note(uint64_t address, size_t size) { note("CuPy's pool", address, size, NULL); }

static CUstream find_torchs_stream(void) {
    TorchStream stream = current_stream(-1);
    return handle_of_stream(&stream) ?: CU_STREAM_LEGACY;
}

// Raw blocks are libraries' workspaces, which no sample reads.
static void *note_tensor(void *pointer, size_t size, bool is_raw) {
    note("PyTorch's allocator", (uintptr_t)pointer, size,
         !is_raw && current_stream && handle_of_stream ? find_torchs_stream : NULL);
    return pointer;
}

// The result is a c10::DataPtr, which starts with the address.
static void *allocate(void *result, void *self, size_t size) {
    real_allocate(result, self, warpcheck_pool_padded(size));
    note_tensor(*(void **)result, size, false);
    return result;
}

static void *raw_alloc(void *self, size_t size) {
    return note_tensor(real_raw_alloc(self, warpcheck_pool_padded(size)), size, true);
}

static void *raw_alloc_with_stream(void *self, size_t size, CUstream stream) {
    return note_tensor(real_raw_alloc_with_stream(self, warpcheck_pool_padded(size), stream), size, true);
}

// Gives the function that was in the place of `symbol`, or NULL.
static AnyFunction replace(AnyFunction *vtable, const AnyFunction *model, size_t count, const char *symbol,
                           AnyFunction ours) {
    AnyFunction modelled = (AnyFunction)libtorch_find(symbol), real = NULL;
    for (size_t i = VTABLE_HEADER; modelled && !real && i < count; i++)
        if (model[i] == modelled) real = vtable[i], vtable[i] = ours;
    return real;
}

bool warpcheck_torch_watch_allocator(void) {
    static AnyFunction vtable[MAX_VTABLE];
    AnyFunction ***allocator = (AnyFunction ***)libtorch_find("_ZN3c104cuda20CUDACachingAllocator9allocatorE");
    const AnyFunction *model = (const AnyFunction *)libtorch_find("_ZTV" PLUGGABLE "E");
    Elf64_Sym *symbol = NULL;
    if (!allocator || !*allocator || !model ||
        !dladdr1((const void *)model, &(Dl_info){0}, (void **)&symbol, RTLD_DL_SYMENT) || !symbol)
        return false;
    size_t count = symbol->st_size / sizeof *model;
    if (count + OWN_VIRTUALS > MAX_VTABLE) return false;
    memcpy((void *)vtable, (void *)(**allocator - VTABLE_HEADER), (count + OWN_VIRTUALS) * sizeof *vtable);
#define REPLACE(function, mangled) \
    (real_##function = \
         (__typeof__(&function))replace(vtable, model, count, "_Z" PLUGGABLE mangled, (AnyFunction)function))
    // All or none: a block that we did not see would be judged by the bounds of an earlier one.
    if (!REPLACE(allocate, "8allocateEm") || !REPLACE(raw_alloc, "9raw_allocEm") ||
        !REPLACE(raw_alloc_with_stream, "21raw_alloc_with_streamEmP11CUstream_st"))
        return false;
#undef REPLACE
    current_stream = (__typeof__(current_stream))libtorch_find("_ZN3c104cuda20getCurrentCUDAStreamEa");
    handle_of_stream = (__typeof__(handle_of_stream))libtorch_find("_ZNK3c104cuda10CUDAStream6streamEv");
    **allocator = vtable + VTABLE_HEADER;
    return true;
}
