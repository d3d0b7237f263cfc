// Describes PTX to gdb, as an ELF file with DWARF for the machine of debugger/machine.h.
#pragma once

#include "base/arena.h"
#include "base/array.h"
#include "base/map.h"
#include "debugger/machine.h"
#include "ptx/ptx.h"

// A body has one instruction more than it is written with: the return at its end.
typedef struct FunctionRange {
    const PtxFunction *function;
    const PtxBody *body;
    uint64_t start, end;
    bool has_lines, has_prologue;
} FunctionRange;

// An offset within a variable whose address depends on the run, the kernel or the call.
typedef struct IndirectSymbol {
    const PtxVariable *variable;
    uint64_t offset;
} IndirectSymbol;

// For the instructions from `start` up to `end`, a slot stands for this register.
enum { NOT_SET = UINT32_MAX - 1 }; // in place of a register: the variable has no value yet
typedef struct SlotRange {
    uint32_t slot, index;
    uint64_t start, end;
} SlotRange;

// Set the members up to `listing`, and leave the rest zero.
typedef struct SymbolFile {
    const PtxModule *module;
    uint64_t start;
    const char *listing; // a file that holds the module's text, for code that has no source lines

    ARRAY(FunctionRange) functions; // by address
    Map ranges;                     // of those, by PtxFunction
    uint64_t code_end;              // the addresses of `symbols` follow it, 8 bytes each
    ARRAY(IndirectSymbol) symbols;
    ARRAY(SlotRange) slot_ranges; // by slot, and then by address
    bool is_partial;              // the module's own debug information is damaged
} SymbolFile;

// Each appends the file's bytes, and gives false when memory runs out.
MUST_CHECK bool symbol_file_build(SymbolFile *file, Text *elf);
MUST_CHECK bool symbol_file_for_device(Text *elf); // the built-in variables, and the functions below CODE_START

void symbol_file_free(SymbolFile *file);

const FunctionRange *symbol_file_function_at(const SymbolFile *file, uint64_t address);        // or NULL
const SlotRange *symbol_file_slot_at(const SymbolFile *file, uint32_t slot, uint64_t address); // or NULL

// The INSTRUCTION_BYTES that gdb sees in place of an instruction.
const uint8_t *instruction_bytes(const FunctionRange *range, uint64_t address);

static inline uint64_t symbol_file_end(const SymbolFile *file) {
    return file->code_end + file->symbols.count * sizeof(uint64_t);
}

static inline uint64_t instruction_address(const FunctionRange *range, uint64_t index) {
    return range->start + index * INSTRUCTION_BYTES;
}

static inline uint32_t instruction_at(const FunctionRange *range, uint64_t address) {
    return (address - range->start) / INSTRUCTION_BYTES;
}
