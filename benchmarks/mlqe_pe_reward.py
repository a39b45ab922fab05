"""Fit a reward model to MLQE-PE's English-German ratings, beside log-probability alone.

    python -m benchmarks.mlqe_pe_reward DOWNLOADS runs/mlqe-pe-reward

`mlqe_pe.py` credits the data, and says what to save in DOWNLOADS. Only the head is fitted, on a
frozen t5-small, to the raters' mean z-scores. A further control is the log-probability per token
under the system that wrote the translations, which comes with the data.
"""

import argparse
import json
from pathlib import Path

import numpy as np

from benchmarks.mlqe_pe import MODEL, rated
from benchmarks.single_runs import STORED
from mtgym.cli.main import main as mtgym

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("downloads", type=Path)
    parser.add_argument("out", type=Path)
    options = parser.parse_args()
    rows, log, judge = rated(options.downloads, "train"), options.out / "z.jsonl", options.out / "j"
    names = {"source": "original", "translation": "translation", "rating": "z_mean"}
    options.out.mkdir(parents=True, exist_ok=True)
    log.write_text(
        "".join(json.dumps({k: row[v] for k, v in names.items()}) + "\n" for row in rows)
    )
    flags = ["--init", MODEL, "--pair", "en-de", "--epochs", "0", "--held-out", "0.15"]
    mtgym(["fit-reward", str(log), *flags, "--out", str(judge)])

    own = np.corrcoef([[float(row[key]) for row in rows] for key in ("model_scores", "z_mean")])
    fitted = json.loads((judge / "reward.json").read_bytes())["fitted"]
    stored = {"format": 1, **fitted, "own_system_on_all_rows": own[0, 1]}
    (STORED / "mlqe-pe-reward.json").write_text(json.dumps(stored, indent=1) + "\n")
