// The devices, and what each says of itself.
#include "cuda/driver/core/core.h"

#include "model/visible_devices.h"

#include <stdio.h>
#include <string.h>

static const Profile *profile_in_use;

bool devices_start(const char *profile_name) { return (profile_in_use = profile_find(profile_name)); }

const Profile *device_profile(void) { return profile_in_use; }

int device_count(void) { return visible_device_count(); }

CUresult device_check(CUdevice device) {
    int count = device_count();
    if (device >= 0 && device < count) return CUDA_SUCCESS;
    if (count == 1)
        return call_fail(CUDA_ERROR_INVALID_DEVICE, KIND_INVALID_ARGUMENT, SEVERITY_WARNING,
                         "there is no device %d\nhint: devices are numbered from 0, and the only one is device 0; "
                         "--device-count makes more",
                         device);
    return call_fail(CUDA_ERROR_INVALID_DEVICE, KIND_INVALID_ARGUMENT, SEVERITY_WARNING,
                     "there is no device %d\nhint: the %d devices are numbered from 0 to %d", device, count, count - 1);
}

CUresult cuDeviceGetCount(int *count) {
    CUresult result = CHECK_OUT(count);
    if (!result) *count = device_count();
    return result;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    CUresult result = CHECK_OUT(device) ?: device_check(ordinal);
    if (!result) *device = ordinal;
    return result;
}

int device_attribute(CUdevice device, CUdevice_attribute attribute) {
    int value = 0;
    profile_attribute(device_profile(), device_slot(device), attribute, &value);
    return value;
}

CUresult cuDeviceGetAttribute(int *pi, CUdevice_attribute attrib, CUdevice dev) {
    CUresult result = CHECK_OUT(pi);
    if (!result) result = device_check(dev);
    if (result || profile_attribute(device_profile(), device_slot(dev), attrib, pi)) return result;
    if (may_be_newer(attrib, DEVICE_ATTRIBUTE_COUNT))
        return fail_unknown_value("attribute of a device", attrib, DEVICE_ATTRIBUTE_COUNT);
    return call_fail(CUDA_ERROR_INVALID_VALUE, KIND_INVALID_ARGUMENT, SEVERITY_WARNING,
                     "%d is not an attribute of a device", attrib);
}

static CUresult store_text(char *to, int length, const char *parameter, CUdevice device, const char *text) {
    if (length <= 0) return FAIL_VALUE("the length is %d", length);
    size_t size = min_u64(length, strlen(text) + 1);
    CUresult result = check_out(to, size, parameter);
    if (!result) result = device_check(device);
    if (!result) snprintf(to, size, "%s", text);
    return result;
}

CUresult cuDeviceGetName(char *name, int len, CUdevice dev) {
    return store_text(name, len, "name", dev, device_profile()->card);
}

CUresult cuDeviceGetPCIBusId(char *pciBusId, int len, CUdevice dev) {
    char text[32];
    snprintf(text, sizeof text, "0000:%02X:00.0", (unsigned)device_attribute(dev, CU_DEVICE_ATTRIBUTE_PCI_BUS_ID));
    return store_text(pciBusId, len, "pciBusId", dev, text);
}

// [domain:]bus:device[.function]
CUresult cuDeviceGetByPCIBusId(CUdevice *dev, const char *pciBusId) {
    CUresult result = CHECK_OUT(dev);
    if (!result) result = check_string(pciBusId, "pciBusId");
    if (result) return result;
    long bus = pci_bus_in(pciBusId);
    if (bus < 0) return FAIL_VALUE("'%s' is not a PCI address such as 0000:01:00.0", pciBusId);
    for (int device = 0; device < device_count(); device++) {
        if (device_attribute(device, CU_DEVICE_ATTRIBUTE_PCI_BUS_ID) != bus) continue;
        *dev = device;
        return CUDA_SUCCESS;
    }
    return call_fail(CUDA_ERROR_INVALID_DEVICE, KIND_INVALID_ARGUMENT, SEVERITY_WARNING, "no device is at %s",
                     pciBusId);
}

CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice dev) {
    CUresult result = CHECK_OUT(uuid);
    if (!result) result = device_check(dev);
    if (!result) *uuid = device_slot_uuid(device_slot(dev));
    return result;
}

// Only Windows has these.
CUresult cuDeviceGetLuid(UNUSED char *luid, UNUSED unsigned *deviceNodeMask, CUdevice dev) {
    CUresult result = device_check(dev);
    return result ? result : call_fail_quietly(CUDA_ERROR_NOT_SUPPORTED);
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice dev) {
    CUresult result = CHECK_OUT(bytes);
    if (!result) result = device_check(dev);
    if (!result) *bytes = device_profile()->memory;
    return result;
}

CUresult cuDeviceComputeCapability(int *major, int *minor, CUdevice dev) {
    CUresult result = CHECK_OUT(major);
    if (!result) result = CHECK_OUT(minor);
    if (!result) result = cuDeviceGetAttribute(major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, dev);
    return result ? result : cuDeviceGetAttribute(minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, dev);
}

CUresult cuDeviceGetProperties(CUdevprop *prop, CUdevice dev) {
    CUresult result = CHECK_OUT(prop);
    if (!result) result = device_check(dev);
    if (result) return result;
#define VALUE(name) device_attribute(dev, CU_DEVICE_ATTRIBUTE_##name)
    *prop = (CUdevprop){
        .maxThreadsPerBlock = VALUE(MAX_THREADS_PER_BLOCK),
        .maxThreadsDim = {VALUE(MAX_BLOCK_DIM_X), VALUE(MAX_BLOCK_DIM_Y), VALUE(MAX_BLOCK_DIM_Z)},
        .maxGridSize = {VALUE(MAX_GRID_DIM_X), VALUE(MAX_GRID_DIM_Y), VALUE(MAX_GRID_DIM_Z)},
        .sharedMemPerBlock = VALUE(MAX_SHARED_MEMORY_PER_BLOCK),
        .totalConstantMemory = VALUE(TOTAL_CONSTANT_MEMORY),
        .SIMDWidth = VALUE(WARP_SIZE),
        .memPitch = VALUE(MAX_PITCH),
        .regsPerBlock = VALUE(MAX_REGISTERS_PER_BLOCK),
        .clockRate = VALUE(CLOCK_RATE),
        .textureAlign = VALUE(TEXTURE_ALIGNMENT),
    };
#undef VALUE
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetTexture1DLinearMaxWidth(size_t *maxWidthInElements, UNUSED CUarray_format format,
                                            UNUSED unsigned numChannels, CUdevice dev) {
    CUresult result = CHECK_OUT(maxWidthInElements);
    if (!result) result = device_check(dev);
    if (!result) *maxWidthInElements = device_attribute(dev, CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE1D_LINEAR_WIDTH);
    return result;
}
