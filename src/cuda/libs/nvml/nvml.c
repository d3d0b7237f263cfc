// NVML, which answers from the profile. Like NVIDIA's it sees every device, whatever CUDA_VISIBLE_DEVICES says, and
// does not start CUDA, so a program may ask it and then fork.
#include "base/scan.h"
#include "cuda/driver/memory/memory.h"
#include "cuda/libs/nvml/nvml_api.h"
#include "model/visible_devices.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

enum { TEXT_SIZE = 96, MEMORY_VERSION = 2 << 24 | sizeof(NvmlMemory2) };

static unsigned starts;
static const char slots[MAX_DEVICES]; // a device's handle is its address here

static int status_of(CUresult result) { return library_status(&nvml_library, result); }
static const Profile *chosen(void) { return profile_find(settings()->device) ?: profile_find("sm_90"); }

static CUresult check_started(void) {
    return starts ? CUDA_SUCCESS : FAIL_STATE(FAILED_START, "NVML is not started\nhint: call nvmlInit first");
}

static CUresult find_slot(const void *device, int *slot) {
    uintptr_t index = (uintptr_t)device - (uintptr_t)slots;
    *slot = (int)(index % MAX_DEVICES);
    if (!starts || index < settings()->device_count) return check_started();
    return FAIL_VALUE("'device' is no device's handle\nhint: get one from nvmlDeviceGetHandleByIndex");
}

static CUresult store_text(char *text, unsigned length, const char *value) {
    if (strlen(value) >= length)
        return FAIL_ARGUMENT(FAILED_SIZE, "the answer takes %zu bytes, and the length is %u", strlen(value) + 1,
                             length);
    CUresult result = check_out(text, strlen(value) + 1, "the buffer");
    if (!result) memcpy(text, value, strlen(value) + 1);
    return result;
}

static CUresult store_number(void *out, unsigned value) {
    CUresult result = check_out(out, sizeof value, "the answer");
    if (!result) memcpy(out, &value, sizeof value);
    return result;
}

int nvmlInit(void) {
    starts++;
    return 0;
}

int nvmlShutdown(void) {
    CUresult result = check_started();
    starts -= !result;
    return status_of(result);
}

const char *nvmlErrorString(int status) { return library_status_coded(&nvml_library, status)->meaning; }

// The first driver of CUDA 13.0 was 580, and each later toolkit's is 5 or 10 higher.
static int store_version(char *version, unsigned length, bool is_nvmls) {
    char text[TEXT_SIZE];
    int length_of_major = is_nvmls ? snprintf(text, sizeof text, "%d.", DRIVER_VERSION / 1000) : 0;
    snprintf(text + length_of_major, sizeof text - length_of_major, "%d.0.0", 580 + (DRIVER_VERSION - 13000) / 10 * 8);
    return status_of(check_started() ?: store_text(version, length, text));
}

int nvmlSystemGetDriverVersion(char *version, unsigned length) { return store_version(version, length, false); }
int nvmlSystemGetNVMLVersion(char *version, unsigned length) { return store_version(version, length, true); }
int nvmlSystemGetCudaDriverVersion(int *version) { return status_of(store_number(version, DRIVER_VERSION)); }
int nvmlDeviceGetCount(unsigned *count) {
    return status_of(check_started() ?: store_number(count, settings()->device_count));
}

int nvmlDeviceGetHandleByIndex(unsigned index, void **device) {
    CUresult result = check_started() ?: CHECK_OUT(device);
    if (!result && index >= settings()->device_count)
        result = call_fail(CUDA_ERROR_INVALID_VALUE, KIND_INVALID_ARGUMENT, SEVERITY_WARNING,
                           "there is no device %u\nhint: devices are numbered from 0 to %u", index,
                           settings()->device_count - 1);
    if (!result) *device = (void *)&slots[index];
    return status_of(result);
}

static void write_uuid(int slot, char text[TEXT_SIZE]) {
    CUuuid uuid = device_slot_uuid(slot);
    text += sprintf(text, "GPU");
    for (size_t i = 0; i < sizeof uuid.bytes; i++)
        text += sprintf(text, "%s%02x", !i || (i >= 4 && i <= 10 && i % 2 == 0) ? "-" : "", (uint8_t)uuid.bytes[i]);
}

static unsigned attribute_of(int slot, CUdevice_attribute attribute) {
    int value = 0;
    profile_attribute(chosen(), slot, attribute, &value);
    return value;
}

static bool has_uuid(int slot, const char *uuid) {
    char text[TEXT_SIZE];
    write_uuid(slot, text);
    return strcasecmp(text, uuid) == 0;
}

static bool has_bus(int slot, const char *address) {
    return pci_bus_in(address) == attribute_of(slot, CU_DEVICE_ATTRIBUTE_PCI_BUS_ID);
}

