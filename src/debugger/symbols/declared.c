// With -lineinfo alone, PTX names no variables. gdb would say that there is no such symbol, or show a global of the
// same name. So the names that the source declares are listed, with no location, and gdb calls them optimised out.
#include "base/scan.h"
#include "debugger/symbols/writer.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

enum { MAX_SOURCE_BYTES = 1 << 24, MAX_LINES = 2000 };

// Gives "" for a file that cannot be read.
static const char *source_text(DwarfWriter *writer, const char *path) {
    const char *known = map_get_name(&writer->sources, path, strlen(path));
    if (known) return known;
    struct stat status;
    FILE *file =
        !stat(path, &status) && S_ISREG(status.st_mode) && status.st_size < MAX_SOURCE_BYTES ? fopen(path, "re") : NULL;
    char *text = file ? arena_alloc(&writer->arena, status.st_size + 1, 1) : NULL;
    if (text) text[fread(text, 1, status.st_size, file)] = '\0';
    if (file) fclose(file);
    known = text ? text : "";
    writer->failed |= !map_put_name(&writer->sources, path, strlen(path), (void *)known);
    return known;
}

static const char *skip_lines(const char *at, uint32_t count) {
    for (; count && *at; count--) at += strcspn(at, "\n") + (strchr(at, '\n') != NULL);
    return at;
}

static bool ends_with_word(const char *start, const char *end, const char *word) {
    size_t length = strlen(word);
    return (size_t)(end - start) >= length && !strncmp(end - length, word, length) &&
           (end - length == start || !is_in_identifier(end[-1 - (ptrdiff_t)length]));
}

// declaration = type-name (" " | " *" | "* " | " &" | "& ") name ("=" | ";" | "," | ")" | "[")
static bool is_declared(const char *start, const char *name, const char *end) {
    end += strspn(end, " \t");
    if (!*end || !strchr("=;,)[", *end) || (*end == '=' && end[1] == '=') || isdigit((unsigned char)*name))
        return false;
    const char *type_end = name;
    unsigned spaces = 0;
    for (; type_end > start && strchr(" *&", type_end[-1]); type_end--) spaces += type_end[-1] == ' ';
    return spaces == 1 && type_end > start && is_in_identifier(type_end[-1]) &&
           !ends_with_word(start, type_end, "return") && !ends_with_word(start, type_end, "else") &&
           !ends_with_word(start, type_end, "goto");
}

void declare_optimized_out(DwarfWriter *writer, DwarfEntry *scope, DwarfEntry *type, LineSpan span) {
    if (!span.file || span.last - span.first > MAX_LINES) return;
    const char *start = skip_lines(source_text(writer, span.file), span.first - 1);
    const char *end = skip_lines(start, span.last - span.first + 1);
    Map seen = {0};
    for (const char *at = start, *name; at < end;) {
        for (name = at; is_in_identifier(*at); at++) continue;
        if (at == name) {
            at += *at == '/' && at[1] == '/' ? strcspn(at, "\n") : 1;
        } else if (is_declared(start, name, at) && !map_get_name(&seen, name, at - name)) {
            DwarfEntry *variable = entry_add(writer, scope, DW_TAG_variable);
            entry_set_name(writer, variable, arena_string(&writer->arena, name, at - name));
            entry_set_type(writer, variable, type);
            writer->failed |= !map_put_name(&seen, name, at - name, variable);
        }
    }
    map_free(&seen);
}

void span_include(LineSpan *span, const SourcePoint *point) {
    if (!span->file) *span = (LineSpan){point->file, point->line, point->line};
    if (span->file != point->file) return;
    span->first = min_u64(span->first, point->line);
    span->last = max_u64(span->last, point->line);
}
