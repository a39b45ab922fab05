"""Reading the checkpoints and exports of earlier releases as they were made."""

import filecmp
import json
from dataclasses import asdict, replace
from itertools import compress
from pathlib import Path
from typing import Any

from mtgym.data.length_cap import LEAST_RATIO
from mtgym.data.tasks import DEFAULT_TASK
from mtgym.data.tokenizers.huggingface import read_tokenizer
from mtgym.errors import MtgymError
from mtgym.models.checkpoint_files import FORMAT_VERSION, SHIPPED, checkpoint_path, find_checkpoint
from mtgym.models.decoder import Decoder
from mtgym.models.history import History, TrainedOn, history_from_plain, of_decoder
from mtgym.models.huggingface.library_decoder import LibraryDecoder
from mtgym.models.huggingface.loading import SCHEME, resolved_name
from mtgym.models.huggingface.reading import opening
from mtgym.models.storage import load_tree

_SHIPPED_SPLITS = {"pretrained": "warmup", "pretrained-full": "train"}
_ADDED_KEYS = {"log_linear": None, "beam": None, "problem": None, "length_ratio": LEAST_RATIO}


def upgrade_checkpoint(tree: dict[str, Any], path: Path) -> dict[str, Any]:
    """Return a checkpoint's content with every key of today."""
    tree = _ADDED_KEYS | tree
    if "history" not in tree:
        tree["history"] = [asdict(each) for each in history_from_run(tree, path)]
    tree["bleu_tokenize"] = tree.get("bleu_tokenize") or _tokenizer_of_run(path)
    return tree


def upgrade_kind(packed: dict[str, Any]) -> dict[str, Any]:
    """Return a packed decoder under today's name for its class."""
    return packed | {"kind": "seq2seq"} if packed["kind"] == "huggingface" else packed


def upgrade_decoder(decoder: Decoder) -> None:
    """Find out what a Hugging Face model's checkpoint did not record."""
    if isinstance(decoder, LibraryDecoder):
        tokenizer, config = decoder.tokenizer, decoder.model.config.get_text_config()
        limit = getattr(config, "max_position_embeddings", None) or 0
        if tokenizer.framing.positions is None and limit > 0:
            tokenizer.framing = replace(tokenizer.framing, positions=limit)
        if not decoder.abilities:
            decoder.probe()


def upgrade_optimizer(training: dict[str, Any] | None, decoder: Decoder) -> None:
    """Take Marian's fixed positions out of a run's optimiser, which once listed them."""
    optimizer = training and training["context"]["optimizer"]
    if optimizer and isinstance(decoder, LibraryDecoder):
        group, weights = optimizer["param_groups"][0], list(decoder.parameters())
        if len(group["params"]) == len(weights):
            group["params"] = [*compress(group["params"], (w.requires_grad for w in weights))]


def upgrade_export(noted: dict[str, Any], run: str) -> dict[str, Any]:
    """Return what the export `hf:DIR` noted beside its model, with every key of today."""
    if noted.get("prompt") and "starts_prompt" not in noted:
        # Any special token at the head of a prompt took the place of the start token.
        with opening(run):
            specials = read_tokenizer(resolved_name(run).removeprefix(SCHEME)).all_special_tokens
        noted = noted | {"starts_prompt": not noted["prompt"].startswith(tuple(specials))}
    return noted and {"length_ratio": LEAST_RATIO} | noted


def read_history(path: Path, descendants: tuple[Path, ...] = ()) -> History:
    """From the checkpoint or, for a file saved without one, as far as its run tells."""
    saved = load_tree(path, FORMAT_VERSION, only=("task", "pair", "history"))
    if "history" in saved:
        return history_from_plain(saved["history"])
    return history_from_run(saved, path, descendants)


def added_by(run: dict[str, Any], descendants: tuple[Path, ...] = ()) -> History:
    """What a run adds to the history of its warm start, by the names in its `run.json`."""
    settings, own = run["settings"], run["method_settings"]
    entry = TrainedOn(
        settings["task"],
        settings["pair"],
        "log" if settings.get("log") else settings["split"],
        references=bool(run.get("reads_references")),
        train_digest=run.get("train_digest"),
    )
    if run.get("family") != "log-linear":
        return (entry,)
    read = [
        each
        for decoder in own.get("decoder", ())
        for each in of_decoder(_history_of(decoder, descendants))
    ]
    read += [replace(entry, split=split) for split in (own.get("feature_split", "dev"), "dev")]
    return tuple(replace(each, features_only=True) for each in read)


def _history_of(run: str, descendants: tuple[Path, ...]) -> History:
    """The history of a model that a run names, or nothing if it cannot be read."""
    try:
        return () if run == "none" else read_history(find_checkpoint(run), descendants)
    except MtgymError:  # hf:NAME, or a run that is gone
        return ()


def history_from_run(
    saved: dict[str, Any], path: Path, descendants: tuple[Path, ...] = ()
) -> History:
    """The history of a checkpoint that was saved without one, as far as its run tells."""
    for name, split in _SHIPPED_SPLITS.items():
        if _same_content(path, SHIPPED[name]):
            return (TrainedOn(DEFAULT_TASK, "es-en", split, references=True),)
    path = path.resolve()
    of_run = (checkpoint_path(path.parent, last=last) for last in (False, True))
    if path not in descendants and any(_same_content(path, each) for each in of_run):
        try:
            run = json.loads((path.parent / "run.json").read_bytes())
            before = _history_of(run["settings"]["init"], (*descendants, path))
            return (*of_decoder(before), *added_by(run, (*descendants, path)))
        except (OSError, ValueError, KeyError, TypeError):
            pass  # a checkpoint opens whatever has become of its folder
    return (TrainedOn(saved["task"], saved["pair"], None),)


def _tokenizer_of_run(path: Path) -> str | None:
    """The BLEU tokenizer that a checkpoint's run was given. 13a was only the default."""
    if path not in (checkpoint_path(path.parent, last=last) for last in (True, False)):
        return None
    try:
        name = json.loads(path.with_name("run.json").read_bytes())["settings"]["bleu_tokenize"]
    except (OSError, ValueError, KeyError, TypeError):
        return None
    return None if name == "13a" else name


def _same_content(path: Path, other: Path) -> bool:
    return other.is_file() and (path.samefile(other) or filecmp.cmp(path, other, shallow=False))
