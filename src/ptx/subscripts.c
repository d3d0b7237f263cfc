#include "ptx/subscripts.h"

#include "base/file.h"
#include "base/text.h"
#include "ptx/depot.h"

#include <string.h>
#include <sys/stat.h>

enum { MAX_DEPTH = 24 };

// How far the matching of an address has come.
typedef struct TypedPlace {
    const PtxSourceType *type; // that it lies in
    int64_t offset;            // within that
    bool is_one_of_many;       // a pointer led here, which has not been indexed
    bool is_chosen;            // the source has named this very object, so no flat walk starts from it
    bool is_part;              // of a larger object
    bool follows_pointer;      // so its first member is named after ->
    Text name;
    PtxSubscript subscripts[PTX_MAX_SUBSCRIPTS];
    size_t count;
} TypedPlace;

bool ptx_subscripts_begin(PtxSubscriptFinder *finder, Arena *scratch) {
    const PtxBody *body = finder->body;
    finder->definitions = ARENA_NEW(scratch, const PtxInstruction *, body->register_count + 1);
    bool *is_set = ARENA_NEW(scratch, bool, body->register_count + 1);
    if (!finder->definitions || !is_set) return false;
    for (const PtxInstruction *each = body->instructions; each < body->instructions + body->instruction_count; each++) {
        if (!each->operand_count || !ptx_has_result(each) || each->operands->kind != PTX_OPERAND_REGISTER) continue;
        finder->definitions[each->operands->index] = is_set[each->operands->index] ? NULL : each;
        is_set[each->operands->index] = true;
    }
    return true;
}

static const PtxInstruction *definition_of(const PtxSubscriptFinder *finder, const PtxOperand *operand) {
    return operand->kind == PTX_OPERAND_REGISTER ? finder->definitions[operand->index] : NULL;
}

// A loop that counts up to the size of a whole struct is copying it word by word.
static bool counts_up_to(const PtxBody *body, uint64_t count) {
    for (const PtxInstruction *each = body->instructions; each < body->instructions + body->instruction_count; each++)
        if (each->operation == PTX_OP_SETP && each->operand_count >= 3 &&
            each->operands[2].kind == PTX_OPERAND_INTEGER && (uint64_t)each->operands[2].value == count)
            return true;
    return false;
}

// Goes one level down, into the member or element that holds the offset.
static bool enter(TypedPlace *place) {
    const PtxSourceType *type = place->type;
    if (place->is_one_of_many && type->size) place->offset %= (int64_t)type->size;
    place->is_one_of_many = false;
    if (place->offset < 0 || (uint64_t)place->offset >= type->size) return false;
    place->is_part = true;
    if (type->kind == PTX_SOURCE_ARRAY) {
        place->is_chosen = (uint64_t)place->offset >= type->target->size;
        place->offset %= (int64_t)type->target->size;
        place->type = type->target;
        text_printf(&place->name, "[]");
        return true;
    }
    for (size_t i = 0; type->kind == PTX_SOURCE_STRUCT && i < type->count; i++) {
        const PtxSourceMember *member = &type->members[i];
        if ((uint64_t)place->offset - member->offset >= member->type->size) continue;
        place->is_chosen |= member->offset != 0;
        place->offset -= (int64_t)member->offset;
        place->type = member->type;
        if (member->name) text_printf(&place->name, "%s%s", place->follows_pointer ? "->" : ".", member->name);
        place->follows_pointer &= !member->name;
        return true;
    }
    return false;
}

