// atom and red. The operands are the old value's elements (unless it is red), the address, and the inputs' elements.
#include "engine/instructions/atomic.h"

#include "check/arithmetic/fault.h"
#include "engine/checks/faults.h"
#include "engine/instructions/alu/float_format.h"
#include "engine/instructions/atomic_sums.h"
#include "engine/instructions/memory.h"
#include "engine/memory/region.h"
#include "engine/options.h"
#include "engine/rows.h"
#include "engine/state/choice.h"
#include "engine/state/cluster_order.h"
#include "engine/state/warp.h"

#include <math.h>

typedef struct Update {
    PtxModifier operation;
    PtxType type;
    bool is_global; // there, a NaN of a double is left as it is
    bool flushes;   // subnormal floats, as in global memory unless the instruction says .noftz
} Update;

static size_t input_end(const Op *op) { return op->info->count - (traits_of(op).mode == ADDRESS_INDEXED); }

static uint64_t combine_floats(Update update, PtxType type, uint64_t old, uint64_t operand) {
    double a = float_decode(type, old), b = float_decode(type, operand);
    bool b_is_less = b < a || (b == a && signbit(b));
    bool takes_b = isnan(a) || (!isnan(b) && b_is_less == (update.operation == PTX_MOD_MIN));
    double result = update.operation == PTX_MOD_ADD ? a + b : takes_b ? b : a;
    return float_encode(type, result, ROUND_NEAREST, false);
}

static ALWAYS_INLINE uint32_t flush(uint32_t bits, bool flushes) {
    return flushes && !(bits & F32_INFINITY) ? bits & F32_SIGN : bits;
}

static ALWAYS_INLINE uint64_t combine(Update update, uint64_t old, uint64_t operand, uint64_t replacement) {
    switch (update.operation) {
    case PTX_MOD_EXCH: return operand;
    case PTX_MOD_CAS: return old == operand ? replacement : old;
    case PTX_MOD_AND: return old & operand;
    case PTX_MOD_OR: return old | operand;
    case PTX_MOD_XOR: return old ^ operand;
    case PTX_MOD_INC: return old >= operand ? 0 : old + 1;
    case PTX_MOD_DEC: return old == 0 || old > operand ? operand : old - 1;
    default: break;
    }
    bool is_less;
    switch (update.type) {
    case PTX_F32: {
        float sum = f32_from_bits(flush(old, update.flushes)) + f32_from_bits(flush(operand, update.flushes));
        return isnan(sum) ? F32_NAN : flush(f32_bits(sum), update.flushes);
    }
    case PTX_F64: {
        double first = f64_from_bits(update.is_global ? operand : old),
               second = f64_from_bits(update.is_global ? old : operand);
        if (!isunordered(first, second)) return f64_bits(first + second);
        return f64_bits(isnan(first) ? first : second) | (uint64_t)!update.is_global << 51;
    }
    case PTX_F16:
    case PTX_BF16: return combine_floats(update, update.type, old, operand);
    case PTX_F16X2:
    case PTX_BF16X2:
        return combine_floats(update, element_type(update.type), old & 0xffff, operand & 0xffff) |
               combine_floats(update, element_type(update.type), old >> 16, operand >> 16) << 16;
    case PTX_S32: is_less = (int32_t)operand < (int32_t)old; break;
    case PTX_S64: is_less = (int64_t)operand < (int64_t)old; break;
    default: is_less = operand < old;
    }
    return update.operation == PTX_MOD_ADD                ? old + operand
           : is_less == (update.operation == PTX_MOD_MIN) ? operand
                                                          : old;
}

static ALWAYS_INLINE uint64_t load_sized(const void *place, size_t size) {
    return size == 8   ? __atomic_load_n((const uint64_t *)place, __ATOMIC_RELAXED)
           : size == 4 ? __atomic_load_n((const uint32_t *)place, __ATOMIC_RELAXED)
                       : __atomic_load_n((const uint16_t *)place, __ATOMIC_RELAXED);
}

static ALWAYS_INLINE bool replace_sized(void *place, size_t size, uint64_t old, uint64_t new, bool is_alone) {
    if (is_alone) return memcpy(place, &new, size);
#define REPLACE(Word) \
    __atomic_compare_exchange_n((Word *)place, &(Word){old}, new, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST)
    return size == 8 ? REPLACE(uint64_t) : size == 4 ? REPLACE(uint32_t) : REPLACE(uint16_t);
#undef REPLACE
}

