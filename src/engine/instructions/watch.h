// Handlers that run an op's `unwatched` one, and give a taint to the bad values that it makes.
#pragma once

#include "engine/op.h"

Handler *watch_handler(Watch watch);
Handler watch_product;

// The bits of the largest doubles that round to a finite fp8.
#define FP8_E4M3_LIMIT 0x407d000000000000
#define FP8_E5M2_LIMIT 0x40edffffffffffff
