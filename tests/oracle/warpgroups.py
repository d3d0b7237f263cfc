"""The cases of wgmma. Each fills shared memory with two operands, and multiplies what its descriptors find."""

import itertools
import random
import re
from collections.abc import Iterator

from kernels import BLOCK, OPERAND_BYTES
from operands import width
from tables import spellings

FORMS = (
    "f16|f32.f16.f16",
    "f32.bf16.bf16",
    "f32.tf32.tf32",
    "f16|f32.e4m3|e5m2.e4m3|e5m2",
    "s32.s8|u8.s8|u8.satfinite?",
    "s32.b1.b1.and.popc",
)
NO_SWIZZLE, SWIZZLES = 0, (1, 2, 3)


def word(kind: str) -> str:
    count = 32 // width(kind)
    return "b32" if kind == "b1" else f"{kind}x{count}" if count > 1 else kind


def vector(name: str, numbers: list[int]) -> str:
    return "{" + ", ".join(f"{name}{n}" for n in numbers) + "}"


def fill(name: str, kind: str, start: int) -> str:
    """Each thread stores its four registers several times, in other orders and at other threads' places."""
    lines = [f".reg .b32 {name}<4>", *(f"mov.b32 {name}{n}, ^{word(kind)}" for n in range(4))]
    for n in range(OPERAND_BYTES // 16 // BLOCK):
        lines.append(f"mov.u32 %t, %tid.x; mul.lo.u32 %t, %t, {1 + 18 * n}; and.b32 %t, %t, {BLOCK - 1}")
        lines.append("mov.u32 %u, operands; mad.lo.u32 %t, %t, 16, %u")
        lines.append(f"st.shared.v4.b32 [%t+{start + n * 16 * BLOCK}], {vector(name, [(n + i) % 4 for i in range(4)])}")
    return "; ".join(lines)


def descriptor(rng: random.Random, name: str, start: int, swizzle: int, is_wide: bool) -> str:
    """Strides are short, so that any shape stays within the operand's bytes."""
    start += rng.choice((0, 128, 384)) if swizzle else rng.randrange(0, 256, 16)
    leading, stride = (128, 128) if is_wide else (rng.choice((256, 512)), rng.choice((256, 384, 512)))
    base_offset = rng.choice((0, 0, 1, 3, 6)) if swizzle else 0
    fields = swizzle << 62 | base_offset << 49 | stride >> 4 << 32 | leading >> 4 << 16
    return (
        f".reg .b64 {name}; mov.u32 %t, operands; add.u32 %t, %t, {start}; bfe.u32 %t, %t, 4, 14; "
        f"cvt.u64.u32 {name}, %t; or.b64 {name}, {name}, {fields:#x}"
    )


def case(form: str, n: int, is_sparse: bool, a_swizzle: int | None, b_swizzle: int, transposes: tuple[int, int]) -> str:
    """With no swizzle for A, it is in registers."""
    rng = random.Random(f"{form} {n} {is_sparse} {a_swizzle} {b_swizzle} {transposes}")
    d, a, b = re.findall(r"\w+", form)[:3]
    sums = n * width(d) // 64
    lines = ["bar.sync 0", fill("a", a, 0), fill("b", b, OPERAND_BYTES), "fence.proxy.async", "bar.sync 0"]
    lines += [f".reg .b32 d<{sums + 4}>", *(f"mov.b32 d{i}, ^{word(d)}" for i in range(4))]
    lines += [f"mov.b32 d{i}, d{i % 3}" for i in range(4, sums)]
    lines.append(descriptor(rng, "of_b", OPERAND_BYTES, b_swizzle, n > 64))
    operands = [vector("d", list(range(sums))), vector("a", [0, 1, 2, 3]), "of_b"]
    if a_swizzle is not None:
        lines.append(descriptor(rng, "of_a", 0, a_swizzle, False))
        operands[1] = "of_a"
    if is_sparse:
        pairs = "and.b32 %t, ^b32, 0x7777; prmt.b32 %u, 0xe4cd8944, 0xee4edc98, %t"
        lines.append("and.b32 %u, ^b32, 0x11111111; mad.lo.u32 %u, %u, 10, 0x44444444" if a == "tf32" else pairs)
        operands += ["%u", str(rng.randrange(2) if width(a) > 8 else 0)]
    operands.append("0" if rng.random() < 0.15 else "1")
    operands += [rng.choice(("1", "1", "-1")) for _ in "ab" if d != "s32"]
    operands += map(str, transposes[a_swizzle is None :] if width(a) == 16 else ())
    shape = f"m64n{n}k{256 // width(a) << is_sparse}"
    product = f"wgmma.mma_async{'.sp' * is_sparse}.sync.aligned.{shape}.{form} {', '.join(operands)}"
    lines += ["wgmma.fence.sync.aligned", product, "wgmma.commit_group.sync.aligned", "wgmma.wait_group.sync.aligned 0"]
    return "; ".join([*lines, *(f"mov.b32 =b32, d{i}" for i in range(sums))])


def cases() -> Iterator[str]:
    swizzles = (NO_SWIZZLE, *SWIZZLES)
    for number, form in enumerate(spelling for pattern in FORMS for spelling in spellings(pattern)):
        for is_sparse in (False, True) if "b1" not in form else (False,):
            yield case(form, 8, is_sparse, None, swizzles[number % 4], (0, 0))
            yield case(form, 24, is_sparse, swizzles[(number + 1) % 4], swizzles[(number + 2) % 4], (0, 0))
    for swizzle, is_sparse, transposed in itertools.product(swizzles, (False, True), (0, 1)):
        yield case("f32.f16.f16", 40 if transposed else 16, is_sparse, swizzle, swizzle, (transposed, transposed))
    for swizzle in swizzles:
        yield case("f16.f16.f16", 136, False, None, swizzle, (0, 1))
    yield case("f32.bf16.bf16", 256, False, 1, 1, (1, 0))
