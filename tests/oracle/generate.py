"""Prints every case that ptxas accepts: generate.py LIST_TABLES > CASES."""

import itertools
import random
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import kernels
import tables
import warpgroups
from operands import width
from tables import spellings

NEWER_THAN_H100 = re.compile(r"\.(e2m|e3m|ue8m|rs\.)")


def video_operands(spelling: str, count: int) -> Iterator[str]:
    """A seeded choice of suffixes, since all of them would be millions."""
    rng = random.Random(spelling)
    operation = spelling.split(".")[0]
    if operation[-1] in "24":
        elements, letter = (2, ".h") if operation[-1] == "2" else (4, ".b")
        written = "".join(str(n) for n in reversed(range(elements)) if rng.random() < 0.6) or "0"
        a, b = ("".join(str(rng.randrange(2 * elements)) for _ in range(elements)) for _ in "ab")
        yield "=u32, $s8x4, $s8x4, $u32" if elements == 4 else "=u32, $s16x2, $s16x2, $u32"
        yield f"=u32{letter}{written}, $u32{letter}{a}, $u32{letter}{b}, $u32"
        return
    parts = [".b0", ".b1", ".b2", ".b3", ".h0", ".h1"]
    a, b = (rng.choice(parts + [""] * 6) for _ in "ab")
    if operation == "vmad":
        yield "=u32, $u32, $u32, $u32"
        signs = (
            ("", "", "")
            if ".po" in spelling
            else rng.choice([("-", "", ""), ("", "-", ""), ("", "", "-"), ("-", "-", "")])
        )
        yield f"=u32, {signs[0]}$u32{a}, {signs[1]}$u32{b}, {signs[2]}$u32"
    elif count == 2:
        yield "=u32, $u32, $u32"
    else:
        merged = "" if spelling.endswith((".add", ".min", ".max")) else rng.choice(parts)
        yield f"=u32{merged}, $u32{a}, $u32{b}, $u32"


def cases_of_form(spelling: str, results: list[str], inputs: list[str]) -> Iterator[str]:
    operation = spelling.split(".")[0]
    if operation.startswith("v"):
        yield from (f"{spelling} {operands}" for operands in video_operands(spelling, len(inputs)))
        return
    written = [f"={kind}" for kind in results if kind != "carry"]
    read = [f"${kind}" for kind in inputs if kind != "carry"]
    if operation == "prmt":
        read[2] = "$u32"
    if operation == "mov":
        yield (
            spelling
            + " "
            + ", ".join(f"{{{', '.join(side)}}}" if len(side) > 1 else side[0] for side in (written, read))
        )
        return
    case = f"{spelling} {'|'.join(written)}, {', '.join(read)}"
    if operation == "lop3":
        yield from (case.replace("$u8", hex(table)) for table in (0x01, 0x1B, 0x80, 0x96, 0xCA, 0xE8, 0x74))
    elif "carry" in results + inputs:
        # The flag comes from an addition or a subtraction, and is read by both.
        for source in ("add", "sub") if "carry" in inputs else ("",):
            before = f"{source}.cc.u32 %u, ~u32, ~u32; " if source else ""
            yield before + case + ("; addc.u32 =u32, 0, 0; subc.u32 =u32, 0, 0" if "carry" in results else "")
    else:
        yield case


def register_cases(listed: dict[str, list[list[str]]]) -> Iterator[str]:
    type_names = {row[0] for row in listed["type"]}
    for pattern, result_count, *operands in listed["form"]:
        for spelling in spellings(pattern):
            types = [word for word in spelling.split(".") if word in type_names]
            if NEWER_THAN_H100.search(spelling):
                continue
            named = {"first": types[0], "second": types[:2][-1], "last": types[-1]}
            kinds = [named.get(kind, kind) for kind in operands]
            kinds = [types[0] if kind == f"b{width(types[0])}" else kind for kind in kinds]
            yield from cases_of_form(spelling, kinds[: int(result_count)], kinds[int(result_count) :])


