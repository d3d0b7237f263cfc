#include "check/host/lacking.h"

#include "finding/host_stack.h"
#include "model/site.h"
#include "ptx/needs.h"

#include <string.h>

static size_t count_doubles(const PtxFunction *function) {
    size_t count = 0;
    for (size_t i = 0; function->is_kernel && i < function->parameter_count; i++)
        count += function->parameters[i].type == PTX_F64;
    return count;
}

static unsigned rank_of(const LackedFeature *feature) {
    return strcmp(feature->name, feature_name(FEATURE_DOUBLES)) == 0 ? 0 : feature->architecture;
}

// A use with a line replaces an earlier one in the same function that has none.
static void note(LackedFeatures *lacked, LackedFeature feature) {
    for (LackedFeature *known = lacked->items; known < lacked->items + lacked->count; known++) {
        if (strcmp(known->name, feature.name) != 0) continue;
        if (known->function == feature.function && feature.instruction &&
            (!known->instruction || (!known->instruction->source && feature.instruction->source)))
            known->instruction = feature.instruction;
        return;
    }
    if (lacked->count == MAX_LACKED_FEATURES) return;
    size_t at = lacked->count++;
    for (; at && rank_of(&lacked->items[at - 1]) > rank_of(&feature); at--) lacked->items[at] = lacked->items[at - 1];
    lacked->items[at] = feature;
}

static void note_feature(LackedFeatures *lacked, const Profile *profile, Feature feature, const PtxFunction *function,
                         const PtxInstruction *instruction) {
    if (!profile_has(profile, feature))
        note(lacked, (LackedFeature){feature_name(feature), feature_architecture(feature), function, instruction});
}

static void search_call(LackedFeatures *lacked, const Profile *profile, const PtxFunction *function,
                        const PtxInstruction *call) {
    const PtxFunction *callee = call->operands[1].kind == PTX_OPERAND_FUNCTION ? call->operands[1].function : NULL;
    if (callee && strstr(callee->name, "LaunchDevice"))
        note_feature(lacked, profile, FEATURE_DYNAMIC_PARALLELISM, function, call);
    else if (!callee || callee == function || !(callee->has_body || callee->definition))
        note_feature(lacked, profile, FEATURE_CALLS, function, call);
}

void find_lacked_features(const PtxModule *module, const Profile *profile, LackedFeatures *lacked) {
    lacked->count = 0;
    for (size_t i = 0; i < module->function_count; i++)
        if (count_doubles(module->functions[i]))
            note_feature(lacked, profile, FEATURE_DOUBLES, module->functions[i], NULL);
    // Kernels first: with -G, the toolkit's own functions come before them.
    for (int is_kernel = 1; is_kernel >= 0; is_kernel--)
        for (size_t f = 0; f < module->function_count; f++) {
            const PtxFunction *function = module->functions[f];
            const PtxBody *body =
                function->has_body && function->is_kernel == is_kernel ? ptx_body(function, &(PtxError){0}) : NULL;
            for (size_t i = 0; body && i < body->instruction_count; i++) {
                const PtxInstruction *instruction = &body->instructions[i];
                if (instruction->operation == PTX_OP_CALL) search_call(lacked, profile, function, instruction);
                size_t cursor = 0;
                for (PtxNeed need; ptx_next_feature(instruction, &cursor, &need);)
                    if (need.architecture > profile->architecture)
                        note(lacked, (LackedFeature){need.feature, need.architecture, function, instruction});
            }
        }
}

void describe_lacked_feature(Text *text, const LackedFeature *feature) {
    const PtxFunction *function = feature->function;
    size_t count = rank_of(feature) ? 0 : count_doubles(function), left = count;
    text_printf(text, "%s came with sm_%u; %s uses it", feature->name, feature->architecture,
                symbol_display_name(function->name));
    if (count) text_printf(text, " in parameter%s", plural(count));
    for (size_t i = 0; left; i++) {
        if (function->parameters[i].type != PTX_F64) continue;
        left--;
        text_printf(text, " %zu%s", i + 1, left > 1 ? "," : left ? " and" : "");
    }
    if (!count && !feature->instruction->source)
        text_printf(text, " in '%s' (build with -lineinfo for the line)", feature->instruction->spelling);
}
