"""Slow first steps, which the fork server takes once so that no worker has to."""

import gc

import torch._dynamo  # noqa: F401
from numba.core.registry import cpu_target

import mtgym.bench.run.workers  # noqa: F401
from mtgym.data import load_task

cpu_target.target_context.refresh()
load_task("tatoeba-core")
gc.freeze()  # or each worker's collector would walk, and so copy, all of this
