"""Scoring a model on a whole split."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from pathlib import Path

from mtgym.data import Task, load_task
from mtgym.data.length_cap import measure_ratio
from mtgym.data.tasks import DEFAULT_TASK
from mtgym.envs.episodes import mean_statistics
from mtgym.errors import require, warn
from mtgym.metrics import Bleu, score_corpus
from mtgym.metrics.corpus import Evaluation
from mtgym.metrics.metric_names import MetricLike, make_metrics
from mtgym.models import Checkpoint
from mtgym.models.huggingface.loading import exported_settings, is_huggingface
from mtgym.scoring import segmentation_for
from mtgym.search import Translator
from mtgym.search.decoding_names import DecodingLike
from mtgym.training.played_split import SplitPlayer, problem_of, reward_of
from mtgym.training.runs.leaks import require_unread


def evaluate(
    run: str | Path | Translator,
    *,
    task: str | Path | Task | None = None,
    pair: str | None = None,
    split: str = "test",
    decode: DecodingLike | None = None,
    beam: int | None = None,
    bleu: Bleu | None = None,
    metrics: Sequence[str] | Mapping[str, MetricLike] = (),
    env: str | None = None,
    env_option: Sequence[str] = (),
    wrapper: Sequence[str] = (),
    reward: str | None = None,
) -> Evaluation:
    """Translate every sentence of a split with a model, and score the translations.

    A model that was trained with `--env`, or under a wrapper that changes the source, plays each
    sentence in that environment, and always takes its best action.

    Args:
        run: A `Translator`, or anything that `Translator.load` opens, such as a run folder.
        task: The task to evaluate on. By default the model's own.
        pair: The translation direction. By default the model's own.
        split: The split to translate. It must have references. Unless it is `train` or `warmup`, a
            model that was trained on its sentences is refused.
        decode: The decoding, as in `Translator.translate`.
        beam: A beam width, in place of `decode`.
        bleu: BLEU with options of your own. Its tokenizer is the run's unless it names one.
        metrics: What to report in `scores.further`: a list of names, or a dict from names of your
            own to anything that `make_metric` takes.
        env: As in `RunSettings`, in place of the run's own. `mtgym/Translation-v0` just translates.
        env_option: Likewise. The run's other options stay.
        wrapper: Likewise.
        reward: Likewise, for an environment whose observations or statistics depend on it.
    """
    translator = (
        run if isinstance(run, Translator) else Translator.load(run, pair=pair_for(run, task, pair))
    )
    loaded, bleu = task_for(translator.checkpoint, task, pair), bleu or Bleu()
    corpus, decoding = loaded.split(split), translator.choose_decoding(decode, beam)
    if split.lower() not in ("train", "warmup"):
        read = (*translator.checkpoint.history, *decoding.trained_on)
        require_unread(read, loaded, {split: corpus})
    translator = copy(translator)
    translator.checkpoint = own = replace(translator.checkpoint)
    if own.length_ratio is None or loaded.name != own.task:
        own.length_ratio = measure_ratio(loaded, translator.tokenizer) or own.length_ratio
    if loaded.has_split("dev"):  # for a decoding that is tuned there
        own.task = loaded.name
    corpus.require_references("Evaluation")
    bleu = bleu.adapted(segmentation_for(loaded.pair, bleu.given_tokenize, translator.checkpoint))
    further = make_metrics(metrics, device=translator.checkpoint.decoder.device.type)
    if problem := problem_of(own, env, env_option, wrapper):
        require(
            decode in (None, "greedy") and beam in (None, 1) and own.log_linear is None,
            "In an environment a policy acts step by step, so it can only decode greedily.",
        )
        played = SplitPlayer(problem, own, loaded, split, reward_of(own, reward)).play(own.decoder)
        hypotheses, statistics = played.hypotheses, mean_statistics(played.statistics)
        infos = played.infos
    else:
        require(not reward, "--reward is for an --env. To score translations by it, use --metric.")
        hypotheses, statistics = translator.translate(corpus.sources, decode=decoding), {}
        infos = []
    scores = score_corpus(
        hypotheses, corpus.references, bleu=bleu, further=further, sources=corpus.sources
    )
    return Evaluation(scores, corpus.sources, hypotheses, corpus.references, statistics, infos)


def pair_for(run: str | Path, task: str | Path | Task | None, pair: str | None) -> str | None:
    """Return the pair to open `run` with. `hf:NAME` takes the task's, unless it is an export."""
    if not is_huggingface(run):
        return pair
    return load_task(task or DEFAULT_TASK, pair or exported_settings(str(run)).get("pair")).pair


def task_for(checkpoint: Checkpoint, task: str | Path | Task | None, pair: str | None) -> Task:
    """Load the given task and pair, with the checkpoint's for whichever is missing."""
    if not task:
        require_in_place(checkpoint.task)
    loaded = load_task(task or checkpoint.task, pair or checkpoint.pair)
    if None not in (checkpoint.pair, loaded.pair) and loaded.pair != checkpoint.pair:
        warn(f"The model was trained on {checkpoint.pair}, but the pair is {loaded.pair}.")
    return loaded


def require_in_place(task: str) -> None:
    require(
        not Path(task).is_absolute() or Path(task).exists(),
        f"The model's task is no longer at {task}. Give its new place with --task.",
    )
