// The statements of a function's body.
//
// A label belongs to its scope and may be used before it stands. So a use is settled when a scope closes: by a label
// of that scope if there is one, and otherwise by the scopes around it.
#include "base/scan.h"
#include "ptx/parser.h"
#include "ptx/vocabulary.h"

typedef struct BodyBuilder {
    PtxParser parser;
    ARRAY(PtxInstruction) instructions;
    VariableList variables;
    ARRAY(PtxLabel) labels;
    ARRAY(const PtxOperand *) targets; // what each of the parser's label uses means; NULL until it is settled
    ARRAY(PtxOperand) target_lists;
    Text spelling;
    Map sources; // a position -> the latest PtxSource there
    const PtxSource *source;
    uint32_t used_bytes; // for the next instruction
} BodyBuilder;

// position = number number [number]
static SourcePoint parse_position(PtxParser *parser, uint64_t *key) {
    Lexer *lexer = &parser->lexer;
    uint32_t file = lexer_expect_count(lexer);
    SourcePoint point = {.file = map_get(&parser->state->files, file), .function = parser->function->name};
    point.line = lexer_expect_count(lexer);
    if (lexer->token.kind == TOKEN_INTEGER) point.column = lexer_expect_count(lexer);
    *key = hash_mix(file, (uint64_t)point.line << 32 | point.column);
    return point;
}

static const char *file_named(const PtxParser *parser, const char *name, size_t length) {
    size_t cursor = 0;
    for (const char *path; (path = map_next(&parser->state->files, &cursor));) {
        const char *last = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
        if (strlen(last) == length && !memcmp(last, name, length)) return path;
    }
    return NULL;
}

// Triton tells of inlining only in a comment, with no folders and no functions: // inner.py:2:5 @[ outer.py:7:9 ]
static void parse_callers_in_comment(PtxParser *parser, const char *text, PtxSource *source) {
    enum { LONGEST_LINE = 1024 };
    size_t room = strnlen(text, LONGEST_LINE);
    const char *end = memchr(text, '\n', room) ?: text + room;
    for (unsigned depth = 0; depth < LOCATION_FRAMES && (text = memmem(text, end - text, "@[ ", 3)); depth++) {
        text += 3;
        size_t length = strcspn(text, ":\n");
        PtxSource caller = {{file_named(parser, text, length), parser->function->name}};
        if (!caller.point.file || text[length] != ':') continue;
        char *rest;
        caller.point.line = strtoul(text + length + 1, &rest, 10);
        if (*rest == ':') caller.point.column = strtoul(rest + 1, NULL, 10);
        PtxSource *kept = lexer_copy(&parser->lexer, parser->arena, &caller, 1, sizeof caller);
        if (!kept) return;
        source->inlined_at = kept;
        source = kept;
    }
}

// loc = ".loc" position ["," "function_name" (label | section) ["+" number] "," "inlined_at" position]
static void parse_loc(BodyBuilder *body) {
    PtxParser *parser = &body->parser;
    Lexer *lexer = &parser->lexer;
    uint64_t key, caller_key;
    const char *text = lexer->token.start;
    PtxSource source = {.point = parse_position(parser, &key)};
    if (lexer->token.kind != ',' && !lexer_failed(lexer)) parse_callers_in_comment(parser, text, &source);
    while (lexer_accept(lexer, ',')) {
        if (lexer_accept_text(lexer, "function_name")) {
            Token label = lexer_next(lexer);
            const char *name =
                section_string(parser->module, label, lexer_accept(lexer, '+') ? lexer_expect_count(lexer) : 0);
            if (name) source.point.function = name;
        } else if (lexer_accept_text(lexer, "inlined_at")) {
            PtxSource caller = {.point = parse_position(parser, &caller_key)};
            source.inlined_at = map_get(&body->sources, caller_key);
            if (!source.inlined_at) source.inlined_at = lexer_copy(lexer, parser->arena, &caller, 1, sizeof caller);
        } else {
            lexer_expected(lexer, "function_name or inlined_at");
        }
    }
    PtxSource *kept = lexer_copy(lexer, parser->arena, &source, 1, sizeof source);
    if (!kept || !map_put(&body->sources, key, kept)) lexer_no_memory(lexer);
    // Line 0 marks code that the compiler merged or moved. The line before it is the best that can be said.
    if (source.point.line && source.point.file) body->source = kept;
    // A file with no name marks code whose line a cubin does not tell.
    if (source.point.file && !*source.point.file) body->source = NULL;
}

