"""The options of the commands that open a trained model."""

from dataclasses import dataclass
from typing import Literal

import torch
from tyro.conf import Positional

from mtgym.errors import require
from mtgym.search import Translator


@dataclass(frozen=True)
class ModelOptions:
    run: Positional[str]
    """A run folder, a checkpoint file, pretrained or pretrained-full."""
    last: bool = False
    """Use the last checkpoint, and not the best on dev."""
    device: Literal["cpu", "cuda"] = "cpu"
    """Where the model runs."""
    threads: int = 1
    """torch threads."""
    feature: tuple[str, ...] = ()
    """FILE.py:FUNCTION, for each feature of your own that the run was tuned with."""

    def load(self) -> Translator:
        require(self.threads >= 1, f"threads must be positive, got {self.threads}.")
        torch.set_num_threads(self.threads)
        return Translator.load(self.run, last=self.last, device=self.device, features=self.feature)
