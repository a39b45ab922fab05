"""From text to text with a checkpoint."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from mtgym.data.dataset import length_cap
from mtgym.errors import require
from mtgym.models import Checkpoint, Sequences
from mtgym.search.beam import beam_search
from mtgym.search.stepwise import greedy

_TOKENS_IN_A_BATCH = 4096


@dataclass(frozen=True)
class Hypothesis:
    text: str
    score: float


class Translator:
    """Translates line for line. A blank source gives an empty translation."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.checkpoint = checkpoint
        self.tokenizer = checkpoint.decoder.tokenizer

    @classmethod
    def load(cls, run: str | Path, *, last: bool = False, device: str = "cpu") -> "Translator":
        """Open a run folder, a checkpoint file, `pretrained` or `pretrained-full`."""
        return cls(Checkpoint.load(run, last=last, device=device))

    def translate(self, texts: Sequence[str], *, beam: int | None = None) -> list[str]:
        """Greedy, unless `beam` gives a width."""
        if beam not in (None, 1):
            return [entries[0].text for entries in self.nbest(texts, 1, beam=beam)]
        translations = [""] * len(texts)
        for positions, sources, caps in self._batches(texts, 1):
            decoded = greedy(self.checkpoint.decoder, sources, caps).tolist()
            for position, ids in zip(positions, decoded, strict=True):
                translations[position] = self.tokenizer.decode(ids)
        return translations

    def nbest(
        self, texts: Sequence[str], n: int, *, beam: int | None = None
    ) -> list[list[Hypothesis]]:
        """Up to `n` hypotheses for each text, best first, from a beam of `n` unless given."""
        width = n if beam is None else beam
        require(width >= 1, f"The beam must be at least 1, got {width}.")
        require(1 <= n <= width, f"The n-best size must be from 1 to the beam's {width}, got {n}.")
        lists = [[Hypothesis("", 0.0)] for _ in texts]
        for positions, sources, caps in self._batches(texts, width):
            found = beam_search(self.checkpoint.decoder, sources, caps, width)
            decoded, scores = found.sequences.tolist(), found.scores[:, :n].tolist()
            for b, position in enumerate(positions):
                lists[position] = [
                    Hypothesis(self.tokenizer.decode(decoded[b * width + k]), score)
                    for k, score in enumerate(scores[b])
                    if score > -torch.inf
                ]
        return lists

    def _batches(
        self, texts: Sequence[str], width: int
    ) -> Iterator[tuple[list[int], Sequences, Tensor]]:
        """Sources of similar length, with their positions in `texts` and their caps."""
        require(not isinstance(texts, str), "Give a list of sentences, not one string.")
        device = self.checkpoint.decoder.device
        encoded = [self.tokenizer.encode_source(text) for text in texts]
        order = sorted((i for i, ids in enumerate(encoded) if ids), key=lambda i: -len(encoded[i]))
        start = 0
        while start < len(order):
            size = max(1, _TOKENS_IN_A_BATCH // (len(encoded[order[start]]) * width))
            positions = order[start : start + size]
            sources = [encoded[i] for i in positions]
            caps = [length_cap(len(ids), self.checkpoint.max_length) for ids in sources]
            yield (
                positions,
                Sequences.from_lists(sources, device),
                torch.tensor(caps, device=device),
            )
            start += size
