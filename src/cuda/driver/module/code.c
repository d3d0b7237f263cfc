// From the images that programs load to linked PTX.
#include "cuda/driver/module/code.h"
#include "base/file.h"
#include "check/host/fit.h"
#include "finding/channel.h"
#include "model/cards.h"
#include "ptx/cubin.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { SMALL_MODULE = 1 << 20 };

// What cuLinkComplete gives when it can make no cubin: this mark, then the name and the text of each module, each
// terminated, then an empty name.
static const char linked_mark[] = "\177warpcheck linked PTX";

CUresult code_fail(const PtxError *error, CUresult malformed) {
    if (error->fault == PTX_FAULT_NO_MEMORY) return CUDA_ERROR_OUT_OF_MEMORY;
    if (error->fault == PTX_FAULT_UNSUPPORTED)
        return FAIL_UNSUPPORTED(CUDA_ERROR_NOT_SUPPORTED, "warpcheck cannot load this code: %s", error->message);
    return call_fail(malformed, KIND_INCOMPATIBLE_MODULE, SEVERITY_ERROR, "the device code is not valid: %s",
                     error->message);
}

static CUresult refuse(ModuleCode *code, const PtxError *error, CUresult malformed) {
    snprintf(code->error, sizeof code->error, "%s", error->message);
    return code_fail(error, malformed);
}

CUresult code_fail_no_ptx(const ModuleCode *code, const char *what) {
    unsigned architecture = device_profile()->architecture;
    char other[64] = "";
    if (code->profile_with_ptx)
        snprintf(other, sizeof other, "hint: it has PTX for --device %s\n", code->profile_with_ptx->name);
    Text flag = {0};
    describe_arch_flag(&flag, architecture);
    CUresult result =
        FAIL_UNSUPPORTED(CUDA_ERROR_NO_BINARY_FOR_GPU,
                         "%s has machine code but no PTX for sm_%u, and the virtual device runs only PTX\n%s"
                         "hint: rebuild with -lineinfo, which keeps the PTX with the machine code, or with %s; "
                         "from NVRTC take nvrtcGetPTX, with --gpu-architecture=compute_%u\n"
                         "hint: code that you cannot rebuild, such as a statically linked cuBLAS, needs --device gpu",
                         what, architecture, other, text_string(&flag), architecture);
    text_free(&flag);
    return result;
}

static CUresult add_module(ModuleCode *code, PtxModule *module, const PtxError *error, const Profile *profile) {
    if (!module) return refuse(code, error, CUDA_ERROR_INVALID_PTX);
    CUresult result = check_module(module, profile);
    if (!result && !ARRAY_PUSH(&code->modules, module)) result = CUDA_ERROR_OUT_OF_MEMORY;
    if (result) ptx_module_free(module);
    return result;
}

static CUresult add_linked(ModuleCode *code, const char *cursor) {
    for (;;) {
        const char *name = cursor;
        CUresult result = check_string(name, "image");
        if (result || !*name) return result;
        const char *text = name + strlen(name) + 1;
        result = check_string(text, "image");
        if (result) return result;
        PtxError error = {0};
        result = add_module(code, ptx_parse(name, text, strlen(text), &error), &error, device_profile());
        if (result) return result;
        cursor = text + strlen(text) + 1;
    }
}

static void keep_registers(void *counts, const char *function, unsigned registers) {
    if (registers && registers <= THREAD_REGISTER_LIMIT &&
        !map_put(counts, hash_string(0, function), (void *)(uintptr_t)registers))
        finding_our_failure("no memory to keep the registers of %s", function);
}

bool code_assemble(ModuleCode *code, const char *kernel, Text *cubin) {
    Text fields = {0}, target = {0};
    char variant = 0;
    ARRAY_EACH (module, &code->modules)
        if ((*module)->variant && variant != 'a') variant = (*module)->variant;
    text_printf(&target, "%s%.1s", device_profile()->name, &variant);
    put_string(&fields, text_string(&target));
    put_string(&fields, text_string(&code->options));
    put_string(&fields, code->modules.count == 1 ? kernel : NULL);
    put_number(&fields, code->modules.count);
    ARRAY_EACH (module, &code->modules) put_string(&fields, (*module)->text);
    bool is_made = !fields.failed && fields.length <= MESSAGE_LIMIT && channel_call(REQUEST_ASSEMBLE, &fields, cubin) &&
                   cubin->length;
    if (is_made) cubin_visit_registers(cubin, keep_registers, &code->registers);
    text_free(&fields);
    text_free(&target);
    return is_made;
}

