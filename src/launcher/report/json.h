// The report as JSON and as SARIF (docs/reference/formats.md). A writer that runs out of memory fails its Text.
#pragma once

#include "launcher/report/report.h"

#include <jansson.h>

enum { REPORT_FORMAT = 1, REPORT_FILE_LIMIT = 256 << 20 };

void report_write_json(Report *report, Text *out);
void report_write_sarif(Report *report, Text *out);

// Merges a JSON report into `report`. If it is not one, gives false and says why in `problem`.
MUST_CHECK bool report_read_json(Report *report, const char *bytes, size_t size, Text *problem);

// A JSON string of any bytes. NULL gives NULL, which json_pack's "o*" leaves out.
json_t *json_of_text(const char *text);
void json_append_to(Text *out, json_t *document); // and releases the document
