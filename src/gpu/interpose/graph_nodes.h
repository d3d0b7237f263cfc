// Follows the kernels and allocations that the program puts in a graph, other than by capturing a stream.
#pragma once

#include "gpu/interpose/driver.h"

extern const Hook graph_node_hooks[];
