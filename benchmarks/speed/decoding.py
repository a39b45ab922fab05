"""Sampling, greedy decoding and beam search, beside `generate` and CTranslate2."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import ctranslate2
import numpy as np
import torch

from benchmarks.speed import peers
from benchmarks.speed.timing import ROUNDS, Comparison, Figure, Timed, agreed, interleaved
from benchmarks.speed.workload import SAMPLES, SOURCES, Workload
from mtgym.models import Sequences
from mtgym.search import beam_search, greedy, sample

BEAM = 5


class Engines:
    """Each takes a round's sources from the same ids to lists of ids."""

    def __init__(self, workload: Workload, size: int = SOURCES) -> None:
        self.decoder, self.cap = workload.checkpoint.decoder, workload.cap
        self.inputs = [workload.inputs(range(n * size, (n + 1) * size)) for n in ROUNDS]
        self.pegasus, self.engine = peers.pegasus(self.decoder), peers.ctranslate(self.decoder)
        end = self._end = self.decoder.tokenizer.eos_id
        self._tensors = [peers.model_inputs(sources, end) for sources, _ in self.inputs]
        self._strings = [
            [[*map(str, ids), str(end)] for ids in sources.tolist()] for sources, _ in self.inputs
        ]
        torch.manual_seed(0)
        ctranslate2.set_random_seed(0)

    @torch.inference_mode()
    def generate(self, number: int, model: Any = None, **options: Any) -> list[list[int]]:
        model = model or self.pegasus
        output = model.generate(**self._tensors[number], max_new_tokens=self.cap, **options)
        return peers.generated(output, self._end).tolist()

    def translate(self, number: int, **options: Any) -> list[list[int]]:
        results = self.engine.translate_batch(
            self._strings[number],
            max_decoding_length=self.cap,
            min_decoding_length=0,
            return_end_token=True,
            **options,
        )
        return [list(map(int, tokens)) for result in results for tokens in result.hypotheses]


def sampling(workload: Workload) -> Iterator[Comparison | Figure]:
    engines = Engines(workload)
    decoder, options = engines.decoder, {"do_sample": True, "top_k": 0}
    ours, generate, translate = interleaved(
        lambda n: sample(decoder, *engines.inputs[n], samples=SAMPLES).sequences.tolist(),
        lambda n: engines.generate(n, num_return_sequences=SAMPLES, **options),
        lambda n: engines.translate(n, beam_size=1, sampling_topk=0, num_hypotheses=SAMPLES),
    )
    work, rows = f"sampling, {SOURCES} sources × {SAMPLES}", SOURCES * SAMPLES
    for peer, theirs, target in (("`generate`", generate, 3), ("CTranslate2", translate, 1)):
        check = _same_distribution(engines, ours, theirs)
        yield Comparison(work, "samples", ours.rate(rows), peer, theirs.rate(rows), target, check)

    lengths = [len(ids) for output in ours.outputs for ids in output]
    references = workload.reference_lengths[SOURCES : SOURCES * len(ROUNDS)]
    yield Figure(
        "mean tokens in a sample; in a reference; the cap",
        f"{np.mean(lengths):.1f}; {references.mean():.1f}; {workload.cap}",
    )


def marian(workload: Workload) -> Iterator[Figure]:
    """The control for using Pegasus. `generate`'s time depends on the steps, not on the weights."""
    engines = Engines(workload)
    model = peers.marian(engines.decoder)
    options = {"do_sample": True, "top_k": 0, "min_new_tokens": workload.cap}
    pegasus, marian = interleaved(
        lambda n: engines.generate(n, **options), lambda n: engines.generate(n, model, **options)
    )
    yield Figure(
        "`generate`'s speed on Pegasus over that on Marian, for equal steps",
        f"{pegasus.rate(1) / marian.rate(1):.2f}",
    )


def greedy_decoding(workload: Workload) -> Iterator[Comparison]:
    for size in (SOURCES, 5 * SOURCES):  # a rollout's batch, and about that of `mtgym translate`
        yield from _greedy(Engines(workload, size), f"greedy, {size} sources")


def _greedy(engines: Engines, work: str) -> Iterator[Comparison]:
    ours, generate, translate = interleaved(
        lambda n: greedy(engines.decoder, *engines.inputs[n]).tolist(),
        engines.generate,
        lambda n: engines.translate(n, beam_size=1),
    )
    yield _search(work, ours, "`generate`", generate, None, least=0.99)
    yield _search(work, ours, "CTranslate2", translate, 1, least=0.99)


def beam(workload: Workload) -> Iterator[Comparison]:
    engines = Engines(workload)
    search = partial(beam_search, engines.decoder, best_only=True)  # as `--beam` does
    ours, generate, translate = interleaved(
        lambda n: search(*engines.inputs[n], BEAM).best().tolist(),
        lambda n: engines.generate(n, num_beams=BEAM, length_penalty=0.0),
        lambda n: engines.translate(n, beam_size=BEAM, length_penalty=0.0),
    )
    # The peers refill the slot of a finished hypothesis, and so search a little differently.
    work = f"beam {BEAM}, {SOURCES} sources"
    yield _search(work, ours, "`generate`", generate, 2, least=0.9)
    yield _search(work, ours, "CTranslate2", translate, 0.85, least=0.9)


def _search(
    work: str, ours: Timed, peer: str, theirs: Timed, target: float | None, *, least: float
) -> Comparison:
    batches = zip(ours.outputs, theirs.outputs, strict=True)
    same = [a == b for batch in batches for a, b in zip(*batch, strict=True)]
    check = agreed(np.mean(same) >= least, f"{sum(same)} of {len(same)} outputs the same")
    rates = [timed.rate(len(timed.outputs[0])) for timed in (ours, theirs)]
    return Comparison(work, "sentences", rates[0], peer, rates[1], target, check)


@torch.no_grad()
def _same_distribution(engines: Engines, ours: Timed, theirs: Timed) -> str:
    """Random streams differ, so compare the samples' mean log-probability under mtgym's model."""

    def log_probs(timed: Timed) -> np.ndarray:
        batches = zip(engines.inputs[1:], map(Sequences.from_lists, timed.outputs), strict=True)
        scored = (engines.decoder.score(sources, drawn) for (sources, _), drawn in batches)
        return torch.cat([each.log_probs.sum(dim=1) for each in scored]).numpy()

    own, other = log_probs(ours), log_probs(theirs)
    error = (own - other).std() / len(own) ** 0.5
    return agreed(
        abs(own.mean() - other.mean()) < 4 * error,
        f"mean log p {own.mean():.1f} and {other.mean():.1f} (± {error:.1f})",
    )
