"""Training: the base classes of methods, what a method works with, and the training loop.

A method is a training algorithm. Subclass `PolicyGradient`, `Method` or `BaseMethod`, and pass an
instance to `train` with `RunSettings`. A run usually begins from a warm start, a model already
trained by maximum likelihood, and ends when its budget of episodes, updates or seconds is spent.

In shapes, B counts sources, K the episodes of each, R = B · K all episodes, and T their padded
length.
"""

from mtgym.training.context import Context
from mtgym.training.evaluation import Evaluation, evaluate
from mtgym.training.losses import likelihood_loss, policy_gradient_loss
from mtgym.training.method import BaseMethod, Method, frozen_copy
from mtgym.training.offline.collect import collect
from mtgym.training.offline.value_estimate import ValueEstimate, estimate_value
from mtgym.training.optimizer import lr_factor, optimizer_class
from mtgym.training.policy_gradient import PolicyGradient
from mtgym.training.registry import load_method, method_names
from mtgym.training.rollout import Batch, Rollout
from mtgym.training.runs.loaded_run import load_run
from mtgym.training.runs.run_folder import RunFolder
from mtgym.training.runs.start_defaults import by_start, usual_batch, usual_rate
from mtgym.training.settings import RunSettings
from mtgym.training.store import Episode, EpisodeStore, Groups
from mtgym.training.trainer import train

__all__ = [
    "BaseMethod",
    "Batch",
    "Context",
    "Episode",
    "EpisodeStore",
    "Evaluation",
    "Groups",
    "Method",
    "PolicyGradient",
    "Rollout",
    "RunFolder",
    "RunSettings",
    "ValueEstimate",
    "by_start",
    "collect",
    "estimate_value",
    "evaluate",
    "frozen_copy",
    "likelihood_loss",
    "load_method",
    "load_run",
    "lr_factor",
    "method_names",
    "optimizer_class",
    "policy_gradient_loss",
    "train",
    "usual_batch",
    "usual_rate",
]