// Whether no other thread of the process can be at this memory.
static bool is_private(const Transfer *transfer) {
    const Allocation *allocation = transfer->access.allocation;
    return !allocation || (warp_launch(transfer->warp)->workers == 1 && !allocation_on_host(allocation));
}

// Updates one element for each lane of the access, and gives whether any memory changed.
static ALWAYS_INLINE bool update_lanes(const Transfer *transfer, Update update, size_t element, size_t size,
                                       unsigned turn, uint64_t *olds) {
    const Op *op = transfer->op;
    const Access *access = &transfer->access;
    size_t input = op->info->outputs + 1 + element;
    RowClass class = size == 8 ? ROW_64 : ROW_32;
    const void *operands = op_row(op, transfer->warp->registers, input);
    const void *replacements =
        update.operation == PTX_MOD_CAS ? op_row(op, transfer->warp->registers, input + 1) : operands;
    bool is_alone = is_private(transfer), changed = false;
    // Lanes that all update one word take turns in a register, and the word is replaced once.
    for (uint8_t *word = access->data + access->origin + element * size; access->shape == SHAPE_UNIFORM && !turn;) {
        uint64_t old = load_sized(word, size), new = old;
        FOR_EACH_BIT (lane, access->mask) {
            olds[lane] = new;
            new = combine(update, new, row_read(operands, class, lane) & low_bits(size * 8),
                          row_read(replacements, class, lane)) &
                  low_bits(size * 8);
            changed |= new != old;
        }
        if (new == old || replace_sized(word, size, old, new, is_alone)) return changed;
    }
    FOR_EACH_BIT (place, access->mask >> turn | access->mask << (WARP_SIZE - turn) % WARP_SIZE) {
        unsigned lane = (place + turn) % WARP_SIZE;
        uint8_t *bytes = access->data + access->origin + transfer->offsets[lane] + element * size;
        uint64_t operand = row_read(operands, class, lane) & low_bits(size * 8), old, new;
        do {
            old = load_sized(bytes, size);
            new = combine(update, old, operand, row_read(replacements, class, lane)) & low_bits(size * 8);
        } while (new != old && !replace_sized(bytes, size, old, new, is_alone));
        olds[lane] = old;
        changed |= new != old;
    }
    return changed;
}

static bool adds_words(Update update) {
    return update.operation == PTX_MOD_ADD && (update.type == PTX_U32 || update.type == PTX_S32);
}

static bool sums_floats(Update update) {
    return update.operation == PTX_MOD_ADD && !adds_words(update) && engine_checks(CHECK_ARITHMETIC);
}

// Counting is most of all atomics, and the processor has an instruction for it. Gives whether any word changed.
static ALWAYS_INLINE bool add_words(const Transfer *transfer, uint8_t *data, bool is_alone, uint64_t *olds) {
    const uint32_t *operands = op_input(transfer->op, transfer->warp->registers, transfer->op->info->outputs + 1);
    uint64_t origin = transfer->access.origin;
    uint32_t added = 0;
    FOR_EACH_BIT (lane, transfer->access.mask) {
        uint32_t *word = (uint32_t *)(data + (origin + transfer->offsets[lane])), operand = operands[lane];
        olds[lane] = is_alone  ? (*word += operand) - operand
                     : operand ? __atomic_fetch_add(word, operand, __ATOMIC_SEQ_CST)
                               : __atomic_load_n(word, __ATOMIC_RELAXED);
        added |= operand;
    }
    return added;
}

// Lanes take their turns from this one on.
static ALWAYS_INLINE unsigned choose_first_lane(const Transfer *transfer) {
    Launch *launch = warp_launch(transfer->warp);
    if (LIKELY(!launch->seed && !launch->trace)) return 0;
    unsigned from = launch->seed ? hash_mix(launch->seed, transfer->warp->block->index) % WARP_SIZE : 0;
    LaneMask lanes = transfer->access.mask;
    return schedule_choose(launch->trace, CHOICE_ATOMIC_LANE, __builtin_ctz(lanes >> from << from ?: lanes), lanes);
}

