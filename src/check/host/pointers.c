// Checks of single pointers that a call reads or writes through.
#include "base/map.h"
#include "base/scan.h"
#include "check/host/internal.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

enum { LONGEST_QUOTED_NAME = 80 };

static CUresult refuse_pointer(uint64_t address, size_t size, const char *parameter, bool is_out) {
    const Allocation *allocation = allocation_around(address);
    Text words = {0};
    text_printf(&words, "'%s' is ", parameter);
    describe_pointer(&words, address);
    text_printf(&words, "\nthe call %s %zu byte%s through this pointer", is_out ? "stores" : "reads", size,
                plural(size));
    if (allocation && !allocation_on_host(allocation) && is_out && address == allocation->address && allocation->freed)
        text_printf(&words, "\nhint: pass the address of the variable (&x), not the old pointer that it holds");
    else if (allocation && !allocation_on_host(allocation))
        text_printf(&words, "\nhint: this must be host memory; %s",
                    is_out
                        ? "pass the address of a host variable (&x), and copy that to the device if it is needed there"
                        : "pass a host copy");
    else if (is_out && user_accessible(address, 1, false))
        text_printf(&words, "\nhint: that memory is read-only; pass the address of a variable that is not const");
    else if (is_out)
        text_printf(&words, "\nhint: pass the address of a variable (&x), not its value; a cast can hide this");
    call_fail_text_on(address, CUDA_ERROR_INVALID_VALUE, KIND_INVALID_ARGUMENT, &words);
    if (is_out && !allocation && size == sizeof address) call_note_unset(address);
    call_also_at_allocation(allocation);
    return CUDA_ERROR_INVALID_VALUE;
}

// The scalar at the address, if it is the only thing there and is too narrow.
static const HostPart *narrow_part(const HostObject *object, uint64_t address, size_t size) {
    if (object->place != HOST_VARIABLE || object->size == size) return NULL;
    const HostParts *parts = host_object_parts(object, address);
    for (size_t i = 0; i < parts->count; i++)
        if (parts->items[i].value_class == VALUE_UNION || parts->items[i].is_element) return NULL;
    const HostPart *last = parts->count ? &parts->items[parts->count - 1] : NULL;
    return last && part_is_scalar(last) && last->size < size ? last : NULL;
}

// Only a result of one word is measured: structures differ between toolkits, and buffers are seldom filled.
static CUresult check_room_for_word(uint64_t address, const char *parameter) {
    HostObject object = host_object_at(address);
    const HostPart *part = narrow_part(&object, address, sizeof(uint64_t));
    if (!part && !object.is_freed && host_object_room(&object, address) >= sizeof(uint64_t)) return CUDA_SUCCESS;
    Text words = {0};
    text_printf(&words, "stores 8 bytes through '%s' into ", parameter);
    if (part) {
        describe_part(&words, &object, part);
        text_printf(&words,
                    "\nhint: a pointer, a CUdeviceptr and a size_t each take 8 bytes; declare '%s%s' as one, "
                    "and drop the cast",
                    object.name, part->path);
    } else {
        describe_pointer(&words, address);
    }
    call_refuse_text(CUDA_ERROR_INVALID_VALUE, KIND_INVALID_ARGUMENT, &words);
    call_also_at_host_object(&object);
    return CUDA_ERROR_INVALID_VALUE;
}

// Of a larger result: a pointer variable given by address, or a block with the size of one.
static CUresult check_not_one_word(uint64_t address, size_t size, const char *parameter) {
    HostObject object = host_object_at(address);
    if (host_object_room(&object, address) > sizeof(uint64_t)) return CUDA_SUCCESS;
    Text words = {0};
    text_printf(&words, "stores %zu bytes through '%s' into ", size, parameter);
    describe_host_object(&words, &object);
    if (!suggest_without_ampersand(&words, address))
        text_printf(&words, "\nhint: pass the address of a variable of the parameter's type");
    return call_refuse_text(CUDA_ERROR_INVALID_VALUE, KIND_INVALID_ARGUMENT, &words);
}

