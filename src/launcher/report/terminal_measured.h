// Coverage and costs as text.
#pragma once

#include "launcher/report/report.h"

#define COSTS_HEADING " lanes  wavefronts   conflicts  sectors used     fetched       local  line"

// The kernels that waste most come first. With a limit of 0, all are shown.
void terminal_costs(Text *out, const Report *report, uint64_t kernel_limit);
void terminal_coverage(Text *out, const Report *report);

// "31% occupancy, limited by registers: 4 blocks of 160 threads, ..."
void append_occupancy(Text *out, const Occupancy *occupancy);
