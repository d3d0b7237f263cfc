// The top level of a module: its header, its variables, and its functions up to their bodies.
#include "ptx/parser.h"

typedef ARRAY(PtxVariable) Parameters;

PtxParser parser_start(const PtxModule *module, size_t offset, uint32_t line, PtxError *error) {
    Lexer lexer = lexer_start(module->text, offset, line, error);
    lexer.version = module->version;
    return (PtxParser){
        .lexer = lexer, .module = (PtxModule *)module, .state = module->state, .arena = &module->state->arena};
}

void parser_free(PtxParser *parser) {
    map_free(&parser->scopes.names);
    map_free(&parser->scopes.ranges);
    ARRAY_FREE(&parser->scopes.declared);
    ARRAY_FREE(&parser->scopes.used);
    ARRAY_FREE(&parser->label_uses);
    ARRAY_FREE(&parser->pending);
    arena_free(&parser->scratch);
}

// target = ".target" name {"," name}
static void parse_target(Lexer *lexer, PtxModule *module) {
    do {
        Token name = lexer_expect_name(lexer);
        if (strncmp(name.start, "sm_", 3) == 0 || strncmp(name.start, "compute_", 8) == 0) {
            char *end;
            module->architecture = min_u64(strtoul(strchr(name.start, '_') + 1, &end, 10), UINT16_MAX);
            module->variant = (char)(*end == 'a' || *end == 'f' ? *end : 0);
        }
        module->demotes_doubles |= token_is(name, "map_f64_to_f32");
        module->has_debug_info |= token_is(name, "debug");
    } while (lexer_accept(lexer, ','));
}

static bool mentions(const PtxModule *module, const char *word) { return strstr(module->text, word); }

// Before .address_size, PTX took its pointers' width from the host, so only the code can tell.
static unsigned guess_address_bits(const PtxModule *module) {
    bool has_wide_integers = mentions(module, ".u64") || mentions(module, ".s64") || mentions(module, ".b64");
    return !has_wide_integers && (mentions(module, "ld.global") || mentions(module, "st.global")) ? 32 : 64;
}

// header = ".version" number "." number target {target} [".address_size" number]
bool parse_header(Lexer *lexer, PtxModule *module) {
    if (!lexer_accept_text(lexer, ".version")) return lexer_expected(lexer, "PTX, which starts with .version");
    if (lexer->token.kind != TOKEN_DOUBLE) return lexer_expected(lexer, "a version such as 8.0");
    double version = constant_as_double((PtxConstant){.kind = PTX_OPERAND_DOUBLE, .bits = lexer_next(lexer).value});
    module->version = version >= 0 && version < 1000 ? (unsigned)(version * 10 + 0.25) : 0;
    lexer->version = module->version;
    if (!token_is(lexer->token, ".target")) return lexer_expected(lexer, ".target");
    while (lexer_accept_text(lexer, ".target")) parse_target(lexer, module);
    if (!module->architecture) return lexer_expected(lexer, "an architecture such as sm_90");
    if (lexer_accept_text(lexer, ".address_size")) {
        if (!token_is(lexer->token, "32") && !token_is(lexer->token, "64")) return lexer_expected(lexer, "32 or 64");
        module->address_bits = lexer_expect_count(lexer);
    } else {
        module->address_bits = guess_address_bits(module);
    }
    module->header_size = lexer->token.start - lexer->text;
    return !lexer_failed(lexer);
}

// file = ".file" number string [string] {"," number}
static void parse_file(PtxParser *parser) {
    Lexer *lexer = &parser->lexer;
    uint32_t number = lexer_expect_count(lexer);
    const char *path = lexer_expect_string(lexer, parser->arena);
    if (path && lexer->token.kind == TOKEN_STRING) {
        const char *name = lexer_expect_string(lexer, parser->arena);
        if (!name) return;
        Text joined = {0};
        if (name[0] != '/' && path[0]) text_printf(&joined, "%s/", path);
        text_printf(&joined, "%s", name);
        path = joined.failed ? NULL : arena_string(parser->arena, joined.bytes, joined.length);
        text_free(&joined);
    }
    while (lexer_accept(lexer, ','))
        if (!lexer_accept(lexer, TOKEN_INTEGER)) lexer_expected(lexer, "a number");
    if (!path || !map_put(&parser->state->files, number, (void *)path)) lexer_no_memory(lexer);
    parser->module->has_lines = true;
}

// section = ".section" word "{" ... "}"
static void parse_section(PtxParser *parser) {
    Lexer *lexer = &parser->lexer;
    SectionText section = {.name = lexer_next(lexer)};
    section.block = lexer_skip_block(lexer);
    if (!ARRAY_PUSH(&parser->state->section_texts, section)) lexer_no_memory(lexer);
}

