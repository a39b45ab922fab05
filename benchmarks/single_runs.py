"""Comparing single runs of a model that is too large to train under several seeds."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from benchmarks.speed.tables import print_table
from mtgym.bench.results.significance import contributions, crossed_test, scored
from mtgym.metrics import Bleu
from mtgym.search import Translator
from mtgym.training import RunFolder, evaluate

STORED = Path(__file__).parent / "studies"
_CELLS = {
    "test BLEU": "{bleu:.1f}",
    "gain": "{gain:+.1f} ± {margin:.1f}",
    "chrF": "{chrf:.1f}",
    "length ratio": "{length_ratio:.2f}",
    "episodes": "{episodes:,}",
    "CPU s": "{seconds:.0f}",
}


def tested(path: Path, task: str, make: Callable[[], RunFolder | Translator]) -> dict[str, Any]:
    """The test result of a run's last checkpoint, or of an untrained model, kept in `path`."""
    if not path.is_file():
        model, spent = make(), {"episodes": 0, "seconds": 0.0}
        if isinstance(model, RunFolder):
            spent = {key: model.metrics()[-1][key] for key in spent}
            model = Translator.load(model.last)
        found = evaluate(model, task=task)
        path.write_text(json.dumps(asdict(found.scores) | spent | {"hypotheses": found.hypotheses}))
    return json.loads(path.read_bytes())


def publish(
    name: str, results: dict[str, dict[str, Any]], references: Sequence[Sequence[str]], against: str
) -> None:
    """Store and print the scores. A gain's 95% interval is over the test sentences alone."""
    bleu, systems, rows = Bleu(), {}, {}
    for label, result in results.items():
        statistics = bleu.statistics(result["hypotheses"], references)
        systems[label] = scored(contributions(bleu, statistics[None]), is_fixed=True)
    for label, result in results.items():
        gain = crossed_test(systems[label], systems[against])
        own = {key: result[key] for key in ("bleu", "chrf", "length_ratio", "episodes", "seconds")}
        own |= {"gain": gain.mean, "margin": gain.margin}
        rows[label] = {key: round(value, 3) for key, value in own.items()}
    stored = {"format": 1, "sentences": len(references), "against": against, "rows": rows}
    (STORED / f"{name}.json").write_text(json.dumps(stored, indent=1) + "\n")
    print_table(
        ["method", *_CELLS],
        [[label, *(cell.format(**row) for cell in _CELLS.values())] for label, row in rows.items()],
    )
