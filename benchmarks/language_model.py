"""Train SmolLM2-135M-Instruct with LoRA by several methods, and print a Markdown table.

Dev and test are fixed samples of the bundled task's, since decoding them whole would cost more
than training. Finished rows are kept in the folder, so the script can be started again.
"""

import argparse
import json
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.single_runs import publish, tested
from mtgym.data import load_task
from mtgym.search import Translator
from mtgym.training import RunFolder, RunSettings, load_method, train

MODEL = "hf:HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT = "Spanish: {source}\nEnglish:"
SIZES = {"train": None, "dev": 60, "test": 250}
EPISODES = 960
MERT_EPISODES = 2_880  # six rounds. Its first only decodes dev, so two would show nothing

_GROUPS = {"batch_size": 8, "samples": 4, "temperature": 0.7, "lr": 5e-4}
ROWS: dict[str, tuple[str, dict[str, Any]] | None] = {
    "none": None,
    "grpo": ("grpo", _GROUPS | {"kl": 0.0}),
    "rloo": ("rloo", _GROUPS | {"kl": 0.0}),
    "mrt": ("mrt", {"batch_size": 8, "candidates": 4, "sampling_temperature": 0.7, "lr": 5e-4}),
    "beam": None,
    "mert": ("mert", {}),
    "mle": ("mle", {"batch_size": 32, "lr": 5e-4}),
    "self-training": ("self-training", _GROUPS),
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.language_model", description=__doc__)
    parser.add_argument("out", type=Path, help="the folder for the task and the runs")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS, help="run only these")
    options = parser.parse_args()
    task = _sampled_task(options.out / "task")
    results = {
        name: tested(options.out / f"{name}.json", task, partial(_model, name, task, options.out))
        for name in dict.fromkeys(["none", *options.rows])
    }
    publish("language-model", results, load_task(task, "es-en").split("test").references, "none")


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


def _model(name: str, task: str, out: Path) -> RunFolder | Translator:
    if (row := ROWS[name]) is None:
        untrained = Translator.load(MODEL, pair="es-en", prompt=PROMPT)
        untrained.checkpoint.beam = load_method("mert")().beam if name == "beam" else None
        return untrained
    start = {"init": MODEL, "prompt": PROMPT, "lora": 8}
    episodes = MERT_EPISODES if name == "mert" else EPISODES
    settings = RunSettings(task=task, pair="es-en", episodes=episodes, evaluations=1, **start)
    return train(load_method(row[0])(**row[1]), out / name, settings, resume=True)


if __name__ == "__main__":
    main()
