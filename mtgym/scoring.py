"""Choosing, from a task's languages and text, how its rewards and scores cut text into words."""

from typing import Protocol

from mtgym.data import Task
from mtgym.data.languages import parse_pair
from mtgym.metrics.segmentation import DEFAULT_TOKENIZER, Segmentation, unspaced_script


class _Trained(Protocol):
    """A checkpoint, as far as it matters here."""

    pair: str | None
    bleu_tokenize: str | None


def segmentation_for(
    pair: str | None, tokenize: str | None = None, model: _Trained | None = None
) -> Segmentation:
    """Return how to cut the translations of a language pair into words.

    Args:
        pair: The direction, such as `en-zh`, or None if it is unknown.
        tokenize: A sacreBLEU tokenizer to use in place of the target language's.
        model: A checkpoint whose tokenizer is kept, unless it was for another target language.
    """
    target = _target(pair)
    if tokenize is None and model is not None:
        trained_for = _target(model.pair)
        # A checkpoint without a pair stored 13a as a placeholder, so a pair chooses again.
        is_placeholder = trained_for is None and model.bleu_tokenize == DEFAULT_TOKENIZER
        if target in (None, trained_for) or (trained_for is None and not is_placeholder):
            target, tokenize = target or trained_for, model.bleu_tokenize
    return Segmentation.of(target, tokenize)


def tokenizer_for_run(task: Task, tokenize: str | None, start: _Trained | None) -> str:
    """The tokenizer that a new run stores. It never inherits 13a for text without spaces."""
    chosen = segmentation_for(task.pair, tokenize, start).tokenize
    if tokenize or chosen != DEFAULT_TOKENIZER:
        return chosen
    splits = (task.split(name) for name in ("dev", "train") if task.has_split(name))
    references = next((each.references for each in splits if any(each.references)), [])
    if not unspaced_script(references):
        return chosen
    return segmentation_for(task.pair).fitted(references).tokenize


def _target(pair: str | None) -> str | None:
    return parse_pair(pair)[1] if pair else None
