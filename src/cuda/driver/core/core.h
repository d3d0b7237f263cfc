// What all rooms of the driver share: devices, handles, contexts, operations, and checks of plain arguments.
#pragma once

#include "base/array.h"
#include "base/invariant.h"
#include "check/host/hostcheck.h"
#include "cuda/driver/core/thread.h"
#include "engine/engine.h"
#include "finding/settings.h"
#include "model/toolkit.h"

#include <cuda.h>

enum { MAX_DEVICES = DEVICE_COUNT_LIMIT };

typedef struct Context Context;
typedef struct Stream Stream;

// Arguments

#define FAIL_VALUE(...) call_fail(CUDA_ERROR_INVALID_VALUE, KIND_INVALID_ARGUMENT, SEVERITY_ERROR, __VA_ARGS__)
#define FAIL_STATE(code, ...) call_fail(code, KIND_API_ERROR, SEVERITY_ERROR, __VA_ARGS__)
#define FAIL_UNSUPPORTED(code, ...) call_fail(code, KIND_UNSUPPORTED, SEVERITY_NOTE, __VA_ARGS__)

// For an out-parameter that may be null.
#define CHECK_OUT_OR_NULL(pointer) ((pointer) ? CHECK_OUT(pointer) : CUDA_SUCCESS)

MUST_CHECK CUresult check_known_flags(uint64_t flags, uint64_t known);
// Like check_in and check_out for `count` items, of which there may be none.
MUST_CHECK CUresult check_array_in(const void *items, size_t count, size_t size, const char *parameter);
MUST_CHECK CUresult check_array_out(void *items, size_t count, size_t size, const char *parameter);

// For a value of an enumeration that is not below `count`: unsupported if a newer toolkit may have it, and else the
// user's.
CUresult fail_unknown_value(const char *what, int value, int count); // "attribute of a kernel"

// Devices

MUST_CHECK bool devices_start(const char *profile_name);
const Profile *device_profile(void); // all devices are alike
int device_count(void);
MUST_CHECK CUresult device_check(CUdevice device);                   // reports an ordinal that is out of range
int device_attribute(CUdevice device, CUdevice_attribute attribute); // one that is known to exist

// Handles are numbers that are never reused, so a stale or foreign one is recognised and never followed.

typedef struct DriverObject DriverObject;
typedef struct ObjectType {
    const char *name; // "stream"
    CUresult invalid; // the result for a bad handle
    // Closes and frees an object whose context is being destroyed. NULL for those that belong to no context.
    void (*destroy)(DriverObject *object);
} ObjectType;

// The first member of whatever a handle names.
struct DriverObject {
    void *handle; // NULL once closed
    const ObjectType *type;
    Context *context;
    const char *created_by;
    HostStack created_at;
};

// Gives the object a handle. `context` may be NULL.
MUST_CHECK CUresult object_open(DriverObject *object, const ObjectType *type, Context *context);
// Makes the handle stale, and remembers which call did. The caller frees the memory.
void object_close(DriverObject *object);
// The object of that type, or NULL after reporting what the handle is instead; then return type->invalid.
void *object_find(const ObjectType *type, const void *handle);
void *object_peek(const ObjectType *type, const void *handle); // reports nothing
bool object_is_handle(const void *value);                      // of any type, open or not
// For an API whose handles are ints: a positive number for the object, and the handle that a number stands for.
int object_number(const DriverObject *object);
const void *object_numbered(int number);
// Destroys every object of the context, newest first.
void objects_destroy(Context *context);

// Visits the open objects of a type, in no order. `visit` must not open or close any.
void objects_each(const ObjectType *type, void (*visit)(DriverObject *object, void *argument), void *argument);

// Contexts

// The record stays readable after the context is destroyed.
struct Context {
    DriverObject object;
    int device;
    bool primary, active; // a primary context keeps its handle while it is inactive
    unsigned flags, retains;
    uint64_t id;
    size_t limits[CU_LIMIT_MAX];
    uint32_t fixed_limits; // a bit for each that a kernel has come to depend on
    CUfunc_cache cache_config;
    CUresult fault;  // how a kernel ended; later work is skipped
    CUresult sticky; // the fault, once the host has waited for it
    struct ContextStreams *streams;
};

// The calling thread's context: never NULL in an entry point that needs `context`.
Context *context_current(void);
MUST_CHECK CUresult context_find(CUcontext handle, Context **context);
// The context's sticky error. Its cause was reported when the kernel failed.
static inline CUresult context_sticky_error(const Context *context) {
    return context->sticky ? call_fail_quietly(context->sticky) : CUDA_SUCCESS;
}

// Operations are what streams and graph nodes run. One is filled in once, then shared, and may run many times.

typedef struct Operation Operation;
typedef struct OperationType {
    CUgraphNodeType node_type;
    // Carries it out, under the lock, on any thread, while no kernel is running; long arithmetic goes through
    // device_compute. There is no current call or context:
    // name work->call and work->stack in findings. CUDA_ERROR_NOT_READY asks to be run again later; any other failure
    // becomes the context's sticky error. NULL for an operation that only takes its place in the order.
    CUresult (*run)(Operation *operation, const Work *work);
    void (*release)(Operation *operation); // frees what it points to; may be NULL

    // The rest is for the driver's own operations. The first two stand in place of `run`.
    CUresult (*begin_launch)(Operation *operation, const Work *work, Launch **launch);
    Operation *(*next_step)(Operation *operation);                 // the next part to run, borrowed; NULL at the end
    void (*describe_wait)(const Operation *operation, Text *text); // appends what holds it up; may be NULL
    bool is_marker;                                                // it touches no memory, and gets no Work
    bool waits_on_process; // another process may release it, so it is never a deadlock
} OperationType;

// The first member of each kind of operation.
struct Operation {
    const OperationType *type;
    unsigned references;
    unsigned size;    // of the whole, of which this is the start
    Context *context; // the current one when it was made
    const char *call; // and the call that made it
    HostStack stack;
    const char *kernel; // a launch's display name
    bool starts_early;  // a launch with programmatic stream serialisation
};

// `size` zeroed bytes with the header filled in and one reference, or NULL.
void *operation_create(const OperationType *type, size_t size);
Operation *operation_retain(Operation *operation);
void operation_release(Operation *operation); // takes NULL too
