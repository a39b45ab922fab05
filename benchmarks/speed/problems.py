"""The environments with a frozen model inside, beside greedy decoding by that model."""

from collections.abc import Iterator
from typing import Any

import gymnasium
import numpy as np
import torch

from benchmarks.speed.timing import ROUNDS, Figure, interleaved
from benchmarks.speed.workload import Workload
from mtgym.models import Checkpoint, Sequences
from mtgym.problems import first_word, wait_k
from mtgym.search import greedy

ROWS, STEPS = 256, 100


def frozen_models(workload: Workload) -> Iterator[Figure]:
    for name, init, policy, limit in (
        ("Simultaneous", "pretrained-simultaneous", wait_k(2), "3"),
        ("Shortlist", "pretrained", first_word, ""),
    ):
        envs = gymnasium.make_vec(f"mtgym/{name}-v0", ROWS, split="dev")
        played, decoded = _words_a_second(envs, policy, Checkpoint.load(init))
        yield Figure(
            f"a word of `{name}-v0` with {ROWS} rows, in words of greedy decoding",
            f"{decoded / played:.2f} ({played:,.0f} and {decoded:,.0f} words/s)",
            limit,
        )


def _words_a_second(envs: Any, policy: Any, checkpoint: Checkpoint) -> tuple[float, float]:
    """The environment also reads, makes text and pays, while decoding goes from ids to ids."""
    dataset, decoder = envs.unwrapped.dataset, checkpoint.decoder
    observations, _ = envs.reset(seed=0)
    drawn = np.random.default_rng(0).integers(len(dataset), size=(len(ROUNDS), 8, ROWS))

    def play(_: int) -> list[str]:
        nonlocal observations
        texts: list[str] = []
        for _ in range(STEPS):
            observations, _, ended, _, info = envs.step(policy(observations))
            texts += list(info["hypothesis"][ended]) if ended.any() else []
        return texts

    def decode(number: int) -> list[list[int]]:
        written = []
        for batch in drawn[number]:
            sources = Sequences.from_lists([dataset.source_ids[index] for index in batch])
            written += greedy(decoder, sources, torch.from_numpy(dataset.caps[batch])).tolist()
        return written

    played, decoded = interleaved(play, decode)
    texts = [list(map(decoder.tokenizer.decode, each)) for each in decoded.outputs]
    return played.rate(list(map(_words, played.outputs))), decoded.rate(list(map(_words, texts)))


def _words(texts: list[str]) -> float:
    return sum(len(text.split()) for text in texts)