CUresult check_out(void *pointer, size_t size, const char *parameter) {
    uint64_t address = (uintptr_t)pointer;
    if (!size) return CUDA_SUCCESS;
    if (user_accessible(address, size, true) < size) return refuse_pointer(address, size, parameter, true);
    if (size < sizeof(uint64_t)) return CUDA_SUCCESS;
    if (size > sizeof(uint64_t))
        return check_enabled(CHECK_API) ? check_not_one_word(address, size, parameter) : CUDA_SUCCESS;
    CUresult result = check_enabled(CHECK_API) ? check_room_for_word(address, parameter) : CUDA_SUCCESS;
    call_note_out(pointer);
    return result;
}

CUresult check_in(const void *pointer, size_t size, const char *parameter) {
    uint64_t address = (uintptr_t)pointer;
    return user_accessible(address, size, false) < size ? refuse_pointer(address, size, parameter, false)
                                                        : CUDA_SUCCESS;
}

static bool has_other_type(const HostPart *scalar, uint64_t address, HostValue value) {
    if (!scalar || scalar->value_class == VALUE_UNSIGNED || scalar->size > sizeof(uint64_t)) return false;
    if ((scalar->value_class == VALUE_FLOAT) == value.is_float && (scalar->size == value.part_size || !value.is_float))
        return false;
    uint64_t bits = 0; // zero reads the same in every type
    return value.is_written || (user_read(&bits, (const void *)address, scalar->size) && bits);
}

CUresult check_host_value(uint64_t address, HostValue value) {
    if (user_accessible(address, value.size, value.is_written) < value.size)
        return refuse_pointer(address, value.size, value.parameter, value.is_written);
    HostObject object = check_enabled(CHECK_API) ? host_object_at(address) : (HostObject){0};
    const HostPart *scalar = typed_scalar(host_object_parts(&object, address));
    bool is_short = object.is_freed || host_object_room(&object, address) < value.size;
    if (!is_short && !has_other_type(scalar, address, value)) return CUDA_SUCCESS;
    Text words = {0};
    text_printf(&words, "%s '%s' as %s %u-byte %s, but it points to ", value.is_written ? "stores" : "reads",
                value.parameter, article_for(value.size), value.size, value.type_name);
    if (scalar && scalar->size != object.size)
        describe_part(&words, &object, scalar);
    else
        describe_host_object(&words, &object);
    text_printf(&words,
                "%s\nhint: the bytes are not converted; give the variable the type that the routine, or its compute "
                "type, asks for",
                object.is_freed ? " that has been freed" : "");
    if (is_short && value.is_written) return call_refuse_text(CUDA_ERROR_INVALID_VALUE, KIND_INVALID_ARGUMENT, &words);
    call_blame(hash_mix((uintptr_t)value.type_name, scalar ? scalar->size : 0));
    call_report_text(KIND_INVALID_ARGUMENT, SEVERITY_ERROR, &words);
    return CUDA_SUCCESS;
}

// A program may keep a pointer there and pass it as an argument, so this is only a warning.
void check_not_device_variable(const void *out) {
    if (!is_shadow_variable((uintptr_t)out)) return;
    const char *name = host_object_at((uintptr_t)out).name ?: "variable";
    call_report(KIND_INVALID_ARGUMENT, SEVERITY_WARNING,
                "stores the pointer in the host's twin of '%s', which kernels never see\nhint: allocate into a host "
                "variable p, then call cudaMemcpyToSymbol(%s, &p, sizeof p)",
                name, name);
}

// Programs round ranges out to whole pages, which takes in their neighbours.
bool check_registered_range(uint64_t address, size_t *size) {
    HostObject object = host_object_at(address);
    if (object.place == HOST_UNKNOWN)
        return !object.file && heap_is_known() && address >= (uintptr_t)sbrk(0) &&
               !host_object_at(address + *size / 2).place && !host_object_at(address + *size - 1).place;
    uint64_t room = host_object_room(&object, address);
    if (room >= *size) return !object.is_freed && (object.place == HOST_HEAP || object.place == HOST_STATIC);
    bool is_rounded = *size % HOST_PAGE == 0 && (address % HOST_PAGE == 0 || *size - room < HOST_PAGE);
    if (is_rounded || !check_enabled(CHECK_API)) return false;
    Text words = {0};
    uint64_t meant;
    text_printf(&words, "pins %zu bytes of ", *size);
    describe_host_object(&words, &object);
    if (!suggest_without_ampersand(&words, address))
        text_printf(&words, "\nhint: register at most the %" PRIu64 " bytes that it has", room);
    else if (user_read(&meant, (const void *)address, sizeof meant))
        call_note_unset(meant);
    call_blame_overrun(&object, address - object.start + *size);
    call_report_text(KIND_INVALID_ARGUMENT, SEVERITY_ERROR, &words);
    call_also_at_host_object(&object);
    *size = min_u64(*size, room + object.slack);
    return false;
}

