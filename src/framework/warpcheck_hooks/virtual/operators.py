"""One call of an operator: the CPU's kernel computes on the device's bytes, and the device is told which they were."""

import ctypes
import itertools
from array import array
from typing import Any, NoReturn

import torch

from . import device, forms, graphs, seeds, traits
from .views import CPU, Aliases, OutsideMemoryError, SparseView, View, leaves, mapped, sparse_view_of, view_of, views_in

Arguments = dict[str, Any]
NO_AUTOCAST = torch._C.DispatchKeySet(torch._C.DispatchKey.AutocastCPU)
NARROW = {torch.float16, torch.bfloat16, torch.complex32}
SYNCHRONIZING = {torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output}


def is_on_device(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.is_cuda


class Operator:
    def __init__(self, full_name: str) -> None:
        name, _, overload = full_name.removeprefix("aten::").partition(".")
        operator = getattr(getattr(torch.ops.aten, name), overload or "default")
        parameters = operator._schema.arguments
        self.name = f"aten::{name}"
        self.kept_name = device.keep_name(self.name.encode())
        self.form: Any = forms.CPU_FORMS.get(full_name, operator)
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

    def is_sparse(self, tensor: torch.Tensor, is_capturing: bool) -> bool:
        if tensor.is_nested or tensor.is_quantized:
            self.refuse("the virtual device does not have it for nested or quantized tensors")
        if is_capturing and tensor.layout != torch.strided:
            self.refuse("it cannot be captured with sparse tensors")
        return bool(tensor.layout != torch.strided)

    def describe(self, given: Arguments, is_capturing: bool) -> Arguments:
        """The arguments, with nothing of the device but views."""

        def described(value: Any) -> Any:
            if is_on_device(value):
                return sparse_view_of(value, view_of) if self.is_sparse(value, is_capturing) else view_of(value)
            return CPU if isinstance(value, torch.device) else value

        return {name: mapped(described, value) for name, value in given.items()}

    def compute(self, views: Arguments, seed: int, aliases: Aliases, detached: bool = False) -> tuple[Arguments, Any]:
        """With `detached`, it writes to copies, which may grow."""

        def alias(value: Any) -> Any:
            if isinstance(value, SparseView):  # a kernel may resize its parts
                return value.assemble(lambda part: aliases(part).clone())
            return aliases(value) if isinstance(value, View) else value

        arguments = {name: mapped(alias, value) for name, value in views.items()}
        for name in self.written if detached else ():
            arguments[name] = mapped(lambda value: value if value is None else value.clone(), arguments.get(name))
        if not self.is_random:
            return arguments, self.form(**arguments)
        with seeds.seeded(seed, arguments, "generator" in self.parameters):
            return arguments, self.form(**arguments)

    def compute_or_refuse(self, views: Arguments, seed: int, is_capturing: bool) -> tuple[Arguments, Any]:
        try:
            return self.compute(views, seed, Aliases(is_capturing))
        except OutsideMemoryError:
            raise
        except (RuntimeError, IndexError) as error:
            reason = str(error).partition("\n")[0]
            if "not resizable" in reason:
                return self.compute(views, seed, Aliases(is_capturing), detached=True)
            if reason.startswith("Could not run"):
                self.refuse("PyTorch has no form of this operator for the CPU")
            types = {view.dtype for view in views_in([*views.values()])}
            if "not implemented for" in reason and types & NARROW:
                self.refuse(f"PyTorch's form of this operator for the CPU lacks a type: {reason}")
            if is_capturing:
                self.refuse(f"it cannot be captured, since it fails on what its tensors hold so far: {reason}")
            raise

    def submit(self, stream: int, views: Arguments, made: list[View], number: int | None = None) -> None:
        words = array("Q")
        for name, value in views.items():
            for view in views_in(value):
                words.extend(view.words(self.uses[name] | (device.READ if views.get("accumulate") else 0)))
        for view in made:
            words.extend(view.words(device.WRITTEN))
        replay = None if number is None else graphs.call_back
        self.require(device.submit(self.kept_name, stream, *words.buffer_info(), replay, number or 0))

    def adopt(self, stream: int, tensor: torch.Tensor, computed: torch.Tensor, view: View, is_capturing: bool) -> View:
        """Gives an argument the shape and values that the CPU's kernel left elsewhere."""
        is_reshaped = (computed.shape, computed.stride()) != (view.shape, view.strides)
        if is_reshaped:
            if computed.shape != view.shape:
                tensor.resize_(computed.shape)
                if torch.empty_like(computed, device="meta").stride() == computed.stride():
                    tensor.as_strided_(computed.shape, computed.stride())
                self.require(device.wait(self.kept_name, stream, ctypes.c_bool()))  # for the copy in resize_
            view = view_of(tensor)
        if not is_capturing and (is_reshaped or computed.untyped_storage().resizable()):
            Aliases()(view).copy_(computed.clone())
        return view

    def capture(self, views: Arguments, made: dict[int, View], index: int) -> int:
        def frozen(value: Any) -> Any:
            return value.clone() if isinstance(value, torch.Tensor) else value

        views = {name: mapped(frozen, value) for name, value in views.items()}

        def replay() -> None:
            with torch._C.DisableTorchFunction(), torch._C._ExcludeDispatchKeyGuard(NO_AUTOCAST), torch.no_grad():
                aliases = Aliases()
                with torch._C._DisableTorchDispatch():
                    results = leaves(self.compute(views, graphs.draw(index) if self.is_random else 0, aliases)[1])
                    for position, view in made.items():
                        aliases(view).copy_(results[position])

        return graphs.keep(replay)

    def waits_for_device(self, given: Arguments) -> bool:
        if self.name in ("aten::index", "aten::_index_put_impl_"):
            return any(is_on_device(each) and each.dtype in (torch.bool, torch.uint8) for each in given["indices"])
        return self.synchronizes and given.get("output_size") is None

    def run(self, given: Arguments, index: int) -> Any:
        stream, flag = torch._C._cuda_getCurrentRawStream(index), ctypes.c_bool()
        self.require(device.wait(self.kept_name, stream, flag))
        is_capturing, seed, generator = flag.value, 0, given.get("generator")
        if generator is not None and generator.device.type != "cuda":
            raise RuntimeError(f"Expected a 'cuda' device type for generator but found '{generator.device.type}'")
        if is_capturing and generator is not None:
            self.refuse("it cannot be captured with a generator of its own")
        if self.is_random and not is_capturing:
            torch.cuda.init()
            seed = seeds.draw(generator or torch.cuda.default_generators[index])

        views = self.describe(given, is_capturing)
        try:
            arguments, result = self.compute_or_refuse(views, seed, is_capturing)
        except OutsideMemoryError:
            self.submit(stream, views, [])
            raise

        originals, sparse = {}, []
        for name in self.written:
            after = []
            for tensor, computed, view in zip(
                *(leaves(each.get(name)) for each in (given, arguments, views)), strict=True
            ):
                originals[id(computed)] = tensor
                if isinstance(view, SparseView):
                    sparse.append((tensor, computed))
                after.append(
                    self.adopt(stream, tensor, computed, view, is_capturing) if isinstance(view, View) else view
                )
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
            if self.is_sparse(value, is_capturing):
                return sparse_view_of(value, strided_to_device).assemble(lambda part: part)
            return strided_to_device(value)

        result = mapped(to_device, result)
        sparse = [(tensor, to_device(computed.clone())) for tensor, computed in sparse]
        self.submit(stream, views, [*made.values()], self.capture(views, made, index) if is_capturing else None)
        for tensor, computed in sparse:
            (tensor if tensor.is_sparse else tensor.resize_as_sparse_(computed)).copy_(computed)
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
