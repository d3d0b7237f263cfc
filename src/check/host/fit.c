#include "check/host/fit.h"

#include "base/map.h"
#include "model/cards.h"
#include "ptx/needs.h"

#include <inttypes.h>
#include <string.h>

void misfit_free(Misfit *misfit) {
    text_free(&misfit->reason);
    text_free(&misfit->hint);
    *misfit = (Misfit){0};
}

void describe_target(Text *text, const ImageEntry *entry) {
    text_printf(text, "%s_%u%.1s", entry->kind == IMAGE_ENTRY_MACHINE_CODE ? "sm" : "compute", entry->architecture,
                &entry->variant);
}

static bool is_offered(unsigned unit, const ImageEntry *entry) { return entry->unit == unit && !entry->is_in_cubin; }

bool unit_misfits(const Image *image, unsigned unit, const Profile *profile, Misfit *misfit) {
    ARRAY_EACH (entry, &image->entries)
        if (is_offered(unit, entry) && image_entry_runs_on(entry, profile->architecture)) return false;
    misfit->cause = MISFIT_ARCHITECTURE;
    text_printf(&misfit->reason, "the device is %s (%s), but the module holds ", profile->name, card_of(profile));
    size_t count = 0;
    ARRAY_EACH (entry, &image->entries) {
        if (!is_offered(unit, entry) || entry->kind == IMAGE_ENTRY_OTHER) continue;
        text_printf(&misfit->reason, "%s%s for ", count++ ? ", " : "only ",
                    entry->kind == IMAGE_ENTRY_PTX ? "PTX" : "machine code");
        describe_target(&misfit->reason, entry);
    }
    if (!count) text_printf(&misfit->reason, "no code");
    text_printf(&misfit->hint, "build it with ");
    describe_arch_flag(&misfit->hint, profile->architecture);
    text_printf(&misfit->hint, ", or add -gencode arch=compute_%u,code=compute_%u", profile->architecture,
                profile->architecture);
    return true;
}

static bool is_ptx_for(const ImageEntry *entry, const Profile *profile, bool looks_in_cubins) {
    return !entry->unit && !entry->is_in_cubin && image_entry_runs_on(entry, profile->architecture) &&
           (entry->kind == IMAGE_ENTRY_PTX || (looks_in_cubins && image_entry_holds_ptx(entry)));
}

const Profile *profile_with_ptx(const Image *image, const Profile *present) {
    // An image's cubins are built alike, so if the one that fits holds no PTX, none does.
    bool looks_in_cubins = !image_choose(image, 0, IMAGE_ENTRY_MACHINE_CODE, present->architecture);
    const Profile *profiles;
    for (size_t i = 0, count = profile_list(&profiles); i < count; i++)
        ARRAY_EACH (entry, &image->entries)
            if (is_ptx_for(entry, &profiles[i], looks_in_cubins)) return &profiles[i];
    return NULL;
}

PtxModule *oldest_ptx(const Image *image, unsigned unit) {
    const ImageEntry *oldest = NULL;
    ARRAY_EACH (entry, &image->entries)
        if (entry->unit == unit && entry->kind == IMAGE_ENTRY_PTX &&
            (!oldest || entry->architecture < oldest->architecture))
            oldest = entry;
    return oldest ? image_entry_parse(oldest, "the module", &(PtxError){0}) : NULL;
}

bool address_size_misfits(unsigned device_bits, unsigned host_bits, Misfit *misfit) {
    if (!device_bits || !host_bits || device_bits == host_bits) return false;
    misfit->cause = MISFIT_ADDRESS_SIZE;
    text_printf(&misfit->reason, "the module has %u-bit addresses, but the program is %u-bit", device_bits, host_bits);
    text_printf(&misfit->hint,
                "build the device code with nvcc -m%u (.address_size %u), so that pointers have one size on both sides",
                host_bits, host_bits);
    if (host_bits == 32) text_printf(&misfit->hint, "; that needs CUDA 11.8 or older, so a 64-bit program is simpler");
    return true;
}

bool module_misfits(const PtxModule *module, const Profile *profile, Misfit *misfit) {
    ImageEntry entry = {.kind = IMAGE_ENTRY_PTX, .architecture = module->architecture, .variant = module->variant};
    if (!image_entry_runs_on(&entry, profile->architecture)) {
        misfit->cause = MISFIT_ARCHITECTURE;
        text_printf(&misfit->reason, "the module's PTX is for sm_%u%.1s, but the device is %s (%s)",
                    module->architecture, &module->variant, profile->name, card_of(profile));
        text_printf(&misfit->hint, "%s; write .target %s, or build it with ",
                    module->architecture > profile->architecture
                        ? "PTX runs on its own architecture and newer ones"
                        : "a target with a letter does not carry over to newer cards",
                    profile->name);
        describe_arch_flag(&misfit->hint, profile->architecture);
        return true;
    }
    uint64_t constants = 0;
    for (size_t i = 0; i < module->variable_count; i++)
        if (module->variables[i]->space == PTX_SPACE_CONST && !module->variables[i]->is_extern)
            constants += module->variables[i]->size;
    if (constants <= profile->constant_bytes) return false;
    misfit->cause = MISFIT_FEATURE;
    text_printf(&misfit->reason, "the module has %" PRIu64 " bytes of __constant__ data, but %s has room for %u",
                constants, profile->name, profile->constant_bytes);
    text_printf(&misfit->hint, "keep large tables in __device__ memory");
    return true;
}

