#include "ptx/cubin_ptx.h"

#include "base/map.h"
#include "base/scan.h"
#include "ptx/cubin.h"
#include "ptx/line_join.h"

#include <string.h>

// With -rdc the name goes on with a hash of the text, and the unit's table of PTX lines names it as its one file.
static const char copy_section[] = ".nv_debug_ptx_txt";
static const char names_section[] = ".debug_str";

typedef struct CubinTables {
    const Text *cubin;
    Elf64_Ehdr header;
    LineTable to_ptx, to_source;
    Elf64_Shdr names; // .debug_str
} CubinTables;

static bool is_carried(const Text *cubin, const Elf64_Shdr *section) {
    size_t mark = strlen(CARRIED_PTX_MARK);
    return section->sh_type == SHT_PROGBITS && !section->sh_name && section->sh_size > mark &&
           memcmp(cubin->bytes + section->sh_offset, CARRIED_PTX_MARK, mark) == 0;
}

static bool is_copy(const Text *cubin, const Elf64_Ehdr *header, const Elf64_Shdr *section) {
    return section->sh_type == SHT_PROGBITS && section->sh_size &&
           starts_with(cubin_section_name(cubin, header, section), copy_section);
}

bool cubin_has_ptx(const Text *cubin) {
    Elf64_Ehdr header;
    Elf64_Shdr section;
    if (!cubin_fetch_header(cubin, &header)) return false;
    for (size_t i = 0; i < header.e_shnum; i++)
        if (cubin_fetch_section(cubin, &header, i, &section) &&
            (is_carried(cubin, &section) || is_copy(cubin, &header, &section)))
            return true;
    return false;
}

static Text *add_module(CubinPtx *ptx, PtxError *error) {
    if (ARRAY_PUSH(&ptx->modules, (Text){0})) return &ptx->modules.items[ptx->modules.count - 1];
    ptx_fail(error, PTX_FAULT_NO_MEMORY, "out of memory");
    return NULL;
}

static void read_carried(const CubinTables *tables, CubinPtx *ptx, PtxError *error) {
    size_t mark = strlen(CARRIED_PTX_MARK);
    Elf64_Shdr section;
    for (size_t i = 0; i < tables->header.e_shnum; i++) {
        if (!cubin_fetch_section(tables->cubin, &tables->header, i, &section) || !is_carried(tables->cubin, &section))
            continue;
        Text *module = add_module(ptx, error);
        if (!module) return;
        text_append(module, tables->cubin->bytes + section.sh_offset + mark, section.sh_size - mark);
        if (module->failed) ptx_fail(error, PTX_FAULT_NO_MEMORY, "out of memory");
    }
}

// A zero byte ends each line. The linker puts equal modules, such as empty ones, into one section; one is enough.
static Text take_copy(const Text *cubin, const Elf64_Shdr *section) {
    Text copy = {0};
    text_append(&copy, "\n", 1);
    text_append(&copy, cubin->bytes + section->sh_offset, section->sh_size);
    if (copy.failed) return copy;
    for (char *at = copy.bytes; (at = memchr(at, 0, copy.bytes + copy.length - at));) *at = '\n';
    const char *first = strstr(copy.bytes, "\n.version"), *second = first ? strstr(first + 1, "\n.version") : NULL;
    if (second) copy.length = second - copy.bytes;
    memmove(copy.bytes, copy.bytes + 1, --copy.length);
    copy.bytes[copy.length] = '\0';
    return copy;
}

static const char *copy_name_of(const LineUnit *unit) {
    return unit->files.count ? unit->files.items[0].name : copy_section;
}

// Each string of a module's .debug_str has left its label in the copy.
static size_t count_names(const Text *copy) {
    size_t count = 0;
    for (const char *at = copy->bytes; (at = strstr(at, "__info_string")); at++) count++;
    return count;
}

// Only its labels are left. We write the section anew, and ptxas -c fails on a module that has two.
static void blank_names(Text *copy) {
    for (char *at = copy->bytes; (at = strstr(at, "\n.section"));) {
        const char *name = ++at + strlen(".section");
        if (!starts_with(name + strspn(name, " \t"), names_section)) continue;
        for (const char *end = strchr(at, '}'); end && at <= end; at++)
            if (*at != '\n') *at = ' ';
    }
}

static const char *skip_names(const char *names, const char *end, size_t count) {
    for (; count && names && names < end; count--) names += strlen(names) + 1;
    return count ? NULL : names;
}

typedef struct ModuleCopy {
    Text text;
    ModuleLines lines;
} ModuleCopy;

typedef ARRAY(ModuleCopy) ModuleCopies;

