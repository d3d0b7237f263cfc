// The user's name for an allocation.
//
// The best witness is the variable that the call's out-pointer points into. Where DWARF has none (a member of an
// object on the heap), the call's source text may. Either may turn out to be a wrapper's local that is only returned;
// the name is then whatever the wrapper's caller assigns it to.
#include "base/scan.h"
#include "launcher/symbols/internal.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

enum { LONGEST_NAME = 60, STATEMENT_LINES = 3, WRAPPER_LINES = 30 };

typedef struct Naming {
    Symbols *symbols;
    MachineFrame machine[MAX_MACHINE_FRAMES];
    SourceFrames frames;
    Text name;
    size_t owner; // the frame whose variable `name` is
} Naming;

static const char *skip_spaces(const char *text) { return text + strspn(text, " \t\r\n"); }

static void set_name(Naming *naming, const char *start, size_t length) {
    static const char this[] = "this->";
    if (length > strlen(this) && starts_with(start, this)) {
        start += strlen(this);
        length -= strlen(this);
    }
    naming->name.length = 0;
    text_append(&naming->name, start, length);
}

// Reads `count` lines from the frame's own on, without // comments. With `to_brace`, a brace in column 1 ends them.
static void read_lines(const HostFrame *frame, uint32_t count, bool to_brace, Text *text) {
    FILE *file = frame->file ? fopen(frame->file, "re") : NULL;
    if (!file) return;
    char *line = NULL;
    size_t capacity = 0;
    for (uint32_t number = 1; number < frame->line + count && getline(&line, &capacity, file) > 0; number++) {
        if (number < frame->line) continue;
        if (to_brace && line[0] == '}') break;
        const char *comment = strstr(line, "//");
        text_append(text, line, comment ? (size_t)(comment - line) : strlen(line));
        if (!to_brace && strchr(line, ';')) break;
    }
    free(line);
    fclose(file);
}

// The next place where the word stands by itself.
static const char *find_word(const char *text, const char *from, const char *word, size_t length) {
    for (const char *at = from; length && (at = memmem(at, strlen(at), word, length)); at++)
        if ((at == text || !is_in_identifier(at[-1])) && !is_in_identifier(at[length])) return at;
    return NULL;
}

// The length of the name, members and subscripts that start here: "job->in[i].data".
static size_t lvalue_length(const char *start) {
    const char *end = start;
    for (int depth = 0; *end && *end != ';' && *end != '\n'; end++) {
        if (*end == '[')
            depth++;
        else if (*end == ']' && depth)
            depth--;
        else if (end[0] == '-' && end[1] == '>')
            end++;
        else if (!depth && !is_in_identifier(*end) && *end != '.')
            break;
    }
    return end - start <= LONGEST_NAME && is_in_identifier(*start) && !isdigit((unsigned char)*start) ? end - start : 0;
}

// Takes x from "&x" in the statement, if only one argument has its address taken, or `first` and it is the first.
static bool name_from_address_of(Naming *naming, const char *statement, bool first) {
    const char *found = NULL;
    size_t length = 0;
    for (const char *at = statement; (at = strchr(at, '&')); at++) {
        const char *before = at, *start = at + 1 + strspn(at + 1, " (");
        while (before > statement && isspace((unsigned char)before[-1])) before--;
        if (before == statement || !strchr("(,)", before[-1]) || !lvalue_length(start)) continue;
        if (found && first && memchr(found, ';', at - found)) return false; // two calls share the line
        if (found && !first) return false;
        if (found) continue;
        found = start;
        length = lvalue_length(start);
    }
    if (found) set_name(naming, found, length);
    return found;
}

static void name_from_source(Naming *naming) {
    bool first = true;
    for (size_t i = 0; i < naming->frames.count && !naming->name.length; i++) {
        const HostFrame *frame = &naming->frames.items[i].shown;
        if (!frame->is_users) continue;
        Text statement = {0};
        read_lines(frame, STATEMENT_LINES, false, &statement);
        bool is_found = name_from_address_of(naming, text_string(&statement), first);
        text_free(&statement);
        if (is_found) naming->owner = i;
        if (!first) break; // one wrapper that passes the pointer on is as far as text can be trusted
        first = false;
    }
}

typedef struct PathSearch {
    Naming *naming;
    const char *variable;
} PathSearch;

// The innermost part that has the size of a pointer comes last.
static void take_path(const TypePart *part, void *context) {
    PathSearch *search = context;
    if (part->size != sizeof(void *)) return;
    search->naming->name.length = 0;
    text_printf(&search->naming->name, "%s%s", search->variable, part->path);
}

static void name_from_static(Naming *naming, HostBinary *binary, uint64_t address) {
    ElfSymbol symbol = binary_symbol_at(binary, address);
    Dwarf_Die variable, type;
    if (!symbol.name) return;
    if (binary_static_at(binary, symbol.start, &variable) && die_type(&variable, &type) &&
        die_string(&variable, DW_AT_name))
        type_parts_at(&type, address - symbol.start, take_path,
                      &(PathSearch){naming, die_string(&variable, DW_AT_name)});
    else if (symbol.size == sizeof(void *))
        text_printf(&naming->name, "%s", symbols_display_name(naming->symbols, symbol.name));
}

