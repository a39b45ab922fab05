"""From a track's controls and a configuration's methods to rows, and their candidate jobs."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any, Literal

from mtgym.bench.plan.config import (
    WARM_SPLIT,
    Config,
    Controls,
    EpisodeBudget,
    MethodEntry,
    Recipe,
    TaskEntry,
    Tuning,
)
from mtgym.bench.plan.entrants import Candidate, Entrant, MethodEntrant, ScriptEntrant
from mtgym.bench.plan.environments import Environments
from mtgym.bench.plan.jobs import Job, ScriptJob, hashed
from mtgym.bench.plan.search import Range, Settings, Space, combinations, corners, design, space_of
from mtgym.bench.plan.upgrade import is_format_1
from mtgym.bench.plan.validation import validated
from mtgym.bench.results import Role, spelled
from mtgym.errors import MtgymError, require
from mtgym.rewards import make_reward, make_shaping
from mtgym.training import Method
from mtgym.training.runs.start_defaults import Start

# A rate that damaged the warm start would flatter the control's rivals, so it chooses on dev.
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
_OPTION = "env_options."


@dataclass(frozen=True)
class RowPlan:
    label: str
    role: Role
    method: str
    settings: dict[str, Any]
    candidates: list[Candidate]
    choosers: dict[int, tuple[int, ...]]
    """For each seed, the seeds that choose its settings on dev. Empty if there is no choice."""
    identity: str
    """A hash of its code, data and ranges, which is the same under any seeds."""

    def jobs(self) -> list[tuple[Job, int]]:
        """Each try, and the seed to train it with."""
        return [(each.job, seed) for each in self.candidates for seed in each.seeds]


def track_entries(
    config: Config, task: TaskEntry, *, own_rates: bool = False
) -> Iterator[tuple[Role, MethodEntry, str]]:
    """The track's controls, then the methods. `own_rates` leaves more `mle` to `mle`'s default."""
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
        if given is True and task.env:  # they learn to write text, and cannot play
            continue
        if isinstance(task.log, str):  # such a task need not have a train split
            continue
        tuning = given if isinstance(given, Tuning) else Tuning()
        needs_rate = name == "mle" and "lr" not in tuning.settings and not own_rates
        rates = asdict(_CONTROL_RANGE) if config.trials else _CONTROL_RATES
        choose = ({"lr": rates} if needs_rate else {}) | tuning.choose
        fixed = sorted(_TRACK_HINTS.keys() & {*tuning.settings, *choose})
        require(not fixed, f"controls.{name}: the track sets a control's {', '.join(fixed)}.")
        settings = tuning.settings | {"split": split}
        entry = MethodEntry(method=method, label=label, settings=settings, choose=choose)
        yield role, entry, f"controls.{name}"
    for number, entry in enumerate(config.methods, 1):
        if not entry.tasks or task.label in entry.tasks:
            yield "control" if entry.control else "method", entry, f"methods[{number}]"


@dataclass(frozen=True)
class RowPlanner:
    """Expands the entries of one task."""

    config: Config
    task: TaskEntry
    start: Start
    environments: Environments

    def rows(
        self, entry: MethodEntry, role: Role, base: Job, *, is_entry: bool
    ) -> Iterator[RowPlan]:
        """Return its rows. Only an entry of `methods` takes the settings of the task."""
        entry = replace(
            entry,
            settings=_flat(entry.settings),
            show=_flat(entry.show),
            choose=_flat(entry.choose),
        )
        keys = {name.replace("-", "_") for name in entry.settings | entry.show | entry.choose}
        posing = {"env": str | None} | {key: Any for key in keys if key.startswith(_OPTION)}
        entrant = self._entrant(entry, base, keys - _RUN_HINTS.keys() - posing.keys())
        # An entrant's own setting called env or shuffle_rewards keeps its meaning.
        takes_shuffle = is_entry and bool(entry.method) and _SHUFFLE not in entrant.hints
        hints = posing | entrant.hints | _RUN_HINTS | ({_SHUFFLE: bool} if takes_shuffle else {})
        lists = {name: tuple[hint, ...] for name, hint in hints.items()}  # type: ignore[valid-type]
        open_keys = hints.keys() - keys if is_entry else ()
        fixed = validated(entry.settings, hints, "settings")
        shared = {name: each for name, each in self.task.settings.items() if name in open_keys}
        for name, each in validated(shared, hints, "the task's settings").items():
            fixed |= {} if entrant.refuses(fixed | {name: each}) else {name: each}
        show, choose = validated(entry.show, lists, "show"), space_of(entry.choose, hints)
        names = [*fixed, *show, *choose]
        twice = sorted({name for name in names if names.count(name) > 1})
        require(not twice, f"Put {', '.join(twice)} in only one of settings, show and choose.")
        for name in choose.keys() & {_SHUFFLE, *posing} - entrant.hints.keys():
            raise MtgymError(f"Put {name} in show: each of its values needs a row of its own.")
        require(
            not (base.settings.log and "reward" in names),
            "On the offline track the rewards are the log's. Set rewards above the first table.",
        )
        require(
            not (self.config.gold and "feature_split" in entrant.hints),
            f"{entrant.name} is tuned on dev's references, which a hidden gold rules out.",
        )
        if is_entry and "reward" not in names:
            if len(self.config.rewards) > 1:
                show["reward"] = self.config.rewards
            else:
                (fixed["reward"],) = self.config.rewards
        if "feature_split" in entrant.hints and "feature_split" not in names:
            fixed["feature_split"] = WARM_SPLIT[self.task.track]
        budget = {} if _BUDGET_HINTS.keys() & names else self._budget(role)

        def row_of(label: str, given: Settings, *, shuffled: bool) -> RowPlan:
            settings = replace(base.settings, shuffle_rewards=shuffled)
            job = replace(base, label=base.label + label, settings=settings)
            make = partial(self._candidate, entrant, job, budget | given)
            posed, _ = self._with_run_settings(entrant, job, given)
            require(
                not (posed.select_by == "reward" and "reward" in choose),
                "Two rewards cannot be compared on dev. Put reward in show, or set select_by.",
            )
            space = self._space(entrant, posed, given, choose, is_entry=is_entry)
            candidates, choosers, identity = self._tries(space, make, base)
            is_blind = shuffled and not any(
                c.reads_references or c.uses_teacher for c in candidates
            )
            shown = given | ({_SHUFFLE: True} if shuffled else {})
            if not posed.settings.passes_reward:
                shown.pop("reward", None)
            kind = "control" if is_blind else role
            return RowPlan(label, kind, entrant.name, shown, candidates, choosers, identity)

        for shown in combinations(show):
            label, given = (
                f"{entry.label or entrant.label} {spelled(shown).replace(_OPTION, '')}".strip(),
                fixed | shown,
            )
            row = row_of(label, given, shuffled=takes_shuffle and given.pop(_SHUFFLE, False))
            yield row
            is_explicit = takes_shuffle and _SHUFFLE in names
            if (
                _adds_shuffled(self.config, self.task)
                and not is_explicit
                and _learns_from_totals(row)
            ):
                yield row_of(f"{label}, shuffled", given, shuffled=True)

    def _budget(self, role: Role) -> Settings:
        episodes = self.config.episodes
        if episodes == "default" and role != "method":  # mle's own is for random weights
            episodes = Method.default_episodes
        return {"episodes": episodes, "seconds": self.config.seconds}

    def _entrant(self, entry: MethodEntry, base: Job, own_keys: set[str]) -> Entrant:
        require(bool(entry.method) != bool(entry.script), "Give either method or script.")
        entrant: Entrant
        if entry.method:
            entrant = MethodEntrant(entry, self.start, base.runs)
        else:
            entrant = ScriptEntrant(entry, own_keys)
        clashes = sorted(entrant.hints.keys() & _RUN_HINTS.keys())
        require(not clashes, f"{entrant.name} has settings that every run has already: {clashes}.")
        return entrant

    def _space(
        self, entrant: Entrant, base: Job, given: Settings, choose: Space, *, is_entry: bool
    ) -> Space:
        """What is chosen on dev: under `trials` the entrant's ranges, the task's, and `choose`."""
        if self.config.trials is None:
            require(not self.task.ranges, "A task's ranges need trials = N, above the first table.")
            return choose
        own = entrant.ranges(base, given, choose)
        is_script = isinstance(entrant, ScriptEntrant)  # it declares none, so any setting counts
        tunable = entrant.hints.keys() - given.keys() if is_script else own.keys()
        shared = {n: each for n, each in self.task.ranges.items() if n in tunable and is_entry}
        return own | space_of(shared, entrant.hints) | choose

    def _tries(
        self, space: Space, make: Callable[[Settings], Candidate], base: Job
    ) -> tuple[list[Candidate], dict[int, tuple[int, ...]], str]:
        """A row's candidates, choosers and identity. By default each seed chooses for itself."""
        config, trials = self.config, self.config.trials
        shared = config.tuning_seeds or (config.seeds if is_format_1(base.runs) else ())
        choosers = {seed: shared or (seed,) for seed in config.seeds}
        candidates = [
            replace(make(chosen), seeds=seeds)
            for seeds in dict.fromkeys(choosers.values())
            for chosen in (design(space, trials, seeds[0]) if trials else combinations(space))
        ]
        if len({repr(each.chosen) for each in candidates}) == 1:
            return [replace(candidates[0], seeds=())], {}, candidates[0].job.identity()
        ends = [make(each).job.identity() for each in corners(space)]  # a refused end fails now
        return candidates, choosers, hashed([ends, trials, shared])[:16]

    def _candidate(
        self, entrant: Entrant, base: Job, given: Settings, chosen: Settings
    ) -> Candidate:
        job, own = self._with_run_settings(entrant, base, given | chosen)
        make_shaping(job.settings.shaping, make_reward(job.settings.reward))
        label = f"{base.label} {spelled(chosen)}".strip()
        found = entrant.candidate(replace(job, label=label), own, chosen)
        return replace(found, uses_teacher=True) if self.environments.has_own_model(job) else found

    def _with_run_settings(
        self, entrant: Entrant, base: Job, given: Settings
    ) -> tuple[Job, Settings]:
        """The job with those of the settings that belong to a run, and the rest."""
        own = {name: value for name, value in given.items() if name in entrant.hints}
        changes = {name: value for name, value in given.items() if name in _RUN_HINTS}
        options = {n.removeprefix(_OPTION): v for n, v in given.items() if n.startswith(_OPTION)}
        env = self.task.env if "env" in own else given.get("env", self.task.env)
        job = self.environments.posed(base, env, options)
        require(
            not (job.settings.env and "init" in changes),
            "In an env, a policy starts untrained: drop init.",
        )
        if changes.pop("init", None) == "none":
            recipe = self.task.warm_start or Recipe()
            changes |= {"init": "none", "tokenizer": recipe.tokenizer, "model": recipe.model}
        if changes.get("episodes") == "default":
            changes["episodes"] = entrant.default_episodes
        return replace(job, settings=replace(job.settings, **changes)), own


def _flat(table: dict[str, Any]) -> dict[str, Any]:
    """The table with a key such as `env_options.k` for each option of the environment."""
    flat: dict[str, Any] = {}
    for key, value in table.items():
        holds_options = f"{key}.".replace("-", "_") == _OPTION and isinstance(value, dict)
        flat |= {_OPTION + n: each for n, each in value.items()} if holds_options else {key: value}
    return flat


def _controls_of(config: Config) -> Controls | Literal[False]:
    return Controls() if config.controls is True else config.controls


def _adds_shuffled(config: Config, task: TaskEntry) -> bool:
    controls = _controls_of(config)
    if not controls:
        return False
    by_default = task.track == "offline" or bool(task.env)
    return by_default if controls.shuffled is None else controls.shuffled


def _learns_from_totals(row: RowPlan) -> bool:
    """Whether shuffling the episodes' rewards would leave this method nothing to go by."""
    return row.role == "method" and not any(
        each.reads_references
        or each.uses_teacher
        or isinstance(each.job, ScriptJob)
        or each.job.settings.shaping
        for each in row.candidates
    )
