// Decoded instructions, and what a handler needs to run one for a warp.
//
// A register is a row of 32 lanes. Types of up to 32 bits are uint32_t lanes, whose bits above the type's are
// unspecified: a reader ignores them. 64-bit types are uint64_t lanes. A predicate is one LaneMask at the start of its
// row. Immediates are rows too. An output may be the same row as an input, and lanes outside the mask hold other
// threads' values: compute all lanes into a temporary, without faulting on any value, then store under the mask.
#pragma once

#include "ir/ir.h"
#include "model/site.h"

typedef struct Op Op;
typedef struct Warp Warp;

// Gives the next op, which for all but control flow is op + 1.
typedef const Op *Handler(const Op *op, Warp *warp, uint8_t *registers, LaneMask mask);

enum { ROW_BYTES = WARP_SIZE * sizeof(uint32_t), OP_OPERANDS = 8, FORM_OPERANDS = 48 };

// How never-written bits pass from inputs to outputs.
typedef enum __attribute__((packed)) Flow {
    FLOW_COMPUTE, // any undefined input bit taints every output bit of that lane
    FLOW_CARRY,   // taints only from the lowest undefined bit upwards: integer add, sub, neg, and low products
    FLOW_HALVES,  // as FLOW_COMPUTE, for each 16-bit half by itself
    FLOW_MOVE,    // output bits are copies of input bits or zero: the handler itself, run on the undefined-bit masks
                  // in place of the inputs that are not `steering`, gives the outputs' masks
    FLOW_LOGIC,   // each output bit is a function of the same bit of up to three inputs
    FLOW_COMPARE, // integer comparison of the first two inputs: defined if the defined bits decide it
    FLOW_OWN,     // the handler sees to it, through engine/checks/taint.h
} Flow;

// What bad value an op may make. decode/watch.c chooses, and instructions/watch.c has the tests.
typedef enum __attribute__((packed)) Watch {
    WATCH_NOTHING,
    WATCH_FLOAT,   // a NaN or an infinity
    WATCH_FP8,     // likewise, as the constant that a comparison with an fp8's limit chooses
    WATCH_PRODUCT, // likewise, in a product of matrices
    WATCH_DIVISOR, // an integer division by zero
    WATCH_SCALING, // a 32-bit product that wraps, and is then divided to give an index
    WATCH_INDEX,   // 32-bit arithmetic that wraps; tested only in launches that `watches_indices`
} Watch;

// How one instruction runs. Its operands are flattened in the order written, outputs first: vectors and pairs become
// their elements, an address becomes one 64-bit generic address, and a texture's [a, {b}] its handle and coordinates.
// The decoder applies `!`, converts immediates to `types`, and widens or narrows registers of another width (extending
// an output by its type's sign), so a handler sees exactly the rows that it declares here.
typedef struct Form {
    Handler *run;
    uint64_t detail; // for the handler: modifiers that are not worth a handler of their own
    uint8_t outputs, count;
    PtxType types[FORM_OPERANDS];
    Flow flow;
    uint8_t steering; // for FLOW_MOVE, bit n marks operand n as choosing what moves: a shift's amount, selp's predicate
    // The carry flag is a hidden PTX_U32 operand of 0 or 1, which `outputs`, `count` and `types` include: the last
    // output, the last input.
    bool writes_carry, reads_carry;
    bool whole_warp; // .sync.aligned: the engine gathers all lanes that have not exited before it runs the handler
} Form;

// Fills in the zeroed form of an instruction, or gives false for one that we do not run.
typedef bool FormSelector(const PtxInstruction *instruction, Form *form);

// What only slow paths need to know of an op. It starts as its IR instruction's `selection`.
typedef struct OpInfo {
    Handler *run; // the plain one, which runs this op alone; the op itself may hold a fused or compiled one
    uint64_t detail;
    const PtxType *types;
    int32_t traits; // for any op but a branch, what it holds in `target`
    uint8_t steering;
    Flow flow;
    uint8_t batch;                      // how many loads from here on can run as one op, or 0
    const struct AccessRepeat *repeats; // those after this one
    Watch watch;
    bool is_signed_index; // for WATCH_SCALING and WATCH_INDEX: how its result is extended in the end
    Handler *unwatched;   // `run`, less the test that `watch` asks for
    IrInstruction *ir;
    // The rest is filled in when the op is assembled.
    uint64_t rows;                     // row_filter of its operands
    const PtxInstruction *instruction; // the one that it runs; the decoder may have made it up
    const PtxInstruction *written;     // the one in the module that it stems from
    const int32_t *operands;           // all of them
    uint32_t outputs, count;
} OpInfo;

struct Op {
    Handler *run;
    // A row's place: an offset into the registers, or if negative, an offset from the op to a constant.
    int32_t operands[OP_OPERANDS];
    uint64_t detail;
    const OpInfo *info;
    Site site;
    int32_t target; // for a branch, how many ops further on; for a memory access, its traits
};

static ALWAYS_INLINE void *row_at(const Op *op, uint8_t *registers, int32_t place) {
    return __builtin_assume_aligned((place < 0 ? (uint8_t *)op : registers) + place, 64);
}

// The row of one of the first OP_OPERANDS operands; op_row reaches any.
static ALWAYS_INLINE const void *op_input(const Op *op, uint8_t *registers, unsigned index) {
    return row_at(op, registers, op->operands[index]);
}

static ALWAYS_INLINE void *op_output(const Op *op, uint8_t *registers, unsigned index) {
    return __builtin_assume_aligned(registers + op->operands[index], 64);
}

static inline void *op_row(const Op *op, uint8_t *registers, unsigned index) {
    return row_at(op, registers, op->info->operands[index]);
}
