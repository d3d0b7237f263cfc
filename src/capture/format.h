// The file that holds one launch. docs/reference/capture.md describes it; each version must stay readable.
#pragma once

#include "model/allocation.h"
#include "model/launch_config.h"

#define CAPTURE_MAGIC "warpcheck capture\n"
enum { CAPTURE_VERSION = 1 };

// Numbers in the file, which therefore never change.
typedef enum RecordTag {
    RECORD_END,
    RECORD_LAUNCH,
    RECORD_UNIT,
    RECORD_MEMORY,
    RECORD_BYTES,
    RECORD_UNWRITTEN
} RecordTag;
enum { MEMORY_FREED = 1, MEMORY_READ_ONLY = 2, MEMORY_VARIABLE = 4 };

// A kind of memory is stored as its place in this list.
#define CAPTURED_KINDS \
    { ALLOCATION_DEVICE, ALLOCATION_MANAGED, ALLOCATION_PINNED, ALLOCATION_REGISTERED, ALLOCATION_HEAP }

enum { CAPTURE_PIECE = 1 << 22 }; // the most bytes of memory in one record

typedef struct CapturedLaunch {
    const char *kernel; // mangled
    uint32_t unit, architecture;
    LaunchConfig config;
    uint64_t stack_limit, heap_limit;
    const uint8_t *parameters;
    size_t parameter_size;
} CapturedLaunch;

typedef struct CapturedMemory {
    uint64_t address, size;
    AllocationKind kind;
    unsigned flags;
    uint32_t unit;    // of a variable
    const char *name; // a variable's, mangled; or the user's for the pointer; or empty
} CapturedMemory;
