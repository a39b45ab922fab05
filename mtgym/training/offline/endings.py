"""The probability of a text, for a log that does not say which token ended it."""

from functools import lru_cache

import torch
from torch import Tensor

from mtgym.data import Tokenizer
from mtgym.models import Predictions

_MOST_TOKENS_IN_AN_END = 3


def text_log_probs(predictions: Predictions, tokenizer: Tokenizer, any_end: list[bool]) -> Tensor:
    """(R, T) the targets' log-probabilities, where the last step may stand for any end.

    A language model ends at a special token or a line break, and a token such as ".\\n" both
    writes the last character and ends.

    Args:
        any_end: For each target, whether every end that leaves the same text counts.
    """
    steps = predictions.log_probs
    if tokenizer.end_mask.sum() == 1 or not any(any_end):
        return steps
    ends, mended = _ends_by_text(tokenizer), steps.clone()
    for row, tokens in enumerate(predictions.targets.tolist()):
        if any_end[row] and tokenizer.end_mask[tokens[-1]]:
            text, last, ways = tokenizer.decode(tokens), len(tokens) - 1, []
            for t in range(max(last - _MOST_TOKENS_IN_AN_END, 0), last + 1):
                if ids := ends.get(text.removeprefix(tokenizer.decode(tokens[:t]))):
                    state = int(predictions.tree.node[row, t])
                    ending = predictions._part(slice(state, state + 1)).all_log_probs[0, ids]
                    ways.append(ending.logsumexp(dim=0) - steps[row, t:last].sum())
            mended[row, last] = torch.stack(ways).logsumexp(dim=0)
    return mended


@lru_cache(4)
def _ends_by_text(tokenizer: Tokenizer) -> dict[str, list[int]]:
    """The end tokens, by what they add to a translation."""
    before, ends = tokenizer.encode("a"), dict[str, list[int]]()
    for end in tokenizer.end_mask.nonzero()[0].tolist():
        added = tokenizer.decode([*before, end]).removeprefix(tokenizer.decode(before))
        ends.setdefault(added, []).append(end)
    return ends
