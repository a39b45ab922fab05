"""Stable-Baselines3 on the translation environment, from scratch or from any decoder."""

from typing import Any

from mtgym_agents.sb3.actor_critic import DecoderPolicy
from mtgym_agents.sb3.callback import BleuCallback
from mtgym_agents.sb3.export import to_checkpoint
from mtgym_agents.sb3.extractor import TokenExtractor
from mtgym_agents.sb3.q_policy import DecoderQPolicy
from mtgym_agents.sb3.vec_env import TranslationVecEnv

# MaskableDecoderPolicy is public too, but `import *` must work without sb3-contrib.
__all__ = [
    "BleuCallback",
    "DecoderPolicy",
    "DecoderQPolicy",
    "TokenExtractor",
    "TranslationVecEnv",
    "to_checkpoint",
]


def __getattr__(name: str) -> Any:
    if name != "MaskableDecoderPolicy":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from mtgym_agents.sb3.maskable import MaskableDecoderPolicy

    return MaskableDecoderPolicy
