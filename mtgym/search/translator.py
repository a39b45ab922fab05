"""From text to text with a checkpoint."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from mtgym.errors import require, warn
from mtgym.models import Checkpoint, Sequences
from mtgym.search.beam import beam_search
from mtgym.search.decoding import BeamDecoding, Decoding
from mtgym.search.decoding_names import DecodingLike, make_decoding
from mtgym.search.log_linear import tuned

_TOKENS_IN_A_BATCH = 4096


class _CutText(str):
    """A translation that reached the length cap before its end token."""


def count_cut(translations: Iterable[str]) -> int:
    """Return how many of a `Translator`'s translations were cut at the length cap."""
    return sum(isinstance(text, _CutText) for text in translations)


def warn_of_cut(cut: int, total: int) -> None:
    """Say how many translations were cut, if any were."""
    if cut:
        warn(f"{cut:,} of {total:,} translations were cut at the length cap. See --max-length.")


@dataclass(frozen=True)
class Hypothesis:
    """One entry of an n-best list from `Translator.nbest`."""

    text: str
    """The translation."""
    score: float
    """Its log-probability or, for a model with tuned weights, the weighted sum of `features`."""
    features: dict[str, float]
    """The value of each feature by name. A model without tuned weights has only `LogProb`."""


class Translator:
    """Translates text with a checkpoint. Open one with `Translator.load`."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.checkpoint = checkpoint
        """The model and its settings."""
        self.run: str | Path | None = None
        """The path or name that was given to `load`, or None if it was built directly."""
        self.tokenizer = checkpoint.decoder.tokenizer
        """The model's tokenizer."""
        self.scorer = tuned.scorer_of(checkpoint)
        """What searches score with: the decoder, or a `LogLinear` if weights were tuned."""

    @classmethod
    def load(cls, run: str | Path, *, features: Sequence[str] = (), **options: Any) -> "Translator":
        """Load a model to translate with.

        Args:
            run: A run folder, a checkpoint file, a bundled model such as `pretrained`, or `hf:NAME`
                for a Hugging Face model.
            features: `FILE.py:FUNCTION` for each feature of your own that it was tuned with.
            **options: Those of `Checkpoint.load`, such as `last`, `device`, `pair` and `prompt`.
        """
        checkpoint = Checkpoint.load(run, **options)
        tuned.hand_over_features(checkpoint, features)
        translator = cls(checkpoint)
        translator.run = run
        return translator

    @property
    def decoding(self) -> Decoding:
        """The default decoding: the beam that the checkpoint was tuned for, or else greedy."""
        return BeamDecoding(self.checkpoint.beam or 1)

    def translate(
        self, texts: Sequence[str], *, decode: DecodingLike | None = None, beam: int | None = None
    ) -> list[str]:
        """Return a translation for each sentence. A blank one gives an empty string.

        Args:
            texts: The source sentences.
            decode: Anything that `make_decoding` takes, such as `"mbr(chrf)"`. By default
                `decoding`.
            beam: A beam width, in place of `decode`: `beam=5` is short for `decode="beam(5)"`.
        """
        require(not isinstance(texts, str), "Give a list of sentences, not one string.")
        decoding = self.choose_decoding(decode, beam)
        positions = [i for i, text in enumerate(texts) if text.strip()]
        found = decoding(self, [texts[i] for i in positions]) if positions else []
        translations = dict(zip(positions, found, strict=True))
        return [translations.get(i, "") for i in range(len(texts))]

    def text_of(self, actions: Sequence[int]) -> str:
        """Return the text of a search's actions. Without an end token, it counts as cut."""
        text = self.tokenizer.decode(actions)
        return _CutText(text) if actions and not self.tokenizer.end_mask[actions[-1]] else text

    def choose_decoding(self, decode: DecodingLike | None, beam: int | None) -> Decoding:
        """Return the decoding that `translate` would use with these arguments."""
        if decode is None:
            return self.decoding if beam is None else BeamDecoding(beam)
        require(beam is None, f"Give a decoding or a beam, not both: beam({beam}) is a decoding.")
        return make_decoding(decode, device=self.checkpoint.decoder.device.type)

    def nbest(
        self, texts: Sequence[str], n: int, *, beam: int | None = None
    ) -> list[list[Hypothesis]]:
        """Return up to `n` hypotheses for each sentence by beam search, best first.

        Unless given, the beam is the tuned one or `n`, whichever is wider.
        """
        width = max(n, self.checkpoint.beam or 1) if beam is None else beam
        require(1 <= n <= width, f"The n-best size must be from 1 to the beam's {width}, got {n}.")
        scorer = self.scorer
        names = tuned.feature_names(scorer)
        lists: list[list[Hypothesis]] = [[] for _ in texts]
        for positions, sources, caps in self.batches(texts, width):
            found = beam_search(scorer, sources, caps, width)
            owners, ranks = found.scores[:, :n].isfinite().nonzero(as_tuple=True)
            targets = found.sequences.select(owners * width + ranks)
            scores = found.scores[owners, ranks]
            totals = tuned.feature_values(scorer, sources, targets, owners, scores)
            columns = owners.tolist(), targets.tolist(), scores.tolist(), totals.tolist()
            for owner, ids, score, values in zip(*columns, strict=True):
                text, features = self.text_of(ids), dict(zip(names, values, strict=True))
                lists[positions[owner]].append(Hypothesis(text, score, features))
        return [each or [Hypothesis("", 0.0, dict.fromkeys(names, 0.0))] for each in lists]

    def batches(
        self, texts: Sequence[str], width: int
    ) -> Iterator[tuple[list[int], Sequences, Tensor]]:
        """Tokenize sentences, and yield batches of similar length for a search.

        Each batch is `(positions, sources, caps)`: the B sentences' indices in `texts`, their token
        ids, and (B,) their length caps. Blank sentences are left out.

        Args:
            width: The hypotheses that the search keeps for each source. More make batches smaller.
        """
        require(width >= 1, f"The beam must be at least 1, got {width}.")
        require(not isinstance(texts, str), "Give a list of sentences, not one string.")
        checkpoint = self.checkpoint
        require(
            not (checkpoint.problem or {}).get("env"),
            "This model acts in an environment, and translates no text by itself. Score it with "
            "`mtgym evaluate`.",
        )
        device = checkpoint.decoder.device
        encoded = [self.tokenizer.encode_source(text) for text in texts]
        order = sorted((i for i, ids in enumerate(encoded) if ids), key=lambda i: -len(encoded[i]))
        start = 0
        while start < len(order):
            size = max(1, _TOKENS_IN_A_BATCH // (len(encoded[order[start]]) * width))
            positions = order[start : start + size]
            sources = [encoded[i] for i in positions]
            caps = [checkpoint.cap(len(ids)) for ids in sources]
            yield (
                positions,
                Sequences.from_lists(sources, device),
                torch.tensor(caps, device=device),
            )
            start += size
