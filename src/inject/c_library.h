// The program's own C library, through whose loader runtime_function loads our libraries.
#pragma once

#include <link.h>

void note_c_library(const struct link_map *object); // if that is what the object is
