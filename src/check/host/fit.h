// Whether device code fits a card, in words. These report nothing, so `inspect` shares them with the checks.
#pragma once

#include "model/profile.h"
#include "ptx/fatbin.h"

typedef enum MisfitCause {
    MISFIT_NONE,
    MISFIT_ARCHITECTURE,
    MISFIT_ADDRESS_SIZE,
    MISFIT_FEATURE, // an instruction or a size that the card lacks
    MISFIT_DOUBLES, // it runs, but in single precision
} MisfitCause;

// Start from a zeroed one.
typedef struct Misfit {
    MisfitCause cause;
    Text reason, hint;
    const PtxFunction *function; // with `instruction`, the place at fault, where there is one
    const PtxInstruction *instruction;
} Misfit;

void misfit_free(Misfit *misfit);

// Each gives true, and fills in the misfit, if the code does not fit.
bool unit_misfits(const Image *image, unsigned unit, const Profile *profile, Misfit *misfit);
bool address_size_misfits(unsigned device_bits, unsigned host_bits, Misfit *misfit);
bool module_misfits(const PtxModule *module, const Profile *profile, Misfit *misfit);
bool kernel_misfits(const PtxFunction *kernel, const char *shown_name, const Profile *profile, Misfit *misfit);

// The oldest profile whose virtual device has PTX to run in an image that has none for the present one; or NULL.
const Profile *profile_with_ptx(const Image *image, const Profile *present);

// Parses the unit's PTX for the oldest architecture, which uses the least. NULL if it has none that can be read.
PtxModule *oldest_ptx(const Image *image, unsigned unit);

// 0 for PTX from before .address_size, which takes that of the program.
static inline unsigned module_address_bits(const PtxModule *module) {
    return module->version < 23 ? 0 : module->address_bits;
}

// Appends "compute_90" for PTX, or "sm_90a" for machine code.
void describe_target(Text *text, const ImageEntry *entry);
