"""Watching a run on dev: its scores, its best checkpoint, and whether it has collapsed."""

import hashlib
from typing import Any

import torch

from mtgym.errors import warn
from mtgym.metrics import Bleu
from mtgym.search import Translator
from mtgym.training.evaluation import evaluate
from mtgym.training.precision import in_float32
from mtgym.training.run_state import RunState

_SAMPLE_TRANSLATIONS = 3
_COLLAPSED_SHARE = 0.8
_UNTRAINED_BLEU = 5.0  # a model that starts below this has nothing to lose


class DevMonitor:
    def __init__(self, run: RunState) -> None:
        context = run.context
        self._method, self._context, self._reward = run.method, context, run.environment.reward
        self._start_digest: str | None = self._digest()
        self._bleu = Bleu(tokenize=context.settings.bleu_tokenize)
        self._best = -1.0
        self._start: dict[str, float] = {}
        self._collapsed = False
        task = context.dataset.task
        self._dev = task.split("dev") if task.has_split("dev") else None
        if self._dev is None:
            warn(f"{task.name} has no dev split, so the best checkpoint is simply the latest.")

    def evaluate(self) -> tuple[dict[str, Any], bool]:
        """What to log, and whether this model is the best so far."""
        if self._dev is None:
            return {}, True
        context = self._context
        with in_float32(context.decoder):
            translator, task = (
                Translator(self._method.decoded_checkpoint(context)),
                context.dataset.task,
            )
            result = evaluate(translator, task=task, split="dev", bleu=self._bleu)
        figures = {
            f"dev_{name}": getattr(result.scores, name)
            for name in ("bleu", "chrf", "ter", "length_ratio")
        }
        shown = range(0, len(self._dev), -(-len(self._dev) // _SAMPLE_TRANSLATIONS))
        samples = [
            {
                "source": result.sources[i],
                "hypothesis": result.hypotheses[i],
                "reference": result.references[i][0],
            }
            for i in shown
        ]
        # A tie goes to the later model: BLEU is 0 throughout where no sentence has four words.
        is_best = result.scores.bleu >= self._best
        self._best = max(self._best, result.scores.bleu)
        paid = self._reward.preview(result.sources, result.hypotheses, result.references)
        record = {
            **figures,
            "dev_reward": float(paid.scores.mean()),
            **{f"dev_reward/{name}": float(part.mean()) for name, part in paid.parts.items()},
            "dev_signature": result.scores.signature,
            "translations": samples,
        }
        return record | self._check_collapse(figures), is_best

    def check_trained(self) -> dict[str, str]:
        """At the end of a run: a warning if what is scored is still what it started from."""
        if self._digest() != self._start_digest:
            return {}
        return {
            "warning": f"{type(self._method).__name__} never changed the model that is scored, so "
            "its scores are those of the model it started from. A policy with a network of its "
            'own enters a benchmark as script = "FILE.py:FUNCTION".'
        }

    def _digest(self) -> str:
        checkpoint = self._method.decoded_checkpoint(self._context)
        digest = hashlib.sha256(repr((checkpoint.log_linear or {}).get("weights")).encode())
        for tensor in checkpoint.decoder.state_dict().values():
            digest.update(tensor.cpu().reshape(-1).view(torch.uint8).numpy())
        return digest.hexdigest()

    def _check_collapse(self, figures: dict[str, float]) -> dict[str, str]:
        """A warning when a collapse begins."""
        self._start = start = self._start or figures
        # Output that was too long loses nothing by getting the right length.
        healthy = {
            "dev_bleu": start["dev_bleu"],
            "dev_length_ratio": min(start["dev_length_ratio"], 1),
        }
        fallen = [
            f"{name} from {start[name]:.2f} to {figures[name]:.2f}"
            for name, level in healthy.items()
            if start["dev_bleu"] > _UNTRAINED_BLEU and figures[name] < _COLLAPSED_SHARE * level
        ]
        begins, self._collapsed = bool(fallen) and not self._collapsed, bool(fallen)
        if not begins:
            return {}
        return {
            "warning": f"The run has collapsed by step {self._context.spent.steps}: "
            f"{' and '.join(fallen)}. Try a lower --lr or, for an agent, --kl."
        }

    def state_dict(self) -> dict[str, Any]:
        return {
            "best": self._best,
            "start": self._start,
            "collapsed": self._collapsed,
            "start_digest": self._start_digest,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._best, self._start, self._collapsed = state["best"], state["start"], state["collapsed"]
        self._start_digest = state.get("start_digest")
