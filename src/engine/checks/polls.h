// Tells a volatile access that waits for another thread from one that fetches data.
#pragma once

#include "engine/state/state.h"

bool access_is_poll(const Warp *warp, const Op *op, const Access *access);
