// The record of the program's heap, for those outside the host checks.
#pragma once

// From now on blocks under a kilobyte have no known size. It is for a library that makes far more than can be recorded.
// The first thread to call this gets a cache of such blocks.
void heap_ignore_small_blocks(void);
