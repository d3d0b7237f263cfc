// cp.async.bulk and cp.reduce.async.bulk, with no tensor.
#pragma once

#include "engine/lower/operands.h"

Lowering lower_bulk_copy;
