// What the kernels of a module use and an older card lacks, whatever the module was built for.
#pragma once

#include "base/text.h"
#include "model/profile.h"
#include "ptx/ptx.h"

enum { MAX_LACKED_FEATURES = 16 };

// One feature, at its first use: an instruction, or else the parameters of `function`.
typedef struct LackedFeature {
    const char *name;
    unsigned architecture;
    const PtxFunction *function;
    const PtxInstruction *instruction;
} LackedFeature;

typedef struct LackedFeatures {
    LackedFeature items[MAX_LACKED_FEATURES]; // by the architecture that brought them, but doubles first
    size_t count;
} LackedFeatures;

void find_lacked_features(const PtxModule *module, const Profile *profile, LackedFeatures *lacked);

// "double precision (since sm_13): parameters 8 and 9 of Kernel, and line 8 of blur.cu"
void describe_lacked_feature(Text *text, const LackedFeature *feature);
