#include "ptx/vocabulary.h"

#include "base/scan.h"

#include <stdlib.h>
#include <string.h>

#define X(constant, spelling, ...) spelling,
static const char *const type_names[] = {PTX_TYPES(X)};
static const char *const operation_names[] = {PTX_OPERATIONS(X)};
static const char *const modifier_names[] = {PTX_MODIFIERS(X)};
static const char *const special_names[] = {PTX_SPECIALS(X)};
#undef X
#define X(constant, spelling, bits, class) {bits, PTX_CLASS_##class},
static const struct { uint8_t bits, class; } types[] = {PTX_TYPES(X)};
#undef X
#define X(constant, spelling, family, architecture) PTX_FAMILY_##family,
static const uint8_t families[] = {PTX_OPERATIONS(X)};
#undef X
#define X(constant, spelling, type) PTX_##type,
static const PtxType special_types[] = {PTX_SPECIALS(X)};
#undef X

static const char *const space_names[] = {
    [PTX_SPACE_GENERIC] = "generic", [PTX_SPACE_GLOBAL] = "global", [PTX_SPACE_SHARED] = "shared",
    [PTX_SPACE_LOCAL] = "local",     [PTX_SPACE_CONST] = "const",   [PTX_SPACE_PARAM] = "param",
    [PTX_SPACE_REGISTER] = "reg",
};

unsigned ptx_type_bits(PtxType type) { return types[type].bits; }
PtxClass ptx_type_class(PtxType type) { return types[type].class; }
const char *ptx_type_name(PtxType type) { return type_names[type]; }
const char *ptx_operation_name(PtxOperation operation) { return operation_names[operation]; }
PtxFamily ptx_operation_family(PtxOperation operation) { return families[operation]; }
const char *ptx_modifier_name(PtxModifier modifier) { return modifier_names[modifier]; }
const char *ptx_special_name(PtxSpecial special) { return special_names[special]; }
PtxType ptx_special_type(PtxSpecial special) { return special_types[special]; }
const char *ptx_space_name(PtxSpace space) { return space_names[space]; }

bool ptx_has_result(const PtxInstruction *instruction) {
    if (!instruction->operand_count || instruction->operands->kind == PTX_OPERAND_ADDRESS) return false;
    switch (ptx_operation_family(instruction->operation)) {
    case PTX_FAMILY_CONTROL: return instruction->operation == PTX_OP_CALL;
    case PTX_FAMILY_HINT: return instruction->operation == PTX_OP_CREATEPOLICY;
    case PTX_FAMILY_BARRIER: return ptx_has(instruction, PTX_MOD_RED);
    case PTX_FAMILY_ASYNC_MATRIX: return instruction->operands->kind == PTX_OPERAND_VECTOR;
    default: return instruction->operation != PTX_OP_STACKRESTORE && instruction->operation != PTX_OP_CP;
    }
}

PtxSpace ptx_space(const PtxInstruction *instruction) {
    for (unsigned i = 0; i < instruction->modifier_count; i++) {
        switch (instruction->modifiers[i]) {
        case PTX_MOD_GLOBAL: return PTX_SPACE_GLOBAL;
        case PTX_MOD_SHARED:
        case PTX_MOD_SHARED_CTA:
        case PTX_MOD_SHARED_CLUSTER: return PTX_SPACE_SHARED;
        case PTX_MOD_LOCAL: return PTX_SPACE_LOCAL;
        case PTX_MOD_CONST: return PTX_SPACE_CONST;
        case PTX_MOD_PARAM:
        case PTX_MOD_PARAM_ENTRY:
        case PTX_MOD_PARAM_FUNC: return PTX_SPACE_PARAM;
        default: break;
        }
    }
    return PTX_SPACE_GENERIC;
}

// The word's index in a table, or `count` if it is not there.
static size_t find_word(const char *const *names, size_t count, const char *word, size_t length) {
    for (size_t i = 0; length && i < count; i++)
        if (names[i][0] == word[0] && strncmp(names[i], word, length) == 0 && !names[i][length]) return i;
    return count;
}

// For the tables whose first entry means "not known".
#define WORD_OR_ZERO(names, word, length) (find_word(names, COUNT_OF(names), word, length) % COUNT_OF(names))

PtxType type_from_word(const char *word, size_t length) { return WORD_OR_ZERO(type_names, word, length); }
PtxSpace space_from_word(const char *word, size_t length) { return WORD_OR_ZERO(space_names, word, length); }

bool special_from_name(const char *name, size_t length, PtxSpecial *special, int64_t *number) {
    size_t stem = length;
    while (stem && length - stem < 2 && name[stem - 1] >= '0' && name[stem - 1] <= '9') stem--;
    *special = find_word(special_names, PTX_SPECIAL_COUNT, name, stem);
    *number = 0;
    if (*special == PTX_SPECIAL_ENVREG || *special == PTX_SPECIAL_PM || *special == PTX_SPECIAL_RESERVED_SMEM_OFFSET) {
        for (size_t i = stem; i < length; i++) *number = *number * 10 + name[i] - '0';
        return stem < length && *number < 32;
    }
    *special = find_word(special_names, PTX_SPECIAL_COUNT, name, length);
    return *special != PTX_SPECIAL_COUNT;
}

static bool steers_caches(const char *word, size_t length) {
    static const char *const hints[] = {"ca", "cg", "cs", "lu", "cv", "wb", "wt", "L1", "L2", "tensormap"};
    if (starts_with(word, "collector::")) return true;
    if (length > 4 && word[0] == 'L' && word[2] == ':') length = 2;
    return find_word(hints, COUNT_OF(hints), word, length) < COUNT_OF(hints);
}

// shape = "m" number "n" number ["k" number]
static bool read_shape(const char *word, size_t length, PtxInstruction *instruction) {
    uint16_t sides[3] = {0};
    const char *at = word;
    for (unsigned i = 0; i < 3 && at[0] == "mnk"[i] && at[1] >= '1' && at[1] <= '9'; i++) {
        char *end;
        sides[i] = min_u64(strtoul(at + 1, &end, 10), UINT16_MAX);
        at = end;
    }
    if (at != word + length || !sides[1]) return false;
    instruction->shape.m = sides[0];
    instruction->shape.n = sides[1];
    instruction->shape.k = sides[2];
    return true;
}

void classify_spelling(PtxInstruction *instruction) {
    const char *word = instruction->spelling;
    size_t length = strcspn(word, ".");
    instruction->operation = WORD_OR_ZERO(operation_names, word, length);
    while (word[length]) {
        word += length + 1;
        length = strcspn(word, ".");
        PtxType type = type_from_word(word, length);
        if (type ? instruction->type_count == PTX_MAX_TYPES : instruction->modifier_count == PTX_MAX_MODIFIERS) {
            instruction->operation = PTX_OP_UNKNOWN;
        } else if (type) {
            instruction->types[instruction->type_count++] = type;
        } else {
            PtxModifier modifier = WORD_OR_ZERO(modifier_names, word, length);
            if (!modifier && steers_caches(word, length)) modifier = PTX_MOD_HINT;
            if (!modifier && read_shape(word, length, instruction)) modifier = PTX_MOD_SHAPE;
            instruction->modifiers[instruction->modifier_count++] = modifier;
        }
    }
}
