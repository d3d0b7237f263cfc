#include "debugger/session/preview.h"

#include "debugger/symbols/folder.h"
#include "finding/settings.h"
#include "model/profile.h"
#include "ptx/fatbin.h"

#include <fcntl.h>
#include <gelf.h>
#include <string.h>
#include <unistd.h>

// More than this is a library of someone else's. Its modules are described when they are launched.
enum { MAX_SECTION_BYTES = 64 << 20, MAX_BYTES_WITHOUT_LINES = 16 << 20 };

typedef struct InitialValue {
    Text path, name, bytes; // the rest of `size` is zero
    uint64_t size;
    bool has_addresses; // which only loading settles
} InitialValue;
static ARRAY(InitialValue) initial_values;

static void initial_value_free(InitialValue *value) {
    text_free(&value->path);
    text_free(&value->name);
    text_free(&value->bytes);
}

static void forget_initial_values(const char *path) {
    for (size_t i = initial_values.count; i--;) {
        if (strcmp(text_string(&initial_values.items[i].path), path) != 0) continue;
        initial_value_free(&initial_values.items[i]);
        initial_values.items[i] = initial_values.items[--initial_values.count];
    }
}

static void keep_initial_value(const PtxVariable *variable, const char *path) {
    if (variable->is_extern || (variable->space != PTX_SPACE_GLOBAL && variable->space != PTX_SPACE_CONST)) return;
    InitialValue value = {.size = variable->size, .has_addresses = variable->relocation_count};
    text_printf(&value.path, "%s", path);
    text_printf(&value.name, "%s", variable->name);
    if (variable->initial_size) text_append(&value.bytes, variable->initial, variable->initial_size);
    if (value.path.failed || value.name.failed || value.bytes.failed || !ARRAY_PUSH(&initial_values, value))
        initial_value_free(&value);
}

static bool are_alike(const InitialValue *a, const InitialValue *b) {
    return a->size == b->size && a->bytes.length == b->bytes.length &&
           !memcmp(text_string(&a->bytes), text_string(&b->bytes), a->bytes.length);
}

size_t preview_read(const char *name, uint64_t offset, void *bytes, size_t size) {
    const InitialValue *found = NULL;
    ARRAY_EACH (value, &initial_values) {
        if (strcmp(text_string(&value->name), name) != 0) continue;
        if (value->has_addresses || (found && !are_alike(found, value))) return 0;
        found = value;
    }
    if (!found || offset >= found->size) return 0;
    size = min_u64(size, found->size - offset);
    memset(bytes, 0, size);
    if (offset < found->bytes.length)
        memcpy(bytes, found->bytes.bytes + offset, min_u64(size, found->bytes.length - offset));
    return size;
}

static void preview_module(const PtxModule *module, Text *kernels) {
    SymbolFile file = {module};
    if (folder_add_module(&file, &(bool){0})) {
        ARRAY_EACH (range, &file.functions)
            if (range->function->is_kernel) kernel_describe(range, kernels);
    }
    symbol_file_free(&file);
}

static void preview_fatbin(const void *bytes, size_t size, const char *path, size_t *plain_bytes, Text *kernels) {
    const Profile *profile = profile_find(settings()->device);
    Image image;
    PtxError error = {0};
    if (!profile || !image_read(bytes, size, &image, &error)) return;
    bool is_unpacked = image_unpack_ptx(&image, profile->architecture, &error);
    for (unsigned unit = 0; is_unpacked && unit < image.unit_count; unit++) {
        const ImageEntry *entry = image_choose(&image, unit, IMAGE_ENTRY_PTX, profile->architecture);
        PtxModule *module = entry ? image_entry_parse(entry, path, &error) : NULL;
        if (!module) continue;
        for (size_t i = 0; i < module->variable_count; i++) keep_initial_value(module->variables[i], path);
        if ((module->has_lines || (*plain_bytes += module->text_size) < MAX_BYTES_WITHOUT_LINES) && kernels)
            preview_module(module, kernels);
        ptx_module_free(module);
    }
    image_free(&image);
}

void preview_kernels(const char *path, Text *kernels) {
    forget_initial_values(path);
    elf_version(EV_CURRENT);
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    Elf *elf = elf_begin(descriptor, ELF_C_READ_MMAP, NULL);
    size_t names = 0, plain_bytes = 0;
    elf_getshdrstrndx(elf, &names);
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section)) && gelf_getshdr(section, &header);) {
        const char *name = elf_strptr(elf, names, header.sh_name);
        bool holds_code = name && (!strcmp(name, ".nv_fatbin") || !strcmp(name, "__nv_relfatbin"));
        const Elf_Data *data = holds_code && header.sh_size <= MAX_SECTION_BYTES ? elf_rawdata(section, NULL) : NULL;
        const void *fatbin;
        for (size_t cursor = 0, size; data && data->d_buf && plain_bytes < MAX_BYTES_WITHOUT_LINES &&
                                      image_find_fatbin(data->d_buf, data->d_size, &cursor, &fatbin, &size);)
            preview_fatbin(fatbin, size, path, &plain_bytes, kernels);
    }
    elf_end(elf);
    if (descriptor >= 0) close(descriptor);
}