def operand_cases() -> Iterator[str]:
    """Registers wider than their instruction's type, immediates, negation and sinks."""
    for wide in ("b16", "b32", "b64"):
        for kind in spellings("u8|s8|u16|s16|u32|s32"):
            yield from (f"cvt.{kind}.s32 ={wide}, $s32", f"cvt.rzi.{kind}.f32 ={wide}, $f32")
            yield from (f"cvt.s64.{kind} =s64, ${wide}", f"cvt.rn.f32.{kind} =f32, ${wide}")
            for space, place in (("global", "[%cell]"), ("shared", "[%shared]")):
                yield f"st.{space}.{kind} {place}, ${wide}; ld.{space}.{kind} ={wide}, {place}"
    for kind, number in itertools.product(("f32", "f64"), ("0.1", "-1e-40", "0f3dcccccd", "0d3fb999999999999a")):
        yield f"add.rn.{kind} ={kind}, ${kind}, {number}"
    # These round to the least normal number even at full precision.
    for operation, last in (("mul.rn", ""), ("mul.rp", ""), ("fma.rn", ", 0f00000000")):
        yield f"add.u32 %t, $f32, 1; {operation}.ftz.f32 =f32, %t, 0f3f7ffffe{last}"
    yield from ("add.s64 =s64, $s64, -1", "min.s16 =s16, $s16, -3", "mad.wide.s32 =s64, $s32, -3, -5")
    yield from ("mov.b32 =b32, 0f3dcccccd", "mov.b64 =b64, {$b32, 7}", "mov.b64 {_, =b32}, $b64")
    yield from ("setp.lt.and.s32 =pred|=pred, $s32, $s32, !$pred", "setp.lt.s32 _|=pred, $s32, $s32")
    yield from (
        f"mov.u32 =u32, {name}"
        for name in spellings("%lanemask_eq|%lanemask_le|%lanemask_lt|%lanemask_ge|%lanemask_gt")
    )


def collective_cases() -> Iterator[str]:
    for spelling in spellings("shfl.sync.up|down|bfly|idx.b32"):
        yield f"{spelling} =b32|=pred, ~b32, $u32, $u32, -1"
        for control in ("0", "0x1f", "0x1800", "0x181f", "0x101f"):
            yield f"{spelling} =b32|=pred, ~b32, $u32, {control}, -1"
    # The second time, each thread names those whose predicate equals its own.
    for before, members in (("", "-1"), ("selp.b32 %t, 1, 0, ~pred; match.any.sync.b32 %u, %t, -1; ", "%u")):
        rare = "setp.eq.u32 %p, $u32, 3; "
        for spelling in spellings("vote.sync.all|any|uni.pred"):
            yield from (f"{before}{rare}{spelling} =pred, {sign}%p, {members}" for sign in ("", "!"))
        yield f"{before}vote.sync.ballot.b32 =b32, $pred, {members}"
        yield from (f"{before}match.any.sync.{kind} =b32, ${kind}, {members}" for kind in ("b32", "b64"))
        yield f"{before}{rare}selp.b32 %t, 1, 2, %p; match.all.sync.b32 =b32|=pred, %t, {members}"
        for spelling in (*spellings("redux.sync.add|min|max.u32|s32"), *spellings("redux.sync.and|or|xor.b32")):
            yield f"{before}{spelling} =b32, $s32, {members}"
    yield "elect.sync =b32|=pred, -1"
    yield "bar.warp.sync -1; activemask.b32 =b32"
    yield "bar.red.popc.u32 =u32, 0, $pred"
    for operation, sign in (("or", ""), ("and", "!")):
        yield f"setp.eq.u32 %p, $u32, 65; bar.red.{operation}.pred =pred, 0, {sign}%p"