// pragma = ".pragma" string {"," string} ";"
static void parse_pragma(BodyBuilder *body) {
    static const char mask[] = "used_bytes_mask";
    Lexer *lexer = &body->parser.lexer;
    do {
        const char *text = lexer_expect_string(lexer, &body->parser.scratch);
        if (text && starts_with(text, mask)) body->used_bytes = strtoul(text + strlen(mask), NULL, 0);
    } while (lexer_accept(lexer, ','));
    lexer_expect(lexer, ';');
}

// spelling = name {word}
static PtxInstruction parse_spelling(BodyBuilder *body, Token operation) {
    PtxParser *parser = &body->parser;
    Lexer *lexer = &parser->lexer;
    Text *spelling = &body->spelling;
    spelling->length = 0;
    text_append(spelling, operation.start, operation.length);
    while (lexer->token.kind == TOKEN_WORD) {
        Token word = lexer_next(lexer);
        text_append(spelling, word.start, word.length);
    }
    if (spelling->failed) lexer_no_memory(lexer);
    if (lexer_failed(lexer)) return (PtxInstruction){0};
    PtxInstruction *known = map_get_name(&parser->state->spellings, spelling->bytes, spelling->length);
    if (known) return *known;
    PtxInstruction fresh = {.spelling = lexer_copy(lexer, parser->arena, spelling->bytes, spelling->length + 1, 1)};
    if (!fresh.spelling) return fresh;
    classify_spelling(&fresh);
    known = lexer_copy(lexer, parser->arena, &fresh, 1, sizeof fresh);
    if (!known || !map_put_name(&parser->state->spellings, fresh.spelling, spelling->length, known))
        lexer_no_memory(lexer);
    return fresh;
}

// instruction = ["@" guard] spelling operands ";"
static void parse_instruction(BodyBuilder *body, Token first, const PtxOperand *guard, Token operation) {
    Lexer *lexer = &body->parser.lexer;
    PtxInstruction instruction = parse_spelling(body, operation);
    parse_operands(&body->parser, &instruction);
    instruction.guard = guard;
    instruction.source = body->source;
    instruction.used_bytes = body->used_bytes;
    instruction.line = first.line;
    instruction.start = first.start - lexer->text;
    instruction.end = lexer->at - lexer->text;
    body->used_bytes = 0;
    if (lexer_expect(lexer, ';') && !ARRAY_PUSH(&body->instructions, instruction)) lexer_no_memory(lexer);
}

// targets = ".branchtargets" (name | name "<" number ">") {"," ...} ";"
static PtxOperand parse_branch_targets(BodyBuilder *body) {
    PtxParser *parser = &body->parser;
    Lexer *lexer = &parser->lexer;
    do {
        Token name = lexer_expect_name(lexer);
        if (!lexer_accept(lexer, '<')) {
            push_pending(parser, label_use(parser, name));
            continue;
        }
        uint32_t count = lexer_expect_count(lexer);
        for (uint32_t i = 0; i < count && !lexer_failed(lexer); i++)
            push_pending(parser, label_use(parser, lexer_numbered_name(lexer, &parser->scratch, name, i)));
        lexer_expect(lexer, '>');
    } while (lexer_accept(lexer, ','));
    lexer_expect(lexer, ';');
    PtxOperand list = take_pending(parser, PTX_OPERAND_LIST, 0);
    if (!ARRAY_PUSH(&body->target_lists, list)) lexer_no_memory(lexer);
    return list;
}

// label = name ":" [targets | (".callprototype" | ".calltargets") ... ";"]
static void parse_label(BodyBuilder *body, Token name, Map *labels) {
    PtxParser *parser = &body->parser;
    Lexer *lexer = &parser->lexer;
    if (lexer_accept_text(lexer, ".callprototype") || lexer_accept_text(lexer, ".calltargets")) {
        lexer_skip_past(lexer, ';');
        return;
    }
    if (map_get_name(labels, name.start, name.length))
        lexer_fail(lexer, name, PTX_FAULT_MALFORMED, "the label '%.*s' stands twice", TOKEN_TEXT(name));
    PtxOperand meaning = {.kind = PTX_OPERAND_LABEL, .index = body->instructions.count};
    if (lexer_accept_text(lexer, ".branchtargets"))
        meaning = parse_branch_targets(body);
    else if (!ARRAY_PUSH(&body->labels, (PtxLabel){lexer_copy_text(lexer, parser->arena, name), meaning.index}))
        lexer_no_memory(lexer);
    PtxOperand *kept = lexer_copy(lexer, &parser->scratch, &meaning, 1, sizeof meaning);
    if (!kept || !map_put_name(labels, name.start, name.length, kept)) lexer_no_memory(lexer);
}

