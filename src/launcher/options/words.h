// Splits a line into words as a shell does, with quotes and backslashes but no expansion.
#pragma once

#include "base/array.h"

typedef ARRAY(char *) ShellWords;

// The words are cut out of `line`, in place, and a NULL follows them. Gives NULL, or what is wrong.
MUST_CHECK const char *split_words(char *line, ShellWords *words);
