// Brackets a call from PyTorch, as cuda/entry/gate.c does one of CUDA's.
#pragma once

#include "cuda/driver/exec/stream.h"

void torch_call_enter(const char *name);
CUresult torch_call_leave(CUresult result); // gives `result`

// Within a call: makes a device's primary context current, and the thread free of the rules of any capture.
typedef struct DeviceScope {
    bool has_pushed;
    CUstreamCaptureMode capture_mode;
} DeviceScope;

MUST_CHECK CUresult device_scope_enter(DeviceScope *scope, int device); // leave it even if this fails
void device_scope_leave(const DeviceScope *scope);
