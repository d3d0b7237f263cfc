// The PTX that every rewritten unit carries.
#pragma once

#include "ptx/ptx.h"

enum { FIRST_VERSION_WITH_ACTIVEMASK = 62 };

// (.param .b8 bounds[16]) HELPER_CHECK(address, root, limit, place, flags): the fields of a CheckRequest.
#define HELPER_CHECK "__warpcheck_check"

// (is_good) HELPER_TENSOR(map, tile, variable, its size, five coordinates, flags, form, place) checks a tensor copy.
// `form` is any small number that tells apart the copies whose boxes differ for one map.
#define HELPER_TENSOR "__warpcheck_tensor"

// A function that the device supplies is replaced by this plus its name, which takes the call's place as well.
#define HELPER_WRAPPER "__warpcheck_wrap_"
bool helper_wraps(const PtxFunction *function);

// These go before the unit's first declaration, and after its last.
void helper_declare(Text *out, const PtxModule *module, unsigned unit);
void helper_define(Text *out, const PtxModule *module, unsigned unit, bool kernels_free);

// Sets %wc_lowN and %wc_highN, for N `slot`, to the bounds that are cached for the argument in %wc_rootN.
void helper_look_up(Text *out, unsigned unit, uint32_t slot);

// For the start of a kernel, and of a function that may recurse.
void helper_mark_stack(Text *out, unsigned unit);
void helper_check_stack(Text *out, unsigned unit, uint64_t place);

// Makes a request of a kind that has no operands.
void helper_notify(Text *out, uint64_t place, unsigned kind);
