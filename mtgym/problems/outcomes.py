"""What to report of a simultaneous translation, besides its BLEU and its lags."""

import json
from pathlib import Path
from typing import Any

import gymnasium
from gymnasium.vector import AutoresetMode

from mtgym.envs import evaluate_policy
from mtgym.errors import require
from mtgym.metrics import Bleu
from mtgym.metrics.corpus import Evaluation
from mtgym.metrics.latency import gain_over_curve
from mtgym.problems.policies import LONGEST_WAIT, read_all, wait_k

SIMULTANEOUS = "mtgym/Simultaneous-v0"
_SIMULEVAL_CONFIG = "source_type: text\ntarget_type: text\n"


def gain_over_wait_k(result: Evaluation, *, bleu: Bleu | None = None, **options: Any) -> float:
    """Return the BLEU above wait-k's curve at the same DAL.

    The curve joins wait-1, wait-2 and so on, and last the policy that reads everything first.

    Args:
        result: From `evaluate_policy` or `evaluate`.
        bleu: As for those.
        **options: The environment's `split`, and its `task`, `pair` and `init` if they were given.
    """
    require("dal" in result.statistics, f"Only a result of {SIMULTANEOUS} has a lag to compare at.")
    envs: Any = gymnasium.make_vec(
        SIMULTANEOUS, 256, autoreset_mode=AutoresetMode.DISABLED, **options
    )
    corpus, lag, curve = envs.unwrapped.dataset.corpus, result.statistics["dal"], []
    require(
        corpus.sources == result.sources,
        f"The result is not of {corpus.origin}. Give its environment's split and task.",
    )
    for policy in (*map(wait_k, range(1, LONGEST_WAIT + 1)), read_all):
        point = evaluate_policy(policy, envs, bleu=bleu)
        curve.append((point.statistics["dal"], point.scores.bleu))
        if point.statistics["dal"] >= lag:  # longer waits cannot change the curve up to here
            break
    return gain_over_curve(lag, result.scores.bleu, curve)


def write_simuleval(result: Evaluation, folder: str | Path) -> None:
    """Write `instances.log` and `config.yaml`, for `simuleval --score-only --output FOLDER`.

    The format has room for one reference, so the log holds each sentence's first.
    """
    require(
        bool(result.infos) and all("delays" in info for info in result.infos),
        f"Only a result of {SIMULTANEOUS}, with text_info=True, has delays to log.",
    )
    rows = zip(result.sources, result.references, result.infos, strict=True)
    instances = (
        {
            "index": index,
            "prediction": " ".join(info["hypothesis"].split()),
            "delays": info["delays"],
            "elapsed": [0] * len(info["delays"]),
            "prediction_length": len(info["delays"]),
            "reference": " ".join(references[0].split()),
            "source": source,
            "source_length": len(source.split()),
        }
        for index, (source, references, info) in enumerate(rows)
    )
    folder = Path(folder).expanduser()
    config = folder / "config.yaml"
    require(
        not config.exists() or config.read_text(errors="replace") == _SIMULEVAL_CONFIG,
        f"{config} holds other settings, which would be lost. Choose another folder.",
    )
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "instances.log").write_text("".join(json.dumps(each) + "\n" for each in instances))
    config.write_text(_SIMULEVAL_CONFIG)
