"""Playing a policy on a whole split, and what to report of it."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode

from mtgym.data import Corpus
from mtgym.envs.shells import IDLE
from mtgym.errors import require
from mtgym.metrics import Bleu
from mtgym.metrics.latency import gain_over_curve
from mtgym.problems.policies import LONGEST_WAIT, read_all, wait_k

SIMULTANEOUS = "mtgym/Simultaneous-v0"
_ROWS = 256


@dataclass(frozen=True)
class Played:
    """What a policy did on each sentence of a split."""

    bleu: float
    """Corpus BLEU, from 0 to 100."""
    statistics: dict[str, float]
    """The mean of each statistic: `dal`, `laal`, `al` and `ap`, or none for a shortlist."""
    mean_return: float
    """The mean pay of an episode."""
    hypotheses: list[str] = field(repr=False)
    """The translations."""
    delays: list[tuple[int, ...]] = field(repr=False)
    """For each word of each translation, the source words read before it. Empty for a shortlist."""
    corpus: Corpus = field(repr=False)
    """The sources and references."""

    def gain(self, curve: Sequence["Played"], lag: str = "dal") -> float:
        """Return the BLEU above a curve, such as `wait_k_curve`'s, at the same lag."""
        require(lag in self.statistics, f"There is no {lag} to compare at.")
        require(
            all(each.corpus.digest == self.corpus.digest for each in curve),
            "The curve was measured on other sentences.",
        )
        points = [(each.statistics[lag], each.bleu) for each in curve]
        return gain_over_curve(self.statistics[lag], self.bleu, points)

    def write_simuleval(self, folder: str | Path) -> None:
        """Write `instances.log` and `config.yaml`, for `simuleval --score-only --output FOLDER`."""
        require(bool(self.delays), f"Only {SIMULTANEOUS} has delays to log.")
        rows = zip(
            self.corpus.sources, self.corpus.references, self.hypotheses, self.delays, strict=True
        )
        instances = (
            {
                "index": index,
                "prediction": " ".join(hypothesis.split()),
                "delays": delays,
                "elapsed": [0] * len(delays),
                "prediction_length": len(delays),
                "reference": " ".join(references[0].split()),
                "source": source,
                "source_length": len(source.split()),
            }
            for index, (source, references, hypothesis, delays) in enumerate(rows)
        )
        folder = Path(folder).expanduser()
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "instances.log").write_text("".join(json.dumps(e) + "\n" for e in instances))
        (folder / "config.yaml").write_text("source_type: text\ntarget_type: text\n")


def play(policy: Any, env_id: str = SIMULTANEOUS, *, split: str = "test", **options: Any) -> Played:
    """Play each sentence of a split once, many at a time, and score the translations.

    Args:
        policy: A function from (B, F) observations to (B,) actions, or a Stable-Baselines3 model,
            whose `predict` is called deterministically.
        env_id: `mtgym/Simultaneous-v0` or `mtgym/Shortlist-v0`.
        **options: The environment's other arguments, such as `task` and `init`.
    """
    return _play(policy, _make(env_id, split, options))


def wait_k_curve(*, split: str = "test", **options: Any) -> list[Played]:
    """Play wait-1, wait-2 and so on, and last the policy that reads everything first."""
    envs = _make(SIMULTANEOUS, split, options)
    longest = max(len(source.split()) for source in envs.unwrapped.dataset.corpus.sources)
    policies = [wait_k(k) for k in range(1, min(longest, LONGEST_WAIT) + 1)]
    return [_play(policy, envs) for policy in (*policies, read_all)]


def plot_quality_latency(
    path: str | Path, series: Mapping[str, Sequence[tuple[float, float]]]
) -> None:
    """Draw BLEU against DAL into an image file, with a line for each series of `(dal, bleu)`."""
    from matplotlib.figure import Figure  # only drawing pays for the import

    figure = Figure(figsize=(6.4, 4.2), layout="constrained")
    axes = figure.subplots()
    for label, points in series.items():
        axes.plot(*zip(*sorted(points), strict=True), marker="o", label=label.replace("$", r"\$"))
    axes.set(xlabel="DAL, in source words", ylabel="BLEU")
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(Path(path).expanduser())


def _make(env_id: str, split: str, options: dict[str, Any]) -> Any:
    mode = AutoresetMode.DISABLED
    return gymnasium.make_vec(env_id, _ROWS, split=split, autoreset_mode=mode, **options)


def _play(policy: Any, envs: Any) -> Played:
    dataset, total = envs.unwrapped.dataset, 0.0
    corpus, endings = dataset.corpus, {}
    corpus.require_references("Scoring a policy")
    for start in range(0, len(corpus), _ROWS):
        indices = np.arange(start, start + _ROWS)
        observations, _ = envs.reset(
            options={"index": np.where(indices < len(corpus), indices, IDLE)}
        )
        while len(endings) < min(start + _ROWS, len(corpus)):
            is_sb3 = hasattr(policy, "predict")
            actions = (
                policy.predict(observations, deterministic=True)[0]
                if is_sb3
                else policy(observations)
            )
            observations, rewards, ended, _, info = envs.step(actions)
            total += rewards.sum()
            endings |= {indices[row]: (info, row) for row in np.flatnonzero(ended)}
    ordered = [endings[index] for index in range(len(corpus))]
    hypotheses = [info["hypothesis"][row] for info, row in ordered]
    delays = [info["delays"][row] for info, row in ordered if "delays" in info]
    statistics = {
        name: float(np.mean([info["statistics"][name][row] for info, row in ordered]))
        for name in envs.unwrapped._rules.statistic_names
    }
    bleu = Bleu().adapted(envs.unwrapped._rules._segmentation)
    score = bleu.corpus_score(hypotheses, corpus.references)
    return Played(float(score), statistics, float(total / len(corpus)), hypotheses, delays, corpus)
