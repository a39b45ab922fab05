"""Train t5-small on MLQE-PE's English-German ratings, and on the same ratings shuffled.

    python -m benchmarks.mlqe_pe DOWNLOADS runs/mlqe-pe

The data is by Fomicheva et al. (2022), with their raters and editors, under CC0. Save these files
of github.com/sheffieldnlp/mlqe-pe, at commit 2a670a1, in DOWNLOADS:

    data/direct-assessments/train/en-de-train.tar.gz   as ratings-en-de-train.tar.gz
    data/direct-assessments/dev/en-de-dev.tar.gz       as ratings-en-de-dev.tar.gz
    data/post-editing/dev/en-de-dev.tar.gz             as post-edits-en-de-dev.tar.gz
"""

import argparse
import csv
import re
import tarfile
from functools import partial
from pathlib import Path

from benchmarks.single_runs import publish, tested
from mtgym.data import load_task
from mtgym.search import Translator
from mtgym.training import RunSettings, load_method, train

MODEL, EPISODES, TEST_SENTENCES = "hf:google-t5/t5-small", 2_400, 500


def lines(archive: Path, member: str) -> list[str]:
    with tarfile.open(archive) as packed:
        return packed.extractfile(member).read().decode().rstrip("\n").split("\n")


def rated(downloads: Path, split: str) -> list[dict[str, str]]:
    member = f"en-de-{split}/{split}.ende.df.short.tsv"
    table = lines(downloads / f"ratings-en-de-{split}.tar.gz", member)
    return list(csv.DictReader(table, delimiter="\t", quoting=csv.QUOTE_NONE))


def prepare(downloads: Path, log: Path, task: Path) -> None:
    """Write the ratings as a log, and the post-edits as a test set."""
    task.mkdir(parents=True, exist_ok=True)
    with log.open("w", encoding="utf-8", newline="") as file:
        rows = rated(downloads, "train")
        table = [(row["original"], row["translation"], row["mean"]) for row in rows]
        csv.writer(file).writerows([("source", "translation", "rating"), *table])

    # The post-edits are tokenised. BLEU splits off all their marks anyway, but for German quotes.
    edits = lines(downloads / "post-edits-en-de-dev.tar.gz", "en-de-dev/dev.pe")
    pairs = [
        (row["original"], re.sub("(?<=„) | (?=“)", "", edit))
        for row, edit in zip(rated(downloads, "dev"), edits, strict=True)
    ]
    for language, side in zip(("en", "de"), zip(*pairs, strict=True), strict=True):
        text = "\n".join(side[:TEST_SENTENCES]) + "\n"
        (task / f"test.{language}").write_text(text, encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("downloads", type=Path)
    parser.add_argument("out", type=Path)
    options = parser.parse_args()
    out = options.out
    prepare(options.downloads, out / "log.csv", out / "task")

    def trained(name: str):
        settings = RunSettings(
            init=MODEL,
            pair="en-de",
            log=str(out / "log.csv"),
            shuffle_rewards=name == "shuffled",
            episodes=EPISODES,
            evaluations=1,
        )
        return train(
            load_method("expert-iteration")(batch_size=32), out / name, settings, resume=True
        )

    models = {"none": partial(Translator.load, MODEL, pair="en-de")}
    models |= {name: partial(trained, name) for name in ("ratings", "shuffled")}
    task = str(out / "task")
    results = {name: tested(out / f"{name}.json", task, make) for name, make in models.items()}
    publish("mlqe-pe", results, load_task(task, "en-de").split("test").references, "shuffled")


if __name__ == "__main__":
    main()
