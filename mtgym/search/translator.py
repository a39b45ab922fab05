"""From text to text with a checkpoint."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from mtgym.data.dataset import length_cap
from mtgym.errors import require
from mtgym.models import Checkpoint, Decoder, Sequences
from mtgym.scoring import segmentation_for
from mtgym.search.beam import beam_search
from mtgym.search.decoding import BeamDecoding, Decoding
from mtgym.search.decoding_names import DecodingLike, make_decoding
from mtgym.search.features import load_features
from mtgym.search.log_linear import LOG_PROB, LogLinear
from mtgym.search.mbr import MinimumBayesRisk

_TOKENS_IN_A_BATCH = 4096


@dataclass(frozen=True)
class Hypothesis:
    text: str
    score: float
    features: dict[str, float]
    """What `score` is the weighted sum of. An untuned model has only its log-probability."""


class Translator:
    """Translates line for line. A blank source gives an empty translation."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.checkpoint = checkpoint
        self.run: str | Path | None = None
        """What `load` opened."""
        self.tokenizer = checkpoint.decoder.tokenizer
        self.scorer: Decoder | LogLinear = checkpoint.decoder
        if checkpoint.log_linear is not None:
            self.scorer = LogLinear.from_description(
                checkpoint.decoder, checkpoint.log_linear, checkpoint.own_features
            )

    @classmethod
    def load(
        cls,
        run: str | Path,
        *,
        last: bool = False,
        device: str = "cpu",
        features: Sequence[str] = (),
        pair: str | None = None,
        prefix: str | None = None,
        languages: str | None = None,
        prompt: str | None = None,
        dtype: str | None = None,
        decoder_class: str | None = None,
    ) -> "Translator":
        """Open a run folder, a checkpoint file, `hf:NAME`, `pretrained` or `pretrained-full`.

        Args:
            features: `file.py:function` for each feature of the user's that it was tuned with.
            decoder_class: `FILE.py:CLASS`, for a decoder of the user's.
            pair, prefix, languages, prompt, dtype: For `hf:NAME`, as in `Checkpoint.load`.
        """
        checkpoint = Checkpoint.load(
            run,
            last=last,
            device=device,
            decoder_class=decoder_class,
            pair=pair,
            prefix=prefix,
            languages=languages,
            prompt=prompt,
            dtype=dtype,
        )
        checkpoint.own_features = load_features(features)
        translator = cls(checkpoint)
        translator.run = run
        for name in checkpoint.own_features:
            require(
                name in (checkpoint.log_linear or {}).get("own_features", ()),
                f"{run} was not tuned with the feature {name}.",
            )
        return translator

    @property
    def decoding(self) -> Decoding:
        """What the checkpoint asks for: the beam that it was tuned for, or else greedy."""
        return BeamDecoding(self.checkpoint.beam or 1)

    def translate(
        self, texts: Sequence[str], *, decode: DecodingLike | None = None, beam: int | None = None
    ) -> list[str]:
        """Translate by `decode`, such as `"mbr(chrf)"`. `beam=5` is short for `"beam(5)"`."""
        require(not isinstance(texts, str), "Give a list of sentences, not one string.")
        decoding = self.choose_decoding(decode, beam)
        positions = [i for i, text in enumerate(texts) if text.strip()]
        found = decoding(self, [texts[i] for i in positions]) if positions else []
        translations = dict(zip(positions, found, strict=True))
        return [translations.get(i, "") for i in range(len(texts))]

    def choose_decoding(self, decode: DecodingLike | None, beam: int | None) -> Decoding:
        """The decoding that one of these arguments asks for, or else the checkpoint's."""
        if decode is None:
            return self.decoding if beam is None else BeamDecoding(beam)
        require(beam is None, f"Give a decoding or a beam, not both: beam({beam}) is a decoding.")
        checkpoint = self.checkpoint
        decoding = make_decoding(decode, device=checkpoint.decoder.device.type)
        if isinstance(decoding, MinimumBayesRisk):
            segmentation = segmentation_for(checkpoint.pair, None, checkpoint)
            decoding.metric = decoding.metric.adapted(segmentation)
        return decoding

    def nbest(
        self, texts: Sequence[str], n: int, *, beam: int | None = None
    ) -> list[list[Hypothesis]]:
        """Up to `n` hypotheses for each text, best first.

        Unless given, the beam is the tuned one or `n`, whichever is wider.
        """
        width = max(n, self.checkpoint.beam or 1) if beam is None else beam
        require(width >= 1, f"The beam must be at least 1, got {width}.")
        require(1 <= n <= width, f"The n-best size must be from 1 to the beam's {width}, got {n}.")
        scorer = self.scorer
        names = list(scorer.weights) if isinstance(scorer, LogLinear) else [LOG_PROB]
        lists: list[list[Hypothesis]] = [[] for _ in texts]
        for positions, sources, caps in self.batches(texts, width):
            found = beam_search(scorer, sources, caps, width)
            owners, ranks = found.scores[:, :n].isfinite().nonzero(as_tuple=True)
            targets = found.sequences.select(owners * width + ranks)
            scores = found.scores[owners, ranks]
            totals = (
                scorer.totals(sources, targets, owners)
                if isinstance(scorer, LogLinear)
                else scores[:, None]
            )
            columns = owners.tolist(), targets.tolist(), scores.tolist(), totals.tolist()
            for owner, ids, score, values in zip(*columns, strict=True):
                text, features = self.tokenizer.decode(ids), dict(zip(names, values, strict=True))
                lists[positions[owner]].append(Hypothesis(text, score, features))
        return [each or [Hypothesis("", 0.0, dict.fromkeys(names, 0.0))] for each in lists]

    def batches(
        self, texts: Sequence[str], width: int
    ) -> Iterator[tuple[list[int], Sequences, Tensor]]:
        """Sources of similar length, with their positions in `texts` and their caps.

        Blank sources are left out.
        """
        require(width >= 1, f"The beam must be at least 1, got {width}.")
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
