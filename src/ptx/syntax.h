// PTX as typed data. Everything belongs to its module, and does not change once it is parsed and linked.
#pragma once

#include "base/base.h"
#include "finding/finding.h"
#include "ptx/tables.h"

#define X(constant, ...) PTX_##constant,
typedef enum __attribute__((packed)) PtxType { PTX_TYPES(X) PTX_TYPE_COUNT } PtxType;
#undef X
#define X(constant, ...) PTX_OP_##constant,
typedef enum __attribute__((packed)) PtxOperation { PTX_OPERATIONS(X) PTX_OP_COUNT } PtxOperation;
#undef X
#define X(constant) PTX_FAMILY_##constant,
typedef enum PtxFamily { PTX_FAMILIES(X) PTX_FAMILY_COUNT } PtxFamily;
#undef X
#define X(constant, ...) PTX_MOD_##constant,
typedef enum __attribute__((packed)) PtxModifier { PTX_MODIFIERS(X) PTX_MOD_COUNT } PtxModifier;
#undef X
#define X(constant, ...) PTX_SPECIAL_##constant,
typedef enum PtxSpecial { PTX_SPECIALS(X) PTX_SPECIAL_COUNT } PtxSpecial;
#undef X

typedef enum PtxClass {
    PTX_CLASS_BITS,
    PTX_CLASS_UNSIGNED,
    PTX_CLASS_SIGNED,
    PTX_CLASS_FLOAT,
    PTX_CLASS_PACKED
} PtxClass;

typedef enum PtxSpace {
    PTX_SPACE_GENERIC,
    PTX_SPACE_GLOBAL,
    PTX_SPACE_SHARED, // .shared::cta and .shared::cluster too
    PTX_SPACE_LOCAL,
    PTX_SPACE_CONST,
    PTX_SPACE_PARAM,
    PTX_SPACE_REGISTER, // only for a function's parameters and results
} PtxSpace;

unsigned ptx_type_bits(PtxType type);
PtxClass ptx_type_class(PtxType type);
const char *ptx_type_name(PtxType type);
const char *ptx_operation_name(PtxOperation operation);
PtxFamily ptx_operation_family(PtxOperation operation);
const char *ptx_modifier_name(PtxModifier modifier);
const char *ptx_special_name(PtxSpecial special);
PtxType ptx_special_type(PtxSpecial special);
const char *ptx_space_name(PtxSpace space);

typedef struct PtxModule PtxModule;
typedef struct PtxFunction PtxFunction;
typedef struct PtxVariable PtxVariable;

// An address inside an initialiser: `size` bytes of it, from its byte `first_byte` on, go to `offset`.
typedef struct PtxRelocation {
    uint64_t offset;
    const PtxVariable *variable; // one of these two
    const PtxFunction *function;
    int64_t addend;
    uint8_t size, first_byte;
    bool is_generic; // written generic(name); otherwise the address is one within the variable's own space
} PtxRelocation;

struct PtxVariable {
    const char *name;
    PtxSpace space;
    PtxType type;  // of one element
    uint64_t size; // in bytes; 0 for an unsized array
    uint32_t align;
    uint32_t offset; // a kernel parameter's place in the parameter buffer; for PTX_SPACE_REGISTER, the register
    bool is_array, is_extern, is_visible, is_weak, is_managed;
    const uint8_t *initial; // `initial_size` bytes; the rest is zero
    uint64_t initial_size;
    const PtxRelocation *relocations;
    size_t relocation_count;
    const PtxModule *module;
    const PtxVariable *definition; // itself, or after linking what it stands for; NULL when nothing defines it
};

typedef enum __attribute__((packed)) PtxOperandKind {
    PTX_OPERAND_REGISTER, // `index` into the body's registers
    PTX_OPERAND_INTEGER,  // `value`; WARP_SZ and constant expressions are folded
    PTX_OPERAND_FLOAT,    // `value` holds the bits of a float (0f...)
    PTX_OPERAND_DOUBLE,   // `value` holds the bits of a double (0d..., or decimal)
    PTX_OPERAND_SPECIAL,  // `index` is a PtxSpecial, `value` its component
    PTX_OPERAND_VARIABLE, // the address of `variable`, plus `value`
    PTX_OPERAND_FUNCTION, // `function`
    PTX_OPERAND_LABEL,    // `index` into the body's instructions; it may equal their count
    PTX_OPERAND_SINK,     // _
    PTX_OPERAND_ADDRESS,  // [elements[0] + value]; a texture's or surface's [a, b, {c}] has further elements
    PTX_OPERAND_VECTOR,   // {elements}; a register declared as a vector is its components' registers
    PTX_OPERAND_PAIR,     // elements[0]|elements[1]
    PTX_OPERAND_LIST,     // (elements), or the labels of a .branchtargets list
} PtxOperandKind;

