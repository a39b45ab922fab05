"""Whole training updates: beside a plain loop, and as a share of the matrix-multiply rate."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import replace
from unittest.mock import patch

import torch
from sacrebleu import BLEU
from torch import Tensor
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.speed import peers
from benchmarks.speed.timing import ROUNDS, Comparison, Figure, agreed, interleaved
from benchmarks.speed.workload import SAMPLES, SOURCES, Workload
from mtgym.data import Dataset
from mtgym.models import Sequences
from mtgym.training import Batch, Context, Method, RunSettings, load_method
from mtgym.training.run_state import RunState

_LR = 1e-4
_MATRIX = 2048


class PlainLoop:
    """RLOO as one would write it with transformers and sacreBLEU."""

    def __init__(self, workload: Workload) -> None:
        self.model, self._workload = peers.pegasus(workload.checkpoint.decoder), workload
        self._tokenizer, self._bleu = workload.dev.tokenizer, BLEU(effective_order=True)
        self._optimizer = torch.optim.AdamW(
            self.model.parameters(), _LR, betas=(0.9, 0.98), weight_decay=0.0, fused=True
        )

    def update(self, batch: Batch) -> None:
        end = self._tokenizer.eos_id
        with torch.inference_mode():
            output = self.model.generate(
                **peers.model_inputs(batch.sources, end),
                do_sample=True,
                top_k=0,
                num_return_sequences=SAMPLES,
                max_new_tokens=self._workload.cap,
            )
        self._optimizer.zero_grad()
        self.loss(batch, peers.generated(output, end)).backward()
        torch.nn.utils.clip_grad_norm_(self.model.parameters(), 1.0)
        self._optimizer.step()

    def loss(self, batch: Batch, drawn: Sequences) -> Tensor:
        references = self._workload.dev.corpus.references
        pairs = zip(drawn.tolist(), batch.indices.repeat(SAMPLES), strict=True)
        scores = [
            self._bleu.sentence_score(self._tokenizer.decode(ids), references[index]).score / 100
            for ids, index in pairs
        ]
        rewards = torch.tensor(scores).view(-1, SAMPLES)
        advantages = rewards - (rewards.sum(dim=1, keepdim=True) - rewards) / (SAMPLES - 1)

        inputs = peers.model_inputs(batch.sources, self._tokenizer.eos_id)
        labels = drawn.tokens.masked_fill(~drawn.mask, -100)
        logits = self.model(
            **{name: each.repeat_interleave(SAMPLES, dim=0) for name, each in inputs.items()},
            decoder_input_ids=self.model.prepare_decoder_input_ids_from_labels(labels),
            use_cache=False,
        ).logits
        costs = torch.nn.functional.cross_entropy(
            logits.flatten(0, 1), labels.flatten(), reduction="none"
        )
        return (advantages.flatten() * costs.view_as(labels).sum(dim=1)).mean()


def rloo(workload: Workload) -> Iterator[Comparison]:
    method, plain = _plain_rloo(), PlainLoop(workload)
    context = _context(method, workload)
    batches = [context.batch(workload.batches[number]) for number in ROUNDS]
    check = _same_gradient(method, context, plain, context.batch(range(SOURCES // 4)))
    ours, theirs = interleaved(
        lambda n: method.update(context, [batches[n]]), lambda n: plain.update(batches[n])
    )
    rows = SOURCES * SAMPLES
    yield Comparison(
        f"a whole `rloo` update, {SOURCES} sources × {SAMPLES}",
        "episodes",
        ours.rate(rows),
        "`generate`, sacreBLEU and a teacher-forced backward pass",
        theirs.rate(rows),
        2.5,
        check,
    )


def throughput(workload: Workload) -> Iterator[Figure]:
    """Only matrix products count as work, and only those done: shared prefixes count once."""
    methods = {"mle": load_method("mle")(lr=_LR), "rloo": _plain_rloo()}
    square = torch.randn(_MATRIX, _MATRIX)
    product = torch.empty_like(square)
    peak, *timed = interleaved(
        lambda _: torch.mm(square, square, out=product),
        *(_updates(replace(method), workload) for method in methods.values()),
    )
    rate = peak.rate(2 * _MATRIX**3)
    yield Figure(
        f"torch's float32 product of two {_MATRIX} × {_MATRIX} matrices",
        f"{rate / 1e9:.0f} GFLOP/s",
    )
    for (name, method), each in zip(methods.items(), timed, strict=True):
        again, operations = _updates(method, workload), []
        for number in ROUNDS:  # counting is slow, so it has a run of its own with the same seeds
            by_torch = patch("mtgym.models.linear.IS_SUPPORTED", new=False)  # which is counted
            with by_torch, FlopCounterMode(display=False) as counter:
                again(number)
            operations.append(counter.get_total_flops())
        reached = each.rate(operations[1:])
        yield Figure(
            f"`{name}` updates",
            f"{each.rate(each.outputs):,.0f} episodes/s; {reached / 1e9:.0f} GFLOP/s, "
            f"{reached / rate:.0%} of that",
        )


def _plain_rloo() -> Method:
    return load_method("rloo")(batch_size=SOURCES, samples=SAMPLES, temperature=1.0, kl=0.0, lr=_LR)


def _context(method: Method, workload: Workload) -> Context:
    dev = workload.dev
    capped = Dataset(dev.task, split="dev", tokenizer=dev.tokenizer, max_length=workload.cap)
    return RunState(method, copy.deepcopy(workload.checkpoint), capped, RunSettings()).context


def _updates(method: Method, workload: Workload) -> Callable[[int], int]:
    context = _context(method, workload)

    def update(number: int) -> int:
        torch.manual_seed(number)
        before = context.spent.episodes
        method.update(context, [context.next_batch(method.batch_size)])
        return context.spent.episodes - before

    return update


def _same_gradient(method: Method, context: Context, plain: PlainLoop, batch: Batch) -> str:
    torch.manual_seed(0)
    drawn = method.collect(context, batch).sequences
    torch.manual_seed(0)
    method.loss(context, batch).backward()
    plain.loss(batch, drawn).backward()
    pairs = [(a.grad, b.grad[rows]) for a, b, rows in peers.twins(plain.model, context.decoder)]
    theirs, ours = (
        torch.cat([each.flatten() for each in side]) for side in zip(*pairs, strict=True)
    )
    gap = ((ours - theirs).norm() / theirs.norm()).item()
    return agreed(gap < 1e-3, f"gradients on the same samples {gap:.0e} apart, relatively")
