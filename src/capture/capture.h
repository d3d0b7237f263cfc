// Saves the launch that --capture asks for, from either device.
#pragma once

#include "capture/format.h"

// Counts a launch of the kernel with that mangled name, and tells whether it is the one. Thread-safe.
bool capture_wants(const char *kernel);
// Tells whether a launch whose sample has a finding is the one: the run's first, if no kernel was named.
bool capture_wants_finding(void);

// How a device's memory is reached. Each function gives false if it cannot be.
typedef struct CaptureSource {
    // Copies the record of what a pointer with that value would point to. It may look harder for an argument.
    bool (*find)(const struct CaptureSource *source, uint64_t value, bool is_argument, Allocation *found);
    bool (*find_variable)(const struct CaptureSource *source, const PtxVariable *variable, Allocation *found);
    bool (*read)(const Allocation *allocation, uint64_t offset, void *to, size_t size);
    void *device;                                   // for these functions
    void (*translate)(uint8_t *bytes, size_t size); // into the virtual device's terms; may be NULL
    // For a device that keeps no shadows: fills in the one of a piece that has been read. May be NULL.
    void (*find_defined)(const Allocation *piece);
} CaptureSource;

// `launch` needs no kernel, unit or parameter size. The kernel is defined in one of the units.
void capture_save(CapturedLaunch launch, const PtxFunction *kernel, PtxModule *const *units, size_t unit_count,
                  const CaptureSource *source);

// Reports that the launch cannot be saved.
void capture_refuse(const char *kernel, const char *cause);
