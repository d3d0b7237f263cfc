"""The values that cases run on: for each type, its edges and then seeded random ones."""

import functools
import random

THREADS = 1024

# Bits of exponent and of fraction.
FLOATS = {
    "f16": (5, 10),
    "bf16": (8, 7),
    "f32": (8, 23),
    "tf32": (8, 23),
    "f64": (11, 52),
    "e4m3": (4, 3),
    "e5m2": (5, 2),
}


def width(kind: str) -> int:
    """Bits in one value of a PTX type; `f16x2` and `s8x4` are several side by side."""
    element, _, count = kind.partition("x")
    bits = 1 if element == "pred" else sum(FLOATS[element]) + 1 if element in FLOATS else int(element[1:])
    return bits * int(count or 1)


def make_float(kind: str, negative: int, exponent: int, fraction: int) -> int:
    """An exponent out of range gives a subnormal, an infinity or a NaN."""
    exponent_bits, fraction_bits = FLOATS[kind]
    biased = min(max(exponent + 2 ** (exponent_bits - 1) - 1, 0), 2**exponent_bits - 1)
    return (negative << exponent_bits | biased) << fraction_bits | fraction


def edges(kind: str) -> list[int]:
    bits = width(kind)
    if kind not in FLOATS:
        top = 1 << bits - 1
        small = [0, 1, 2, 3, 7, 8, 15, 16, 31, 32, 33, 63, 64, 127, 128, 255, 256, 0x8000, -1, -2]
        return [value % (1 << bits) for value in [*small, top, top - 1, top + 1, top // 3]]
    most = 2 ** (FLOATS[kind][0] - 1) - 1
    full = 2 ** FLOATS[kind][1] - 1
    half = full // 2 + 1
    both = [(-most, 0), (-most, 1), (-most, full), (1 - most, 0), (0, 0), (most, full), (most + 1, 0), (0, half)]
    positive = [(-1, 0), (-1, full), (0, 1), (1, 0), (most + 1, half + 1), (most + 1, 2)]
    negative = [(1, half // 2), (most + 1, full)]
    return [make_float(kind, sign, *parts) for sign, some in enumerate([positive, negative]) for parts in both + some]


def limits(kind: str) -> list[int]:
    """Values at which a conversion to some other type changes its behaviour."""
    if kind not in FLOATS:
        return [
            (sign * (1 << n) + step) % (1 << width(kind))
            for n in (7, 8, 15, 16, 31, 32)
            for sign in (1, -1)
            for step in (-1, 0)
        ]
    full = 2 ** FLOATS[kind][1] - 1
    powers = (-150, -126, -25, -14, 7, 8, 15, 16, 31, 32, 63, 64, 128)
    return [make_float(kind, sign, *parts) for n in powers for sign in (0, 1) for parts in ((n, 0), (n - 1, full))]


def rounding_bait(rng: random.Random, bits: int) -> int:
    """Random high bits, then a tail that makes a tie or just misses one."""
    tail = rng.randrange(bits)
    return ((rng.getrandbits(bits) >> tail << tail) + rng.choice((0, 0, 1, -1))) % (1 << bits)


def any_value(rng: random.Random, kind: str) -> int:
    bits = width(kind)
    if kind not in FLOATS:
        short = rounding_bait(rng, bits) >> rng.randrange(bits)
        return rng.choice((rng.getrandbits(bits), rng.randrange(36), rng.randrange(70), short, -short)) % (1 << bits)
    most = 2 ** (FLOATS[kind][0] - 1) - 1
    low, high = rng.choice(
        ((-3, 3), (-3, 3), (-3, 3), (-26, 17), (-2, 65), (-152, -120), (-most, most), (-most, 3 - most))
    )
    fraction = rng.choice((rng.getrandbits(FLOATS[kind][1]), rounding_bait(rng, FLOATS[kind][1])))
    return make_float(kind, rng.getrandbits(1), min(rng.randint(low, high), most), fraction)


def summand(rng: random.Random, kind: str, warp: int) -> int:
    """A matrix element. Each warp has a range of its own, and few have anything that would swamp every sum."""
    if kind not in FLOATS:
        return rng.choice(edges(kind)) if warp >= 24 else rng.getrandbits(width(kind))
    if rng.random() < (0.02 if warp == 31 else 0):
        return rng.choice(edges(kind))
    most = 2 ** (FLOATS[kind][0] - 1) - 1
    ranges = (
        (0, 0),
        (-2, 2),
        (-7, 4),
        (-14, 5),
        (-most, 2 - most),
        (-most // 2 - 9, -most // 2),
        (most // 2 - 3, most // 2),
        (-most, 1),
    )
    low, high = ranges[warp % 8]
    negative = rng.getrandbits(1) if warp >= 4 else 0
    if rng.random() < (0, 0, 0.5, 0.9)[warp // 8]:
        return make_float(kind, negative, -most, 0)
    return make_float(kind, negative, min(rng.randint(low, high), most - 1), rng.getrandbits(FLOATS[kind][1]))


@functools.cache
def column(kind: str, position: int, style: str, part: int = 0) -> list[int]:
    """Every thread's value of one input. With the style `pairs`, inputs 0 and 1 meet in every pair of edges."""
    element, _, count = kind.partition("x")
    if count:
        parts = [column(element, position, style, n) for n in range(int(count))]
        return [
            sum(value << n * width(element) for n, value in enumerate(values)) for values in zip(*parts, strict=True)
        ]
    rng = random.Random(f"{kind} {position} {style} {part}")
    if style == "matrix":
        return [summand(rng, kind, thread // 32) for thread in range(THREADS)]
    if style == "warpgroup":
        return [summand(rng, kind, (0, 2, 3, 5, 12, 17, 22, 31)[thread // 128]) for thread in range(THREADS)]
    chosen = edges(kind)
    if style == "single":
        chosen += limits(kind)
    else:
        pairs = [(a, b, rng.choice(chosen)) for a in chosen for b in chosen]
        chosen = [pair[min(position, 2)] for pair in pairs]
    values = chosen + [any_value(rng, kind) for _ in range(THREADS - len(chosen))]
    if style == "pairs":
        random.Random(part).shuffle(values)
    return values
