"""Decodings: the ways from a model and sources to one translation each."""

import reprlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import torch

from mtgym.errors import blaming, require, require_within
from mtgym.expressions import spell
from mtgym.search.beam import MAX_BEAM, beam_search
from mtgym.search.stepwise import greedy


class Decoding(ABC):
    """The base class of decoding strategies, which choose one translation for each source.

    A subclass defines `__call__`. For a built-in decoding, `str()` gives the canonical text that
    `make_decoding` reads.
    """

    trained_on: tuple[Any, ...] = ()
    """What a model of its own was trained on, as in `Checkpoint.history`."""

    @abstractmethod
    def __call__(self, translator: Any, sources: list[str]) -> list[str]:
        """Return a translation for each source, using a `Translator`. No source is blank."""

    def __str__(self) -> str:
        return type(self).__name__

    def __repr__(self) -> str:
        return f"<Decoding {self}>"


class BeamDecoding(Decoding):
    """The entry of the final beam with the highest score / length ** `length_penalty`.

    The length counts the end token. A width of 1 is greedy decoding.
    """

    def __init__(self, width: int, /, *, length_penalty: float = 0.0) -> None:
        require_within("The beam", width, 1, MAX_BEAM)
        require_within("length_penalty", length_penalty, -10, 10)
        self.width, self.length_penalty = width, length_penalty

    def __call__(self, translator: Any, sources: list[str]) -> list[str]:
        return ranked_by_each(translator, sources, self.width, [self.length_penalty])[0]

    def __str__(self) -> str:
        if self.width == 1:
            return "greedy"
        return spell("beam", str(self.width), length_penalty=self.length_penalty or None)


def ranked_by_each(
    translator: Any, sources: list[str], width: int, penalties: Sequence[float]
) -> list[list[str]]:
    """For each length penalty, the translations that it picks from the final beams."""
    translations = [[""] * len(sources) for _ in penalties]
    for positions, batch, caps in translator.batches(sources, width):
        if width == 1:
            picks = [greedy(translator.scorer, batch, caps)] * len(penalties)
        else:
            found = beam_search(translator.scorer, batch, caps, width, best_only=not any(penalties))
            picks = [found.best(each) for each in penalties]
        for written, picked in zip(translations, picks, strict=True):
            for position, ids in zip(positions, picked.tolist(), strict=True):
                written[position] = translator.text_of(ids)
    return translations


class FunctionDecoding(Decoding):
    """A user's `(translator, sources) -> translations`. It draws from a fixed torch seed."""

    def __init__(self, function: Callable[..., Any], file: str = "") -> None:
        require(callable(function), f"A decoding is text, a function or a Decoding: {function!r}.")
        self._function = function
        self._name = file or getattr(function, "__name__", type(function).__name__)

    def __call__(self, translator: Any, sources: list[str]) -> list[str]:
        device = translator.checkpoint.decoder.device
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            torch.default_generator.manual_seed(0)
            if device.type == "cuda":
                torch.cuda.default_generators[device.index].manual_seed(0)
            with blaming(f"The decoding {self}, called with (translator, sources), failed"):
                found = self._function(translator, list(sources))
        is_list = isinstance(found, list | tuple) and len(found) == len(sources)
        require(
            is_list and all(isinstance(each, str) for each in found),
            f"The decoding {self} must return a list of {len(sources):,} strings, one for "
            f"each source, but returned {reprlib.repr(found)}.",
        )
        return list(found)

    def __str__(self) -> str:
        return self._name
