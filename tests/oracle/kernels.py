"""Turns cases into PTX.

A case is a few PTX statements in which `$f32` is an input of that type, `~f32` an input fit for a warp's long sum,
`^f32` one for a block's, and `=f32` a result; `=f32*4` is a vector of four. It may use the registers that
PROLOGUE declares.
"""

import re
from dataclasses import dataclass, field

from operands import THREADS, width

BLOCK = 128
TILE_BYTES = 4096
OPERAND_BYTES = 8192
OPERAND = re.compile(r"([$~^=])(\w+)(?:\*(\d+))?")
HEADER = ".version 8.8\n.target sm_90a\n.address_size 64\n"

# %cell and %shared are 16 bytes of the thread's own; %tile is its warp's random bytes, %scratch its warp's to write.
PROLOGUE = f"""(.param .u64 inputs, .param .u64 results, .param .u64 tiles, .param .u64 scratch) {{
.reg .b64 %in, %out, %tile, %scratch, %cell, %thread, %w; .reg .b32 %t, %u, %lane, %shared, %rows; .reg .pred %p;
.shared .align 16 .b8 cells[{BLOCK * 16}]; .shared .align 1024 .b8 operands[{2 * OPERAND_BYTES}];
mov.u32 %t, %tid.x; mov.u32 %u, cells; mad.lo.u32 %shared, %t, 16, %u; and.b32 %lane, %t, 31;
xor.b32 %rows, %t, 5; mad.lo.u32 %rows, %rows, 16, %u;
mov.u32 %u, %ctaid.x; mad.lo.u32 %t, %u, {BLOCK}, %t; cvt.u64.u32 %thread, %t; shr.u32 %t, %t, 5;
ld.param.u64 %in, [inputs]; mad.lo.u64 %in, %thread, 8, %in;
ld.param.u64 %out, [results]; mad.lo.u64 %out, %thread, 8, %out;
ld.param.u64 %tile, [tiles]; mad.wide.u32 %tile, %t, {TILE_BYTES}, %tile;
ld.param.u64 %scratch, [scratch]; mad.wide.u32 %scratch, %t, {TILE_BYTES}, %scratch;
mad.wide.u32 %cell, %lane, 16, %scratch;""".replace("\n", " ")


def register_bits(kind: str) -> int:
    """Narrow integers live in wider registers, as in compiled code."""
    return 32 if kind in ("u8", "s8") else width(kind)


def inputs_of(case: str) -> list[tuple[str, int, str]]:
    """The arguments of operands.column for each input."""
    found = [(sign, kind) for sign, kind, count in OPERAND.findall(case) for _ in range(int(count or 1)) if sign != "="]
    style = "single" if len(found) == 1 else "pairs"
    return [(kind, n, {"~": "matrix", "^": "warpgroup"}.get(sign, style)) for n, (sign, kind) in enumerate(found)]


def results_of(case: str) -> list[str]:
    return [kind for sign, kind, count in OPERAND.findall(case) for _ in range(int(count or 1)) if sign == "="]


@dataclass
class Module:
    """Inputs and results are columns of 8 bytes for each thread."""

    lines: list[str] = field(default_factory=HEADER.splitlines)
    columns: dict[tuple[str, int, str], int] = field(default_factory=dict)
    kernels: list[list[str]] = field(default_factory=list)
    case_at_line: dict[int, str] = field(default_factory=dict)

    def add_kernel(self, cases: list[str]) -> None:
        self.lines.append(f".visible .entry kernel{len(self.kernels)}{PROLOGUE}")
        self.kernels.append(cases)
        first_result = 0
        for case in cases:
            self.lines.append(self.statements(case, first_result))
            self.case_at_line[len(self.lines)] = case
            first_result += len(results_of(case))
        self.lines.append("ret; }")

    def statements(self, case: str, first_result: int) -> str:
        before, after = [], []
        for n, key in enumerate(inputs_of(case)):
            place = f"[%in+{self.columns.setdefault(key, len(self.columns)) * THREADS * 8}]"
            if key[0] == "pred":
                before.append(f".reg .pred i{n}; ld.global.b32 %t, {place}; setp.ne.b32 i{n}, %t, 0;")
            else:
                bits = register_bits(key[0])
                before.append(f".reg .b{bits} i{n}; ld.global.b{bits} i{n}, {place};")
        for n, kind in enumerate(results_of(case)):
            place = f"[%out+{(first_result + n) * THREADS * 8}]"
            bits = register_bits(kind)
            before.append(f".reg .pred o{n};" if kind == "pred" else f".reg .b{bits} o{n};")
            after.append(
                f"selp.b32 %t, 1, 0, o{n}; st.global.b32 {place}, %t;"
                if kind == "pred"
                else f"st.global.b{bits} {place}, o{n};"
            )
        used = {"i": 0, "o": 0}

        def registers(match: re.Match[str]) -> str:
            letter, count = "o" if match[1] == "=" else "i", int(match[3] or 1)
            used[letter] += count
            names = ", ".join(f"{letter}{n}" for n in range(used[letter] - count, used[letter]))
            return f"{{{names}}}" if match[3] else names

        return " ".join(["{", *before, OPERAND.sub(registers, case) + ";", *after, "}"])

    def text(self) -> str:
        return "\n".join(self.lines) + "\n"


def build(cases: list[str], per_kernel: int = 24) -> Module:
    module = Module()
    for start in range(0, len(cases), per_kernel):
        module.add_kernel(cases[start : start + per_kernel])
    return module
