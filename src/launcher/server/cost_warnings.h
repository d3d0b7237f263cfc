// Which lines draw a bank-conflict or uncoalesced-access warning, and its words.
#pragma once

#include "launcher/report/report.h"

typedef struct CostWarnings {
    Report *report;
    ARRAY(struct WastefulLine *) lines;
    Map by_line, spent_by_kernel;
} CostWarnings;

// Takes the costs of one instruction. The location's frames must last as long as the report.
void cost_warnings_note(CostWarnings *warnings, const LineCosts *costs, AccessStyle style, ReportLocation location);

// Adds the warnings to the report, the worst first, and frees the rest.
void cost_warnings_give(CostWarnings *warnings);
