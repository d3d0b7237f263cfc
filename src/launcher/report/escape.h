// Names, paths and source text are the user's, and may hold any bytes. These keep them text in each format.
#pragma once

#include "base/text.h"

// Each turns bytes that are not UTF-8 into U+FFFD.
void append_utf8(Text *out, const char *text);
void append_printable(Text *out, const char *text); // spells out what a terminal would obey, line ends included
void append_html(Text *out, const char *text);      // for an element's content or a quoted attribute

// The text between two pieces of markup.
void append_element(Text *out, const char *open, const char *text, const char *close);

// Appends as much blank space as append_printable takes for the first `size` bytes.
void append_indent(Text *out, const char *text, size_t size);

void append_uri_path(Text *out, const char *path);
