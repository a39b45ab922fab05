"""Where a new run starts from, a warm start or random weights, and how it is described."""

import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, get_origin, get_type_hints

import torch

from mtgym.data import Dataset, Task, load_task
from mtgym.data.languages import pair_name
from mtgym.data.length_cap import measure_ratio
from mtgym.data.tasks import DEFAULT_TASK
from mtgym.data.tokenizers.huggingface import HuggingFaceTokenizer
from mtgym.envs.user_wrappers import wrap
from mtgym.errors import blaming, require, unless_damaged, warn
from mtgym.models import Checkpoint, Decoder, Transformer, TransformerConfig
from mtgym.models.checkpoint import checked_device
from mtgym.models.checkpoint_files import SHIPPED
from mtgym.models.decoder_classes import load_decoder_class
from mtgym.models.huggingface.loading import is_huggingface, resolved_name
from mtgym.models.observation_policy import ObservationPolicy
from mtgym.models.window import WindowDecoder
from mtgym.scoring import tokenizer_for_run
from mtgym.training.evaluation import pair_for, task_for
from mtgym.training.method import BaseMethod
from mtgym.training.offline.logged_feedback import LogDataset
from mtgym.training.offline.start import task_of_log, with_log
from mtgym.training.registry import name_of
from mtgym.training.runs import start_defaults
from mtgym.training.runs.provenance import extended
from mtgym.training.runs.run_folder import RunFolder
from mtgym.training.settings import RunSettings

Start = tuple[Checkpoint, Dataset, RunSettings]

WARM_STARTS: dict[tuple[str, str | None], str] = {
    (DEFAULT_TASK, "es-en"): "pretrained",
    ("tatoeba-core", "es-en"): "pretrained-tatoeba-core",
    ("tanaka", "ja-en"): "pretrained-tanaka",
    ("multi30k", "de-en"): "pretrained-multi30k",
}


def start_new(method: BaseMethod, settings: RunSettings) -> Start:
    """Return the initial model, its data, and the settings with every default resolved."""
    settings = with_log(method, settings)
    require_plays(method, settings, bool(settings.env))
    init = settings.init or ("none" if settings.env else _default_init(method, settings))
    torch.manual_seed(settings.seed % 2**64)  # for new weights; it is all that torch takes
    if init == "none":
        settings.opening.require_unused("random weights")
        is_left_to_env = settings.env and not settings.task
        name, pair = settings.problem.default_task() if is_left_to_env else (settings.task, None)
        task = load_task(name or DEFAULT_TASK, settings.pair or pair)
        create = _own_decoder if settings.decoder_class else _random_decoder
        decoder = (_observation_policy if settings.env else create)(task, settings)
        checkpoint = Checkpoint(decoder.to(checked_device(settings.device)), task.name, task.pair)
        if method.needs_warm_start and task.name != "tiny" and not (task.radius or settings.env):
            warn(
                "Starting from random weights, where almost no translation earns a reward. "
                "First run `mtgym train mle --split warmup --out WARM` on this task, "
                "then pass `--init WARM`."
            )
    else:
        require(
            settings.tokenizer is None and settings.model == TransformerConfig(),
            f"The warm start {init} brings its own tokenizer and model. "
            "Add --init none to choose them.",
        )
        alone = task_of_log(settings)
        checkpoint = Checkpoint.load(
            init,
            device=settings.device,
            decoder_class=settings.decoder_class,
            pair=settings.pair if alone else pair_for(init, settings.task, settings.pair),
            **vars(settings.opening),
        )
        require(
            bool(settings.env) or not isinstance(checkpoint.decoder, ObservationPolicy),
            f"{init} is a policy for another environment. Name that with --env.",
        )
        if checkpoint.log_linear is not None:
            warn(f"Starting from the decoder of {init} alone, without its tuned feature weights.")
            checkpoint = replace(checkpoint, log_linear=None, beam=None)
        task = alone or task_for(checkpoint, settings.task, settings.pair)
        init = init if init in SHIPPED else absolute(init)
        tokenizer = checkpoint.decoder.tokenizer
        if is_huggingface(init) and isinstance(tokenizer, HuggingFaceTokenizer):
            framing = tokenizer.framing
            settings = replace(
                settings,
                prefix=None if framing.prompt else framing.prefix,
                prompt=framing.prompt,
                languages=framing.languages,
            )
            checkpoint.task = task.name

    inherited = checkpoint.max_length if task.name == checkpoint.task else None
    bleu_tokenize = tokenizer_for_run(task, settings.bleu_tokenize, checkpoint)
    max_length = inherited if settings.max_length is None else settings.max_length
    ratio = measure_ratio(task, checkpoint.decoder.tokenizer) or checkpoint.length_ratio
    dataset = dataset_for(
        task,
        checkpoint,
        settings,
        max_length=max_length,
        length_ratio=ratio,
        bleu_tokenize=bleu_tokenize,
    )
    if method.reads_references:
        dataset.corpus.require_references(name_of(type(method)))
    resolved: dict[str, Any] = {
        "task": task.name,
        "pair": task.pair,
        "max_length": dataset.max_length,
        "bleu_tokenize": bleu_tokenize,
    }
    if not settings.budget:
        settings = replace(settings, episodes=method.default_episodes)
    settings = replace(settings, init=init, select_by=settings.chooser, **resolved)
    history = extended(checkpoint.history, describe(method, settings), task, dataset.corpus)
    history += (dataset.rows_read,) if isinstance(dataset, LogDataset) else ()
    resolved["length_ratio"] = dataset.length_ratio
    return replace(checkpoint, training=None, history=history, **resolved), dataset, settings


