// From return addresses to source lines, and which of them are the user's.
#include "base/scan.h"
#include "launcher/symbols/internal.h"

#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

static const char *const foreign_sources[] = {
    "/usr/include/*",
    "/usr/lib/*",
    "*/include/c++/*",
    "*/lib/gcc/*",
    "*/lib/clang/*",
    "*/sysroot/usr/include/*",
    "*/targets/*-linux/include/*",
    "*/bin/../include/*",
    "*/bin/..//include/*",
    "/usr/local/cuda*/include/*",
    "/opt/cuda*/include/*",
    "*-packages/nvidia/*",
    "*/triton/language/*",
    "*/Python-3.*/*",
    "*/include/cccl/*",
    "*/libsanitizer/*",
    "*/compiler-rt/*",
    "*/crt/link.stub",
    "*tmpxft_*",
    "*.cudafe1.*",
};

// These two judge frames that have no line.
static const char *const foreign_objects[] = {"/lib/*",          "/lib64/*",         "/usr/lib/*",    "/usr/lib64/*",
                                              "*/libstdc++.so*", "*/libcudart*.so*", "*/libcupti.so*"};
static const char *const foreign_functions[] = {
    "cuda[A-Z]*", "libcudart_static_*", "__cuda*",   "__nv_*", "__sti____cuda*",
    "std::*",     "__gnu_cxx::*",       "thrust::*", "cub::*", "cuda::*",
};

// Python's bindings, which may come with debug information.
static const char *const binding_objects[] = {"*-packages/cuda/*", "*-packages/numba*", "*-packages/cupy*",
                                              "*/lib-dynload/*"};

static bool matches_any(const char *text, const char *const *patterns, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (fnmatch(patterns[i], text, 0) == 0) return true;
    return false;
}

bool symbols_is_users_file(const char *path) {
    return path && !matches_any(path, foreign_sources, COUNT_OF(foreign_sources));
}

size_t decode_stack(Symbols *symbols, const char *encoded, MachineFrame frames[MAX_MACHINE_FRAMES]) {
    size_t count = 0;
    while (encoded && *encoded && count + 2 <= MAX_MACHINE_FRAMES) {
        uint64_t numbers[5];
        char *end, path[PATH_MAX];
        for (size_t i = 0; i < COUNT_OF(numbers); i++, encoded = end + 1) {
            numbers[i] = strtoull(encoded, &end, 16);
            if (*end != ' ') return count;
        }
        size_t length = numbers[4];
        if (length >= sizeof path || strnlen(encoded, length + 1) <= length) break;
        snprintf(path, sizeof path, "%.*s", (int)length, encoded);
        encoded += length + 1;
        HostBinary *binary = binary_open(symbols, path);
        if (!binary) break;
        MachineFrame frame = {binary, {.pc = numbers[0], .sp = numbers[1], .cfa = numbers[2], .bp = numbers[3]}};
        count += find_tail_caller(&frame, count ? &frames[count - 1] : NULL, &frames[count]);
        frames[count++] = frame;
    }
    return count;
}

size_t unqualified_name(const char *function, const char **start) {
    const char *end = function + strlen(function);
    for (int depth = 0; end > function && (depth > 0 || end[-1] == '>'); end--)
        depth += (end[-1] == '>') - (end[-1] == '<');
    for (*start = end; *start > function && is_in_identifier((*start)[-1]);) --*start;
    return end - *start;
}

static const char *absolute_path(Symbols *symbols, CompileUnit *unit, const char *file) {
    const char *folder = die_string(&unit->skeleton, DW_AT_comp_dir);
    if (!file || *file == '/' || !folder) return file;
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, file);
    return symbols_keep(symbols, path);
}

static void place_at_address(Symbols *symbols, CompileUnit *unit, HostFrame *frame) {
    Dwarf_Line *row = dwarf_getsrc_die(&unit->skeleton, frame->address);
    int line = 0;
    if (!row || dwarf_lineno(row, &line) || line <= 0) return;
    frame->file = absolute_path(symbols, unit, dwarf_linesrc(row, NULL, NULL));
    frame->line = line;
}

static void place_at_call(Symbols *symbols, CompileUnit *unit, Dwarf_Die *inlined, HostFrame *frame) {
    Dwarf_Files *files;
    size_t count;
    frame->file = NULL;
    frame->line = die_number(inlined, DW_AT_call_line);
    if (frame->line && !dwarf_getsrcfiles(&unit->skeleton, &files, &count))
        frame->file =
            absolute_path(symbols, unit, dwarf_filesrc(files, die_number(inlined, DW_AT_call_file), NULL, NULL));
    if (!frame->file) frame->line = 0;
}

