"""The single and vector Gymnasium environments, their wrappers, and policy evaluation.

In shapes, B is the number of rows (parallel episodes), S the padded source length, T the padded
target length and V the number of actions.
"""

from mtgym.envs.meter import Meter
from mtgym.envs.policy_evaluation import evaluate_policy
from mtgym.envs.shells import IDLE
from mtgym.envs.translation import TranslationEnv, TranslationVectorEnv
from mtgym.envs.translation_rules import EpisodeState
from mtgym.envs.window import VectorWindowObservation, WindowObservation

__all__ = [
    "IDLE",
    "EpisodeState",
    "Meter",
    "TranslationEnv",
    "TranslationVectorEnv",
    "VectorWindowObservation",
    "WindowObservation",
    "evaluate_policy",
]
