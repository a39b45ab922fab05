"""From a track's controls and a configuration's methods to rows, and their candidate jobs."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import chdir
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any, Literal

from mtgym.bench.plan.choices import combinations, created, first_tries, space_of
from mtgym.bench.plan.config import (
    WARM_SPLIT,
    Config,
    Controls,
    EpisodeBudget,
    MethodEntry,
    Recipe,
    TaskEntry,
    Tuning,
    placed,
)
from mtgym.bench.plan.inputs import setting_inputs
from mtgym.bench.plan.jobs import Job, code_of
from mtgym.bench.plan.search import Range, Space, corners, propose
from mtgym.bench.results import Role, spelled
from mtgym.bench.table_types import field_hints, typed_keys
from mtgym.errors import require
from mtgym.plugins import load_object
from mtgym.rewards import make_reward, make_shaping
from mtgym.search import load_features
from mtgym.training import BaseMethod, Method, load_method
from mtgym.training.offline.start import require_offline

# mle's default rate is for random weights. It would damage a warm start, and flatter its rivals.
_CONTROL_RATES = [1e-4, 1e-3]
_CONTROL_RANGE = Range(5e-5, 2e-3)
_BUDGET_HINTS = {"steps": int, "episodes": EpisodeBudget, "seconds": float}
_TRACK_HINTS = {
    "reward": str,
    "shaping": str | None,
    "wrapper": tuple[str, ...],
    "split": Literal["train", "warmup"],
    "init": Literal["warm-start", "none"],
}
_RUN_HINTS = _BUDGET_HINTS | _TRACK_HINTS
_SHUFFLE = "shuffle_rewards"


@dataclass(frozen=True)
class Candidate:
    chosen: dict[str, Any]
    """Its values of the settings that are chosen on dev."""
    reads_references: bool
    job: Job
    """Without its seed, and with `init` left open if it takes the task's warm start."""


@dataclass(frozen=True)
class RowPlan:
    label: str
    role: Role
    method: str
    settings: dict[str, Any]
    candidates: list[Candidate]
    """Under `trials` there is one at first, and one more after each round."""
    space: Space
    """What `trials` search, if anything."""
    candidate_for: Callable[[dict[str, Any]], Candidate]

    @property
    def is_tuned(self) -> bool:
        return bool(self.space) or len(self.candidates) > 1

    def add_candidate(self, scores: list[float | None]) -> None:
        """Given each candidate's score, higher being better, add the next one to try."""
        tried = [(each.chosen, score) for each, score in zip(self.candidates, scores, strict=True)]
        if chosen := propose(self.space, tried):
            with placed(self.label), chdir(self.candidates[0].job.home):
                self.candidates.append(self.candidate_for(chosen))


def track_entries(config: Config, task: TaskEntry) -> Iterator[tuple[Role, MethodEntry, str]]:
    """The track's controls, then the methods."""
    controls = _controls_of(config)
    defaults: dict[str, tuple[Role, str, str, str]] = {
        "mle": ("control", "more mle", "mle", WARM_SPLIT[task.track]),
        "self_training": ("control", "self-training", "self-training", "train"),
        "skyline": ("skyline", "skyline (mle)", "mle", "train"),
    }
    for name, (role, label, method, split) in defaults.items():
        given = controls and getattr(controls, name)
        if not given or (role == "skyline" and task.track == "polish"):
            continue
        if isinstance(task.log, str):  # such a task need not have a train split
            continue
        tuning = given if isinstance(given, Tuning) else Tuning()
        needs_rate = name == "mle" and "lr" not in tuning.settings
        rates = asdict(_CONTROL_RANGE) if config.trials else _CONTROL_RATES
        choose = ({"lr": rates} if needs_rate else {}) | tuning.choose
        fixed = sorted(_TRACK_HINTS.keys() & {*tuning.settings, *choose})
        require(not fixed, f"controls.{name}: the track sets a control's {', '.join(fixed)}.")
        settings = tuning.settings | {"split": split}
        entry = MethodEntry(method=method, label=label, settings=settings, choose=choose)
        yield role, entry, f"controls.{name}"
    for number, entry in enumerate(config.methods, 1):
        yield "method", entry, f"methods[{number}]"


