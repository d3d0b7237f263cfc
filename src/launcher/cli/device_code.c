#include "launcher/cli/device_code.h"

#include "ptx/cubin.h"

#include <gelf.h>
#include <string.h>

static bool starts_with(const uint8_t *bytes, size_t size, const char *magic) {
    return size >= strlen(magic) && memcmp(bytes, magic, strlen(magic)) == 0;
}

// Gives whether the whole file is one module.
static bool identify(DeviceCode *code, const char *name, const uint8_t *bytes, size_t size) {
    code->format = "unknown";
    code->host_bits = host_word_size(bytes, size);
    word_sizes_note(&code->word_sizes, code->host_bits, name, NULL);
    size_t cursor = 0, found_size;
    const void *found;
    if (starts_with(bytes, size, ELFMAG)) {
        code->format = code->host_bits ? "ELF" : "cubin";
        return !code->host_bits;
    }
    if (code->host_bits) {
        code->format = size > 3 && bytes[3] == 0xfe ? "macOS" : "Windows";
    } else if (starts_with(bytes, size, "!<arch>\n")) {
        code->format = "archive";
        word_sizes_note_archive(&code->word_sizes, name, bytes, size);
        bool is_narrow = code->word_sizes.narrow.length, is_wide = code->word_sizes.wide.length;
        code->host_bits = is_narrow == is_wide ? 0 : is_narrow ? 32 : 64;
    } else if (starts_with(bytes, size, "\x50\xed\x55\xba")) {
        code->format = "fatbin";
        return !image_find_fatbin(bytes, size, &cursor, &found, &found_size) || found != bytes;
    } else if (size && memmem(bytes, strnlen((const char *)bytes, size), ".version", strlen(".version"))) {
        code->format = "PTX";
        return true;
    }
    return false;
}

static bool add_cubin_kernels(DeviceCode *code, FoundModule *module, Elf *elf, Elf_Scn *table, size_t names) {
    Elf_Data *data = elf_getdata(table, NULL);
    GElf_Sym symbol;
    for (int i = 0; data && gelf_getsym(data, i, &symbol); i++) {
        const char *name = elf_strptr(elf, names, symbol.st_name);
        if (!name || GELF_ST_TYPE(symbol.st_info) != STT_FUNC || !(symbol.st_other & CUBIN_KERNEL_FLAG)) continue;
        name = arena_string(&code->arena, name, strlen(name));
        if (!name || !ARRAY_PUSH(&module->kernels, (FoundKernel){name})) return false;
    }
    return true;
}

static bool read_cubin(DeviceCode *code, FoundModule *module, const ImageEntry *entry) {
    Text content = {0};
    PtxError error = {0};
    bool succeeded = true;
    elf_version(EV_CURRENT);
    Elf *elf = image_entry_content(entry, &content, &error) ? elf_memory(content.bytes, content.length) : NULL;
    size_t section_names = 0;
    if (!elf && !module->error.fault) module->error = error;
    if (elf) elf_getshdrstrndx(elf, &section_names);
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section)) && gelf_getshdr(section, &header);) {
        const char *name = elf_strptr(elf, section_names, header.sh_name);
        module->has_lines |= name && strcmp(name, ".debug_line") == 0;
        module->has_debug_info |= name && strcmp(name, ".debug_info") == 0;
        if (header.sh_type == SHT_SYMTAB) succeeded &= add_cubin_kernels(code, module, elf, section, header.sh_link);
    }
    elf_end(elf);
    text_free(&content);
    return succeeded;
}

static bool add_ptx_kernel(DeviceCode *code, FoundModule *module, const PtxFunction *function) {
    FoundParameter *parameters = ARENA_NEW(&code->arena, FoundParameter, function->parameter_count + 1);
    for (size_t i = 0; parameters && i < function->parameter_count; i++) {
        const PtxVariable *parameter = &function->parameters[i];
        parameters[i] = (FoundParameter){arena_string(&code->arena, parameter->name, strlen(parameter->name)),
                                         parameter->type, parameter->align, parameter->offset, parameter->size};
        if (!parameters[i].name) return false;
    }
    const char *name = arena_string(&code->arena, function->name, strlen(function->name));
    return name && parameters &&
           ARRAY_PUSH(&module->kernels, (FoundKernel){name, parameters, function->parameter_count});
}

static bool read_ptx(DeviceCode *code, FoundModule *module, const PtxModule *ptx) {
    module->has_lines |= ptx->has_lines;
    module->has_debug_info |= ptx->has_debug_info;
    for (size_t i = 0; i < ptx->function_count; i++) {
        const PtxFunction *function = ptx->functions[i];
        PtxError error = {0};
        if (function->has_body && !ptx_body(function, &error) && !module->error.fault) module->error = error;
        if (function->is_kernel && function->has_body && !add_ptx_kernel(code, module, function)) return false;
    }
    return true;
}

// A module's PTX, while it is being read.
typedef struct ParsedEntries {
    PtxModule **of_entry;   // NULL for one that is not PTX, or could not be parsed
    const PtxModule *shown; // the newest of those
} ParsedEntries;

