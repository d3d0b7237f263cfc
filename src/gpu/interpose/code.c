#include "gpu/interpose/code.h"

#include "finding/channel.h"
#include "gpu/instrument/cache.h"
#include "gpu/instrument/dialect.h"
#include "gpu/instrument/rewrite.h"
#include "gpu/interpose/context_state.h"
#include "gpu/interpose/failure.h"

#include <dlfcn.h>
#include <string.h>
#include <sys/stat.h>

void inputs_add_image(LinkInputs *inputs, Image *image, Text *obstacle) {
    unsigned architecture = device_profile()->architecture;
    PtxError error;
    if (!image_unpack_ptx(image, architecture, &error) || image->is_partial) {
        text_printf(obstacle, "%s", error.fault ? error.message : "only a part of its module was built with -lineinfo");
        return;
    }
    for (unsigned unit = 0; unit < image->unit_count; unit++) {
        const ImageEntry *entry = image_choose(image, unit, IMAGE_ENTRY_PTX, architecture);
        // The first unit's machine code cannot be told from that of the linked whole.
        if (!entry && unit) entry = image_choose(image, unit, IMAGE_ENTRY_MACHINE_CODE, architecture);
        if (!entry && !unit) return;
        if (!entry) continue;
        LinkInput input = {entry->kind == IMAGE_ENTRY_PTX ? CU_JIT_INPUT_PTX : CU_JIT_INPUT_CUBIN};
        if (!image_entry_content(entry, &input.content, &error) || !ARRAY_PUSH(inputs, input))
            text_free(&input.content);
    }
}

void inputs_free(LinkInputs *inputs) {
    ARRAY_EACH (input, inputs) text_free(&input->content);
    ARRAY_FREE(inputs);
}

static void drop_units(GpuCode *code) {
    ARRAY_EACH (unit, &code->units) ptx_module_free(*unit);
    ARRAY_FREE(&code->units);
}

void code_free(GpuCode *code) {
    drop_units(code);
    text_free(&code->checked);
    text_free(&code->obstacle);
}

void code_parse(GpuCode *code, const LinkInputs *inputs) {
    PtxError error = {0};
    ARRAY_EACH (input, inputs) {
        if (input->type != CU_JIT_INPUT_PTX || error.fault) continue;
        PtxModule *unit = ptx_parse("a module", input->content.bytes, input->content.length, &error);
        if (unit && ARRAY_PUSH(&code->units, unit)) continue;
        ptx_module_free(unit);
        ptx_fail(&error, PTX_FAULT_NO_MEMORY, "out of memory");
    }
    if (!error.fault && ptx_link(code->units.items, code->units.count, &error)) return;
    text_printf(&code->obstacle, "its PTX cannot be read: %s", error.message);
    drop_units(code);
}

enum { MAX_REGISTERS = 255, FOR_MOST_WARPS = 32, FOR_LARGEST_BLOCK = 64, FOR_CHECKS = 12, FOR_VARIANT_CHECKS = 8 };

// The most registers with which as many warps fit on a multiprocessor as with `used`.
static unsigned step_up(unsigned used) {
    enum { UNIT = 8, FOR_ONE_LANE_OF_A_SCHEDULER = 512 };
    unsigned warps = FOR_ONE_LANE_OF_A_SCHEDULER / round_up(used, UNIT);
    return min_u64(FOR_ONE_LANE_OF_A_SCHEDULER / warps / UNIT * UNIT, MAX_REGISTERS);
}

// By the kernel as it was; 0 if that cannot be told.
static unsigned registers_used(const ModuleLoader *loader, const PtxFunction *kernel) {
    CUfunction function;
    int used = 0;
    if (!driver.cuModuleGetFunction(&function, loader->original, kernel->name))
        driver.cuFuncGetAttribute(&used, CU_FUNC_ATTRIBUTE_NUM_REGS, function);
    return used;
}

// A few more than the kernel had, but never so many that its largest block no longer fits.
static unsigned register_limit(const PtxFunction *kernel, bool is_variant, void *context) {
    unsigned used = registers_used(context, kernel);
    if (!used) return 0;
    unsigned more = is_variant ? FOR_VARIANT_CHECKS : FOR_CHECKS;
    return min_u64(step_up(max_u64(used + more, FOR_MOST_WARPS)), step_up(max_u64(used, FOR_LARGEST_BLOCK)));
}

