// The virtual device: it loads linked PTX and runs kernels on the host's cores.
#pragma once

#include "model/allocation.h"
#include "model/launch_config.h"
#include "model/profile.h"
#include "model/work.h"
#include "ptx/ptx.h"

#include <cuda.h>

typedef struct Program Program;
typedef struct Kernel Kernel;
typedef struct Launch Launch;

// Gives the variables of linked modules their memory and first values. The modules are borrowed until it is unloaded.
// Programs of the same modules share their managed variables. Load and unload one at a time.
Program *program_load(PtxModule *const *modules, size_t count, int device, PtxError *error);
void program_unload(Program *program);
Allocation *program_variable(const Program *program, const PtxVariable *variable);

// Decodes a kernel and what it calls, on first use. An instruction that we lack fails only when a thread reaches it.
// Thread-safe.
Kernel *program_kernel(Program *program, const PtxFunction *function, PtxError *error);

typedef struct KernelUsage {
    uint32_t shared_bytes; // static
    uint32_t local_bytes, constant_bytes;
    uint32_t fixed_limits; // a bit for each CUlimit that cannot change once it has been launched
} KernelUsage;
KernelUsage kernel_usage(const Kernel *kernel);
// Tells of its MAX_DYNAMIC_SHARED_SIZE_BYTES, which holds for launches from kernels too.
void kernel_opt_in(Kernel *kernel, uint32_t dynamic_shared);
// Sets those that are not zero until the program changes them.
void kernel_attributes(const Kernel *kernel, const Profile *profile, int values[CU_FUNC_ATTRIBUTE_MAX]);

// The caller has checked the shape against the profile.
typedef struct LaunchRequest {
    Kernel *kernel;
    const Profile *profile;
    const Work *work; // borrowed until the launch ends
    LaunchConfig config;
    const void *parameters;           // the kernel's whole parameter buffer; it is copied
    uint64_t stack_limit, heap_limit; // as cuCtxSetLimit has them
    uint64_t pending_limit;           // likewise, for launches from kernels; 0 for none
    unsigned registers;               // of one thread on the card; 0 if they are not known
    struct LaunchSample *sample;      // NULL but in engine/sample.h
} LaunchRequest;

typedef enum LaunchState {
    LAUNCH_DONE,
    LAUNCH_RUNNING, // its time was up
    LAUNCH_STALLED, // nothing changed in this call: every thread waits, some for memory that other work or the host
                    // could still change
} LaunchState;

Launch *launch_begin(const LaunchRequest *request); // NULL when memory runs out

// Runs on the calling thread and the workers until it ends, stalls or has had about this long, and sends its findings.
// Any thread may call; calls take turns. A stalled launch may be run again.
LaunchState launch_run(Launch *launch, uint64_t nanoseconds);

// Whether a stalled launch polls memory that the host can write directly.
bool launch_waits_on_host(const Launch *launch);

// Whether a stalled launch could get further though no other work has run. If not, running it would only add to its
// count of ops and to its clock, by an amount that depends on real time.
bool launch_may_wake(const Launch *launch);

// How many cycles launch_skip_time would skip, or 0 if this stalled launch is not just waiting for time to pass.
uint64_t launch_time_to_skip(const Launch *launch);

// Winds the clock on by one step for a stalled launch, runs it, and gives whether that got it going.
bool launch_skip_time(Launch *launch);

// Words the deadlock that this stalled launch is if nothing releases it. Gives false if no thread waits.
bool launch_describe_stall(Launch *launch, Finding *finding);

// Nothing is left that could release this stalled launch: reports the deadlock and makes it done.
void launch_give_up(Launch *launch);

// The run is being stopped: sends all that this paused launch has found.
void launch_cut_short(Launch *launch);

// Frees the launch, done or not, and gives hardware's code for how it ended.
CUresult launch_end(Launch *launch);

// Writes what kernels have printed to the program's standard output (and failed asserts to its standard error).
void virtual_flush_output(void);

// Frees what kernels left on a device's heap, as a reset does.
void virtual_reset_heap(int device);

// Lets kernels set the value of a graph's conditional handle; `set` gives false for an unknown handle.
void virtual_on_graph_conditional(bool (*set)(uint64_t handle, uint32_t value));
