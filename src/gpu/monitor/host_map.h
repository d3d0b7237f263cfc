// What the process has mapped at an address that belongs to no allocation we know.
#pragma once

#include "base/ranges.h"

// NVIDIA's driver keeps memory of its own that kernels use: modules' variables, the device heap, workspaces, and all
// that is imported or mapped. Under unified addressing it reserves those addresses in the process too.
typedef enum MappingOwner { MAPPING_NONE, MAPPING_HOST, MAPPING_DRIVER } MappingOwner;

// Gives the extent too. Only one thread may call it. A result other than MAPPING_DRIVER is checked afresh unless it
// was read after `requested_at`, by CLOCK_MONOTONIC.
MappingOwner host_mapping_at(uint64_t address, uint64_t requested_at, Range *extent);
