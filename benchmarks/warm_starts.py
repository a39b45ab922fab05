"""Rebuild the shipped warm starts: train to convergence, keep the best on dev, store float16."""

import tempfile
from dataclasses import replace

from mtgym.cli.main import main
from mtgym.models import Checkpoint
from mtgym.models.checkpoint import SHIPPED

COMMANDS = {
    "pretrained": "train mle --init none --split warmup --steps 1000 --lr 4e-3 --evaluations 5",
    "pretrained-full": "train mle --init none --split train --steps 4000 --lr 4e-3 --evaluations 5",
}

if __name__ == "__main__":
    for name, command in COMMANDS.items():
        with tempfile.TemporaryDirectory() as run:
            main([*command.split(), "--out", run])
            replace(Checkpoint.load(run), training=None).save(SHIPPED[name], half=True)
        main(["evaluate", name])
