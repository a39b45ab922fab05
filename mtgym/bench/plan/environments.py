"""Jobs in another environment than plain translation, for a whole task or for one row."""

from dataclasses import dataclass, field, fields, replace
from typing import Any, TypeVar

from mtgym.bench.plan.config import TaskEntry
from mtgym.bench.plan.inputs import Sources, data_inputs, named_inputs, sources_of
from mtgym.bench.plan.jobs import Job
from mtgym.data import Dataset, Task, load_task
from mtgym.data.tasks import DEFAULT_TASK
from mtgym.envs.problem import PLAIN, Problem, spell_options
from mtgym.envs.user_wrappers import changes_source
from mtgym.errors import require
from mtgym.training import RunSettings

_Job = TypeVar("_Job", bound=Job)

_FOR_ANY_PROBLEM = (
    *("task", "pair", "label", "question", "tests", "translations", "bleu_tokenize"),
    *("env", "env_options", "episodes", "trials", "settings", "ranges"),
)


def task_of(entry: TaskEntry) -> Task:
    """The entry's task. An environment may have a default of its own."""
    require(bool(entry.env) or not entry.env_options, "env_options needs an env to pass them to.")
    name, pair = entry.task, entry.pair
    if entry.env:
        for key in (each.name for each in fields(entry) if each.name not in _FOR_ANY_PROBLEM):
            require(
                getattr(entry, key) == getattr(TaskEntry(), key),
                f"A task with an env has no warm start, and takes no {key}. A frozen model for the "
                "environment goes in env_options.init.",
            )
        if name is None:
            name, own_pair = Problem(entry.env, _spelled(entry.env_options)).default_task()
            pair = pair or own_pair
    return load_task(name or DEFAULT_TASK, pair)


def is_played(settings: RunSettings) -> bool:
    """Whether an environment or a wrapper decides what a run sees, so that it must be played."""
    if settings.env or not settings.wrapper:
        return bool(settings.env)
    task = load_task(str(settings.task), settings.pair)
    return changes_source(Dataset(task, tokenizer=task.tokenizer("words")), settings.wrapper)


@dataclass
class Environments:
    """Puts one task's jobs into environments, each of which is tried out once."""

    entry: TaskEntry
    task: Task
    warm_start: str | None
    """Its name or file, unless the benchmark has yet to make it."""
    _sources: dict[Problem, Sources] = field(default_factory=dict)

    def posed(self, job: _Job, env: str | None, options: dict[str, Any]) -> _Job:
        """The job in `env`. In the task's own environment, `options` join those of the task."""
        if env in (None, PLAIN) and not options:
            require(not self.entry.env, "For plain rows, move the task's env to the other rows.")
            return job
        require(env is not None, "env_options needs an env to pass them to.")
        if env == self.entry.env:
            options = self.entry.env_options | options
        elif not self.entry.env and Problem(env).is_ours and "init" not in options:
            require(
                self.warm_start is not None,
                f"{env} needs its frozen model before the benchmark begins: give env_options.init.",
            )
            options = {"init": self.warm_start} | options  # the model that its rivals start from
        problem = Problem(env, _spelled(options))
        settings = replace(
            job.settings,
            env=env,
            env_option=tuple(problem.env_option),
            init="none",
            max_length=self.task.max_length,
            decoder_class=None,
        )
        inputs = job.inputs | named_inputs(env) | data_inputs(options.values(), job.runs)
        return replace(job, settings=settings, inputs=inputs, sources=self._tried(problem, job))

    def has_own_model(self, job: Job) -> bool:
        """Whether a row of a plain task plays with another frozen model than the warm start."""
        problem = job.settings.problem
        if self.entry.env or not (problem.env and problem.is_ours):
            return False
        return problem.options["init"] not in (self.warm_start, self.entry.init)

    def _tried(self, problem: Problem, job: Job) -> Sources:
        """Create the environment for each split, and return the packages that define it."""
        if problem not in self._sources:
            splits = [(self.task, "train"), (self.task, "dev")]
            for task, split in splits + [test.place(self.task) for test in job.scoring.tests]:
                env = problem.make(task=task, pair=task.pair, split=split)
            found = sources_of(type(env.unwrapped))
            self._sources[problem] = {name: found[name] for name in found if name != "gymnasium"}
        return self._sources[problem]


def _spelled(options: dict[str, Any]) -> tuple[str, ...]:
    return tuple(spell_options({name: options[name] for name in sorted(options)}))
