// Hopper's products, which four warps issue together.
#pragma once

#include "engine/lower/operands.h"

Lowering lower_wgmma_product, lower_wgmma_ordering;
