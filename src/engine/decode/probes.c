// Inserts the probes of --efficiency, and describes their counters to the launcher.
#include "engine/decode/joins.h"
#include "engine/decode/measures.h"
#include "engine/measure/measures.h"
#include "finding/settings.h"
#include "ir/cfg.h"

#include <string.h>

enum { MAX_PROBES_OF_OP = 2, MATRIX_ROWS = 8, MATRIX_ROW_BYTES = 16 };

typedef struct Prober {
    Builder *builder;
    CodeMeasures *measures;
    const JoinedAccess *joined;
    ARRAY(IrInstruction) instructions; // with the probes
    Text records;
    uint32_t counters;
    bool failed;
} Prober;

static const Op *run_lane_probe(const Op *op, UNUSED Warp *warp, uint8_t *registers, LaneMask mask) {
    probe_pass(op, registers, mask);
    return op + 1;
}

static void put_record(Prober *self, MeasureKind kind, uint32_t counter, uint64_t detail,
                       const PtxInstruction *written) {
    const SourcePoint *frames;
    size_t count = site_frames(site_of(self->builder->function, written), &frames);
    measures_put(&self->records, kind, counter, detail, frames, count);
}

// The caller then adds its accesses, with add_access.
static CostProbe *add_probe(Prober *self, const IrInstruction *before, CostProbe wanted, size_t most_accesses) {
    Builder *builder = self->builder;
    CodeMeasures *measures = self->measures;
    CostProbe *probe = &measures->probes[measures->probe_count++];
    *probe = wanted;
    probe->place = round_up(measures->counts_bytes, _Alignof(ProbeCounts));
    probe->counter = self->counters;
    probe->accesses = ARENA_NEW(builder->arena, ProbedAccess, most_accesses + 1);
    measures->counts_bytes = probe->place + (most_accesses ? sizeof(ProbeCounts) : sizeof(LaneCounts));
    self->counters += sizeof(LaneCounts) / sizeof(uint64_t);
    OpInfo info = {most_accesses ? builder->isa->handlers->access_probe : run_lane_probe, (uintptr_t)probe,
                   .traits = (int32_t)probe->place, .flow = FLOW_OWN};
    IrInstruction made = {IR_NOP, .operands = before->operands, .ptx = before->written, .written = before->written,
                          .selection = arena_copy(builder->arena, &info, sizeof info)};
    self->failed |= !probe->accesses || !made.selection || !ARRAY_PUSH(&self->instructions, made) ||
                    measures->counts_bytes > INT32_MAX / 2;
    return probe;
}

static void add_access(Prober *self, CostProbe *probe, const IrInstruction *access, int64_t offset,
                       RequestShape shape) {
    if (self->failed) return;
    probe->accesses[probe->access_count++] = (ProbedAccess){offset, shape};
    put_record(self, MEASURE_ACCESS, self->counters, shape.bits, access->written);
    self->counters += sizeof(AccessCounts) / sizeof(uint64_t);
    self->measures->counts_bytes += sizeof(AccessCounts);
}

static RequestShape shape_of(unsigned bytes, AccessStyle style) {
    RequestShape shape = {0};
    shape.bytes = bytes;
    shape.style = style;
    return shape;
}

static AccessStyle style_of(const IrFunction *function, const IrInstruction *access) {
    if (access->opcode != IR_ATOMIC) return access->opcode == IR_LOAD ? STYLE_LOAD : STYLE_STORE;
    const IrValueInfo *amount = ir_value(function, ir_input(access, 1));
    bool adds_one = ptx_has(access->written, PTX_MOD_ADD) && amount->kind == IR_IMMEDIATE && amount->bits == 1 &&
                    ptx_type_bits(amount->type) == 32;
    return adds_one ? STYLE_INCREMENT : STYLE_ATOMIC;
}

// A load, a store or an atomic, and the rest of its batch.
static void probe_accesses(Prober *self, const IrInstruction *first, size_t count) {
    const IrFunction *function = &self->builder->code->ir;
    PtxSpace space = ptx_space(first->written);
    if (space == PTX_SPACE_CONST || space == PTX_SPACE_PARAM) return;
    CostProbe *probe = NULL;
    for (const IrInstruction *access = first; access < first + count; access++) {
        JoinedAccess joined = self->joined[ir_index(function, access)];
        if (!joined.bytes) continue;
        Traits traits = (PackedTraits){info_of(first)->traits}.traits;
        probe = probe
                    ?: add_probe(self, first,
                                 (CostProbe){.distance = 1,
                                             .operand = first->outputs,
                                             .mode = traits.mode,
                                             .shift = traits.shift,
                                             .offset = first->immediate,
                                             .lanes = ALL_LANES},
                                 count);
        add_access(self, probe, access, (int64_t)(access->immediate - first->immediate - joined.before),
                   shape_of(joined.bytes, style_of(function, access)));
    }
}

static void probe_operand(Prober *self, const IrInstruction *instruction, CostProbe wanted, RequestShape shape) {
    add_access(self, add_probe(self, instruction, wanted, 1), instruction, 0, shape);
}