// parameters = "(" [parameter {"," parameter}] ")"
static void parse_parameters(PtxParser *parser, Parameters *parameters) {
    Lexer *lexer = &parser->lexer;
    if (!lexer_accept(lexer, '(') || lexer_accept(lexer, ')')) return;
    do {
        if (!ARRAY_PUSH(parameters, parse_parameter(parser))) lexer_no_memory(lexer);
    } while (lexer_accept(lexer, ','));
    lexer_expect(lexer, ')');
}

// Before PTX 1.4, a kernel declared its parameters among its statements.
static void find_parameters_in_body(PtxParser *parser, LexedBlock body, Parameters *parameters) {
    PtxParser inner = parser_start(parser->module, body.start, body.line, parser->lexer.error);
    Lexer *lexer = &inner.lexer;
    while (lexer->token.kind != TOKEN_END && lexer->at < lexer->text + body.end) {
        bool follows_instruction = lexer->token.kind == TOKEN_NAME || lexer->token.kind == TOKEN_WORD;
        lexer_next(lexer);
        if (!follows_instruction && token_is(lexer->token, ".param") &&
            !ARRAY_PUSH(parameters, parse_parameter(&inner)))
            lexer_no_memory(lexer);
    }
    if (lexer_failed(lexer)) parser->lexer.token = lexer->token;
    parser_free(&inner);
}

// Gives each its place, in the parameter buffer or among the registers.
static const PtxVariable *keep_parameters(PtxParser *parser, PtxFunction *function, const Parameters *parameters,
                                          uint32_t *registers) {
    Lexer *lexer = &parser->lexer;
    PtxVariable *kept = lexer_copy(lexer, parser->arena, parameters->items, parameters->count, sizeof *kept);
    for (size_t i = 0; kept && i < parameters->count && !lexer_failed(lexer); i++) {
        kept[i].definition = &kept[i];
        if (kept[i].space == PTX_SPACE_REGISTER) kept[i].offset = (*registers)++;
        if (!function->is_kernel) continue;
        uint64_t offset = round_up(function->parameter_size, kept[i].align);
        if (offset + kept[i].size > INT32_MAX || kept[i].space != PTX_SPACE_PARAM)
            lexer_fail(lexer, lexer->token, PTX_FAULT_MALFORMED, "'%.100s' does not fit in a kernel's parameter buffer",
                       kept[i].name);
        kept[i].offset = offset;
        function->parameter_size = offset + kept[i].size;
    }
    return kept;
}

// shape = number ["," number ["," number]]
static Dim3 parse_shape(Lexer *lexer) {
    Dim3 shape = {lexer_expect_count(lexer), 1, 1};
    if (lexer_accept(lexer, ',')) shape.y = lexer_expect_count(lexer);
    if (lexer_accept(lexer, ',')) shape.z = lexer_expect_count(lexer);
    return shape;
}

// languages = (number | string) {"," (number | string)}
static void skip_languages(Lexer *lexer) {
    do
        if (!lexer_accept(lexer, TOKEN_STRING)) lexer_expect_count(lexer);
    while (lexer_accept(lexer, ','));
}

static bool parse_tuning(Lexer *lexer, PtxFunction *function) {
    if (lexer_accept_text(lexer, ".maxntid"))
        function->max_threads = parse_shape(lexer);
    else if (lexer_accept_text(lexer, ".reqntid"))
        function->required_threads = parse_shape(lexer);
    else if (lexer_accept_text(lexer, ".reqnctapercluster"))
        function->cluster = parse_shape(lexer);
    else if (lexer_accept_text(lexer, ".maxnreg"))
        function->max_registers = lexer_expect_count(lexer);
    else if (lexer_accept_text(lexer, ".minnctapersm") || lexer_accept_text(lexer, ".maxnctapersm"))
        lexer_expect_count(lexer);
    else if (lexer_accept_text(lexer, ".maxclusterrank"))
        function->max_cluster_rank = lexer_expect_count(lexer);
    else if (lexer_accept_text(lexer, ".explicitcluster"))
        function->explicit_cluster = true;
    else if (lexer_accept_text(lexer, ".blocksareclusters"))
        function->blocks_are_clusters = true;
    else if (lexer_accept_text(lexer, ".pragma"))
        lexer_skip_past(lexer, ';');
    else if (lexer_accept_text(lexer, ".abi_preserve") || lexer_accept_text(lexer, ".abi_preserve_control") ||
             lexer_accept_text(lexer, ".local_maxnreg") || lexer_accept_text(lexer, ".minperctamemory"))
        lexer_expect_count(lexer);
    else if (lexer_accept_text(lexer, ".language"))
        skip_languages(lexer);
    else
        return lexer_accept_text(lexer, ".noreturn");
    return true;
}

