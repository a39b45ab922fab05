"""A device that is not the CPU, for machines without a GPU. It computes on the CPU.

Like a GPU it refuses an operation that mixes its tensors with the host's. It counts the times that
a GPU would make the host wait. Importing this changes torch for good, so use a new process.
"""

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

_setup_privateuseone_for_python_backend("pretend")
DEVICE, CPU, aten = torch.device("pretend", 0), torch.device("cpu"), torch.ops.aten

_COPIES = (aten._to_copy, aten.copy_)
_INDEXING = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)
_DEPENDS_ON_DATA = {torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output}


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, held):
        layout = held.shape, held.stride(), held.storage_offset()
        wrapper = cls._make_wrapper_subclass(cls, *layout, dtype=held.dtype, device=DEVICE)
        wrapper.held = held
        return wrapper

    @classmethod
    def __torch_dispatch__(cls, function, types, arguments=(), named=None):
        raise RuntimeError("A tensor of the pretend device was used outside `Pretending`.")

    def tolist(self):
        return self.cpu().tolist()

    def __deepcopy__(self, memo):
        copied = OnDevice(self.held.clone()).requires_grad_(self.requires_grad)
        copied._is_param = getattr(self, "_is_param", False)
        return copied

    def __repr__(self):
        return f"OnDevice({self.held})"


def _is_pretend(device):
    return isinstance(device, str | torch.device) and torch.device(device).type == DEVICE.type


class _Constructors(TorchFunctionMode):
    """What torch builds from Python data goes past the dispatcher, so it is built on the host."""

    def __torch_function__(self, function, types, arguments=(), named=None):
        named = named or {}
        if function is torch.Tensor.new_tensor and isinstance(arguments[0], OnDevice):
            named = {"dtype": arguments[0].dtype, "device": DEVICE} | named
            function, arguments = torch.tensor, arguments[1:]
        if function in (torch.tensor, torch.as_tensor) and _is_pretend(named.get("device")):
            if isinstance(arguments[0], torch.Tensor):
                return arguments[0].to(DEVICE, named.get("dtype"))
            return function(*arguments, **named | {"device": CPU}).to(DEVICE)
        indexing = function in (torch.Tensor.__getitem__, torch.Tensor.__setitem__)
        if indexing and isinstance(arguments[0], OnDevice):
            tensor, index, *value = arguments
            parts = index if isinstance(index, tuple) else (index,)
            listed = list | range | np.ndarray
            index = tuple(torch.tensor(x) if isinstance(x, listed) else x for x in parts)
            if value and not isinstance(value[0], torch.Tensor):
                value = [tensor.new_full((), value[0])]
            arguments = tensor, index, *value
        return function(*arguments, **named)


class Pretending(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.waits, self.largest, self._constructors = [], 0, _Constructors()

    def __enter__(self):
        self._constructors.__enter__()
        return super().__enter__()

    def __exit__(self, *details):
        super().__exit__(*details)
        self._constructors.__exit__(*details)

    def __torch_dispatch__(self, function, types, arguments=(), named=None):
        named = named or {}
        tensors = [x for x in tree_leaves((arguments, named)) if isinstance(x, torch.Tensor)]
        reads = any(isinstance(each, OnDevice) for each in tensors)
        if not reads and not _is_pretend(named.get("device")):
            return function(*arguments, **named)
        stays = _is_pretend(named.get("device") or DEVICE)
        from_host = any(not isinstance(x, OnDevice) and x.dim() and x.numel() for x in tensors)
        kind = function.overloadpacket
        if kind is aten.copy_:
            stays = isinstance(arguments[0], OnDevice)
        if kind in _COPIES:
            waits = not stays or (from_host and not named.get("non_blocking"))
        elif kind in _INDEXING and isinstance(arguments[0], OnDevice):
            waits = from_host or any(x is not None and x.dtype == torch.bool for x in arguments[1])
        elif from_host and reads:
            raise RuntimeError(f"{function} mixes tensors of the device and of the host.")
        else:
            waits = bool(_DEPENDS_ON_DATA & {*function.tags}) and "output_size" not in named
        if waits:
            self.waits.append(str(function))

        def on_host(value):
            if isinstance(value, OnDevice):
                return value.held
            return CPU if isinstance(value, torch.device) else value

        result = function(*tree_map(on_host, arguments), **tree_map(on_host, named))
        if not stays:
            return result
        for each in tree_leaves(result):
            if isinstance(each, torch.Tensor):
                self.largest = max(self.largest, each.untyped_storage().nbytes())
        if function._schema.is_mutable and result is None:
            return None
        result = tree_map_only(torch.Tensor, OnDevice, result)
        return return_and_correct_aliasing(function, arguments, named, result) if reads else result
