"""Says why a breakpoint is not where it was asked for, or was never hit."""

import re
from collections.abc import Sequence

import gdb

from . import stub
from .symbols import Kernel

REBUILD = "Rebuild with 'nvcc -g -G'."
ASKED_LINE = re.compile(r"(?:^|:|-line )(\d+)$")


def names(kernels: Sequence[Kernel]) -> str:
    unique = list(dict.fromkeys(kernel.name for kernel in kernels))
    return ", ".join(unique[:3]) + (" and others" if len(unique) > 3 else "")


def lacking_lines(kernels: Sequence[Kernel]) -> str:
    plain = [kernel for kernel in kernels if kernel.detail == "none"]
    return plain and f" The kernel {names(plain)} was built without -G, so its lines are unknown. {REBUILD}" or ""


def why_misplaced(point: gdb.Breakpoint, addresses: Sequence[int], kernels: Sequence[Kernel]) -> str | None:
    asked = ASKED_LINE.search(point.location or "")
    lines = [gdb.find_pc_line(address).line for address in addresses]
    if not asked or not lines or int(asked[1]) in lines:
        return None
    # gdb also moves a breakpoint from a function's heading to its first statement.
    functions = [stub.function_at(address) for address in addresses]
    if any(block and block.function.line == int(asked[1]) for block in functions):
        return None
    advice = "" if any(map(stub.is_device_code, addresses)) else lacking_lines(kernels)
    return f"Line {asked[1]} has no code, so the breakpoint is at line {min(lines)}.{advice}"


def why_never_hit(
    point: gdb.Breakpoint, addresses: Sequence[int], kernels: Sequence[Kernel], ran: Sequence[Kernel]
) -> str:
    if not addresses:
        advice = lacking_lines(kernels) if ASKED_LINE.search(point.location or "") else ""
        return f"no code that was loaded is at '{point.location}'.{advice or ' Check the name, and build with -g -G.'}"
    on_device = [address for address in addresses if stub.is_device_code(address)]
    holders = [kernel for kernel in kernels if any(address in kernel.code for address in on_device)]
    if holders and not set(holders) & set(ran):
        others = f"Only {names(ran)} did." if ran else "No kernel did."
        return f"the kernel {names(holders)} never ran. {others} A launch that fails is reported as a finding."
    if on_device and not ran:
        return "no kernel ran."
    if not on_device and (misplaced := why_misplaced(point, addresses, kernels)):
        return misplaced[0].lower() + misplaced[1:]
    reason = f"no thread came there with '{point.condition}' true." if point.condition else "no thread came there."
    return reason + ("" if on_device or not ASKED_LINE.search(point.location or "") else lacking_lines(ran))


def what_is_missing(kernel: Kernel) -> str | None:
    return {
        "none": f"{kernel.name} was built without -G, so its PTX stands in for its source. {REBUILD}",
        "lines": f"{kernel.name} was built without -G, so it has lines but no variables.",
    }.get(kernel.detail)
