// How far around a bad address others go wrong in the same way.
#pragma once

#include "engine/checks/fault_counter.h"

// It is empty if that is not known.
BadRange bad_range_around(const Warp *warp, const Op *op, const BadAccess *access);
