"""Train and test an agent with whichever mtgym is on the path.

The budget is not strict, since the earlier release has no such budget: both pay for every episode.
It prints a line at each pause and waits for one, so that two runs can take turns.
"""

import json
import sys
import tempfile
import time
from importlib import import_module
from typing import Any

from mtgym.training import RunSettings, evaluate, load_method, train

TASK, DECODINGS = "tatoeba-core", ("greedy", "beam(5, length_penalty=dev)")
UPDATES_IN_A_TURN = 5


def main(name: str, episodes: int) -> None:
    method = load_method(name)(**({"gamma": 0.3} if name == "dqn" else {}))
    settings = RunSettings(
        task=TASK,
        init=f"pretrained-{TASK}",
        shaping="potential" if name == "dqn" else None,
        episodes=episodes,
        evaluations=2,
        seed=1,
    )
    last, bleu = {}, []

    def on_step(record: dict[str, Any]) -> None:
        last.update(record)
        if record["steps"] % UPDATES_IN_A_TURN == 0:
            input("\n")

    import_module("torch._dynamo")  # a benchmark imports it once for all runs
    started = time.process_time()
    with tempfile.TemporaryDirectory() as run:
        train(method, run, settings, on_step=on_step)
        for decoding in DECODINGS:
            input("\n")
            bleu.append(evaluate(run, decode=decoding).scores.bleu)
    result = {"seconds": time.process_time() - started, "bleu": bleu, "steps": last["steps"]}
    print(json.dumps(result | {"episodes": last["episodes"], "settings": method.settings()}))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