static bool add_index(const PtxSubscriptFinder *finder, TypedPlace *place, const PtxOperand *bytes) {
    const PtxInstruction *scaling = definition_of(finder, bytes);
    if (!scaling) return false;
    bool is_scaled = scaling->operand_count == 3 && scaling->operands[2].kind == PTX_OPERAND_INTEGER;
    uint64_t by = is_scaled ? scaling->operands[2].value : 0, whole = place->type->size;
    uint64_t size = is_scaled && scaling->operation == PTX_OP_SHL   ? (uint64_t)1 << by % 64
                    : is_scaled && scaling->operation == PTX_OP_MUL ? by
                                                                    : 1;
    bool is_at_start = !place->offset, is_row = false;
    if (!place->is_one_of_many || size != whole) {
        while (place->type->kind != PTX_SOURCE_ARRAY || place->type->target->size != size) {
            is_row = place->type->kind == PTX_SOURCE_ARRAY;
            if (!enter(place)) return false;
        }
        if (place->offset || place->count == PTX_MAX_SUBSCRIPTS) return false;
        is_row |= place->name.length && place->name.bytes[place->name.length - 1] == ']';
        // An array of one element stands for a longer one.
        bool is_flat = !place->is_chosen || (is_at_start && !is_row && counts_up_to(finder->body, whole / size));
        const char *name = arena_string(finder->names, text_string(&place->name), place->name.length);
        if (place->is_part && place->type->count > 1 && name)
            place->subscripts[place->count++] = (PtxSubscript){bytes, place->type->count, size, name, is_row, is_flat};
        place->type = place->type->target;
    }
    text_printf(&place->name, "[]");
    place->is_one_of_many = place->follows_pointer = false;
    place->is_chosen = place->is_part = true;
    return true;
}

static bool follow_pointer(TypedPlace *place, const PtxSourceType *pointer, bool is_this) {
    if (pointer->kind != PTX_SOURCE_POINTER && pointer->kind != PTX_SOURCE_REFERENCE) return false;
    bool is_pointer = pointer->kind == PTX_SOURCE_POINTER;
    *place = (TypedPlace){pointer->target, .is_one_of_many = is_pointer, .is_chosen = !is_pointer || is_this,
                          .follows_pointer = is_pointer, .name = place->name};
    return true;
}

static bool start_at_symbol(const PtxSubscriptFinder *finder, TypedPlace *place, const char *symbol, uint64_t offset) {
    const PtxSourceVariable *variable = ptx_source_variable(finder->function->module, (PtxHome){symbol, NULL, offset});
    if (!variable) return false;
    *place = (TypedPlace){variable->type, .is_chosen = true};
    text_printf(&place->name, "%s", variable->name);
    return true;
}

static bool start_in_frame(const PtxSubscriptFinder *finder, TypedPlace *place, uint64_t offset) {
    const PtxFrameVariable *variables;
    for (size_t i = 0, count = ptx_frame_variables(finder->function, &variables); i < count; i++) {
        if (offset - variables[i].offset >= variables[i].size) continue;
        bool is_found = start_at_symbol(finder, place, ptx_depot(finder->body)->name, variables[i].offset);
        place->offset = (int64_t)(offset - variables[i].offset);
        return is_found;
    }
    return false;
}

static bool is_frame_pointer(const PtxBody *body, const PtxOperand *operand) {
    return operand->kind == PTX_OPERAND_REGISTER && !strcmp(body->registers[operand->index].name, "%SP");
}

static bool trace(const PtxSubscriptFinder *finder, const PtxOperand *operand, int64_t offset, TypedPlace *place,
                  unsigned depth);

static bool trace_loaded(const PtxSubscriptFinder *finder, const PtxOperand *address, TypedPlace *place,
                         unsigned depth) {
    if (address->kind != PTX_OPERAND_ADDRESS || !trace(finder, address->elements, address->value, place, depth + 1))
        return false;
    while (place->type->kind >= PTX_SOURCE_ARRAY)
        if (!enter(place)) return false;
    return !place->offset && follow_pointer(place, place->type, false);
}

