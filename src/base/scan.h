// Small steps in reading text.
#pragma once

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

static inline bool starts_with(const char *text, const char *start) { return !strncmp(text, start, strlen(start)); }

// Moves past `word`, if that comes next.
static inline bool take_word(const char **at, const char *word) {
    if (!starts_with(*at, word)) return false;
    *at += strlen(word);
    return true;
}

// Whether it can be part of a C identifier.
static inline bool is_in_identifier(char letter) { return isalnum((unsigned char)letter) || letter == '_'; }
