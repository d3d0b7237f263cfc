// A card's tensor maps are opaque. For a capture, we keep beside each the map that the virtual device would have made.
#pragma once

#include "base/base.h"

// Puts ours in place of each of the card's that starts at a multiple of 64 bytes.
void tensor_maps_translate(uint8_t *bytes, size_t size);
