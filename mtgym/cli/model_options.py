"""The options of the commands that open a trained model."""

from dataclasses import dataclass
from typing import Literal

import torch
from tyro.conf import Positional

from mtgym.data.dataset import require_cap
from mtgym.errors import require
from mtgym.search import Translator
from mtgym.training.settings import MOST_THREADS


@dataclass(frozen=True)
class ModelOptions:
    run: Positional[str]
    """A run folder, a checkpoint file, hf:NAME, pretrained or pretrained-full."""
    last: bool = False
    """Use the last checkpoint, and not the best on dev."""
    device: Literal["cpu", "cuda"] = "cpu"
    """Where the model runs."""
    threads: int = 1
    """torch threads."""
    feature: tuple[str, ...] = ()
    """FILE.py:FUNCTION, for each feature of your own that the run was tuned with."""
    decoder_class: str | None = None
    """FILE.py:CLASS, if the run's decoder is one of your own."""
    pair: str | None = None
    """The direction, as in de-en. By default the run's own."""
    prefix: str | None = None
    """With hf:NAME: the text before each source. For T5 it follows from --pair."""
    languages: str | None = None
    """With hf:NAME: its codes for the pair, as in eng_Latn-deu_Latn, if it has its own."""
    prompt: str | None = None
    """With hf:NAME: a template with {source}. By default a language model's chat template."""
    dtype: Literal["float32", "bfloat16"] | None = None
    """With hf:NAME: the type of its weights, by default float32."""

    def load(self, pair: str | None) -> Translator:
        require(self.threads >= 1, f"threads must be positive, got {self.threads}.")
        require(self.threads <= MOST_THREADS, f"threads must be at most {MOST_THREADS:,}.")
        torch.set_num_threads(self.threads)
        return Translator.load(
            self.run,
            last=self.last,
            device=self.device,
            features=self.feature,
            decoder_class=self.decoder_class,
            pair=pair,
            prefix=self.prefix,
            languages=self.languages,
            prompt=self.prompt,
            dtype=self.dtype,
        )


@dataclass(frozen=True)
class DecodeOptions(ModelOptions):
    decode: str | None = None
    """greedy, beam(5), beam(5, length_penalty=1), mbr(chrf, samples=16) or FILE.py:NAME.
    Without it, a tuned run uses its own beam and any other is greedy."""
    beam: int | None = None
    """Short for --decode "beam(WIDTH)"."""
    max_length: int | None = None
    """The cap in tokens. By default the run's, or twice the source's tokens plus 10."""

    def load(self, pair: str | None) -> Translator:
        require_cap(self.max_length)
        translator = super().load(pair)
        translator.checkpoint.max_length = self.max_length or translator.checkpoint.max_length
        return translator
