"""Features that are plain functions of the source and the prefix: ours and the user's own."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from mtgym.data import Tokenizer
from mtgym.errors import blaming, require
from mtgym.models import Sequences
from mtgym.models.sequences import to_device
from mtgym.plugins import load_object

FeatureFunction = Callable[[Tokenizer, Sequences, Tensor], Tensor]
"""From the tokenizer, B sources and their (B, t) prefixes to what each next token adds: (B, V),
or anything that broadcasts to it."""


def length(tokenizer: Tokenizer, sources: Sequences, prefixes: Tensor) -> Tensor:
    """1 for each token but an end token."""
    return to_device(~tokenizer.end_mask, prefixes.device).float()


def repetition(tokenizer: Tokenizer, sources: Sequences, prefixes: Tensor) -> Tensor:
    """1 for each token that was written before."""
    values = torch.zeros(len(prefixes), tokenizer.vocab_size, device=prefixes.device)
    return values.scatter_(1, prefixes, 1.0)


class FunctionFeature:
    """Keeps the source and the prefix of each row, for a feature function to read."""

    def __init__(self, function: FeatureFunction, tokenizer: Tokenizer) -> None:
        self._function, self.tokenizer = function, tokenizer

    def encode(self, sources: Sequences) -> tuple[Sequences, Tensor]:
        return sources, sources.tokens[:, :0]

    def step(
        self, state: tuple[Sequences, Tensor], tokens: Tensor | None
    ) -> tuple[Tensor, tuple[Sequences, Tensor]]:
        sources, prefixes = state
        if tokens is not None:
            prefixes = torch.cat([prefixes, tokens[:, None]], dim=1)
        values = self._function(self.tokenizer, sources, prefixes)
        return values.expand(len(prefixes), self.tokenizer.vocab_size), (sources, prefixes)

    def select(self, state: tuple[Sequences, Tensor], rows: Tensor) -> tuple[Sequences, Tensor]:
        sources, prefixes = state
        return sources.select(rows), prefixes[rows]


def load_features(references: Sequence[str]) -> dict[str, FeatureFunction]:
    """Load feature functions for `LogLinear`, and return them by their function names.

    A feature function takes `(tokenizer, sources, prefixes)`, with B sources and their (B, t)
    prefixes. It returns what each next token adds to the feature: (B, V) finite numbers, or
    anything that broadcasts to that shape.

    Args:
        references: `FILE.py:FUNCTION` for each feature. The files are executed.
    """
    require(not isinstance(references, str), "Give features as a list of FILE.py:FUNCTION.")
    features: dict[str, FeatureFunction] = {}
    for reference in references:
        function, name = load_object(reference), reference.rpartition(":")[2]
        require(callable(function), f"The feature {reference} must be a function.")
        require(name not in features, f"Two features are named {name}. Rename one.")
        features[name] = _checked(name, function)
    return features


def _checked(name: str, function: FeatureFunction) -> FeatureFunction:
    def checked(tokenizer: Tokenizer, sources: Sequences, prefixes: Tensor) -> Tensor:
        with blaming(f"The feature {name} failed"):
            returned = function(tokenizer, sources, prefixes)
            values = torch.as_tensor(returned, dtype=torch.float32, device=prefixes.device)
        with blaming(f"The feature {name} needs a row for each prefix and a column for each token"):
            values.expand(len(prefixes), tokenizer.vocab_size)
        require(bool(values.isfinite().all()), f"The feature {name} returned NaN or infinity.")
        return values

    return checked