// Once linked, a kernel takes as many registers as any function that it may call, and the helper is one.
static unsigned function_register_limit(const Rewriting *rewriting) {
    unsigned least = MAX_REGISTERS;
    for (size_t unit = 0; unit < rewriting->unit_count; unit++) {
        const PtxModule *module = rewriting->units[unit];
        for (size_t i = 0; i < module->function_count; i++) {
            unsigned used =
                module->functions[i]->is_kernel ? registers_used(rewriting->context, module->functions[i]) : 0;
            if (used) least = min_u64(least, step_up(max_u64(used, FOR_MOST_WARPS)));
        }
    }
    return least;
}

static CUresult link_rewritten(const Rewriting *rewriting, const LinkInputs *inputs, Text *image, PtxError *error) {
    CUjit_option option = CU_JIT_MAX_REGISTERS;
    void *limit = (void *)(uintptr_t)function_register_limit(rewriting);
    CUlinkState link;
    CUresult result = driver.cuLinkCreate(1, &option, &limit, &link);
    if (result) return result;
    unsigned unit = 0;
    for (const LinkInput *input = inputs->items; !result && input < inputs->items + inputs->count; input++) {
        Text rewritten = {0};
        bool is_ptx = input->type == CU_JIT_INPUT_PTX;
        if (is_ptx && !rewrite_unit(rewriting, unit++, &rewritten, error)) result = CUDA_ERROR_INVALID_PTX;
        const Text *content = is_ptx ? &rewritten : &input->content;
        if (!result)
            result =
                driver.cuLinkAddData(link, input->type, content->bytes, content->length + is_ptx, NULL, 0, NULL, NULL);
        text_free(&rewritten);
    }
    void *linked;
    size_t size;
    if (!result && !(result = driver.cuLinkComplete(link, &linked, &size))) text_append(image, linked, size);
    driver.cuLinkDestroy(link);
    return result;
}

// The image's first byte says whether the code recurses; the rest of that word keeps it aligned.
enum { PREFIX_SIZE = 16 };

static CUresult make_and_load(GpuCode *code, const LinkInputs *inputs, ModuleLoader *loader, bool limits_registers,
                              PtxError *error) {
    Rewriting rewriting = {code->units.items, code->units.count, limits_registers ? register_limit : NULL, loader};
    CUresult result = rewriting_begin(&rewriting, error) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_PTX;
    text_free(&code->checked);
    text_append(&code->checked, (char[PREFIX_SIZE]){(char)(rewriting.recursive_calls.count > 0)}, PREFIX_SIZE);
    if (!result && inputs->count > 1)
        result = link_rewritten(&rewriting, inputs, &code->checked, error);
    else if (!result && !rewrite_unit(&rewriting, 0, &code->checked, error))
        result = CUDA_ERROR_INVALID_PTX;
    rewriting_end(&rewriting);
    if (code->checked.failed) return CUDA_ERROR_OUT_OF_MEMORY;
    return result ?: loader->load(loader, code->checked.bytes + PREFIX_SIZE);
}

// All that decides the result: this library, the driver, the card and the inputs.
static CacheKey key_for(const LinkInputs *inputs) {
    CacheKey key = {0};
    Dl_info ours;
    struct stat file = {0};
    if (dladdr((void *)key_for, &ours)) stat(ours.dli_fname, &file);
    int version = 0;
    driver.cuDriverGetVersion(&version);
    uint64_t facts[] = {file.st_size, file.st_mtim.tv_sec, file.st_mtim.tv_nsec, version,
                        device_profile()->architecture};
    cache_key_add(&key, facts, sizeof facts);
    const char *real = run_variable(DRIVER_VARIABLE);
    if (real) cache_key_add(&key, real, strlen(real));
    ARRAY_EACH (input, inputs) cache_key_add(&key, input->content.bytes, input->content.length);
    return key;
}

bool code_load_checked(GpuCode *code, const LinkInputs *inputs, ModuleLoader *loader) {
    ARRAY_EACH (unit, &code->units) {
        if (!dialect_obstacle(*unit)) continue;
        text_printf(&code->obstacle, "%s", dialect_obstacle(*unit));
        return false;
    }
    CacheKey key = key_for(inputs);
    if (!cache_fetch(key, &code->checked) || code->checked.length <= PREFIX_SIZE ||
        loader->load(loader, code->checked.bytes + PREFIX_SIZE)) {
        PtxError error;
        // A limit on registers does not link with a function that takes more.
        CUresult result = make_and_load(code, inputs, loader, true, &error);
        if (result && !error.fault) result = make_and_load(code, inputs, loader, false, &error);
        if (result) {
            text_printf(&code->obstacle, "its PTX does not load with checks: %s",
                        error.fault ? error.message : failure_name(result, false));
            text_free(&code->checked);
            return false;
        }
        cache_store(key, &code->checked);
    }
    code->recurses = code->checked.bytes[0];
    return true;
}
