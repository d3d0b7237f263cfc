// The launcher's side of engine/measure/sources.h.
#pragma once

#include "finding/channel.h"
#include "launcher/report/report.h"

// Takes a path and a text, and writes the text under TRACEFILE.sources. The reply is the new path. It stays empty if
// the old path holds that text, or the tracefile is not a file.
void string_sources_answer(Report *report, const char *tracefile, FieldReader *fields, Text *reply);
