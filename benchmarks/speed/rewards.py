"""Sentence BLEU and the vector environment, on sampled Multi30k translations."""

from collections.abc import Iterator
from typing import Any

import bleuscore
import gymnasium as gym
import numpy as np
from sacrebleu import BLEU

from benchmarks.speed.timing import ROUNDS, Comparison, agreed, interleaved
from benchmarks.speed.workload import SAMPLES, SOURCES, Workload
from mtgym.data.tokenizers.spelling import decode_rows
from mtgym.rewards import make_reward

ROWS = 256
_BATCHES_IN_A_ROUND = 5


def sentence_bleu(workload: Workload) -> Iterator[Comparison]:
    """No source comes twice, so no cache of references or tokenised lines helps anyone."""
    tokenizer, corpus = workload.dev.tokenizer, workload.dev.corpus
    tokens, lengths = workload.samples
    reward, sacre = make_reward("bleu"), BLEU(effective_order=True)
    pieces = tokenizer._pieces  # SentencePiece itself, which decodes a batch in one call

    def batches(number: int) -> Iterator[tuple[np.ndarray, np.ndarray, list[tuple[str, ...]]]]:
        for batch in workload.batches[number * _BATCHES_IN_A_ROUND :][:_BATCHES_IN_A_ROUND]:
            rows = slice(batch.start, batch.stop)
            references = [each for each in corpus.references[rows] for _ in range(SAMPLES)]
            yield tokens[rows].reshape(len(references), -1), lengths[rows].ravel(), references

    def ours(number: int) -> list[float]:
        scores = []
        for ids, sizes, references in batches(number):
            texts = decode_rows(tokenizer, ids, sizes)
            scores += reward.score(texts, texts, references).tolist()
        return scores

    def pairs(number: int) -> Iterator[tuple[str, tuple[str, ...]]]:
        for ids, sizes, references in batches(number):
            rows = [row[:size] for row, size in zip(ids.tolist(), sizes.tolist(), strict=True)]
            yield from zip(pieces.decode(rows, num_threads=1), references, strict=True)

    own, by_sacre, by_rust = interleaved(
        ours,
        lambda n: [sacre.sentence_score(*pair).score / 100 for pair in pairs(n)],
        lambda n: [
            bleuscore.compute([references], [text], ref_len_method="closest")["bleu"]
            for text, references in pairs(n)
        ],
    )
    size = _BATCHES_IN_A_ROUND * SOURCES * SAMPLES
    work, rate = f"sentence BLEU from token ids, {SAMPLES} samples a source", own.rate(size)
    check = _same_scores(own.outputs, by_sacre.outputs)
    yield Comparison(work, "sentences", rate, "sacreBLEU", by_sacre.rate(size), 10, check)
    unsmoothed = np.array(by_rust.outputs)
    check = _same_scores(np.array(own.outputs)[unsmoothed > 0], unsmoothed[unsmoothed > 0])
    check += " where no smoothing is due"
    yield Comparison(work, "sentences", rate, "bleuscore", by_rust.rate(size), 2, check)


class Script:
    """For each round, the actions that write sampled translations in an autoresetting environment.

    The step after an ending only resets its row, and is not counted as work.
    """

    def __init__(self, workload: Workload, steps: int, **options: Any) -> None:
        dev, (tokens, _) = workload.dev, workload.samples
        self.envs = gym.make_vec(
            "mtgym/Translation-v0",
            ROWS,
            task=dev.task,
            split="dev",
            tokenizer=dev.tokenizer,
            **options,
        )
        self.envs.reset(seed=0)
        self.actions, self.states, self.counted = [], [], []
        chosen = np.zeros(ROWS, np.int64)  # which of its sentence's samples each row writes
        for number in ROUNDS:
            actions, states = [], [self.envs.save_state()]
            for _ in range(steps):
                state = states[-1]
                chosen[state.prefix_length == 0] = number
                actions.append(tokens[state.index, chosen, state.prefix_length * ~state.finished])
                self.envs.step(actions[-1])
                states.append(self.envs.save_state())
            self.actions.append(actions)
            self.states.append(states[1:])
            self.counted.append(sum(int((~state.finished).sum()) for state in states[:-1]))
        self.envs.reset(seed=0)

    def play(self, number: int) -> list[np.ndarray]:
        return [self.envs.step(actions)[1] for actions in self.actions[number]]

    def sacrebleu_rewards(self, number: int, *, shaped: bool) -> list[np.ndarray]:
        """What `play` should return. The first step's is unknown where a potential carries over."""
        sacre, references = BLEU(effective_order=True), self.envs.dataset.corpus.references
        rewards, before = [], np.zeros(ROWS)
        for state in self.states[number]:
            rows = np.flatnonzero(state.prefix_length if shaped else state.finished).tolist()
            prefixes = [state.prefix[row, : state.prefix_length[row]].tolist() for row in rows]
            texts = self.envs.tokenizer._pieces.decode(prefixes, num_threads=1) if rows else []
            scores = np.zeros(ROWS)
            for row, text in zip(rows, texts, strict=True):
                scores[row] = sacre.sentence_score(text, references[state.index[row]]).score / 100
            rewards.append(scores - before)
            before = scores * ~state.finished
        return rewards


def environment(workload: Workload) -> Iterator[Comparison]:
    steps = 60
    script = Script(workload, steps)
    carts = gym.make_vec("CartPole-v1", ROWS, vectorization_mode="sync")
    carts.reset(seed=0)
    pushes = np.random.default_rng(0).integers(2, size=(steps, ROWS))
    ours, theirs = interleaved(script.play, lambda _: [carts.step(each)[1] for each in pushes])
    expected = [script.sacrebleu_rewards(number, shaped=False) for number in ROUNDS[1:]]
    yield Comparison(
        f"vector environment, {ROWS} rows, terminal reward",
        "steps",
        ours.rate(script.counted[1:]),
        "`SyncVectorEnv` over CartPole-v1",
        theirs.rate(steps * ROWS),
        3,
        _same_scores(ours.outputs, expected) + " from sacreBLEU",
    )


def shaping(workload: Workload) -> Iterator[Comparison]:
    script = Script(workload, 20, shaping="potential")
    ours, theirs = interleaved(script.play, lambda n: script.sacrebleu_rewards(n, shaped=True))
    yield Comparison(
        "the same with potential shaping",
        "steps",
        ours.rate(script.counted[1:]),
        "sacreBLEU on every prefix",
        theirs.rate(script.counted[1:]),
        20,
        _same_scores(np.array(ours.outputs)[:, 1:], np.array(theirs.outputs)[:, 1:]),
    )


def _same_scores(ours: Any, theirs: Any) -> str:
    gap = np.abs(np.subtract(ours, theirs)).max()
    return agreed(gap < 1e-12, f"at most {gap:.0e} apart")
