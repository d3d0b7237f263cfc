#include "cuda/torch/dispatcher.h"

#include "check/host/hostcheck.h"
#include "finding/host_frames.h"
#include "framework/libtorch.h"

#include <string.h>

enum { DELETING_DESTRUCTOR = 1, MAX_TENSOR_WORDS = 32 };

// c10::OperatorHandle
typedef struct TorchOperatorHandle {
    void *entry, *place_in_list;
} TorchOperatorHandle;

// The start of c10::KernelFunction. Without the unboxed forms, every call is boxed.
typedef struct TorchKernelFunction {
    BoxedKernel boxed;
    void *unboxed, *symbolic;
} TorchKernelFunction;

// c10::IntArrayRef, and std::optional<c10::Device>.
typedef struct TorchIntegers {
    const int64_t *items;
    size_t count;
} TorchIntegers;

typedef struct TorchOptionalDevice {
    int8_t type, index;
    bool is_given;
} TorchOptionalDevice;

#define DISPATCHER "_ZN3c1010Dispatcher"
#define ENTRY "N3c104impl13OperatorEntry"
#define DISPATCHER_AND_KEY "ERKNS_10DispatcherENS_11DispatchKeyE"

static struct {
    void *(*singleton)(void);
    void (*find)(TorchOperatorHandle *result, void *dispatcher, const char *name, const char *overload);
    BoxedKernel *(*registered)(void *entry, uint16_t key);
    const BoxedKernel *(*computed)(void *entry, void *dispatcher, uint16_t key);
    void (*update)(void *entry, void *dispatcher, uint16_t key);
    bool (*is_excluded)(uint16_t key);
    void *(*context)(void);
    bool (*is_deterministic)(void *context);
    void (*empty_strided)(TensorHandle result, TorchIntegers sizes, TorchIntegers strides, int8_t dtype,
                          TorchOptionalDevice device);
} cxx;

TorchCalls aoti;
static DispatchKeys dispatch_keys;
static size_t key_set_word; // of a tensor
static struct {
    const TorchTensor *tensor;
    bool has_passed;
} probe;

static bool find_functions(void) {
    bool are_found = true;
#define FIND(pointer, symbol) are_found &= !!((pointer) = (__typeof__(pointer))libtorch_find(symbol));
#define X(name, ...) FIND(aoti.name, "aoti_torch_" #name)
    TORCH_CALLS(X)
    FIND(cxx.singleton, DISPATCHER "13realSingletonEv")
    FIND(cxx.find, DISPATCHER "17findSchemaOrThrowEPKcS2_")
    FIND(cxx.registered, "_ZNK3c104impl13OperatorEntry20kernelForDispatchKeyENS_11DispatchKeyE")
    FIND(cxx.computed, "_ZNK3c104impl13OperatorEntry25computeDispatchTableEntry" DISPATCHER_AND_KEY)
    FIND(cxx.update, "_Z" ENTRY "20updateDispatchTable_" DISPATCHER_AND_KEY)
    FIND(cxx.is_excluded, "_ZN3c104impl28tls_is_dispatch_key_excludedENS_11DispatchKeyE")
    FIND(cxx.context, "_ZN2at13globalContextEv")
    FIND(cxx.is_deterministic, "_ZNK2at7Context23deterministicAlgorithmsEv")
    FIND(cxx.empty_strided,
         "_ZN2at6detail18empty_strided_cudaEN3c108ArrayRefIlEES3_NS1_10ScalarTypeESt8optionalINS1_6DeviceEE")
#undef X
#undef FIND
    return are_found;
}

TensorClass torch_tensor_class(TensorHandle tensor) {
    bool is_defined;
    if (aoti.is_defined(tensor, &is_defined) || !is_defined) return CLASS_UNDEFINED;
    uint64_t keys = ((const uint64_t *)*tensor)[key_set_word];
    return !(keys & ~dispatch_keys.cuda_set) ? CLASS_PLAIN_CUDA
           : keys & ~dispatch_keys.cpu_set   ? CLASS_OTHER
                                             : CLASS_PLAIN_CPU;
}

