"""Reading run folders that earlier releases wrote. The rest of the package sees today's form."""

import hashlib
from pathlib import Path
from typing import Any

import torch

from mtgym.data import Corpus, Task
from mtgym.errors import warn
from mtgym.metrics.segmentation import DEFAULT_TOKENIZER
from mtgym.models import Sequences
from mtgym.models.checkpoint_files import FORMAT_VERSION
from mtgym.models.storage import load_tree
from mtgym.training.run_meter import RunMeter
from mtgym.training.store import EpisodeStore

_FIRST_NAME_COUNTS = (
    "source=source|src|original,translation=translation|hypothesis|mt|output|target,"
    "rating=rating|reward|score,log_prob=log_prob|logprob|log_probability|logp,text=exact"
)
_ADDED_SINCE = {
    "uses_teacher": False,
    "log_digest": None,
    "filters_data": False,  # it draws held-out pairs, and cuts a log's rows at the length cap
    "wrappers_act": False,  # they change only the pay, and see the references
    "reward_tokenize": DEFAULT_TOKENIZER,  # its setting chose the tokenizer of dev BLEU alone
}


def upgraded_description(run: dict[str, Any], last: Path) -> dict[str, Any]:
    """The content of `run.json`, with what an earlier release implied spelled out."""
    settings, own = dict(run["settings"]), run["method_settings"]
    settings.setdefault("select_by", "bleu")
    added = {key: value for key, value in _ADDED_SINCE.items() if key not in run}
    if settings.get("log") and "columns" not in settings:
        settings["columns"] = _FIRST_NAME_COUNTS
        if last.is_file():
            training = load_tree(last, FORMAT_VERSION, only=("training",))["training"]
            added["log_digest"] = training["context"]["log_digest"]
    if _has_implied_discount(own):
        own = own | {"gamma": 0.3 if settings["shaping"] else 1.0}
    return run | added | {"settings": settings, "method_settings": own}


def upgraded_state(training: dict[str, Any]) -> dict[str, Any]:
    """The trainer's state in a `last` checkpoint, with the keys that came later."""
    context = {"envs": None, "shapings": None, "other_ranks": []} | training["context"]
    context.setdefault("meter", RunMeter().state_dict())
    for rank in (context, *context["other_ranks"]):
        method = rank["method"] = {name: _upgraded_replay(x) for name, x in rank["method"].items()}
        if _has_implied_discount(method):  # the description's value then stands
            del method["gamma"]
    monitor = {"start_digest": None, "warm_start": None} | training["monitor"]
    return {"is_best": False} | training | {"context": context, "monitor": monitor}


def _upgraded_replay(state: Any) -> Any:
    """A replay buffer as its batches, if this is one that was saved as a single store."""
    if not isinstance(state, dict) or state.keys() != {"shape", "capacity", "store"}:
        return state
    store, (sources, each), kept = EpisodeStore(state["capacity"]), state["shape"], []
    store.load_state_dict(state["store"])
    for start in range(0, len(store), max(sources * each, 1)):
        episodes = store[start : start + sources * each]
        played = Sequences.from_lists([episode.tokens for episode in episodes])
        paid = played.unpack(torch.tensor([r for one in episodes for r in one.step_rewards]))
        kept.append(([one.source for one in episodes[::each]], played.tokens, played.lengths, paid))
    return {"kept": kept}


def _has_implied_discount(own: dict[str, Any]) -> bool:
    """Whether these are settings of `dqn` or `td-actor-critic` in which gamma is still None."""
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
