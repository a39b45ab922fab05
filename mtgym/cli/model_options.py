"""The options of the commands that open a trained model."""

from dataclasses import dataclass
from typing import Any, Literal

import torch
from tyro.conf import Positional

from mtgym.data.dataset import require_cap
from mtgym.errors import require_within
from mtgym.search import Translator
from mtgym.training.settings import MOST_THREADS


@dataclass(frozen=True, kw_only=True)
class OpeningOptions:
    """How to open a model."""

    pair: str | None = None
    """The language pair, source first, as in de-en. By default the model's own."""
    prefix: str | None = None
    """For hf:NAME: text to put before each source sentence. For T5 the default follows from
    --pair."""
    languages: str | None = None
    """For hf:NAME: the model's own codes for the two languages, as in eng_Latn-deu_Latn. By default
    they follow from --pair."""
    prompt: str | None = None
    """For hf:NAME: a prompt template that contains {source}. By default a language model uses its
    chat template."""
    device: Literal["cpu", "cuda"] = "cpu"
    """The device that the model runs on."""

    def opening(self, *further: str) -> dict[str, Any]:
        """Return the arguments of `Checkpoint.load`, but for the pair."""
        return {n: getattr(self, n) for n in ("prefix", "languages", "prompt", "device", *further)}


@dataclass(frozen=True, kw_only=True)
class RunOptions(OpeningOptions):
    run: Positional[str]
    """The model: a run folder, a checkpoint file, hf:NAME for a Hugging Face model, or one of the
    bundled models pretrained and pretrained-full."""
    threads: int = 1
    """CPU threads for PyTorch."""


@dataclass(frozen=True)
class ModelOptions(RunOptions):
    last: bool = False
    """Use the run's last checkpoint instead of the one that scored best on the dev split."""
    feature: tuple[str, ...] = ()
    """For a run whose feature weights were tuned, as by mert: each feature function of your own
    that it used, as FILE.py:FUNCTION. Repeat the flag for more."""
    decoder_class: str | None = None
    """The model's class as FILE.py:CLASS, if the run used a decoder class of your own."""
    dtype: Literal["float32", "bfloat16"] | None = None
    """For hf:NAME: the floating-point type to load the weights in. By default float32."""

    def load(self, pair: str | None) -> Translator:
        require_within("threads", self.threads, 1, MOST_THREADS)
        torch.set_num_threads(self.threads)
        opening = self.opening("last", "decoder_class", "dtype")
        return Translator.load(self.run, pair=pair, features=self.feature, **opening)


@dataclass(frozen=True)
class DecodeOptions(ModelOptions):
    decode: str | None = None
    """How to search for a translation: greedy, beam(5), beam(5, length_penalty=1), mbr(chrf,
    samples=16) or your own FILE.py:NAME. By default greedy, except that a run with tuned feature
    weights uses the beam that it was tuned with."""
    beam: int | None = None
    """Use beam search of this width. It is short for --decode "beam(WIDTH)"; give only one of the
    two."""
    max_length: int | None = None
    """The most tokens in a translation. By default the run's limit, or else 10 plus a multiple
    of the source's tokens, which is measured on the task's train split."""

    def load(self, pair: str | None) -> Translator:
        require_cap(self.max_length)
        translator = super().load(pair)
        translator.checkpoint.max_length = self.max_length or translator.checkpoint.max_length
        return translator
