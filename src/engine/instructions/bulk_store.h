// st.bulk, which fills shared memory with zeros.
#pragma once

#include "engine/lower/operands.h"

Lowering lower_bulk_store;
