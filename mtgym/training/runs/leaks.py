"""Refusing to score a model on sentences that it was trained on."""

from collections.abc import Mapping

from mtgym.data import Corpus, Task
from mtgym.errors import MtgymError, require
from mtgym.models.history import History
from mtgym.training.runs.provenance import readable, share_seen, sources_alone
from mtgym.training.runs.upgrade import sources_digest

_TOLERATED_SHARE = 0.05  # short sentences recur by chance in any corpus


def require_unread(
    history: History, task: Task, scored: Mapping[str, Corpus] | None = None
) -> None:
    """Raise `MtgymError` if a model with this history was trained on sentences to be scored.

    Args:
        scored: The corpora, by their names. By default the task's dev and its test splits.
    """
    if task.name == "tiny":  # all its splits are the same
        return
    if scored is None:
        tests = (name for name in task.main_split_names if name.startswith("test"))
        scored = {name: corpus for name in ("dev", *tests) if (corpus := readable(task, name))}
    # Feature weights are tuned on dev as a checkpoint is chosen on it.
    read = [each for each in history if not (each.features_only and each.split == "dev")]
    for each in read:
        if each.train_digest and not each.sample and each.task == task.name:
            require(
                each.pair != task.pair
                or each.train_digest == sources_digest(readable(task, "train")),
                f"train of {task.name} has changed since the model was trained on it, and the "
                "model does not record its sentences, so it may have read dev and test. Give "
                "--task a folder with the old files.",
            )
    remedy = "Choose another model or --init, or another --split or --task."
    if task.name == "tatoeba-core":
        remedy = "Its test is cut from tatoeba's train. Use the model pretrained-tatoeba-core."
    for name, corpus in scored.items():
        forms = (corpus, _reversed(corpus), sources_alone(corpus))
        share = max(share_seen(read, task, form, beyond=_TOLERATED_SHARE) for form in forms)
        if share:
            raise MtgymError(
                f"The model's training data holds about {share:.0%} of {name} of {task.name}, so "
                f"scores there would be too high. {remedy}"
            )


def _reversed(corpus: Corpus) -> Corpus:
    """The pairs as a model of the other direction has read them."""
    rows = zip(corpus.sources, corpus.references, strict=True)
    pairs = ((each, source) for source, references in rows for each in references)
    return Corpus.from_pairs(pairs, corpus.origin)
