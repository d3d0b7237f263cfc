// What our versions of NVIDIA's libraries share. Their entry points run under the driver's lock, as the driver's own
// do. Inside they pass a CUresult about, which library_status turns into the library's own status at the end.
#pragma once

#include "cuda/api/api.h"
#include "cuda/driver/driver.h"

#include <library_types.h>
#include <stdarg.h>

// Failures for which the driver has no code.
#define FAILED_HANDLE ((CUresult)1001)
#define FAILED_SIZE ((CUresult)1002)
#define FAILED_TYPE ((CUresult)1003)
#define FAILED_WORK_AREA ((CUresult)1004)
#define FAILED_TRANSFER ((CUresult)1005)
#define FAILED_START ((CUresult)1006)
#define FAILED_INSIDE ((CUresult)1007)
#define FAILED_OTHERWISE CUDA_ERROR_UNKNOWN

#define LIBRARY_API // marks an entry point in a header of ours, for cuda/api/Libraries.cmake

#define FAIL_ARGUMENT(code, ...) call_fail(code, KIND_INVALID_ARGUMENT, SEVERITY_ERROR, __VA_ARGS__)
#define ON_A_REAL_GPU \
    "\nhint: --device gpu runs it on a real GPU; docs/reference/libraries.md lists what the virtual device has"

typedef struct LibraryStatus {
    CUresult cause;
    int code;
    const char *name, *meaning;
} LibraryStatus;

typedef struct CudaLibrary {
    const LibraryStatus *statuses; // ends with FAILED_OTHERWISE
    // Serves the symbols that have no line in cuda/api/table/libraries, or is NULL. Gives false for one that it lacks.
    // `name` lasts as long as the process. For a float, see GATE_FLOAT.
    bool (*call_routine)(const char *name, va_list arguments, CUresult *result);
    const char *retired; // what its retired headers hold, for a message
} CudaLibrary;

#define X(prefix, file) extern const CudaLibrary prefix##_library;
API_LIBRARIES(X)
#undef X

CUresult library_call_routine(const CudaLibrary *library, const ApiEntry *entry, va_list arguments);

// What an entry point returns for this outcome, and the row of such a code, or one called "<unknown>".
int library_status(const CudaLibrary *library, CUresult result);
const LibraryStatus *library_status_coded(const CudaLibrary *library, int code);

// The major version in the soname through which this thread's call came.
void library_choose_major(unsigned major);
unsigned library_major(void);

// Answers cublasGetProperty and its like, for a version with two digits in each later part.
MUST_CHECK CUresult library_property(int version, libraryPropertyType type, int *value);
// Answers cufftGetVersion and its like, in which the minor version has one digit.
MUST_CHECK CUresult library_short_version(int version, int *value);

// A library of the host that does the arithmetic.
typedef struct Provider {
    const char *soname, *package;
    const char *thread_setter; // the function that sets its number of threads, or NULL
    void *handle;
} Provider;

extern Provider openblas; // with LAPACK

// Loads the library if need be. Gives NULL after reporting that it, or the function, is missing.
void *provider_function(Provider *provider, const char *name);
