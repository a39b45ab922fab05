"""Opening a run with its method, as it stood at the last checkpoint."""

import shlex
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mtgym.errors import MtgymError, require, warn
from mtgym.models import Checkpoint, Sequences
from mtgym.models.checkpoint_files import find_checkpoint
from mtgym.plugins import is_file_reference
from mtgym.training.context import Context
from mtgym.training.method import BaseMethod
from mtgym.training.played_split import dataset_of
from mtgym.training.registry import load_method, method_names
from mtgym.training.rollout import Batch, Rollout
from mtgym.training.run_state import RunState
from mtgym.training.runs.initial_model import saved_settings, settings_from_json
from mtgym.training.runs.run_folder import RunFolder
from mtgym.training.runs.upgrade import upgraded_state
from mtgym.training.settings import RunSettings
from mtgym.training.trainer import own_torch_state

_CODE_SETTINGS = ("reward", "shaping", "env")


@dataclass(frozen=True)
class LoadedRun:
    """A run's method and context at its last checkpoint, as `load_run` returns them."""

    method: BaseMethod
    """The method with its saved state, such as a critic. A bare `BaseMethod` if not loaded."""
    context: Context
    """The context to pass to the method's functions. It holds `decoder` and `checkpoint`."""

    @torch.no_grad()
    def values(self, sources: Sequences, targets: Sequences) -> Tensor | None:
        """(R, T) the critic's expected return before each token, or None without a critic.

        Each of the B sources has R / B targets in turn. Neither needs to be from the run's task.
        """
        context, unpaid = self.context, torch.zeros_like(targets.tokens, dtype=torch.float32)
        outside = np.full(len(sources), len(context.dataset))  # so that no reference is found
        caps = torch.full_like(sources.lengths, targets.tokens.shape[1])
        texts = list(map(context.tokenizer.decode, targets.tolist()))
        rollout = Rollout(Batch(outside, sources, caps), targets, unpaid, unpaid[:, 0], texts)
        try:
            return self.method.values(context, rollout)
        except IndexError as error:
            if not self.method.reads_references:
                raise
            raise MtgymError(
                "This critic reads references, so it cannot judge new text."
            ) from error


def load_run(
    run: str | Path,
    *,
    method: str | type[BaseMethod] | None = None,
    only_critic: bool = False,
    **settings: Any,
) -> LoadedRun:
    """Load a run's last checkpoint together with its method's state, such as a critic.

    For safety, user code that only the run's files name is not executed. Such a reward, shaping or
    method is left out with a warning, unless you name it here too. The run's wrappers are left out.

    Args:
        run: The run's folder, or its `last` checkpoint.
        method: The class, or `FILE.py:CLASS`, of a method that is not installed.
        only_critic: Skip loading the method if it does not define `values`, to save time.
        **settings: Fields of `RunSettings` to change, such as `device`, `reward` or
            `decoder_class`.
    """
    is_last = Path(run).name == RunFolder(run).last.name
    folder = RunFolder(find_checkpoint(run, last=True).parent if is_last else run)
    chosen = _settings(folder, {key: value for key, value in settings.items() if value is not None})
    checkpoint = Checkpoint.load(
        run, last=True, device=chosen.device, decoder_class=chosen.decoder_class
    )
    found = _method(folder, method, only_critic) if checkpoint.training else None
    task = settings.get("task") or checkpoint.task
    dataset = dataset_of(checkpoint, task, chosen.split, pair=checkpoint.pair)
    with own_torch_state(chosen):
        state = RunState(found or BaseMethod(), checkpoint, dataset, chosen)
    if found and checkpoint.training:
        found.load_state_dict(upgraded_state(checkpoint.training)["context"]["method"])
    return LoadedRun(state.method, state.context)


def _settings(folder: RunFolder, given: dict[str, Any]) -> RunSettings:
    plain = RunSettings()
    saved = settings_from_json(folder.description()["settings"]) if folder.exists() else plain
    reset = ["wrapper", "decoder_class", "device", "precision", "shuffle_rewards"]
    reset += ["log", "columns", "strict_budget"]
    for name in _CODE_SETTINGS:
        code = getattr(saved, name) or ""
        if name not in given and (is_file_reference(code) or (name == "env" and ":" in code)):
            flag = f"--{name} {shlex.quote(code)}"
            warn(f"The run's {name} is code, so it is left out unless you add {flag}")
            reset += [name, "env_option"] if name == "env" else [name]
    return replace(saved, **{name: getattr(plain, name) for name in reset} | given)


def _method(
    folder: RunFolder, given: str | type[BaseMethod] | None, only_critic: bool
) -> BaseMethod | None:
    if not folder.exists():
        require(given is None, f"{folder.path} is not a run's folder, so it has no method.")
        return None
    name = folder.description()["method"]
    if given is None and name not in method_names():
        warn(f"Values are left out. To see them, add --method FILE.py:{name}.")
        return None
    kind = given if isinstance(given, type) else load_method(given or name)
    if only_critic and kind.values is BaseMethod.values:
        return None
    method = saved_settings(folder, kind)[0]
    if given is None and ".py:" in repr(method.settings()):
        warn(f"The settings of {name} name code, so it is left out unless you add --method {name}.")
        return None
    return method
