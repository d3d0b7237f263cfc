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
        if (module->has_lines || (*plain_bytes += module->text_size) < MAX_BYTES_WITHOUT_LINES)
            preview_module(module, kernels);
        ptx_module_free(module);
    }
    image_free(&image);
}

void preview_kernels(const char *path, Text *kernels) {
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
