// Reports modules that do not fit the device, and names that a module does not have.
#include "base/spelling.h"
#include "check/host/fit.h"
#include "check/host/internal.h"
#include "check/host/lacking.h"
#include "model/cards.h"

#include <string.h>

enum { MAX_LISTED = 6 };

static CUresult report_misfit(CUresult code, Misfit *misfit) {
    Text words = {0};
    if (!code) text_printf(&words, "goes wrong: ");
    text_printf(&words, "%s\nhint: %s", text_string(&misfit->reason), text_string(&misfit->hint));
    const PtxInstruction *instruction = misfit->instruction;
    if (instruction && !instruction->source)
        text_printf(&words, "\n'%s' is at line %u of the PTX", instruction->spelling, instruction->line);
    if (code)
        call_fail_text(code, KIND_INCOMPATIBLE_MODULE, &words);
    else
        call_report_text(KIND_INCOMPATIBLE_MODULE, SEVERITY_ERROR, &words);
    if (instruction && instruction->source && call_finding())
        finding_at_site(call_finding(), ROLE_ORIGIN, site_of(misfit->function, instruction), "'%s' is here",
                        instruction->spelling);
    misfit_free(misfit);
    return code;
}

static void suggest_device(const Image *image, const Profile *present, Misfit *misfit) {
    const Profile *other = profile_with_ptx(image, present);
    if (other) text_printf(&misfit->hint, "; as it is, it runs with --device %s", other->name);
}

// For code that is too new for the card. Rebuilding would not help if it uses what the card lacks, so that comes first.
static CUresult report_too_new(CUresult code, const PtxModule *module, const Profile *profile, Misfit *misfit) {
    LackedFeatures lacked = {0};
    if (module) find_lacked_features(module, profile, &lacked);
    if (!lacked.count) return report_misfit(code, misfit);
    const LackedFeature *first = lacked.items, *end = first + lacked.count;
    Text words = {0};
    text_printf(&words, "the %s (%s) has no %s, which %s uses", card_of(profile), profile->name, first->name,
                symbol_display_name(first->function->name));
    unsigned needed = 0;
    for (const LackedFeature *feature = first; feature < end; feature++) {
        text_printf(&words, "\n");
        describe_lacked_feature(&words, feature);
        needed = max_u64(needed, feature->architecture);
    }
    text_printf(&words, "\nbesides, %s\nhint: ", text_string(&misfit->reason));
    if (first->architecture == feature_architecture(FEATURE_DOUBLES))
        text_printf(&words, "a compiler for this card turns double into float, so a double from the host arrives as "
                            "zero or garbage; use float on both sides, and write constants as 1.0f\nhint: ");
    text_printf(&words, "to keep %s, use a card of sm_%u or newer\nhint: for this card, do without, and then %s",
                lacked.count > 1 ? "all of these" : first->name, needed, text_string(&misfit->hint));
    call_fail_text(code, KIND_INCOMPATIBLE_MODULE, &words);
    for (const LackedFeature *feature = first; call_finding() && feature < end; feature++)
        if (feature->instruction && feature->instruction->source)
            finding_at_site(call_finding(), ROLE_ORIGIN, site_of(feature->function, feature->instruction),
                            "%s, first used here", feature->name);
    misfit_free(misfit);
    return code;
}

CUresult check_module(const PtxModule *module, const Profile *profile) {
    // What the next toolkits write is tried, and the parser refuses as unsupported what it does not know.
    if (module->version / 10 > KNOWN_PTX / 10 + 1)
        return call_fail(CUDA_ERROR_UNSUPPORTED_PTX_VERSION, KIND_INCOMPATIBLE_MODULE, SEVERITY_ERROR,
                         "the module is PTX %u.%u, but the driver knows only up to %u.%u\nhint: check its .version",
                         module->version / 10, module->version % 10, KNOWN_PTX / 10, KNOWN_PTX % 10);
    Misfit misfit = {0};
    if (!address_size_misfits(module_address_bits(module), 8 * sizeof(void *), &misfit) &&
        !module_misfits(module, profile, &misfit))
        return CUDA_SUCCESS;
    ImageEntry entry = {.kind = IMAGE_ENTRY_PTX, .architecture = module->architecture, .variant = module->variant};
    if (misfit.cause != MISFIT_ARCHITECTURE) return report_misfit(CUDA_ERROR_INVALID_PTX, &misfit);
    suggest_device(&(Image){.entries = {&entry, 1}}, profile, &misfit);
    return report_too_new(CUDA_ERROR_INVALID_PTX, module, profile, &misfit);
}

CUresult check_kernel_features(const PtxFunction *kernel, const Profile *profile) {
    Misfit misfit = {0};
    if (!kernel_misfits(kernel, symbol_display_name(kernel->name), profile, &misfit)) return CUDA_SUCCESS;
    return report_misfit(misfit.cause == MISFIT_DOUBLES ? CUDA_SUCCESS : CUDA_ERROR_INVALID_PTX, &misfit);
}

