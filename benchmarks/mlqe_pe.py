"""Turn MLQE-PE's English-German data into a log of ratings and a test set of post-edits.

    python benchmarks/mlqe_pe.py DOWNLOADS runs/mlqe-pe [--sentences 300]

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
from pathlib import Path

from mtgym.models import Checkpoint


def lines(archive: Path, member: str) -> list[str]:
    with tarfile.open(archive) as packed:
        return packed.extractfile(member).read().decode().rstrip("\n").split("\n")


def rated(downloads: Path, split: str) -> list[dict[str, str]]:
    member = f"en-de-{split}/{split}.ende.df.short.tsv"
    table = lines(downloads / f"ratings-en-de-{split}.tar.gz", member)
    return list(csv.DictReader(table, delimiter="\t", quoting=csv.QUOTE_NONE))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("downloads", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--sentences", type=int, default=1000, help="post-edits in the test set")
    options = parser.parse_args()
    task = options.out / "task"
    task.mkdir(parents=True)

    with (options.out / "log.csv").open("w", encoding="utf-8", newline="") as file:
        rows = rated(options.downloads, "train")
        table = [(row["original"], row["translation"], row["mean"]) for row in rows]
        csv.writer(file).writerows([("source", "translation", "rating"), *table])

    # The post-edits are tokenised. BLEU splits off all their marks anyway, but for German quotes.
    edits = lines(options.downloads / "post-edits-en-de-dev.tar.gz", "en-de-dev/dev.pe")
    pairs = [
        (row["original"], re.sub("(?<=„) | (?=“)", "", edit))
        for row, edit in zip(rated(options.downloads, "dev"), edits, strict=True)
    ]
    for language, side in zip(("en", "de"), zip(*pairs, strict=True), strict=True):
        text = "\n".join(side[: options.sentences]) + "\n"
        (task / f"test.{language}").write_text(text, encoding="utf-8")
    Checkpoint.load("hf:google-t5/t5-small", pair="en-de").save(options.out / "t5.safetensors")


if __name__ == "__main__":
    main()
