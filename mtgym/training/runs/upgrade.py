"""Reading run folders that earlier releases wrote. The rest of the package sees today's form."""

import hashlib
from pathlib import Path
from typing import Any

from mtgym.data import Corpus, Task
from mtgym.errors import warn
from mtgym.metrics.segmentation import DEFAULT_TOKENIZER
from mtgym.models.checkpoint_files import FORMAT_VERSION, checkpoint_path
from mtgym.models.storage import load_tree

_FIRST_NAME_COUNTS = (
    "source=source|src|original,translation=translation|hypothesis|mt|output|target,"
    "rating=rating|reward|score,log_prob=log_prob|logprob|log_probability|logp"
)
_ADDED_SINCE = {
    "uses_teacher": False,
    "filters_data": False,  # it draws held-out pairs, and cuts a log's rows at the length cap
    "wrappers_act": False,  # they change only the pay, and see the references
    "reward_tokenize": DEFAULT_TOKENIZER,  # its setting chose the tokenizer of dev BLEU alone
}


def upgraded_description(run: dict[str, Any]) -> dict[str, Any]:
    """The content of `run.json`, with what an earlier release implied spelled out."""
    settings, own = run["settings"], run["method_settings"]
    if settings.get("log"):
        settings = {"columns": _FIRST_NAME_COUNTS} | settings
    if _has_implied_discount(own):
        own = own | {"gamma": 0.3 if settings["shaping"] else 1.0}
    return _ADDED_SINCE | run | {"settings": settings, "method_settings": own}


def upgraded_state(training: dict[str, Any]) -> dict[str, Any]:
    """The trainer's state in a `last` checkpoint, with the keys that came later."""
    context, method = training["context"], training["context"]["method"]
    if _has_implied_discount(method):  # the description's value then stands
        method = {name: value for name, value in method.items() if name != "gamma"}
    return (
        {"is_best": False}
        | training
        | {
            "context": context | {"method": method},
            "monitor": {"start_digest": None, "warm_start": None} | training["monitor"],
        }
    )


def _has_implied_discount(own: dict[str, Any]) -> bool:
    """Whether these are of `dqn`, `td-actor-critic` or a subclass, and leave gamma to shaping."""
    return "head_lr_factor" in own and own.get("gamma", 1) is None


def sources_digest(train: Corpus | None) -> str | None:
    """The hash of the sources of `train`, in any order, that older runs hold as `train_digest`."""
    return hashlib.sha256("\n".join(sorted(train.sources)).encode()).hexdigest() if train else None


def changed_splits(run: dict[str, Any], records: list[dict[str, Any]], task: Task) -> list[str]:
    """The splits that have changed under a run which has no `split_digests`.

    It goes by the run's hash of the sources, and by the sentences of dev in its log.
    """
    began_at = run["settings"]["task"]
    if task.name == began_at and not Path(began_at).is_absolute():
        return []
    train, dev = (task.split(name) if task.has_split(name) else None for name in ("train", "dev"))
    if task.name != began_at and run.get("train_digest") != sources_digest(train):
        return ["train"]
    pairs = zip(dev.sources, dev.references, strict=True) if dev else ()
    present = {(source, next(iter(references), "")) for source, references in pairs}
    logged = (each for record in records for each in record.get("translations", ()))
    if any((each["source"], each["reference"]) not in present for each in logged):
        return ["dev"]
    warn("The run began without a record of its data, so only a part of it could be compared.")
    return []


def trained_on_file(run: str | Path, log: Path) -> bool:
    """Whether a run was trained on this very file. Older checkpoints do not hold a log's rows."""
    path = Path(run).expanduser()
    last = checkpoint_path(path.parent if path.is_file() else path, last=True)
    if not (last.is_file() and log.is_file()):
        return False
    training = load_tree(last, FORMAT_VERSION, only=("training",))["training"]
    with log.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return bool(training) and training["context"].get("log_digest") == digest
