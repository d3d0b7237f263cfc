// Puts the birth of a bad value into words.
#pragma once

#include "check/arithmetic/fault.h"

// "a NaN", "the result of an integer division by zero"
void birth_describe_value(Text *text, const Birth *birth);
// "-inf - -inf gives nan"
void birth_describe_operation(Text *text, const Birth *birth);
const char *birth_hint(const Birth *birth);