CUresult call_fail_no_code_fits(const Image *image, unsigned unit, const Profile *profile) {
    Misfit misfit = {0};
    if (!unit_misfits(image, unit, profile, &misfit)) return CUDA_ERROR_NO_BINARY_FOR_GPU;
    suggest_device(image, profile, &misfit);
    call_blame((uintptr_t)image->fatbin); // each launch from it fails alike
    PtxModule *module = oldest_ptx(image, unit);
    CUresult result = report_too_new(CUDA_ERROR_NO_BINARY_FOR_GPU, module, profile, &misfit);
    ptx_module_free(module);
    return result;
}

CUresult check_code_buffer(const void *image, size_t *size) {
    char start[16];
    if (!check_enabled(CHECK_API) || !user_read(start, image, sizeof start)) return CUDA_SUCCESS;
    // Every binary format has an early zero. This spares a question to the launcher for each embedded module.
    if (memchr(start, 0, sizeof start) && host_file_at((uintptr_t)image)) return CUDA_SUCCESS;
    HostObject object = host_object_at((uintptr_t)image);
    uint64_t room = host_object_room(&object, (uintptr_t)image);
    if (!object.is_freed && (object.place == HOST_UNKNOWN || memchr(image, 0, room))) return CUDA_SUCCESS;
    Text words = {0};
    text_printf(&words, "reads code from ");
    describe_host_object(&words, &object);
    text_printf(&words, object.is_freed
                            ? " that has been freed\nhint: keep the code until it is loaded"
                            : " with no zero byte to end it\nhint: make it one byte longer, and put a zero there");
    call_report_text(KIND_INVALID_ARGUMENT, SEVERITY_ERROR, &words);
    call_also_at_host_object(&object);
    if (object.is_freed) return call_fail_quietly(CUDA_ERROR_INVALID_IMAGE);
    *size = room;
    return CUDA_SUCCESS;
}

typedef struct NameSearch {
    const char *wanted, *best;
    size_t distance, count;
    Text list;
} NameSearch;

// A mangled name holds the source name after its length.
static bool is_mangling_of(const char *mangled, const char *name) {
    const char *last = strrchr(name, ':');
    name = last ? last + 1 : name;
    Text word = {0};
    text_printf(&word, "%zu%.*s", strcspn(name, "<("), (int)strcspn(name, "<("), name);
    bool holds = strncmp(mangled, "_Z", 2) == 0 && strstr(mangled, text_string(&word));
    text_free(&word);
    return holds;
}

static void consider(NameSearch *search, const char *name) {
    if (search->count++ < MAX_LISTED) text_printf(&search->list, "%s%s", search->list.length ? ", " : "", name);
    size_t distance = edit_distance(search->wanted, name) + 1;
    if (name[0] == '_' || search->wanted[0] == '_') {
        const char *shown = symbol_display_name(name), *wanted = symbol_display_name(search->wanted);
        distance = min_u64(distance, strcmp(wanted, shown) == 0 ? 0 : edit_distance(wanted, shown) + 1);
        if (is_mangling_of(name, wanted)) distance = min_u64(distance, 1);
    }
    if (distance >= search->distance) return;
    search->distance = distance;
    search->best = name;
}

CUresult call_fail_no_such_name(const char *name, bool is_variable, PtxModule *const *modules, size_t count) {
    NameSearch search = {name, .distance = strlen(name) / 3 + 3};
    const char *what = is_variable ? "variable" : "kernel";
    bool is_device_function = false;
    for (size_t m = 0; m < count; m++) {
        for (size_t i = 0; is_variable && i < modules[m]->variable_count; i++)
            if (modules[m]->variables[i]->space != PTX_SPACE_SHARED) consider(&search, modules[m]->variables[i]->name);
        for (size_t i = 0; !is_variable && i < modules[m]->function_count; i++) {
            const PtxFunction *function = modules[m]->functions[i];
            if (function->is_kernel) consider(&search, function->name);
            is_device_function |= !function->is_kernel && strcmp(function->name, name) == 0;
        }
    }
    Text hint = {0};
    if (is_device_function)
        text_printf(&hint, "it is a __device__ function; only a __global__ one can be looked up");
    else if (search.best && strncmp(search.best, "_Z", 2) == 0)
        text_printf(&hint, "C++ names are mangled: ask for \"%s\", which is %s, or declare it extern \"C\"",
                    search.best, symbol_signature(search.best));
    else if (search.best)
        text_printf(&hint, "did you mean \"%s\"?", search.best);
    else if (search.count)
        text_printf(&hint, "it has %s%s", text_string(&search.list), search.count > MAX_LISTED ? " and more" : "");
    else
        text_printf(&hint, "it has no %ss at all", what);
    call_fail(CUDA_ERROR_NOT_FOUND, KIND_INVALID_ARGUMENT, SEVERITY_WARNING, "the module has no %s \"%s\"\nhint: %s",
              what, name, text_string(&hint));
    text_free(&hint);
    text_free(&search.list);
    return CUDA_ERROR_NOT_FOUND;
}
