"""The model and the sentences that every engine is given."""

import sys
import tempfile
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from benchmarks.speed.folders import CACHE, PAIR, multi30k
from mtgym.data import Dataset
from mtgym.models import Checkpoint, Sequences, TransformerConfig
from mtgym.search import sample
from mtgym.training import RunSettings, load_method, train

SOURCES, SAMPLES = 32, 8
MODEL = TransformerConfig(width=128, feed_forward=384, encoder_layers=3, decoder_layers=2)


@dataclass
class Workload:
    run: Path | None = None
    """A Multi30k run to take the weights from."""

    @cached_property
    def checkpoint(self) -> Checkpoint:
        return Checkpoint.load(self.run or _briefly_trained())

    @cached_property
    def dev(self) -> Dataset:
        return Dataset(multi30k(), split="dev", tokenizer=self.checkpoint.decoder.tokenizer)

    @cached_property
    def batches(self) -> list[range]:
        starts = range(0, len(self.dev), SOURCES)
        return [range(len(self.dev))[start : start + SOURCES] for start in starts]

    @cached_property
    def reference_lengths(self) -> np.ndarray:
        encode = self.dev.tokenizer.encode
        return np.array([len(encode(each[0])) + 1 for each in self.dev.corpus.references])

    @cached_property
    def cap(self) -> int:
        """The longest reference of a typical batch.

        `generate` runs every row until the last has ended, so one runaway sample of a weak model
        would slow it more than a converged model's samples do.
        """
        return int(np.median([self.reference_lengths[batch].max() for batch in self.batches]))

    def inputs(self, batch: range) -> tuple[Sequences, torch.Tensor]:
        sources = Sequences.from_lists([self.dev.source_ids[index] for index in batch])
        return sources, torch.full((len(batch),), self.cap)

    @cached_property
    def samples(self) -> tuple[np.ndarray, np.ndarray]:
        """(dev, SAMPLES, T) sampled tokens and their lengths. Each row has an end token."""
        torch.manual_seed(0)
        decoder = self.checkpoint.decoder
        drawn = Sequences.concatenate(
            [
                sample(decoder, *self.inputs(each), samples=SAMPLES).sequences
                for each in self.batches
            ]
        )
        tokens = np.pad(drawn.tokens.numpy(), [(0, 0), (0, 1)])
        tokens[np.arange(len(tokens)), drawn.lengths] = decoder.tokenizer.eos_id
        tokens = tokens.reshape(len(self.dev), SAMPLES, -1)
        return tokens, (tokens == decoder.tokenizer.eos_id).argmax(axis=-1) + 1


def _briefly_trained() -> Path:
    """Half a pass over Multi30k teaches a model when to stop, which is all that timing needs."""
    path = CACHE / "multi30k.safetensors"
    if not path.is_file():
        print(f"Training a model for about a minute, into {path}.", file=sys.stderr)
        method = load_method("mle")(batch_size=32, label_smoothing=0.0)
        settings = RunSettings(
            task=multi30k().name,
            pair=PAIR,
            model=replace(MODEL, dropout=0.0),
            steps=500,
            evaluations=1,
        )
        CACHE.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory() as run:
            train(method, run, settings)
            replace(Checkpoint.load(run, last=True), training=None).save(path)
    return path
