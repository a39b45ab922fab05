"""Finding the class of a saved decoder. A checkpoint names its kind, and never holds code."""

import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from mtgym.errors import MtgymError, require
from mtgym.models.decoder import Decoder
from mtgym.models.huggingface.causal import CausalDecoder
from mtgym.models.huggingface.seq2seq import Seq2SeqDecoder
from mtgym.models.left_to_right import LeftToRight
from mtgym.models.observation_policy import ObservationPolicy
from mtgym.models.table import TableDecoder
from mtgym.models.transformer import Transformer
from mtgym.models.window import WindowDecoder
from mtgym.plugins import installed, is_file_reference, load_installed, load_object

_GROUP = "mtgym.decoders"
_BUILT_IN: list[type[Decoder]] = [
    Transformer,
    LeftToRight,
    TableDecoder,
    WindowDecoder,
    ObservationPolicy,
    CausalDecoder,
    Seq2SeqDecoder,
]


def load_decoder_class(name: str) -> type[Decoder]:
    """The class that a user names: `FILE.py:CLASS`, or a kind that is installed or imported."""
    found = load_object(name) if is_file_reference(name) else _class_of(name)
    require(
        isinstance(found, type) and issubclass(found, Decoder),
        f"{name} must be a subclass of mtgym.models.Decoder: FILE.py:CLASS, or a name in the "
        f"entry-point group {_GROUP}.",
    )
    return found  # type: ignore[return-value]


def identify(decoder: Decoder) -> dict[str, str]:
    """Its kind and, for a user's class, where the code was."""
    own = type(decoder)
    if own.__module__.startswith("mtgym."):
        return {"kind": own.kind}
    module, file = own.__module__, getattr(sys.modules.get(own.__module__), "__file__", None)
    is_loose = module == "__main__" or module.startswith("mtgym_user_")
    place = Path(file or "FILE.py").name if is_loose else f"{module.replace('.', '/')}.py"
    return {"kind": _kind_of(own), "code": f"{place}:{own.__name__}"}


def saved_class(packed: Mapping[str, str], given: type[Decoder] | None) -> type[Decoder]:
    """The class for what `identify` returned."""
    kind = packed["kind"]
    if given is not None:
        require(
            _kind_of(given) == kind,
            f"The checkpoint's decoder is of the kind {kind!r}, not {_kind_of(given)!r}. "
            "To train another kind from random weights, add --init none.",
        )
    if found := given or _class_of(kind):
        return found
    if "code" not in packed:
        raise KeyError(kind)
    raise MtgymError(
        f"The checkpoint's decoder, of the kind {kind!r}, needs code that is absent: "
        f"{packed['code']}. A checkpoint holds none. Name the file with --decoder-class "
        f"{packed['code']}, or install a package that has {kind} in the entry-point group {_GROUP}."
    )


def _class_of(kind: str) -> type[Decoder] | None:
    """Ours, else an installed one, else the latest of those that the user's code has defined."""
    if ours := [each for each in _BUILT_IN if each.kind == kind]:
        return ours[0]
    if kind in installed(_GROUP):
        return load_installed(_GROUP, kind)
    defined = [each for each in _subclasses(Decoder) if _kind_of(each) == kind]
    return defined[-1] if defined else None


def _kind_of(kind: type[Decoder]) -> str:
    """A subclass does not inherit its kind, or it would be opened as its parent."""
    return vars(kind).get("kind") or kind.__name__


def _subclasses(parent: type) -> Iterator[type[Decoder]]:
    children: list[Any] = parent.__subclasses__()
    for child in children:
        yield child
        yield from _subclasses(child)
