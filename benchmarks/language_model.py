"""Train SmolLM2-135M-Instruct with LoRA by several methods, and print a Markdown table.

Dev and test are fixed samples of the bundled task's, since decoding them whole would cost more
than training. Finished rows are kept in the folder, so the script can be started again.
"""

import argparse
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.speed.tables import print_table
from mtgym.bench.significance import Scored, scored
from mtgym.data import load_task
from mtgym.metrics import Bleu
from mtgym.search import Translator
from mtgym.training import RunSettings, evaluate, load_method, train

MODEL = "hf:HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT = "Spanish: {source}\nEnglish:"
SIZES = {"train": None, "dev": 60, "test": 250}
EPISODES = 960

_GROUPS = {"batch_size": 8, "samples": 4, "temperature": 0.7, "lr": 5e-4}
ROWS: dict[str, tuple[str, dict[str, Any]] | None] = {
    "none": None,
    "grpo": ("grpo", _GROUPS | {"kl": 0.0}),
    "rloo": ("rloo", _GROUPS | {"kl": 0.0}),
    "mrt": ("mrt", {"batch_size": 8, "candidates": 4, "sampling_temperature": 0.7, "lr": 5e-4}),
    "mert": ("mert", {}),
    "mle": ("mle", {"batch_size": 32, "lr": 5e-4}),
    "self-training": ("self-training", _GROUPS),
    "greedy-self-training": ("self-training", {"batch_size": 32, "greedy": True, "lr": 5e-4}),
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.language_model", description=__doc__)
    parser.add_argument("out", type=Path, help="the folder for the task and the runs")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS, help="run only these")
    options = parser.parse_args()
    task = _sampled_task(options.out / "task")
    results = {name: _result(name, task, options.out) for name in (*options.rows, "none")}

    bleu, references = Bleu(), load_task(task, "es-en").split("test").references
    samples = {
        name: scored(bleu, bleu.statistics(result["hypotheses"], references)[None])
        for name, result in results.items()
    }
    print_table(
        ["method", "test BLEU", "gain", "chrF", "length ratio", "episodes", "minutes"],
        [
            [
                name,
                f"{result['bleu']:.1f}",
                _gain(samples[name], samples["none"]),
                f"{result['chrf']:.1f}",
                f"{result['length_ratio']:.2f}",
                f"{result['episodes']:,}",
                f"{result['seconds'] / 60:.1f}",
            ]
            for name, result in results.items()
        ],
    )


def _sampled_task(folder: Path) -> str:
    folder.mkdir(parents=True, exist_ok=True)
    for name, size in SIZES.items():
        corpus = load_task("tatoeba").split(name)
        size = size or len(corpus)
        with (folder / f"{name}.jsonl").open("w", encoding="utf-8") as file:
            for index in (number * len(corpus) // size for number in range(size)):
                pair = {"es": corpus.sources[index], "en": corpus.references[index]}
                print(json.dumps({"translation": pair}), file=file)
    return str(folder.resolve())


def _result(name: str, task: str, out: Path) -> dict[str, Any]:
    path, row = out / f"{name}.json", ROWS[name]
    if not path.is_file():
        spent = {"episodes": 0, "seconds": 0.0}
        if row is None:
            translator = Translator.load(MODEL, pair="es-en", prompt=PROMPT)
        else:
            settings = RunSettings(
                task=task,
                pair="es-en",
                init=MODEL,
                prompt=PROMPT,
                lora=8,
                episodes=EPISODES,
                evaluations=1,
            )
            run = train(load_method(row[0])(**row[1]), out / name, settings, resume=True)
            translator = Translator.load(run.last)
            spent = {key: run.metrics()[-1][key] for key in spent}
        found = evaluate(translator, task=task)
        path.write_text(json.dumps(asdict(found.scores) | spent | {"hypotheses": found.hypotheses}))
    return json.loads(path.read_text())


def _gain(system: Scored, start: Scored) -> str:
    """With a 95% interval over the test sentences. One run says nothing of the seeds' spread."""
    low, high = np.quantile(system.resampled - start.resampled, [0.025, 0.975])
    return f"{system.scores[0] - start.scores[0]:+.1f} ({low:+.1f} to {high:+.1f})"


if __name__ == "__main__":
    main()
