"""Small runs on `tiny`, and what two runs must share to count as the same."""

import torch

from mtgym.models import Checkpoint, TransformerConfig
from mtgym.training import RunSettings

TINY = RunSettings(task="tiny", model=TransformerConfig(16, 2, 32, 1, 1), steps=6, evaluations=3)


def weights(run):
    decoder = Checkpoint.load(run.last).decoder
    return torch.nn.utils.parameters_to_vector(decoder.parameters())


def untimed(run):
    timed = ("seconds", "episodes_per_second")
    return [{k: v for k, v in record.items() if k not in timed} for record in run.metrics()]


def outcome(run):
    tuned = Checkpoint.load(run.last).log_linear or {}
    return weights(run).tolist(), tuned.get("weights"), run.best.read_bytes(), untimed(run)


def interrupt_at(step, error=KeyboardInterrupt):
    def listen(record):
        if record["steps"] == step:
            raise error

    return listen