// A function that is declared and later defined is one PtxFunction.
static void declare_function(PtxParser *parser, Token name, PtxFunction function) {
    Lexer *lexer = &parser->lexer;
    const ScopeSymbol *earlier = map_get_name(&parser->state->symbols, name.start, name.length);
    if (earlier && (!earlier->function || (earlier->function->has_body && function.has_body)))
        lexer_fail(lexer, name, PTX_FAULT_MALFORMED, "'%.*s' is declared twice", TOKEN_TEXT(name));
    if (lexer_failed(lexer) || (earlier && !function.has_body)) return;
    PtxFunction *place = earlier ? earlier->function : lexer_alloc(lexer, parser->arena, 1, sizeof *place);
    if (!place) return;
    *place = function;
    if (function.has_body) place->definition = place;
    if (!earlier && declare_in_module(parser, (ScopeSymbol){.function = place, .name = name}) &&
        !ARRAY_PUSH(&parser->state->functions, place))
        lexer_no_memory(lexer);
}

// function = (".entry" | ".func" [".attribute" attributes] [parameters]) name [parameters] {tuning} ("{" ... "}" |
// [";"])
static void parse_function(PtxParser *parser, PtxVariable linkage) {
    Lexer *lexer = &parser->lexer;
    Token keyword = lexer_next(lexer);
    PtxFunction function = {.is_kernel = token_is(keyword, ".entry"),
                            .is_visible = linkage.is_visible,
                            .is_weak = linkage.is_weak,
                            .line = keyword.line,
                            .module = parser->module};
    Parameters results = {0}, parameters = {0};
    if (lexer_accept_text(lexer, ".attribute")) parse_attributes(parser);
    if (!function.is_kernel) parse_parameters(parser, &results);
    Token name = lexer_expect_name(lexer);
    function.name = lexer_copy_text(lexer, parser->arena, name);
    bool lists_parameters = lexer->token.kind == '(';
    parse_parameters(parser, &parameters);
    while (parse_tuning(lexer, &function)) continue;
    if (lexer->token.kind == '{') {
        PtxLazyBody lazy = {.block = lexer_skip_block(lexer)};
        lazy.declares_parameters = function.is_kernel && !lists_parameters && parser->module->version < 20;
        if (lazy.declares_parameters) find_parameters_in_body(parser, lazy.block, &parameters);
        function.lazy = lexer_copy(lexer, parser->arena, &lazy, 1, sizeof lazy);
        function.has_body = true;
        function.body_start = lazy.block.start;
        function.body_end = lazy.block.end;
    } else if (!lexer_accept(lexer, ';') && (parser->module->version >= 30 || lexer->token.kind != TOKEN_WORD)) {
        lexer_expected(lexer, "'{' or ';'"); // old compilers left a prototype's semicolon out
    }
    uint32_t registers = 0;
    function.results = keep_parameters(parser, &function, &results, &registers);
    function.result_count = results.count;
    function.parameters = keep_parameters(parser, &function, &parameters, &registers);
    function.parameter_count = parameters.count;
    declare_function(parser, name, function);
    ARRAY_FREE(&results);
    ARRAY_FREE(&parameters);
}

static PtxFunction *parse_function_name(PtxParser *parser) {
    Token name = lexer_expect_name(&parser->lexer);
    const ScopeSymbol *symbol = map_get_name(&parser->state->symbols, name.start, name.length);
    if (symbol && symbol->function) return symbol->function;
    lexer_fail(&parser->lexer, name, PTX_FAULT_MALFORMED, "'%.*s' is not a declared function", TOKEN_TEXT(name));
    return NULL;
}

// alias = ".alias" name "," name ";"
static void parse_alias(PtxParser *parser) {
    PtxFunction *alias = parse_function_name(parser);
    lexer_expect(&parser->lexer, ',');
    const PtxFunction *target = parse_function_name(parser);
    if (alias && target && !alias->has_body) alias->definition = target;
    lexer_expect(&parser->lexer, ';');
}

