#include "debugger/symbols/folder.h"

#include "base/file.h"
#include "finding/host_stack.h"
#include "finding/settings.h"

#include <limits.h>
#include <string.h>

bool folder_write(const char *name, const char *mode, const void *bytes, size_t size) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", settings()->debug_folder, name);
    FILE *file = fopen(path, mode);
    if (!file) return false;
    bool is_whole = fwrite(bytes, 1, size, file) == size;
    return !fclose(file) && is_whole;
}

// Probes from the text's hash, until it finds the same text or a free place.
static uint64_t find_place(const PtxModule *module, char listing[PATH_MAX], bool *is_new) {
    for (uint64_t slot = hash_bytes(0, module->text, module->text_size);; slot++) {
        uint64_t start = CODE_START + slot % ((CODE_END - CODE_START) / MODULE_SPAN) * MODULE_SPAN;
        snprintf(listing, PATH_MAX, "%s/%lx.ptx", settings()->debug_folder, start);
        Text text = {0};
        *is_new = !file_read(listing, &text);
        bool fits =
            *is_new || (text.length == module->text_size && !memcmp(text_string(&text), module->text, text.length));
        text_free(&text);
        if (fits) return start;
    }
}

bool folder_add_module(SymbolFile *file, bool *is_new) {
    char listing[PATH_MAX], name[32];
    file->start = find_place(file->module, listing, is_new);
    file->listing = listing;
    snprintf(name, sizeof name, "%lx" SYMBOLS_SUFFIX, file->start);
    Text elf = {0};
    bool is_built = symbol_file_build(file, &elf);
    *is_new &= file->functions.count > 0;
    is_built =
        is_built &&
        (!*is_new || (folder_write(name, "we", elf.bytes, elf.length) &&
                      folder_write(strrchr(listing, '/') + 1, "we", file->module->text, file->module->text_size)));
    file->listing = NULL;
    text_free(&elf);
    return is_built;
}

bool folder_add_device(void) {
    Text elf = {0};
    bool is_written =
        symbol_file_for_device(&elf) && folder_write("device" SYMBOLS_SUFFIX, "we", elf.bytes, elf.length);
    text_free(&elf);
    return is_written;
}

void kernel_describe(const FunctionRange *kernel, Text *line) {
    const char *detail = !kernel->has_lines ? "none" : kernel->function->module->has_debug_info ? "variables" : "lines";
    text_printf(line, "%lu %lu %s %s\n", kernel->start, kernel->end, detail,
                symbol_display_name(kernel->function->name));
}