static bool has_type(const PtxInstruction *instruction, PtxType type) {
    return memchr(instruction->types, type, instruction->type_count);
}

typedef struct MisfitSearch {
    const Profile *profile;
    bool demotes;
    ARRAY(const PtxFunction *) queue;
    Map queued;
} MisfitSearch;

static void enqueue(MisfitSearch *search, const PtxFunction *function) {
    if (function->definition) function = function->definition;
    if (!function->has_body || map_get(&search->queued, (uintptr_t)function)) return;
    if (!map_put(&search->queued, (uintptr_t)function, search) || !ARRAY_PUSH(&search->queue, function)) return;
}

// Finds the first instruction at fault in the kernel or what it calls.
static void search_code(MisfitSearch *search, Misfit *misfit) {
    for (size_t next = 0; next < search->queue.count; next++) {
        const PtxFunction *function = search->queue.items[next];
        PtxError error;
        const PtxBody *body = ptx_body(function, &error);
        for (size_t i = 0; body && i < body->instruction_count; i++) {
            const PtxInstruction *instruction = &body->instructions[i];
            if (instruction->operation == PTX_OP_CALL && instruction->operands[1].kind == PTX_OPERAND_FUNCTION)
                enqueue(search, instruction->operands[1].function);
            bool is_demoted = search->demotes && has_type(instruction, PTX_F64);
            if (!is_demoted &&
                ptx_instruction_need(function, instruction).architecture <= search->profile->architecture)
                continue;
            if (is_demoted && misfit->cause) continue;
            *misfit = (Misfit){is_demoted ? MISFIT_DOUBLES : MISFIT_FEATURE, .function = function,
                               .instruction = instruction};
            if (!is_demoted) return;
        }
    }
}

static void word_doubles(const PtxFunction *kernel, const char *name, const PtxVariable *parameter,
                         const Profile *profile, Misfit *misfit) {
    misfit->cause = MISFIT_DOUBLES;
    if (!parameter)
        text_printf(&misfit->reason, "the double operation '%s' in %s", misfit->instruction->spelling, name);
    else if (strstr(parameter->name, "_param_"))
        text_printf(&misfit->reason, "double parameter %td of %s", parameter - kernel->parameters + 1, name);
    else
        text_printf(&misfit->reason, "the double parameter '%s' of %s", parameter->name, name);
    unsigned needed = feature_architecture(FEATURE_DOUBLES);
    text_printf(&misfit->reason, " is demoted to float");
    if (profile_has(profile, FEATURE_DOUBLES)) {
        text_printf(&misfit->reason, ", since the module is for sm_%u, although %s has doubles",
                    kernel->module->architecture, profile->name);
        text_printf(&misfit->hint, "build it for sm_%u or newer, or use float on both the host and the device", needed);
    } else {
        text_printf(&misfit->reason, ", since %s (%s) has no double precision", profile->name, card_of(profile));
        text_printf(&misfit->hint,
                    "use float on both the host and the device, or build for a card that has doubles: sm_%u or newer",
                    needed);
    }
}

bool kernel_misfits(const PtxFunction *kernel, const char *shown_name, const Profile *profile, Misfit *misfit) {
    if (kernel->parameter_size > profile->parameter_bytes) {
        misfit->cause = MISFIT_FEATURE;
        text_printf(&misfit->reason, "%s takes %u bytes of parameters, but %s allows %u", shown_name,
                    kernel->parameter_size, profile->name, profile->parameter_bytes);
        text_printf(&misfit->hint, "put large structures in device memory, and pass a pointer");
        return true;
    }
    const PtxModule *module = kernel->module;
    MisfitSearch search = {profile,
                           module->demotes_doubles || module->architecture < feature_architecture(FEATURE_DOUBLES)};
    enqueue(&search, kernel);
    search_code(&search, misfit);
    ARRAY_FREE(&search.queue);
    map_free(&search.queued);
    if (misfit->cause == MISFIT_FEATURE) {
        PtxNeed need = ptx_instruction_need(misfit->function, misfit->instruction);
        unsigned needed = need.architecture;
        text_printf(&misfit->reason, "%s uses '%s', which needs sm_%u, but the device is %s (%s)", shown_name,
                    misfit->instruction->spelling, needed, profile->name, card_of(profile));
        if (need.feature) text_printf(&misfit->hint, "%s lacks %s; ", profile->name, need.feature);
        text_printf(&misfit->hint, "build for a card of sm_%u or newer, or avoid it where __CUDA_ARCH__ < %u0", needed,
                    needed);
        return true;
    }
    const PtxVariable *parameter = NULL;
    for (size_t i = kernel->parameter_count; search.demotes && i--;)
        if (kernel->parameters[i].type == PTX_F64) parameter = &kernel->parameters[i];
    if (parameter || misfit->cause) word_doubles(kernel, shown_name, parameter, profile, misfit);
    return misfit->cause != MISFIT_NONE;
}