// A call always has three operands: a list of results, the function or register, and a list of arguments.
typedef struct PtxOperand {
    PtxOperandKind kind;
    bool negated;     // !p, or a video instruction's -a
    char selector[6]; // a video instruction's suffix without its dot, such as "b3210" or "h1"
    uint32_t index, count;
    int64_t value;
    union {
        const PtxVariable *variable;
        const PtxFunction *function;
        const struct PtxOperand *elements;
    };
} PtxOperand;

// A source position, and the chain of calls that it was inlined into. Instructions under one .loc share it.
typedef struct PtxSource {
    SourcePoint point;
    const struct PtxSource *inlined_at;
} PtxSource;

enum { PTX_MAX_TYPES = 5, PTX_MAX_MODIFIERS = 14 };

typedef struct PtxInstruction {
    PtxOperation operation;
    uint8_t type_count, modifier_count, operand_count;
    PtxType types[PTX_MAX_TYPES];             // in the order written
    PtxModifier modifiers[PTX_MAX_MODIFIERS]; // likewise
    struct {
        uint16_t m, n, k;
    } shape;
    uint32_t used_bytes;        // from .pragma "used_bytes_mask"; 0 without one
    const PtxOperand *guard;    // NULL when it always runs
    const PtxOperand *operands; // never NULL
    const char *spelling;       // "ld.global.f32"
    const PtxSource *source;    // NULL without line information
    uint32_t line;              // in the PTX text
    uint32_t start, end;        // its bytes in the module's text, from the guard to just past the semicolon
} PtxInstruction;

static inline bool ptx_has(const PtxInstruction *instruction, PtxModifier modifier) {
    for (unsigned i = 0; i < instruction->modifier_count; i++)
        if (instruction->modifiers[i] == modifier) return true;
    return false;
}

// The first state space that the instruction names; generic if it names none.
PtxSpace ptx_space(const PtxInstruction *instruction);

// Whether its first operand is what it writes.
bool ptx_has_result(const PtxInstruction *instruction);

typedef struct PtxRegister {
    const char *name;
    PtxType type;
} PtxRegister;

typedef struct PtxLabel {
    const char *name;
    uint32_t index; // as in an operand
} PtxLabel;

// Nested scopes are resolved: each declaration is a register or a variable of its own.
typedef struct PtxBody {
    const PtxInstruction *instructions;
    size_t instruction_count;
    const PtxRegister *registers; // only those that are used
    size_t register_count;
    const PtxVariable *const *variables; // the .local, .shared and .param ones declared inside
    size_t variable_count;
    const PtxLabel *labels; // in the order written
    size_t label_count;
} PtxBody;

struct PtxFunction {
    const char *name;
    bool is_kernel, is_visible, is_weak, has_body;
    const PtxVariable *parameters, *results;
    size_t parameter_count, result_count;
    uint32_t parameter_size;                     // of a kernel's parameter buffer
    Dim3 max_threads, required_threads, cluster; // zero when not given
    uint32_t max_registers, max_cluster_rank;
    bool explicit_cluster, blocks_are_clusters;
    uint32_t line;
    uint32_t body_start, body_end; // the bytes in the module's text, with both braces
    const PtxModule *module;
    const PtxFunction *definition; // as for a variable
    struct PtxLazyBody *lazy;      // private to the parser
};

// The variable's place among a kernel's parameters, or -1.
static inline int ptx_kernel_parameter(const PtxFunction *function, const PtxVariable *variable) {
    size_t index = ((uintptr_t)variable - (uintptr_t)function->parameters) / sizeof *variable;
    return function->is_kernel && index < function->parameter_count ? (int)index : -1;
}

struct PtxModule {
    const char *name; // for messages: a file's name, or what held the text
    const char *text;
    size_t text_size;
    size_t header_size;    // of the text before the first declaration
    unsigned version;      // 87 for .version 8.7
    unsigned architecture; // 90 for sm_90 and sm_90a
    char variant;          // 'a', 'f' or 0
    unsigned address_bits;
    bool demotes_doubles, has_debug_info, has_lines;
    const PtxFunction *const *functions;
    size_t function_count;
    const PtxVariable *const *variables; // all at module scope, and the .global and .const ones inside functions
    size_t variable_count;
    struct PtxModuleState *state; // private to the parser
};