def plan_rows(
    entry: MethodEntry, role: Role, place: str, config: Config, task: TaskEntry, base: Job
) -> Iterator[RowPlan]:
    with placed(place):
        require(bool(entry.method) != bool(entry.script), "Give either method or script.")
        entrant, is_script = entry.method or entry.script, bool(entry.script)
        own = _script_hints(entry) if is_script else field_hints(load_method(entrant))
        clashes = sorted(own.keys() & _RUN_HINTS.keys())
        require(not clashes, f"{entrant} has settings that every run has already: {clashes}.")
        # A method's own setting of this name keeps its meaning.
        takes_shuffle = role == "method" and not is_script and _SHUFFLE not in own
        hints = own | _RUN_HINTS | ({_SHUFFLE: bool} if takes_shuffle else {})
        if base.settings.log:
            require(not is_script, "A script cannot enter the offline track: write a method.")
            require_offline(load_method(entrant))
        lists = {name: tuple[hint, ...] for name, hint in hints.items()}  # type: ignore[valid-type]
        fixed = typed_keys(entry.settings, hints, "settings")
        show = typed_keys(entry.show, lists, "show")
        choose = space_of(entry.choose, hints)
        names = [*fixed, *show, *choose]
        twice = sorted({name for name in names if names.count(name) > 1})
        require(not twice, f"Put {', '.join(twice)} in only one of settings, show and choose.")
        require(
            not (takes_shuffle and _SHUFFLE in choose),
            f"Put {_SHUFFLE} in show: a control gets a row of its own.",
        )
        require(
            not (base.settings.log and "reward" in names),
            "On the offline track the rewards are the log's. Set rewards above the first table.",
        )
        if role == "method" and "reward" not in names:
            if len(config.rewards) > 1:
                show["reward"] = config.rewards
            else:
                (fixed["reward"],) = config.rewards
        if "feature_split" in own and "feature_split" not in names:
            fixed["feature_split"] = WARM_SPLIT[task.track]
        budget = {} if _BUDGET_HINTS.keys() & names else _shared_budget(config, role)

        def row_of(label: str, given: dict[str, Any], *, shuffled: bool) -> RowPlan:
            job = replace(base, label=base.label + label, method=entrant, is_script=is_script)
            job = replace(job, settings=replace(job.settings, shuffle_rewards=shuffled))
            make = partial(_candidate, job, budget | given, task=task)
            space, tries = first_tries(choose, job, given, config.trials)
            for corner in corners(space):  # a range that the method refuses fails now
                make(corner)
            candidates = list(map(make, tries))
            is_blind = shuffled and not any(each.reads_references for each in candidates)
            row = RowPlan(label, role, entrant, given, candidates, space, make)
            settings = given | ({_SHUFFLE: True} if shuffled else {})
            return replace(row, role="control" if is_blind else role, settings=settings)

        for shown in combinations(show):
            name = entry.label or (entrant if is_script else entrant.rpartition(":")[2])
            label, given = f"{name} {spelled(shown)}".strip(), fixed | shown
            row = row_of(label, given, shuffled=takes_shuffle and given.pop(_SHUFFLE, False))
            yield row
            is_explicit = takes_shuffle and _SHUFFLE in names
            if _adds_shuffled(config, task) and not is_explicit and _learns_from_totals(row):
                yield row_of(f"{label}, shuffled", given, shuffled=True)


def _controls_of(config: Config) -> Controls | Literal[False]:
    return Controls() if config.controls is True else config.controls


def _adds_shuffled(config: Config, task: TaskEntry) -> bool:
    controls = _controls_of(config)
    if not controls:
        return False
    return task.track == "offline" if controls.shuffled is None else controls.shuffled


def _learns_from_totals(row: RowPlan) -> bool:
    """Whether shuffling the episodes' rewards would leave this method nothing to go by."""
    return row.role == "method" and not any(
        each.reads_references or each.job.is_script or each.job.settings.shaping
        for each in row.candidates
    )


def _script_hints(entry: MethodEntry) -> dict[str, Any]:
    """The parameters of the script's function, after the trial."""
    main = load_object(entry.script)
    require(callable(main), f"{entry.script} must be a function of a trial.")
    is_method = isinstance(main, type) and issubclass(main, BaseMethod)
    require(not is_method, f'{entry.script} is a method: write method = "{entry.script}".')
    parameters = list(inspect.signature(main).parameters.values())[1:]
    names = {
        each.name
        for each in parameters
        if each.kind < each.VAR_POSITIONAL or each.kind is each.KEYWORD_ONLY
    }
    if any(each.kind is each.VAR_KEYWORD for each in parameters):
        given = (*entry.settings, *entry.show, *entry.choose)
        names |= {name.replace("-", "_") for name in given} - _RUN_HINTS.keys()
    return dict.fromkeys(names, Any)


def _shared_budget(config: Config, role: Role) -> dict[str, Any]:
    if config.episodes == "default" and role != "method":  # mle's own is for random weights
        return {"episodes": Method.default_episodes}
    return {"episodes": config.episodes, "seconds": config.seconds}


def _candidate(
    base: Job, given: dict[str, Any], chosen: dict[str, Any], task: TaskEntry
) -> Candidate:
    own = given | chosen
    changes = {name: own.pop(name) for name in _RUN_HINTS if name in own}
    entrant, kind = str(base.method), Method if base.is_script else load_method(str(base.method))
    if changes.pop("init", None) == "none":
        require(not base.is_script, "A script starts from nothing unless it calls warm_start().")
        recipe = task.warm_start or Recipe()
        changes |= {"init": "none", "tokenizer": recipe.tokenizer, "model": recipe.model}
    if changes.get("episodes") == "default":
        changes["episodes"] = kind.default_episodes
    settings = replace(base.settings, **changes)
    make_shaping(settings.shaping, make_reward(settings.reward))
    if base.is_script:
        require(settings.steps is None, "A script's budget is in episodes or seconds.")
        created(partial(inspect.signature(load_object(entrant)).bind, "trial"), own)
        resolved, reads_references = own, False
    else:
        method = created(kind, own)
        load_features(method.decoding_features)
        resolved, reads_references = method.settings(), method.reads_references
    job = replace(
        base,
        label=f"{base.label} {spelled(chosen)}".strip(),
        method_settings=own,
        code=code_of(object if base.is_script else kind, resolved),
        settings=settings,
        inputs=base.inputs | setting_inputs(entrant, resolved, settings),
    )
    return Candidate(chosen, reads_references, job)