static void write_named(const PtxModule *module, Text *text) {
    text_append(text, module->text, strlen(module->text));
    text_printf(text, "\n" MODULE_NAME_MARK);
    for (const char *letter = module->name; *letter; letter++) // ptxas takes only ASCII, in comments too
        text_append(text, *letter >= ' ' && *letter <= '~' ? letter : "?", 1);
}

static bool write_cubin(ModuleCode *code, Text *image) {
    Text *modules = calloc(code->modules.count, sizeof *modules);
    bool is_made = modules && code_assemble(code, NULL, image);
    for (size_t i = 0; is_made && i < code->modules.count; i++) write_named(code->modules.items[i], &modules[i]);
    for (size_t i = 0; is_made && i < code->modules.count; i++) image->failed |= modules[i].failed;
    if (is_made && !image->failed) cubin_carry_ptx(image, modules, code->modules.count);
    for (size_t i = 0; is_made && i < code->modules.count; i++) text_free(&modules[i]);
    free(modules);
    return is_made;
}

bool code_write_image(ModuleCode *code, Text *image) {
    // A driver loads PTX wherever it loads a cubin, so one module with no options need not be compiled.
    bool is_single = code->modules.count == 1;
    if (!code->lacks_ptx && (!is_single || code->options.length) && write_cubin(code, image)) return true;
    if (is_single && !code->lacks_ptx) {
        write_named(code->modules.items[0], image);
        text_append(image, "", 1);
        return true;
    }
    text_append(image, linked_mark, sizeof linked_mark);
    ARRAY_EACH (module, &code->modules) {
        text_printf(image, "%s", *(*module)->name ? (*module)->name : "PTX");
        text_append(image, "", 1);
        text_append(image, (*module)->text, strnlen((*module)->text, (*module)->text_size));
        text_append(image, "", 1);
    }
    text_append(image, "", 1);
    return false;
}

static void read_registers(ModuleCode *code, const Image *image, unsigned unit) {
    const ImageEntry *own = image_choose(image, unit, IMAGE_ENTRY_MACHINE_CODE, device_profile()->architecture);
    const ImageEntry *entry = own ?: image_choose(image, unit, IMAGE_ENTRY_MACHINE_CODE, 0);
    Text cubin = {0};
    if (entry && image_entry_content(entry, &cubin, &(PtxError){0}))
        cubin_visit_registers(&cubin, keep_registers, own ? &code->registers : &code->other_registers);
    text_free(&cubin);
}

// JAX's own kernels come as machine code for many cards, but as PTX only for the latest.
static bool is_jax_plugin(const Image *image) {
    Dl_info file;
    return dladdr(image->fatbin, &file) &&
           (strstr(file.dli_fname, "/jax_cuda") || strstr(file.dli_fname, "/jax_plugins/"));
}

static CUresult add_unit(ModuleCode *code, const Image *image, unsigned unit, const char *name) {
    unsigned architecture = device_profile()->architecture;
    // Bare PTX is parsed whatever its target, so that check_module can word what is wrong.
    const ImageEntry *entry = image_choose(image, unit, IMAGE_ENTRY_PTX, image->format == IMAGE_PTX ? 0 : architecture);
    if (entry) {
        PtxError error = {0};
        PtxModule *module = image_entry_parse(entry, name, &error);
        if (!unit) read_registers(code, image, unit); // later units are not linked yet
        if (entry->options_length) text_printf(&code->options, " %.*s", (int)entry->options_length, entry->options);
        return add_module(code, module, &error, device_profile());
    }
    bool runs_on_hardware = image_choose(image, unit, IMAGE_ENTRY_MACHINE_CODE, architecture) ||
                            image_choose(image, unit, IMAGE_ENTRY_OTHER, 0);
    // The linker has seen to it that what a program needs of its later units is there.
    if (!runs_on_hardware && unit == 0) return call_fail_no_code_fits(image, unit, device_profile());
    entry = is_jax_plugin(image) ? image_choose(image, unit, IMAGE_ENTRY_PTX, 0) : NULL;
    if (entry) { // it keeps its architecture, by which CUB's host code chooses how to launch it
        PtxError error = {0};
        return add_module(code, image_entry_parse(entry, name, &error), &error,
                          profile_of_architecture(entry->architecture));
    }
    if (!unit) code->profile_with_ptx = profile_with_ptx(image, device_profile());
    code->lacks_ptx = true;
    return CUDA_SUCCESS;
}

