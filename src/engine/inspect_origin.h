// Where a NaN, an infinity, a quotient by zero, a wrapped index or a never-written value was made. The rules of
// inspect.h hold.
#pragma once

#include "check/uninit/origin.h"
#include "engine/inspect.h"

// Each appends words such as "-inf - -inf gives nan", or gives false for an ordinary value. The place may be in an
// earlier launch. For a never-written value, its thread is the first that read that object there.
bool inspect_origin_of_register(const LiveThread *thread, uint32_t depth, uint32_t index, Text *words,
                                OriginPlace *place);
// With no thread, only global memory can be asked about.
bool inspect_origin_at(const LiveThread *thread, uint64_t address, size_t size, Text *words, OriginPlace *place);
