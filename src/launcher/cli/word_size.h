// Whether host code is 32-bit or 64-bit, and what follows when files that must be linked together differ in that.
#pragma once

#include "base/text.h"

// 32 or 64 for a program, library or object of Linux, Windows or macOS; else 0.
unsigned host_word_size(const uint8_t *bytes, size_t size);

// The first thing that was seen of each size. Start from a zeroed one.
typedef struct WordSizes {
    Text narrow, wide; // "main.o", "libcudart.a(cudart.o)"; empty if there was none
} WordSizes;

void word_sizes_note(WordSizes *sizes, unsigned bits, const char *file, const char *member);
void word_sizes_note_archive(WordSizes *sizes, const char *file, const uint8_t *bytes, size_t size);
void word_sizes_free(WordSizes *sizes);

// Gives false, and appends nothing, if all are of one size.
bool word_sizes_differ(const WordSizes *sizes, Text *message, Text *hint);
