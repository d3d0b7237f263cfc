// How the package warpcheck_hooks gets into a process that imports PyTorch or CuPy, on either device.
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef void *ModuleInit(void);

#pragma GCC visibility push(default)

// What inject/frameworks.c calls in place of the function that makes one of the framework's extension modules. It has
// our package watch the import, then gives what `init` gives; or NULL, with Python's exception set.
void *warpcheck_framework_start(const char *framework, ModuleInit *init);

// For the package: reduced coverage, and a failure of our own.
void warpcheck_framework_unchecked(const char *what);
void warpcheck_framework_failure(const char *what);

// For the pytest plugin: whether this process has launches that may yet have findings.
bool warpcheck_has_pending_launches(void);

// For the package: how many kernels the processes of the run have launched.
uint64_t warpcheck_run_launches(void);

// For the package: python_stack_begin_backward and python_stack_end_backward.
void warpcheck_torch_begin_backward(void);
void warpcheck_torch_end_backward(void);

#pragma GCC visibility pop
