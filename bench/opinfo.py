"""Compares each operator in PyTorch's own table of samples with the CPU, in float32.

Run it under warpcheck, with a Python that has PyTorch and expecttest. It lists the operators that differ.
"""

import warnings
from typing import Any

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map


class RandomnessWatch(TorchDispatchMode):  # type: ignore[misc]
    is_random = False

    def __torch_dispatch__(self, operator: Any, types: Any, positional: Any = (), named: Any = None) -> Any:
        self.is_random |= torch.Tag.nondeterministic_seeded in operator.tags
        return operator(*positional, **(named or {}))


def on(device: str, value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return value.to(device, copy=True)
    return device if isinstance(value, str | torch.device) and str(value) == "cpu" else value


def call(operator: Any, sample: Any, device: str) -> Any:
    first, positional, named = tree_map(lambda each: on(device, each), (sample.input, sample.args, sample.kwargs))
    return operator(first, *positional, **named)


def matches(operator: Any) -> bool | None:
    """None for an operator that is random, or that the CPU itself refuses."""
    compared = None
    for sample in operator.sample_inputs("cpu", torch.float32):
        try:
            with RandomnessWatch() as watch:
                wanted = call(operator, sample, "cpu")
        except Exception:
            continue
        if watch.is_random:
            continue
        try:
            result = call(operator, sample, "cuda")
            torch.testing.assert_close(result, wanted, check_device=False, equal_nan=True, atol=1e-4, rtol=1e-4)
        except Exception as error:
            print(operator.full_name, repr(error)[:120], flush=True)
            return False
        compared = True
    return compared


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    verdicts = [matches(each) for each in op_db if torch.float32 in each.dtypes and "empty" not in each.name]
    passed, failed = verdicts.count(True), verdicts.count(False)
    print(f"{passed} of {passed + failed} operators match: {passed / (passed + failed):.1%}")
