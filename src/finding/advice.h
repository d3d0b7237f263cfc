// Hints are written with the runtime API's names. A program that uses only the driver API gets that one's.
#pragma once

#include "base/text.h"

void advice_note_call(bool is_runtimes);
void advice_fit(Text *hint);
