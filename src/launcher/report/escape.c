#include "launcher/report/escape.h"

#include <locale.h>
#include <string.h>
#include <wchar.h>

typedef struct Character {
    const char *bytes; // valid UTF-8
    size_t size, taken;
    wchar_t value;
    int width; // on a terminal; negative for a control character
} Character;

static Character next_character(const char *text) {
    if (*text >= ' ' && *text <= '~') return (Character){text, 1, 1, *text, 1};
    static locale_t utf8;
    if (!utf8) utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
    locale_t previous = uselocale(utf8);
    wchar_t value = 0;
    size_t size = mbrtowc(&value, text, strnlen(text, 4), &(mbstate_t){0});
    Character character = {text, size, size, value, wcwidth(value)};
    uselocale(previous);
    if (size > 4 || value > 0x10ffff) return (Character){"\xef\xbf\xbd", 3, 1, 0xfffd, 1};
    bool reorders_text = (value >= 0x202a && value <= 0x202e) || (value >= 0x2066 && value <= 0x2069);
    if (reorders_text) character.width = -1;
    return character;
}

void append_utf8(Text *out, const char *text) {
    for (Character character; *text; text += character.taken) {
        character = next_character(text);
        text_append(out, character.bytes, character.size);
    }
}

// Gives the columns that it took.
static size_t append_character(Text *out, Character character) {
    if (character.width >= 0 || character.value == '\t') {
        text_append(out, character.bytes, character.size);
        return character.width < 0 ? 0 : character.width;
    }
    size_t before = out->length;
    text_printf(out, character.value < 0x80 ? "\\x%02x" : "\\u%04x", (unsigned)character.value);
    return out->length - before;
}

void append_printable(Text *out, const char *text) {
    for (Character character; *text; text += character.taken) append_character(out, character = next_character(text));
}

void append_indent(Text *out, const char *text, size_t size) {
    Text scratch = {0};
    for (size_t at = 0; at < size && text[at];) {
        Character character = next_character(text + at);
        text_printf(out, "%*s", (int)append_character(&scratch, character), character.value == '\t' ? "\t" : "");
        at += character.taken;
    }
    text_free(&scratch);
}

void append_html(Text *out, const char *text) {
    for (Character character; *text; text += character.taken) {
        character = next_character(text);
        if (strchr("<>&\"'", *text))
            text_printf(out, "&#%d;", *text);
        else
            append_character(out, character);
    }
}

void append_uri_path(Text *out, const char *path) {
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._~/";
    for (; *path; path++) text_printf(out, strchr(plain, *path) ? "%c" : "%%%02X", (unsigned char)*path);
}

void append_element(Text *out, const char *open, const char *text, const char *close) {
    text_printf(out, "%s", open);
    append_html(out, text);
    text_printf(out, "%s", close);
}
