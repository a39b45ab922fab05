"""Tasks: the registered corpora, and users' folders."""

from mtgym.data.tasks.task import DEFAULT_TASK, Task, load_task

__all__ = ["DEFAULT_TASK", "Task", "load_task"]
