#include "engine/instructions/matrix/matrix.h"

#include "engine/instructions/matrix/fragment.h"

#include <stdio.h>

// clang-format off
#define LAYOUT ".row|col"
#define SPACE ".global|shared|shared::cta?"
#define SPARSE ".sp|sp::ordered_metadata"
#define FP8 ".e4m3|e5m2"

// In the patterns of alu/form.h, a shape is no word; a row lists the shapes that it allows.
#define LOAD(shapes, types) {"wmma.load.a|b.sync.aligned?" LAYOUT SPACE "." types, shapes, matrix_run_load}
#define LOAD_AND_STORE(shapes, types) \
    {"wmma.load.c.sync.aligned?" LAYOUT SPACE "." types, shapes, matrix_run_load}, \
    {"wmma.store.d.sync.aligned?" LAYOUT SPACE "." types, shapes, matrix_run_store}
#define WMMA(shapes, words) {"wmma.mma.sync.aligned?" LAYOUT LAYOUT words, shapes}
#define MMA(shapes, words) {"mma.sync.aligned.row.col" words, shapes}
#define USUAL "m16n16k16 m8n32k16 m32n8k16"

const MatrixForm matrix_forms[] = {
    LOAD(USUAL, "f16|bf16|s8|u8"),
    LOAD("m16n16k8", "tf32"),
    LOAD("m8n8k4", "f64"),
    LOAD("m8n8k32", "s4|u4"),
    LOAD("m8n8k128", "b1"),
    LOAD_AND_STORE(USUAL, "f16|f32|s32"),
    LOAD_AND_STORE("m16n16k8", "f32"),
    LOAD_AND_STORE("m8n8k4", "f64"),
    LOAD_AND_STORE("m8n8k32 m8n8k128", "s32"),
    WMMA(USUAL, ".f16|f32.f16|f32"),
    WMMA(USUAL, ".f32.bf16.bf16.f32"),
    WMMA(USUAL, ".s32.s8|u8.s8|u8.s32.satfinite?"),
    WMMA("m16n16k8", ".f32.tf32.tf32.f32"),
    WMMA("m8n8k4", ".f64.f64.f64.f64.rn|rz|rm|rp?"),
    WMMA("m8n8k32", ".s32.s4|u4.s4|u4.s32.satfinite?"),
    WMMA("m8n8k128", ".s32.b1.b1.s32.and|xor.popc"),
    {"mma.sync.aligned" LAYOUT LAYOUT ".f16|f32.f16.f16.f16|f32", "m8n8k4"},
    MMA("m16n8k8 m16n8k16", ".f16|f32.f16.f16.f16|f32"),
    MMA("m16n8k8 m16n8k16", ".f32.bf16.bf16.f32"),
    MMA("m16n8k4 m16n8k8", ".f32.tf32.tf32.f32"),
    MMA("m16n8k16 m16n8k32", ".f16|f32" FP8 FP8 ".f16|f32"),
    MMA("m8n8k4 m16n8k4 m16n8k8 m16n8k16", ".f64.f64.f64.f64.rn|rz|rm|rp?"),
    MMA("m8n8k16 m16n8k16 m16n8k32", ".satfinite?.s32.s8|u8.s8|u8.s32"),
    MMA("m8n8k32 m16n8k32 m16n8k64", ".satfinite?.s32.s4|u4.s4|u4.s32"),
    MMA("m8n8k128 m16n8k128 m16n8k256", ".s32.b1.b1.s32.and|xor.popc"),
    MMA("m16n8k16 m16n8k32", SPARSE ".f16|f32.f16.f16.f16|f32"),
    MMA("m16n8k16 m16n8k32", SPARSE ".f32.bf16.bf16.f32"),
    MMA("m16n8k8 m16n8k16", SPARSE ".f32.tf32.tf32.f32"),
    MMA("m16n8k64", SPARSE ".f32" FP8 FP8 ".f32"),
    MMA("m16n8k32 m16n8k64", SPARSE ".satfinite?.s32.s8|u8.s8|u8.s32"),
    MMA("m16n8k64 m16n8k128", SPARSE ".satfinite?.s32.s4|u4.s4|u4.s32"),
    {"ldmatrix.sync.aligned.x1|x2|x4.trans?.shared|shared::cta?.b16", "m8n8", matrix_run_ldmatrix},
    {"stmatrix.sync.aligned.x1|x2|x4.trans?.shared|shared::cta?.b16", "m8n8", matrix_run_stmatrix},
    {"ldmatrix.sync.aligned.x1|x2.trans.shared|shared::cta?.b8", "m16n16", matrix_run_ldmatrix},
    {"ldmatrix.sync.aligned.x1|x2.trans.shared|shared::cta?.b8x16.b6x16_p32|b4x16_p64", "m16n16", matrix_run_ldmatrix},
    {"ldmatrix.sync.aligned.x1|x2|x4.shared|shared::cta?.b8x16.b6x16_p32|b4x16_p64", "m8n16", matrix_run_ldmatrix},
    {"stmatrix.sync.aligned.x1|x2|x4.trans.shared|shared::cta?.b8", "m16n8", matrix_run_stmatrix},
    {"movmatrix.sync.aligned.trans.b16", "m8n8", matrix_run_movmatrix},
    {0},
};
// clang-format on

