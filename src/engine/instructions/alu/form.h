// The tables of register-to-register instructions, and how an instruction finds its row.
//
// A row's `spelling` is a pattern: words are joined by dots, `|` separates a word's alternatives, and `?` ends a word
// that may be left out. Types must come in the pattern's order, modifiers may come in any, and every word of the
// instruction must be accounted for, so a modifier that no row names is refused. The first row that fits the words and
// the number of operands wins. The tables in simd/ come first; those that are built once take what is left.
#pragma once

#include "engine/op.h"

#include <string.h>

typedef enum __attribute__((packed)) Rounding {
    ROUND_NEAREST, // as x86 numbers them
    ROUND_DOWN,
    ROUND_UP,
    ROUND_TO_ZERO,

} Rounding;

// A comparison is the set of outcomes for which it holds.
enum { OUTCOME_LESS = 1, OUTCOME_EQUAL = 2, OUTCOME_GREATER = 4, OUTCOME_UNORDERED = 8 };

typedef enum ModeFlag {
    MODE_FTZ = 1 << 0,
    MODE_SAT = 1 << 1,
    MODE_SATFINITE = 1 << 2,
    MODE_RELU = 1 << 3,
    MODE_PROPAGATE_NAN = 1 << 4,
    MODE_XORSIGN = 1 << 5,
    MODE_ABS = 1 << 6,
    MODE_INTEGRAL = 1 << 7,
    MODE_HI = 1 << 8,
    MODE_CC = 1 << 9,
    MODE_CLAMP = 1 << 10,
    MODE_SHIFTAMT = 1 << 11,
    MODE_PLUS_ONE = 1 << 12,
} ModeFlag;

// An instruction's words, as its op's `detail`.
typedef struct Mode {
    PtxOperation operation;
    PtxType type, source; // the first type, and the second or else the first again
    Rounding rounding : 4;
    uint8_t outcomes : 4;
    PtxModifier variant; // the modifier that none of the other fields holds
    uint16_t flags;
} Mode;
_Static_assert(sizeof(Mode) == sizeof(uint64_t), "a mode is an op's detail");

static ALWAYS_INLINE Mode mode_of(const Op *op) {
    Mode mode;
    memcpy(&mode, &op->detail, sizeof mode);
    return mode;
}

// An operand is a PtxType or one of these. A bit type stands for the instruction's first type if that is as wide.
enum { OPERAND_FIRST_TYPE = PTX_TYPE_COUNT, OPERAND_LAST_TYPE, OPERAND_SECOND_TYPE, OPERAND_CARRY };

typedef struct AluForm {
    const char *spelling;
    Handler *run;
    Flow flow;
    uint8_t steering;
    uint8_t outputs;
    uint8_t operands[OP_OPERANDS]; // outputs first; PTX_NONE after the last
} AluForm;

// The flow and steering of a row. Inputs are a, b, c and d; these steer a form with one output.
#define ALU_COMPUTE FLOW_COMPUTE, 0
#define ALU_CARRY FLOW_CARRY, 0
#define ALU_HALVES FLOW_HALVES, 0
#define ALU_LOGIC FLOW_LOGIC, 0
#define ALU_COMPARE FLOW_COMPARE, 0
#define ALU_OWN FLOW_OWN, 0
#define ALU_MOVE FLOW_MOVE, 0
#define ALU_MOVE_BY_B FLOW_MOVE, 1 << 2
#define ALU_MOVE_BY_C FLOW_MOVE, 1 << 3
#define ALU_MOVE_BY_BC FLOW_MOVE, 3 << 2
#define ALU_MOVE_BY_CD FLOW_MOVE, 3 << 3

// Each table ends with an empty row.
extern const AluForm alu_general_forms[], alu_convert_forms[], alu_video_forms[];

// Whether the instruction's words are among those of a pattern.
bool spelling_fits(const char *pattern, const PtxInstruction *instruction);

// Fills in the form from the first row that fits, in a list of tables that ends with NULL.
bool alu_select_from(const AluForm *const *tables, const PtxInstruction *instruction, Form *form);

// Runs a handler with the processor rounding as the op's mode says.
const Op *alu_run_directed(Handler *handler, const Op *op, Warp *warp, uint8_t *registers, LaneMask mask);

// One lane of a rare form. Inputs are extended by their type's sign. With several outputs, the result holds them side
// by side, the first lowest.
typedef uint64_t LaneFunction(const Op *op, const uint64_t *inputs);

const Op *alu_run_by_lane(LaneFunction *function, const Op *op, uint8_t *registers, LaneMask mask);

// Defines the handler run_FUNCTION.
#define BY_LANE(function) \
    static const Op *run_##function(const Op *op, UNUSED Warp *warp, uint8_t *registers, LaneMask mask) { \
        return alu_run_by_lane(function, op, registers, mask); \
    }

// For a result whose parts depend on different inputs: `undefined_of` takes the inputs' undefined bits and gives the
// result's.
void alu_taint_parts(LaneFunction *undefined_of, const Op *op, Warp *warp, LaneMask mask);

// Defines run_NAME_in_parts, which is run_NAME for a row whose flow is ALU_OWN.
#define IN_PARTS(name, undefined_of) \
    static const Op *run_##name##_in_parts(const Op *op, Warp *warp, uint8_t *registers, LaneMask mask) { \
        alu_taint_parts(undefined_of, op, warp, mask); \
        return run_##name(op, warp, registers, mask); \
    }

// For conversions that give a packed pair.
LaneFunction alu_undefined_of_pair;

static ALWAYS_INLINE uint64_t low_bits(uint64_t count) { return count >= 64 ? UINT64_MAX : ~(UINT64_MAX << count); }

// The low `bits` bits of a value, as a number.
static ALWAYS_INLINE int64_t extend_bits(uint64_t value, unsigned bits, bool is_signed) {
    return is_signed ? (int64_t)(value << (64 - bits)) >> (64 - bits) : (int64_t)(value & low_bits(bits));
}

static ALWAYS_INLINE int64_t clamp_s64(int64_t value, int64_t least, int64_t most) {
    return value < least ? least : value > most ? most : value;
}

// The nearest value that fits in fewer than 64 bits.
static ALWAYS_INLINE int64_t saturate_bits(int64_t value, unsigned bits, bool is_signed) {
    int64_t most = (int64_t)low_bits(bits - is_signed);
    return clamp_s64(value, is_signed ? -most - 1 : 0, most);
}

static inline bool type_is_signed(PtxType type) { return ptx_type_class(type) == PTX_CLASS_SIGNED; }
