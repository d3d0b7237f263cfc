// Coverage as a tracefile, which lcov, genhtml and most coverage services read.
#pragma once

#include "launcher/report/report.h"

#define LCOV_START "TN:warpcheck\n"

void report_write_lcov(Report *report, Text *out);
