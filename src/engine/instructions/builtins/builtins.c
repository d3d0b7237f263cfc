#include "engine/instructions/builtins/builtins.h"

#include "engine/checks/faults.h"
#include "engine/memory/transfer.h"
#include "engine/rows.h"
#include "engine/state/warp.h"
#include "model/visible_devices.h"

#include <stdio.h>
#include <string.h>

uint32_t call_word(const BuiltinCall *call, unsigned word) {
    unsigned operand = call->op->info->outputs + word;
    return operand < call->op->info->count ? lane32(call->op, call->warp->registers, operand, call->lane) : 0;
}

uint64_t call_long(const BuiltinCall *call, unsigned word) {
    return call_word(call, word) | (uint64_t)call_word(call, word + 1) << 32;
}

uint64_t call_read(const BuiltinCall *call, uint64_t address, unsigned size, UseKind use) {
    uint64_t addresses[WARP_SIZE], value = 0;
    Payload payload;
    addresses[call->lane] = address;
    transfer_load(call->warp, call->op, addresses, 1u << call->lane, size, &payload);
    if (payload.tainted)
        origin_report(payload.taints[call->lane], &(Use){use, warp_site(call->warp, call->op), .count = 1});
    memcpy(&value, payload.bytes + (size_t)call->lane * size, size);
    return value;
}

void call_write(const BuiltinCall *call, uint64_t address, unsigned size, uint64_t value) {
    uint64_t addresses[WARP_SIZE];
    Payload payload;
    addresses[call->lane] = address;
    payload.tainted = 0;
    memcpy(payload.bytes + (size_t)call->lane * size, &value, size);
    transfer_store(call->warp, call->op, addresses, 1u << call->lane, size, &payload);
}

void call_read_string(const BuiltinCall *call, uint64_t address, size_t most, Text *text) {
    for (char letter; most-- && (letter = (char)call_read(call, address++, 1, USE_PRINT));)
        text_append(text, &letter, 1);
}

static bool (*set_conditional)(uint64_t handle, uint32_t value);

void virtual_on_graph_conditional(bool (*set)(uint64_t handle, uint32_t value)) { set_conditional = set; }

static uint64_t builtin_set_conditional(BuiltinCall *call) {
    if (!set_conditional || !set_conditional(call_long(call, 0), call_word(call, 2)))
        warp_report(call->warp, call->op, 1u << call->lane, KIND_INVALID_ARGUMENT,
                    "pass the handle that cudaGraphConditionalHandleCreate gave",
                    "cudaGraphSetConditional is given an unknown handle");
    return 0;
}

