// What a checked process can ask of the launcher, which serves each request from the table in launcher/server.
#pragma once

#include "finding/launch_notes.h"

#include <stdint.h>

// The name of the launcher's two sockets. The abstract one is reached from any mount namespace, and the file from any
// network namespace. A process refuses a launcher of another user but root, and the launcher serves another user's
// process only if it is part of the run.
#define CHANNEL_VARIABLE "WARPCHECK_CHANNEL"
#define CHANNEL_NONE "none" // for a tool of ours that is to stay outside the run

enum { CHANNEL_NAME_BYTES = 104 };

// The path of the real libcuda.so.1, which the loader no longer finds once ours comes first.
#define DRIVER_VARIABLE "WARPCHECK_DRIVER"

// Here the audit module leaves our libraries a pointer to the run's variables, as the process was started with them.
#define VARIABLES_SECTION ".warpcheck_variables"

// A process that can reach neither socket shows this in its memory map, and waits for the launcher to look.
#define UNREACHABLE_MARK "warpcheck-unheard"
enum { SCAN_MILLISECONDS = 50, UNREACHABLE_MILLISECONDS = 500 };

// Why the audit module will not get into a program.
typedef enum Obstacle { OBSTACLE_NONE, OBSTACLE_LOADER, OBSTACLE_IDENTITY, OBSTACLE_MODULE_HIDDEN } Obstacle;

typedef enum Request {
    REQUEST_ENTERED,         // the audit module is in the program
    REQUEST_NOT_ENTERED,     // string: why a file cannot be taken over
    REQUEST_UNENTERABLE,     // before an exec: an Obstacle, the folder's descriptor, the path, the first arguments;
                             // the reply is empty unless the audit module is to be left out
    REQUEST_UNCHECKED,       // string: reduced coverage
    REQUEST_JOIN,            // the reply has the settings, and carries the descriptor of the counters
    REQUEST_FINDING,         // a Finding; the reply is the number of the first of its counters
    REQUEST_OUR_FAILURE,     // string
    REQUEST_LAUNCH_STATS,    // kernel, LaunchFigures
    REQUEST_LAUNCH_PROGRESS, // likewise
    REQUEST_SYMBOLS,         // a SymbolQuery, for symbols_answer
    REQUEST_ASSEMBLE,        // target, options, kernel or NULL, a number of PTX texts; the reply is a cubin, or empty
    REQUEST_NOTICE,          // string: a line for the user to see now, which is no part of the report
    REQUEST_PROVISIONAL,     // a Finding that stands only if the process does not withdraw it
    REQUEST_WITHDRAW,        // all of the process's provisional findings
    REQUEST_RECENT_ERRORS,   // the reply is their text, for a test runner
    REQUEST_STOPPED,         // the process has seen RUN_IS_STOPPING, and has nothing more to send
    REQUEST_MEASURES,        // a description, as in finding/measures.h; the reply is the number of its first counter
    REQUEST_COUNT
} Request;

// It stands before the fields of each request and each reply.
typedef struct MessageHeader {
    uint32_t request, size;
} MessageHeader;

enum { MESSAGE_LIMIT = 64 << 20, CHANNEL_COUNTERS = 1 << 20, PROGRESS_AFTER_NANOSECONDS = 1000000000 };

enum { MAX_FILTERS_WATCHED = 64, MAX_QUIRKS = 64 };

// The processes share CHANNEL_COUNTERS counters with the launcher. These come first; each finding has some too.
typedef enum RunCounter {
    RUN_USED_CUDA,            // 0 or 1
    RUN_HAD_NO_DEVICE,        // 0 or 1: some process had all its devices hidden
    RUN_LAUNCHES_PENDING,     // what is left here at the end was lost with its process
    RUN_LAUNCHES_CHECKED,     // with every check that is on
    RUN_LAUNCHES_LEFT_OUT,    // of the costly checks
    RUN_LAUNCHES_UNCHECKABLE, // on a real GPU
    RUN_LAUNCHES_ABANDONED,   // their process exited in good order, and they would not end
    RUN_LAUNCHES_SAMPLED,     // on a real GPU
    RUN_BLOCKS_SAMPLED,       // that ran to their end on the virtual device
    RUN_BLOCKS_OF_SAMPLED,    // in those launches
    RUN_FILTERS_MATCHED,      // bit n is set once the n-th kernel filter has matched
    RUN_CAPTURE_MATCHES,      // the most launches of the kernel to capture that any process has made
    RUN_IS_STOPPING,          // 0 or 1, set by the launcher; see finding/early_stop.h
    RUN_QUIRK_USES,           // one for each Quirk
    RUN_LAUNCH_NOTES = RUN_QUIRK_USES + MAX_QUIRKS,
    RUN_COUNTER_COUNT = RUN_LAUNCH_NOTES + LAUNCH_NOTES * sizeof(LaunchNote) / sizeof(uint64_t)
} RunCounter;

enum { FINDING_REPEATS, FINDING_BLOCK_MAP, FINDING_THREAD_MAP, FINDING_COUNTER_COUNT };

// Programs expect their own descriptors to get the lowest numbers.
enum { FIRST_SPARE_DESCRIPTOR = 700 };
