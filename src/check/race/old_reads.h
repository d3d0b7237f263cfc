// The journals of launches that only read an allocation, or only updated it, once a later use stands for them.
//
// Work on another stream may yet conflict with any of them, until the host has seen them end. A loop of launches most
// often reads the same again, so when they pile up, or are needed, those that later ones cover are dropped first.
#pragma once

#include "check/race/shadow.h"

// Takes over what the use owns.
void old_reads_add_locked(RaceShadow *shadow, AllocationUse *use);
// Drops those from before the horizon.
void old_reads_expire_locked(RaceShadow *shadow, uint64_t horizon);
// Enters in the tables those of these classes that are not ordered before `work`, which is NULL for the host.
void old_reads_flush_locked(RaceShadow *shadow, const Work *work, AccessClasses classes);
