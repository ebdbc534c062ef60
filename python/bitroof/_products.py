"""Finds what a running PyTorch model multiplies by its parameters.

It watches PyTorch's dispatcher, where nn.Linear, F.linear, matmul, einsum and the rest have all
become a few operations, and follows each parameter through its views and casts.
"""

from __future__ import annotations

import collections
import math
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.weak import WeakIdKeyDictionary

# Where the left factor is among each operation's arguments. The right one follows it.
_LEFT_FACTOR = {
    **dict.fromkeys(("mm", "bmm", "mv", "dot", "_int_mm", "_scaled_mm"), 0),
    **dict.fromkeys(("addmm", "baddbmm", "addbmm", "addmv", "_addmm_activation"), 1),
}
_GROUPED = ("_grouped_mm", "grouped_mm_fallback")  # the second is Transformers' own
_CONVOLUTIONS = ("convolution", "_convolution")
_OTHER_PRODUCTS = re.compile(r"(?<!ga)mm|linear(?!\dd)|conv|rnn|lstm|gru|dist|multi_head|encoder")
_SELECTIONS = ("index", "index_select")


class Product(NamedTuple):
    """Some matrices of K x N, each times M rows, in a kernel that runs `group` of them."""

    M: int
    K: int
    N: int
    matrices: int = 1
    group: int = 1


class Weight(NamedTuple):
    """What a tensor that does not depend on the model's input was made from."""

    names: tuple[str, ...]  # several where it is tied, and none for a mere constant
    size: int = 0


def is_matrix(tensor: torch.Tensor) -> bool:
    return len([extent for extent in tensor.shape if extent > 1]) > 1


def _tensors(values: Any) -> list[torch.Tensor]:
    return [value for value in tree_leaves(values) if isinstance(value, torch.Tensor)]


