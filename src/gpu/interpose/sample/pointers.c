#include "gpu/interpose/sample/pointers.h"

#include <string.h>

void pointers_add(LaunchPointers *found, const void *bytes, size_t size) {
    enum { LOWEST_BITS = 32, HIGHEST_BITS = 57, SMALL_STRUCT = 32 };
    for (uint64_t at = 0, value; at + sizeof value <= size && found->count < COUNT_OF(found->values);
         at += sizeof value) {
        memcpy(&value, (const char *)bytes + at, sizeof value);
        found->may_be_stale[found->count] = size > SMALL_STRUCT;
        if (value >> LOWEST_BITS && !(value >> HIGHEST_BITS)) found->values[found->count++] = value;
    }
}

void pointers_find(LaunchPointers *found, const HeldLaunch *launch, bool are_wanted) {
    found->count = 0;
    if (!are_wanted) return;
    if (launch->kernel->function) {
        pointers_add(found, launch->arguments, launch->kernel->function->parameter_size);
        return;
    }
    for (size_t i = 0, offset, size; launch->pointers; i++) {
        if (launch->kernel->is_handle_a_kernel
                ? driver.cuKernelGetParamInfo((CUkernel)launch->handle, i, &offset, &size)
                : driver.cuFuncGetParamInfo(launch->handle, i, &offset, &size))
            return;
        pointers_add(found, launch->pointers[i], size);
    }
}

bool pointers_reach(const LaunchPointers *pointers, Range range) {
    for (size_t i = 0; i < pointers->count; i++)
        if (range_holds(range, pointers->values[i], 1)) return true;
    return false;
}

bool pointers_surely_reach(const LaunchPointers *pointers, Range range) {
    for (size_t i = 0; i < pointers->count; i++)
        if (pointers->values[i] == range.low && !pointers->may_be_stale[i]) return true;
    return false;
}