static int find_handle(const char *text, bool (*has)(int slot, const char *text), void **device) {
    CUresult result = check_started() ?: CHECK_OUT(device) ?: check_string(text, "the device's name");
    for (unsigned slot = 0; !result && slot < settings()->device_count; slot++)
        if (has((int)slot, text)) return nvmlDeviceGetHandleByIndex(slot, device);
    return status_of(result
                         ?: call_fail(CUDA_ERROR_NOT_FOUND, KIND_INVALID_ARGUMENT, SEVERITY_WARNING,
                                      "there is no device '%s'", text));
}

int nvmlDeviceGetHandleByUUID(const char *uuid, void **device) { return find_handle(uuid, has_uuid, device); }
int nvmlDeviceGetHandleByPciBusId(const char *bus, void **device) { return find_handle(bus, has_bus, device); }

int nvmlDeviceGetName(void *device, char *name, unsigned length) {
    int slot;
    return status_of(find_slot(device, &slot) ?: store_text(name, length, chosen()->card));
}

int nvmlDeviceGetUUID(void *device, char *uuid, unsigned length) {
    int slot;
    char text[TEXT_SIZE];
    CUresult result = find_slot(device, &slot);
    write_uuid(slot, text);
    return status_of(result ?: store_text(uuid, length, text));
}

int nvmlDeviceGetPciInfo_v3(void *device, NvmlPci *pci) {
    enum { NVIDIA_VENDOR = 0x10de };
    int slot;
    CUresult result = find_slot(device, &slot) ?: CHECK_OUT(pci);
    if (result) return status_of(result);
    *pci = (NvmlPci){.bus = (uint8_t)attribute_of(slot, CU_DEVICE_ATTRIBUTE_PCI_BUS_ID), .device_id = NVIDIA_VENDOR};
    snprintf(pci->short_name, sizeof pci->short_name, "0000:%02X:00.0", pci->bus);
    snprintf(pci->name, sizeof pci->name, "0000%s", pci->short_name);
    return 0;
}

// It counts this process's memory alone: each process has virtual devices of its own.
int nvmlDeviceGetMemoryInfo_v2(void *device, NvmlMemory2 *memory) {
    int slot;
    CUresult result = find_slot(device, &slot) ?: CHECK_OUT(memory);
    if (!result && memory->version != MEMORY_VERSION)
        result = FAIL_ARGUMENT(FAILED_TYPE, "the structure's version is %#x\nhint: set it to nvmlMemory_v2 first",
                               memory->version);
    if (result) return status_of(result);
    *memory = (NvmlMemory2){memory->version, chosen()->memory, memory_reserved(chosen())};
    for (int ordinal = 0; ordinal < visible_device_count(); ordinal++)
        if (device_slot(ordinal) == slot) memory->used = memory_used(ordinal);
    memory->free = memory->total - memory->reserved - memory->used;
    return 0;
}

int nvmlDeviceGetMemoryInfo(void *device, NvmlMemory *memory) {
    NvmlMemory2 whole = {MEMORY_VERSION};
    int status = status_of(CHECK_OUT(memory)) ?: nvmlDeviceGetMemoryInfo_v2(device, &whole);
    if (!status) *memory = (NvmlMemory){whole.total, whole.free, whole.total - whole.free};
    return status;
}

int nvmlInit_v2(void) { return nvmlInit(); }
int nvmlInitWithFlags(UNUSED unsigned flags) { return nvmlInit(); }
int nvmlSystemGetCudaDriverVersion_v2(int *version) { return nvmlSystemGetCudaDriverVersion(version); }
int nvmlDeviceGetCount_v2(unsigned *count) { return nvmlDeviceGetCount(count); }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **device) { return nvmlDeviceGetHandleByIndex(index, device); }
int nvmlDeviceGetHandleByPciBusId_v2(const char *bus, void **device) {
    return nvmlDeviceGetHandleByPciBusId(bus, device);
}

// The questions of a device that have numbers for answers. Its sensors read as those of a card at rest.
typedef enum NvmlAnswer {
    NO_SUCH_PART, // as a card with no fan or link says
    CONSTANT,
    ATTRIBUTE,
    INDEX,
    CAPABILITY,
    CLOCK,
    TWO_ZEROS,
    TWO_ANSWERS, // zeros, through a pointer each
} NvmlAnswer;

