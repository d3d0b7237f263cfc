"""Printers, `[]` and `size()` for the containers and pointers of cuda::std and Thrust.

Device code names a type without its namespace, so each is known by its name together with a member that only it has.
"""

import math
import re
from collections.abc import Callable, Iterator
from itertools import product
from typing import Any, NamedTuple

import gdb
import gdb.xmethod

DYNAMIC_EXTENT = 2**64 - 1
INDEX_TYPES = ("int", "unsigned int", "long", "unsigned long")
TYPE_NAME = re.compile(r"(?:(?:cuda|thrust)::(?:\w+::)*)?(\w+)<(.*)>")
Path = tuple[gdb.Field, ...]


def paths_to(within: gdb.Type, name: str) -> Iterator[Path]:
    """Through base classes and members, in the order of their declaration."""
    within = within.strip_typedefs()
    for field in within.fields() if within.code in (gdb.TYPE_CODE_STRUCT, gdb.TYPE_CODE_UNION) else ():
        if field.name == name:
            yield (field,)
        if hasattr(field, "bitpos"):
            yield from ((field, *rest) for rest in paths_to(field.type, name))


def members(value: gdb.Value, name: str) -> Iterator[gdb.Value]:
    for path in paths_to(value.type, name):
        part = value
        for field in path:
            part = part[field]
        yield part


def member(value: gdb.Value, name: str) -> gdb.Value:
    return next(members(value, name))


def is_pointer(value: gdb.Value) -> bool:
    return bool(value.type.strip_typedefs().code == gdb.TYPE_CODE_PTR)


def numbers_in(text: str) -> list[int]:
    return [int(number) for number in re.findall(r"(?:^|, ?)(\d+)[uUlL]*(?=,|\s*$)", text)]


class Elements(NamedTuple):
    """A pointer has no extents."""

    data: gdb.Value  # a pointer or an array
    extents: tuple[int, ...] = ()
    first_is_fastest: bool = False

    def at(self, *indices: int) -> gdb.Value:
        offset = 0
        pairs = list(zip(indices, self.extents or (1,), strict=True))
        for index, extent in reversed(pairs) if self.first_is_fastest else pairs:
            offset = offset * extent + index
        return self.data[offset]

    def row(self, index: int) -> gdb.Value:
        """With more than one dimension it is an array, so that `[]` can follow."""
        inner = self.extents[1:]
        if not inner:
            return self.at(index)
        of = self.data[0].type
        for extent in reversed(inner):
            of = of.array(extent - 1)
        if not self.first_is_fastest:
            return self.data[index * math.prod(inner)].address.cast(of.pointer()).dereference()
        cells = (self.at(index, *rest) for rest in product(*map(range, inner)))
        read = gdb.selected_inferior().read_memory
        return gdb.Value(b"".join(bytes(read(cell.address, cell.type.sizeof)) for cell in cells), of)


def of_span(value: gdb.Value, arguments: str) -> Elements:
    size = next(members(value, "__size_"), None)
    return Elements(member(value, "__data_"), (numbers_in(arguments)[-1] if size is None else int(size),))


def of_array(value: gdb.Value, arguments: str) -> Elements:
    return Elements(member(value, "__elems_"), (numbers_in(arguments)[-1],))


def of_mdspan(value: gdb.Value, arguments: str) -> Elements:
    listed = re.findall(r"extents<([^<>]*)>", arguments)[0]
    dynamic = (int(member(value, "__vals_")[i]) for i in range(len(listed)))
    extents = tuple(next(dynamic) if extent == DYNAMIC_EXTENT else extent for extent in numbers_in(listed))
    return Elements(next(filter(is_pointer, members(value, "__elem_"))), extents, "layout_left" in arguments)


def of_pointer(value: gdb.Value, _: str) -> Elements:
    return Elements(next(filter(is_pointer, members(value, "m_iterator"))))


def of_vector(value: gdb.Value, _: str) -> Elements:
    return Elements(of_pointer(member(value, "m_begin"), "").data, (int(value["m_size"]),))


