"""Choosing, from a task's languages, how its rewards and scores cut text into words."""

from typing import Protocol

from mtgym.data.folder import parse_pair
from mtgym.metrics import Segmentation
from mtgym.metrics.segmentation import DEFAULT_TOKENIZER

__all__ = ["segmentation_for"]


class _Trained(Protocol):
    """A checkpoint, as far as it matters here."""

    pair: str | None
    bleu_tokenize: str | None


def segmentation_for(
    pair: str | None, tokenize: str | None = None, model: _Trained | None = None
) -> Segmentation:
    """By `tokenize` if given, else as `model` was trained, else by the pair's target language.

    A model's choice is dropped if it was made for another target language.
    """
    target = _target(pair)
    if tokenize is None and model is not None:
        trained_for = _target(model.pair)
        # Without a pair, 13a was no choice but the lack of one.
        was_guessed = trained_for is None and model.bleu_tokenize == DEFAULT_TOKENIZER
        if not was_guessed and (None in (target, trained_for) or target == trained_for):
            target, tokenize = target or trained_for, model.bleu_tokenize
    return Segmentation.of(target, tokenize)


def _target(pair: str | None) -> str | None:
    return parse_pair(pair)[1] if pair else None
