"""Features for Stable-Baselines3's stock policies, whose own extractor takes ids for magnitudes."""

import torch
from gymnasium import spaces
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import Tensor, nn
from torch.nn import functional

from mtgym import MtgymError


class TokenExtractor(BaseFeaturesExtractor):
    """A features extractor that embeds token ids, for Stable-Baselines3's `MultiInputPolicy`.

    SB3's default extractor would treat the ids as magnitudes. This one summarises the source and
    the translation so far, each by its mean embedding, its last token and its length. It has no
    attention, so it suits only small tasks.

    Args:
        observation_space: The environment's observation space. The policy passes it.
        width: The size of an embedding. The output has `6 * width` features.
    """

    def __init__(self, observation_space: spaces.Space, width: int = 32) -> None:
        if width < 1:
            raise MtgymError(f"width must be at least 1, got {width}.")
        super().__init__(observation_space, 6 * width)
        self.source = _Summary(token_box(observation_space, "source"), width)
        self.prefix = _Summary(token_box(observation_space, "prefix"), width)

    def forward(self, observation: dict[str, Tensor]) -> Tensor:
        """Return the features of a batch of observations, with shape `(batch, 6 * width)`."""
        observation = as_integers(observation)
        source = self.source(observation["source"], observation["source_length"])
        prefix = self.prefix(observation["prefix"], observation["prefix_length"])
        return torch.cat([source, prefix], dim=-1)


class _Summary(nn.Module):
    """A sequence's mean over its tokens in their places, its last token and its length."""

    def __init__(self, box: spaces.Box, width: int) -> None:
        super().__init__()
        self.tokens = nn.Embedding(int(box.high.max()) + 1, width)
        self.places = nn.Embedding(box.shape[0] + 1, width)

    def forward(self, tokens: Tensor, lengths: Tensor) -> Tensor:
        """(R, T) and (R, 1) to (R, 3 · width)."""
        places = torch.arange(tokens.shape[1], device=tokens.device)
        # Without the ReLU, the mean would forget which token stood where.
        placed = functional.relu(self.tokens(tokens) + self.places(places))
        mean = (placed * (places < lengths)[..., None]).sum(dim=1) / lengths.clamp(min=1)
        last = self.tokens(tokens.gather(1, (lengths - 1).clamp(min=0))[:, 0]) * (lengths > 0)
        return torch.cat([mean, last, self.places(lengths[:, 0])], dim=-1)


def as_integers(observation: dict[str, Tensor]) -> dict[str, Tensor]:
    """Turn SB3's floats back into token ids. Refuse those that `VecNormalize` has scaled."""
    if any(each.is_floating_point() and each.frac().any() for each in observation.values()):
        raise MtgymError("The token ids are not whole numbers. Give VecNormalize norm_obs=False.")
    return {key: each.long() for key, each in observation.items()}


def token_box(observation_space: spaces.Space, key: str) -> spaces.Box:
    """The space of the source's or the prefix's ids."""
    box = observation_space.spaces.get(key) if isinstance(observation_space, spaces.Dict) else None
    if not isinstance(box, spaces.Box) or box.dtype is None or box.dtype.kind != "i":
        raise MtgymError(
            "Expected the observations of mtgym/Translation-v0, with their token ids as they are, "
            f"got {observation_space}. Leave out wrappers that change observations."
        )
    return box