static bool read_entries(DeviceCode *code, FoundModule *module, const char *name, ParsedEntries *parsed) {
    if (!image_unpack_ptx(&module->image, 0, &module->error) && module->error.fault == PTX_FAULT_NO_MEMORY)
        return false;
    parsed->of_entry = calloc(module->image.entries.count + 1, sizeof(PtxModule *));
    if (!parsed->of_entry) return false;
    for (size_t i = 0; i < module->image.entries.count; i++) {
        ImageEntry *entry = &module->image.entries.items[i];
        PtxError error = {0};
        PtxModule *ptx = entry->kind == IMAGE_ENTRY_PTX ? image_entry_parse(entry, name, &error) : NULL;
        if (error.fault && !module->error.fault) module->error = error;
        if ((parsed->of_entry[i] = ptx) && (!parsed->shown || ptx->architecture > parsed->shown->architecture))
            parsed->shown = ptx;
        unsigned bits = ptx && module_address_bits(ptx)     ? ptx->address_bits
                        : module->image.format == IMAGE_PTX ? 0
                                                            : entry->address_bits;
        if (bits && (!module->address_bits || bits != code->host_bits)) module->address_bits = bits;
        if (entry->is_in_cubin && !(entry->source = arena_string(&code->arena, entry->source, entry->source_length)))
            return false;
    }
    if (!parsed->shown) {
        const ImageEntry *cubin = image_choose(&module->image, 0, IMAGE_ENTRY_MACHINE_CODE, 0);
        return !cubin || read_cubin(code, module, cubin);
    }
    // Each of a linked cubin's units has kernels of its own.
    for (size_t i = 0; i < module->image.entries.count; i++) {
        const PtxModule *ptx = parsed->of_entry[i];
        if (ptx && (ptx == parsed->shown || module->image.entries.items[i].is_in_cubin) && !read_ptx(code, module, ptx))
            return false;
    }
    return true;
}

static bool ptx_misfits(const PtxModule *ptx, const Profile *profile, Symbols *symbols, Misfit *misfit) {
    if (!ptx) return false;
    if (module_misfits(ptx, profile, misfit)) return true;
    for (size_t i = 0; i < ptx->function_count; i++) {
        const PtxFunction *kernel = ptx->functions[i];
        if (kernel->is_kernel &&
            kernel_misfits(kernel, symbols ? symbols_display_name(symbols, kernel->name) : kernel->name, profile,
                           misfit))
            return true;
    }
    return false;
}

// An image's cubins are built alike, so one tells of all.
static bool cubins_hold_ptx(const Image *image) {
    const ImageEntry *ptx = image_choose(image, 0, IMAGE_ENTRY_PTX, 0);
    if (!ptx || ptx->is_in_cubin) return ptx;
    const ImageEntry *cubin = image_choose(image, 0, IMAGE_ENTRY_MACHINE_CODE, 0);
    return cubin && image_entry_holds_ptx(cubin);
}

static void judge_module(const DeviceCode *code, FoundModule *module, const ParsedEntries *parsed) {
    if (module->error.fault == PTX_FAULT_MALFORMED ||
        address_size_misfits(module->address_bits, code->host_bits, &module->misfit))
        return;
    const Image *image = &module->image;
    bool has_ptx_in_cubins = cubins_hold_ptx(image);
    const Profile *profiles;
    for (size_t i = 0, count = profile_list(&profiles); i < count; i++) {
        const Profile *profile = &profiles[i];
        bool has_cubin = image_choose(image, 0, IMAGE_ENTRY_MACHINE_CODE, profile->architecture);
        const ImageEntry *entry = image_choose(image, 0, IMAGE_ENTRY_PTX, profile->architecture);
        bool has_ptx = entry && !entry->is_in_cubin, is_asked = profile == code->device;
        Misfit misfit = {0};
        bool misfits = has_ptx ? ptx_misfits(parsed->of_entry[entry - image->entries.items], profile,
                                             is_asked ? code->symbols : NULL, &misfit)
                               : unit_misfits(image, 0, profile, &misfit);
        module->runs_on.card |= (ProfileSet)(has_cubin || !misfits) << i;
        module->runs_on.virtual_device |= (ProfileSet)(has_ptx ? !misfits : has_cubin && has_ptx_in_cubins) << i;
        if (is_asked && !has_cubin)
            module->misfit = (Misfit){misfit.cause, misfit.reason, misfit.hint};
        else
            misfit_free(&misfit);
    }
}

static bool add_to_totals(DeviceCode *code, const FoundModule *module) {
    ARRAY_EACH (kernel, &module->kernels) {
        size_t length = strlen(kernel->name);
        KernelTotal *total = map_get_name(&code->kernels, kernel->name, length);
        if (!total && (!(total = ARENA_NEW(&code->arena, KernelTotal, 1)) ||
                       !map_put_name(&code->kernels, kernel->name, length, total)))
            return false;
        total->runs_on.card |= module->runs_on.card;
        total->runs_on.virtual_device |= module->runs_on.virtual_device;
        total->has_ptx |= kernel->parameters != NULL;
    }
    return true;
}

