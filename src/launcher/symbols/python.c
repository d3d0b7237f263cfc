// Reads the Python frames that follow the machine's in an encoded stack.
#include "launcher/symbols/internal.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

static const char *const installed_sources[] = {"*-packages/*", "*/lib/python3*/*", "<*", "*.pyx",
                                                "*/warpcheck_hooks/*"};

// In a file's name, Python keeps a byte that is no part of any UTF-8 as a lone surrogate.
static void append_character(Text *text, uint32_t code) {
    bool is_byte = code >= 0xdc80 && code <= 0xdcff;
    int more = is_byte ? 0 : (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    text_append(text, &(uint8_t){(more ? 0xff80 >> more : 0) | code >> 6 * more}, 1);
    while (more--) text_append(text, &(uint8_t){0x80 | (code >> 6 * more & 0x3f)}, 1);
}

// Python writes what is not ASCII as \xe9, \u20ac or \U0001f600.
static const char *keep_unescaped(Symbols *symbols, const char *start, const char *end) {
    Text text = {0};
    while (start < end) {
        int digits = *start != '\\' ? 0 : start[1] == 'x' ? 2 : start[1] == 'u' ? 4 : start[1] == 'U' ? 8 : 0;
        char number[9];
        if (digits && end - start >= 2 + digits && snprintf(number, sizeof number, "%.*s", digits, start + 2) > 0) {
            append_character(&text, strtoul(number, NULL, 16));
            start += 2 + digits;
        } else {
            text_append(&text, start++, 1);
        }
    }
    const char *kept = symbols_keep(symbols, text_string(&text));
    text_free(&text);
    return kept;
}

void expand_python_frames(Symbols *symbols, const char *encoded, SourceFrames *expanded) {
    static const char before_file[] = "\n  File \"", before_line[] = "\", line ", before_function[] = " in ";
    for (const char *file = encoded; file && (file = strstr(file, before_file));) {
        file += strlen(before_file);
        const char *end = file + strcspn(file, "\n"), *line = strstr(file, before_line);
        const char *function = line ? strstr(line, before_function) : NULL;
        if (!function || function > end) continue;
        HostFrame frame = {keep_unescaped(symbols, file, line),
                           keep_unescaped(symbols, function + strlen(before_function), end),
                           strtoul(line + strlen(before_line), NULL, 10), .is_users = true};
        if (!frame.file || !frame.line) continue;
        for (size_t i = 0; i < COUNT_OF(installed_sources); i++)
            frame.is_users &= fnmatch(installed_sources[i], frame.file, 0) != 0;
        if (!ARRAY_PUSH(expanded, (SourceFrame){frame})) return;
    }
}
