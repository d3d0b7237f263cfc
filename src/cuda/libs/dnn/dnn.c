// cuDNN's handle, which frameworks make whether or not they use the library. Its routines are unsupported.
#include "cuda/libs/dnn/dnn_api.h"
#include "cuda/libs/handle.h"
#include "cuda/runtime/runtime.h"

#include <stdio.h>
#include <string.h>

// Programs refuse a library that is older than the one that they were built with, so this is the last of cuDNN 9.
enum { DNN_VERSION = 99900 };

static const ObjectType handle_type = {"cuDNN handle", CUDA_ERROR_INVALID_VALUE};

static int status_of(CUresult result) { return library_status(&cudnn_library, result); }

int cudnnCreate(void **handle) {
    LibraryHandle *made;
    return status_of(HANDLE_CREATE(&handle_type, handle, &made));
}

int cudnnDestroy(void *handle) { return status_of(handle_destroy(&handle_type, handle)); }
int cudnnSetStream(void *handle, CUstream stream) { return status_of(handle_set_stream(&handle_type, handle, stream)); }
int cudnnGetStream(void *handle, CUstream *stream) {
    return status_of(handle_get_stream(&handle_type, handle, stream));
}
int cudnnGetProperty(libraryPropertyType type, int *value) {
    return status_of(library_property(DNN_VERSION, type, value));
}
size_t cudnnGetVersion(void) { return DNN_VERSION; }
size_t cudnnGetCudartVersion(void) { return runtime_version(); }

size_t cudnnGetMaxDeviceVersion(void) { return (size_t)profile_of_architecture(UINT32_MAX)->architecture * 10; }

const char *cudnnGetErrorString(int status) { return library_status_coded(&cudnn_library, status)->name; }

void cudnnGetLastErrorString(char *message, size_t size) {
    if (size && !check_out(message, size, "message")) snprintf(message, size, " (see warpcheck's report)");
}

static const LibraryStatus statuses[] = {
    {CUDA_SUCCESS, 0, "CUDNN_STATUS_SUCCESS"},
    {FAILED_START, 1001, "CUDNN_STATUS_NOT_INITIALIZED"},
    {CUDA_ERROR_INVALID_VALUE, 2000, "CUDNN_STATUS_BAD_PARAM"},
    {CUDA_ERROR_NOT_SUPPORTED, 3000, "CUDNN_STATUS_NOT_SUPPORTED"},
    {CUDA_ERROR_OUT_OF_MEMORY, 4003, "CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED"},
    {FAILED_OTHERWISE, 5000, "CUDNN_STATUS_EXECUTION_FAILED"},
};

// Each of cuDNN's parts has a call that only compares its version with the others'.
static bool call_routine(const char *name, UNUSED va_list arguments, CUresult *result) {
    *result = CUDA_SUCCESS;
    return strstr(name, "VersionCheck");
}

const CudaLibrary cudnn_library = {statuses, call_routine};