CUresult check_string(const char *string, const char *parameter) {
    for (const char *at = string; user_accessible((uintptr_t)at, 1, false);) {
        size_t rest = HOST_PAGE - (uintptr_t)at % HOST_PAGE;
        if (strnlen(at, rest) < rest) return CUDA_SUCCESS;
        at += rest;
    }
    if (!user_accessible((uintptr_t)string, 1, false)) return refuse_pointer((uintptr_t)string, 1, parameter, false);
    return call_fail(CUDA_ERROR_INVALID_VALUE, KIND_INVALID_ARGUMENT, SEVERITY_ERROR,
                     "the string '%s' runs to the end of readable memory\nhint: end it with '\\0'", parameter);
}

static bool read_identifier(const void *address, char name[LONGEST_QUOTED_NAME]) {
    for (size_t i = 0; i < LONGEST_QUOTED_NAME && user_read(&name[i], (const char *)address + i, 1); i++) {
        if (!name[i]) return i > 0 && !isdigit((unsigned char)name[0]);
        if (!is_in_identifier(name[i]) && name[i] != ':') break;
    }
    return false;
}

// The runtime's template takes its argument by reference, so for &x it passes on a temporary that points to x.
static bool word_address_of_symbol(Text *words, uint64_t address) {
    uint64_t inner;
    if (!user_read(&inner, (const void *)address, sizeof inner)) return false;
    HostObject outer = host_object_at(address), object = host_object_at(inner);
    if (outer.place == HOST_STATIC || outer.place == HOST_HEAP || object.place != HOST_STATIC) return false;
    if (inner != object.start)
        text_printf(words,
                    "the symbol is a pointer into '%s', not a variable\nhint: pass %s itself, and %" PRIu64
                    " as the offset",
                    object.name, object.name, inner - object.start);
    else
        text_printf(words, "the symbol is the address of '%s', not the variable itself\nhint: write %s, not &%s",
                    object.name, object.name, object.name);
    return true;
}

CUresult call_fail_not_a_symbol(CUresult code, const void *symbol, bool wants_kernel) {
    const char *wanted = wants_kernel ? "__global__ function" : "__device__ or __constant__ variable";
    uint64_t address = (uintptr_t)symbol, inner = 0;
    HostObject object = host_object_at(address);
    char name[LONGEST_QUOTED_NAME];
    Text words = {0};
    if (object.file && object.place == HOST_UNKNOWN && read_identifier(symbol, name)) {
        text_printf(&words,
                    "the string \"%s\" is not a %s\nhint: write %s without the quotes; names as strings were "
                    "dropped in CUDA 5",
                    name, wanted, name);
    } else if (wants_kernel && object.place == HOST_STATIC) {
        text_printf(&words,
                    "'%s' is not a %s\nhint: pass the kernel itself; a __device__ or host function cannot be "
                    "launched",
                    object.name, wanted);
    } else if (wants_kernel || !word_address_of_symbol(&words, address)) {
        text_printf(&words, "the %s is ", wants_kernel ? "kernel" : "symbol");
        describe_pointer(&words, address);
        text_printf(&words, ", not a %s", wanted);
        if (!user_read(&inner, symbol, sizeof inner)) inner = address;
        if (!wants_kernel && allocation_around(inner))
            text_printf(&words, "\nhint: for memory that was allocated, use cudaMemcpy");
        else if (!wants_kernel && object.place == HOST_STATIC && address != object.start)
            text_printf(&words, "\nhint: pass %s itself, and %" PRIu64 " as the offset", object.name,
                        address - object.start);
        else if (!wants_kernel && object.place == HOST_STATIC)
            text_printf(&words, "\nhint: declare '%s' as __device__ or __constant__, and pass the whole variable",
                        object.name);
    }
    return call_fail_text_on(address, code, KIND_INVALID_ARGUMENT, &words);
}
