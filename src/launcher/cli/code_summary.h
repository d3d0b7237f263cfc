// What `inspect` prints of a file that holds too much to list.
#pragma once

#include "launcher/cli/device_code.h"

bool code_summary_is_due(const DeviceCode *code);
void code_summary_print(Text *out, const DeviceCode *code);
