// Places in device code, interned, so that a shadow record or a dead allocation can name one with a number.
#pragma once

#include "finding/finding.h"
#include "ptx/syntax.h"

// Sites are numbered from 1, below 2^SITE_BITS, and outlive their modules. 0 is no site.
typedef uint32_t Site;
enum { SITE_BITS = 22 };

// Instructions at the same source position have the same site. Thread-safe, like the rest.
Site site_of(const PtxFunction *function, const PtxInstruction *instruction);

// A site in a function, as reached through a call at another site.
Site site_within(Site site, Site call);

// The sites that it was joined from: a call in the kernel first, and the instruction last. Gives their count, or 0 if
// they are too many.
enum { MAX_SITE_PATH = 32 };
size_t site_path(Site site, Site path[MAX_SITE_PATH]);

// The frames, innermost first; gives their count.
size_t site_frames(Site site, const SourcePoint **frames);

// Equal for sites that a report shows at the same line.
uint64_t site_line_key(Site site);

// Whether it is a load or store of a matrix, which a whole warp makes together.
bool site_moves_matrix(Site site);

// Whether it is an mbarrier.init, and whether it is a load through the read-only cache.
bool site_sets_up_barrier(Site site);
bool site_is_read_only(Site site);

PRINTF_LIKE(4) void finding_at_site(Finding *finding, Role role, Site site, const char *label, ...);
