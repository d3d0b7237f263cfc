#include "engine/coverage.h"

#include "engine/measure/flow.h"
#include "finding/settings.h"
#include "model/profile.h"
#include "ptx/fatbin.h"

// A body that is not valid is reported if it is ever used.
void coverage_add_module(const PtxModule *module) {
    for (size_t i = 0; settings()->coverage && module->has_lines && i < module->function_count; i++) {
        const PtxFunction *function = module->functions[i];
        const PtxBody *body = function->has_body ? ptx_body(function, &(PtxError){0}) : NULL;
        Arena arena = {0};
        if (body && !flow_graph_make(&arena, function, body)) finding_our_failure("no memory to list a module's lines");
        arena_free(&arena);
    }
}

// nvcc names the source file only with -lineinfo or -G.
static bool has_lines(const Image *image) {
    ARRAY_EACH (entry, &image->entries)
        if (entry->source_length || entry->has_debug_info) return true;
    return false;
}

void coverage_add_image(const void *wrapper) {
    const Profile *profile = settings()->coverage ? profile_find(settings()->device) : NULL;
    Image image;
    if (!profile || !image_read(wrapper, IMAGE_SIZE_UNKNOWN, &image, &(PtxError){0})) return;
    bool is_wanted = has_lines(&image) && image_unpack_ptx(&image, profile->architecture, &(PtxError){0});
    for (unsigned unit = 0; is_wanted && unit < image.unit_count; unit++) {
        const ImageEntry *entry = image_choose(&image, unit, IMAGE_ENTRY_PTX, profile->architecture);
        PtxModule *module = entry ? image_entry_parse(entry, "the program", &(PtxError){0}) : NULL;
        if (!module) continue;
        coverage_add_module(module);
        ptx_module_free(module);
    }
    image_free(&image);
}
