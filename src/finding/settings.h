// What the user asked for, as the launcher hands it to each checked process.
#pragma once

#include "base/base.h"
#include "finding/kinds.h"

enum { CARD_NAME_SIZE = 48 };
enum { DEVICE_COUNT_LIMIT = 16 };
// On a real GPU, the others need samples.
enum { CHECKS_ON_GPU = 1 << CHECK_MEMORY | 1 << CHECK_API | 1 << CHECK_LEAK };

// Which launches on a real GPU also run on the virtual device.
typedef enum SampleMode { SAMPLE_AUTO, SAMPLE_ALL, SAMPLE_OFF } SampleMode;

// A kernel is selected if no excluding glob matches it, and one of the other filters does, where there are any.
typedef enum FilterKind { FILTER_GLOB = 'g', FILTER_EXCLUDING_GLOB = 'x', FILTER_REGEX = 'r' } FilterKind;

#define EXPLORE_BY_BUDGET UINT64_MAX

typedef struct Settings {
    const char *device;        // a profile's name, or "gpu"
    char card[CARD_NAME_SIZE]; // the card that was named in place of a profile, or empty
    unsigned device_count;
    unsigned checks; // bit n stands for Check n
    bool strict;
    unsigned jobs;    // at least 1
    uint64_t explore; // further schedules for a launch whose threads signal; EXPLORE_BY_BUDGET unless it was given
    uint64_t seed;    // 0 keeps blocks, warps and lanes in index order
    SampleMode sample;
    // The costly checks run only on the launches that these select.
    const char *kernel_filters; // a line for each: its FilterKind, then its pattern; ask settings_selects_kernel
    uint64_t launch_skip, launch_count;        // a count of 0 sets no limit
    const char *capture_kernel, *capture_file; // a file alone is for the first sample that has a finding
    uint64_t capture_index;                    // which launch of that kernel, from 1
    bool coverage, efficiency;                 // what is measured; see finding/measures.h
    bool stats, progress, stop_on_error;
    const char *debug_folder; // a private folder shared with gdb; NULL unless kernels are being debugged
    bool debug_host;
} Settings;

// With no launcher, these are the defaults. Tests may change them before first use.
Settings *settings(void);

static inline bool check_enabled(Check check) { return settings()->checks >> check & 1; }

// Whether --kernel or --kernel-name selects a kernel, by its mangled name, or its plain one with or without namespaces
// and template arguments. Ask once for each kernel.
bool settings_selects_kernel(const char *mangled);