// statement = file | section | alias | target | pragma | loc | linkage (function | declaration)
static void parse_statement(PtxParser *parser) {
    Lexer *lexer = &parser->lexer;
    if (lexer_accept_text(lexer, ".file")) {
        parse_file(parser);
    } else if (lexer_accept_text(lexer, ".section")) {
        parse_section(parser);
    } else if (lexer_accept_text(lexer, ".nv_intermediate_source_section")) {
        lexer_skip_block(lexer);
    } else if (lexer_accept_text(lexer, ".alias")) {
        parse_alias(parser);
    } else if (lexer_accept_text(lexer, ".target")) {
        parse_target(lexer, parser->module);
    } else if (lexer_accept_text(lexer, ".pragma")) {
        lexer_skip_past(lexer, ';');
    } else if (lexer_accept_text(lexer, ".loc")) {
        while (lexer_accept(lexer, TOKEN_INTEGER)) continue;
    } else if (!lexer_accept(lexer, ';')) {
        PtxVariable linkage = parse_linkage(parser);
        if (token_is(lexer->token, ".entry") || token_is(lexer->token, ".func"))
            parse_function(parser, linkage);
        else if (starts_declaration(lexer->token))
            parse_declaration(parser, linkage, NULL);
        else
            lexer_expected(lexer, "a function or a declaration");
    }
}

static void finish_module(PtxModule *module, PtxError *error) {
    PtxModuleState *state = module->state;
    ARRAY_EACH (slot, &state->functions) {
        PtxFunction *function = *slot;
        if (function->definition && !function->definition->has_body) function->definition = NULL; // a vain alias
        // Whoever loads the module must know all of its variables.
        if (function->has_body && function->lazy->block.may_declare_globals && !ptx_body(function, error)) return;
    }
    state->is_complete = true;
    module->functions = (const PtxFunction *const *)state->functions.items;
    module->function_count = state->functions.count;
    module->variables = (const PtxVariable *const *)state->variables.items;
    module->variable_count = state->variables.count;
}

size_t byte_order_mark_size(const char *text, size_t size) {
    return size >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
}

static PtxModule *new_module(const char *name, const char *text, size_t size) {
    PtxModule *module = calloc(1, sizeof *module);
    PtxModuleState *state = calloc(1, sizeof *state);
    if (!module || !state) {
        free(module);
        free(state);
        return NULL;
    }
    pthread_mutex_init(&state->lock, NULL);
    *module = (PtxModule){.name = arena_string(&state->arena, name, strlen(name)),
                          .text = arena_string(&state->arena, text, size),
                          .text_size = size,
                          .state = state};
    if (module->name && module->text) return module;
    ptx_module_free(module);
    return NULL;
}

PtxModule *ptx_parse(const char *name, const char *text, size_t size, PtxError *error) {
    *error = (PtxError){0};
    while (size && !text[size - 1]) size--;
    if (size > PTX_LIMIT_TEXT) {
        ptx_fail(error, PTX_FAULT_UNSUPPORTED, "the PTX is over %d MiB long", PTX_LIMIT_TEXT >> 20);
        return NULL;
    }
    size_t mark = byte_order_mark_size(text, size);
    PtxModule *module = new_module(name, text + mark, size - mark);
    if (!module) {
        ptx_fail(error, PTX_FAULT_NO_MEMORY, "out of memory");
        return NULL;
    }
    PtxParser parser = parser_start(module, 0, 1, error);
    parse_header(&parser.lexer, module);
    while (parser.lexer.token.kind != TOKEN_END) parse_statement(&parser);
    if (parser.lexer.at != module->text + module->text_size)
        lexer_fail(&parser.lexer, parser.lexer.token, PTX_FAULT_MALFORMED, "stray byte 0x00");
    parser_free(&parser);
    if (!error->fault) finish_module(module, error);
    if (!error->fault) return module;
    ptx_module_free(module);
    return NULL;
}

void ptx_module_free(PtxModule *module) {
    if (!module) return;
    PtxModuleState *state = module->state;
    Map *maps[] = {&state->symbols,        &state->files,  &state->spellings,     &state->sections,
                   &state->section_labels, &state->frames, &state->inlined_calls, &state->source_variables};
    for (size_t i = 0; i < COUNT_OF(maps); i++) map_free(maps[i]);
    ARRAY_FREE(&state->registers);
    ARRAY_FREE(&state->functions);
    ARRAY_FREE(&state->variables);
    ARRAY_FREE(&state->section_texts);
    arena_free(&state->arena);
    pthread_mutex_destroy(&state->lock);
    free(state);
    free(module);
}

const PtxFunction *ptx_find_function(const PtxModule *module, const char *name) {
    const ScopeSymbol *symbol = map_get_name(&module->state->symbols, name, strlen(name));
    return symbol ? symbol->function : NULL;
}

const PtxVariable *ptx_find_variable(const PtxModule *module, const char *name) {
    const ScopeSymbol *symbol = map_get_name(&module->state->symbols, name, strlen(name));
    return symbol ? symbol->variable : NULL;
}