static bool update_element(const Transfer *transfer, Update update, size_t element, bool may_wait, uint64_t *olds) {
    const Access *access = &transfer->access;
    uint8_t *sums =
        may_wait && !is_private(transfer)
            ? combining_buffer(transfer->warp->block->cluster, access->allocation, __builtin_popcount(access->mask))
            : NULL;
    if (sums) return add_words(transfer, sums, true, olds);
    unsigned turn = choose_first_lane(transfer);
    if (adds_words(update) && access->shape != SHAPE_UNIFORM && !turn)
        return is_private(transfer) ? add_words(transfer, access->data, true, olds)
                                    : add_words(transfer, access->data, false, olds);
    if (adds_words(update)) return update_lanes(transfer, (Update){PTX_MOD_ADD, PTX_U32}, element, 4, turn, olds);
    if (update.operation == PTX_MOD_ADD && update.type == PTX_F32)
        return update_lanes(transfer, (Update){PTX_MOD_ADD, PTX_F32, .flushes = update.flushes}, element, 4, turn,
                            olds);
    switch (ptx_type_bits(update.type)) {
    case 16: return update_lanes(transfer, update, element, 2, turn, olds);
    case 32: return update_lanes(transfer, update, element, 4, turn, olds);
    default: return update_lanes(transfer, update, element, 8, turn, olds);
    }
}

// 128 bits are only ever exchanged or swapped, as two elements.
static bool update_wide(const Transfer *transfer, Update update, uint64_t (*olds)[WARP_SIZE]) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    const Op *op = transfer->op;
    bool changed = false;
    pthread_mutex_lock(&lock);
    FOR_EACH_BIT (lane, transfer->access.mask) {
        uint8_t *bytes = transfer->access.data + access_offset(&transfer->access, lane);
        uint64_t old[2], inputs[4];
        size_t count = input_end(op) - 3;
        for (size_t i = 0; i < count; i++) inputs[i] = lane64(op, transfer->warp->registers, 3 + i, lane);
        memcpy(old, bytes, sizeof old);
        if (update.operation == PTX_MOD_EXCH || memcmp(old, inputs, sizeof old) == 0)
            memcpy(bytes, inputs + count - 2, sizeof old);
        changed |= memcmp(old, bytes, sizeof old) != 0;
        olds[0][lane] = old[0];
        olds[1][lane] = old[1];
    }
    pthread_mutex_unlock(&lock);
    return changed;
}

// Follows undefined bits from memory to the old value, and from both memory and inputs to the new one.
static void track_lane(Transfer *transfer, Update update, unsigned lane) {
    const Op *op = transfer->op;
    size_t outputs = op->info->outputs, size = transfer->access.size;
    uint8_t bytes[MAX_PAYLOAD_BYTES];
    Undefined old = {0, transfer_get_undefined(transfer, lane, bytes)}, input = {0};
    if (old.taint) memcpy(&old.bits, bytes, min_u64(size, sizeof old.bits));
    for (size_t i = outputs + 1; i < input_end(op) && !input.bits; i++) input = taint_get(transfer->warp, op, i, lane);
    if (!old.taint && !input.bits) return;
    for (size_t i = 0; i < outputs; i++) taint_set(transfer->warp, op, i, lane, old);
    uint64_t operand = operand_read(op, transfer->warp->registers, outputs + 1, lane);
    Undefined new = {UINT64_MAX, (old.taint ? old.taint : input.taint) | TAINT_COMPUTED};
    if (update.operation == PTX_MOD_EXCH) new = input;
    // An atomic on a byte or a half swaps its whole word, and puts the neighbours back as they were.
    if (update.operation == PTX_MOD_CAS && old.bits && old.bits != low_bits(size * 8) &&
        !(taint_get(transfer->warp, op, outputs + 2, lane).bits & ~old.bits))
        new = old;
    if (update.operation == PTX_MOD_OR) new.bits = (old.bits & ~operand) | input.bits;
    if (update.operation == PTX_MOD_AND) new.bits = (old.bits & operand) | input.bits;
    // A NaN or an infinity that loses a comparison is gone.
    if (taint_is_nonfinite(new.taint) && update.operation == PTX_MOD_CAS)
        new = taint_get(transfer->warp, op, outputs + 2, lane);
    else if (taint_is_nonfinite(new.taint) && !old.taint && update.operation == PTX_MOD_MIN)
        return;
    for (size_t at = 0; at < size; at++) bytes[at] = new.bits >> at % sizeof new.bits * 8;
    transfer_put_undefined(transfer, lane, bytes, new.bits &low_bits(size * 8) ? new.taint : 0);
}

static Update update_of(const PtxInstruction *instruction) {
    Update update = {PTX_MOD_UNKNOWN, instruction->types[0]};
    for (unsigned i = 0; i < instruction->modifier_count; i++)
        if (instruction->modifiers[i] >= PTX_MOD_AND && instruction->modifiers[i] <= PTX_MOD_CAS)
            update.operation = instruction->modifiers[i];
    return update;
}