static uint64_t builtin_runtime_malloc(BuiltinCall *call) {
    uint64_t address = heap_allocate(call, call_long(call, 2));
    call_write(call, call_long(call, 0), sizeof address, address);
    return address ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

static uint64_t builtin_runtime_free(BuiltinCall *call) {
    return heap_free(call, call_long(call, 0)) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

static uint64_t builtin_create_handle(BuiltinCall *call) {
    enum { FIRST_HANDLE = 0x100 };
    static uint64_t handles = FIRST_HANDLE;
    call_write(call, call_long(call, 0), sizeof(uint64_t), __atomic_add_fetch(&handles, 1, __ATOMIC_RELAXED));
    return CUDA_SUCCESS;
}

static uint64_t builtin_destroy_handle(UNUSED BuiltinCall *call) { return CUDA_SUCCESS; }

static uint64_t builtin_get_device(BuiltinCall *call) {
    call_write(call, call_long(call, 0), sizeof(int), warp_launch(call->warp)->kernel->program->device);
    return CUDA_SUCCESS;
}

static uint64_t builtin_get_device_count(BuiltinCall *call) {
    call_write(call, call_long(call, 0), sizeof(int), visible_device_count());
    return CUDA_SUCCESS;
}

static uint64_t builtin_get_attribute(BuiltinCall *call) {
    int value = 0;
    if (!profile_attribute(warp_launch(call->warp)->request.profile, device_slot((int)call_word(call, 3)),
                           (int)call_word(call, 2), &value))
        return CUDA_ERROR_INVALID_VALUE;
    call_write(call, call_long(call, 0), sizeof value, value);
    return CUDA_SUCCESS;
}

static uint64_t builtin_error_string(BuiltinCall *call) {
    enum { CODES = 1024, TEXT_BYTES = 32 };
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static Allocation *texts;
    uint64_t code = min_u64(call_word(call, 0), CODES - 1);
    pthread_mutex_lock(&lock);
    if (!texts)
        texts = allocation_create(&(Allocation){.size = (uint64_t)CODES * TEXT_BYTES,
                                                .kind = ALLOCATION_INTERNAL,
                                                .read_only = true,
                                                .name = "error strings"});
    if (texts)
        snprintf((char *)texts->data + code * TEXT_BYTES, TEXT_BYTES, code ? "CUDA error %d" : "no error", (int)code);
    pthread_mutex_unlock(&lock);
    return texts ? texts->address + code * TEXT_BYTES : 0;
}

typedef struct BuiltinEntry {
    const char *name;
    Builtin *run;
} BuiltinEntry;

static const BuiltinEntry builtins[] = {
    {"vprintf", builtin_vprintf},
    {"__assertfail", builtin_assert_failed},
    {"malloc", builtin_malloc},
    {"__nv_aligned_device_malloc", builtin_malloc},
    {"free", builtin_free},
    {"cudaGraphSetConditional", builtin_set_conditional},
    {"__cudaCDP2GetParameterBufferV2", builtin_parameter_buffer},
    {"__cudaCDP2LaunchDeviceV2", builtin_launch_device},
    {"__cudaCDP2GetParameterBuffer", builtin_bare_parameter_buffer},
    {"__cudaCDP2LaunchDevice", builtin_launch_with_shape},
    {"__cudaCDP2FuncGetAttributes", builtin_function_attributes},
    {"__cudaCDP2OccupancyMaxActiveBlocksPerMultiprocessor", builtin_occupancy},
    {"__cudaCDP2OccupancyMaxActiveBlocksPerMultiprocessorWithFlags", builtin_occupancy},
    {"__cudaCDP2GetLastError", builtin_last_error},
    {"__cudaCDP2PeekAtLastError", builtin_peek_error},
    {"__cudaCDP2GetErrorString", builtin_error_string},
    {"__cudaCDP2GetErrorName", builtin_error_string},
    {"__cudaCDP2Malloc", builtin_runtime_malloc},
    {"__cudaCDP2Free", builtin_runtime_free},
    {"__cudaCDP2MemcpyAsync", builtin_memcpy_async},
    {"__cudaCDP2MemsetAsync", builtin_memset_async},
    {"__cudaCDP2Memcpy2DAsync", builtin_memcpy_2d_async},
    {"__cudaCDP2Memset2DAsync", builtin_memset_2d_async},
    {"__cudaCDP2GetDevice", builtin_get_device},
    {"__cudaCDP2GetDeviceCount", builtin_get_device_count},
    {"__cudaCDP2DeviceGetAttribute", builtin_get_attribute},
    {"__cudaCDP2StreamCreateWithFlags", builtin_create_handle},
    {"__cudaCDP2EventCreateWithFlags", builtin_create_handle},
    {"__cudaCDP2StreamDestroy", builtin_destroy_handle},
    {"__cudaCDP2StreamWaitEvent", builtin_wait_for_event},
    {"__cudaCDP2EventRecord", builtin_record_event},
    {"__cudaCDP2EventRecordWithFlags", builtin_record_event},
    {"__cudaCDP2EventDestroy", builtin_destroy_handle},
};

// A trial ends at any other call.
static bool can_be_undone(const BuiltinEntry *entry, const Launch *trial) {
    bool uses_heap = entry->run == builtin_malloc || entry->run == builtin_free;
    return entry->run == builtin_vprintf || entry->run == builtin_assert_failed || (uses_heap && trial->request.sample);
}

static const Op *run_builtin(const Op *op, Warp *warp, uint8_t *registers, LaneMask mask) {
    const BuiltinEntry *entry = &builtins[op->detail];
    if (warp_launch(warp)->is_trial && !can_be_undone(entry, warp_launch(warp)))
        return lanes_fail(warp, CUDA_ERROR_NOT_SUPPORTED);
    warp->block->cluster->watching = false;
    FOR_EACH_BIT (lane, mask) {
        BuiltinCall call = {warp, op, lane};
        uint64_t result = entry->run(&call);
        for (unsigned i = 0; i < op->info->outputs && i < 2; i++)
            operand_write(op, registers, i, lane, result >> 32 * i);
        if (call.failed) warp->mask &= ~(1u << lane);
    }
    return warp->mask ? op + 1 : OP_LEAVE;
}

// With a default stream for each thread, the names of the calls that take a stream have a suffix.
static bool is_named(const BuiltinEntry *entry, const char *name) {
    size_t length = strlen(entry->name);
    return !strncmp(entry->name, name, length) && (!name[length] || !strcmp(name + length, "_ptsz"));
}

void lower_builtin(Builder *builder, const char *name, const Term *terms, size_t outputs, size_t count) {
    for (size_t i = 0; i < COUNT_OF(builtins); i++) {
        if (!is_named(&builtins[i], name)) continue;
        lower_op(builder, IR_EFFECT, run_builtin, i, terms, outputs, count);
        return;
    }
    Text reason = {0};
    text_printf(&reason, "to '%s', which has no PTX", symbol_display_name(name));
    const char *kept = arena_string(builder->arena, text_string(&reason), reason.length);
    ir_refuse(&builder->ir, kept ? kept : "");
    text_free(&reason);
}
