"""The two kinds of entrant, a method and a script: the settings that each takes, and its job."""

import inspect
from dataclasses import MISSING, dataclass, fields
from pathlib import Path
from typing import Any

from mtgym.bench.plan.config import MethodEntry
from mtgym.bench.plan.environments import is_played
from mtgym.bench.plan.inputs import Sources, data_inputs, named_inputs, setting_inputs, sources_of
from mtgym.bench.plan.jobs import Job, MethodJob, ScriptJob, derived
from mtgym.bench.plan.search import Range, Settings, Space, corners
from mtgym.bench.plan.upgrade import is_format_1, released_defaults
from mtgym.bench.plan.validation import field_hints
from mtgym.errors import MtgymError, require
from mtgym.plugins import load_object
from mtgym.search import load_features
from mtgym.training import BaseMethod, Method, RunSettings, load_method
from mtgym.training.offline.start import require_offline
from mtgym.training.runs.initial_model import require_plays
from mtgym.training.runs.start_defaults import Start, for_start, plain


@dataclass(frozen=True)
class Candidate:
    chosen: Settings
    """Its values of the settings that are chosen on dev."""
    job: Job
    """Without its seed, and with `init` left open if it takes the task's warm start."""
    reads_references: bool
    uses_teacher: bool
    departure: str = ""
    seeds: tuple[int, ...] = ()
    """The seeds under which it is tried."""


class CannotPlay(MtgymError):
    """The method learns in a way that the problem does not allow."""


class MethodEntrant:
    def __init__(self, entry: MethodEntry, start: Start, runs: Path) -> None:
        self._has_released_defaults = is_format_1(runs)
        self.name, self._kind, self._start = entry.method, load_method(entry.method), start
        self.label = entry.method.rpartition(":")[2]
        self.hints = field_hints(self._kind)
        self.default_episodes = self._kind.default_episodes

    def refuses(self, settings: Settings) -> bool:
        """Whether its own checks rule these out, as an undiscounted baseline does a discount."""
        try:
            self._kind(**{name: each for name, each in settings.items() if name in self.hints})
        except (MtgymError, TypeError, ValueError) as error:
            return not isinstance(error, TypeError)  # a required setting may be given later
        return False

    def ranges(self, base: Job, given: Settings, choose: Space) -> Space:
        """The ranges that it declares, for the settings that are not given."""
        required = {each.name for each in fields(self._kind) if each.default is MISSING}
        some = {n: v for each in corners(choose)[:1] for n, v in each.items() if n in required}
        own = {name: value for name, value in (given | some).items() if name in self.hints}
        _, method = self._created(own, base.settings)
        ranges = {name: ends for name, ends in method.tuning_ranges.items() if name not in given}
        return {n: Range(*e) for n, e in ranges.items() if e[0] != e[1]}

    def candidate(self, base: Job, own: Settings, chosen: Settings) -> Candidate:
        if base.settings.log:
            require_offline(self._kind)
        own, method = self._created(own, base.settings)
        is_interactive = not method.plays_any_problem and is_played(base.settings)
        try:
            require_plays(method, base.settings, is_interactive)
        except MtgymError as error:
            raise CannotPlay(str(error)) from error
        load_features(method.decoding_features)
        job = _job(MethodJob, base, self.name, own, method.settings(), sources_of(self._kind))
        return Candidate(
            chosen, job, method.reads_references, method.uses_teacher, method.departure
        )

    def _created(self, own: Settings, run: RunSettings) -> tuple[Settings, BaseMethod]:
        """The settings to create the method with, and the method as its run will see it."""
        start = ("env" if run.env else "random") if run.init == "none" else self._start
        if start == "warmup" and run.split != "train":  # it has read these references
            start = "trained"
        try:
            given = self._kind(**own)
            method = for_start(given, start)
            if self._has_released_defaults:
                method = released_defaults(given, run.shaping)
        except (TypeError, ValueError) as error:  # a setting without a default, or a user's check
            raise MtgymError(str(error)) from error
        # Defaults that depend on the start are passed on as if given, so that the run agrees.
        suited = {n: v for n, v in method.settings().items() if _is_by_start(getattr(given, n))}
        return own | suited, method


class ScriptEntrant:
    default_episodes = Method.default_episodes

    def __init__(self, entry: MethodEntry, further: set[str]) -> None:
        """`further` are the settings that it takes if it has `**` among its parameters."""
        self.name = self.label = name = entry.script
        self._main = main = load_object(name)
        require(callable(main), f"{name} must be a function of a trial.")
        is_method = isinstance(main, type) and issubclass(main, BaseMethod)
        require(not is_method, f'{name} is a method: write method = "{name}".')
        self.hints: dict[str, Any] = {}
        self._signature = inspect.signature(main)
        for each in list(self._signature.parameters.values())[1:]:
            if each.kind is not each.VAR_POSITIONAL:
                names = further if each.kind is each.VAR_KEYWORD else {each.name}
                self.hints |= dict.fromkeys(names, Any)

    def refuses(self, settings: Settings) -> bool:
        return False

    def ranges(self, base: Job, given: Settings, choose: Space) -> Space:
        return {}

    def candidate(self, base: Job, own: Settings, chosen: Settings) -> Candidate:
        settings = base.settings
        require(not settings.log, "A script cannot enter the offline track: write a method.")
        require(
            bool(settings.env) or not settings.init,
            "A script starts from nothing unless it calls warm_start().",
        )
        require(settings.steps is None, "A script's budget is in episodes or seconds.")
        try:
            self._signature.bind("trial", **own)
        except TypeError as error:
            raise MtgymError(str(error)) from error
        uses_teacher = bool(getattr(self._main, "uses_teacher", False))
        return Candidate(
            chosen, _job(ScriptJob, base, self.name, own, own, {}), False, uses_teacher
        )


Entrant = MethodEntrant | ScriptEntrant


def _is_by_start(value: Any) -> bool:
    return plain(value) is not value


def _job(
    kind: type[Job], base: Job, name: str, own: Settings, resolved: Settings, sources: Sources
) -> Job:
    inputs = base.inputs | setting_inputs(base.settings) | named_inputs(name)
    inputs |= data_inputs(resolved.values(), base.runs)
    entrant = {"method": name, "method_settings": own, "resolved": resolved}
    return derived(kind, base, inputs=inputs, sources=base.sources | sources, **entrant)