static ALWAYS_INLINE void place_update(Update *update, const Transfer *transfer) {
    update->is_global = transfer->access.allocation;
    update->flushes =
        update->type == PTX_F32 && update->is_global && !ptx_has(transfer->op->info->written, PTX_MOD_NOFTZ);
}

Reduction reduction_of(const PtxInstruction *instruction) {
    Update update = update_of(instruction);
    return (Reduction){update.operation, update.type};
}

bool atomic_can_reduce(Reduction reduction) {
    unsigned bits = ptx_type_bits(reduction.type);
    return reduction.operation && reduction.operation != PTX_MOD_EXCH && reduction.operation != PTX_MOD_CAS &&
           bits >= 16 && bits <= 64;
}

// An element is spoilt as a whole by any undefined bit in it or in its operand.
static void track_reduction(Transfer *transfer, const uint8_t *undefined, Taint input, size_t element_size) {
    unsigned lane = __builtin_ctz(transfer->access.mask);
    uint8_t bytes[MAX_PAYLOAD_BYTES] = {0};
    Taint old = transfer_get_undefined(transfer, lane, bytes);
    if (!old && !input) return;
    for (size_t at = 0; at < transfer->access.size; at++)
        if (bytes[at] || (input && undefined[at])) memset(bytes + at - at % element_size, UINT8_MAX, element_size);
    transfer_put_undefined(transfer, lane, bytes, (old ? old : input) | TAINT_COMPUTED);
}

void atomic_reduce(Transfer *transfer, Reduction reduction, const uint8_t *operands, const uint8_t *undefined,
                   Taint taint) {
    const Access *access = &transfer->access;
    Update update = {reduction.operation, reduction.type, access->allocation, reduction.flushes};
    size_t size = ptx_type_bits(update.type) / 8;
    track_reduction(transfer, undefined, taint, size);
    for (size_t at = 0; at < access->size; at += size) {
        uint8_t *bytes = access->data + access->origin + at;
        uint64_t operand = 0, old;
        memcpy(&operand, operands + at, size);
        do old = load_sized(bytes, size);
        while (!replace_sized(bytes, size, old, combine(update, old, operand, 0), false));
        if (sums_floats(update)) atomic_sums_watch_one(transfer, update.type, at / size, old, operand);
    }
}

// A thread that ignores the old value learns nothing from it, unless it says that it acquires.
static ALWAYS_INLINE bool observes(const Code *code, const Op *op) {
    return (op->info->outputs && ir_value(&code->ir, op->info->ir->operands[0])->use_count) ||
           traits_of(op).order == ORDER_ACQUIRE || traits_of(op).order == ORDER_ACQ_REL;
}

bool atomic_commutes(const Code *code, const Op *op) {
    Reduction reduction = reduction_of(op->info->written);
    return !observes(code, op) && traits_of(op).order == ORDER_RELAXED && atomic_can_reduce(reduction) &&
           ptx_type_class(reduction.type) < PTX_CLASS_FLOAT && reduction.operation != PTX_MOD_INC &&
           reduction.operation != PTX_MOD_DEC;
}

