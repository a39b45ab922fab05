"""Users' wrappers around the vector environment."""

from collections.abc import Iterator, Sequence

from gymnasium.vector import VectorEnv, VectorWrapper

from mtgym.errors import MtgymError, require
from mtgym.plugins import load_object


def wrap(envs: VectorEnv, references: Sequence[str]) -> VectorEnv:
    """Apply each FILE.py:FUNCTION, the first innermost."""
    for reference in references:
        function = load_object(reference)
        try:
            envs = function(envs)
        except Exception as error:
            raise MtgymError(f"The wrapper {reference} raised {error!r}.") from error
        require(isinstance(envs, VectorEnv), f"{reference} must return a vector environment.")
    return envs


def layers(envs: VectorEnv) -> Iterator[VectorEnv]:
    """Each wrapper, the outermost first."""
    while isinstance(envs, VectorWrapper):
        yield envs
        envs = envs.env
