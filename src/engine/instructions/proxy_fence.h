// fence.proxy and membar.proxy.
#pragma once

#include "engine/lower/operands.h"

Lowering lower_proxy_fence;
