#include "framework/triton.h"

#include "finding/python_advice.h"
#include "ptx/cubin.h"

#include <string.h>

void warpcheck_triton_load(const char *kernel, const void *cubin, size_t size, const char *ptx,
                           void (*take)(const void *cubin, size_t size)) {
    kernel_note_tritons(kernel);
    Text carrier = {0};
    text_append(&carrier, cubin, size);
    if (*ptx) cubin_carry_ptx(&carrier, &(Text){(char *)ptx, strlen(ptx)}, 1);
    if (!carrier.failed) take(carrier.bytes, carrier.length);
    text_free(&carrier);
}

void warpcheck_triton_note_argument(uint64_t address, uint64_t size, const char *kernel, const TensorView *view) {
    tensor_note(address, size, kernel, view);
}
