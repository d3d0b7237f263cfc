// The calls of NVML that we have. Not every toolkit has its header, so they are declared here.
#pragma once

#include "cuda/libs/library.h"

typedef struct NvmlMemory {
    uint64_t total, free, used;
} NvmlMemory;

typedef struct NvmlMemory2 {
    unsigned version;
    uint64_t total, reserved, free, used;
} NvmlMemory2;

typedef struct NvmlPci {
    char short_name[16];
    unsigned domain, bus, device, device_id, subsystem_id;
    char name[32];
} NvmlPci;

int LIBRARY_API nvmlInit(void);
int LIBRARY_API nvmlInit_v2(void);
int LIBRARY_API nvmlInitWithFlags(unsigned flags);
int LIBRARY_API nvmlShutdown(void);
const char *LIBRARY_API nvmlErrorString(int status);
int LIBRARY_API nvmlSystemGetDriverVersion(char *version, unsigned length);
int LIBRARY_API nvmlSystemGetNVMLVersion(char *version, unsigned length);
int LIBRARY_API nvmlSystemGetCudaDriverVersion(int *version);
int LIBRARY_API nvmlSystemGetCudaDriverVersion_v2(int *version);
int LIBRARY_API nvmlDeviceGetCount(unsigned *count);
int LIBRARY_API nvmlDeviceGetCount_v2(unsigned *count);
int LIBRARY_API nvmlDeviceGetHandleByIndex(unsigned index, void **device);
int LIBRARY_API nvmlDeviceGetHandleByIndex_v2(unsigned index, void **device);
int LIBRARY_API nvmlDeviceGetHandleByUUID(const char *uuid, void **device);
int LIBRARY_API nvmlDeviceGetHandleByPciBusId(const char *bus, void **device);
int LIBRARY_API nvmlDeviceGetHandleByPciBusId_v2(const char *bus, void **device);
int LIBRARY_API nvmlDeviceGetName(void *device, char *name, unsigned length);
int LIBRARY_API nvmlDeviceGetUUID(void *device, char *uuid, unsigned length);
int LIBRARY_API nvmlDeviceGetPciInfo_v3(void *device, NvmlPci *pci);
int LIBRARY_API nvmlDeviceGetMemoryInfo(void *device, NvmlMemory *memory);
int LIBRARY_API nvmlDeviceGetMemoryInfo_v2(void *device, NvmlMemory2 *memory);
