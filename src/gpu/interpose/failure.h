// What a failed call on a real GPU means. Runtime and driver share their codes.
#pragma once

#include "gpu/interpose/driver.h"

const char *failure_name(int code, bool of_runtime);

// Whether the current call's failure is news: no check has explained it, and programs do not expect it.
bool is_worth_explaining(CUresult code);
void explain_failure(CUresult code);
FindingKind kind_of_failure(CUresult code);

// Such a code is some earlier kernel's, whichever call returns it. It is reported once, at that kernel's launch.
bool is_kernel_failure(CUresult code);
void report_kernel_failure(CUresult code);
bool has_kernel_failed(void);
void forget_kernel_failure(void);

// A launch that would hang is kept from the card. As after any failed kernel, all work fails until the context ends.
CUresult refuse_launch(void);
bool has_refused_launch(void);

// The launch that the card is at, and how many others it may be instead: those that came just before.
typedef struct RunningLaunch {
    uint64_t likeliest, count;
} RunningLaunch;
RunningLaunch find_running_launch(void);

// Whether the address, or any caller of the current call, lies in one of NVIDIA's closed libraries.
bool is_in_closed_library(const void *address);
bool is_within_closed_library(void);
