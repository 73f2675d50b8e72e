"""Makes a program's tensors fake, and sees each operator that it runs on them.

Whole numbers in small tensors stay real, and so do single values: PyTorch keeps meshes, sizes,
pickles and an optimizer's step in them.
"""

from __future__ import annotations

import contextlib
from typing import Any, Callable, Iterator

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.distributed._functional_collectives import AsyncCollectiveTensor
from torch.utils._python_dispatch import TorchDispatchMode

from weft.torch.fake import operators
from weft.torch.fake.operators import tensors_in

REAL_ELEMENTS_MAX = 1 << 20
# Real tensors of up to this many elements are taken to be the host's own bookkeeping.
HOST_ELEMENTS_MAX = 1024

Args = tuple[Any, ...]


def may_be_real(tensor: Tensor) -> bool:
    is_whole = not tensor.is_floating_point() and not tensor.is_complex()
    return bool(tensor.numel() <= (REAL_ELEMENTS_MAX if is_whole else 1))


def _is_on_device(tensor: Tensor) -> bool:
    return isinstance(tensor, FakeTensor) or bool(tensor.numel() > HOST_ELEMENTS_MAX)


def _makes_tensor(operator: Any) -> bool:
    return operator is not torch.ops.aten._to_copy.default and any(
        each.name == "device" for each in operator._schema.arguments)


def _plain(result: Any) -> Any:
    """PyTorch 2.6's pipelines pickle meta tensors to pass on shapes, which fake ones refuse."""
    if not isinstance(result, FakeTensor) or not result.is_meta:
        return result
    return torch.empty_strided(result.shape, result.stride(), dtype=result.dtype, device="meta")


class Mode(TorchDispatchMode):
    def __init__(self, run: Callable[[str], None], communicate: Callable[[str, Args, Any], None],
                 first_use: Callable[[Tensor], None]) -> None:
        super().__init__()
        self.has_read_values = False
        self.is_off = False
        self._run = run
        self._communicate = communicate
        self._first_use = first_use
        self._fake_mode = FakeTensorMode(allow_non_fake_inputs=True)

    @contextlib.contextmanager
    def off(self) -> Iterator[None]:
        was_off, self.is_off = self.is_off, True
        try:
            yield
        finally:
            self.is_off = was_off

    def __torch_dispatch__(self, operator: Any, types: Args, args: Args = (),
                           kwargs: dict[str, Any] | None = None) -> Any:
        kwargs = kwargs or {}
        if self.is_off or operator.namespace in ("prim", "profiler"):
            return operator(*args, **kwargs)
        # A DTensor's operator comes back here on its local shards.
        if any(each is not FakeTensor and each.__torch_dispatch__ is not Tensor.__torch_dispatch__
               for each in types):
            return NotImplemented
        inputs = list(tensors_in((args, tuple(kwargs.values()))))
        if operator is torch.ops.aten._local_scalar_dense.default and self._is_unknown(args[0]):
            self.has_read_values = True
            dtype = args[0].dtype
            return 0.0 if dtype.is_floating_point else False if dtype == torch.bool else 0
        if operator.namespace == "_c10d_functional":
            return self._collective(operator, args, kwargs, inputs)
        result = self._execute(operator, args, kwargs, inputs)
        touched = [*inputs, *tensors_in(result)]
        if any(map(_is_on_device, touched)) and not any(each.is_meta for each in touched):
            for each in operators.describe(operator, args, kwargs, result):
                self._run(each)
        return result

    @staticmethod
    def _is_unknown(tensor: Tensor) -> bool:
        return isinstance(tensor, FakeTensor) and tensor.constant is None

    def _execute(self, operator: Any, args: Args, kwargs: dict[str, Any],
                 inputs: list[Tensor]) -> Any:
        programs_mode = torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FAKE)
        fakes = [each for each in inputs if isinstance(each, FakeTensor)]
        for each in fakes:
            each.fake_mode = programs_mode or self._fake_mode
        device = kwargs.get("device") or (inputs[0].device if inputs else None)
        if programs_mode or not (fakes or _makes_tensor(operator)):
            return operator(*args, **kwargs)
        if str(device) == "meta":
            return _plain(operator(*args, **kwargs))
        with self._fake_mode:
            result = operator(*args, **kwargs)
        if not fakes and all(map(may_be_real, tensors_in(result))):
            return operator(*args, **kwargs)
        return result

    def _collective(self, operator: Any, args: Args, kwargs: dict[str, Any],
                    inputs: list[Tensor]) -> Any:
        """A functional collective on fake tensors never reaches its process group."""
        if not any(isinstance(each, FakeTensor) for each in inputs) and not (
                torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FAKE)):
            return operator(*args, **kwargs)
        name = operator._schema.name.partition("::")[2]
        # The wrapper waits at the result's first use. This operator's fake form leaves it out.
        if name == "_wrap_tensor_autograd":
            return AsyncCollectiveTensor(args[0])
        if name == "wait_tensor":
            self._first_use(args[0])
            return args[0]
        result = self._execute(operator, args, kwargs, inputs)
        self._communicate(name, args, result)
        return result