static void drop_payloads(FoundModule *module, ParsedEntries *parsed) {
    for (size_t i = 0; parsed->of_entry && i < module->image.entries.count; i++)
        if (parsed->of_entry[i]) ptx_module_free(parsed->of_entry[i]);
    free(parsed->of_entry);
    ARRAY_EACH (text, &module->image.unpacked) text_free(text);
    ARRAY_EACH (entry, &module->image.entries) entry->payload = NULL;
}

static void module_free(FoundModule *module) {
    image_free(&module->image);
    misfit_free(&module->misfit);
    ARRAY_FREE(&module->kernels);
}

static bool add_module(DeviceCode *code, const char *name, const uint8_t *file, uint64_t offset, size_t size,
                       bool is_string) {
    FoundModule module = {.offset = offset, .is_string = is_string};
    ParsedEntries parsed = {0};
    bool is_read = image_read(file + offset, size, &module.image, &module.error);
    if (!is_read) module.image = (Image){0};
    bool succeeded =
        (!is_read || read_entries(code, &module, name, &parsed)) && module.error.fault != PTX_FAULT_NO_MEMORY;
    // Text that only looks like PTX is no module, and nor is the empty machine code that nvcc's link step adds.
    bool is_noise = is_string ? module.error.fault || !module.kernels.count
                              : code->host_bits && !module.error.fault && !parsed.shown && !module.kernels.count &&
                                    !image_choose(&module.image, 0, IMAGE_ENTRY_OTHER, 0);
    if (succeeded && !is_noise) judge_module(code, &module, &parsed);
    drop_payloads(&module, &parsed);
    if (succeeded && !is_noise && add_to_totals(code, &module) && ARRAY_PUSH(&code->modules, module)) return true;
    module_free(&module);
    return succeeded && is_noise;
}

static bool add_strings(DeviceCode *code, const char *name, const uint8_t *file, size_t from, size_t to) {
    static const char mark[] = ".version ";
    for (const uint8_t *at; from < to && (at = memmem(file + from, to - from, mark, strlen(mark)));) {
        size_t length = strnlen((const char *)at, file + to - at);
        if (!add_module(code, name, file, at - file, length, true)) return false;
        from = at - file + length;
    }
    return true;
}

static bool add_embedded(DeviceCode *code, const char *name, const uint8_t *bytes, size_t size) {
    const void *fatbin;
    size_t cursor = 0, done = 0, fatbin_size;
    for (; image_find_fatbin(bytes, size, &cursor, &fatbin, &fatbin_size); done = cursor) {
        size_t offset = (const uint8_t *)fatbin - bytes;
        if (!add_strings(code, name, bytes, done, offset) || !add_module(code, name, bytes, offset, fatbin_size, false))
            return false;
    }
    return add_strings(code, name, bytes, done, size);
}

static const KernelTotal *total_of(const DeviceCode *code, const FoundKernel *kernel) {
    return map_get_name(&code->kernels, kernel->name, strlen(kernel->name));
}

static RunsOn on_both(RunsOn a, RunsOn b) { return (RunsOn){a.card & b.card, a.virtual_device & b.virtual_device}; }

static const RunsOn everywhere = {~(ProfileSet)0, ~(ProfileSet)0};

// With -rdc, for one, each kernel is there twice: as linked machine code, and as PTX.
RunsOn module_needs_met(const DeviceCode *code, const FoundModule *module) {
    RunsOn met = module->kernels.count ? everywhere : module->runs_on;
    ARRAY_EACH (kernel, &module->kernels) met = on_both(met, total_of(code, kernel)->runs_on);
    return met;
}

bool module_has_ptx_elsewhere(const DeviceCode *code, const FoundModule *module) {
    ARRAY_EACH (kernel, &module->kernels)
        if (kernel->parameters || !total_of(code, kernel)->has_ptx) return false;
    return module->kernels.count;
}

bool device_code_read(DeviceCode *code, const char *name, const uint8_t *bytes, size_t size) {
    if (!(identify(code, name, bytes, size) ? add_module(code, name, bytes, 0, size, false)
                                            : add_embedded(code, name, bytes, size)))
        return false;
    if (code->modules.count) code->runs_on = everywhere;
    // Device code alone goes by the size of its addresses.
    if (code->modules.count && !code->word_sizes.narrow.length && !code->word_sizes.wide.length)
        word_sizes_note(&code->word_sizes, code->modules.items[0].address_bits, name, NULL);
    ARRAY_EACH (module, &code->modules) code->runs_on = on_both(code->runs_on, module_needs_met(code, module));
    return true;
}

void device_code_free(DeviceCode *code) {
    ARRAY_EACH (module, &code->modules) module_free(module);
    ARRAY_FREE(&code->modules);
    map_free(&code->kernels);
    word_sizes_free(&code->word_sizes);
    arena_free(&code->arena);
}
