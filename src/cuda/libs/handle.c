#include "cuda/libs/handle.h"

#include <string.h>

CUresult handle_create(const ObjectType *type, size_t size, void *out, const char *out_name, void *made) {
    CUresult result = check_out(out, sizeof(void *), out_name);
    if (result) return result;
    DriverObject *object = calloc(1, size);
    if (!object || object_open(object, type, NULL)) {
        free(object);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    memcpy(out, &object->handle, sizeof(void *));
    if (made) memcpy(made, &object, sizeof(void *));
    return CUDA_SUCCESS;
}

CUresult handle_find(const ObjectType *type, const void *handle, void *found) {
    void *object = object_find(type, handle);
    if (found) memcpy(found, &object, sizeof object);
    return object ? CUDA_SUCCESS : type->invalid;
}

CUresult handle_destroy(const ObjectType *type, const void *handle) {
    DriverObject *object = object_find(type, handle);
    if (!object) return type->invalid;
    object_close(object);
    free(object);
    return CUDA_SUCCESS;
}

CUresult handle_set_stream(const ObjectType *type, const void *handle, CUstream stream) {
    LibraryHandle *found = object_find(type, handle);
    Stream *valid;
    CUresult result = found ? stream_find(stream, &valid) : type->invalid;
    if (found && !result) found->stream = stream;
    return result;
}

CUresult handle_get_stream(const ObjectType *type, const void *handle, CUstream *streamId) {
    const LibraryHandle *found = object_find(type, handle);
    CUresult result = found ? CHECK_OUT(streamId) : type->invalid;
    if (found && !result) *streamId = found->stream;
    return result;
}
