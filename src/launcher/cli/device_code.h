// The device code in a file, and which profiles can run it. Modules are read one at a time, and only what is told of
// each is kept, since a library may hold gigabytes of PTX.
#pragma once

#include "base/arena.h"
#include "base/map.h"
#include "check/host/fit.h"
#include "launcher/cli/word_size.h"
#include "launcher/symbols/symbols.h"

typedef uint64_t ProfileSet; // bit n stands for the n-th of profile_list

typedef struct RunsOn {
    ProfileSet card, virtual_device;
} RunsOn;

typedef struct FoundParameter {
    const char *name;
    PtxType type;
    uint32_t align, offset;
    uint64_t size;
} FoundParameter;

typedef struct FoundKernel {
    const char *name;
    const FoundParameter *parameters; // NULL when there is only machine code
    size_t parameter_count;
} FoundKernel;

typedef struct FoundModule {
    Image image;     // its entries have no payloads
    uint64_t offset; // in the file
    bool is_string;  // PTX text in a program, which may hold others to choose from
    PtxError error;
    bool has_lines, has_debug_info;
    unsigned address_bits; // 0 where unknown
    ARRAY(FoundKernel) kernels;
    RunsOn runs_on;
    Misfit misfit; // why it does not run on the card that was asked about; only its words are kept
} FoundModule;

// What all the modules that hold a kernel of one name amount to.
typedef struct KernelTotal {
    RunsOn runs_on;
    bool has_ptx;
} KernelTotal;

typedef struct DeviceCode {
    const Profile *device; // the caller sets these two; NULL unless one is asked about
    Symbols *symbols;
    const char *format; // "ELF", "Windows", "macOS", "fatbin", "PTX", "cubin", "archive" or "unknown"
    unsigned host_bits; // 0 for a file with no host code, or an archive of both sizes
    WordSizes word_sizes;
    ARRAY(FoundModule) modules;
    RunsOn runs_on;
    Map kernels; // a KernelTotal for each name
    Arena arena;
} DeviceCode;

// Fills the rest of a zeroed DeviceCode, which points into the bytes. Gives false when memory runs out.
MUST_CHECK bool device_code_read(DeviceCode *code, const char *name, const uint8_t *bytes, size_t size);
void device_code_free(DeviceCode *code);

// The profiles on which the program does not depend on this module, or can run it.
RunsOn module_needs_met(const DeviceCode *code, const FoundModule *module);

// Whether it is machine code whose kernels are all PTX in other modules, as what -rdc links is.
bool module_has_ptx_elsewhere(const DeviceCode *code, const FoundModule *module);
