// The libraries' handles and descriptors. None belongs to a context.
#pragma once

#include "cuda/libs/library.h"

// The first member of a handle that has a stream.
typedef struct LibraryHandle {
    DriverObject object;
    CUstream stream;
} LibraryHandle;

// Makes `size` zeroed bytes that start with a DriverObject, and stores their handle at the user's `out`, which it
// checks. `made` takes the address of a pointer to those bytes, or NULL.
MUST_CHECK CUresult handle_create(const ObjectType *type, size_t size, void *out, const char *out_name, void *made);
#define HANDLE_CREATE(type, out, made) handle_create(type, sizeof **(made), out, #out, made)
MUST_CHECK CUresult handle_find(const ObjectType *type, const void *handle, void *found); // likewise
MUST_CHECK CUresult handle_destroy(const ObjectType *type, const void *handle);

MUST_CHECK CUresult handle_set_stream(const ObjectType *type, const void *handle, CUstream stream);
MUST_CHECK CUresult handle_get_stream(const ObjectType *type, const void *handle, CUstream *streamId);
