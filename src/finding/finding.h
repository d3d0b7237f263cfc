// How a checked process tells the launcher what it found. Every function here is thread-safe.
#pragma once

#include "base/text.h"
#include "finding/host_stack.h"
#include "finding/kinds.h"

// A place in device code. `file` is NULL and `line` 0 where the module has no line information.
typedef struct SourcePoint {
    const char *file;
    const char *function; // mangled or not
    uint32_t line, column;
    uint32_t ptx_line; // in the module's text; given only for an instruction with no line
} SourcePoint;

enum { LOCATION_FRAMES = 16, FINDING_LOCATIONS = 8, THREAD_MAP_CELLS = 64 };

// Either a host stack or device frames, innermost first. The launcher picks the frame in the user's own code.
typedef struct Location {
    Role role;
    Text label; // what happened here, such as "allocated by cudaMalloc"; may be empty for the first location
    HostStack host;
    SourcePoint frames[LOCATION_FRAMES];
    size_t frame_count;
} Location;

// Which threads went wrong and where in the object, for reports that draw it. Zero where it does not apply.
typedef struct FindingExtent {
    const char *kernel, *object;
    Dim3 grid, block, first_block, first_thread;
    // Bit n is set when a faulting block (or thread) lies in the n-th of THREAD_MAP_CELLS equal parts of the grid
    // (or block). With fewer blocks (or threads) than that, bit n stands for the n-th one.
    uint64_t block_map, thread_map;
    uint64_t object_size;
    int64_t lowest_offset, highest_offset; // of the bytes touched, inclusive
} FindingExtent;

// Start from a zeroed record. Strings are borrowed until it is sent.
typedef struct Finding {
    FindingKind kind;
    Severity severity;
    // Findings of one process with the same kind and key are one bug: the first is kept and the counts are added.
    // With 0, the key is the first location.
    uint64_t key;
    uint64_t count;                        // occurrences; 0 counts as 1
    Text message;                          // one line, lower case, no full stop: "write past the end of 'd_out'"
    Text details;                          // further lines, each ending in '\n'
    Text hint;                             // the likely cause or the fix
    Location locations[FINDING_LOCATIONS]; // the most telling first; the JSON report's `locations` has the first four
    size_t location_count;
    FindingExtent extent;
} Finding;

// Each adds a location, unless there is no room. An empty stack adds none.
PRINTF_LIKE(4) void finding_at_host(Finding *finding, Role role, HostStack stack, const char *label, ...);
PRINTF_LIKE(5)
void finding_at_device(Finding *finding, Role role, const SourcePoint *frames, size_t count, const char *label, ...);

// Sends the finding, if its check is on, and frees its texts. It has reached the launcher when this returns.
void finding_send(Finding *finding);

// For what is a bug only if things stay as they are. The user sees one line now. The finding enters the report when the
// run ends, however that happens, unless the process has withdrawn all such by then.
void finding_send_provisional(Finding *finding);
void finding_withdraw_provisional(void);

// If a finding with this kind and key was sent, adds to its count and gives true. It is cheap: ask before wording.
bool finding_repeat(FindingKind kind, uint64_t key, uint64_t count);

// Adds the blocks and threads in the extent's maps to those of a finding that was sent, if their launches are alike.
void finding_widen(FindingKind kind, uint64_t key, const FindingExtent *extent);
uint64_t extent_shape(const FindingExtent *extent); // equal where the maps' cells mean the same

// Lists reduced coverage in the report's `unchecked`. The same words are listed once.
PRINTF_LIKE(1) void finding_unchecked(const char *what, ...);

// Our own failure, such as running out of memory: the run ends with status 125.
PRINTF_LIKE(1) void finding_our_failure(const char *what, ...);

// Calls `observer` with each new finding once it is sent, on the finder's thread. For the debugger and for tests.
void finding_observe(void (*observer)(const Finding *finding));
