// What the files of the parser share.
#pragma once

#include "base/array.h"
#include "base/map.h"
#include "ptx/debug.h"
#include "ptx/lexer.h"

#include <pthread.h>

// What a name stands for: a variable, a function, or else registers.
typedef struct ScopeSymbol {
    PtxVariable *variable;
    PtxFunction *function;
    PtxType type;
    uint32_t width;    // 1, or the length of a vector register
    uint32_t range;    // 100 for %r<100>; 0 for a single name
    uint32_t *numbers; // for each component of each register, its index in the body plus 1; 0 until it is used
    uint32_t depth;    // of its scope; 0 is the module's
    Token name;
    struct ScopeSymbol *hidden; // what had the name outside this scope
} ScopeSymbol;

typedef struct PtxLazyBody {
    LexedBlock block;
    bool declares_parameters; // as kernels did before PTX 1.4
    const PtxBody *body;
    PtxError *error; // why there is none
} PtxLazyBody;

typedef struct SectionText {
    Token name;
    LexedBlock block;
} SectionText;

// After ptx_parse, `lock` guards all that can still change: the arena, `spellings`, and what is made on first use.
typedef struct PtxModuleState {
    pthread_mutex_t lock;
    Arena arena;
    Map symbols;                  // name -> Symbol
    Map files;                    // the number of a .file -> its name
    Map spellings;                // spelling -> a PtxInstruction to copy
    ARRAY(ScopeSymbol) registers; // declared outside any function, as old PTX may
    ARRAY(PtxFunction *) functions;
    ARRAY(PtxVariable *) variables;
    uint64_t initialized_bytes;
    bool is_complete; // `variables` no longer grows
    ARRAY(SectionText) section_texts;
    Map sections;         // name -> what is assembled of it
    Map section_labels;   // name -> its offset
    Map frames;           // the name of a local depot -> its variables
    Map inlined_calls;    // a label -> the outermost InlinedCall that starts there
    Map source_variables; // by source_home_key
    bool has_read_frames;
} PtxModuleState;

typedef struct InlinedCall {
    const char *function, *end; // the callee, and the label after its last instruction
    SourcePoint point;          // of the call
    struct InlinedCall *inner;  // the next that starts at the same label
} InlinedCall;

// What -G's DWARF says was inlined from this label on, or NULL. The caller holds the module's lock.
const InlinedCall *inlined_calls_at(const PtxModule *module, const char *label);

// The names that a function's body declares. Those of a closed scope stay in the maps, but give way to `hidden`.
typedef struct NameScopes {
    Map names, ranges;
    ARRAY(ScopeSymbol *) declared; // in the open scopes, innermost last
    uint32_t depth;
    uint64_t register_count; // declared
    ARRAY(PtxRegister) used;
} NameScopes;

typedef struct PtxParser {
    Lexer lexer;
    PtxModule *module;
    PtxModuleState *state;
    Arena *arena;                // the module's
    Arena scratch;               // lasts while a body is parsed
    const PtxFunction *function; // NULL outside a body
    NameScopes scopes;
    ARRAY(Token) label_uses;
    ARRAY(PtxOperand) pending; // the elements of the lists that are being read
} PtxParser;

PtxParser parser_start(const PtxModule *module, size_t offset, uint32_t line, PtxError *error);
void parser_free(PtxParser *parser);
// Reads the directives that start the text of `module`.
bool parse_header(Lexer *lexer, PtxModule *module);
size_t byte_order_mark_size(const char *text, size_t size);

// scope.c

// Declares the name in the innermost scope of a body. NULL on failure.
ScopeSymbol *scope_declare(PtxParser *parser, ScopeSymbol symbol);
void scope_open(PtxParser *parser);
void scope_close(PtxParser *parser);
// NULL if the name is not declared. `member` is 7 for %r7 of %r<100>.
ScopeSymbol *scope_find(PtxParser *parser, Token name, uint32_t *member);
// Whether the name is like those of a declared range, whatever its number.
bool scope_has_range_like(const PtxParser *parser, Token name);
// The index in the body of a register's component.
uint32_t scope_use_register(PtxParser *parser, ScopeSymbol *symbol, Token name, uint32_t member, uint32_t component);

// expression.c

// A number, or the address of a variable or function plus `bits`.
typedef struct PtxConstant {
    PtxOperandKind kind;
    bool is_unsigned, is_generic;
    uint64_t bits;
    const ScopeSymbol *symbol;
    int byte; // 1 + the byte of the address that a mask picks; 0 without a mask
} PtxConstant;

PtxConstant parse_constant(PtxParser *parser);
int64_t parse_integer(PtxParser *parser);
double constant_as_double(PtxConstant constant);

// declaration.c

typedef ARRAY(const PtxVariable *) VariableList;

bool starts_declaration(Token token);
PtxVariable parse_linkage(PtxParser *parser); // a blank variable with those flags
bool parse_attributes(PtxParser *parser);     // whether .managed is among them
ScopeSymbol *declare_in_module(PtxParser *parser, ScopeSymbol symbol);
// Declares the variables or registers of one statement. Variables that belong to a body are added to `in_body`.
void parse_declaration(PtxParser *parser, PtxVariable linkage, VariableList *in_body);
PtxVariable parse_parameter(PtxParser *parser);

// operand.c

// Reads what stands between the spelling and the semicolon. A label is left as an `index` into `label_uses`.
void parse_operands(PtxParser *parser, PtxInstruction *instruction);
const PtxOperand *parse_guard(PtxParser *parser);
PtxOperand label_use(PtxParser *parser, Token name);
// Moves the pending operands from `first` on into a list of that kind.
PtxOperand take_pending(PtxParser *parser, PtxOperandKind kind, size_t first);
void push_pending(PtxParser *parser, PtxOperand operand);

// sections.c; the caller holds the lock.

const PtxDebugSection *section_assemble(const PtxModule *module, const char *name, PtxError *error);
// The string at a label of .debug_str, or NULL.
const char *section_string(const PtxModule *module, Token label, uint64_t offset);
