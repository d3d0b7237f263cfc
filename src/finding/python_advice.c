#include "finding/python_advice.h"

#include "base/map.h"
#include "base/scan.h"

#include <pthread.h>
#include <string.h>

typedef enum AdviceTopic { OF_TRITON = 1, OF_TENSOR = 2 } AdviceTopic;

// The first row whose words are in the message or the hint gives the new hint. With none, the hint stays.
static const struct {
    unsigned topics;
    FindingKind kind;
    const char *words, *hint;
    bool may_be_in_details;
} rows[] = {
    {OF_TRITON | OF_TENSOR, KIND_OUT_OF_BOUNDS, "which is expanded",
     "an expanded tensor, such as the gradient of a sum, stores each repeated element once; call .contiguous() on it, "
     "or index with its strides",
     true},
    {OF_TRITON, KIND_OUT_OF_BOUNDS, "shared"},
    {OF_TRITON, KIND_OUT_OF_BOUNDS, "hugely negative",
     "the offset is hugely negative, as when a product overflows 32 bits; start from tl.program_id(0).to(tl.int64)"},
    {OF_TRITON, KIND_OUT_OF_BOUNDS, "before the start", "the offset goes below 0; mask the lower edge too"},
    {OF_TRITON, KIND_OUT_OF_BOUNDS, "one element past",
     "this is one element past the last; look for <= in place of < in the mask, or an offset such as i + 1 that the "
     "mask does not cover"},
    {OF_TRITON, KIND_OUT_OF_BOUNDS, "the index jumps",
     "the offset jumps past the end; check the strides, which count elements, and that the mask covers every axis"},
    {OF_TRITON, KIND_OUT_OF_BOUNDS, "",
     "the tile reaches past the end; give the access a mask that covers every axis, such as mask=offsets < n, and "
     "check the grid and the tensor's size"},
    {OF_TRITON, KIND_INVALID_POINTER, "",
     "the address belongs to no tensor; check the offsets and strides, and mask the elements that have none"},
    {OF_TRITON, KIND_MISALIGNED_ACCESS, "",
     "Triton took the address to be aligned; check each tl.multiple_of, tl.max_contiguous and cast of a pointer"},
    {OF_TRITON, KIND_DATA_RACE, "shared '"},
    {OF_TRITON, KIND_DATA_RACE, "Triton has one thread"},
    {OF_TRITON, KIND_DATA_RACE, "another block",
     "programs run in no order; give each its own elements by tl.program_id and a mask, add with tl.atomic_add, or "
     "write to a second tensor"},
    {OF_TRITON, KIND_DATA_RACE, "several threads store",
     "several elements of the tile have one address; mask all but one, or add with tl.atomic_add"},
    {OF_TRITON, KIND_DATA_RACE, "",
     "a program's threads do not run in step; put tl.debug_barrier() between the two, or write to a second tensor"},
    {OF_TRITON | OF_TENSOR, KIND_UNINITIALIZED_READ, "new device memory",
     "torch.empty and its like do not clear memory; use torch.zeros, or mask the elements that are never written"},
    {OF_TENSOR, KIND_STREAM_RACE, " frees ",
     "a tensor that another stream uses needs tensor.record_stream(stream) before it is dropped"},
    {OF_TENSOR, KIND_STREAM_RACE, "cudaStreamWaitEvent",
     "have the later stream wait, with later.wait_stream(earlier); an extension must launch on "
     "at::cuda::getCurrentCUDAStream()"},
    {OF_TENSOR, KIND_USE_AFTER_FREE, "",
     "a pointer outlived its tensor; keep a reference to the tensor for as long as a kernel or a graph may use it"},
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Map triton_kernels; // by the hash of the name

void kernel_note_tritons(const char *kernel) {
    pthread_mutex_lock(&lock);
    UNUSED bool is_kept = map_put(&triton_kernels, hash_string(0, kernel), &triton_kernels);
    pthread_mutex_unlock(&lock);
}

bool kernel_is_tritons(const char *kernel) {
    static const char of_torch_compile[] = "triton_"; // which loads its kernels by itself
    if (kernel && starts_with(kernel, of_torch_compile)) return true;
    pthread_mutex_lock(&lock);
    bool is_known = map_get(&triton_kernels, hash_string(0, kernel));
    pthread_mutex_unlock(&lock);
    return is_known;
}

static unsigned topics_of(const Finding *finding) {
    unsigned topics = 0;
    for (const Location *at = finding->locations; at < finding->locations + finding->location_count; at++) {
        if (at->frame_count && kernel_is_tritons(at->frames[at->frame_count - 1].function)) topics |= OF_TRITON;
        if (strstr(text_string(&at->label), "PyTorch") || strstr(text_string(&at->label), "aten::"))
            topics |= OF_TENSOR;
    }
    return topics;
}

void python_advice_fit(Finding *finding) {
    unsigned topics = topics_of(finding);
    for (size_t i = 0; topics && i < COUNT_OF(rows); i++) {
        if (!(rows[i].topics & topics) || rows[i].kind != finding->kind ||
            !(strstr(text_string(&finding->message), rows[i].words) ||
              strstr(text_string(&finding->hint), rows[i].words) ||
              (rows[i].may_be_in_details && strstr(text_string(&finding->details), rows[i].words))))
            continue;
        if (rows[i].hint) {
            text_free(&finding->hint);
            text_printf(&finding->hint, "%s", rows[i].hint);
        }
        return;
    }
}