static void name_from_frame(Naming *naming, size_t index, uint64_t pointer) {
    const SourceFrame *frame = &naming->frames.items[index];
    const MachineFrame *machine = &naming->machine[frame->machine];
    if (pointer < machine->at.sp || pointer >= machine->at.cfa) return;
    FrameVariables variables = {0};
    frame_variables(machine->binary, machine->at.pc, &variables);
    ARRAY_EACH (variable, &variables) {
        uint64_t offset = pointer - frame_base(&machine->at, variable->base) - variable->offset;
        if (!variable->in_scope || variable->scope != frame->scope || offset >= variable->size) continue;
        type_parts_at(&variable->type, offset, take_path, &(PathSearch){naming, variable->name});
        naming->owner = index;
    }
    ARRAY_FREE(&variables);
}

// Whether the frame's function goes on to return the named variable, perhaps cast or wrapped.
static bool is_returned(const Naming *naming, const HostFrame *frame) {
    const char *name = text_string(&naming->name);
    size_t length = strcspn(name, ".[-");
    Text rest = {0};
    read_lines(frame, WRAPPER_LINES, true, &rest);
    bool found = false;
    const char *text = text_string(&rest);
    for (const char *at = text; !found && (at = find_word(text, at, "return", strlen("return"))); at++) {
        const char *use = find_word(text, at, name, length), *end = strchr(at, ';');
        found = use && end && use < end && use + length + strspn(use + length, " )}") == end;
    }
    text_free(&rest);
    return found && strcmp(frame->function ? frame->function : "main", "main") != 0;
}

// Takes x from the last "x =" before `call` in its statement.
static bool name_from_assignment(Naming *naming, const char *statement, const char *call) {
    const char *end = call;
    while (end > statement && end[-1] != ';' && end[-1] != '=') end--;
    if (end <= statement + 1 || *--end != '=' || strchr("=!<>", end[-1])) return false;
    while (end > statement && isspace((unsigned char)end[-1])) end--;
    for (const char *start = statement; start < end; start++) {
        if (start + lvalue_length(start) != end) continue;
        set_name(naming, start, end - start);
        return true;
    }
    return false;
}

// Takes the one variable that the frame's line declares, as in "thrust::device_vector<int> keys(n);".
static bool name_from_declaration(Naming *naming, const SourceFrame *frame) {
    const MachineFrame *machine = &naming->machine[frame->machine];
    DieScopes scopes;
    binary_scopes_at(machine->binary, machine->at.pc, &scopes);
    const char *found = NULL;
    for (size_t scope = frame->scope; scope < scopes.count; scope++) {
        if (scope > frame->scope && dwarf_tag(&scopes.dies[scope]) == DW_TAG_inlined_subroutine) break;
        Dwarf_Die child, type;
        FOR_EACH_CHILD (child, &scopes.dies[scope]) {
            if (dwarf_tag(&child) != DW_TAG_variable || die_number(&child, DW_AT_decl_line) != frame->shown.line ||
                !die_type(&child, &type) || type_size(&type) < sizeof(void *))
                continue;
            if (found) return false;
            found = die_string(&child, DW_AT_name);
        }
    }
    if (found) set_name(naming, found, strlen(found));
    return found;
}

// Names the value that the frame gets from its callee. Gives false if the frame only passes it on.
static bool name_from_caller(Naming *naming, size_t index) {
    const SourceFrame *frame = &naming->frames.items[index];
    const char *callee = naming->frames.items[index - 1].shown.function, *word = "";
    size_t length = callee ? unqualified_name(callee, &word) : 0;
    Text line = {0};
    read_lines(&frame->shown, 1, false, &line);
    const char *text = text_string(&line), *call = find_word(text, text, word, length);
    bool passes_on = starts_with(skip_spaces(text), "return") || strstr(text, "{ return ");
    bool is_ambiguous = call && find_word(text, call + length, word, length);
    if (is_ambiguous || (!passes_on && !(call && name_from_assignment(naming, text, call))))
        if (!name_from_declaration(naming, frame) && !naming->frames.items[naming->owner].shown.is_users)
            naming->name.length = 0;
    text_free(&line);
    return !passes_on;
}

static void follow_returns(Naming *naming) {
    for (size_t i = naming->owner + 1; i < naming->frames.count; i++) {
        const HostFrame *owner = &naming->frames.items[naming->owner].shown;
        if (owner->is_users && !is_returned(naming, owner)) return;
        if (naming->frames.items[i].shown.is_users && name_from_caller(naming, i)) naming->owner = i;
        if (!naming->name.length) return;
    }
    if (!naming->frames.items[naming->owner].shown.is_users) naming->name.length = 0;
}

void answer_result_name(Symbols *symbols, FieldReader *fields, Text *reply) {
    const char *stack = take_string(fields);
    uint64_t pointer = take_number(fields);
    const char *path = take_string(fields);
    uint64_t address = take_number(fields);
    Naming naming = {.symbols = symbols};
    expand_stack(symbols, naming.machine, decode_stack(symbols, stack, naming.machine), &naming.frames);

    HostBinary *binary = path ? binary_open(symbols, path) : NULL;
    if (binary) name_from_static(&naming, binary, address);
    if (!naming.name.length) {
        for (size_t i = 0; i < naming.frames.count && !naming.name.length; i++) name_from_frame(&naming, i, pointer);
        if (!naming.name.length) name_from_source(&naming);
        if (naming.name.length) follow_returns(&naming);
    }
    put_string(reply, naming.name.length ? text_string(&naming.name) : NULL);
    text_free(&naming.name);
    ARRAY_FREE(&naming.frames);
}