def _plain(x: torch.Tensor, w: torch.Tensor) -> Iterator[Product]:
    """x @ w, for vectors, matrices or batches of them."""
    k, n = w.shape[-2:] if w.dim() > 1 else (len(w), 1)
    stacked = len(w) if w.dim() == 3 and w.stride(0) else 1  # a stride of 0 repeats one matrix
    if x.numel():
        yield Product(x.numel() // k // stacked, k, n, stacked, stacked)


def _grouped(x: torch.Tensor, w: torch.Tensor, ends: torch.Tensor) -> Iterator[Product]:
    """The meta device holds no routing, so there the rows spread evenly."""
    experts, k, n = w.shape
    if ends.is_meta:
        shares = [(len(x) + expert) // experts for expert in range(experts)]
    else:
        shares = ends.diff(prepend=ends.new_zeros(1)).tolist()
    used = collections.Counter(filter(None, shares))
    for rows, count in sorted(used.items(), reverse=True):
        yield Product(rows, k, n, count, sum(used.values()))


def _convolution(args: Any, result: torch.Tensor) -> Iterator[Product]:
    """Its implicit GEMM, for each group of channels."""
    x, w, transposed, groups = args[0], args[1], args[6], args[8]
    sides = (math.prod(w.shape[1:]), len(w) // groups)
    k, n = reversed(sides) if transposed else sides
    yield Product((x if transposed else result).numel() // len(w), k, n, groups, groups)


class Products(TorchDispatchMode):  # type: ignore[misc, unused-ignore]
    """Calls `note` with the weight's names, the other factor and each product. Calls `refuse`
    where a weight goes into an operation that may be a product, and is not known here."""

    def __init__(
        self,
        model: torch.nn.Module,
        note: Callable[[tuple[str, ...], torch.Tensor | None, Product], None],
        refuse: Callable[[tuple[str, ...], str], None],
    ) -> None:
        super().__init__()  # type: ignore[no-untyped-call, unused-ignore]
        self._note, self._refuse = note, refuse
        self._weights = WeakIdKeyDictionary()  # any other tensor is an activation
        self.seen: set[str] = set()  # the weights whose values any operation read
        self.enter_function("", ())
        for path, module in model.named_modules():
            for name, tensor in {**vars(module), **module._buffers, **module._parameters}.items():
                if isinstance(tensor, torch.Tensor):
                    named = isinstance(tensor, torch.nn.Parameter) or is_matrix(tensor)
                    names = self._names(tensor) + (f"{path}.{name}".lstrip("."),) * named
                    self._weights[tensor] = Weight(names, tensor.numel() * named)

    def enter_function(self, name: str, arguments: Any) -> None:
        """A function of PyTorch's API reshapes its arguments before it multiplies them."""
        self._in_linear = name in ("linear", "multi_head_attention_forward")
        given = _tensors(arguments)
        self._argument = WeakIdKeyDictionary(zip(given, given))
        self._input = given[:1] if name == "linear" else []  # which a quantized weight may cast

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        given = _tensors((args, kwargs))
        if torch.is_inference_mode_enabled() or any(map(torch.is_inference, given)):
            with self:  # autograd, which is passed over, would have broken it down
                result = func.decompose(*args, **kwargs)
            if result is not NotImplemented:
                return result
        result = func(*args, **kwargs)
        name = func.overloadpacket.__name__.rstrip("_")
        if not func.is_view:
            self.seen.update(*map(self._names, given))
        counted = self._count(name, args, kwargs, result)
        if not counted and (func.namespace not in ("aten", "prim") or _OTHER_PRODUCTS.search(name)):
            packed = [()] * any(isinstance(argument, torch.ScriptObject) for argument in args)
            for weight_names in [
                *packed,
                *filter(None, map(self._names, filter(is_matrix, given))),
            ]:
                self._refuse(weight_names, f"it goes into {func.name()}, which is unknown")
        weight = None if counted and self._in_linear else self._made_from(name, given)
        for tensor in _tensors(result):
            self._mark(tensor, weight)
            if func._schema.is_mutable and tensor._base is not None and weight is None:
                self._mark(tensor._base, None)
            if (func.is_view or name in ("clone", "_unsafe_view", "_to_copy")) and given:
                self._argument[tensor] = self._argument.get(given[0])
        return result

    def _names(self, tensor: torch.Tensor) -> tuple[str, ...]:
        names: tuple[str, ...] = self._weights.get(tensor, Weight(())).names
        return names

    def _mark(self, tensor: torch.Tensor, weight: Weight | None) -> None:
        if weight is None:
            self._weights.pop(tensor, None)
        elif not isinstance(tensor, torch.nn.Parameter):
            self._weights[tensor] = weight

    def _made_from(self, operation: str, given: list[torch.Tensor]) -> Weight | None:
        """A weight stays one when a number scales it, or the input picks it from a stack."""
        if operation in _SELECTIONS and given[0].dim() > 2:
            given = given[:1]
        weights = [
            self._weights.get(tensor, None if tensor.dim() else Weight(())) for tensor in given
        ]
        if None in weights:
            return None
        return max(weights, key=lambda weight: weight.size, default=Weight(()))

    def _count(self, operation: str, args: Any, kwargs: Any, result: Any) -> bool:
        if operation in _LEFT_FACTOR:
            x, w = args[_LEFT_FACTOR[operation] :][:2]
            if self._names(x) and not self._names(w) and not self._in_linear:
                x, w = w, x
                products = _plain(x, w.mT if w.dim() > 1 else w)
            else:
                products = _plain(x, w)
            # Attention multiplies two activations, and is no layer.
            if not self._names(w) and not (self._in_linear and w.dim() == 2):
                return False
        elif operation in _GROUPED and args[1].dim() == 3:
            x, w, ends = (*args, kwargs.get("offs"))[:3]
            products = _plain(x, w) if ends is None else _grouped(x, w, ends)
        elif operation in _CONVOLUTIONS:
            x, w = args[:2]
            products = _convolution(args, result)
        else:
            return False
        source = self._input[0] if self._input else self._argument.get(x)
        for product in products:
            self._note(self._names(w), source, product)
        return True
