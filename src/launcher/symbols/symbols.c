// The reader's life, its requests, and demangling.
#include "base/scan.h"
#include "launcher/symbols/internal.h"

#include <libiberty/demangle.h>
#include <string.h>

enum { LONGEST_DISPLAY_NAME = 72 };

Symbols *symbols_create(void) { return calloc(1, sizeof(Symbols)); }

void symbols_free(Symbols *symbols) {
    if (!symbols) return;
    size_t cursor = 0;
    for (HostBinary *binary; (binary = map_next(&symbols->binaries, &cursor));) binary_close(binary);
    map_free(&symbols->binaries);
    map_free(&symbols->display_names);
    arena_free(&symbols->arena);
    free(symbols);
}

const char *symbols_keep(Symbols *symbols, const char *text) {
    return arena_string(&symbols->arena, text, strlen(text));
}

void symbols_answer(Symbols *symbols, FieldReader *fields, Text *answer) {
    SymbolQuery kind = take_number(fields);
    const char *name;
    switch (kind) {
    case QUERY_DISPLAY_NAME:
        if ((name = take_string(fields))) put_string(answer, symbols_display_name(symbols, name));
        break;
    case QUERY_SIGNATURE:
        if ((name = take_string(fields))) put_string(answer, symbols_signature(symbols, name));
        break;
    case QUERY_RESULT_NAME: answer_result_name(symbols, fields, answer); break;
    default: answer_host_object(symbols, kind, fields, answer); break;
    }
}

// Under -rdc, nvcc makes a static name unique as __nv_static_LENGTH_ID_NAME.
static const char *without_static_prefix(const char *name) {
    static const char prefix[] = "__nv_static_";
    if (!starts_with(name, prefix)) return name;
    char *id;
    size_t length = strtoul(name + strlen(prefix), &id, 10);
    return length && length < strlen(id) && length + 2 < strlen(id) ? id + length + 2 : name;
}

// Removes each namespace that starts with this word; the user wrote none of them.
static void remove_namespaces(char *name, const char *word) {
    for (char *start = name; (start = strstr(start, word));) {
        char *end = start + strlen(word);
        while (is_in_identifier(*end)) end++;
        if (strncmp(end, "::", 2) == 0 && (start == name || !is_in_identifier(start[-1])))
            memmove(start, end + 2, strlen(end + 2) + 1);
        else
            start = end;
    }
}

// Libraries such as Thrust have names of a thousand characters. Shortens those, from the innermost template arguments
// out.
static void shorten_templates(char *name) {
    for (int deepest = 3; deepest > 0 && strlen(name) > LONGEST_DISPLAY_NAME; deepest--) {
        char *to = name;
        const char *open = NULL;
        int depth = 0;
        for (const char *from = name; *from; from++) {
            if (*from == '<' && ++depth == deepest) open = from;
            if (!open) *to++ = *from;
            if (*from != '>' || !depth || depth-- != deepest) continue;
            size_t length = from + 1 - open;
            const char *kept = length > strlen("<...>") ? "<...>" : open;
            length = min_u64(length, strlen("<...>"));
            to = (char *)memmove(to, kept, length) + length;
            open = NULL;
        }
        size_t rest = open ? strlen(open) : 0; // after an operator<
        if (open) memmove(to, open, rest);
        to[rest] = '\0';
    }
}

// Numba gives each kernel a tag of a hundred letters.
static void remove_abi_tags(char *name) {
    for (char *tag = name, *end; (tag = strstr(tag, "[abi:")) && (end = strchr(tag, ']'));)
        memmove(tag, end + 1, strlen(end + 1) + 1);
}

static const char *demangle(Symbols *symbols, const char *name, int options) {
    const char *plain = without_static_prefix(name);
    // By itself the demangler gives up at 1024 characters, to spare the stack. CUTLASS's kernels have longer names.
    enum { LONGEST_NAME = 8192 };
    if (strlen(plain) <= LONGEST_NAME) options |= DMGL_NO_RECURSE_LIMIT;
    char *demangled = cplus_demangle_v3(plain, options | DMGL_ANSI);
    if (!demangled) return plain;
    remove_namespaces(demangled, "(anonymous namespace)");
    remove_abi_tags(demangled);
    remove_namespaces(demangled, "__main__");
    remove_namespaces(demangled, "_INTERNAL_");
    remove_namespaces(demangled, "THRUST_");
    remove_namespaces(demangled, "CUB_");
    if (!(options & DMGL_PARAMS)) shorten_templates(demangled);
    const char *kept = symbols_keep(symbols, demangled);
    free(demangled);
    return kept ? kept : name;
}

const char *symbols_display_name(Symbols *symbols, const char *name) {
    if (!name || name[0] != '_') return name;
    size_t length = strlen(name);
    const char *shown = map_get_name(&symbols->display_names, name, length), *key;
    if (shown) return shown;
    if (!(key = symbols_keep(symbols, name))) return name;
    shown = demangle(symbols, key, 0);
    return map_put_name(&symbols->display_names, key, length, (void *)shown) ? shown : name;
}

const char *symbols_signature(Symbols *symbols, const char *name) {
    return demangle(symbols, name, DMGL_PARAMS | DMGL_RET_DROP);
}
