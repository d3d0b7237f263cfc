#include "engine/checks/writers.h"

#include "check/arithmetic/nonfinite.h"
#include "engine/checks/arguments.h"
#include "engine/checks/typed_stores.h"
#include "engine/options.h"
#include "engine/traits.h"

#include <string.h>

#define EACH_TYPED_STORE(store, launch) \
    for (const TypedStore *store = (launch)->kernel->entry->typed_stores; \
         store && store < (launch)->kernel->entry->typed_stores + (launch)->kernel->entry->typed_store_count; store++)

// The host writes managed memory unseen.
static PastWrites *writes_at(uint64_t pointer) {
    const Allocation *allocation = pointer ? allocation_holding(pointer) : NULL;
    return allocation && !allocation_on_host(allocation) && allocation->definedness ? &allocation->definedness->written
                                                                                    : NULL;
}

void writers_note(const Launch *launch) {
    if (!engine_checks(CHECK_ARITHMETIC)) return;
    typed_stores_find(launch->kernel);
    EACH_TYPED_STORE(store, launch) {
        uint64_t pointer = launch_pointer_among(launch, &store->through);
        PastWrites *past = writes_at(pointer);
        if (past && store->type)
            past_writes_add(past,
                            (TypedWrite){store->site, store->type, pointer - allocation_holding(pointer)->address});
    }
    // A value of unknown type may be any NaN, unless it is a copy.
    EACH_TYPED_STORE(store, launch) {
        PastWrites *past = store->type ? NULL : writes_at(launch_pointer_among(launch, &store->through));
        const PastWrites *source = past ? writes_at(launch_pointer_among(launch, &store->source)) : NULL;
        if (source)
            past_writes_inherit(past, *source);
        else if (past)
            *past = (PastWrites){.fill = past->fill};
    }
}

TypedWrite writer_in_allocation(const Allocation *allocation, uint64_t offset, LoadedNan nan) {
    const FloatLayout *layout = float_layout_of(nan.type);
    if (!allocation || !allocation->definedness || nan_is_usual(layout, nan.bits)) return (TypedWrite){0};
    const PastWrites *past = &allocation->definedness->written;
    uint64_t fills = (uint64_t)past->fill << 32 | past->fill;
    if (nan.bits == (fills & float_element_mask(layout)) || nan.bits == (fills >> 16 & float_element_mask(layout)))
        return (TypedWrite){0};
    for (const TypedWrite *write = past->by_kernels; write < past->by_kernels + COUNT_OF(past->by_kernels); write++)
        if (write->site && write->type != nan.type && write->from <= offset) return *write;
    return (TypedWrite){0};
}

static TypedWrite writer_at(uint64_t pointer, LoadedNan nan) {
    const Allocation *allocation = allocation_holding(pointer);
    return writer_in_allocation(allocation, allocation ? pointer - allocation->address : 0, nan);
}

static bool holds(const uint8_t *bytes, uint64_t size, LoadedNan nan) {
    return memmem(bytes, size, &nan.bits, float_layout_of(nan.type)->bits / 8);
}

static TypedWrite writer_in_shared(const Warp *warp, LoadedNan nan) {
    const Launch *launch = warp_launch(warp);
    typed_stores_find(launch->kernel);
    EACH_TYPED_STORE(store, launch)
    if (!store->through.count && store->type && store->type != nan.type)
        return holds(warp->block->shared, launch->shared_bytes, nan) ? (TypedWrite){store->site, store->type}
                                                                     : (TypedWrite){0};
    return (TypedWrite){0};
}

// The NaN has come from some buffer that holds its bits, so each of those must have been written as another type.
static TypedWrite writer_by_bits(const Warp *warp, LoadedNan nan) {
    const Launch *launch = warp_launch(warp);
    size_t count = launch->kernel->function->parameter_size / sizeof(uint64_t);
    const uint64_t *pointers = (const uint64_t *)launch->parameters;
    TypedWrite in_shared = writer_in_shared(warp, nan), found = {0};
    bool has_suspect = in_shared.site;
    for (size_t i = 0; i < count; i++) has_suspect |= writer_at(pointers[i], nan).site != 0;
    for (size_t i = 0; has_suspect && i < count; i++) {
        const Allocation *allocation = allocation_holding(pointers[i]);
        if (!allocation || !holds(allocation->data, allocation->size, nan)) continue;
        TypedWrite writer = writer_at(pointers[i], nan);
        if (!writer.site) return writer;
        if (!found.site) found = writer;
    }
    return found.site ? found : in_shared;
}

TypedWrite writer_of_operand(const Warp *warp, const Op *op, unsigned operand, LoadedNan nan) {
    // Searching is slow, so one answer serves an op for a whole launch.
    static _Thread_local struct {
        const Op *op;
        uint64_t launch;
        TypedWrite writer;
    } recent[16];
    if (nan_is_usual(float_layout_of(nan.type), nan.bits)) return (TypedWrite){0};
    const Launch *launch = warp_launch(warp);
    const Op *load = load_of(warp->frame->code, op->info->ir->operands[operand]);
    IrArguments arguments;
    uint64_t pointer =
        load && frame_find_arguments(warp->frame, load, &arguments) ? launch_pointer_among(launch, &arguments) : 0;
    if (pointer) return writer_at(pointer, nan);
    __auto_type cached = &recent[(uintptr_t)op / sizeof *op % COUNT_OF(recent)];
    if (cached->op != op || cached->launch != launch->serial) cached->writer = writer_by_bits(warp, nan);
    cached->op = op;
    cached->launch = launch->serial;
    return cached->writer;
}
