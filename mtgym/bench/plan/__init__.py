"""From a configuration to jobs: config, then tasks, their starts, scoring and rows, then jobs."""


def __getattr__(name: str) -> type:
    if name != "TaskPlan":
        raise AttributeError(name)
    from mtgym.bench.plan.tasks import TaskPlan

    return TaskPlan
