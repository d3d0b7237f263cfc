// Workers that add to the same few words take each other's cache lines away, and get slower the more they are. So a
// cluster keeps its sums for one allocation to itself, and hands them in later.
//
// Only adds whose result is unused are put off, to memory that the host cannot poll, and only until the kernel
// `watches_memory`. The sums go in before the cluster reaches that allocation in any other way or learns anything from
// an atomic. They outlast a slice only when the same worker goes straight on to a new cluster. Its blocks' caches
// never hold the allocation, so region_find sees every access.
#pragma once

#include "engine/state/state.h"

// Where to add, in place of the allocation's own bytes; or NULL.
uint8_t *combining_buffer(Cluster *cluster, const Allocation *allocation, unsigned adds);

void combining_flush(AtomicSums *combined);
