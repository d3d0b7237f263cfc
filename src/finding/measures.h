// How a checked process tells the launcher what ran and what it cost, for --coverage and --efficiency.
//
// The process describes a function's counters once, and the launcher gives it that many in the memory that they share.
// So counts cost no message, outlive a process that dies, and add up over all processes that describe the same code.
#pragma once

#include "base/text.h"
#include "finding/finding.h"

// With either option, so many more counters follow the channel's own.
enum { MEASURE_COUNTERS = 1 << 26 };

// What a record's counters stand for. Those of coverage count each thread of a launch once.
typedef enum MeasureKind {
    MEASURE_LINE,     // the threads that ran a line
    MEASURE_FUNCTION, // the threads that ran a function, which starts at this line
    MEASURE_BRANCH,   // for each of `detail` ways, the threads that took it
    MEASURE_LANES,    // a LaneCounts, which holds for `detail` instructions
    MEASURE_ACCESS,   // an AccessCounts; `detail` is a RequestShape
    MEASURE_LAUNCHES, // of one shape; `detail` is a BlockNeeds
    MEASURE_KIND_COUNT
} MeasureKind;

typedef struct LaneCounts {
    uint64_t runs, lanes; // by a warp, and the lanes that were active in them
} LaneCounts;

// X(constant, its name in reports). A request is one warp's access.
#define TRAFFICS(X) \
    X(SHARED_REQUESTS, "shared_requests") \
    X(SHARED_WAVEFRONTS, "shared_wavefronts") \
    X(BANK_CONFLICTS, "bank_conflicts") \
    X(GLOBAL_REQUESTS, "global_requests") \
    X(SECTORS_USED, "sectors_used") \
    X(SECTORS_FETCHED, "sectors_fetched") \
    X(LOCAL_REQUESTS, "local_requests") \
    X(LOCAL_SECTORS, "local_sectors")

#define X(constant, name) TRAFFIC_##constant,
typedef enum Traffic { TRAFFICS(X) TRAFFIC_COUNT } Traffic;
#undef X

enum { SECTOR_BYTES = 32, BANKS = 32, BANK_BYTES = 4 };

// The request that wasted most.
typedef struct WorstRequest {
    uint64_t waste; // bank conflicts, or sectors fetched and not used; 0 if no request had any
    uint32_t lanes, is_shared;
    uint64_t addresses[WARP_SIZE];
} WorstRequest;

typedef struct AccessCounts {
    uint64_t traffic[TRAFFIC_COUNT];
    uint64_t is_busy; // a process is writing `worst`
    WorstRequest worst;
} AccessCounts;

// How lanes that name one word of shared memory are served.
typedef enum __attribute__((packed)) AccessStyle {
    STYLE_LOAD,      // together, and wide loads take half the time if neighbours share addresses
    STYLE_ROWS,      // together, as the rows of a matrix that is loaded
    STYLE_STORE,     // together
    STYLE_INCREMENT, // together: an atomic addition of 1
    STYLE_ATOMIC,    // one after another
    STYLE_COUNT
} AccessStyle;

typedef union RequestShape {
    uint64_t bits;
    struct {
        uint8_t bytes; // of each lane
        AccessStyle style;
    };
} RequestShape;

typedef union BlockNeeds {
    uint64_t bits;
    struct {
        uint32_t shared_bytes;
        uint16_t threads, registers; // of each thread; 0 if they are not known, or too few to matter
    };
} BlockNeeds;

// A description is the function's name, the number of its counters, and records. A record is a MeasureKind, the number
// of its first counter, a detail, and its frames after their number.
void measures_put(Text *records, MeasureKind kind, uint64_t counter, uint64_t detail, const SourcePoint *frames,
                  size_t frame_count);

// Gives the counters, which are only for atomic access, or NULL if there are none to be had. Frees the records.
uint64_t *measures_send(const char *function, size_t counters, Text *records);