def require_plays(method: BaseMethod, settings: RunSettings, is_interactive: bool) -> None:
    """Refuse a method that would not meet the run's environment or its wrappers."""
    name = name_of(type(method))
    problem = f"--env {settings.env}" if settings.env else "a wrapper that changes the source"
    need = "references" if method.reads_references else "a search or a loop of its own"
    require(
        method.plays_any_problem or not is_interactive,
        f"{name} cannot train with {problem}: it learns from {need}. Try rloo, ppo or dqn.",
    )
    require(
        not (settings.wrapper and method.family == "log-linear"),
        f"{name} scores text without the environment, so a --wrapper would not reach it.",
    )


def describe(method: BaseMethod, settings: RunSettings) -> dict[str, Any]:
    """Return the method and the settings in the form that `run.json` holds."""
    description = {
        "method": name_of(type(method)),
        "family": method.family,
        "reads_references": method.reads_references,
        "uses_teacher": method.uses_teacher,
        "method_settings": method.settings(),
        "settings": asdict(settings),
    }
    return json.loads(json.dumps(description, default=str))


def saved_settings(folder: RunFolder, kind: type[BaseMethod]) -> tuple[BaseMethod, RunSettings]:
    """The method and settings that a run was started with."""
    description = folder.description()
    require(
        description["method"] == name_of(kind),
        f"{folder.path} is a run of {description['method']}, not of {name_of(kind)}.",
    )
    hints = get_type_hints(kind)
    typed: dict[str, Any] = {
        name: tuple(value) if get_origin(hints[name]) is tuple else value
        for name, value in description["method_settings"].items()
        if name in hints
    }
    return kind(**typed), settings_from_json(description["settings"])


def settings_from_json(saved: dict[str, Any]) -> RunSettings:
    with unless_damaged("The run.json"):
        typed: dict[str, Any] = {"model": TransformerConfig(**saved["model"])}
        return RunSettings(**saved | typed)


def dataset_for(task: Task, checkpoint: Checkpoint, settings: RunSettings, **more: Any) -> Dataset:
    """The run's split, or its log. `more` holds further arguments of `Dataset`."""
    tokenizer = checkpoint.decoder.tokenizer
    if settings.log is None:
        return Dataset(task, split=settings.split, tokenizer=tokenizer, **more)
    seed = settings.seed if settings.shuffle_rewards else None
    return LogDataset(
        Path(settings.log), task, tokenizer, shuffle_seed=seed, columns=settings.columns, **more
    )


def _random_decoder(task: Task, settings: RunSettings) -> Decoder:
    """Create a Transformer or, by default on a task with a `radius`, a `WindowDecoder`."""
    tokenizer = task.tokenizer(settings.tokenizer)
    if task.radius and settings.model == TransformerConfig() and tokenizer.kind == "words":
        return WindowDecoder(tokenizer, task.radius)
    return Transformer(tokenizer, settings.model)


def _observation_policy(task: Task, settings: RunSettings) -> Decoder:
    unused = settings.tokenizer, settings.decoder_class, settings.model != TransformerConfig()
    require(
        not any(unused) and settings.max_length in (None, task.max_length),
        "With --env the policy is a small network on the observation, so the run takes no "
        "--tokenizer, --max-length, --model.* or --decoder-class. See --env-option.",
    )
    with torch.random.fork_rng(devices=[]):
        rows = settings.problem.make_rows(Dataset(task, split=settings.split), copies=1)
        envs = wrap(rows, settings.wrapper)
    observations: Any = envs.single_observation_space
    actions: Any = envs.single_action_space
    settings.problem.require_playable(observations, actions)
    return ObservationPolicy(task.tokenizer(None), observations.shape[0], int(actions.n))


def _own_decoder(task: Task, settings: RunSettings) -> Decoder:
    name, tokenizer = str(settings.decoder_class), task.tokenizer(settings.tokenizer)
    kind = load_decoder_class(name)
    if issubclass(kind, Transformer):
        return kind(tokenizer, settings.model)
    require(settings.model == TransformerConfig(), f"--model.* does not shape a {kind.__name__}.")
    with blaming(f"Cannot create {name} from an empty description", KeyError, TypeError):
        return kind.from_description(tokenizer, {}).eval()


def absolute(name: str) -> str:
    return resolved_name(name) if is_huggingface(name) else str(Path(name).expanduser().resolve())


def kind_of_start(checkpoint: Checkpoint, settings: RunSettings) -> start_defaults.Start:
    """Return the kind of start, which chooses among the defaults of `by_start`."""
    is_shipped = WARM_STARTS.get((str(settings.task), settings.pair), False) == settings.init
    if is_shipped and settings.split.lower() == "train":
        return "warmup"
    if settings.env and settings.init == "none":
        return "env"
    return start_defaults.start_of(None if settings.init == "none" else checkpoint)


def _default_init(method: BaseMethod, settings: RunSettings) -> str:
    """Return the task's shipped warm start or `none`. `mle` gets one only on the default task."""
    task = settings.task or DEFAULT_TASK
    for (shipped_task, pair), name in WARM_STARTS.items():
        if shipped_task == task and (method.needs_warm_start or task == DEFAULT_TASK):
            return name if not settings.pair or pair_name(settings.pair) == pair else "none"
    return "none"
