"""One call of an operator: the CPU's kernel computes on the device's bytes, and the device is told which they were.

This has the rules for every call. cuda/torch/kernel.c serves the common ones by itself.
"""

import cmath
import contextlib
import ctypes
import itertools
from array import array
from collections.abc import Callable
from typing import Any, NoReturn

import torch

from . import device, forms, graphs, moves, seeds, traits, widening
from .views import (
    CPU,
    Aliases,
    Compound,
    OutsideMemoryError,
    PlainAliases,
    View,
    compound_of,
    is_compound,
    leaves,
    mapped,
    view_of,
    views_in,
)

Arguments = dict[str, Any]
NO_AUTOCAST = torch._C.DispatchKeySet(torch._C.DispatchKey.AutocastCPU)
SYNCHRONIZING = {torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output}


def is_on_device(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.is_cuda


def finiteness(value: Any) -> int:
    """Of a number or a tensor of the host. A tensor with dimensions may hold anything."""
    if isinstance(value, torch.Tensor) and (value.is_floating_point() or value.is_complex()):
        return device.NAN if value.dim() or not value.is_cpu else finiteness(value.item())
    if not isinstance(value, float | complex) or cmath.isfinite(value):
        return device.FINITE
    return device.NAN if cmath.isnan(value) else device.INFINITE


class Operator:
    def __init__(self, full_name: str) -> None:
        name, _, overload = full_name.removeprefix("aten::").partition(".")
        operator = getattr(getattr(torch.ops.aten, name), overload or "default")
        self.schema, parameters = operator._schema, operator._schema.arguments
        self.short_name, self.name = name, f"aten::{name}"
        self.kept_name = device.keep_name(self.name.encode())
        self.form: Any = forms.CPU_FORMS.get(full_name, operator)
        self.has_own_form, self.mover = self.form is not operator, moves.MOVERS.get(name)
        self.widens, self.described = name in widening.KEPT_WIDE, device.KernelTraits()
        self.statistics = ("running_mean", "running_var") if name in traits.UPDATING else ()
        self.parameters = [each.name for each in parameters]
        self.written = [each.name for each in parameters if each.is_write]
        self.uses = dict.fromkeys(self.parameters, device.READ)
        for each in parameters:
            if each.is_write:
                self.uses[each.name] = device.WRITTEN | (
                    0 if each.is_out or name in traits.OVERWRITING else device.READ
                )
        takes_numbers = torch._C._should_allow_numbers_as_tensors(name)
        self.tensors = [] if takes_numbers else [each.name for each in parameters if str(each.type) == "Tensor"]
        self.is_random = torch.Tag.nondeterministic_seeded in operator.tags or "generator" in self.parameters
        # A card's kernel has the host wait for a size. That of `index` gets its masks through `nonzero`.
        self.synchronizes = bool(SYNCHRONIZING.intersection(operator.tags))

    def refuse(self, why: str) -> NoReturn:
        device.unsupported(self.kept_name, why.encode())
        raise NotImplementedError(f"warpcheck cannot run {self.name}: {why}")

    def require(self, result: int) -> None:
        if result:
            raise RuntimeError(f"CUDA error {result} in {self.name}")

    def devices(self, given: Arguments) -> list[torch.device]:
        """Those that a card wants to be one and the same. The first is that of the work."""
        found: dict[torch.device, None] = {}
        for name, value in given.items():
            for leaf in leaves(value):
                if isinstance(leaf, torch.device) and leaf.type == "cuda":
                    found[torch.device("cuda", torch.cuda.current_device()) if leaf.index is None else leaf] = None
                elif isinstance(leaf, torch.Tensor) and (
                    leaf.is_cuda or name in self.written or (leaf.dim() and name not in traits.FROM_HOST)
                ):
                    found[leaf.device] = None
        return sorted(found, key=lambda each: each.type != "cuda") or [
            torch.device("cuda", torch.cuda.current_device())
        ]

    def wrap_numbers(self, given: Arguments) -> None:
        """The dispatcher hands over as numbers the tensors that it had made of numbers."""
        for name in self.tensors:
            if isinstance(number := given.get(name), int | float | complex):
                other = next((value for value in given.values() if isinstance(value, torch.Tensor)), number)
                given[name] = torch.tensor(number, dtype=torch.result_type(other, number), device=CPU)

    def is_compound(self, tensor: torch.Tensor, is_later: bool) -> bool:
        if tensor.is_quantized and tensor.qscheme() != torch.per_tensor_affine:
            self.refuse("the virtual device does not have it for tensors that are quantized by channel")
        if is_later and is_compound(tensor):
            self.refuse("it cannot be captured with sparse, nested or quantized tensors")
        return is_compound(tensor)

    def describe(self, given: Arguments, is_later: bool) -> Arguments:
        """The arguments, with nothing of the device but views."""

        def described(value: Any) -> Any:
            if is_on_device(value):
                return compound_of(value, view_of) if self.is_compound(value, is_later) else view_of(value)
            return CPU if isinstance(value, torch.device) else None if isinstance(value, torch.Generator) else value

        return {name: mapped(described, value) for name, value in given.items()}

    def compute(self, views: Arguments, seed: int, aliases: Aliases, detached: bool = False) -> tuple[Arguments, Any]:
        """With `detached`, it writes to copies, which may grow."""

        def alias(value: Any) -> Any:
            if isinstance(value, Compound):  # a kernel may resize its parts
                return value.assemble(lambda part: aliases(part).clone())
            return aliases(value) if isinstance(value, View) else value

        arguments = {name: mapped(alias, value) for name, value in views.items()}
        for name in self.written if detached else ():
            arguments[name] = mapped(lambda value: value if value is None else value.clone(), arguments.get(name))
        with seeds.seeded(seed) if self.is_random else contextlib.nullcontext():
            return arguments, self.apply_form(arguments)

    def apply_form(self, arguments: Arguments) -> Any:
        if not self.widens:
            try:
                return self.form(**arguments)
            except RuntimeError as error:
                if not widening.can_help(self.short_name, error, arguments):
                    raise
                self.widens = self.described.widens = True
        return widening.apply(self.short_name, self.form, arguments, self.written)

    def try_for_shapes(self, views: Arguments) -> tuple[Arguments, Any]:
        """The tensors' values are yet to come, and those that they hold so far may be refused as indices or weights."""
        with contextlib.suppress(RuntimeError, IndexError):
            return self.compute(views, 0, Aliases(copies=True))
        return self.compute(views, 0, PlainAliases())

    def compute_or_refuse(self, views: Arguments, seed: int, is_later: bool) -> tuple[Arguments, Any]:
        try:
            return self.try_for_shapes(views) if is_later else self.compute(views, seed, Aliases())
        except OutsideMemoryError:
            raise
        except (RuntimeError, IndexError) as error:
            reason = str(error).partition("\n")[0]
            if "not resizable" in reason:
                return self.compute(views, seed, Aliases(is_later), detached=True)
            if reason.startswith("Could not run"):
                self.refuse("PyTorch has no form of this operator for the CPU")
            types = {view.dtype for view in views_in([*views.values()])}
            if widening.is_for_want_of_type(error) and types & widening.WIDER.keys():
                self.refuse(f"PyTorch's form of this operator for the CPU lacks a type: {reason}")
            if is_later:
                self.refuse(f"it cannot be captured, since its trial fails: {reason}")
            raise

    def words(self, views: Arguments, made: list[View], alter: Callable[[str, int], int] | None = None) -> "array[int]":
        words = array("Q")
        for name, value in (*views.items(), ("", made)):
            use = self.uses.get(name, device.WRITTEN)
            if name in self.statistics and views.get("training", True):
                use |= device.WRITTEN
            for view in views_in(value):
                words.extend(view.words(alter(name, use) if alter else use))
        return words

    def worst_given(self, views: Arguments, is_later: bool) -> int:
        """The worst of the inputs that the device cannot look at once the operator has run."""
        worst = max(map(finiteness, leaves([*views.values()])), default=device.FINITE)
        if is_later or not (self.written or self.statistics):
            return worst
        words = self.words(views, [])
        return max(worst, int(device.worst_updated(*words.buffer_info())))

    def accesses(self, views: Arguments, made: list[View], arguments: Arguments | None) -> device.AccessWords:
        """With the `arguments` that it has computed with, it can tell of single elements."""
        words, mover, traced = self.words(views, made), self.mover, None
        is_dense = not any(isinstance(leaf, Compound) for leaf in leaves([*views.values()]))
        if mover and arguments and is_dense and device.needs_moves(*words.buffer_info(), mover.picks):
            target = made[0] if made else views[self.written[0]]
            traced = moves.trace(self.short_name, self.form, views, arguments, target)
        if mover and traced:
            moved = {"", "out", "self"} if moves.accumulates(self.short_name, views) else {"", "out", *mover.data}
            words = self.words(
                views, made, lambda name, use: use if name not in moved else 0 if mover.picks else use | device.MOVED
            )
            told = device.AccessWords(
                *words.buffer_info(), *(each.data_ptr() for each in traced), len(traced[0]), mover.picks
            )
        else:
            told = device.AccessWords(*words.buffer_info())
        told.owners = words, traced
        return told

    def adopt(
        self, place: device.Place, tensor: torch.Tensor, computed: torch.Tensor, view: View, is_later: bool
    ) -> View:
        """Gives an argument the shape and values that the CPU's kernel left elsewhere."""
        is_reshaped = (computed.shape, computed.stride()) != (view.shape, view.strides)
        if is_reshaped:
            if computed.shape != view.shape:
                tensor.resize_(computed.shape)
                if torch.empty_like(computed, device="meta").stride() == computed.stride():
                    tensor.as_strided_(computed.shape, computed.stride())
                self.require(device.wait(place, ctypes.c_int()))  # for the copy in resize_
            view = view_of(tensor)
        if not is_later and (is_reshaped or computed.untyped_storage().resizable()):
            Aliases()(view).copy_(computed.clone())
        return view

    def put_off(self, views: Arguments, made: dict[int, View], seed: Callable[[], int], repeats: bool) -> int:
        def frozen(value: Any) -> Any:
            return value.clone() if isinstance(value, torch.Tensor) else value

        views = {name: mapped(frozen, value) for name, value in views.items()}

        def replay(refined: int) -> None:
            with torch._C.DisableTorchFunction(), torch._C._ExcludeDispatchKeyGuard(NO_AUTOCAST), torch.no_grad():
                aliases = Aliases()
                with torch._C._DisableTorchDispatch():
                    arguments, result = self.compute(views, seed(), aliases)
                    for position, view in made.items():
                        aliases(view).copy_(leaves(result)[position])
                    if self.mover:
                        device.refine(refined, self.accesses(views, [*made.values()], arguments))

        return graphs.keep(replay, repeats)

    def waits_for_device(self, given: Arguments) -> bool:
        if self.short_name in traits.INDEXING:
            return any(is_on_device(each) and each.dtype in (torch.bool, torch.uint8) for each in given["indices"])
        return self.synchronizes and given.get("output_size") is None

    def seed_source(self, given: Arguments, index: int, turn: int) -> Callable[[], int]:
        if not self.is_random:
            return int
        torch.cuda.init()
        generator = given.get("generator") or torch.cuda.default_generators[index]
        if generator.device.type != "cuda":
            raise RuntimeError(f"Expected a 'cuda' device type for generator but found '{generator.device.type}'")
        return graphs.seed_source(generator) if turn == device.CAPTURED else seeds.draw(generator).__int__

    def run(self, given: Arguments, index: int) -> Any:
        place, turn = device.Place(self.kept_name, index, torch._C._cuda_getCurrentRawStream(index)), ctypes.c_int()
        self.require(device.wait(place, turn))
        if turn.value == device.HELD_UP and self.waits_for_device(given):
            torch.cuda.current_stream(index).synchronize()
            turn.value = device.NOW
        is_later, seed = turn.value != device.NOW, self.seed_source(given, index, turn.value)

        views = self.describe(given, is_later)
        worst = self.worst_given(views, is_later)
        try:
            arguments, result = self.compute_or_refuse(views, 0 if is_later else seed(), is_later)
        except OutsideMemoryError:
            self.require(device.submit(place, self.accesses(views, [], None), None, 0))
            raise

        originals, sparse = {}, []
        for name in self.written:
            after = []
            for tensor, computed, view in zip(
                *(leaves(each.get(name)) for each in (given, arguments, views)), strict=True
            ):
                originals[id(computed)] = tensor
                if isinstance(view, Compound):
                    sparse.append((tensor, computed))
                after.append(self.adopt(place, tensor, computed, view, is_later) if isinstance(view, View) else view)
            if name in views:
                views[name] = after if type(views[name]) is list else after[0]

        made: dict[int, View] = {}  # by the position among the results
        positions = itertools.count()

        def strided_to_device(value: torch.Tensor) -> torch.Tensor:
            tensor = torch.empty_like(value, device=torch.device("cuda", index))
            made[position := next(positions)] = view_of(tensor)
            Aliases()(made[position]).copy_(value)
            return tensor

        def to_device(value: Any) -> Any:
            if id(value) in originals or not isinstance(value, torch.Tensor):
                next(positions)
                return originals.get(id(value), value)
            if self.is_compound(value, is_later):
                return compound_of(value, strided_to_device).assemble(lambda part: part)
            return strided_to_device(value)

        result = mapped(to_device, result)
        sparse = [(tensor, to_device(computed.clone())) for tensor, computed in sparse]
        accesses = self.accesses(views, [*made.values()], None if is_later else arguments)
        accesses.given = worst
        number = self.put_off(views, made, seed, turn.value == device.CAPTURED) if is_later else 0
        self.require(device.submit(place, accesses, graphs.call_back if is_later else None, number))
        for tensor, computed in sparse:
            (
                tensor if tensor.layout in (torch.sparse_coo, torch.strided) else tensor.resize_as_sparse_(computed)
            ).copy_(computed)
        if self.waits_for_device(given):
            torch.cuda.current_stream(index).synchronize()
        return result

    def __call__(self, positional: tuple[Any, ...], named: Arguments) -> Any:
        with torch._C.DisableTorchFunction(), torch._C._ExcludeDispatchKeyGuard(NO_AUTOCAST):
            given = dict(zip(self.parameters, positional, strict=False), **named)
            self.wrap_numbers(given)
            first, *others = self.devices(given)
            if others and self.name.startswith("aten::_foreach_"):  # the CPU's kernel takes the tensors one by one
                return self.form.redispatch(torch._C.DispatchKeySet(torch._C.DispatchKey.CPU), **given)
            if others:
                raise RuntimeError(
                    "Expected all tensors to be on the same device, "
                    f"but found at least two devices, {first} and {others[0]}!"
                )
            with torch.cuda._DeviceGuard(first.index):
                return self.run(given, first.index)