static bool trace_definition(const PtxSubscriptFinder *finder, const PtxInstruction *definition, TypedPlace *place,
                             unsigned depth) {
    const PtxOperand *first = &definition->operands[1], *second = &definition->operands[2];
    if (definition->operand_count < 2) return false;
    switch (definition->operation) {
    case PTX_OP_ADD:
        if (definition->operand_count != 3) return false;
        if (second->kind == PTX_OPERAND_INTEGER) return trace(finder, first, second->value, place, depth + 1);
        return trace(finder, first, 0, place, depth + 1) && add_index(finder, place, second);
    case PTX_OP_LD: return trace_loaded(finder, first, place, depth);
    // A copy of a register is an assignment to some pointer, of a type that we do not know.
    case PTX_OP_MOV: return first->kind == PTX_OPERAND_VARIABLE && trace(finder, first, 0, place, depth + 1);
    case PTX_OP_CVT:
    case PTX_OP_CVTA: return trace(finder, first, 0, place, depth + 1);
    default: return false;
    }
}

// Matches the address `operand + offset`.
static bool trace(const PtxSubscriptFinder *finder, const PtxOperand *operand, int64_t offset, TypedPlace *place,
                  unsigned depth) {
    const PtxBody *body = finder->body;
    if (is_frame_pointer(body, operand)) return start_in_frame(finder, place, offset);
    bool is_found = false;
    if (operand->kind == PTX_OPERAND_VARIABLE) {
        is_found = start_at_symbol(finder, place, operand->variable->name, 0);
        offset += operand->value;
    } else if (operand->kind == PTX_OPERAND_REGISTER && depth < MAX_DEPTH) {
        const PtxSourceVariable *variable = ptx_source_variable(
            finder->function->module, (PtxHome){finder->function->name, body->registers[operand->index].name});
        const PtxInstruction *definition = definition_of(finder, operand);
        if (variable) text_printf(&place->name, "%s", variable->name);
        is_found = variable ? follow_pointer(place, variable->type, !strcmp(variable->name, "this"))
                            : definition && trace_definition(finder, definition, place, depth);
    }
    place->offset += offset;
    return is_found;
}

size_t ptx_find_subscripts(const PtxSubscriptFinder *finder, const PtxOperand *address,
                           PtxSubscript subscripts[PTX_MAX_SUBSCRIPTS]) {
    TypedPlace place = {0};
    // A further constant may bring the address back, as in *(end - 1).
    bool is_matched = address->kind == PTX_OPERAND_ADDRESS &&
                      trace(finder, address->elements, address->value, &place, 0) &&
                      (uint64_t)place.offset < place.type->size;
    text_free(&place.name);
    memcpy(subscripts, place.subscripts, sizeof place.subscripts);
    return is_matched ? place.count : 0;
}

// Leaves out the spaces.
static void read_line(const SourcePoint *point, Text *line) {
    enum { LARGEST_SOURCE = 16 << 20 };
    struct stat status;
    Text file = {0};
    if (point->file && !stat(point->file, &status) && S_ISREG(status.st_mode) &&
        file_read_within(point->file, LARGEST_SOURCE, &file))
        for (size_t at = 0, number = 1; at < file.length && number <= point->line; number += file.bytes[at++] == '\n')
            if (number == point->line && (uint8_t)file.bytes[at] > ' ') text_printf(line, "%c", file.bytes[at]);
    text_free(&file);
}

bool ptx_subscript_is_spelled(const PtxSubscript *subscript, const PtxInstruction *access) {
    const char *member = subscript->array;
    for (const char *at = member; *at; at++)
        if (*at == '.' || *at == '>') member = at;
    Text line = {0}, wanted = {0};
    text_printf(&wanted, "%s[", subscript->is_row ? "[0]" : member);
    if (access->source) read_line(&access->source->point, &line);
    const char *text = text_string(&line), *found = strstr(text, text_string(&wanted));
    bool is_spelled = found && !strstr(text, "*)") && !strstr(text, "*>");
    for (; found; found = strstr(found + 1, text_string(&wanted)))
        is_spelled &= strncmp(found + wanted.length, "0]", 2) != 0 || found[wanted.length + 2] == '[';
    text_free(&line);
    text_free(&wanted);
    return is_spelled;
}
