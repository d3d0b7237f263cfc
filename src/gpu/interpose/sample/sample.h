// Every check on a real GPU: some blocks of some launches also run on the virtual device, before the card has them.
// docs/reference/sampling.md has the method. These are the ways in, from the hooks; all are thread-safe, and do nothing
// when sampling is off.
#pragma once

#include "gpu/interpose/module.h"
#include "model/launch_attributes.h"

static inline bool sampling_is_on(void) { return settings()->sample != SAMPLE_OFF; }

typedef struct HeldLaunch {
    const GpuKernel *kernel;
    CUfunction handle;
    LaunchConfig config;
    LaunchOptions options;
    CUstream stream;
    const uint8_t *arguments; // the parameter buffer, if the kernel has PTX
    void **pointers;          // as the program gave them; may be NULL
    bool is_plain;            // it has no attributes, and is not cooperative
    uint64_t serial;          // as in monitor/launches.h
} HeldLaunch;

typedef enum SampleVerdict { LAUNCH_NOT_SAMPLED, LAUNCH_SAMPLED, LAUNCH_POSTPONED, LAUNCH_WOULD_HANG } SampleVerdict;

SampleVerdict sample_before_launch(HeldLaunch *launch);
// For one that was sampled: with its stream once the card has it, or with NULL if the card has refused it.
void sample_after_launch(CUstream stream);
// A graph is given the kernel.
void sample_note_node(const GpuKernel *kernel);

// For a copy or, with no source, a fill, that the host checks have passed. `stream` is the program's, if the call has
// one.
void sample_before_copy(const Copy *copy, const CUstream *stream);

// For the gate.
void sample_start(void);
void sample_after_call(const ApiEntry *entry, CUresult result);

// With a NULL stream, these are not ordered by one.
void sample_note_allocation(uint64_t address, uint64_t size, CUstream stream);
void sample_note_free(uint64_t address, CUstream stream);
// A framework's pool gives out a block, for use in the order of some stream. If that is not known, there is no
// function.
void sample_note_block(const Allocation *block, CUstream (*find_stream)(void));

void sample_forget_module(const GpuModule *module);
void sample_forget_context(CUcontext context);