CUresult code_add_image(ModuleCode *code, const void *bytes, size_t size, const char *name) {
    CUresult result = check_in(bytes, 1, "image");
    if (result) return result;
    char mark[sizeof linked_mark];
    if (size > sizeof mark && user_read(mark, bytes, sizeof mark) && memcmp(mark, linked_mark, sizeof mark) == 0)
        return add_linked(code, (const char *)bytes + sizeof mark);

    if (size == IMAGE_SIZE_UNKNOWN) result = check_code_buffer(bytes, &size);
    if (result) return result;
    Image image;
    PtxError error = {0};
    if (!image_read(bytes, size, &image, &error)) {
        if (size == IMAGE_SIZE_UNKNOWN && access(bytes, F_OK) == 0)
            return call_fail(CUDA_ERROR_INVALID_IMAGE, KIND_INVALID_ARGUMENT, SEVERITY_ERROR,
                             "it needs the code itself, but was given the name of the file '%s'\nhint: load a file "
                             "with cuModuleLoad or cuLibraryLoadFromFile",
                             (const char *)bytes);
        return refuse(code, &error, CUDA_ERROR_INVALID_IMAGE);
    }
    if (!image_unpack_ptx(&image, device_profile()->architecture, &error))
        result = refuse(code, &error, CUDA_ERROR_INVALID_IMAGE);
    code->lacks_ptx |= image.is_partial;
    for (unsigned unit = 0; !result && unit < image.unit_count; unit++) result = add_unit(code, &image, unit, name);
    image_free(&image);
    return result;
}

CUresult code_add_object(ModuleCode *code, const void *bytes, size_t size, const char *name) {
    CUresult result = CUDA_SUCCESS;
    const void *fatbin;
    for (size_t cursor = 0, fatbin_size; !result && image_find_fatbin(bytes, size, &cursor, &fatbin, &fatbin_size);)
        result = code_add_image(code, fatbin, fatbin_size, name);
    return result;
}

CUresult code_link(ModuleCode *code) {
    if (!code->modules.count && code->lacks_ptx) return code_fail_no_ptx(code, "the module");
    PtxError error = {0};
    if (ptx_link(code->modules.items, code->modules.count, &error)) return CUDA_SUCCESS;
    return refuse(code, &error, CUDA_ERROR_INVALID_PTX);
}

// What the device supplies: vprintf, malloc and free, and names that are NVIDIA's.
static bool may_be_built_in(const char *name) {
    return !strcmp(name, "vprintf") || !strcmp(name, "malloc") || !strcmp(name, "free") || !strncmp(name, "__", 2) ||
           !strncmp(name, "cu", 2);
}

static CUresult check_body(ModuleCode *code, const PtxFunction *function) {
    PtxError error = {0};
    const PtxBody *body = ptx_body(function, &error);
    if (!body) return error.fault == PTX_FAULT_MALFORMED ? refuse(code, &error, CUDA_ERROR_INVALID_PTX) : CUDA_SUCCESS;
    for (size_t i = 0; function->is_kernel && !code->lacks_ptx && i < body->instruction_count; i++) {
        const PtxInstruction *call = &body->instructions[i];
        if (call->operation != PTX_OP_CALL || call->operands[1].kind != PTX_OPERAND_FUNCTION) continue;
        const PtxFunction *callee = call->operands[1].function;
        if (callee->definition || may_be_built_in(callee->name)) continue;
        error.fault = PTX_FAULT_MALFORMED;
        snprintf(error.message, sizeof error.message, "line %u calls '%s', which nothing defines", call->line,
                 symbol_display_name(callee->name));
        return refuse(code, &error, CUDA_ERROR_INVALID_PTX);
    }
    return CUDA_SUCCESS;
}