static const struct NvmlQuery {
    const char *name; // after nvmlDeviceGet; one that ends in * stands for all that begin so
    NvmlAnswer answer;
    unsigned value;
    bool has_selector; // a parameter before the answer
} queries[] = {
    {"Index", INDEX},
    {"MinorNumber", INDEX},
    {"CudaComputeCapability", CAPABILITY},
    {"MemoryBusWidth", ATTRIBUTE, CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH},
    {"ComputeMode", ATTRIBUTE, CU_DEVICE_ATTRIBUTE_COMPUTE_MODE},
    {"ClockInfo", CLOCK, .has_selector = true},
    {"MaxClockInfo", CLOCK, .has_selector = true},
    {"UtilizationRates", TWO_ZEROS},
    {"CurrentClocksThrottleReasons", TWO_ZEROS},
    {"CurrentClocksEventReasons", TWO_ZEROS},
    {"Temperature", CONSTANT, 30, true},
    {"TemperatureThreshold", CONSTANT, 90, true},
    {"PowerUsage", CONSTANT, 70000},
    {"PowerManagementLimit", CONSTANT, 700000},
    {"EnforcedPowerLimit", CONSTANT, 700000},
    {"PerformanceState", CONSTANT},
    {"PersistenceMode", CONSTANT, 1},
    {"DisplayActive", CONSTANT},
    {"DisplayMode", CONSTANT},
    {"PowerState", CONSTANT},
    {"PowerManagementDefaultLimit", CONSTANT, 700000},
    {"Brand", CONSTANT, 14}, // NVML_BRAND_NVIDIA
    {"MultiGpuBoard", CONSTANT},
    {"EncoderUtilization", TWO_ANSWERS},
    {"DecoderUtilization", TWO_ANSWERS},
    {"PcieThroughput", CONSTANT, .has_selector = true},
    {"ApplicationsClock", CLOCK, .has_selector = true},
    {"MPSComputeRunningProcesses", CONSTANT},
    {"ComputeRunningProcesses", CONSTANT},
    {"GraphicsRunningProcesses", CONSTANT},
    {"CurrPcieLinkGeneration", CONSTANT, 5},
    {"MaxPcieLinkGeneration", CONSTANT, 5},
    {"CurrPcieLinkWidth", CONSTANT, 16},
    {"MaxPcieLinkWidth", CONSTANT, 16},
    {"FanSpeed"},
    {"Serial"},
    {"MigMode"},
    {"NvLink*"},
    {"GpuFabricInfo*"},
};

static CUresult answer(const struct NvmlQuery *query, va_list arguments) {
    enum { MEMORY_CLOCK = 2 };
    int slot;
    CUresult result = find_slot(va_arg(arguments, void *), &slot);
    if (result) return result;
    unsigned selector = query->has_selector ? va_arg(arguments, unsigned) : 0, *out = va_arg(arguments, unsigned *);
    switch (query->answer) {
    case CONSTANT: return store_number(out, query->value);
    case ATTRIBUTE: return store_number(out, attribute_of(slot, query->value));
    case INDEX: return store_number(out, slot);
    case CAPABILITY:
        return store_number(out, chosen()->architecture / 10)
                   ?: store_number(va_arg(arguments, void *), chosen()->architecture % 10);
    case CLOCK:
        return store_number(out, (selector == MEMORY_CLOCK ? chosen()->memory_clock_khz : chosen()->clock_khz) / 1000);
    case TWO_ZEROS: return store_number(out, 0) ?: store_number(out + 1, 0);
    case TWO_ANSWERS: return store_number(out, 0) ?: store_number(va_arg(arguments, void *), 0);
    default: return call_fail_quietly(CUDA_ERROR_NOT_SUPPORTED);
    }
}

static bool call_routine(const char *name, va_list arguments, CUresult *result) {
    static const char prefix[] = "nvmlDeviceGet";
    for (size_t i = 0; starts_with(name, prefix) && i < COUNT_OF(queries); i++) {
        if (fnmatch(queries[i].name, name + strlen(prefix), 0)) continue;
        *result = answer(&queries[i], arguments);
        return true;
    }
    return false;
}

static const LibraryStatus statuses[] = {
    {CUDA_SUCCESS, 0, "NVML_SUCCESS", "Success"},
    {FAILED_START, 1, "NVML_ERROR_UNINITIALIZED", "Uninitialized"},
    {CUDA_ERROR_INVALID_VALUE, 2, "NVML_ERROR_INVALID_ARGUMENT", "Invalid Argument"},
    {CUDA_ERROR_NOT_SUPPORTED, 3, "NVML_ERROR_NOT_SUPPORTED", "Not Supported"},
    {CUDA_ERROR_NOT_FOUND, 6, "NVML_ERROR_NOT_FOUND", "Not Found"},
    {FAILED_SIZE, 7, "NVML_ERROR_INSUFFICIENT_SIZE", "Insufficient Size"},
    {FAILED_TYPE, 25, "NVML_ERROR_ARGUMENT_VERSION_MISMATCH", "Argument Version Mismatch"},
    {FAILED_OTHERWISE, 999, "NVML_ERROR_UNKNOWN", "Unknown Error"},
};

const CudaLibrary nvml_library = {statuses, call_routine};
