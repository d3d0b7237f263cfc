// The calls of cuDNN that we have. Its headers are no part of the toolkit, so they are declared here.
#pragma once

#include "cuda/libs/library.h"

int LIBRARY_API cudnnCreate(void **handle);
int LIBRARY_API cudnnDestroy(void *handle);
int LIBRARY_API cudnnSetStream(void *handle, CUstream stream);
int LIBRARY_API cudnnGetStream(void *handle, CUstream *stream);
int LIBRARY_API cudnnGetProperty(libraryPropertyType type, int *value);
size_t LIBRARY_API cudnnGetVersion(void);
size_t LIBRARY_API cudnnGetCudartVersion(void);
size_t LIBRARY_API cudnnGetMaxDeviceVersion(void);
const char *LIBRARY_API cudnnGetErrorString(int status);
void LIBRARY_API cudnnGetLastErrorString(char *message, size_t size);
