// Runs some of a launch for its findings alone, while a real GPU holds the program's memory and makes its results.
#pragma once

#include "engine/engine.h"

// As program_load, but a variable for which `locate` gives a record is at that address, and stays the caller's.
typedef Allocation *VariableLocator(void *context, const PtxVariable *variable);
Program *program_load_over(PtxModule *const *modules, size_t count, int device, VariableLocator *locate, void *context,
                           PtxError *error);

typedef struct LaunchSample {
    uint64_t clusters;                                               // how many may start
    uint64_t (*cluster_at)(struct LaunchSample *sample, uint64_t n); // the n-th to start; each comes once
    bool (*is_enough)(struct LaunchSample *sample);                  // asked about every millisecond
    bool checks_races;

    // The rest is kept up to date as it runs.
    uint64_t finished, resident, waiting; // clusters
    bool has_stalled;
    bool fills_device;        // further clusters would start, but for room
    const Allocation *polled; // by a cluster that is stalled
    uint64_t polled_word;     // the address in it
    CUresult result;          // CUDA_ERROR_NOT_SUPPORTED for a call that cannot be undone
} LaunchSample;

// Runs on the calling thread alone, which is in a sandbox. Nothing is printed, and the device heap is left empty. A
// stall is reported as a deadlock: the caller diverts findings, and judges whether other work could end it.
void sample_run(LaunchRequest request, LaunchSample *sample);
