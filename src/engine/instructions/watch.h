// Handlers that run an op's `unwatched` one, and give a taint to the bad values that it makes.
#pragma once

#include "engine/op.h"

Handler *watch_handler(Watch watch);
