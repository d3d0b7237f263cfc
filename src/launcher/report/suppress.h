// Suppressions: findings that a team has chosen to live with for now. docs/reference/formats.md describes the file.
#pragma once

#include "launcher/report/report.h"

enum { SUPPRESSION_FILE_LIMIT = 16 << 20 };

// X(constant, name)
#define SUPPRESSION_KEYS(X) X(FUNCTION, "function") X(PATH, "path") X(CALLER, "caller") X(MESSAGE, "message")

#define X(constant, name) KEY_##constant,
typedef enum SuppressionKey { SUPPRESSION_KEYS(X) KEY_COUNT } SuppressionKey;
#undef X

typedef struct Suppression {
    const char *file;
    size_t line;
    FindingKind kind;                // KIND_COUNT for any
    const char *patterns[KEY_COUNT]; // NULL matches anything
    bool used;
} Suppression;

// A zeroed one is empty and ready.
typedef struct Suppressions {
    Arena arena;
    ARRAY(Suppression) entries;
} Suppressions;

// Adds the entries of a file. At a wrong one it gives false, and `problem` names its line.
MUST_CHECK bool suppressions_parse(Suppressions *suppressions, const char *file, const char *bytes, size_t size,
                                   Text *problem);
bool suppressions_match(Suppressions *suppressions, const ReportFinding *finding);
void suppressions_note_unused(const Suppressions *suppressions, Report *report);
void suppressions_free(Suppressions *suppressions);

// Writes the entries that would suppress the report's findings.
void report_write_suppressions(Report *report, Text *out);
