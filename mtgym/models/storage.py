"""Nested data in one safetensors file, without pickle: tensors as such, the rest as JSON."""

import hashlib
import json
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.torch
import torch
from torch import Tensor

from mtgym.errors import MtgymError
from mtgym.files import check_format, write_atomically


def save_tree(path: Path, tree: Any, format_version: int) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, _serialize(tree, format_version))


def load_tree(path: Path, newest_format: int, only: Collection[str] | None = None) -> Any:
    """`only` names the keys of the outermost dict to load, where not all are needed."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {})["mtgym"])
            check_format(path, header["format"], newest_format)
            tree = header["tree"]
            if only is not None:
                tree = {"dict": [item for item in tree["dict"] if item[0] in only]}
            # Cloned, or the tensors would keep the file mapped while a run replaces it.
            return _rebuild(tree, lambda name: file.get_tensor(name).clone())
    except (safetensors.SafetensorError, OSError, KeyError, json.JSONDecodeError) as error:
        raise MtgymError(f"{path} is damaged or not an mtgym checkpoint ({error}).") from error


def digest(tree: Any) -> bytes:
    """The same for two trees if they would be saved alike."""
    return hashlib.blake2b(_serialize(tree, 0)).digest()


def copy_to_cpu(tree: Any) -> Any:
    """The tree as saving and loading would return it."""
    tensors: dict[str, Tensor] = {}
    return _rebuild(_flatten(tree, "", tensors), tensors.__getitem__)


def _serialize(tree: Any, format_version: int) -> bytes:
    tensors: dict[str, Tensor] = {}
    header = {"format": format_version, "tree": _flatten(tree, "", tensors)}
    return safetensors.torch.save(tensors, {"mtgym": json.dumps(header)})


def _flatten(value: Any, name: str, tensors: dict[str, Tensor]) -> Any:
    """JSON scalars and lists stand for themselves; the rest become `{type: content}`."""
    if isinstance(value, np.float32):  # as a Python float it would round differently from then on
        return {"float32": value.item()}
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list | tuple):
        items = [_flatten(item, f"{name}/{i}", tensors) for i, item in enumerate(value)]
        return items if isinstance(value, list) else {"tuple": items}
    if isinstance(value, dict):
        return {
            "dict": [
                [_flatten(key, name, tensors), _flatten(item, f"{name}/{key}", tensors)]
                for key, item in value.items()
            ]
        }
    while name in tensors:  # the keys 1 and "1" spell the same name
        name += "'"
    if isinstance(value, Tensor):
        tensors[name] = value.detach().to("cpu", copy=True).contiguous()
        return {"tensor": name}
    if isinstance(value, bytes):
        tensors[name] = torch.from_numpy(np.frombuffer(value, np.uint8).copy())
        return {"bytes": name}
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        tensors[name] = torch.from_numpy(value.copy())
        return {"array": name}
    raise MtgymError(
        f"Cannot save {name}, a {type(value).__name__}. Checkpoints hold numbers, text, arrays, "
        "tensors, and lists, tuples and dicts of these."
    )


def _rebuild(node: Any, tensor: Callable[[str], Tensor]) -> Any:
    match node:
        case list():
            return [_rebuild(item, tensor) for item in node]
        case {"tuple": items}:
            return tuple(_rebuild(items, tensor))
        case {"dict": pairs}:
            return dict(_rebuild(pairs, tensor))
        case {"float32": number}:
            return np.float32(number)
        case {"tensor": name}:
            return tensor(name)
        case {"array": name}:
            return tensor(name).numpy()
        case {"bytes": name}:
            return tensor(name).numpy().tobytes()
    return node
