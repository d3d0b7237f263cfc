// Puts memory checks into PTX. All that is not a check stays as it was written.
#pragma once

#include "base/map.h"
#include "ptx/ptx.h"

// The linked units of one module, and what holds for them all.
typedef struct Rewriting {
    PtxModule *const *units;
    size_t unit_count;
    // The most registers that a kernel may use, or 0 for any number. May be NULL.
    unsigned (*register_limit)(const PtxFunction *kernel, bool is_variant, void *context);
    void *context;
    Map recursive_calls; // function -> a call in it that may lead back to it; filled by rewriting_begin
} Rewriting;

// Parses every body.
MUST_CHECK bool rewriting_begin(Rewriting *rewriting, PtxError *error);
MUST_CHECK bool rewrite_unit(const Rewriting *rewriting, unsigned unit, Text *out, PtxError *error);
void rewriting_end(Rewriting *rewriting);