def atomic_cases() -> Iterator[str]:
    operations = [
        "add|min|max.u32|s32|u64|s64", "inc|dec.u32", "and|or|xor|exch.b32|b64", "cas.b16|b32|b64", "add.f32|f64",
        "add.noftz.f16|f16x2|bf16|bf16x2",
    ]  # fmt: skip
    for space, place in (("global", "[%cell]"), ("shared", "[%shared]")):
        for spelling in (spelling for pattern in operations for spelling in spellings(pattern)):
            kind = spelling.split(".")[-1]
            store, load = f"st.{space}.b{width(kind)} {place}, ${kind}", f"ld.{space}.b{width(kind)} ={kind}, {place}"
            values = f"${kind}, ${kind}" if "cas" in spelling else f"${kind}"
            yield f"{store}; atom.{space}.{spelling} ={kind}, {place}, {values}; {load}"
            yield f"{store}; red.{space}.{spelling} {place}, {values}; {load}"
    wait = "bar.warp.sync -1"
    for spelling in (*spellings("add|min|max.u32|s32|u64"), *spellings("and|or|xor.b32|b64")):
        kind = spelling.split(".")[-1]
        contended = f"st.global.b64 [%cell], 77; {wait}; red.global.{spelling} [%scratch], ~{kind}; {wait}"
        yield f"{wait}; {contended}; ld.global.{kind} ={kind}, [%scratch]; {wait}"
    for spelling in (*spellings("add.v2|v4.f32"), *spellings("add|min|max.noftz.v2|v4.f16|bf16|f16x2|bf16x2")):
        *_, vector, kind = spelling.split(".")
        values, plain = f"{kind}*{vector[1]}", f"global.{vector}.b{width(kind)}"
        update = f"atom.global.{spelling} ={values}, [%cell], ${values}"
        yield f"st.{plain} [%cell], ${values}; {update}; ld.{plain} ={values}, [%cell]"


