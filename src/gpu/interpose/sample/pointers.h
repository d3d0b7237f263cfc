// The words among a launch's arguments that may be pointers. That a kernel has one proves no access.
#pragma once

#include "base/ranges.h"
#include "gpu/interpose/sample/sample.h"

typedef struct LaunchPointers {
    uint64_t values[256];
    bool may_be_stale[256]; // it is in a large struct, whose padding and unused parts hold anything
    size_t count;
} LaunchPointers;

// Without PTX this asks the driver for the parameters' sizes, which is slow. So it finds none unless they are wanted.
void pointers_find(LaunchPointers *found, const HeldLaunch *launch, bool are_wanted);
void pointers_add(LaunchPointers *found, const void *bytes, size_t size);
bool pointers_reach(const LaunchPointers *pointers, Range range);
bool pointers_surely_reach(const LaunchPointers *pointers, Range range);
