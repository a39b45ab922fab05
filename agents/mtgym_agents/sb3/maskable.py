"""A decoder as the policy of sb3-contrib's MaskablePPO."""

from mtgym import MtgymError
from mtgym_agents.sb3.actor_critic import DecoderActorCritic

try:
    from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
except ImportError as error:
    raise MtgymError("MaskableDecoderPolicy needs: pip install sb3-contrib") from error


class MaskableDecoderPolicy(DecoderActorCritic, MaskableActorCriticPolicy):
    """`DecoderPolicy` for sb3-contrib's `MaskablePPO`, with the same arguments.

    An action is allowed only if both the environment's mask and the model's own allow it.
    """