static const char *die_function_name(Symbols *symbols, Dwarf_Die *function) {
    const char *mangled = die_string(function, DW_AT_linkage_name);
    return mangled ? symbols_display_name(symbols, mangled) : die_string(function, DW_AT_name);
}

// The optimiser's copies of a function have suffixes, such as "main.cold".
static const char *symbol_function_name(Symbols *symbols, const char *symbol) {
    const char *plain = symbol;
    if (strchr(symbol, '.')) plain = arena_string(&symbols->arena, symbol, strcspn(symbol, "."));
    return symbols_display_name(symbols, plain);
}

// Columns stay 0: the host compiler sees nvcc's rewriting of each line, not the user's text.
static bool expand_frame(Symbols *symbols, const MachineFrame *machine, size_t index, SourceFrames *expanded) {
    SourceFrame frame = {{.object = machine->binary->path, .address = machine->at.pc}, index, 0};
    DieScopes scopes;
    binary_scopes_at(machine->binary, machine->at.pc, &scopes);
    if (scopes.unit) place_at_address(symbols, scopes.unit, &frame.shown);
    for (size_t scope = scopes.count; scope-- > 1;) {
        Dwarf_Die *die = &scopes.dies[scope];
        if (dwarf_tag(die) != DW_TAG_inlined_subroutine) continue;
        SourceFrame inlined = {frame.shown, index, scope};
        inlined.shown.function = die_function_name(symbols, die);
        if (!ARRAY_PUSH(expanded, inlined)) return false;
        place_at_call(symbols, scopes.unit, die, &frame.shown);
    }
    const char *symbol = binary_symbol_at(machine->binary, machine->at.pc).name;
    if (symbol)
        frame.shown.function = symbol_function_name(symbols, symbol);
    else if (scopes.count)
        frame.shown.function = die_function_name(symbols, &scopes.dies[0]);
    return ARRAY_PUSH(expanded, frame);
}

// nvcc turns a kernel into a host function of the same name and line, which calls __device_stub_MANGLED.
static bool is_stub_of(const char *function, const char *stub) {
    const char *start;
    int length = (int)unqualified_name(function, &start);
    char mangled[256];
    snprintf(mangled, sizeof mangled, "%d%.*s", length, length, start);
    return strstr(stub, mangled);
}

static void mark_users(SourceFrames *frames) {
    const char *stub = NULL;
    ARRAY_EACH (source, frames) {
        HostFrame *frame = &source->shown;
        const char *function = frame->function ? frame->function : "";
        if (strstr(function, "__device_stub_")) {
            if (!stub) stub = function;
            continue;
        }
        if (frame->file)
            frame->is_users = symbols_is_users_file(frame->file);
        else
            frame->is_users = !matches_any(frame->object, foreign_objects, COUNT_OF(foreign_objects)) &&
                              !matches_any(function, foreign_functions, COUNT_OF(foreign_functions));
        if (matches_any(frame->object, binding_objects, COUNT_OF(binding_objects))) frame->is_users = false;
        if (stub && is_stub_of(function, stub)) frame->is_users = false;
        stub = NULL;
    }
}

void expand_stack(Symbols *symbols, const MachineFrame *frames, size_t count, SourceFrames *expanded) {
    for (size_t i = 0; i < count && expand_frame(symbols, &frames[i], i, expanded); i++) {
        const char *function = expanded->items[expanded->count - 1].shown.function;
        if (function && strcmp(function, "main") == 0) break;
    }
    mark_users(expanded);
}

size_t symbols_stack(Symbols *symbols, const char *encoded, const HostFrame **frames) {
    MachineFrame machine[MAX_MACHINE_FRAMES];
    SourceFrames expanded = {0};
    expand_stack(symbols, machine, decode_stack(symbols, encoded, machine), &expanded);
    expand_python_frames(symbols, encoded, &expanded);
    HostFrame *shown = ARENA_NEW(&symbols->arena, HostFrame, expanded.count);
    size_t count = shown ? expanded.count : 0;
    for (size_t i = 0; i < count; i++) shown[i] = expanded.items[i].shown;
    ARRAY_FREE(&expanded);
    *frames = shown;
    return count;
}
