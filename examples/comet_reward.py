"""A scorer in another Python environment: COMET, whose requirements conflict with mtgym's.

python -m venv comet-env && comet-env/bin/pip install unbabel-comet
COMET_PYTHON=comet-env/bin/python mtgym train rloo --out run --reward examples/comet_reward.py:comet

mtgym imports this file, which starts itself once under the other Python. They exchange one line of
JSON for each rollout. For another scorer, change `serve`.
"""

import json
import os
import subprocess
import sys
from functools import cache

MODEL = os.environ.get("COMET_MODEL", "Unbabel/wmt22-comet-da")


def serve() -> None:
    """Runs in the other environment, until mtgym exits and so closes the pipe."""
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever the library prints must not be taken for an answer
    from comet import download_model, load_from_checkpoint

    model = load_from_checkpoint(download_model(MODEL))
    gpus = int(os.environ.get("COMET_GPUS", "0"))
    for line in sys.stdin:
        scores = model.predict(
            json.loads(line), batch_size=32, gpus=gpus, progress_bar=False
        ).scores
        print(json.dumps([float(score) for score in scores]), file=answers, flush=True)


@cache
def server() -> subprocess.Popen:
    if "COMET_PYTHON" not in os.environ:
        raise RuntimeError("Set COMET_PYTHON to the Python that has unbabel-comet installed.")
    command = [os.environ["COMET_PYTHON"], __file__]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def ask(sources: list[str], hypotheses: list[str], references: list[list[str]]) -> list[float]:
    rows = [
        {"src": source, "mt": hypothesis} | ({"ref": each[0]} if each else {})
        for source, hypothesis, each in zip(sources, hypotheses, references, strict=True)
    ]
    process = server()
    if process.poll() is None:
        process.stdin.write(json.dumps(rows).encode() + b"\n")
        process.stdin.flush()
        if answer := process.stdout.readline():
            return json.loads(answer)
    raise RuntimeError(f"The scorer stopped with status {process.wait()}. Its message is above.")


if __name__ == "__main__":
    serve()
else:
    from mtgym.rewards import batched

    comet = batched(ask)
