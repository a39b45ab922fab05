"""The log that the offline track's methods train on: a given file, or the job that collects one."""

from dataclasses import asdict, replace
from pathlib import Path

from mtgym.bench.plan.config import Collection, Config, TaskEntry
from mtgym.bench.plan.inputs import setting_inputs
from mtgym.bench.plan.jobs import COLLECT, Job
from mtgym.bench.results import spelled
from mtgym.errors import require
from mtgym.rewards import make_reward
from mtgym.training.offline.collect import require_collectable
from mtgym.training.offline.logged_feedback import read_ratings


def plan_log(config: Config, entry: TaskEntry, base: Job) -> tuple[Job, Job | None]:
    """What the methods' jobs are made from, and the job that must first collect their log."""
    if entry.track != "offline":
        require(entry.log is None, 'A log needs track = "offline".')
        return base, None
    require(len(config.rewards) == 1, "The offline track has one log, so it takes one reward.")
    if isinstance(entry.log, str):
        path = Path(entry.log).expanduser().absolute()
        read_ratings(path)
        return with_log_file(base, path), None

    recipe, (reward,) = entry.log or Collection(), config.rewards
    require_collectable(recipe.episodes, recipe.samples, recipe.temperature)
    make_reward(reward)
    settings = replace(base.settings, episodes=recipe.episodes, seed=recipe.seed, reward=reward)
    settings = replace(settings, evaluations=1, tensorboard=False)
    own = {"samples": recipe.samples, "temperature": recipe.temperature}
    collector = replace(
        base,
        label=f"{base.label}log",
        method=COLLECT,
        method_settings=own,
        code=spelled(own),
        settings=settings,
        inputs=base.inputs | setting_inputs(COLLECT, {}, settings),
    )
    # Until the file exists, its recipe stands for it.
    return replace(base, settings=replace(base.settings, log=spelled(asdict(recipe)))), collector


def with_log_file(job: Job, path: Path) -> Job:
    settings = replace(job.settings, log=str(path))
    return replace(job, settings=settings, inputs=job.inputs | {str(path): (path,)})