// Other ops stem from these instructions too, but none of them has the same operands.
static void probe_other_moves(Prober *self, const IrInstruction *instruction) {
    const PtxInstruction *written = instruction->written;
    const PtxType *types = instruction->opcode == IR_EFFECT ? info_of(instruction)->types : NULL;
    bool loads_matrix = written->operation == PTX_OP_LDMATRIX;
    if (!types || instruction->count < 2 || types[loads_matrix ? instruction->outputs : 0] != PTX_U64) return;
    if ((loads_matrix && instruction->outputs) || written->operation == PTX_OP_STMATRIX) {
        LaneMask rows = ALL_LANES >> (WARP_SIZE - min_u64((uint64_t)MATRIX_ROWS * (instruction->count - 1), WARP_SIZE));
        probe_operand(self, instruction, (CostProbe){.distance = 1, .operand = instruction->outputs, .lanes = rows},
                      shape_of(MATRIX_ROW_BYTES, loads_matrix ? STYLE_ROWS : STYLE_STORE));
    } else if (written->operation == PTX_OP_CP && instruction->count == 3 && !ptx_has(written, PTX_MOD_BULK)) {
        unsigned bytes = written->operands[2].value;
        probe_operand(self, instruction, (CostProbe){.distance = 2, .lanes = ALL_LANES}, shape_of(bytes, STYLE_STORE));
        probe_operand(self, instruction,
                      (CostProbe){.distance = 1, .operand = 1, .length_operand = 2, .lanes = ALL_LANES},
                      shape_of(bytes, STYLE_LOAD));
    }
}

static bool does_work(const IrInstruction *instruction) {
    return !ir_has(instruction, IR_HAS_TARGET | IR_IS_CONDITIONAL | IR_ENDS_FLOW);
}

// One probe's lanes stand for all of the block's instructions.
static void put_lanes(Prober *self, const CostProbe *probe, const IrInstruction *each, const IrInstruction *end) {
    const PtxInstruction *latest = NULL;
    uint64_t count = 0;
    for (; each < end; each++) {
        if (!does_work(each) || each->written == latest) continue;
        if (latest && each->written->source != latest->source) {
            put_record(self, MEASURE_LANES, probe->counter, count, latest);
            count = 0;
        }
        latest = each->written;
        count++;
    }
    if (latest) put_record(self, MEASURE_LANES, probe->counter, count, latest);
}

static void probe_block(Prober *self, const IrInstruction *first, const IrInstruction *end) {
    size_t start = self->instructions.count, probes_before = self->measures->probe_count;
    for (const IrInstruction *each = first; each < end && !self->failed;) {
        size_t count = ir_has(each, IR_ACCESSES) ? max_u64(info_of(each)->batch, 1) : 1;
        if (ir_has(each, IR_ACCESSES))
            probe_accesses(self, each, count);
        else
            probe_other_moves(self, each);
        while (count--) self->failed |= !ARRAY_PUSH(&self->instructions, *each++);
    }
    if (first == end || !does_work(first) || self->failed) return;
    if (self->measures->probe_count == probes_before) {
        add_probe(self, first, (CostProbe){0}, 0);
        if (self->failed) return;
        IrInstruction *block = self->instructions.items + start, probe = block[end - first];
        memmove(block + 1, block, (end - first) * sizeof *block);
        *block = probe;
    }
    put_lanes(self, &self->measures->probes[probes_before], first, end);
}

static bool probe_function(Prober *self, uint32_t *moved_to) {
    IrFunction *function = &self->builder->code->ir;
    const IrInstruction *all = function->instructions.items;
    ARRAY_EACH (block, &function->blocks) {
        moved_to[block - function->blocks.items] = self->instructions.count;
        // A function's first op only receives its arguments.
        bool keeps_first = !block->first && !self->builder->function->is_kernel;
        if (keeps_first) self->failed |= !ARRAY_PUSH(&self->instructions, *all);
        probe_block(self, all + block->first + keeps_first, all + block->end);
    }
    if (self->failed) return false;
    ARRAY_EACH (each, &self->instructions)
        if (ir_has(each, IR_HAS_TARGET)) each->target = moved_to[all[each->target].block];
    free(function->instructions.items);
    function->instructions.items = self->instructions.items;
    function->instructions.count = self->instructions.count;
    function->instructions.capacity = self->instructions.capacity;
    self->instructions.items = NULL;
    if (!ir_find_blocks(function)) return false;
    ir_find_dominators(function);
    return true;
}

bool insert_probes(Builder *builder) {
    if (!settings()->efficiency) return true;
    const IrFunction *function = &builder->code->ir;
    Prober self = {builder, arena_copy(builder->arena, builder->code->measures, sizeof(CodeMeasures)),
                   find_joined_accesses(builder)};
    if (!(builder->code->measures = self.measures)) return false;
    size_t most = function->blocks.count;
    ARRAY_EACH (each, &function->instructions) most += ir_has(each, IR_IS_REMOVABLE) ? 0 : MAX_PROBES_OF_OP;
    self.measures->probes = ARENA_NEW(builder->arena, CostProbe, most);
    uint32_t *moved_to = ARENA_NEW(&builder->scratch, uint32_t, function->blocks.count);
    bool is_probed = self.joined && self.measures->probes && moved_to && probe_function(&self, moved_to);
    if (is_probed)
        self.measures->probe_counters = measures_send(builder->kernel->function->name, self.counters, &self.records);
    text_free(&self.records);
    ARRAY_FREE(&self.instructions);
    return is_probed;
}
