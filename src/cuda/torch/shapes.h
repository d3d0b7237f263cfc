// Notes the type and shape of each new tensor, so that findings can speak of it in PyTorch's terms.
#pragma once

// Stands in front of the operators that allocate, from which all others get their results.
__attribute__((visibility("default"))) void warpcheck_torch_note_shapes(void);