// The linker joins the modules' strings in their order, but leaves each table counting from the module's first.
static void share_out_names(const CubinTables *tables, ModuleCopies *copies) {
    const char *start = tables->cubin->bytes + tables->names.sh_offset, *end = start + tables->names.sh_size;
    const char *next = start;
    ARRAY_EACH (copy, copies) {
        copy->lines.names = next;
        next = copies->count == 1 ? end : skip_names(next, end, count_names(&copy->text));
        if (next) copy->lines.names_size = next - copy->lines.names;
    }
    ARRAY_EACH (copy, copies)
        if (next != end) copy->lines.names_size = 0;
}

static bool find_copies(const CubinTables *tables, ModuleCopies *copies) {
    static const LineUnit no_lines;
    Map units = {0};
    bool has_room = true;
    for (size_t i = tables->to_ptx.count; has_room && i--;) {
        LineUnit *unit = &tables->to_ptx.items[i];
        has_room = map_put_name(&units, copy_name_of(unit), strlen(copy_name_of(unit)), unit);
    }
    Elf64_Shdr section;
    for (size_t i = 0; has_room && i < tables->header.e_shnum; i++) {
        if (!cubin_fetch_section(tables->cubin, &tables->header, i, &section) ||
            !is_copy(tables->cubin, &tables->header, &section))
            continue;
        const char *name = cubin_section_name(tables->cubin, &tables->header, &section);
        const LineUnit *unit = map_get_name(&units, name, strlen(name));
        ModuleCopy copy = {take_copy(tables->cubin, &section), {unit ?: &no_lines, &no_lines}};
        if (unit && tables->to_source.count == tables->to_ptx.count)
            copy.lines.to_source = &tables->to_source.items[unit - tables->to_ptx.items];
        has_room = !copy.text.failed && ARRAY_PUSH(copies, copy);
        if (!has_room) text_free(&copy.text);
    }
    map_free(&units);
    return has_room;
}

// Whether the cubin exports a function that no table of PTX lines covers.
static bool has_code_without_ptx(const CubinTables *tables, bool *is_covered) {
    ARRAY_EACH (unit, &tables->to_ptx)
        ARRAY_EACH (row, &unit->rows)
            if (row->address.section < tables->header.e_shnum) is_covered[row->address.section] = true;
    Elf64_Shdr symbols;
    Elf64_Sym symbol;
    if (!cubin_find_section(tables->cubin, &tables->header, ".symtab", &symbols)) return false;
    for (uint64_t at = 0; at + sizeof symbol <= symbols.sh_size; at += sizeof symbol)
        if (cubin_fetch(tables->cubin, symbols.sh_offset + at, &symbol, sizeof symbol) &&
            ELF64_ST_TYPE(symbol.st_info) == STT_FUNC &&
            (ELF64_ST_BIND(symbol.st_info) == STB_GLOBAL || symbol.st_other & CUBIN_KERNEL_FLAG) && symbol.st_shndx &&
            symbol.st_shndx < tables->header.e_shnum && !is_covered[symbol.st_shndx])
            return true;
    return false;
}

static void read_copies(CubinTables *tables, CubinPtx *ptx, PtxError *error) {
    ModuleCopies copies = {0};
    bool *is_covered = calloc(tables->header.e_shnum, sizeof *is_covered);
    if (!cubin_find_section(tables->cubin, &tables->header, names_section, &tables->names))
        tables->names = (Elf64_Shdr){0};
    if (is_covered && line_table_read(tables->cubin, ".nv_debug_line_sass", &tables->to_ptx) &&
        line_table_read(tables->cubin, ".debug_line", &tables->to_source) && find_copies(tables, &copies)) {
        share_out_names(tables, &copies);
        ptx->is_partial = has_code_without_ptx(tables, is_covered);
    } else {
        ptx_fail(error, PTX_FAULT_NO_MEMORY, "out of memory");
    }
    ARRAY_EACH (copy, &copies) {
        Text *module = error->fault ? NULL : add_module(ptx, error);
        blank_names(&copy->text);
        UNUSED bool is_joined = module && line_join(&copy->text, &copy->lines, module, error);
        text_free(&copy->text);
    }
    ARRAY_FREE(&copies);
    free(is_covered);
    line_table_free(&tables->to_ptx);
    line_table_free(&tables->to_source);
}

bool cubin_ptx_read(const Text *cubin, CubinPtx *ptx, PtxError *error) {
    *error = (PtxError){0};
    CubinTables tables = {cubin};
    if (!cubin_has_ptx(cubin) || !cubin_fetch_header(cubin, &tables.header)) return true;
    // What we carried is the compiler's own output, with all of its debug information.
    read_carried(&tables, ptx, error);
    if (!error->fault && !ptx->modules.count) read_copies(&tables, ptx, error);
    return !error->fault;
}

void cubin_ptx_free(CubinPtx *ptx) {
    ARRAY_EACH (module, &ptx->modules) text_free(module);
    ARRAY_FREE(&ptx->modules);
}