CUresult code_check_bodies(ModuleCode *code) {
    CUresult result = CUDA_SUCCESS;
    ARRAY_EACH (module, &code->modules) {
        for (size_t i = 0; !result && (*module)->text_size <= SMALL_MODULE && i < (*module)->function_count; i++)
            if ((*module)->functions[i]->has_body) result = check_body(code, (*module)->functions[i]);
    }
    return result;
}

void code_free(ModuleCode *code) {
    ARRAY_EACH (module, &code->modules) ptx_module_free(*module);
    ARRAY_FREE(&code->modules);
    text_free(&code->options);
    map_free(&code->registers);
    map_free(&code->other_registers);
    code->lacks_ptx = false;
}

CUresult read_code_file(const char *path, Text *content) {
    CUresult result = check_string(path, "path");
    if (result) return result;
    if (file_read(path, content)) return CUDA_SUCCESS;
    if (content->failed) return CUDA_ERROR_OUT_OF_MEMORY;
    if (strstr(path, ".version") && strchr(path, '\n'))
        return call_fail(CUDA_ERROR_FILE_NOT_FOUND, KIND_INVALID_ARGUMENT, SEVERITY_ERROR,
                         "it needs the name of a file, but was given PTX itself\nhint: load code from memory with "
                         "cuModuleLoadData, cuLibraryLoadData or cuLinkAddData");
    return call_fail(CUDA_ERROR_FILE_NOT_FOUND, KIND_API_ERROR, SEVERITY_WARNING, "cannot read '%s': %s", path,
                     strerror(errno));
}

CUresult jit_options_check(const JitOptions *jit) {
    return check_array_in(jit->options, jit->count, sizeof *jit->options, "options")
               ?: check_array_in(jit->values, jit->count, sizeof *jit->values, "optionValues");
}

static void **find_option(const JitOptions *jit, CUjit_option option) {
    for (unsigned i = 0; i < jit->count; i++)
        if (jit->options[i] == option) return &jit->values[i];
    return NULL;
}

void jit_options_keep(const JitOptions *jit, ModuleCode *code) {
    static const struct {
        CUjit_option option;
        const char *flag;
        bool has_value;
    } flags[] = {
        {CU_JIT_MAX_REGISTERS, "-maxrregcount=", true},
        {CU_JIT_THREADS_PER_BLOCK, "-maxntid=", true},
        {CU_JIT_MAX_THREADS_PER_BLOCK, "-maxntid=", true},
        {CU_JIT_MIN_CTA_PER_SM, "-minnctapersm=", true},
        {CU_JIT_OPTIMIZATION_LEVEL, "-O", true},
        {CU_JIT_GENERATE_DEBUG_INFO, "-g"},
        {CU_JIT_OVERRIDE_DIRECTIVE_VALUES, "-override-directive-values"},
    };
    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        void **place = find_option(jit, flags[i].option);
        unsigned value = place ? (uintptr_t)*place : 0;
        bool is_level = flags[i].option == CU_JIT_OPTIMIZATION_LEVEL;
        if (!place || (is_level ? value > 3 : !value)) continue; // the default
        text_printf(&code->options, " %s", flags[i].flag);
        if (flags[i].has_value) text_printf(&code->options, "%u", value);
    }
}

static void write_log(const JitOptions *jit, CUjit_option buffer_option, CUjit_option size_option, const char *text) {
    void **buffer = find_option(jit, buffer_option), **size = find_option(jit, size_option);
    if (!buffer || !size || !(unsigned)(uintptr_t)*size) return;
    size_t length = strnlen(text, (unsigned)(uintptr_t)*size - 1);
    if (user_write(*buffer, text, length) && user_write((char *)*buffer + length, "", 1))
        (void)!user_write(size, &length, sizeof *size);
}

void jit_options_answer(const JitOptions *jit, const char *error) {
    write_log(jit, CU_JIT_INFO_LOG_BUFFER, CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES, "");
    write_log(jit, CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, error);
    void **time = find_option(jit, CU_JIT_WALL_TIME);
    if (time) (void)!user_write(time, &(float){0}, sizeof(float));
}