bool torch_tensor_layout(TensorHandle tensor, StridedTensor *layout, int32_t *dtype) {
    void *address;
    int64_t rank;
    if (aoti.get_data_ptr(tensor, &address) || aoti.get_dim(tensor, &rank) || aoti.get_sizes(tensor, &layout->sizes) ||
        aoti.get_strides(tensor, &layout->strides) || aoti.get_dtype(tensor, dtype))
        return false;
    layout->address = (uintptr_t)address;
    layout->rank = rank;
    layout->element_size = aoti.dtype_element_size(*dtype);
    return true;
}

void torch_tensor_make_on_device(TensorHandle unset, const StridedTensor *like, int32_t dtype, int device) {
    cxx.empty_strided(unset, (TorchIntegers){like->sizes, like->rank}, (TorchIntegers){like->strides, like->rank},
                      (int8_t)dtype, (TorchOptionalDevice){TORCH_DEVICE_CUDA, (int8_t)device, true});
}

bool torch_cpu_autocasts(void) { return !cxx.is_excluded(dispatch_keys.autocast_cpu); }
bool torch_may_fill_new_tensors(void) { return cxx.is_deterministic(cxx.context()); }

void torch_object_retain(TorchObject *object) { __atomic_add_fetch(&object->references, 1, __ATOMIC_RELAXED); }

void torch_object_release(TorchObject *object) {
    if (!__atomic_sub_fetch(&object->references, 1, __ATOMIC_ACQ_REL)) object->vtable[DELETING_DESTRUCTOR](object);
}

static bool is_torchs_code(const void *function) {
    const HostFile *file = host_file_at((uintptr_t)function);
    return file && strstr(file->path, "/libtorch_");
}

static bool replace_function(const char *name, const char *overload, uint16_t key, BoxedFunction *ours,
                             bool (*learn)(void *, BoxedKernel), void *context) {
    TorchOperatorHandle handle;
    cxx.find(&handle, cxx.singleton(), name, overload);
    BoxedKernel *kernel = cxx.registered(handle.entry, key);
    TorchKernelFunction *forms = (TorchKernelFunction *)kernel;
    if (!is_torchs_code((void *)kernel->function) || (forms->unboxed && !is_torchs_code(forms->unboxed)) ||
        (forms->symbolic && !is_torchs_code(forms->symbolic)) || (learn && !learn(context, *kernel)))
        return false;
    *forms = (TorchKernelFunction){{kernel->functor, ours}};
    cxx.update(handle.entry, cxx.singleton(), key);
    return true;
}

bool dispatcher_take_over(const char *name, const char *overload, BoxedFunction *ours,
                          bool (*learn)(void *context, BoxedKernel real), void *context) {
    return probe.has_passed && replace_function(name, overload, dispatch_keys.cuda, ours, learn, context);
}

BoxedKernel dispatcher_cpu_kernel(const void *handle) {
    return *cxx.computed(((const TorchOperatorHandle *)handle)->entry, cxx.singleton(), dispatch_keys.cpu);
}

uint64_t dispatcher_cpu_keys(void) { return dispatch_keys.cpu_dense_set; }

static bool is_probed_tensor(TorchValue value) { return value.tag == TAG_TENSOR && value.tensor == probe.tensor; }

// It leaves its arguments on the stack, and so Python gets them back as results.
static void probe_kernel(UNUSED void *functor, const void *handle, UNUSED uint64_t keys, TorchValues *stack) {
    const TorchValue *given = stack->begin;
    TorchList list;
    TorchValue items[2];
    probe.has_passed = stack->end - given == 4 && is_probed_tensor(given[0]) &&
                       user_read(&list, given[1].list, sizeof list) && list.object.references == 1 &&
                       list.values.end - list.values.begin == 2 && user_read(items, list.values.begin, sizeof items) &&
                       items[0].tag == TAG_NONE && is_probed_tensor(items[1]) && given[2].flag &&
                       given[3].integer == 7 && dispatcher_cpu_kernel(handle).function == probe_kernel;
}

bool warpcheck_dispatcher_probe(const DispatchKeys *keys, const TorchTensor *tensor, const TorchObject *storage) {
    dispatch_keys = *keys;
    probe.tensor = tensor;
    for (uint64_t word = 0; key_set_word < MAX_TENSOR_WORDS; key_set_word++)
        if (user_read(&word, (const uint64_t *)tensor + key_set_word, sizeof word) && word == keys->cpu_set) break;
    return key_set_word < MAX_TENSOR_WORDS && tensor->storage == storage && find_functions() &&
           replace_function("warpcheck::probe", "", keys->cpu, probe_kernel, NULL, NULL);
}
