"""Measure what a method gains on test, over seeds, from the `last` checkpoint.

    python benchmarks/gains.py rloo --episodes 80000

Flags other than those below go to `mtgym train`. Runs go to a temporary folder unless --keep names
one. Choose settings on dev, with `mtgym train`; this command is for reporting.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

import torch

from mtgym.cli.main import main
from mtgym.models import Checkpoint
from mtgym.training import RunFolder, evaluate


def measure(method: str, flags: list[str], seeds: list[int], beam: int | None, out: Path) -> None:
    scores, seconds, start = [], [], 0.0
    for seed in seeds:
        folder = RunFolder(out / f"seed-{seed}")
        main(["train", method, "--out", str(folder.path), "--seed", str(seed), *flags])
        settings, records = folder.description()["settings"], folder.metrics()
        task = {"task": settings["task"], "pair": settings["pair"]}
        start = evaluate(
            settings["init"], beam=beam or Checkpoint.load(folder.last).beam, **task
        ).scores.bleu
        result = evaluate(folder.last, beam=beam).scores
        scores.append(result.bleu)
        seconds.append(records[-1]["seconds"])
        dev = " ".join(f"{each['dev_bleu']:.1f}" for each in records if "dev_bleu" in each)
        print(
            f"seed {seed}: test BLEU {result.bleu:.2f}, length ratio {result.length_ratio:.3f}, "
            f"{records[-1]['episodes']:,} episodes, {seconds[-1]:.0f} CPU s; dev {dev}",
            flush=True,
        )
    mean = statistics.mean(scores)
    print(
        f"{' '.join([method, *flags])}: {start:.2f} -> {mean:.2f} ({mean - start:+.2f}), "
        f"from {min(scores):.2f} to {max(scores):.2f}, {statistics.mean(seconds):.0f} CPU s a run",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("method")
    parser.add_argument("--seeds", default="1,2,3", help="separated by commas")
    parser.add_argument("--test-beam", type=int, help="for the warm start and the result alike")
    parser.add_argument("--keep", type=Path)
    options, train_flags = parser.parse_known_args()
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        measure(
            options.method,
            train_flags,
            [int(seed) for seed in options.seeds.split(",")],
            options.test_beam,
            options.keep or Path(scratch),
        )