def fragment(kind: str, elements: int) -> str:
    """The registers that hold a lane's share of a matrix."""
    per_register = max(32 // width(kind), 1)
    return f"{kind}{f'x{per_register}' if per_register > 1 else ''}*{max(elements // 32 // per_register, 1)}"


def shape_of(spelling: str) -> tuple[int, int, int]:
    m, n, k = map(int, re.findall(r"\.m(\d+)n(\d+)k(\d+)", spelling)[0])
    return m, n, k


def mma_cases() -> Iterator[str]:
    patterns = [
        "m8n8k4.row|col.row|col.f16|f32.f16.f16.f16|f32",
        "m16n8k8|m16n8k16|m16n8k32.row.col.f16|f32.f16.f16.f16|f32",
        "m16n8k8|m16n8k16|m16n8k32.row.col.f32.bf16.bf16.f32",
        "m16n8k4|m16n8k8|m16n8k16.row.col.f32.tf32.tf32.f32",
        "m16n8k16|m16n8k32|m16n8k64.row.col.f16|f32.e4m3|e5m2.e4m3|e5m2.f16|f32",
        "m8n8k4|m16n8k4|m16n8k8|m16n8k16.row.col.f64.f64.f64.f64.rn|rz|rm|rp?",
        "m8n8k16|m16n8k16|m16n8k32|m16n8k64.row.col.satfinite?.s32.s8|u8.s8|u8.s32",
        "m8n8k32|m16n8k32|m16n8k64|m16n8k128.row.col.satfinite?.s32.s4|u4.s4|u4.s32",
        "m8n8k128|m16n8k128|m16n8k256.row.col.s32.b1.b1.s32.and|xor.popc",
    ]
    for rest in (spelling for pattern in patterns for spelling in spellings(pattern)):
        m, n, k = shape_of("." + rest)
        d, a, b, c = re.findall(r"\.((?:b?f|tf|[sub])\d+|e\dm\d)", rest)
        copies = 4 if (m, k, a) == (8, 4, "f16") else 1
        result, tail = (
            f"={fragment(d, copies * m * n)}",
            f"~{fragment(b, copies * k * n)}, ~{fragment(c, copies * m * n)}",
        )
        yield f"mma.sync.aligned.{rest} {result}, ~{fragment(a, copies * m * k)}, {tail}"
        # Each four bits of metadata pick two of four places, in rising order.
        metadata = "and.b32 %t, ~b32, 0x7777; prmt.b32 %u, 0xe4cd8944, 0xee4edc98, %t; "
        if a == "tf32":
            metadata = "and.b32 %u, ~b32, 0x11111111; mad.lo.u32 %u, %u, 10, 0x44444444; "
        # ptxas lets some selectors through that hardware traps on.
        selectors = 64 * min(max(width(a), 8), 16) // (k * width(a))
        for selector in range(min(selectors, 4)) if m == 16 and a not in ("b1", "f64") else ():
            operands = f"{result}, ~{fragment(a, m * k // 2)}, {tail}, %u, {selector}"
            yield f"{metadata}mma.sp::ordered_metadata.sync.aligned.{rest} {operands}"


def wmma_cases() -> Iterator[str]:
    usual = "m16n16k16|m8n32k16|m32n8k16"
    families = [
        (usual, "f16", "f16|f32"), (usual, "bf16", "f32"), (usual, "s8|u8", "s32"), ("m16n16k8", "tf32", "f32"),
        ("m8n8k4", "f64", "f64"), ("m8n8k32", "s4|u4", "s32"), ("m8n8k128", "b1", "s32"),
    ]  # fmt: skip
    for shapes, sources, sums in families:
        for choice in spellings(f"{shapes}.{sources}.{sums}"):
            shape, source, c = choice.split(".")
            m, n, k = shape_of("." + shape)
            a, b = (fragment(source, 512 if source == "f16" else size) for size in (m * k, k * n))
            stride = max(128 // width(source) * 2, 32)
            for layout in ("row", "col"):
                for name, kind, registers in (("a", source, a), ("b", source, b), ("c", c, fragment(c, m * n))):
                    load = f"wmma.load.{name}.sync.aligned.{layout}.{shape}.global.{kind} ={registers}, [%tile]"
                    yield from (load, f"{load}, {32 if name == 'c' else stride}")
                    if 16 <= width(kind) <= 32:  # aligned less well than the manual asks, but well enough
                        yield f"{load.replace('%tile', '%tile+16')}, {32 + 128 // width(kind)}"
                size = m * n * width(c) // 8
                reads = "; ".join(f"ld.global.v4.b32 =b32*4, [%cell+{offset}]" for offset in range(0, size, 512))
                clear = "st.global.v4.b32 [%cell], {0, 0, 0, 0}; bar.warp.sync -1"
                store = f"wmma.store.d.sync.aligned.{layout}.{shape}.global.{c} [%scratch], ~{fragment(c, m * n)}"
                yield f"{clear}; {store}; bar.warp.sync -1; {reads}; bar.warp.sync -1"
            for d in sums.split("|"):
                types = f"{d}.{c}" if source == "f16" else f"{d}.{source}.{source}.{c}"
                before = "and|xor.popc." if source == "b1" else ""
                after = {"s32": ".satfinite?", "f64": ".rn|rz|rm|rp"}.get(d, "")
                for spelling in spellings(f"wmma.mma.{before}sync.aligned.row|col.row|col.{shape}.{types}{after}"):
                    yield f"{spelling} ={fragment(d, m * n)}, ~{a}, ~{b}, ~{fragment(c, m * n)}"


def matrix_move_cases() -> Iterator[str]:
    wait = "bar.warp.sync -1"
    fill = f"{wait}; st.shared.v4.b32 [%shared], ~b32*4; {wait}"
    for rest in spellings("sync.aligned.m8n8.x1|x2|x4.trans?.shared.b16"):
        count = rest.split(".")[3][1]
        yield f"{fill}; ldmatrix.{rest} =b32*{count}, [%rows]; {wait}"
        yield f"{fill}; stmatrix.{rest} [%rows], ~b32*{count}; {wait}; ld.shared.v4.b32 =b32*4, [%shared]; {wait}"
    yield "movmatrix.sync.aligned.m8n8.trans.b16 =b32, ~b32"


def accepted(cases: list[str]) -> list[str]:
    """Drops cases until ptxas has no more to say against a line."""
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "cases.ptx")
        while cases:
            module = kernels.build(cases)
            source.write_text(module.text())
            # With no kernel chosen, ptxas checks the text and compiles next to nothing.
            command = ["ptxas", "-arch=sm_90a", "-w", "-e", "kernel0", "-o", f"{folder}/cases.cubin", str(source)]
            result = subprocess.run(command, capture_output=True, text=True, check=False)
            if result.returncode == 0:
                break
            refused = {
                module.case_at_line[int(line)] for line in re.findall(r"line (\d+); (?:error|fatal)", result.stderr)
            }
            if not refused:
                raise RuntimeError(result.stderr)
            cases = [case for case in cases if case not in refused]
    return cases


def candidates(listed: dict[str, list[list[str]]]) -> list[str]:
    groups = (
        register_cases(listed),
        operand_cases(),
        collective_cases(),
        atomic_cases(),
        mma_cases(),
        wmma_cases(),
        matrix_move_cases(),
        warpgroups.cases(),
    )
    return list(dict.fromkeys(case for group in groups for case in group))


if __name__ == "__main__":
    print("\n".join(accepted(candidates(tables.read(Path(sys.argv[1]))))))