static const Op *run_atomic(const Op *op, Warp *warp, uint8_t *registers, LaneMask mask) {
    Update update = {(PtxModifier)traits_of(op).used_bytes, op->info->written->types[0]};
    size_t outputs = op->info->outputs,
           count = (input_end(op) - outputs - 1) / (update.operation == PTX_MOD_CAS ? 2 : 1);
    uint64_t addresses[WARP_SIZE], olds[MAX_ELEMENTS][WARP_SIZE];
    size_t size = count * ptx_type_bits(op->info->types[outputs + 1]) / 8;
    bool is_observed = observes(warp->frame->code, op);
    AtomicSums *combined = &warp->block->cluster->combined;
    bool *watches = &warp_launch(warp)->kernel->watches_memory,
         has_watched = __atomic_load_n(watches, __ATOMIC_RELAXED);
    bool may_wait = combined->is_adding = adds_words(update) && !is_observed && !has_watched &&
                                          (!engine_options()->debugging || warp_launch(warp)->is_speculative);
    Transfer transfer;
    bool is_located = warp_launch(warp)->handlers->locate(&transfer, op, warp, size);
    combined->is_adding = false;
    if (UNLIKELY(count > 1) && is_located) is_located = transfer.access.allocation; // the general way reports the rest
    if (!is_located) transfer = transfer_for(op, warp, outputs, addresses, size, ACCESS_ATOMIC);
    const Access *access = &transfer.access;
    transfer.access.used_bytes = 0;
    transfer.access.compares = update.operation == PTX_MOD_CAS;
    for (; is_located || transfer_next(&transfer); is_located = false) {
        const Definedness *shadow = transfer.is_defined ? NULL : region_open_shadow(&transfer.region);
        RaceBlock *races = region_is_contended(&transfer.region) ? warp->block->races : NULL;
        if (races) race_access(races, access);
        if (UNLIKELY(!access->allocation && !transfer.region.owner))
            warp_report(warp, op, access->mask, KIND_INVALID_POINTER,
                        "atomics work only on global and shared memory; no other thread can reach a local variable, so "
                        "update it plainly, or make it __shared__ if threads are meant to share it",
                        "atomic update of a local variable");
        FOR_EACH_BIT (lane, warp->tainted_rows || shadow ? access->mask : 0)
            if (warp->tainted_rows || !definedness_test(shadow, access_offset(access, lane), access->size))
                track_lane(&transfer, update, lane);
        place_update(&update, &transfer);
        if (is_observed && update.is_global) {
            if (!has_watched) __atomic_store_n(watches, true, __ATOMIC_RELAXED);
            combining_flush(combined);
        }
        bool changed = update.type == PTX_B128 && update_wide(&transfer, update, olds);
        for (size_t i = 0; i < count && update.type != PTX_B128; i++)
            changed |= update_element(&transfer, update, i, may_wait, olds[i]);
        for (size_t i = 0; i < count && changed && sums_floats(update); i++)
            atomic_sums_watch(&transfer, update.type, i, olds[i]);
        if (changed) warp->block->cluster->watching = false;
        if (changed) warp_signal(warp, access);
        if (changed && UNLIKELY(warp_launch(warp)->seed)) schedule_after_signal(warp);
        if (!is_observed) continue;
        if (changed) warp_look(warp, access->allocation, COST_OF_EXCHANGE);
        if (changed && races) race_observe(races, access);
        if (!changed) access_observe(warp, op, access, region_is_contended(&transfer.region));
    }
    for (size_t i = 0; i < outputs && (is_observed || outputs > 1 || warp->frame->code->is_debugged); i++) {
        void *row = op_row(op, registers, i);
        RowClass class = row_class_of(op->info->types[i]);
        FOR_EACH_BIT (lane, transfer.bad) olds[i][lane] = 0;
        FOR_EACH_BIT (lane, class == ROW_64 ? mask : 0) row_write(row, ROW_64, lane, olds[i][lane]);
        FOR_EACH_BIT (lane, class == ROW_64 ? 0 : mask) row_write(row, ROW_32, lane, olds[i][lane]);
        FOR_EACH_BIT (lane, transfer.bad) taint_set(warp, op, i, lane, (Undefined){UINT64_MAX, TAINT_EXCUSED});
    }
    return op + 1;
}

void lower_atomic(Builder *builder, const PtxInstruction *instruction) {
    Update update = update_of(instruction);
    unsigned has_result = instruction->operation == PTX_OP_ATOM, inputs = update.operation == PTX_MOD_CAS ? 2 : 1,
             bits = ptx_type_bits(update.type);
    bool is_float = ptx_type_class(update.type) >= PTX_CLASS_FLOAT;
    if (!update.operation || bits < 16 || (bits == 128 && !has_result) ||
        (is_float && (update.type == PTX_F32 || update.type == PTX_F64) && update.operation != PTX_MOD_ADD))
        ir_refuse(&builder->ir, "");
    if (!lower_expect(builder, instruction, has_result + 1 + inputs, has_result + 2 + inputs)) return;
    Term terms[3 * MAX_ELEMENTS + 1];
    const PtxOperand *operand = instruction->operands;
    size_t outputs = has_result ? lower_elements(builder, operand++, update.type, true, terms) : 0, count = outputs;
    Address address = lower_address(builder, operand++, ptx_space(instruction));
    terms[count++] = address.base;
    for (unsigned i = 0; i < inputs; i++) {
        size_t elements = lower_elements(builder, operand++, update.type, false, terms + count);
        bool fits = !(elements & (elements - 1)) && (bits == 128 ? elements == 2 : elements * bits <= 128);
        if (!fits || (has_result && elements != outputs) || (inputs == 2 && bits < 128 && elements > 1))
            ir_refuse(&builder->ir, "with these operands");
        count += elements;
    }
    PackedTraits packed = {lower_traits(instruction, ORDER_RELAXED, SCOPE_DEVICE, address.base.type)};
    packed.traits.used_bytes = update.operation;
    lower_op(builder, IR_ATOMIC, run_atomic, address.offset, terms, outputs, count)->traits = packed.bits;
}
