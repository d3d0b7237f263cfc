// What inject/torch.c calls in place of the function that makes PyTorch's module torch._C.
#pragma once

typedef void *ModuleInit(void);

// Imports the package warpcheck_torch, then gives what `init` gives; or NULL, with Python's exception set.
__attribute__((visibility("default"))) void *warpcheck_torch_start(ModuleInit *init);