static void settle_labels(BodyBuilder *body, const Map *labels, size_t first_use) {
    PtxParser *parser = &body->parser;
    while (body->targets.count < parser->label_uses.count && !lexer_failed(&parser->lexer))
        if (!ARRAY_PUSH(&body->targets, NULL)) lexer_no_memory(&parser->lexer);
    for (size_t i = first_use; labels->count && i < body->targets.count; i++) {
        Token name = parser->label_uses.items[i];
        if (!body->targets.items[i]) body->targets.items[i] = map_get_name(labels, name.start, name.length);
    }
}

static void parse_directive(BodyBuilder *body) {
    PtxParser *parser = &body->parser;
    Lexer *lexer = &parser->lexer;
    bool is_parameter = parser->function->lazy->declares_parameters && token_is(lexer->token, ".param");
    if (lexer_accept_text(lexer, ".loc")) {
        parse_loc(body);
    } else if (lexer_accept_text(lexer, ".loc_intermediate")) { // a place in a compiler's own form of the source
        for (uint32_t line = lexer->token.line; lexer->token.line == line && lexer->token.kind != TOKEN_END;)
            lexer_next(lexer);
    } else if (lexer_accept_text(lexer, ".pragma")) {
        parse_pragma(body);
    } else if (is_parameter) {
        lexer_skip_past(lexer, ';');
    } else if (starts_declaration(lexer->token)) {
        parse_declaration(parser, parse_linkage(parser), &body->variables);
    } else {
        lexer_expected(lexer, "an instruction or a declaration");
    }
}

// scope = "{" {scope | label | instruction | declaration | loc | pragma | ";"} "}"
// It stops at the closing brace.
static void parse_scope(BodyBuilder *body) {
    PtxParser *parser = &body->parser;
    Lexer *lexer = &parser->lexer;
    if (!lexer_enter(lexer)) return;
    Map labels = {0};
    size_t first_use = parser->label_uses.count;
    scope_open(parser);
    lexer_next(lexer);
    while (lexer->token.kind != '}' && !lexer_failed(lexer)) {
        Token first = lexer->token;
        if (lexer_accept(lexer, TOKEN_NAME)) {
            if (lexer_accept(lexer, ':'))
                parse_label(body, first, &labels);
            else
                parse_instruction(body, first, NULL, first);
        } else if (lexer_accept(lexer, '@')) {
            const PtxOperand *guard = parse_guard(parser);
            parse_instruction(body, first, guard, lexer_expect_name(lexer));
        } else if (first.kind == '{') {
            parse_scope(body);
            lexer_next(lexer);
        } else if (!lexer_accept(lexer, ';')) {
            parse_directive(body);
        }
    }
    settle_labels(body, &labels, first_use);
    scope_close(parser);
    map_free(&labels);
    lexer_leave(lexer);
}

// Replaces a use of a label by what it means. The operand is not yet seen by anyone else.
static void resolve_label(BodyBuilder *body, const PtxOperand *use, PtxOperandKind wanted) {
    Token name = body->parser.label_uses.items[use->index];
    const PtxOperand *target = body->targets.items[use->index];
    if (target && target->kind == wanted)
        *(PtxOperand *)use = *target;
    else
        lexer_fail(&body->parser.lexer, name, PTX_FAULT_MALFORMED, "there is no %s '%.*s'",
                   wanted == PTX_OPERAND_LABEL ? "label" : "list of targets", TOKEN_TEXT(name));
}

static void resolve_labels(BodyBuilder *body) {
    ARRAY_EACH (list, &body->target_lists)
        for (uint32_t i = 0; i < list->count; i++) resolve_label(body, &list->elements[i], PTX_OPERAND_LABEL);
    ARRAY_EACH (instruction, &body->instructions) {
        if (instruction->operation == PTX_OP_BRA) resolve_label(body, &instruction->operands[0], PTX_OPERAND_LABEL);
        if (instruction->operation == PTX_OP_BRX) resolve_label(body, &instruction->operands[1], PTX_OPERAND_LIST);
    }
}

// Those that are registers become the body's first, in the order that their `offset` promises.
static void declare_parameters(PtxParser *parser, const PtxVariable *parameters, size_t count) {
    for (size_t i = 0; i < count; i++) {
        const PtxVariable *parameter = &parameters[i];
        ScopeSymbol symbol = {
            .name = {.kind = TOKEN_NAME, .start = parameter->name, .length = strlen(parameter->name)}};
        if (parameter->space == PTX_SPACE_REGISTER) {
            symbol.type = parameter->type;
            symbol.width = 1;
        } else {
            symbol.variable = (PtxVariable *)parameter;
        }
        ScopeSymbol *declared = scope_declare(parser, symbol);
        if (declared && !symbol.variable) scope_use_register(parser, declared, symbol.name, 0, 0);
    }
}

// The instructions from one label to another that came of one inlined call.
typedef struct OpenCall {
    const InlinedCall *call;
    const PtxSource *caller;
} OpenCall;

