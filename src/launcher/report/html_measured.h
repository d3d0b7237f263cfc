// The page's parts for --coverage and --efficiency.
#pragma once

#include "launcher/report/report.h"

enum { PICTURE_WIDTH = 640 };

extern const char html_measured_style[];

// html_measured.c: a section for each that was measured, and then the source.
void html_write_measured(Text *out, Report *report);

// html_request.c: a picture of the line's worst request, with lanes against banks or sectors. It may have none.
void html_write_request(Text *out, const LineCosts *costs, Waste waste);
// The same for a finding's line, if it is of a kind that has one.
void html_write_request_of(Text *out, const Report *report, const ReportFinding *finding);
