#pragma once

#include "ptx/ptx.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

#define HEADER ".version 8.0\n.target sm_90\n.address_size 64\n"

static inline Text read_seed(const char *name) {
    Text path = {0}, text = {0};
    text_printf(&path, "fuzz/ptx/parser/%s", name);
    FILE *file = fopen(path.bytes, "rb");
    assert_non_null(file);
    char piece[4096];
    while (!feof(file) && !ferror(file)) text_append(&text, piece, fread(piece, 1, sizeof piece, file));
    assert_int_equal(fclose(file), 0);
    text_free(&path);
    return text;
}

static inline PtxModule *parse(const char *text) {
    PtxError error;
    PtxModule *module = ptx_parse("test", text, strlen(text), &error);
    assert_string_equal(error.message, "");
    return module;
}

static inline PtxModule *parse_seed(const char *name) {
    Text text = read_seed(name);
    PtxModule *module = parse(text_string(&text));
    text_free(&text);
    return module;
}

static inline const PtxBody *body_of(const PtxModule *module, const char *name) {
    PtxError error;
    const PtxBody *body = ptx_body(ptx_find_function(module, name), &error);
    assert_string_equal(error.message, "");
    return body;
}

static inline void assert_contains(const char *text, const char *part) {
    if (!strstr(text, part)) fail_msg("'%s' lacks '%s'", text, part);
}
