// Whole paths of calls, each as the words of the stack that tell it from any other. A program with deep stacks has
// megabytes of unwind.c's steps; a path takes four bytes for each frame, and so stays in the processor's cache.
// The caller holds one lock around all of these.
#pragma once

#include "finding/finding.h"

enum { PATH_MAX_WORDS = 160 };

// Innermost first. That each word is as it was must vouch for the place of the next.
typedef struct PathWords {
    size_t count;
    const uint64_t *at[PATH_MAX_WORDS];
} PathWords;

// `sp` is the canonical frame address of the innermost frame. A path that does not fit is not kept.
void paths_add(uint64_t sp, const PathWords *words, HostStack stack);
HostStack paths_find(uint64_t sp); // 0 if the live stack has none of them
void paths_forget(void);
