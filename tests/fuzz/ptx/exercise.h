// Drives all of the PTX layer over one input, for the fuzzers and for the test that replays what they found.
#pragma once

#include "print_instruction.h"
#include "ptx/cubin.h"
#include "ptx/debug.h"
#include "ptx/fatbin.h"
#include "ptx/needs.h"

#include <string.h>

static inline void require_message(const PtxError *error) {
    if (!error->fault || !error->message[0]) abort();
}

static inline void exercise_function(const PtxFunction *function) {
    PtxError error;
    const PtxBody *body = ptx_body(function, &error);
    if (!body) require_message(&error);
    Text text = {0};
    for (size_t i = 0; body && i < body->instruction_count; i++) {
        print_instruction(&text, body, &body->instructions[i]);
        ptx_instruction_need(function, &body->instructions[i]);
    }
    const PtxFrameVariable *variables;
    for (size_t i = ptx_frame_variables(function, &variables); i--;) text_printf(&text, "%s", variables[i].name);
    text_free(&text);
}

static inline void exercise_module(PtxModule *module, PtxError *error) {
    if (!module) {
        require_message(error);
        return;
    }
    if (!ptx_link(&module, 1, error)) require_message(error);
    for (size_t i = 0; i < module->function_count; i++) exercise_function(module->functions[i]);
    if (!ptx_debug_section(module, ".debug_info", error)) require_message(error);
    ptx_module_free(module);
}

static inline void exercise_text(const void *bytes, size_t size) {
    PtxError error;
    exercise_module(ptx_parse("input", bytes, size, &error), &error);
}

static inline void require_name(UNUSED void *context, const char *function, UNUSED unsigned registers) {
    if (strlen(function) > PTX_LIMIT_TEXT) abort();
}

static inline void exercise_cubin(const void *bytes, size_t size) {
    Text cubin = {0};
    text_append(&cubin, bytes, size);
    cubin_visit_registers(&cubin, require_name, NULL);
    text_free(&cubin);
}

static inline void exercise_image(const void *bytes, size_t size) {
    PtxError error;
    Image image;
    size_t cursor = 0;
    exercise_cubin(bytes, size);
    image_find_fatbin(bytes, size, &cursor, &bytes, &size);
    if (!image_read(bytes, size, &image, &error)) {
        require_message(&error);
        return;
    }
    if (!image_unpack_ptx(&image, 0, &error)) require_message(&error);
    ARRAY_EACH (entry, &image.entries)
        if (entry->kind == IMAGE_ENTRY_PTX) exercise_module(image_entry_parse(entry, "input", &error), &error);
    image_free(&image);
}

// The bytes are DWARF: the length of the abbreviations, those, and the entries. 0xee stands for the depot's address.
static inline void exercise_dwarf(const uint8_t *bytes, size_t size) {
    Text text = {0};
    text_printf(&text, ".version 8.0 .target sm_90, debug .entry k() { .local .b8 __local_depot0[64]; }"
                       ".section .debug_abbrev {");
    for (size_t i = 1; i < size; i++) {
        if (i == bytes[0]) text_printf(&text, "} .section .debug_info {");
        if (bytes[i] == 0xee)
            text_printf(&text, " .b64 __local_depot0");
        else
            text_printf(&text, " .b8 %u", bytes[i]);
    }
    text_printf(&text, "}");
    exercise_text(text.bytes, text.length);
    text_free(&text);
}
