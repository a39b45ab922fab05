"""Watching a run on dev: its scores, its best checkpoint, and whether it has collapsed."""

import hashlib
import math
from typing import Any

import torch

from mtgym.data import Corpus
from mtgym.envs.episodes import mean_statistics
from mtgym.envs.user_wrappers import UNPAID
from mtgym.errors import require, warn
from mtgym.metrics import Bleu, score_corpus
from mtgym.metrics.metric_names import make_metrics
from mtgym.models import Checkpoint
from mtgym.rewards.base import history_of, needs_references, walk
from mtgym.scoring import segmentation_for
from mtgym.search import Translator
from mtgym.training.drift import Drift
from mtgym.training.played_split import SplitPlayer
from mtgym.training.precision import in_float32
from mtgym.training.run_state import RunState
from mtgym.training.runs.leaks import require_unread

_ALWAYS_LOGGED = ("bleu", "reward")
_WATCHED = ("dev_bleu", "dev_length_ratio")
_SAMPLE_TRANSLATIONS = 3
_COLLAPSED_SHARE = 0.8
_UNTRAINED_BLEU = 5.0  # a model that starts below this has nothing to lose


class DevMonitor:
    def __init__(self, run: RunState) -> None:
        context = run.context
        self._method, self._context, self._meter = run.method, context, run.budget.meter
        self._reward = run.environment.true_reward
        self._start_digest: str | None = self._digest()
        self._bleu = Bleu(tokenize=context.settings.bleu_tokenize)
        self._best = -math.inf
        self._start: dict[str, float] = {}
        self._collapsed = False
        settings, task = context.settings, context.dataset.task
        if read := history_of(self._reward):  # a learned reward would pass it on
            require_unread(read, task)
            require(
                read[-1].pair == task.pair or None in (read[-1].pair, task.pair),
                f"The reward's model is for {read[-1].pair}, and the task is {task.pair}.",
            )
        self._select_by = settings.select_by or "bleu"
        names = [name for name in (*settings.metric, self._select_by) if name not in _ALWAYS_LOGGED]
        self._further = make_metrics(names, device=settings.device)
        self._dev = dev = task.split("dev") if task.has_split("dev") else None
        if dev is None:
            warn(f"{task.name} has no dev split, so the best checkpoint is simply the latest.")
            return
        self._drift = Drift(run.method, context.decoder, dev.sources)
        for name, metric in self._further.items():
            if metric.needs_references:
                dev.require_references(f"The metric {name}")
        # Where only train has references, a user's reward is likely to read them.
        self._can_pay = dev.has_references or not (
            needs_references(self._reward) or context.dataset.corpus.has_references
        )
        compares = any(each.needs_groups for each in walk(self._reward))  # dev has no groups
        if (settings.log or compares) and self._select_by != "reward":
            self._can_pay = False
        self._player, environment = None, run.environment
        if environment.is_interactive:
            self._can_pay |= bool(settings.env)
            reward = self._reward if self._can_pay else UNPAID
            given = reward if settings.passes_reward else None
            self._player = SplitPlayer(environment.problem, context.checkpoint, task, "dev", given)
        if self._select_by == "reward" and not self._can_pay:
            dev.require_references("Selecting by the reward")
        if self._select_by == "bleu" and not dev.has_references:
            warn(
                f"{dev.origin} has no references, so the best checkpoint is simply the latest. "
                "To choose it on dev, add --select-by reward."
            )

    def evaluate(self) -> tuple[dict[str, Any], bool]:
        """Score dev, and return what to log and whether this model is the best so far."""
        if (dev := self._dev) is None:
            return {}, True
        checkpoint = self._method.decoded_checkpoint(self._context)
        with in_float32(self._context.decoder):
            hypotheses, record = (self._play if self._player else self._translate)(checkpoint, dev)
        record |= self._score(hypotheses, dev)
        record = {f"dev_{name}": value for name, value in record.items()}
        record |= {} if self._player else self._drift.measure(checkpoint)
        record["translations"] = [
            {
                "source": dev.sources[i],
                "hypothesis": hypotheses[i],
                "reference": next(iter(dev.references[i]), ""),
            }
            for i in range(0, len(dev), -(-len(dev) // _SAMPLE_TRANSLATIONS))
        ]
        if dev.has_references and not self._context.settings.env:  # that may pay for less BLEU
            record |= self._check_collapse({name: record[name] for name in _WATCHED})
        return record, self._is_best(record)

    def _translate(self, checkpoint: Checkpoint, dev: Corpus) -> tuple[list[str], dict[str, Any]]:
        hypotheses = Translator(checkpoint).translate(dev.sources)
        record = {}
        if self._can_pay:
            paid = self._reward.preview(dev.sources, hypotheses, dev.references)
            record["reward"] = float(paid.scores.mean())
            record |= {f"reward/{name}": float(x.mean()) for name, x in paid.parts.items()}
        return hypotheses, record

    def _play(self, checkpoint: Checkpoint, dev: Corpus) -> tuple[list[str], dict[str, Any]]:
        assert self._player
        played = self._player.play(checkpoint.decoder)
        numbers = {f"statistics/{name}": x for name, x in played.statistics.items()}
        if self._can_pay:
            numbers |= {name.replace("score", "reward", 1): x for name, x in played.scores.items()}
            numbers["reward"] = played.returns
        return played.hypotheses, mean_statistics(numbers)

    def _score(self, hypotheses: list[str], dev: Corpus) -> dict[str, Any]:
        if not dev.has_references:
            return {
                name: metric.corpus_score(hypotheses, dev.references, sources=dev.sources)
                for name, metric in self._further.items()
            }
        pair, checkpoint = self._context.dataset.task.pair, self._context.checkpoint
        bleu = self._bleu.adapted(segmentation_for(pair, self._bleu.given_tokenize, checkpoint))
        scores = score_corpus(
            hypotheses, dev.references, bleu=bleu, further=self._further, sources=dev.sources
        )
        usual = ("bleu", "chrf", "ter", "length_ratio", "signature")
        return {name: getattr(scores, name) for name in usual} | scores.further

    def _is_best(self, record: dict[str, Any]) -> bool:
        """Update the best score. The later model wins a tie, as BLEU may be 0 throughout."""
        score = record.get(f"dev_{self._select_by}", 0.0)
        metric = self._further.get(self._select_by)
        merit = -score if metric and not metric.higher_is_better else score
        is_best, self._best = merit >= self._best, max(self._best, merit)
        return is_best

    def forget_best(self) -> None:
        self._best = -math.inf

    def check_trained(self) -> dict[str, str]:
        """Return a warning if the run never changed the model that is scored."""
        if self._digest() != self._start_digest:
            return {}
        if self._meter.is_closed and self._context.spent.steps == 1:
            return {"warning": "The budget is smaller than one update, so nothing was learned."}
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
        """Return a warning if dev BLEU or the length ratio has just collapsed."""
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
            f"{' and '.join(fallen)}. Try a lower --lr or, where there is one, a higher --kl."
        }

    def state_dict(self) -> dict[str, Any]:
        return {
            "best": self._best,
            "start": self._start,
            "collapsed": self._collapsed,
            "start_digest": self._start_digest,
            "warm_start": self._drift.state_dict() if self._dev else None,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._best, self._start, self._collapsed = state["best"], state["start"], state["collapsed"]
        self._start_digest = state["start_digest"]
        if self._dev:
            self._drift.load_state_dict(state["warm_start"])