static bool row_fits(const MatrixForm *row, const PtxInstruction *instruction) {
    PtxInstruction shapeless = *instruction;
    shapeless.modifier_count = 0;
    for (unsigned i = 0; i < instruction->modifier_count; i++)
        if (instruction->modifiers[i] != PTX_MOD_SHAPE)
            shapeless.modifiers[shapeless.modifier_count++] = instruction->modifiers[i];
    if (!spelling_fits(row->spelling, &shapeless)) return false;
    char shape[32];
    snprintf(shape, sizeof shape, instruction->shape.k ? "m%un%uk%u" : "m%un%u", instruction->shape.m,
             instruction->shape.n, instruction->shape.k);
    const char *found = strstr(row->shapes, shape);
    return found && (found[strlen(shape)] == ' ' || !found[strlen(shape)]);
}

static MatrixMode mode_from(const PtxInstruction *instruction) {
    MatrixMode mode = {.m = instruction->shape.m, .n = instruction->shape.n};
    mode.is_wmma = instruction->operation == PTX_OP_WMMA;
    const PtxType *types = instruction->types;
    // Types are written as D, A, B, C; wmma leaves out an A and a B of halves.
    for (Matrix which = 0; which < MATRIX_COUNT; which++) {
        PtxType type = instruction->type_count == 4 ? types[(which + 1) % MATRIX_COUNT] : types[0];
        if (instruction->type_count == 2 && which != MATRIX_D) type = which == MATRIX_C ? types[1] : PTX_F16;
        mode.types[which] = type == PTX_B1 ? PTX_B32 : type;
    }
    mode.k = instruction->shape.k / (mode.types[MATRIX_A] == PTX_B32 ? 32 : 1);
    for (unsigned i = 0, layouts = 0; i < instruction->modifier_count; i++) {
        switch (instruction->modifiers[i]) {
        case PTX_MOD_ROW: layouts++; break;
        case PTX_MOD_COL:
            if (layouts++)
                mode.b_by_column = true;
            else
                mode.by_column = true;
            break;
        case PTX_MOD_TRANS: mode.by_column = true; break;
        case PTX_MOD_SP:
        case PTX_MOD_SP_ORDERED: mode.is_sparse = true; break;
        case PTX_MOD_SATFINITE: mode.saturates = true; break;
        case PTX_MOD_XOR: mode.xors = true; break;
        case PTX_MOD_B: mode.choice = MATRIX_B; break;
        case PTX_MOD_C: mode.choice = MATRIX_C; break;
        case PTX_MOD_D: mode.choice = MATRIX_D; break;
        case PTX_MOD_RM: mode.choice = ROUND_DOWN; break;
        case PTX_MOD_RP: mode.choice = ROUND_UP; break;
        case PTX_MOD_RZ: mode.choice = ROUND_TO_ZERO; break;
        default: break;
        }
    }
    return mode;
}

// Declares the instruction's operands one after another, and notes any that is not as expected.
typedef struct Declaring {
    const PtxInstruction *instruction;
    Form *form;
    unsigned next;
    bool wrong;
} Declaring;

static void declare(Declaring *state, PtxType type, unsigned count) {
    const PtxOperand *operand = &state->instruction->operands[state->next];
    if (state->next++ >= state->instruction->operand_count ||
        count != (operand->kind == PTX_OPERAND_VECTOR ? operand->count : 1) ||
        (type == PTX_U64) != (operand->kind == PTX_OPERAND_ADDRESS))
        state->wrong = true;
    for (unsigned i = 0; i < count; i++) state->form->types[state->form->count++] = type;
}

static void declare_fragment(Declaring *state, MatrixMode mode, Matrix which) {
    PtxType type = mode.types[which];
    declare(state, type == PTX_F32 || type == PTX_F64 ? type : PTX_B32, fragment_of(mode, which).operands);
}

static void declare_operands(Declaring *state, MatrixMode mode) {
    const PtxInstruction *instruction = state->instruction;
    Form *form = state->form;
    unsigned tiles = ptx_has(instruction, PTX_MOD_X4) ? 4 : ptx_has(instruction, PTX_MOD_X2) ? 2 : 1;
    if (mode.m == 16 && mode.n == 16) tiles *= 2;
    bool stores = form->run == matrix_run_store || form->run == matrix_run_stmatrix;
    if (stores) declare(state, PTX_U64, 1);
    if (!mode.k)
        declare(state, PTX_B32, tiles);
    else
        declare_fragment(state, mode, form->run == matrix_run_load ? mode.choice : MATRIX_D);
    if (!stores) form->outputs = form->count;

    if (!form->run) {
        for (Matrix which = MATRIX_A; which <= MATRIX_C; which++) declare_fragment(state, mode, which);
        for (unsigned i = 0; i < 2 && mode.is_sparse; i++) declare(state, PTX_B32, 1);
    } else if (form->run == matrix_run_movmatrix) {
        declare(state, PTX_B32, 1);
    } else {
        if (!stores) declare(state, PTX_U64, 1);
        if (mode.is_wmma && instruction->operand_count == 3) declare(state, PTX_S32, 1); // the stride
    }
}

bool matrix_select_with(Handler *run_product, const PtxInstruction *instruction, Form *form) {
    const MatrixForm *row = matrix_forms;
    while (row->spelling && !row_fits(row, instruction)) row++;
    if (!row->spelling) return false;
    MatrixMode mode = mode_from(instruction);
    memcpy(&form->detail, &mode, sizeof mode);
    form->run = row->run;
    form->flow = FLOW_OWN;
    form->whole_warp = true;
    Declaring state = {instruction, form};
    declare_operands(&state, mode);
    if (!form->run) form->run = run_product;
    return !state.wrong && state.next == instruction->operand_count;
}