// With -G, .loc does not say where a function was inlined, so a line in a header would be all that is known.
static void add_inlined_callers(BodyBuilder *body) {
    PtxParser *parser = &body->parser;
    OpenCall open[LOCATION_FRAMES];
    size_t depth = 0, next = 0;
    ARRAY_EACH (label, &body->labels) {
        for (; next < label->index; next++) {
            const PtxSource **source = &body->instructions.items[next].source;
            if (!depth || !*source || (*source)->inlined_at) continue;
            PtxSource inlined = {(*source)->point, open[depth - 1].caller};
            inlined.point.function = open[depth - 1].call->function;
            *source = lexer_copy(&parser->lexer, parser->arena, &inlined, 1, sizeof inlined);
        }
        for (size_t i = depth; i--;)
            if (strcmp(open[i].call->end, label->name) == 0) depth = i;
        for (const InlinedCall *call = inlined_calls_at(parser->module, label->name); call && depth < COUNT_OF(open);
             call = call->inner) {
            PtxSource caller = {call->point, depth ? open[depth - 1].caller : NULL};
            caller.point.function = depth ? open[depth - 1].call->function : parser->function->name;
            open[depth++] = (OpenCall){call, lexer_copy(&parser->lexer, parser->arena, &caller, 1, sizeof caller)};
        }
    }
}

static const PtxBody *keep_body(BodyBuilder *body) {
    Lexer *lexer = &body->parser.lexer;
    Arena *arena = body->parser.arena;
    const NameScopes *scopes = &body->parser.scopes;
    PtxBody kept = {
        .instructions =
            lexer_copy(lexer, arena, body->instructions.items, body->instructions.count, sizeof(PtxInstruction)),
        .instruction_count = body->instructions.count,
        .registers = lexer_copy(lexer, arena, scopes->used.items, scopes->used.count, sizeof(PtxRegister)),
        .register_count = scopes->used.count,
        .variables = lexer_copy(lexer, arena, body->variables.items, body->variables.count, sizeof(PtxVariable *)),
        .variable_count = body->variables.count,
        .labels = lexer_copy(lexer, arena, body->labels.items, body->labels.count, sizeof(PtxLabel)),
        .label_count = body->labels.count,
    };
    return lexer_failed(lexer) ? NULL : lexer_copy(lexer, arena, &kept, 1, sizeof kept);
}

static const PtxBody *parse_body(const PtxFunction *function, PtxError *error) {
    BodyBuilder body = {.parser =
                            parser_start(function->module, function->body_start, function->lazy->block.line, error)};
    PtxParser *parser = &body.parser;
    parser->function = function;
    ARRAY_EACH (registers, &parser->state->registers) scope_declare(parser, *registers);
    scope_open(parser);
    declare_parameters(parser, function->results, function->result_count);
    declare_parameters(parser, function->parameters, function->parameter_count);
    parse_scope(&body);
    if (parser->lexer.at != function->module->text + function->body_end)
        lexer_fail(&parser->lexer, parser->lexer.token, PTX_FAULT_MALFORMED, "the braces do not match");
    if (!error->fault) resolve_labels(&body);
    if (!error->fault && function->module->has_debug_info) add_inlined_callers(&body);
    const PtxBody *kept = error->fault ? NULL : keep_body(&body);
    ARRAY_FREE(&body.instructions);
    ARRAY_FREE(&body.variables);
    ARRAY_FREE(&body.labels);
    ARRAY_FREE(&body.targets);
    ARRAY_FREE(&body.target_lists);
    text_free(&body.spelling);
    map_free(&body.sources);
    parser_free(parser);
    return kept;
}

const PtxBody *ptx_body(const PtxFunction *function, PtxError *error) {
    *error = (PtxError){0};
    PtxLazyBody *lazy = function->lazy;
    if (!lazy) {
        ptx_fail(error, PTX_FAULT_MALFORMED, "line %u: '%s' has no body", function->line, function->name);
        return NULL;
    }
    const PtxBody *body = __atomic_load_n(&lazy->body, __ATOMIC_ACQUIRE);
    if (body) return body;
    PtxModuleState *state = function->module->state;
    pthread_mutex_lock(&state->lock);
    if (lazy->error) {
        *error = *lazy->error;
    } else if (!__atomic_load_n(&lazy->body, __ATOMIC_ACQUIRE)) {
        __atomic_store_n(&lazy->body, parse_body(function, error), __ATOMIC_RELEASE);
        if (error->fault) lazy->error = arena_copy(&state->arena, error, sizeof *error);
    }
    pthread_mutex_unlock(&state->lock);
    return __atomic_load_n(&lazy->body, __ATOMIC_ACQUIRE);
}