def of_optional(value: gdb.Value, _: str) -> Elements:
    return Elements(member(value, "__val_").address, (int(member(value, "__engaged_")),))


# For each name, the member that tells it from a type of the user's, and where its elements are.
KINDS: dict[str, tuple[str, Callable[[gdb.Value, str], Elements]]] = {
    "span": ("__data_", of_span),
    "array": ("__elems_", of_array),
    "mdspan": ("__elem_", of_mdspan),
    "optional": ("__engaged_", of_optional),
    **dict.fromkeys(("device_ptr", "pointer", "normal_iterator"), ("m_iterator", of_pointer)),
    **dict.fromkeys(("device_vector", "host_vector", "vector_base"), ("m_storage", of_vector)),
}


def kind_of(of: gdb.Type) -> re.Match[str] | None:
    match = TYPE_NAME.fullmatch(of.strip_typedefs().unqualified().tag or "")
    if not match or match[1] not in KINDS or (match[1] == "mdspan" and not re.search("layout_(left|right),", match[2])):
        return None
    return match if any(paths_to(of, KINDS[match[1]][0])) else None


def elements_of(value: gdb.Value, kind: re.Match[str]) -> Elements:
    return KINDS[kind[1]][1](value, kind[2])


class PointerPrinter:
    def __init__(self, name: str, elements: Elements) -> None:
        self.name, self.elements = name, elements

    def to_string(self) -> str:
        return f"{self.name} to {int(self.elements.data):#x}"


class OptionalPrinter:
    def __init__(self, value: gdb.Value) -> None:
        self.value = value

    def to_string(self) -> str:
        return f"optional holding {member(self.value, '__val_')}" if member(self.value, "__engaged_") else "nullopt"


class SequencePrinter(PointerPrinter):
    def to_string(self) -> str:
        return f"{self.name} of {' x '.join(map(str, self.elements.extents))}"

    def children(self) -> Iterator[tuple[str, gdb.Value]]:
        return ((f"[{index}]", self.elements.row(index)) for index in range(self.elements.extents[0]))

    def display_hint(self) -> str:
        return "array"


def find_printer(value: gdb.Value) -> object:
    kind = kind_of(value.type)
    if not kind:
        return None
    try:
        if kind[1] == "optional":
            return OptionalPrinter(value)
        elements = elements_of(value, kind)
    except (gdb.error, StopIteration, IndexError):  # optimised out, or laid out in a way that we do not know
        return None
    return (SequencePrinter if elements.extents else PointerPrinter)(kind[1], elements)


class Method(gdb.xmethod.XMethodWorker):  # type: ignore[misc]
    def __init__(self, kind: re.Match[str], compute: Callable[..., Any], arguments: list[gdb.Type]) -> None:
        self.kind, self.compute, self.arguments = kind, compute, arguments

    def get_arg_types(self) -> list[gdb.Type]:
        return self.arguments

    def get_result_type(self, this: gdb.Value, *indices: gdb.Value) -> gdb.Type:
        return gdb.Value(self(this, *indices)).type

    def __call__(self, this: gdb.Value, *indices: gdb.Value) -> Any:
        return self.compute(elements_of(this.dereference(), self.kind), *map(int, indices))


class Methods(gdb.xmethod.XMethodMatcher):  # type: ignore[misc]
    def match(self, of: gdb.Type, name: str) -> list[Method] | None:
        kind = kind_of(of)
        if kind and name == "operator[]":
            return [Method(kind, Elements.row, [gdb.lookup_type(index)]) for index in INDEX_TYPES]
        if kind and name == "operator*":
            return [Method(kind, lambda elements: elements.data[0], [])]
        if kind and name == "size":
            return [Method(kind, lambda elements: math.prod(elements.extents), [])]
        return None


def register() -> None:
    gdb.pretty_printers.append(find_printer)
    gdb.xmethod.register_xmethod_matcher(None, Methods("warpcheck"))
